/* The table of supersteps: librdma's puts and gets beside MPI's own ways. */
#include "transfers.h"

enum { MALLOC, ALLOC, ISEND, PACKED, CREATE, CREATE_1F, ALLOCATE, ALLOCATE_1F, VARIANTS };
enum { MALLOC_TO_MPI = VARIANTS, ALLOC_TO_MPI };

static const char *const columns[] = {"malloc",     "rdma_alloc", "Isend",    "packed",
                                      "create",     "create1",    "allocate", "allocate1",
                                      "malloc/MPI", "alloc/MPI"};

/* One fence leaves an epoch open and two fences close it, so no two variants can share a window. */
static struct variant open_window(struct transfers *x, int column)
{
    const bool one_fence = column == CREATE_1F || column == ALLOCATE_1F;
    if (one_fence && (x->work.count == 0 || x->work.get))
        return (struct variant){columns[column], NULL, x};
    transfers_open_window(x, column >= ALLOCATE ? MPI_Win_allocate : NULL);
    if (!window_exists(&x->window))
        return (struct variant){columns[column], NULL, x};
    return (struct variant){columns[column], one_fence ? step_by_one_fence : step_by_two_fences, x};
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    const struct work *work = row;
    struct transfers x[VARIANTS] = {[MALLOC] = transfers_open(bench, *work, FROM_MALLOC)};
    x[ALLOC] = transfers_open(bench, *work, FROM_RDMA_ALLOC);
    messages_open(&x[MALLOC]);
    for (int i = ISEND; i < VARIANTS; i++)
        x[i] = x[MALLOC];
    struct variant variants[VARIANTS] = {
        {columns[MALLOC], step_by_librdma, &x[MALLOC]},
        {columns[ALLOC], step_by_librdma, &x[ALLOC]},
        {columns[ISEND], step_by_messages, &x[ISEND]},
        {columns[PACKED], work->count > 1 ? step_by_packing : NULL, &x[PACKED]},
    };
    for (int i = CREATE; i < VARIANTS; i++)
        variants[i] = open_window(&x[i], i);
    time_transfers(bench, variants, VARIANTS, t);

    for (int i = VARIANTS - 1; i >= CREATE; i--)
        window_free(&x[i].window);
    messages_close(&x[MALLOC]);
    transfers_close(&x[ALLOC]);
    transfers_close(&x[MALLOC]);

    const double on_malloc = faster(faster(t[ISEND], t[PACKED]), faster(t[CREATE], t[CREATE_1F]));
    t[MALLOC_TO_MPI] = t[MALLOC] / on_malloc;
    t[ALLOC_TO_MPI] = t[ALLOC] / faster(on_malloc, faster(t[ALLOCATE], t[ALLOCATE_1F]));
}

const struct table supersteps_table = {
    .name = "supersteps",
    .summary = "puts, gets and fences beside MPI",
    .caption =
        "Microseconds a superstep, both ways at once, writing and reading the data.\n"
        "  malloc, rdma_alloc   librdma, on each kind of memory\n"
        "  Isend                MPI_Isend for each transfer; MPI_Barrier when empty\n"
        "  packed               offsets and values in one message; gets ask, and are answered\n"
        "  create, allocate     MPI_Win_create or MPI_Win_allocate, between two fences\n"
        "  create1, allocate1   the same with one fence, putting to two buffers in turn\n"
        "In the ratios, lower is better. MPI is the fastest of Isend, packed, create and create1,\n"
        "and for rdma_alloc memory also of allocate and allocate1.",
    .nprocs = 2,
    .seconds = 15,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = VARIANTS - ISEND,
    ROWS(works),
    .measure = measure,
};
