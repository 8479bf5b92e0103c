/* The events come from reading a fence's batches once more, so that a put has nothing to count.
 * Reading stops at a damaged record, which the fence itself reports. */
#include "superstep/events.h"

#include "superstep/schedule.h"

void rdmai_emit_queued(rdma_t *ctx, const struct transfer *transfer, const struct layout *local)
{
    const struct operation_traits traits = traits_of(transfer->operation);
    const struct layout whole = {.block = transfer->size};
    const bool borrowed = !transfer->device && (traits.reads_target || is_borrowed(*transfer));
    const struct transfer_event event = {.noun = traits.noun,
                                         .pid = transfer->pid,
                                         .region = traits.in_region ? transfer->index : NO_REGION,
                                         .offset = transfer->offset,
                                         .size = transfer->size,
                                         .writes = traits.reads_target,
                                         .first = borrowed ? transfer->local : NULL,
                                         .blocks = local ? local : &whole};
    rdmai_diag_queued(ctx->diag, &event, transfer->size <= ALWAYS_EAGER);
}

static const struct round *batches_of(const rdma_t *ctx)
{
    return &ctx->net.round_of[PHASE_FIRST];
}

static bool each_incoming(const void *source, transfer_visitor_t visit)
{
    const rdma_t *ctx = source;
    const struct eager_list *in = &batches_of(ctx)->in;
    for (const struct eager_message *batch = in->items; batch < in->items + in->count; batch++) {
        struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
        for (struct record record; rdmai_batch_read(&reader, &record);) {
            const struct operation_traits traits = traits_of(record.head.operation);
            const struct transfer_event event = {.noun = traits.noun,
                                                 .pid = batch->pid,
                                                 .region = record.head.index,
                                                 .offset = record.head.offset,
                                                 .size = record.head.size,
                                                 .writes = traits.sends,
                                                 .reduces = traits.reduces,
                                                 .first = record.bytes,
                                                 .blocks = &record.blocks};
            if (record.region && !visit(ctx->diag, &event))
                return false;
        }
    }
    return true;
}

bool rdmai_emit_posting(rdma_t *ctx)
{
    return rdmai_diag_posting(ctx->diag, ctx->fence_open, ctx->devices.caller.stream != NULL);
}

void rdmai_emit_arrived(rdma_t *ctx)
{
    rdmai_diag_arrived(ctx->diag, (struct incoming){each_incoming, ctx}, ctx->peer_fence_open,
                       batches_of(ctx)->consensus.flags & CONSENSUS_MORE);
}

/* The bytes that a batch takes to its target, and those that it asks for in return. */
struct volume {
    int64_t forth;
    int64_t back;
};

static struct volume measure(const rdma_t *ctx, const struct eager_message *batch, bool outgoing)
{
    struct volume volume = {0};
    if (!batch)
        return volume;
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    reader.outgoing = outgoing;
    for (struct record record; rdmai_batch_read(&reader, &record);) {
        const int64_t size = is_stray(&record) ? 0 : (int64_t)record.head.size;
        volume.forth += traits_of(record.head.operation).sends ? size : 0;
        volume.back += traits_of(record.head.operation).reads_target ? size : 0;
    }
    return volume;
}

static void count_as_eager(rdma_t *ctx, int pid, int64_t bytes)
{
    rdmai_diag_count(ctx->diag, rdmai_eager_counter(&ctx->net, pid, !ctx->peer_fence_open), bytes);
}

/* All bytes from a pid are first counted as eager. Those of each rendezvous are then taken off, and
 * added to that rendezvous's counter. */
void rdmai_emit_applied(rdma_t *ctx, bool scheduled)
{
    int64_t sent = 0;
    int64_t received = 0;
    for (struct partners with = {0}; rdmai_next_partner(batches_of(ctx), &with);) {
        const struct volume ours = measure(ctx, with.out, true);
        const struct volume theirs = measure(ctx, with.in, false);
        count_as_eager(ctx, with.pid, theirs.forth + ours.back);
        sent += with.pid == ctx->job.pid ? 0 : ours.forth + theirs.back;
        received += with.pid == ctx->job.pid ? 0 : theirs.forth + ours.back;
    }
    BUFFER_EACH (&ctx->schedule->lists.receives, struct rendezvous, rndv) {
        if (!scheduled) /* the list is that of an earlier fence */
            break;
        count_as_eager(ctx, rndv->pid, -(int64_t)rndv->size);
        rdmai_diag_count(ctx->diag, rdmai_rndv_counter(&ctx->net, rndv), (int64_t)rndv->size);
    }
    rdmai_diag_applied(ctx->diag, sent, received);
}
