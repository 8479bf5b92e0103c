/* Face plans: the caller packs into the links' own buffers. */
#include "plan/device.h"
#include "util/sort.h"

#include <stdlib.h>

enum { RECEIVING, SENDING };

struct face {
    int pid;
    size_t endpoint;
    bool has[2];
    size_t offset[2];
    uint64_t asked_for; /* the last exchange whose send buffer the caller has been given */
};

struct face_plan {
    rdma_halo_t halo;
    int nfaces;
    struct face *faces;
};

/* One direction of a face. Sorted, a process's sends to a pid line up with that pid's receives. */
struct side {
    int pid;
    int tag;
    size_t face;
    size_t size;
};

struct sides {
    struct side *items;
    size_t count;
};

static void release_faces(rdma_halo_t *halo)
{
    free(((struct face_plan *)halo)->faces);
}

/* A pointer kept from an earlier exchange would send stale bytes on a node, and the right ones
 * elsewhere. So it is refused everywhere. */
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

static const struct device_kind faces_on_device = {0};

static const struct halo_kind face_kind = {.id = PLAN_FACES,
                                           .size = sizeof(struct face_plan),
                                           .bind = check_asked,
                                           .release = release_faces,
                                           .on_device = &faces_on_device};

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

static bool matches_earlier(const void *first, const void *second)
{
    const struct side *a = first;
    const struct side *b = second;
    if (a->pid != b->pid)
        return a->pid < b->pid;
    return a->tag != b->tag ? a->tag < b->tag : a->face < b->face;
}

static rdma_status_t lay_out_sides(struct face_plan *plan, const rdma_face_t *faces, int direction,
                                   struct sides *sides)
{
    for (int i = 0; i < plan->nfaces; i++) {
        const rdma_face_t *face = &faces[i];
        const struct side side = {face->pid, direction ? face->send_tag : face->receive_tag,
                                  (size_t)i, direction ? face->send_size : face->receive_size};
        if (side.pid != MPI_PROC_NULL && side.size > 0)
            sides->items[sides->count++] = side;
    }
    sort_items(sides->items, sides->count, sizeof(struct side), matches_earlier);
    for (const struct side *side = sides->items; side < sides->items + sides->count; side++) {
        struct face *face = &plan->faces[side->face];
        face->pid = side->pid;
        face->has[direction] = true;
        TRY(rdmai_channel_reserve(plan->halo.ctx, &plan->halo.channel, side->pid, direction,
                                  max_size(round_up(side->size, CACHE_LINE), side->size),
                                  &face->offset[direction]));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t lay_out(struct face_plan *plan, const rdma_face_t *faces, struct sides *sides,
                             struct sparse_list *sparse)
{
    const size_t room = (size_t)plan->nfaces + 1;
    plan->faces = calloc(room, sizeof *plan->faces);
    sides[RECEIVING].items = calloc(room, sizeof(struct side));
    sides[SENDING].items = calloc(room, sizeof(struct side));
    if (!plan->faces || !sides[RECEIVING].items || !sides[SENDING].items)
        return HALO_FAIL(&plan->halo, RDMA_ERR_NO_MEMORY, "no memory for %d faces", plan->nfaces);
    TRY(lay_out_sides(plan, faces, RECEIVING, &sides[RECEIVING]));
    TRY(lay_out_sides(plan, faces, SENDING, &sides[SENDING]));
    for (int i = 0; i < plan->nfaces; i++)
        plan->faces[i].endpoint = rdmai_channel_find(&plan->halo.channel, plan->faces[i].pid);
    for (size_t i = 0; i < sides[SENDING].count; i++)
        rdmai_sparse_add(sparse, sides[SENDING].items[i].pid, &sides[SENDING].items[i],
                         sizeof(struct side));
    return RDMA_SUCCESS;
}

static rdma_status_t unmatched(struct job *job, const struct side *side, int direction)
{
    const int owner = direction ? side->pid : job->pid;
    const int other = direction ? job->pid : side->pid;
    return FAIL(job, RDMA_ERR_MISMATCH,
                "pid %d's face %zu %s pid %d with tag %d, but no face there %s it", owner,
                side->face, direction ? "sends to" : "receives from", other, side->tag,
                direction ? "receives" : "sends");
}

/* `sent` has the sender for its pid. `awaited` is NULL if no receive is left. */
static rdma_status_t match(struct job *job, struct side sent, const struct side *awaited)
{
    const size_t face = sent.face;
    sent.face = awaited ? awaited->face : 0; /* so that only pids and tags are compared */
    if (awaited && matches_earlier(awaited, &sent))
        return unmatched(job, awaited, RECEIVING);
    const bool found = awaited && !matches_earlier(&sent, awaited);
    sent.face = face;
    if (!found)
        return unmatched(job, &sent, SENDING);
    if (sent.size != awaited->size)
        return FAIL(job, RDMA_ERR_MISMATCH,
                    "pid %d's face %zu sends %zu bytes, but pid %d's face %zu receives %zu",
                    sent.pid, sent.face, sent.size, job->pid, awaited->face, awaited->size);
    return RDMA_SUCCESS;
}

static rdma_status_t match_all(struct job *job, const struct eager_list *in, struct sides receives)
{
    size_t next = 0;
    for (const struct eager_message *eager = in->items; eager < in->items + in->count; eager++) {
        for (size_t at = 0; at < eager->length; at += sizeof(struct side), next++) {
            struct side sent;
            memcpy(&sent, eager->bytes + at, sizeof sent);
            sent.pid = eager->pid;
            TRY(match(job, sent, next < receives.count ? &receives.items[next] : NULL));
        }
    }
    return next < receives.count ? unmatched(job, &receives.items[next], RECEIVING) : RDMA_SUCCESS;
}

static rdma_status_t create(rdma_t *ctx, int nfaces, const rdma_face_t *faces, unsigned flags,
                            rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(ctx, &face_kind, check_faces(&ctx->job, nfaces, faces, flags), result,
                       &halo));
    struct face_plan *plan = (struct face_plan *)halo;
    struct sides sides[2] = {0};
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    plan->nfaces = nfaces;
    const rdma_status_t agreed = rdmai_sparse_exchange(
        ctx, PLAN_FACES, lay_out(plan, faces, sides, &sparse), &sparse, NULL, &in);
    rdma_status_t own = agreed ? agreed : match_all(&ctx->job, in, sides[RECEIVING]);
    if (!own && flags & RDMA_HALO_DEVICE)
        own = rdmai_halo_own_device_buffers(halo);
    free(sides[RECEIVING].items);
    free(sides[SENDING].items);
    return rdmai_halo_open(halo, agreed, own, result);
}

rdma_status_t rdma_halo_create_faces(rdma_t *ctx, int nfaces, const rdma_face_t *faces,
                                     unsigned flags, rdma_halo_t **halo)
{
    return RESTING_CALL(ctx, create(ctx, nfaces, faces, flags, halo));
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

/* On a device, asking takes a poll: the link's signal comes ahead of its bytes. */
static bool needs_poll(const rdma_halo_t *halo, const struct face *face)
{
    return UNLIKELY(halo->channel.device_buffers) && halo->channel.in_flight &&
           face->has[RECEIVING];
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
    else if (UNLIKELY(channel->device_buffers))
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
        TRY(rdmai_device_buffers_poll(halo->ctx, channel, face->endpoint, &complete));
    if (UNLIKELY(!complete || !has_arrived(halo, face)))
        return HALO_FAIL(halo, RDMA_ERR_BUSY,
                         "face %d has not arrived; call rdma_halo_test_face or rdma_halo_end",
                         index);
    if (!face->has[RECEIVING])
        *buffer = NULL;
    else if (UNLIKELY(channel->device_buffers))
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
    bool all = false;
    TRY(find_face(halo, index, arrived, &face));
    *arrived = 0;
    if (needs_poll(halo, face)) {
        TRY(rdmai_device_buffers_poll(halo->ctx, &halo->channel, face->endpoint, &complete));
    } else if (!has_arrived(halo, face)) {
        TRY(rdmai_halo_check_in_flight(halo));
        TRY(rdmai_channel_poll(halo->ctx, &halo->channel, &all));
    }
    *arrived = complete && has_arrived(halo, face);
    return RDMA_SUCCESS;
}

/* A call that touches only its own face does no harm beside another, so it is not guarded against
 * threads. */
#define FACE_CALL(halo, work)                                                                      \
    (LIKELY((halo) && !(halo)->ctx->failure) ? leave((halo)->ctx, __func__, work)                  \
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
