/* From the descriptors of Fortran arguments to addresses, sizes and strides. */
#include "fortran/binding.h"

/* gfortran gives an empty section such as a(3:1) the extent -1 too, so the two look the same. */
static bool is_assumed_size(const CFI_cdesc_t *argument)
{
    return argument && argument->rank > 0 && argument->dim[argument->rank - 1].extent == -1;
}

rdma_status_t rdmai_f_describe(const char *role, const CFI_cdesc_t *argument, struct array *array)
{
    array->base = address_of(argument);
    array->size = is_address(argument) ? UNKNOWN_SIZE : argument->elem_len;
    array->ndims = 1;
    array->dims[0].count = argument->elem_len;
    array->dims[0].stride = 1;
    for (int d = 0; d < argument->rank; d++) {
        const CFI_dim_t dim = argument->dim[d];
        const int last = array->ndims - 1;
        if (dim.extent <= 0) {
            array->size = is_assumed_size(argument) ? UNKNOWN_SIZE : 0;
            array->ndims = 1;
            return RDMA_SUCCESS;
        }
        array->size *= (size_t)dim.extent;
        if (dim.sm == (ptrdiff_t)array->dims[last].count * array->dims[last].stride) {
            array->dims[last].count *= (size_t)dim.extent;
        } else if (dim.extent > 1) {
            array->dims[array->ndims].count = (size_t)dim.extent;
            array->dims[array->ndims++].stride = dim.sm;
        }
    }
    if (!argument->base_addr)
        return REFUSE(RDMA_ERR_ARGUMENT, "%s is not allocated", role);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_f_contiguous(const char *role, const CFI_cdesc_t *argument, struct array *array)
{
    TRY(rdmai_f_describe(role, argument, array));
    if (array->ndims > 1)
        return REFUSE(RDMA_ERR_ARGUMENT,
                      "%s is a section that is not contiguous, which this call does not take there",
                      role);
    return RDMA_SUCCESS;
}

/* The descriptor's own strides are arbitrary where an extent is 1 or the array is empty. */
void rdmai_f_strides(const CFI_cdesc_t *argument, size_t strides[CFI_MAX_RANK])
{
    size_t stride = argument->elem_len;
    for (int d = 0; d < argument->rank; d++) {
        strides[d] = stride;
        stride *= argument->dim[d].extent > 0 ? (size_t)argument->dim[d].extent : 0;
    }
}

/* Makes `array` have exactly `size` bytes. Only a contiguous one can be cut short. */
static rdma_status_t fit(const char *role, size_t size, struct array *array)
{
    if (size == UNKNOWN_SIZE)
        return REFUSE(RDMA_ERR_ARGUMENT, UNKNOWN_SIZE_CAUSE, role,
                      "a section such as a(1:n), or bytes= if the call has that");
    if (size > array->size || (array->ndims > 1 && size > 0 && size < array->size))
        return REFUSE(RDMA_ERR_RANGE, "%s has %zu bytes, but the call names %zu", role, array->size,
                      size);
    array->size = size;
    if (array->ndims == 1)
        array->dims[0].count = size;
    return RDMA_SUCCESS;
}

/* Fortran's integer(c_size_t) is signed. */
rdma_status_t rdmai_f_check_bytes(const size_t *bytes)
{
    if (bytes && *bytes > PTRDIFF_MAX)
        return REFUSE(RDMA_ERR_ARGUMENT, "bytes is %td", (ptrdiff_t)*bytes);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_f_sized(const char *role, const CFI_cdesc_t *argument, const size_t *bytes,
                            struct array *array)
{
    TRY(rdmai_f_check_bytes(bytes));
    TRY(rdmai_f_contiguous(role, argument, array));
    return fit(role, bytes ? *bytes : array->size, array);
}

static bool suits(const CFI_cdesc_t *one, const CFI_cdesc_t *other)
{
    return (one->type == other->type && one->elem_len == other->elem_len) || is_address(one) ||
           is_address(other);
}

rdma_status_t rdmai_f_check_types(const char *roles, const CFI_cdesc_t *one,
                                  const CFI_cdesc_t *other)
{
    if (!suits(one, other))
        return REFUSE(RDMA_ERR_ARGUMENT, "%s have different types, of %zu and %zu bytes an element",
                      roles, one->elem_len, other->elem_len);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_f_check_result(const char *role, const CFI_cdesc_t *result,
                                   const CFI_cdesc_t *like, size_t size)
{
    struct array array;
    if (like && !suits(like, result))
        return REFUSE(RDMA_ERR_ARGUMENT,
                      "the source and %s have different types, of %zu and %zu bytes an element",
                      role, like->elem_len, result->elem_len);
    return rdmai_f_sized(role, result, like && is_assumed_size(result) ? NULL : &size, &array);
}

static rdma_status_t describe_side(const char *role, const CFI_cdesc_t *argument, bool remote,
                                   bool strided, struct array *array)
{
    if (argument && !(remote && argument->rank == 0))
        return (strided ? rdmai_f_describe : rdmai_f_contiguous)(role, argument, array);
    array->base = argument ? address_of(argument) : NULL;
    array->size = UNKNOWN_SIZE;
    array->ndims = 1;
    array->dims[0].stride = 1;
    return RDMA_SUCCESS;
}

/* Takes `count` steps off the fastest dimension that is left, which is number `*d`. */
static void consume(struct array *array, int *d, size_t count)
{
    array->dims[*d].count /= count;
    array->dims[*d].stride *= (ptrdiff_t)count;
    *d += array->dims[*d].count == 1;
}

/* Splits the dimensions of two sides of one size until they have the same counts. */
static rdma_status_t interleave(struct array *src, struct array *dst, struct copy_sides *sides)
{
    int s = 0;
    int d = 0;
    for (bool first = true; s < src->ndims && d < dst->ndims; first = false) {
        const size_t from = src->dims[s].count;
        const size_t to = dst->dims[d].count;
        const size_t count = from < to ? from : to;
        if (from % count != 0 || to % count != 0)
            return REFUSE(RDMA_ERR_ARGUMENT,
                          "src and dst are sections of different shapes; give them the same, or "
                          "make one contiguous");
        if (first)
            sides->size = count;
        else if (sides->ndims == RDMA_MAX_DIMS)
            return REFUSE(RDMA_ERR_LIMIT, "a section may have gaps in %d dimensions at most",
                          RDMA_MAX_DIMS);
        else
            sides->dims[sides->ndims++] =
                (rdma_dim_t){count, src->dims[s].stride, dst->dims[d].stride};
        consume(src, &s, count);
        consume(dst, &d, count);
    }
    return RDMA_SUCCESS;
}

/* The bytes of a scalar or of a contiguous section of rank 1; else 0. */
static size_t plain_size(const CFI_cdesc_t *argument)
{
    if (!argument || !argument->base_addr || argument->rank > 1 || is_c_ptr(argument))
        return 0;
    if (argument->rank == 0)
        return argument->elem_len;
    const CFI_dim_t dim = argument->dim[0];
    return dim.extent > 0 && (size_t)dim.sm == argument->elem_len
               ? (size_t)dim.extent * argument->elem_len
               : 0;
}

static __attribute__((noinline)) rdma_status_t pair_any(const CFI_cdesc_t *src,
                                                        const CFI_cdesc_t *dst, const size_t *bytes,
                                                        unsigned pairing, struct copy_sides *sides)
{
    struct array from;
    struct array to;
    TRY(rdmai_f_check_bytes(bytes));
    TRY(describe_side("src", src, pairing & PAIR_REMOTE_SRC, pairing & PAIR_STRIDED, &from));
    TRY(describe_side("dst", dst, pairing & PAIR_REMOTE_DST, pairing & PAIR_STRIDED, &to));
    if (!bytes && src && dst)
        TRY(rdmai_f_check_types("src and dst", src, dst));

    /* What seems to be of assumed size may be an empty section, which the other side would overrun.
     */
    if (!bytes && (is_assumed_size(src) || is_assumed_size(dst)))
        return fit(is_assumed_size(src) ? "src" : "dst", UNKNOWN_SIZE, &from);

    const size_t size = bytes ? *bytes : from.size != UNKNOWN_SIZE ? from.size : to.size;
    if (pairing & PAIR_REMOTE_SRC) {
        TRY(fit("dst", size, &to));
        TRY(fit("src", size, &from));
    } else {
        TRY(fit("src", size, &from));
        TRY(fit("dst", size, &to));
    }
    sides->src = from.base;
    sides->dst = to.base;
    sides->size = size;
    sides->ndims = 0;
    if (size == 0 || (from.ndims == 1 && to.ndims == 1))
        return RDMA_SUCCESS;
    return interleave(&from, &to, sides);
}

/* Most often both sides are contiguous and have one type and size, which needs no further check. */
rdma_status_t rdmai_f_pair(const CFI_cdesc_t *src, const CFI_cdesc_t *dst, const size_t *bytes,
                           unsigned pairing, struct copy_sides *sides)
{
    const size_t size = bytes ? 0 : plain_size(src);
    if (size == 0 || size != plain_size(dst) || src->type != dst->type ||
        src->elem_len != dst->elem_len)
        return pair_any(src, dst, bytes, pairing, sides);
    sides->src = src->base_addr;
    sides->dst = dst->base_addr;
    sides->size = size;
    sides->ndims = 0;
    return RDMA_SUCCESS;
}

rdma_type_t rdmai_f_type_of(const CFI_cdesc_t *argument)
{
    /* Not a switch: a compiler may give several of these names one value. */
    static const struct {
        CFI_type_t fortran;
        rdma_type_t own;
    } types[] = {
        {CFI_type_double, RDMA_TYPE_DOUBLE},
        {CFI_type_float, RDMA_TYPE_FLOAT},
        {CFI_type_int32_t, RDMA_TYPE_INT32},
        {CFI_type_int64_t, RDMA_TYPE_INT64},
        {CFI_type_int16_t, RDMA_TYPE_INT16},
        {CFI_type_int8_t, RDMA_TYPE_INT8},
        {CFI_type_double_Complex, RDMA_TYPE_COMPLEX_DOUBLE},
        {CFI_type_float_Complex, RDMA_TYPE_COMPLEX_FLOAT},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].fortran == argument->type)
            return types[i].own;
    }
    return RDMA_TYPE_BYTE;
}

rdma_status_t rdmai_f_check_numbers(const CFI_cdesc_t *src)
{
    if (rdmai_f_type_of(src) == RDMA_TYPE_BYTE)
        return REFUSE(RDMA_ERR_ARGUMENT, "src must be integers of up to 8 bytes, or reals or "
                                         "complex numbers of single or double precision");
    return RDMA_SUCCESS;
}
