/* Lets contexts that know nothing of each other create their windows one at a time. */
#ifndef RDMAI_TRANSPORT_RMA_TURN_H
#define RDMAI_TRANSPORT_RMA_TURN_H

#include "job/node.h"

#define NO_TURN (-1)

/* Collective over `comm`, which is the job's. */
rdma_status_t rdmai_turn_take(struct node *node, MPI_Comm comm, int *turn);
void rdmai_turn_end(int turn);

#endif
