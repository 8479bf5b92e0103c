/* Waiting for a channel's step. channel.h starts and sends it. */
#include "channel/device_buffers.h"
#include "job/wait.h"

static bool is_missing(void *data, int pid)
{
    const struct endpoint *endpoint = channel_endpoint(data, pid);
    return endpoint && !endpoint->arrived;
}

rdma_status_t rdmai_channel_explain(rdma_t *ctx, struct channel *channel, rdma_status_t status)
{
    if (!channel->has_unsent)
        name_missing(&ctx->job, status, is_missing, channel);
    if (status == RDMA_ERR_TIMEOUT && channel->name[0])
        rdmai_set_cause(&ctx->job, "%s in %s", ctx->job.cause, rdmai_channel_label(channel).text);
    return status;
}

static rdma_status_t progress_on_device(rdma_t *ctx, struct channel *channel, int *awaited)
{
    if (channel->has_unsent)
        TRY(rdmai_device_buffers_advance(ctx, channel));
    TRY(rdmai_endpoints_poll(&ctx->net, &channel->endpoints, awaited));
    *awaited = channel->has_unsent ? AWAITED_DEVICE : *awaited;
    return rdmai_device_buffers_upload(ctx, channel, awaited);
}

/* `*awaited` becomes a pid whose endpoint is incomplete, or AWAITED_DEVICE, or UNKNOWN_PID if the
 * step is complete. */
static ALWAYS_INLINE rdma_status_t progress(rdma_t *ctx, struct channel *channel, int *awaited)
{
    return UNLIKELY(channel->device_buffers)
               ? as_final(progress_on_device(ctx, channel, awaited))
               : rdmai_endpoints_poll(&ctx->net, &channel->endpoints, awaited);
}

/* ---- Unattended steps ---- */

/* A step in shared memory is over, for its sender, once it has been sent. */
static bool needs_progress(const struct channel *channel)
{
    const struct endpoints *all = &channel->endpoints;
    for (const struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (!each->protocol_in->in_place || !each->protocol_out->in_place)
            return true;
    }
    return channel->has_unsent;
}

void rdmai_channel_lend(rdma_t *ctx, struct channel *channel)
{
    channel->unattended = needs_progress(channel);
    if (channel->unattended)
        lend_context(ctx);
}

/* This may run inside the wait of a call that has a refusal of its own to report. */
static void advance(rdma_t *ctx, struct channel *channel)
{
    struct job *job = &ctx->job;
    char cause[CAUSE_MAX];
    const int last_awaited = job->last_awaited;
    int awaited = UNKNOWN_PID;
    memcpy(cause, job->cause, CAUSE_MAX);
    channel->failure = progress(ctx, channel, &awaited);
    channel->unattended = !channel->failure && awaited != UNKNOWN_PID && needs_progress(channel);
    if (channel->failure)
        memcpy(channel->cause, job->cause, CAUSE_MAX);
    memcpy(job->cause, cause, CAUSE_MAX);
    job->last_awaited = last_awaited;
}

bool rdmai_channels_advance(rdma_t *ctx)
{
    bool any = false;
    for (size_t i = 0; i < count_channels(ctx); i++) {
        struct channel *channel = channel_at(ctx, i);
        if (channel && channel->unattended)
            advance(ctx, channel);
        any |= channel && channel->unattended;
    }
    return any;
}

/* A call on the plan takes the step over. */
static ALWAYS_INLINE rdma_status_t attend(rdma_t *ctx, struct channel *channel)
{
    channel->unattended = false;
    return UNLIKELY(channel->failure) ? FAIL(&ctx->job, channel->failure, "%s", channel->cause)
                                      : RDMA_SUCCESS;
}

rdma_status_t rdmai_channels_flush(rdma_t *ctx)
{
    for (size_t i = 0; i < count_channels(ctx); i++) {
        struct channel *channel = channel_at(ctx, i);
        for (struct wait wait = {0}; channel && channel->has_unsent;) {
            int awaited = UNKNOWN_PID;
            TRY(attend(ctx, channel));
            TRY(progress(ctx, channel, &awaited));
            TRY(keep_waiting(&ctx->job, &wait, AWAITED_DEVICE));
        }
    }
    return RDMA_SUCCESS;
}

/* ---- Waiting ---- */

static rdma_status_t poll_step(rdma_t *ctx, struct channel *channel, size_t endpoint, bool *done)
{
    const bool all = endpoint == ALL_ENDPOINTS;
    const size_t end = all ? channel->endpoints.count : endpoint + 1;
    int awaited = UNKNOWN_PID;
    TRY(progress(ctx, channel, &awaited));
    *done = !all || awaited == UNKNOWN_PID;
    for (size_t i = all ? 0 : endpoint; *done && i < end; i++) {
        awaited = channel->endpoints.items[i].pid;
        *done = channel->endpoints.items[i].arrived;
        if (*done && UNLIKELY(channel->device_buffers))
            TRY(rdmai_device_buffers_test(ctx, channel, i, done));
    }
    return *done ? RDMA_SUCCESS
                 : rdmai_channel_explain(ctx, channel,
                                         rdmai_poll_missed(&ctx->job, &channel->polls, awaited));
}

rdma_status_t rdmai_channel_poll(rdma_t *ctx, struct channel *channel, size_t endpoint, bool *done)
{
    const bool unattended = channel->unattended;
    TRY(attend(ctx, channel));
    const rdma_status_t status = poll_step(ctx, channel, endpoint, done);
    channel->unattended = unattended;
    return status;
}

static rdma_status_t await_endpoints(rdma_t *ctx, struct channel *channel)
{
    for (struct wait wait = {.kind = WAIT_ENDPOINTS, .subject = channel};;) {
        int awaited = UNKNOWN_PID;
        TRY(progress(ctx, channel, &awaited));
        if (awaited == UNKNOWN_PID)
            return RDMA_SUCCESS;
        TRY(rdmai_channel_explain(ctx, channel, keep_waiting(&ctx->job, &wait, awaited)));
    }
}

rdma_status_t rdmai_channel_finish(rdma_t *ctx, struct channel *channel)
{
    channel->in_flight = false;
    TRY(attend(ctx, channel));
    DIAG(ctx, rdmai_channel_emit_step(ctx, channel, false));
    TRY(WAITED(ctx, await_endpoints(ctx, channel)));
    return UNLIKELY(channel->device_buffers) ? as_final(rdmai_device_buffers_finish(ctx, channel))
                                             : RDMA_SUCCESS;
}

/* A message that nobody received would match the next plan with the same tag. A process whose
 * message was longer than its peer's may finish while MPI still reads it (msg/endpoint.c), so none
 * returns before all have finished. */
rdma_status_t rdmai_channel_drain(rdma_t *ctx, struct channel *channel)
{
    int64_t last = channel->in_flight ? (int64_t)channel->endpoints.step : 0;
    TRY(rdmai_allreduce(&ctx->job, ctx->job.comm, &last, 1, MPI_MAX));
    channel_set_stream(channel, NULL);
    if (channel->in_flight)
        TRY(rdmai_channel_finish(ctx, channel));
    channel_set_memory(channel, true, false);
    while (channel->endpoints.step < (uint64_t)last) {
        TRY(channel_start(ctx, channel));
        if (channel->device_buffers)
            TRY(rdmai_device_buffers_fetch(ctx, channel));
        TRY(channel_send(ctx, channel));
        TRY(rdmai_channel_finish(ctx, channel));
    }
    return last > 0 ? rdmai_barrier(&ctx->job, ctx->job.comm) : RDMA_SUCCESS;
}
