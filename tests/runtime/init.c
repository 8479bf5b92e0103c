/* What rdma_init refuses, and a context that is still open at MPI_Finalize. */
#include "support/harness.h"

#include <rdma_halo.h>

static void expect_init(const char *name, const char *value, rdma_status_t status,
                        const char *words)
{
    rdma_t *created = (rdma_t *)&status;
    if (value)
        setenv(name, value, 1);
    REFUSED(rdma_init(MPI_COMM_WORLD, &created), status, words);
    unsetenv(name);
    if (status)
        ck_assert_ptr_null(created);
    else
        OK(rdma_finalize(created));
}

START_TEST(settings_are_checked_on_every_process)
{
    const bool last = me == nprocs - 1;
    expect_init("RDMA_TRANSPORT", last ? " Msg\t" : "MSG", RDMA_SUCCESS, "");
    expect_init("RDMA_TRANSPORT", last ? "" : "auto", RDMA_SUCCESS, "");
    expect_init("RDMA_TIMEOUT", last ? " 50.5 " : "Off", RDMA_SUCCESS, "");
    expect_init("RDMA_TRANSPORT", last ? "tcp" : NULL, RDMA_ERR_ARGUMENT,
                "RDMA_TRANSPORT is \"tcp\", but must be auto, rma or msg");
    expect_init("RDMA_TRANSPORT", "%s\n\033[2J", RDMA_ERR_ARGUMENT, "\"%s  [2J\"");
    expect_init("RDMA_TIMEOUT", "-1", RDMA_ERR_ARGUMENT, "seconds");
    expect_init("RDMA_TRANSPORT", last ? "msg" : NULL, RDMA_ERR_MISMATCH,
                "RDMA_TRANSPORT differs between processes; give all the same value: auto, rma");
    expect_init("RDMA_DENSE_MAX", last ? "1" : NULL, RDMA_ERR_MISMATCH, "RDMA_DENSE_MAX differs");
}
END_TEST

START_TEST(bad_arguments_of_init)
{
    rdma_t *created;
    REFUSED(rdma_init(MPI_COMM_NULL, &created), RDMA_ERR_ARGUMENT, "MPI_COMM_NULL");
    REFUSED(rdma_init(MPI_COMM_WORLD, me == 1 ? NULL : &created), RDMA_ERR_ARGUMENT, "ctx is NULL");
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - me % 2, 0, &inter);
    REFUSED(rdma_init(inter, &created), RDMA_ERR_ARGUMENT, "intercommunicator");
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}
END_TEST

START_TEST(mpi_finalize_closes_a_forgotten_context)
{
    void *block;
    open_context();
    OK(rdma_alloc(ctx, 100, RDMA_HOST, &block, NULL));
    rdma_halo_t *halo;
    REFUSED(rdma_halo_create_line(ctx, left, right, 8, me == 1, &halo), RDMA_ERR_ARGUMENT, "flags");
    OK(rdma_halo_create_line(ctx, left, right, 8, 0, &halo));
    REFUSED(rdma_halo_set_op(halo, RDMA_OP_SUM), RDMA_ERR_ARGUMENT, "only an index plan");
    if (me > 0)
        REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH, "rdma_finalize");
    MPI_Finalize();
    REFUSED(rdma_fence(ctx), RDMA_ERR_MPI, "MPI has been finalised");
    REFUSED(rdma_halo_destroy(halo), RDMA_ERR_MPI, "MPI has been finalised");
    REFUSED(rdma_finalize(ctx), RDMA_ERR_MPI, "MPI has been finalised");
    ctx = NULL;
    REFUSED(rdma_init(MPI_COMM_WORLD, &ctx), RDMA_ERR_MPI, "cannot start again");
}
END_TEST

GROUP("init", SETUP_MPI, &settings_are_checked_on_every_process, &bad_arguments_of_init,
      &mpi_finalize_closes_a_forgotten_context);

START_TEST(rma_is_refused_where_windows_fail)
{
    expect_init("RDMA_TRANSPORT", "rma", RDMA_ERR_UNSUPPORTED, "set RDMA_TRANSPORT to auto or msg");
}
END_TEST

GROUP("no-windows", SETUP_MPI, &rma_is_refused_where_windows_fail);
