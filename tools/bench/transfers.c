#include "transfers.h"

#include <stdlib.h>
#include <string.h>

const struct work works[] = {
    {"empty", 0, 0, false},           {"put 1 x 8", 1, 8, false},
    {"put 1 x 1 KiB", 1, KIB, false}, {"put 1 x 64 KiB", 1, 64 * KIB, false},
    {"put 1 x 1 MiB", 1, MIB, false}, {"put 1 x 16 MiB", 1, 16 * MIB, false},
    {"put 4096 x 8", 4096, 8, false}, {"put 256 x 512", 256, 512, false},
    {"get 4096 x 8", 4096, 8, true},  {"get 1 x 1 MiB", 1, MIB, true},
};

struct transfers transfers_open(const struct bench *bench, struct work work, enum memory memory)
{
    const size_t span =
        whole_pages(work.count ? offset_of(work, work.count - 1) + (size_t)work.size : 0);
    struct transfers x = {.bench = bench,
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

void transfers_close(const struct transfers *x)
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
        ((struct transfers *)variants[i].state)->grain = grain;
}

void time_transfers(const struct bench *bench, const struct variant *variants, int count,
                    double *micros)
{
    set_grain(variants, count, sizeof(uint64_t));
    verify_variants(bench, variants, count);
    set_grain(variants, count, LINE_BYTES);
    time_variants(bench, variants, count, micros);
}

/* This function and the next are never inlined, so that all variants run the very same
 * instructions. */
__attribute__((noinline)) void transfers_write(const struct transfers *x, uint64_t serial)
{
    const struct work work = x->work;
    const size_t grain = x->grain;
    const int sender = x->bench->pid;
    char *buffer = transfers_source(x);
    for (int i = 0; i < work.count; i++) {
        size_t start = offset_of(work, i);
        for (size_t at = start; at < start + (size_t)work.size; at += grain) {
            uint64_t word = stamp(serial, sender, at);
            memcpy(buffer + at, &word, sizeof word);
        }
    }
}

__attribute__((noinline)) bool transfers_arrived(const struct transfers *x, const char *buffer,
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

void transfers_queue(const struct transfers *x)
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

bool step_by_librdma(void *state, uint64_t serial)
{
    const struct transfers *x = state;
    transfers_write(x, serial);
    transfers_queue(x);
    check(rdma_fence(x->bench->ctx));
    return transfers_arrived(x, transfers_destination(x), serial);
}
