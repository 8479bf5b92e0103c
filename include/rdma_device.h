/** @file
 *  Device memory, streams and events: one interface over CUDA, HIP and OpenCL.
 *
 *  Every device buffer is named by a pointer, which transfers and halo plans take unchanged. A
 *  program that manages its own device memory needs nothing from here but rdma_set_stream() and
 *  rdma_halo_set_stream().
 *
 *  The layer belongs to the process, and any thread may call it. A call that needs a device starts
 *  the layer if nothing has, on the calling thread's current device or else on device 0. The back
 *  end is the one that `RDMA_DEVICE_BACKEND` names, or the first that has a device.
 *
 *  An error goes where `RDMA_ON_ERROR` says and to `rdma_last_error(NULL)`. Besides those listed,
 *  a call can give #RDMA_ERR_UNSUPPORTED where there is no device, #RDMA_ERR_DEVICE with the
 *  vendor's text, and #RDMA_ERR_ARGUMENT for a NULL result or a stream or event that is not live.
 */
#ifndef LIBRDMA_RDMA_DEVICE_H
#define LIBRDMA_RDMA_DEVICE_H

#include <rdma.h>
#include <rdma_halo.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A queue of device work that runs in order. */
typedef struct rdma_stream rdma_stream_t;

/** A point in a stream. */
typedef struct rdma_event rdma_event_t;

typedef enum {
    RDMA_BACKEND_NONE = 0,
    RDMA_BACKEND_CUDA,
    RDMA_BACKEND_HIP,
    RDMA_BACKEND_OPENCL
} rdma_backend_t;

/** @name The layer
 *  @{ */

/** For rdma_device_select(): the device that the application has made current on this thread. */
#define RDMA_DEVICE_CURRENT (-1)

/** rdma_device_select() of the caller's rank on its node, modulo the number of devices.
 *
 *  Collective over @p comm, but errors are local. MPI must be running. */
RDMA_API rdma_status_t rdma_device_init(MPI_Comm comm);

/** Starts the layer, and makes device @p index the one of later allocations, streams and events.
 *
 *  Under CUDA and HIP it becomes the calling thread's current device too. Local.
 *
 *  @retval RDMA_ERR_ARGUMENT  There is no such device.
 *  @retval RDMA_ERR_BUSY      OpenCL runs on another device; it drives one at a time. */
RDMA_API rdma_status_t rdma_device_select(int index);

/** Waits for the devices, and releases the layer's memory, streams, events and associations.
 *
 *  Optional; the layer can be started again. No other thread may be inside the library. A context
 *  that uses the device and was given to rdma_finalize_later() is closed first, and that step is
 *  collective.
 *
 *  @retval RDMA_ERR_BUSY  A context or a plan still uses the device. */
RDMA_API rdma_status_t rdma_device_finalize(void);

/** The number of devices, which is 0 where there is none. Loads the runtime but starts nothing. */
RDMA_API rdma_status_t rdma_device_count(int *count);

/** Copies the name of device @p index, cut to fit @p size bytes with its terminator. */
RDMA_API rdma_status_t rdma_device_name(int index, char *name, size_t size);

/** The back end in use; #RDMA_BACKEND_NONE until a device is used. Loads nothing. */
RDMA_API rdma_backend_t rdma_device_backend(void);

/** The selected device; -1 until the layer has started. Loads nothing. */
RDMA_API int rdma_device_index(void);

/** Waits for all work on the devices that the library or this thread has used.
 *
 *  Under OpenCL that is the work on the streams that it knows. */
RDMA_API rdma_status_t rdma_device_synchronize(void);

/** Tells the vendor's profiler to collect. Does nothing where the vendor has no such call. */
RDMA_API rdma_status_t rdma_device_profiler_start(void);

/** Tells the vendor's profiler to stop collecting. */
RDMA_API rdma_status_t rdma_device_profiler_stop(void);

/** @}
 *  @name Memory
 *  @{ */

/** Allocates device memory, not zeroed. Size 0 gives NULL.
 *
 *  @retval RDMA_ERR_NO_MEMORY  The device has no room. */
RDMA_API rdma_status_t rdma_device_alloc(size_t size, void **addr);

/** The same for page-locked host memory, which copies reach faster and without blocking. */
RDMA_API rdma_status_t rdma_device_alloc_pinned(size_t size, void **addr);

/** The same for memory that migrates between the host and the device.
 *
 *  @retval RDMA_ERR_UNSUPPORTED  The back end is OpenCL. */
RDMA_API rdma_status_t rdma_device_alloc_managed(size_t size, void **addr);

/** Waits for the devices, then frees memory of any of the three kinds. NULL does nothing.
 *
 *  Associations with the memory end.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p addr is not what one of those calls gave.
 *  @retval RDMA_ERR_BUSY      A context or a plan still uses the memory. */
RDMA_API rdma_status_t rdma_device_free(void *addr);

/** Hints that managed memory will next be used on the host, or on the device of @p stream.
 *
 *  Does nothing for other memory. */
RDMA_API rdma_status_t rdma_device_prefetch(const void *addr, size_t size, rdma_memory_t where,
                                            rdma_stream_t *stream);

/** Waits for the devices, copies between any two kinds of memory, and waits for the copy.
 *
 *  @retval RDMA_ERR_RANGE     The bytes pass the end of a device allocation.
 *  @retval RDMA_ERR_ARGUMENT  The two sides overlap. */
RDMA_API rdma_status_t rdma_device_copy(void *dst, const void *src, size_t size);

/** Queues rdma_device_copy() on @p stream. Leave a host side alone until the copy is complete. */
RDMA_API rdma_status_t rdma_device_copy_async(void *dst, const void *src, size_t size,
                                              rdma_stream_t *stream);

/** Sets @p size bytes of device or managed memory to @p byte, waiting as rdma_device_copy() does.
 */
RDMA_API rdma_status_t rdma_device_fill(void *dst, int byte, size_t size);

/** Queues rdma_device_fill() on @p stream. */
RDMA_API rdma_status_t rdma_device_fill_async(void *dst, int byte, size_t size,
                                              rdma_stream_t *stream);

/** @}
 *  @name Device twins of host arrays
 *  A table of host arrays and their device copies, or twins, for the application's use. Nothing is
 *  copied, and transfers never consult it.
 *  @{ */

/** Allocates @p size bytes of device memory and associates @p host with them.
 *
 *  @p device may be NULL. */
RDMA_API rdma_status_t rdma_device_map(const void *host, size_t size, void **device);

/** Frees the twin that rdma_device_map() gave @p host, which ends the association. */
RDMA_API rdma_status_t rdma_device_unmap(const void *host);

/** Records that the @p size bytes at @p host have their twin at @p device.
 *
 *  @retval RDMA_ERR_BUSY      Some of the host bytes have a twin already.
 *  @retval RDMA_ERR_ARGUMENT  @p size is 0, or an address is NULL. */
RDMA_API rdma_status_t rdma_device_associate(const void *host, size_t size, void *device);

/** Ends the association that starts at @p host. Frees nothing.
 *
 *  @retval RDMA_ERR_UNREGISTERED  None starts there. */
RDMA_API rdma_status_t rdma_device_deassociate(const void *host);

/** 1 if the byte at @p host has a twin, else 0. O(log associations). */
RDMA_API int rdma_device_is_associated(const void *host);

/** The twin of the byte at @p host, anywhere in an associated array. O(log associations).
 *
 *  @retval RDMA_ERR_UNREGISTERED  It has none. */
RDMA_API rdma_status_t rdma_device_lookup(const void *host, void **device);

/** @}
 *  @name Streams and events
 *  @{ */

enum {
    RDMA_STREAM_BLOCKING = 0,    /**< Ordered against the NULL stream of CUDA or HIP. */
    RDMA_STREAM_NON_BLOCKING = 1 /**< Not ordered against the NULL stream. */
};

/** A hint, which OpenCL ignores. */
typedef enum { RDMA_PRIORITY_NORMAL = 0, RDMA_PRIORITY_HIGH, RDMA_PRIORITY_LOW } rdma_priority_t;

/** Creates a stream on the selected device. */
RDMA_API rdma_status_t rdma_stream_create(unsigned flags, rdma_priority_t priority,
                                          rdma_stream_t **stream);

/** Waits for @p stream and releases it; an adopted one stays the application's. NULL does nothing.
 *
 *  @retval RDMA_ERR_BUSY  A context or a plan still has it. */
RDMA_API rdma_status_t rdma_stream_destroy(rdma_stream_t *stream);

/** Waits on the host for the work queued on @p stream. */
RDMA_API rdma_status_t rdma_stream_synchronize(rdma_stream_t *stream);

/** Makes later work on @p stream wait for the latest record of @p event. The host does not wait. */
RDMA_API rdma_status_t rdma_stream_wait(rdma_stream_t *stream, rdma_event_t *event);

/** Creates an event on the selected device. Until it is recorded it counts as complete. */
RDMA_API rdma_status_t rdma_event_create(rdma_event_t **event);

/** Releases @p event; waits that are queued still hold. NULL does nothing. */
RDMA_API rdma_status_t rdma_event_destroy(rdma_event_t *event);

/** Makes @p event stand for the work queued so far on @p stream, which is on the same device. */
RDMA_API rdma_status_t rdma_event_record(rdma_event_t *event, rdma_stream_t *stream);

/** Sets `*done` to whether the work of @p event is complete, without waiting. */
RDMA_API rdma_status_t rdma_event_query(rdma_event_t *event, int *done);

/** Waits on the host for the work of @p event. */
RDMA_API rdma_status_t rdma_event_synchronize(rdma_event_t *event);

/** @}
 *  @name Ordering communication with device work
 *  With a stream, a fence or an exchange starts after the work queued there when it begins, and
 *  work queued there after it ends sees its result. With none, which is the default, a step
 *  synchronises the device. Both hold for host memory too, which kernels can write. NULL means
 *  none; the vendor's NULL stream is adopted like any other. A step whose stream is being captured
 *  into a graph is #RDMA_ERR_ARGUMENT. Errors go to the context's handler.
 *
 *  A fence that neither reads nor writes the caller's memory does not wait for the stream, so its
 *  end does not say that the work there is complete.
 *  @{ */

/** Gives the fences of @p ctx a stream. Local.
 *
 *  A change of stream first waits for the work that earlier fences came after.
 *
 *  @retval RDMA_ERR_BUSY  A split fence is open. */
RDMA_API rdma_status_t rdma_set_stream(rdma_t *ctx, rdma_stream_t *stream);

/** Gives the exchanges of @p halo a stream. Local.
 *
 *  @retval RDMA_ERR_BUSY  An exchange is in flight. */
RDMA_API rdma_status_t rdma_halo_set_stream(rdma_halo_t *halo, rdma_stream_t *stream);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
