/* The ways to add terms to a sum. Each takes x[i] if `y` is NULL, and else x[i] * y[i].
 *
 * They expect the default floating-point state: rounding to nearest, subnormals, and no traps. */
#ifndef RDMAI_EXACT_TERMS_H
#define RDMAI_EXACT_TERMS_H

#include "device/device.h"

struct exact_sum;

/* The host's loops, as compiled for one instruction set. All give the same sum. */
struct exact_loops {
    const char *name;
    void (*add)(struct exact_sum *sum, const double *x, const double *y, size_t count);
};

/* Those that this processor runs, the fastest first. The list ends with a NULL name. */
const struct exact_loops *rdmai_exact_loops(void);

void rdmai_exact_add_host(struct exact_sum *sum, const double *x, const double *y, size_t count);

/* Up to this count, rdmai_exact_add_host does no floating-point arithmetic but the products. */
#define FEW_TERMS 7

/* An array, and where it lies. */
struct exact_array {
    const double *terms;
    int device; /* -1 for host memory */
};

/* At least one array is on a device. A failure leaves `sum` as it was. */
rdma_status_t rdmai_exact_add_device(struct job *job, rdma_exact_t *sum, struct exact_array x,
                                     struct exact_array y, size_t count);

#endif
