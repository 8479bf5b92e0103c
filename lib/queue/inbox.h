/* The messages of rdma_send that the last fence brought.
 *
 * A fence of one round cannot agree on a failed allocation. So the inbox keeps room for each
 * sender, its *allowance*. A sender that needs more asks for a schedule. Sender and receiver then
 * raise the allowance by the same rule, so its value is never sent.
 *
 * A fence with a schedule fills a second buffer if the first is too small, or if it writes new
 * messages while the last may still be read. Each buffer is laid out like this:
 *
 *     | list of rdma_message_t -> |   gap   | <- bytes of the messages |
 *
 * The list is what rdma_inbox gives. */
#ifndef RDMAI_QUEUE_INBOX_H
#define RDMAI_QUEUE_INBOX_H

#include "util/buffer.h"

#define MESSAGE_ALIGNMENT ((size_t)16)
#define ALLOWANCE_MAX MIB

struct inbox {
    struct buffer current;
    struct buffer next;
    size_t count;
    bool gap_released; /* the unused pages of `current` have been given back */
    size_t peak;       /* the most that a fence has needed since the last trim */
    size_t allowed;    /* the sum of the allowances, for which `current` has room */

    bool swaps; /* the fence under way has a schedule, and fills `next` */

    /* Bytes, in the fence under way. */
    size_t needed; /* that its messages cost */
    size_t raised; /* by which it raises the allowances */
    size_t taken;  /* that it has taken from the end of the buffer */
};

static inline size_t message_cost(size_t size)
{
    return sizeof(rdma_message_t) + round_up(size, MESSAGE_ALIGNMENT);
}

/* A sender's allowance after a superstep in which its eager messages cost this much. */
static inline size_t allowance_after(size_t allowance, size_t cost)
{
    return cost > allowance ? min_size(2 * cost, ALLOWANCE_MAX) : allowance;
}

/* Makes room for the messages of the fence under way. `keeps_last` asks for the second buffer. */
bool rdmai_inbox_prepare(struct inbox *inbox, bool keeps_last);

/* Room for the bytes of a message at the end of `buffer`, or NULL if there is none. */
char *rdmai_inbox_take(struct inbox *inbox, const struct buffer *buffer, size_t size);

/* Lists a message whose bytes are in `current`. */
static inline void inbox_list(struct inbox *inbox, rdma_message_t message)
{
    BUFFER_ITEMS(&inbox->current, rdma_message_t)[inbox->count++] = message;
}

/* These copy a message, or those of a bundle, into `current` and list them. False if there is no
 * room, or the bundle is damaged. */
bool rdmai_inbox_add(struct inbox *inbox, rdma_message_t message);
bool rdmai_inbox_add_bundle(struct inbox *inbox, int pid, const char *bytes, size_t size);

/* Shrinks buffers that are far larger than needed. `seen` says that the caller may have pointers to
 * the current messages. */
void rdmai_inbox_trim(struct inbox *inbox, bool seen);
void rdmai_inbox_free(struct inbox *inbox);

/* Drops the last messages to make way for the new ones. Call it once the fence can no longer be
 * refused and its rendezvous are over. */
static inline void inbox_replace(struct inbox *inbox, bool scheduled)
{
    inbox->count = 0;
    if (scheduled && inbox->needed > 0) {
        inbox->allowed += inbox->raised;
        inbox->gap_released = false;
    }
    if (!scheduled || !inbox->swaps) {
        inbox->taken = 0;
        return;
    }
    const struct buffer last = inbox->current;
    inbox->current = inbox->next;
    inbox->next = last;
}

#endif
