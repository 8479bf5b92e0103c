/* The kernel that packs or unpacks indexed cells, and reduces them on the way.
 *
 * The host applies one list after another. Here one thread reads all operands of one number, in
 * that same order. No two threads write the same bytes, so the bits equal the host's. */
#ifndef RDMAI_LAYOUT_INDEX_KERNEL_H
#define RDMAI_LAYOUT_INDEX_KERNEL_H

#include "layout/reduce_kernel.h"

/* The call's buffers: the caller's array, what the process sends to itself, the channel's device
 * buffers, and the two tables. */
enum { INDEX_ARRAY, INDEX_SELF, INDEX_CHANNEL, INDEX_REDUCTIONS, INDEX_CELLS };

/* The call's values. A cell has INDEX_WIDTH numbers of INDEX_SIZE bytes. INDEX_ROW is the offset in
 * INDEX_CHANNEL of a table that has the offset of each endpoint's buffer, whose cells start after
 * INDEX_HEADER bytes. */
enum { INDEX_COUNT, INDEX_WIDTH, INDEX_SIZE, INDEX_ROW, INDEX_HEADER, INDEX_OP, INDEX_KIND };

struct cell_address {
    uint32_t buffer; /* INDEX_ARRAY, INDEX_SELF, or INDEX_CHANNEL plus an endpoint */
    uint32_t cell;
};

/* Positions in the table of cells. The cells from `sources` on are reduced, and the result goes to
 * those from `targets` on, which end where the next reduction's sources start. */
struct reduction {
    uint32_t sources, targets;
};

#if KERNEL_DOUBLES

KERNEL(halo_fold)
{
    const uint32_t op = (uint32_t)VALUE(INDEX_OP);
    const uint32_t kind = (uint32_t)VALUE(INDEX_KIND);
    const uint64_t width = VALUE(INDEX_WIDTH);
    const uint32_t whole = (uint32_t)VALUE(INDEX_SIZE);
    const uint32_t size = kind == NUMBER_COMPLEX ? whole / 2 : whole;
    FOR_EACH (i, VALUE(INDEX_COUNT) * width) {
        const uint64_t point = width == 1 ? i : quotient(i, width);
        const GLOBAL struct reduction *reduction = (const GLOBAL struct reduction *)AT(
            INDEX_REDUCTIONS, point * sizeof *reduction, 2 * sizeof *reduction);
        const uint32_t nsources = reduction->targets - reduction->sources;
        const uint32_t ncells = reduction[1].sources - reduction->sources;
        const GLOBAL struct cell_address *cells = (const GLOBAL struct cell_address *)AT(
            INDEX_CELLS, reduction->sources * sizeof *cells, ncells * sizeof *cells);
        struct widest_unit total = {0, 0};
        for (uint32_t k = 0; k < ncells; k++) {
            uint32_t buffer = cells[k].buffer;
            uint64_t offset = (cells[k].cell * width + (i - point * width)) * whole;
            if (buffer >= INDEX_CHANNEL) {
                const uint64_t row = VALUE(INDEX_ROW) + 8 * (uint64_t)(buffer - INDEX_CHANNEL);
                offset += *(const GLOBAL uint64_t *)AT(INDEX_CHANNEL, row, 8) + VALUE(INDEX_HEADER);
                buffer = INDEX_CHANNEL;
            }
            GLOBAL char *at = AT(buffer, offset, whole);
            if (k >= nsources) {
                store_bits(at, size, total.low);
                if (size < whole)
                    store_bits(at + size, size, total.high);
            } else if (k == 0 || op != ARITH_COPY) {
                const struct widest_unit number = {load_bits(at, size),
                                                   size < whole ? load_bits(at + size, size) : 0};
                total = k == 0 ? number : reduce_bits(op, kind, size, total, number);
            }
        }
    }
}

#endif

#endif
