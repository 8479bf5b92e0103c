/* The events come from reading a fence's batches once more, so that a put has nothing to count.
 * Reading stops at a damaged record, which the fence itself reports. */
#include "superstep/events.h"

#include "queue/append.h"
#include "queue/reader.h"
#include "queue/replies.h"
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

static void count_path(rdma_t *ctx, int pid, rdma_stat_t path, size_t size)
{
    const struct path_event event = {.pid = pid,
                                     .on_node = node_rank_of(&ctx->net.node, pid) >= 0,
                                     .path = path,
                                     .bytes = (int64_t)size};
    rdmai_diag_moved(ctx->diag, &event);
}

static rdma_stat_t eager_path(const rdma_t *ctx, int pid, bool to_device)
{
    return to_device ? RDMA_STAT_BOUNCED
                     : rdmai_eager_counter(&ctx->net, pid, !ctx->peer_fence_open);
}

static rdma_stat_t record_path(const rdma_t *ctx, int pid, const struct record *record)
{
    const bool to_device = record->region && record->region->device;
    if (record->head.protocol != PROTOCOL_OUTBOX)
        return eager_path(ctx, pid, to_device);
    if (!to_device)
        return RDMA_STAT_BOUNCED;
    return pid == ctx->job.pid ? RDMA_STAT_DIRECT : RDMA_STAT_DEVICE_IPC;
}

/* The bytes that a batch has brought with it. */
static void count_records(rdma_t *ctx, const struct eager_message *batch)
{
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    for (struct record record; rdmai_batch_read(&reader, &record);) {
        const struct operation_traits traits = traits_of(record.head.operation);
        if (carries_data(record.head))
            count_path(ctx, batch->pid, record_path(ctx, batch->pid, &record),
                       size_of(&record) << traits.compares);
    }
}

static void count_indexed_reply(rdma_t *ctx, const char *details, bool to_device)
{
    struct indexed_reply indexed;
    memcpy(&indexed, details, sizeof indexed);
    const uint64_t mask = indexed.pid_size == 1 ? UINT8_MAX : UINT32_MAX;
    for (size_t i = 0; i < indexed.count; i++) {
        const int pid = (int)(load_word(details + sizeof indexed + i * indexed.pid_size) & mask);
        count_path(ctx, pid, eager_path(ctx, pid, to_device), indexed.elem_size);
    }
}

/* The bytes that have come back for small gets, or for atomics. */
static void count_replies(rdma_t *ctx, const struct buffer *list, const char *details)
{
    BUFFER_EACH (list, const struct queued_reply, reply) {
        const bool to_device = reply->size & REPLY_DEVICE;
        struct layout layout;
        struct reach reach;
        if (reply->size & REPLY_INDEXED)
            count_indexed_reply(ctx, details, to_device);
        load_destination(reply, &details, &layout);
        if (reply->size & (REPLY_INDEXED | REPLY_RNDV))
            continue;
        rdmai_layout_measure(&layout, SIZE_MAX, &reach);
        count_path(ctx, reply->pid, eager_path(ctx, reply->pid, to_device), reach.total);
    }
}

void rdmai_emit_applied(rdma_t *ctx, bool scheduled)
{
    int64_t sent = 0;
    int64_t received = 0;
    for (struct partners with = {0}; rdmai_next_partner(batches_of(ctx), &with);) {
        const struct volume ours = measure(ctx, with.out, true);
        const struct volume theirs = measure(ctx, with.in, false);
        rdmai_diag_count(ctx->diag, RDMA_STAT_ATOMICS, ours.atomics);
        if (with.in)
            count_records(ctx, with.in);
        sent += with.pid == ctx->job.pid ? 0 : ours.forth + theirs.back;
        received += with.pid == ctx->job.pid ? 0 : theirs.forth + ours.back;
    }
    count_replies(ctx, &ctx->queue.gets, ctx->queue.get_details.bytes);
    count_replies(ctx, &ctx->queue.results, ctx->queue.result_details.bytes);
    BUFFER_EACH (&ctx->schedule->lists.receives, struct rendezvous, rndv) {
        if (!scheduled) /* the list is that of an earlier fence */
            break;
        count_path(ctx, rndv->pid, rdmai_rndv_counter(&ctx->net, rndv), rndv->size);
    }
    rdmai_diag_applied(ctx->diag, sent, received);
}
