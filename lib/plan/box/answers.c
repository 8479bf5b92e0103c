/* What a home tells the owner of some overlaps. The message has each of their parts once, then a
 * pair of indices among those for each overlap, and last the number of overlaps. */
#include "plan/box/directory.h"
#include "plan/box/search.h"
#include "util/sort.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- At a home ---- */

struct box_home {
    struct job *job;
    const struct box_parts *parts;
    const int64_t *corner;
    struct buffer overlaps;
    rdma_status_t status;
};

static bool add_overlap(struct box_home *home, uint32_t target, uint32_t source)
{
    const struct box_part *part = part_at(home->parts, target);
    if (BUFFER_COUNT(&home->overlaps, uint64_t) == OVERLAPS_MAX)
        home->status = FAIL(home->job, RDMA_ERR_LIMIT,
                            "with target box %" PRIu32 " of pid %d, the boxes pass the limit of "
                            "%zu overlaps for one process to find",
                            part->box, part->pid, OVERLAPS_MAX);
    else if (!buffer_reserve(&home->overlaps, sizeof(uint64_t)))
        home->status = no_memory_for_boxes(home->job);
    else
        *BUFFER_PUSH(&home->overlaps, uint64_t) = index_pair(target, source);
    return home->status == RDMA_SUCCESS;
}

/* The home does not raise the error itself, because the message names the process that raises it,
 * which should have one of the boxes. */
static bool found_sources(void *data, uint32_t a, uint32_t b)
{
    if (a != b)
        add_overlap(data, a, b);
    return a == b;
}

/* Keeps the overlap if it starts in this period, and at this home. */
static bool found_overlap(void *data, uint32_t target, uint32_t source)
{
    struct box_home *home = data;
    const struct box_part *a = part_at(home->parts, target), *b = part_at(home->parts, source);
    if (a->continued & b->continued)
        return true;
    for (int d = 0; d < home->parts->ndims; d++) {
        if (overlap_start(a, b, d) < home->corner[d])
            return true;
    }
    return add_overlap(home, target, source);
}

static struct part_list list_side(const struct box_parts *parts, bool is_target, uint32_t *items)
{
    size_t count = 0;
    for (uint32_t i = 0, nparts = (uint32_t)count_parts(parts); i < nparts; i++) {
        if (part_at(parts, i)->is_target == is_target)
            items[count++] = i;
    }
    return (struct part_list){items, count};
}

/* `room` has two indices for each part. */
static rdma_status_t search_home(struct box_home *home, uint32_t *room, size_t *steps)
{
    struct overlap_search search = {home->parts, found_sources, home, 0};
    const struct part_list sources = list_side(home->parts, false, room);
    room += sources.count;
    if (rdmai_search_within(&search, sources, list_side(home->parts, false, room))) {
        search.found = found_overlap;
        rdmai_search_overlaps(&search, list_side(home->parts, true, room), sources);
    }
    *steps += search.steps;
    return home->status;
}

/* Lists pairs of a pid and the index of an overlap that concerns it, by pid. */
static rdma_status_t list_owners(const struct box_home *home, struct buffer *owners)
{
    const uint64_t *overlaps = BUFFER_ITEMS(&home->overlaps, uint64_t);
    if (!buffer_reserve(owners, 2 * home->overlaps.used))
        return no_memory_for_boxes(home->job);
    for (size_t i = 0; i < BUFFER_COUNT(&home->overlaps, uint64_t); i++) {
        const int target = part_at(home->parts, high_index(overlaps[i]))->pid;
        const int source = part_at(home->parts, low_index(overlaps[i]))->pid;
        *BUFFER_PUSH(owners, uint64_t) = index_pair((size_t)target, i);
        if (source != target)
            *BUFFER_PUSH(owners, uint64_t) = index_pair((size_t)source, i);
    }
    return rdmai_radix_sort(BUFFER_ITEMS(owners, uint64_t), BUFFER_COUNT(owners, uint64_t), 32)
               ? RDMA_SUCCESS
               : no_memory_for_boxes(home->job);
}

struct answer_writer {
    const struct box_home *home;
    struct sparse_list *answers;
    int pid;
    uint32_t nparts; /* in the message for that pid */

    /* For each part: one more than the last pid that got it, and its index in that message. */
    uint32_t *told, *index;
};

static uint32_t write_part(struct answer_writer *writer, uint32_t part)
{
    const struct box_parts *parts = writer->home->parts;
    if (writer->told[part] != (uint32_t)writer->pid + 1) {
        writer->told[part] = (uint32_t)writer->pid + 1;
        writer->index[part] = writer->nparts++;
        rdmai_sparse_add(writer->answers, writer->pid, part_at(parts, part), part_size(parts));
    }
    return writer->index[part];
}

/* Overwrites `owners`, which all have one pid. */
static void write_answer(struct answer_writer *writer, uint64_t *owners, uint64_t count)
{
    writer->pid = (int)high_index(owners[0]);
    writer->nparts = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t pair = BUFFER_ITEMS(&writer->home->overlaps, uint64_t)[low_index(owners[i])];
        const uint32_t target = write_part(writer, high_index(pair));
        owners[i] = index_pair(target, write_part(writer, low_index(pair)));
    }
    rdmai_sparse_add(writer->answers, writer->pid, owners, count * sizeof *owners);
    rdmai_sparse_add(writer->answers, writer->pid, &count, sizeof count);
}

static void write_all(struct answer_writer *writer, uint64_t *owners, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && high_index(owners[end]) == high_index(owners[first]))
            end++;
        write_answer(writer, &owners[first], end - first);
    }
}

rdma_status_t rdmai_write_answers(struct job *job, const struct box_parts *parts,
                                  const int64_t *corner, struct sparse_list *answers, size_t *steps)
{
    const size_t nparts = count_parts(parts);
    struct box_home home = {.job = job, .parts = parts, .corner = corner};
    struct buffer owners = {0};
    uint32_t *room = malloc((2 * nparts + 1) * sizeof *room);
    rdma_status_t status = room ? search_home(&home, room, steps) : no_memory_for_boxes(job);
    status = status ? status : list_owners(&home, &owners);
    if (status == RDMA_SUCCESS) {
        memset(room, 0, nparts * sizeof *room);
        write_all(&(struct answer_writer){&home, answers, 0, 0, room, room + nparts},
                  BUFFER_ITEMS(&owners, uint64_t), BUFFER_COUNT(&owners, uint64_t));
    }
    free(room);
    rdmai_buffer_free(&owners);
    rdmai_buffer_free(&home.overlaps);
    return status;
}

/* ---- At an owner ---- */

rdma_status_t rdmai_append_parts(struct job *job, struct box_parts *parts, const char *bytes,
                                 size_t size)
{
    if (count_parts(parts) + size / part_size(parts) > UINT32_MAX ||
        !buffer_append(&parts->bytes, bytes, size))
        return no_memory_for_boxes(job);
    return RDMA_SUCCESS;
}

static rdma_status_t read_answer(struct job *job, const struct eager_message *answer,
                                 struct box_parts *parts, struct buffer *overlaps)
{
    uint64_t count = 0;
    memcpy(&count, answer->bytes + answer->length - sizeof count, sizeof count);
    const size_t parts_size = answer->length - (count + 1) * sizeof count;
    const uint64_t shift = index_pair(count_parts(parts), count_parts(parts));
    const size_t first = BUFFER_COUNT(overlaps, uint64_t);
    TRY(rdmai_append_parts(job, parts, answer->bytes, parts_size));
    if (!buffer_append(overlaps, answer->bytes + parts_size, count * sizeof count))
        return no_memory_for_boxes(job);
    for (size_t i = 0; i < count; i++)
        BUFFER_ITEMS(overlaps, uint64_t)[first + i] += shift;
    return RDMA_SUCCESS;
}

/* Sets the low indices of `order` to those of the parts, by pid and serial. */
static bool sort_parts(const struct box_parts *parts, uint64_t *order)
{
    const size_t count = count_parts(parts);
    for (size_t i = 0; i < count; i++)
        order[i] = index_pair(part_at(parts, i)->serial, i);
    if (!rdmai_radix_sort(order, count, 32))
        return false;
    for (size_t i = 0; i < count; i++)
        order[i] =
            index_pair((size_t)part_at(parts, low_index(order[i]))->pid, low_index(order[i]));
    return rdmai_radix_sort(order, count, 32);
}

/* Copies the parts to the pattern in that order, and once each, though several homes have sent
 * them. `places` gets where each has gone. */
static void keep_parts(const struct box_parts *parts, const uint64_t *order, uint32_t *places,
                       struct box_parts *kept)
{
    const struct box_part *last = NULL;
    uint32_t nkept = 0;
    for (size_t i = 0, count = count_parts(parts); i < count; i++) {
        const struct box_part *part = part_at(parts, low_index(order[i]));
        if (!last || part->pid != last->pid || part->serial != last->serial) {
            memcpy(buffer_take(&kept->bytes, part_size(parts)), part, part_size(parts));
            last = part;
            nkept++;
        }
        places[low_index(order[i])] = nkept - 1;
    }
}

/* Makes the pattern independent of where the homes were, and of the order of their searches. */
static bool sort_pattern(const struct box_parts *parts, struct box_pattern *pattern)
{
    const size_t count = count_parts(parts);
    uint64_t *order = malloc((count + 1) * sizeof *order);
    uint32_t *places = malloc((count + 1) * sizeof *places);
    const bool sorted = order && places && sort_parts(parts, order) &&
                        buffer_reserve(&pattern->parts.bytes, parts->bytes.used);
    if (sorted) {
        keep_parts(parts, order, places, &pattern->parts);
        BUFFER_EACH (&pattern->overlaps, uint64_t, pair)
            *pair = index_pair(places[high_index(*pair)], places[low_index(*pair)]);
    }
    free(order);
    free(places);
    return sorted && rdmai_radix_sort(BUFFER_ITEMS(&pattern->overlaps, uint64_t),
                                      BUFFER_COUNT(&pattern->overlaps, uint64_t), 0);
}

static rdma_status_t refuse_sources(struct job *job, const struct box_parts *parts, uint64_t pair)
{
    const struct box_part *a = part_at(parts, min_size(high_index(pair), low_index(pair)));
    const struct box_part *b = part_at(parts, max_size(high_index(pair), low_index(pair)));
    int64_t position[RDMA_MAX_DIMS];
    char text[POSITION_TEXT_MAX];
    for (int d = 0; d < parts->ndims; d++)
        position[d] = overlap_start(a, b, d);
    return FAIL(job, RDMA_ERR_MISMATCH,
                "source box %" PRIu32 " of pid %d and source box %" PRIu32
                " of pid %d overlap at position %s",
                a->box, a->pid, b->box, b->pid, rdmai_position_text(text, parts->ndims, position));
}

rdma_status_t rdmai_read_answers(struct job *job, const struct eager_list *answers,
                                 struct box_pattern *pattern)
{
    struct box_parts parts = pattern->parts;
    rdma_status_t status = RDMA_SUCCESS;
    pattern->parts.bytes = (struct buffer){0};
    for (size_t i = 0; !status && i < answers->count; i++)
        status = read_answer(job, &answers->items[i], &parts, &pattern->overlaps);
    if (!status && !sort_pattern(&parts, pattern))
        status = no_memory_for_boxes(job);
    rdmai_buffer_free(&parts.bytes);
    TRY(status);
    BUFFER_EACH (&pattern->overlaps, const uint64_t, pair) {
        if (!part_at(&pattern->parts, high_index(*pair))->is_target)
            return refuse_sources(job, &pattern->parts, *pair);
    }
    return RDMA_SUCCESS;
}
