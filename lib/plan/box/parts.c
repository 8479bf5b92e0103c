/* Checks one process's boxes, and makes their parts. */
#include "layout/layout.h"
#include "plan/box/box.h"

#include <inttypes.h>
#include <stdio.h>

/* The box that is being read. */
struct box_reader {
    struct job *job;
    const rdma_boxes_t *boxes;
    struct box_pattern *pattern;
    const rdma_box_t *box;
    size_t index;
    bool is_target;
};

#define BAD_BOX(reader, status, text, ...)                                                         \
    FAIL((reader)->job, status, "%s box %zu of pid %d " text, side_name((reader)->is_target),      \
         (reader)->index, (reader)->job->pid, __VA_ARGS__)

const char *rdmai_position_text(char text[POSITION_TEXT_MAX], int ndims, const int64_t *position)
{
    size_t length = 0;
    for (int d = 0; d < ndims; d++)
        length += (size_t)snprintf(text + length, POSITION_TEXT_MAX - length, "%s%" PRId64 "%s",
                                   d ? ", " : "(", position[d], d + 1 == ndims ? ")" : "");
    return text;
}

static rdma_status_t check_list(struct job *job, const rdma_box_t *list, size_t count,
                                bool is_target)
{
    const char *side = side_name(is_target);
    if (count > 0 && !list)
        return FAIL(job, RDMA_ERR_ARGUMENT, "%ss is NULL, but pid %d has %zu of them", side,
                    job->pid, count);
    if (count > PTRDIFF_MAX / sizeof *list)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the size of pid %d's %zu %ss overflows", job->pid,
                    count, side);
    if (count > PARTS_MAX)
        return FAIL(job, RDMA_ERR_LIMIT, "pid %d has %zu %ss, past the limit of %zu boxes",
                    job->pid, count, side, PARTS_MAX);
    return RDMA_SUCCESS;
}

static rdma_status_t check_boxes(struct job *job, const rdma_boxes_t *boxes)
{
    if (!boxes)
        return FAIL(job, RDMA_ERR_ARGUMENT, "boxes is NULL");
    TRY(check_ndims(job, boxes->ndims));
    if (!all_zero(boxes->reserved, sizeof boxes->reserved))
        return FAIL(job, RDMA_ERR_ARGUMENT, "the reserved members of pid %d's boxes are not zero",
                    job->pid);
    if (boxes->narrays < 0)
        return FAIL(job, RDMA_ERR_ARGUMENT, "pid %d has a negative narrays, %d", job->pid,
                    boxes->narrays);
    if ((size_t)boxes->narrays > PARTS_MAX)
        return FAIL(job, RDMA_ERR_LIMIT, "pid %d has %d arrays, past the limit of %zu", job->pid,
                    boxes->narrays, PARTS_MAX);
    for (int d = 0; d < boxes->ndims; d++) {
        if (boxes->period[d] < 0)
            return FAIL(job, RDMA_ERR_ARGUMENT,
                        "pid %d has a negative period in dimension %d, %" PRId64, job->pid, d,
                        boxes->period[d]);
    }
    TRY(check_list(job, boxes->sources, boxes->nsources, false));
    return check_list(job, boxes->targets, boxes->ntargets, true);
}

static bool is_empty(const rdma_box_t *box, int ndims)
{
    for (int d = 0; d < ndims; d++) {
        if (box->count[d] == 0)
            return true;
    }
    return false;
}

static rdma_status_t check_axis(const struct box_reader *reader, int d)
{
    const rdma_box_t *box = reader->box;
    if (box->stride[d] == 0 && box->count[d] > 1)
        return BAD_BOX(reader, RDMA_ERR_ARGUMENT, "has stride 0 and count %zu in dimension %d",
                       box->count[d], d);
    if (box->count[d] - 1 > (uint64_t)INT64_MAX - (uint64_t)box->first[d])
        return BAD_BOX(reader, RDMA_ERR_ARGUMENT,
                       "has positions that overflow in dimension %d, with first %" PRId64
                       " and count %zu",
                       d, box->first[d], box->count[d]);
    return RDMA_SUCCESS;
}

/* Checks where the box lies in its array, and notes that in the pattern. */
static rdma_status_t measure(const struct box_reader *reader)
{
    const rdma_box_t *box = reader->box;
    struct box_pattern *pattern = reader->pattern;
    struct layout cells = {.block = 1, .levels = (size_t)reader->boxes->ndims};
    struct reach reach;
    if (box->array < 0 || box->array >= pattern->narrays)
        return BAD_BOX(reader, RDMA_ERR_ARGUMENT, "is in array %d, but narrays is %d", box->array,
                       pattern->narrays);
    for (int d = 0; d < reader->boxes->ndims; d++) {
        TRY(check_axis(reader, d));
        cells.level[d] = (struct level){box->count[d], box->stride[d]};
    }
    if (!rdmai_layout_measure(&cells, BOX_SIZE_LIMIT, &reach) || box->offset >= BOX_SIZE_LIMIT)
        return BAD_BOX(reader, RDMA_ERR_ARGUMENT, "has a size that overflows, from offset %zu",
                       box->offset);
    if (reach.below > box->offset)
        return BAD_BOX(reader, RDMA_ERR_ARGUMENT,
                       "has a cell at offset -%zu, before its array's start",
                       reach.below - box->offset);

    const size_t end = box->offset + reach.above;
    size_t *length = &BUFFER_ITEMS(&pattern->lengths, size_t)[box->array];
    *length = max_size(*length, end);
    if (max_size(end, reach.total) > pattern->largest.cells)
        pattern->largest =
            (struct largest_box){max_size(end, reach.total), reader->index, reader->is_target};
    return RDMA_SUCCESS;
}

/* The box's first position in dimension `d`, shifted into the period from 0 if there is one. */
static int64_t shifted_first(const struct box_reader *reader, int d)
{
    const int64_t first = reader->box->first[d], period = reader->boxes->period[d];
    if (period == 0)
        return first;
    return first % period < 0 ? first % period + period : first % period;
}

/* Sets `periods` to how many the box touches in each dimension, and `*nparts` to their product. */
static rdma_status_t count_periods(const struct box_reader *reader, size_t *periods, size_t *nparts)
{
    const int ndims = reader->boxes->ndims;
    char text[POSITION_TEXT_MAX];
    *nparts = 1; /* at most the number of cells, so it cannot overflow */
    for (int d = 0; d < ndims; d++) {
        const uint64_t period = (uint64_t)reader->boxes->period[d], count = reader->box->count[d];
        if (!reader->is_target && period > 0 && count > period)
            return BAD_BOX(reader, RDMA_ERR_MISMATCH,
                           "has two cells of position %s, as its count of %" PRIu64
                           " in dimension %d exceeds the period of %" PRIu64,
                           rdmai_position_text(text, ndims, reader->box->first), count, d, period);
        periods[d] = period ? ((uint64_t)shifted_first(reader, d) + count - 1) / period + 1 : 1;
        *nparts *= periods[d];
    }
    if (!fits(count_parts(&reader->pattern->parts), *nparts, PARTS_MAX))
        return BAD_BOX(reader, RDMA_ERR_LIMIT,
                       "touches %zu periods, past the limit of %zu for all boxes of a process",
                       *nparts, PARTS_MAX);
    return RDMA_SUCCESS;
}

/* `number` counts through the periods that the box touches, with dimension 0 fastest. */
static void add_part(const struct box_reader *reader, const size_t *periods, size_t number)
{
    const rdma_box_t *box = reader->box;
    struct box_parts *parts = &reader->pattern->parts;
    const size_t serial = count_parts(parts);
    struct box_part *part = (void *)buffer_take(&parts->bytes, part_size(parts));
    *part = (struct box_part){.pid = reader->job->pid,
                              .narrays = reader->boxes->narrays,
                              .array = box->array,
                              .serial = (uint32_t)serial,
                              .box = (uint32_t)reader->index,
                              .is_target = reader->is_target,
                              .offset = box->offset};
    for (int d = 0; d < parts->ndims; number /= periods[d++]) {
        struct part_axis *axis = &part->axes[d];
        *axis = (struct part_axis){shifted_first(reader, d), box->count[d],
                                   box->count[d] > 1 ? box->stride[d] : 0};
        if (number % periods[d] == 0)
            continue;
        const uint64_t skipped =
            number % periods[d] * (uint64_t)reader->boxes->period[d] - (uint64_t)axis->first;
        axis->first = 0;
        axis->count -= skipped;
        part->offset += skipped * (uint64_t)axis->stride;
        part->continued |= 1U << d;
    }
}

static rdma_status_t read_box(const struct box_reader *reader)
{
    struct box_parts *parts = &reader->pattern->parts;
    size_t periods[RDMA_MAX_DIMS] = {1, 1, 1, 1, 1, 1};
    size_t nparts = 0;
    if (!all_zero(reader->box->reserved, sizeof reader->box->reserved))
        return BAD_BOX(reader, RDMA_ERR_ARGUMENT, "%s", "has reserved members that are not zero");
    if (is_empty(reader->box, parts->ndims))
        return RDMA_SUCCESS;
    TRY(measure(reader));
    TRY(count_periods(reader, periods, &nparts));
    if (!buffer_reserve(&parts->bytes, nparts * part_size(parts)))
        return no_memory_for_boxes(reader->job);
    for (size_t number = 0; number < nparts; number++)
        add_part(reader, periods, number);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_read_boxes(struct job *job, const rdma_boxes_t *boxes,
                               struct box_pattern *pattern)
{
    TRY(check_boxes(job, boxes));
    pattern->narrays = boxes->narrays;
    pattern->parts.ndims = boxes->ndims;
    if (!buffer_reserve(&pattern->lengths, (size_t)boxes->narrays * sizeof(size_t)))
        return no_memory_for_boxes(job);
    for (int i = 0; i < boxes->narrays; i++)
        *BUFFER_PUSH(&pattern->lengths, size_t) = 0;

    for (size_t i = 0; i < boxes->nsources; i++)
        TRY(read_box(&(struct box_reader){job, boxes, pattern, &boxes->sources[i], i, false}));
    for (size_t i = 0; i < boxes->ntargets; i++)
        TRY(read_box(&(struct box_reader){job, boxes, pattern, &boxes->targets[i], i, true}));
    return RDMA_SUCCESS;
}
