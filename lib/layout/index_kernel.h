/* The kernel that packs or unpacks indexed cells, and reduces them on the way.
 *
 * The host applies one list after another. Here one thread reads all operands of one unit, in
 * that same order. No two threads write the same bytes, so the bits equal the host's. */
#ifndef RDMAI_LAYOUT_INDEX_KERNEL_H
#define RDMAI_LAYOUT_INDEX_KERNEL_H

#include "layout/reduce_kernel.h"

/* The call's buffers: what the process sends to itself, the channel's device buffers, three tables,
 * and then the caller's array of each field. INDEX_LENGTHS has, for each place, the number of cells
 * of one field there. */
enum { INDEX_SELF, INDEX_CHANNEL, INDEX_REDUCTIONS, INDEX_CELLS, INDEX_LENGTHS, INDEX_ARRAYS };

/* The call's values. A cell has INDEX_WIDTH units of INDEX_UNIT bytes. INDEX_ROW is the offset in
 * INDEX_CHANNEL of a table that has the offset of each endpoint's buffer, whose cells start after
 * INDEX_HEADER bytes. INDEX_TYPE is NUMBER_TYPE of the numbers in a unit. */
enum {
    INDEX_COUNT,
    INDEX_WIDTH,
    INDEX_UNIT,
    INDEX_ROW,
    INDEX_OP,
    INDEX_TYPE,
    INDEX_FIRST_FIELD,
    INDEX_FIELDS
};
#define INDEX_HEADER 8
#define NUMBER_TYPE(kind, size) ((uint64_t)(kind) << 32 | (size))

/* A cell's place, which for a message is PLACE_CHANNEL plus its endpoint, and its index there. */
typedef uint64_t cell_address_t;
enum { PLACE_ARRAY, PLACE_SELF, PLACE_CHANNEL };
#define ADDRESS_CELL_BITS 40
#define ADDRESS(place, cell) ((uint64_t)(place) << ADDRESS_CELL_BITS | (cell))
#define ADDRESS_PLACE(address) ((address) >> ADDRESS_CELL_BITS)
#define ADDRESS_CELL(address) ((address) & (((uint64_t)1 << ADDRESS_CELL_BITS) - 1))

/* Positions in the table of cells. The cells from `sources` on are reduced, and the result goes to
 * those from `targets` on, which end where the next reduction's sources start. */
struct reduction {
    uint32_t sources, targets;
};

#if KERNEL_DOUBLES

KERNEL(halo_fold)
{
    const uint32_t op = (uint32_t)VALUE(INDEX_OP);
    const uint32_t kind = (uint32_t)(VALUE(INDEX_TYPE) >> 32);
    const uint32_t number_size = (uint32_t)VALUE(INDEX_TYPE);
    const uint64_t width = VALUE(INDEX_WIDTH);
    const uint32_t size = (uint32_t)VALUE(INDEX_UNIT);
    const uint64_t units = VALUE(INDEX_COUNT) * width;
    FOR_EACH (each, VALUE(INDEX_FIELDS) * units) {
        const uint64_t field = each < units ? 0 : quotient(each, units);
        const uint64_t i = each - field * units;
        const uint64_t point = width == 1 ? i : quotient(i, width);
        const GLOBAL struct reduction *reduction = (const GLOBAL struct reduction *)AT(
            INDEX_REDUCTIONS, point * sizeof *reduction, 2 * sizeof *reduction);
        const uint32_t nsources = reduction->targets - reduction->sources;
        const uint32_t ncells = reduction[1].sources - reduction->sources;
        const GLOBAL cell_address_t *cells = (const GLOBAL cell_address_t *)AT(
            INDEX_CELLS, reduction->sources * sizeof *cells, ncells * sizeof *cells);
        struct unit total = {0, 0};
        for (uint32_t k = 0; k < ncells; k++) {
            const uint64_t place = ADDRESS_PLACE(cells[k]);
            uint64_t cell = ADDRESS_CELL(cells[k]);
            uint32_t buffer = INDEX_ARRAYS + (uint32_t)field;
            if (place != PLACE_ARRAY) {
                cell += (VALUE(INDEX_FIRST_FIELD) + field) *
                        *(const GLOBAL uint64_t *)AT(INDEX_LENGTHS, 8 * place, 8);
                buffer = place == PLACE_SELF ? INDEX_SELF : INDEX_CHANNEL;
            }
            uint64_t offset = (cell * width + (i - point * width)) * size;
            if (place >= PLACE_CHANNEL) {
                const uint64_t row = VALUE(INDEX_ROW) + 8 * (place - PLACE_CHANNEL);
                offset += *(const GLOBAL uint64_t *)AT(INDEX_CHANNEL, row, 8) + INDEX_HEADER;
            }
            GLOBAL char *at = AT(buffer, offset, size);
            if (k >= nsources) {
                store_unit(at, size, total);
            } else if (k == 0 || op != ARITH_COPY) {
                const struct unit unit = load_unit(at, size);
                total = k == 0 ? unit : reduce_units(op, kind, number_size, size, total, unit);
            }
        }
    }
}

#endif

#endif
