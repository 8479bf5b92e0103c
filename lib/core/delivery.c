#include "core/delivery.h"

#include "core/agree.h"

static bool is_held(const struct parcel *parcel)
{
    return parcel && parcel->held;
}

static rdma_status_t make_room(struct buffer *landed, struct job *job, struct parcels *in)
{
    size_t total = 0;
    for (size_t i = 0; i < in->count; i++) {
        if (!in->items[i].held)
            continue;
        if (!fits(total, in->items[i].length, PTRDIFF_MAX))
            return FAIL(job, RDMA_ERR_MPI, "a note from pid %d is damaged", in->items[i].pid);
        total += round_up(in->items[i].length, CACHE_LINE);
    }
    buffer_clear(landed);
    if (!buffer_reserve(landed, total))
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes from other processes", total);
    for (size_t i = 0; i < in->count; i++) {
        if (in->items[i].held)
            in->items[i].bytes = buffer_take(landed, round_up(in->items[i].length, CACHE_LINE));
    }
    return RDMA_SUCCESS;
}

static bool list_parcel(struct buffer *list, const struct parcel *parcel, bool origin)
{
    return !is_held(parcel) || add_move(list, (struct move){.pid = parcel->pid,
                                                            .origin = origin,
                                                            .bytes = parcel->bytes,
                                                            .size = parcel->length});
}

rdma_status_t rdmai_delivery_prepare(struct delivery *delivery, struct network *net,
                                     struct round *round, struct round *grants)
{
    _Static_assert(2 * sizeof(struct place) <= NOTE_MIN, "a grant is never held itself");
    buffer_clear(&delivery->lists.sends);
    buffer_clear(&delivery->lists.receives);
    buffer_clear(&delivery->lists.pairs);
    TRY(make_room(&delivery->landed[round->lane], net->job, &round->in));

    size_t total = 0;
    bool listed = true;
    for (struct partners partner = {0}; listed && rdmai_next_partner(round, &partner);) {
        const size_t length = (is_held(partner.out) + is_held(partner.in)) * sizeof(struct place);
        if (length > 0)
            parcels_add(&grants->out, partner.pid, NULL, length);
        total += length;
        listed = list_parcel(&delivery->lists.sends, partner.out, true) &&
                 list_parcel(&delivery->lists.receives, partner.in, false);
    }
    if (!listed || !buffer_reserve(&delivery->grants, total))
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a list of batches");
    return rdmai_write_places(net, &delivery->lists, grants, delivery->grants.bytes);
}

void rdmai_delivery_end(struct round *round)
{
    for (size_t i = 0; i < round->in.count; i++)
        round->in.items[i].held = false;
}

rdma_status_t rdmai_deliver(struct delivery *delivery, struct network *net, struct round *round)
{
    struct round *grants = round_start(net, LANE_GRANT);
    TRY(rdmai_run_round(net, grants, rdmai_delivery_prepare(delivery, net, round, grants)));

    const struct moves moves = moves_of(&delivery->lists);
    TRY(rdmai_read_places(net, &moves, grants));
    rdmai_moves_start(net, &moves, true);
    TRY(rdmai_moves_finish(net, &moves, &grants->vote));
    rdmai_delivery_end(round);
    return RDMA_SUCCESS;
}

void rdmai_delivery_each_buffer(struct delivery *delivery, void (*visit)(struct buffer *))
{
    struct buffer *const buffers[] = {
        &delivery->lists.sends, &delivery->lists.receives,     &delivery->lists.pairs,
        &delivery->grants,      &delivery->landed[LANE_FIRST], &delivery->landed[LANE_ANSWER]};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_clear(buffers[i]);
        visit(buffers[i]);
    }
}
