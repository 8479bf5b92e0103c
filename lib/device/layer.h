/* What the files of the device layer share. */
#ifndef RDMAI_DEVICE_LAYER_H
#define RDMAI_DEVICE_LAYER_H

#include "device/backend.h"

#include <sys/queue.h>

#define NO_DEVICE (-1)

extern struct device_layer {
    /* Covers starting, and every table of the layer. Nobody waits for a device under it. */
    pthread_mutex_t lock;
    _Atomic(const struct backend *) backend; /* set while a device is open */
    _Atomic uint64_t open;                   /* a bit for each device */
    atomic_int selected;
    atomic_long lent; /* what contexts and plans have yet to give back */
    int count;        /* how many devices rdmai_runtime_find found last */
} rdmai_layer;

static inline void lock_layer(void)
{
    pthread_mutex_lock(&rdmai_layer.lock);
}

static inline void unlock_layer(void)
{
    pthread_mutex_unlock(&rdmai_layer.lock);
}

static inline rdma_status_t unlock_with(rdma_status_t status)
{
    unlock_layer();
    return status;
}

/* Evaluates a step under the lock. */
#define LOCKED(step) (lock_layer(), unlock_with(step))

static inline const struct backend *backend(void)
{
    return rdmai_layer.backend;
}

static inline rdma_status_t no_memory_for(struct job *job, const char *what)
{
    return FAIL(job, RDMA_ERR_NO_MEMORY, "no host memory for %s", what);
}

/* ---- runtime.c: all under the lock ---- */

/* The back end in use, or else the first allowed one that has a device. RDMA_BACKEND_NONE wants
 * any. Sets the layer's count. */
rdma_status_t rdmai_runtime_find(struct job *job, rdma_backend_t wanted,
                                 const struct backend **found);

/* The thread's current device, or NO_DEVICE. */
int rdmai_runtime_current(const struct backend *found);

/* Before a back end is in use: asks the runtimes that the application has loaded. */
const struct backend *rdmai_runtime_owner(const void *address,
                                          struct device_allocation *allocation);

/* Lists the runtimes that the application has loaded. The list ends with NULL. */
#define RUNTIMES_MAX 3
void rdmai_runtime_list(const struct backend *attached[RUNTIMES_MAX + 1]);

/* Sets rdmai_device_active, and changes the stamp so that every context notices. */
void rdmai_runtime_activate(void);

void rdmai_runtime_reset(void);

/* ---- layer.c ---- */

/* Opens a device of the back end in use, or starts the layer on it without selecting it. */
rdma_status_t rdmai_layer_open(struct job *job, rdma_backend_t wanted, int device);

/* Starts the layer unless it has started, and gives the selected device. */
rdma_status_t rdmai_layer_start(struct job *job, rdma_backend_t wanted, int node_rank, int *device);

/* Under the lock. */
rdma_status_t rdmai_layer_select(struct job *job, const struct backend *found, int device);

/* A public call has no context: this runs `function` with the thread's job, and reports. */
#define ALONE(function, ...) rdmai_layer_report(__func__, function(rdmai_layer_job(), __VA_ARGS__))

static inline rdma_status_t need_result(struct job *job, const void *result)
{
    return result ? RDMA_SUCCESS : FAIL(job, RDMA_ERR_ARGUMENT, "the place for the result is NULL");
}

static inline rdma_status_t start_anywhere(struct job *job, int *device)
{
    return rdmai_layer_start(job, RDMA_BACKEND_NONE, 0, device);
}

/* ---- memory.c and twins.c ---- */

struct allocation {
    struct range range;
    enum device_memory kind;
    int device;
    bool lent;
    size_t holds;
    LIST_HEAD(, twin) twins;
};

/* Under the lock: the layer's allocation that `address` lies in, or NULL. */
struct allocation *rdmai_memory_find(const void *address);

/* The bounds of that allocation; size 0 if there is none. */
struct range rdmai_memory_bounds(const void *address);

/* Lists memory from the back end, so that rdma_device_free accepts it. Releases it on failure. */
rdma_status_t rdmai_memory_list(struct job *job, int device, enum device_memory kind, void *address,
                                size_t size);

/* The work of the public calls that allocate and free. */
rdma_status_t rdmai_memory_allocate(struct job *job, enum device_memory kind, size_t size,
                                    void **address);
rdma_status_t rdmai_memory_free(struct job *job, void *address);

/* Refuses bytes that pass the end of the allocation in which they start. `on_device` is optional,
 * and has id 0 for host memory. */
rdma_status_t rdmai_memory_check(struct job *job, const char *role, const void *address,
                                 size_t size, struct device_allocation *on_device);

/* Under the lock: unmaps the host arrays whose twins lie in the allocation. */
void rdmai_twins_end(struct allocation *allocation);

/* ---- streams.c ---- */

/* RDMA_ERR_ARGUMENT unless it is one of the application's, and live. */
rdma_status_t rdmai_stream_check(struct job *job, const rdma_stream_t *stream);

rdma_status_t rdmai_stream_adopt(struct job *job, int device, void *native, rdma_stream_t **stream);

/* The device's stream for blocking calls, which all threads share. */
rdma_status_t rdmai_stream_of_device(struct job *job, int device, rdma_stream_t **stream);

/* ---- kernels.c and pieces.c ---- */

/* Tries once for each device. rdmai_kernel_find tells of a failure. */
void rdmai_kernels_load(int device);

/* Frees the stream's tables of copies. The stream is idle. */
void rdmai_pieces_close(rdma_stream_t *stream);

/* The stream is idle, so its tables are free again, with no need to ask the driver. */
void rdmai_pieces_ended(rdma_stream_t *stream);

/* ---- For rdma_device_finalize, when the devices are idle and nothing is lent ---- */

void rdmai_ipc_reset(void);
void rdmai_streams_reset(void);
void rdmai_events_reset(void);
void rdmai_twins_reset(void);
void rdmai_memory_reset(void);
void rdmai_kernels_reset(void);

#endif
