/* Moves data in each way that the library has, and checks what arrives. */
#ifndef INFO_SELFTEST_H
#define INFO_SELFTEST_H

#include <rdma.h>
#include <stdbool.h>

/* All functions are collective. They end the job if a call fails, because the other processes may
 * then be anywhere. */

/* Registers the trials' memory and makes one large put, at which the library times MPI's windows
 * and chooses its transport between nodes. */
void prepare_selftest(rdma_t *ctx);

/* Prints a row for each trial, and returns whether all passed on all processes. */
bool run_selftest(rdma_t *ctx, bool on_devices);

/* The same, but each row says which way a put or an exchange went to a peer. */
bool probe_paths(rdma_t *ctx, bool on_devices);

#endif
