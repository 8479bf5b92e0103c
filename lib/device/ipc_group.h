/* The handshake by which processes on a node come to reach each other's device memory.
 *
 *     owner                                peer
 *     rdmai_ipc_offer    -- handles -->    rdmai_ipc_accept, and then copies or kernels
 *                                          rdmai_ipc_unmap
 *                        <- a round ->
 *     frees the memory
 *
 * Either of the first two calls may refuse: under OpenCL, with RDMA_DEVICE_IPC=off, or because the
 * driver does. The bytes then go through bounce buffers. The driver's refusal is reported as a
 * fallback. rdmai_devices_unmap makes the last steps.
 *
 * A context has a group for its fences, whose handles travel with each large transfer. A plan has
 * another, whose handles are exchanged once. So destroying a plan closes no mapping of the fences.
 */
#ifndef RDMAI_DEVICE_IPC_GROUP_H
#define RDMAI_DEVICE_IPC_GROUP_H

#include "device/device.h"
#include "diag/device_use.h"
#include "util/buffer.h"

#define IPC_EVENTS 2

struct ipc_peer {
    bool refused;     /* a mapping has failed, so this peer gets no more offers */
    uint64_t process; /* as its handles name it; 0 until one is accepted */
    rdma_event_t *events[IPC_EVENTS];
};

/* All zeros is a group without peers. */
struct ipc_group {
    int device;
    bool offered;       /* peers may have memory or events of this process open */
    bool cached;        /* some of its mappings are open and not held */
    struct buffer held; /* the base of a mapping for each hold */
    size_t npeers;
    struct ipc_peer *peers;

    /* With each offer go `nevents` events, which this process records and its peers wait for. */
    size_t nevents;
    rdma_event_t *events[IPC_EVENTS];
    struct device_handle event_handles[IPC_EVENTS];

    /* Why an offer could not be made. */
    enum fallback refusal;
    char cause[CAUSE_MAX];
};

/* The caller numbers the peers from 0. The group has events if they are wanted and the back end can
 * share them. */
rdma_status_t rdmai_ipc_open(struct job *job, struct ipc_group *group, int device, size_t npeers,
                             bool wants_events);

/* Peers unmap before this. */
void rdmai_ipc_close(struct ipc_group *group);

/* Writes the handle of the allocation that has these bytes, and then one for each event. */
bool rdmai_ipc_offer(struct job *job, struct ipc_group *group, size_t peer, const char *bytes,
                     size_t size, struct device_handle *handles);

/* The same in two parts, for an owner that learns only later whether the peer needed the offer. */
bool rdmai_ipc_try_offer(struct job *job, struct ipc_group *group, size_t peer, const char *bytes,
                         size_t size, struct device_handle *handles);
void rdmai_ipc_report_refusal(const struct job *job, const struct ipc_group *group, size_t peer);

/* Opens a peer's handles and holds the mapping. Gives where this process reaches what the peer has
 * at `address`, or NULL for a refusal. */
char *rdmai_ipc_accept(struct job *job, struct ipc_group *group, size_t peer,
                       const struct device_handle *handles, uint64_t address);

/* Ends the holds, once the work that uses the mappings is queued. They stay open for later offers
 * of the same allocations. */
void rdmai_ipc_cache(struct ipc_group *group);

/* Waits for the device, and closes all that the group has accepted. */
void rdmai_ipc_unmap(struct ipc_group *group);

#endif
