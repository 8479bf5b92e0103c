/* The dot product that an exact one is compared with. */
#ifndef BENCH_BASELINES_PLAIN_DOT_H
#define BENCH_BASELINES_PLAIN_DOT_H

#include <stddef.h>

double plain_dot(const double *x, const double *y, size_t count);

#endif
