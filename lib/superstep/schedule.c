#include "superstep/schedule.h"

#include "collective/collective.h"
#include "superstep/strays.h"

static rdma_status_t no_memory(rdma_t *ctx, int pid)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the transfers to and from pid %d",
                pid);
}

/* Lists the rendezvous that the caller has queued for `pid`: either its gets, or all the others. */
static rdma_status_t list_own(rdma_t *ctx, int pid, bool gets)
{
    struct buffer *list = gets ? &ctx->schedule->lists.receives : &ctx->schedule->lists.sends;
    BUFFER_EACH (&ctx->queue.to[pid].rndvs, struct queued_rndv, own) {
        if (own->is_get != gets)
            continue;
        char *bytes = own->bytes ? own->bytes : ctx->queue.captured.bytes + own->captured_at;
        const struct rendezvous rndv = {
            .pid = pid, .origin = true, .device = own->device, .bytes = bytes, .size = own->size};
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

/* Replies to an eager get, or lists a rendezvous. False if memory is short. */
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
        return !traits.reads_target || reply(schedule, record, device);
    }
    /* A reduction lands in the host's conflict buffer, and is combined in its turn. */
    const struct rendezvous rndv = {.pid = pid,
                                    .buffered = traits.reduces,
                                    .device = device && !traits.reduces,
                                    .window = region && !device ? region->window : NO_WINDOW,
                                    .bytes = record->bytes,
                                    .size = record->head.size};
    return add_rndv(traits.reads_target ? &schedule->lists.sends : &schedule->lists.receives, rndv);
}

/* Replies to the gets in a run of short records, as far as the answers have room. */
static __attribute__((noinline)) void serve_short_run(struct batch_reader *reader,
                                                      struct buffer *into)
{
    struct buffer answers = *into; /* a copy that the replies cannot alias */
    struct short_run run = short_run_from(reader);
    const char *served = run.at;
    for (struct record record; short_run_read(&run, &record); served = run.at) {
        if (record.head.operation == OPERATION_PUT)
            continue;
        if (UNLIKELY(record.head.size > buffer_room(&answers)))
            break;
        copy_bytes(buffer_take(&answers, record.head.size), record.bytes, record.head.size);
    }
    into->used = answers.used;
    reader->at = served;
}

/* Replies to the eager gets of a batch, lists its rendezvous, and adds up its inbox messages. */
static rdma_status_t serve(rdma_t *ctx, const struct eager_message *batch)
{
    struct cursor *from = &ctx->schedule->from[batch->pid];
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    from->message_cost = 0;
    for (struct record record;
         serve_short_run(&reader, &ctx->schedule->answers), rdmai_batch_read(&reader, &record);) {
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

/* Makes room in the inbox. A receive that has no destination yet is a message of rdma_send. */
static rdma_status_t prepare_inbox(rdma_t *ctx)
{
    struct inbox *inbox = &ctx->inbox;
    if (!rdmai_inbox_prepare(inbox))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of messages",
                    inbox->needed);
    BUFFER_EACH (&ctx->schedule->lists.receives, struct rendezvous, rndv) {
        if (!rndv->bytes)
            rndv->bytes = rdmai_inbox_take(inbox, &inbox->next, rndv->size);
    }
    return RDMA_SUCCESS;
}

/* Both ends must list their rendezvous in the same order. In each direction, the sender's puts come
 * before the receiver's gets. */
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

static bool any_on_device(const struct buffer *rndvs)
{
    BUFFER_EACH (rndvs, struct rendezvous, rndv) {
        if (rndv->device)
            return true;
    }
    return false;
}

/* Peers and MPI reach device memory from outside our stream, so the caller's work must be over. */
static rdma_status_t prepare_device(rdma_t *ctx)
{
    if (any_on_device(&ctx->schedule->lists.sends) || any_on_device(&ctx->schedule->lists.receives))
        TRY(rdmai_devices_await_caller(ctx));
    return rdmai_small_fetch(ctx->devices.small, &ctx->schedule->fetches);
}

rdma_status_t rdmai_schedule(rdma_t *ctx, const struct round *batches, struct round *answers)
{
    struct schedule *schedule = ctx->schedule;
    if (UNLIKELY(ctx->queue.spoiled))
        return rdmai_queue_explain_spoiled(&ctx->job);
    TRY(DIAG_STATUS(ctx, rdmai_diag_scheduling(ctx->diag)));
    rdmai_schedule_each_buffer(schedule, NULL);
    ctx->inbox.needed = ctx->inbox.raised = 0;
    TRY(follow_stream(ctx));
    for (struct partners partner = {0}; rdmai_next_partner(batches, &partner);)
        TRY(schedule_partner(ctx, &partner, answers));
    TRY(prepare_inbox(ctx));
    if (has_collectives(ctx) && !ctx->peer_fence_open)
        TRY(rdmai_collectives_schedule(ctx, batches));
    if (has_devices(ctx))
        TRY(prepare_device(ctx));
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
