#include "timing.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

enum { MIN_ROUNDS = 3, PLANNED_ROUNDS = 41, MAX_ROUNDS = 255 };

struct record {
    long steps; /* in a batch; 0 if the variant is not timed */
    double seconds[MAX_ROUNDS];
};

static uint64_t serial;
static double stopped; /* the seconds of this batch for which the clock has stood still */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void stop_clock(void)
{
    stopped -= now();
}

void restart_clock(void)
{
    stopped += now();
}

/* This yields, because spinning would take the core from a process that is still being timed. */
static double slowest(MPI_Comm comm, double seconds)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, comm, &request);
    for (int done = 0; !done; sched_yield())
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return seconds;
}

static void run_steps(const struct variant *variant, long steps)
{
    for (long i = 0; i < steps; i++)
        if (!variant->step(variant->state, ++serial))
            die(variant->name, "wrong data arrived");
}

/* The untimed step lines the processes up, and refills the caches after the previous variant. */
static double time_batch(MPI_Comm comm, const struct variant *variant, long steps)
{
    run_steps(variant, 1);
    stopped = 0;
    double start = now();
    run_steps(variant, steps);
    return slowest(comm, now() - start - stopped);
}

static long calibrate(MPI_Comm comm, const struct variant *variant, double batch_seconds)
{
    for (long steps = 1;; steps *= 4) {
        double seconds = time_batch(comm, variant, steps);
        /* One interruption must not pass for a long batch. */
        if (seconds >= batch_seconds / 4)
            seconds = faster(seconds, time_batch(comm, variant, steps));
        if (seconds >= batch_seconds / 4) {
            long fitting = (long)((double)steps * batch_seconds / seconds);
            return fitting > 1 ? fitting : 1;
        }
    }
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool next_round(const struct bench *bench, int rounds, double start)
{
    const bool wanted =
        rounds < MIN_ROUNDS ||
        (rounds < MAX_ROUNDS && slowest(bench->comm, now() - start) < bench->row_seconds);
    return bench->program->next_round ? bench->program->next_round(wanted) : wanted;
}

void time_variants(const struct bench *bench, const struct variant *variants, int count,
                   double *micros)
{
    const int timed = count - (bench->no_baselines ? bench->table->baselines : 0);
    const double batch_seconds = bench->row_seconds / PLANNED_ROUNDS / timed;
    struct record *records = allocate((size_t)count * sizeof *records);
    for (int i = 0; i < timed; i++)
        if (variants[i].step)
            records[i].steps = calibrate(bench->comm, &variants[i], batch_seconds);

    int rounds = 0;
    for (double start = 0; next_round(bench, rounds, start); rounds++) {
        start = rounds ? start : now();
        for (int turn = 0; turn < timed; turn++) {
            /* Every other round goes backwards, so that no variant always follows the same one. */
            int i = rounds % 2 ? timed - 1 - turn : turn;
            if (records[i].steps)
                records[i].seconds[rounds] =
                    time_batch(bench->comm, &variants[i], records[i].steps);
        }
    }

    for (int i = 0; i < count; i++) {
        const double batch = median(records[i].seconds, rounds);
        micros[i] = records[i].steps ? 1e6 * batch / (double)records[i].steps : NAN;
    }
    free(records);
}

void verify_variants(const struct bench *bench, const struct variant *variants, int count)
{
    for (int i = 0; i < count; i++) {
        if (variants[i].step)
            run_steps(&variants[i], 1);
        /* Variants share buffers, so none may start while a process still reads for another. */
        MPI_Barrier(bench->comm);
    }
}
