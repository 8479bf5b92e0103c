/* The terms on which every way to sum is tried.
 *
 * The reference is a sum that took its terms one call at a time. oracle.c compares all its bits
 * with MPFR's, and the other tests compare theirs with the reference. */
#ifndef TESTS_EXACT_CASES_H
#define TESTS_EXACT_CASES_H

#include "support/harness.h"

#define CASE_TERMS_MAX 5000
#define ROUNDS ((uint64_t)80) /* of random cases, on the host */

struct sum_case {
    char name[80];
    size_t count;
    const double *x, *y; /* `y` is NULL unless it is a dot product */
    rdma_exact_t reference;
};

/* Calls `check` with `rounds` random cases of each kind, and with those whose value is known. */
void each_case(uint64_t rounds, void (*check)(const struct sum_case *));

/* rdma_exact_dot, or rdma_exact_add if `b` is NULL. */
rdma_status_t add_terms(rdma_exact_t *sum, const double *a, const double *b, size_t count);

/* Whether the sums are equal before rounding. */
bool are_equal(const rdma_exact_t *a, const rdma_exact_t *b);

void expect_reference(const struct sum_case *sample, const rdma_exact_t *sum, const char *how);

/* Calls `work` in each of several unusual floating-point states: other ways to round, subnormals as
 * zero, and traps. It must leave the state as it was. */
void in_each_float_state(void (*work)(const void *), const void *argument);

static inline uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#endif
