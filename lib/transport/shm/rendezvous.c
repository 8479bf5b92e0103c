/* Moves within a node, each by the cheapest way that works:
 *
 * 1. One memcpy, if either end lies in an arena.
 * 2. One copy with cross-memory attach.
 * 3. Two pipelined copies through the sender's ring, when either of a pair reports that 2 failed.
 *    Nothing that a move reads or writes changes meanwhile, so it may start again from the top.
 *
 * Moves between devices share the flag of 1 and 2, and fall back on messages in the same way. */
#include "job/wait.h"
#include "transport/shm/device_ipc.h"
#include "transport/shm/shm.h"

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

void rdmai_shm_locate(struct network *net, struct rendezvous *rndv, struct consensus *consensus)
{
    (void)consensus;
    size_t offset = 0;
    const int arena =
        rdmai_pool_find(&net->arenas.pool, (struct stretch){rndv->bytes, rndv->size}, &offset);
    rndv->local.area = arena < 0 ? UNMAPPED : (uint32_t)arena + 1;
    rndv->local.offset = arena < 0 ? (uintptr_t)rndv->bytes : offset;
    if (rndv->size <= PULL_MAX && atomic_load_explicit(net->shm->pulls, memory_order_relaxed))
        rndv->local.flags |= DESCRIPTOR_PULLS;
}

/* Whether the receiver copies, where either end can. No process does the work of many. */
static bool is_pulled(const struct rendezvous *rndv)
{
    const uint32_t either = rndv->local.flags | rndv->remote.flags;
    return either & DESCRIPTOR_FANS_OUT ||
           (either & DESCRIPTOR_PULLS && !(either & DESCRIPTOR_FANS_IN));
}

static bool is_unmapped(const struct rendezvous *rndv)
{
    return rndv->protocol == RNDV_NATIVE && rndv->local.area == UNMAPPED &&
           rndv->remote.area == UNMAPPED;
}

static rdma_status_t copy_mapped(struct network *net, int rank, const struct pipeline *pipeline,
                                 bool sending)
{
    for (const struct rendezvous *rndv = pipeline->rndvs; rndv < pipeline->rndvs + pipeline->count;
         rndv++) {
        if (rndv->protocol != RNDV_NATIVE || rndv->remote.area == UNMAPPED ||
            (rndv->local.area != UNMAPPED && is_pulled(rndv) == sending))
            continue;
        char *remote = rdmai_arenas_map(&net->arenas, rndv->remote.area - 1, rank,
                                        rndv->remote.offset, rndv->size);
        if (!remote)
            return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", rndv->pid);
        for (size_t at = 0; at < rndv->size; at += COPY_MAX)
            memcpy((sending ? remote : rndv->bytes) + at, (sending ? rndv->bytes : remote) + at,
                   min_size(rndv->size - at, COPY_MAX));
    }
    return RDMA_SUCCESS;
}

/* Pieces gathered for one call of process_vm_readv or process_vm_writev. */
struct iovecs {
    bool sending;
    int rank;
    size_t count;
    size_t size;
    struct iovec local[PIECES_MAX];
    struct iovec remote[PIECES_MAX];
};

static void copy_pieces(struct network *net, struct iovecs *pieces)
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
            net->node.members[pieces->rank].os_pid, pieces->local, pieces->count, pieces->remote,
            pieces->count, 0);
        neighbour->failed = size != (ssize_t)pieces->size ? FAILED_ATTACH : 0;
        if (size < 0 && errno != EFAULT) /* EFAULT speaks of these pages only */
            neighbour->attach = ATTACH_DENIED;
    }
    pieces->count = pieces->size = 0;
}

static void copy_unmapped(struct network *net, int rank, const struct pipeline *pipeline,
                          bool sending)
{
    struct iovecs pieces;
    pieces.sending = sending;
    pieces.rank = rank;
    pieces.count = pieces.size = 0;
    for (const struct rendezvous *rndv = pipeline->rndvs; rndv < pipeline->rndvs + pipeline->count;
         rndv++) {
        if (!is_unmapped(rndv) || is_pulled(rndv) == sending)
            continue;
        for (size_t done = 0; done < rndv->size;) {
            if (pieces.count == PIECES_MAX || pieces.size == CALL_BYTES_MAX)
                copy_pieces(net, &pieces);
            const size_t size = min_size(rndv->size - done, CALL_BYTES_MAX - pieces.size);
            pieces.local[pieces.count] = (struct iovec){rndv->bytes + done, size};
            pieces.remote[pieces.count++] =
                (struct iovec){(void *)(uintptr_t)(rndv->remote.offset + done), size};
            pieces.size += size;
            done += size;
        }
    }
    copy_pieces(net, &pieces);
}

static size_t bytes_of(const struct pipeline *pipeline)
{
    size_t bytes = 0;
    for (size_t i = 0; i < pipeline->count; i++)
        bytes += pipeline->rndvs[i].size;
    return bytes;
}

/* Where either end of a rendezvous can make the copy, a tuner picks the end. Between cores that
 * share no cache, one end can take 1.4 times as long as the other, and which depends on the
 * processor. Part of the cost falls on the caller's next use of the data, and the caches take two
 * steps to settle after a change. So the node's first process times whole steps, from one first
 * copy to the next. All processes follow its choice, because ends that chose for themselves would
 * leave some processes with two copies to make. */
const struct tuner_rules rdmai_pull_rules = {.period = 64, .settling = 3, .margin = {1.08, 1.08}};

/* A global fence takes its pairs by ascending rank. Other orders cut steps into unlike parts, which
 * the tuner does not compare. */
static void time_steps(struct shm *shm, int rank, const struct rndv_pair *pair)
{
    if (rank <= shm->last_copied) {
        const int64_t now = rdmai_nanoseconds();
        rdmai_tuner_stop(&shm->pull_tuner, &rdmai_pull_rules, now);
        tuner_start(&shm->pull_tuner, now);
        const bool pulls = rdmai_tuner_method(&shm->pull_tuner, &rdmai_pull_rules, 1);
        if (pulls != atomic_load_explicit(shm->pulls, memory_order_relaxed))
            atomic_store_explicit(shm->pulls, pulls, memory_order_relaxed);
    }
    shm->last_copied = rank;
    shm->pull_tuner.work += bytes_of(&pair->sends) + bytes_of(&pair->receives);
}

/* Does our share of the single copies, and tells the peer. */
static rdma_status_t copy_share(struct network *net, int rank, struct rndv_pair *pair)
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
    if (UNLIKELY(net->bounce_pool.stream))
        TRY(rdmai_shm_copy_device(net, pair, &refused));
    peer->failed |= refused ? FAILED_IPC : 0;
    const uint64_t number = ++peer->rndvs;
    /* Release: our writes to its memory are done, and so are our reads. */
    atomic_store_explicit(&peer->mailbox_out->copied[number & 1],
                          number * COPIED_UNIT + peer->failed, memory_order_release);
    pair->state = PAIR_COPIED;
    return RDMA_SUCCESS;
}

static void hear_share(struct network *net, struct neighbour *peer, struct rndv_pair *pair)
{
    /* Acquire: pairs with the release in copy_share. */
    const uint64_t flag =
        atomic_load_explicit(&peer->mailbox_in->copied[peer->rndvs & 1], memory_order_acquire);
    if (flag / COPIED_UNIT != peer->rndvs)
        return;
    peer->failed |= flag % COPIED_UNIT;
    if (peer->failed & FAILED_IPC)
        rdmai_shm_give_up_ipc(net, pair);
    pair->state = peer->failed & FAILED_ATTACH ? PAIR_STREAMING : PAIR_MESSAGES;
}

rdma_stat_t rdmai_shm_rndv_counter(const struct network *net, const struct rendezvous *rndv)
{
    const struct neighbour *peer = &net->shm->neighbours[node_rank_of(&net->node, rndv->pid)];
    return is_unmapped(rndv) && peer->failed & FAILED_ATTACH ? RDMA_STAT_STAGED : RDMA_STAT_DIRECT;
}

/* Whether the last of the flow's unmapped moves has passed. */
static bool stream(struct network *net, int rank, struct pipeline *pipeline, bool sending,
                   bool *progress)
{
    for (const struct rendezvous *rndv; (rndv = pipeline_seek(pipeline, RNDV_NATIVE));) {
        char *bytes = rndv->bytes + pipeline->offset;
        size_t size = rndv->size - pipeline->offset;
        if (is_unmapped(rndv))
            size = sending ? rdmai_ring_write(net, rank, bytes, size)
                           : rdmai_ring_read(net, rank, bytes, size);
        pipeline->offset += size;
        *progress |= size > 0;
        if (pipeline->offset < rndv->size)
            return false;
    }
    return true;
}

rdma_status_t rdmai_shm_carry(struct network *net, struct rndv_pair *pair, bool *progress)
{
    const int rank = node_rank_of(&net->node, pair->pid);
    if (pair->state == PAIR_NEW) {
        TRY(copy_share(net, rank, pair));
        *progress = true;
    }
    if (pair->state == PAIR_COPIED)
        hear_share(net, &net->shm->neighbours[rank], pair);
    if (pair->state == PAIR_STREAMING) {
        const bool sent = stream(net, rank, &pair->sends, true, progress);
        if (stream(net, rank, &pair->receives, false, progress) && sent)
            pair->state = PAIR_MESSAGES;
    }
    return RDMA_SUCCESS;
}
