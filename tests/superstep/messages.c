/* rdma_send and the inbox. */
#include "support/harness.h"

START_TEST(a_message_can_be_passed_on_from_the_inbox)
{
    static char bytes[MIB], copy[MIB];
    const rdma_message_t *inbox;
    size_t count = 1;
    OK(rdma_register_global(ctx, copy, sizeof copy, NULL));
    OK(rdma_inbox(ctx, &inbox, &count));
    ck_assert_uint_eq(count, 0);
    for (size_t size = 1; size <= MIB; size *= 4) {
        fill(bytes, size, (uint64_t)me, 0);
        OK(rdma_send(ctx, bytes, right, size));
        OK(rdma_fence(ctx));
        for (int hop = 1; hop <= 3; hop++) {
            const uint64_t first = (uint64_t)((me + 3 * nprocs - hop) % nprocs);
            OK(rdma_inbox(ctx, &inbox, &count));
            ck_assert(count == 1 && inbox->size == size && is_filled(inbox->data, size, first, 0));
            OK(rdma_put(ctx, inbox->data, me, copy, size));
            OK(rdma_send(ctx, inbox->data, right, hop < 3 ? size : 0));
            OK(rdma_fence(ctx));
            ck_assert(is_filled(copy, size, first, 0));
        }
        OK(rdma_inbox(ctx, &inbox, &count));
        ck_assert_uint_eq(count, 0);
    }
    REFUSED(rdma_send(ctx, NULL, right, 1), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_send(ctx, bytes, -5, 1), RDMA_ERR_PID, "no pid -5");
    REFUSED(rdma_send(ctx, bytes, right, SIZE_MAX), RDMA_ERR_LIMIT, "2^48");
    REFUSED(rdma_inbox(ctx, NULL, &count), RDMA_ERR_ARGUMENT, "messages is NULL");
}
END_TEST

static long sends_of_step(bool as_message, char *bytes)
{
    const long before = spied.sends;
    OK(as_message ? rdma_send(ctx, bytes, right, 16) : rdma_put(ctx, bytes, right, bytes, 16));
    OK(rdma_fence(ctx));
    return spied.sends - before;
}

START_TEST(steady_messages_ride_in_the_round_of_a_put)
{
    char bytes[16] = {0};
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    sends_of_step(false, bytes);
    sends_of_step(true, bytes);
    const long allocations = spied.allocations;
    EXPECT(sends_of_step(true, bytes) == sends_of_step(false, bytes), "a message cost more sends");
    EXPECT(spied.allocations == allocations, "a steady message allocated");
}
END_TEST

/* A fence of one round cannot allocate, so the room must be there before the messages are. */
START_TEST(the_inbox_keeps_up_with_growing_traffic)
{
    char bytes[1000];
    fill(bytes, sizeof bytes, (uint64_t)me, 0);
    for (size_t sent = 1; sent <= 2048; sent *= 2) {
        const rdma_message_t *inbox;
        size_t count;
        for (size_t i = 0; i < sent; i++)
            OK(rdma_send(ctx, bytes, right, sizeof bytes));
        OK(rdma_fence(ctx));
        OK(rdma_inbox(ctx, &inbox, &count));
        ck_assert(count == sent &&
                  is_filled(inbox[count - 1].data, sizeof bytes, (uint64_t)left, 0));
    }
}
END_TEST

GROUP("messages", SETUP_CONTEXT, &a_message_can_be_passed_on_from_the_inbox,
      &steady_messages_ride_in_the_round_of_a_put, &the_inbox_keeps_up_with_growing_traffic);
