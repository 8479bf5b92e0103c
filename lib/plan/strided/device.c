/* A grid or box plan on a device. Its copies become a table of boxes for the kernel. Where that
 * does not load, they become the driver's copies to and from a mirror on the host. */
#include "plan/device.h"
#include "plan/strided/reverse.h"

#include <stdlib.h>

/* Arrays are taken in groups of this many, each of which has its own launches. */
#define ARRAYS_PER_LAUNCH (KERNEL_BUFFERS - GRID_ARRAYS)

_Static_assert(ARRAYS_PER_LAUNCH <= 64, "one value has a bit for each array");

enum launch_stage { STAGE_UNPACK, STAGE_PACK, STAGE_ACCUMULATE, STAGE_PACK_TARGETS, STAGE_COUNT };

struct strided_launch {
    enum launch_stage stage;
    size_t group;
    size_t first; /* the offset of its boxes in the tables */
    size_t count;
    uint64_t items;
};

/* The copies of each stage, and the side of them that it takes. Wrapped boxes take the place of
 * LIST_EDGES, and intakes are what is accumulated. */
static const struct {
    enum piece_side side;
    unsigned nlists;
    enum copy_list lists[4];
} stages[STAGE_COUNT] = {
    [STAGE_UNPACK] = {SIDE_TARGET, 3, {LIST_RECEIVED, LIST_LOCAL, LIST_FACES}},
    [STAGE_PACK] = {SIDE_SOURCE, 3, {LIST_SENT, LIST_LOCAL, LIST_FACES}},
    [STAGE_PACK_TARGETS] = {
        SIDE_TARGET, 4, {LIST_RECEIVED, LIST_REVERSE_ONLY, LIST_LOCAL, LIST_REVERSE_LOCAL}}};

static enum launch_stage stage_of(const struct strided_plan *plan, bool packing)
{
    if (runs_in_reverse(plan))
        return packing ? STAGE_PACK_TARGETS : STAGE_ACCUMULATE;
    return packing ? STAGE_PACK : STAGE_UNPACK;
}

/* ---- The kernel's tables ---- */

/* Boxes of one group and turn share a launch. */
struct listed_box {
    size_t group, turn;
    struct kernel_box box;
};

struct box_lister {
    struct strided_plan *plan;
    struct buffer boxes; /* those of one stage */
    struct buffer tables;
};

/* The most units that a block of an exact box has, wherever it lies on either side. */
static uint64_t units_per_block(const struct kernel_box *box)
{
    uint64_t all = box->offset | box->packed_offset;
    for (size_t d = 0; d < box->layout.levels; d++)
        all |= (uint64_t)(box->layout.level[d].stride | box->packed_layout.level[d].stride);
    return count_units(WIDEST_UNIT - UNIT_DIVIDING(all), box->layout.block);
}

static rdma_status_t add_box(struct box_lister *lister, int array, size_t turn,
                             struct kernel_box *box)
{
    box->array = (uint32_t)array % ARRAYS_PER_LAUNCH;
    const struct listed_box listed = {(size_t)array / ARRAYS_PER_LAUNCH, turn, *box};
    return buffer_append(&lister->boxes, &listed, sizeof listed)
               ? RDMA_SUCCESS
               : no_memory_for_tables(&lister->plan->halo);
}

/* `box` has its layouts and offsets. */
static rdma_status_t add_moved_box(struct box_lister *lister, int array, int pid,
                                   struct kernel_box box)
{
    box.endpoint = (uint32_t)rdmai_channel_find(&lister->plan->halo.channel, pid);
    box.precision = lister->plan->arrays[array].precision;
    box.block_items =
        is_exact(&box.precision) ? units_per_block(&box) : box.layout.block / box.precision.size;
    return add_box(lister, array, 0, &box);
}

static rdma_status_t add_copies(struct box_lister *lister, enum copy_list list,
                                enum piece_side side)
{
    BUFFER_EACH (&lister->plan->lists[list], const struct copy, copy) {
        for (int i = 0; i < copy->npieces; i++)
            TRY(add_moved_box(lister, copy->array[side], copy->pieces[i].pid,
                              (struct kernel_box){.offset = copy->pieces[i].offset[side],
                                                  .packed_offset = copy->pieces[i].packed,
                                                  .layout = copy->layout[side],
                                                  .packed_layout = copy->packed}));
    }
    return RDMA_SUCCESS;
}

/* Each digit of `part` in base 3 picks an axis's own cells, its low ghosts or its high ghosts. */
static rdma_status_t add_part(struct box_lister *lister, const struct wrapped_box *wrapped,
                              size_t part)
{
    size_t packed_stride = wrapped->axes[0].stride;
    struct kernel_box box = {.offset = wrapped->offset,
                             .packed_offset = wrapped->packed,
                             .layout.block = packed_stride,
                             .packed_layout.block = packed_stride};
    for (int i = 0; i < wrapped->naxes; i++) {
        const struct wrapped_axis *axis = &wrapped->axes[i];
        const size_t count = part % 3 == 0 ? axis->count : part % 3 == 1 ? axis->lo : axis->hi;
        if (count == 0)
            return RDMA_SUCCESS;
        if (part % 3 == 1) {
            box.offset -= axis->lo * axis->stride;
            box.packed_offset += (axis->count - axis->lo) * packed_stride;
        } else if (part % 3 == 2) {
            box.offset += axis->count * axis->stride;
        }
        rdmai_layout_append_both(&box.layout, (struct level){count, (int64_t)axis->stride},
                                 &box.packed_layout, (struct level){count, (int64_t)packed_stride});
        packed_stride *= axis->count;
        part /= 3;
    }
    return add_moved_box(lister, wrapped->array, wrapped->pid, box);
}

static rdma_status_t add_wrapped_boxes(struct box_lister *lister)
{
    BUFFER_EACH (&lister->plan->wrapped_boxes, const struct wrapped_box, wrapped) {
        size_t parts = 1;
        for (int axis = 0; axis < wrapped->naxes; axis++)
            parts *= 3;
        for (size_t part = 1; part < parts; part++)
            TRY(add_part(lister, wrapped, part));
    }
    return RDMA_SUCCESS;
}

/* Whether a cell may have more than one copy. Without the memory to find out, it may. */
static bool may_repeat_sources(const struct strided_plan *plan)
{
    struct buffer footprints = {0};
    struct cell_map repeats = {0};
    bool found = false;
    BUFFER_EACH (&plan->reverse.intakes, const struct intake, intake)
        found = found || !rdmai_footprints_add(&footprints, intake->piece, SIDE_SOURCE);
    for (struct cluster cluster = {0}; !found && rdmai_next_cluster(plan, &footprints, &cluster);)
        found = rdmai_find_repeats(&cluster, &repeats);
    free(repeats.bits);
    rdmai_buffer_free(&footprints);
    return found;
}

/* One message reaches each cell once at most. If several can reach the same, they take turns. */
static rdma_status_t add_intakes(struct box_lister *lister)
{
    const bool in_turns = may_repeat_sources(lister->plan);
    BUFFER_EACH (&lister->plan->reverse.intakes, const struct intake, intake) {
        const struct piece_end *source = &intake->piece->source;
        const struct strided_array *array = &lister->plan->arrays[source->array];
        const size_t size = type_size(array->type);
        struct kernel_box box = {.block_items = source->layout.block / size,
                                 .offset = source->offset,
                                 .packed_offset = intake->piece->packed,
                                 .endpoint = (uint32_t)intake->endpoint,
                                 .precision = {.size = size, .packed_size = size},
                                 .layout = source->layout,
                                 .mask = intake->mask,
                                 .cell_items = array->cell_size / size,
                                 .kind = rdmai_number_kind(array->type)};
        layout_packed(&box.layout, box.layout.block, &box.packed_layout);
        if (intake->wanted > 0)
            TRY(add_box(lister, source->array, in_turns ? intake->endpoint : 0, &box));
    }
    return RDMA_SUCCESS;
}

static int by_launch(const void *first, const void *second)
{
    const struct listed_box *a = first, *b = second;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->turn > b->turn) - (a->turn < b->turn);
}

/* Moves the stage's boxes to the tables. */
static rdma_status_t add_launches(struct box_lister *lister, enum launch_stage stage)
{
    struct strided_plan *plan = lister->plan;
    struct listed_box *boxes = BUFFER_ITEMS(&lister->boxes, struct listed_box);
    const size_t count = BUFFER_COUNT(&lister->boxes, struct listed_box);
    if (!buffer_reserve(&lister->tables, count * sizeof(struct kernel_box)))
        return no_memory_for_tables(&plan->halo);
    if (count > 0)
        qsort(boxes, count, sizeof *boxes, by_launch);
    struct strided_launch *launch = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!launch || by_launch(&boxes[i - 1], &boxes[i]) != 0) {
            if (!buffer_reserve(&plan->launches, sizeof *launch))
                return no_memory_for_tables(&plan->halo);
            launch = BUFFER_PUSH(&plan->launches, struct strided_launch);
            *launch = (struct strided_launch){stage, boxes[i].group, lister->tables.used, 0, 0};
        }
        struct kernel_box *box = BUFFER_PUSH(&lister->tables, struct kernel_box);
        *box = boxes[i].box;
        box->first = launch->items;
        struct layout items = box->layout;
        items.block = box->block_items;
        launch->items += layout_total(&items);
        launch->count++;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t add_stage(struct box_lister *lister, enum launch_stage stage)
{
    buffer_clear(&lister->boxes);
    for (size_t i = 0; i < stages[stage].nlists; i++)
        TRY(add_copies(lister, stages[stage].lists[i], stages[stage].side));
    if (stage == STAGE_UNPACK)
        TRY(add_wrapped_boxes(lister));
    if (stage == STAGE_ACCUMULATE)
        TRY(add_intakes(lister));
    return add_launches(lister, stage);
}

/* The tables are the masks, the slots, the folds and the boxes, in that order. */
static rdma_status_t make_tables(struct box_lister *lister)
{
    struct strided_plan *plan = lister->plan;
    const struct buffer *parts[] = {&plan->reverse.masks, &plan->reverse.slots,
                                    &plan->reverse.folds};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!buffer_append(&lister->tables, parts[i]->bytes, parts[i]->used))
            return no_memory_for_tables(&plan->halo);
    }
    buffer_clear(&plan->launches);
    const enum launch_stage last = plan->reverse.ready ? STAGE_PACK_TARGETS : STAGE_PACK;
    for (enum launch_stage stage = 0; stage <= last; stage++)
        TRY(add_stage(lister, stage));
    rdmai_device_free(plan->halo.device.tables);
    plan->halo.device.tables = NULL;
    return rdmai_halo_upload_tables(&plan->halo, &lister->tables, lister->tables.used);
}

rdma_status_t rdmai_strided_prepare(rdma_halo_t *halo)
{
    struct strided_plan *plan = (struct strided_plan *)halo;
    bool computes = plan->reverse.ready;
    for (size_t i = 0; i < halo->narrays; i++)
        computes |= !is_exact(&plan->arrays[i].precision);

    /* On a device without doubles, halo_boxes can only copy, and halo_slots is missing. */
    if (computes) {
        rdmai_halo_find_kernel(halo, "halo_slots");
        plan->fold_kernel = halo->device.kernel;
    }
    if (!halo->device.mirrored)
        rdmai_halo_find_kernel(halo, "halo_boxes");
    if (halo->device.mirrored)
        return RDMA_SUCCESS;
    struct box_lister lister = {.plan = plan};
    const rdma_status_t status = make_tables(&lister);
    rdmai_buffer_free(&lister.boxes);
    rdmai_buffer_free(&lister.tables);
    return status;
}

/* ---- Launches ---- */

static rdma_status_t launch_boxes(rdma_halo_t *halo, const struct strided_launch *launch,
                                  bool packing)
{
    const size_t first = launch->group * ARRAYS_PER_LAUNCH;
    const size_t narrays = min_size(halo->narrays - first, ARRAYS_PER_LAUNCH);
    struct kernel_call call = {.threads = launch->items,
                               .value = {[GRID_ITEMS] = launch->items,
                                         [GRID_FIRST] = launch->first,
                                         [GRID_BOXES] = launch->count,
                                         [GRID_ROW] = device_table_row(&halo->channel, packing),
                                         [GRID_OP] = halo->op,
                                         [GRID_PACKING] = packing},
                               .buffers = GRID_ARRAYS + narrays,
                               .buffer = {[GRID_TABLE] = halo->device.tables,
                                          [GRID_CHANNEL] = halo->channel.device_buffers->block}};
    for (size_t i = 0; i < narrays; i++) {
        call.buffer[GRID_ARRAYS + i] = halo->arrays[first + i].device;
        call.value[GRID_PRESENT] |= (uint64_t)(call.buffer[GRID_ARRAYS + i] != NULL) << i;
    }
    return call.value[GRID_PRESENT]
               ? rdmai_kernel_launch(&halo->ctx->job, halo_stream(halo), halo->device.kernel, &call)
               : RDMA_SUCCESS;
}

/* The logarithm of the threads for each fold: one for each unit of the largest cell, up to 256. */
static unsigned fold_lanes(const struct strided_plan *plan)
{
    unsigned shift = 0;
    for (size_t i = 0; i < plan->halo.narrays; i++) {
        const size_t size = plan->arrays[i].cell_size;
        while (shift < 8 && UNIT_DIVIDING(size) << shift < size)
            shift++;
    }
    return shift;
}

/* If some arrays are on the host, the host folds, once it has all copies in its outboxes. */
static rdma_status_t launch_folds(struct strided_plan *plan)
{
    rdma_halo_t *halo = &plan->halo;
    const struct reverse_tables *tables = &plan->reverse;
    const size_t count = BUFFER_COUNT(&tables->folds, struct slot_fold);
    if (count == 0 || halo->channel.device_buffers->on_host)
        return RDMA_SUCCESS;
    const unsigned lanes = fold_lanes(plan);
    const struct kernel_call call = {
        .threads = count << lanes,
        .value = {[GRID_ITEMS] = count,
                  [GRID_LANES] = lanes,
                  [GRID_FIRST] = tables->masks.used + tables->slots.used,
                  [GRID_SLOTS] = tables->masks.used,
                  [GRID_ROW] = device_table_row(&halo->channel, true),
                  [GRID_OP] = halo->op},
        .buffers = GRID_ARRAYS,
        .buffer = {[GRID_TABLE] = halo->device.tables,
                   [GRID_CHANNEL] = halo->channel.device_buffers->block}};
    return rdmai_kernel_launch(&halo->ctx->job, halo_stream(halo), plan->fold_kernel, &call);
}

rdma_status_t rdmai_strided_launch(rdma_halo_t *halo, bool packing)
{
    struct strided_plan *plan = (struct strided_plan *)halo;
    const enum launch_stage stage = stage_of(plan, packing);
    BUFFER_EACH (&plan->launches, const struct strided_launch, launch) {
        if (launch->stage == stage)
            TRY(launch_boxes(halo, launch, packing));
    }
    return stage == STAGE_PACK_TARGETS ? launch_folds(plan) : RDMA_SUCCESS;
}

/* ---- Mirrors ---- */

/* The driver copies the innermost level in one call, unless its blocks overlap. */
static rdma_status_t mirror_cells(rdma_halo_t *halo, struct piece_end cells, bool to_host)
{
    const struct halo_array *array = &halo->arrays[cells.array];
    if (!array->device)
        return RDMA_SUCCESS;
    cells = rdmai_in_memory_order(cells);
    const struct layout *layout = &cells.layout;
    const struct level rows = layout_level(layout, 0);
    const bool in_rows = (size_t)rows.stride >= layout->block;
    char *to = (to_host ? array->host : array->device) + cells.offset;
    const char *from = (to_host ? array->device : array->host) + cells.offset;
    struct block_walk walk = {0};
    do {
        TRY(rdmai_device_copy_rows(&halo->ctx->job, halo_stream(halo), to + walk.offset,
                                   from + walk.offset, layout->block, in_rows ? rows.count : 1,
                                   in_rows ? (size_t)rows.stride : layout->block));
    } while (next_block(layout, in_rows, &walk));
    return RDMA_SUCCESS;
}

static rdma_status_t mirror_list(struct strided_plan *plan, enum copy_list list,
                                 enum piece_side side, bool to_host)
{
    BUFFER_EACH (&plan->lists[list], const struct copy, copy) {
        for (int i = 0; i < copy->npieces; i++)
            TRY(mirror_cells(&plan->halo,
                             (struct piece_end){.array = copy->array[side],
                                                .offset = copy->pieces[i].offset[side],
                                                .layout = copy->layout[side]},
                             to_host));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_strided_mirror(rdma_halo_t *halo, enum mirror_point point)
{
    struct strided_plan *plan = (struct strided_plan *)halo;
    const enum launch_stage stage = stage_of(plan, point == MIRROR_BEFORE_PACK);
    const bool to_host = point != MIRROR_AFTER_UNPACK;
    if (stage == STAGE_ACCUMULATE) {
        BUFFER_EACH (&plan->reverse.intakes, const struct intake, intake) {
            if (intake->wanted > 0)
                TRY(mirror_cells(halo, intake->piece->source, to_host));
        }
    } else if (point != MIRROR_BEFORE_UNPACK) {
        for (size_t i = 0; i < stages[stage].nlists; i++)
            TRY(mirror_list(plan, stages[stage].lists[i], stages[stage].side, to_host));
        if (stage == STAGE_UNPACK)
            TRY(mirror_list(plan, LIST_EDGES, SIDE_TARGET, false));
    }
    return RDMA_SUCCESS;
}
