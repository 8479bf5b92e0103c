/* A fence refuses a damaged batch, and writes nothing. The error is final. */
#include "context/context.h"

#include "support/faults.h"

START_TEST(a_damaged_batch_is_refused)
{
    enum { CUT_SHORT, CUT_IN_A_WORD, PAST_THE_END, NO_SUCH_REGION, DAMAGES };
    static char bytes[3][64];
    for (int damage = 0; damage < DAMAGES; damage++) {
        open_context();
        fill(bytes, sizeof bytes, 1, 0);
        OK(rdma_register_global(ctx, bytes[1], sizeof bytes[1], NULL));
        OK(rdma_put(ctx, "sixteen bytes...", right, bytes[1], 16));
        struct buffer *batch = &ctx->queue.to[right].batch;
        uint64_t *words = BUFFER_ITEMS(batch, uint64_t);
        if (damage == PAST_THE_END)
            words[0] = record_word(OPERATION_PUT, 0, sizeof bytes[1] - 15, 16);
        else if (damage == NO_SUCH_REGION)
            words[0] = record_word(OPERATION_PUT, 1, 0, 16);
        else
            batch->used -= damage == CUT_SHORT ? WORD : 1;
        REFUSED(rdma_fence(ctx), RDMA_ERR_MPI, "is damaged");
        ck_assert(is_filled(bytes, sizeof bytes, 1, 0));
        meet();
    }
}
END_TEST

GROUP("damaged-batches", SETUP_MPI, &a_damaged_batch_is_refused);
