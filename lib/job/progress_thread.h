/* The process's one progress thread, under RDMA_PROGRESS=thread.
 *
 * A call that leaves a split fence or an exchange open lends its context to the thread
 * (job/threads.h). The thread enters a lent context only between the owner's calls, so no code of a
 * context ever runs on two threads at once. It sleeps while none is lent. */
#ifndef RDMAI_JOB_PROGRESS_THREAD_H
#define RDMAI_JOB_PROGRESS_THREAD_H

#include "job/threads.h"

/* Advances each lent context once, without waiting, and counts those that it could enter. Gives
 * whether anything happened. */
typedef bool (*progress_pass_t)(size_t *entered);

/* Collective. Sets `job->has_progress_thread` if the setting asks for it and MPI allows it. The
 * thread runs from the first such job's opening to the last one's closing. */
rdma_status_t rdmai_progress_thread_open(struct job *job, progress_pass_t pass);
void rdmai_progress_thread_close(struct job *job);

bool rdmai_is_progress_thread(void);

/* In a call on the context: from the end of this call, the thread advances it. */
void rdmai_progress_thread_lend(struct thread_guard *guard);

/* Undoes that. The caller is in a call or a visit, or has borrowed the context. */
void rdmai_progress_thread_return(struct thread_guard *guard);

#endif
