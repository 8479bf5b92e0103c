#include "core/context.h"

static rdma_status_t no_memory(rdma_t *ctx, int pid)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the transfers to and from pid %d",
                pid);
}

/* Lists the caller's own large puts to `pid`, or its large gets. */
static rdma_status_t list_own(rdma_t *ctx, int pid, bool gets)
{
    const struct buffer *queued = &ctx->queue.to[pid].larges;
    struct buffer *list = gets ? &ctx->plan.lists.receives : &ctx->plan.lists.sends;
    for (size_t i = 0; i < BUFFER_COUNT(queued, struct large); i++) {
        const struct large *large = &BUFFER_ITEMS(queued, struct large)[i];
        if (large->is_get != gets)
            continue;
        char *bytes = large->bytes ? large->bytes : ctx->queue.captured.bytes + large->captured_at;
        const struct move move = {.pid = pid,
                                  .origin = true,
                                  .device = large->device,
                                  .bytes = bytes,
                                  .size = large->size};
        if (!add_move(list, move))
            return no_memory(ctx, pid);
    }
    return RDMA_SUCCESS;
}

static bool reply(struct plan *plan, const struct record *record, bool device)
{
    struct pattern pattern;
    record_pattern(record, &pattern);
    if (!buffer_reserve(&plan->answers, record->size) ||
        (device &&
         !buffer_reserve(&plan->fetches, record->size / pattern.block * sizeof(struct fetch))))
        return false;
    char *packed = buffer_take(&plan->answers, record->size);
    if (device)
        rdmai_list_fetches(&plan->fetches, &pattern, record->bytes, &plan->answers, packed);
    else
        rdmai_pattern_gather(&pattern, record->bytes, packed);
    return true;
}

/* False if memory is short. */
static bool plan_record(rdma_t *ctx, int pid, struct record record)
{
    struct plan *plan = &ctx->plan;
    const struct region *region = record.region;
    const bool device = region && region->device;
    const bool accumulates = record.kind == RECORD_LARGE_ACCUMULATE; /* from the host's stage */
    const struct move move = {.pid = pid,
                              .staged = accumulates,
                              .device = device && !accumulates,
                              .window = region && !device ? region->window : NO_WINDOW,
                              .bytes = record.bytes,
                              .size = record.size};
    if (is_message(record.kind))
        ctx->inbox.needed = min_size(ctx->inbox.needed + message_cost(record.size), PTRDIFF_MAX);
    switch (record.kind) {
    case RECORD_GET:
    case RECORD_STRIDED_GET:
        return reply(plan, &record, device);
    case RECORD_LARGE_GET:
        return add_move(&plan->lists.sends, move);
    case RECORD_MESSAGE:
        plan->from[pid].message_cost += message_cost(record.size);
        return true;
    default:
        return has_payload(record.kind) || add_move(&plan->lists.receives, move);
    }
}

/* Replies to the plain gets that come next, as far as the answers have room. */
static __attribute__((noinline)) void serve_plain(struct batch_reader *reader, struct buffer *into)
{
    struct buffer answers = *into; /* a copy that the replies cannot alias */
    struct plain_run run = plain_run_from(reader);
    const char *served = run.at;
    for (struct record record; plain_read(&run, &record); served = run.at) {
        if (record.kind == RECORD_PUT)
            continue;
        if (UNLIKELY(record.size > buffer_room(&answers)))
            break;
        copy_bytes(buffer_take(&answers, record.size), record.bytes, record.size);
    }
    into->used = answers.used;
    reader->at = served;
}

/* Replies to the small gets of a batch, lists its large transfers and measures its messages. */
static rdma_status_t serve(rdma_t *ctx, const struct parcel *batch)
{
    struct cursor *from = &ctx->plan.from[batch->pid];
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    from->message_cost = 0;
    for (struct record record;
         serve_plain(&reader, &ctx->plan.answers), rdmai_batch_read(&reader, &record);) {
        if (record.region && record.region->device)
            TRY(rdmai_check_live(ctx, record.region, RDMA_ERR_DEVICE));
        if (UNLIKELY(reader.stray) && ctx->peers.step == PEERS_IDLE)
            break;
        if (UNLIKELY(is_stray(&record)))
            TRY(rdmai_redirect_stray(ctx, batch->pid, &record));
        if (!plan_record(ctx, batch->pid, record))
            return no_memory(ctx, batch->pid);
    }
    if (UNLIKELY(reader.stray) && ctx->peers.step == PEERS_IDLE)
        return rdmai_refuse_stray(ctx, batch->pid, reader.stray);
    ctx->inbox.raised += allowance_after(from->allowance, from->message_cost) - from->allowance;
    return batch_close(&reader, &ctx->job, batch->pid);
}

/* Large messages are the receives that have no place yet. */
static rdma_status_t place_messages(rdma_t *ctx, const struct moves *moves)
{
    struct inbox *inbox = &ctx->inbox;
    if (!rdmai_inbox_prepare(inbox))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of messages",
                    inbox->needed);
    for (size_t i = 0; inbox->needed > 0 && i < moves->nreceives; i++) {
        struct move *move = &moves->receives[i];
        if (!move->bytes)
            move->bytes = rdmai_inbox_take(inbox, &inbox->next, move->size);
    }
    return RDMA_SUCCESS;
}

/* In each direction, the sender's puts come before the receiver's gets, on both processes. */
static rdma_status_t plan_partner(rdma_t *ctx, const struct partners *partner,
                                  struct round *answers)
{
    struct plan *plan = &ctx->plan;
    const int pid = partner->pid;
    const size_t answer_start = plan->answers.used;
    const struct moves before = moves_of(&plan->lists);

    TRY(list_own(ctx, pid, false));
    plan->from[pid].next_put = BUFFER_COUNT(&plan->lists.receives, struct move);
    if (partner->in)
        TRY(serve(ctx, partner->in));
    plan->from[pid].next_get = BUFFER_COUNT(&plan->lists.receives, struct move);
    TRY(list_own(ctx, pid, true));

    const size_t replies = plan->answers.used - answer_start;
    const size_t places = rdmai_places_size(&ctx->net, &plan->lists.sends, before.nsends) +
                          rdmai_places_size(&ctx->net, &plan->lists.receives, before.nreceives);
    if (!buffer_reserve(&plan->answers, places))
        return no_memory(ctx, pid);
    plan->answers.used += places;
    if (replies + places > 0)
        parcels_add(&answers->out, pid, NULL, replies + places)->payload = replies > 0;
    return RDMA_SUCCESS;
}

static bool any_on_device(const struct move *moves, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (moves[i].device)
            return true;
    }
    return false;
}

/* Peers and MPI reach device memory from outside our stream, so the caller's work must be over. */
static rdma_status_t prepare_device(rdma_t *ctx, const struct moves *moves)
{
    if (any_on_device(moves->sends, moves->nsends) ||
        any_on_device(moves->receives, moves->nreceives))
        TRY(rdmai_staging_order(&ctx->net.staging, &ctx->job));
    return rdmai_shuttle_fetch(ctx->devices.shuttle, &ctx->plan.fetches);
}

rdma_status_t rdmai_plan(rdma_t *ctx, const struct round *batches, struct round *answers)
{
    struct plan *plan = &ctx->plan;
    if (UNLIKELY(ctx->queue.spoiled))
        return rdmai_queue_explain_spoiled(&ctx->job);
    TRY(DIAG_STATUS(ctx, rdmai_diag_plan(ctx, batches)));
    rdmai_plan_each_buffer(plan, NULL);
    ctx->inbox.needed = ctx->inbox.raised = 0;
    TRY(follow_stream(ctx));
    for (struct partners partner = {0}; rdmai_next_partner(batches, &partner);)
        TRY(plan_partner(ctx, &partner, answers));
    const struct moves moves = moves_of(&plan->lists);
    TRY(place_messages(ctx, &moves));
    if (has_devices(ctx))
        TRY(prepare_device(ctx, &moves));
    TRY(rdmai_stage(ctx, batches));
    return rdmai_write_places(&ctx->net, &plan->lists, answers, plan->answers.bytes);
}

void rdmai_plan_each_buffer(struct plan *plan, void (*visit)(struct buffer *))
{
    struct buffer *const buffers[] = {&plan->lists.sends, &plan->lists.receives, &plan->lists.pairs,
                                      &plan->answers,     &plan->accesses,       &plan->stage,
                                      &plan->fetches};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_clear(buffers[i]);
        if (visit)
            visit(buffers[i]);
    }
}
