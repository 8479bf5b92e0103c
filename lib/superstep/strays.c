#include "superstep/strays.h"

#include "superstep/peers.h"

#include <stdlib.h>

void rdmai_abandoned_consensus(const rdma_t *ctx, struct consensus *consensus)
{
    consensus->flags |= CONSENSUS_MORE;
    consensus->value = ctx->abandoned.digest | DIGEST_MARK;
}

/* Regions that were abandoned inside a split fence stay in the digest. */
void rdmai_abandoned_settle(rdma_t *ctx, const struct consensus *consensus)
{
    if (consensus->value & DIGEST_MARK && !(consensus->flags & CONSENSUS_VALUES_DIFFER))
        ctx->abandoned.digest = (ctx->abandoned.digest - consensus->value) % DIGEST_MARK;
}

/* Queues a notice of the abandoned regions that `pid` has not yet been told of. */
static rdma_status_t notify(rdma_t *ctx, int pid)
{
    struct region *const *regions = BUFFER_ITEMS(&ctx->abandoned.regions, struct region *);
    const size_t count = BUFFER_COUNT(&ctx->abandoned.regions, struct region *);
    size_t first = count;
    while (first > 0 && regions[first - 1]->serial > ctx->queue.to[pid].notified)
        first--;
    if (first == count)
        return RDMA_SUCCESS;
    char *slots = rdmai_queue_add_notice(&ctx->queue, pid, (count - first) * sizeof(rdma_slot_t));
    if (!slots)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to finish the batch for pid %d", pid);
    for (size_t i = first; i < count; i++, slots += sizeof(rdma_slot_t))
        memcpy(slots, &regions[i]->slot, sizeof(rdma_slot_t));
    ctx->queue.to[pid].notified = ctx->slots.serial;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_abandoned_notify(rdma_t *ctx)
{
    BUFFER_EACH (&ctx->peers->pids, int, pid)
        TRY(notify(ctx, *pid));
    return RDMA_SUCCESS;
}

static rdma_status_t explain_stray(rdma_t *ctx, int sender, const struct region *region, int owner,
                                   const char *outcome)
{
    return FAIL(&ctx->job, RDMA_ERR_UNREGISTERED,
                "a transfer of pid %d names %s, which pid %d has released; %s", sender,
                rdmai_label(region).text, owner, outcome);
}

rdma_status_t rdmai_refuse_stray(rdma_t *ctx, int pid, const struct region *region)
{
    return explain_stray(ctx, pid, region, ctx->job.pid, "the sender has to discard its queue");
}

rdma_status_t rdmai_redirect_stray(rdma_t *ctx, int pid, struct record *record)
{
    record->bytes = rdmai_scratch_take(&ctx->queue.scratch, record->head.size);
    if (!record->bytes)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to drop a transfer of pid %d", pid);
    memset(record->bytes, 0, record->head.size);
    if (record->head.protocol == PROTOCOL_RENDEZVOUS) /* the schedule packs a strided one */
        return RDMA_SUCCESS;
    record->head.layout = LAYOUT_CONTIGUOUS;
    record->blocks = (struct layout){.block = record->head.size};
    return RDMA_SUCCESS;
}

/* Makes later transfers to `pid`'s part of the region fail at their call. If there is no memory for
 * that, only `pid` reports them. */
static void mark_released(rdma_t *ctx, struct region *region, int pid)
{
    const size_t nprocs = (size_t)ctx->job.nprocs;
    if (!region->sizes) {
        region->sizes = malloc(nprocs * sizeof *region->sizes);
        for (size_t i = 0; region->sizes && i < nprocs; i++)
            region->sizes[i] = region_size(region);
    }
    if (region->sizes)
        region->sizes[pid] = 0;
    summary_at(&ctx->slots, slot_index(region->slot))->least = 0;
    region->deserted = true;
}

static void read_notice(rdma_t *ctx, int pid, const char *slots, size_t size)
{
    for (size_t at = 0; at + sizeof(rdma_slot_t) <= size; at += sizeof(rdma_slot_t)) {
        rdma_slot_t slot;
        memcpy(&slot, slots + at, sizeof slot);
        struct region *region = region_at(&ctx->slots.global, slot_index(slot));
        if (region && region->slot == slot && !region->abandoned)
            mark_released(ctx, region, pid);
    }
}

#define DROPPED "the fence is complete without it"

void rdmai_report_strays(rdma_t *ctx, int pid, const struct batch_reader *reader,
                         rdma_status_t *dropped)
{
    if (reader->stray)
        *dropped = explain_stray(ctx, pid, reader->stray, ctx->job.pid, DROPPED);
    if (!reader->notice)
        return;
    read_notice(ctx, pid, reader->notice, reader->notice_size);
    const struct buffer *sent = &ctx->queue.to[pid].batch;
    struct batch_reader own = batch_open(&ctx->slots, sent->bytes, sent->used);
    own.outgoing = true;
    for (struct record record; rdmai_batch_read(&own, &record);) {
        if (record.region && is_released_by(record.region, pid))
            *dropped = explain_stray(ctx, ctx->job.pid, record.region, pid, DROPPED);
    }
}
