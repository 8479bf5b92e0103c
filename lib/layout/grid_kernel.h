/* The kernels that pack, unpack or accumulate many strided boxes in one launch. */
#ifndef RDMAI_LAYOUT_GRID_KERNEL_H
#define RDMAI_LAYOUT_GRID_KERNEL_H

#include "layout/description.h"
#include "layout/precision_kernel.h"
#include "layout/reduce_kernel.h"

#define NO_MASK (~(uint64_t)0)

/* One thread moves one item. Where nothing is converted, an item is a unit of a block, and the last
 * one may be empty. Where boxes are accumulated, it is one number. */
struct kernel_box {
    uint64_t first;       /* the number of items in the launch's earlier boxes */
    uint64_t block_items; /* the number in one block */
    uint64_t offset, packed_offset;
    uint32_t array; /* counted from GRID_ARRAYS */
    uint32_t endpoint;
    struct precision precision;
    struct layout layout, packed_layout;

    /* These serve accumulation. */
    uint64_t mask; /* NO_MASK, or the first word in GRID_TABLE of a bit for each cell to skip */
    uint64_t cell_items;
    uint64_t kind; /* of number */
};

/* The copies of one cell in an outbox. Its slots are their offsets, in the order of the fold. */
struct slot_fold {
    uint64_t first, count; /* in the table of slots */
    uint64_t result;       /* the offset that gets the fold */
    uint64_t cell_size;
    uint64_t endpoint;
    uint32_t kind, number_size;
};

/* The call's buffers: the plan's tables, the channel's device buffers, and the caller's arrays. */
enum { GRID_TABLE, GRID_CHANNEL, GRID_ARRAYS };

/* The call's values. GRID_FIRST is the offset in GRID_TABLE of its boxes or folds, and GRID_SLOTS
 * that of the slots. GRID_ROW is the offset in GRID_CHANNEL of a table that has the offset of each
 * endpoint's buffer. GRID_PRESENT has a bit for each array that is on the device. Folds have no
 * GRID_BOXES: 2 to the power of GRID_LANES threads share each. */
enum {
    GRID_ITEMS,
    GRID_FIRST,
    GRID_BOXES,
    GRID_LANES = GRID_BOXES,
    GRID_SLOTS,
    GRID_ROW,
    GRID_OP,
    GRID_PACKING,
    GRID_PRESENT
};

KERNEL_HELPER const GLOBAL struct kernel_box *box_of(const GLOBAL struct kernel_box *boxes,
                                                     uint64_t count, uint64_t item)
{
    while (count > 1) {
        const uint64_t lower = count / 2;
        if (boxes[lower].first <= item)
            boxes += lower;
        count -= lower;
    }
    return boxes;
}

#if KERNEL_DOUBLES

KERNEL_HELPER void convert_item(const GLOBAL struct precision *how, GLOBAL char *item,
                                GLOBAL char *packed, int packing)
{
    if (packing)
        encode_reals(packed, item, how->size, how->real_size, how->code_size,
                     double_of(how->scale));
    else
        decode_reals(item, packed, how->size, how->real_size, how->code_size,
                     double_of(how->scale));
}

KERNEL(halo_slots)
{
    const uint64_t lanes = (uint64_t)1 << VALUE(GRID_LANES);
    FOR_EACH (i, VALUE(GRID_ITEMS) * lanes) {
        const GLOBAL struct slot_fold *fold = (const GLOBAL struct slot_fold *)AT(
            GRID_TABLE, VALUE(GRID_FIRST) + (i >> VALUE(GRID_LANES)) * sizeof *fold, sizeof *fold);
        const GLOBAL uint64_t *slots = (const GLOBAL uint64_t *)AT(
            GRID_TABLE, VALUE(GRID_SLOTS) + 8 * fold->first, 8 * fold->count);
        const uint64_t row = VALUE(GRID_ROW) + 8 * fold->endpoint;
        const uint64_t outbox = *(const GLOBAL uint64_t *)AT(GRID_CHANNEL, row, 8);
        const uint32_t size = (uint32_t)UNIT_DIVIDING(fold->cell_size);
        for (uint64_t at = (i & (lanes - 1)) * size; at < fold->cell_size; at += lanes * size) {
            struct unit total = {0, 0};
            for (uint64_t k = 0; k < fold->count; k++) {
                const struct unit unit =
                    load_unit(AT(GRID_CHANNEL, outbox + slots[k] + at, size), size);
                total = k == 0 ? unit
                               : reduce_units((uint32_t)VALUE(GRID_OP), fold->kind,
                                              fold->number_size, size, total, unit);
            }
            store_unit(AT(GRID_CHANNEL, outbox + fold->result + at, size), size, total);
        }
    }
}

#endif

KERNEL(halo_boxes)
{
    const GLOBAL struct kernel_box *boxes = (const GLOBAL struct kernel_box *)AT(
        GRID_TABLE, VALUE(GRID_FIRST), VALUE(GRID_BOXES) * sizeof(struct kernel_box));
    const int packing = VALUE(GRID_PACKING) != 0;
    const int accumulates = !packing && VALUE(GRID_OP) != ARITH_COPY;
    FOR_EACH (i, VALUE(GRID_ITEMS)) {
        const GLOBAL struct kernel_box *box = box_of(boxes, VALUE(GRID_BOXES), i);
        if (!(VALUE(GRID_PRESENT) >> box->array & 1))
            continue;
        const uint64_t row = VALUE(GRID_ROW) + 8 * (uint64_t)box->endpoint;
        uint64_t rest = i - box->first;
        const uint64_t block = box->block_items == 1 ? rest : quotient(rest, box->block_items);
        const uint64_t within = rest - block * box->block_items;
        uint64_t in_array = box->offset;
        uint64_t in_message = box->packed_offset;
        rest = block;
        for (uint64_t d = 0; d < box->layout.levels; d++) {
            const uint64_t count = box->layout.level[d].count;
            const uint64_t outer = d + 1 < box->layout.levels ? quotient(rest, count) : 0;
            in_array += (rest - outer * count) * (uint64_t)box->layout.level[d].stride;
            in_message += (rest - outer * count) * (uint64_t)box->packed_layout.level[d].stride;
            rest = outer;
        }
        const uint64_t message = *(const GLOBAL uint64_t *)AT(GRID_CHANNEL, row, 8);
        if (!accumulates && box->precision.real_size == 0) {
            const struct unit_place unit =
                place_of_unit(packing ? in_message : in_array, box->layout.block, within);
            if (unit.size == 0)
                continue;
            GLOBAL char *item = AT(GRID_ARRAYS + box->array, in_array + unit.start, unit.size);
            GLOBAL char *packed = AT(GRID_CHANNEL, message + in_message + unit.start, unit.size);
            move_unit(packing ? packed : item, packing ? item : packed, unit.size);
            continue;
        }
#if KERNEL_DOUBLES
        in_array += within * box->precision.size;
        in_message += within * box->precision.packed_size;
        GLOBAL char *item = AT(GRID_ARRAYS + box->array, in_array, box->precision.size);
        GLOBAL char *packed = AT(GRID_CHANNEL, message + in_message, box->precision.packed_size);
        if (!accumulates) {
            convert_item(&box->precision, item, packed, packing);
            continue;
        }
        const uint32_t size = (uint32_t)box->precision.size;
        const uint64_t cell = quotient(i - box->first, box->cell_items);
        const uint64_t skipped =
            box->mask == NO_MASK
                ? 0
                : *(const GLOBAL uint64_t *)AT(GRID_TABLE, 8 * (box->mask + cell / 64), 8);
        if (!(skipped >> cell % 64 & 1))
            store_unit(item, size,
                       reduce_units((uint32_t)VALUE(GRID_OP), (uint32_t)box->kind, size, size,
                                    load_unit(item, size), load_unit(packed, size)));
#endif
    }
}

#endif
