/* Moves within a node, each by the cheapest way that works:
 *
 * 1. One memcpy, if either end lies in an arena.
 * 2. One copy with cross-memory attach.
 * 3. Two pipelined copies through the sender's ring, when either of a pair reports that 2 failed.
 *    Nothing that a move reads or writes changes meanwhile, so it may start again from the top.
 *
 * Moves between devices share the flag of 1 and 2, and fall back on messages in the same way. */
#include "base/wait.h"
#include "transport/ipc.h"
#include "transport/shm.h"

#include <errno.h>
#include <sys/uio.h>

enum { FAILED_ATTACH = 1, FAILED_IPC = 2, COPIED_UNIT = 4 };

#define UNMAPPED 0
#define PIECES_MAX 64
#define CALL_BYTES_MAX GIB /* one system call stops just short of 2 GiB */

/* glibc copies longer blocks another way, which is slower into a distant cache. */
#define COPY_MAX (256 * KIB)

/* Past the size of the caches, writing to a peer is the faster way on every processor tried. */
#define PULL_MAX (8 * MIB)

void rdmai_shm_locate(struct network *net, struct move *move, struct vote *vote)
{
    (void)vote;
    size_t offset = 0;
    const int arena = rdmai_arenas_find(&net->arenas, move->bytes, move->size, &offset);
    move->here.area = arena < 0 ? UNMAPPED : (uint32_t)arena + 1;
    move->here.offset = arena < 0 ? (uintptr_t)move->bytes : offset;
    if (move->size <= PULL_MAX && atomic_load_explicit(net->shm->pulls, memory_order_relaxed))
        move->here.flags |= PLACE_PULLS;
}

/* Whether the receiver copies, where either end can. No process does the work of many. */
static bool is_pulled(const struct move *move)
{
    const uint32_t either = move->here.flags | move->there.flags;
    return either & PLACE_FANS_OUT || (either & PLACE_PULLS && !(either & PLACE_FANS_IN));
}

static bool is_unmapped(const struct move *move)
{
    return move->path == PATH_ROUTE && move->here.area == UNMAPPED && move->there.area == UNMAPPED;
}

static rdma_status_t copy_mapped(struct network *net, int rank, const struct flow *flow,
                                 bool sending)
{
    for (const struct move *move = flow->moves; move < flow->moves + flow->count; move++) {
        if (move->path != PATH_ROUTE || move->there.area == UNMAPPED ||
            (move->here.area != UNMAPPED && is_pulled(move) == sending))
            continue;
        char *remote = rdmai_arenas_map(&net->arenas, move->there.area - 1, rank,
                                        move->there.offset, move->size);
        if (!remote)
            return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", move->pid);
        for (size_t at = 0; at < move->size; at += COPY_MAX)
            memcpy((sending ? remote : move->bytes) + at, (sending ? move->bytes : remote) + at,
                   min_size(move->size - at, COPY_MAX));
    }
    return RDMA_SUCCESS;
}

/* Pieces gathered for one call of process_vm_readv or process_vm_writev. */
struct pieces {
    bool sending;
    int rank;
    size_t count;
    size_t size;
    struct iovec here[PIECES_MAX];
    struct iovec there[PIECES_MAX];
};

static void copy_pieces(struct network *net, struct pieces *pieces)
{
    if (pieces->count == 0)
        return;
    struct neighbour *neighbour = &net->shm->neighbours[pieces->rank];
    if (neighbour->attach == ATTACH_UNTRIED)
        neighbour->attach =
            rdmai_node_can_read(&net->node, pieces->rank) ? ATTACH_WORKS : ATTACH_DENIED;
    neighbour->failed |= neighbour->attach == ATTACH_DENIED ? FAILED_ATTACH : 0;
    if (!neighbour->failed) {
        const ssize_t size = (pieces->sending ? process_vm_writev : process_vm_readv)(
            net->node.members[pieces->rank].os_pid, pieces->here, pieces->count, pieces->there,
            pieces->count, 0);
        neighbour->failed = size != (ssize_t)pieces->size ? FAILED_ATTACH : 0;
        if (size < 0 && errno != EFAULT) /* EFAULT speaks of these pages only */
            neighbour->attach = ATTACH_DENIED;
    }
    pieces->count = pieces->size = 0;
}

static void copy_unmapped(struct network *net, int rank, const struct flow *flow, bool sending)
{
    struct pieces pieces;
    pieces.sending = sending;
    pieces.rank = rank;
    pieces.count = pieces.size = 0;
    for (const struct move *move = flow->moves; move < flow->moves + flow->count; move++) {
        if (!is_unmapped(move) || is_pulled(move) == sending)
            continue;
        for (size_t done = 0; done < move->size;) {
            if (pieces.count == PIECES_MAX || pieces.size == CALL_BYTES_MAX)
                copy_pieces(net, &pieces);
            const size_t size = min_size(move->size - done, CALL_BYTES_MAX - pieces.size);
            pieces.here[pieces.count] = (struct iovec){move->bytes + done, size};
            pieces.there[pieces.count++] =
                (struct iovec){(void *)(uintptr_t)(move->there.offset + done), size};
            pieces.size += size;
            done += size;
        }
    }
    copy_pieces(net, &pieces);
}

static size_t bytes_of(const struct flow *flow)
{
    size_t bytes = 0;
    for (size_t i = 0; i < flow->count; i++)
        bytes += flow->moves[i].size;
    return bytes;
}

/* A global fence takes its pairs by ascending rank. Other orders cut steps into unlike parts, which
 * the copier does not compare. */
static void time_steps(struct shm *shm, int rank, const struct pair_moves *pair)
{
    if (rank <= shm->last_copied) {
        const bool pulls = rdmai_copier_step(&shm->copier, rdmai_nanoseconds());
        if (pulls != atomic_load_explicit(shm->pulls, memory_order_relaxed))
            atomic_store_explicit(shm->pulls, pulls, memory_order_relaxed);
    }
    shm->last_copied = rank;
    shm->copier.bytes += bytes_of(&pair->sends) + bytes_of(&pair->receives);
}

/* Does our share of the single copies, and tells the peer. */
static rdma_status_t copy_share(struct network *net, int rank, struct pair_moves *pair)
{
    struct neighbour *peer = &net->shm->neighbours[rank];
    bool refused = false;
    peer->failed = 0;
    if (net->node.rank == 0)
        time_steps(net->shm, rank, pair);
    TRY(copy_mapped(net, rank, &pair->sends, true));
    TRY(copy_mapped(net, rank, &pair->receives, false));
    copy_unmapped(net, rank, &pair->sends, true);
    copy_unmapped(net, rank, &pair->receives, false);
    if (UNLIKELY(net->staging.stream))
        TRY(rdmai_ipc_copy(net, pair, &refused));
    peer->failed |= refused ? FAILED_IPC : 0;
    const uint64_t number = ++peer->moves;
    /* Release: our writes to its memory are done, and so are our reads. */
    atomic_store_explicit(&peer->port_out->copied[number & 1], number * COPIED_UNIT + peer->failed,
                          memory_order_release);
    pair->stage = PAIR_COPIED;
    return RDMA_SUCCESS;
}

static void hear_share(struct network *net, struct neighbour *peer, struct pair_moves *pair)
{
    /* Acquire: pairs with the release in copy_share. */
    const uint64_t flag =
        atomic_load_explicit(&peer->port_in->copied[peer->moves & 1], memory_order_acquire);
    if (flag / COPIED_UNIT != peer->moves)
        return;
    peer->failed |= flag % COPIED_UNIT;
    if (peer->failed & FAILED_IPC)
        rdmai_ipc_give_up(net, pair);
    pair->stage = peer->failed & FAILED_ATTACH ? PAIR_STREAMING : PAIR_MESSAGES;
}

bool rdmai_shm_took_ring(const struct network *net, const struct move *move)
{
    const struct neighbour *peer = &net->shm->neighbours[node_rank_of(&net->node, move->pid)];
    return move->path == PATH_ROUTE && is_unmapped(move) && peer->failed & FAILED_ATTACH;
}

/* Whether the last of the flow's unmapped moves has passed. */
static bool stream(struct network *net, int rank, struct flow *flow, bool sending, bool *progress)
{
    for (const struct move *move; (move = flow_seek(flow, PATH_ROUTE));) {
        char *bytes = move->bytes + flow->offset;
        size_t size = move->size - flow->offset;
        if (is_unmapped(move))
            size = sending ? rdmai_ring_write(net, rank, bytes, size)
                           : rdmai_ring_read(net, rank, bytes, size);
        flow->offset += size;
        *progress |= size > 0;
        if (flow->offset < move->size)
            return false;
    }
    return true;
}

rdma_status_t rdmai_shm_carry(struct network *net, struct pair_moves *pair, bool *progress)
{
    const int rank = node_rank_of(&net->node, pair->pid);
    if (pair->stage == PAIR_NEW) {
        TRY(copy_share(net, rank, pair));
        *progress = true;
    }
    if (pair->stage == PAIR_COPIED)
        hear_share(net, &net->shm->neighbours[rank], pair);
    if (pair->stage == PAIR_STREAMING) {
        const bool sent = stream(net, rank, &pair->sends, true, progress);
        if (stream(net, rank, &pair->receives, false, progress) && sent)
            pair->stage = PAIR_MESSAGES;
    }
    return RDMA_SUCCESS;
}
