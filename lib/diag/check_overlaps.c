/* Finds bytes that two processes write in one superstep, and writes that the result of an atomic or
 * a collective replaces. Both have a defined outcome, but are seldom meant.
 *
 * Accumulates and atomics may share bytes with each other. So only the other writes are listed and
 * sorted, and each accumulate is looked up among them. A histogram thus takes no memory here. */
#include "diag/diag.h"
#include "util/sort.h"

#define RESULTS (-1) /* stands for a pid: all results count as one writer */
#define NO_WRITE UINT32_MAX

struct write {
    uintptr_t start;
    uintptr_t end;
    int writer;
    uint32_t subject; /* of a result: its index among the queued transfers */
    /* In the sorted list, up to and with this write: the index of the one that ends last, and of
     * the last to end among those of other writers. */
    uint32_t longest;
    uint32_t runner_up;
};

static struct write write_of(const char *start, size_t size, int writer)
{
    return (struct write){(uintptr_t)start, (uintptr_t)start + size, .writer = writer};
}

static bool list_blocks(struct buffer *writes, const struct layout *layout, const char *first,
                        int writer, size_t subject)
{
    EACH_BLOCK (layout, walk) {
        if (writes->used >= SNAPSHOTS_MAX || !buffer_reserve(writes, sizeof(struct write)))
            return false;
        struct write *write = BUFFER_PUSH(writes, struct write);
        *write = write_of(first + walk.offset, layout->block, writer);
        write->subject = (uint32_t)subject;
    }
    return true;
}

static bool list_incoming(struct diag *diag, const struct transfer_event *transfer)
{
    return !transfer->writes || transfer->reduces ||
           list_blocks(&diag->check.writes, transfer->blocks, transfer->first, transfer->pid, 0);
}

static bool list_writes(struct diag *diag)
{
    struct check *check = &diag->check;
    buffer_clear(&check->writes);
    EACH_SNAPSHOT (&check->locals, snapshot) {
        const struct transfer_event *transfer = transfer_of(check, snapshot);
        if (transfer->writes && !(transfer->collective && check->among_peers) &&
            !list_blocks(&check->writes, &snapshot->layout, snapshot->first,
                         transfer->is_result ? RESULTS : diag->job->pid, snapshot->subject))
            return false;
    }
    return each_incoming(&diag->check, list_incoming);
}

static bool starts_earlier(const void *a, const void *b)
{
    return ((const struct write *)a)->start < ((const struct write *)b)->start;
}

/* A radix sort in place, from the highest bit in which the starts differ. An indexed put can list
 * millions of writes in random order, on which a heap sort would miss the cache at every step. */
static void sort_writes(struct write *writes, size_t count) /* NOLINT(misc-no-recursion): 8 deep */
{
    enum { BITS = 8, BUCKETS = 1 << BITS, FEW = 32 };
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= writes[i].start ^ writes[0].start;
    if (count <= FEW || !differing) {
        sort_items(writes, count, sizeof *writes, starts_earlier);
        return;
    }
    const int width = 64 - __builtin_clzll(differing);
    const int shift = width > BITS ? width - BITS : 0;
    uint32_t next[BUCKETS];
    uint32_t end[BUCKETS] = {0};
    for (size_t i = 0; i < count; i++)
        end[(writes[i].start >> shift) % BUCKETS]++;
    for (uint32_t bucket = 0, at = 0; bucket < BUCKETS; at = end[bucket++]) {
        next[bucket] = at;
        end[bucket] += at;
    }
    for (uint32_t bucket = 0, at = 0; bucket < BUCKETS; at = end[bucket++]) {
        while (next[bucket] < end[bucket]) {
            const struct write moved = writes[next[bucket]];
            struct write *home = &writes[next[(moved.start >> shift) % BUCKETS]];
            writes[next[bucket]] = *home;
            *home = moved;
            next[(moved.start >> shift) % BUCKETS]++;
        }
        sort_writes(writes + at, end[bucket] - at);
    }
}

/* Sets `longest` and `runner_up` of a write from those of the one before. */
static void rank_ends(struct write *writes, uint32_t index)
{
    struct write *write = &writes[index];
    write->longest = index > 0 ? write[-1].longest : index;
    write->runner_up = index > 0 ? write[-1].runner_up : NO_WRITE;
    const bool other = write->writer != writes[write->longest].writer;
    if (write->end > writes[write->longest].end) {
        write->runner_up = other ? write->longest : write->runner_up;
        write->longest = index;
    } else if (other &&
               (write->runner_up == NO_WRITE || write->end > writes[write->runner_up].end)) {
        write->runner_up = index;
    }
}

static void report(struct diag *diag, const struct write *lower, const struct write *higher)
{
    const struct check *check = &diag->check;
    const uintptr_t start = max_size(lower->start, higher->start);
    const size_t size = min_size(lower->end, higher->end) - start;
    const struct phrase where = rdmai_describe_address(check, FOUND_OVERLAP, (const char *)start);
    if (lower->writer != RESULTS) {
        rdmai_check_report(diag, FOUND_OVERLAP, "pids %d and %d both write the %zu bytes at %s",
                           lower->writer, higher->writer, size, where.text);
        return;
    }
    const struct transfer_event *result =
        &BUFFER_ITEMS(&check->transfers, struct transfer_event)[lower->subject];
    rdmai_check_report(
        diag, FOUND_OVERLAP, "the result of %s replaces the %zu bytes that pid %d writes at %s",
        rdmai_describe_transfer(check, result).text, size, higher->writer, where.text);
}

/* Reports `write` if it meets another writer's among the first `count`, which all start before it
 * ends. */
static void find_rival(struct diag *diag, const struct write *write, size_t count)
{
    const struct write *writes = BUFFER_ITEMS(&diag->check.writes, struct write);
    if (count == 0)
        return;
    const struct write *last = &writes[count - 1];
    const uint32_t index =
        writes[last->longest].writer != write->writer ? last->longest : last->runner_up;
    if (index == NO_WRITE || writes[index].end <= write->start)
        return;
    if (write->writer < writes[index].writer)
        report(diag, write, &writes[index]);
    else
        report(diag, &writes[index], write);
}

static size_t count_starting_before(const struct buffer *writes, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(writes, struct write); low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (BUFFER_ITEMS(writes, struct write)[middle].start < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool look_up_accumulate(struct diag *diag, const struct transfer_event *transfer)
{
    if (!transfer->reduces)
        return true;
    EACH_BLOCK (transfer->blocks, walk) {
        const struct write write =
            write_of(transfer->first + walk.offset, transfer->blocks->block, transfer->pid);
        find_rival(diag, &write, count_starting_before(&diag->check.writes, write.end));
    }
    return true;
}

void rdmai_check_overlaps(struct diag *diag)
{
    if (!list_writes(diag))
        rdmai_check_report_too_much(diag);
    struct write *writes = BUFFER_ITEMS(&diag->check.writes, struct write);
    const size_t count = BUFFER_COUNT(&diag->check.writes, struct write);
    if (count == 0)
        return;
    sort_writes(writes, count);
    for (uint32_t i = 0; i < count; i++) {
        find_rival(diag, &writes[i], i);
        rank_ends(writes, i);
    }
    each_incoming(&diag->check, look_up_accumulate);
}
