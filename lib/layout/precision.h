/* Cells at the precision at which they travel. */
#ifndef RDMAI_LAYOUT_PRECISION_H
#define RDMAI_LAYOUT_PRECISION_H

#include "util/common.h"

#include <rdma_halo.h>

struct wire {
    rdma_wire_t kind;
    bool doubles;
    size_t numbers; /* in a cell */
    double scale;   /* 0 if each cell has its own */
    size_t cell_size;
    size_t packed_size; /* of a cell */
};

/* Both are for a wire that is not exact. */
static inline size_t wire_code_size(const struct wire *wire)
{
    return wire->kind == RDMA_WIRE_FIXED8 ? 1 : wire->kind == RDMA_WIRE_FIXED16 ? 2 : sizeof(float);
}

static inline bool wire_has_own_scale(const struct wire *wire)
{
    return wire->kind != RDMA_WIRE_FLOAT && wire->scale == 0;
}

struct wire rdmai_wire_of(const rdma_field_t *field);

/* Whether it is finite and not negative. No NaN traps here. */
bool rdmai_wire_scale_is_valid(double scale);

/* For a wire that is not exact. Neither side need be aligned. Both raise floating-point exceptions,
 * which the caller holds. */
void rdmai_wire_encode(const struct wire *wire, char *packed, const char *cells, size_t count);
void rdmai_wire_decode(const struct wire *wire, char *cells, const char *packed, size_t count);

#endif
