/* Keeps RDMA_CHECK's list of what the caller has queued, with a copy of each source. */
#include "diag/diag.h"

static void count(struct tally *tally, const struct transfer_event *transfer)
{
    if (tally->count++ == 0)
        tally->first = *transfer;
}

/* Lists the local side of a transfer. False if there is no room for it, or for its copy. */
static bool list_side(struct check *check, const struct transfer_event *transfer, bool was_read)
{
    if (!transfer->first || transfer->size == 0)
        return true;
    if (!buffer_reserve(&check->transfers, sizeof *transfer))
        return false;
    struct snapshot *snapshot = rdmai_snapshot_add(
        &check->locals, transfer->first, transfer->blocks, snapshot_count(&check->locals));
    if (!snapshot)
        return false;
    *BUFFER_PUSH(&check->transfers, struct transfer_event) = *transfer;
    /* The fence reports a source that is not mapped. */
    if (transfer->writes ||
        !(was_read || rdmai_snapshot_is_mapped(snapshot, &(struct page_probe){0})))
        return true;
    return rdmai_snapshot_copy(&check->locals, snapshot);
}

void rdmai_diag_queued(struct diag *diag, const struct transfer_event *transfer, bool was_read)
{
    struct check *check = &diag->check;
    if (!diag->checks)
        return;
    pthread_mutex_lock(&check->lock);
    count(&check->queued, transfer);
    check->overflowed |= !list_side(check, transfer, was_read);
    pthread_mutex_unlock(&check->lock);
}

void rdmai_diag_collective(struct diag *diag, const char *call, const void *src, size_t src_size,
                           const void *dst, size_t dst_size)
{
    struct check *check = &diag->check;
    if (!diag->checks)
        return;
    const struct transfer_event source = {.noun = call,
                                          .size = src_size,
                                          .collective = true,
                                          .first = src,
                                          .blocks = &(struct layout){.block = src_size}};
    const struct transfer_event result = {.noun = call,
                                          .size = dst_size,
                                          .writes = true,
                                          .is_result = true,
                                          .collective = true,
                                          .first = dst,
                                          .blocks = &(struct layout){.block = dst_size}};
    pthread_mutex_lock(&check->lock);
    count(&check->queued, &result);
    count(&check->collectives, &result);
    check->overflowed |= !list_side(check, &source, false);
    check->overflowed |= !list_side(check, &result, false);
    pthread_mutex_unlock(&check->lock);
}

void rdmai_diag_discarded(struct diag *diag)
{
    struct check *check = &diag->check;
    check->queued.count = 0;
    check->collectives.count = 0;
    check->overflowed = false;
    buffer_clear(&check->transfers);
    rdmai_snapshots_clear(&check->locals);
}

/* Moves the results of collectives to the front of the list, and drops all else. */
static void keep_collectives(struct check *check)
{
    size_t kept = 0;
    EACH_SNAPSHOT (&check->locals, snapshot) {
        const struct transfer_event transfer = *transfer_of(check, snapshot);
        if (!transfer.collective || !transfer.writes)
            continue;
        BUFFER_ITEMS(&check->transfers, struct transfer_event)[kept] = transfer;
        BUFFER_ITEMS(&check->locals.items, struct snapshot)
        [kept] = (struct snapshot){
            .first = transfer.first, .layout = {.block = transfer.size}, .subject = kept};
        kept++;
    }
    check->transfers.used = kept * sizeof(struct transfer_event);
    check->locals.items.used = kept * sizeof(struct snapshot);
    buffer_clear(&check->locals.copies);
    check->queued = check->collectives;
}

void rdmai_check_fenced(struct diag *diag)
{
    if (diag->check.among_peers && diag->check.collectives.count > 0)
        keep_collectives(&diag->check);
    else
        rdmai_diag_discarded(diag);
}

void rdmai_check_leftovers(struct diag *diag)
{
    const struct tally *queued = &diag->check.queued;
    if (queued->count > 0)
        rdmai_check_report(diag, FOUND_LEFTOVER,
                           "%zu queued transfer%s discarded, as no fence followed; the first is %s",
                           queued->count, queued->count == 1 ? " is" : "s are",
                           rdmai_describe_transfer(&diag->check, &queued->first).text);
}
