/* Delivers the eager messages that a round only announced. Each receiver makes room, and the two
 * ends swap descriptors in a round of clear-to-sends. The messages then travel as rendezvous. So if
 * a receiver has no memory, all processes learn of it before any byte is written. */
#include "transport/descriptors.h"
#include "transport/phase.h"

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
    _Static_assert(2 * sizeof(struct descriptor) <= EAGER_ROOM_MIN, "it is never deferred itself");
    struct rndv_lists *lists = &net->deferred.lists;
    buffer_clear(&lists->sends);
    buffer_clear(&lists->receives);
    buffer_clear(&lists->pairs);
    TRY(make_room(&net->deferred.landed[round->phase], net->job, &round->in));

    size_t total = 0;
    bool listed = true;
    for (struct partners partner = {0}; listed && rdmai_next_partner(round, &partner);) {
        const size_t length =
            (is_deferred(partner.out) + is_deferred(partner.in)) * sizeof(struct descriptor);
        if (length > 0)
            eager_add(&cts->out, partner.pid, NULL, length);
        total += length;
        listed = list_eager(&lists->sends, partner.out, true) &&
                 list_eager(&lists->receives, partner.in, false);
    }
    if (!listed || !buffer_reserve(&net->deferred.cts, total))
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a list of batches");
    return rdmai_write_descriptors(net, lists, cts, net->deferred.cts.bytes);
}

static bool reserve_afresh(struct buffer *buffer, size_t size)
{
    buffer_clear(buffer);
    buffer->peak = max_size(buffer->peak, size); /* else it would be trimmed, and reserved again */
    return buffer_reserve(buffer, size);
}

bool rdmai_deferred_reserve(struct network *net, enum phase phase, size_t size, size_t partners)
{
    struct deferred *deferred = &net->deferred;
    return reserve_afresh(&deferred->landed[phase], size) &&
           reserve_afresh(&deferred->lists.sends, partners * sizeof(struct rendezvous)) &&
           reserve_afresh(&deferred->lists.receives, partners * sizeof(struct rendezvous)) &&
           reserve_afresh(&deferred->lists.pairs, partners * sizeof(struct rndv_pair)) &&
           reserve_afresh(&deferred->cts, partners * 2 * sizeof(struct descriptor));
}

void rdmai_deferred_each_buffer(struct network *net, void (*visit)(struct buffer *))
{
    struct deferred *deferred = &net->deferred;
    struct buffer *const buffers[] = {
        &deferred->lists.sends,         &deferred->lists.receives,
        &deferred->lists.pairs,         &deferred->cts,
        &deferred->landed[PHASE_FIRST], &deferred->landed[PHASE_ANSWER],
        &deferred->landed[PHASE_RESULT]};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_clear(buffers[i]);
        visit(buffers[i]);
    }
}
