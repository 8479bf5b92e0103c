/* The shape of a registered array, which tells a binding where an index means the same on a peer.
 */
#ifndef RDMAI_REGISTRATION_EXTENTS_H
#define RDMAI_REGISTRATION_EXTENTS_H

#include "memory/slots.h"

#define EXTENTS_RANK_MAX 15

/* Made of words, as it travels. Memory with no stated shape has rank 0. */
struct extents {
    size_t size;
    size_t rank;
    size_t strides[EXTENTS_RANK_MAX];
};

/* Fills in the rank and the strides that a caller states. */
rdma_status_t rdmai_extents_read(struct job *job, int rank, const size_t *strides,
                                 struct extents *extents);

/* A word that processes compare: the size, or with leading extents a hash that has the top bit. So
 * the largest of them tells whether any process has those. */
#define DIGEST_OF_EXTENTS ((uint64_t)1 << 63)
uint64_t rdmai_extents_digest(const struct extents *extents);

/* `region->sizes` has room for two tables by pid, and behind them the extents of every process.
 * Fills the tables, which become `sizes` and `alike`, and frees the rest. */
void rdmai_extents_compare(const struct job *job, struct region *region);

#endif
