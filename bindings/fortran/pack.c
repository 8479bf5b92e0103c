/* Contiguous copies of sections with gaps, and of sources that may not last until the fence. */
#include "fortran/binding.h"

#include <stdlib.h>

static void gather(char *to, const struct array *array)
{
    const size_t run = array->dims[0].count;
    const size_t runs = array->ndims > 1 ? array->dims[1].count : 1;
    const ptrdiff_t stride = array->ndims > 1 ? array->dims[1].stride : 0;
    size_t index[COUNT_OF(array->dims)] = {0};
    ptrdiff_t offset = 0;
    for (const char *end = to + array->size; to < end;) {
        const char *from = array->base + offset;
        for (size_t i = 0; i < runs; i++, to += run)
            copy_bytes(to, from + (ptrdiff_t)i * stride, run);
        for (int d = 2; d < array->ndims; d++) {
            offset += array->dims[d].stride;
            if (++index[d] < array->dims[d].count)
                break;
            offset -= (ptrdiff_t)index[d] * array->dims[d].stride;
            index[d] = 0;
        }
    }
}

rdma_status_t rdmai_f_pack(const char *role, const CFI_cdesc_t *argument, struct packed *packed)
{
    struct array array;
    *packed = (struct packed){.argument = argument};
    TRY(rdmai_f_describe(role, argument, &array));
    packed->size = array.size;
    if (array.ndims == 1 || array.size == 0)
        return RDMA_SUCCESS;
    packed->copy = malloc(array.size);
    if (!packed->copy)
        return REFUSE(RDMA_ERR_NO_MEMORY, "no memory to pack the %zu bytes of %s", array.size,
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

/* A dimension that repeats its source is copied once. */
rdma_status_t rdmai_f_capture(rdma_t *ctx, struct layout *layout)
{
    struct array array = {
        .base = layout->src, .size = layout->size, .ndims = 1, .dims = {{layout->size, 1}}};
    size_t total = layout->size;
    for (int d = 0; d < layout->ndims; d++)
        total *= layout->dims[d].count;
    if (!needs_capture(ctx, layout->src, total))
        return RDMA_SUCCESS;

    for (int d = 0; d < layout->ndims; d++) {
        rdma_dim_t *dim = &layout->dims[d];
        if (dim->src_stride == 0)
            continue;
        if (array.ndims == 1 && dim->src_stride == (ptrdiff_t)array.size) {
            array.dims[0].count *= dim->count;
        } else {
            array.dims[array.ndims].count = dim->count;
            array.dims[array.ndims++].stride = dim->src_stride;
        }
        dim->src_stride = (ptrdiff_t)array.size;
        array.size *= dim->count;
    }
    void *copy;
    TRY(rdma_scratch(ctx, array.size, &copy));
    gather(copy, &array);
    layout->src = copy;
    return RDMA_SUCCESS;
}
