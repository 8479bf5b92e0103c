/* Sets of pids in messages. */
#ifndef RDMAI_UTIL_PIDS_H
#define RDMAI_UTIL_PIDS_H

#include "util/common.h"

typedef bool (*pid_test_t)(void *data, int pid);

struct pid_list {
    int count;
    char text[128]; /* "pid 3", "pids 1, 4-6", or the first few "and 90 more" */
};

/* Lists the pids below `nprocs` that pass `test`. */
struct pid_list rdmai_list_pids(int nprocs, pid_test_t test, void *data);

#endif
