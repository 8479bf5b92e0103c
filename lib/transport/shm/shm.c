/* The shared segment's layout, and rounds through it. */
#include "transport/shm/shm.h"

#include "job/quota.h"
#include "job/wait.h"
#include "transport/shm/device_ipc.h"

#include <stdlib.h>

#define HALF_MIN (16 * KIB)
#define HALF_MAX (512 * KIB)

static size_t mailboxes_size(const struct node *node)
{
    return round_up((size_t)node->size * sizeof(struct mailbox) +
                        RING_CHUNKS * sizeof(struct chunk_flag),
                    4 * KIB);
}

/* A little over a power of two, which leaves room for the records beside data of that size. */
static size_t inject_size(size_t half)
{
    return half / 8 + half / 128;
}

/* Each half of the eager area has a little extra room for the same reason. */
static size_t padded_half(size_t half)
{
    return half + half / 128;
}

static size_t part_size(const struct node *node, size_t half)
{
    return round_up(mailboxes_size(node) + half / 2 + 2 * padded_half(half) +
                        INJECT_BUFFERS * inject_size(half),
                    4 * KIB);
}

/* Takes a quarter of what /dev/shm has free at most, and what the process's limits allow. Gives 0
 * if even the smallest layout is more. */
static size_t choose_half(const struct node *node)
{
    const size_t budget =
        min_size(rdmai_dev_shm_free() / 4, rdmai_segment_max()) / (size_t)node->size;
    for (size_t half = HALF_MAX; half >= HALF_MIN; half /= 2) {
        if (round_up(part_size(node, half), page_size()) <= budget)
            return half;
    }
    return 0;
}

static void lay_out(struct shm *shm, const struct node *node, size_t half)
{
    struct mailbox *own_mailboxes = (struct mailbox *)(void *)shm->segment.parts[node->rank].base;
    shm->pulls = &((struct mailbox *)(void *)shm->segment.parts[0].base)->pulls;
    shm->last_copied = node->size;
    shm->half_size = padded_half(half);
    shm->inject_size = inject_size(half);
    shm->chunk_size = half / 2 / RING_CHUNKS;
    for (int rank = 0; rank < node->size; rank++) {
        char *base = shm->segment.parts[rank].base;
        struct mailbox *mailboxes = (struct mailbox *)(void *)base;
        struct neighbour *neighbour = &shm->neighbours[rank];
        neighbour->mailbox_in = &own_mailboxes[rank];
        neighbour->mailbox_out = &mailboxes[node->rank];
        neighbour->chunk_flags = (struct chunk_flag *)(void *)&mailboxes[node->size];
        neighbour->ring = base + mailboxes_size(node);
        neighbour->eager_area = neighbour->ring + half / 2;
        neighbour->inject_buffers = neighbour->eager_area + 2 * shm->half_size;
    }
}

static rdma_status_t open_segment(struct shm *shm, struct node *node, size_t half)
{
    TRY(rdmai_segment_open(&shm->segment, node, part_size(node, half)));
    if (!shm->segment.parts)
        return RDMA_SUCCESS;
    /* This collective also ensures that no peer writes to a mailbox before its owner has zeroed it.
     */
    bool backed = rdmai_populate(shm->segment.parts[node->rank].base, part_size(node, half));
    TRY(rdmai_all(node->job, node->comm, &backed));
    if (backed)
        lay_out(shm, node, half);
    else
        rdmai_segment_close(&shm->segment);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_shm_open(struct network *net)
{
    struct node *node = &net->node;
    struct shm *shm = calloc(1, sizeof *shm + (size_t)node->size * sizeof(struct neighbour));
    net->shm = shm;
    int64_t half = shm ? (int64_t)choose_half(node) : 0;
    TRY(rdmai_allreduce(net->job, node->comm, &half, 1, MPI_MIN));
    if (shm && half > 0)
        TRY(open_segment(shm, node, (size_t)half));
    if (!shm || !shm->segment.parts)
        rdmai_shm_close(net);
    return RDMA_SUCCESS;
}

void rdmai_shm_close(struct network *net)
{
    if (net->shm)
        rdmai_segment_close(&net->shm->segment);
    free(net->shm);
    net->shm = NULL;
}

/* Each collective call that uses the eager area takes the half that the previous one did not. All
 * peers have finished reading that half, as we have since completed a round of a later call. */
static void claim_half(struct shm *shm, uint64_t call)
{
    if (shm->eager_call == call)
        return;
    shm->eager_call = call;
    shm->eager_next = shm->eager_end == shm->half_size ? shm->half_size : 0;
    shm->eager_end = shm->eager_next + shm->half_size;
}

static bool shm_admit(struct network *net, enum phase phase, const struct eager_message *eager)
{
    struct shm *shm = net->shm;
    (void)phase;
    if (eager->length <= ENTRY_BYTES)
        return true;
    claim_half(shm, net->calls);
    if (eager->length > shm->eager_end - shm->eager_next)
        return false;
    memcpy(shm->neighbours[net->node.rank].eager_area + shm->eager_next, eager->bytes,
           eager->length);
    shm->neighbours[node_rank_of(&net->node, eager->pid)].offset = (uint32_t)shm->eager_next;
    shm->eager_next += round_up(eager->length, CACHE_LINE);
    return true;
}

static rdma_status_t shm_post(struct network *net, struct round *round)
{
    struct shm *shm = net->shm;
    size_t next = 0;
    for (int rank = 0; rank < net->node.size; rank++) {
        if (rank == net->node.rank)
            continue;
        const struct neighbour *neighbour = &shm->neighbours[rank];
        const struct eager_message *eager =
            eager_seek(&round->out, &next, net->node.members[rank].pid);
        struct mailbox_entry *entry = &neighbour->mailbox_out->entries[net->rounds & 1];
        if (eager && eager->length <= ENTRY_BYTES)
            memcpy(entry->bytes, eager->bytes, eager->length);
        if (inline_payload_size(net, round) > 0)
            memcpy(neighbour->mailbox_out->payloads[net->rounds & 1],
                   payload_of(round, net->job->pid), round->payload.size);
        entry->consensus = round->consensus;
        entry->length = eager ? eager->length : 0;
        entry->offset = eager && eager->deferred ? ENTRY_DEFERRED : neighbour->offset;
        /* Release: the entry and the eager area are written, and we have read earlier rounds. */
        atomic_store_explicit(&entry->sequence, (uint32_t)net->rounds, memory_order_release);
    }
    shm->next_rank = 0;
    return RDMA_SUCCESS;
}

static rdma_status_t read_eager(struct network *net, struct round *round, int rank,
                                const struct mailbox_entry *entry)
{
    struct neighbour *neighbour = &net->shm->neighbours[rank];
    struct eager_message *eager =
        eager_add(&round->in, net->node.members[rank].pid, NULL, (size_t)entry->length);
    if (eager->length <= ENTRY_BYTES)
        eager->bytes = memcpy(neighbour->kept[round->phase], entry->bytes, eager->length);
    else if (entry->offset == ENTRY_DEFERRED)
        eager->deferred = true;
    else if (fits(entry->offset, eager->length, 2 * net->shm->half_size))
        eager->bytes = neighbour->eager_area + entry->offset;
    else
        return FAIL(net->job, RDMA_ERR_MPI, "a header from pid %d is damaged", eager->pid);
    return RDMA_SUCCESS;
}

static rdma_status_t shm_poll(struct network *net, struct round *round, bool *done)
{
    struct shm *shm = net->shm;
    for (; shm->next_rank < net->node.size; shm->next_rank++) {
        const int rank = shm->next_rank;
        if (rank == net->node.rank)
            continue;
        struct mailbox *mailbox = shm->neighbours[rank].mailbox_in;
        struct mailbox_entry *entry = &mailbox->entries[net->rounds & 1];
        /* Acquire: pairs with the release in shm_post. */
        if (atomic_load_explicit(&entry->sequence, memory_order_acquire) != (uint32_t)net->rounds) {
            round->awaited = net->node.members[rank].pid;
            return RDMA_SUCCESS;
        }
        consensus_merge(&round->consensus, &entry->consensus);
        if (inline_payload_size(net, round) > 0)
            memcpy(payload_of(round, net->node.members[rank].pid),
                   mailbox->payloads[net->rounds & 1], round->payload.size);
        if (entry->length > 0)
            TRY(read_eager(net, round, rank, entry));
    }
    *done = true;
    return RDMA_SUCCESS;
}

static bool shm_lacks(struct network *net, const struct round *round, int pid)
{
    (void)round;
    const struct mailbox *mailbox = net->shm->neighbours[node_rank_of(&net->node, pid)].mailbox_in;
    /* Relaxed: no other read depends on this one. */
    return atomic_load_explicit(&mailbox->entries[net->rounds & 1].sequence,
                                memory_order_relaxed) != (uint32_t)net->rounds;
}

_Static_assert(ENTRY_BYTES >= EAGER_ROOM_MIN, "an entry holds the smallest eager message");

const struct transport rdmai_shm_transport = {
    .name = "shm",
    .eager_max = 16 * KIB,
    .eager_max_mapped = 4 * KIB,
    .admit = shm_admit,
    .post = shm_post,
    .poll = shm_poll,
    .lacks = shm_lacks,
    .locate = rdmai_shm_locate,
    .offer_device = rdmai_shm_offer_device,
    .carry = rdmai_shm_carry,
    .send = rdmai_shm_send,
    .receive = rdmai_shm_receive,
    .release = rdmai_shm_release,
    .endpoint = &rdmai_shm_endpoint,
    .eager_counter = RDMA_STAT_STAGED,
    .rndv_counter = rdmai_shm_rndv_counter,
};
