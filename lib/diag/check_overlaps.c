/* Finds bytes that two processes write in one superstep. That has a defined result, but is seldom
 * meant, unless both accumulate. O(writes log writes). */
#include "diag/diag.h"
#include "util/sort.h"

struct write {
    uintptr_t start;
    uintptr_t end;
    int pid;
    bool accumulates;
};

static bool list_blocks(struct buffer *writes, const struct layout *layout, const char *first,
                        int pid, bool accumulates)
{
    EACH_BLOCK (layout, walk) {
        if (writes->used >= SNAPSHOTS_MAX || !buffer_reserve(writes, sizeof(struct write)))
            return false;
        const uintptr_t start = (uintptr_t)(first + walk.offset);
        *BUFFER_PUSH(writes, struct write) =
            (struct write){start, start + layout->block, pid, accumulates};
    }
    return true;
}

static bool list_incoming(struct diag *diag, const struct transfer_event *transfer)
{
    return !transfer->writes || list_blocks(&diag->check.writes, transfer->blocks, transfer->first,
                                            transfer->pid, transfer->reduces);
}

static bool list_writes(struct diag *diag)
{
    struct check *check = &diag->check;
    buffer_clear(&check->writes);
    EACH_SNAPSHOT (&check->locals, snapshot) {
        const struct transfer_event *transfer = transfer_of(check, snapshot);
        if (transfer->writes && !(transfer->collective && check->among_peers) &&
            !list_blocks(&check->writes, &snapshot->layout, snapshot->first, diag->job->pid, false))
            return false;
    }
    return each_incoming(&diag->check, list_incoming);
}

static bool starts_earlier(const void *a, const void *b)
{
    return ((const struct write *)a)->start < ((const struct write *)b)->start;
}

/* Of the writes so far, the one that ends last, and the last to end among those of other pids. */
struct frontier {
    struct write first;
    struct write second;
};

static void advance(struct frontier *frontier, struct write write)
{
    if (write.end > frontier->first.end) {
        if (write.pid != frontier->first.pid)
            frontier->second = frontier->first;
        frontier->first = write;
    } else if (write.pid != frontier->first.pid && write.end > frontier->second.end) {
        frontier->second = write;
    }
}

static const struct write *rival_of(const struct frontier *frontier, const struct write *write)
{
    const struct write *rival =
        frontier->first.pid != write->pid ? &frontier->first : &frontier->second;
    return rival->end > write->start ? rival : NULL;
}

static void report(struct diag *diag, const struct write *write, const struct write *rival)
{
    const bool in_order = rival->pid < write->pid;
    rdmai_check_report(
        diag, FOUND_OVERLAP, "pids %d and %d both write the %zu bytes at %s",
        in_order ? rival->pid : write->pid, in_order ? write->pid : rival->pid,
        min_size(write->end, rival->end) - write->start,
        rdmai_describe_address(&diag->check, FOUND_OVERLAP, (const char *)write->start).text);
}

void rdmai_check_overlaps(struct diag *diag)
{
    if (!list_writes(diag))
        rdmai_check_report_too_much(diag);
    struct write *writes = BUFFER_ITEMS(&diag->check.writes, struct write);
    const size_t count = BUFFER_COUNT(&diag->check.writes, struct write);
    sort_items(writes, count, sizeof *writes, starts_earlier);

    struct frontier overwriting = {0};
    struct frontier accumulating = {0};
    for (size_t i = 0; i < count; i++) {
        const struct write *rival = rival_of(&overwriting, &writes[i]);
        if (!rival && !writes[i].accumulates)
            rival = rival_of(&accumulating, &writes[i]);
        if (rival)
            report(diag, &writes[i], rival);
        advance(writes[i].accumulates ? &accumulating : &overwriting, writes[i]);
    }
}
