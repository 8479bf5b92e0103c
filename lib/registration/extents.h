/* What a process states about a registered array. Comparing the strides between processes tells a
 * binding up to which offset an index means the same element on a peer. The words must agree. */
#ifndef RDMAI_REGISTRATION_EXTENTS_H
#define RDMAI_REGISTRATION_EXTENTS_H

#include "context/context.h"
#include "transport/agree.h"

#define EXTENTS_RANK_MAX 15

enum { WORD_TYPE, WORD_ORDER, WORD_COUNT };

/* All zeros if it is not stated. */
struct word {
    uint64_t digest; /* of all of it */
    char text[64];   /* for messages; may be cut */
};

/* It is sent as bytes, so it has no padding. Memory with no stated strides has rank 0. */
struct extents {
    size_t size;
    size_t rank;
    size_t strides[EXTENTS_RANK_MAX];
    struct word words[WORD_COUNT];
};

/* Checks and copies what a caller states. `array` may be NULL. */
rdma_status_t rdmai_extents_read(struct job *job, const rdma_array_t *array,
                                 struct extents *extents);

/* The value that a process gives to the consensus: the size, or if it has strides or words to
 * compare, a hash with the top bit set. The largest value thus tells whether any process has. */
#define DIGEST_OF_EXTENTS ((uint64_t)1 << 63)
uint64_t rdmai_extents_digest(const struct extents *extents);

/* Collective. Fills `region->sizes`, and `region->alike` too unless all processes pass NULL
 * `extents`. RDMA_ERR_MISMATCH if their words differ. After a final error MPI may still write to
 * the table, so keep the region. */
rdma_status_t rdmai_gather_sizes(rdma_t *ctx, enum call call, const struct extents *extents,
                                 struct region *region);

#endif
