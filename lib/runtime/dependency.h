/* What a blocked process needs from the others: the edges of the wait-for graph. */
#ifndef RDMAI_RUNTIME_DEPENDENCY_H
#define RDMAI_RUNTIME_DEPENDENCY_H

#include "job/wait.h"

/* A point in a sequence that two processes go through together. The members that count are:
 *
 *   kind         sequence                      position
 *   WAIT_ROUND   the collective call's number  the round's number
 *   WAIT_PEERS   0                             twice the pair's peer fences, less 1 before answers
 *   WAIT_LINKS   the plan's serial number      the exchange's number */
struct milestone {
    uint64_t kind;
    uint64_t sequence;
    uint64_t position;
};

/* Calls `visit` for processes that must reach a milestone before `wait` can end. That is all of
 * them, except in a round: there it is a few, which change with `turn`. */
typedef rdma_status_t (*dependency_visitor_t)(rdma_t *ctx, int pid, struct milestone needed,
                                              void *data);
rdma_status_t rdmai_each_dependency(rdma_t *ctx, const struct wait *wait, uint64_t turn,
                                    dependency_visitor_t visit, void *data);

/* The last round that the caller posts in `ctx` before its present wait is over. */
struct milestone rdmai_last_round(const rdma_t *ctx);

/* Whether the caller reaches what `pid` needs of it in `ctx` only after its present wait. */
bool rdmai_falls_short(const rdma_t *ctx, int pid, struct milestone needed);

static inline bool is_earlier(struct milestone a, struct milestone b)
{
    return a.sequence != b.sequence ? a.sequence < b.sequence : a.position < b.position;
}

#endif
