/* Bytes that the caller has promised to leave alone, and copies to compare them with. */
#ifndef RDMAI_DIAG_SNAPSHOT_H
#define RDMAI_DIAG_SNAPSHOT_H

#include "layout/layout.h"
#include "util/buffer.h"

/* The most bytes that one list copies, and the most that its own entries take. */
#define SNAPSHOTS_MAX (256 * MIB)

struct snapshot {
    const char *first;
    struct layout layout;
    bool copied;
    size_t copy_at;
    size_t subject;    /* the index of a transfer, a region or a field */
    const char *array; /* of that field */
};

/* All zeros is an empty list. */
struct snapshots {
    struct buffer items;
    struct buffer copies;
};

#define EACH_SNAPSHOT(snapshots, item) BUFFER_EACH (&(snapshots)->items, struct snapshot, item)

static inline size_t snapshot_count(const struct snapshots *snapshots)
{
    return BUFFER_COUNT(&snapshots->items, struct snapshot);
}

/* Adds a snapshot that has no copy yet. NULL if there is no room. */
struct snapshot *rdmai_snapshot_add(struct snapshots *snapshots, const char *first,
                                    const struct layout *layout, size_t subject);

/* Copies the bytes as they are now. False if there is no room. */
bool rdmai_snapshot_copy(struct snapshots *snapshots, struct snapshot *snapshot);

/* The first byte that differs from the copy, or NULL. */
const char *rdmai_snapshot_change(const struct snapshots *snapshots,
                                  const struct snapshot *snapshot);

/* The same for a part of a snapshot that is one block. */
const char *rdmai_snapshot_change_in(const struct snapshots *snapshots,
                                     const struct snapshot *snapshot, const char *bytes,
                                     size_t size);

void rdmai_snapshots_clear(struct snapshots *snapshots);
void rdmai_snapshots_free(struct snapshots *snapshots);

/* Remembers the last pages that were found mapped. Start it as all zeros. */
struct page_probe {
    uintptr_t start;
    uintptr_t end;
};

/* The first of the bytes that is not mapped, or NULL. Touches none of them. */
const char *rdmai_first_unmapped(struct page_probe *probe, const char *bytes, size_t size);

bool rdmai_snapshot_is_mapped(const struct snapshot *snapshot, struct page_probe *probe);

#endif
