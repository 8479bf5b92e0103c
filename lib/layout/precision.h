/* Packs and unpacks reals at a lower precision, on the host. */
#ifndef RDMAI_LAYOUT_PRECISION_H
#define RDMAI_LAYOUT_PRECISION_H

#include "layout/layout.h"
#include "layout/precision_kernel.h"

#include <rdma_halo.h>

struct precision rdmai_precision_of(const rdma_field_t *field);

static inline bool is_exact(const struct precision *precision)
{
    return precision->real_size == 0;
}

/* Whether a field's scale is finite and not negative. No NaN traps here. */
static inline bool is_valid_scale(double scale)
{
    return bits_of_double(scale) < DOUBLE_INFINITY || bits_of_double(scale) == DOUBLE_SIGN;
}

/* These are rdmai_layout_gather and rdmai_layout_scatter for a precision that is not exact. Neither
 * side need be aligned. No value traps or leaves a floating-point flag raised. */
void rdmai_precision_gather(const struct precision *precision, const struct layout *layout,
                            const char *first, char *packed);
void rdmai_precision_scatter(const struct precision *precision, const struct layout *layout,
                             char *first, const char *packed);

#endif
