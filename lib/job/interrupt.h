/* Ending a long wait because the thread's hook asks for it, or another process's hook has. */
#ifndef RDMAI_JOB_INTERRUPT_H
#define RDMAI_JOB_INTERRUPT_H

#include "job/wait.h"

/* The tag of the empty message that an interrupted process sends to the others. */
#define TAG_INTERRUPTED 0

/* RDMA_ERR_INTERRUPTED if that message has come. A caller that is `blocked`, and not only testing,
 * also asks the thread's hook. If the hook ends the wait, this tells the other processes and
 * arranges that MPI_Finalize ends the job. */
rdma_status_t rdmai_interrupt_check(struct job *job, const struct wait *wait, bool blocked);

#endif
