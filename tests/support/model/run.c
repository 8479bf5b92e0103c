/* Runs the steps of the model, and judges them. */
#include "world.h"

#include <inttypes.h>
#include <stdio.h>

static void compare(bool after)
{
    const struct place wrong = first_difference();
    if (wrong.pool == NOWHERE)
        return;
    if (after) { /* The list may be so long that the end of the output is cut off. */
        fprintf(stderr, "pid %d: %sthe model's writes to a wrong byte follow\n", me, test_position);
        reset_image(me);
        predict(wrong);
    }
    EXPECT(false, "byte %zu of pool %d is wrong %s the %sfence", wrong.start, wrong.pool,
           after ? "after" : "before", ends_among_peers() ? "peer " : "");
}

/* Other collective calls, a refused fence among them, must leave the queue and the memory alone. */
static void interrupt(uint64_t *common)
{
    rdma_slot_t slot;
    char byte = 0;
    if (draw(common, 2) || nprocs == 1) {
        OK(rdma_register_global(ctx, &byte, 1, &slot));
        OK(rdma_deregister(ctx, slot));
        return;
    }
    const bool odd_one = me == (int)draw(common, (size_t)nprocs);
    REFUSED(odd_one ? rdma_register_global(ctx, &byte, 1, &slot) : rdma_fence(ctx),
            RDMA_ERR_MISMATCH, "different collective calls");
}

static void end_split_fence(uint64_t *own)
{
    for (int ready = (int)draw(own, 2); !ready;)
        OK(rdma_fence_test(ctx, &ready));
    OK(rdma_fence_end(ctx));
}

/* Ends the step with a peer fence. Its list is shuffled, and may have the caller, repeats and
 * MPI_PROC_NULL in it. */
static void fence_with_peers(uint64_t *own)
{
    int pids[2 * PROCESSES_MAX];
    size_t order[PROCESSES_MAX];
    int count = 0;
    shuffle(own, order, (size_t)nprocs);
    for (int i = 0; i < nprocs; i++) {
        const int pid = (int)order[i];
        if (!are_peers(me, pid) || (pid == me && draw(own, 2)))
            continue;
        pids[count++] = pid;
        if (draw(own, 4) == 0)
            pids[count++] = draw(own, 2) ? pid : MPI_PROC_NULL;
    }
    if (draw(own, 2)) {
        OK(rdma_fence_peers(ctx, pids, count));
        return;
    }
    OK(rdma_fence_peers_begin(ctx, pids, count));
    memset(pids, -1, sizeof pids);
    end_split_fence(own);
}

static void fence_somehow(uint64_t *own)
{
    if (draw(own, 2)) {
        OK(rdma_fence(ctx));
        return;
    }
    OK(rdma_fence_begin(ctx));
    end_split_fence(own);
}

/* Makes the step's calls, with the lanes taking turns at random. With `common`, other collective
 * calls come between two of them. */
static void issue_calls(uint64_t *common, uint64_t *own)
{
    struct op *next[LANES] = {NULL};
    size_t left_in[LANES] = {0};
    draw_own_calls();
    for (struct op *op = world.own.end; op > world.own.first; left_in[op->lane]++) {
        op--;
        next[op->lane] = op;
    }
    const size_t count = (size_t)(world.own.end - world.own.first);
    const size_t before = draw(own, 2) ? count : draw(own, count + 1);
    for (size_t done = 0;; done++) {
        if (common && done == before) {
            write_messages();
            interrupt(common);
        }
        if (done == count)
            break;
        size_t lane = draw(own, LANES);
        while (left_in[lane] == 0)
            lane = (lane + 1) % LANES;
        left_in[lane]--;
        issue(next[lane]++);
    }
    write_messages();
}

/* Queues calls and drops them, at times after a fence whose collectives differ. Collectives that
 * are carried must be dropped by all processes or by none. */
static void issue_and_discard(uint64_t *common, uint64_t *own)
{
    const bool mismatch = draw(common, 2) && nprocs > 1;
    const bool odd_one = me == (int)draw(common, (size_t)nprocs);
    if (mismatch || world.ncarried > 0 || draw(own, 2)) {
        issue_calls(NULL, own);
        if (mismatch && odd_one)
            OK(rdma_allgather(ctx, NULL, NULL, 0));
        if (mismatch)
            REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH, "collective");
        OK(rdma_discard(ctx));
    }
    world.ncarried = 0;
    world.drafts++;
}

static void run_step(uint64_t *common, uint64_t *own)
{
    snprintf(test_position, sizeof test_position, "seed %" PRIu64 ", step %" PRIu64 ": ",
             world.seed, world.step);
    reset_pools();
    if (draw(common, 12) == 0)
        issue_and_discard(common, own);
    issue_calls(draw(common, 8) ? NULL : common, own);
    if ((int)draw(common, 6 * (size_t)nprocs) == me)
        pause_ms(1.0 + nprocs);
    /* Comparing waits for the device, and would hide a missing wait. */
    if (!world.device || draw(own, 4) == 0)
        compare(false);
    (ends_among_peers() ? fence_with_peers : fence_somehow)(own);
    predict((struct place){NOWHERE, 0});
    compare(true);
    world.ncarried = ends_among_peers() ? world.ncollectives : 0;
    if (draw(common, 6) == 0)
        replace_a_region(common);
}

void run_model(const struct model_device *device, uint64_t steps)
{
    ck_assert_int_le(nprocs, PROCESSES_MAX);
    static uint64_t runs;
    world = (struct world){.seed = number_from("TEST_SEED", (uint64_t)nprocs) + 1001 * runs++,
                           .steps = number_from("TEST_STEPS", steps),
                           .device = device};
    uint64_t common = world.seed;
    uint64_t own = scramble(world.seed + (uint64_t)me + 1);
    open_world(&common);
    for (; world.step < world.steps; world.step++)
        run_step(&common, &own);
    close_world();
}
