/* A binding refuses a call on one process, and reads the cause of an error. Needs 4 processes. */
#include "support/harness.h"

#include <stdio.h>

enum collective {
    FENCE,
    SPLIT_FENCE,
    REGISTER,
    DEREGISTER,
    ALLOC,
    FREE,
    CREATE,
    DESTROY,
    FINALIZE,
    COLLECTIVES
};

static struct {
    int cell;
    rdma_slot_t slot;
    void *block;
    rdma_halo_t *line;
} made;

static rdma_status_t make(enum collective call)
{
    void *block = NULL;
    rdma_halo_t *line = NULL;
    switch (call) {
    case FENCE:
        return rdma_fence(ctx);
    case SPLIT_FENCE:
        OK(rdma_fence_begin(ctx));
        return rdma_fence_end(ctx);
    case REGISTER:
        return rdma_register_global(ctx, &made, sizeof made, NULL);
    case DEREGISTER:
        return rdma_deregister(ctx, made.slot);
    case ALLOC:
        return rdma_alloc(ctx, 8, RDMA_HOST, &block, NULL);
    case FREE:
        return rdma_free(ctx, made.block);
    case CREATE:
        return rdma_halo_create_line(ctx, left, right, 8, 0, &line);
    case DESTROY:
        return rdma_halo_destroy(made.line);
    default:
        return rdma_finalize(ctx);
    }
}

START_TEST(a_refusal_matches_every_collective_call_and_changes_nothing)
{
    static int unused;
    made.cell = -1;
    OK(rdma_register_global(ctx, &unused, sizeof unused, &made.slot));
    OK(rdma_register_global(ctx, &made.cell, sizeof made.cell, NULL));
    OK(rdma_alloc(ctx, 8, RDMA_HOST, &made.block, NULL));
    OK(rdma_halo_create_line(ctx, left, right, 8, 0, &made.line));
    OK(rdma_put(ctx, &me, right, &made.cell, sizeof me));
    for (enum collective call = 0; call < COLLECTIVES; call++) {
        const int culprit = (int)call % nprocs;
        const int errors_before = errors_seen;
        char words[100];
        snprintf(words, sizeof words,
                 me == culprit ? "rdma[%d]: Context.step: 100%% wrong"
                               : "because of pid %d: 100%% wrong",
                 culprit);
        REFUSED(me == culprit
                    ? rdma_refuse_collective(ctx, RDMA_ERR_RANGE, "Context.step", "100% wrong")
                    : make(call),
                RDMA_ERR_RANGE, words);
        ck_assert_int_eq(errors_seen, errors_before + 1);
        ck_assert_int_eq(made.cell, -1);
    }
    OK(make(FENCE));
    ck_assert_int_eq(made.cell, left);
    OK(make(DEREGISTER));
    OK(make(FREE));
    OK(make(DESTROY));
}
END_TEST

START_TEST(the_lowest_pid_that_refuses_wins)
{
    const rdma_status_t own = me == 1 ? RDMA_ERR_LIMIT : RDMA_ERR_PID;
    REFUSED(me ? rdma_refuse_collective(ctx, own, NULL, me == 1 ? "first" : "later")
               : rdma_fence(ctx),
            RDMA_ERR_LIMIT, me == 1 ? "rdma_refuse_collective: first" : "because of pid 1: first");
    REFUSED(rdma_refuse_collective(ctx, RDMA_ERR_NO_MEMORY, NULL, NULL), RDMA_ERR_NO_MEMORY,
            "out of memory");
}
END_TEST

START_TEST(a_refusal_is_an_error_and_never_final)
{
    const int statuses[] = {RDMA_SUCCESS,
                            RDMA_ERR_TIMEOUT,
                            RDMA_ERR_MPI,
                            RDMA_ERR_DEVICE,
                            RDMA_ERR_INTERRUPTED,
                            14,
                            15,
                            99,
                            -1};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        REFUSED(me ? rdma_fence(ctx)
                   : rdma_refuse_collective(ctx, (rdma_status_t)statuses[i], NULL, "odd"),
                RDMA_ERR_ARGUMENT, "odd");
        OK(rdma_fence(ctx));
    }
}
END_TEST

START_TEST(a_refusal_needs_a_context_that_can_make_a_collective_call)
{
    OK(rdma_fence_begin(ctx));
    if (me == 0)
        REFUSED(rdma_refuse_collective(ctx, RDMA_ERR_PID, "f", "x"), RDMA_ERR_BUSY,
                "f: a split fence");
    OK(rdma_fence_end(ctx));
    ck_assert_int_eq(rdma_refuse_collective(NULL, RDMA_ERR_PID, "f", "x"), RDMA_ERR_ARGUMENT);
    ck_assert_str_eq(rdma_last_error(NULL), "rdma: f: the context is NULL");
}
END_TEST

START_TEST(a_refused_swap_reaches_the_neighbours_only)
{
    int got[2] = {-1, -1};
    const void *const send[] = {&me};
    void *const from_left[] = {&got[0]};
    void *const from_right[] = {&got[1]};
    rdma_halo_t *line = NULL;
    OK(rdma_halo_create_line(ctx, left, right, sizeof me, 0, &line));
    for (int nfields = 0; nfields <= 1; nfields++) {
        const size_t size = (size_t)nfields * sizeof me;
        const rdma_status_t status =
            me ? rdma_halo_swap(line, nfields, size, send, send, from_left, from_right)
               : rdma_halo_refuse_swap(line, RDMA_ERR_RANGE, "Line.swap", "too short");
        if (me == 0)
            REFUSED(status, RDMA_ERR_RANGE, "rdma[0]: Line.swap: too short");
        else if (left == 0 || right == 0)
            REFUSED(status, RDMA_ERR_MISMATCH, "refused");
        else
            OK(status);
        ck_assert_int_eq(got[0], status || !nfields ? -1 : left);
    }
    OK(rdma_halo_refuse_swap_begin(line, RDMA_ERR_RANGE, "too long"));
    REFUSED(rdma_halo_refuse_swap_begin(line, RDMA_ERR_PID, "x"), RDMA_ERR_BUSY, "in flight");
    REFUSED(rdma_halo_end(line), RDMA_ERR_RANGE, "rdma_halo_end: too long");
    OK(rdma_halo_swap(line, 1, sizeof me, send, send, from_left, from_right));
    ck_assert(got[0] == left && got[1] == right);
    ck_assert_int_eq(rdma_halo_refuse_swap(NULL, RDMA_ERR_PID, "f", "x"), RDMA_ERR_ARGUMENT);
    ck_assert_str_eq(rdma_last_error(NULL), "rdma: f: the plan is NULL");
}
END_TEST

START_TEST(the_cause_is_the_end_of_the_message)
{
    char long_name[1000] = "";
    ck_assert_str_eq(rdma_last_cause(ctx), "");
    rdma_report_error(ctx, RDMA_ERR_PID, "a: b", "c: d");
    ck_assert_str_eq(rdma_last_cause(ctx), "c: d");
    rdma_report_error(ctx, RDMA_ERR_PID, "a_much_longer_name", rdma_last_cause(ctx));
    ck_assert_ptr_nonnull(strstr(rdma_last_error(ctx), "]: a_much_longer_name: c: d"));
    REFUSED(rdma_put(ctx, &me, 9, &me, 1), RDMA_ERR_PID, "there is no pid 9");
    ck_assert_str_eq(rdma_last_cause(ctx), "there is no pid 9; pids run from 0 to 3");
    rdma_report_error(ctx, RDMA_ERR_PID, memset(long_name, 'x', sizeof long_name - 1), "cut off");
    ck_assert_str_eq(rdma_last_cause(ctx), "");

    ck_assert_int_eq(rdma_fence(NULL), RDMA_ERR_ARGUMENT);
    ck_assert_str_eq(rdma_last_cause(NULL), "the context is NULL");
}
END_TEST

GROUP("binding-refusals", SETUP_CONTEXT,
      &a_refusal_matches_every_collective_call_and_changes_nothing,
      &the_lowest_pid_that_refuses_wins, &a_refusal_is_an_error_and_never_final,
      &a_refusal_needs_a_context_that_can_make_a_collective_call,
      &a_refused_swap_reaches_the_neighbours_only, &the_cause_is_the_end_of_the_message);

JOBS()
{
    plain("binding-refusals", "4", "", QUICK);
    plain("binding-refusals", "4", "RDMA_TRANSPORT=msg", 0);
}
