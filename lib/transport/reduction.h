/* The consensus and the payload of a sparse round, across nodes. It has two levels:
 *
 *     1. each node merges its processes' partial results at its *leader*, its first process
 *     2. the leaders exchange theirs by recursive doubling
 *     3. each leader hands the result to its node
 *
 * Steps 1 and 3 go through the tree in shared memory, or as messages on a node that has none. The
 * library sends these messages itself because their sizes may differ between processes, which
 * MPI's collectives forbid.
 *
 * A process takes its steps only while it polls. One that is leaving its context may not poll for a
 * long time. So it sends all its messages at once, with CONSENSUS_LEAVING and nothing of the
 * others', and joins an MPI_Iallreduce, which any MPI call advances. The flag reaches every
 * process, and makes each take the round's consensus from that MPI_Iallreduce. */
#ifndef RDMAI_TRANSPORT_REDUCTION_H
#define RDMAI_TRANSPORT_REDUCTION_H

#include "transport/network.h"

/* Local. `leaders` has the pids of all `count` leaders, in ascending order. */
rdma_status_t rdmai_reduction_open(struct network *net, const int *leaders, int count);
rdma_status_t rdmai_reduction_close(struct network *net);

/* Neither waits. `poll` takes the result into the round, and is not called again once `*done`. */
rdma_status_t rdmai_reduction_join(struct network *net, const struct round *round);
rdma_status_t rdmai_reduction_poll(struct network *net, struct round *round, bool *done);

#endif
