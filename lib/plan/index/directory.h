/* Finds which other processes have an id. There are two ways:
 *
 * - If the owned ids lie in ascending spans, each ghost asks its owner directly (spans.c).
 * - Otherwise a sieve first sets aside the ids that occur only once (sieve.c). Each of the others
 *   hashes to a home process. Every process that has the id sends a claim there, and the home
 *   answers with the pids that it must exchange with (directory.c).
 *
 * All the calls here are collective and return the agreed status. Those with `own` set it to that
 * of the local work after the last agreement. */
#ifndef RDMAI_PLAN_INDEX_DIRECTORY_H
#define RDMAI_PLAN_INDEX_DIRECTORY_H

#include "plan/plan.h"
#include "util/sort.h"

#include <stdlib.h>

/* The caller's ids. With shared points, none is owned. */
struct id_list {
    rdma_t *ctx;
    unsigned kind;
    const int64_t *ids;
    size_t nowned, count;
    bool skips_zero;
};

/* One of the caller's cells. Sorted by id and position, the cells of a point lie together, with an
 * owned one first. */
struct id_cell {
    int64_t id;
    uint32_t index; /* in the array */
    uint32_t count; /* in a point's first cell, the number of its cells */
};

enum claim { CLAIM_OWNS, CLAIM_GHOST, CLAIM_SHARES };

/* A claim or an answer. */
struct id_message {
    int64_t id;
    int pid;   /* the receiver before it is sent, and the sender after */
    int value; /* an enum claim, or the answer */
};

/* Lists in `cells`, by position, all ghosts and all cells whose id occurs again anywhere. */
rdma_status_t rdmai_sieve_cells(const struct id_list *list, rdma_status_t *own,
                                struct buffer *cells);

/* On entry, `messages` has a claim for each distinct id. On return, it has a message for each id
 * and each other pid that the caller exchanges that id with: an owner's ghosts, a ghost's owner, or
 * all other sharers. They are sorted by id and then by pid. */
rdma_status_t rdmai_directory_lookup(rdma_t *ctx, unsigned kind, rdma_status_t *own,
                                     struct buffer *messages);

/* Does the work of both those calls, for a plan with owners. Cells with one id are listed by
 * position. `*found` is false on all processes if the ids are not in spans or a ghost has no owner,
 * and the buffers' contents then mean nothing. */
rdma_status_t rdmai_spans_lookup(const struct id_list *list, struct buffer *cells,
                                 struct buffer *messages, bool *found);

/* Sorts the messages of `out` by pid and sends them. `in`, which may be the same buffer, gets those
 * that arrive, by ascending pid. */
rdma_status_t rdmai_ids_exchange(rdma_t *ctx, unsigned kind, rdma_status_t *own, struct buffer *out,
                                 struct buffer *in);

static inline rdma_status_t no_memory_for_ids(rdma_t *ctx)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the lists of ids");
}

/* Sorts a buffer by one member of its items, and keeps the order of those that are equal in it. */
#define SORT_IDS(ctx, buffer, type, member)                                                        \
    (rdmai_sort_records((buffer)->bytes, BUFFER_COUNT(buffer, type), RECORD_KEY(type, member))     \
         ? RDMA_SUCCESS                                                                            \
         : no_memory_for_ids(ctx))

/* `hash` is mix_bits of an id, so that ids in strides or blocks spread evenly too. */
static inline int home_of(uint64_t hash, int nprocs)
{
    return (int)((hash >> 32) * (uint64_t)nprocs >> 32);
}

/* `cells` has room. */
static inline void push_cell(struct buffer *cells, const struct id_list *list, size_t cell)
{
    *BUFFER_PUSH(cells, struct id_cell) = (struct id_cell){list->ids[cell], (uint32_t)cell, 1};
}

#endif
