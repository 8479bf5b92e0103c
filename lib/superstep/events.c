/* The events come from reading a fence's batches once more, so that a put has nothing to count.
 * Reading stops at a damaged record, which the fence itself reports. */
#include "superstep/events.h"

#include "queue/append.h"
#include "queue/reader.h"
#include "superstep/schedule.h"

static void emit_side(rdma_t *ctx, const struct transfer *transfer, const char *noun, int pid,
                      const struct layout *blocks)
{
    const struct operation_traits traits = traits_of(transfer->operation);
    const struct side side = traits.atomic ? transfer->old : transfer->local;
    const bool writes = traits.reads_target || traits.atomic;
    const bool borrowed =
        !side.device && side.bytes != ctx->queue.unwanted && (writes || is_borrowed(*transfer));
    const struct transfer_event event = {.noun = noun,
                                         .pid = pid,
                                         .region = traits.in_region ? transfer->index : NO_REGION,
                                         .offset = traits.in_region ? transfer->offset : 0,
                                         .size = transfer->size,
                                         .writes = writes,
                                         .is_result = traits.atomic,
                                         .first = borrowed ? side.bytes : NULL,
                                         .blocks = blocks};
    rdmai_diag_queued(ctx->diag, &event, transfer->size <= ALWAYS_EAGER);
}

void rdmai_emit_queued(rdma_t *ctx, const struct transfer *transfer, const struct layout *local)
{
    const struct layout whole = {.block = transfer->size};
    emit_side(ctx, transfer, traits_of(transfer->operation).noun, transfer->pid,
              local ? local : &whole);
}

void rdmai_emit_indexed(rdma_t *ctx, const struct transfer *element, size_t count)
{
    static const char *const nouns[] = {[OPERATION_PUT] = "an indexed put",
                                        [OPERATION_GET] = "an indexed get",
                                        [OPERATION_ACCUMULATE] = "an indexed accumulate",
                                        [OPERATION_FETCH_OP] = "an indexed fetch-and-op"};
    struct transfer all = *element;
    all.size *= count;
    all.captures = true;
    emit_side(ctx, &all, nouns[all.operation], -1, &(struct layout){.block = all.size});
}

static const struct round *batches_of(const rdma_t *ctx)
{
    return &ctx->net.round_of[PHASE_FIRST];
}

static bool visit_record(const rdma_t *ctx, int pid, struct record *record,
                         transfer_visitor_t visit)
{
    const struct operation_traits traits = traits_of(record->head.operation);
    struct transfer_event event = {.noun = traits.noun,
                                   .pid = pid,
                                   .region = record->head.index,
                                   .offset = record->head.offset,
                                   .size = record->head.size,
                                   .writes = traits.sends,
                                   .reduces = traits.reduces || traits.atomic,
                                   .first = record->bytes,
                                   .blocks = &record->blocks};
    if (record->head.layout != LAYOUT_INDEXED)
        return visit(ctx->diag, &event);
    event.size = record->elements.size;
    struct tally_part part;
    do {
        EACH_ELEMENT (&record->elements, element) {
            event.first = element;
            event.offset = (size_t)(element - record->bytes);
            if (!visit(ctx->diag, &event))
                return false;
        }
    } while (next_elements(record, &part));
    return true;
}

static bool each_incoming(const void *source, transfer_visitor_t visit)
{
    const rdma_t *ctx = source;
    const struct eager_list *in = &batches_of(ctx)->in;
    for (const struct eager_message *batch = in->items; batch < in->items + in->count; batch++) {
        struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
        for (struct record record; rdmai_batch_read(&reader, &record);) {
            if (record.region && !visit_record(ctx, batch->pid, &record, visit))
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
    int64_t atomics; /* how many it has */
};

/* The bytes of the caller's that a record acts on. */
static size_t size_of(const struct record *record)
{
    if (record->head.operation != OPERATION_BUNDLE)
        return is_stray(record) ? 0 : record->head.size;
    size_t size = 0;
    const char *at = record->data;
    for (rdma_message_t message; bundle_read(&at, record->data + record->head.size, &message);)
        size += message.size;
    return size;
}

static struct volume measure(const rdma_t *ctx, const struct eager_message *batch, bool outgoing)
{
    struct volume volume = {0};
    if (!batch)
        return volume;
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    reader.outgoing = outgoing;
    for (struct record record; rdmai_batch_read(&reader, &record);) {
        const struct operation_traits traits = traits_of(record.head.operation);
        const int64_t size = (int64_t)size_of(&record);
        volume.forth += traits.sends ? size << traits.compares : 0;
        volume.back += traits.reads_target || traits.atomic ? size : 0;
        volume.atomics += traits.atomic ? size / (int64_t)record.blocks.block : 0;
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
        rdmai_diag_count(ctx->diag, RDMA_STAT_ATOMICS, ours.atomics);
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
