/* Many operations on random words of a table that is spread over all processes. */
#ifndef BENCH_IRREGULAR_H
#define BENCH_IRREGULAR_H

#include "bench.h"

enum { SHARE_BITS = 20, SHARE_WORDS = 1 << SHARE_BITS, BATCH = 1 << 16 };

struct irregular {
    const struct bench *bench;
    size_t count;           /* each process's operations in a step */
    const int64_t *indices; /* of this step, counted through all processes' shares */
    uint64_t *share;        /* this process's words of the table */
    rdma_slot_t slot;       /* of `share` */
    uint64_t *results;      /* one for each operation, if it fetches */
    uint64_t received;      /* the sum of the messages so far, each of which is an index */
};

static inline int owner_of(int64_t index)
{
    return (int)(index >> SHARE_BITS);
}

static inline uint32_t place_of(int64_t index)
{
    return (uint32_t)(index & (SHARE_WORDS - 1));
}

/* The baselines sort a step's operations into one bucket for each process, and exchange those. */
struct buckets;

/* No step may have more than `capacity` operations from one process for one owner. An item is an
 * offset of 4 bytes or a message of 8. */
struct buckets *buckets_open(struct irregular *work, int capacity, size_t item_size);
void buckets_close(struct buckets *b);

struct style {
    bool collective; /* MPI_Alltoallv carries the buckets, and otherwise MPI_Isend does */
    bool prefetches; /* the owner's loop prefetches the words of the table */
    bool batches;    /* a step goes BATCH operations at a time, so that buckets stay in the cache */
};

/* Each does one step. */
void buckets_histogram(struct buckets *b, struct style style);
void buckets_gather(struct buckets *b, struct style style);
void buckets_counters(struct buckets *b, struct style style);
void buckets_messages(struct buckets *b, struct style style);

#endif
