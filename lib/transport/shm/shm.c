/* The shared segment's layout. */
#include "transport/shm/shm.h"

#include "job/quota.h"
#include "job/wait.h"
#include "transport/shm/device_ipc.h"

#include <stdlib.h>

#define HALF_MIN (16 * KIB)
#define HALF_MAX (512 * KIB)

static size_t senders_size(const struct node *node)
{
    return round_up(sizeof(struct senders) + (size_t)node->size * sizeof(int32_t), 2 * CACHE_LINE);
}

static size_t flags_size(const struct node *node)
{
    return round_up((size_t)node->size * sizeof(struct mailbox) +
                        RING_CHUNKS * sizeof(struct chunk_flag) + 2 * senders_size(node),
                    4 * KIB);
}

static size_t slot_size(size_t half)
{
    return half / 16;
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
    return round_up(flags_size(node) + 2 * slot_size(half) + half / 2 + 2 * padded_half(half) +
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
    shm->senders_size = senders_size(node);
    shm->slot_size = slot_size(half);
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
        neighbour->senders = (char *)&neighbour->chunk_flags[RING_CHUNKS];
        neighbour->payload_slots = base + flags_size(node);
        neighbour->ring = neighbour->payload_slots + 2 * shm->slot_size;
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
    if (shm && shm->segment.parts)
        shm->uses_tree = net->sparse || node->size > DIRECT_MAX;
    else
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

static void *note(struct network *net, int pid, bool own)
{
    const struct neighbour *neighbour = &net->shm->neighbours[node_rank_of(&net->node, pid)];
    return (own ? neighbour->mailbox_out : neighbour->mailbox_in)->note;
}

const struct transport rdmai_shm_transport = {
    .name = "shm",
    .eager_max = 16 * KIB,
    .eager_max_mapped = 4 * KIB,
    .admit = rdmai_shm_admit,
    .post = rdmai_shm_post,
    .poll = rdmai_shm_poll,
    .lacks = rdmai_shm_lacks,
    .find_missing = rdmai_shm_find_missing,
    .locate = rdmai_shm_locate,
    .offer_device = rdmai_shm_offer_device,
    .note = note,
    .carry = rdmai_shm_carry,
    .send = rdmai_shm_send,
    .receive = rdmai_shm_receive,
    .release = rdmai_shm_release,
    .endpoint = &rdmai_shm_endpoint,
    .eager_counter = RDMA_STAT_STAGED,
    .rndv_counter = rdmai_shm_rndv_counter,
};
