/* The kernel that packs or unpacks all boxes of a grid plan. */
#ifndef RDMAI_LAYOUT_GRID_KERNEL_H
#define RDMAI_LAYOUT_GRID_KERNEL_H

#include "layout/precision_codes.h"

/* A row, and each dimension of the grid. */
#define BOX_LEVELS 7

struct box_level {
    uint64_t count;
    uint64_t stride, packed_stride;
};

/* A box is a lattice of items, each the work of one thread: a unit of bytes, or `numbers` reals
 * that travel at a lower precision. */
struct kernel_box {
    uint64_t first; /* the items of earlier boxes in the launch */
    uint64_t offset, packed;
    uint64_t size, packed_size; /* of an item */
    uint64_t numbers;           /* 0 for bytes */
    uint64_t scale;             /* a double's bits; 0 if the item has its own */
    uint32_t number_size, code_size;
    uint32_t array; /* counted from GRID_ARRAYS */
    uint32_t endpoint;
    uint64_t levels;
    struct box_level level[BOX_LEVELS];
};

enum { GRID_TABLE, GRID_BLOCK, GRID_ARRAYS };
enum { GRID_ITEMS, GRID_BOXES, GRID_ROW, GRID_PACKING, GRID_PRESENT /* a bit for each array */ };

#if KERNEL_DOUBLES

KERNEL_HELPER void encode_item(const GLOBAL struct kernel_box *box, GLOBAL char *packed,
                               const GLOBAL char *item)
{
    const uint32_t size = box->number_size;
    const uint32_t code_size = box->code_size;
    double scale = double_of(box->scale);
    if (code_size == 4) {
        store_bits(packed, 4, bits_of_real(double_of(load_bits(item, 8)), 4));
        return;
    }
    if (scale == 0) {
        double largest = SCALE_MIN;
        for (uint64_t i = 0; i < box->numbers; i++) {
            const double magnitude = magnitude_of(real_of(load_bits(item + i * size, size), size));
            largest = magnitude > largest ? magnitude : largest;
        }
        scale = scale_for(largest);
        store_bits(packed, 4, bits_of_real(scale, 4));
        packed += 4;
    }
    for (uint64_t i = 0; i < box->numbers; i++) {
        const double value = real_of(load_bits(item + i * size, size), size);
        store_bits(packed + i * code_size, code_size,
                   (uint64_t)(int64_t)to_code(value / scale, top_code(code_size)));
    }
}

KERNEL_HELPER void decode_item(const GLOBAL struct kernel_box *box, GLOBAL char *item,
                               const GLOBAL char *packed)
{
    const uint32_t size = box->number_size;
    const uint32_t code_size = box->code_size;
    double scale = double_of(box->scale);
    if (code_size == 4) {
        store_bits(item, 8, bits_of_double(real_of(load_bits(packed, 4), 4)));
        return;
    }
    if (scale == 0) {
        scale = real_of(load_bits(packed, 4), 4);
        packed += 4;
    }
    for (uint64_t i = 0; i < box->numbers; i++) {
        const int code = (int)with_sign(load_bits(packed + i * code_size, code_size), code_size);
        store_bits(item + i * size, size,
                   bits_of_real(from_code(code, top_code(code_size), scale), size));
    }
}

#endif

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

KERNEL(halo_boxes)
{
    const GLOBAL struct kernel_box *boxes = (const GLOBAL struct kernel_box *)AT(
        GRID_TABLE, 0, VALUE(GRID_BOXES) * sizeof(struct kernel_box));
    FOR_EACH (i, VALUE(GRID_ITEMS)) {
        const GLOBAL struct kernel_box *box = box_of(boxes, VALUE(GRID_BOXES), i);
        if (!(VALUE(GRID_PRESENT) >> box->array & 1))
            continue;
        const uint64_t row = VALUE(GRID_ROW) + 8 * (uint64_t)box->endpoint;
        uint64_t in_block = *(const GLOBAL uint64_t *)AT(GRID_BLOCK, row, 8) + box->packed;
        uint64_t in_array = box->offset;
        uint64_t rest = i - box->first;
        for (uint64_t k = 0; k < box->levels; k++) {
            const uint64_t outer = k + 1 < box->levels ? quotient(rest, box->level[k].count) : 0;
            const uint64_t index = rest - outer * box->level[k].count;
            in_array += index * box->level[k].stride;
            in_block += index * box->level[k].packed_stride;
            rest = outer;
        }
        GLOBAL char *item = AT(GRID_ARRAYS + box->array, in_array, box->size);
        GLOBAL char *packed = AT(GRID_BLOCK, in_block, box->packed_size);
        if (box->numbers == 0)
            move_unit(VALUE(GRID_PACKING) ? packed : item, VALUE(GRID_PACKING) ? item : packed,
                      (uint32_t)box->size);
#if KERNEL_DOUBLES
        else if (VALUE(GRID_PACKING))
            encode_item(box, packed, item);
        else
            decode_item(box, item, packed);
#endif
    }
}

#endif
