#include "queue/outbox.h"

#include <stdlib.h>

/* The bounce buffers that small transfers leave free have room for a part from each process. */
#define DOWNLOAD_SIZE (BOUNCE_BUFFERS * BOUNCE_SIZE - SMALL_BOUNCE_SIZE)
#define PART_MAX BOUNCE_SIZE
#define PARTS 3

/* What a process leaves for a peer in shared memory. */
struct outbox_note {
    _Atomic bool offered;  /* `handle` is that of its outbox */
    _Atomic bool accepted; /* it has mapped the peer's */
    struct device_handle handle;
};

_Static_assert(sizeof(struct outbox_note) <= NOTE_SIZE, "a transport has room for the note");

rdma_status_t rdmai_outbox_open(struct network *net, int device)
{
    const size_t count = (size_t)net->node.size;
    net->outbox = calloc(1, sizeof *net->outbox + count * sizeof(struct outbox_peer));
    if (!net->outbox)
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
    net->outbox->part_size = min_size(DOWNLOAD_SIZE / count / CACHE_LINE * CACHE_LINE, PART_MAX);
    return rdmai_ipc_open(net->job, &net->outbox->ipc, device, count, false);
}

void rdmai_outbox_close(struct network *net)
{
    if (!net->outbox)
        return;
    rdmai_ipc_close(&net->outbox->ipc);
    rdmai_device_free(net->outbox->bytes);
    free(net->outbox);
    net->outbox = NULL;
}

/* NULL for a pid that only MPI reaches. */
static struct outbox_peer *peer_of(const struct network *net, int pid)
{
    const bool is_near = pid == net->job->pid || transport_to(net, pid)->note;
    return net->outbox && is_near ? &net->outbox->peers[node_rank_of(&net->node, pid)] : NULL;
}

static size_t rank_of(const struct network *net, const struct outbox_peer *peer)
{
    return (size_t)(peer - net->outbox->peers);
}

static struct outbox_note *note_of(struct network *net, int pid, bool own)
{
    return transport_to(net, pid)->note(net, pid, own);
}

/* Where the parts for a rank start in any outbox of the node. */
static size_t parts_at(const struct network *net, size_t rank)
{
    return rank * PARTS * net->outbox->part_size;
}

/* Bytes for host memory are better off in the batch. The caller's own part of the region is the
 * only sign of what the target's is. */
static bool is_between_devices(const struct transfer *transfer)
{
    return transfer->operation == OPERATION_PUT && transfer->local.device &&
           (transfer->region->device || region_size(transfer->region) == 0);
}

char *rdmai_outbox_take(struct queue *queue, const struct transfer *transfer, uint64_t *position)
{
    if (!is_between_devices(transfer))
        return NULL;
    const struct network *net = queue->net;
    struct outbox_peer *peer = peer_of(net, transfer->pid);
    queue->to[transfer->pid].wants_outbox = true;
    if (!peer || peer->state != OUTBOX_ACCEPTED || transfer->size > net->outbox->part_size)
        return NULL;
    const size_t skew = (uintptr_t)transfer->local.bytes % WIDE_WORD;
    const size_t room = round_up(skew + transfer->size, WIDE_WORD);
    /* Relaxed: this only hands out places. */
    const size_t start = atomic_fetch_add_explicit(&peer->taken, room, memory_order_relaxed);
    if (!fits(start, room, net->outbox->part_size))
        return NULL;
    *position = peer->part * net->outbox->part_size + start + skew;
    return net->outbox->bytes + parts_at(net, rank_of(net, peer)) + *position;
}

static bool offer_to(struct network *net, int pid, struct outbox_peer *peer)
{
    struct device_outbox *outbox = net->outbox;
    const size_t size = parts_at(net, (size_t)net->node.size);
    void *bytes = outbox->bytes;
    if (!bytes &&
        rdmai_device_alloc(net->job, outbox->ipc.device, MEMORY_EXPORTABLE, size, &bytes)) {
        rdmai_fall_back(net->job, FALLBACK_EXPORT, net->job->cause);
        return false;
    }
    outbox->bytes = bytes;
    if (pid == net->job->pid) {
        peer->mapped = outbox->bytes + parts_at(net, rank_of(net, peer));
        return true;
    }
    struct outbox_note *note = note_of(net, pid, true);
    if (!rdmai_ipc_offer(net->job, &outbox->ipc, rank_of(net, peer), bytes, size, &note->handle))
        return false;
    /* Release: the handle is in place. */
    atomic_store_explicit(&note->offered, true, memory_order_release);
    return true;
}

bool rdmai_outbox_offer(struct network *net, const struct queue *queue)
{
    bool offers = false;
    for (const int *pid = queue->pids; pid < queue->pids + queue->npids; pid++) {
        struct outbox_peer *peer = queue->to[*pid].wants_outbox ? peer_of(net, *pid) : NULL;
        if (peer && peer->state == OUTBOX_UNUSED)
            peer->state = offer_to(net, *pid, peer) ? OUTBOX_OFFERED : OUTBOX_REFUSED;
        offers |= peer && peer->state == OUTBOX_OFFERED && *pid != net->job->pid;
    }
    return offers;
}

static void accept_from(struct network *net, int pid, struct outbox_peer *peer)
{
    struct ipc_group *ipc = &net->outbox->ipc;
    const struct outbox_note *note = note_of(net, pid, false);
    /* Acquire: pairs with the release in offer_to. */
    if (ipc->peers[rank_of(net, peer)].refused ||
        !atomic_load_explicit(&note->offered, memory_order_acquire))
        return;
    struct job job = *net->job; /* a refusal must not replace the cause of the fence's own error */
    peer->mapped = rdmai_ipc_accept(&job, ipc, rank_of(net, peer), &note->handle,
                                    note->handle.base + parts_at(net, (size_t)net->node.rank));
    /* Relaxed: the peer reads nothing else on the strength of it. */
    atomic_store_explicit(&note_of(net, pid, true)->accepted, peer->mapped != NULL,
                          memory_order_relaxed);
}

void rdmai_outbox_accept(struct network *net, const struct round *batches)
{
    for (size_t i = 0; i < batches->in.count; i++) {
        const int pid = batches->in.items[i].pid;
        struct outbox_peer *peer = peer_of(net, pid);
        if (peer && !peer->mapped && pid != net->job->pid)
            accept_from(net, pid, peer);
    }
}

/* An answer is read only once the pid must have given it, so that the path of later puts does not
 * depend on who is faster. */
void rdmai_outbox_turn(struct network *net, const struct queue *queue, bool all_answered)
{
    net->outbox->downloaded = false;
    for (const int *pid = queue->pids; pid < queue->pids + queue->npids; pid++) {
        struct outbox_peer *peer = peer_of(net, *pid);
        if (!peer)
            continue;
        peer->part = (peer->part + 1) % PARTS;
        atomic_store_explicit(&peer->taken, 0, memory_order_relaxed);
        if (peer->state != OUTBOX_OFFERED && peer->state != OUTBOX_AWAITED)
            continue;
        const bool accepted =
            *pid == net->job->pid ||
            ((all_answered || peer->state == OUTBOX_AWAITED) &&
             atomic_load_explicit(&note_of(net, *pid, false)->accepted, memory_order_relaxed));
        peer->state = accepted ? OUTBOX_ACCEPTED : OUTBOX_AWAITED;
    }
}

bool rdmai_outbox_find(const struct network *net, int pid, const struct record *record,
                       struct outbox_bytes *bytes)
{
    const struct outbox_peer *peer = peer_of(net, pid);
    if (!peer || !peer->mapped)
        return false;
    const size_t part_size = net->outbox->part_size;
    const uint64_t position = load_word(record->data);
    const size_t start = position % part_size;
    if (position >= PARTS * part_size || !fits(start, record->head.size, part_size))
        return false;
    bytes->device = peer->mapped + position;
    bytes->host =
        net->bounce_pool.bytes + SMALL_BOUNCE_SIZE + rank_of(net, peer) * part_size + start;
    return true;
}

/* One copy takes all that lies between the first and the last of the batch's bytes. */
static rdma_status_t download_batch(struct network *net, const struct slots *slots,
                                    const struct eager_message *batch)
{
    struct batch_reader reader = batch_open(slots, batch->bytes, batch->length);
    struct outbox_bytes first = {0}, bytes;
    uintptr_t end = 0;
    for (struct record record; rdmai_batch_read(&reader, &record);) {
        if (record.head.protocol != PROTOCOL_OUTBOX ||
            !rdmai_outbox_find(net, batch->pid, &record, &bytes))
            continue;
        first = !first.host || bytes.host < first.host ? bytes : first;
        end = max_size(end, (uintptr_t)bytes.host + record.head.size);
    }
    return rdmai_device_copy(net->job, net->bounce_pool.stream, first.host, first.device,
                             end - (uintptr_t)first.host);
}

rdma_status_t rdmai_outbox_download(struct network *net, const struct slots *slots,
                                    const struct round *batches)
{
    if (net->outbox->downloaded)
        return RDMA_SUCCESS;
    net->outbox->downloaded = true;
    for (size_t i = 0; i < batches->in.count; i++)
        TRY(download_batch(net, slots, &batches->in.items[i]));
    return rdmai_bounce_await_all(net->job, &net->bounce_pool);
}
