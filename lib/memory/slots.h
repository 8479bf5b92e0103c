/* The slot table: regions by slot and by address.
 *
 * A slot is, from its top bit down: 1 if global, the context's tag, the entry's generation, and the
 * entry's index. Global entries are taken and released in the same order on every process, so a
 * global slot is the same everywhere and a batch can name a region by its index. */
#ifndef RDMAI_MEMORY_SLOTS_H
#define RDMAI_MEMORY_SLOTS_H

#include "job/job.h"
#include "layout/layout.h"
#include "memory/region_cache.h"

#define SLOT_INDEX_BITS 28
#define SLOT_GENERATION_BITS 19
#define SLOT_TAG_BITS 16
#define SLOT_GLOBAL ((rdma_slot_t)1 << 63)

#define REGION_SIZE_BITS 48
#define REGION_SIZE_LIMIT ((size_t)1 << REGION_SIZE_BITS)

struct region {
    struct span span; /* first, so that a map's winner is the region */
    size_t *sizes;    /* by pid; NULL if all are the same as the caller's */
    size_t *alike;    /* by pid, behind `sizes`: see rdma_remote_t. NULL if all are SIZE_MAX */
    size_t largest;   /* the most bytes that any process has, if it is global */
    int rank;         /* of the array that was registered here; 0 if no shape was stated */
    rdma_slot_t slot; /* while vacant, the one that it gets next */
    bool live;
    bool held;      /* the device layer will not free its memory */
    bool abandoned; /* released here alone: in no map, and empty unless it keeps its block */
    bool deserted;  /* a peer has reported abandoning it; its size there is now 0 */
    int window;
    uint64_t device;     /* the id of its device allocation; 0 for host memory */
    uint64_t checked_in; /* the last epoch in which that allocation was seen to be live */
    uint64_t serial;     /* a later registration, or abandonment, has a larger one */

    /* Only for a region from rdma_alloc: its memory with the room behind it, and either the hold
     * that owns it, or what malloc gave if it is private. */
    struct span block;
    rdma_hold_t *hold;
    void *allocation;

    char *name;       /* may be NULL */
    size_t elem_size; /* the unit in which error messages count; 0 for bytes */
    struct region *next_vacant;
};

/* What the fast paths need of a global region, packed so that thousands stay in the cache. All
 * zeros sends everything to the slow paths. */
struct region_summary {
    char *base;
    size_t own;   /* its size here, if it is host memory, as far as a short record reaches */
    size_t least; /* its size on the pid that has the least, as far as a short record reaches */
    _Atomic uint64_t named_in; /* the last generation of the queue that named it */
    rdma_slot_t slot;
};

/* The region indices and offsets that a short record, one word of a batch, can name. */
#define SHORT_INDEX_BITS 15
#define SHORT_OFFSET_BITS 34

struct table {
    struct buffer entries; /* of pointers to regions */
    struct region *vacant;
    struct address_map map;
};

struct slots {
    struct region_cache region_cache;
    struct buffer summaries; /* one for each global entry */
    struct table global;
    struct table local;
    struct address_map blocks;
    uint64_t tag;
    uint64_t serial;
};

/* Makes sure that the next rdmai_slots_add to this table cannot fail. */
rdma_status_t rdmai_slots_reserve(struct slots *slots, struct table *table, struct job *job);
struct region *rdmai_slots_add(struct slots *slots, struct table *table, void *base, size_t size);
void rdmai_slots_remove(struct slots *slots, struct region *region);

/* Hides a global region from all lookups but region_at. */
void rdmai_slots_abandon(struct slots *slots, struct region *region);

/* Opens a global region to the fast paths, once its sizes and its kind are known. */
void rdmai_slots_summarise(struct slots *slots, struct region *region, int nprocs);

/* Makes `view` a way for another thread to look up the regions of `slots` until they next change.
 * It shares the tables, and has caches of its own. All zeros is a new view. False if memory is
 * short. */
bool rdmai_slots_view(struct slots *view, const struct slots *slots);
void rdmai_slots_free_view(struct slots *view);

/* The latest global region that contains `address`, or NULL. Adds it to the region cache. */
struct region *rdmai_slots_lookup(struct slots *slots, const void *address);

/* Lets the device layer free the memory of every region that is `held`. */
void rdmai_slots_release_holds(struct slots *slots);

/* Frees the tables, and the private memory of regions from rdma_alloc. */
void rdmai_slots_free(struct slots *slots);

/* The latest region of either table that contains `address`, or NULL. */
struct region *rdmai_slots_find(struct slots *slots, const void *address);

struct label {
    char text[RDMA_NAME_MAX + 32];
};

/* How messages call a region: slot 2, or slot 2 "name". */
struct label rdmai_label(const struct region *region);

/* Records why `slot` names no live region. */
void rdmai_explain_slot(const struct slots *slots, struct job *job, rdma_slot_t slot) COLD;

/* Whether the bytes that `reach` covers from `offset` lie in a region of `limit` bytes. */
static inline bool is_inside(const struct reach *reach, size_t offset, size_t limit)
{
    return reach->below <= offset && fits(offset, reach->above, limit);
}

/* Records that they do not. The caller has set the cause to whose region it is, such as "pid 1's
 * region". */
rdma_status_t rdmai_out_of_range(struct job *job, const struct reach *reach, size_t offset,
                                 const struct region *region, size_t limit) COLD;

static inline size_t slot_index(rdma_slot_t slot)
{
    return slot & (((rdma_slot_t)1 << SLOT_INDEX_BITS) - 1);
}

static ALWAYS_INLINE struct region_summary *summary_at(const struct slots *slots, size_t index)
{
    return &BUFFER_ITEMS(&slots->summaries, struct region_summary)[index];
}

static ALWAYS_INLINE bool has_summary(const struct slots *slots, size_t index)
{
    return index * sizeof(struct region_summary) < slots->summaries.used;
}

/* How much of a region of `size` bytes a short record reaches. */
static inline size_t short_reach(size_t index, size_t size)
{
    return index >> SHORT_INDEX_BITS ? 0 : min_size(size, (size_t)1 << SHORT_OFFSET_BITS);
}

static inline struct table *table_of(struct slots *slots, rdma_slot_t slot)
{
    return slot & SLOT_GLOBAL ? &slots->global : &slots->local;
}

static inline struct region *region_at(const struct table *table, size_t index)
{
    if (index >= BUFFER_COUNT(&table->entries, struct region *))
        return NULL;
    struct region *region = BUFFER_ITEMS(&table->entries, struct region *)[index];
    return region->live ? region : NULL;
}

static inline struct region *region_of(const struct table *table, rdma_slot_t slot)
{
    struct region *region = region_at(table, slot_index(slot));
    return region && region->slot == slot && !region->abandoned ? region : NULL;
}

static inline struct region *region_around(struct table *table, const void *address)
{
    return (struct region *)map_find(&table->map, address);
}

/* The region whose `block` is `claim`, a span from the map of blocks. */
static inline struct region *region_of_claim(struct span *claim)
{
    return (struct region *)(void *)((char *)claim - offsetof(struct region, block));
}

static inline char *region_base(const struct region *region)
{
    return (char *)region->span.start;
}

static inline size_t region_size(const struct region *region)
{
    return region->span.end - region->span.start;
}

static inline size_t region_size_on(const struct region *region, int pid)
{
    return region->sizes ? region->sizes[pid] : region_size(region);
}

static inline bool is_released_by(const struct region *region, int pid)
{
    return region->deserted && region_size_on(region, pid) == 0;
}

static inline bool region_is_allocated(const struct region *region)
{
    return region->block.start != 0;
}

#endif
