/* The trials of operations.h, on the harness's context. */
#ifndef TESTS_TRIALS_H
#define TESTS_TRIALS_H

#include "faults.h"
#include "operations.h"

#define LARGE_COUNT (LARGE / sizeof(int64_t))

static inline rdma_t *queue_of(int index)
{
    rdma_t *queue = NULL;
    OK(rdma_thread_queue(ctx, index, &queue));
    return queue;
}

static inline void register_trial(struct trial *trial)
{
    OK(rdma_register_global(ctx, trial->region, trial->count * sizeof(int64_t), &trial->slot));
}

static inline void open_trial(struct trial *trial, size_t kind, size_t count)
{
    trial_open(trial, &operation_kinds[kind], ctx, count);
    register_trial(trial);
}

static inline void close_trial(struct trial *trial)
{
    OK(rdma_deregister(ctx, trial->slot));
    trial_close(trial);
}

#define QUEUE_TRIAL(trial, handle) REFUSED_BY(handle, trial_queue(trial, handle), RDMA_SUCCESS, "")

#define EXPECT_OF(trial, condition, what)                                                          \
    EXPECT(condition, "%s of %zu cells %s", (trial)->kind->name, (trial)->count, what)
#define EXPECT_DONE(trial) EXPECT_OF(trial, trial_is_done(trial, ctx), "gave wrong data")
#define EXPECT_UNTOUCHED(trial) EXPECT_OF(trial, trial_is_untouched(trial), "has written")

#endif
