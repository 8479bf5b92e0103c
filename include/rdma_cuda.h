/** @file
 *  CUDA's own streams, for <rdma_device.h>. CUDA's device pointers need no adopting.
 *
 *  Each call is #RDMA_ERR_UNSUPPORTED if the back end is not CUDA.
 */
#ifndef LIBRDMA_RDMA_CUDA_H
#define LIBRDMA_RDMA_CUDA_H

#include <rdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What `cudaStream_t` and `CUstream` point to. */
struct CUstream_st;

/** Wraps a stream of the calling thread's current context; NULL is CUDA's NULL stream.
 *
 *  Keep @p native alive until rdma_stream_destroy(). */
RDMA_API rdma_status_t rdma_cuda_adopt_stream(struct CUstream_st *native, rdma_stream_t **stream);

/** The CUDA stream behind @p stream, on which to launch kernels. */
RDMA_API rdma_status_t rdma_cuda_stream(rdma_stream_t *stream, struct CUstream_st **native);

#ifdef __cplusplus
}
#endif

#endif
