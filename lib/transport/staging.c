#include "transport/staging.h"

static rdma_status_t open_parts(struct staging *staging, struct job *job, int device)
{
    void *pinned = NULL;
    TRY(rdmai_stream_open(job, device, &staging->stream));
    TRY(rdmai_device_alloc(job, device, MEMORY_PINNED, BOUNCE_SIZE * 2 * BOUNCES, &pinned));
    for (size_t i = 0; i < (size_t)2 * BOUNCES; i++) {
        struct bounce *bounce = &staging->bounces[i / BOUNCES][i % BOUNCES];
        bounce->bytes = (char *)pinned + i * BOUNCE_SIZE;
        TRY(rdmai_event_open(job, device, &bounce->copied));
    }
    staging->direct = job_choice(job, SETTING_DEVICE_MPI) == SWITCH_ON && rdmai_device_mpi_aware();
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_staging_open(struct staging *staging, struct job *job, int device)
{
    const rdma_status_t status = open_parts(staging, job, device);
    if (status)
        rdmai_staging_close(staging);
    return status;
}

void rdmai_staging_close(struct staging *staging)
{
    if (!staging->stream)
        return;
    rdmai_stream_close(staging->stream);
    rdmai_stream_release(staging->callers);
    for (size_t i = 0; i < (size_t)2 * BOUNCES; i++)
        rdmai_event_close(staging->bounces[i / BOUNCES][i % BOUNCES].copied);
    rdmai_device_free(staging->bounces[0][0].bytes);
    *staging = (struct staging){0};
}

rdma_status_t rdmai_staging_begin(struct staging *staging, struct job *job)
{
    staging->ordered = !staging->callers;
    if (!staging->callers)
        return rdmai_device_sync(job);
    TRY(rdmai_stream_check_capture(job, staging->callers));
    return rdmai_stream_join(job, staging->stream, staging->callers);
}

rdma_status_t rdmai_staging_order(struct staging *staging, struct job *job)
{
    if (staging->ordered)
        return RDMA_SUCCESS;
    staging->ordered = true;
    return as_final(staging->callers ? rdmai_stream_await(job, staging->stream)
                                     : rdmai_device_sync(job));
}
