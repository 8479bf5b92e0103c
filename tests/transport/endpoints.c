/* An endpoint checks the descriptor that its peer sends. */
#include "context/context.h" /* before the harness declares a global `ctx` */
#include "transport/endpoint.h"

#include "support/harness.h"

START_TEST(an_unknown_protocol_is_refused)
{
    struct endpoint endpoint = {.pid = me};
    const struct descriptor inbox = {.area = 7};
    ck_assert_int_eq(rdmai_endpoint_connect(&ctx->net, &endpoint, inbox), RDMA_ERR_MPI);
    ck_assert_ptr_nonnull(strstr(ctx->job.cause, "is damaged"));
}
END_TEST

GROUP("endpoints", SETUP_CONTEXT, &an_unknown_protocol_is_refused);

JOBS()
{
    plain("endpoints", "1", "", QUICK);
}
