#include "device/bounce.h"

static rdma_status_t open_parts(struct bounce_pool *bounce_pool, struct job *job, int device)
{
    void *pinned = NULL;
    TRY(rdmai_stream_open(job, device, &bounce_pool->stream));
    TRY(rdmai_device_alloc(job, device, MEMORY_PINNED, BOUNCE_SIZE * 2 * BOUNCES, &pinned));
    for (size_t i = 0; i < (size_t)2 * BOUNCES; i++) {
        struct bounce *bounce = &bounce_pool->bounces[i / BOUNCES][i % BOUNCES];
        bounce->bytes = (char *)pinned + i * BOUNCE_SIZE;
        TRY(rdmai_event_open(job, device, &bounce->copied));
    }
    bounce_pool->direct =
        job_choice(job, SETTING_DEVICE_MPI) == SWITCH_ON && rdmai_device_mpi_aware();
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_bounce_pool_open(struct bounce_pool *bounce_pool, struct job *job, int device)
{
    const rdma_status_t status = open_parts(bounce_pool, job, device);
    if (status)
        rdmai_bounce_pool_close(bounce_pool);
    return status;
}

void rdmai_bounce_pool_close(struct bounce_pool *bounce_pool)
{
    if (!bounce_pool->stream)
        return;
    rdmai_stream_close(bounce_pool->stream);
    rdmai_stream_release(bounce_pool->callers);
    for (size_t i = 0; i < (size_t)2 * BOUNCES; i++)
        rdmai_event_close(bounce_pool->bounces[i / BOUNCES][i % BOUNCES].copied);
    rdmai_device_free(bounce_pool->bounces[0][0].bytes);
    *bounce_pool = (struct bounce_pool){0};
}

rdma_status_t rdmai_bounce_pool_begin(struct bounce_pool *bounce_pool, struct job *job)
{
    bounce_pool->ordered = !bounce_pool->callers;
    if (!bounce_pool->callers)
        return rdmai_device_sync(job);
    TRY(rdmai_stream_check_capture(job, bounce_pool->callers));
    return rdmai_stream_join(job, bounce_pool->stream, bounce_pool->callers);
}

rdma_status_t rdmai_bounce_pool_order(struct bounce_pool *bounce_pool, struct job *job)
{
    if (bounce_pool->ordered)
        return RDMA_SUCCESS;
    bounce_pool->ordered = true;
    return as_final(bounce_pool->callers ? rdmai_stream_await(job, bounce_pool->stream)
                                         : rdmai_device_sync(job));
}
