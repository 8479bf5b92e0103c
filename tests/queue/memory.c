/* The memory of the queue: what a call takes, scratch memory, emptying it, and giving back what a
 * burst has taken. */
#include "support/trials.h"

#include <rdma_halo.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char from[4 * LARGE], to[sizeof from];

START_TEST(a_discarded_queue_writes_nothing_and_holds_nothing)
{
    const rdma_message_t *inbox;
    size_t count;
    rdma_slot_t slot;
    fill(to, sizeof to, 1, 0);
    fill(from, sizeof from, 2, 0);
    OK(rdma_register_global(ctx, to, sizeof to, &slot));
    OK(rdma_send(ctx, &me, right, sizeof me));
    OK(rdma_fence(ctx));
    for (size_t size = 8; size <= sizeof from; size *= 8) {
        OK(rdma_put(ctx, from, right, to, size));
        OK(rdma_get(ctx, right, to, from, size));
        OK(rdma_send(ctx, from, right, size));
    }
    REFUSED(rdma_deregister(ctx, slot), RDMA_ERR_BUSY, "queued");
    OK(rdma_discard(ctx));
    OK(rdma_inbox(ctx, &inbox, &count));
    ck_assert(count == 1 && *(const int *)inbox->data == left);
    OK(rdma_deregister(ctx, slot));

    /* The discarded messages must not make the sender believe that the receiver's inbox has
     * grown. */
    OK(rdma_send(ctx, from, right, 4000));
    OK(rdma_fence_begin(ctx));
    REFUSED(rdma_discard(ctx), RDMA_ERR_BUSY, "split fence");
    OK(rdma_fence_end(ctx));
    OK(rdma_inbox(ctx, &inbox, &count));
    ck_assert(count == 1 && is_filled(inbox->data, 4000, 2, 0));
    ck_assert(is_filled(to, sizeof to, 1, 0) && is_filled(from, sizeof from, 2, 0));
}
END_TEST

START_TEST(scratch_memory_lasts_until_the_fence)
{
    long allocations = 0;
    void *block;
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    for (uint64_t step = 0; step < 6; step++) {
        size_t at = 0;
        allocations = spied.allocations;
        for (size_t size = 1; at + size <= sizeof to; at += size, size = 2 * size + 1) {
            OK(rdma_scratch(ctx, size, &block));
            EXPECT((uintptr_t)block % _Alignof(max_align_t) == 0, "a block is not aligned");
            fill(block, size, step + (uint64_t)me, at);
            OK(rdma_put(ctx, block, right, to + at, size));
        }
        OK(rdma_fence(ctx));
        EXPECT(is_filled(to, at, step + (uint64_t)left, 0), "step %d is wrong", (int)step);
    }
    EXPECT(spied.allocations == allocations, "a steady step allocates");
    REFUSED(rdma_scratch(ctx, SIZE_MAX, &block), RDMA_ERR_NO_MEMORY, "no memory");
    ck_assert_ptr_null(block);
    REFUSED(rdma_scratch(ctx, 8, NULL), RDMA_ERR_ARGUMENT, "buffer is NULL");
}
END_TEST

static void burst(void)
{
    void *block;
    OK(rdma_scratch(ctx, 8 * MIB, &block));
    memset(block, 0, 8 * MIB);
    for (size_t i = 0; i < 300000; i++) {
        OK(rdma_put(ctx, from, right, to, 8));
        OK(rdma_get(ctx, right, to + 8, from + 8, 8));
    }
    OK(rdma_send(ctx, block, right, 8 * MIB));
    OK(rdma_fence(ctx));
}

START_TEST(a_burst_is_given_back_within_16_steps_of_any_kind)
{
    rdma_halo_t *line, *faces;
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    OK(rdma_halo_create_line(ctx, left, right, 0, 0, &line));
    OK(rdma_halo_create_faces(ctx, 0, NULL, 0, &faces));
    burst();
    for (int step = 0; step < 16; step++)
        OK(rdma_fence(ctx));
    const long idle = spied.live_bytes;
    for (int kind = 0; kind < 4; kind++) {
        burst();
        ck_assert_int_ge(spied.live_bytes - idle, (long)(20 * MIB));
        OK(rdma_fence(ctx)); /* which drops the message */
        for (int step = 1; step < 16; step++)
            OK(kind == 0   ? rdma_halo_swap(line, 0, 0, NULL, NULL, NULL, NULL)
               : kind == 1 ? rdma_halo_exchange(faces, NULL)
               : kind == 2 ? rdma_fence_peers(ctx, (int[]){left, right}, 2)
                           : rdma_fence(ctx));
        ck_assert_int_le(spied.live_bytes - idle, (long)MIB);
    }
}
END_TEST

static size_t resident_between(const char *first, const char *end)
{
    static unsigned char pages[16 * MIB / (4 * KIB)];
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *start = align_up((char *)first, page);
    const size_t count = (size_t)(end - start) / page;
    size_t resident = 0;
    ck_assert(count <= sizeof pages && mincore(start, count * page, pages) == 0);
    for (size_t i = 0; i < count; i++)
        resident += pages[i] & 1;
    return resident * page;
}

START_TEST(exchanges_leave_the_queue_and_the_inbox_intact)
{
    const rdma_message_t *inbox;
    size_t count;
    rdma_halo_t *faces;
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    OK(rdma_halo_create_faces(ctx, 0, NULL, 0, &faces));
    OK(rdma_send(ctx, from, right, 1000));
    burst();
    fill(from, sizeof from, (uint64_t)me, 0);
    OK(rdma_send(ctx, from, right, 1000));
    OK(rdma_fence(ctx));
    OK(rdma_inbox(ctx, &inbox, &count));
    OK(rdma_put_copy(ctx, from, right, to, sizeof from));
    ck_assert_uint_ge(resident_between((const char *)inbox, inbox->data), 4 * MIB);
    for (int step = 0; step < 16; step++)
        OK(rdma_halo_exchange(faces, NULL));
    ck_assert_uint_le(resident_between((const char *)inbox, inbox->data), 64 * KIB);
    ck_assert(count == 1 && is_filled(inbox->data, 1000, (uint64_t)left, 0));
    OK(rdma_fence(ctx));
    ck_assert(is_filled(to, sizeof to, (uint64_t)left, 0));
}
END_TEST

/* Freeing the first block teaches glibc to serve the second from its heap, and to keep its pages.
 */
START_TEST(the_pages_of_a_burst_return_to_the_system)
{
    char *volatile first = malloc(24 * MIB);
    free(first);
    char *block = NULL;
    OK(rdma_scratch(ctx, 8 * MIB, (void **)&block));
    memset(block, 1, 8 * MIB);
    for (int step = 0; step < 17; step++)
        OK(rdma_fence(ctx));
    unsigned char page = 0;
    mincore(align_up(block + MIB, (size_t)sysconf(_SC_PAGESIZE)), 1, &page); /* fails if unmapped */
    ck_assert_int_eq(page & 1, 0);
}
END_TEST

enum { MANY = 100000 };

static rdma_status_t accumulate_word(size_t index, size_t size)
{
    return rdma_accumulate(ctx, from, right, to + index % 1000 * size, 1, RDMA_TYPE_DOUBLE,
                           RDMA_OP_SUM);
}

static rdma_status_t send_tagged(size_t index, size_t size)
{
    return rdma_send_tagged(ctx, from, right, size, (int)index);
}

static rdma_status_t send_in_place(size_t index, size_t size)
{
    void *data;
    const rdma_status_t status = rdma_send_in_place(ctx, &data, right, size, (int)(index / 100));
    if (status == RDMA_SUCCESS)
        memset(data, 0, size);
    return status;
}

/* The whole bytes that a new context allocates for each of many calls. Its buffers grow in leaps,
 * so this is the least over the second half of the calls. */
static size_t bytes_per_call(rdma_status_t (*call)(size_t index, size_t size), size_t size)
{
    size_t least = SIZE_MAX;
    close_context();
    open_context();
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    const long idle = spied.live_bytes;
    for (size_t count = 1; count <= MANY; count++) {
        OK(call(count, size));
        if (count >= MANY / 2)
            least = min_size(least, (size_t)(spied.live_bytes - idle) / count);
    }
    return least;
}

START_TEST(a_queued_accumulate_of_8_bytes_takes_at_most_16)
{
    ck_assert_uint_le(bytes_per_call(accumulate_word, 8), 16);
}
END_TEST

START_TEST(a_queued_message_of_8_bytes_takes_at_most_48)
{
    ck_assert_uint_le(bytes_per_call(send_tagged, 8), 48);
    ck_assert_uint_le(bytes_per_call(send_in_place, 8), 48);
}
END_TEST

/* Only under RDMA_TRANSPORT=msg do the counters of MPI calls see the messages. */
START_TEST(small_messages_cost_little_more_than_their_bytes)
{
    const rdma_message_t *inbox;
    size_t count;
    for (size_t size = 8; size <= 200; size *= 5) {
        ck_assert_uint_le(bytes_per_call(send_tagged, size), size + 16);
        const struct spied before = spied;
        OK(rdma_fence(ctx));
        ck_assert_uint_le((spied.sent_bytes - before.sent_bytes) / MANY, size + 16);
        ck_assert_int_le(spied.sends - before.sends, MANY / 1000);
        ck_assert_int_le(spied.allocations - before.allocations, MANY / 1000);
        OK(rdma_inbox(ctx, &inbox, &count));
        ck_assert(count == MANY && inbox[MANY - 1].tag == MANY);
    }
}
END_TEST

START_TEST(steady_steps_of_any_operation_allocate_nothing)
{
    for (size_t turn = 0; turn < (size_t)2 * OPERATION_KINDS; turn++) {
        struct trial trial;
        open_trial(&trial, turn / 2, turn % 2 ? LARGE_COUNT : 2);
        const bool collective = trial.kind->effect == SHARES;
        long allocations = 0;
        for (int step = 0; step < 3 * 2 * FENCE_KINDS; step++) {
            const enum fence_kind fence = (enum fence_kind)(step % FENCE_KINDS);
            allocations = step <= 2 * 2 * FENCE_KINDS ? spied.allocations : allocations;
            trial_reset(&trial);
            rdma_t *handle = step % 2 && !collective ? queue_of(1) : ctx;
            QUEUE_TRIAL(&trial, handle);
            OK(fence_of_kind(ctx, fence));
            if (collective && fence == PEER_FENCE)
                OK(rdma_fence(ctx));
            EXPECT_DONE(&trial);
        }
        EXPECT_OF(&trial, spied.allocations == allocations, "allocates in a steady step");
        close_trial(&trial);
    }
}
END_TEST

GROUP("queue-memory", SETUP_CONTEXT, &a_discarded_queue_writes_nothing_and_holds_nothing,
      &scratch_memory_lasts_until_the_fence, &a_burst_is_given_back_within_16_steps_of_any_kind,
      &exchanges_leave_the_queue_and_the_inbox_intact, &the_pages_of_a_burst_return_to_the_system,
      &a_queued_accumulate_of_8_bytes_takes_at_most_16,
      &small_messages_cost_little_more_than_their_bytes,
      &a_queued_message_of_8_bytes_takes_at_most_48,
      &steady_steps_of_any_operation_allocate_nothing);
