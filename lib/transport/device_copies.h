/* The rendezvous that a process copies on its device: through IPC mappings, or to itself.
 *
 * A pass over the pairs lists those that have such copies, and starts them all together at its end.
 * Later passes ask the device once each whether they have ended, so the host never blocks. */
#ifndef RDMAI_TRANSPORT_DEVICE_COPIES_H
#define RDMAI_TRANSPORT_DEVICE_COPIES_H

#include "device/device.h"
#include "transport/rendezvous.h"

struct network;

/* Long copies take so many streams, the context's own among them. HIP has no more hardware queues.
 */
#define COPY_STREAMS 4

struct device_copies {
    struct rndv_pair *listed; /* not yet started, in the order in which they will be */
    uint64_t started, ended;  /* how many such lists have */
    bool in_this_fence;       /* some have started, and so cost the host a wait */
    bool asked;               /* this pass has asked the device */
    rdma_stream_t *streams[COPY_STREAMS - 1]; /* opened when first needed */
};

/* Takes the pair's rendezvous that have an `other_end`, and sets PAIR_ON_DEVICE. */
void rdmai_copies_list(struct network *net, struct rndv_pair *pair);

/* Ends a pass. */
rdma_status_t rdmai_copies_start(struct network *net);

rdma_status_t rdmai_copies_test(struct network *net, const struct rndv_pair *pair, bool *done);
void rdmai_copies_close(struct device_copies *copies);

#endif
