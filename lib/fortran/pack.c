/* Contiguous copies of sections with gaps. */
#include "fortran/binding.h"

#include <stdlib.h>

static void gather(char *to, const struct array *array)
{
    const size_t run = array->dims[0].count;
    size_t index[COUNT_OF(array->dims)] = {0};
    ptrdiff_t offset = 0;
    for (size_t done = 0; done < array->size; done += run) {
        memcpy(to + done, array->base + offset, run);
        for (int d = 1; d < array->ndims; d++) {
            offset += array->dims[d].stride;
            if (++index[d] < array->dims[d].count)
                break;
            offset -= (ptrdiff_t)index[d] * array->dims[d].stride;
            index[d] = 0;
        }
    }
}

rdma_status_t rdmai_f_pack(struct call call, const char *role, const CFI_cdesc_t *argument,
                           struct packed *packed)
{
    struct array array;
    *packed = (struct packed){.argument = argument};
    TRY(rdmai_f_describe(call, role, argument, &array));
    packed->size = array.size;
    if (array.ndims == 1 || array.size == 0)
        return RDMA_SUCCESS;
    packed->copy = malloc(array.size);
    if (!packed->copy)
        return REFUSE(call, RDMA_ERR_NO_MEMORY, "no memory to pack the %zu bytes of %s", array.size,
                      role);
    gather(packed->copy, &array);

    CFI_cdesc_t *descriptor = (CFI_cdesc_t *)&packed->descriptor;
    memcpy(descriptor, argument, sizeof *descriptor);
    descriptor->base_addr = packed->copy;
    descriptor->rank = 1;
    descriptor->dim[0] = (CFI_dim_t){.extent = (CFI_index_t)(array.size / argument->elem_len),
                                     .sm = (CFI_index_t)argument->elem_len};
    packed->argument = descriptor;
    return RDMA_SUCCESS;
}
