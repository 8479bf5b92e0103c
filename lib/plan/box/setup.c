/* Creates a box plan, from boxes or like another. */
#include "plan/box/directory.h"
#include "plan/strided/strided.h"

#include <inttypes.h>
#include <limits.h>

struct box_plan {
    struct strided_plan strided;
    struct box_pattern pattern;
};

static rdma_status_t check_sizes(const rdma_halo_t *halo, const struct box_pattern *pattern)
{
    struct job *job = &halo->ctx->job;
    if (pattern->largest.cells > (BOX_SIZE_LIMIT - 1) / halo->cell_size)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "%s box %zu of pid %d has a size that overflows, with %zu cells of %zu bytes",
                    side_name(pattern->largest.is_target), pattern->largest.box, job->pid,
                    pattern->largest.cells, halo->cell_size);
    if ((size_t)pattern->narrays > INT_MAX / halo->nfields)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "the number of pid %d's arrays overflows, with %d for each of %zu fields",
                    job->pid, pattern->narrays, halo->nfields);
    return RDMA_SUCCESS;
}

/* What all processes must have alike. */
struct box_space {
    int64_t ndims;
    int64_t period[RDMA_MAX_DIMS];
};

static rdma_status_t compare_spaces(struct job *job, const struct box_space *theirs,
                                    const struct box_space *ours)
{
    if (theirs->ndims != ours->ndims)
        return FAIL(job, RDMA_ERR_MISMATCH, "pid %d has ndims %d, but pid %d has %d", job->pid - 1,
                    (int)theirs->ndims, job->pid, (int)ours->ndims);
    for (int d = 0; d < ours->ndims; d++) {
        if (theirs->period[d] != ours->period[d])
            return FAIL(job, RDMA_ERR_MISMATCH,
                        "pid %d has a period of %" PRId64
                        " in dimension %d, but pid %d has %" PRId64,
                        job->pid - 1, theirs->period[d], d, job->pid, ours->period[d]);
    }
    return RDMA_SUCCESS;
}

/* Each process compares with the one before it. The directory's first round, which carries no
 * parts, spreads any difference. */
static rdma_status_t agree_on_space(rdma_t *ctx, const rdma_boxes_t *boxes, rdma_status_t *own)
{
    struct job *job = &ctx->job;
    struct box_space ours = {0}, theirs;
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    if (!*own) {
        ours.ndims = boxes->ndims;
        memcpy(ours.period, boxes->period, (size_t)boxes->ndims * sizeof *ours.period);
    }
    if (job->pid + 1 < job->nprocs)
        rdmai_sparse_add(&sparse, job->pid + 1, &ours, sizeof ours);
    TRY(rdmai_sparse_exchange(ctx, PLAN_BOXES, *own, &sparse, NULL, &in));
    if (in->count > 0) {
        memcpy(&theirs, in->items[0].bytes, sizeof theirs);
        *own = compare_spaces(job, &theirs, &ours);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t open_plan(struct box_plan *plan, rdma_status_t agreed, rdma_status_t own,
                               rdma_halo_t **result)
{
    if (!agreed && !own) {
        rdmai_sparse_forget(plan->strided.halo.ctx);
        own = rdmai_add_box_pieces(&plan->strided, &plan->pattern);
    }
    return rdmai_strided_open(&plan->strided, agreed, own, result);
}

static rdma_status_t copy_pattern(struct job *job, struct box_pattern *to,
                                  const struct box_pattern *from)
{
    *to = (struct box_pattern){
        .narrays = from->narrays, .largest = from->largest, .parts.ndims = from->parts.ndims};
    return buffer_append(&to->lengths, from->lengths.bytes, from->lengths.used) &&
                   buffer_append(&to->parts.bytes, from->parts.bytes.bytes,
                                 from->parts.bytes.used) &&
                   buffer_append(&to->overlaps, from->overlaps.bytes, from->overlaps.used)
               ? RDMA_SUCCESS
               : no_memory_for_boxes(job);
}

/* A piece has sizes of both its ends, so all must have checked theirs before any is made. */
static rdma_status_t create_like(const rdma_halo_t *model, rdma_halo_t *halo, rdma_halo_t **result)
{
    struct box_plan *plan = (struct box_plan *)halo;
    const struct box_pattern *pattern = &((const struct box_plan *)model)->pattern;
    rdma_status_t own = check_sizes(halo, pattern);
    own = own ? own : copy_pattern(&halo->ctx->job, &plan->pattern, pattern);
    const rdma_status_t agreed =
        rdmai_sparse_exchange(halo->ctx, PLAN_BOXES, own, NULL, NULL, NULL);
    return open_plan(plan, agreed, own, result);
}

static void release(rdma_halo_t *halo)
{
    struct box_pattern *pattern = &((struct box_plan *)halo)->pattern;
    rdmai_buffer_free(&pattern->lengths);
    rdmai_buffer_free(&pattern->parts.bytes);
    rdmai_buffer_free(&pattern->overlaps);
    rdmai_strided_release(halo);
}

static const struct halo_kind box_kind = {STRIDED_HOOKS(true),   .pipeline = rdmai_strided_pipeline,
                                          .id = PLAN_BOXES,      .size = sizeof(struct box_plan),
                                          .array_noun = "array", .like = create_like,
                                          .release = release};

static rdma_status_t create(rdma_t *ctx, const rdma_boxes_t *boxes, rdma_type_t type, size_t width,
                            unsigned flags, rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new_typed(ctx, &box_kind, check_no_flags(&ctx->job, flags), type, width, result,
                             &halo));
    struct box_plan *plan = (struct box_plan *)halo;
    struct directory_cost cost;
    rdma_status_t own = rdmai_read_boxes(&ctx->job, boxes, &plan->pattern);
    own = own ? own : check_sizes(halo, &plan->pattern);
    rdma_status_t agreed = agree_on_space(ctx, boxes, &own);
    agreed = agreed ? agreed : rdmai_find_overlaps(ctx, SUBGROUPS_MAX, &own, &plan->pattern, &cost);
    return open_plan(plan, agreed, own, result);
}

rdma_status_t rdma_halo_create_boxes(rdma_t *ctx, const rdma_boxes_t *boxes, rdma_type_t type,
                                     size_t width, unsigned flags, rdma_halo_t **halo)
{
    return PUBLIC_CALL(ctx, create(ctx, boxes, type, width, flags, halo));
}
