/* The events that the layers above send to the diagnostics: RDMA_CHECK, RDMA_STATS, RDMA_TRACE and
 * a profiler's ranges. The diagnostics know nothing but what these events tell them. */
#ifndef RDMAI_DIAG_EVENTS_H
#define RDMAI_DIAG_EVENTS_H

#include "diag/snapshot.h"
#include "job/job.h"

struct diag;

/* ---- Starting and ending ---- */

/* Local. Leaves `*diag` NULL unless a setting asks for something. */
rdma_status_t rdmai_diag_open(struct diag **diag, struct job *job);
/* Makes `*diag` if need be, and starts the counters from zero. */
rdma_status_t rdmai_diag_start_counting(struct diag **diag, struct job *job);
/* Collective, once all have agreed to finalize. */
rdma_status_t rdmai_diag_finish(struct diag *diag);
void rdmai_diag_close(struct diag *diag);

/* Both accept NULL. The second says whether the user wants the counters. */
bool rdmai_diag_checks(const struct diag *diag);
bool rdmai_diag_counts(const struct diag *diag);

#define STAT_COUNT (RDMA_STAT_KERNELS + 1)
int64_t rdmai_diag_counter(const struct diag *diag, rdma_stat_t counter);

/* ---- Calls ---- */

void rdmai_diag_enter(struct diag *diag, const char *call);
void rdmai_diag_leave(struct diag *diag);
/* Around a wait for other processes. `pid` is the one that came last, or negative. */
void rdmai_diag_wait(struct diag *diag);
void rdmai_diag_waited(struct diag *diag, int pid);
/* Adds an instant to the trace. It is `urgent` if the process may end next, as in a handler. */
void rdmai_diag_mark(struct diag *diag, const char *what, const char *text, bool urgent);

/* ---- Regions ---- */

struct region_event {
    rdma_slot_t slot;
    bool global;
    size_t index; /* in the table of global or of local regions */
    const char *base;
    size_t size;
    bool live;
    bool on_host;
    bool allocated; /* by rdma_alloc */
    char label[RDMA_NAME_MAX + 32];
};

/* A region has been registered or named, or is being released. */
void rdmai_diag_region(struct diag *diag, const struct region_event *region);

/* ---- Supersteps ---- */

#define NO_REGION SIZE_MAX

/* A transfer as one of its two ends sees it. */
struct transfer_event {
    const char *noun; /* "a put" */
    int pid;          /* of the other end; negative if there are many, as for an indexed get */
    size_t region;    /* the index of the global region that it names, or NO_REGION */
    size_t offset;    /* in that region */
    size_t size;
    bool writes;       /* at this end; else it reads */
    bool reduces;      /* an accumulate or an atomic: those of several pids may share bytes */
    bool is_result;    /* it is written after all incoming transfers, as an atomic's `old` is */
    bool collective;   /* only rdmai_diag_collective sets this */
    const char *first; /* this end's first block; NULL if the caller need not leave it alone */
    const struct layout *blocks;
};

/* The caller has queued a transfer. `was_read` says that its source is known to be mapped. Any
 * thread may send this event, beside any other event but those of a fence and the next one. */
void rdmai_diag_queued(struct diag *diag, const struct transfer_event *transfer, bool was_read);
/* The queue has been emptied without a fence. */
void rdmai_diag_discarded(struct diag *diag);

/* The transfers of all processes that name the caller's regions in a fence. `each` passes them to
 * `visit` in order, and stops with false if that gives false. */
typedef bool (*transfer_visitor_t)(struct diag *diag, const struct transfer_event *transfer);
struct incoming {
    bool (*each)(const void *source, transfer_visitor_t visit);
    const void *source;
};

/* The steps of a fence, in order. The third to the fifth come only if it makes a schedule.
 *
 *  1. The batches are about to leave. `busy` says that work on the caller's stream may still write
 *     host memory. False means that memory has been unmapped, so the fence should make a schedule.
 *  2. All batches have arrived, and `incoming` can be read until the last step. Only a global fence
 *     that `schedules` can still be refused.
 *  3. The schedule is about to be made. A failure refuses the fence.
 *  4. The rendezvous are over. If the fence is `open`, the caller's code runs before the next step.
 *  5. The remaining bytes are about to be written.
 *  6. The superstep is over. It sent so many bytes to other processes, and received so many. */
bool rdmai_diag_posting(struct diag *diag, bool split, bool busy);
void rdmai_diag_arrived(struct diag *diag, struct incoming incoming, bool among_peers,
                        bool schedules);
rdma_status_t rdmai_diag_scheduling(struct diag *diag);
void rdmai_diag_rndvs_done(struct diag *diag, bool open);
void rdmai_diag_applying(struct diag *diag);
void rdmai_diag_applied(struct diag *diag, int64_t sent, int64_t received);

/* Adds to the counter of exchanges or of atomics. */
void rdmai_diag_count(struct diag *diag, rdma_stat_t counter, int64_t amount);

/* ---- Paths ---- */

/* Bytes that a fence has brought from a pid, or that a plan has sent to one. */
struct path_event {
    uint64_t plan; /* its number, or 0 for a fence */
    int pid;
    bool on_node;
    rdma_stat_t path; /* the narrowest counter that fits; those that include it grow too */
    int64_t bytes;
};

void rdmai_diag_moved(struct diag *diag, const struct path_event *event);

/* What a plan is called at present. */
void rdmai_diag_plan(struct diag *diag, uint64_t plan, const char *name);

/* ---- Collectives ---- */

/* The caller has queued `call`, such as "rdma_allreduce", whose name must last. `src` is NULL
 * unless it is host memory that the library has yet to read, and `dst` is NULL unless it is host
 * memory. The end of a peer fence releases the source, and the end of a global fence the result
 * too. */
void rdmai_diag_collective(struct diag *diag, const char *call, const void *src, size_t src_size,
                           const void *dst, size_t dst_size);
/* A fence of either kind is about to read the sources of collectives. A failure refuses it. */
rdma_status_t rdmai_diag_reading_sources(struct diag *diag);
/* A collective has written its result of `size` bytes. This comes before the fence's last step,
 * which adds the bytes `sent` to other processes and `received` from them to its own. */
void rdmai_diag_completed(struct diag *diag, const char *call, size_t size, int64_t sent,
                          int64_t received);

/* ---- Exchanges, under RDMA_CHECK ---- */

/* The end of an exchange will overwrite the blocks that start `offset` bytes into the host array of
 * `field`. The plan keeps the list of such `ghosts`. */
void rdmai_diag_ghosts(struct diag *diag, struct snapshots *ghosts, int field, const char *array,
                       size_t offset, const struct layout *blocks);
/* The exchange ends. Reports the first ghost that was written meanwhile, and empties the list. */
void rdmai_diag_ghosts_due(struct diag *diag, struct snapshots *ghosts);

#endif
