/* The work that goes on beside a call, or between calls.
 *
 * A thread that waits advances its open split fences in all contexts, answers rounds in the
 * contexts that the process has left, and takes part in the search for deadlocks. An exchange needs
 * only MPI's progress, as it posts all its messages when it begins. With a progress thread it may
 * leave some for later, so waits in its context advance it too. */
#ifndef RDMAI_RUNTIME_PROGRESS_H
#define RDMAI_RUNTIME_PROGRESS_H

#include "job/wait.h"

/* The wait_hook_t of every context. */
rdma_status_t rdmai_progress(struct job *job, struct wait *wait, bool *progress);

/* The progress_pass_t (job/progress_thread.h). */
bool rdmai_progress_pass(size_t *entered);

#endif
