/* Ending a long wait because the thread's hook asks for it, or another process's hook has. */
#ifndef RDMAI_JOB_INTERRUPT_H
#define RDMAI_JOB_INTERRUPT_H

#include "job/job.h"

/* In seconds: how long a wait lasts before it makes these checks, and the time between them. */
#define INTERRUPT_PERIOD 0.1

/* The tag of the empty message that an interrupted process sends to the others. */
#define TAG_INTERRUPTED 0

/* RDMA_ERR_INTERRUPTED if another process of the job has sent word that it was interrupted. */
rdma_status_t rdmai_interrupt_listen(struct job *job);

/* Calls the thread's hook. If that ends the wait, this tells the other processes, arranges that
 * MPI_Finalize ends the job, and returns RDMA_ERR_INTERRUPTED. */
rdma_status_t rdmai_interrupt_ask(struct job *job);

#endif
