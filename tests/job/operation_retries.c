/* Each allocation of each kind of operation, and of its fence, fails in turn on one process. The
 * refusal has a message and loses nothing, so the same call made again gives the right result. */
#include "support/trials.h"

struct variant {
    size_t kind, count;
    enum fence_kind fence;
    bool on_queue;
    int victim;
};

/* Only one allocation fails, so a second refusal is an error. */
#define RETRY(handle, call, trial)                                                                 \
    do {                                                                                           \
        const rdma_status_t status = call;                                                         \
        if (status) {                                                                              \
            refusals++;                                                                            \
            REFUSED_BY(handle, status, RDMA_ERR_NO_MEMORY, "memory");                              \
            EXPECT_UNTOUCHED(trial);                                                               \
            REFUSED_BY(handle, call, RDMA_SUCCESS, "");                                            \
        }                                                                                          \
    } while (0)

static int refusals;

/* The context is new, so that every buffer has still to be allocated. A thread queue's calls come
 * behind one of the context's. Gives whether allocation `nth` was reached. */
static bool fail_allocation(const struct variant *variant, long nth)
{
    struct trial trial, earlier;
    open_context();
    open_trial(&trial, variant->kind, variant->count);
    open_trial(&earlier, (variant->kind + 5) % TRANSFER_KINDS, 1);
    const bool collective = trial.kind->effect == SHARES;
    rdma_t *handle = ctx;
    if (variant->on_queue)
        QUEUE_TRIAL(&earlier, ctx);
    const long doomed = spied.allocations + nth;
    spied.fail_at = me == variant->victim ? doomed : 0;
    if (variant->on_queue && !collective)
        RETRY(ctx, rdma_thread_queue(ctx, 40, &handle), &trial);
    RETRY(handle, trial_queue(&trial, handle), &trial);
    RETRY(ctx, fence_of_kind(ctx, variant->fence), &trial);
    if (variant->on_queue)
        EXPECT_DONE(&earlier);
    if (collective && variant->fence == PEER_FENCE)
        RETRY(ctx, rdma_fence(ctx), &trial);
    int reached = spied.allocations >= doomed;
    spied.fail_at = 0;
    EXPECT_DONE(&trial);
    close_context();
    trial_close(&trial);
    trial_close(&earlier);
    MPI_Bcast(&reached, 1, MPI_INT, variant->victim, MPI_COMM_WORLD);
    return reached;
}

/* "make soak" takes all twelve variants of each kind, and "make check" every fifth, starting by
 * TEST_SEED.
 */
START_TEST(any_allocation_of_any_operation_may_fail)
{
    enum { VARIANTS = 4 * FENCE_KINDS };
    const long live = spied.live_bytes;
    const size_t stride = amount(5, 1), seed = number_from("TEST_SEED", 0);
    for (size_t i = seed % stride; i < (size_t)OPERATION_KINDS * VARIANTS; i += stride) {
        const struct variant variant = {i / VARIANTS, i & 1 ? LARGE_COUNT : 2,
                                        (enum fence_kind)(i % VARIANTS / 4), i & 2,
                                        (int)(scramble(i + seed) % (size_t)nprocs)};
        refusals = 0;
        for (long nth = 1; fail_allocation(&variant, nth);)
            nth++;
        EXPECT(spied.live_bytes == live, "%s leaks", operation_kinds[variant.kind].name);
        EXPECT(refusals > 0 || me != variant.victim || variant.count < LARGE_COUNT,
               "%s was never refused", operation_kinds[variant.kind].name);
    }
}
END_TEST

GROUP("operation-retries", SETUP_MPI, &any_allocation_of_any_operation_may_fail);
