#include "runtime/dependency.h"

#include "channel/channel.h"
#include "runtime/departure.h"
#include "superstep/fence.h"
#include "superstep/peers.h"

#define ROUND_TARGETS_MAX 16

struct milestone rdmai_last_round(const rdma_t *ctx)
{
    /* The round of a split fence's results is posted only by rdma_fence_end. */
    const bool goes_on = rdmai_fence_runs_unattended(ctx) && ctx->fence->step != FENCE_APPLY;
    return (struct milestone){WAIT_ROUND, ctx->net.calls, goes_on ? UINT64_MAX : ctx->net.rounds};
}

/* A round needs every process, so any pid is a true dependency. A pid that is known to be missing
 * comes first, but a round that uses an MPI reduction knows of none. */
static rdma_status_t each_in_round(rdma_t *ctx, const struct round *round, uint64_t attempt,
                                   dependency_action_t act, void *data)
{
    const struct milestone needed = rdmai_last_round(ctx);
    const uint64_t others = (uint64_t)ctx->job.nprocs - 1;
    const int missing = rdmai_round_find_missing(&ctx->net, round);
    if (missing >= 0)
        TRY(act(ctx, missing, needed, data));
    for (uint64_t i = 0; i < min_size(others, ROUND_TARGETS_MAX); i++) {
        const uint64_t distance = 1 + (attempt * ROUND_TARGETS_MAX + i) % others;
        const int pid = (int)(((uint64_t)ctx->job.pid + distance) % (others + 1));
        if (pid != missing)
            TRY(act(ctx, pid, needed, data));
    }
    return RDMA_SUCCESS;
}

static uint64_t position_at(const rdma_t *ctx, int pid, enum phase phase)
{
    return PHASE_CTS * ctx->queue.to[pid].peer_fences - (PHASE_RESULT - phase);
}

/* A split peer fence answers during any wait. Its results need rdma_fence_end, which the library
 * itself calls for a process that has left. */
static uint64_t pair_position(const rdma_t *ctx, int pid)
{
    if (!ctx->peer_fence_open || !rdmai_peers_has(ctx, pid))
        return position_at(ctx, pid, PHASE_RESULT);
    if (!rdmai_peer_fence_runs_unattended(ctx))
        return position_at(ctx, pid, rdmai_peers_phase(ctx));
    return position_at(ctx, pid, ctx->departure->state == PRESENT ? PHASE_ANSWER : PHASE_RESULT);
}

bool rdmai_awaits_peers_for(const rdma_t *ctx, int pid, struct milestone needed)
{
    if (!rdmai_peer_fence_runs_unattended(ctx) || ctx->fence->step == FENCE_APPLY)
        return false;
    if (needed.kind == WAIT_ROUND)
        return ctx->departure->state == LEFT;
    return needed.kind == WAIT_PEERS && rdmai_peers_has(ctx, pid) &&
           needed.position > position_at(ctx, pid, rdmai_peers_phase(ctx)) &&
           needed.position <= pair_position(ctx, pid);
}

/* If our answer or results have not left after so long a wait, they need the peer to ask for them,
 * which it does from PHASE_ANSWER on. So we then depend on that peer too. */
static rdma_status_t each_peer(rdma_t *ctx, dependency_action_t act, void *data)
{
    const enum phase phase = rdmai_peers_phase(ctx);
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        const struct peer *peer = peer_at(ctx->peers, i);
        const bool awaited = !peer->in[phase].complete;
        const uint64_t needed = position_at(ctx, pid_of(peer), awaited ? phase : PHASE_ANSWER);
        if (awaited || (phase != PHASE_FIRST && !peer->out.complete))
            TRY(act(ctx, pid_of(peer), (struct milestone){WAIT_PEERS, 0, needed}, data));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t each_endpoint(rdma_t *ctx, const struct channel *channel,
                                   dependency_action_t act, void *data)
{
    const struct endpoints *endpoints = &channel->endpoints;
    const struct milestone needed = {WAIT_ENDPOINTS, channel->serial, endpoints->step};
    for (size_t i = 0; i < endpoints->count; i++) {
        if (!endpoints->items[i].arrived)
            TRY(act(ctx, endpoints->items[i].pid, needed, data));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_each_dependency(rdma_t *ctx, const struct wait *wait, uint64_t attempt,
                                    dependency_action_t act, void *data)
{
    if (wait->kind == WAIT_ROUND)
        return each_in_round(ctx, wait->subject, attempt, act, data);
    return is_on_plan(wait) ? each_endpoint(ctx, wait->subject, act, data)
                            : each_peer(ctx, act, data);
}

bool rdmai_falls_short(const rdma_t *ctx, int pid, struct milestone needed)
{
    if (needed.kind == WAIT_ROUND)
        return is_earlier(rdmai_last_round(ctx), needed);
    if (needed.kind == WAIT_PEERS)
        return pair_position(ctx, pid) < needed.position;
    const struct channel *channel = rdmai_channel_with_serial(ctx, needed.sequence);
    return channel && channel->endpoints.step < needed.position;
}
