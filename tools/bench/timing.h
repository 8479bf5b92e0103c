/* Times variants against each other. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "bench.h"

#include <math.h>

struct variant {
    const char *name;
    /* Runs one step, and says whether the data that it received was right. The serial number is the
     * same on all processes and never comes again. NULL if the variant cannot run here. */
    bool (*step)(void *state, uint64_t serial);
    void *state;
};

/* Runs the variants in turns for a row's time, and gives each one's median microseconds a step,
 * or NAN if it cannot run. Turns matter because a machine's speed drifts, above all as processes
 * move between cores that share a cache and cores that do not. Collective. Dies on wrong data. */
void time_variants(const struct bench *bench, const struct variant *variants, int count,
                   double *micros);

/* A step may leave what it does between these two calls out of its time. */
void stop_clock(void);
void restart_clock(void);

/* Runs one untimed step of each variant. Collective. Dies on wrong data. */
void verify_variants(const struct bench *bench, const struct variant *variants, int count);

/* Sorts the values. */
double median(double *values, int count);

/* Returns the lesser of two times. If one is NAN, it returns the other. */
static inline double faster(double a, double b)
{
    return a < b || isnan(b) ? a : b;
}

static inline double fastest(const double *times, int count)
{
    double best = NAN;
    for (int i = 0; i < count; i++)
        best = faster(best, times[i]);
    return best;
}

#endif
