#include "exchange.h"

#include "stamp.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { SPINS_BEFORE_YIELD = 1 << 20, KIB = 1 << 10, MIB = 1 << 20 };

const struct work works[WORKS] = {
    [EMPTY] = {false, 0, 0, "empty"},
    [PUT_WORD] = {false, 1, 8, "put 1 x 8"},
    [PUT_KIB] = {false, 1, KIB, "put 1 x 1 KiB"},
    [PUT_64_KIB] = {false, 1, 64 * KIB, "put 1 x 64 KiB"},
    [PUT_MIB] = {false, 1, MIB, "put 1 x 1 MiB"},
    [PUT_16_MIB] = {false, 1, 16 * MIB, "put 1 x 16 MiB"},
    [PUT_WORDS] = {false, 4096, 8, "put 4096 x 8"},
    [PUT_BLOCKS] = {false, 256, 512, "put 256 x 512"},
    [GET_WORDS] = {true, 4096, 8, "get 4096 x 8"},
    [GET_MIB] = {true, 1, MIB, "get 1 x 1 MiB"},
};

const char *work_name(int work)
{
    return work < WORKS ? works[work].name : NULL;
}

struct exchange exchange_open(const struct bench *bench, struct work work, enum memory memory)
{
    const size_t span =
        whole_pages(work.count ? offset_of(work, work.count - 1) + (size_t)work.size : 0);
    struct exchange x = {.bench = bench,
                         .work = work,
                         .grain = LINE_BYTES,
                         .span = span,
                         .window.win = MPI_WIN_NULL};
    if (memory == FROM_RDMA_ALLOC) {
        x.local = allocate_globally(bench, span);
        x.exposed = allocate_globally(bench, span);
    } else {
        x.local = allocate(span);
        x.exposed = allocate(2 * span);
        check(rdma_register_global(bench->ctx, x.exposed, span, &x.slot));
    }
    return x;
}

void exchange_close(const struct exchange *x)
{
    if (x->slot) {
        check(rdma_deregister(x->bench->ctx, x->slot));
        free(x->exposed);
        free(x->local);
    } else {
        check(rdma_free(x->bench->ctx, x->exposed));
        check(rdma_free(x->bench->ctx, x->local));
    }
}

static void set_grain(const struct variant *variants, int count, size_t grain)
{
    for (int i = 0; i < count; i++)
        ((struct exchange *)variants[i].state)->grain = grain;
}

void time_exchanges(const struct bench *bench, const struct variant *variants, int count,
                    double *micros)
{
    set_grain(variants, count, sizeof(uint64_t));
    verify_variants(bench, variants, count);
    set_grain(variants, count, LINE_BYTES);
    time_variants(bench, variants, count, micros);
}

static char *source(const struct exchange *x)
{
    return x->work.get ? x->exposed : x->local;
}

/* This and the next are never inlined, so that all variants run the very same instructions. */
__attribute__((noinline)) void exchange_write(const struct exchange *x, uint64_t serial)
{
    const struct work work = x->work;
    const size_t grain = x->grain;
    const int sender = x->bench->pid;
    char *buffer = source(x);
    for (int i = 0; i < work.count; i++) {
        size_t start = offset_of(work, i);
        for (size_t at = start; at < start + (size_t)work.size; at += grain) {
            uint64_t word = stamp(serial, sender, at);
            memcpy(buffer + at, &word, sizeof word);
        }
    }
}

__attribute__((noinline)) bool exchange_arrived(const struct exchange *x, const char *buffer,
                                                uint64_t serial)
{
    const struct work work = x->work;
    uint64_t wrong = 0;
    for (int i = 0; i < work.count; i++) {
        size_t start = offset_of(work, i);
        for (size_t at = start; at < start + (size_t)work.size; at += x->grain) {
            uint64_t word;
            memcpy(&word, buffer + at, sizeof word);
            wrong |= word ^ stamp(serial, x->bench->peer, at);
        }
    }
    return wrong == 0;
}

void exchange_queue(const struct exchange *x)
{
    const struct work work = x->work;
    rdma_t *ctx = x->bench->ctx;
    const int peer = x->bench->peer;
    for (int i = 0; i < work.count; i++) {
        size_t at = offset_of(work, i);
        if (work.get)
            check(rdma_get(ctx, peer, x->exposed + at, x->local + at, (size_t)work.size));
        else
            check(rdma_put(ctx, x->local + at, peer, x->exposed + at, (size_t)work.size));
    }
}

bool exchange_by_librdma(void *state, uint64_t serial)
{
    const struct exchange *x = state;
    exchange_write(x, serial);
    exchange_queue(x);
    check(rdma_fence(x->bench->ctx));
    return exchange_arrived(x, exchange_destination(x), serial);
}

bool exchange_by_peer_fence(void *state, uint64_t serial)
{
    const struct exchange *x = state;
    exchange_write(x, serial);
    exchange_queue(x);
    check(rdma_fence_peers(x->bench->ctx, &x->bench->peer, 1));
    return exchange_arrived(x, exchange_destination(x), serial);
}

/* The owner of the data knows what a get would ask for, and just sends it. */
bool exchange_by_messages(void *state, uint64_t serial)
{
    const struct exchange *x = state;
    const struct work work = x->work;
    const int peer = x->bench->peer;
    if (work.count == 0)
        return MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS;

    /* Receives go first, so that few messages arrive unexpected and are copied twice. */
    for (int i = 0; i < work.count; i++)
        MPI_Irecv(exchange_destination(x) + offset_of(work, i), work.size, MPI_BYTE, peer, 0,
                  MPI_COMM_WORLD, &x->requests[i]);
    exchange_write(x, serial);
    for (int i = 0; i < work.count; i++)
        MPI_Isend(source(x) + offset_of(work, i), work.size, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &x->requests[work.count + i]);
    wait_for_all(2 * work.count, x->requests);
    return exchange_arrived(x, exchange_destination(x), serial);
}

static void start_transfers(const struct exchange *x, size_t shift)
{
    const struct work work = x->work;
    const int peer = x->bench->peer;
    for (int i = 0; i < work.count; i++) {
        size_t at = offset_of(work, i);
        MPI_Aint disp = x->window.peer_disp + (MPI_Aint)(shift + at);
        if (work.get)
            MPI_Get(x->local + at, work.size, MPI_BYTE, peer, disp, work.size, MPI_BYTE,
                    x->window.win);
        else
            MPI_Put(x->local + at, work.size, MPI_BYTE, peer, disp, work.size, MPI_BYTE,
                    x->window.win);
    }
}

/* MPI may move data as soon as it is asked to. So a first fence waits until the peer has read the
 * previous step's data and written this one's, and a second completes the transfers. */
bool exchange_by_two_fences(void *state, uint64_t serial)
{
    const struct exchange *x = state;
    if (x->work.count == 0)
        return MPI_Win_fence(0, x->window.win) == MPI_SUCCESS;
    exchange_write(x, serial);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, x->window.win);
    start_transfers(x, 0);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, x->window.win);
    return exchange_arrived(x, exchange_destination(x), serial);
}

/* Saves the first fence at the price of a second destination: the peer fills one while we read the
 * other. */
bool exchange_by_one_fence(void *state, uint64_t serial)
{
    struct exchange *x = state;
    if (x->turn++ == 0)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, x->window.win);
    size_t shift = x->turn % 2 * x->span;
    exchange_write(x, serial);
    start_transfers(x, shift);
    MPI_Win_fence(0, x->window.win);
    return exchange_arrived(x, x->exposed + shift, serial);
}

/* Release and acquire put each side's accesses before the meeting ahead of the other's after it. */
static void meet(struct exchange *x)
{
    _Atomic uint64_t *mine = (void *)(x->exposed + x->span);
    _Atomic uint64_t *theirs = (void *)(x->window.peer_base + x->span);
    const uint64_t turn = ++x->turn;
    atomic_store_explicit(mine, turn, memory_order_release);
    for (long spins = 0; atomic_load_explicit(theirs, memory_order_acquire) < turn; spins++)
        if (spins > SPINS_BEFORE_YIELD)
            sched_yield();
}

bool exchange_by_bare_copy(void *state, uint64_t serial)
{
    struct exchange *x = state;
    const struct work work = x->work;
    exchange_write(x, serial);
    meet(x);
    if (work.count == 0)
        return true;
    const char *from = work.get ? x->window.peer_base : x->local;
    char *to = work.get ? x->local : x->window.peer_base;
    for (int i = 0; i < work.count; i++)
        memcpy(to + offset_of(work, i), from + offset_of(work, i), (size_t)work.size);
    meet(x);
    return exchange_arrived(x, exchange_destination(x), serial);
}
