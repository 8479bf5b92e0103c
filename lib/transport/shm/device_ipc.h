/* Moves between the devices of a node: one end offers its allocation, and the other copies. */
#ifndef RDMAI_TRANSPORT_SHM_DEVICE_IPC_H
#define RDMAI_TRANSPORT_SHM_DEVICE_IPC_H

#include "transport/network.h"

/* Writes a struct device_handle. False if the memory cannot be shared with the move's peer. */
bool rdmai_ipc_offer(struct network *net, const struct rendezvous *rndv, char *handle);

/* Copies the pair's moves that take PATH_IPC and that the caller asked for, and waits for them.
 * Sets `*refused` if the driver does not map one. */
rdma_status_t rdmai_ipc_copy(struct network *net, const struct rndv_pair *pair, bool *refused);

/* After a refusal at either end, sends those moves by messages, and offers that peer no more. */
void rdmai_ipc_give_up(struct network *net, struct rndv_pair *pair);

/* Closes what the context has mapped of its peers' memory. */
void rdmai_ipc_close_all(struct network *net);

#endif
