/* The kernels that pack, unpack or accumulate many strided boxes in one launch. */
#ifndef RDMAI_LAYOUT_GRID_KERNEL_H
#define RDMAI_LAYOUT_GRID_KERNEL_H

#include "layout/description.h"
#include "layout/precision_kernel.h"
#include "layout/reduce_kernel.h"

#define NO_MASK (~(uint64_t)0)

/* One thread moves one item. Where nothing is converted, an item is a unit of up to 16 bytes.
 * Where boxes are accumulated, it is one number. */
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
 * endpoint's buffer. GRID_PRESENT has a bit for each array that is on the device. */
enum {
    GRID_ITEMS,
    GRID_FIRST,
    GRID_BOXES,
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

KERNEL_HELPER void move_item(const GLOBAL struct precision *how, GLOBAL char *item,
                             GLOBAL char *packed, int packing)
{
    if (how->real_size == 0)
        move_unit(packing ? packed : item, packing ? item : packed, (uint32_t)how->size);
#if KERNEL_DOUBLES
    else if (packing)
        encode_reals(packed, item, how->size, how->real_size, how->code_size,
                     double_of(how->scale));
    else
        decode_reals(item, packed, how->size, how->real_size, how->code_size,
                     double_of(how->scale));
#endif
}

#if KERNEL_DOUBLES

/* Sets the number at `to`, of `whole` bytes, to `op` of it and that at `from`. */
KERNEL_HELPER void accumulate_item(uint32_t op, uint32_t kind, uint32_t whole, GLOBAL char *to,
                                   const GLOBAL char *from)
{
    const uint32_t size = kind == NUMBER_COMPLEX ? whole / 2 : whole;
    const struct widest_unit a = {load_bits(to, size),
                                  size < whole ? load_bits(to + size, size) : 0};
    const struct widest_unit b = {load_bits(from, size),
                                  size < whole ? load_bits(from + size, size) : 0};
    const struct widest_unit result = reduce_bits(op, kind, size, a, b);
    store_bits(to, size, result.low);
    if (size < whole)
        store_bits(to + size, size, result.high);
}

KERNEL(halo_slots)
{
    FOR_EACH (i, VALUE(GRID_ITEMS)) {
        const GLOBAL struct slot_fold *fold = (const GLOBAL struct slot_fold *)AT(
            GRID_TABLE, VALUE(GRID_FIRST) + i * sizeof *fold, sizeof *fold);
        const GLOBAL uint64_t *slots = (const GLOBAL uint64_t *)AT(
            GRID_TABLE, VALUE(GRID_SLOTS) + 8 * fold->first, 8 * fold->count);
        const uint64_t row = VALUE(GRID_ROW) + 8 * fold->endpoint;
        const uint64_t outbox = *(const GLOBAL uint64_t *)AT(GRID_CHANNEL, row, 8);
        const uint32_t size = fold->number_size;
        for (uint64_t at = outbox; at - outbox < fold->cell_size; at += size) {
            GLOBAL char *total = AT(GRID_CHANNEL, at + slots[0], size);
            for (uint64_t k = 1; k < fold->count; k++)
                accumulate_item((uint32_t)VALUE(GRID_OP), fold->kind, size, total,
                                AT(GRID_CHANNEL, at + slots[k], size));
            if (fold->result != slots[0])
                move_unit(AT(GRID_CHANNEL, at + fold->result, size), total, size);
        }
    }
}

#endif

KERNEL(halo_boxes)
{
    const GLOBAL struct kernel_box *boxes = (const GLOBAL struct kernel_box *)AT(
        GRID_TABLE, VALUE(GRID_FIRST), VALUE(GRID_BOXES) * sizeof(struct kernel_box));
    FOR_EACH (i, VALUE(GRID_ITEMS)) {
        const GLOBAL struct kernel_box *box = box_of(boxes, VALUE(GRID_BOXES), i);
        if (!(VALUE(GRID_PRESENT) >> box->array & 1))
            continue;
        const uint64_t row = VALUE(GRID_ROW) + 8 * (uint64_t)box->endpoint;
        uint64_t rest = i - box->first;
        const uint64_t block = box->block_items == 1 ? rest : quotient(rest, box->block_items);
        const uint64_t within = rest - block * box->block_items;
        uint64_t in_array = box->offset + within * box->precision.size;
        uint64_t in_buffer = *(const GLOBAL uint64_t *)AT(GRID_CHANNEL, row, 8) +
                             box->packed_offset + within * box->precision.packed_size;
        rest = block;
        for (uint64_t d = 0; d < box->layout.levels; d++) {
            const uint64_t count = box->layout.level[d].count;
            const uint64_t outer = d + 1 < box->layout.levels ? quotient(rest, count) : 0;
            in_array += (rest - outer * count) * (uint64_t)box->layout.level[d].stride;
            in_buffer += (rest - outer * count) * (uint64_t)box->packed_layout.level[d].stride;
            rest = outer;
        }
        GLOBAL char *item = AT(GRID_ARRAYS + box->array, in_array, box->precision.size);
        GLOBAL char *packed = AT(GRID_CHANNEL, in_buffer, box->precision.packed_size);
        if (VALUE(GRID_PACKING) || VALUE(GRID_OP) == ARITH_COPY) {
            move_item(&box->precision, item, packed, VALUE(GRID_PACKING) != 0);
            continue;
        }
#if KERNEL_DOUBLES
        const uint64_t cell = quotient(i - box->first, box->cell_items);
        const uint64_t skipped =
            box->mask == NO_MASK
                ? 0
                : *(const GLOBAL uint64_t *)AT(GRID_TABLE, 8 * (box->mask + cell / 64), 8);
        if (!(skipped >> cell % 64 & 1))
            accumulate_item((uint32_t)VALUE(GRID_OP), (uint32_t)box->kind,
                            (uint32_t)box->precision.size, item, packed);
#endif
    }
}

#endif
