/* Creating a line plan, and its swap on the host. */
#include "plan/line.h"

#include "plan/device.h"
#include "superstep/superstep.h"

struct introduction {
    size_t side;
    size_t capacity;
};

static rdma_status_t refuse_exchange(rdma_halo_t *halo, void *const *data)
{
    (void)data;
    return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "a line plan runs by rdma_halo_swap only");
}

static void pack(rdma_halo_t *halo);
static rdma_status_t unpack(rdma_halo_t *halo, bool whole);

static const struct halo_kind line_kind = {.id = PLAN_LINE,
                                           .size = sizeof(struct line_plan),
                                           .bind = refuse_exchange,
                                           .pack = pack,
                                           .unpack = unpack,
                                           .on_device = &rdmai_line_on_device};

static rdma_status_t introduce(struct line_plan *plan, struct sparse_list *sparse)
{
    rdma_t *ctx = plan->halo.ctx;
    plan->halo.channel.endpoints.varies = true;
    for (int side = START; side <= END; side++) {
        if (!has_side(plan, side))
            continue;
        TRY(check_pid(&ctx->job, plan->pids[side]));
        for (int sending = 0; sending < 2; sending++) {
            size_t offset = 0;
            TRY(rdmai_channel_reserve(ctx, &plan->halo.channel, plan->pids[side], sending,
                                      sizeof(struct heading), &offset));
            TRY(rdmai_channel_reserve(ctx, &plan->halo.channel, plan->pids[side], sending,
                                      plan->capacity, &offset));
        }
        const struct introduction own = {(size_t)side, plan->capacity};
        rdmai_sparse_add(sparse, plan->pids[side], &own, sizeof own);
    }
    for (int side = START; side <= END; side++)
        plan->endpoints[side] = rdmai_channel_find(&plan->halo.channel, plan->pids[side]);
    return RDMA_SUCCESS;
}

/* Every claim is checked by the process that it names, so together they are all mutual. */
static rdma_status_t check_neighbours(struct line_plan *plan, const struct eager_list *in)
{
    static const char *const names[] = {"prev", "next"};
    struct job *job = &plan->halo.ctx->job;
    for (const struct eager_message *eager = in->items; eager < in->items + in->count; eager++) {
        for (size_t at = 0; at < eager->length; at += sizeof(struct introduction)) {
            struct introduction other;
            memcpy(&other, eager->bytes + at, sizeof other);
            const int facing = other.side == START ? END : START;
            if (plan->pids[facing] != eager->pid)
                return FAIL(job, RDMA_ERR_MISMATCH, "pid %d's %s is pid %d, whose %s is not pid %d",
                            eager->pid, names[END - facing], job->pid, names[facing], eager->pid);
            if (other.capacity != plan->capacity)
                return FAIL(job, RDMA_ERR_MISMATCH,
                            "the capacity is %zu on pid %d, but %zu on pid %d", other.capacity,
                            eager->pid, plan->capacity, job->pid);
        }
    }
    return RDMA_SUCCESS;
}

static rdma_status_t create(rdma_t *ctx, int prev, int next, size_t capacity, unsigned flags,
                            rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(ctx, &line_kind, check_no_flags(&ctx->job, flags), result, &halo));
    struct line_plan *plan = (struct line_plan *)halo;
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    plan->pids[START] = prev;
    plan->pids[END] = next;
    plan->capacity = capacity;
    const rdma_status_t agreed =
        rdmai_sparse_exchange(ctx, PLAN_LINE, introduce(plan, &sparse), &sparse, NULL, &in);
    return rdmai_halo_open(halo, agreed, agreed ? agreed : check_neighbours(plan, in), result);
}

rdma_status_t rdma_halo_create_line(rdma_t *ctx, int prev, int next, size_t capacity,
                                    unsigned flags, rdma_halo_t **halo)
{
    return PUBLIC_CALL(ctx, create(ctx, prev, next, capacity, flags, halo));
}

static rdma_status_t check_swap(struct line_plan *plan, const struct swap *swap)
{
    if (swap->nfields < 0)
        return HALO_FAIL(&plan->halo, RDMA_ERR_ARGUMENT, "nfields is %d", swap->nfields);
    if (swap->nfields > 0 && swap->size > plan->capacity / (size_t)swap->nfields)
        return HALO_FAIL(&plan->halo, RDMA_ERR_LIMIT,
                         "%d fields of %zu bytes exceed the plan's capacity of %zu", swap->nfields,
                         swap->size, plan->capacity);
    for (int side = START; side <= END; side++) {
        for (int i = 0; has_side(plan, side) && swap->size > 0 && i < swap->nfields; i++) {
            if (!swap->send[side] || !swap->receive[side] || !swap->send[side][i] ||
                !swap->receive[side][i])
                return HALO_FAIL(&plan->halo, RDMA_ERR_ARGUMENT, "a %s buffer of field %d is NULL",
                                 side == START ? "start" : "end", i);
        }
    }
    return RDMA_SUCCESS;
}

static bool is_on_host(const struct line_plan *plan, bool sending, int side, int field)
{
    return LIKELY(!plan->halo.device) ||
           !device_array(&plan->halo, buffer_number(plan, sending, side, field))->address;
}

static struct heading heading_of(const struct line_plan *plan)
{
    return (struct heading){
        (size_t)plan->swap->nfields, plan->swap->size, plan->own != RDMA_SUCCESS, {0}};
}

static ALWAYS_INLINE void pack(rdma_halo_t *halo)
{
    const struct line_plan *plan = (struct line_plan *)halo;
    const struct swap *swap = plan->swap;
    const struct heading heading = heading_of(plan);
    for (int side = START; side <= END; side++) {
        if (!has_side(plan, side))
            continue;
        char *at = channel_outbox(&halo->channel, plan->endpoints[side]);
        channel_set_length(&halo->channel, plan->endpoints[side], swap_length(plan));
        memcpy(at, &heading, sizeof heading);
        at += fields_offset(plan, true, side);
        for (int i = 0; plan->total > 0 && i < swap->nfields; i++, at += swap->size) {
            if (is_on_host(plan, true, side, i))
                memcpy(at, swap->send[side][i], swap->size);
        }
    }
}

static rdma_status_t check_headings(struct line_plan *plan, struct heading own)
{
    for (int side = START; side <= END; side++) {
        struct heading other = own;
        if (has_side(plan, side))
            memcpy(&other, channel_inbox(&plan->halo.channel, plan->endpoints[side]), sizeof other);
        if (other.refused || other.nfields != own.nfields || other.size != own.size)
            return HALO_FAIL(&plan->halo, RDMA_ERR_MISMATCH,
                             "pid %d passed %d fields of %zu bytes%s, and pid %d passed %d of %zu",
                             plan->pids[side], (int)other.nfields, other.size,
                             other.refused ? " in a call that was refused" : "",
                             plan->halo.ctx->job.pid, (int)own.nfields, own.size);
    }
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t unpack(rdma_halo_t *halo, bool whole)
{
    struct line_plan *plan = (struct line_plan *)halo;
    const struct swap *swap = plan->swap;
    (void)whole;
    TRY(plan->own ? plan->own : check_headings(plan, heading_of(plan)));
    for (int side = START; plan->total > 0 && side <= END; side++) {
        if (!has_side(plan, side))
            continue;
        const char *at =
            channel_inbox(&halo->channel, plan->endpoints[side]) + fields_offset(plan, false, side);
        for (int i = 0; i < swap->nfields; i++, at += swap->size) {
            if (is_on_host(plan, false, side, i))
                memcpy(swap->receive[side][i], at, swap->size);
        }
    }
    return RDMA_SUCCESS;
}

/* A call with bad arguments still takes its step, or its neighbours would wait for ever. */
static rdma_status_t run_swap(rdma_halo_t *halo, const struct swap *swap)
{
    if (halo->kind != &line_kind)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "the plan is not from rdma_halo_create_line");
    struct line_plan *plan = (struct line_plan *)halo;
    count_step(halo->ctx, false);
    plan->swap = swap;
    plan->own = swap->refusal ? swap->refusal : check_swap(plan, swap);
    plan->total = plan->own ? 0 : (size_t)swap->nfields * swap->size;
    if (may_use_device(halo)) {
        const rdma_status_t located = rdmai_halo_locate(halo);
        if (is_final(located))
            return located;
        plan->own = located ? located : plan->own;
        plan->total = located ? 0 : plan->total;
    }
    if (UNLIKELY(halo->channel.device_buffers)) {
        TRY(rdmai_halo_device_begin(halo, true));
        return rdmai_halo_device_end(halo, true);
    }
    TRY(channel_start(halo->ctx, &halo->channel));
    pack(halo);
    TRY(channel_send(halo->ctx, &halo->channel));
    TRY(rdmai_channel_finish(halo->ctx, &halo->channel));
    return unpack(halo, true);
}

rdma_status_t rdma_halo_swap(rdma_halo_t *halo, int nfields, size_t size,
                             const void *const *send_start, const void *const *send_end,
                             void *const *receive_start, void *const *receive_end)
{
    const struct swap swap = {
        nfields, size, {send_start, send_end}, {receive_start, receive_end}, RDMA_SUCCESS};
    return HALO_CALL(halo, OBSERVED(halo->ctx, run_swap(halo, &swap)));
}

static rdma_status_t refuse_swap(rdma_halo_t *halo, rdma_status_t status, const char *cause)
{
    const struct swap swap = {.refusal = rdmai_record_refusal(&halo->ctx->job, status, cause)};
    return run_swap(halo, &swap);
}

/* The context keeps the name under which it is entered, and `call` may not outlive this call. */
rdma_status_t rdma_halo_refuse_swap(rdma_halo_t *halo, rdma_status_t status, const char *call,
                                    const char *cause)
{
    rdma_t *ctx = halo ? halo->ctx : NULL;
    const bool works = enter(ctx, __func__);
    status =
        vacate(ctx, __func__, works ? OBSERVED(ctx, refuse_swap(halo, status, cause)) : status);
    call = call ? call : __func__;
    return works ? leave(ctx, call, status) : rdmai_halo_refuse(halo, call);
}
