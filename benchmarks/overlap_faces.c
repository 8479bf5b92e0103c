/* Two tables on a face that two processes swap: the largest with which one finishes while the other
 * computes, and the time of a step. */
#include "overlap.h"
#include "tables.h"

#include <rdma_halo.h>
#include <stdlib.h>
#include <time.h>

/* The pieces are within the eager limits of Open MPI over TCP, of UCX over TCP, and of Open MPI on
 * a node. */
enum { LIBRARY, TYPED, WHOLE, LONG_PIECES, MEDIUM_PIECES, SHORT_PIECES, WAYS };
static const size_t pieces[WAYS] = {0, 0, SIZE_MAX, 65408, 19328, 3968};
#define WAY_NAMES "librdma", "MPI type", "whole", "64 KiB", "19 KiB", "4 KiB"

/* One way to swap a face. */
struct swap {
    const struct face *face;
    rdma_halo_t *halo; /* or else: */
    struct mpi_swap *mpi;
    long during, after; /* the rounds that a step computes before its end, and after it */
};

static struct face open_face(const struct bench *bench, size_t size)
{
    return (struct face){bench, size / ROW_BYTES, allocate(2 * size)};
}

static struct swap open_swap(const struct face *face, int way)
{
    const rdma_grid_t grid = {.ndims = 2, .procs = {1, 2}, .periodic = {0, 1}};
    const rdma_field_t field = {
        .elem_size = 8, .interior = {face->rows, ROW_BYTES / 8}, .lo = {0, ROW_BYTES / 8}};
    struct swap swap = {.face = face};
    if (way == LIBRARY)
        check(rdma_halo_create(face->bench->ctx, &grid, 1, &field, RDMA_HALO_STAR, &swap.halo));
    else
        swap.mpi = mpi_swap_open(face, pieces[way]);
    return swap;
}

static void close_swap(const struct swap *swap)
{
    if (swap->halo)
        check(rdma_halo_destroy(swap->halo));
    else
        mpi_swap_close(swap->mpi);
}

static void begin(const struct swap *swap, uint64_t serial)
{
    const struct face *face = swap->face;
    for (size_t row = 0; row < face->rows; row++) {
        for (size_t word = 0; word < ROW_BYTES / 8; word += LINE_BYTES / 8)
            face->array[row].cells[word] = stamp(serial, face->bench->pid, row * ROW_BYTES + word);
    }
    if (swap->halo)
        check(rdma_halo_begin(swap->halo, (void *[]){face->array}));
    else
        mpi_swap_begin(swap->mpi);
}

/* Gives whether the right bytes have come. */
static bool end(const struct swap *swap, uint64_t serial)
{
    const struct face *face = swap->face;
    uint64_t wrong = 0;
    if (swap->halo)
        check(rdma_halo_end(swap->halo));
    else
        mpi_swap_end(swap->mpi);
    for (size_t row = 0; row < face->rows; row++) {
        for (size_t word = 0; word < ROW_BYTES / 8; word += LINE_BYTES / 8)
            wrong |= face->array[row].ghosts[word] ^
                     stamp(serial, face->bench->peer, row * ROW_BYTES + word);
    }
    return wrong == 0;
}

static bool step(void *state, uint64_t serial)
{
    const struct swap *swap = state;
    begin(swap, serial);
    compute(swap->during);
    const bool right = end(swap, serial);
    compute(swap->after);
    return right;
}

/* ---- The largest face ---- */

enum { CALLER, NEIGHBOUR };
enum { SIZES = 61, WARM_STEPS = 8, TRIALS = 3 };

static const struct order {
    const char *name;
    int second; /* the pid that begins after the other */
} orders[] = {{"neighbour late", NEIGHBOUR}, {"neighbour early", CALLER}};

/* From 512 bytes to 16 MiB, with four sizes from each power of two to the next. */
static size_t size_at(int index)
{
    return (size_t)(4 + index % 4) * ROW_BYTES << index / 4;
}

static void sleep_for(double seconds)
{
    const long nanoseconds = lround(seconds * 1e9);
    nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
}

static void check_data(bool right)
{
    if (!right)
        die("the face", "wrong data arrived");
}

/* The second process begins after `pause`, and the caller then sleeps until 3 pauses have passed. A
 * caller that is first must not wait for its neighbour in begin. */
static bool overlaps_once(const struct swap *swap, int second, double pause, uint64_t serial)
{
    const struct bench *bench = swap->face->bench;
    MPI_Barrier(bench->comm);
    const double start = MPI_Wtime();
    if (bench->pid == second)
        sleep_for(pause);
    begin(swap, serial);
    const double begun = MPI_Wtime() - start;
    if (bench->pid == CALLER)
        sleep_for(fmax(0, 3 * pause - begun));
    check_data(end(swap, serial));
    int in_time = bench->pid == CALLER ? begun < (second == CALLER ? 2 : 1) * pause
                                       : MPI_Wtime() - start < 2.75 * pause;
    MPI_Allreduce(MPI_IN_PLACE, &in_time, 1, MPI_INT, MPI_MIN, bench->comm);
    return in_time;
}

/* The first steps let TCP's buffers grow, and show how long a swap takes. */
static bool overlaps(const struct bench *bench, int way, size_t size, int second)
{
    const struct face face = open_face(bench, size);
    struct swap swap = open_swap(&face, way);
    uint64_t serial = 0;
    double seconds = -MPI_Wtime();
    while (serial < WARM_STEPS)
        check_data(step(&swap, ++serial));
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, bench->comm);
    const double pause = bench->row_seconds / 1000 + 2 * seconds / WARM_STEPS;
    int successes = 0;
    for (int trial = 0; trial < TRIALS; trial++)
        successes += overlaps_once(&swap, second, pause, ++serial);
    close_swap(&swap);
    free(face.array);
    return 2 * successes > TRIALS;
}

static void find_largest(const struct bench *bench, const void *row, double *figures)
{
    const struct order *order = row;
    for (int way = 0; way < WAYS; way++) {
        int good = -1;
        for (int bad = way == LIBRARY || !bench->no_baselines ? SIZES : 0; bad - good > 1;) {
            const int middle = (good + bad) / 2;
            *(overlaps(bench, way, size_at(middle), order->second) ? &good : &bad) = middle;
        }
        figures[way] = good < 0 ? NAN : (double)size_at(good) / KIB;
    }
}

static const char *const largest_columns[] = {WAY_NAMES};

const struct table overlap_max_table = {
    .name = "overlap-max",
    .summary = "the largest face with which a neighbour finishes while the caller computes",
    .caption =
        "KiB of the largest face, from 0.5 to 16384, with which a neighbour gets through its\n"
        "exchange while the caller sleeps between begin and end. The neighbour begins after the\n"
        "caller has left begin, or before the caller enters it. MPI posts its receives first,\n"
        "and sends the face as a derived type, or packed: whole or in pieces of the given size.",
    .nprocs = 2,
    .seconds = 8,
    COLUMNS(largest_columns),
    .unit = "KiB",
    ROWS(orders),
    .measure = find_largest,
};

/* ---- The time of a step ---- */

static const struct load {
    const char *name;
    int size;
    bool staggered;
} loads[] = {
    {"alike 64 KiB", 64 * KIB, false},
    {"alike 256 KiB", 256 * KIB, false},
    {"alike 1 MiB", MIB, false},
    {"alike 2 MiB", 2 * MIB, false},
    {"alike 16 MiB", 16 * MIB, false},
    {"staggered 64 KiB", 64 * KIB, true},
    {"staggered 256 KiB", 256 * KIB, true},
    {"staggered 1 MiB", MIB, true},
    {"staggered 2 MiB", 2 * MIB, true},
    {"staggered 16 MiB", 16 * MIB, true},
};

/* Without the barrier, a process that has waited would make up for it in the next step. */
static bool staggered_step(void *state, uint64_t serial)
{
    const struct swap *swap = state;
    const bool right = step(state, serial);
    MPI_Barrier(swap->face->bench->comm);
    return right;
}

static const char *const step_columns[] = {WAY_NAMES, "librdma/MPI"};

static void time_steps(const struct bench *bench, const void *row, double *figures)
{
    const struct load *load = row;
    const struct face face = open_face(bench, (size_t)load->size);
    struct swap swaps[WAYS];
    struct variant variants[WAYS];
    for (int way = 0; way < WAYS; way++) {
        swaps[way] = open_swap(&face, way);
        *(load->staggered && bench->pid == NEIGHBOUR ? &swaps[way].after : &swaps[way].during) =
            load->size;
        variants[way] = (struct variant){step_columns[way], load->staggered ? staggered_step : step,
                                         &swaps[way]};
    }
    time_variants(bench, variants, WAYS, figures);
    figures[WAYS] = figures[LIBRARY] / fastest(figures + TYPED, WAYS - TYPED);
    for (int way = 0; way < WAYS; way++)
        close_swap(&swaps[way]);
    free(face.array);
}

const struct table overlap_step_table = {
    .name = "overlap-step",
    .summary = "a step of begin, computation and end, beside MPI",
    .caption =
        "Microseconds a step that swaps a face and makes one multiplication for each of its "
        "bytes.\n"
        "  alike       both processes compute between begin and end\n"
        "  staggered   one does, and the other computes after its end; then both meet in a "
        "barrier\n"
        "MPI posts its receives first, and sends the face as a derived type, or packed: whole or\n"
        "in pieces of the given size. The ratio is to its fastest way.",
    .nprocs = 2,
    .seconds = 10,
    COLUMNS(step_columns),
    .ratios = 1,
    .baselines = WAYS - TYPED,
    ROWS(loads),
    .measure = time_steps,
};
