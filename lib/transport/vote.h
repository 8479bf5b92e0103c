/* What the processes agree on in a round.
 *
 * Merging is commutative, associative and idempotent, so a vote may arrive by several routes. */
#ifndef RDMAI_VOTE_H
#define RDMAI_VOTE_H

#include "base/common.h"

enum {
    VOTE_SUBJECTS_DIFFER = 1 << 0,
    VOTE_VALUES_DIFFER = 1 << 1,
    VOTE_HELD = 1 << 2,   /* a parcel did not fit its note */
    VOTE_MORE = 1 << 3,   /* someone needs the call's next step */
    VOTE_MAPPED = 1 << 4, /* someone gives up device memory that peers may have mapped */
    VOTE_SPLIT = 1 << 5,  /* someone has split the fence, and may be waiting for something else */
};

#define VOTE_STATUS_BITS 4
#define NPROCS_MAX (1 << (32 - VOTE_STATUS_BITS))

/* `value` is a registration's size, the region that a fence's first round wants a window on (its
 * index + 1), or the bytes that its second round needs in the staging window. */
struct vote {
    uint64_t subject; /* must be the same wherever it is not 0 */
    uint64_t value;   /* the largest wins */
    uint32_t failure; /* 0, or the complement of a pid and its status: the lowest pid wins */
    uint16_t windows; /* a bit for each region window in use */
    uint8_t calls;    /* a bit for each kind of call that a process is in */
    uint8_t flags;
};

static inline void vote_merge(struct vote *into, const struct vote *other)
{
    into->calls |= other->calls;
    into->flags |= other->flags;
    into->windows |= other->windows;
    if (other->failure > into->failure)
        into->failure = other->failure;
    if (other->value != into->value) {
        into->flags |= VOTE_VALUES_DIFFER;
        into->value = other->value > into->value ? other->value : into->value;
    }
    if (other->subject != into->subject) {
        if (other->subject && into->subject)
            into->flags |= VOTE_SUBJECTS_DIFFER;
        into->subject = other->subject > into->subject ? other->subject : into->subject;
    }
}

static inline uint32_t vote_failure(int pid, rdma_status_t status)
{
    return status ? ~((uint32_t)pid << VOTE_STATUS_BITS | (uint32_t)status) : 0;
}

static inline int vote_culprit(const struct vote *vote)
{
    return (int)(~vote->failure >> VOTE_STATUS_BITS);
}

static inline rdma_status_t vote_status(const struct vote *vote)
{
    return (rdma_status_t)(~vote->failure & ((1U << VOTE_STATUS_BITS) - 1));
}

#endif
