/* One superstep's work between two processes, done in each of the ways that are compared. */
#ifndef BENCH_EXCHANGE_H
#define BENCH_EXCHANGE_H

#include "timing.h"
#include "window.h"

/* Each process makes `count` transfers of `size` bytes, 2 * size apart at both ends. */
struct work {
    bool get;
    int count;
    int size;
    const char *name;
};

enum {
    EMPTY,
    PUT_WORD,
    PUT_KIB,
    PUT_64_KIB,
    PUT_MIB,
    PUT_16_MIB,
    PUT_WORDS,
    PUT_BLOCKS,
    GET_WORDS,
    GET_MIB,
    WORKS
};

extern const struct work works[WORKS];

/* NULL past the last. */
const char *work_name(int work);

static inline size_t offset_of(struct work work, int transfer)
{
    return 2 * (size_t)work.size * (size_t)transfer;
}

struct exchange {
    const struct bench *bench;
    struct work work;
    size_t grain;          /* one word in every `grain` bytes is written and checked */
    size_t span;           /* the bytes of one buffer */
    char *local;           /* the source of puts, or the destination of gets */
    char *exposed;         /* what the peer reaches */
    struct window window;  /* starts at `exposed` */
    MPI_Request *requests; /* two for each transfer */
    char *outgoing;        /* these two are packed messages */
    char *incoming;
    rdma_slot_t slot; /* of `exposed`, if that is from malloc */
    uint64_t turn;    /* counts steps or flag rounds, for the variants that need it */
};

/* Buffers that librdma's steps can use: from malloc, with two spans at `exposed`, or from
 * rdma_alloc. Collective over the context. */
enum memory { FROM_MALLOC, FROM_RDMA_ALLOC };
struct exchange exchange_open(const struct bench *bench, struct work work, enum memory memory);
void exchange_close(const struct exchange *x);

/* The parts of a step. */
void exchange_write(const struct exchange *x, uint64_t serial);
void exchange_queue(const struct exchange *x);
bool exchange_arrived(const struct exchange *x, const char *buffer, uint64_t serial);

static inline char *exchange_destination(const struct exchange *x)
{
    return x->work.get ? x->local : x->exposed;
}

/* Times steps whose state is a struct exchange, after checking every word of one step of each. */
void time_exchanges(const struct bench *bench, const struct variant *variants, int count,
                    double *micros);

/* Steps, whose state is a struct exchange. */
bool exchange_by_librdma(void *state, uint64_t serial);
bool exchange_by_peer_fence(void *state, uint64_t serial);
bool exchange_by_messages(void *state, uint64_t serial);
bool exchange_by_two_fences(void *state, uint64_t serial);

/* Puts only. Needs two spans at `exposed`. */
bool exchange_by_one_fence(void *state, uint64_t serial);

/* Needs a shared window, with a zeroed line for the flag after the span at `exposed`. */
bool exchange_by_bare_copy(void *state, uint64_t serial);

#endif
