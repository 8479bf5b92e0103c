/* The transport over MPI_Put, MPI_Get and MPI_Win_fence. Its rounds are the msg transport's. */
#ifndef RDMAI_RMA_H
#define RDMAI_RMA_H

#include "transport/network.h"

/* Collective. If this MPI's windows do not work, all get RDMA_ERR_UNSUPPORTED. */
rdma_status_t rdmai_rma_open(struct network *net);
rdma_status_t rdmai_rma_close(struct network *net);

#endif
