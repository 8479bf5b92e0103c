/* Peer messages within a node. A mailbox entry announces each. Its bytes are in the entry if they
 * fit, or else in one of the sender's inject buffers, where they are read in place. If neither has
 * room, they come through the sender's ring. */
#include "transport/shm/shm.h"

/* Whether an inject buffer is free again. A peer that has sent its next message has read ours,
 * which saves a cache miss on its `released` flag. */
static bool is_read(const struct shm *shm, struct injected injected, bool read_flag)
{
    const struct neighbour *reader = &shm->neighbours[injected.rank];
    /* Acquire: pairs with the release in rdmai_shm_release. */
    return injected.number == 0 || reader->peer_messages_in[PHASE_FIRST] > injected.number ||
           (read_flag && atomic_load_explicit(&reader->mailbox_in->released,
                                              memory_order_acquire) >= injected.number);
}

/* Copies a message into a free inject buffer, and gives its offset, or ENTRY_DEFERRED. Only the
 * second pass over the buffers reads the peers' flags. */
static uint32_t inject(struct network *net, int rank, const struct eager_message *eager)
{
    struct shm *shm = net->shm;
    for (size_t attempt = 0;
         attempt < (size_t)2 * INJECT_BUFFERS && eager->length <= shm->inject_size; attempt++) {
        const size_t index = attempt % INJECT_BUFFERS;
        if (!is_read(shm, shm->injected[index], attempt >= INJECT_BUFFERS))
            continue;
        shm->injected[index] =
            (struct injected){rank, shm->neighbours[rank].peer_messages_out[PHASE_FIRST]};
        memcpy(shm->neighbours[net->node.rank].inject_buffers + index * shm->inject_size,
               eager->bytes, eager->length);
        return (uint32_t)(index * shm->inject_size);
    }
    return ENTRY_DEFERRED;
}

rdma_status_t rdmai_shm_send(struct network *net, struct peer_message *message)
{
    const struct eager_message *eager = &message->eager;
    const int rank = node_rank_of(&net->node, eager->pid);
    struct neighbour *to = &net->shm->neighbours[rank];
    if (!message->under_way) {
        const uint64_t number = ++to->peer_messages_out[message->phase];
        struct mailbox_entry *entry = &to->mailbox_out->peer_messages[message->phase][number & 1];
        const uint32_t offset = eager->length > ENTRY_BYTES ? inject(net, rank, eager) : 0;
        if (eager->length > 0 && eager->length <= ENTRY_BYTES)
            memcpy(entry->bytes, eager->bytes, eager->length);
        entry->length = eager->length;
        entry->offset = offset;
        /* Release: the entry and the inject buffer are written, and we have finished reading the
         * peer's earlier messages. */
        atomic_store_explicit(&entry->sequence, (uint32_t)number, memory_order_release);
        message->under_way = offset == ENTRY_DEFERRED;
    }
    /* Write only once the peer is reading, or its chunks would block the ring for other peers.
     * Relaxed: the chunks' flags order the bytes. */
    if (message->under_way &&
        atomic_load_explicit(&to->mailbox_in->opened[message->phase], memory_order_relaxed) ==
            to->peer_messages_out[message->phase])
        message->done += rdmai_ring_write(net, rank, eager->bytes + message->done,
                                          eager->length - message->done);
    message->complete = !message->under_way || message->done == eager->length;
    return RDMA_SUCCESS;
}

static rdma_status_t open_peer_message(struct network *net, struct neighbour *from,
                                       struct peer_message *message, struct mailbox_entry *entry)
{
    struct eager_message *eager = &message->eager;
    eager->length = (size_t)entry->length;
    eager->bytes = entry->bytes;
    message->complete = eager->length <= ENTRY_BYTES || entry->offset != ENTRY_DEFERRED;
    if (!message->complete) {
        TRY(peer_message_reserve(message, net->job, eager->length));
        buffer_take(&message->landed, eager->length);
    } else if (eager->length > ENTRY_BYTES) {
        if (!fits(entry->offset, eager->length, INJECT_BUFFERS * net->shm->inject_size))
            return FAIL(net->job, RDMA_ERR_MPI, "a header from pid %d is damaged", eager->pid);
        eager->bytes = from->inject_buffers + entry->offset;
        from->reads_injected = true;
    }
    message->under_way = true;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_shm_receive(struct network *net, struct peer_message *message)
{
    const struct eager_message *eager = &message->eager;
    const int rank = node_rank_of(&net->node, eager->pid);
    struct neighbour *from = &net->shm->neighbours[rank];
    if (!message->under_way) {
        const uint64_t number = from->peer_messages_in[message->phase] + 1;
        struct mailbox_entry *entry = &from->mailbox_in->peer_messages[message->phase][number & 1];
        /* Acquire: pairs with the release in rdmai_shm_send. */
        if (atomic_load_explicit(&entry->sequence, memory_order_acquire) != (uint32_t)number)
            return RDMA_SUCCESS;
        TRY(open_peer_message(net, from, message, entry));
        from->peer_messages_in[message->phase] = number;
        /* Relaxed: this only tells the sender to start. The chunks' flags order the bytes. */
        if (!message->complete)
            atomic_store_explicit(&from->mailbox_out->opened[message->phase], number,
                                  memory_order_relaxed);
    }
    if (message->complete)
        return RDMA_SUCCESS;
    message->done +=
        rdmai_ring_read(net, rank, eager->bytes + message->done, eager->length - message->done);
    message->complete = message->done == eager->length;
    return RDMA_SUCCESS;
}

void rdmai_shm_release(struct network *net, int pid)
{
    struct neighbour *from = &net->shm->neighbours[node_rank_of(&net->node, pid)];
    /* Release: our reads of its inject buffers are done. */
    if (from->reads_injected)
        atomic_store_explicit(&from->mailbox_out->released, from->peer_messages_in[PHASE_FIRST],
                              memory_order_release);
    from->reads_injected = false;
}
