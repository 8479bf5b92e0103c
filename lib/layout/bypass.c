#include "layout/bypass.h"

#include "job/wait.h"

/* A box of a few lines would leave most of them half written. */
#define BYPASS_MIN (4 * KIB)

/* One step in this many tries the way that is not preferred. */
#define TRIAL_PERIOD 16

/* A bypass must pack this much faster, as it also makes the neighbour read from memory. */
#define BYPASS_MARGIN 1.3

#if defined(__x86_64__)
#include <emmintrin.h>

static ALWAYS_INLINE void store_row(char *to, const char *from, size_t size, size_t unit)
{
    for (size_t at = 0; at < size; at += unit) {
        if (unit == 16) {
            _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
        } else {
            long long word;
            memcpy(&word, from + at, sizeof word);
            _mm_stream_si64((void *)(to + at), word);
        }
    }
}

static ALWAYS_INLINE void store_rows(struct plane plane, struct ends ends, size_t unit, bool twins)
{
    for (size_t slab = 0; slab < plane.slabs; slab++) {
        size_t to = slab * plane.to_slab;
        size_t from = slab * plane.from_slab;
        for (size_t row = 0; row < plane.rows; row++, to += plane.to_row, from += plane.from_row) {
            for (int twin = 0; twin <= twins; twin++) {
                prefetch_to_read((uintptr_t)ends.from[twin] + from + ROWS_AHEAD * plane.from_row);
                store_row(ends.to[twin] + to, ends.from[twin] + from, plane.size, unit);
            }
        }
    }
}

#define KERNEL(name, unit, twins)                                                                  \
    static void name(const struct plane *plane, char *to, const char *from, char *twin_to,         \
                     const char *twin_from)                                                        \
    {                                                                                              \
        store_rows(*plane, (struct ends){{to, twin_to}, {from, twin_from}}, unit, twins);          \
    }

KERNEL(single_by_8, 8, false)
KERNEL(single_by_16, 16, false)
KERNEL(twins_by_8, 8, true)
KERNEL(twins_by_16, 16, true)

static const kernel_t kernels[2][2] = {{single_by_8, single_by_16}, {twins_by_8, twins_by_16}};

static void drain_stores(void)
{
    _mm_sfence();
}
#else
static const kernel_t kernels[2][2] = {{NULL}};

static void drain_stores(void)
{
}
#endif

kernel_t rdmai_bypass_kernel(const struct plane *plane, bool twins)
{
    if (plane->size % 8 != 0 || plane->size * plane->rows * plane->slabs < BYPASS_MIN)
        return NULL;
    return kernels[twins][plane->size % 16 == 0];
}

void rdmai_bypass_begin(struct bypass_choice *choice)
{
    const bool trial = ++choice->steps % TRIAL_PERIOD == 4; /* the first steps fault pages in */
    choice->active = choice->prefers != trial;
    choice->started = rdmai_seconds();
}

void rdmai_bypass_end(struct bypass_choice *choice)
{
    if (choice->active)
        drain_stores();
    choice->seconds[choice->active] = rdmai_seconds() - choice->started;
    if (choice->active != choice->prefers)
        choice->prefers = choice->seconds[false] > BYPASS_MARGIN * choice->seconds[true];
}
