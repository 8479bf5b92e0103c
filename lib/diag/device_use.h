/* What the whole process has done with devices. Exact sums have no context, so no context keeps
 * this. Any thread may call these. */
#ifndef RDMAI_DIAG_DEVICE_USE_H
#define RDMAI_DIAG_DEVICE_USE_H

#include "job/job.h"

/* What did not work, so that a slower way was taken. */
enum fallback {
    FALLBACK_EXPORT,
    FALLBACK_IMPORT,
    FALLBACK_EVENTS,
    FALLBACK_KERNELS,
    FALLBACK_COUNT
};

/* Prints one line, the first time for each kind. */
void rdmai_fall_back(const struct job *job, enum fallback kind, const char *cause) COLD;

/* The cause of that first time, or "". */
const char *rdmai_fallback_cause(enum fallback kind);

void rdmai_count_launch(void);
int64_t rdmai_launches(void);

#endif
