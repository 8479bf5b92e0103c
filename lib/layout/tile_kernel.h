/* The kernel that makes many small contiguous copies, called tiles, in one launch. */
#ifndef RDMAI_LAYOUT_TILE_KERNEL_H
#define RDMAI_LAYOUT_TILE_KERNEL_H

#include "layout/kernel.h"

/* `dst` and `src` are offsets, each from one of the call's buffers. */
struct tile {
    uint64_t dst, src;
    uint32_t size;
    uint16_t dst_buffer, src_buffer;
};

/* The threads that share a tile are its lanes. Neighbouring lanes take neighbouring words, so that
 * the device merges their accesses. */
#define COPY_WORDS(type, to, from, size, lane, lanes)                                              \
    for (uint32_t word = (lane); word < (size) / sizeof(type); word += (lanes))                    \
    ((GLOBAL type *)(to))[word] = ((GLOBAL const type *)(from))[word]

/* Buffer 0 holds VALUE(0) tiles, and 2 to the power of VALUE(1) threads share each. */
KERNEL(copy_tiles)
{
    const uint32_t lanes = 1U << VALUE(1);
    FOR_EACH (i, VALUE(0) << VALUE(1)) {
        const struct tile tile = *(GLOBAL const struct tile *)AT(
            0, (i >> VALUE(1)) * sizeof(struct tile), sizeof(struct tile));
        GLOBAL char *to = AT(tile.dst_buffer, tile.dst, tile.size);
        GLOBAL const char *from = AT(tile.src_buffer, tile.src, tile.size);
        const uint32_t lane = (uint32_t)i & (lanes - 1);
        const uint64_t skew = (uint64_t)to | (uint64_t)from | tile.size;
        if (skew % 8 == 0) {
            COPY_WORDS(uint64_t, to, from, tile.size, lane, lanes);
        } else if (skew % 4 == 0) {
            COPY_WORDS(uint32_t, to, from, tile.size, lane, lanes);
        } else {
            COPY_WORDS(uint8_t, to, from, tile.size, lane, lanes);
        }
    }
}

#undef COPY_WORDS

#endif
