/* What a transfer can be. Each is an operation, a layout and a protocol, which vary independently.
 *
 * Checking, queueing, decoding, scheduling and the diagnostics all go by the table of traits below,
 * and name no operation. So a new operation is a row here and a public call that submits it. It
 * needs a case in superstep/apply.c only if it does something new to its target. */
#ifndef RDMAI_QUEUE_OPERATION_H
#define RDMAI_QUEUE_OPERATION_H

#include "util/common.h"

enum operation {
    OPERATION_PUT,
    OPERATION_GET,
    OPERATION_ACCUMULATE,
    OPERATION_SEND,
    OPERATION_NOTICE, /* the slots that the sender has abandoned; see superstep/strays.h */
    OPERATION_COUNT
};

/* How the bytes lie in the target's region. */
enum record_layout { LAYOUT_CONTIGUOUS, LAYOUT_STRIDED, LAYOUT_COUNT };

/* How they travel: inside the batch or its answer, or apart from them. */
enum record_protocol { PROTOCOL_EAGER, PROTOCOL_RENDEZVOUS, PROTOCOL_COUNT };

struct operation_traits {
    const char *noun; /* for messages */
    bool sends;       /* the caller's bytes go to the target */
    bool fetches;     /* the target's bytes come back */
    bool in_region;   /* it names a place in a global region */
    bool reduces;     /* it has a `struct arithmetic`, and combines its bytes with those there */
    bool to_inbox;    /* its bytes become a message of rdma_inbox */
};

/* The table is in the header so that the compiler resolves a constant operation's traits. */
static ALWAYS_INLINE struct operation_traits traits_of(enum operation operation)
{
    static const struct operation_traits table[OPERATION_COUNT] = {
        [OPERATION_PUT] = {.noun = "a put", .sends = true, .in_region = true},
        [OPERATION_GET] = {.noun = "a get", .fetches = true, .in_region = true},
        [OPERATION_ACCUMULATE] = {.noun = "an accumulate",
                                  .sends = true,
                                  .in_region = true,
                                  .reduces = true},
        [OPERATION_SEND] = {.noun = "a message", .sends = true, .to_inbox = true},
        [OPERATION_NOTICE] = {.noun = "a notice", .sends = true},
    };
    return table[operation];
}

static ALWAYS_INLINE bool writes_region(enum operation operation)
{
    return traits_of(operation).sends && traits_of(operation).in_region;
}

#endif
