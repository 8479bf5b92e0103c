/* The size and the strides of a registered array. Comparing them between processes tells a binding
 * up to which offset an index means the same element on a peer. */
#ifndef RDMAI_REGISTRATION_EXTENTS_H
#define RDMAI_REGISTRATION_EXTENTS_H

#include "context/context.h"
#include "transport/agree.h"

#define EXTENTS_RANK_MAX 15

/* It is sent as bytes, so it has no padding. Memory with no stated strides has rank 0. */
struct extents {
    size_t size;
    size_t rank;
    size_t strides[EXTENTS_RANK_MAX];
};

/* Checks and copies the rank and the strides that a caller states. */
rdma_status_t rdmai_extents_read(struct job *job, int rank, const size_t *strides,
                                 struct extents *extents);

/* The value that a process gives to the consensus: the size, or from rank 2 on a hash with the top
 * bit set. The largest value thus tells whether any process has strides to compare. */
#define DIGEST_OF_EXTENTS ((uint64_t)1 << 63)
uint64_t rdmai_extents_digest(const struct extents *extents);

/* Collective. Fills `region->sizes`, and `region->alike` too unless all processes pass NULL
 * `extents`. After a final error MPI may still write to the table, so keep the region. */
rdma_status_t rdmai_gather_sizes(rdma_t *ctx, enum call call, const struct extents *extents,
                                 struct region *region);

#endif
