/* A grid plan on a device. Its copies become a table of boxes for the kernel. Where that does not
 * load, they become the driver's copies to and from a mirror on the host. */
#include "plan/device.h"
#include "layout/grid_kernel.h"
#include "plan/grid/grid.h"

#include <stdlib.h>

#define FIELDS_PER_LAUNCH (KERNEL_BUFFERS - GRID_ARRAYS)

_Static_assert(FIELDS_PER_LAUNCH <= 64, "one value has a bit for each array");

struct grid_launch {
    size_t first, count; /* of its boxes in the table */
    uint64_t items;
};

/* Adds boxes to the launch that is last in the table. */
struct box_lister {
    struct grid_plan *plan;
    struct buffer boxes;
    struct grid_launch *launch;
    size_t group;
};

/* The lists that the device unpacks, and those that it packs. The wrapped boxes take the place of
 * LIST_EDGES. */
static const enum list lists_by_packing[2][3] = {{LIST_UNPACKS, LIST_LOCALS, LIST_FACES},
                                                 {LIST_PACKS, LIST_LOCALS, LIST_FACES}};

static size_t count_groups(const struct grid_plan *plan)
{
    return ((size_t)plan->nfields + FIELDS_PER_LAUNCH - 1) / FIELDS_PER_LAUNCH;
}

/* Where nothing is converted, an item is the widest unit to which all blocks are aligned. A wider
 * one would be moved byte by byte. */
static void choose_items(struct kernel_box *box)
{
    uint64_t all = box->layout.block | box->offset | box->packed_offset;
    for (size_t d = 0; d < box->layout.levels; d++)
        all |= (uint64_t)(box->layout.level[d].stride | box->packed_layout.level[d].stride);
    if (is_exact(&box->precision))
        box->precision.size = box->precision.packed_size = UNIT_DIVIDING(all);
    box->block_items = box->layout.block / box->precision.size;
}

/* `box` has its layouts and offsets. */
static rdma_status_t add_box(struct box_lister *lister, int field, int pid, struct kernel_box box)
{
    if ((size_t)field / FIELDS_PER_LAUNCH != lister->group)
        return RDMA_SUCCESS;
    if (!buffer_reserve(&lister->boxes, sizeof box))
        return no_memory_for_tables(&lister->plan->halo);
    box.precision = lister->plan->fields[field].precision;
    choose_items(&box);
    uint64_t items = box.block_items;
    for (size_t d = 0; d < box.layout.levels; d++)
        items *= box.layout.level[d].count;
    box.first = lister->launch->items;
    box.array = (uint32_t)field % FIELDS_PER_LAUNCH;
    box.endpoint = (uint32_t)rdmai_channel_find(&lister->plan->halo.channel, pid);
    *BUFFER_PUSH(&lister->boxes, struct kernel_box) = box;
    lister->launch->items += items;
    lister->launch->count++;
    return RDMA_SUCCESS;
}

static rdma_status_t add_copy(struct box_lister *lister, const struct copy *copy, bool packing)
{
    for (const struct box *box = copy->boxes; box < copy->boxes + copy->nboxes; box++)
        TRY(add_box(lister, copy->field, box->pid,
                    (struct kernel_box){.offset = packing ? box->source : box->ghost,
                                        .packed_offset = box->packed,
                                        .layout = copy->layouts.array,
                                        .packed_layout = copy->layouts.packed}));
    return RDMA_SUCCESS;
}

/* Each digit of `part` in base 3 picks an axis's own cells, its low ghosts or its high ghosts. */
static rdma_status_t add_part(struct box_lister *lister, const struct wrapped_box *wrapped,
                              size_t part)
{
    size_t packed_stride = wrapped->axes[0].stride;
    struct kernel_box box = {.offset = wrapped->box.ghost,
                             .packed_offset = wrapped->box.packed,
                             .layout.block = packed_stride,
                             .packed_layout.block = packed_stride};
    for (const struct axis *axis = wrapped->axes; axis < wrapped->axes + wrapped->naxes; axis++) {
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
    return add_box(lister, wrapped->field, wrapped->box.pid, box);
}

static rdma_status_t list_launch(struct box_lister *lister, bool packing)
{
    const struct grid_plan *plan = lister->plan;
    *lister->launch =
        (struct grid_launch){.first = BUFFER_COUNT(&lister->boxes, struct kernel_box)};
    for (size_t i = 0; i < COUNT_OF(lists_by_packing[0]); i++) {
        const struct buffer *copies = &plan->lists[lists_by_packing[packing][i]];
        for (size_t k = 0; k < BUFFER_COUNT(copies, struct copy); k++)
            TRY(add_copy(lister, &BUFFER_ITEMS(copies, struct copy)[k], packing));
    }
    for (size_t i = 0; !packing && i < BUFFER_COUNT(&plan->wrapped_boxes, struct wrapped_box);
         i++) {
        const struct wrapped_box *wrapped =
            &BUFFER_ITEMS(&plan->wrapped_boxes, struct wrapped_box)[i];
        size_t parts = 1;
        for (int axis = 0; axis < wrapped->naxes; axis++)
            parts *= 3;
        for (size_t part = 1; part < parts; part++)
            TRY(add_part(lister, wrapped, part));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t list_launches(struct box_lister *lister)
{
    struct grid_plan *plan = lister->plan;
    if (!plan->launches)
        plan->launches = calloc(2 * count_groups(plan), sizeof *plan->launches);
    if (!plan->launches)
        return no_memory_for_tables(&plan->halo);
    for (size_t i = 0; i < 2 * count_groups(plan); i++) {
        lister->launch = &plan->launches[i];
        lister->group = i / 2;
        TRY(list_launch(lister, i % 2));
    }
    return rdmai_halo_upload_tables(&plan->halo, &lister->boxes, lister->boxes.used);
}

rdma_status_t rdmai_grid_prepare(rdma_halo_t *halo)
{
    struct box_lister lister = {.plan = (struct grid_plan *)halo};
    bool converts = false;
    for (int field = 0; field < lister.plan->nfields; field++)
        converts |= !is_exact(&lister.plan->fields[field].precision);

    /* On a device without doubles, halo_boxes cannot convert, and halo_fold is missing. */
    if (converts)
        rdmai_halo_find_kernel(halo, "halo_fold");
    if (!halo->device.mirrored)
        rdmai_halo_find_kernel(halo, "halo_boxes");
    if (halo->device.mirrored)
        return RDMA_SUCCESS;
    const rdma_status_t status = list_launches(&lister);
    rdmai_buffer_free(&lister.boxes);
    return status;
}

rdma_status_t rdmai_grid_launch(rdma_halo_t *halo, bool packing)
{
    const struct grid_plan *plan = (struct grid_plan *)halo;
    for (size_t group = 0; group < count_groups(plan); group++) {
        const struct grid_launch *boxes = &plan->launches[2 * group + packing];
        const size_t first = group * FIELDS_PER_LAUNCH;
        const size_t narrays = min_size((size_t)plan->nfields - first, FIELDS_PER_LAUNCH);
        struct kernel_call call = {
            .threads = boxes->items,
            .value = {[GRID_ITEMS] = boxes->items,
                      [GRID_BOXES] = boxes->count,
                      [GRID_ROW] = device_table_row(&halo->channel, packing),
                      [GRID_PACKING] = packing},
            .buffers = GRID_ARRAYS + narrays,
            .buffer = {[GRID_TABLE] =
                           halo->device.tables + boxes->first * sizeof(struct kernel_box),
                       [GRID_CHANNEL] = halo->channel.device_buffers->block}};
        for (size_t i = 0; i < narrays; i++) {
            call.buffer[GRID_ARRAYS + i] = halo->arrays[first + i].device;
            call.value[GRID_PRESENT] |= (uint64_t)(call.buffer[GRID_ARRAYS + i] != NULL) << i;
        }
        if (boxes->items > 0 && call.value[GRID_PRESENT])
            TRY(rdmai_kernel_launch(&halo->ctx->job, halo_stream(halo), halo->device.kernel,
                                    &call));
    }
    return RDMA_SUCCESS;
}

/* The driver copies the innermost level in one call. */
static rdma_status_t mirror_box(rdma_halo_t *halo, const struct layout *layout, char *to,
                                const char *from)
{
    const struct level rows = layout_level(layout, 0);
    struct block_walk walk = {0};
    do {
        TRY(rdmai_device_copy_rows(&halo->ctx->job, halo_stream(halo), to + walk.offset,
                                   from + walk.offset, layout->block, rows.count,
                                   max_size((size_t)rows.stride, layout->block)));
    } while (next_block(layout, 1, &walk));
    return RDMA_SUCCESS;
}

static rdma_status_t mirror_list(struct grid_plan *plan, enum list list, bool packing)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[list], struct copy); i++) {
        const struct copy *copy = &BUFFER_ITEMS(&plan->lists[list], struct copy)[i];
        const struct halo_array *array = &plan->halo.arrays[copy->field];
        for (int k = 0; array->device && k < copy->nboxes; k++) {
            const size_t at = packing ? copy->boxes[k].source : copy->boxes[k].ghost;
            TRY(mirror_box(&plan->halo, &copy->layouts.array,
                           (packing ? array->host : array->device) + at,
                           (packing ? array->device : array->host) + at));
        }
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_grid_mirror(rdma_halo_t *halo, enum mirror_point point)
{
    struct grid_plan *plan = (struct grid_plan *)halo;
    const bool packing = point == MIRROR_BEFORE_PACK;
    if (point == MIRROR_BEFORE_UNPACK)
        return RDMA_SUCCESS;
    for (size_t i = 0; i < COUNT_OF(lists_by_packing[0]); i++)
        TRY(mirror_list(plan, lists_by_packing[packing][i], packing));
    return packing ? RDMA_SUCCESS : mirror_list(plan, LIST_EDGES, false);
}
