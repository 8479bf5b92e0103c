/** @file
 *  HIP's own streams, for <rdma_device.h>. HIP's device pointers need no adopting.
 *
 *  Each call is #RDMA_ERR_UNSUPPORTED if the back end is not HIP.
 */
#ifndef LIBRDMA_RDMA_HIP_H
#define LIBRDMA_RDMA_HIP_H

#include <rdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What `hipStream_t` points to. */
struct ihipStream_t;

/** Wraps a stream of the calling thread's current device; NULL is HIP's NULL stream.
 *
 *  Keep @p native alive until rdma_stream_destroy(). */
RDMA_API rdma_status_t rdma_hip_adopt_stream(struct ihipStream_t *native, rdma_stream_t **stream);

/** The HIP stream behind @p stream, on which to launch kernels. */
RDMA_API rdma_status_t rdma_hip_stream(rdma_stream_t *stream, struct ihipStream_t **native);

#ifdef __cplusplus
}
#endif

#endif
