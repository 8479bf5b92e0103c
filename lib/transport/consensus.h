/* What the processes agree on in a round.
 *
 * Merging is commutative, associative and idempotent, so a vote may arrive by several routes. */
#ifndef RDMAI_TRANSPORT_CONSENSUS_H
#define RDMAI_TRANSPORT_CONSENSUS_H

#include "util/common.h"

enum {
    CONSENSUS_SUBJECTS_DIFFER = 1 << 0,
    CONSENSUS_VALUES_DIFFER = 1 << 1,
    CONSENSUS_DEFERRED = 1 << 2, /* a parcel did not fit its note */
    CONSENSUS_MORE = 1 << 3,     /* someone needs the call's next step */
    CONSENSUS_MAPPED = 1 << 4,   /* someone gives up device memory that peers may have mapped */
    CONSENSUS_SPLIT =
        1 << 5, /* someone has split the fence, and may be waiting for something else */
};

#define CONSENSUS_STATUS_BITS 4
#define NPROCS_MAX (1 << (32 - CONSENSUS_STATUS_BITS))

/* `value` is a registration's size, the region that a fence's first round wants a window on (its
 * index + 1), or the bytes that its second round needs in the staging window. */
struct consensus {
    uint64_t subject; /* must be the same wherever it is not 0 */
    uint64_t value;   /* the largest wins */
    uint32_t failure; /* 0, or the complement of a pid and its status: the lowest pid wins */
    uint16_t windows; /* a bit for each region window in use */
    uint8_t calls;    /* a bit for each kind of call that a process is in */
    uint8_t flags;
};

static inline void consensus_merge(struct consensus *into, const struct consensus *other)
{
    into->calls |= other->calls;
    into->flags |= other->flags;
    into->windows |= other->windows;
    if (other->failure > into->failure)
        into->failure = other->failure;
    if (other->value != into->value) {
        into->flags |= CONSENSUS_VALUES_DIFFER;
        into->value = other->value > into->value ? other->value : into->value;
    }
    if (other->subject != into->subject) {
        if (other->subject && into->subject)
            into->flags |= CONSENSUS_SUBJECTS_DIFFER;
        into->subject = other->subject > into->subject ? other->subject : into->subject;
    }
}

static inline uint32_t consensus_failure(int pid, rdma_status_t status)
{
    return status ? ~((uint32_t)pid << CONSENSUS_STATUS_BITS | (uint32_t)status) : 0;
}

static inline int consensus_culprit(const struct consensus *consensus)
{
    return (int)(~consensus->failure >> CONSENSUS_STATUS_BITS);
}

static inline rdma_status_t consensus_status(const struct consensus *consensus)
{
    return (rdma_status_t)(~consensus->failure & ((1U << CONSENSUS_STATUS_BITS) - 1));
}

#endif
