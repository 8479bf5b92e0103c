/* Finds the faster of two methods that give the same result, by timing both on the caller's own
 * steps. The answer can change, as when processes move to other cores, so the tuner never stops.
 *
 * Once in each period it tries the method that it does not prefer, and compares that trial with the
 * steps before and after it. With a `settling` of 3, it times the steps in capitals:
 *
 *     usual USUAL trial trial TRIAL usual usual USUAL usual ...
 *
 * The methods are called false and true. The caller reads the clock. */
#ifndef RDMAI_UTIL_TUNER_H
#define RDMAI_UTIL_TUNER_H

#include "util/common.h"

struct tuner_rules {
    unsigned period;   /* in steps; a power of two, above twice `settling` */
    unsigned settling; /* a method is timed in its step of this number after a change */
    double margin[2];  /* how many times as fast each method must be to replace the other */
};

/* All zeros prefers the method false. */
struct tuner {
    bool preferred;
    unsigned steps; /* that have ended */
    int64_t started;
    size_t work; /* of this step, if the caller adds to it; steps of unlike work are not compared */
    struct tuner_sample {
        size_t work;
        int64_t nanoseconds;
    } samples[3]; /* before the trial, in it, and after it */
};

/* The method for the step in progress if `ahead` is 0, or for the next if it is 1. */
bool rdmai_tuner_method(const struct tuner *tuner, const struct tuner_rules *rules, unsigned ahead);

/* These two go around each step, with the time in nanoseconds. */
static inline void tuner_start(struct tuner *tuner, int64_t now)
{
    tuner->started = now;
    tuner->work = 0;
}

void rdmai_tuner_stop(struct tuner *tuner, const struct tuner_rules *rules, int64_t now);

#endif
