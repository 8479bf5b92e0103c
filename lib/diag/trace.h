/* The process's trace file, in Chrome's JSON format. Each context is a track in it.
 *
 * The file is valid JSON after every write, so a job that is killed leaves a trace that opens. Any
 * thread may call these. Times are those of rdmai_nanoseconds. */
#ifndef RDMAI_DIAG_TRACE_H
#define RDMAI_DIAG_TRACE_H

#include "job/job.h"

/* Gives a track, above 0, and opens the file of RDMA_TRACE unless another context has one open. */
rdma_status_t rdmai_trace_join(struct job *job, int rank, int *track);
void rdmai_trace_leave(void);

/* `name` needs no escaping, and `members` is the inside of a JSON object. */
void rdmai_trace_span(int track, const char *name, int64_t start, int64_t end, const char *members);

/* A point in time with any text of fewer than MESSAGE_MAX bytes. `urgent` writes it out now. */
void rdmai_trace_mark(int track, const char *name, const char *text, bool urgent);

/* The file that a pattern names for a rank. Gives NULL, or what is wrong with the pattern. */
const char *rdmai_trace_path(char path[SETTING_PATH_MAX], const char *pattern, int rank);

#endif
