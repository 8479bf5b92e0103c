/* NVTX is only a header: it loads the library that a profiler names in the environment. */
#include "diag/profiler.h"

#include "util/settings.h"

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

const bool rdmai_has_nvtx = true;

bool rdmai_profiler_attached(void)
{
    return rdmai_environment_has("NVTX_INJECTION64_PATH");
}

void rdmai_profiler_name_thread(int rank)
{
    char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    nvtxNameOsThreadA((uint32_t)syscall(SYS_gettid), name);
}

void rdmai_profiler_push(int rank, const char *call)
{
    char name[80];
    snprintf(name, sizeof name, "rank %d: %s", rank, call);
    nvtxRangePushA(name);
}

void rdmai_profiler_pop(void)
{
    nvtxRangePop();
}
