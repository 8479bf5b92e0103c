/* Delivers the parcels that a round only announced. */
#ifndef RDMAI_TRANSPORT_DEFERRED_H
#define RDMAI_TRANSPORT_DEFERRED_H

#include "transport/descriptors.h"

/* Its first and its last step. Between them come the round of `grants`, and the moves in `lists`.
 */
rdma_status_t rdmai_deferred_prepare(struct network *net, struct round *round, struct round *cts);
void rdmai_deferred_end(struct round *round);

/* Empties every buffer and hands it to `visit`. */
void rdmai_deferred_each_buffer(struct network *net, void (*visit)(struct buffer *));

#endif
