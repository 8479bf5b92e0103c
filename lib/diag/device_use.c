#include "diag/device_use.h"

#include "job/report.h"

#include <stdatomic.h>
#include <stdio.h>

static const char *const preambles[FALLBACK_COUNT] = {
    [FALLBACK_EXPORT] = "IPC cannot export device memory, so its bytes pass through the host: ",
    [FALLBACK_IMPORT] = "IPC cannot open a peer's memory, so its bytes pass through the host: ",
    [FALLBACK_EVENTS] = "IPC cannot share an event, so bytes pass through the host: ",
    [FALLBACK_KERNELS] = "the host and the driver's copies replace kernels: ",
};

static struct {
    atomic_bool claimed, written;
    char cause[CAUSE_MAX];
} firsts[FALLBACK_COUNT];

static _Atomic int64_t launches;

void rdmai_fall_back(const struct job *job, enum fallback kind, const char *cause)
{
    if (atomic_exchange(&firsts[kind].claimed, true))
        return;
    snprintf(firsts[kind].cause, CAUSE_MAX, "%s", cause);
    firsts[kind].written = true;
    struct job alone = {.pid = job->pid};
    if (job->nprocs == 0) { /* it belongs to no context, and so has no settings */
        rdmai_settings_read(&alone.settings, NULL, 0);
        job = &alone;
    }
    rdmai_advise(job, "falling back", preambles[kind], cause);
}

const char *rdmai_fallback_cause(enum fallback kind)
{
    return firsts[kind].written ? firsts[kind].cause : "";
}

void rdmai_count_launch(void)
{
    atomic_fetch_add_explicit(&launches, 1, memory_order_relaxed);
}

int64_t rdmai_launches(void)
{
    return atomic_load_explicit(&launches, memory_order_relaxed);
}
