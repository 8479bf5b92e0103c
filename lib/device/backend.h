/* What a back end does. The rest of the layer checks arguments, keeps the books and names no
 * vendor.
 *
 * Calls up to `close` run under the layer's lock; any thread may make the others at any time. None
 * changes the thread's current device, other than `make_current`. An operation that a vendor lacks
 * is NULL where it says so. */
#ifndef RDMAI_DEVICE_BACKEND_H
#define RDMAI_DEVICE_BACKEND_H

#include "device/device.h"
#include "util/ranges.h"

#include <pthread.h>

#define DEVICES_MAX 64
#define DEVICE_NAME_MAX 256

/* For a step whose failure nobody can act on. */
#define UNHEARD (&(struct job){0})

struct rdma_event {
    struct range listed; /* its own address, if it is the application's */
    int device;
    void *context; /* as a stream's */
    void *native;
};

struct rdma_stream {
    struct range listed;
    int device;
    void *context; /* NULL, unless the application made it itself */
    void *native;
    bool adopted;
    size_t holds;
    _Atomic(void *) marker; /* the back end's, for `stream_query` */
    pthread_mutex_t joining;
    struct rdma_event joint;
    struct piece_room *room;
};

/* OpenCL's handles, which the other vendors' pointers and primary contexts make needless. */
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
    const char *stem;                /* or NULL: of the file name of any version */
    const struct backend_base *base; /* or NULL */
    const char *mpi_queries[2];      /* of whether the MPI takes its pointers */
    const struct backend_handles *handles; /* NULL if pointers are the vendor's own */
    bool always_current;                   /* `current` says 0 where nobody has chosen */

    /* Finds the entry points, and starts nothing. */
    rdma_status_t (*bind)(struct job *job, void *library);
    /* Starts the runtime. */
    rdma_status_t (*count)(struct job *job, int *count);
    rdma_status_t (*describe)(struct job *job, int device, char name[DEVICE_NAME_MAX]);
    /* -1 if there is none. Both are NULL where threads have no device. */
    int (*current)(void);
    rdma_status_t (*make_current)(struct job *job, int device);
    /* Both are NULL if there is nothing to do. */
    rdma_status_t (*open)(struct job *job, int device);
    void (*close)(int device);

    rdma_status_t (*finish)(struct job *job, int device);
    /* Or NULL: waits for the application's work outside the devices with a bit in `open`. Needs
     * `bind` alone. */
    rdma_status_t (*finish_others)(struct job *job, uint64_t open);
    /* Or NULL: the thread's context, or NULL if that is the one that `open` took. */
    void *(*foreign_context)(int device);
    rdma_status_t (*profile)(struct job *job, int device, bool on); /* or NULL */

    rdma_status_t (*allocate)(struct job *job, int device, enum device_memory kind, size_t size,
                              void **address);
    rdma_status_t (*release)(struct job *job, int device, enum device_memory kind, void *address);
    /* Needs `bind` alone. */
    bool (*inspect)(const void *address, struct device_allocation *allocation);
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

    /* All or none. They write and read the ticket's handle. */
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

/* How many groups of threads a call runs. Kernels stride, so this many fill any device. */
static inline size_t groups_for(const struct kernel_call *call, size_t group_size)
{
    return min_size((call->threads - 1) / group_size + 1, 2048);
}

#endif
