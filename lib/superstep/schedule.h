/* The schedule of a fence that has gets, atomics, rendezvous, or messages past an allowance.
 *
 * Once all batches have arrived, a process knows every read and write of its memory. It copies the
 * sources of eager gets into its answers, and lists its rendezvous. A rendezvous that overlaps
 * nothing else writes straight to its destination, as the order of such writes does not matter. Any
 * other lands in the conflict buffer, and is applied in its turn.
 *
 * The results of atomics exist only once the batches are applied, when it is too late to refuse the
 * fence. So the schedule makes all the room that they need, at both ends. */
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
    size_t result_size; /* the bytes of its atomics */
    bool only_gets;     /* so its batch has nothing to apply */
};

struct schedule {
    struct rndv_lists lists;
    struct buffer answers;
    struct buffer results; /* of all pids' atomics, in order of pid */
    size_t result_size;    /* what they will add up to */
    struct buffer layouts; /* a `struct rndv_layouts` for each strided rendezvous */
    struct buffer stage;
    struct buffer accesses;
    struct buffer eager_blocks; /* see conflicts.c */
    struct buffer conflict_buffer;
    struct buffer fetches; /* the device sources of the answers */
    struct cursor *from;   /* by pid */
};

/* Makes the schedule. Adds to `answers` a message for each pid that gets bytes from the caller or
 * has a rendezvous with it. */
rdma_status_t rdmai_schedule(rdma_t *ctx, const struct round *batches, struct round *answers);

/* Points the rendezvous that have a conflict into the conflict buffer; see conflicts.c. */
rdma_status_t rdmai_buffer_conflicts(rdma_t *ctx, const struct round *batches);

/* Writes the caller's gets and the batches. `answers` is NULL if the fence had no schedule. Sets
 * `*dropped` if the fence goes on without some transfer. */
rdma_status_t rdmai_apply(rdma_t *ctx, const struct round *batches, const struct round *answers,
                          rdma_status_t *dropped);

/* These write one transfer: a rendezvous, if it is in the conflict buffer, or packed blocks. */
void rdmai_apply_rndv(rdma_t *ctx, const struct rendezvous *rndv, char *dst, bool device);
void rdmai_apply_blocks(rdma_t *ctx, const struct layout *layout, char *dst, const char *packed,
                        struct arithmetic how, bool device);

/* Gives the rendezvous at `*next` in the list of receives, and steps on. */
static inline const struct rendezvous *next_receive(const rdma_t *ctx, size_t *next)
{
    return &BUFFER_ITEMS(&ctx->schedule->lists.receives, struct rendezvous)[(*next)++];
}

/* Empties every buffer, and hands it to `visit` unless that is NULL. */
void rdmai_schedule_each_buffer(struct schedule *schedule, void (*visit)(struct buffer *));

#endif
