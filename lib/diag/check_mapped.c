/* Finds memory that has been unmapped while the library may still touch it. */
#include "diag/diag.h"
#include "diag/records.h"

bool rdmai_check_is_lost(const struct check *check, const struct region *region)
{
    for (size_t i = 0; i < BUFFER_COUNT(&check->lost, rdma_slot_t); i++) {
        if (BUFFER_ITEMS(&check->lost, rdma_slot_t)[i] == region->slot)
            return true;
    }
    return false;
}

/* A region stays lost until it is deregistered: whatever is mapped there later is something else.
 */
static void forget_deregistered(struct diag *diag)
{
    struct buffer *lost = &diag->check.lost;
    rdma_slot_t *slots = BUFFER_ITEMS(lost, rdma_slot_t);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(lost, rdma_slot_t); i++) {
        if (region_of(table_of(&diag->ctx->slots, slots[i]), slots[i]))
            slots[kept++] = slots[i];
    }
    lost->used = kept * sizeof *slots;
}

static void probe_regions(struct diag *diag, const struct table *table, struct page_probe *probe)
{
    struct check *check = &diag->check;
    for (size_t i = 0; i < BUFFER_COUNT(&table->entries, struct region *); i++) {
        const struct region *region = region_at(table, i);
        if (!region || region->device || region_is_allocated(region))
            continue;
        const char *hole = rdmai_first_unmapped(probe, region_base(region), region_size(region));
        if (!hole || rdmai_check_is_lost(check, region))
            continue;
        rdmai_check_report(diag, FOUND_UNMAPPED,
                           "%s%s is registered, but no longer mapped at offset %td; deregister a "
                           "region before freeing it",
                           region->slot & SLOT_GLOBAL ? "" : "local ", rdmai_label(region).text,
                           hole - region_base(region));
        if (buffer_reserve(&check->lost, sizeof(rdma_slot_t)))
            *BUFFER_PUSH(&check->lost, rdma_slot_t) = region->slot;
    }
}

static bool probe_locals(struct diag *diag, struct page_probe *probe)
{
    const struct check *check = &diag->check;
    for (size_t i = 0; i < snapshot_count(&check->locals); i++) {
        const struct snapshot *snapshot = snapshot_at(&check->locals, i);
        if (rdmai_snapshot_is_mapped(snapshot, probe))
            continue;
        const struct noted *noted = noted_of(check, snapshot);
        if (!check->lost_local)
            rdmai_check_report(diag, FOUND_UNMAPPED,
                               "the %s of %s is no longer mapped; keep it until the fence returns",
                               noted->kind == TRANSFER_GET ? "destination" : "source",
                               rdmai_describe_transfer(noted).text);
        return false;
    }
    return true;
}

bool rdmai_check_mapped(struct diag *diag)
{
    struct page_probe probe = {0};
    forget_deregistered(diag);
    probe_regions(diag, &diag->ctx->slots.global, &probe);
    probe_regions(diag, &diag->ctx->slots.local, &probe);
    diag->check.lost_local = !probe_locals(diag, &probe);
    return !diag->check.lost_local && diag->check.lost.used == 0;
}

rdma_status_t rdmai_check_regions_reachable(struct diag *diag, const struct round *batches)
{
    const struct check *check = &diag->check;
    struct job *job = &diag->ctx->job;
    for (size_t i = 0; check->lost.used > 0 && i < batches->in.count; i++) {
        const struct eager_message *batch = &batches->in.items[i];
        for (struct records all = open_records(diag->ctx, batch, false); next_record(&all);) {
            if (!is_message(all.record.kind) && rdmai_check_is_lost(check, all.record.region))
                return FAIL(job, RDMA_ERR_UNREGISTERED,
                            "a transfer of pid %d names %s, offset %td, but that region is no "
                            "longer mapped",
                            batch->pid, rdmai_label(all.record.region).text,
                            all.record.bytes - region_base(all.record.region));
        }
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_check_reachable(struct diag *diag, const struct round *batches)
{
    if (diag->check.lost_local)
        return FAIL(&diag->ctx->job, RDMA_ERR_UNREGISTERED,
                    "the local side of a queued transfer is no longer mapped");
    return rdmai_check_regions_reachable(diag, batches);
}
