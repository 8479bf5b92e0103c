/* What all processes must agree on about one collective. */
#ifndef RDMAI_COLLECTIVE_SHAPE_H
#define RDMAI_COLLECTIVE_SHAPE_H

#include "exact/exact.h"
#include "layout/reduce.h"

enum collective_kind {
    COLLECTIVE_NONE,
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_EXSCAN,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_EXACT,
};

/* It has no padding, so shapes can be compared and sent as bytes. A broadcast and an allgather
 * count RDMA_TYPE_BYTE. Members that a kind does not have are 0. */
struct shape {
    uint64_t count;
    int32_t root;
    uint16_t kind;
    uint8_t type;
    uint8_t op;
    uint64_t key; /* from rdma_set_collective_key */
};

static inline const char *call_of(const struct shape *shape)
{
    static const char *const calls[] = {[COLLECTIVE_NONE] = "none",
                                        [COLLECTIVE_ALLREDUCE] = "rdma_allreduce",
                                        [COLLECTIVE_EXSCAN] = "rdma_exscan",
                                        [COLLECTIVE_BROADCAST] = "rdma_broadcast",
                                        [COLLECTIVE_ALLGATHER] = "rdma_allgather",
                                        [COLLECTIVE_EXACT] = "rdma_allreduce_exact"};
    return calls[shape->kind];
}

/* The bytes of one element as it travels. */
static ALWAYS_INLINE size_t unit_of(const struct shape *shape)
{
    return shape->kind == COLLECTIVE_EXACT ? EXACT_PACKED_MAX : type_size((rdma_type_t)shape->type);
}

/* The bytes that each process contributes. */
static ALWAYS_INLINE size_t operand_size(const struct shape *shape)
{
    return shape->count * unit_of(shape);
}

static ALWAYS_INLINE size_t result_size(const struct shape *shape, int nprocs)
{
    const size_t size = shape->count * type_size((rdma_type_t)shape->type);
    return shape->kind == COLLECTIVE_ALLGATHER ? size * (size_t)nprocs : size;
}

#endif
