/* The transport over MPI_Put, MPI_Get and MPI_Win_fence. Its rounds are the msg transport's. */
#ifndef RDMAI_TRANSPORT_RMA_RMA_H
#define RDMAI_TRANSPORT_RMA_RMA_H

#include "transport/network.h"

#define BOUNCE_WINDOW_SIZE (2 * MIB)

/* Collective. Opens the bounce window and checks it. All get RDMA_ERR_UNSUPPORTED if this MPI's
 * windows do not work, and RDMA_ERR_LIMIT if it cannot be registered. After a failure, call close.
 */
rdma_status_t rdmai_rma_open(struct network *net);
rdma_status_t rdmai_rma_close(struct network *net);

/* Collective over a job that spans nodes. Times the bounce window against messages, and gives all
 * the same `net->trial`, or RDMA_ERR_UNSUPPORTED if a put or a get fails. */
rdma_status_t rdmai_rma_time(struct network *net);

/* Collective. Frees the windows that hold the inboxes of endpoints. */
rdma_status_t rdmai_rma_endpoints_close(struct network *net);

extern const struct endpoint_protocol rdmai_rma_endpoint;
extern const struct transport rdmai_rma_transport;

#endif
