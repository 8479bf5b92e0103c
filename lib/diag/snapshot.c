#include "diag/snapshot.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct snapshot *rdmai_snapshot_add(struct snapshots *snapshots, const char *first,
                                    const struct layout *layout, size_t subject)
{
    if (snapshots->items.used >= SNAPSHOTS_MAX ||
        !buffer_reserve(&snapshots->items, sizeof(struct snapshot)))
        return NULL;
    struct snapshot *snapshot = BUFFER_PUSH(&snapshots->items, struct snapshot);
    *snapshot = (struct snapshot){.first = first, .subject = subject};
    memcpy(&snapshot->layout, layout, layout_size(layout->levels));
    return snapshot;
}

bool rdmai_snapshot_copy(struct snapshots *snapshots, struct snapshot *snapshot)
{
    if (!snapshot->copied) {
        struct reach reach;
        if (!rdmai_layout_measure(&snapshot->layout, PTRDIFF_MAX, &reach) ||
            !fits(snapshots->copies.used, reach.total, SNAPSHOTS_MAX) ||
            !buffer_reserve(&snapshots->copies, reach.total))
            return false;
        snapshot->copied = true;
        snapshot->copy_at = snapshots->copies.used;
        snapshots->copies.used += reach.total;
    }
    rdmai_layout_gather(&snapshot->layout, snapshot->first,
                        snapshots->copies.bytes + snapshot->copy_at);
    return true;
}

static const char *first_difference(const char *bytes, const char *copy, size_t size)
{
    if (memcmp(bytes, copy, size) == 0)
        return NULL;
    size_t at = 0;
    while (at + 1 < size && bytes[at] == copy[at])
        at++;
    return bytes + at;
}

const char *rdmai_snapshot_change(const struct snapshots *snapshots,
                                  const struct snapshot *snapshot)
{
    if (!snapshot->copied)
        return NULL;
    const char *copy = snapshots->copies.bytes + snapshot->copy_at;
    EACH_BLOCK (&snapshot->layout, walk) {
        const char *change =
            first_difference(snapshot->first + walk.offset, copy, snapshot->layout.block);
        if (change)
            return change;
        copy += snapshot->layout.block;
    }
    return NULL;
}

const char *rdmai_snapshot_change_in(const struct snapshots *snapshots,
                                     const struct snapshot *snapshot, const char *bytes,
                                     size_t size)
{
    if (!snapshot->copied)
        return NULL;
    return first_difference(
        bytes, snapshots->copies.bytes + snapshot->copy_at + (bytes - snapshot->first), size);
}

void rdmai_snapshots_clear(struct snapshots *snapshots)
{
    buffer_clear(&snapshots->items);
    buffer_clear(&snapshots->copies);
}

void rdmai_snapshots_free(struct snapshots *snapshots)
{
    rdmai_buffer_free(&snapshots->items);
    rdmai_buffer_free(&snapshots->copies);
}

/* With MS_ASYNC, Linux does nothing but look the range up. */
static bool is_mapped(uintptr_t start, uintptr_t end)
{
    return msync((void *)start, end - start, MS_ASYNC) == 0 || errno != ENOMEM;
}

const char *rdmai_first_unmapped(struct page_probe *probe, const char *bytes, size_t size)
{
    const size_t page = page_size();
    uintptr_t start = (uintptr_t)bytes & ~(page - 1);
    uintptr_t end = round_up((uintptr_t)bytes + size, page);
    if (size == 0 || (start >= probe->start && end <= probe->end))
        return NULL;
    if (is_mapped(start, end)) {
        *probe = (struct page_probe){start, end};
        return NULL;
    }
    while (end - start > page) {
        const uintptr_t middle = start + (end - start) / page / 2 * page;
        *(is_mapped(start, middle) ? &start : &end) = middle;
    }
    return start > (uintptr_t)bytes ? (const char *)start : bytes;
}

bool rdmai_snapshot_is_mapped(const struct snapshot *snapshot, struct page_probe *probe)
{
    EACH_BLOCK (&snapshot->layout, walk) {
        if (rdmai_first_unmapped(probe, snapshot->first + walk.offset, snapshot->layout.block))
            return false;
    }
    return true;
}
