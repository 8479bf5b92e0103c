/* Pid 0 makes a call to which the others do not come. Needs 4 processes. */
#include "support/faults.h"

#include <rdma_halo.h>
#include <stdio.h>

static struct {
    rdma_slot_t slot;
    void *block;
    rdma_halo_t *line, *grid;
    double cells[3];
} made;

static void prepare(void)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = sizeof(double), .interior = {1}, .lo = {1}, .hi = {1}};
    open_context();
    OK(rdma_register_global(ctx, made.cells, sizeof made.cells, &made.slot));
    OK(rdma_alloc(ctx, 8, RDMA_HOST, &made.block, NULL));
    OK(rdma_halo_create_line(ctx, left, right, 0, 0, &made.line));
    OK(rdma_halo_create(ctx, &grid, 1, &field, 0, &made.grid));
    OK(rdma_fence(ctx));
    OK(rdma_fence(ctx));
    set_timeout(0.03);
}

enum call {
    FENCE,
    FENCE_TEST,
    FENCE_PEERS,
    PEERS_TEST,
    HALO_EXCHANGE,
    HALO_TEST,
    HALO_SWAP,
    REGISTER,
    DEREGISTER,
    ALLOC,
    FREE,
    HALO_CREATE,
    HALO_DESTROY,
    FINALIZE,
    CALLS
};

static const struct {
    const char *name;
    const char *missing;
} expected[CALLS] = {
    [FENCE] = {"rdma_fence", "pids 1, 3"},
    [FENCE_TEST] = {"rdma_fence_test", "pids 1-3"},
    [FENCE_PEERS] = {"rdma_fence_peers", "pids 2-3"},
    [PEERS_TEST] = {"rdma_fence_test", "pids 2-3"},
    [HALO_EXCHANGE] = {"rdma_halo_exchange", "pids 1, 3"},
    [HALO_TEST] = {"rdma_halo_test", "pids 1, 3"},
    [HALO_SWAP] = {"rdma_halo_swap", "pids 1, 3"},
    [REGISTER] = {"rdma_register_global", "pids 1-3"},
    [DEREGISTER] = {"rdma_deregister", "pids 1-3"},
    [ALLOC] = {"rdma_alloc", "pids 1-3"},
    [FREE] = {"rdma_free", "pids 1-3"},
    [HALO_CREATE] = {"rdma_halo_create_line", "pids 1-3"},
    [HALO_DESTROY] = {"rdma_halo_destroy", "pids 1-3"},
    [FINALIZE] = {"rdma_finalize", "pids 1-3"},
};

static rdma_status_t test_until_ready(enum call call)
{
    rdma_status_t status = call == FENCE_TEST ? rdma_fence_begin(ctx)
                           : call == PEERS_TEST
                               ? rdma_fence_peers_begin(ctx, (int[]){2, 3}, 2)
                               : rdma_halo_begin(made.grid, (void *[]){made.cells});
    for (int ready = 0; !status && !ready;)
        status =
            call != HALO_TEST ? rdma_fence_test(ctx, &ready) : rdma_halo_test(made.grid, &ready);
    return status;
}

static rdma_status_t make(enum call call)
{
    switch (call) {
    case FENCE:
        return rdma_fence(ctx);
    case FENCE_PEERS:
        return rdma_fence_peers(ctx, (int[]){2, 3}, 2);
    case HALO_EXCHANGE:
        return rdma_halo_exchange(made.grid, (void *[]){made.cells});
    case HALO_SWAP:
        return rdma_halo_swap(made.line, 0, 0, NULL, NULL, NULL, NULL);
    case REGISTER:
        return rdma_register_global(ctx, NULL, 0, NULL);
    case DEREGISTER:
        return rdma_deregister(ctx, made.slot);
    case ALLOC:
        return rdma_alloc(ctx, 8, RDMA_HOST, &made.block, NULL);
    case FREE:
        return rdma_free(ctx, made.block);
    case HALO_CREATE:
        return rdma_halo_create_line(ctx, left, right, 0, 0, &made.line);
    case HALO_DESTROY:
        return rdma_halo_destroy(made.line);
    case FINALIZE:
        return rdma_finalize(ctx);
    default:
        return test_until_ready(call);
    }
}

START_TEST(a_timeout_names_the_call_the_superstep_and_the_missing)
{
    for (enum call call = 0; call < CALLS; call++) {
        char words[200];
        snprintf(words, sizeof words,
                 "rdma[0]: %s: in superstep 3, waited 0.03 s (RDMA_TIMEOUT) for %s",
                 expected[call].name, expected[call].missing);
        prepare();
        if (call == FENCE && me == 2)
            OK(rdma_fence_begin(ctx));
        meet();
        if (me == 0) {
            REFUSED(make(call), RDMA_ERR_TIMEOUT, words);
            ck_assert_str_eq(error_seen, words);
            REFUSED(rdma_finalize(ctx), RDMA_ERR_TIMEOUT, "unusable: in superstep 3, waited");
        }
        meet();
    }
}
END_TEST

START_TEST(init_times_out_too)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    ctx = NULL;
    setenv("RDMA_TIMEOUT", "0.03", 1);
    if (me == 0)
        REFUSED(rdma_init(comm, &ctx), RDMA_ERR_TIMEOUT, "rdma_init: waited 0.03 s");
    unsetenv("RDMA_TIMEOUT");
    meet();
}
END_TEST

GROUP("timeouts", SETUP_MPI, &a_timeout_names_the_call_the_superstep_and_the_missing,
      &init_times_out_too);
