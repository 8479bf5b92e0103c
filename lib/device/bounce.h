/* A context's stream on the device, and the pinned chunks through which device memory reaches MPI.
 */
#ifndef RDMAI_DEVICE_BOUNCE_H
#define RDMAI_DEVICE_BOUNCE_H

#include "device/device.h"

#define BOUNCES 8
#define BOUNCE_SIZE (512 * KIB)

struct bounce {
    char *bytes;
    rdma_event_t *copied;
    bool busy;
};

struct bounce_pool {
    rdma_stream_t *stream;             /* NULL until the context meets device memory */
    rdma_stream_t *callers;            /* from rdma_set_stream */
    bool ordered;                      /* this fence has waited for the caller's work */
    bool direct;                       /* MPI takes device pointers */
    bool exported;                     /* peers may have device memory of ours mapped */
    struct bounce bounces[2][BOUNCES]; /* for receiving and for sending */
};

/* All or nothing. */
rdma_status_t rdmai_bounce_pool_open(struct bounce_pool *bounce_pool, struct job *job, int device);
void rdmai_bounce_pool_close(struct bounce_pool *bounce_pool);

/* Marks the point in the caller's stream that a fence comes after. Without such a stream it waits
 * for the device, open or not: kernels and copies reach host memory too. */
rdma_status_t rdmai_bounce_pool_begin(struct bounce_pool *bounce_pool, struct job *job);

/* Waits for that point or for the device, unless the fence is `ordered`. */
rdma_status_t rdmai_bounce_pool_order(struct bounce_pool *bounce_pool, struct job *job);

/* NULL if all are busy. */
static inline struct bounce *free_bounce(struct bounce_pool *bounce_pool, bool sending)
{
    for (size_t i = 0; i < BOUNCES; i++) {
        if (!bounce_pool->bounces[sending][i].busy)
            return &bounce_pool->bounces[sending][i];
    }
    return NULL;
}

#endif
