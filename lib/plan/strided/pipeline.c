/* A whole exchange of a plan with large pieces, which packs and unpacks them a part at a time. */
#include "channel/pipeline.h"
#include "plan/strided/strided.h"

/* The process's own pieces are copied in parts of this size, between the others' chunks. */
#define OWN_PART (128 * KIB)

struct parts {
    const struct strided_plan *plan;
    const struct strided_peer *self; /* NULL unless it has pieces of its own */
    size_t own_piece, own_done;      /* how far those have been copied */
};

static char *first_block(const struct strided_plan *plan, const struct piece_end *end)
{
    return plan->halo.arrays[end->array].host + end->offset;
}

/* The last of a message's pieces that starts at or before `start`. */
static const struct plan_piece *const *piece_at(const struct strided_peer *peer,
                                                enum piece_side side, size_t start)
{
    const struct plan_piece *const *piece = peer->pieces[side];
    for (size_t count = peer->npieces[side]; count > 1; count -= count / 2) {
        if (piece[count / 2]->packed <= start)
            piece += count / 2;
    }
    return piece;
}

static char *find_in_piece(void *data, size_t endpoint, bool sending, size_t start, size_t size)
{
    const struct strided_plan *plan = ((const struct parts *)data)->plan;
    const enum piece_side side = sending ? SIDE_SOURCE : SIDE_TARGET;
    const struct plan_piece *piece = *piece_at(&plan->peers[endpoint], side, start);
    const struct piece_end *end = end_of(piece, side);
    if (!fits(start - piece->packed, size, layout_total(&end->layout)))
        return NULL;
    return rdmai_layout_find_part(&end->layout, first_block(plan, end), start - piece->packed,
                                  size);
}

static void copy_pieces(void *data, size_t endpoint, bool sending, size_t start, size_t size,
                        char *packed)
{
    const struct strided_plan *plan = ((const struct parts *)data)->plan;
    const struct strided_peer *peer = &plan->peers[endpoint];
    const enum piece_side side = sending ? SIDE_SOURCE : SIDE_TARGET;
    if (size == 0)
        return;
    for (const struct plan_piece *const *piece = piece_at(peer, side, start);
         piece < peer->pieces[side] + peer->npieces[side] && (*piece)->packed < start + size;
         piece++) {
        const struct piece_end *end = end_of(*piece, side);
        const size_t from = max_size(start, (*piece)->packed);
        const size_t to = min_size(start + size, (*piece)->packed + layout_total(&end->layout));
        if (from < to && sending)
            rdmai_layout_gather_part(&end->layout, first_block(plan, end), from - (*piece)->packed,
                                     to - from, packed + (from - start));
        else if (from < to)
            rdmai_layout_scatter_part(&end->layout, first_block(plan, end), from - (*piece)->packed,
                                      to - from, packed + (from - start));
    }
}

static bool copy_own(void *data)
{
    struct parts *parts = data;
    const size_t count = parts->self ? parts->self->npieces[SIDE_SOURCE] : 0;
    for (size_t room = OWN_PART; room > 0 && parts->own_piece < count;) {
        const struct plan_piece *piece = parts->self->pieces[SIDE_SOURCE][parts->own_piece];
        const size_t rest = layout_total(&piece->source.layout) - parts->own_done;
        const size_t size = min_size(rest, room);
        rdmai_layout_copy_part(&piece->target.layout, first_block(parts->plan, &piece->target),
                               &piece->source.layout, first_block(parts->plan, &piece->source),
                               parts->own_done, size);
        room -= size;
        parts->own_piece += size == rest;
        parts->own_done = size == rest ? 0 : parts->own_done + size;
    }
    return parts->own_piece < count;
}

static rdma_status_t refuse(rdma_halo_t *halo, const struct pipelined_step *step)
{
    const rdma_status_t status = check_op_header(halo, step->differing->pid, step->differing->in);
    if (!step->has_written)
        return status;
    return HALO_FAIL(halo, RDMA_ERR_MISMATCH,
                     "pid %d chose another operation than RDMA_OP_COPY, and came so late that "
                     "cells from other neighbours may have been written",
                     step->differing->pid);
}

rdma_status_t rdmai_strided_pipeline(rdma_halo_t *halo, bool *ran)
{
    const struct strided_plan *plan = (struct strided_plan *)halo;
    struct channel *channel = &halo->channel;
    *ran = copies_directly(plan, true) && !channel->device_buffers;
    if (!*ran)
        return RDMA_SUCCESS;
    const struct endpoint *self = channel_endpoint(channel, halo->ctx->job.pid);
    struct parts parts = {.plan = plan,
                          .self = self ? &plan->peers[self - channel->endpoints.items] : NULL};
    struct pipelined_step step = {
        {find_in_piece, copy_pieces, &parts}, halo->op, copy_own, NULL, false};
    TRY(rdmai_channel_pipeline(halo->ctx, channel, &step));
    return step.differing ? refuse(halo, &step) : RDMA_SUCCESS;
}
