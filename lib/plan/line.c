/* Line plans: buffers swapped with two neighbours, in amounts given at each call.
 *
 * A line plan is a face plan of two faces, START and END, into whose buffers the library packs. A
 * message is a header and then the fields. Where one process is both neighbours, one message has
 * the fields for its end and then those for its start, so that no unused capacity is sent. */
#include "plan/device.h"
#include "plan/faces.h"

enum { START, END };

#define PIECES_MAX 128

/* The arguments of rdma_halo_swap or rdma_halo_swap_begin. */
struct swap {
    int nfields;
    size_t size;
    const void *const *send[2];
    void *const *receive[2];
    rdma_status_t refusal; /* of the binding or of the checks; the call then sends only a header */
};

struct line_plan {
    struct face_plan base;
    size_t capacity;
    const struct face *faces[2]; /* NULL at a wall */
    bool one_neighbour;

    /* Of the swap in flight. Its lists of pointers are read only while the plan has no arrays. */
    struct swap swap;
    size_t total;          /* the bytes for one side; 0 if the call is refused */
    char cause[CAUSE_MAX]; /* of its refusal */
};

/* Lets a neighbour that passed other numbers be noticed. A refused call sends one too. */
struct line_header {
    size_t nfields;
    size_t size;
    size_t refused;
};

/* The room for it, which keeps the fields aligned. */
#define HEADER_SIZE CACHE_LINE

/* Where a side's fields start in its message. */
static size_t fields_offset(const struct line_plan *plan, bool sending, int side)
{
    const bool second = plan->one_neighbour && (side == END) == sending;
    return HEADER_SIZE + (second ? plan->total : 0);
}

/* The plan's arrays are the call's buffers, in the order of its arguments. */
static struct halo_array *array_of(const struct line_plan *plan, bool sending, int side, int field)
{
    const size_t argument = 2 * (size_t)!sending + (size_t)side;
    return &plan->base.halo.arrays[argument * (size_t)plan->swap.nfields + (size_t)field];
}

/* One of the call's buffers, or NULL if it is on a device. */
static char *host_buffer(const struct line_plan *plan, bool sending, int side, int field)
{
    if (plan->base.halo.narrays > 0)
        return array_of(plan, sending, side, field)->host;
    return sending ? (char *)plan->swap.send[side][field] : plan->swap.receive[side][field];
}

static void pack(rdma_halo_t *halo)
{
    const struct line_plan *plan = (struct line_plan *)halo;
    const struct swap *swap = &plan->swap;
    const struct line_header header = {(size_t)swap->nfields, swap->size,
                                       swap->refusal != RDMA_SUCCESS};
    for (int side = START; side <= END; side++) {
        if (!plan->faces[side])
            continue;
        char *at = channel_outbox(&halo->channel, plan->faces[side]->endpoint);
        memcpy(at, &header, sizeof header);
        at += fields_offset(plan, true, side);
        for (int i = 0; plan->total > 0 && i < swap->nfields; i++, at += swap->size) {
            const char *buffer = host_buffer(plan, true, side, i);
            if (buffer)
                memcpy(at, buffer, swap->size);
        }
    }
}

/* The send buffers have been read, so a split swap does not keep them from being freed. They are
 * the first half of the arrays. */
static void forget_sent(rdma_halo_t *halo, bool whole)
{
    for (size_t i = 0; !whole && i < halo->narrays / 2; i++)
        halo->arrays[i] = (struct halo_array){0};
}

static void snapshot_ghosts(rdma_halo_t *halo)
{
    const struct line_plan *plan = (struct line_plan *)halo;
    const struct layout whole = {.block = plan->swap.size};
    for (int side = START; plan->total > 0 && side <= END; side++) {
        for (int i = 0; plan->faces[side] && i < plan->swap.nfields; i++)
            rdmai_diag_ghosts(halo->ctx->diag, &halo->ghosts, i, host_buffer(plan, false, side, i),
                              0, &whole);
    }
}

static rdma_status_t check_header(struct line_plan *plan, const struct face *face)
{
    rdma_halo_t *halo = &plan->base.halo;
    const struct swap *swap = &plan->swap;
    struct line_header other;
    memcpy(&other, channel_inbox(&halo->channel, face->endpoint), sizeof other);
    if (UNLIKELY(other.refused))
        return HALO_FAIL(halo, RDMA_ERR_MISMATCH, "the swap of pid %d was refused", face->pid);
    if (LIKELY(other.nfields == (size_t)swap->nfields && other.size == swap->size))
        return RDMA_SUCCESS;
    return HALO_FAIL(halo, RDMA_ERR_MISMATCH,
                     "pid %d passed %d fields of %zu bytes, and pid %d passed %d of %zu", face->pid,
                     (int)other.nfields, other.size, halo->ctx->job.pid, swap->nfields, swap->size);
}

static rdma_status_t unpack(rdma_halo_t *halo, bool whole)
{
    struct line_plan *plan = (struct line_plan *)halo;
    const struct swap *swap = &plan->swap;
    (void)whole;
    if (UNLIKELY(swap->refusal))
        return HALO_FAIL(halo, swap->refusal, "%s", plan->cause);
    for (int side = START; side <= END; side++)
        TRY(plan->faces[side] ? check_header(plan, plan->faces[side]) : RDMA_SUCCESS);
    for (int side = START; plan->total > 0 && side <= END; side++) {
        if (!plan->faces[side])
            continue;
        const char *at = channel_inbox(&halo->channel, plan->faces[side]->endpoint) +
                         fields_offset(plan, false, side);
        for (int i = 0; i < swap->nfields; i++, at += swap->size) {
            char *buffer = host_buffer(plan, false, side, i);
            if (buffer)
                memcpy(buffer, at, swap->size);
        }
    }
    return RDMA_SUCCESS;
}

static bool overlaps_any(const struct device_piece *pieces, size_t count, struct device_piece piece)
{
    for (size_t i = 0; i < count; i++) {
        const uintptr_t distance = (uintptr_t)pieces[i].dst - (uintptr_t)piece.dst;
        if (distance < piece.size || -distance < piece.size)
            return true;
    }
    return false;
}

/* Where receive buffers overlap, the later one goes in a later launch, and wins as on the host. */
static rdma_status_t launch(rdma_halo_t *halo, bool packing)
{
    const struct line_plan *plan = (struct line_plan *)halo;
    const struct device_buffers *device = halo->channel.device_buffers;
    const uint64_t step = halo->channel.endpoints.step;
    const size_t size = plan->swap.size;
    struct device_piece pieces[PIECES_MAX];
    size_t count = 0;
    for (int side = START; side <= END; side++) {
        const struct face *face = plan->faces[side];
        if (!face)
            continue;
        char *at = packing ? device_outbox(device, face->endpoint, step, device->on_host)
                           : device_inbox(device, face->endpoint, step);
        at += fields_offset(plan, packing, side);
        for (int i = 0; i < plan->swap.nfields; i++, at += size) {
            char *buffer = array_of(plan, packing, side, i)->device;
            const struct device_piece piece = {packing ? at : buffer, packing ? buffer : at, size};
            if (!buffer)
                continue;
            if (count == PIECES_MAX || overlaps_any(pieces, count, piece)) {
                TRY(rdmai_device_copy_pieces(&halo->ctx->job, halo_stream(halo), pieces, count));
                count = 0;
            }
            pieces[count++] = piece;
        }
    }
    return rdmai_device_copy_pieces(&halo->ctx->job, halo_stream(halo), pieces, count);
}

static rdma_status_t refuse_exchange(rdma_halo_t *halo, void *const *data)
{
    (void)data;
    return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                     "a line plan runs by rdma_halo_swap or rdma_halo_swap_begin only");
}

static const struct halo_kind line_kind = {.id = PLAN_LINE,
                                           .size = sizeof(struct line_plan),
                                           .header_size = HEADER_SIZE,
                                           .lengths_vary = true,
                                           .steps_if_refused = true,
                                           .array_noun = "the call's buffer",
                                           .bind = refuse_exchange,
                                           .pack = pack,
                                           .overlap = forget_sent,
                                           .unpack = unpack,
                                           .snapshot_ghosts = snapshot_ghosts,
                                           .launch = launch,
                                           .release = rdmai_faces_release};

static void explain(struct job *job, const struct face_side *sent, const struct face_side *awaited)
{
    static const char *const names[] = {[START] = "prev", [END] = "next"};
    const size_t face = sent ? sent->face : awaited->face;
    const int pid = sent ? sent->pid : job->pid;
    if (sent && awaited)
        rdmai_set_cause(job, "the capacity is %zu on pid %d, but %zu on pid %d",
                        sent->size - HEADER_SIZE, pid, awaited->size - HEADER_SIZE, job->pid);
    else
        rdmai_set_cause(job, "pid %d's %s is pid %d, whose %s is not pid %d", pid,
                        names[face == END], sent ? job->pid : awaited->pid, names[face != END],
                        pid);
}

static rdma_status_t create(rdma_t *ctx, int prev, int next, size_t capacity, unsigned flags,
                            rdma_halo_t **result)
{
    /* A sum that overflows stays too large for the channel, which refuses it. */
    const size_t size = max_size(HEADER_SIZE + capacity, capacity);
    rdma_face_t faces[2];
    rdma_status_t own = check_no_flags(&ctx->job, flags);
    for (int side = START; side <= END; side++) {
        faces[side] = (rdma_face_t){.pid = side == START ? prev : next,
                                    .send_size = size,
                                    .receive_size = size,
                                    .send_tag = side,
                                    .receive_tag = !side};
        if (!own && faces[side].pid != MPI_PROC_NULL)
            own = check_pid(&ctx->job, faces[side].pid);
    }
    const struct face_request request = {&line_kind, 2, faces, false, explain};
    TRY(rdmai_faces_create(ctx, &request, own, result));
    struct line_plan *plan = (struct line_plan *)*result;
    plan->capacity = capacity;
    plan->one_neighbour = prev == next;
    for (int side = START; side <= END; side++)
        plan->faces[side] = faces[side].pid == MPI_PROC_NULL ? NULL : &plan->base.faces[side];
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_create_line(rdma_t *ctx, int prev, int next, size_t capacity,
                                    unsigned flags, rdma_halo_t **halo)
{
    return PUBLIC_CALL(ctx, create(ctx, prev, next, capacity, flags, halo));
}

static rdma_status_t check_swap(struct line_plan *plan, const struct swap *swap)
{
    rdma_halo_t *halo = &plan->base.halo;
    if (swap->nfields < 0)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "nfields is %d", swap->nfields);
    if (swap->nfields > 0 && swap->size > plan->capacity / (size_t)swap->nfields)
        return HALO_FAIL(halo, RDMA_ERR_LIMIT,
                         "%d fields of %zu bytes exceed the plan's capacity of %zu", swap->nfields,
                         swap->size, plan->capacity);
    for (int side = START; side <= END; side++) {
        for (int i = 0; plan->faces[side] && swap->size > 0 && i < swap->nfields; i++) {
            if (!swap->send[side] || !swap->receive[side] || !swap->send[side][i] ||
                !swap->receive[side][i])
                return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "a %s buffer of field %d is NULL",
                                 side == START ? "start" : "end", i);
        }
    }
    return RDMA_SUCCESS;
}

/* Lists the call's buffers as the plan's arrays, or none if the call is refused. */
static rdma_status_t list_buffers(struct line_plan *plan)
{
    const struct swap *swap = &plan->swap;
    rdma_halo_t *halo = &plan->base.halo;
    const size_t count = !swap->refusal && swap->size > 0 ? 4 * (size_t)swap->nfields : 0;
    const rdma_status_t listed = rdmai_halo_set_arrays(halo, count);
    for (int side = START; halo->narrays > 0 && side <= END; side++) {
        const size_t size = plan->faces[side] ? swap->size : 0;
        for (int i = 0; i < swap->nfields; i++) {
            *array_of(plan, true, side, i) = (struct halo_array){
                .host = size > 0 ? (char *)swap->send[side][i] : NULL, .size = size};
            *array_of(plan, false, side, i) =
                (struct halo_array){.host = size > 0 ? swap->receive[side][i] : NULL, .size = size};
        }
    }
    if (devices_possible(halo->ctx))
        TRY(rdmai_halo_locate(halo));
    return listed ? listed : swap->refusal;
}

/* A call with bad arguments still takes its step, or its neighbours would wait for ever. So this
 * fails only if no step can be taken, and keeps any other refusal for the step's end. */
static ALWAYS_INLINE rdma_status_t bind_swap(rdma_halo_t *halo, const struct swap *call, bool whole)
{
    if (halo->kind != &line_kind)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "the plan is not from rdma_halo_create_line");
    TRY(rdmai_halo_check_idle(halo));
    struct line_plan *plan = (struct line_plan *)halo;
    struct swap *swap = &plan->swap;
    *swap = *call;
    swap->refusal = call->refusal ? call->refusal : check_swap(plan, call);
    halo->narrays = 0;
    if (!whole || devices_possible(halo->ctx))
        swap->refusal = list_buffers(plan);
    if (UNLIKELY(swap->refusal)) {
        if (is_final(swap->refusal))
            return swap->refusal;
        memcpy(plan->cause, halo->ctx->job.cause, CAUSE_MAX);
    }
    plan->total = swap->refusal ? 0 : (size_t)swap->nfields * swap->size;
    const size_t length = HEADER_SIZE + (plan->one_neighbour ? 2 : 1) * plan->total;
    for (size_t i = 0; i < halo->channel.endpoints.count; i++)
        channel_set_lengths(&halo->channel, i, length, length);
    return RDMA_SUCCESS;
}

static rdma_status_t run_swap(rdma_halo_t *halo, const struct swap *swap)
{
    TRY(bind_swap(halo, swap, true));
    return rdmai_halo_run(halo);
}

static rdma_status_t begin_swap(rdma_halo_t *halo, const struct swap *swap)
{
    TRY(bind_swap(halo, swap, false));
    return rdmai_halo_start(halo);
}

rdma_status_t rdma_halo_swap(rdma_halo_t *halo, int nfields, size_t size,
                             const void *const *send_start, const void *const *send_end,
                             void *const *receive_start, void *const *receive_end)
{
    const struct swap swap = {
        nfields, size, {send_start, send_end}, {receive_start, receive_end}, RDMA_SUCCESS};
    return HALO_CALL(halo, OBSERVED(halo->ctx, run_swap(halo, &swap)));
}

rdma_status_t rdma_halo_swap_begin(rdma_halo_t *halo, int nfields, size_t size,
                                   const void *const *send_start, const void *const *send_end,
                                   void *const *receive_start, void *const *receive_end)
{
    const struct swap swap = {
        nfields, size, {send_start, send_end}, {receive_start, receive_end}, RDMA_SUCCESS};
    return HALO_CALL(halo, OBSERVED(halo->ctx, begin_swap(halo, &swap)));
}

static rdma_status_t refuse_swap(rdma_halo_t *halo, rdma_status_t status, const char *cause,
                                 bool whole)
{
    const struct swap swap = {.refusal = rdmai_record_refusal(&halo->ctx->job, status, cause)};
    return whole ? run_swap(halo, &swap) : begin_swap(halo, &swap);
}

rdma_status_t rdma_halo_refuse_swap_begin(rdma_halo_t *halo, rdma_status_t status,
                                          const char *cause)
{
    return HALO_CALL(halo, OBSERVED(halo->ctx, refuse_swap(halo, status, cause, false)));
}

/* The context keeps the name under which it is entered, and `call` may not outlive this call. */
rdma_status_t rdma_halo_refuse_swap(rdma_halo_t *halo, rdma_status_t status, const char *call,
                                    const char *cause)
{
    rdma_t *ctx = halo ? halo->ctx : NULL;
    const bool works = enter(ctx, __func__);
    status = leave(ctx, __func__,
                   works ? OBSERVED(ctx, refuse_swap(halo, status, cause, true)) : status);
    call = call ? call : __func__;
    return works ? report_status(ctx, call, status) : rdmai_halo_refuse(halo, call);
}
