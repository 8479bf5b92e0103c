/* Finds memory that has been unmapped while the library may still touch it. */
#include "diag/diag.h"

void rdmai_diag_region(struct diag *diag, const struct region_event *region)
{
    if (!diag->checks)
        return;
    struct buffer *table = &diag->check.regions[region->global];
    const size_t end = (region->index + 1) * sizeof(struct known_region);
    const size_t more = end - min_size(end, table->used);
    if (!buffer_reserve(table, more)) {
        diag->call = "a registration";
        rdmai_check_report_too_much(diag);
        return;
    }
    memset(buffer_take(table, more), 0, more);
    struct known_region *known = &BUFFER_ITEMS(table, struct known_region)[region->index];
    if (known->is.slot != region->slot)
        *known = (struct known_region){.serial = ++diag->check.serial};
    known->is = *region;
}

static void probe_regions(struct diag *diag, bool global, struct page_probe *probe)
{
    struct check *check = &diag->check;
    BUFFER_EACH (&check->regions[global], struct known_region, known) {
        const struct region_event *region = &known->is;
        if (!region->live || !region->on_host || region->allocated)
            continue;
        const char *hole =
            known->lost ? NULL : rdmai_first_unmapped(probe, region->base, region->size);
        if (hole)
            rdmai_check_report(
                diag, FOUND_UNMAPPED,
                "%s%s is registered, but no longer mapped at offset %td; deregister a "
                "region before freeing it",
                global ? "" : "local ", region->label, hole - region->base);
        known->lost |= hole != NULL;
        check->lost_region |= known->lost;
    }
}

static bool probe_locals(struct diag *diag, struct page_probe *probe)
{
    const struct check *check = &diag->check;
    EACH_SNAPSHOT (&check->locals, snapshot) {
        if (rdmai_snapshot_is_mapped(snapshot, probe))
            continue;
        const struct transfer_event *transfer = transfer_of(check, snapshot);
        if (!check->lost_local)
            rdmai_check_report(diag, FOUND_UNMAPPED,
                               "the %s of %s is no longer mapped; keep it until the fence returns",
                               side_name(transfer), rdmai_describe_transfer(check, transfer).text);
        return false;
    }
    return true;
}

bool rdmai_check_mapped(struct diag *diag)
{
    struct page_probe probe = {0};
    diag->check.lost_region = false;
    probe_regions(diag, true, &probe);
    probe_regions(diag, false, &probe);
    diag->check.lost_local = !probe_locals(diag, &probe);
    return !diag->check.lost_local && !diag->check.lost_region;
}

static bool is_reachable(struct diag *diag, const struct transfer_event *transfer)
{
    const struct known_region *region = known_region(&diag->check, true, transfer->region);
    if (region->lost)
        rdmai_set_cause(
            diag->job,
            "a transfer of pid %d names %s, offset %zu, but that region is no longer mapped",
            transfer->pid, region->is.label, transfer->offset);
    return !region->lost;
}

static rdma_status_t refuse_lost_local(struct diag *diag)
{
    return diag->check.lost_local ? FAIL(diag->job, RDMA_ERR_UNREGISTERED,
                                         "the local side of a queued transfer is no longer mapped")
                                  : RDMA_SUCCESS;
}

rdma_status_t rdmai_diag_reading_sources(struct diag *diag)
{
    if (diag->checks)
        rdmai_check_mapped(diag);
    return refuse_lost_local(diag);
}

rdma_status_t rdmai_check_reachable(struct diag *diag, bool locals)
{
    if (locals)
        TRY(refuse_lost_local(diag));
    if (diag->check.lost_region && !each_incoming(&diag->check, is_reachable))
        return RDMA_ERR_UNREGISTERED;
    return RDMA_SUCCESS;
}
