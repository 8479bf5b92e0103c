/* Moves data in each way that the library has, and checks what arrives. */
#ifndef INFO_SELFTEST_H
#define INFO_SELFTEST_H

#include <rdma.h>
#include <stdbool.h>

/* Collective. Prints a row for each trial, and is true if all passed on all processes. Ends the job
 * if a call fails, as the others may then be anywhere. */
bool run_selftest(rdma_t *ctx, bool on_devices);

#endif
