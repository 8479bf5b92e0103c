/* Bounce buffers: pinned host memory through which bytes pass between a device and MPI, shared
 * memory or the host's own code.
 *
 * A pool is one block of pinned memory, the stream that copies to and from it, and some events.
 * Every copy through it takes the same steps:
 *
 *     rdmai_bounce_copy(job, pool, dst, src, size);       once or more
 *     rdmai_bounce_checkpoint(job, pool, &checkpoint);
 *     rdmai_bounce_await(job, pool, checkpoint);          or rdmai_bounce_test
 *
 * A stream runs in order, so reaching one checkpoint means that all earlier ones are reached. Waits
 * for those then cost no call of the driver.
 *
 * A context has one pool for all that its fences move. Each plan on a device has another, of the
 * size of its messages. A plan holds its buffers from rdma_halo_begin to rdma_halo_end, and the
 * caller may do anything in between, so plans that shared a bounded supply could deadlock. */
#ifndef RDMAI_DEVICE_BOUNCE_H
#define RDMAI_DEVICE_BOUNCE_H

#include "device/device.h"

/* A context's pool has this many buffers of this size, half of them for sending. */
#define BOUNCE_BUFFERS 16
#define BOUNCE_SIZE (512 * KIB)

/* All zeros is a closed pool. */
struct bounce_pool {
    rdma_stream_t *stream;
    char *bytes;
    bool gpu_aware_mpi;          /* MPI's messages may name device memory, and need no buffer */
    uint32_t taken;              /* a bit for each buffer that bounce_take has given out */
    struct device_piece pending; /* a copy that the next one may still be joined to */

    /* Checkpoints count from 1, and use the events in turn. */
    uint64_t recorded, reached;
    size_t nevents;
    rdma_event_t *events[BOUNCE_BUFFERS];
};

/* `nevents` is how many checkpoints may be outstanding. A wait for an older one is still correct,
 * but takes as long as one for a later checkpoint. A failure leaves the pool closed. */
rdma_status_t rdmai_bounce_open(struct job *job, struct bounce_pool *pool, int device, size_t size,
                                size_t nevents);

/* Waits for the stream first. */
void rdmai_bounce_close(struct bounce_pool *pool);

/* Copies between the pool and device memory. The copy is queued by the next flush or checkpoint at
 * the latest. Copies that follow each other closely on both sides are joined, and the bytes between
 * them are then copied too; a flush between the two calls prevents that. */
rdma_status_t rdmai_bounce_copy(struct job *job, struct bounce_pool *pool, char *dst,
                                const char *src, size_t size);
rdma_status_t rdmai_bounce_flush(struct job *job, struct bounce_pool *pool);

/* Gives a checkpoint that follows all the work on the stream so far. Checkpoint 0 follows none. */
rdma_status_t rdmai_bounce_checkpoint(struct job *job, struct bounce_pool *pool,
                                      uint64_t *checkpoint);
rdma_status_t rdmai_bounce_test(struct job *job, struct bounce_pool *pool, uint64_t checkpoint,
                                bool *reached);
rdma_status_t rdmai_bounce_await(struct job *job, struct bounce_pool *pool, uint64_t checkpoint);

/* Makes later work on `stream`, which may be the pool's, wait for the checkpoint. */
rdma_status_t rdmai_bounce_precede(struct job *job, struct bounce_pool *pool, uint64_t checkpoint,
                                   rdma_stream_t *stream);

/* Waits for all the work on the stream, which needs no checkpoint. */
rdma_status_t rdmai_bounce_await_all(struct job *job, struct bounce_pool *pool);

/* Gives a buffer of a context's pool, or NULL if all are taken. Sends and receives have their own,
 * so that sends which wait for a peer cannot hold up the receives that the peer waits for. */
static inline char *bounce_take(struct bounce_pool *pool, bool sending)
{
    for (size_t i = sending; i < BOUNCE_BUFFERS; i += 2) {
        if (!(pool->taken >> i & 1)) {
            pool->taken |= 1U << i;
            return pool->bytes + i * BOUNCE_SIZE;
        }
    }
    return NULL;
}

static inline void bounce_give(struct bounce_pool *pool, const char *buffer)
{
    pool->taken &= ~(1U << (size_t)(buffer - pool->bytes) / BOUNCE_SIZE);
}

#endif
