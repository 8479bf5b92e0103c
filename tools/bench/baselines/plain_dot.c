#include "plain_dot.h"

/* Automake lets the user's CFLAGS overrule any -O3 of ours. Clang has no such pragma, and unrolls
 * this loop at -O2 already. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O3")
#endif

double plain_dot(const double *x, const double *y, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += x[i] * y[i];
    return sum;
}
