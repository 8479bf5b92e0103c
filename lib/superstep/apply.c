/* Writes eager data, and what waits in the conflict buffer, in the promised order: first the
 * caller's gets, then each pid's batch in order of pid. Atomics leave their results in the
 * schedule. */
#include "queue/outbox.h"
#include "superstep/replies.h"
#include "superstep/schedule.h"
#include "superstep/strays.h"

void rdmai_apply_rndv(rdma_t *ctx, const struct rendezvous *rndv, char *dst, bool device)
{
    if (rndv->buffered && rndv->layouts)
        rdmai_apply_blocks(ctx, &rndv->layouts->given, dst, rndv->bytes, (struct arithmetic){0},
                           device);
    else if (rndv->buffered && rndv->device)
        rdmai_small_copy_on_device(ctx->devices.small, dst, rndv->bytes, rndv->size);
    else if (rndv->buffered && device)
        rdmai_small_copy(ctx->devices.small, dst, rndv->bytes, rndv->size);
    else if (rndv->buffered)
        memcpy(dst, rndv->bytes, rndv->size);
}

void rdmai_apply_blocks(rdma_t *ctx, const struct layout *layout, char *dst, const char *packed,
                        struct arithmetic how, bool device)
{
    if (device) {
        rdmai_small_write(ctx->devices.small, layout, dst, packed, how);
    } else if (how.op == RDMA_OP_COPY) {
        rdmai_layout_scatter(layout, dst, packed);
    } else {
        EACH_BLOCK (layout, walk) {
            rdmai_accumulate(dst + walk.offset, packed, layout->block, (rdma_type_t)how.type,
                             (rdma_op_t)how.op);
            packed += layout->block;
        }
    }
}

static void write_on_device(rdma_t *ctx, struct scattered *list, enum operation operation,
                            struct arithmetic how)
{
    const struct layout block = {.block = list->size};
    EACH_ELEMENT (list, element) {
        if (!list->out) {
            rdmai_small_write(ctx->devices.small, &block, element, list->value, how);
            continue;
        }
        rdmai_small_atomic(ctx->devices.small, element, list->value, list->size, how,
                           traits_of(operation).compares, list->out);
        list->out += list->size;
    }
}

/* Gives an operation that sends its effect on each element of a list. */
static NEVER_INLINE void apply_list(rdma_t *ctx, struct scattered *list, enum operation operation,
                                    struct arithmetic how, bool device)
{
    struct buffer *results = &ctx->schedule->results;
    list->out = traits_of(operation).atomic ? results->bytes + results->used : NULL;
    if (device)
        write_on_device(ctx, list, operation, how);
    else if (traits_of(operation).compares)
        rdmai_scattered_compare_swap(list);
    else if (how.op == RDMA_OP_COPY)
        rdmai_scattered_put(list);
    else
        rdmai_accumulate_scattered(list, how);
    if (list->out)
        results->used = (size_t)(list->out - results->bytes);
}

/* The list of a contiguous record: one entry, whose offset is 0. */
static struct scattered only_element(const struct record *record)
{
    static const char entry[2 * WORD];
    return (struct scattered){.base = record->bytes,
                              .size = record->head.size,
                              .at = entry,
                              .last = entry,
                              .stride = WORD,
                              .value = record->data};
}

static bool apply_message(struct inbox *inbox, int pid, const struct record *record)
{
    const rdma_message_t message = {record->data, record->head.size, pid,
                                    (int)(uint32_t)record->head.offset};
    if (record->head.operation == OPERATION_BUNDLE)
        return rdmai_inbox_add_bundle(inbox, pid, record->data, record->head.size);
    if (record->head.protocol == PROTOCOL_EAGER)
        return rdmai_inbox_add(inbox, message);
    inbox_list(inbox, message); /* a rendezvous has landed in the inbox already */
    return true;
}

static void apply_to_region(rdma_t *ctx, struct batch_reader *reader, struct record *record,
                            const struct rendezvous *rndv)
{
    const struct record_head head = record->head;
    const bool device = record->region->device;
    if (head.layout == LAYOUT_INDEXED) {
        struct tally_part part;
        if (!device)
            rdmai_tally_add(&record->tally, &record->elements);
        do
            apply_list(ctx, &record->elements, head.operation, head.how, device);
        while (next_elements(record, &part));
        check_all_taken(reader, &record->elements);
    } else if (traits_of(head.operation).atomic) {
        struct scattered list = only_element(record);
        apply_list(ctx, &list, head.operation, head.how, device);
        check_all_taken(reader, &list);
    } else if (rndv && !traits_of(head.operation).reduces) {
        rdmai_apply_rndv(ctx, rndv, record->bytes, device);
    } else {
        rdmai_apply_blocks(ctx, &record->blocks, record->bytes, record->data, head.how, device);
    }
}

static rdma_status_t apply_from_outbox(rdma_t *ctx, int pid, const struct record *record)
{
    struct outbox_bytes bytes;
    if (!rdmai_outbox_find(&ctx->net, pid, record, &bytes))
        return batch_damaged(&ctx->job, pid);
    if (record->region->device) {
        rdmai_small_forward(ctx->devices.small, &record->blocks, record->bytes, bytes.device,
                            bytes.host);
        return RDMA_SUCCESS;
    }
    TRY(as_final(rdmai_outbox_download(&ctx->net, &ctx->slots, &ctx->net.round_of[PHASE_FIRST])));
    rdmai_apply_blocks(ctx, &record->blocks, record->bytes, bytes.host, record->head.how, false);
    return RDMA_SUCCESS;
}

/* Gives an operation its effect on the target. The schedule has served the gets. */
static NEVER_INLINE rdma_status_t apply_record(rdma_t *ctx, int pid, struct batch_reader *reader,
                                               struct record *record, bool scheduled)
{
    const struct operation_traits traits = traits_of(record->head.operation);
    const struct rendezvous *rndv = NULL;
    if (!scheduled && has_return(record->head))
        return batch_damaged(&ctx->job, pid);
    if (!traits.sends)
        return RDMA_SUCCESS;
    if (record->head.protocol == PROTOCOL_RENDEZVOUS) {
        rndv = next_receive(ctx, &ctx->schedule->from[pid].next_put);
        record->data = rndv->bytes;
    }
    if (traits.to_inbox) {
        reader->damaged = !apply_message(&ctx->inbox, pid, record);
    } else if (record->region) {
        if (record->region->device)
            TRY(rdmai_check_live(ctx, record->region, RDMA_ERR_DEVICE));
        if (record->head.protocol == PROTOCOL_OUTBOX)
            return apply_from_outbox(ctx, pid, record);
        apply_to_region(ctx, reader, record, rndv);
    } else if (traits.atomic) { /* a stray one */
        memset(buffer_take(&ctx->schedule->results, record->head.size), 0, record->head.size);
    }
    return RDMA_SUCCESS;
}

/* Puts into a region of up to this size gain nothing from a loop that prefetches. */
#define CACHED_REGION_MAX MIB

/* Applies the short record that was read last, and those like it, and gives where they end. */
static NEVER_INLINE const char *apply_alike(rdma_t *ctx, const struct short_run *run)
{
    const enum operation operation = word_operation(run->head);
    struct scattered alike = short_run_alike(run);
    apply_list(ctx, &alike, operation,
               traits_of(operation).reduces ? word_arithmetic(run->head) : (struct arithmetic){0},
               false);
    return alike.at;
}

/* Applies a run of short records. The schedule has served the gets among them; without one, a get
 * or an atomic means damage. */
static NEVER_INLINE void apply_short_run(rdma_t *ctx, struct batch_reader *reader, bool scheduled)
{
    struct short_run run = short_run_from(reader);
    for (struct short_record record; short_run_read(&run, &record);) {
        if (LIKELY(record.operation == OPERATION_PUT &&
                   (run.offset_max < CACHED_REGION_MAX || !short_run_goes_on(&run)))) {
            copy_bytes(record.bytes, record.data, record.size);
        } else if (UNLIKELY(!scheduled &&
                            has_return((struct record_head){.operation = record.operation}))) {
            reader->damaged = true;
        } else if (record.operation != OPERATION_GET) {
            const struct short_run copy = run; /* so that `run` stays in registers */
            run.at = apply_alike(ctx, &copy);
        }
    }
    reader->at = run.at;
}

static ALWAYS_INLINE rdma_status_t apply_batch(rdma_t *ctx, const struct eager_message *batch,
                                               bool scheduled, rdma_status_t *dropped)
{
    struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
    struct cursor *from = &ctx->schedule->from[batch->pid];
    if (scheduled && from->only_gets) /* the schedule has checked it */
        return RDMA_SUCCESS;
    while (reader.at != reader.end && !reader.damaged) {
        struct record record;
        if (next_may_join_run(&reader))
            apply_short_run(ctx, &reader, scheduled);
        if (reader.at != reader.end && rdmai_batch_read(&reader, &record))
            TRY(apply_record(ctx, batch->pid, &reader, &record, scheduled));
    }
    if (scheduled)
        from->allowance = allowance_after(from->allowance, from->message_cost);
    if (UNLIKELY(reader.stray || reader.notice))
        rdmai_report_strays(ctx, batch->pid, &reader, dropped);
    return batch_close(&reader, &ctx->job, batch->pid);
}

static rdma_status_t apply_gets(rdma_t *ctx, const struct round *answers)
{
    struct reply_walk gets;
    TRY(rdmai_replies_open(ctx, answers, &gets));
    rdmai_replies_write(ctx, &gets, ctx->queue.gets.used);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_apply(rdma_t *ctx, const struct round *batches, const struct round *answers,
                          rdma_status_t *dropped)
{
    inbox_replace(&ctx->inbox, answers != NULL);
    if (answers && UNLIKELY(ctx->queue.spoiled)) /* after a split fence made its schedule */
        *dropped = FAIL(&ctx->job, RDMA_ERR_BUSY,
                        "a region that a transfer uses was released inside the fence, which is "
                        "complete but for this process's gets and results");
    else if (answers)
        TRY(apply_gets(ctx, answers));
    if (answers && UNLIKELY(ctx->abandoned.digest))
        rdmai_abandoned_settle(ctx, &batches->consensus);
    for (size_t i = 0; i < batches->in.count; i++)
        TRY(apply_batch(ctx, &batches->in.items[i], answers != NULL, dropped));
    if (!has_devices(ctx))
        return RDMA_SUCCESS;
    rdmai_outbox_turn(&ctx->net, &ctx->queue, answers && !ctx->peer_fence_open);
    if (!answers)
        rdmai_outbox_accept(&ctx->net, batches);
    return finish_device_writes(ctx);
}
