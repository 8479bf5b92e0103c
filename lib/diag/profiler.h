/* Ranges on the timeline of a GPU profiler. The build picks nvtx.c or nvtx_absent.c. */
#ifndef RDMAI_DIAG_PROFILER_H
#define RDMAI_DIAG_PROFILER_H

#include <stdbool.h>

extern const bool rdmai_has_nvtx;

bool rdmai_profiler_attached(void);
void rdmai_profiler_name_thread(int rank);
void rdmai_profiler_push(int rank, const char *call);
void rdmai_profiler_pop(void);

#endif
