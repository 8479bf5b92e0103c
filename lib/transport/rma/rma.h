/* The transport over MPI_Put, MPI_Get and MPI_Win_fence. Its rounds are the msg transport's. */
#ifndef RDMAI_TRANSPORT_RMA_RMA_H
#define RDMAI_TRANSPORT_RMA_RMA_H

#include "transport/network.h"

/* Collective. Opens the staging window and checks it. All get RDMA_ERR_UNSUPPORTED if this MPI's
 * windows do not work, and RDMA_ERR_LIMIT if it cannot be registered. A failure needs a close. */
rdma_status_t rdmai_rma_open(struct network *net);
rdma_status_t rdmai_rma_close(struct network *net);

/* Collective. Fills in `net->contest`. */
rdma_status_t rdmai_rma_time(struct network *net);

bool rdmai_rma_has_vacancy(const struct network *net);

/* Collective. Leaves `*window` alone if there is no vacancy. */
rdma_status_t rdmai_rma_expose(struct network *net, char *base, size_t size, int *window);

/* Collective. Frees the windows that hold the inboxes of endpoints. */
rdma_status_t rdmai_rma_endpoints_close(struct network *net);

extern const struct endpoint_protocol rdmai_rma_endpoint;
extern const struct transport rdmai_rma_transport;

#endif
