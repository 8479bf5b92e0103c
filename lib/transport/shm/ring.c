/* A process's ring is a few chunks that it writes for any peer. Each has a flag that names its
 * reader and its position in that reader's sequence. */
#include "transport/shm/shm.h"

static uint64_t flag_for(int rank, uint32_t chunk)
{
    return (uint64_t)(rank + 1) << 32 | chunk;
}

size_t rdmai_ring_send(struct network *net, int rank, const struct rendezvous *rndv, size_t start)
{
    const size_t size = rndv->size - start;
    struct shm *shm = net->shm;
    const struct neighbour *self = &shm->neighbours[net->node.rank];
    size_t done = 0;
    for (size_t chunk = 0; chunk < RING_CHUNKS && done < size; chunk++) {
        /* Acquire: the last reader is done with the chunk. */
        if (atomic_load_explicit(&self->chunk_flags[chunk].reader, memory_order_acquire))
            continue;
        const size_t part = min_size(size - done, shm->chunk_size);
        copy_part(rndv, true, start + done, part, self->ring + chunk * shm->chunk_size);
        done += part;
        /* Release: the chunk is filled. */
        atomic_store_explicit(&self->chunk_flags[chunk].reader,
                              flag_for(rank, shm->neighbours[rank].chunks_out++),
                              memory_order_release);
    }
    return done;
}

size_t rdmai_ring_receive(struct network *net, int rank, const struct rendezvous *rndv,
                          size_t start)
{
    const size_t size = rndv->size - start;
    struct shm *shm = net->shm;
    struct neighbour *from = &shm->neighbours[rank];
    size_t done = 0;
    for (size_t chunk = 0; chunk < RING_CHUNKS && done < size; chunk++) {
        /* Acquire: pairs with the writer's release. */
        if (atomic_load_explicit(&from->chunk_flags[chunk].reader, memory_order_acquire) !=
            flag_for(net->node.rank, from->chunks_in))
            continue;
        const size_t part = min_size(size - done, shm->chunk_size);
        copy_part(rndv, false, start + done, part, from->ring + chunk * shm->chunk_size);
        done += part;
        from->chunks_in++;
        /* Release: we have read the chunk. */
        atomic_store_explicit(&from->chunk_flags[chunk].reader, 0, memory_order_release);
    }
    return done;
}

size_t rdmai_ring_write(struct network *net, int rank, const char *bytes, size_t size)
{
    return rdmai_ring_send(net, rank, &(struct rendezvous){.bytes = (char *)bytes, .size = size},
                           0);
}

size_t rdmai_ring_read(struct network *net, int rank, char *bytes, size_t size)
{
    return rdmai_ring_receive(net, rank, &(struct rendezvous){.bytes = bytes, .size = size}, 0);
}
