#include "plan/box/directory.h"

#include <stdlib.h>

/* A sample has about this many parts for each subgroup, but at most a quarter of all. */
#define SAMPLE_PER_SUBGROUP 256

struct box_directory {
    rdma_t *ctx;
    rdma_status_t own;
    struct box_parts *parts; /* those that the process holds at this level */
    struct directory_cost *cost;
    struct pid_group group;
    int64_t corner[RDMA_MAX_DIMS]; /* the lowest positions of the group's share of space */

    struct sparse_list out;
    const struct eager_list *in;
};

/* A round, which fails everywhere if the local work before it has failed anywhere. */
static rdma_status_t exchange(struct box_directory *directory)
{
    return rdmai_sparse_exchange(directory->ctx, PLAN_BOXES, directory->own, &directory->out, NULL,
                                 &directory->in);
}

static bool leads(const struct box_directory *directory)
{
    return directory->ctx->job.pid == directory->group.first;
}

/* A round in which all processes of a group get the `bytes` of its first. */
static rdma_status_t tell_group(struct box_directory *directory, void *bytes, size_t size)
{
    for (int i = 0; leads(directory) && i < directory->group.size; i++)
        rdmai_sparse_add(&directory->out, directory->group.first + i, bytes, size);
    TRY(exchange(directory));
    memcpy(bytes, directory->in->items[0].bytes, size);
    return RDMA_SUCCESS;
}

static rdma_status_t count_group(struct box_directory *directory, uint64_t *total)
{
    uint64_t count = count_parts(directory->parts);
    if (count > 0)
        rdmai_sparse_add(&directory->out, directory->group.first, &count, sizeof count);
    TRY(exchange(directory));
    for (size_t i = 0; i < directory->in->count; i++) {
        memcpy(&count, directory->in->items[i].bytes, sizeof count);
        *total += count;
    }
    return tell_group(directory, total, sizeof *total);
}

static rdma_status_t receive_parts(const struct box_directory *directory, struct box_parts *parts)
{
    for (size_t i = 0; i < directory->in->count; i++) {
        const struct eager_message *message = &directory->in->items[i];
        TRY(rdmai_append_parts(&directory->ctx->job, parts, message->bytes, message->length));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t cut_sample(const struct box_directory *directory, struct box_cut *cuts)
{
    struct box_parts sample = {.ndims = directory->parts->ndims};
    rdma_status_t status = receive_parts(directory, &sample);
    if (!status && !rdmai_choose_cuts(&directory->group, &sample, cuts))
        status = no_memory_for_boxes(&directory->ctx->job);
    directory->cost->sampled = max_size(directory->cost->sampled, count_parts(&sample));
    rdmai_buffer_free(&sample.bytes);
    return status;
}

static rdma_status_t agree_on_cuts(struct box_directory *directory, struct box_cut *cuts)
{
    const struct box_parts *parts = directory->parts;
    const struct pid_group *group = &directory->group;
    uint64_t total = 0;
    TRY(count_group(directory, &total));
    const uint64_t wanted =
        min_size(SAMPLE_PER_SUBGROUP * (size_t)(group->nsubgroups > 1 ? group->nsubgroups : 0),
                 (total + 3) / 4);
    for (size_t i = 0, count = count_parts(parts); i < count; i++) {
        /* The cuts use pids as purposes, so this one is negative. */
        if (hash_part(part_at(parts, i), -(uint64_t)group->size) % total < wanted)
            rdmai_sparse_add(&directory->out, group->first, part_at(parts, i), part_size(parts));
    }
    TRY(exchange(directory));
    if (leads(directory))
        directory->own = cut_sample(directory, cuts);
    return tell_group(directory, cuts, (size_t)group->nsubgroups * sizeof *cuts);
}

/* A process sends to one process of each subgroup, and its neighbours to the next ones. */
static rdma_status_t send_parts(struct box_directory *directory, const struct box_cut *cuts)
{
    const struct box_parts *parts = directory->parts;
    const struct pid_group *group = &directory->group;
    const size_t count = count_parts(parts);
    uint32_t *subgroups = malloc((count + 1) * sizeof *subgroups);
    if (!subgroups)
        return no_memory_for_boxes(&directory->ctx->job);
    for (size_t i = 0; i < count; i++)
        subgroups[i] = rdmai_subgroups_of(group, cuts, part_at(parts, i));
    for (int subgroup = 0; subgroup < group->nsubgroups; subgroup++) {
        const int first = first_pid_of(group, subgroup);
        const int pid =
            first + directory->ctx->job.pid % (first_pid_of(group, subgroup + 1) - first);
        for (size_t i = 0; i < count; i++) {
            if (subgroups[i] >> subgroup & 1)
                rdmai_sparse_add(&directory->out, pid, part_at(parts, i), part_size(parts));
        }
    }
    free(subgroups);
    return RDMA_SUCCESS;
}

static void enter_subgroup(struct box_directory *directory, const struct box_cut *cuts)
{
    struct pid_group *group = &directory->group;
    int subgroup = 0;
    while (first_pid_of(group, subgroup + 1) <= directory->ctx->job.pid)
        subgroup++;
    rdmai_raise_corner(group, cuts, subgroup, directory->corner);
    const int first = first_pid_of(group, subgroup);
    *group = (struct pid_group){first, first_pid_of(group, subgroup + 1) - first, 0};
}

static rdma_status_t run_level(struct box_directory *directory, int fanout)
{
    struct box_cut cuts[SUBGROUPS_MAX] = {{0}};
    directory->group.nsubgroups = directory->group.size < fanout ? directory->group.size : fanout;
    TRY(agree_on_cuts(directory, cuts));
    directory->own = send_parts(directory, cuts);
    buffer_clear(&directory->parts->bytes);
    TRY(exchange(directory));
    directory->own = receive_parts(directory, directory->parts);
    enter_subgroup(directory, cuts);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_find_overlaps(rdma_t *ctx, int fanout, rdma_status_t *own,
                                  struct box_pattern *pattern, struct directory_cost *cost)
{
    struct box_directory directory = {.ctx = ctx,
                                      .own = *own,
                                      .parts = &pattern->parts,
                                      .cost = cost,
                                      .group.size = ctx->job.nprocs};
    *cost = (struct directory_cost){0};
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        directory.corner[d] = INT64_MIN;
    for (int64_t served = 1; served < ctx->job.nprocs; served *= fanout)
        TRY(run_level(&directory, fanout));

    cost->held = count_parts(&pattern->parts);
    if (!directory.own)
        directory.own = rdmai_write_answers(&ctx->job, &pattern->parts, directory.corner,
                                            &directory.out, &cost->steps);
    buffer_clear(&pattern->parts.bytes);
    TRY(exchange(&directory));
    *own = rdmai_read_answers(&ctx->job, directory.in, pattern);
    return RDMA_SUCCESS;
}
