/* For a build without NVTX's header, where no profiler is ever found. */
#include "diag/profiler.h"

const bool rdmai_has_nvtx = false;

bool rdmai_profiler_attached(void)
{
    return false;
}

void rdmai_profiler_name_thread(int rank)
{
    (void)rank;
}

void rdmai_profiler_push(int rank, const char *call)
{
    (void)rank, (void)call;
}

void rdmai_profiler_pop(void)
{
}
