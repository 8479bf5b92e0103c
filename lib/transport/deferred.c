#include "transport/deferred.h"

static bool is_deferred(const struct eager_message *eager)
{
    return eager && eager->deferred;
}

static rdma_status_t make_room(struct buffer *landed, struct job *job, struct eager_list *in)
{
    size_t total = 0;
    for (size_t i = 0; i < in->count; i++) {
        if (!in->items[i].deferred)
            continue;
        if (!fits(total, in->items[i].length, PTRDIFF_MAX))
            return FAIL(job, RDMA_ERR_MPI, "a header from pid %d is damaged", in->items[i].pid);
        total += round_up(in->items[i].length, CACHE_LINE);
    }
    buffer_clear(landed);
    if (!buffer_reserve(landed, total))
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes from other processes", total);
    for (size_t i = 0; i < in->count; i++) {
        if (in->items[i].deferred)
            in->items[i].bytes = buffer_take(landed, round_up(in->items[i].length, CACHE_LINE));
    }
    return RDMA_SUCCESS;
}

static bool list_eager(struct buffer *list, const struct eager_message *eager, bool origin)
{
    return !is_deferred(eager) || add_rndv(list, (struct rendezvous){.pid = eager->pid,
                                                                     .origin = origin,
                                                                     .bytes = eager->bytes,
                                                                     .size = eager->length});
}

rdma_status_t rdmai_deferred_prepare(struct network *net, struct round *round, struct round *cts)
{
    _Static_assert(2 * sizeof(struct descriptor) <= EAGER_ROOM_MIN, "a grant is never held itself");
    buffer_clear(&net->deferred.lists.sends);
    buffer_clear(&net->deferred.lists.receives);
    buffer_clear(&net->deferred.lists.pairs);
    TRY(make_room(&net->deferred.landed[round->phase], net->job, &round->in));

    size_t total = 0;
    bool listed = true;
    for (struct partners partner = {0}; listed && rdmai_next_partner(round, &partner);) {
        const size_t length =
            (is_deferred(partner.out) + is_deferred(partner.in)) * sizeof(struct descriptor);
        if (length > 0)
            eager_add(&cts->out, partner.pid, NULL, length);
        total += length;
        listed = list_eager(&net->deferred.lists.sends, partner.out, true) &&
                 list_eager(&net->deferred.lists.receives, partner.in, false);
    }
    if (!listed || !buffer_reserve(&net->deferred.cts, total))
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a list of batches");
    return rdmai_write_descriptors(net, &net->deferred.lists, cts, net->deferred.cts.bytes);
}

void rdmai_deferred_end(struct round *round)
{
    for (size_t i = 0; i < round->in.count; i++)
        round->in.items[i].deferred = false;
}

void rdmai_deferred_each_buffer(struct network *net, void (*visit)(struct buffer *))
{
    struct buffer *const buffers[] = {
        &net->deferred.lists.sends,         &net->deferred.lists.receives,
        &net->deferred.lists.pairs,         &net->deferred.cts,
        &net->deferred.landed[PHASE_FIRST], &net->deferred.landed[PHASE_ANSWER]};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_clear(buffers[i]);
        visit(buffers[i]);
    }
}
