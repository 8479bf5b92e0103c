/* One exchange of a grid or box plan, on the host. */
#include "plan/device.h"
#include "plan/strided/overlap.h"
#include "plan/strided/sweeps.h"

/* A plan can pack long buffers for its node with non-temporal stores. Between cores that share no
 * cache, taking each line from the neighbour and giving it back costs twice as much as a trip
 * through memory. Between cores that share one, memory is slower. Packing past the cache must be
 * 1.3 times as fast, because it also makes the neighbour read from memory. */
const struct tuner_rules rdmai_past_cache_rules = {
    .period = 64, .settling = 1, .margin = {1 / 1.3, 1.3}};

rdma_status_t rdmai_strided_bind(rdma_halo_t *halo, void *const *data)
{
    struct strided_plan *plan = (struct strided_plan *)halo;
    for (size_t i = 0; i < halo->narrays; i++) {
        halo->arrays[i].host = data ? data[i] : NULL;
        if (UNLIKELY(!halo->arrays[i].host && halo->arrays[i].size > 0))
            return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                             halo->kind->id == PLAN_GRID ? "the array of field %zu is NULL"
                                                         : "array %zu is NULL, but a box names it",
                             i);
    }
    if (plan->ranges)
        rdmai_compare_addresses(plan);
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE void run_copy(const struct strided_plan *plan, const struct copy *copy,
                                   enum move move)
{
    const struct channel *channel = &plan->halo.channel;
    const bool packs = move != UNPACK_TARGET && move != COPY_DIRECTLY;
    const enum piece_side side =
        move == PACK_TARGET || move == UNPACK_TARGET ? SIDE_TARGET : SIDE_SOURCE;
    const struct layout *layout = &copy->layout[side];
    char *data = plan->halo.arrays[copy->array[side]].host;
    char *targets = plan->halo.arrays[copy->array[SIDE_TARGET]].host;
    struct copy_ends ends;
    if (UNLIKELY(!data))
        return;
    for (int i = 0; i < 2; i++) {
        const struct copied_piece *piece = &copy->pieces[i];
        ends.to[i] = packs ? channel_outbox(channel, piece->endpoint) + piece->packed
                           : targets + piece->offset[SIDE_TARGET];
        ends.from[i] = move == UNPACK_TARGET
                           ? channel_inbox(channel, piece->endpoint) + piece->packed
                           : data + piece->offset[side];
    }
    const struct precision *precision = &plan->arrays[copy->array[side]].precision;
    const struct layout *to = packs ? &copy->packed : &copy->layout[SIDE_TARGET];
    const struct layout *from = move == UNPACK_TARGET ? &copy->packed : layout;
    if (side == SIDE_SOURCE && UNLIKELY(copy->backwards))
        rdmai_copy_backwards(copy->loops[move], *to, *from, ends);
    else if (LIKELY(copy->loops[move]))
        copy_boxes(copy->loops[move], to, from, ends);
    else if (packs)
        rdmai_precision_gather(precision, layout, ends.from[0], ends.to[0]);
    else
        rdmai_precision_scatter(precision, layout, ends.to[0], ends.from[0]);
}

static ALWAYS_INLINE void run_copies(const struct strided_plan *plan, enum copy_list list,
                                     enum move move)
{
    const struct copy *copies = BUFFER_ITEMS(&plan->lists[list], struct copy);
    for (size_t at = 0, used = plan->lists[list].used; at < used; at += sizeof *copies)
        run_copy(plan, copies++, move);
}

/* Whether a reverse exchange reads the process's own copies where they lie. */
static inline bool reverses_directly(const struct strided_plan *plan, bool whole)
{
    return whole && !plan->aliased && !plan->reverse.transposes && !has_device_buffers(&plan->halo);
}

static NEVER_INLINE void fold_own(const struct strided_plan *plan, bool directly)
{
    if (!directly) {
        run_copies(plan, LIST_LOCAL, PACK_TARGET);
        run_copies(plan, LIST_REVERSE_LOCAL, PACK_TARGET);
    }
    rdmai_sweeps_run(plan, directly ? FOLD_OWN_DIRECTLY : FOLD_OWN_PACKED);
}

/* If some arrays are on a device, the host's outboxes have their cells already, and must all be
 * complete before any is sent. Otherwise the process folds its own copies while the rest travel. */
static NEVER_INLINE void pack_in_reverse(const struct strided_plan *plan)
{
    if (has_device_buffers(&plan->halo) && !plan->halo.channel.device_buffers->on_host)
        return;
    run_copies(plan, LIST_RECEIVED, PACK_TARGET);
    run_copies(plan, LIST_REVERSE_ONLY, PACK_TARGET);
    rdmai_sweeps_run(plan, FOLD_SENT);
    if (has_device_buffers(&plan->halo))
        fold_own(plan, false);
}

static NEVER_INLINE void pack_as_tuned(struct strided_plan *plan)
{
    const bool past_cache = rdmai_tuner_method(&plan->tuner, &rdmai_past_cache_rules, 0);
    tuner_start(&plan->tuner, rdmai_nanoseconds());
    if (past_cache) {
        run_copies(plan, LIST_SENT, PACK_PAST_CACHE);
        rdmai_copy_drain(); /* the neighbour must see the cells before the signal that follows */
    } else {
        run_copies(plan, LIST_SENT, PACK_SOURCE);
    }
    rdmai_tuner_stop(&plan->tuner, &rdmai_past_cache_rules, rdmai_nanoseconds());
}

/* The process's message to itself has room for a header, which nothing uses. */
static inline bool has_header(const rdma_halo_t *halo, size_t endpoint)
{
    return halo->channel.endpoints.items[endpoint].pid != halo->ctx->job.pid;
}

void rdmai_strided_pack(rdma_halo_t *halo)
{
    struct strided_plan *plan = (struct strided_plan *)halo;
    for (size_t i = 0; halo->types && i < halo->channel.endpoints.count; i++) {
        if (has_header(halo, i))
            write_op_header(halo, channel_outbox(&halo->channel, i));
    }
    if (runs_in_reverse(plan))
        pack_in_reverse(plan);
    else if (plan->tuned)
        pack_as_tuned(plan);
    else
        run_copies(plan, LIST_SENT, PACK_SOURCE);
}

/* A reduced precision applies to the process's own cells too, so they pass through the buffer. */
void rdmai_strided_copy_locals(const struct strided_plan *plan)
{
    BUFFER_EACH (&plan->lists[LIST_LOCAL], const struct copy, copy) {
        if (LIKELY(copy->loops[COPY_DIRECTLY])) {
            run_copy(plan, copy, COPY_DIRECTLY);
        } else {
            run_copy(plan, copy, PACK_SOURCE);
            run_copy(plan, copy, UNPACK_TARGET);
        }
    }
}

/* A plan that takes an operation writes nothing before it has checked the neighbours' headers. */
void rdmai_strided_overlap(rdma_halo_t *halo, bool whole)
{
    const struct strided_plan *plan = (struct strided_plan *)halo;
    if (copies_directly(plan, whole)) {
        if (!halo->types)
            rdmai_strided_copy_locals(plan);
    } else if (!runs_in_reverse(plan)) {
        run_copies(plan, LIST_LOCAL, PACK_SOURCE);
        run_copies(plan, LIST_FACES, PACK_SOURCE);
    } else if (!has_device_buffers(halo)) {
        fold_own(plan, reverses_directly(plan, whole));
    }
}

rdma_status_t rdmai_strided_unpack(rdma_halo_t *halo, bool whole)
{
    const struct strided_plan *plan = (struct strided_plan *)halo;
    const struct channel *channel = &halo->channel;
    for (size_t i = 0; halo->types && i < channel->endpoints.count; i++) {
        if (has_header(halo, i))
            TRY(check_op_header(halo, channel->endpoints.items[i].pid, channel_inbox(channel, i)));
    }
    if (runs_in_reverse(plan)) {
        rdmai_sweeps_run(plan, TAKE_LOWER);
        rdmai_sweeps_run(plan,
                         reverses_directly(plan, whole) ? TAKE_OWN_DIRECTLY : TAKE_OWN_PACKED);
        rdmai_sweeps_run(plan, TAKE_HIGHER);
        return RDMA_SUCCESS;
    }
    const bool directly = copies_directly(plan, whole);
    run_copies(plan, LIST_RECEIVED, UNPACK_TARGET);
    if (!directly) {
        run_copies(plan, LIST_LOCAL, UNPACK_TARGET);
        run_copies(plan, LIST_FACES, UNPACK_TARGET);
    } else if (halo->types) {
        rdmai_strided_copy_locals(plan);
    }
    run_copies(plan, directly ? LIST_WRAPS : LIST_EDGES, COPY_DIRECTLY);
    return RDMA_SUCCESS;
}

/* A reverse exchange overwrites nothing: it reads the owners' cells at its end. */
void rdmai_strided_snapshot_ghosts(rdma_halo_t *halo)
{
    static const enum copy_list written[] = {LIST_RECEIVED, LIST_LOCAL, LIST_FACES, LIST_EDGES};
    const struct strided_plan *plan = (struct strided_plan *)halo;
    for (size_t i = 0; !runs_in_reverse(plan) && i < COUNT_OF(written); i++) {
        BUFFER_EACH (&plan->lists[written[i]], const struct copy, copy) {
            const int array = copy->array[SIDE_TARGET];
            for (int k = 0; k < copy->npieces; k++)
                rdmai_diag_ghosts(halo->ctx->diag, &halo->ghosts, array, halo->arrays[array].host,
                                  copy->pieces[k].offset[SIDE_TARGET], &copy->layout[SIDE_TARGET]);
        }
    }
}
