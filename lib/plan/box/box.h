/* Constructs a box plan, which plan/strided then runs. setup.c takes these steps:
 *
 *     parts.c      checks the caller's boxes, and shifts them into the period
 *     directory.c  sends them to their homes, along the cuts of cuts.c; each home finds the
 *                  overlaps (search.c) and tells the owners
 *     pieces.c     turns the overlaps into pieces, less the cells that are their own sources
 *
 * Everything up to the last step counts cells, so rdma_halo_create_like repeats only that one. */
#ifndef RDMAI_PLAN_BOX_BOX_H
#define RDMAI_PLAN_BOX_BOX_H

#include "plan/plan.h"

/* An array or a box has fewer bytes than this, so that sums of a few offsets cannot overflow. */
#define BOX_SIZE_LIMIT ((size_t)1 << 60)

#define PARTS_MAX ((size_t)1 << 22)    /* of one process's boxes, and of its arrays */
#define OVERLAPS_MAX ((size_t)1 << 24) /* at one home */

/* ---- Parts ---- */

struct part_axis {
    int64_t first;
    uint64_t count; /* above 0; the last position may pass the period, and even INT64_MAX */
    int64_t stride; /* in cells */
};

/* A box that is not empty has a part for each period that it touches: its cells from that period
 * on, shifted so that they start within the period from 0. A part is not cut where that period
 * ends. So an overlap is found whole, between the two parts in whose period it starts. */
struct box_part {
    int pid;
    int narrays; /* of that process */
    int array;
    uint32_t serial; /* orders that process's parts */
    uint32_t box;    /* among its sources or its targets */
    uint16_t is_target;
    uint16_t
        continued; /* a bit for each dimension in which the box has started in an earlier period */
    uint64_t offset;
    struct part_axis axes[];
};

struct box_parts {
    struct buffer bytes;
    int ndims;
};

static inline size_t part_size(const struct box_parts *parts)
{
    return sizeof(struct box_part) + (size_t)parts->ndims * sizeof(struct part_axis);
}

static inline size_t count_parts(const struct box_parts *parts)
{
    return parts->bytes.used / part_size(parts);
}

static inline const struct box_part *part_at(const struct box_parts *parts, size_t index)
{
    return (const void *)(parts->bytes.bytes + index * part_size(parts));
}

static inline const char *side_name(bool is_target)
{
    return is_target ? "target" : "source";
}

/* Whether the axis has a cell at `position` or after it. */
static inline bool reaches(const struct part_axis *axis, int64_t position)
{
    return position <= axis->first || (uint64_t)position - (uint64_t)axis->first < axis->count;
}

/* Where the overlap of two parts starts in dimension `d`. */
static inline int64_t overlap_start(const struct box_part *a, const struct box_part *b, int d)
{
    return a->axes[d].first > b->axes[d].first ? a->axes[d].first : b->axes[d].first;
}

/* ---- The pattern ---- */

/* Two indices in one number, which sorts by the first. */
static inline uint64_t index_pair(size_t high, size_t low)
{
    return (uint64_t)high << 32 | low;
}

static inline uint32_t high_index(uint64_t pair)
{
    return (uint32_t)(pair >> 32);
}

static inline uint32_t low_index(uint64_t pair)
{
    return (uint32_t)pair;
}

/* The caller's box that has the most cells, or ends furthest into its array. */
struct largest_box {
    size_t cells, box;
    bool is_target;
};

/* What one process knows of a box plan, whatever its cells hold. */
struct box_pattern {
    int narrays;
    struct buffer lengths; /* a size_t for each array: its cells up to the last that a box has */
    struct largest_box largest;

    /* The caller's parts at first. After the directory, all that take part in its overlaps, by pid
     * and serial. */
    struct box_parts parts;
    struct buffer overlaps; /* ascending pairs of indices among the parts: a target, and a source */
};

/* Local. Checks `boxes`, and fills in a zeroed pattern but for its overlaps. */
rdma_status_t rdmai_read_boxes(struct job *job, const rdma_boxes_t *boxes,
                               struct box_pattern *pattern);

struct strided_plan;

/* Local. Gives the plan its arrays and pieces, for each of its fields. */
rdma_status_t rdmai_add_box_pieces(struct strided_plan *plan, const struct box_pattern *pattern);

#define POSITION_TEXT_MAX (RDMA_MAX_DIMS * 22 + 2)

/* Writes "(1, -2, 3)", and returns `text`. */
const char *rdmai_position_text(char text[POSITION_TEXT_MAX], int ndims, const int64_t *position);

static inline rdma_status_t check_ndims(struct job *job, int ndims)
{
    return ndims >= 1 && ndims <= RDMA_MAX_DIMS
               ? RDMA_SUCCESS
               : FAIL(job, RDMA_ERR_ARGUMENT, "ndims is %d, not 1 to %d", ndims, RDMA_MAX_DIMS);
}

static inline rdma_status_t no_memory_for_boxes(struct job *job)
{
    return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the lists of boxes");
}

#endif
