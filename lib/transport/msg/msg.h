/* The transport over two-sided MPI. The rma transport borrows its rounds and peer messages. */
#ifndef RDMAI_TRANSPORT_MSG_MSG_H
#define RDMAI_TRANSPORT_MSG_MSG_H

#include "transport/network.h"

#define MESSAGE_SIZE_MAX GIB /* MPI counts are ints */

/* Local. */
rdma_status_t rdmai_msg_open(struct network *net);
void rdmai_msg_close(struct network *net);

bool rdmai_msg_admit(struct network *net, enum phase phase, const struct eager_message *eager);
rdma_status_t rdmai_msg_post(struct network *net, struct round *round);
rdma_status_t rdmai_msg_poll(struct network *net, struct round *round, bool *done);
bool rdmai_msg_lacks(struct network *net, const struct round *round, int pid);
rdma_status_t rdmai_msg_send(struct network *net, struct peer_message *message);
rdma_status_t rdmai_msg_receive(struct network *net, struct peer_message *message);

/* Advances the pair's RNDV_MESSAGES rendezvous, and sets PAIR_DONE after the last. */
rdma_status_t rdmai_msg_carry(struct network *net, struct rndv_pair *pair, bool *progress);

/* For a protocol that is not `by_message`, these post empty messages. */
rdma_status_t rdmai_msg_endpoint_listen(struct network *net, const struct endpoints *all,
                                        struct endpoint *endpoint);
rdma_status_t rdmai_msg_endpoint_signal(struct network *net, const struct endpoints *all,
                                        struct endpoint *endpoint);

extern const struct endpoint_protocol rdmai_msg_endpoint;
extern const struct transport rdmai_msg_transport;

#endif
