/* Chooses the order in which a copy visits its blocks.
 *
 * Each side has a level with its shortest stride. If those are the same level, it comes first, and
 * the copy is one of rows. Otherwise the two come first: they are a matrix to transpose, and any
 * part of the packed bytes that holds a few of its rows uses whole cache lines on both sides. */
#include "layout/layout.h"

/* A matrix's rows are cut if they are longer than this, or few would fit in the cache. */
#define ROW_MAX (4 * KIB)
#define CUT_ROW_MIN 256

enum { TO, FROM };

struct axis {
    uint64_t count;
    int64_t stride[2];
};

struct axes {
    size_t block;
    size_t count;
    struct axis items[LAYOUT_LEVELS];
    ptrdiff_t shift[2];
};

/* Sorts by one side's strides, and makes those positive. */
static void follow(struct axes *axes, int side)
{
    for (size_t i = 0; i < axes->count; i++) {
        struct axis axis = axes->items[i];
        const bool flipped = axis.stride[side] < 0;
        for (int each = TO; flipped && each <= FROM; each++) {
            axes->shift[each] += (ptrdiff_t)(axis.count - 1) * axis.stride[each];
            axis.stride[each] = -axis.stride[each];
        }
        size_t at = i;
        for (; at > 0 && axes->items[at - 1].stride[side] > axis.stride[side]; at--)
            axes->items[at] = axes->items[at - 1];
        axes->items[at] = axis;
    }
}

static void store(const struct axes *axes, struct layout *to, struct layout *from)
{
    *to = *from = (struct layout){.block = axes->block};
    for (const struct axis *axis = axes->items; axis < axes->items + axes->count; axis++)
        rdmai_layout_append_both(to, (struct level){axis->count, axis->stride[TO]}, from,
                                 (struct level){axis->count, axis->stride[FROM]});
}

static void load(struct axes *axes, const struct layout *to, const struct layout *from)
{
    axes->block = from->block;
    axes->count = 0;
    for (size_t d = 0; d < from->levels; d++) {
        if (from->level[d].count > 1)
            axes->items[axes->count++] =
                (struct axis){from->level[d].count, {to->level[d].stride, from->level[d].stride}};
    }
}

/* Puts the axes in the order of one side, except that the other side's shortest stride comes second
 * if blocks are shorter than the cache lines that they would otherwise use in part. */
static struct axes led_by(struct axes axes, int side)
{
    struct layout to, from;
    follow(&axes, side);
    store(&axes, &to, &from);
    load(&axes, &to, &from);
    size_t shortest = 0;
    for (size_t i = 1; i < axes.count; i++) {
        if (stride_length(axes.items[i].stride[!side]) <
            stride_length(axes.items[shortest].stride[!side]))
            shortest = i;
    }
    if (shortest > 1 && axes.block < 4 * CACHE_LINE) {
        const struct axis second = axes.items[shortest];
        memmove(&axes.items[2], &axes.items[1], (shortest - 1) * sizeof second);
        axes.items[1] = second;
    }
    return axes;
}

static bool is_contiguous(const struct axes *axes, int side)
{
    struct layout sides[2];
    store(axes, &sides[TO], &sides[FROM]);
    rdmai_layout_simplify(&sides[side]);
    return sides[side].levels == 0;
}

static bool is_matrix(const struct axes *axes, int side)
{
    return axes->count >= 2 && axes->block < CACHE_LINE &&
           stride_length(axes->items[1].stride[!side]) <
               stride_length(axes->items[0].stride[!side]);
}

/* Cuts long rows into equal lengths, if a level is free and some length divides them. */
static void cut_rows(struct axes *axes)
{
    struct axis *row = &axes->items[0];
    if (axes->count == LAYOUT_LEVELS || row->count * axes->block <= ROW_MAX)
        return;
    for (uint64_t count = ROW_MAX / 2 / axes->block; count * axes->block >= CUT_ROW_MIN; count--) {
        if (row->count % count != 0)
            continue;
        memmove(&axes->items[3], &axes->items[2], (axes->count++ - 2) * sizeof *row);
        axes->items[2] =
            (struct axis){row->count / count,
                          {row->stride[TO] * (int64_t)count, row->stride[FROM] * (int64_t)count}};
        row->count = count;
        return;
    }
}

/* A matrix is packed along its shorter side, so that a part has as many rows as possible.
 * Otherwise, a side that is contiguous in the packed order needs no packing. */
static int choose_leader(const struct axes *led)
{
    if (is_matrix(&led[FROM], FROM))
        return led[TO].items[0].count <= led[FROM].items[0].count ? TO : FROM;
    return is_contiguous(&led[TO], TO) && !is_contiguous(&led[FROM], FROM) ? TO : FROM;
}

struct layout_shifts rdmai_layout_order(struct layout *to, struct layout *from)
{
    struct axes given = {0};
    load(&given, to, from);
    struct axes led[] = {led_by(given, TO), led_by(given, FROM)};
    const int leader = choose_leader(led);
    struct axes *axes = &led[leader];
    if (is_matrix(axes, leader))
        cut_rows(axes);
    store(axes, to, from);
    return (struct layout_shifts){axes->shift[TO], axes->shift[FROM]};
}
