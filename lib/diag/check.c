/* Finds sources and destinations that change while a fence relies on them.
 *
 * Which bytes the others will write is not known when a split fence begins, so all global regions
 * are copied then, and compared only where the batches turn out to write. */
#include "diag/diag.h"
#include "job/report.h"

static void copy(struct diag *diag, struct snapshots *snapshots, struct snapshot *snapshot)
{
    if (!snapshot || !rdmai_snapshot_copy(snapshots, snapshot))
        rdmai_check_report_too_much(diag);
}

/* Reports changed sources, and changed `destinations` if asked. A fresh copy after each report
 * keeps it from being repeated. */
static void compare_locals(struct diag *diag, bool destinations)
{
    struct check *check = &diag->check;
    EACH_SNAPSHOT (&check->locals, snapshot) {
        const struct transfer_event *transfer = transfer_of(check, snapshot);
        const bool is_source = !transfer->writes;
        const char *change =
            is_source || destinations ? rdmai_snapshot_change(&check->locals, snapshot) : NULL;
        if (!change)
            continue;
        const struct phrase what = rdmai_describe_transfer(check, transfer);
        if (is_source)
            rdmai_check_report(diag, FOUND_SOURCE,
                               "the source of %s changed at its byte %td before the fence was "
                               "over; leave it alone%s",
                               what.text, change - snapshot->first,
                               transfer->collective ? "" : ", or use rdma_put_copy");
        else
            rdmai_check_report(diag, FOUND_DESTINATION,
                               "the %s of %s was written at its byte %td between "
                               "rdma_fence_begin and rdma_fence_end",
                               side_name(transfer), what.text, change - snapshot->first);
        copy(diag, &check->locals, snapshot);
    }
}

static void copy_regions(struct diag *diag)
{
    struct check *check = &diag->check;
    rdmai_snapshots_clear(&check->globals);
    for (size_t i = 0; i < count_regions(check, true); i++) {
        const struct known_region *region = known_region(check, true, i);
        const bool readable = region->is.live && region->is.on_host && !region->lost;
        const struct layout whole = {.block = readable ? region->is.size : 0};
        struct snapshot *snapshot =
            rdmai_snapshot_add(&check->globals, readable ? region->is.base : NULL, &whole, i);
        if (!snapshot || whole.block > 0)
            copy(diag, &check->globals, snapshot);
        if (!snapshot)
            return;
    }
}

/* Copies all that the rest of a split fence may write, and with `sources` what it reads too. */
static void copy_for_split(struct diag *diag, bool sources)
{
    struct check *check = &diag->check;
    EACH_SNAPSHOT (&check->locals, snapshot) {
        if (!check->lost_local && (sources || transfer_of(check, snapshot)->writes))
            copy(diag, &check->locals, snapshot);
    }
    copy_regions(diag);
}

bool rdmai_diag_posting(struct diag *diag, bool split, bool busy)
{
    if (!diag->checks)
        return true;
    if (diag->check.overflowed)
        rdmai_check_report_too_much(diag);
    const bool mapped = rdmai_check_mapped(diag);
    if (!busy && !diag->check.lost_local)
        compare_locals(diag, false);
    diag->check.split = split && !busy;
    if (diag->check.split)
        copy_for_split(diag, false);
    return mapped;
}

static bool compare_incoming(struct diag *diag, const struct transfer_event *transfer)
{
    const struct snapshots *globals = &diag->check.globals;
    const struct known_region *region = known_region(&diag->check, true, transfer->region);
    if (!transfer->writes || transfer->region >= snapshot_count(globals) || region->lost)
        return true;
    EACH_BLOCK (transfer->blocks, walk) {
        const char *change = rdmai_snapshot_change_in(
            globals, &BUFFER_ITEMS(&globals->items, struct snapshot)[transfer->region],
            transfer->first + walk.offset, transfer->blocks->block);
        if (!change)
            continue;
        rdmai_check_report(diag, FOUND_DESTINATION,
                           "the destination of %zu bytes from pid %d was written at %s, offset "
                           "%td, between rdma_fence_begin and rdma_fence_end",
                           transfer->size, transfer->pid, region->is.label,
                           change - region->is.base);
        break;
    }
    return true;
}

static void compare_destinations(struct diag *diag)
{
    rdmai_check_mapped(diag);
    if (!diag->check.lost_local)
        compare_locals(diag, true);
    each_incoming(&diag->check, compare_incoming);
}

/* For a fence that can no longer be refused. Going on would crash without an explanation. */
static void end_job_unless_reachable(struct diag *diag, bool locals)
{
    if (rdmai_check_reachable(diag, locals) != RDMA_SUCCESS)
        rdmai_print(ON_ERROR_ABORT, diag->job->pid, diag->call,
                    "RDMA_CHECK ends the job: ", diag->job->cause);
}

void rdmai_diag_arrived(struct diag *diag, struct incoming incoming, bool among_peers,
                        bool schedules)
{
    if (!diag->checks)
        return;
    diag->check.incoming = incoming;
    diag->check.among_peers = among_peers;
    if (diag->check.split)
        compare_destinations(diag);
    rdmai_check_overlaps(diag);
    /* A global fence without a schedule touches only regions. */
    if (among_peers || !schedules)
        end_job_unless_reachable(diag, among_peers);
}

rdma_status_t rdmai_diag_scheduling(struct diag *diag)
{
    return rdmai_check_reachable(diag, true);
}

/* The rendezvous have written some destinations, and perhaps sources that had been read. So the
 * copies are taken afresh. */
void rdmai_diag_rndvs_done(struct diag *diag, bool open)
{
    struct check *check = &diag->check;
    check->split &= open;
    if (!check->split)
        return;
    rdmai_check_mapped(diag);
    copy_for_split(diag, true);
}

void rdmai_diag_applying(struct diag *diag)
{
    if (!diag->check.split)
        return;
    compare_destinations(diag);
    end_job_unless_reachable(diag, true);
}

void rdmai_check_free(struct check *check)
{
    pthread_mutex_destroy(&check->lock);
    rdmai_buffer_free(&check->transfers);
    rdmai_buffer_free(&check->regions[false]);
    rdmai_buffer_free(&check->regions[true]);
    rdmai_buffer_free(&check->writes);
    rdmai_snapshots_free(&check->locals);
    rdmai_snapshots_free(&check->globals);
}

void rdmai_diag_ghosts(struct diag *diag, struct snapshots *ghosts, int field, const char *array,
                       size_t offset, const struct layout *blocks)
{
    struct snapshot *snapshot = rdmai_snapshot_add(ghosts, array + offset, blocks, (size_t)field);
    if (snapshot)
        snapshot->array = array;
    copy(diag, ghosts, snapshot);
}

void rdmai_diag_ghosts_due(struct diag *diag, struct snapshots *ghosts)
{
    EACH_SNAPSHOT (ghosts, snapshot) {
        const char *change = rdmai_snapshot_change(ghosts, snapshot);
        if (!change)
            continue;
        rdmai_check_report(diag, FOUND_GHOST,
                           "a ghost of field %zu was written at offset %td of its array (%s) "
                           "between rdma_halo_begin and rdma_halo_end",
                           snapshot->subject, change - snapshot->array,
                           rdmai_describe_address(&diag->check, FOUND_GHOST, change).text);
        break;
    }
    rdmai_snapshots_clear(ghosts);
}
