/* Delivers the parcels that a round only announced. */
#ifndef RDMAI_DELIVERY_H
#define RDMAI_DELIVERY_H

#include "core/moves.h"

struct delivery {
    struct move_lists lists;
    struct buffer grants;
    struct buffer landed[LANE_GRANT]; /* for each lane whose parcels can be held */
};

/* Collective when the round's vote has VOTE_HELD. Afterwards every incoming parcel has its bytes.
 */
rdma_status_t rdmai_deliver(struct delivery *delivery, struct network *net, struct round *round);

/* Its first and its last step. Between them come the round of `grants`, and the moves in `lists`.
 */
rdma_status_t rdmai_delivery_prepare(struct delivery *delivery, struct network *net,
                                     struct round *round, struct round *grants);
void rdmai_delivery_end(struct round *round);

/* Empties every buffer and hands it to `visit`. */
void rdmai_delivery_each_buffer(struct delivery *delivery, void (*visit)(struct buffer *));

#endif
