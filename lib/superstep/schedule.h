/* The plan of a fence that has gets or large transfers.
 *
 * With all batches in hand, a process knows every read and write of its memory. It reads the
 * sources of small gets into its answers, and lists its large transfers as moves. A large write
 * that overlaps nothing else goes straight to its place, as such writes commute. Any other lands in
 * the stage, and is applied in its turn. */
#ifndef RDMAI_SUPERSTEP_SCHEDULE_H
#define RDMAI_SUPERSTEP_SCHEDULE_H

#include "queue/queue.h"
#include "transport/deferred.h"

/* How far the data from one pid has been applied. */
struct cursor {
    const char *reply;
    size_t next_put; /* in the list of receives */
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

/* Fills `answers` with a parcel for each pid that has a get from us or a move with us. */
rdma_status_t rdmai_schedule(rdma_t *ctx, const struct round *batches, struct round *answers);

/* Sets `staged` in the receives that overlap another access. */
rdma_status_t rdmai_mark_overlaps(rdma_t *ctx, const struct round *batches,
                                  const struct rndv_set *rndvs);

/* Points the moves that cannot go straight to their place into the stage. */
rdma_status_t rdmai_buffer_conflicts(rdma_t *ctx, const struct round *batches);

/* Writes the caller's memory in the promised order, and starts the next superstep. `answers` is
 * NULL if the fence had no plan. */
rdma_status_t rdmai_apply(rdma_t *ctx, const struct round *batches, const struct round *answers);

/* Empties every buffer, and hands it to `visit` unless that is NULL. */
void rdmai_schedule_each_buffer(struct schedule *schedule, void (*visit)(struct buffer *));

#endif
