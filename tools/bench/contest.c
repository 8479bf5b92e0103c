#include "contest.h"

#include "packed.h"

#include <stdlib.h>

const char *const way_names[WAYS] = {"malloc",  "rdma_alloc", "Isend",     "packed", "create",
                                     "create1", "allocate",   "allocate1", "bare"};

static bool (*const steps[WAYS])(void *state, uint64_t serial) = {
    [MALLOC] = exchange_by_librdma,      [ALLOC] = exchange_by_librdma,
    [ISEND] = exchange_by_messages,      [PACKED] = exchange_by_packing,
    [CREATE] = exchange_by_two_fences,   [CREATE_1F] = exchange_by_one_fence,
    [ALLOCATE] = exchange_by_two_fences, [ALLOCATE_1F] = exchange_by_one_fence,
    [BARE] = exchange_by_bare_copy,
};

static void move_into(struct exchange *x, struct window window, size_t local_offset)
{
    x->window = window;
    if (window_exists(&window)) {
        x->exposed = window.base;
        x->local = window.base + local_offset;
    }
}

/* One fence leaves an epoch open, which two fences close: no two ways can share a window. */
static void open_window(struct exchange *x, enum way way)
{
    if ((way == CREATE_1F || way == ALLOCATE_1F) && (x->work.count == 0 || x->work.get))
        return;
    if (way == CREATE || way == CREATE_1F)
        x->window = window_create(x->exposed, 2 * x->span);
    else if (way == ALLOCATE || way == ALLOCATE_1F)
        move_into(x, window_allocate(x->bench, 3 * x->span), 2 * x->span);
    else if (way == BARE)
        move_into(x, window_allocate_shared(x->bench, 2 * x->span + PAGE_BYTES),
                  x->span + PAGE_BYTES);
}

void contest(const struct bench *bench, struct work work, unsigned ways, double micros[WAYS])
{
    struct exchange plain = exchange_open(bench, work, FROM_MALLOC);
    plain.requests = allocate(2 * (size_t)work.count * sizeof(MPI_Request));
    if (work.count > 1)
        packed_open(&plain);
    struct exchange x[WAYS];
    struct variant variants[WAYS];
    for (enum way way = 0; way < WAYS; way++) {
        bool runs = ways & 1U << way && (way != PACKED || work.count > 1);
        x[way] = way == ALLOC ? exchange_open(bench, work, FROM_RDMA_ALLOC) : plain;
        if (runs && way >= CREATE) {
            open_window(&x[way], way);
            runs = window_exists(&x[way].window);
        }
        variants[way] = (struct variant){way_names[way], runs ? steps[way] : NULL, &x[way]};
    }
    time_exchanges(bench, variants, WAYS, micros);

    for (enum way way = BARE; way >= CREATE; way--)
        window_free(&x[way].window);
    exchange_close(&x[ALLOC]);
    packed_close(&plain);
    exchange_close(&plain);
    free(plain.requests);
}
