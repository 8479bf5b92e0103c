/* Finds the positions that occur more than once in some lists. Its time and memory follow the
 * number of positions, however large they are. */
#ifndef RDMAI_PLAN_LIST_REPEATS_H
#define RDMAI_PLAN_LIST_REPEATS_H

#include "util/buffer.h"

/* For memory that the next lists will use again, and may need a little more of. */
static inline bool reserve_with_slack(struct buffer *buffer, size_t more)
{
    return more <= buffer_room(buffer) || buffer_reserve(buffer, more + more / 4);
}

/* One side of a list. It is not empty. */
struct positions {
    const int64_t *items;
    size_t count;
    int64_t lowest, highest;
    bool ascending; /* strictly */
};

struct positions rdmai_positions_survey(const int64_t *items, size_t count);

/* An entry with the same position as the earlier entry `first`, which is no repeat itself. Entries
 * count through the lists from 0. */
struct repeat {
    int pid; /* at the other end of the lists */
    uint32_t entry, first;
};

/* Appends the repeats to `found`, by ascending entry. The lists have fewer than 2^32 entries, and
 * none is negative. Gives false if there is no memory. `scratch` keeps memory for the next call. */
bool rdmai_positions_repeats(const struct positions *lists, size_t nlists, int pid,
                             struct buffer scratch[2], struct buffer *found);

#endif
