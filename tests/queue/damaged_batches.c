/* A fence refuses a damaged batch, and writes nothing. The error is final. */
#include "context/context.h"
#include "queue/tally.h"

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

enum damage { PUT_ENTRY, GET_ENTRY, FETCH_ENTRY, UNANNOUNCED_ATOMIC, BAD_OP, LONG_MESSAGE, KINDS };

/* Queues one record that names `cells`, or a message, and damages it. */
static void queue_damaged(enum damage damage, int64_t cells[2], int64_t *result)
{
    rdma_indices_t list = {.count = 1, .indices = &(int64_t){1}, .pids = &right};
    const int64_t one = 1;
    OK(rdma_register_global(ctx, cells, 2 * sizeof *cells, &list.slot));
    OK(damage == PUT_ENTRY   ? rdma_put_indexed(ctx, &one, &list, sizeof one)
       : damage == GET_ENTRY ? rdma_get_indexed(ctx, &list, result, sizeof one)
       : damage == FETCH_ENTRY
           ? rdma_fetch_op_indexed(ctx, &one, 1, &list, result, RDMA_TYPE_INT64, RDMA_OP_SUM)
       : damage == LONG_MESSAGE
           ? rdma_send(ctx, &one, right, sizeof one)
           : rdma_accumulate(ctx, &one, right, cells, 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
    char *bytes = ctx->queue.to[right].batch.bytes;
    const uint64_t head = load_word(bytes);
    if (damage == UNANNOUNCED_ATOMIC) {
        store_word(bytes, record_word(OPERATION_FETCH_OP, 0, 0, word_size(head)));
    } else if (damage == BAD_OP) {
        store_word(bytes, head | (uint64_t)RDMA_OP_XOR << RECORD_SIZE_SHIFT);
    } else if (damage == LONG_MESSAGE) {
        bytes[WORD]++;
    } else { /* the element then passes the end by one byte */
        struct index_detail detail;
        char *body = bytes + long_head_size(word_operation(head));
        memcpy(&detail, body, sizeof detail);
        char *offset = body + sizeof detail + shared_value_size(detail);
        ck_assert_int_eq((*offset)++, sizeof *cells);
    }
}

START_TEST(damaged_lists_atomics_and_messages_are_refused)
{
    static int64_t cells[4];
    for (enum damage damage = 0; damage < KINDS; damage++) {
        open_context();
        fill(cells, sizeof cells, 1, 0);
        queue_damaged(damage, cells, &cells[3]);
        REFUSED(rdma_fence(ctx), RDMA_ERR_MPI, "is damaged");
        ck_assert(is_filled(cells, sizeof cells, 1, 0));
        meet();
    }
}
END_TEST

/* The counts of 15 elements are padded to 16, and the last is damaged to name one more. */
START_TEST(a_tally_that_passes_its_region_is_refused)
{
    enum { OWN = 15, EACH = 64 };
    static int64_t cells[OWN + 1];
    int64_t *indices = malloc((size_t)nprocs * EACH * sizeof *indices);
    rdma_indices_t list = {.count = (size_t)nprocs * EACH, .indices = indices};
    for (size_t i = 0; i < list.count; i++)
        indices[i] = (int64_t)right * OWN + (int64_t)(i % OWN);
    open_context();
    OK(rdma_register_global(ctx, cells, OWN * sizeof *cells, &list.slot));
    OK(rdma_accumulate_indexed(ctx, &(int64_t){1}, 1, &list, RDMA_TYPE_INT64, RDMA_OP_SUM));
    char *body = ctx->queue.to[right].batch.bytes + long_head_size(OPERATION_ACCUMULATE);
    struct tally_detail detail;
    memcpy(&detail, body, sizeof detail);
    ck_assert_uint_eq(detail.elements, OWN);
    detail.elements++;
    memcpy(body, &detail, sizeof detail);
    body[sizeof detail + OWN] = 1;
    REFUSED(rdma_fence(ctx), RDMA_ERR_MPI, "is damaged");
    ck_assert_int_eq(cells[OWN], 0);
    meet();
    free(indices);
}
END_TEST

GROUP("damaged-batches", SETUP_MPI, &a_damaged_batch_is_refused,
      &damaged_lists_atomics_and_messages_are_refused, &a_tally_that_passes_its_region_is_refused);
