#include "superstep/peers.h"

#include "queue/reader.h"
#include "superstep/fence.h"
#include "superstep/schedule.h"

/* There is no consensus to say that a batch needs a schedule, so such a batch has one extra byte
 * after its words. */
rdma_status_t rdmai_peers_post_batches(rdma_t *ctx)
{
    ctx->peers->own = NULL;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        struct outgoing *to = &ctx->queue.to[pid_of(peer)];
        to->peer_fences++;
        if (needs_schedule(to))
            to->batch.bytes[to->batch.used] = 0;
        peer_message_start(&peer->out, PHASE_FIRST, to->batch.bytes,
                           to->batch.used + needs_schedule(to));
        TRY(peer->transport->send(&ctx->net, &peer->out));
        peer_message_start(&peer->in[PHASE_FIRST], PHASE_FIRST, NULL, 0);
        peer->pair = NULL;
    }
    return RDMA_SUCCESS;
}

/* Takes one peer as far through the current step as it goes without waiting. */
static ALWAYS_INLINE rdma_status_t advance(rdma_t *ctx, struct peer *peer, enum phase phase,
                                           bool *progress, bool *done)
{
    struct peer_message *in = &peer->in[phase];
    struct rndv_pair *pair = phase == PHASE_ANSWER ? peer->pair : NULL;
    if (!peer->out.complete || !in->complete) {
        const size_t before = peer->out.done + in->done;
        if (!peer->out.complete)
            TRY(peer->transport->send(&ctx->net, &peer->out));
        if (!in->complete)
            TRY(peer->transport->receive(&ctx->net, in));
        *progress |= peer->out.done + in->done != before;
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
    /* The peer must not wait for us to take its results while we wait for other answers. */
    if (phase == PHASE_ANSWER && *done && UNLIKELY(!peer->in[PHASE_RESULT].complete)) {
        const size_t before = peer->in[PHASE_RESULT].done;
        TRY(peer->transport->receive(&ctx->net, &peer->in[PHASE_RESULT]));
        *progress |= peer->in[PHASE_RESULT].done != before;
    }
    return RDMA_SUCCESS;
}

enum phase rdmai_peers_phase(const rdma_t *ctx)
{
    if (ctx->fence->step == FENCE_RESULTS)
        return PHASE_RESULT;
    return ctx->fence->scheduled ? PHASE_ANSWER : PHASE_FIRST;
}

static bool is_missing(void *data, int pid)
{
    const rdma_t *ctx = data;
    const enum phase phase = rdmai_peers_phase(ctx);
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        if (pid_of(peer_at(ctx->peers, i)) == pid)
            return !peer_at(ctx->peers, i)->in[phase].complete;
    }
    return false;
}

rdma_status_t rdmai_peers_explain(rdma_t *ctx, rdma_status_t status)
{
    return name_missing(&ctx->job, status, is_missing, ctx);
}

/* `*awaited` becomes a peer with which the step is incomplete, or UNKNOWN_PID if there is none. */
static ALWAYS_INLINE rdma_status_t advance_all(rdma_t *ctx, enum phase phase, bool *progress,
                                               int *awaited)
{
    *awaited = UNKNOWN_PID;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        bool done = false;
        TRY(advance(ctx, peer_at(ctx->peers, i), phase, progress, &done));
        *awaited = done ? *awaited : pid_of(peer_at(ctx->peers, i));
    }
    if (phase != PHASE_ANSWER)
        return RDMA_SUCCESS;
    struct rndv_pair *own = ctx->peers->own;
    if (own)
        TRY(rdmai_pair_advance(&ctx->net, own, progress));
    if (own && own->state != PAIR_DONE && *awaited == UNKNOWN_PID)
        *awaited = AWAITED_DEVICE;
    return end_pass(&ctx->net);
}

/* On a node with more processes than cores, a collective wait never spins. A peer fence spins a
 * little, as the other processes may well be asleep and the peer running. */
#define CROWDED_SPINS 64U

static ALWAYS_INLINE rdma_status_t finish_step(rdma_t *ctx, enum phase phase)
{
    unsigned spins = ctx->job.crowded ? CROWDED_SPINS : 0;
    for (struct wait wait = {.kind = WAIT_PEERS};;) {
        bool progress = false;
        int awaited = UNKNOWN_PID;
        TRY(advance_all(ctx, phase, &progress, &awaited));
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

/* Lists the messages of a phase in `round->in`, as a round would: by pid, with the caller's own. */
static ALWAYS_INLINE void collect(rdma_t *ctx, struct round *round, enum phase phase)
{
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        const struct eager_message *in = &peer_at(ctx->peers, i)->in[phase].eager;
        const bool marked = phase == PHASE_FIRST && in->length % WORD == 1;
        round->consensus.flags |= marked ? CONSENSUS_MORE : 0;
        if (in->length > 0)
            eager_add(&round->in, in->pid, in->bytes, in->length - marked);
    }
    size_t next = 0;
    const struct eager_message *own = eager_seek(&round->out, &next, ctx->job.pid);
    if (!own)
        return;
    size_t at = round->in.count++;
    for (; at > 0 && round->in.items[at - 1].pid > own->pid; at--)
        round->in.items[at] = round->in.items[at - 1];
    round->in.items[at] = *own;
}

/* Both ends of a pair know when an answer or the results would be empty, and then none is sent. */
static rdma_status_t expect(rdma_t *ctx, struct peer *peer, enum phase phase, size_t most)
{
    peer_message_start(&peer->in[phase], phase, NULL, 0);
    peer->in[phase].complete = most == 0;
    return peer_message_reserve(&peer->in[phase], &ctx->job, most);
}

/* Only starts the round's messages; finish_step sends them. */
static void start_sending(rdma_t *ctx, const struct round *round)
{
    size_t next = 0;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        const struct eager_message *eager = eager_seek(&round->out, &next, pid_of(peer));
        peer_message_start(&peer->out, round->phase, eager ? eager->bytes : NULL,
                           eager ? eager->length : 0);
        peer->out.complete = !eager;
    }
}

rdma_status_t rdmai_peers_check_released(rdma_t *ctx, const struct round *batches)
{
    const struct eager_list *in = &batches->in;
    for (const struct eager_message *batch = in->items; batch < in->items + in->count; batch++) {
        struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
        for (struct record record;
             batch->pid != ctx->job.pid && rdmai_batch_read(&reader, &record);) {
            const struct operation_traits traits = traits_of(record.head.operation);
            if (is_stray(&record) && (traits.reads_target || traits.atomic) &&
                reader.stray->serial > ctx->queue.to[batch->pid].notified)
                return FAIL(&ctx->job, RDMA_ERR_UNREGISTERED,
                            "%s of pid %d reads %s, which was released inside the peer fence",
                            traits.noun, batch->pid, rdmai_label(reader.stray).text);
        }
    }
    return RDMA_SUCCESS;
}

static rdma_status_t start_own(rdma_t *ctx, const struct rndv_set *rndvs, struct round *answers)
{
    size_t next_pair = 0, next_answer = 0;
    struct rndv_pair *own = pairs_seek(rndvs, &next_pair, ctx->job.pid);
    if (!own)
        return RDMA_SUCCESS;
    TRY(rdmai_read_pair(&ctx->net, own, eager_seek(&answers->out, &next_answer, own->pid)));
    rdmai_pair_start(&ctx->net, own, false);
    ctx->peers->own = own;
    return RDMA_SUCCESS;
}

/* This is the last step that can be refused, as a peer that has our answer may write at once. */
rdma_status_t rdmai_peers_post_answers(rdma_t *ctx, struct round *answers)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    size_t next_pair = 0;
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        const struct outgoing *to = &ctx->queue.to[pid_of(peer)];
        peer->pair = pairs_seek(&rndvs, &next_pair, pid_of(peer));
        TRY(expect(ctx, peer, PHASE_ANSWER,
                   to->reply_size + (peer->pair ? rdmai_tail_max(peer->pair) : 0)));
        TRY(expect(ctx, peer, PHASE_RESULT, to->result_size));
    }
    start_sending(ctx, answers);
    return start_own(ctx, &rndvs, answers);
}

rdma_status_t rdmai_peers_finish_batches(rdma_t *ctx, struct round *batches)
{
    TRY(finish_step(ctx, PHASE_FIRST));
    collect(ctx, batches, PHASE_FIRST);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_peers_finish_answers(rdma_t *ctx, struct round *answers)
{
    TRY(finish_step(ctx, PHASE_ANSWER));
    collect(ctx, answers, PHASE_ANSWER);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_peers_poll(rdma_t *ctx, bool *progress, bool *done)
{
    const enum phase phase = rdmai_peers_phase(ctx);
    struct round *round = &ctx->net.round_of[phase];
    int awaited = UNKNOWN_PID;
    TRY(advance_all(ctx, phase, progress, &awaited));
    *done = awaited == UNKNOWN_PID;
    if (!*done || ctx->fence->step == FENCE_APPLY)
        return RDMA_SUCCESS;
    *progress = true;
    return phase == PHASE_FIRST ? rdmai_peers_finish_batches(ctx, round)
                                : rdmai_peers_finish_answers(ctx, round);
}

rdma_status_t rdmai_peers_exchange_results(rdma_t *ctx, struct round *results)
{
    start_sending(ctx, results);
    TRY(finish_step(ctx, PHASE_RESULT));
    collect(ctx, results, PHASE_RESULT);
    return RDMA_SUCCESS;
}

void rdmai_peers_end(rdma_t *ctx, rdma_status_t status)
{
    if (status && ctx->peers->own)
        rdmai_pair_cancel(ctx->peers->own);
    for (size_t i = 0; i < count_peers(ctx->peers); i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        if (status && peer->pair)
            rdmai_pair_cancel(peer->pair);
        if (peer->transport->release)
            peer->transport->release(&ctx->net, pid_of(peer));
    }
}
