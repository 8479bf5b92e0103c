/* Lists of moves, and how their two ends tell each other where they are.
 *
 * The places of a pair's moves are the tail of a parcel: the writer's sends, then its receives.
 * Any tickets stand before them, in the same order. */
#ifndef RDMAI_TRANSPORT_DESCRIPTORS_H
#define RDMAI_TRANSPORT_DESCRIPTORS_H

#include "transport/network.h"
#include "util/buffer.h"

static inline struct rndv_set rndvs_of(const struct rndv_lists *lists)
{
    return (struct rndv_set){BUFFER_ITEMS(&lists->sends, struct rendezvous),
                             BUFFER_COUNT(&lists->sends, struct rendezvous),
                             BUFFER_ITEMS(&lists->receives, struct rendezvous),
                             BUFFER_COUNT(&lists->receives, struct rendezvous),
                             BUFFER_ITEMS(&lists->pairs, struct rndv_pair),
                             BUFFER_COUNT(&lists->pairs, struct rndv_pair)};
}

static inline bool add_rndv(struct buffer *list, struct rendezvous rndv)
{
    if (!buffer_reserve(list, sizeof rndv))
        return false;
    *BUFFER_PUSH(list, struct rendezvous) = rndv;
    return true;
}

/* The room in a parcel for the moves of `list` from `first` on. */
size_t rdmai_descriptors_size(const struct network *net, const struct buffer *list, size_t first);

/* The most that the places and tickets of a pair add to a parcel. */
size_t rdmai_tail_max(const struct rndv_pair *pair);

/* The round's outgoing parcels have only their lengths so far, with room for the places. Lays them
 * one after another in `bytes`, lists the pairs and writes the places. */
rdma_status_t rdmai_write_descriptors(struct network *net, struct rndv_lists *lists,
                                      struct round *round, char *bytes);

/* Reads the far end of every move, and cuts those tails off the round's incoming parcels. */
rdma_status_t rdmai_read_descriptors(struct network *net, const struct rndv_set *rndvs,
                                     struct round *round);

/* The same for one pair. */
rdma_status_t rdmai_read_pair(struct network *net, struct rndv_pair *pair,
                              struct eager_message *eager);

/* Walks the pids of two lists of parcels together, in ascending order. Start it as all zeros. */
struct partners {
    int pid;
    struct eager_message *out; /* either may be NULL */
    struct eager_message *in;
    size_t next_out;
    size_t next_in;
};

bool rdmai_next_partner(const struct round *round, struct partners *partners);

#endif
