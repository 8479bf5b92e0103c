/* The peer fence: the steps of a fence, with letters in place of rounds and no vote.
 *
 * A process plans once it has all its peers' batches. After that it serves each peer as that one
 * answers, so nobody waits for a process more than two lists away. A batch has one byte more than
 * its words if it asks for a plan. */
#include "superstep/peers.h"
#include "context/context.h"
#include "superstep/schedule.h"

static rdma_status_t post(rdma_t *ctx)
{
    ctx->peers->step = PEERS_BATCHES;
    ctx->peer_fence_open = true;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        struct outgoing *to = &ctx->queue.to[pid_of(peer)];
        to->peer_fences++;
        if (to->asks)
            to->batch.bytes[to->batch.used] = 0;
        peer_message_start(&peer->out, PHASE_FIRST, to->batch.bytes, to->batch.used + to->asks);
        TRY(peer->transport->send(&ctx->net, &peer->out));
        peer_message_start(&peer->in[PHASE_FIRST], PHASE_FIRST, NULL, 0);
        peer->pair = NULL;
    }
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t advance_peer_messages(rdma_t *ctx, struct peer *peer,
                                                         struct peer_message *in, bool *progress)
{
    const size_t before = peer->out.done + in->done;
    if (!peer->out.complete)
        TRY(peer->transport->send(&ctx->net, &peer->out));
    if (!in->complete)
        TRY(peer->transport->receive(&ctx->net, in));
    *progress |= peer->out.done + in->done != before;
    return RDMA_SUCCESS;
}

/* Takes one peer as far through the current step as it goes without waiting. */
static ALWAYS_INLINE rdma_status_t advance(rdma_t *ctx, struct peer *peer, enum phase phase,
                                           bool *progress, bool *done)
{
    struct peer_message *in = &peer->in[phase];
    struct rndv_pair *pair = phase == PHASE_ANSWER ? peer->pair : NULL;
    if (!peer->out.complete || !in->complete) {
        TRY(advance_peer_messages(ctx, peer, in, progress));
        if (!peer->out.complete || !in->complete)
            return RDMA_SUCCESS;
        if (pair) {
            TRY(rdmai_read_pair(&ctx->net, pair, &in->eager));
            rdmai_pair_start(&ctx->net, pair, false);
        }
    }
    if (pair)
        TRY(rdmai_pair_advance(&ctx->net, pair, progress));
    *done = !pair || pair->state == PAIR_DONE;
    return RDMA_SUCCESS;
}

static bool is_missing(void *data, int pid)
{
    const rdma_t *ctx = data;
    const enum phase phase = ctx->peers->step == PEERS_BATCHES ? PHASE_FIRST : PHASE_ANSWER;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        if (pid_of(peer_at(ctx->peers, i)) == pid)
            return !peer_at(ctx->peers, i)->in[phase].complete;
    }
    return false;
}

/* A node with more processes than cores never spins in a collective wait. But here the others may
 * well be asleep, and the peer running. */
#define CROWDED_SPINS 64U

static ALWAYS_INLINE rdma_status_t finish_step(rdma_t *ctx, enum phase phase)
{
    unsigned spins = ctx->job.crowded ? CROWDED_SPINS : 0;
    for (struct wait wait = {.kind = WAIT_PEERS};;) {
        bool progress = false;
        int awaited = UNKNOWN_PID;
        for (size_t i = 0; i < count_peers(ctx->peers); i++) {
            bool done = false;
            TRY(advance(ctx, peer_at(ctx->peers, i), phase, &progress, &done));
            awaited = done ? awaited : pid_of(peer_at(ctx->peers, i));
        }
        if (awaited == UNKNOWN_PID)
            return RDMA_SUCCESS;
        if (progress) {
            restart_wait(&wait);
        } else if (spins > 0) {
            spins--;
            relax_cpu();
        } else {
            TRY(name_missing(&ctx->job, keep_waiting(&ctx->job, &wait, awaited), is_missing, ctx));
        }
    }
}

/* Lists a lane's letters as a round would. */
static ALWAYS_INLINE void collect(rdma_t *ctx, struct round *round, enum phase phase)
{
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        const struct eager_message *in = &peer_at(ctx->peers, i)->in[phase].eager;
        if (in->length > 0)
            eager_add(&round->in, in->pid, in->bytes, in->length);
    }
}

static void collect_own(rdma_t *ctx, struct round *round)
{
    size_t next = 0;
    const struct eager_message *own = eager_seek(&round->out, &next, ctx->job.pid);
    if (!own)
        return;
    size_t at = round->in.count++;
    for (; at > 0 && round->in.items[at - 1].pid > own->pid; at--)
        round->in.items[at] = round->in.items[at - 1];
    round->in.items[at] = *own;
}

/* Whether the fence needs a plan. */
static bool collect_batches(rdma_t *ctx)
{
    struct round *batches = round_start(&ctx->net, PHASE_FIRST);
    bool scheduled = false;
    collect(ctx, batches, PHASE_FIRST);
    for (struct eager_message *batch = batches->in.items;
         batch < batches->in.items + batches->in.count; batch++) {
        scheduled |= batch->length % WORD == 1;
        batch->length -= batch->length % WORD == 1;
    }
    if (ctx->queue.npids == 0)
        return scheduled;
    rdmai_queue_pack(&ctx->queue, batches);
    collect_own(ctx, batches);
    return scheduled || batches->consensus.flags & CONSENSUS_MORE;
}

/* The last step that can be refused, as a peer that has our answer may write at once. */
static rdma_status_t expect_answers(rdma_t *ctx)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    size_t next_pair = 0;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        const int pid = pid_of(peer);
        peer->pair = pairs_seek(&rndvs, &next_pair, pid);
        peer_message_start(&peer->in[PHASE_ANSWER], PHASE_ANSWER, NULL, 0);
        const size_t most =
            ctx->queue.to[pid].reply_size + (peer->pair ? rdmai_tail_max(peer->pair) : 0);
        peer->in[PHASE_ANSWER].complete = most == 0;
        TRY(peer_message_reserve(&peer->in[PHASE_ANSWER], &ctx->job, most));
    }
    return RDMA_SUCCESS;
}

/* Both ends of a pair know whether an answer would be empty, so none such is sent. */
static void post_answers(rdma_t *ctx, const struct round *answers)
{
    size_t next = 0;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer_message *out = &peer_at(ctx->peers, i)->out;
        const struct eager_message *answer = eager_seek(&answers->out, &next, out->eager.pid);
        peer_message_start(out, PHASE_ANSWER, answer ? answer->bytes : NULL,
                           answer ? answer->length : 0);
        out->complete = !answer;
    }
    ctx->peers->step = PEERS_ANSWERS;
}

static rdma_status_t rndv_own(rdma_t *ctx, struct round *answers)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    size_t next_pair = 0, next_answer = 0;
    struct rndv_pair *own = pairs_seek(&rndvs, &next_pair, ctx->job.pid);
    bool progress = false;
    if (!own)
        return RDMA_SUCCESS;
    TRY(rdmai_read_pair(&ctx->net, own, eager_seek(&answers->in, &next_answer, own->pid)));
    rdmai_pair_start(&ctx->net, own, false);
    return rdmai_pair_advance(&ctx->net, own, &progress);
}

static rdma_status_t complete(rdma_t *ctx)
{
    struct round *batches = &ctx->net.phases[PHASE_FIRST];
    struct round *answers = &ctx->net.phases[PHASE_ANSWER];
    if (ctx->peers->step == PEERS_BATCHES) {
        TRY(WAITED(ctx, finish_step(ctx, PHASE_FIRST)));
        const bool scheduled = collect_batches(ctx);
        DIAG(ctx, rdmai_diag_arrived(ctx, batches));
        if (!scheduled)
            return rdmai_apply(ctx, batches, NULL);
        TRY(rdmai_schedule(ctx, batches, round_start(&ctx->net, PHASE_ANSWER)));
        TRY(expect_answers(ctx));
        post_answers(ctx, answers);
    }
    TRY(finish_step(ctx, PHASE_ANSWER));
    collect(ctx, answers, PHASE_ANSWER);
    collect_own(ctx, answers);
    TRY(rndv_own(ctx, answers));
    return rdmai_apply(ctx, batches, answers);
}

static rdma_status_t run(rdma_t *ctx)
{
    rdma_status_t status = complete(ctx);
    ctx->open_pids = status == RDMA_ERR_NO_MEMORY ? 0 : (unsigned)ctx->job.nprocs;
    if (status == RDMA_ERR_NO_MEMORY)
        return status;
    if (status != RDMA_ERR_UNREGISTERED) /* which a fence gives that is complete but for a stray */
        status = as_final(status);
    ctx->peers->step = PEERS_IDLE;
    ctx->peer_fence_open = false;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        if (status && peer->pair)
            rdmai_pair_cancel(peer->pair);
        if (peer->transport->release)
            peer->transport->release(&ctx->net, pid_of(peer));
    }
    return status;
}

static rdma_status_t start(rdma_t *ctx, const int *pids, int count)
{
    TRY(rdmai_peers_list(ctx, pids, count));
    if (devices_possible(ctx))
        TRY(rdmai_devices_begin(ctx));
    DIAG(ctx, rdmai_diag_post(ctx, NULL));
    TRY(post(ctx));
    return run(ctx);
}

static rdma_status_t resume(rdma_t *ctx, const int *pids, int count)
{
    TRY(rdmai_peers_check_same(ctx, pids, count));
    return run(ctx);
}

rdma_status_t rdma_fence_peers(rdma_t *ctx, const int *pids, int count)
{
    return GUARDED_CALL(ctx, __func__, !ctx->fence_open, leave,
                        OBSERVED(ctx, LIKELY(!ctx->peer_fence_open) ? start(ctx, pids, count)
                                                                    : resume(ctx, pids, count)));
}
