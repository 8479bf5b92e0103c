/* The memory that this process uses. */
#ifndef BENCH_USAGE_H
#define BENCH_USAGE_H

#include "bench.h"

/* In bytes. `peak` is the most that has been resident since forget_peak. */
struct usage {
    double mapped, resident, peak;
};

struct usage usage_now(void);
void forget_peak(void);

/* Turns off huge pages, which would blur the counts, and has malloc return large blocks at once. */
void prepare_for_counting(void);

#endif
