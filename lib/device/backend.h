/* The table of operations through which the device layer reaches one vendor's runtime. The rest of
 * the layer checks arguments and keeps track of objects, so a back end does neither.
 *
 * To add a back end:
 *
 * 1. Define a `const struct backend` in a folder of its own, declare it below, and list its files
 *    in Makefile.inc. Link no vendor library: the layer loads one of `libraries`, and `bind` finds
 *    the entry points in it. If the vendor's interface is CUDA's under other names, driver.h has
 *    most operations, as hip/hip.c shows. Otherwise, follow opencl/.
 * 2. Give it a value of rdma_backend_t in <rdma_device.h> and in the Fortran module, and a word for
 *    RDMA_DEVICE_BACKEND in util/settings.[ch]. Add it to `runtimes` in runtime.c, and raise
 *    RUNTIMES_MAX.
 * 3. Make `module_load` compile rdmai_module_text; layout/kernel.h has the macros that each
 *    language defines. Until then it may fail, and the library uses the driver's copies instead.
 * 4. If applications bring their own streams, add an opt-in header such as <rdma_hip.h>, with its
 *    calls in adopt.c.
 * 5. Run the device tests on it (doc/testing.md), and add it to the tables of doc/devices.md.
 *
 * The operations from `bind` to `close` run under the layer's lock. Any thread may call the others
 * at any time. Only `make_current` changes the thread's current device. An operation may be NULL
 * only where its comment says so. */
#ifndef RDMAI_DEVICE_BACKEND_H
#define RDMAI_DEVICE_BACKEND_H

#include "device/device.h"
#include "util/ranges.h"

#include <pthread.h>

#define DEVICE_NAME_MAX 256

/* A job that discards the cause, for a step whose failure nobody can act on. */
#define UNHEARD (&(struct job){0})

struct rdma_event {
    struct range listed; /* its entry in the table of the application's events */
    int device;
    void *context; /* as in a stream */
    void *native;
};

struct rdma_stream {
    struct range listed;
    int device;
    void *context; /* NULL, unless it is in a driver context that the application made */
    void *native;
    bool adopted;
    size_t holds;
    _Atomic(void *) marker; /* for a back end that needs an event to query a stream */
    pthread_mutex_t joining;
    struct rdma_event joint; /* what rdmai_stream_join records */
    struct piece_room *room; /* the tables of rdmai_device_copy_pieces */
};

/* For a back end that names memory and contexts by handles, as OpenCL does. */
struct backend_handles {
    rdma_status_t (*queue_owner)(struct job *job, void *queue, void **context, void **device);
    /* Opens the device on the application's context, under the layer's lock. */
    rdma_status_t (*adopt_context)(struct job *job, void *context, void *device, int *index);
    rdma_status_t (*adopt_buffer)(struct job *job, void *buffer, void **address, size_t *size);
    void (*context)(void **context, void **device);
    bool (*buffer)(const void *address, void **buffer, size_t *offset);
};

/* A library below the runtime, through which the application can allocate without loading that. */
struct backend_base {
    const char *library;
    bool (*owns)(void *library, const void *address);
};

struct backend {
    rdma_backend_t id;
    const char *name;
    const char *libraries[4];        /* tried in turn; none if this build lacks the back end */
    const char *stem;                /* or NULL: how the file name of any version starts */
    const struct backend_base *base; /* or NULL */
    const char *mpi_queries[2];      /* functions that say whether MPI takes its pointers */
    int mpi_gpu_type;                /* its number for MPIX_GPU_query_support */
    const struct backend_handles *handles; /* NULL if pointers are the vendor's own */
    bool always_current;                   /* `current` gives 0 even if nobody has chosen */

    /* Finds the entry points, and starts nothing. */
    rdma_status_t (*bind)(struct job *job, void *library);
    /* Starts the runtime. */
    rdma_status_t (*count)(struct job *job, int *count);
    rdma_status_t (*describe)(struct job *job, int device, char name[DEVICE_NAME_MAX]);
    /* The thread's current device, or -1. Both are NULL if the vendor has no such notion. */
    int (*current)(void);
    rdma_status_t (*make_current)(struct job *job, int device);
    /* Before a device's first use and after its last. Both are NULL if there is nothing to do. */
    rdma_status_t (*open)(struct job *job, int device);
    void (*close)(int device);

    /* Waits for all work on the device. */
    rdma_status_t (*finish)(struct job *job, int device);
    /* Or NULL: waits for the application's work outside the devices with a bit in `open`. It may be
     * called as soon as `bind` has run, and starts nothing. */
    rdma_status_t (*finish_others)(struct job *job, uint64_t open);
    /* Or NULL: the thread's context, or NULL if that is the one that `open` took. */
    void *(*foreign_context)(int device);
    rdma_status_t (*profile)(struct job *job, int device, bool on); /* or NULL */

    rdma_status_t (*allocate)(struct job *job, int device, enum device_memory kind, size_t size,
                              void **address);
    rdma_status_t (*release)(struct job *job, int device, enum device_memory kind, void *address);
    /* Whether `address` is device memory. It may be called as soon as `bind` has run, and starts
     * nothing. */
    bool (*inspect)(const void *address, struct device_allocation *allocation);
    /* Or NULL, if `inspect` gives a chunk's own bounds. Else it puts them in place of those of the
     * reserved addresses, if the device is open. False if `address` lies in a gap. */
    bool (*narrow_to_chunk)(const void *address, struct device_allocation *allocation);
    /* Or NULL, if `maybe_chunk` is as much as is known: whether the allocation is a chunk. */
    bool (*is_chunk)(const struct device_allocation *allocation);
    /* Or NULL. True only if `inspect` would give this id, and cheaper. */
    bool (*confirms)(const void *address, uint64_t id);
    rdma_status_t (*copy)(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                          size_t size);
    /* The pitch is at most INT32_MAX. */
    rdma_status_t (*copy_rows)(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                               size_t size, size_t rows, size_t pitch);
    rdma_status_t (*fill)(struct job *job, rdma_stream_t *stream, void *dst, int byte, size_t size);
    /* Only for memory that `inspect` calls managed. */
    rdma_status_t (*prefetch)(struct job *job, rdma_stream_t *stream, const void *address,
                              size_t size, rdma_memory_t where);

    /* These set `native`, which an adopted stream has already. */
    rdma_status_t (*stream_create)(struct job *job, rdma_stream_t *stream, unsigned flags,
                                   rdma_priority_t priority);
    void (*stream_destroy)(rdma_stream_t *stream);
    rdma_status_t (*stream_finish)(struct job *job, rdma_stream_t *stream);
    rdma_status_t (*stream_query)(struct job *job, rdma_stream_t *stream, bool *done);
    rdma_status_t (*stream_wait)(struct job *job, rdma_stream_t *stream, rdma_event_t *event);
    /* NULL where there is no capture. */
    rdma_status_t (*stream_check_capture)(struct job *job, rdma_stream_t *stream);

    rdma_status_t (*event_create)(struct job *job, rdma_event_t *event);
    void (*event_destroy)(rdma_event_t *event);
    rdma_status_t (*event_record)(struct job *job, rdma_event_t *event, rdma_stream_t *stream);
    rdma_status_t (*event_finish)(struct job *job, rdma_event_t *event);
    rdma_status_t (*event_query)(struct job *job, rdma_event_t *event, bool *done);

    rdma_status_t (*module_load)(struct job *job, int device, void **module);
    void (*module_unload)(int device, void *module);
    rdma_status_t (*kernel_load)(struct job *job, int device, void *module, const char *name,
                                 void **kernel);
    void (*kernel_unload)(void *kernel); /* or NULL */
    rdma_status_t (*launch)(struct job *job, rdma_stream_t *stream, void *kernel,
                            const struct kernel_call *call);

    /* IPC: all three or none. They write and read `ipc->handle`. */
    rdma_status_t (*memory_export)(struct job *job, int device, struct device_handle *ipc);
    rdma_status_t (*memory_import)(struct job *job, int device, const struct device_handle *ipc,
                                   void **base);
    void (*memory_unmap)(int device, void *base);
    /* Both or neither. */
    rdma_status_t (*event_export)(struct job *job, rdma_event_t *event, struct device_handle *ipc);
    rdma_status_t (*event_import)(struct job *job, rdma_event_t *event,
                                  const struct device_handle *ipc);
};

extern const struct backend rdmai_cuda, rdmai_hip, rdmai_opencl;

/* Sets the function pointer at `slot`. RDMA_ERR_UNSUPPORTED if the library has no such symbol. */
rdma_status_t rdmai_bind_symbol(struct job *job, void *library, const char *name, void *slot);

/* The build makes these from `kernel_sources`. The PTX is empty if nothing could compile it. */
extern const unsigned char rdmai_module_text[], rdmai_module_ptx[];
extern const char *const rdmai_kernel_names[]; /* ends with NULL */

/* How many groups of threads a launch runs. Each thread loops over the work, so there need not be
 * more than fill a device. */
static inline size_t groups_for(const struct kernel_call *call, size_t group_size)
{
    return min_size((call->threads - 1) / group_size + 1, 2048);
}

#endif
