/* What a thread does for its other work while it waits. It advances its open split fences in all
 * contexts, answers rounds in the contexts that the process has left, and takes part in the search
 * for deadlocks. Exchanges need only MPI's progress, as they post all their messages when they
 * begin. */
#ifndef RDMAI_RUNTIME_PROGRESS_H
#define RDMAI_RUNTIME_PROGRESS_H

#include "job/wait.h"

/* The wait_hook_t of every context. */
rdma_status_t rdmai_progress(struct job *job, struct wait *wait, bool *progress);

#endif
