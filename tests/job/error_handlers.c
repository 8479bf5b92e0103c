/* A binding can install its error handler before rdma_init, and report errors of its own. */
#include "support/harness.h"

static void count_error(rdma_status_t status, const char *message, void *count)
{
    *(int *)count += status != RDMA_SUCCESS && *message;
}

START_TEST(a_binding_can_use_the_error_path)
{
    int count = 0;
    rdma_t *other;
    ck_assert_int_eq(rdma_init_with_handler(MPI_COMM_NULL, count_error, &count, &other),
                     RDMA_ERR_ARGUMENT);
    OK(rdma_init_with_handler(MPI_COMM_SELF, count_error, &count, &other));
    ck_assert_int_eq(rdma_find(other, &count, NULL, NULL), RDMA_ERR_UNREGISTERED);
    ck_assert_int_eq(count, 1);
    ck_assert_int_eq(rdma_report_error(other, RDMA_ERR_MPI, "mine", "100%s\nbad"), RDMA_ERR_MPI);
    ck_assert_int_eq(count, 2);
    ck_assert_str_eq(rdma_last_error(other), "rdma[0]: mine: 100%s bad");
    OK(rdma_finalize(other));
}
END_TEST

GROUP("error-handlers", SETUP_CONTEXT, &a_binding_can_use_the_error_path);
