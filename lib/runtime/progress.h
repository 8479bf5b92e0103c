/* What a thread does for its other work while it waits: it advances the split fences that it has
 * open in any context, answers in those that the process has left, and takes part in the search for
 * deadlocks. Exchanges need only MPI's progress, as their messages are all posted when they begin.
 */
#ifndef RDMAI_RUNTIME_PROGRESS_H
#define RDMAI_RUNTIME_PROGRESS_H

#include "util/common.h"

#include <stdatomic.h>

/* In the whole process. Only a hint: it spares waits a look at the list. */
extern atomic_int rdmai_open_fences;

static inline void progress_count_fence(bool opened)
{
    atomic_fetch_add_explicit(&rdmai_open_fences, opened ? 1 : -1, memory_order_relaxed);
}

/* Local, as the last step of opening a context. */
rdma_status_t rdmai_progress_open(rdma_t *ctx);

/* Collective, before the context's communicator is freed. */
rdma_status_t rdmai_progress_close(rdma_t *ctx);

/* Local, after a final error. */
void rdmai_progress_abandon(rdma_t *ctx);

#endif
