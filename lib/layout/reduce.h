/* The types and operations of <rdma.h>, and the loops that reduce on the host. */
#ifndef RDMAI_LAYOUT_REDUCE_H
#define RDMAI_LAYOUT_REDUCE_H

#include "job/job.h"
#include "layout/copy.h"
#include "layout/scattered.h"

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
static ALWAYS_INLINE bool rdmai_op_suits(unsigned op, unsigned type)
{
    enum {
        COMPLEX = 1 << RDMA_OP_COPY | 1 << RDMA_OP_SUM | 1 << RDMA_OP_PRODUCT,
        REAL = COMPLEX | 1 << RDMA_OP_MIN | 1 << RDMA_OP_MAX,
        BITS = 1 << RDMA_OP_COPY | 1 << RDMA_OP_AND | 1 << RDMA_OP_OR | 1 << RDMA_OP_XOR,
    };
    /* Integers lack none. */
    static const uint8_t lacking[TYPE_COUNT] = {[RDMA_TYPE_DOUBLE] = (uint8_t)~REAL,
                                                [RDMA_TYPE_FLOAT] = (uint8_t)~REAL,
                                                [RDMA_TYPE_BYTE] = (uint8_t)~BITS,
                                                [RDMA_TYPE_COMPLEX_FLOAT] = (uint8_t)~COMPLEX,
                                                [RDMA_TYPE_COMPLEX_DOUBLE] = (uint8_t)~COMPLEX};
    return type < TYPE_COUNT && op < OP_COUNT && !(lacking[type] >> op & 1);
}

/* RDMA_ERR_ARGUMENT, with the reason, unless it does. */
static inline rdma_status_t rdmai_check_arithmetic(struct job *job, rdma_type_t type, rdma_op_t op)
{
    if ((unsigned)type >= TYPE_COUNT)
        return FAIL(job, RDMA_ERR_ARGUMENT, "type is %d, which is no rdma_type_t", (int)type);
    if ((unsigned)op >= OP_COUNT)
        return FAIL(job, RDMA_ERR_ARGUMENT, "op is %d, which is no rdma_op_t", (int)op);
    if (!rdmai_op_suits(op, type))
        return FAIL(job, RDMA_ERR_ARGUMENT, "%s is not defined for %s", rdmai_op_names[op],
                    rdmai_type_names[type]);
    return RDMA_SUCCESS;
}

/* The type's NUMBER_ constant of reduce_kernel.h. */
uint32_t rdmai_number_kind(rdma_type_t type);

/* Sets each number of `to` to `op` of it and the same number of `from`. `op` suits `type` and is
 * not RDMA_OP_COPY. `size` is in bytes. Neither side need be aligned. */
void rdmai_accumulate(char *restrict to, const char *restrict from, size_t size, rdma_type_t type,
                      rdma_op_t op);

/* The loop for copy_boxes that does that to one box or two. No byte is written twice, or both read
 * and written. */
copy_loop_t rdmai_accumulate_loop(struct arithmetic how);

/* Does that for each cell of the list, in order, with `to` on the side `written`. A cell has `size`
 * bytes. */
void rdmai_accumulate_indexed(const struct index_list *list, enum index_side written, size_t size,
                              char *to, const char *from, rdma_type_t type, rdma_op_t op);

/* Does it for each element of the list, which holds whole numbers, with its operand. */
void rdmai_accumulate_scattered(struct scattered *list, struct arithmetic how);

/* The logarithm of a type's size. The type must be in range. */
static ALWAYS_INLINE unsigned type_shift(rdma_type_t type)
{
    static const uint8_t shifts[TYPE_COUNT] = {
        [RDMA_TYPE_BYTE] = 0,          [RDMA_TYPE_INT8] = 0,   [RDMA_TYPE_UINT8] = 0,
        [RDMA_TYPE_INT16] = 1,         [RDMA_TYPE_UINT16] = 1, [RDMA_TYPE_FLOAT] = 2,
        [RDMA_TYPE_INT32] = 2,         [RDMA_TYPE_UINT32] = 2, [RDMA_TYPE_DOUBLE] = 3,
        [RDMA_TYPE_INT64] = 3,         [RDMA_TYPE_UINT64] = 3, [RDMA_TYPE_COMPLEX_FLOAT] = 3,
        [RDMA_TYPE_COMPLEX_DOUBLE] = 4};
    return shifts[type];
}

/* A type that is out of range counts as 8 bytes. */
static ALWAYS_INLINE size_t type_size(rdma_type_t type)
{
    return (unsigned)type < TYPE_COUNT ? (size_t)1 << type_shift(type) : 8;
}

#endif
