/* Lists of rendezvous, and how the two ends of each tell one another where their bytes are.
 *
 * The descriptors for one peer travel at the end of the eager message to that peer:
 *
 *     | other bytes | IPC handles, if any | descriptors of sends | descriptors of receives | */
#ifndef RDMAI_TRANSPORT_DESCRIPTORS_H
#define RDMAI_TRANSPORT_DESCRIPTORS_H

#include "transport/network.h"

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

/* The bytes that the rendezvous of `list`, from `first` on, add to an eager message. */
size_t rdmai_descriptors_size(const struct network *net, const struct buffer *list, size_t first);

/* The most bytes that a pair's descriptors and handles can add. */
size_t rdmai_tail_max(const struct rndv_pair *pair);

/* Lays the round's outgoing messages one after another in `bytes`, lists the pairs, and writes the
 * descriptors. Each message must already have its length, which includes their room. */
rdma_status_t rdmai_write_descriptors(struct network *net, struct rndv_lists *lists,
                                      struct round *round, char *bytes);

/* Reads the pair's remote descriptors and handles, and cuts them off the end of `eager`. */
rdma_status_t rdmai_read_pair(struct network *net, struct rndv_pair *pair,
                              struct eager_message *eager);

/* Walks a round's outgoing and incoming messages together, by ascending pid. Start with zeros. */
struct partners {
    int pid;
    struct eager_message *out; /* either may be NULL */
    struct eager_message *in;
    size_t next_out;
    size_t next_in;
};

bool rdmai_next_partner(const struct round *round, struct partners *partners);

#endif
