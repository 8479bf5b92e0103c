/* Transposes a tile at a time, so that each cache line is fetched once on either side. */
#include "layout/transpose.h"

#define TILE 8 /* blocks along each side */
#define PREFETCHED_MIN (32 * KIB)

/* The target's blocks are neighbours along index 0, and the source's along index 1. */
struct matrix {
    char *to;
    const char *from;
    size_t count[2];
    ptrdiff_t to_stride[2], from_stride[2];
};

/* A tile at an edge is cut short. If it must be `whole`, it overlaps the one before it instead. */
static ALWAYS_INLINE struct matrix tile_at(struct matrix m, size_t i, size_t j, bool whole)
{
    i = whole ? min_size(i, m.count[0] - TILE) : i;
    j = whole ? min_size(j, m.count[1] - TILE) : j;
    m.to += (ptrdiff_t)i * m.to_stride[0] + (ptrdiff_t)j * m.to_stride[1];
    m.from += (ptrdiff_t)i * m.from_stride[0] + (ptrdiff_t)j * m.from_stride[1];
    m.count[0] = min_size(TILE, m.count[0] - i);
    m.count[1] = min_size(TILE, m.count[1] - j);
    return m;
}

static ALWAYS_INLINE void copy_singly(struct matrix m, size_t size)
{
    for (ptrdiff_t j = 0; j < (ptrdiff_t)m.count[1]; j++) {
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < (ptrdiff_t)m.count[0]; i++)
            copy_bytes(m.to + i * m.to_stride[0] + j * m.to_stride[1],
                       m.from + i * m.from_stride[0] + j * m.from_stride[1], size);
    }
}

/* Every 64-bit processor has vectors of 16 bytes, and memory limits the loop before they do. */
typedef uint64_t two_words_t __attribute__((vector_size(16)));
typedef uint32_t four_words_t __attribute__((vector_size(16)));

/* Copies a whole tile whose blocks have no gaps along the short strides. */
#define VECTOR_TILE(name, vector_t, lanes, column)                                                 \
    static ALWAYS_INLINE void name(struct matrix m)                                                \
    {                                                                                              \
        _Pragma("GCC unroll 4") for (ptrdiff_t j = 0; j < TILE; j += (lanes))                      \
        {                                                                                          \
            vector_t rows[TILE];                                                                   \
            _Pragma("GCC unroll 8") for (ptrdiff_t i = 0; i < TILE; i++)                           \
                memcpy(&rows[i], m.from + i * m.from_stride[0] + j * (16 / (lanes)), 16);          \
            _Pragma("GCC unroll 4") for (ptrdiff_t k = 0; k < (lanes); k++)                        \
            {                                                                                      \
                _Pragma("GCC unroll 4") for (ptrdiff_t i = 0; i < TILE; i += (lanes))              \
                {                                                                                  \
                    const vector_t *v = &rows[i];                                                  \
                    const vector_t taken = column;                                                 \
                    memcpy(m.to + (j + k) * m.to_stride[1] + i * (16 / (lanes)), &taken, 16);      \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

VECTOR_TILE(copy_tile_of_8, two_words_t, 2, ((two_words_t){v[0][k], v[1][k]}))
VECTOR_TILE(copy_tile_of_4, four_words_t, 4, ((four_words_t){v[0][k], v[1][k], v[2][k], v[3][k]}))

static ALWAYS_INLINE void copy_tile(struct matrix tile, size_t size, bool vectors)
{
    if (!vectors)
        copy_singly(tile, size);
    else if (size == 8)
        copy_tile_of_8(tile);
    else
        copy_tile_of_4(tile);
}

/* Asks for the tile that lies as many rows further on as a tile has. */
static ALWAYS_INLINE void prefetch_next_band(const char *tile, ptrdiff_t stride, size_t size,
                                             bool writes)
{
#pragma GCC unroll 8
    for (uintptr_t row = TILE; row < TILE + TILE; row++) {
        for (size_t at = 0; at < TILE * size; at += CACHE_LINE) {
            const uintptr_t line = (uintptr_t)tile + row * (uintptr_t)stride + at;
            if (writes)
                prefetch_to_write(line);
            else
                prefetch_to_read(line);
        }
    }
}

/* The tiles follow the rows of the side whose rows lie further apart, which is the one in memory
 * if the other is a buffer. */
static ALWAYS_INLINE void copy_tiles(struct matrix m, size_t size, bool vectors)
{
    const bool ahead = m.count[0] * m.count[1] * size >= PREFETCHED_MIN;
    if (stride_length(m.to_stride[1]) >= stride_length(m.from_stride[0])) {
        for (size_t j = 0; j < m.count[1]; j += TILE) {
            for (size_t i = 0; i < m.count[0]; i += TILE) {
                const struct matrix tile = tile_at(m, i, j, vectors);
                if (ahead)
                    prefetch_next_band(tile.to, m.to_stride[1], size, true);
                copy_tile(tile, size, vectors);
            }
        }
        return;
    }
    for (size_t i = 0; i < m.count[0]; i += TILE) {
        for (size_t j = 0; j < m.count[1]; j += TILE) {
            const struct matrix tile = tile_at(m, i, j, vectors);
            if (ahead)
                prefetch_next_band(tile.from, m.from_stride[0], size, false);
            copy_tile(tile, size, vectors);
        }
    }
}

static ALWAYS_INLINE void copy_matrix(struct matrix m, size_t size)
{
    const bool dense = m.to_stride[0] == (ptrdiff_t)size && m.from_stride[1] == (ptrdiff_t)size;
    if ((size == 4 || size == 8) && dense && min_size(m.count[0], m.count[1]) >= TILE)
        copy_tiles(m, size, true);
    else
        copy_tiles(m, size, false);
}

static ALWAYS_INLINE struct matrix matrix_of(const struct layout *to_layout,
                                             const struct layout *from_layout, char *to,
                                             const char *from)
{
    const size_t fast = faster_level(to_layout);
    const struct level *t = to_layout->level, *f = from_layout->level;
    return (struct matrix){to,
                           from,
                           {t[fast].count, t[!fast].count},
                           {t[fast].stride, t[!fast].stride},
                           {f[fast].stride, f[!fast].stride}};
}

/* `size` is the constant size of a block, or 0 for any. */
#define LOOP(name, size)                                                                           \
    static void name(const struct layout *to_layout, const struct layout *from_layout, char *to,   \
                     const char *from, char *second_to, const char *second_from)                   \
    {                                                                                              \
        (void)second_to, (void)second_from;                                                        \
        copy_matrix(matrix_of(to_layout, from_layout, to, from),                                   \
                    (size) ? (size) : from_layout->block);                                         \
    }

/* NOLINTBEGIN(readability-non-const-parameter): copy_loop_t fixes the signature. */
LOOP(transpose_1, 1)
LOOP(transpose_2, 2)
LOOP(transpose_4, 4)
LOOP(transpose_8, 8)
LOOP(transpose_16, 16)
LOOP(transpose_24, 24)
LOOP(transpose_32, 32)
LOOP(transpose_any, 0)
/* NOLINTEND(readability-non-const-parameter) */

copy_loop_t rdmai_transpose_loop(size_t block)
{
    static const copy_loop_t loops[CACHE_LINE / 2 + 1] = {
        [1] = transpose_1,   [2] = transpose_2,   [4] = transpose_4,  [8] = transpose_8,
        [16] = transpose_16, [24] = transpose_24, [32] = transpose_32};
    return loops[block] ? loops[block] : transpose_any;
}
