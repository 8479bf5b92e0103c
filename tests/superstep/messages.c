/* Sends, with a tag or in place, and the inbox. */
#include "support/harness.h"

#include <limits.h>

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

static size_t read_inbox(const rdma_message_t **inbox)
{
    size_t count = 0;
    OK(rdma_inbox(ctx, inbox, &count));
    return count;
}

/* Each pid gets the same messages from all, by the three calls in turn. */
START_TEST(tags_arrive_and_leave_the_order_alone)
{
    static const int tags[] = {5, INT_MAX, -1, 5, 0, INT_MIN, 65536, -65536, 1};
    static const size_t sizes[] = {8, 1, 17, 3000, 70000};
    static char bytes[70000];
    enum { COUNT = COUNT_OF(tags) * COUNT_OF(sizes) };
    for (size_t i = 0; i < COUNT * (size_t)nprocs; i++) {
        const size_t nth = i / (size_t)nprocs, size = sizes[nth % COUNT_OF(sizes)];
        const int pid = (int)(i % (size_t)nprocs), tag = tags[nth % COUNT_OF(tags)];
        void *data = bytes;
        if (nth % 2)
            OK(rdma_send_in_place(ctx, &data, pid, size, tag));
        fill(data, size, (uint64_t)me, nth);
        if (nth % 2 == 0)
            OK(tag ? rdma_send_tagged(ctx, data, pid, size, tag) : rdma_send(ctx, data, pid, size));
    }
    OK(rdma_fence(ctx));
    const rdma_message_t *inbox;
    ck_assert_uint_eq(read_inbox(&inbox), COUNT * (size_t)nprocs);
    for (size_t i = 0; i < COUNT * (size_t)nprocs; i++)
        EXPECT(inbox[i].pid == (int)(i / COUNT) && inbox[i].tag == tags[i % COUNT_OF(tags)] &&
                   inbox[i].size == sizes[i % COUNT_OF(sizes)] &&
                   is_filled(inbox[i].data, inbox[i].size, i / COUNT, i % COUNT),
               "message %zu", i);
}
END_TEST

/* The queue grows a great deal, and a fence is refused, before the first message is written. */
START_TEST(a_message_in_place_stays_put_until_a_fence_succeeds)
{
    enum { COUNT = 3000 };
    static void *data[COUNT];
    static char bytes[1000];
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    for (size_t i = 0; i < COUNT; i++) {
        const size_t size = i % 1000 == 7 ? 200 * KIB : 1 + i % 100;
        OK(rdma_send_in_place(ctx, &data[i], right, size, (int)size));
        EXPECT(data[i] && (uintptr_t)data[i] % 16 == 0, "message %zu is not aligned", i);
        OK(rdma_put(ctx, bytes, right, bytes, 1 + i % sizeof bytes));
        memset(data[i], 0, size);
    }
    if (nprocs > 1)
        REFUSED(me == 0 ? rdma_free(ctx, NULL) : rdma_fence(ctx), RDMA_ERR_MISMATCH, "different");
    for (size_t i = COUNT; i-- > 0;)
        fill(data[i], i % 1000 == 7 ? 200 * KIB : 1 + i % 100, (uint64_t)me, i);
    OK(rdma_fence(ctx));
    const rdma_message_t *inbox;
    ck_assert_uint_eq(read_inbox(&inbox), COUNT);
    for (size_t i = 0; i < COUNT; i++)
        EXPECT(inbox[i].size == (size_t)inbox[i].tag &&
                   is_filled(inbox[i].data, inbox[i].size, (uint64_t)left, i),
               "message %zu", i);
}
END_TEST

static void expect_no_place(int pid, size_t size, rdma_status_t status, const char *words)
{
    void *data = &data;
    REFUSED(rdma_send_in_place(ctx, &data, pid, size, 1), status, words);
    ck_assert_ptr_null(data);
}

START_TEST(empty_and_refused_sends_queue_nothing)
{
    const rdma_message_t *inbox;
    for (int pid = -1; pid <= nprocs; pid++) {
        OK(rdma_send(ctx, NULL, pid, 0));
        OK(rdma_send_tagged(ctx, NULL, pid, 0, 7));
        expect_no_place(pid, 0, RDMA_SUCCESS, "");
    }
    REFUSED(rdma_send_tagged(ctx, NULL, right, 1, 7), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_send_tagged(ctx, &me, nprocs, 1, 7), RDMA_ERR_PID, "no pid");
    REFUSED(rdma_send_tagged(ctx, &me, right, (size_t)1 << 48, 7), RDMA_ERR_LIMIT, "2^48");
    REFUSED(rdma_send_in_place(ctx, NULL, right, 1, 7), RDMA_ERR_ARGUMENT, "data is NULL");
    expect_no_place(-5, 1, RDMA_ERR_PID, "no pid -5");
    expect_no_place(right, SIZE_MAX, RDMA_ERR_LIMIT, "2^48");
    spied.fail_at = spied.allocations + 1;
    expect_no_place(right, MIB, RDMA_ERR_NO_MEMORY, "memory");
    spied.fail_at = 0;
    OK(rdma_fence_peers(ctx, NULL, 0));
    ck_assert_uint_eq(read_inbox(&inbox), 0);
    OK(rdma_fence_begin(ctx));
    expect_no_place(right, 1, RDMA_ERR_BUSY, "split fence");
    OK(rdma_fence_end(ctx));
    ck_assert_uint_eq(read_inbox(&inbox), 0);
}
END_TEST

GROUP("messages", SETUP_CONTEXT, &a_message_can_be_passed_on_from_the_inbox,
      &steady_messages_ride_in_the_round_of_a_put, &the_inbox_keeps_up_with_growing_traffic,
      &tags_arrive_and_leave_the_order_alone, &a_message_in_place_stays_put_until_a_fence_succeeds,
      &empty_and_refused_sends_queue_nothing);
