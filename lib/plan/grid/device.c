/* A grid plan on a device: its copies as the kernel's boxes, or as the driver's copies. */
#include "plan/device.h"
#include "layout/grid_kernel.h"
#include "plan/grid/grid.h"

#include <stdlib.h>

#define FIELDS_PER_LAUNCH (KERNEL_BUFFERS - GRID_ARRAYS)

_Static_assert(BOX_LEVELS == RDMA_MAX_DIMS + 1, "a box has a level for each of a shape's");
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

/* A side of `enum list` that the device works on. The edges are unpacked from the arrivals. */
static const enum list lists_by_packing[2][3] = {{LIST_UNPACKS, LIST_LOCALS, LIST_FACES},
                                                 {LIST_PACKS, LIST_LOCALS, LIST_FACES}};

static size_t count_groups(const struct grid_plan *plan)
{
    return ((size_t)plan->nfields + FIELDS_PER_LAUNCH - 1) / FIELDS_PER_LAUNCH;
}

static void add_level(struct kernel_box *box, struct box_level level)
{
    struct box_level *last = &box->level[box->levels - 1];
    if (level.count == 1)
        return;
    if (last->count == 1)
        *last = level;
    else if (level.stride == last->stride * last->count &&
             level.packed_stride == last->packed_stride * last->count)
        last->count *= level.count;
    else
        box->level[box->levels++] = level;
}

/* A box of `cells` adjacent cells. Only a cell with a scale of its own needs a single thread. */
static struct kernel_box start_box(const struct wire *wire, size_t cells)
{
    struct kernel_box box = {.levels = 1};
    if (wire->kind == RDMA_WIRE_EXACT) {
        box.size = box.packed_size = unit_for(cells * wire->cell_size);
    } else {
        box.number_size = wire->doubles ? sizeof(double) : sizeof(float);
        box.code_size = (uint32_t)wire_code_size(wire);
        box.scale = bits_of_double(wire->scale);
        box.numbers = wire_has_own_scale(wire) ? wire->numbers : 1;
        box.size = box.numbers * box.number_size;
        box.packed_size = wire_has_own_scale(wire) ? wire->packed_size : box.code_size;
    }
    box.level[0] =
        (struct box_level){cells * wire->cell_size / box.size, box.size, box.packed_size};
    return box;
}

/* Narrows the units of bytes to what the box's rows are aligned to, as wider ones would be moved
 * byte by byte. */
static void fit_units(struct kernel_box *box)
{
    uint64_t all = box->size | box->offset | box->packed;
    for (size_t k = 0; k < box->levels; k++)
        all |= box->level[k].stride | box->level[k].packed_stride;
    const uint64_t unit = unit_for(all);
    const bool adjacent = box->level[0].stride == box->size;
    if (box->numbers > 0 || unit == box->size || !adjacent)
        return;
    box->level[0] = (struct box_level){box->level[0].count * (box->size / unit), unit, unit};
    box->size = box->packed_size = unit;
}

static rdma_status_t add_box(struct box_lister *lister, int field, int pid, struct kernel_box box)
{
    if ((size_t)field / FIELDS_PER_LAUNCH != lister->group)
        return RDMA_SUCCESS;
    if (!buffer_reserve(&lister->boxes, sizeof box))
        return no_memory_for_tables(&lister->plan->halo);
    fit_units(&box);
    uint64_t items = 1;
    for (size_t k = 0; k < box.levels; k++)
        items *= box.level[k].count;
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
    const struct shape *shape = &copy->shape;
    struct kernel_box box = start_box(&lister->plan->fields[copy->field].wire, shape->row);
    for (size_t k = 0; k < shape->levels; k++)
        add_level(&box,
                  (struct box_level){shape->count[k], shape->stride[k], shape->packed_stride[k]});
    for (int twin = 0; twin <= copy->twins; twin++) {
        box.offset = packing ? copy->boxes[twin].source : copy->boxes[twin].ghost;
        box.packed = copy->boxes[twin].packed;
        TRY(add_box(lister, copy->field, copy->boxes[twin].pid, box));
    }
    return RDMA_SUCCESS;
}

/* Each digit of `part` in base 3 picks an axis's own cells, its low ghosts or its high ones. */
static rdma_status_t add_part(struct box_lister *lister, const struct arrival *arrival, size_t part)
{
    const struct wire *wire = &lister->plan->fields[arrival->field].wire;
    struct kernel_box box = start_box(wire, 1);
    size_t packed_stride = wire->packed_size;
    box.offset = arrival->box.ghost;
    box.packed = arrival->box.packed;
    for (const struct axis *axis = arrival->axes; axis < arrival->axes + arrival->naxes; axis++) {
        const size_t counts[] = {axis->count, axis->lo, axis->hi};
        if (counts[part % 3] == 0)
            return RDMA_SUCCESS;
        if (part % 3 == 1) {
            box.offset -= axis->lo * axis->stride;
            box.packed += (axis->count - axis->lo) * packed_stride;
        } else if (part % 3 == 2) {
            box.offset += axis->count * axis->stride;
        }
        add_level(&box, (struct box_level){counts[part % 3], axis->stride, packed_stride});
        packed_stride *= axis->count;
        part /= 3;
    }
    return add_box(lister, arrival->field, arrival->box.pid, box);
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
    for (size_t i = 0; !packing && i < BUFFER_COUNT(&plan->arrivals, struct arrival); i++) {
        const struct arrival *arrival = &BUFFER_ITEMS(&plan->arrivals, struct arrival)[i];
        size_t parts = 1;
        for (int axis = 0; axis < arrival->naxes; axis++)
            parts *= 3;
        for (size_t part = 1; part < parts; part++)
            TRY(add_part(lister, arrival, part));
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

static rdma_status_t prepare(rdma_halo_t *halo)
{
    struct box_lister lister = {.plan = (struct grid_plan *)halo};
    bool converts = false;
    for (int field = 0; field < lister.plan->nfields; field++)
        converts |= lister.plan->fields[field].wire.kind != RDMA_WIRE_EXACT;
    if (converts) /* a device that lacks doubles lacks that kernel, and this one's conversions */
        rdmai_halo_find_kernel(halo, "halo_fold");
    if (!halo->device->mirrored)
        rdmai_halo_find_kernel(halo, "halo_boxes");
    if (halo->device->mirrored)
        return RDMA_SUCCESS;
    const rdma_status_t status = list_launches(&lister);
    rdmai_buffer_free(&lister.boxes);
    return status;
}

static rdma_status_t launch(rdma_halo_t *halo, bool packing)
{
    const struct grid_plan *plan = (struct grid_plan *)halo;
    const struct device_buffers *buffers = halo->channel.device_buffers;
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
                           halo->device->tables + boxes->first * sizeof(struct kernel_box),
                       [GRID_BLOCK] = buffers->block}};
        for (size_t i = 0; i < narrays; i++) {
            call.buffer[GRID_ARRAYS + i] = device_array(halo, first + i)->address;
            call.value[GRID_PRESENT] |= (uint64_t)(call.buffer[GRID_ARRAYS + i] != NULL) << i;
        }
        if (boxes->items > 0 && call.value[GRID_PRESENT])
            TRY(rdmai_kernel_launch(&halo->ctx->job, buffers->stream, halo->device->kernel, &call));
    }
    return RDMA_SUCCESS;
}

/* One copy of the driver's for each plane of the shape. */
static rdma_status_t mirror_box(rdma_halo_t *halo, const struct shape *shape, size_t cell_size,
                                char *to, const char *from)
{
    const size_t size = shape->row * cell_size;
    size_t planes = 1;
    for (size_t k = 1; k < shape->levels; k++)
        planes *= shape->count[k];
    for (size_t plane = 0; plane < planes; plane++) {
        size_t at = 0;
        for (size_t k = 1, rest = plane; k < shape->levels; rest /= shape->count[k++])
            at += rest % shape->count[k] * shape->stride[k];
        TRY(rdmai_device_copy_rows(&halo->ctx->job, halo->channel.device_buffers->stream, to + at,
                                   from + at, size, shape->count[0],
                                   max_size(shape->stride[0], size)));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t mirror_list(struct grid_plan *plan, enum list list, bool packing)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[list], struct copy); i++) {
        const struct copy *copy = &BUFFER_ITEMS(&plan->lists[list], struct copy)[i];
        const struct device_array *array = device_array(&plan->halo, (size_t)copy->field);
        for (int twin = 0; array->address && twin <= copy->twins; twin++) {
            const size_t at = packing ? copy->boxes[twin].source : copy->boxes[twin].ghost;
            TRY(mirror_box(&plan->halo, &copy->shape, plan->fields[copy->field].wire.cell_size,
                           (packing ? array->mirror : array->address) + at,
                           (packing ? array->address : array->mirror) + at));
        }
    }
    return RDMA_SUCCESS;
}

static rdma_status_t mirror(rdma_halo_t *halo, enum mirror_phase phase)
{
    struct grid_plan *plan = (struct grid_plan *)halo;
    const bool packing = phase == MIRROR_BEFORE_PACK;
    if (phase == MIRROR_BEFORE_UNPACK)
        return RDMA_SUCCESS;
    for (size_t i = 0; i < COUNT_OF(lists_by_packing[0]); i++)
        TRY(mirror_list(plan, lists_by_packing[packing][i], packing));
    return packing ? RDMA_SUCCESS : mirror_list(plan, LIST_EDGES, false);
}

static size_t count(const rdma_halo_t *halo)
{
    return (size_t)((const struct grid_plan *)halo)->nfields;
}

static const void *array(const rdma_halo_t *halo, size_t index, size_t *size)
{
    const struct grid_field *field = &((const struct grid_plan *)halo)->fields[index];
    *size = field->used ? field->size : 0;
    return field->data;
}

static void redirect(rdma_halo_t *halo, size_t index, char *host)
{
    ((struct grid_plan *)halo)->fields[index].data = host;
}

const struct device_kind rdmai_grid_on_device = {.noun = "field",
                                                 .count = count,
                                                 .array = array,
                                                 .prepare = prepare,
                                                 .redirect = redirect,
                                                 .mirror = mirror,
                                                 .launch = launch};
