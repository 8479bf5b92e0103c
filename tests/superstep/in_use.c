/* Which regions each kind of operation keeps in use, and what it does to an abandoned one. */
#include "support/trials.h"

#include <rdma_binding.h>

/* Runs `test` for every kind, small and large, on the context and on a thread queue. */
static void for_all_trials(void (*test)(struct trial *trial, rdma_t *handle))
{
    for (size_t turn = 0; turn < (size_t)4 * OPERATION_KINDS; turn++) {
        struct trial trial;
        if (turn & 2 && turn / 4 >= TRANSFER_KINDS)
            continue;
        open_trial(&trial, turn / 4, turn & 1 ? LARGE_COUNT : 2);
        test(&trial, turn & 2 ? queue_of(3) : ctx);
        close_trial(&trial);
    }
}

static bool names_its_region(const struct trial *trial)
{
    return trial->kind->effect != SENDS && trial->kind->effect != SHARES;
}

/* A local region of one byte, in which no call's local side starts. */
static rdma_slot_t register_last_byte(int64_t *cells, size_t count)
{
    rdma_slot_t slot;
    OK(rdma_register_local(ctx, (char *)(cells + count) - 1, 1, &slot));
    return slot;
}

static void expect_in_use(const struct trial *trial, int64_t *cells, size_t count, bool in_use)
{
    const rdma_slot_t slot = register_last_byte(cells, count);
    const rdma_status_t status = rdma_deregister(ctx, slot);
    EXPECT_OF(trial, status == (in_use ? RDMA_ERR_BUSY : RDMA_SUCCESS),
              cells == trial->source ? "is wrong on its source" : "is wrong on its result");
    REFUSED(status, status, "uses the bytes");
}

static void deregister_leftovers(int64_t *cells, size_t count)
{
    for (rdma_slot_t slot;
         rdma_find(ctx, (char *)(cells + count) - 1, NULL, NULL) == RDMA_SUCCESS;) {
        OK(rdma_find(ctx, (char *)(cells + count) - 1, &slot, NULL));
        OK(rdma_deregister(ctx, slot));
    }
}

static void keep_in_use(struct trial *trial, rdma_t *handle)
{
    const struct operation_kind *kind = trial->kind;
    const bool reads_late = !kind->captures && trial->count * sizeof(int64_t) > RDMA_INLINE_MAX &&
                            (kind->outcome != LAST_PIDS || me == nprocs - 1);
    QUEUE_TRIAL(trial, handle);
    if (names_its_region(trial))
        REFUSED(rdma_deregister(ctx, trial->slot), RDMA_ERR_BUSY, "names slot");
    expect_in_use(trial, trial->source, trial->count, reads_late);
    expect_in_use(trial, trial->result, trial->result_count, kind->outcome != NO_RESULT);
    if (kind->effect == SHARES) {
        OK(fence_of_kind(ctx, PEER_FENCE));
        expect_in_use(trial, trial->source, trial->count, false);
        expect_in_use(trial, trial->result, trial->result_count, true);
        EXPECT_UNTOUCHED(trial);
    }
    OK(rdma_fence(ctx));
    EXPECT_DONE(trial);
    deregister_leftovers(trial->source, trial->count);
    deregister_leftovers(trial->result, trial->result_count);
}

START_TEST(regions_results_and_sources_that_are_not_captured_are_in_use)
{
    for_all_trials(keep_in_use);
}
END_TEST

static void discard(struct trial *trial, rdma_t *handle)
{
    const rdma_message_t *inbox;
    size_t count;
    QUEUE_TRIAL(trial, handle);
    OK(rdma_discard(ctx));
    expect_in_use(trial, trial->source, trial->count, false);
    expect_in_use(trial, trial->result, trial->result_count, false);
    OK(rdma_deregister(ctx, trial->slot));
    OK(rdma_fence_peers(ctx, NULL, 0));
    OK(rdma_fence(ctx));
    OK(rdma_inbox(ctx, &inbox, &count));
    ck_assert_uint_eq(count, 0);
    EXPECT_UNTOUCHED(trial);
    register_trial(trial);
}

START_TEST(what_is_discarded_uses_nothing_and_does_nothing)
{
    for_all_trials(discard);
}
END_TEST

static void abandon_result(struct trial *trial, rdma_t *handle)
{
    if (trial->kind->outcome == NO_RESULT)
        return;
    const rdma_slot_t slot = register_last_byte(trial->result, trial->result_count);
    QUEUE_TRIAL(trial, handle);
    REFUSED(rdma_deregister_later(ctx, slot, 0), RDMA_ERR_BUSY, "uses the bytes");
    OK(rdma_deregister_later(ctx, slot, 1));
    for (enum fence_kind kind = 0; kind < FENCE_KINDS; kind++)
        REFUSED(fence_of_kind(ctx, kind), RDMA_ERR_BUSY, "has been released");
    OK(rdma_discard(ctx));
    OK(rdma_fence(ctx));
    EXPECT_UNTOUCHED(trial);
}

START_TEST(a_result_that_is_abandoned_stops_fences_until_the_discard)
{
    for_all_trials(abandon_result);
}
END_TEST

/* The caller may free the memory as soon as the call has returned. */
static void abandon_result_in_fence(struct trial *trial, rdma_t *handle)
{
    for (int waits = 0; waits < 2 && trial->kind->outcome != NO_RESULT; waits++) {
        const rdma_slot_t slot = register_last_byte(trial->result, trial->result_count);
        QUEUE_TRIAL(trial, handle);
        OK(rdma_fence_begin(ctx));
        for (int ready = !waits; !ready;)
            OK(rdma_fence_test(ctx, &ready));
        OK(rdma_deregister_later(ctx, slot, 1));
        fill(trial->result, trial->result_count * sizeof(int64_t), 1, 0);
        REFUSED(rdma_fence_end(ctx), RDMA_ERR_BUSY, "released");
        OK(rdma_discard(ctx));
        OK(rdma_fence(ctx));
        EXPECT_OF(trial, is_filled(trial->result, trial->result_count * sizeof(int64_t), 1, 0),
                  "wrote to abandoned memory");
        trial_reset(trial);
    }
}

START_TEST(a_result_that_is_abandoned_in_a_split_fence_is_not_written)
{
    for_all_trials(abandon_result_in_fence);
}
END_TEST

/* Pid 0 abandons its region, for which only the last pid queues. The others abandon theirs at the
 * end. */
static void send_stray(struct trial *trial, rdma_t *handle, enum fence_kind kind)
{
    const bool sends = right == 0, fetches = sends && trial->kind->outcome == OLD_CELLS;
    if (sends)
        QUEUE_TRIAL(trial, handle);
    if (me == 0)
        OK(rdma_deregister_later(ctx, trial->slot, 1));
    const bool hears = kind != PEER_FENCE || sends || me == 0;
    REFUSED(fence_of_kind(ctx, kind), hears ? RDMA_ERR_UNREGISTERED : RDMA_SUCCESS,
            "which pid 0 has released");
    for (size_t i = 0; kind == PEER_FENCE && fetches && i < trial->count; i++) {
        EXPECT_OF(trial, trial->result[i] == 0, "did not yield zeros");
        trial->result[i] = -1;
    }
    OK(rdma_discard(ctx));
    trial->calls = 0;
    if (kind == PEER_FENCE && sends)
        REFUSED_BY(handle, trial_queue(trial, handle), RDMA_ERR_UNREGISTERED, "has released");
    OK(rdma_fence(ctx));
    EXPECT_UNTOUCHED(trial);
    if (me != 0)
        OK(rdma_deregister_later(ctx, trial->slot, 0));
    register_trial(trial);
}

static void send_strays(struct trial *trial, rdma_t *handle)
{
    for (enum fence_kind kind = 0; names_its_region(trial) && kind < FENCE_KINDS; kind++)
        send_stray(trial, handle, kind);
}

START_TEST(a_transfer_to_an_abandoned_region_is_refused_or_dropped)
{
    if (nprocs > 1)
        for_all_trials(send_strays);
}
END_TEST

GROUP("in-use", SETUP_CONTEXT, &regions_results_and_sources_that_are_not_captured_are_in_use,
      &what_is_discarded_uses_nothing_and_does_nothing,
      &a_result_that_is_abandoned_stops_fences_until_the_discard,
      &a_result_that_is_abandoned_in_a_split_fence_is_not_written,
      &a_transfer_to_an_abandoned_region_is_refused_or_dropped);
