/* Rendezvous within a node, each by the cheapest method that works:
 *
 * 1. One copy, if either end lies in an arena.
 * 2. One copy by cross-memory attach (process_vm_readv or process_vm_writev), if the blocks are
 * long.
 * 3. Two pipelined copies through the sender's ring, also if either end reports that 2 failed.
 *    Nothing else changes the bytes meanwhile, so the copy can start again from the beginning.
 *
 * Each end makes its part of the copies 1 and 2, and of those between devices, and then sets its
 * `copied` flag, which also says what failed. Failed device copies fall back on MPI messages. */
#include "job/wait.h"
#include "transport/shm/device_ipc.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <sys/uio.h>

enum { FAILED_ATTACH = 1, FAILED_IPC = 2, COPIED_UNIT = 4 };

#define UNMAPPED 0
#define IOVECS_MAX 64
#define CALL_BYTES_MAX GIB /* one system call stops just short of 2 GiB */

/* glibc copies longer blocks another way, which is slower into a distant cache. */
#define COPY_MAX (256 * KIB)

/* The kernel looks up and pins each block, so shorter ones are faster through the ring. */
#define ATTACHED_BLOCK_MIN (64 * KIB)

/* Past the size of the caches, writing to a peer is the faster way on every processor tried. */
#define PULL_MAX (8 * MIB)

void rdmai_shm_locate(struct network *net, struct rendezvous *rndv, struct consensus *consensus)
{
    (void)consensus;
    const struct access own = access_of(rndv);
    size_t offset = 0;
    const int arena = rdmai_pool_find(
        &net->arenas.pool, (struct stretch){(char *)own.start, own.end - own.start}, &offset);
    if (arena >= 0)
        rndv->local = (struct descriptor){.area = (uint32_t)arena + 1,
                                          .offset = offset + ((uintptr_t)rndv->bytes - own.start)};
    if (rndv->size <= PULL_MAX && atomic_load_explicit(net->shm->pulls, memory_order_relaxed))
        rndv->local.flags |= DESCRIPTOR_PULLS;
}

/* Whether the receiver makes a copy that either end could make. A process with many peers in one
 * direction leaves the copies to them. */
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

static bool has_short_blocks(const struct rendezvous *rndv)
{
    return rndv->layouts && rndv->layouts->own.block < ATTACHED_BLOCK_MIN;
}

/* The caller's address of the peer's first block, or NULL if its arena does not hold all blocks. */
static char *map_peer(struct network *net, int rank, const struct rendezvous *rndv)
{
    struct reach reach = {.above = rndv->size};
    if (rndv->layouts)
        rdmai_layout_measure(&rndv->layouts->peer, SIZE_MAX, &reach);
    char *lowest = rdmai_arenas_map(&net->arenas, rndv->remote.area - 1, rank,
                                    rndv->remote.offset - reach.below, reach.below + reach.above);
    return lowest ? lowest + reach.below : NULL;
}

static void copy_directly(const struct rendezvous *rndv, char *remote, bool sending)
{
    char *to = sending ? remote : rndv->bytes;
    const char *from = sending ? rndv->bytes : remote;
    const struct rndv_layouts *layouts = rndv->layouts;
    if (layouts)
        rdmai_layout_copy_part(sending ? &layouts->peer : &layouts->own, to,
                               sending ? &layouts->own : &layouts->peer, from, 0, rndv->size);
    for (size_t at = 0; !layouts && at < rndv->size; at += COPY_MAX)
        memcpy(to + at, from + at, min_size(rndv->size - at, COPY_MAX));
}

static rdma_status_t copy_mapped(struct network *net, int rank, const struct pipeline *pipeline,
                                 bool sending)
{
    for (const struct rendezvous *rndv = pipeline->rndvs; rndv < pipeline->rndvs + pipeline->count;
         rndv++) {
        if (rndv->protocol != RNDV_NATIVE || rndv->remote.area == UNMAPPED ||
            (rndv->local.area != UNMAPPED && is_pulled(rndv) == sending))
            continue;
        char *remote = map_peer(net, rank, rndv);
        if (!remote)
            return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", rndv->pid);
        copy_directly(rndv, remote, sending);
    }
    return RDMA_SUCCESS;
}

/* The arguments of one call of process_vm_readv or process_vm_writev. */
struct attach_call {
    bool sending;
    int rank;
    size_t count;
    size_t size;
    struct iovec local[IOVECS_MAX];
    struct iovec remote[IOVECS_MAX];
};

static void make_call(struct network *net, struct attach_call *call)
{
    if (call->count == 0)
        return;
    struct neighbour *neighbour = &net->shm->neighbours[call->rank];
    if (neighbour->attach == ATTACH_UNTRIED)
        neighbour->attach =
            rdmai_node_can_read(&net->node, call->rank) ? ATTACH_WORKS : ATTACH_DENIED;
    neighbour->failed |= neighbour->attach == ATTACH_DENIED ? FAILED_ATTACH : 0;
    if (!neighbour->failed) {
        const ssize_t size = (call->sending ? process_vm_writev : process_vm_readv)(
            net->node.members[call->rank].os_pid, call->local, call->count, call->remote,
            call->count, 0);
        neighbour->failed = size != (ssize_t)call->size ? FAILED_ATTACH : 0;
        if (size < 0 && errno != EFAULT) /* EFAULT concerns only these pages */
            neighbour->attach = ATTACH_DENIED;
    }
    call->count = call->size = 0;
}

static void add_block(struct network *net, struct attach_call *call, uintptr_t local,
                      uintptr_t remote, size_t block)
{
    for (size_t done = 0; done < block;) {
        if (call->count == IOVECS_MAX || call->size == CALL_BYTES_MAX)
            make_call(net, call);
        const size_t size = min_size(block - done, CALL_BYTES_MAX - call->size);
        call->local[call->count] = (struct iovec){(void *)(local + done), size};
        call->remote[call->count++] = (struct iovec){(void *)(remote + done), size};
        call->size += size;
        done += size;
    }
}

static void add_blocks(struct network *net, struct attach_call *call, const struct rendezvous *rndv)
{
    const struct rndv_layouts *layouts = rndv->layouts;
    struct block_walk remote = {0};
    EACH_BLOCK (&layouts->own, local) {
        add_block(net, call, (uintptr_t)(rndv->bytes + local.offset),
                  rndv->remote.offset + (uintptr_t)remote.offset, layouts->own.block);
        next_block(&layouts->peer, 0, &remote);
    }
}

static void copy_unmapped(struct network *net, int rank, const struct pipeline *pipeline,
                          bool sending)
{
    struct attach_call call;
    call.sending = sending;
    call.rank = rank;
    call.count = call.size = 0;
    for (const struct rendezvous *rndv = pipeline->rndvs; rndv < pipeline->rndvs + pipeline->count;
         rndv++) {
        if (!is_unmapped(rndv) || has_short_blocks(rndv) || is_pulled(rndv) == sending)
            continue;
        if (rndv->layouts)
            add_blocks(net, &call, rndv);
        else
            add_block(net, &call, (uintptr_t)rndv->bytes, rndv->remote.offset, rndv->size);
    }
    make_call(net, &call);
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

/* A global fence takes its pairs by ascending rank, so a rank that is no higher starts a new step.
 * Other orders give steps of unequal work, which the tuner does not compare. */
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

/* Makes the single copies that fall to the caller. Those on a device are only listed. */
static rdma_status_t copy_own_part(struct network *net, int rank, struct rndv_pair *pair)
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
        TRY(rdmai_shm_list_device_copies(net, pair, &refused));
    peer->failed |= refused ? FAILED_IPC : 0;
    return RDMA_SUCCESS;
}

static void tell_peer(struct neighbour *peer, struct rndv_pair *pair)
{
    const uint64_t number = ++peer->rndvs;
    /* Release: our writes to its memory are done, and so are our reads. */
    atomic_store_explicit(&peer->mailbox_out->copied[number & 1],
                          number * COPIED_UNIT + peer->failed, memory_order_release);
    pair->state = PAIR_COPIED;
}

static void read_peer_flag(struct network *net, struct neighbour *peer, struct rndv_pair *pair)
{
    /* Acquire: pairs with the release in tell_peer. */
    const uint64_t flag =
        atomic_load_explicit(&peer->mailbox_in->copied[peer->rndvs & 1], memory_order_acquire);
    if (flag / COPIED_UNIT != peer->rndvs)
        return;
    peer->failed |= flag % COPIED_UNIT;
    if (peer->failed & FAILED_IPC)
        rdmai_shm_give_up_ipc(net, pair);
    pair->state = PAIR_RING;
}

static bool needs_ring(const struct neighbour *peer, const struct rendezvous *rndv)
{
    return is_unmapped(rndv) && (peer->failed & FAILED_ATTACH || has_short_blocks(rndv));
}

rdma_stat_t rdmai_shm_rndv_counter(const struct network *net, const struct rendezvous *rndv)
{
    const struct neighbour *peer = &net->shm->neighbours[node_rank_of(&net->node, rndv->pid)];
    return needs_ring(peer, rndv) ? RDMA_STAT_STAGED : RDMA_STAT_DIRECT;
}

/* Advances those of the pipeline's rendezvous that need the ring. True once all have passed. */
static bool use_ring(struct network *net, int rank, struct pipeline *pipeline, bool sending,
                     bool *progress)
{
    for (const struct rendezvous *rndv; (rndv = pipeline_seek(pipeline, RNDV_NATIVE));) {
        size_t size = rndv->size;
        if (needs_ring(&net->shm->neighbours[rank], rndv))
            size = sending ? rdmai_ring_send(net, rank, rndv, pipeline->offset)
                           : rdmai_ring_receive(net, rank, rndv, pipeline->offset);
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
    if (pair->state < PAIR_COPIED) {
        bool copied = true;
        if (pair->state == PAIR_NEW)
            TRY(copy_own_part(net, rank, pair));
        if (UNLIKELY(pair->state == PAIR_ON_DEVICE))
            TRY(rdmai_copies_test(net, pair, &copied));
        if (copied)
            tell_peer(&net->shm->neighbours[rank], pair);
        *progress |= copied;
    }
    if (pair->state == PAIR_COPIED)
        read_peer_flag(net, &net->shm->neighbours[rank], pair);
    if (pair->state == PAIR_RING) {
        const bool sent = use_ring(net, rank, &pair->sends, true, progress);
        if (use_ring(net, rank, &pair->receives, false, progress) && sent)
            pair->state = PAIR_MESSAGES;
    }
    return RDMA_SUCCESS;
}
