/* What a thread does for its other work while it waits: it advances the split fences that it has
 * open in any context, answers in those that the process has left, and takes part in the search for
 * deadlocks. Exchanges need only MPI's progress, as their messages are all posted when they begin.
 */
#ifndef RDMAI_RUNTIME_PROGRESS_H
#define RDMAI_RUNTIME_PROGRESS_H

#include "util/common.h"

#include <stdatomic.h>

/* Local, as the last step of opening a context. */
rdma_status_t rdmai_progress_open(rdma_t *ctx);

/* Collective, before the context's communicator is freed. */
rdma_status_t rdmai_progress_close(rdma_t *ctx);

#endif
