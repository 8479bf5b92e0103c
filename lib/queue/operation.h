/* What a transfer can be: an operation, a layout and a protocol.
 *
 * Checking, queueing, decoding, scheduling and the diagnostics go by the table of traits below. So
 * a new operation is a row here, and a public call in lib/superstep that submits it. It needs a
 * case in superstep/apply.c only if it does something new to its target. */
#ifndef RDMAI_QUEUE_OPERATION_H
#define RDMAI_QUEUE_OPERATION_H

#include "util/common.h"

/* Those that name a region come first. */
enum operation {
    OPERATION_PUT,
    OPERATION_GET,
    OPERATION_ACCUMULATE,
    OPERATION_FETCH_OP,
    OPERATION_COMPARE_SWAP,
    OPERATION_SEND,
    OPERATION_BUNDLE, /* many small messages; see bundle.h */
    OPERATION_NOTICE, /* the slots that the sender has abandoned; see superstep/strays.h */
    OPERATION_COUNT
};

/* How the bytes lie in the target's region. Indexed ones cannot be a rendezvous. A tally is one
 * of those in another form, and the reader gives it as LAYOUT_INDEXED. */
enum record_layout {
    LAYOUT_CONTIGUOUS,
    LAYOUT_STRIDED,
    LAYOUT_INDEXED,
    LAYOUT_TALLY,
    LAYOUT_COUNT
};

/* How the bytes travel: inside the batch or its answer (eager), or apart from them, once both ends
 * have exchanged descriptors (rendezvous). Those of a put that is otherwise eager may wait in the
 * sender's device outbox (outbox.h). */
enum record_protocol { PROTOCOL_EAGER, PROTOCOL_RENDEZVOUS, PROTOCOL_OUTBOX, PROTOCOL_COUNT };

struct operation_traits {
    const char *noun;  /* for error messages */
    bool sends;        /* the caller's bytes go to the target */
    bool reads_target; /* the target's bytes come back, as they are before the fence writes any */
    bool atomic;       /* they come back as they are just before its own write; always eager */
    bool in_region;    /* it names an offset in a global region */
    bool reduces;      /* it has a `struct arithmetic`, and combines its bytes with those there */
    bool compares;     /* it sends two operands */
    bool to_inbox;     /* its bytes are for rdma_inbox */
};

/* The table is in the header so that the compiler resolves a constant operation's traits. */
static ALWAYS_INLINE struct operation_traits traits_of(enum operation operation)
{
    static const struct operation_traits table[OPERATION_COUNT] = {
        [OPERATION_PUT] = {.noun = "a put", .sends = true, .in_region = true},
        [OPERATION_GET] = {.noun = "a get", .reads_target = true, .in_region = true},
        [OPERATION_ACCUMULATE] = {.noun = "an accumulate",
                                  .sends = true,
                                  .in_region = true,
                                  .reduces = true},
        [OPERATION_FETCH_OP] = {.noun = "a fetch-and-op",
                                .sends = true,
                                .atomic = true,
                                .in_region = true,
                                .reduces = true},
        [OPERATION_COMPARE_SWAP] = {.noun = "a compare-and-swap",
                                    .sends = true,
                                    .atomic = true,
                                    .in_region = true,
                                    .compares = true},
        [OPERATION_SEND] = {.noun = "a message", .sends = true, .to_inbox = true},
        [OPERATION_BUNDLE] = {.noun = "a message", .sends = true, .to_inbox = true},
        [OPERATION_NOTICE] = {.noun = "a notice", .sends = true},
    };
    return table[operation];
}

/* The most bytes that an atomic acts on. */
#define ATOMIC_SIZE_MAX ((size_t)16)

#endif
