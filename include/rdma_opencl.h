/** @file
 *  OpenCL's own contexts, queues and buffers, for <rdma_device.h>.
 *
 *  A `cl_mem` is named by a pointer into a reserved range that the host cannot read. The layer
 *  retains what it adopts, and does not retain what it hands out. Each call is
 *  #RDMA_ERR_UNSUPPORTED if the back end is not OpenCL.
 */
#ifndef LIBRDMA_RDMA_OPENCL_H
#define LIBRDMA_RDMA_OPENCL_H

#include <rdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What cl_context, cl_device_id, cl_command_queue and cl_mem point to. */
/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the names are OpenCL's */
struct _cl_context;
struct _cl_device_id;
struct _cl_command_queue;
struct _cl_mem;
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

/** Starts the layer on the application's @p context and one of its devices. Local.
 *
 *  @retval RDMA_ERR_BUSY  The layer runs on another context or device. */
RDMA_API rdma_status_t rdma_opencl_adopt_context(struct _cl_context *context,
                                                 struct _cl_device_id *device);

/** Wraps an in-order queue. If the layer has not started, it adopts the queue's context too.
 *
 *  @retval RDMA_ERR_ARGUMENT  The queue is out of order, or of another context or device. */
RDMA_API rdma_status_t rdma_opencl_adopt_queue(struct _cl_command_queue *queue,
                                               rdma_stream_t **stream);

/** Gives @p buffer a pointer, until rdma_device_free() of that pointer.
 *
 *  Two pointers to the same bytes, as through a sub-buffer, are not seen to overlap.
 *
 *  @retval RDMA_ERR_ARGUMENT  The buffer is of another context, or has a pointer already. */
RDMA_API rdma_status_t rdma_opencl_adopt_buffer(struct _cl_mem *buffer, void **addr);

/** The layer's context and device, for which to build kernels. Either may be NULL. */
RDMA_API rdma_status_t rdma_opencl_context(struct _cl_context **context,
                                           struct _cl_device_id **device);

/** The queue behind @p stream. */
RDMA_API rdma_status_t rdma_opencl_queue(rdma_stream_t *stream, struct _cl_command_queue **queue);

/** The buffer in which the device pointer @p addr lies, and where. @p offset may be NULL.
 *
 *  @retval RDMA_ERR_UNREGISTERED  @p addr is no device pointer. */
RDMA_API rdma_status_t rdma_opencl_buffer(const void *addr, struct _cl_mem **buffer,
                                          size_t *offset);

#ifdef __cplusplus
}
#endif

#endif
