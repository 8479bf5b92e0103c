#include "memory/slots.h"

#include "device/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define GENERATION_UNIT ((rdma_slot_t)1 << SLOT_INDEX_BITS)
#define TAG_SHIFT (SLOT_INDEX_BITS + SLOT_GENERATION_BITS)

static uint64_t generation_of(rdma_slot_t slot)
{
    return slot >> SLOT_INDEX_BITS & (((rdma_slot_t)1 << SLOT_GENERATION_BITS) - 1);
}

static uint64_t tag_of(rdma_slot_t slot)
{
    return (slot & ~SLOT_GLOBAL) >> TAG_SHIFT;
}

/* A refused call may leave a fresh entry on some processes only. It stays at the bottom of their
 * vacant stacks, and has the index that the others will append next, so the slots still agree. */
static bool append_entry(struct slots *slots, struct table *table, size_t index)
{
    const bool global = table == &slots->global;
    if (!buffer_reserve(&table->entries, sizeof(struct region *)) ||
        (global && !buffer_reserve(&slots->summaries, sizeof(struct region_summary))))
        return false;
    struct region *region = calloc(1, sizeof *region);
    if (!region)
        return false;
    region->slot = (global ? SLOT_GLOBAL : 0) | slots->tag << TAG_SHIFT | GENERATION_UNIT | index;
    *BUFFER_PUSH(&table->entries, struct region *) = region;
    if (global)
        *BUFFER_PUSH(&slots->summaries, struct region_summary) = (struct region_summary){0};
    table->vacant = region;
    return true;
}

rdma_status_t rdmai_slots_reserve(struct slots *slots, struct table *table, struct job *job)
{
    const size_t count = BUFFER_COUNT(&table->entries, struct region *);
    if (!table->vacant && count == GENERATION_UNIT)
        return FAIL(job, RDMA_ERR_LIMIT, "%zu regions are the most that can be live", count);
    if ((!table->vacant && !append_entry(slots, table, count)) || !rdmai_map_reserve(&table->map) ||
        (table == &slots->global && !rdmai_region_cache_reserve(&slots->region_cache)))
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory to extend the table of %zu regions", count);
    return RDMA_SUCCESS;
}

struct region *rdmai_slots_add(struct slots *slots, struct table *table, void *base, size_t size)
{
    struct region *region = table->vacant;
    table->vacant = region->next_vacant;
    *region = (struct region){.span = {.start = (uintptr_t)base, .end = (uintptr_t)base + size},
                              .slot = region->slot,
                              .live = true,
                              .serial = ++slots->serial};
    rdmai_map_add(&table->map, &region->span);
    if (table == &slots->global)
        rdmai_region_cache_update(&slots->region_cache, &region->span, 1);
    return region;
}

void rdmai_slots_summarise(struct slots *slots, struct region *region, int nprocs)
{
    const size_t index = slot_index(region->slot);
    size_t least = region->largest = region_size(region);
    for (int pid = 0; region->sizes && pid < nprocs; pid++) {
        least = min_size(least, region->sizes[pid]);
        region->largest = max_size(region->largest, region->sizes[pid]);
    }
    *summary_at(slots, index) =
        (struct region_summary){.base = region_base(region),
                                .own = region->device ? 0 : short_reach(index, region_size(region)),
                                .least = short_reach(index, least),
                                .slot = region->slot};
}

bool rdmai_slots_view(struct slots *view, const struct slots *slots)
{
    view->summaries = slots->summaries;
    view->global.entries = slots->global.entries;
    view->local.entries = slots->local.entries;
    view->tag = slots->tag;
    return rdmai_map_view(&view->global.map, &slots->global.map) &&
           rdmai_map_view(&view->local.map, &slots->local.map) &&
           rdmai_map_view(&view->blocks, &slots->blocks) &&
           rdmai_region_cache_view(&view->region_cache, &slots->region_cache);
}

void rdmai_slots_free_view(struct slots *view)
{
    rdmai_map_free(&view->global.map);
    rdmai_map_free(&view->local.map);
    rdmai_map_free(&view->blocks);
    rdmai_region_cache_close(&view->region_cache);
}

struct region *rdmai_slots_lookup(struct slots *slots, const void *address)
{
    struct region *region = region_around(&slots->global, address);
    if (region && !is_in_range(&slots->region_cache.last, address))
        rdmai_region_cache_insert(&slots->region_cache, &slots->global.map, address,
                                  slot_index(region->slot));
    return region;
}

static void release_hold(struct region *region)
{
    if (region->held)
        rdmai_device_release(region_base(region));
    region->held = false;
}

void rdmai_slots_release_holds(struct slots *slots)
{
    BUFFER_EACH (&slots->global.entries, struct region *, region)
        release_hold(*region);
    BUFFER_EACH (&slots->local.entries, struct region *, region)
        release_hold(*region);
}

static void hide(struct slots *slots, struct region *region)
{
    struct table *table = table_of(slots, region->slot);
    if (table == &slots->global) {
        struct region_summary *summary = summary_at(slots, slot_index(region->slot));
        rdmai_region_cache_update(&slots->region_cache, &region->span, -1);
        *summary = (struct region_summary){.named_in = summary->named_in};
    }
    release_hold(region);
    rdmai_map_remove(&table->map, &region->span);
}

void rdmai_slots_abandon(struct slots *slots, struct region *region)
{
    hide(slots, region);
    region->abandoned = true;
    region->serial = ++slots->serial;
    if (!region_is_allocated(region))
        region->span = (struct span){0};
}

void rdmai_slots_remove(struct slots *slots, struct region *region)
{
    struct table *table = table_of(slots, region->slot);
    if (!region->abandoned)
        hide(slots, region);
    free(region->sizes);
    free(region->name);
    *region = (struct region){.slot = region->slot};

    /* An entry that has used up its generations is retired, so that no slot is ever given twice. */
    if (generation_of(region->slot + GENERATION_UNIT) == 0)
        return;
    region->slot += GENERATION_UNIT;
    region->next_vacant = table->vacant;
    table->vacant = region;
}

static void free_table(struct table *table)
{
    BUFFER_EACH (&table->entries, struct region *, entry) {
        struct region *region = *entry;
        free(region->sizes);
        free(region->name);
        free(region->allocation);
        free(region);
    }
    rdmai_buffer_free(&table->entries);
    rdmai_map_free(&table->map);
}

void rdmai_slots_free(struct slots *slots)
{
    free_table(&slots->global);
    free_table(&slots->local);
    rdmai_map_free(&slots->blocks);
    rdmai_buffer_free(&slots->summaries);
    rdmai_region_cache_close(&slots->region_cache);
}

struct region *rdmai_slots_find(struct slots *slots, const void *address)
{
    struct region *global = region_around(&slots->global, address);
    struct region *local = region_around(&slots->local, address);
    return !global || (local && local->serial > global->serial) ? local : global;
}

struct label rdmai_label(const struct region *region)
{
    struct label label;
    const size_t index = slot_index(region->slot);
    if (region->name)
        snprintf(label.text, sizeof label.text, "slot %zu \"%s\"", index, region->name);
    else
        snprintf(label.text, sizeof label.text, "slot %zu", index);
    return label;
}

void rdmai_explain_slot(const struct slots *slots, struct job *job, rdma_slot_t slot)
{
    if (generation_of(slot) == 0)
        rdmai_set_cause(job, "%#" PRIx64 " is not a slot", slot);
    else if (tag_of(slot) != slots->tag)
        rdmai_set_cause(job, "slot %#" PRIx64 " is not one of this context's", slot);
    else if (region_of(&slots->local, slot))
        rdmai_set_cause(job, "local %s cannot name remote memory; register it globally",
                        rdmai_label(region_of(&slots->local, slot)).text);
    else
        rdmai_set_cause(job, "slot %zu is stale: its region has been released", slot_index(slot));
}

rdma_status_t rdmai_out_of_range(struct job *job, const struct reach *reach, size_t offset,
                                 const struct region *region, size_t limit)
{
    const char *whose = job->cause;
    const struct label slot = rdmai_label(region);
    const bool whole = region->elem_size > 0 && offset % region->elem_size == 0 &&
                       reach->below % region->elem_size == 0 &&
                       reach->above % region->elem_size == 0;
    const size_t unit = whole ? region->elem_size : 1;
    const char *units = whole ? "elements" : "bytes";
    const char *position = whole ? "index" : "offset";
    if (reach->below > offset)
        return FAIL(job, RDMA_ERR_RANGE,
                    "blocks down to %zu %s before %s %zu pass the start of %s (%s)",
                    reach->below / unit, units, position, offset / unit, whose, slot.text);
    return FAIL(job, RDMA_ERR_RANGE, "%s%zu %s at %s %zu pass the end of %s (%zu %s, %s)",
                reach->above == reach->total ? "" : "blocks that span ", reach->above / unit, units,
                position, offset / unit, whose, limit / unit, units, slot.text);
}
