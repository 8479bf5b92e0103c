/* The types and operations of <rdma.h>, and the loops that reduce on the host. */
#ifndef RDMAI_LAYOUT_REDUCE_H
#define RDMAI_LAYOUT_REDUCE_H

#include "layout/indices.h"

#define TYPE_COUNT (RDMA_TYPE_COMPLEX_DOUBLE + 1)
#define OP_COUNT (RDMA_OP_XOR + 1)

/* An rdma_type_t and an rdma_op_t, as they travel. All zeros is a plain copy. */
struct arithmetic {
    uint32_t type;
    uint32_t op;
};

extern const char *const rdmai_type_names[TYPE_COUNT];
extern const char *const rdmai_op_names[OP_COUNT];

/* Whether the operation applies to the type. It is false if either is out of range. */
bool rdmai_op_suits(unsigned op, unsigned type);

/* The type's NUMBER_ constant of reduce_kernel.h. */
uint32_t rdmai_number_kind(rdma_type_t type);

/* Sets each number of `to` to `op` of it and the same number of `from`. `op` suits `type` and is
 * not RDMA_OP_COPY. `size` is in bytes. Neither side need be aligned. */
void rdmai_accumulate(char *restrict to, const char *restrict from, size_t size, rdma_type_t type,
                      rdma_op_t op);

/* Does that for each cell of the list, in order, with `to` on the side `written`. A cell has `size`
 * bytes. */
void rdmai_accumulate_indexed(const struct index_list *list, enum index_side written, size_t size,
                              char *to, const char *from, rdma_type_t type, rdma_op_t op);

static ALWAYS_INLINE size_t type_size(rdma_type_t type)
{
    switch (type) {
    case RDMA_TYPE_BYTE:
    case RDMA_TYPE_INT8:
    case RDMA_TYPE_UINT8:
        return 1;
    case RDMA_TYPE_INT16:
    case RDMA_TYPE_UINT16:
        return 2;
    case RDMA_TYPE_FLOAT:
    case RDMA_TYPE_INT32:
    case RDMA_TYPE_UINT32:
        return 4;
    case RDMA_TYPE_COMPLEX_DOUBLE:
        return 16;
    default:
        return 8;
    }
}

#endif
