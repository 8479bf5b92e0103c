/* Finds which other processes have an id. Each id hashes to a home process. Every process that has
 * the id sends a claim there, and the home answers with the pids that it must exchange with. */
#ifndef RDMAI_PLAN_INDEX_DIRECTORY_H
#define RDMAI_PLAN_INDEX_DIRECTORY_H

#include "plan/plan.h"

#include <stdlib.h>

enum claim { CLAIM_OWNS, CLAIM_GHOST, CLAIM_SHARES };

/* A claim or an answer. */
struct id_message {
    int64_t id;
    int pid;   /* the receiver before it is sent, and the sender after */
    int value; /* an enum claim, or the answer */
};

/* Collective. On entry, `messages` has a claim for each distinct id. On return, it has a message
 * for each id and each other pid that the caller exchanges that id with: an owner's ghosts, a
 * ghost's owner, or all other sharers. They are sorted by id and then by pid.
 *
 * Returns the agreed status, and sets `*own` to that of the local work after the last agreement. */
rdma_status_t rdmai_directory_lookup(rdma_t *ctx, unsigned kind, rdma_status_t *own,
                                     struct buffer *messages);

static inline rdma_status_t no_memory_for_ids(rdma_t *ctx)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the lists of ids");
}

static inline int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* This skips qsort for an empty buffer, which is NULL, and for items that are in order already, as
 * ids often are. */
static inline void sort_buffer(struct buffer *buffer, size_t size,
                               int (*compare)(const void *, const void *))
{
    for (size_t at = size; at < buffer->used; at += size) {
        if (compare(buffer->bytes + at - size, buffer->bytes + at) > 0) {
            qsort(buffer->bytes, buffer->used / size, size, compare);
            return;
        }
    }
}

#endif
