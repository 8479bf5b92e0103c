/* Matching faces, and the plans in which the caller packs into their buffers. */
#include "plan/faces.h"

#include "plan/device.h"
#include "util/sort.h"

#include <stdlib.h>

enum { RECEIVING, SENDING };

struct face_sides {
    struct face_side *items;
    size_t count;
};

void rdmai_faces_release(rdma_halo_t *halo)
{
    free(((struct face_plan *)halo)->faces);
}

/* A send buffer that was kept from an earlier exchange would send stale bytes to a neighbour on the
 * node, and the right ones to any other. So it is refused with every transport. */
static rdma_status_t check_asked(rdma_halo_t *halo, void *const *data)
{
    const struct face_plan *plan = (struct face_plan *)halo;
    (void)data;
    for (int i = 0; i < plan->nfaces; i++) {
        const struct face *face = &plan->faces[i];
        if (UNLIKELY(face->has[SENDING] && face->asked_for != halo->channel.endpoints.step + 1))
            return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                             "face %d's send buffer was not asked for; it changes, so call "
                             "rdma_halo_send_buffer before every exchange",
                             i);
    }
    return RDMA_SUCCESS;
}

static const struct halo_kind face_kind = {.id = PLAN_FACES,
                                           .size = sizeof(struct face_plan),
                                           .bind = check_asked,
                                           .release = rdmai_faces_release};

static rdma_status_t check_faces(struct job *job, int nfaces, const rdma_face_t *faces,
                                 unsigned flags)
{
    if (flags & ~(unsigned)RDMA_HALO_DEVICE)
        return FAIL(job, RDMA_ERR_ARGUMENT, "flags is %#x, but must be 0 or RDMA_HALO_DEVICE",
                    flags);
    if (nfaces < 0)
        return FAIL(job, RDMA_ERR_ARGUMENT, "nfaces is %d", nfaces);
    if (nfaces > 0 && !faces)
        return FAIL(job, RDMA_ERR_ARGUMENT, "faces is NULL");
    for (int i = 0; i < nfaces; i++) {
        if (faces[i].pid != MPI_PROC_NULL && check_pid(job, faces[i].pid))
            return FAIL(job, RDMA_ERR_PID, "face %d: %s", i, job->cause);
        if (!all_zero(faces[i].reserved, sizeof faces[i].reserved))
            return FAIL(job, RDMA_ERR_ARGUMENT, "face %d's reserved members are not zero", i);
    }
    return RDMA_SUCCESS;
}

static int compare_sides(const struct face_side *a, const struct face_side *b)
{
    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->tag > b->tag) - (a->tag < b->tag);
}

static bool matches_earlier(const void *first, const void *second)
{
    const struct face_side *a = first;
    const struct face_side *b = second;
    const int order = compare_sides(a, b);
    return order != 0 ? order < 0 : a->face < b->face;
}

void rdmai_sides_sort(struct face_side *sides, size_t count)
{
    sort_items(sides, count, sizeof *sides, matches_earlier);
}

static rdma_status_t lay_out_sides(struct face_plan *plan, const rdma_face_t *faces, int direction,
                                   struct face_sides *sides)
{
    for (int i = 0; i < plan->nfaces; i++) {
        const rdma_face_t *face = &faces[i];
        const struct face_side side = {face->pid, direction ? face->send_tag : face->receive_tag,
                                       (size_t)i, direction ? face->send_size : face->receive_size};
        if (side.pid != MPI_PROC_NULL && side.size > 0)
            sides->items[sides->count++] = side;
    }
    rdmai_sides_sort(sides->items, sides->count);
    for (const struct face_side *side = sides->items; side < sides->items + sides->count; side++) {
        struct face *face = &plan->faces[side->face];
        face->pid = side->pid;
        face->has[direction] = true;
        TRY(rdmai_channel_reserve(plan->halo.ctx, &plan->halo.channel, side->pid, direction,
                                  max_size(round_up(side->size, CACHE_LINE), side->size),
                                  &face->offset[direction]));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t lay_out(struct face_plan *plan, const rdma_face_t *faces,
                             struct face_sides *sides, struct sparse_list *sparse)
{
    const size_t room = (size_t)plan->nfaces + 1;
    plan->faces = calloc(room, sizeof *plan->faces);
    sides[RECEIVING].items = calloc(room, sizeof(struct face_side));
    sides[SENDING].items = calloc(room, sizeof(struct face_side));
    if (!plan->faces || !sides[RECEIVING].items || !sides[SENDING].items)
        return HALO_FAIL(&plan->halo, RDMA_ERR_NO_MEMORY, "no memory for %d faces", plan->nfaces);
    TRY(lay_out_sides(plan, faces, RECEIVING, &sides[RECEIVING]));
    TRY(lay_out_sides(plan, faces, SENDING, &sides[SENDING]));
    for (int i = 0; i < plan->nfaces; i++)
        plan->faces[i].endpoint = rdmai_channel_find(&plan->halo.channel, plan->faces[i].pid);
    for (size_t i = 0; i < sides[SENDING].count; i++)
        rdmai_sparse_add(sparse, sides[SENDING].items[i].pid, &sides[SENDING].items[i],
                         sizeof(struct face_side));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_sides_match(struct side_matcher *matcher, int pid, const char *sides,
                                size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(struct face_side)) {
        const struct face_side *awaited = matcher->awaited;
        struct face_side sent;
        memcpy(&sent, sides + at, sizeof sent);
        sent.pid = pid;
        const int order = matcher->nawaited > 0 ? compare_sides(&sent, awaited) : -1;
        if (order != 0 || sent.size != awaited->size) {
            matcher->explain(matcher->job, order <= 0 ? &sent : NULL, order >= 0 ? awaited : NULL);
            return RDMA_ERR_MISMATCH;
        }
        matcher->awaited++;
        matcher->nawaited--;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_sides_check_matched(const struct side_matcher *matcher)
{
    if (matcher->nawaited == 0)
        return RDMA_SUCCESS;
    matcher->explain(matcher->job, NULL, matcher->awaited);
    return RDMA_ERR_MISMATCH;
}

static rdma_status_t match_all(struct job *job, const struct face_request *request,
                               const struct eager_list *in, struct face_sides receives)
{
    struct side_matcher matcher = {job, request->explain, receives.items, receives.count};
    for (const struct eager_message *eager = in->items; eager < in->items + in->count; eager++)
        TRY(rdmai_sides_match(&matcher, eager->pid, eager->bytes, eager->length));
    return rdmai_sides_check_matched(&matcher);
}

rdma_status_t rdmai_faces_create(rdma_t *ctx, const struct face_request *request, rdma_status_t own,
                                 rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(ctx, request->kind, own, result, &halo));
    struct face_plan *plan = (struct face_plan *)halo;
    struct face_sides sides[2] = {0};
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    plan->nfaces = request->nfaces;
    const rdma_status_t agreed = rdmai_sparse_exchange(
        ctx, request->kind->id, lay_out(plan, request->faces, sides, &sparse), &sparse, NULL, &in);
    own = agreed ? agreed : match_all(&ctx->job, request, in, sides[RECEIVING]);
    if (!own && request->on_device)
        own = rdmai_halo_own_device_buffers(halo);
    free(sides[RECEIVING].items);
    free(sides[SENDING].items);
    return rdmai_halo_open(halo, agreed, own, result);
}

void rdmai_sides_explain(struct job *job, const char *noun, const char *units,
                         const struct face_side *sent, const struct face_side *awaited)
{
    if (sent && awaited)
        rdmai_set_cause(job, "pid %d's %s %zu sends %zu %s, but pid %d's %s %zu receives %zu",
                        sent->pid, noun, sent->face, sent->size, units, job->pid, noun,
                        awaited->face, awaited->size);
    else if (sent)
        rdmai_set_cause(job,
                        "pid %d's %s %zu sends to pid %d with tag %d, but no %s there receives it",
                        sent->pid, noun, sent->face, job->pid, sent->tag, noun);
    else
        rdmai_set_cause(
            job, "pid %d's %s %zu receives from pid %d with tag %d, but no %s there sends it",
            job->pid, noun, awaited->face, awaited->pid, awaited->tag, noun);
}

static void explain(struct job *job, const struct face_side *sent, const struct face_side *awaited)
{
    rdmai_sides_explain(job, "face", "bytes", sent, awaited);
}

rdma_status_t rdma_halo_create_faces(rdma_t *ctx, int nfaces, const rdma_face_t *faces,
                                     unsigned flags, rdma_halo_t **halo)
{
    const struct face_request request = {&face_kind, nfaces, faces, flags & RDMA_HALO_DEVICE,
                                         explain};
    return RECOVERABLE_CALL(
        ctx, rdmai_faces_create(ctx, &request, check_faces(&ctx->job, nfaces, faces, flags), halo));
}

static ALWAYS_INLINE rdma_status_t find_face(rdma_halo_t *halo, int index, const void *result,
                                             struct face **face)
{
    const struct face_plan *plan = (struct face_plan *)halo;
    if (halo->kind != &face_kind)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "the plan is not from rdma_halo_create_faces");
    if (index < 0 || index >= plan->nfaces)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "there is no face %d; the plan has %d", index,
                         plan->nfaces);
    if (!result)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "the pointer for the result is NULL");
    *face = &plan->faces[index];
    return RDMA_SUCCESS;
}

static bool has_arrived(const rdma_halo_t *halo, const struct face *face)
{
    return !face->has[RECEIVING] || halo->channel.endpoints.items[face->endpoint].arrived;
}

/* On a device, the endpoint's signal comes ahead of its bytes, so only a poll can tell. */
static bool needs_poll(const rdma_halo_t *halo, const struct face *face)
{
    return has_device_buffers(halo) && halo->channel.in_flight && face->has[RECEIVING];
}

static rdma_status_t send_buffer(rdma_halo_t *halo, int index, void **buffer)
{
    struct face *face = NULL;
    TRY(find_face(halo, index, buffer, &face));
    TRY(rdmai_halo_check_idle(halo));
    const struct channel *channel = &halo->channel;
    face->asked_for = channel->endpoints.step + 1;
    if (!face->has[SENDING])
        *buffer = NULL;
    else if (has_device_buffers(halo))
        *buffer = device_outbox(channel->device_buffers, face->endpoint,
                                channel->endpoints.step + 1, false) +
                  face->offset[SENDING];
    else
        *buffer = channel_next_outbox(channel, face->endpoint) + face->offset[SENDING];
    return RDMA_SUCCESS;
}

static rdma_status_t receive_buffer(rdma_halo_t *halo, int index, void **buffer)
{
    struct face *face = NULL;
    struct channel *channel = &halo->channel;
    bool complete = true;
    TRY(find_face(halo, index, buffer, &face));
    if (needs_poll(halo, face))
        TRY(rdmai_channel_poll(halo->ctx, channel, face->endpoint, &complete));
    if (UNLIKELY(!complete || !has_arrived(halo, face)))
        return HALO_FAIL(halo, RDMA_ERR_BUSY,
                         "face %d has not arrived; call rdma_halo_test_face or rdma_halo_end",
                         index);
    if (!face->has[RECEIVING])
        *buffer = NULL;
    else if (has_device_buffers(halo))
        *buffer = device_inbox(channel->device_buffers, face->endpoint, channel->endpoints.step) +
                  face->offset[RECEIVING];
    else
        *buffer = channel_inbox(channel, face->endpoint) + face->offset[RECEIVING];
    return RDMA_SUCCESS;
}

static rdma_status_t test_face(rdma_halo_t *halo, int index, int *arrived)
{
    struct face *face = NULL;
    bool complete = true;
    TRY(find_face(halo, index, arrived, &face));
    *arrived = 0;
    if (needs_poll(halo, face) || !has_arrived(halo, face)) {
        TRY(rdmai_halo_check_in_flight(halo));
        TRY(rdmai_channel_poll(halo->ctx, &halo->channel, face->endpoint, &complete));
    }
    *arrived = complete;
    return RDMA_SUCCESS;
}

/* A call that touches only its own face does no harm beside another, so it is not guarded against
 * threads. */
#define FACE_CALL(halo, work)                                                                      \
    (LIKELY((halo) && !(halo)->ctx->failure) ? report_status((halo)->ctx, __func__, work)          \
                                             : rdmai_halo_refuse(halo, __func__))

rdma_status_t rdma_halo_send_buffer(rdma_halo_t *halo, int face, void **buffer)
{
    return FACE_CALL(halo, send_buffer(halo, face, buffer));
}

rdma_status_t rdma_halo_receive_buffer(rdma_halo_t *halo, int face, void **buffer)
{
    if (UNLIKELY(halo && halo->channel.device_buffers && halo->channel.in_flight))
        return HALO_CALL(halo, receive_buffer(halo, face, buffer));
    return FACE_CALL(halo, receive_buffer(halo, face, buffer));
}

rdma_status_t rdma_halo_test_face(rdma_halo_t *halo, int face, int *arrived)
{
    return HALO_CALL(halo, test_face(halo, face, arrived));
}
