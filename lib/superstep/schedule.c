#include "superstep/schedule.h"

#include "collective/collective.h"
#include "queue/outbox.h"
#include "superstep/strays.h"
#include "transport/phase.h"

static rdma_status_t no_memory(rdma_t *ctx, int pid)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the transfers to and from pid %d",
                pid);
}

/* Adds the layouts of the rendezvous that was listed last. NULL if memory is short. */
static struct rndv_layouts *add_layouts(struct schedule *schedule, bool sending,
                                        const struct layout *own, const struct layout *peer)
{
    const struct buffer *list = sending ? &schedule->lists.sends : &schedule->lists.receives;
    const size_t index = BUFFER_COUNT(list, struct rendezvous) - 1;
    if (!buffer_reserve(&schedule->layouts, sizeof(struct rndv_layouts)))
        return NULL;
    struct rndv_layouts *layouts = BUFFER_PUSH(&schedule->layouts, struct rndv_layouts);
    *layouts = (struct rndv_layouts){
        .own = *own, .peer = *peer, .given = *own, .sending = sending, .index = index};
    return layouts;
}

/* Gives each strided rendezvous its layouts, once the lists are complete. Blocks that may overlap
 * each other are written in their order from the conflict buffer. */
static rdma_status_t prepare_strided(rdma_t *ctx)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    BUFFER_EACH (&ctx->schedule->layouts, struct rndv_layouts, layouts) {
        struct rendezvous *rndv =
            &(layouts->sending ? rndvs.sends : rndvs.receives)[layouts->index];
        rndv->layouts = layouts;
        rndv->window = NO_WINDOW;
        rndv->buffered |= !layouts->sending && !rdmai_layout_is_nested(&layouts->own);
    }
    return rdmai_rndvs_open_stage(&ctx->net, &rndvs, &ctx->schedule->stage);
}

/* Lists the rendezvous that the caller has queued for `pid`: either its gets, or all the others. */
static rdma_status_t list_own(rdma_t *ctx, int pid, bool gets)
{
    struct buffer *list = gets ? &ctx->schedule->lists.receives : &ctx->schedule->lists.sends;
    BUFFER_EACH (&ctx->queue.to[pid].rndvs, struct queued_rndv, own) {
        if (own->is_get != gets)
            continue;
        char *bytes = own->bytes ? own->bytes : ctx->queue.captured.bytes + own->captured_at;
        const struct rendezvous rndv = {.pid = pid,
                                        .origin = true,
                                        .device = own->device,
                                        .strided = own->strided,
                                        .bytes = bytes,
                                        .size = own->size};
        struct layout local, remote;
        if (own->strided)
            load_layouts(&ctx->queue, own, &local, &remote);
        if (!add_rndv(list, rndv) ||
            (own->strided && !add_layouts(ctx->schedule, !gets, &local, &remote)))
            return no_memory(ctx, pid);
    }
    return RDMA_SUCCESS;
}

static void reply_indexed(struct schedule *schedule, struct scattered *elements, bool device)
{
    const struct layout block = {.block = elements->size};
    if (!device) {
        rdmai_scattered_get(elements);
        return;
    }
    EACH_ELEMENT (elements, element) {
        rdmai_list_fetches(&schedule->fetches, &block, element, &schedule->answers, elements->out);
        elements->out += elements->size;
    }
}

static bool reply(struct schedule *schedule, struct batch_reader *reader, struct record *record,
                  bool device)
{
    const size_t size = record->head.size;
    if (!buffer_reserve(&schedule->answers, size) ||
        (device &&
         !buffer_reserve(&schedule->fetches, size / record->blocks.block * sizeof(struct fetch))))
        return false;
    char *packed = buffer_take(&schedule->answers, size);
    if (record->head.layout == LAYOUT_INDEXED) {
        record->elements.out = packed;
        reply_indexed(schedule, &record->elements, device);
        check_all_taken(reader, &record->elements);
    } else if (device) {
        rdmai_list_fetches(&schedule->fetches, &record->blocks, record->bytes, &schedule->answers,
                           packed);
    } else {
        rdmai_layout_gather(&record->blocks, record->bytes, packed);
    }
    return true;
}

static size_t inbox_cost(struct record_head head)
{
    if (head.operation == OPERATION_BUNDLE)
        return min_size(head.offset, RECORD_SHORT_MAX * message_cost(1));
    return traits_of(head.operation).to_inbox ? message_cost(head.size) : 0;
}

/* Replies to an eager get, or lists a rendezvous. False if memory is short. */
static bool schedule_record(rdma_t *ctx, int pid, struct batch_reader *reader,
                            struct record *record)
{
    struct schedule *schedule = ctx->schedule;
    const struct operation_traits traits = traits_of(record->head.operation);
    const struct region *region = record->region;
    const bool device = region && region->device;
    const size_t cost = inbox_cost(record->head);
    schedule->from[pid].only_gets &= !traits.sends;
    schedule->from[pid].result_size += traits.atomic ? record->head.size : 0;
    ctx->inbox.needed = min_size(ctx->inbox.needed + cost, PTRDIFF_MAX);
    if (record->head.protocol != PROTOCOL_RENDEZVOUS) {
        schedule->from[pid].message_cost += cost;
        return !traits.reads_target || reply(schedule, reader, record, device);
    }
    /* A reduction lands in the host's conflict buffer, and is combined in its turn. */
    const struct rendezvous rndv = {.pid = pid,
                                    .buffered = traits.reduces,
                                    .device = device && !traits.reduces,
                                    .strided = record->head.layout == LAYOUT_STRIDED,
                                    .window = region && !device ? region->window : NO_WINDOW,
                                    .bytes = record->bytes,
                                    .size = record->head.size};
    if (!add_rndv(traits.reads_target ? &schedule->lists.sends : &schedule->lists.receives, rndv))
        return false;
    if (!rndv.strided)
        return true;
    struct rndv_layouts *layouts =
        add_layouts(schedule, traits.reads_target, &record->blocks, &record->origin);
    if (layouts && is_stray(record))
        pack_own_end(layouts);
    return layouts != NULL;
}

/* Replies to the get that was read last and to those like it, as far as the answers have room. */
static NEVER_INLINE const char *serve_alike(struct scattered gets, struct buffer *answers)
{
    gets.last = gets.at + min_size((size_t)(gets.last - gets.at),
                                   (buffer_room(answers) / gets.size - 1) * WORD);
    gets.out = answers->bytes + answers->used;
    rdmai_scattered_get(&gets);
    answers->used = (size_t)(gets.out - answers->bytes);
    return gets.at;
}

/* Replies to the gets in a run of short records, as far as the answers have room, and adds up the
 * atomics. */
static NEVER_INLINE void serve_short_run(struct batch_reader *reader, struct buffer *answers,
                                         struct cursor *from)
{
    struct short_run run = short_run_from(reader);
    const char *served = run.at;
    size_t results = 0;
    bool writes = false;
    for (struct short_record record; short_run_read(&run, &record); served = run.at) {
        if (record.operation != OPERATION_GET) {
            writes = true;
            results += record.operation >= OPERATION_FETCH_OP ? record.size : 0;
        } else if (UNLIKELY(record.size > buffer_room(answers))) {
            break;
        } else if (short_run_goes_on(&run)) {
            run.at = serve_alike(short_run_alike(&run), answers);
        } else {
            copy_bytes(buffer_take(answers, record.size), record.bytes, record.size);
        }
    }
    reader->at = served;
    from->result_size += results;
    from->only_gets &= !writes;
}

/* Replies to the eager gets of a batch, lists its rendezvous, and adds up its inbox messages. */
static rdma_status_t serve(rdma_t *ctx, const struct eager_message *batch)
{
    struct cursor *from = &ctx->schedule->from[batch->pid];
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    from->message_cost = from->result_size = 0;
    from->only_gets = true;
    for (struct record record; serve_short_run(&reader, &ctx->schedule->answers, from),
                               rdmai_batch_read(&reader, &record);) {
        if (record.region && record.region->device)
            TRY(rdmai_check_live(ctx, record.region, RDMA_ERR_DEVICE));
        if (UNLIKELY(reader.stray) && !ctx->peer_fence_open)
            break;
        if (UNLIKELY(is_stray(&record)) && !traits_of(record.head.operation).atomic)
            TRY(rdmai_redirect_stray(ctx, batch->pid, &record));
        if (!schedule_record(ctx, batch->pid, &reader, &record))
            return no_memory(ctx, batch->pid);
    }
    if (UNLIKELY(reader.stray) && !ctx->peer_fence_open)
        return rdmai_refuse_stray(ctx, batch->pid, reader.stray);
    from->only_gets &= !reader.stray && !reader.notice;
    ctx->schedule->result_size += from->result_size;
    ctx->inbox.raised += allowance_after(from->allowance, from->message_cost) - from->allowance;
    return batch_close(&reader, &ctx->job, batch->pid);
}

/* Makes room in the inbox. A receive that has no destination yet is a message of rdma_send. */
static rdma_status_t prepare_inbox(rdma_t *ctx)
{
    struct inbox *inbox = &ctx->inbox;
    /* A rendezvous may read the last messages while another lands, and a collective after that. */
    if (!rdmai_inbox_prepare(inbox,
                             ctx->schedule->lists.receives.used > 0 || has_collectives_to_run(ctx)))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of messages",
                    inbox->needed);
    BUFFER_EACH (&ctx->schedule->lists.receives, struct rendezvous, rndv) {
        if (!rndv->bytes)
            rndv->bytes = rdmai_inbox_take(inbox, &inbox->next, rndv->size);
    }
    return RDMA_SUCCESS;
}

/* Makes room for the results of the atomics that the caller applies, and of its own. */
static rdma_status_t prepare_results(rdma_t *ctx, const struct round *batches,
                                     struct round *answers)
{
    const size_t leaving = ctx->schedule->result_size;
    size_t coming = 0, partners = 0;
    for (struct partners with = {0}; rdmai_next_partner(batches, &with); partners++) {
        if (with.out && with.pid != ctx->job.pid)
            coming += round_up(ctx->queue.to[with.pid].result_size, CACHE_LINE);
    }
    answers->consensus.flags |= CONSENSUS_MORE;
    if (!buffer_reserve(&ctx->schedule->results, leaving) ||
        (!ctx->peer_fence_open &&
         !rdmai_deferred_reserve(&ctx->net, PHASE_RESULT, coming, partners)))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of atomics' results",
                    leaving + coming);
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
static rdma_status_t prepare_device(rdma_t *ctx, const struct round *batches)
{
    rdmai_outbox_accept(&ctx->net, batches);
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
    ctx->inbox.needed = ctx->inbox.raised = schedule->result_size = 0;
    for (struct partners partner = {0}; rdmai_next_partner(batches, &partner);)
        TRY(schedule_partner(ctx, &partner, answers));
    if (schedule->layouts.used > 0)
        TRY(prepare_strided(ctx));
    TRY(prepare_inbox(ctx));
    if (schedule->result_size + ctx->queue.results.used > 0)
        TRY(prepare_results(ctx, batches, answers));
    if (has_collectives(ctx) && !ctx->peer_fence_open)
        TRY(rdmai_collectives_schedule(ctx));
    if (has_devices(ctx))
        TRY(prepare_device(ctx, batches));
    TRY(rdmai_buffer_conflicts(ctx, batches));
    return rdmai_write_descriptors(&ctx->net, &schedule->lists, answers, schedule->answers.bytes);
}

void rdmai_schedule_each_buffer(struct schedule *schedule, void (*visit)(struct buffer *))
{
    struct buffer *const buffers[] = {
        &schedule->lists.sends, &schedule->lists.receives, &schedule->lists.pairs,
        &schedule->answers,     &schedule->accesses,       &schedule->conflict_buffer,
        &schedule->fetches,     &schedule->results,        &schedule->layouts,
        &schedule->stage,       &schedule->eager_blocks};
#pragma GCC unroll 11
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_clear(buffers[i]);
        if (visit)
            visit(buffers[i]);
    }
}
