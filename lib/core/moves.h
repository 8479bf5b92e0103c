/* Lists of moves, and how their two ends tell each other where they are.
 *
 * The places of a pair's moves are the tail of a parcel: the writer's sends, then its receives.
 * Any tickets stand before them, in the same order. */
#ifndef RDMAI_MOVES_H
#define RDMAI_MOVES_H

#include "base/buffer.h"
#include "transport/network.h"

struct move_lists {
    struct buffer sends;
    struct buffer receives;
    struct buffer pairs;
};

static inline struct moves moves_of(const struct move_lists *lists)
{
    return (struct moves){BUFFER_ITEMS(&lists->sends, struct move),
                          BUFFER_COUNT(&lists->sends, struct move),
                          BUFFER_ITEMS(&lists->receives, struct move),
                          BUFFER_COUNT(&lists->receives, struct move),
                          BUFFER_ITEMS(&lists->pairs, struct pair_moves),
                          BUFFER_COUNT(&lists->pairs, struct pair_moves)};
}

static inline bool add_move(struct buffer *list, struct move move)
{
    if (!buffer_reserve(list, sizeof move))
        return false;
    *BUFFER_PUSH(list, struct move) = move;
    return true;
}

/* The room in a parcel for the moves of `list` from `first` on. */
size_t rdmai_places_size(const struct network *net, const struct buffer *list, size_t first);

/* The most that the places and tickets of a pair add to a parcel. */
size_t rdmai_tail_max(const struct pair_moves *pair);

/* The round's outgoing parcels have only their lengths so far, with room for the places. Lays them
 * one after another in `bytes`, lists the pairs and writes the places. */
rdma_status_t rdmai_write_places(struct network *net, struct move_lists *lists, struct round *round,
                                 char *bytes);

/* Reads the far end of every move, and cuts those tails off the round's incoming parcels. */
rdma_status_t rdmai_read_places(struct network *net, const struct moves *moves,
                                struct round *round);

/* The same for one pair. */
rdma_status_t rdmai_read_pair(struct network *net, struct pair_moves *pair, struct parcel *parcel);

/* Walks the pids of two lists of parcels together, in ascending order. Start it as all zeros. */
struct partners {
    int pid;
    struct parcel *out; /* either may be NULL */
    struct parcel *in;
    size_t next_out;
    size_t next_in;
};

bool rdmai_next_partner(const struct round *round, struct partners *partners);

#endif
