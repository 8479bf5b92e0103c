#include "device/bounce.h"

/* Moving this many unused bytes costs less than starting another copy. */
#define GAP_MAX (16 * KIB)

rdma_status_t rdmai_bounce_open(struct job *job, struct bounce_pool *pool, int device, size_t size,
                                size_t nevents)
{
    void *bytes = NULL;
    rdma_status_t status = rdmai_stream_open(job, device, &pool->stream);
    for (pool->nevents = 0; !status && pool->nevents < nevents; pool->nevents++)
        status = rdmai_event_open(job, device, &pool->events[pool->nevents]);
    if (!status)
        status = rdmai_device_alloc(job, device, MEMORY_PINNED, size, &bytes);
    pool->bytes = bytes;
    pool->gpu_aware_mpi =
        job_choice(job, SETTING_DEVICE_MPI) == SWITCH_ON && rdmai_device_mpi_aware();
    if (status)
        rdmai_bounce_close(pool);
    return status;
}

void rdmai_bounce_close(struct bounce_pool *pool)
{
    rdmai_stream_close(pool->stream);
    for (size_t i = 0; i < pool->nevents; i++)
        rdmai_event_close(pool->events[i]);
    rdmai_device_free(pool->bytes);
    *pool = (struct bounce_pool){0};
}

rdma_status_t rdmai_bounce_flush(struct job *job, struct bounce_pool *pool)
{
    const struct device_piece copy = pool->pending;
    pool->pending.size = 0;
    return rdmai_device_copy(job, pool->stream, copy.dst, copy.src, copy.size);
}

rdma_status_t rdmai_bounce_copy(struct job *job, struct bounce_pool *pool, char *dst,
                                const char *src, size_t size)
{
    struct device_piece *pending = &pool->pending;
    const uintptr_t distance = (uintptr_t)dst - (uintptr_t)pending->dst;
    if (pending->size > 0 && distance == (uintptr_t)src - (uintptr_t)pending->src &&
        distance - pending->size <= GAP_MAX) {
        pending->size = distance + size;
        return RDMA_SUCCESS;
    }
    TRY(rdmai_bounce_flush(job, pool));
    pending->dst = dst;
    pending->src = src;
    pending->size = size;
    return RDMA_SUCCESS;
}

static rdma_event_t *event_of(const struct bounce_pool *pool, uint64_t checkpoint)
{
    return pool->events[checkpoint % pool->nevents];
}

rdma_status_t rdmai_bounce_checkpoint(struct job *job, struct bounce_pool *pool,
                                      uint64_t *checkpoint)
{
    TRY(rdmai_bounce_flush(job, pool));
    *checkpoint = ++pool->recorded;
    return rdmai_event_record(job, event_of(pool, *checkpoint), pool->stream);
}

rdma_status_t rdmai_bounce_test(struct job *job, struct bounce_pool *pool, uint64_t checkpoint,
                                bool *reached)
{
    *reached = checkpoint <= pool->reached;
    if (*reached)
        return RDMA_SUCCESS;
    TRY(rdmai_event_query(job, event_of(pool, checkpoint), reached));
    pool->reached = *reached ? checkpoint : pool->reached;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_bounce_await(struct job *job, struct bounce_pool *pool, uint64_t checkpoint)
{
    if (checkpoint <= pool->reached)
        return RDMA_SUCCESS;
    TRY(rdmai_event_await(job, event_of(pool, checkpoint)));
    pool->reached = checkpoint;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_bounce_precede(struct job *job, struct bounce_pool *pool, uint64_t checkpoint,
                                   rdma_stream_t *stream)
{
    return checkpoint <= pool->reached || stream == pool->stream
               ? RDMA_SUCCESS
               : rdmai_stream_wait(job, stream, event_of(pool, checkpoint));
}

rdma_status_t rdmai_bounce_await_all(struct job *job, struct bounce_pool *pool)
{
    TRY(rdmai_bounce_flush(job, pool));
    TRY(rdmai_stream_await(job, pool->stream));
    pool->reached = pool->recorded;
    return RDMA_SUCCESS;
}
