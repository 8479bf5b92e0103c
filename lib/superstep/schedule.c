#include "superstep/schedule.h"
#include "context/context.h"
#include "superstep/events.h"
#include "superstep/strays.h"

static rdma_status_t no_memory(rdma_t *ctx, int pid)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the transfers to and from pid %d",
                pid);
}

/* Lists the caller's own large puts to `pid`, or its large gets. */
static rdma_status_t list_own(rdma_t *ctx, int pid, bool gets)
{
    const struct buffer *queued = &ctx->queue.to[pid].rndvs;
    struct buffer *list = gets ? &ctx->schedule->lists.receives : &ctx->schedule->lists.sends;
    for (size_t i = 0; i < BUFFER_COUNT(queued, struct queued_rndv); i++) {
        const struct queued_rndv *large = &BUFFER_ITEMS(queued, struct queued_rndv)[i];
        if (large->is_get != gets)
            continue;
        char *bytes = large->bytes ? large->bytes : ctx->queue.captured.bytes + large->captured_at;
        const struct rendezvous rndv = {.pid = pid,
                                        .origin = true,
                                        .device = large->device,
                                        .bytes = bytes,
                                        .size = large->size};
        if (!add_rndv(list, rndv))
            return no_memory(ctx, pid);
    }
    return RDMA_SUCCESS;
}

static bool reply(struct schedule *schedule, const struct record *record, bool device)
{
    const size_t size = record->head.size;
    if (!buffer_reserve(&schedule->answers, size) ||
        (device &&
         !buffer_reserve(&schedule->fetches, size / record->blocks.block * sizeof(struct fetch))))
        return false;
    char *packed = buffer_take(&schedule->answers, size);
    if (device)
        rdmai_list_fetches(&schedule->fetches, &record->blocks, record->bytes, &schedule->answers,
                           packed);
    else
        rdmai_layout_gather(&record->blocks, record->bytes, packed);
    return true;
}

/* False if memory is short. */
static bool schedule_record(rdma_t *ctx, int pid, const struct record *record)
{
    struct schedule *schedule = ctx->schedule;
    const struct operation_traits traits = traits_of(record->head.operation);
    const struct region *region = record->region;
    const bool device = region && region->device;
    const size_t cost = traits.to_inbox ? message_cost(record->head.size) : 0;
    ctx->inbox.needed = min_size(ctx->inbox.needed + cost, PTRDIFF_MAX);
    if (record->head.protocol == PROTOCOL_EAGER) {
        schedule->from[pid].message_cost += cost;
        return !traits.fetches || reply(schedule, record, device);
    }
    /* What is reduced lands in the host's conflict buffer, and is combined in its turn. */
    const struct rendezvous rndv = {.pid = pid,
                                    .buffered = traits.reduces,
                                    .device = device && !traits.reduces,
                                    .window = region && !device ? region->window : NO_WINDOW,
                                    .bytes = record->bytes,
                                    .size = record->head.size};
    return add_rndv(traits.fetches ? &schedule->lists.sends : &schedule->lists.receives, rndv);
}

/* Replies to the plain gets that come next, as far as the answers have room. */
static __attribute__((noinline)) void serve_plain(struct batch_reader *reader, struct buffer *into)
{
    struct buffer answers = *into; /* a copy that the replies cannot alias */
    struct plain_run run = plain_run_from(reader);
    const char *served = run.at;
    for (struct record record; plain_read(&run, &record); served = run.at) {
        if (record.head.operation == OPERATION_PUT)
            continue;
        if (UNLIKELY(record.head.size > buffer_room(&answers)))
            break;
        copy_bytes(buffer_take(&answers, record.head.size), record.bytes, record.head.size);
    }
    into->used = answers.used;
    reader->at = served;
}

/* Replies to the small gets of a batch, lists its large transfers and measures its messages. */
static rdma_status_t serve(rdma_t *ctx, const struct eager_message *batch)
{
    struct cursor *from = &ctx->schedule->from[batch->pid];
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    from->message_cost = 0;
    for (struct record record;
         serve_plain(&reader, &ctx->schedule->answers), rdmai_batch_read(&reader, &record);) {
        if (record.region && record.region->device)
            TRY(rdmai_check_live(ctx, record.region, RDMA_ERR_DEVICE));
        if (UNLIKELY(reader.stray) && !ctx->peer_fence_open)
            break;
        if (UNLIKELY(is_stray(&record)))
            TRY(rdmai_redirect_stray(ctx, batch->pid, &record));
        if (!schedule_record(ctx, batch->pid, &record))
            return no_memory(ctx, batch->pid);
    }
    if (UNLIKELY(reader.stray) && !ctx->peer_fence_open)
        return rdmai_refuse_stray(ctx, batch->pid, reader.stray);
    ctx->inbox.raised += allowance_after(from->allowance, from->message_cost) - from->allowance;
    return batch_close(&reader, &ctx->job, batch->pid);
}

/* Large messages are the receives that have no place yet. */
static rdma_status_t place_messages(rdma_t *ctx, const struct rndv_set *rndvs)
{
    struct inbox *inbox = &ctx->inbox;
    if (!rdmai_inbox_prepare(inbox))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of messages",
                    inbox->needed);
    for (size_t i = 0; inbox->needed > 0 && i < rndvs->nreceives; i++) {
        struct rendezvous *rndv = &rndvs->receives[i];
        if (!rndv->bytes)
            rndv->bytes = rdmai_inbox_take(inbox, &inbox->next, rndv->size);
    }
    return RDMA_SUCCESS;
}

/* In each direction, the sender's puts come before the receiver's gets, on both processes. */
static rdma_status_t schedule_partner(rdma_t *ctx, const struct partners *partner,
                                      struct round *answers)
{
    struct schedule *schedule = ctx->schedule;
    const int pid = partner->pid;
    const size_t answer_start = schedule->answers.used;
    const struct rndv_set before = rndvs_of(&schedule->lists);

    TRY(list_own(ctx, pid, false));
    schedule->from[pid].next_put = BUFFER_COUNT(&schedule->lists.receives, struct rendezvous);
    if (partner->in)
        TRY(serve(ctx, partner->in));
    schedule->from[pid].next_get = BUFFER_COUNT(&schedule->lists.receives, struct rendezvous);
    TRY(list_own(ctx, pid, true));

    const size_t replies = schedule->answers.used - answer_start;
    const size_t descriptors =
        rdmai_descriptors_size(&ctx->net, &schedule->lists.sends, before.nsends) +
        rdmai_descriptors_size(&ctx->net, &schedule->lists.receives, before.nreceives);
    if (!buffer_reserve(&schedule->answers, descriptors))
        return no_memory(ctx, pid);
    schedule->answers.used += descriptors;
    if (replies + descriptors > 0)
        eager_add(&answers->out, pid, NULL, replies + descriptors)->has_data = replies > 0;
    return RDMA_SUCCESS;
}

static bool any_on_device(const struct rendezvous *rndvs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (rndvs[i].device)
            return true;
    }
    return false;
}

/* Peers and MPI reach device memory from outside our stream, so the caller's work must be over. */
static rdma_status_t prepare_device(rdma_t *ctx, const struct rndv_set *rndvs)
{
    if (any_on_device(rndvs->sends, rndvs->nsends) ||
        any_on_device(rndvs->receives, rndvs->nreceives))
        TRY(rdmai_devices_await_caller(ctx));
    return rdmai_small_fetch(ctx->devices.small, &ctx->schedule->fetches);
}

rdma_status_t rdmai_schedule(rdma_t *ctx, const struct round *batches, struct round *answers)
{
    struct schedule *schedule = ctx->schedule;
    if (UNLIKELY(ctx->queue.spoiled))
        return rdmai_queue_explain_spoiled(&ctx->job);
    TRY(DIAG_STATUS(ctx, rdmai_emit_scheduling(ctx)));
    rdmai_schedule_each_buffer(schedule, NULL);
    ctx->inbox.needed = ctx->inbox.raised = 0;
    TRY(follow_stream(ctx));
    for (struct partners partner = {0}; rdmai_next_partner(batches, &partner);)
        TRY(schedule_partner(ctx, &partner, answers));
    const struct rndv_set rndvs = rndvs_of(&schedule->lists);
    TRY(place_messages(ctx, &rndvs));
    if (has_devices(ctx))
        TRY(prepare_device(ctx, &rndvs));
    TRY(rdmai_buffer_conflicts(ctx, batches));
    return rdmai_write_descriptors(&ctx->net, &schedule->lists, answers, schedule->answers.bytes);
}

void rdmai_schedule_each_buffer(struct schedule *schedule, void (*visit)(struct buffer *))
{
    struct buffer *const buffers[] = {&schedule->lists.sends, &schedule->lists.receives,
                                      &schedule->lists.pairs, &schedule->answers,
                                      &schedule->accesses,    &schedule->conflict_buffer,
                                      &schedule->fetches};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_clear(buffers[i]);
        if (visit)
            visit(buffers[i]);
    }
}
