/* Finds who else has an id. Each id hashes to a home process, where all who have it meet. */
#ifndef RDMAI_PLAN_INDEX_DIRECTORY_H
#define RDMAI_PLAN_INDEX_DIRECTORY_H

#include "plan/plan.h"

#include <stdlib.h>

enum claim { CLAIM_OWNS, CLAIM_GHOST, CLAIM_SHARES };

struct note {
    int64_t id;
    int pid;
    int value;
};

/* Collective. On entry `notes` has one note for each distinct id, whose value is its claim. On
 * return it has, by id and then pid, one for each other process that the caller exchanges that id
 * with: an owner's ghosts, a ghost's owner, or all other sharers.
 *
 * Gives the agreed status, and sets `*own` to that of the local work after the last agreement. */
rdma_status_t rdmai_directory_meet(rdma_t *ctx, unsigned kind, rdma_status_t *own,
                                   struct buffer *notes);

static inline rdma_status_t no_memory_for_ids(rdma_t *ctx)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the lists of ids");
}

static inline int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* qsort takes no NULL, and takes its time over items that are in order, as ids often are. */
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
