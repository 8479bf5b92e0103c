/* The messages that the last fence brought.
 *
 * A fence of one round cannot agree on a failed allocation, so each sender has an *allowance* for
 * which the inbox keeps room. A sender that needs more asks for a plan. Both ends of a pair then
 * raise the allowance by the same rule, so it is never sent.
 *
 * A planned fence fills a second buffer, as its moves may still read the last messages. In either,
 * the list grows from the start and the bytes from the end. */
#ifndef RDMAI_QUEUE_INBOX_H
#define RDMAI_QUEUE_INBOX_H

#include "util/buffer.h"

#define MESSAGE_ALIGNMENT ((size_t)16)
#define ALLOWANCE_MAX MIB

struct inbox {
    struct buffer current;
    struct buffer next;
    size_t count;
    bool hollow;    /* the unused pages of `current` have been given back */
    size_t peak;    /* the most that a fence has needed since the last trim */
    size_t allowed; /* the sum of the allowances, for which `current` has room */

    /* Of the fence under way. */
    size_t needed; /* for its messages */
    size_t raised; /* for the allowances that it raises */
    size_t taken;  /* from the end of the buffer that it fills */
};

static inline size_t message_cost(size_t size)
{
    return sizeof(rdma_message_t) + round_up(size, MESSAGE_ALIGNMENT);
}

/* A pair's allowance after a superstep whose small messages cost this much. */
static inline size_t allowance_after(size_t allowance, size_t cost)
{
    return cost > allowance ? min_size(2 * cost, ALLOWANCE_MAX) : allowance;
}

/* Makes room in the second buffer, if the fence under way needs any. */
bool rdmai_inbox_prepare(struct inbox *inbox);

/* Room for the bytes of a message at the end of `buffer`, or NULL if there is none. */
char *rdmai_inbox_take(struct inbox *inbox, const struct buffer *buffer, size_t size);

/* Lists a message whose bytes are in `current`. */
void rdmai_inbox_list(struct inbox *inbox, int pid, const char *data, size_t size);

/* `seen` says that the caller may have pointers to the current messages. */
void rdmai_inbox_trim(struct inbox *inbox, bool seen);
void rdmai_inbox_free(struct inbox *inbox);

/* Drops the last messages, once the fence can no longer be refused and its moves are over. */
static inline void inbox_turn(struct inbox *inbox, bool scheduled)
{
    inbox->count = 0;
    if (!scheduled || inbox->needed == 0) {
        inbox->taken = 0;
        return;
    }
    const struct buffer last = inbox->current;
    inbox->current = inbox->next;
    inbox->next = last;
    inbox->allowed += inbox->raised;
    inbox->hollow = false;
}

#endif
