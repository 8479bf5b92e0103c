/* What a blocked process needs from the others: the edges of the wait-for graph. */
#ifndef RDMAI_RUNTIME_DEPENDENCY_H
#define RDMAI_RUNTIME_DEPENDENCY_H

#include "job/wait.h"

/* A milestone is a point in a sequence of steps that two processes take together:
 *
 *    kind            sequence                      position
 *    WAIT_ROUND      the collective call's number  the round's number
 *    WAIT_PEERS      0                             the pair's phases so far, 3 for each fence
 *    WAIT_ENDPOINTS  the channel's serial number   the exchange's number
 */
struct milestone {
    uint64_t kind;
    uint64_t sequence;
    uint64_t position;
};

/* Calls `act` for each process that must reach a milestone before `wait` can end. A round needs all
 * processes, so there it picks a few, and others for each `attempt`. */
typedef rdma_status_t (*dependency_action_t)(rdma_t *ctx, int pid, struct milestone needed,
                                             void *data);
rdma_status_t rdmai_each_dependency(rdma_t *ctx, const struct wait *wait, uint64_t attempt,
                                    dependency_action_t act, void *data);

/* The last round that the caller posts in `ctx` before its present wait is over. */
struct milestone rdmai_last_round(const rdma_t *ctx);

/* Whether the caller cannot reach the milestone that `pid` needs before its present wait is
 * over. */
bool rdmai_falls_short(const rdma_t *ctx, int pid, struct milestone needed);

/* Whether the caller's split peer fence takes it to that milestone without a further call, but has
 * yet to hear from some of its peers. `pid` then depends on those, and not on the caller's wait. */
bool rdmai_awaits_peers_for(const rdma_t *ctx, int pid, struct milestone needed);

/* A loop of tests that has no channel for its subject is on a split peer fence. */
static inline bool is_on_plan(const struct wait *wait)
{
    return wait->kind == WAIT_ENDPOINTS || (wait->kind == WAIT_TEST && wait->subject);
}

static inline bool is_earlier(struct milestone a, struct milestone b)
{
    return a.sequence != b.sequence ? a.sequence < b.sequence : a.position < b.position;
}

#endif
