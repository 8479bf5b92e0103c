/* Where the bytes that come back from other processes go: those of gets, or atomics' results. */
#ifndef RDMAI_QUEUE_REPLIES_H
#define RDMAI_QUEUE_REPLIES_H

#include "layout/layout.h"

struct queued_reply {
    char *dst;
    uint32_t size; /* if it is eager and contiguous, else 0; plus the flags below */
    int pid;
};

/* The details of a strided and of an indexed reply are in a list of their own, in the same order.
 * The first has a `struct layout`, cut to its levels. The second has a `struct indexed_reply`. */
enum {
    REPLY_RNDV = 1 << 27,
    REPLY_DEVICE = 1 << 28,
    REPLY_STRIDED = 1 << 29,
    REPLY_INDEXED = 1 << 30
};

/* It is followed by the pid of each element, as the first `pid_size` bytes of a word. */
struct indexed_reply {
    size_t count;
    size_t elem_size;
    size_t pid_size;
};

static inline size_t indexed_reply_size(struct indexed_reply indexed)
{
    return sizeof indexed + indexed.count * indexed.pid_size + sizeof(uint64_t);
}

/* Gives the layout of a reply's destination, which is empty for a rendezvous. Call it for the
 * replies in order, with `*details` at first at the start of their list. */
static inline void load_destination(const struct queued_reply *reply, const char **details,
                                    struct layout *layout)
{
    layout->block = reply->size % REPLY_RNDV;
    layout->levels = 0;
    if (reply->size & REPLY_STRIDED)
        *details = layout_load(layout, *details);
    if (reply->size & REPLY_INDEXED) {
        struct indexed_reply indexed;
        memcpy(&indexed, *details, sizeof indexed);
        layout->block = indexed.count * indexed.elem_size;
        *details += indexed_reply_size(indexed);
    }
}

#endif
