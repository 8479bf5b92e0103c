/* The kernel that makes many small contiguous copies, called tiles, in one launch. */
#ifndef RDMAI_LAYOUT_TILE_KERNEL_H
#define RDMAI_LAYOUT_TILE_KERNEL_H

#include "layout/kernel_bytes.h"

/* `dst` and `src` are offsets, each from one of the call's buffers. */
struct tile {
    uint64_t dst, src;
    uint32_t size;
    uint16_t dst_buffer, src_buffer;
};

/* A thread loads this many units before it stores them, so that the loads overlap. */
#define UNITS_AT_ONCE 4

/* Buffer 0 holds VALUE(0) tiles, and 2 to the power of VALUE(1) threads, its lanes, share each.
 * Neighbouring lanes take neighbouring units, so that the device merges their accesses. */
KERNEL(copy_tiles)
{
    const uint32_t lanes = 1U << VALUE(1);
    FOR_EACH (i, VALUE(0) << VALUE(1)) {
        const struct tile tile = *(GLOBAL const struct tile *)AT(
            0, (i >> VALUE(1)) * sizeof(struct tile), sizeof(struct tile));
        GLOBAL char *to = AT(tile.dst_buffer, tile.dst, tile.size);
        GLOBAL const char *from = AT(tile.src_buffer, tile.src, tile.size);
        const uint32_t count = (uint32_t)count_units((uint64_t)to, tile.size);
        for (uint32_t next = (uint32_t)i & (lanes - 1); next < count;) {
            struct unit_place places[UNITS_AT_ONCE];
            struct unit units[UNITS_AT_ONCE];
            UNROLL_FULLY
            for (uint32_t k = 0; k < UNITS_AT_ONCE; k++, next += lanes) {
                places[k] = place_of_unit((uint64_t)to, tile.size, next);
                if (places[k].size > 0)
                    units[k] = load_unit(from + places[k].start, places[k].size);
            }
            UNROLL_FULLY
            for (uint32_t k = 0; k < UNITS_AT_ONCE; k++) {
                if (places[k].size > 0)
                    store_unit(to + places[k].start, places[k].size, units[k]);
            }
        }
    }
}

#endif
