/* The device layer as contexts and plans see it.
 *
 * It belongs to the process, and any thread may call it; a stream or event from here has one user
 * at a time. A failure leaves its cause in `job`, with the vendor's text. Devices are numbered as
 * this process sees them, so their numbers mean nothing to a peer.
 *
 * rdma_device_finalize refuses while any stream, event, allocation, mapping or hold from here is
 * outstanding. The calls that release them accept NULL and cannot fail. */
#ifndef RDMAI_DEVICE_DEVICE_H
#define RDMAI_DEVICE_DEVICE_H

#include "job/job.h"
#include "layout/kernel.h"

#include <rdma_device.h>
#include <stdatomic.h>

#define DEVICES_MAX 64

/* ---- Starting ---- */

/* Set once the layer has started or attached to a runtime, and never cleared. */
extern atomic_bool rdmai_device_active __attribute__((visibility("hidden")));

/* Points to the stamp: a word that changes whenever the answer of rdmai_device_possible may have
 * (see loader_watch.h). It is never 0. Once the layer is active, it stays at a new value. */
extern _Atomic(const volatile uint64_t *) rdmai_device_stamp __attribute__((visibility("hidden")));

/* Makes the loader's count of libraries the stamp, unless the layer is active. */
void rdmai_device_stamp_from(const volatile uint64_t *count);

/* Whether a device pointer could exist now. Attaches to a runtime that the application has loaded,
 * and loads none. While the answer is no, it costs some microseconds and stays no until a library
 * is loaded or rdmai_device_active is set. */
bool rdmai_device_possible(void);

/* Gives the selected device. If there is none yet, selects the thread's current one, or else
 * `node_rank` modulo their number. RDMA_ERR_UNSUPPORTED says why there is no device. */
rdma_status_t rdmai_device_start(struct job *job, int node_rank, int *device);

/* Whether this MPI says that it takes the back end's pointers. Ignores RDMA_DEVICE_MPI, and
 * says no until a device is in use. */
bool rdmai_device_mpi_aware(void);

/* Waits for all work on every device in use, and on the others where the application may have
 * some, without moving MPI along. Loads nothing. RDMA_ERR_ARGUMENT if a stream is being captured.
 */
rdma_status_t rdmai_device_sync(struct job *job);

/* Makes any failure a final one, for work that has sent something and so cannot be repeated. */
static inline rdma_status_t as_final(rdma_status_t status)
{
    return status == RDMA_SUCCESS || is_final(status) ? status : RDMA_ERR_DEVICE;
}

/* For a public call that has no context: the thread's own job, and the report of a failure whose
 * cause is there. The report returns `status`. */
struct job *rdmai_layer_job(void);
rdma_status_t rdmai_layer_report(const char *call, rdma_status_t status);

/* ---- Memory ---- */

struct device_allocation {
    char *base;
    size_t size;
    uint64_t id; /* never 0, and never reused in this process */
    int device;  /* for managed memory: the selected device, or else the current one */
    bool managed;
    bool exportable;   /* an export is worth trying */
    bool maybe_chunk;  /* of virtual memory, in which an array can go on into the next chunk */
    bool spans_chunks; /* rdmai_device_covers has made it several */
    bool foreign;      /* in a driver context of the application's, which later waits include */
    bool unbounded;    /* the driver knows no bounds, so `size` reaches the end of memory */
};

/* Whether `address` is device or managed memory; pinned memory is the host's. Loads nothing, and
 * says no until rdmai_device_active is set. Costs a lock and a call or two of the driver. */
bool rdmai_device_classify(const void *address, struct device_allocation *allocation);

/* Whether `size` bytes from `first` stay in `allocation`, or in chunks of virtual memory with no
 * gap. Then `allocation` becomes the first of those, with the size of all up to the last, or the
 * gap. Each further chunk costs as much as classifying an address. */
bool rdmai_device_covers(struct device_allocation *allocation, const char *first, size_t size);

/* Whether `address` still lies in the allocation `id`, and no chunk of its bytes is gone. */
bool rdmai_device_is_live(const void *address, size_t size, uint64_t id);

/* While it is held, rdma_device_free refuses the allocation that `address` lies in, pinned ones
 * too. False, with nothing to release, if the layer did not allocate it. */
bool rdmai_device_hold(const void *address);
void rdmai_device_release(const void *address);

/* A smaller allocation shares its page with others, which exporting it would expose. */
#define DEVICE_PAGE (2 * MIB)

enum device_memory {
    MEMORY_DEVICE,
    MEMORY_EXPORTABLE, /* device memory, rounded up to whole pages of the device */
    MEMORY_PINNED,     /* host memory that every device reaches */
    MEMORY_MANAGED,
};

/* Not zeroed; aligned to 64 bytes at least. Size 0 gives a unique address. */
rdma_status_t rdmai_device_alloc(struct job *job, int device, enum device_memory kind, size_t size,
                                 void **address);

/* Waits for the devices first. Peers close their mappings before this. */
void rdmai_device_free(void *address);

/* ---- Streams and events ---- */

/* Of high priority, and not ordered against any other stream. Loads the kernels. */
rdma_status_t rdmai_stream_open(struct job *job, int device, rdma_stream_t **stream);

/* Waits for the stream first. */
void rdmai_stream_close(rdma_stream_t *stream);

/* Keeps the application's stream from being destroyed. RDMA_ERR_ARGUMENT if it is not live. Other
 * threads may use it too. */
rdma_status_t rdmai_stream_hold(struct job *job, rdma_stream_t *stream);
void rdmai_stream_release(rdma_stream_t *stream);

int rdmai_stream_device(const rdma_stream_t *stream);
bool rdmai_stream_is_per_thread(const rdma_stream_t *stream);

/* Whether the application's stream can stand in for one from rdmai_stream_open on `device`. If not,
 * only join it, record on it and make it wait. */
bool rdmai_stream_takes_kernels(const rdma_stream_t *stream, int device);

/* RDMA_ERR_ARGUMENT while the stream records its work into a graph, and does not run it. */
rdma_status_t rdmai_stream_check_capture(struct job *job, rdma_stream_t *stream);

/* Later work on `waiter` waits for the work now on `leader`, which may be on another device. */
rdma_status_t rdmai_stream_join(struct job *job, rdma_stream_t *waiter, rdma_stream_t *leader);

rdma_status_t rdmai_stream_query(struct job *job, rdma_stream_t *stream, bool *done);

/* Polls under keep_waiting, so MPI moves and the timeout holds. */
rdma_status_t rdmai_stream_await(struct job *job, rdma_stream_t *stream);

/* An event that was never recorded is complete. A wait is for the latest record at its call. */
rdma_status_t rdmai_event_open(struct job *job, int device, rdma_event_t **event);
void rdmai_event_close(rdma_event_t *event);

/* Opens an event that can be recorded on this stream of the application's, in whichever driver
 * context that is. */
rdma_status_t rdmai_event_open_for(struct job *job, const rdma_stream_t *stream,
                                   rdma_event_t **event);

/* The event and the stream are on the same device. */
rdma_status_t rdmai_event_record(struct job *job, rdma_event_t *event, rdma_stream_t *stream);
rdma_status_t rdmai_event_query(struct job *job, rdma_event_t *event, bool *done);
rdma_status_t rdmai_event_await(struct job *job, rdma_event_t *event);
rdma_status_t rdmai_stream_wait(struct job *job, rdma_stream_t *stream, rdma_event_t *event);

/* ---- Copies: all are queued, and size 0 does nothing ---- */

/* Between any two kinds of memory, on any devices, that do not overlap. With a side that is
 * neither device nor pinned memory, the call may block, or the copy may come later. */
rdma_status_t rdmai_device_copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                                size_t size);

/* Copies rows of `size` bytes that lie `pitch` apart on both sides, between a device and the host.
 */
rdma_status_t rdmai_device_copy_rows(struct job *job, rdma_stream_t *stream, void *dst,
                                     const void *src, size_t size, size_t rows, size_t pitch);

rdma_status_t rdmai_device_fill(struct job *job, rdma_stream_t *stream, void *dst, int byte,
                                size_t size);

struct device_piece {
    void *dst;
    const void *src;
    size_t size;
};

/* Copies pieces of any size and alignment in no order, the small ones with one launch. No
 * destination overlaps another side. A side is device memory, a mapping, or pinned memory from
 * rdmai_device_alloc; in that, the host writes nothing between the lowest and the highest
 * destination until the stream has passed. `pieces` is free again when the call returns.
 *
 * Without kernels, or in a process that uses several devices, each piece is a driver's copy. */
rdma_status_t rdmai_device_copy_pieces(struct job *job, rdma_stream_t *stream,
                                       const struct device_piece *pieces, size_t count);

/* The same, where pieces of up to `largest` bytes count as small. */
rdma_status_t rdmai_device_copy_pieces_up_to(struct job *job, rdma_stream_t *stream,
                                             const struct device_piece *pieces, size_t count,
                                             size_t largest);

/* ---- Kernels: see kernel.h ---- */

struct device_kernel;

/* NULL, with the reason in `job`, if it does not load there, which is reported as a fallback. Valid
 * while the caller has a stream open. */
const struct device_kernel *rdmai_kernel_find(struct job *job, int device, const char *name);

/* Says whether the kernels have loaded, or why not; "" if no device has tried. */
void rdmai_kernels_describe(char *text, size_t size);

struct kernel_call {
    size_t threads; /* how many there is work for; fewer or more may run */
    uint64_t value[KERNEL_VALUES];
    size_t buffers;
    const void *buffer[KERNEL_BUFFERS]; /* anywhere in memory of the stream's device, or NULL */
};

rdma_status_t rdmai_kernel_launch(struct job *job, rdma_stream_t *stream,
                                  const struct device_kernel *kernel,
                                  const struct kernel_call *call);

/* What a blocking call needs to run a kernel and read its result. The layer keeps it for the next
 * such call, until rdma_device_finalize. */
struct workspace {
    rdma_stream_t *stream; /* other threads use it too */
    void *on_device;
    void *on_host; /* pinned */
    struct workspace *next;
};

#define WORKSPACE_SIZE (512 * KIB) /* of each of the two buffers */

/* Waits for all work on the devices first, as rdmai_device_sync does. */
rdma_status_t rdmai_workspace_take(struct job *job, int device, struct workspace **space);

/* Waits for the stream, without moving MPI along. */
rdma_status_t rdmai_workspace_finish(struct job *job, struct workspace *space);

void rdmai_workspace_give(struct workspace *space);

/* ---- Between the processes of a node ----
 *
 * Fences and plans use these through the handshake in ipc_group.h. False or NULL is a refusal, with
 * the reason in `job`. */

/* Plain bytes to send to a peer. It names a whole allocation, or an event. */
struct device_handle {
    uint64_t process; /* random, and never 0 */
    uint64_t id;
    uint64_t base; /* in the exporter */
    uint64_t size;
    uint64_t backend;
    char handle[64];
};

/* Exports the whole allocation that `address` lies in, which starts at `ipc->base`. */
bool rdmai_ipc_export(struct job *job, const void *address, struct device_handle *ipc);

/* Gives the allocation's base as `device` reaches it, and holds the mapping. Mappings are cached.
 * If the peer had an earlier allocation at the same address, its mapping is closed first. */
char *rdmai_ipc_import(struct job *job, int device, const struct device_handle *ipc);

/* Gives up one hold; queued work may still use the mapping. It stays cached, unless `close` is set
 * and nobody else holds it. Closing waits for the device. */
void rdmai_ipc_release(const char *base, bool close);

/* Closes the mappings that nobody holds of a peer's allocations. */
void rdmai_ipc_forget(uint64_t process);

/* Whether the back end in use has the two calls below. */
bool rdmai_ipc_has_events(void);

/* A new event that peers can import. Only its owner records it, and then tells them on the host. */
rdma_event_t *rdmai_ipc_event_export(struct job *job, int device, struct device_handle *ipc);

/* Close it with rdmai_event_close, before its owner does. */
rdma_event_t *rdmai_ipc_event_import(struct job *job, int device, const struct device_handle *ipc);

/* Unless it is NULL, rdma_device_finalize calls this first. It closes the contexts that were given
 * to rdma_finalize_later and still hold something on a device. */
extern void (*_Atomic rdmai_device_recall)(void);

#endif
