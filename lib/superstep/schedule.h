/* The schedule of a fence that has gets, rendezvous, or messages past an allowance.
 *
 * Once all batches have arrived, a process knows every read and write of its memory. It copies the
 * sources of eager gets into its answers, and lists its rendezvous. A rendezvous that overlaps
 * nothing else writes straight to its destination, as the order of such writes does not matter. Any
 * other lands in the conflict buffer, and is applied in its turn. */
#ifndef RDMAI_SUPERSTEP_SCHEDULE_H
#define RDMAI_SUPERSTEP_SCHEDULE_H

#include "context/context.h"
#include "transport/descriptors.h"

/* What the caller receives from one pid, and how much of it has been applied. */
struct cursor {
    const char *reply;
    size_t next_put; /* this and next_get are indices in `lists.receives` */
    size_t next_get;
    size_t message_cost; /* see inbox.h */
    size_t allowance;
};

struct schedule {
    struct rndv_lists lists;
    struct buffer answers;
    struct buffer accesses;
    struct buffer conflict_buffer;
    struct buffer fetches; /* the device sources of the answers */
    struct cursor *from;   /* by pid */
};

/* Makes the schedule. Adds to `answers` a message for each pid that gets bytes from the caller or
 * has a rendezvous with it. */
rdma_status_t rdmai_schedule(rdma_t *ctx, const struct round *batches, struct round *answers);

/* Points the rendezvous that have a conflict into the conflict buffer; see conflicts.c. */
rdma_status_t rdmai_buffer_conflicts(rdma_t *ctx, const struct round *batches);

/* Writes the caller's memory in the promised order, and starts the next superstep. `answers` is
 * NULL if the fence had no schedule. */
rdma_status_t rdmai_apply(rdma_t *ctx, const struct round *batches, const struct round *answers);

/* Empties every buffer, and hands it to `visit` unless that is NULL. */
void rdmai_schedule_each_buffer(struct schedule *schedule, void (*visit)(struct buffer *));

#endif
