/* One superstep's transfers between two processes, made in each of the ways that are compared. */
#ifndef BENCH_TRANSFERS_H
#define BENCH_TRANSFERS_H

#include "timing.h"
#include "window.h"

/* Each process makes `count` transfers of `size` bytes, 2 * size apart at both ends. */
struct work {
    const char *name;
    int count;
    int size;
    bool get;
};

extern const struct work works[10];

static inline size_t offset_of(struct work work, int transfer)
{
    return 2 * (size_t)work.size * (size_t)transfer;
}

struct transfers {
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
    uint64_t turn;    /* counts steps, for the variants that need it */
};

/* Allocates buffers that librdma's steps can use. From malloc, there are two spans at `exposed`.
 * Collective over the context. */
enum memory { FROM_MALLOC, FROM_RDMA_ALLOC };
struct transfers transfers_open(const struct bench *bench, struct work work, enum memory memory);
void transfers_close(const struct transfers *x);

/* The parts of a step. */
void transfers_write(const struct transfers *x, uint64_t serial);
void transfers_queue(const struct transfers *x);
bool transfers_arrived(const struct transfers *x, const char *buffer, uint64_t serial);

static inline char *transfers_source(const struct transfers *x)
{
    return x->work.get ? x->exposed : x->local;
}

static inline char *transfers_destination(const struct transfers *x)
{
    return x->work.get ? x->local : x->exposed;
}

/* Times steps whose state is a struct transfers, after checking every word of one step of each. */
void time_transfers(const struct bench *bench, const struct variant *variants, int count,
                    double *micros);

/* The steps below take a struct transfers as their state. */
bool step_by_librdma(void *state, uint64_t serial);

/* Gives a copy of transfers from malloc a window, if MPI has one. With an allocator, the buffers
 * move into the window's memory; with NULL, MPI_Win_create exposes them where they are. */
void transfers_open_window(struct transfers *x, allocator_t *allocator);
bool step_by_two_fences(void *state, uint64_t serial);

/* This step makes only puts, and needs two spans at `exposed`. */
bool step_by_one_fence(void *state, uint64_t serial);

/* These steps need the buffers of messages_open. Packing needs more than one transfer: it sends
 * their offsets and values in one message, or for gets in one message each way. */
bool step_by_messages(void *state, uint64_t serial);
bool step_by_packing(void *state, uint64_t serial);
void messages_open(struct transfers *x);
void messages_close(const struct transfers *x);

#endif
