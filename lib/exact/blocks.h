/* The vector loops. host.c includes this once for each instruction set, after it has defined:
 *
 *   NAMED(name)      the name with a suffix for that set
 *   VECTOR_SIZE      in bytes
 *   TARGET           the attribute that lets a function use the set
 *   PASSES_MAX       how many passes over a block are still faster than adding each term alone
 *   LARGER, SMALLER  the maximum and the minimum in each 16-bit lane
 *
 * Terms are added in blocks. A first pass finds a block's largest and smallest exponent, and so the
 * positions at which it has bits. Those are then cut into *slices* of 52 bits, from the top.
 *
 * To cut a slice, add to each term a *pivot*: 1.5 times a power of two, so large that its last bit
 * is the slice's last. The addition rounds the term to that bit, and leaves it in the fraction of
 * the result as an integer. Those integers add up without error. What the rounding took off is
 * again a double, and goes to the next slice. One pass cuts two slices, which is all that a block
 * needs if its terms are within a factor of 2^49 of each other. */
#ifndef RDMAI_EXACT_BLOCKS_H
#define RDMAI_EXACT_BLOCKS_H

#define BLOCK_TERMS 512 /* at most ADDITIONS_MAX */
#define LINE_TERMS (CACHE_LINE / sizeof(double))
#define SLICE_BITS 52
#define TOP_SLICE_MAX 2044 /* above this position, a term plus the pivot could overflow */

/* A block has no bits below the position `lowest`. Its first slice starts at `top`. */
struct block_span {
    int lowest, top;
};

static ALWAYS_INLINE void prefetch_ahead(const double *term)
{
    prefetch_to_read((uintptr_t)term + BLOCK_TERMS * sizeof *term);
}

static inline uint64_t pivot_for(int position)
{
    return (uint64_t)(position + 1) << FRACTION_BITS | (uint64_t)1 << (FRACTION_BITS - 1);
}

static inline int slice_below(int position)
{
    return position > SLICE_BITS ? position - SLICE_BITS : 0;
}

#endif

#define LANES (VECTOR_SIZE / sizeof(double))
#define SHIFTS_LANES (VECTOR_SIZE > 16) /* SSE2 cannot shift each lane by its own count */
#define EACH_VECTOR(i, line)                                                                       \
    _Pragma("GCC unroll 4") for (size_t i = (line); (i) < (line) + LINE_TERMS; (i) += LANES)
#define REALS NAMED(reals)
#define WORDS NAMED(words)
#define SHORTS NAMED(shorts)

typedef double REALS __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));
typedef uint64_t WORDS __attribute__((vector_size(VECTOR_SIZE)));
typedef int16_t SHORTS __attribute__((vector_size(VECTOR_SIZE)));

/* Writes the terms to `block`. Only the top 16 bits of each magnitude are compared, as they hold
 * the exponent. Subtracting 1 keeps zeros out of the minimum. */
static ALWAYS_INLINE TARGET struct block_span NAMED(load_block)(double *block, const double *x,
                                                                const double *y, size_t count)
{
    SHORTS most = {0};
    SHORTS least = most + INT16_MAX;
    for (size_t line = 0; line < count; line += LINE_TERMS) {
        prefetch_ahead(x + line);
        EACH_VECTOR (i, line) {
            REALS terms = *(const REALS *)(x + i);
            if (y)
                terms *= *(const REALS *)(y + i);
            SEAL(terms);
            *(REALS *)(block + i) = terms;
            most = (SHORTS)LARGER(most, (SHORTS)((WORDS)terms & INT64_MAX));
            least = (SHORTS)SMALLER(least, (SHORTS)(((WORDS)terms - 1) & INT64_MAX));
        }
    }
    uint64_t largest = 0, smallest = INT64_MAX;
    for (size_t lane = 0; lane < LANES; lane++) {
        largest = ((WORDS)most)[lane] > largest ? ((WORDS)most)[lane] : largest;
        smallest = ((WORDS)least)[lane] < smallest ? ((WORDS)least)[lane] : smallest;
    }
    const int lowest = (int)exponent_of(smallest) - 1;
    const int top = (int)exponent_of(largest) + 1;
    return (struct block_span){lowest > 0 ? lowest : 0, top};
}

/* Adds the terms' slice to `total`, each with the bits of the pivot. Returns the rest. */
static ALWAYS_INLINE TARGET REALS NAMED(cut)(REALS terms, REALS pivot, WORDS *total, bool is_last)
{
    REALS rounded = terms + pivot;
    SEAL(rounded);
    *total += (WORDS)rounded;
    if (is_last)
        return terms;
    rounded -= pivot;
    SEAL(rounded);
    terms -= rounded;
    SEAL(terms);
    return terms;
}

static ALWAYS_INLINE TARGET void NAMED(add_slice)(struct exact_sum *sum, WORDS totals, size_t count,
                                                  int position)
{
    uint64_t total = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        total += totals[lane];
    add_integer(sum, (int64_t)(total - count * pivot_for(position)), (uint32_t)position);
}

/* Cuts the slice at `top` and the next. */
static ALWAYS_INLINE TARGET void NAMED(cut_twice)(struct exact_sum *sum, double *block,
                                                  size_t count, int top, bool is_last,
                                                  const double *source)
{
    const WORDS zeros = {0};
    const REALS upper_pivot = (REALS)(zeros + pivot_for(top));
    const REALS lower_pivot = (REALS)(zeros + pivot_for(slice_below(top)));
    WORDS upper = zeros, lower = zeros;
    for (size_t line = 0; line < count; line += LINE_TERMS) {
        if (is_last)
            prefetch_ahead(source + line);
        EACH_VECTOR (i, line) {
            const REALS middle = NAMED(cut)(*(REALS *)(block + i), upper_pivot, &upper, false);
            const REALS rest = NAMED(cut)(middle, lower_pivot, &lower, is_last);
            if (!is_last)
                *(REALS *)(block + i) = rest;
        }
    }
    NAMED(add_slice)(sum, upper, count, top);
    NAMED(add_slice)(sum, lower, count, slice_below(top));
}

/* For finite terms that are too far apart for slices. Splits them as pair_of does, a vector at a
 * time. Each digit has a bin for its pairs, so that a term takes one aligned addition. */
static ALWAYS_INLINE TARGET void NAMED(add_pairs)(struct exact_sum *sum, double *block,
                                                  size_t count, const double *source)
{
    _Alignas(CACHE_LINE) uint64_t low[BLOCK_TERMS], high[BLOCK_TERMS];
    bits64_t *digit = (bits64_t *)block;
    for (size_t i = 0; i < count; i += LANES) {
        const WORDS bits = (WORDS)(*(REALS *)(block + i));
        const WORDS exponent = bits >> FRACTION_BITS & NOT_FINITE;
        const WORDS is_normal = -exponent >> 63;
        const WORDS size = (bits & FRACTION_MASK) | is_normal << FRACTION_BITS;
        const WORDS sign = -(bits >> 63);
        const WORDS position = exponent - is_normal;
        const WORDS shift = position % DIGIT_BITS;
        *(REALS *)(digit + i) = (REALS)(position / DIGIT_BITS);
        *(REALS *)(low + i) = (REALS)(((size << shift & UINT32_MAX) ^ sign) - sign);
        *(REALS *)(high + i) = (REALS)((size >> (DIGIT_BITS - shift) ^ sign) - sign);
    }
    two_words_t bins[NOT_FINITE / DIGIT_BITS + 1] = {0};
    for (size_t line = 0; line < count; line += LINE_TERMS) {
        prefetch_ahead(source + line);
#pragma GCC unroll 8
        for (size_t i = line; i < line + LINE_TERMS; i++)
            bins[digit[i]] += (two_words_t){low[i], high[i]};
    }
    allow_additions(sum, count);
    for (uint32_t i = 0; i < COUNT_OF(bins); i++)
        add_pair(sum, (struct digit_pair){i, (int64_t)bins[i][0], (int64_t)bins[i][1]});
}

/* `count` is a multiple of LINE_TERMS. The first pass prefetches x and the last one y, so that
 * memory is busy all the time. */
static ALWAYS_INLINE TARGET void NAMED(add_block)(struct exact_sum *sum, const double *x,
                                                  const double *y, size_t count)
{
    _Alignas(CACHE_LINE) double block[BLOCK_TERMS];
    struct block_span span =
        y ? NAMED(load_block)(block, x, y, count) : NAMED(load_block)(block, x, NULL, count);
    const bool is_wide =
        span.top > TOP_SLICE_MAX || span.top - span.lowest > (2 * PASSES_MAX - 1) * SLICE_BITS;
    if (span.top > NOT_FINITE || (is_wide && !SHIFTS_LANES)) {
        add_each(sum, block, NULL, count);
    } else if (is_wide) {
        NAMED(add_pairs)(sum, block, count, y ? y : x);
    } else {
        for (; slice_below(span.top) > span.lowest; span.top = slice_below(slice_below(span.top)))
            NAMED(cut_twice)(sum, block, count, span.top, false, NULL);
        NAMED(cut_twice)(sum, block, count, span.top, true, y ? y : x);
    }
}

static TARGET void NAMED(add_blocks)(struct exact_sum *sum, const double *x, const double *y,
                                     size_t count)
{
    while (count >= LINE_TERMS) {
        const size_t part = min_size(count - count % LINE_TERMS, BLOCK_TERMS);
        NAMED(add_block)(sum, x, y, part);
        x += part;
        y = y ? y + part : NULL;
        count -= part;
    }
    add_each(sum, x, y, count);
}

#undef NAMED
#undef VECTOR_SIZE
#undef TARGET
#undef PASSES_MAX
#undef LARGER
#undef SMALLER
