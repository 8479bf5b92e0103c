/* Contiguous copies of sections with gaps, and of sources that may not last until the fence. */
#include "fortran/binding.h"

#include <stdlib.h>

/* Packs the first `ndims` dimensions, which have `size` bytes. An array can have more dimensions
 * than a layout, and is then packed in slices. */
static void pack_dims(const struct level *dims, size_t ndims, const char *from, char *to,
                      size_t size)
{
    if (ndims - 1 <= LAYOUT_LEVELS) {
        struct layout layout = {.block = dims[0].count, .levels = ndims - 1};
        memcpy(layout.level, &dims[1], layout.levels * sizeof *dims);
        rdmai_layout_gather(&layout, from, to);
        return;
    }
    const struct level last = dims[ndims - 1];
    const size_t slice = size / last.count;
    for (size_t i = 0; i < last.count; i++)
        pack_dims(dims, ndims - 1, from + (ptrdiff_t)i * last.stride, to + i * slice, slice);
}

rdma_status_t rdmai_f_pack(rdma_t *ctx, const char *role, const CFI_cdesc_t *argument,
                           struct packed *packed)
{
    struct array array;
    *packed = (struct packed){.argument = argument};
    TRY(rdmai_f_describe(role, argument, &array));
    packed->size = array.size;
    if (array.ndims == 1 || array.size == 0)
        return RDMA_SUCCESS;
    if (rdma_is_device(ctx, array.base))
        return REFUSE(RDMA_ERR_ARGUMENT,
                      "%s is a section of device memory with gaps, which this call cannot pack",
                      role);
    packed->copy = malloc(array.size);
    if (!packed->copy)
        return REFUSE(RDMA_ERR_NO_MEMORY, "no memory to pack the %zu bytes of %s", array.size,
                      role);
    pack_dims(array.dims, (size_t)array.ndims, array.base, packed->copy, array.size);

    CFI_cdesc_t *descriptor = (CFI_cdesc_t *)&packed->descriptor;
    memcpy(descriptor, argument, sizeof *descriptor);
    descriptor->base_addr = packed->copy;
    descriptor->rank = 1;
    descriptor->dim[0] = (CFI_dim_t){.extent = (CFI_index_t)(array.size / argument->elem_len),
                                     .sm = (CFI_index_t)argument->elem_len};
    packed->argument = descriptor;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_f_elements(rdma_t *ctx, const char *role, const CFI_cdesc_t *argument,
                               struct elements *list)
{
    struct packed packed;
    *list = (struct elements){0};
    TRY(rdmai_f_pack(ctx, role, argument, &packed));
    list->copy = packed.copy;
    if (packed.size == UNKNOWN_SIZE)
        return REFUSE(RDMA_ERR_ARGUMENT, UNKNOWN_SIZE_CAUSE, role, "a section such as a(1:n)");
    list->first = packed.argument->base_addr;
    list->count = packed.size > 0 ? packed.size / argument->elem_len : 0;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_f_integers(rdma_t *ctx, const char *role, const CFI_cdesc_t *argument,
                               struct elements *list)
{
    const rdma_type_t type = rdmai_f_type_of(argument);
    *list = (struct elements){0};
    if (type != RDMA_TYPE_INT32 && type != RDMA_TYPE_INT64)
        return REFUSE(RDMA_ERR_ARGUMENT, "%s must be integers of 4 or 8 bytes", role);
    TRY(rdmai_f_elements(ctx, role, argument, list));
    if (list->count > 0 && rdma_is_device(ctx, list->first))
        return REFUSE(RDMA_ERR_ARGUMENT, "%s is device memory, but must be on the host", role);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_f_capture(rdma_t *ctx, struct copy_sides *sides)
{
    size_t total = sides->size;
    for (int d = 0; d < sides->ndims; d++)
        total *= sides->dims[d].count;
    if (!needs_capture(ctx, sides->src, total))
        return RDMA_SUCCESS;

    struct layout source = {.block = sides->size};
    size_t size = sides->size;
    for (rdma_dim_t *dim = sides->dims; dim < sides->dims + sides->ndims; dim++) {
        if (dim->src_stride == 0) /* it repeats its source, which is copied once */
            continue;
        rdmai_layout_append(&source, (struct level){dim->count, dim->src_stride});
        dim->src_stride = (ptrdiff_t)size;
        size *= dim->count;
    }
    void *copy;
    TRY(rdma_scratch(ctx, size, &copy));
    rdmai_layout_gather(&source, sides->src, copy);
    sides->src = copy;
    return RDMA_SUCCESS;
}
