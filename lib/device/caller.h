/* The application's device work that a fence comes after. */
#ifndef RDMAI_DEVICE_CALLER_H
#define RDMAI_DEVICE_CALLER_H

#include "device/device.h"

struct caller_work {
    rdma_stream_t *stream; /* from rdma_set_stream; NULL stands for all work on the device */
    bool awaited;          /* the host has waited for it in this fence */
};

/* Waits on the host, once in a fence. The fence began by ordering `follower` after the caller's
 * stream, so work that the caller has queued since then is not waited for. */
static inline rdma_status_t await_caller_work(struct job *job, struct caller_work *work,
                                              rdma_stream_t *follower)
{
    if (work->awaited)
        return RDMA_SUCCESS;
    work->awaited = true;
    return as_final(work->stream ? rdmai_stream_await(job, follower) : rdmai_device_sync(job));
}

#endif
