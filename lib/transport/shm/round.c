/* Rounds within a node. A header is an entry in its receiver's mailbox. On a small node every
 * process gets one from every other. On a larger one it gets one only with an eager message, finds
 * the senders in a list, and learns the consensus from the tree. */
#include "transport/shm/shm.h"

#include "job/wait.h"
#include "transport/shm/tree.h"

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

bool rdmai_shm_admit(struct network *net, enum phase phase, const struct eager_message *eager)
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

static struct mailbox_entry *entry_in(const struct network *net, struct mailbox *mailbox)
{
    return &mailbox->entries[net->rounds & 1];
}

static struct senders *senders_of(const struct network *net, int rank)
{
    const struct shm *shm = net->shm;
    return (struct senders *)(void *)(shm->neighbours[rank].senders +
                                      (net->rounds & 1) * shm->senders_size);
}

/* `eager` may be NULL. */
static ALWAYS_INLINE void write_eager(struct mailbox_entry *entry,
                                      const struct neighbour *neighbour,
                                      const struct eager_message *eager)
{
    if (eager && eager->length <= ENTRY_BYTES)
        copy_bytes(entry->bytes, eager->bytes, eager->length);
    entry->length = eager ? eager->length : 0;
    entry->offset = eager && eager->deferred ? ENTRY_DEFERRED : neighbour->offset;
}

/* A payload's key and its contribution each follow the eager message in the entry if they fit, and
 * lie in a payload slot of the sender otherwise. The key's place does not depend on the payload's
 * size, about which the two ends may disagree. */
struct payload_place {
    char *key;
    char *contribution;
};

static ALWAYS_INLINE struct payload_place
place_payload(const struct network *net, struct mailbox_entry *entry, size_t length, int sender)
{
    char *slot = payload_slot(net->shm, sender, (int)(net->rounds & 1));
    const size_t at = length <= ENTRY_BYTES ? round_up(length, PAYLOAD_ALIGNMENT) : 0;
    const size_t after = at + sizeof net->payloads.key;
    return (struct payload_place){
        after <= ENTRY_BYTES ? entry->bytes + at : slot,
        after + contribution_size(net) <= ENTRY_BYTES ? entry->bytes + after : slot + CACHE_LINE};
}

/* What the caller's slot holds so far. Peers share that copy, so it must not be written again once
 * the first of them may be reading it. */
struct slot_contents {
    bool key, contribution;
};

static void write_payload(struct network *net, const struct round *round,
                          struct mailbox_entry *entry, size_t length, struct slot_contents *holds)
{
    const char *slot = payload_slot(net->shm, net->node.rank, (int)(net->rounds & 1));
    const struct payload_place place = place_payload(net, entry, length, net->node.rank);
    const struct slot_contents needs = {place.key == slot, place.contribution == slot + CACHE_LINE};
    if (!needs.key || !holds->key)
        memcpy(place.key, &net->payloads.key, sizeof net->payloads.key);
    if (!needs.contribution || !holds->contribution)
        write_contribution(net, round, place.contribution);
    holds->key |= needs.key;
    holds->contribution |= needs.contribution;
}

static void post_directly(struct network *net, const struct round *round)
{
    struct shm *shm = net->shm;
    const struct consensus consensus = round->consensus;
    const uint32_t sequence = (uint32_t)net->rounds;
    struct slot_contents in_slot = {false, false};
    size_t next = 0;
    for (int rank = 0; rank < net->node.size; rank++) {
        if (rank == net->node.rank)
            continue;
        const struct neighbour *neighbour = &shm->neighbours[rank];
        struct mailbox_entry *entry = entry_in(net, neighbour->mailbox_out);
        const struct eager_message *eager =
            eager_seek(&round->out, &next, net->node.members[rank].pid);
        /* The peer polls the entry, so its stores come in one burst, and nothing is read back. */
        if (round->payload.signature)
            write_payload(net, round, entry, eager ? eager->length : 0, &in_slot);
        write_eager(entry, neighbour, eager);
        entry->consensus = consensus;
        /* Release: all that the entry announces is written, and we have read earlier rounds. */
        atomic_store_explicit(&entry->sequence, sequence, memory_order_release);
    }
    shm->next_rank = 0;
}

static NEVER_INLINE void post_in_tree(struct network *net, const struct round *round)
{
    struct shm *shm = net->shm;
    for (const struct eager_message *eager = round->out.items;
         eager < round->out.items + round->out.count; eager++) {
        const int rank = node_rank_of(&net->node, eager->pid);
        if (rank < 0 || rank == net->node.rank || eager->length == 0)
            continue;
        const struct neighbour *neighbour = &shm->neighbours[rank];
        struct senders *senders = senders_of(net, rank);
        write_eager(entry_in(net, neighbour->mailbox_out), neighbour, eager);
        /* Relaxed: this only hands out places. The receiver reads them after the root's flag. */
        senders->ranks[atomic_fetch_add_explicit(&senders->count, 1, memory_order_relaxed)] =
            net->node.rank;
    }
    shm->missed = false;
    rdmai_tree_enter(net);
    if (!net->reduction) /* which arrives once the caller's far peers have their headers */
        rdmai_tree_arrive(net, round);
}

rdma_status_t rdmai_shm_post(struct network *net, struct round *round)
{
    if (net->shm->uses_tree)
        post_in_tree(net, round);
    else
        post_directly(net, round);
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t read_eager(struct network *net, struct round *round, int rank,
                                              const struct mailbox_entry *entry)
{
    struct neighbour *neighbour = &net->shm->neighbours[rank];
    struct eager_message *eager =
        eager_add(&round->in, net->node.members[rank].pid, NULL, (size_t)entry->length);
    if (eager->length <= ENTRY_BYTES) {
        eager->bytes = neighbour->kept[round->phase];
        copy_bytes(eager->bytes, entry->bytes, eager->length);
    } else if (entry->offset == ENTRY_DEFERRED) {
        eager->deferred = true;
    } else if (fits(entry->offset, eager->length, 2 * net->shm->half_size)) {
        eager->bytes = neighbour->eager_area + entry->offset;
    } else {
        return FAIL(net->job, RDMA_ERR_MPI, "a header from pid %d is damaged", eager->pid);
    }
    return RDMA_SUCCESS;
}

static void read_payload(struct network *net, struct round *round, int rank,
                         struct mailbox_entry *entry)
{
    const struct payload_place place = place_payload(net, entry, entry->length, rank);
    uint64_t key = 0;
    memcpy(&key, place.key, sizeof key);
    receive_contribution(net, round, net->node.members[rank].pid, key, place.contribution);
}

static rdma_status_t poll_directly(struct network *net, struct round *round, bool *done)
{
    struct shm *shm = net->shm;
    for (; shm->next_rank < net->node.size; shm->next_rank++) {
        const int rank = shm->next_rank;
        if (rank == net->node.rank)
            continue;
        struct mailbox_entry *entry = entry_in(net, shm->neighbours[rank].mailbox_in);
        /* Acquire: pairs with the release in post_directly. */
        if (atomic_load_explicit(&entry->sequence, memory_order_acquire) != (uint32_t)net->rounds) {
            round->awaited = net->node.members[rank].pid;
            return RDMA_SUCCESS;
        }
        consensus_merge(&round->consensus, &entry->consensus);
        if (entry->consensus.flags & CONSENSUS_PAYLOAD)
            read_payload(net, round, rank, entry);
        if (entry->length > 0)
            TRY(read_eager(net, round, rank, entry));
    }
    *done = true;
    return RDMA_SUCCESS;
}

static rdma_status_t read_senders(struct network *net, struct round *round)
{
    const struct neighbour *neighbours = net->shm->neighbours;
    struct senders *senders = senders_of(net, net->node.rank);
    /* Both are relaxed: the root's flag of this round follows the senders' accesses, and that of
     * the next round precedes their next ones. */
    const uint32_t count = atomic_load_explicit(&senders->count, memory_order_relaxed);
    if (count > 0)
        atomic_store_explicit(&senders->count, 0, memory_order_relaxed);
    for (uint32_t i = 0; i < count; i++) {
        const int rank = senders->ranks[i];
        TRY(read_eager(net, round, rank, entry_in(net, neighbours[rank].mailbox_in)));
    }
    return RDMA_SUCCESS;
}

static NEVER_INLINE rdma_status_t poll_tree(struct network *net, struct round *round, bool *done)
{
    const struct vertex *root = rdmai_tree_root(net);
    if (!root) {
        net->shm->missed = true;
        return RDMA_SUCCESS;
    }
    if (net->shm->missed && root->last != net->job->pid)
        net->job->last_awaited = root->last;
    if (!net->reduction) /* which takes the root further */
        adopt_partial(net, round, &root->partial);
    *done = true;
    return read_senders(net, round);
}

rdma_status_t rdmai_shm_poll(struct network *net, struct round *round, bool *done)
{
    return net->shm->uses_tree ? poll_tree(net, round, done) : poll_directly(net, round, done);
}

bool rdmai_shm_lacks(struct network *net, const struct round *round, int pid)
{
    (void)round;
    const int rank = node_rank_of(&net->node, pid);
    if (net->shm->uses_tree)
        return !rdmai_tree_has_entered(net, rank);
    /* Relaxed: no other read depends on this one. */
    return atomic_load_explicit(&entry_in(net, net->shm->neighbours[rank].mailbox_in)->sequence,
                                memory_order_relaxed) != (uint32_t)net->rounds;
}

int rdmai_shm_find_missing(struct network *net)
{
    const int rank = net->shm->uses_tree ? rdmai_tree_find_missing(net) : -1;
    return rank < 0 ? UNKNOWN_PID : net->node.members[rank].pid;
}

_Static_assert(ENTRY_BYTES >= EAGER_ROOM_MIN, "an entry holds the smallest eager message");
