/* Every loop is an instance of an inline function below, with constants for the choices that would
 * otherwise be made at each block. */
#include "layout/copy.h"

#include "layout/past_cache.h"
#include "layout/transpose.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* Up to this size, a loop beats the call of memcpy. */
#define SHORT_BLOCK ((size_t)128)

/* Up to this size, so does a loop that moves a cache line with each instruction. */
#define WIDE_BLOCK_MAX (3 * KIB)

/* Short blocks defeat the hardware's prefetching. Each is a cache miss of its own once there are
 * more than the first-level cache holds, so such a loop prefetches BLOCKS_AHEAD. */
#define MANY_BLOCKS 512
#define BLOCKS_AHEAD 16

/* Non-temporal stores to a few cache lines would leave most of them half written. */
#define PAST_CACHE_MIN (4 * KIB)

enum manner { PLAIN, PREFETCHING, PAST_CACHE };

/* `unit` is a constant: the size of the moves that cover the block, or 0 for memcpy. The last move
 * may overlap the one before it. A unit below 16 needs two moves at most. */
static ALWAYS_INLINE void copy_block(char *to, const char *from, size_t size, size_t unit)
{
    if (unit == 0) {
        memcpy(to, from, size);
        return;
    }
    if (unit < 16 && size > unit)
        memcpy(to, from, unit);
    for (size_t at = 0; unit >= 16 && at + unit < size; at += unit)
        memcpy(to + at, from + at, unit);
    memcpy(to + size - unit, from + size - unit, unit);
}

/* The two innermost levels of a copy, in locals that no store of the loop can change. */
struct plane {
    size_t rows, columns; /* the counts of levels 0 and 1 */
    ptrdiff_t to_row, to_column;
    ptrdiff_t from_row, from_column;
};

static ALWAYS_INLINE struct plane plane_of(const struct layout *to, const struct layout *from)
{
    struct plane plane = {1, 1, 0, 0, 0, 0};
    if (LIKELY(from->levels > 0)) {
        plane.rows = from->level[0].count;
        plane.to_row = to->level[0].stride;
        plane.from_row = from->level[0].stride;
    }
    if (from->levels > 1) {
        plane.columns = from->level[1].count;
        plane.to_column = to->level[1].stride;
        plane.from_column = from->level[1].stride;
    }
    return plane;
}

static ALWAYS_INLINE void copy_plane(struct plane plane, struct copy_ends ends, size_t size,
                                     size_t unit, int nboxes, enum manner manner)
{
    if (plane.rows == 0 || plane.columns == 0) /* no level is empty, so the loops need no test */
        __builtin_unreachable();
    for (size_t column = 0; column < plane.columns; column++) {
        ptrdiff_t to = (ptrdiff_t)column * plane.to_column;
        ptrdiff_t from = (ptrdiff_t)column * plane.from_column;
        for (size_t row = 0; row < plane.rows; row++, to += plane.to_row, from += plane.from_row) {
            const uintptr_t to_ahead = (uintptr_t)to + BLOCKS_AHEAD * (uintptr_t)plane.to_row;
            const uintptr_t from_ahead = (uintptr_t)from + BLOCKS_AHEAD * (uintptr_t)plane.from_row;
            for (int box = 0; box < nboxes; box++) {
                if (manner == PREFETCHING)
                    prefetch_to_write((uintptr_t)ends.to[box] + to_ahead);
                if (manner != PLAIN)
                    prefetch_to_read((uintptr_t)ends.from[box] + from_ahead);
                if (manner == PAST_CACHE)
                    copy_block_past_cache(ends.to[box] + to, ends.from[box] + from, size, unit);
                else
                    copy_block(ends.to[box] + to, ends.from[box] + from, size, unit);
            }
        }
    }
}

/* The loops for one class of block sizes. */
struct copy_loops {
    copy_loop_t strided[2][2]; /* for one box or two, and then PLAIN or PREFETCHING */
    indexed_loop_t indexed;
};

/* Defines a loop that calls `copy`. `size` is the constant size of a block, or 0 for any. */
#define LOOP(name, copy, size, ...)                                                                \
    static void name(const struct layout *to_layout, const struct layout *from_layout, char *to,   \
                     const char *from, char *second_to, const char *second_from)                   \
    {                                                                                              \
        copy(plane_of(to_layout, from_layout),                                                     \
             (struct copy_ends){{to, second_to}, {from, second_from}},                             \
             (size) ? (size) : from_layout->block, __VA_ARGS__);                                   \
    }

#define LOOPS(name, size, unit)                                                                    \
    LOOP(name##_one, copy_plane, size, unit, 1, PLAIN)                                             \
    LOOP(name##_one_ahead, copy_plane, size, unit, 1, PREFETCHING)                                 \
    LOOP(name##_two, copy_plane, size, unit, 2, PLAIN)                                             \
    LOOP(name##_two_ahead, copy_plane, size, unit, 2, PREFETCHING)                                 \
    static void name##_indexed(const struct index_list *list, enum index_side written,             \
                               size_t block, char *to, const char *from)                           \
    {                                                                                              \
        block = (size) ? (size) : block;                                                           \
        _Pragma("GCC unroll 4") EACH_INDEX (list, item) copy_block(                                \
            to + item->at[written] * block, from + item->at[!written] * block, block, unit);       \
    }                                                                                              \
    static const struct copy_loops name = {                                                        \
        {{name##_one, name##_one_ahead}, {name##_two, name##_two_ahead}}, name##_indexed}

LOOPS(blocks_of_4, 4, 4);
LOOPS(blocks_of_8, 8, 8);
LOOPS(blocks_of_16, 16, 16);
LOOPS(blocks_of_24, 24, 24);
LOOPS(blocks_of_32, 32, 32);
LOOPS(blocks_of_64, 64, 64);
LOOPS(blocks_by_4, 0, 4);
LOOPS(blocks_by_8, 0, 8);
LOOPS(blocks_by_16, 0, 16);
LOOPS(blocks_by_memcpy, 0, 0);

LOOP(one_past_cache_by_8, copy_plane, 0, 8, 1, PAST_CACHE)
LOOP(one_past_cache_by_16, copy_plane, 0, 16, 1, PAST_CACHE)
LOOP(two_past_cache_by_8, copy_plane, 0, 8, 2, PAST_CACHE)
LOOP(two_past_cache_by_16, copy_plane, 0, 16, 2, PAST_CACHE)

#if defined(__x86_64__)
/* Copies two boxes whose blocks are a cache line or longer. */
__attribute__((target("avx512f"))) static void
two_by_lines(const struct layout *to_layout, const struct layout *from_layout, char *to,
             const char *from, char *second_to, const char *second_from)
{
    const struct plane plane = plane_of(to_layout, from_layout);
    const ptrdiff_t last = (ptrdiff_t)(from_layout->block - sizeof(__m512i));
    for (size_t column = 0; column < plane.columns; column++) {
        ptrdiff_t out = (ptrdiff_t)column * plane.to_column;
        ptrdiff_t in = (ptrdiff_t)column * plane.from_column;
        for (size_t row = 0; row < plane.rows; row++, out += plane.to_row, in += plane.from_row) {
            for (ptrdiff_t at = 0; at < last; at += (ptrdiff_t)sizeof(__m512i)) {
                _mm512_storeu_si512(to + out + at, _mm512_loadu_si512(from + in + at));
                _mm512_storeu_si512(second_to + out + at,
                                    _mm512_loadu_si512(second_from + in + at));
            }
            _mm512_storeu_si512(to + out + last, _mm512_loadu_si512(from + in + last));
            _mm512_storeu_si512(second_to + out + last,
                                _mm512_loadu_si512(second_from + in + last));
        }
    }
}

/* Processors from before VBMI2 lower their clock for AVX-512. */
static bool suits_lines(size_t block)
{
    return block >= sizeof(__m512i) && block <= WIDE_BLOCK_MAX &&
           __builtin_cpu_supports("avx512vbmi2");
}
#endif

static ALWAYS_INLINE const struct copy_loops *loops_for(size_t block)
{
    static const struct copy_loops *const constant[] = {
        [1] = &blocks_of_4,  [2] = &blocks_of_8,  [4] = &blocks_of_16,
        [6] = &blocks_of_24, [8] = &blocks_of_32, [16] = &blocks_of_64};
    if (block % 4 == 0 && block / 4 < COUNT_OF(constant) && constant[block / 4])
        return constant[block / 4];
    if (block < 4 || block > SHORT_BLOCK)
        return &blocks_by_memcpy;
    return block < 8 ? &blocks_by_4 : block < 16 ? &blocks_by_8 : &blocks_by_16;
}

static ALWAYS_INLINE copy_loop_t choose_loop(const struct layout *to, const struct layout *from,
                                             int nboxes)
{
    const struct copy_loops *loops = loops_for(from->block);
    if (nboxes == 1 && is_transposition(to, from))
        return rdmai_transpose_loop(from->block);
    const size_t blocks = layout_level(from, 0).count * layout_level(from, 1).count;
    return loops->strided[nboxes - 1][blocks >= MANY_BLOCKS && from->block <= SHORT_BLOCK];
}

copy_loop_t rdmai_copy_loop(const struct layout *to, const struct layout *from, int nboxes)
{
#if defined(__x86_64__)
    if (nboxes == 2 && suits_lines(from->block))
        return two_by_lines;
#endif
    /* These are opposite faces of one array. Their four blocks lie in one or two cache lines, and
     * prefetching each of them only slows the loop. */
    if (nboxes == 2 && layout_level(to, 0).stride == layout_level(from, 0).stride)
        return loops_for(from->block)->strided[1][PLAIN];
    return choose_loop(to, from, nboxes);
}

copy_loop_t rdmai_copy_loop_past_cache(const struct layout *from, int nboxes)
{
    static const copy_loop_t loops[2][2] = {{one_past_cache_by_8, one_past_cache_by_16},
                                            {two_past_cache_by_8, two_past_cache_by_16}};
    const size_t size = from->block * layout_level(from, 0).count * layout_level(from, 1).count;
    if (!HAS_NONTEMPORAL_STORES || from->block % 8 != 0 || size < PAST_CACHE_MIN)
        return NULL;
    return loops[nboxes - 1][from->block % 16 == 0];
}

void rdmai_copy_drain(void)
{
#if HAS_NONTEMPORAL_STORES
    _mm_sfence();
#endif
}

void rdmai_copy_outer_levels(copy_loop_t loop, const struct layout *to, const struct layout *from,
                             const struct copy_ends *ends)
{
    struct block_walk target = {0}, source = {0};
    do {
        loop(to, from, ends->to[0] + target.offset, ends->from[0] + source.offset,
             ends->to[1] + target.offset, ends->from[1] + source.offset);
    } while (next_block(to, 2, &target) && next_block(from, 2, &source));
}

/* Makes the layout start at its last block, and returns that block's offset. */
static ptrdiff_t turn_round(struct layout *layout)
{
    ptrdiff_t last = 0;
    for (struct level *level = layout->level; level < layout->level + layout->levels; level++) {
        last += (ptrdiff_t)(level->count - 1) * level->stride;
        level->stride = -level->stride;
    }
    return last;
}

void rdmai_copy_backwards(copy_loop_t loop, struct layout to, struct layout from,
                          struct copy_ends ends)
{
    const ptrdiff_t last_to = turn_round(&to), last_from = turn_round(&from);
    for (int box = 0; box < 2; box++) {
        ends.to[box] += last_to;
        ends.from[box] += last_from;
    }
    copy_boxes(loop, &to, &from, ends);
}

static ALWAYS_INLINE void copy_packed(const struct layout *layout, char *to, const char *from,
                                      bool gathers)
{
    if (layout->levels == 0) {
        memcpy(to, from, layout->block);
        return;
    }
    struct layout packed;
    layout_packed(layout, layout->block, &packed);
    const struct layout *to_layout = gathers ? &packed : layout;
    const struct layout *from_layout = gathers ? layout : &packed;
    copy_boxes(choose_loop(to_layout, from_layout, 1), to_layout, from_layout,
               (struct copy_ends){{to, to}, {from, from}});
}

void rdmai_layout_gather(const struct layout *layout, const char *first, char *packed)
{
    copy_packed(layout, packed, first, true);
}

void rdmai_layout_scatter(const struct layout *layout, char *first, const char *packed)
{
    copy_packed(layout, first, packed, false);
}

void rdmai_layout_copy(const struct layout *to_layout, char *to, const struct layout *from_layout,
                       const char *from)
{
    copy_boxes(choose_loop(to_layout, from_layout, 1), to_layout, from_layout,
               (struct copy_ends){{to, to}, {from, from}});
}

void rdmai_copy_indexed(const struct index_list *list, enum index_side written, size_t size,
                        char *to, const char *from)
{
    if (list->count == 0)
        return;
    if (list->contiguous)
        memcpy(to + list->items->at[written] * size, from + list->items->at[!written] * size,
               list->count * size);
    else
        loops_for(size)->indexed(list, written, size, to, from);
}
