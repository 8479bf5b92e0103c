/* Error messages, and what happens to them by default. */
#ifndef RDMAI_JOB_REPORT_H
#define RDMAI_JOB_REPORT_H

#include "job/job.h"

#define MESSAGE_MAX (CAUSE_MAX + 100)

/* Writes "rdma[pid]: call: " and then the preamble and the cause, as one line without its newline.
 * `pid` is -1 if unknown. Returns the position of the preamble. */
size_t rdmai_compose(char message[MESSAGE_MAX], int pid, const char *call, const char *preamble,
                     const char *cause);

/* Does what a value of RDMA_ON_ERROR asks for. */
void rdmai_handle_by_default(int choice, const char *message);

/* Both of those, for a message that nobody keeps. */
void rdmai_print(int choice, int pid, const char *call, const char *preamble, const char *cause);

/* Prints a line that is no error, unless RDMA_ON_ERROR is silent. */
void rdmai_advise(const struct job *job, const char *call, const char *preamble, const char *cause);

/* Reports an error that has no context, and keeps its message for the thread. Returns `status`. */
rdma_status_t rdmai_report_alone(int pid, const char *call, rdma_status_t status,
                                 const char *cause) COLD;

/* The same through `handler`, unless that is NULL. */
rdma_status_t rdmai_report_to(rdma_error_handler_t handler, void *data, int pid, const char *call,
                              rdma_status_t status, const char *cause) COLD;

/* Only keeps such a message. */
void rdmai_keep_alone(int pid, const char *call, const char *cause);

/* The last such message of this thread, and the cause in it. */
const char *rdmai_message_alone(void);
const char *rdmai_cause_alone(void);

/* Remembers the time of an error that another process's failure can cause. If this process then
 * exits with a failure, it leaves the other one time to end the job with its own message. */
void rdmai_note_error(rdma_status_t status);
extern _Atomic double rdmai_noted_error_time; /* by rdmai_seconds; 0 if there was none */

#endif
