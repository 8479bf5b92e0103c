/* Finds sources and destinations that change while a fence relies on them.
 *
 * Which bytes the others will write is not known when a split fence begins, so all global regions
 * are copied then, and compared only where the batches turn out to write. */
#include "diag/diag.h"
#include "diag/records.h"

/* Work that is still on the caller's stream may write host memory, and the fence waits for it. */
static bool may_compare(const struct diag *diag)
{
    return !diag->ctx->net.bounce_pool.callers;
}

static void copy(struct diag *diag, struct snapshots *snapshots, struct snapshot *snapshot)
{
    if (!snapshot || !rdmai_snapshot_copy(snapshots, snapshot))
        rdmai_check_report_too_much(diag);
}

/* The queue has read a small source already. The fence reports a large one that is not mapped. */
static bool is_readable(const struct snapshot *source, const struct transfer *transfer)
{
    return transfer->size <= ALWAYS_SMALL ||
           rdmai_snapshot_is_mapped(source, &(struct page_probe){0});
}

void rdmai_check_queued(struct diag *diag, const struct transfer *transfer,
                        const struct layout *local)
{
    struct check *check = &diag->check;
    const struct noted noted = {transfer->kind, transfer->pid, transfer->region, transfer->offset,
                                transfer->size};
    if (check->queued++ == 0)
        check->first = noted;
    if (transfer->device || (transfer->kind != TRANSFER_GET && !is_borrowed(*transfer)))
        return;

    diag->call = "a transfer";
    const struct layout whole = {.block = transfer->size};
    struct snapshot *snapshot = NULL;
    if (buffer_reserve(&check->noted, sizeof noted))
        snapshot = rdmai_snapshot_add(&check->locals, transfer->local, local ? local : &whole,
                                      snapshot_count(&check->locals));
    if (snapshot)
        *BUFFER_PUSH(&check->noted, struct noted) = noted;
    if (!snapshot || (transfer->kind != TRANSFER_GET && is_readable(snapshot, transfer)))
        copy(diag, &check->locals, snapshot);
}

/* A change is copied once it is reported, so that it is reported once. */
static void compare_locals(struct diag *diag, bool destinations)
{
    struct check *check = &diag->check;
    for (size_t i = 0; i < snapshot_count(&check->locals); i++) {
        struct snapshot *snapshot = snapshot_at(&check->locals, i);
        const struct noted *noted = noted_of(check, snapshot);
        const bool is_source = noted->kind != TRANSFER_GET;
        const char *change =
            is_source || destinations ? rdmai_snapshot_change(&check->locals, snapshot) : NULL;
        if (!change)
            continue;
        const struct phrase what = rdmai_describe_transfer(noted);
        if (is_source)
            rdmai_check_report(diag, FOUND_SOURCE,
                               "the source of %s changed at its byte %td before the fence was "
                               "over; leave it alone, or use rdma_put_copy",
                               what.text, change - snapshot->first);
        else
            rdmai_check_report(diag, FOUND_DESTINATION,
                               "the destination of %s was written at its byte %td between "
                               "rdma_fence_begin and rdma_fence_end",
                               what.text, change - snapshot->first);
        copy(diag, &check->locals, snapshot);
    }
}

static void copy_regions(struct diag *diag)
{
    struct check *check = &diag->check;
    const struct table *global = &diag->ctx->slots.global;
    rdmai_snapshots_clear(&check->regions);
    for (size_t i = 0; i < BUFFER_COUNT(&global->entries, struct region *); i++) {
        const struct region *region = region_at(global, i);
        const bool readable = region && !region->device && !rdmai_check_is_lost(check, region);
        const struct layout whole = {.block = readable ? region_size(region) : 0};
        struct snapshot *snapshot =
            rdmai_snapshot_add(&check->regions, readable ? region_base(region) : NULL, &whole, i);
        if (!snapshot || whole.block > 0)
            copy(diag, &check->regions, snapshot);
        if (!snapshot)
            return;
    }
}

static void copy_destinations(struct diag *diag)
{
    struct check *check = &diag->check;
    for (size_t i = 0; !check->lost_local && i < snapshot_count(&check->locals); i++) {
        struct snapshot *snapshot = snapshot_at(&check->locals, i);
        if (noted_of(check, snapshot)->kind == TRANSFER_GET)
            copy(diag, &check->locals, snapshot);
    }
    copy_regions(diag);
}

bool rdmai_check_departure(struct diag *diag)
{
    const bool mapped = rdmai_check_mapped(diag);
    if (may_compare(diag) && !diag->check.lost_local)
        compare_locals(diag, false);
    diag->check.split = may_compare(diag) && diag->ctx->fence_open;
    if (diag->check.split)
        copy_destinations(diag);
    return mapped;
}

static void compare_record(struct diag *diag, int pid, const struct records *records)
{
    const struct check *check = &diag->check;
    const struct region *region = records->record.region;
    const size_t index = slot_index(region->slot);
    if (index >= snapshot_count(&check->regions) || rdmai_check_is_lost(check, region))
        return;
    struct layout layout;
    record_layout(&records->record, &layout);
    EACH_BLOCK (&layout, walk) {
        const char *change =
            rdmai_snapshot_change_in(&check->regions, snapshot_at(&check->regions, index),
                                     records->record.bytes + walk.offset, layout.block);
        if (!change)
            continue;
        rdmai_check_report(diag, FOUND_DESTINATION,
                           "the destination of %zu bytes from pid %d was written at %s, offset "
                           "%td, between rdma_fence_begin and rdma_fence_end",
                           records->record.size, pid, rdmai_label(region).text,
                           change - region_base(region));
        return;
    }
}

static void compare_destinations(struct diag *diag, const struct round *batches)
{
    rdmai_check_mapped(diag);
    if (!diag->check.lost_local)
        compare_locals(diag, true);
    for (size_t i = 0; i < batches->in.count; i++) {
        const struct eager_message *batch = &batches->in.items[i];
        for (struct records all = open_records(diag->ctx, batch, false); next_record(&all);) {
            if (writes_region(all.record.kind))
                compare_record(diag, batch->pid, &all);
        }
    }
}

/* Whether the fence would touch memory that is gone, and is past the last step that can refuse it.
 * Without a plan, a global fence touches only regions. */
static bool is_doomed(struct diag *diag, const struct round *batches)
{
    if (diag->ctx->peer_fence_open)
        return rdmai_check_reachable(diag, batches) != RDMA_SUCCESS;
    return !(batches->consensus.flags & CONSENSUS_MORE) &&
           rdmai_check_regions_reachable(diag, batches) != RDMA_SUCCESS;
}

/* Going on would crash with less to say. */
static void end_job(const struct diag *diag)
{
    const struct job *job = &diag->ctx->job;
    char message[MESSAGE_MAX];
    rdmai_compose(message, job->pid, diag->call, "RDMA_CHECK ends the job: ", job->cause);
    rdmai_handle_by_default(ON_ERROR_ABORT, message);
}

void rdmai_check_arrival(struct diag *diag, const struct round *batches)
{
    if (diag->check.split)
        compare_destinations(diag, batches);
    rdmai_check_overlaps(diag, batches);
    if (is_doomed(diag, batches))
        end_job(diag);
}

/* The moves have written some destinations, and may have written sources that were read already. */
void rdmai_check_moved(struct diag *diag)
{
    struct check *check = &diag->check;
    check->split &= diag->ctx->fence_open;
    if (!check->split)
        return;
    rdmai_check_mapped(diag);
    for (size_t i = 0; !check->lost_local && i < snapshot_count(&check->locals); i++)
        copy(diag, &check->locals, snapshot_at(&check->locals, i));
    copy_regions(diag);
}

void rdmai_check_resumption(struct diag *diag, const struct round *batches)
{
    if (!diag->check.split)
        return;
    compare_destinations(diag, batches);
    if (rdmai_check_reachable(diag, batches) != RDMA_SUCCESS)
        end_job(diag);
}

void rdmai_check_leftovers(struct diag *diag)
{
    const struct check *check = &diag->check;
    if (check->queued > 0)
        rdmai_check_report(diag, FOUND_LEFTOVER,
                           "%zu queued transfer%s discarded, as no fence followed; the first is %s",
                           check->queued, check->queued == 1 ? " is" : "s are",
                           rdmai_describe_transfer(&check->first).text);
}

void rdmai_check_clear(struct check *check)
{
    check->queued = 0;
    buffer_clear(&check->noted);
    rdmai_snapshots_clear(&check->locals);
}

void rdmai_check_free(struct check *check)
{
    rdmai_buffer_free(&check->noted);
    rdmai_buffer_free(&check->lost);
    rdmai_buffer_free(&check->writes);
    rdmai_snapshots_free(&check->locals);
    rdmai_snapshots_free(&check->regions);
}
