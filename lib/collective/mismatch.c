#include "collective/collective.h"

#include <inttypes.h>
#include <stdio.h>

#define NO_FINDING INT64_MAX

struct shape_text {
    char text[120];
};

static struct shape shape_at(const rdma_t *ctx, size_t index)
{
    return index < count_collectives(ctx) ? collective_at(ctx, index)->shape : (struct shape){0};
}

static bool counts_bytes(const struct shape *shape)
{
    return shape->kind == COLLECTIVE_BROADCAST || shape->kind == COLLECTIVE_ALLGATHER;
}

static struct shape_text describe(const struct shape *shape, size_t index)
{
    struct shape_text described;
    char rest[64] = "";
    if (shape->kind == COLLECTIVE_BROADCAST)
        snprintf(rest, sizeof rest, ", root %d", (int)shape->root);
    if (shape->kind == COLLECTIVE_ALLREDUCE || shape->kind == COLLECTIVE_EXSCAN)
        snprintf(rest, sizeof rest, ", %s, %s", rdmai_type_names[shape->type],
                 rdmai_op_names[shape->op]);
    if (shape->kind != COLLECTIVE_NONE)
        snprintf(described.text, sizeof described.text, "%s(%s %" PRIu64 "%s)", call_of(shape),
                 counts_bytes(shape) ? "size" : "count", shape->count, rest);
    else if (index > 0)
        snprintf(described.text, sizeof described.text, "only %zu", index);
    else
        snprintf(described.text, sizeof described.text, "none");
    return described;
}

static const char *difference(const struct shape *a, const struct shape *b)
{
    if (a->kind == COLLECTIVE_NONE || b->kind == COLLECTIVE_NONE)
        return "is missing";
    if (a->kind != b->kind)
        return "differs in kind";
    if (a->count != b->count)
        return counts_bytes(a) ? "differs in size" : "differs in count";
    if (a->type != b->type)
        return "differs in type";
    if (a->op != b->op)
        return "differs in op";
    return a->root != b->root ? "differs in root" : "differs in its array's type or shape";
}

static rdma_status_t share_shapes(rdma_t *ctx, struct comparison *it)
{
    for (size_t i = 0; i < SHAPES_AT_ONCE; i++)
        it->shapes[i] = shape_at(ctx, it->first + i);
    it->step = COMPARE_SHAPES;
    return CALL_MPI(&ctx->job, MPI_Ibcast, it->shapes, (int)sizeof it->shapes, MPI_BYTE, 0,
                    ctx->job.comm, &it->request);
}

static rdma_status_t share_finding(rdma_t *ctx, struct comparison *it)
{
    it->finding = NO_FINDING;
    for (size_t i = SHAPES_AT_ONCE; i-- > 0;) {
        const struct shape own = shape_at(ctx, it->first + i);
        if (memcmp(&own, &it->shapes[i], sizeof own) != 0)
            it->finding = (int64_t)i * ctx->job.nprocs + ctx->job.pid;
    }
    it->step = COMPARE_FINDING;
    return CALL_MPI(&ctx->job, MPI_Iallreduce, MPI_IN_PLACE, &it->finding, 1, MPI_INT64_T, MPI_MIN,
                    ctx->job.comm, &it->request);
}

/* All write a cause, and that of the pid in the finding replaces the others. */
static rdma_status_t share_cause(rdma_t *ctx, struct comparison *it)
{
    const size_t position = (size_t)(it->finding / ctx->job.nprocs), index = it->first + position;
    const struct shape own = shape_at(ctx, index), *first = &it->shapes[position];
    snprintf(it->cause, CAUSE_MAX,
             "collective %zu %s: pid 0 has queued %s, and pid %d %s; call rdma_discard to go on",
             index + 1, difference(first, &own), describe(first, index).text, ctx->job.pid,
             describe(&own, index).text);
    it->step = COMPARE_CAUSE;
    return rdmai_cause_post(&ctx->job, (int)(it->finding % ctx->job.nprocs), it->cause,
                            &it->request);
}

static rdma_status_t take_step(rdma_t *ctx, struct comparison *it)
{
    if (it->step == COMPARE_START)
        return share_shapes(ctx, it);
    if (it->step == COMPARE_SHAPES)
        return share_finding(ctx, it);
    if (it->step == COMPARE_CAUSE)
        return FAIL(&ctx->job, RDMA_ERR_MISMATCH, "%s", it->cause);
    if (it->finding != NO_FINDING)
        return share_cause(ctx, it);
    if (it->shapes[SHAPES_AT_ONCE - 1].kind == COLLECTIVE_NONE)
        return FAIL(&ctx->job, RDMA_ERR_MPI,
                    "a header is damaged: equal collectives seem to differ");
    it->first += SHAPES_AT_ONCE;
    return share_shapes(ctx, it);
}

rdma_status_t rdmai_compare_collectives(rdma_t *ctx, bool *progress)
{
    struct comparison *it = &ctx->collectives->comparison;
    rdma_status_t status = RDMA_SUCCESS;
    for (bool done = true; done && !status;) {
        status = test_request(&ctx->job, &it->request, &done);
        if (done && !status)
            status = take_step(ctx, it);
        *progress |= done;
    }
    if (status)
        it->step = COMPARE_NOTHING;
    return status;
}
