/* Rendezvous transfers between the devices of a node. The target offers its allocation, and the
 * origin maps it and copies. device/ipc_group.h has the handshake. */
#ifndef RDMAI_TRANSPORT_SHM_DEVICE_IPC_H
#define RDMAI_TRANSPORT_SHM_DEVICE_IPC_H

#include "transport/network.h"

/* Writes a struct device_handle, which may be unaligned. False if the transfer's memory cannot be
 * shared with its peer. */
bool rdmai_shm_offer_device(struct network *net, const struct rendezvous *rndv, char *handle);

/* Maps the targets of the pair's RNDV_IPC transfers of which the caller is the origin, and lists
 * their copies (transport/device_copies.h). Sets `*refused` if the driver does not map one. */
rdma_status_t rdmai_shm_list_device_copies(struct network *net, struct rndv_pair *pair,
                                           bool *refused);

/* After a refusal at either end, sends those transfers as messages, and offers that peer no more.
 */
void rdmai_shm_give_up_ipc(struct network *net, struct rndv_pair *pair);

#endif
