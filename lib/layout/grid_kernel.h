/* The kernel that packs or unpacks many strided boxes in one launch. */
#ifndef RDMAI_LAYOUT_GRID_KERNEL_H
#define RDMAI_LAYOUT_GRID_KERNEL_H

#include "layout/description.h"
#include "layout/precision_kernel.h"

/* One thread moves one item. Where nothing is converted, an item is a unit of up to 16 bytes. */
struct kernel_box {
    uint64_t first;       /* the number of items in the launch's earlier boxes */
    uint64_t block_items; /* the number in one block */
    uint64_t offset, packed_offset;
    uint32_t array; /* counted from GRID_ARRAYS */
    uint32_t endpoint;
    struct precision precision;
    struct layout layout, packed_layout;
};

/* The call's buffers: the boxes, the channel's device buffers, and the caller's arrays. */
enum { GRID_TABLE, GRID_CHANNEL, GRID_ARRAYS };

/* The call's values. GRID_ROW is the offset in GRID_CHANNEL of a table that has the offset of each
 * endpoint's buffer. GRID_PRESENT has a bit for each array that is on the device. */
enum { GRID_ITEMS, GRID_BOXES, GRID_ROW, GRID_PACKING, GRID_PRESENT };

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

KERNEL(halo_boxes)
{
    const GLOBAL struct kernel_box *boxes = (const GLOBAL struct kernel_box *)AT(
        GRID_TABLE, 0, VALUE(GRID_BOXES) * sizeof(struct kernel_box));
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
        move_item(&box->precision, AT(GRID_ARRAYS + box->array, in_array, box->precision.size),
                  AT(GRID_CHANNEL, in_buffer, box->precision.packed_size),
                  VALUE(GRID_PACKING) != 0);
    }
}

#endif
