/* Consensus: what all processes learn from a round.
 *
 * Each process contributes a `struct consensus`, and ends the round with the merge of all of them.
 * Merging is commutative, associative and idempotent, so a contribution may arrive in any order and
 * by more than one transport. */
#ifndef RDMAI_TRANSPORT_CONSENSUS_H
#define RDMAI_TRANSPORT_CONSENSUS_H

#include "util/common.h"

/* The collective calls, which compare their ids in their first round. There is room for 63. */
enum call {
    CALL_ANY, /* matches every call */
    CALL_FENCE,
    CALL_REGISTER,
    CALL_DEREGISTER,
    CALL_ALLOC,
    CALL_FREE,
    CALL_FINALIZE,
    CALL_PLAN_CREATE,
    CALL_PLAN_DESTROY,
    CALL_PLAN_LIKE,
    CALL_PLAN_SET_LISTS,
    CALL_COUNT
};

enum {
    /* Merging sets these three. */
    CONSENSUS_CALLS_DIFFER = 1 << 0, /* `subject` then has a bit for each call */
    CONSENSUS_SUBJECTS_DIFFER = 1 << 1,
    CONSENSUS_VALUES_DIFFER = 1 << 2,
    /* Each of these holds if it holds on any process. */
    CONSENSUS_DEFERRED = 1 << 3, /* an eager message did not fit behind its header */
    CONSENSUS_MORE = 1 << 4,     /* the call needs its next step */
    CONSENSUS_MAPPED = 1 << 5,   /* device memory that peers may have mapped is being released */
    CONSENSUS_SPLIT = 1 << 6,    /* the fence is split, so its caller may be waiting elsewhere */
    CONSENSUS_LEAVING = 1 << 7,  /* the process is leaving the context, and may not poll soon */
    CONSENSUS_PAYLOAD = 1 << 8,  /* the round has a payload */
    /* Some processes have no payload, or one with another signature or other sizes. */
    CONSENSUS_PAYLOADS_DIFFER = 1 << 9,
};

#define CONSENSUS_STATUS_BITS 4
#define NPROCS_MAX (1 << (32 - CONSENSUS_STATUS_BITS))

/* It is small enough to share a cache line with a flag and a put of 16 bytes. Anything longer goes
 * in the round's payload. */
struct consensus {
    uint64_t subject; /* what the call is about, such as a slot; 0 matches any */
    uint64_t value;   /* the largest wins */
    uint32_t failure; /* 0, or the complement of a pid and its status: the lowest pid wins */
    uint16_t windows; /* a bit for each region window that a rendezvous uses */
    unsigned call : 6;
    unsigned flags : 10;
};

_Static_assert(sizeof(struct consensus) == 24, "it has no padding, so memcmp compares it");
_Static_assert(CALL_COUNT <= 64, "a subject has a bit for each call");

static inline uint64_t consensus_calls(const struct consensus *consensus)
{
    return consensus->flags & CONSENSUS_CALLS_DIFFER ? consensus->subject
                                                     : (uint64_t)1 << consensus->call;
}

static inline void consensus_merge(struct consensus *into, const struct consensus *other)
{
    if (LIKELY(memcmp(into, other, sizeof *into) == 0)) /* as in a fence with only small puts */
        return;
    unsigned flags = into->flags | other->flags;
    if ((into->flags ^ other->flags) & CONSENSUS_PAYLOAD)
        flags |= CONSENSUS_PAYLOADS_DIFFER;
    if (UNLIKELY(other->call != into->call) && other->call && into->call)
        flags |= CONSENSUS_CALLS_DIFFER;
    if (UNLIKELY(flags & CONSENSUS_CALLS_DIFFER)) {
        into->subject = consensus_calls(into) | consensus_calls(other);
    } else if (other->subject != into->subject) {
        flags |= other->subject && into->subject ? CONSENSUS_SUBJECTS_DIFFER : 0;
        into->subject = other->subject > into->subject ? other->subject : into->subject;
    }
    if (other->value != into->value) {
        flags |= CONSENSUS_VALUES_DIFFER;
        into->value = other->value > into->value ? other->value : into->value;
    }
    into->call = other->call > into->call ? other->call : into->call;
    into->failure = other->failure > into->failure ? other->failure : into->failure;
    into->windows |= other->windows;
    into->flags = flags;
}

/* Whether all processes are in the same call, with the same subject and like payloads, and none has
 * failed. */
static inline bool is_accepted(const struct consensus *consensus)
{
    return !consensus->failure &&
           !(consensus->flags &
             (CONSENSUS_CALLS_DIFFER | CONSENSUS_SUBJECTS_DIFFER | CONSENSUS_PAYLOADS_DIFFER));
}

/* Whether the round is refused for its payloads alone. */
static inline bool payloads_differ(const struct consensus *consensus)
{
    return consensus->flags & CONSENSUS_PAYLOADS_DIFFER && !consensus->failure &&
           !(consensus->flags & (CONSENSUS_CALLS_DIFFER | CONSENSUS_SUBJECTS_DIFFER));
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
