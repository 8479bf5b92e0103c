/* Collects a plan's pieces, gives each its place in a message, and makes the lists of copies. */
#include "plan/strided/reverse.h"

#include <stdlib.h>

/* A piece may join one of this many earlier copies: the faces, edges and corners of a 4D block. */
#define JOINABLE_COPIES 81

/* In blocks. */
#define BACKWARDS_MIN 8192

rdma_status_t rdmai_strided_set_arrays(struct strided_plan *plan, size_t count)
{
    plan->arrays = calloc(max_size(count, 1), sizeof *plan->arrays);
    if (!plan->arrays)
        return no_memory_for_copies(plan);
    for (size_t i = 0; i < count; i++)
        plan->arrays[i] = (struct strided_array){.type = plan->halo.type,
                                                 .cell_size = plan->halo.cell_size,
                                                 .precision = {.size = 1, .packed_size = 1}};
    return rdmai_halo_set_arrays(&plan->halo, count);
}

/* ---- Places in the messages ---- */

/* Sets `packed` to the layout of an end's cells in a message, and returns their bytes there. */
static size_t pack_layout(const struct strided_plan *plan, int array, const struct layout *layout,
                          struct layout *packed)
{
    const struct precision *precision = &plan->arrays[array].precision;
    return layout_packed(layout, layout->block / precision->size * precision->packed_size, packed);
}

/* Gives a new endpoint its headers. */
static rdma_status_t add_endpoint(struct strided_plan *plan, int pid)
{
    struct channel *channel = &plan->halo.channel;
    if (channel_endpoint(channel, pid))
        return RDMA_SUCCESS;
    size_t offset = 0;
    for (int sending = 0; sending < 2; sending++)
        TRY(rdmai_channel_reserve(plan->halo.ctx, channel, pid, sending,
                                  plan->halo.kind->header_size, &offset));
    return RDMA_SUCCESS;
}

static rdma_status_t reserve(struct strided_plan *plan, struct plan_piece *piece)
{
    for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
        if (!is_here(plan, piece, side))
            continue;
        const struct piece_end *end = end_of(piece, side);
        struct layout packed;
        const size_t size = pack_layout(plan, end->array, &end->layout, &packed);
        TRY(rdmai_channel_reserve(plan->halo.ctx, &plan->halo.channel, end_of(piece, !side)->pid,
                                  side == SIDE_SOURCE, round_up(size, PIECE_ALIGNMENT),
                                  &piece->packed));
    }
    return RDMA_SUCCESS;
}

static void extend_array(struct strided_plan *plan, const struct plan_piece *piece,
                         enum piece_side side)
{
    const struct piece_end *end = end_of(piece, side);
    const struct offset_range range = range_of_end(end);
    struct offset_range *used = &plan->arrays[end->array].used[side];
    used->start = used->end > 0 ? min_size(used->start, range.start) : range.start;
    used->end = max_size(used->end, range.end);
    struct halo_array *array = &plan->halo.arrays[end->array];
    array->size = max_size(array->size, range.end);
}

/* A piece that only runs in reverse gets its place later, after the others. */
rdma_status_t rdmai_strided_add(struct strided_plan *plan, struct plan_piece *piece)
{
    if (!buffer_reserve(&plan->pieces, sizeof *piece))
        return no_memory_for_copies(plan);
    for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
        if (!is_here(plan, piece, side))
            continue;
        TRY(add_endpoint(plan, end_of(piece, !side)->pid));
        extend_array(plan, piece, side);
    }
    if (!piece->reverse_only)
        TRY(reserve(plan, piece));
    *BUFFER_PUSH(&plan->pieces, struct plan_piece) = *piece;
    return RDMA_SUCCESS;
}

static void measure_messages(struct strided_plan *plan, bool reverse)
{
    const struct endpoints *endpoints = &plan->halo.channel.endpoints;
    for (size_t i = 0; i < endpoints->count; i++) {
        size_t *length = reverse ? plan->peers[i].reverse_length : plan->peers[i].length;
        length[SIDE_SOURCE] = endpoints->items[i].send_size;
        length[SIDE_TARGET] = endpoints->items[i].receive_size;
    }
}

/* In reverse, what an inbox held goes out, so each buffer needs room for the longer message. */
static rdma_status_t reserve_reverse(struct strided_plan *plan)
{
    struct channel *channel = &plan->halo.channel;
    BUFFER_EACH (&plan->pieces, struct plan_piece, piece) {
        if (piece->reverse_only)
            TRY(reserve(plan, piece));
    }
    measure_messages(plan, true);
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const size_t *length = plan->peers[i].reverse_length;
        const size_t longer = max_size(length[SIDE_SOURCE], length[SIDE_TARGET]);
        size_t offset = 0;
        for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++)
            TRY(rdmai_channel_reserve(plan->halo.ctx, channel, channel->endpoints.items[i].pid,
                                      side == SIDE_SOURCE, longer - length[side], &offset));
    }
    return RDMA_SUCCESS;
}

void rdmai_strided_set_lengths(struct strided_plan *plan, bool reverse)
{
    for (size_t i = 0; i < plan->halo.channel.endpoints.count; i++) {
        const size_t *length = reverse ? plan->peers[i].reverse_length : plan->peers[i].length;
        channel_set_lengths(&plan->halo.channel, i, length[reverse], length[!reverse]);
    }
}

/* Counts the pieces of one sort for their peers, and lists them where a list has been made. */
static void deal_pieces(struct strided_plan *plan, bool reverse_only)
{
    BUFFER_EACH (&plan->pieces, const struct plan_piece, piece) {
        for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
            if (piece->reverse_only != reverse_only || !is_here(plan, piece, side))
                continue;
            struct strided_peer *peer =
                &plan->peers[rdmai_channel_find(&plan->halo.channel, end_of(piece, !side)->pid)];
            if (peer->pieces[side])
                peer->pieces[side][peer->npieces[side]] = piece;
            peer->npieces[side]++;
        }
    }
}

static rdma_status_t list_peers(struct strided_plan *plan)
{
    const size_t npeers = plan->halo.channel.endpoints.count;
    plan->peers = calloc(npeers + 1, sizeof *plan->peers);
    plan->by_peer = calloc(2 * BUFFER_COUNT(&plan->pieces, struct plan_piece) + 1,
                           sizeof(const struct plan_piece *));
    if (!plan->peers || !plan->by_peer)
        return no_memory_for_copies(plan);
    deal_pieces(plan, false);
    deal_pieces(plan, true);
    const struct plan_piece **next = plan->by_peer;
    for (struct strided_peer *peer = plan->peers; peer < plan->peers + npeers; peer++) {
        for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
            peer->pieces[side] = next;
            next += peer->npieces[side];
            peer->npieces[side] = 0;
        }
    }
    deal_pieces(plan, false);
    deal_pieces(plan, true);
    measure_messages(plan, false);
    return RDMA_SUCCESS;
}

/* ---- Copies ---- */

static bool are_equal(const struct layout *a, const struct layout *b)
{
    return a->block == b->block && a->levels == b->levels &&
           memcmp(a->level, b->level, a->levels * sizeof *a->level) == 0;
}

/* A matrix to transpose has a loop of its own, which takes one piece. */
static bool is_in_rows(const struct layout *layout)
{
    return layout->levels < 2 ||
           stride_length(layout->level[0].stride) <= stride_length(layout->level[1].stride);
}

static uint32_t digest_of(const struct copy *copy)
{
    uint64_t digest = 0;
    for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
        const struct layout *layout = &copy->layout[side];
        digest = mix_bits(mix_bits(digest + (uint64_t)copy->array[side]) + layout->block);
        for (const struct level *level = layout->level; level < layout->level + layout->levels;
             level++)
            digest = mix_bits(digest + level->count + ((uint64_t)level->stride << 32));
    }
    return (uint32_t)digest;
}

static bool can_join(const struct copy *copy, const struct copy *earlier)
{
    if (earlier->digest != copy->digest)
        return false;
    for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
        if (earlier->array[side] != copy->array[side] ||
            !are_equal(&earlier->layout[side], &copy->layout[side]) ||
            !is_in_rows(&copy->layout[side]))
            return false;
    }
    return earlier->npieces == 1;
}

static struct copy copy_of(const struct strided_plan *plan, const struct plan_piece *piece)
{
    const bool local = piece->source.pid == piece->target.pid;
    const enum piece_side own = is_here(plan, piece, SIDE_SOURCE) ? SIDE_SOURCE : SIDE_TARGET;
    struct copy copy = {.npieces = 1,
                        .pieces[0] = {.pid = end_of(piece, !own)->pid, .packed = piece->packed}};
    for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
        const struct piece_end *end = end_of(piece, local ? side : own);
        copy.array[side] = end->array;
        copy.pieces[0].offset[side] = end->offset;
        copy.layout[side] = end->layout;
        if (!local)
            rdmai_layout_simplify(&copy.layout[side]);
    }
    copy.pieces[1] = copy.pieces[0];
    copy.digest = digest_of(&copy);
    pack_layout(plan, copy.array[own], &copy.layout[own], &copy.packed);
    return copy;
}

static rdma_status_t add_copy(struct strided_plan *plan, enum copy_list list,
                              const struct plan_piece *piece)
{
    const struct copy copy = copy_of(plan, piece);
    struct buffer *copies = &plan->lists[list];
    const size_t count = BUFFER_COUNT(copies, struct copy);
    const bool exact = is_exact(&plan->arrays[copy.array[SIDE_SOURCE]].precision);
    for (size_t i = count - min_size(count - plan->settled[list], JOINABLE_COPIES);
         exact && i < count; i++) {
        struct copy *earlier = &BUFFER_ITEMS(copies, struct copy)[i];
        if (can_join(&copy, earlier)) {
            earlier->pieces[earlier->npieces++] = copy.pieces[0];
            return RDMA_SUCCESS;
        }
    }
    return buffer_append(copies, &copy, sizeof copy) ? RDMA_SUCCESS : no_memory_for_copies(plan);
}

rdma_status_t rdmai_strided_add_wrap(struct strided_plan *plan, enum copy_list list,
                                     struct plan_piece *piece)
{
    extend_array(plan, piece, SIDE_TARGET);
    if (list == LIST_FACES) {
        TRY(add_endpoint(plan, piece->source.pid));
        TRY(reserve(plan, piece));
    }
    return add_copy(plan, list, piece);
}

/* Two long faces across the fastest dimension have more cache lines and pages than the caches hold.
 * The caller's loops run forwards, and so does unpacking. A copy that runs backwards starts on what
 * the loop before has left in the caches, and ends on what the next one needs first. */
static bool should_run_backwards(const struct copy *copy, enum copy_list list)
{
    const struct layout *source = &copy->layout[SIDE_SOURCE];
    return (list == LIST_SENT || list == LIST_WRAPS) && copy->npieces == 2 &&
           source->block < CACHE_LINE &&
           layout_level(source, 0).count * layout_level(source, 1).count >= BACKWARDS_MIN;
}

static void choose_loops(struct strided_plan *plan, struct copy *copy, enum copy_list list)
{
    const struct channel *channel = &plan->halo.channel;
    const struct layout *source = &copy->layout[SIDE_SOURCE], *target = &copy->layout[SIDE_TARGET];
    bool long_and_near = list == LIST_SENT;
    for (struct copied_piece *piece = copy->pieces; piece < copy->pieces + 2; piece++) {
        piece->endpoint = rdmai_channel_find(channel, piece->pid);
        long_and_near =
            long_and_near && channel_is_long_and_near(plan->halo.ctx, channel, piece->endpoint);
    }
    if (!is_exact(&plan->arrays[copy->array[SIDE_SOURCE]].precision))
        return;
    copy->loops[PACK_SOURCE] = rdmai_copy_loop(&copy->packed, source, copy->npieces);
    copy->loops[PACK_TARGET] = rdmai_copy_loop(&copy->packed, target, copy->npieces);
    copy->loops[UNPACK_TARGET] = rdmai_copy_loop(target, &copy->packed, copy->npieces);
    copy->loops[COPY_DIRECTLY] = rdmai_copy_loop(target, source, copy->npieces);
    const copy_loop_t past_cache = long_and_near && is_in_rows(source)
                                       ? rdmai_copy_loop_past_cache(source, copy->npieces)
                                       : NULL;
    copy->loops[PACK_PAST_CACHE] = past_cache ? past_cache : copy->loops[PACK_SOURCE];
    plan->tuned |= past_cache != NULL;
    for (int i = 0; past_cache && i < 2; i++)
        channel->endpoints.items[copy->pieces[i].endpoint].past_cache = true;
    copy->backwards = should_run_backwards(copy, list);
}

static rdma_status_t list_copies(struct strided_plan *plan)
{
    BUFFER_EACH (&plan->pieces, const struct plan_piece, piece) {
        const bool sent = is_here(plan, piece, SIDE_SOURCE);
        const bool received = is_here(plan, piece, SIDE_TARGET);
        if (!piece->reverse_only)
            TRY(add_copy(plan, !sent ? LIST_RECEIVED : received ? LIST_LOCAL : LIST_SENT, piece));
        else if (received)
            TRY(add_copy(plan, sent ? LIST_REVERSE_LOCAL : LIST_REVERSE_ONLY, piece));
    }
    for (enum copy_list list = 0; list < LIST_COUNT; list++) {
        BUFFER_EACH (&plan->lists[list], struct copy, copy)
            choose_loops(plan, copy, list);
    }
    return RDMA_SUCCESS;
}

/* ---- Opening and releasing ---- */

static rdma_status_t finish(struct strided_plan *plan)
{
    TRY(list_peers(plan));
    if (plan->halo.types)
        TRY(reserve_reverse(plan));
    return list_copies(plan);
}

rdma_status_t rdmai_strided_open(struct strided_plan *plan, rdma_status_t agreed, rdma_status_t own,
                                 rdma_halo_t **result)
{
    TRY(rdmai_halo_open(&plan->halo, agreed, agreed || own ? own : finish(plan), result));
    rdmai_strided_set_lengths(plan, false);
    return RDMA_SUCCESS;
}

void rdmai_strided_release(rdma_halo_t *halo)
{
    struct strided_plan *plan = (struct strided_plan *)halo;
    free(plan->arrays);
    free(plan->peers);
    free((void *)plan->by_peer);
    free(plan->ranges);
    rdmai_buffer_free(&plan->pieces);
    rdmai_buffer_free(&plan->wrapped_boxes);
    rdmai_buffer_free(&plan->launches);
    for (enum copy_list list = 0; list < LIST_COUNT; list++)
        rdmai_buffer_free(&plan->lists[list]);
    rdmai_reverse_free(&plan->reverse);
}
