/* The last step of a fence. It writes eager data, and what waits in the conflict buffer, in the
 * promised order: first the caller's gets, then each pid's batch in order of pid. */
#include "collective/collective.h"
#include "superstep/events.h"
#include "superstep/schedule.h"
#include "superstep/strays.h"
#include "superstep/superstep.h"

/* Gives the rendezvous at `*next` in the list of receives, and steps on. */
static const struct rendezvous *next_receive(const rdma_t *ctx, size_t *next)
{
    return &BUFFER_ITEMS(&ctx->schedule->lists.receives, struct rendezvous)[(*next)++];
}

static void apply_rndv(rdma_t *ctx, const struct rendezvous *rndv, char *dst, bool device)
{
    if (rndv->buffered && device)
        rdmai_small_copy(ctx->devices.small, dst, rndv->bytes, rndv->size);
    else if (rndv->buffered)
        memcpy(dst, rndv->bytes, rndv->size);
}

static void apply_blocks(rdma_t *ctx, const struct layout *layout, char *dst, const char *packed,
                         struct arithmetic how, bool device)
{
    if (device)
        rdmai_small_write(ctx->devices.small, layout, dst, packed, how);
    else if (how.op == RDMA_OP_COPY)
        rdmai_layout_scatter(layout, dst, packed);
    else
        rdmai_accumulate(dst, packed, layout->block, (rdma_type_t)how.type, (rdma_op_t)how.op);
}

static rdma_status_t find_replies(rdma_t *ctx, const struct round *answers)
{
    size_t next = 0;
    for (size_t i = 0; i < ctx->queue.npids; i++) {
        const int pid = ctx->queue.pids[i];
        const struct eager_message *answer = eager_seek(&answers->in, &next, pid);
        if ((answer ? answer->length : 0) != ctx->queue.to[pid].reply_size)
            return FAIL(&ctx->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", pid);
        ctx->schedule->from[pid].reply = answer ? answer->bytes : NULL;
    }
    return RDMA_SUCCESS;
}

/* Applies a get that is strided, on a device or a rendezvous. Gives the bytes of `reply` used. */
static __attribute__((noinline)) size_t apply_get(rdma_t *ctx, struct queued_get get,
                                                  const char *reply, const char **layouts)
{
    if (get.size & GET_RNDV) {
        apply_rndv(ctx, next_receive(ctx, &ctx->schedule->from[get.pid].next_get), get.dst,
                   get.size & GET_DEVICE);
        return 0;
    }
    struct layout layout;
    struct reach reach;
    load_destination(&get, layouts, &layout);
    rdmai_layout_measure(&layout, SIZE_MAX, &reach);
    apply_blocks(ctx, &layout, get.dst, reply, (struct arithmetic){0}, get.size & GET_DEVICE);
    return reach.total;
}

static rdma_status_t apply_gets(rdma_t *ctx, const struct round *answers)
{
    TRY(find_replies(ctx, answers));
    const struct queued_get *gets = BUFFER_ITEMS(&ctx->queue.gets, struct queued_get);
    const size_t count = BUFFER_COUNT(&ctx->queue.gets, struct queued_get);
    const char *layouts = ctx->queue.layouts.bytes;
    for (size_t i = 0; i < count;) {
        const int pid = gets[i].pid;
        struct cursor *from = &ctx->schedule->from[pid];
        const char *reply = from->reply;
        for (; i < count && gets[i].pid == pid; i++) {
            const struct queued_get get = gets[i];
            if (UNLIKELY(get.size >= GET_RNDV)) {
                const size_t used = apply_get(ctx, get, reply, &layouts);
                reply = used > 0 ? reply + used : reply;
                continue;
            }
            copy_bytes(get.dst, reply, get.size);
            reply += get.size;
        }
        from->reply = reply;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t apply_message(rdma_t *ctx, int pid, const struct record *record)
{
    const char *data = record->data; /* a rendezvous has landed in the inbox already */
    if (record->head.protocol == PROTOCOL_EAGER) {
        char *copy = rdmai_inbox_take(&ctx->inbox, &ctx->inbox.current, record->head.size);
        if (!copy)
            return batch_damaged(&ctx->job, pid);
        copy_bytes(copy, data, record->head.size);
        data = copy;
    }
    rdmai_inbox_list(&ctx->inbox, pid, data, record->head.size);
    return RDMA_SUCCESS;
}

/* Gives an operation its effect on the target. Whatever it reads there, the schedule has read. */
static rdma_status_t apply_record(rdma_t *ctx, int pid, struct record *record, bool scheduled)
{
    const struct operation_traits traits = traits_of(record->head.operation);
    const bool device = record->region && record->region->device;
    const struct rendezvous *rndv = NULL;
    if (!scheduled && (traits.reads_target || record->head.protocol == PROTOCOL_RENDEZVOUS))
        return batch_damaged(&ctx->job, pid);
    if (!traits.sends)
        return RDMA_SUCCESS;
    if (record->head.protocol == PROTOCOL_RENDEZVOUS) {
        rndv = next_receive(ctx, &ctx->schedule->from[pid].next_put);
        record->data = rndv->bytes;
    }
    if (traits.to_inbox)
        return apply_message(ctx, pid, record);
    if (is_stray(record))
        return RDMA_SUCCESS;
    if (device)
        TRY(rdmai_check_live(ctx, record->region, RDMA_ERR_DEVICE));
    if (rndv && !traits.reduces)
        apply_rndv(ctx, rndv, record->bytes, device);
    else
        apply_blocks(ctx, &record->blocks, record->bytes, record->data, record->how, device);
    return RDMA_SUCCESS;
}

/* Applies a run of short puts. The schedule has served the gets among them; without one, a get
 * means damage. */
static __attribute__((noinline)) void apply_short_run(struct batch_reader *reader, bool scheduled)
{
    struct short_run run = short_run_from(reader);
    for (struct record record; short_run_read(&run, &record);) {
        if (record.head.operation == OPERATION_PUT)
            copy_bytes(record.bytes, record.data, record.head.size);
        else if (UNLIKELY(!scheduled))
            reader->damaged = true;
    }
    reader->at = run.at;
}

static rdma_status_t apply_batch(rdma_t *ctx, const struct eager_message *batch, bool scheduled,
                                 rdma_status_t *dropped)
{
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    while (reader.at != reader.end && !reader.damaged) {
        struct record record;
        if (next_may_join_run(&reader))
            apply_short_run(&reader, scheduled);
        if (reader.at != reader.end && rdmai_batch_read(&reader, &record))
            TRY(apply_record(ctx, batch->pid, &record, scheduled));
    }
    if (scheduled) {
        struct cursor *from = &ctx->schedule->from[batch->pid];
        from->allowance = allowance_after(from->allowance, from->message_cost);
    }
    if (UNLIKELY(reader.stray || reader.notice))
        rdmai_report_strays(ctx, batch->pid, &reader, dropped);
    return batch_close(&reader, &ctx->job, batch->pid);
}

rdma_status_t rdmai_apply(rdma_t *ctx, const struct round *batches, const struct round *answers)
{
    TRY(follow_stream(ctx));
    inbox_replace(&ctx->inbox, answers != NULL);
    rdma_status_t dropped = RDMA_SUCCESS;
    if (answers && UNLIKELY(ctx->queue.spoiled)) /* after a split fence made its schedule */
        dropped = FAIL(&ctx->job, RDMA_ERR_BUSY,
                       "a region that a transfer uses was released inside the fence, which is "
                       "complete but for this process's gets");
    else if (answers)
        TRY(apply_gets(ctx, answers));
    if (answers && UNLIKELY(ctx->abandoned.digest))
        rdmai_abandoned_settle(ctx, &batches->consensus);
    for (size_t i = 0; i < batches->in.count; i++)
        TRY(apply_batch(ctx, &batches->in.items[i], answers != NULL, &dropped));
    for (size_t i = 0; !ctx->peer_fence_open && i < count_collectives(ctx); i++)
        TRY(as_final(rdmai_collective_complete(ctx, i)));
    if (has_devices(ctx))
        TRY(as_final(rdmai_small_finish(ctx->devices.small)));
    DIAG(ctx, rdmai_emit_applied(ctx, answers != NULL));
    if (has_collectives(ctx) && !ctx->peer_fence_open)
        rdmai_collectives_clear(ctx);
    end_superstep(ctx, true);
    count_step(ctx, true);
    return dropped;
}
