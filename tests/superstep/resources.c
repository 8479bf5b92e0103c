/* What the library uses: which MPI calls, how much memory, and what happens when that runs out. */
#include "support/harness.h"

#include <unistd.h>

#define LARGE (256 * KIB)
#define SCALARS ((size_t)70000) /* more than a mailbox holds */

static char from[4 * LARGE + 8 * SCALARS], to[sizeof from];

/* Makes a call again after each refusal for want of memory. */
#define PERSIST(call)                                                                              \
    for (rdma_status_t status; (status = (call)) != RDMA_SUCCESS; refusals++)                      \
    REFUSED(status, RDMA_ERR_NO_MEMORY, "memory")

/* A superstep that uses every protocol, and copies the left neighbour's `from` to `to`. Gives the
 * number of refusals. */
static int busy_superstep(rdma_slot_t from_slot, uint64_t key)
{
    int refusals = 0;
    fill(from, sizeof from, key + (uint64_t)me, 0);
    PERSIST(rdma_put(ctx, from, right, to, LARGE));
    PERSIST(rdma_put_copy(ctx, from + LARGE, right, to + LARGE, LARGE + 100));
    PERSIST(rdma_get_at(ctx, left, from_slot, 2 * LARGE, to + 2 * LARGE, LARGE));
    for (size_t at = 3 * LARGE; at < 4 * LARGE; at += 2 * KIB) {
        PERSIST(rdma_get_at(ctx, left, from_slot, at, to + at, KIB));
        PERSIST(rdma_put(ctx, from + at + KIB, right, to + at + KIB, KIB));
    }
    for (size_t at = 4 * LARGE; at < sizeof from; at += 8)
        PERSIST(rdma_put(ctx, from + at, right, to + at, 8));
    PERSIST(rdma_fence(ctx));
    EXPECT(is_filled(to, sizeof to, key + (uint64_t)left, 0), "the superstep gave wrong data");
    return refusals;
}

/* The same for messages, strides and accumulates, under a fence of either kind. */
static int varied_superstep(rdma_slot_t from_slot, uint64_t key, bool among_peers)
{
    const int peers[] = {left, right};
    const rdma_dim_t halves = {2, LARGE, LARGE}, lines = {LARGE / 64, 64, 64};
    const rdma_message_t *inbox;
    size_t count;
    int refusals = 0;
    fill(from, 4 * LARGE, key + (uint64_t)me, 0);
    memset(to, 0, LARGE);
    PERSIST(rdma_accumulate(ctx, from, right, to, LARGE, RDMA_TYPE_BYTE, RDMA_OP_XOR));
    PERSIST(rdma_put_strided(ctx, from + LARGE, right, to + LARGE, LARGE, 1, &halves));
    for (size_t at = 3 * LARGE; at < 3 * LARGE + 64; at += 32)
        PERSIST(rdma_get_strided_at(ctx, left, from_slot, at, to + at, 32, 1, &lines));
    PERSIST(rdma_send(ctx, from, right, 100));
    PERSIST(rdma_send(ctx, from, right, LARGE));
    PERSIST(among_peers ? rdma_fence_peers(ctx, peers, 2) : rdma_fence(ctx));
    OK(rdma_inbox(ctx, &inbox, &count));
    EXPECT(is_filled(to, 4 * LARGE, key + (uint64_t)left, 0) && count == 2 &&
               is_filled(inbox[0].data, 100, key + (uint64_t)left, 0) &&
               is_filled(inbox[1].data, LARGE, key + (uint64_t)left, 0),
           "the superstep gave wrong data");
    return refusals;
}

static rdma_slot_t register_both(void)
{
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, from, sizeof from, &slot));
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    return slot;
}

START_TEST(a_steady_superstep_allocates_nothing)
{
    const rdma_slot_t slot = register_both();
    for (uint64_t step = 0; step < 6; step++) {
        if (step == 3)
            spied.allocations = 0;
        busy_superstep(slot, step);
        varied_superstep(slot, step + 100, false);
        varied_superstep(slot, step + 200, true);
    }
    ck_assert_int_eq(spied.allocations, 0);
}
END_TEST

START_TEST(a_burst_is_given_back)
{
    const long idle = spied.live_bytes;
    const size_t count = 1000000;
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    for (size_t i = 0; i < count; i++)
        OK(rdma_put(ctx, from, right, to, 8));
    ck_assert_int_le(spied.live_bytes - idle, (long)count * 32);
    for (int step = 0; step < 2100; step++)
        OK(rdma_fence(ctx));
    ck_assert_int_le(spied.live_bytes - idle, (long)MIB);
}
END_TEST

/* Small messages follow in every superstep, or in every other. One process is enough for this. */
START_TEST(a_burst_of_messages_is_given_back)
{
    for (int run = 0; run < 4; run++) {
        rdma_t *own;
        OK(rdma_init(MPI_COMM_SELF, &own));
        const long idle = spied.live_bytes;
        for (int step = 0; step < 2060; step++) {
            const rdma_message_t *inbox;
            size_t count;
            const size_t sent = step == 0 || run < 2 || step % 2 == run % 2 ? 3 : 0;
            const size_t burst = step <= run % 2 ? 4 : 0;
            fill(from, 200, (uint64_t)step, 0);
            for (size_t i = 0; i < sent + burst; i++)
                OK(rdma_send(own, from + i, 0, i < sent ? 100 + i : 4 * LARGE));
            OK(rdma_fence(own));
            OK(rdma_inbox(own, &inbox, &count));
            EXPECT(count == sent + burst, "step %d has %zu messages", step, count);
            for (size_t i = 0; i < sent; i++)
                EXPECT(inbox[i].size == 100 + i &&
                           is_filled(inbox[i].data, 100 + i, (uint64_t)step, i),
                       "message %zu of step %d is wrong", i, step);
        }
        ck_assert_int_le(spied.live_bytes - idle, (long)MIB);
        OK(rdma_finalize(own));
    }
}
END_TEST

/* Pid 0's blocks are smaller than the others'. An address just past the end of one, which would be
 * valid on another process, must not fall in another block of pid 0. */
START_TEST(the_room_behind_a_block_names_no_other)
{
    const size_t sizes[][2] = {{8000, 9600}, {0, 0},       {0, 50000},         {64, 64},
                               {0, MIB},     {100, 70000}, {100000, 2 * LARGE}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const size_t size = sizes[i][me > 0];
        const size_t room_end = min_size(sizes[i][nprocs > 1], 2 * size + 64 * KIB);
        char *blocks[6];
        for (size_t b = 0; b < COUNT_OF(blocks); b++)
            OK(rdma_alloc(ctx, b % 2 ? 1000 : size, RDMA_HOST, (void **)&blocks[b], NULL));
        for (size_t b = 0; b < COUNT_OF(blocks); b += 2) {
            for (size_t offset = size; offset <= room_end; offset += 4)
                EXPECT(rdma_find(ctx, blocks[b] + offset, NULL, NULL) == RDMA_ERR_UNREGISTERED,
                       "offset %zu of a block of %zu bytes names another", offset, size);
            REFUSED(rdma_put(ctx, from, right, blocks[b] + room_end, 1), RDMA_ERR_UNREGISTERED,
                    "past the end of your block");
        }
        for (size_t b = 0; b < COUNT_OF(blocks); b++)
            OK(rdma_free(ctx, blocks[b]));
    }
}
END_TEST

static bool shares_host(int pid)
{
    char own[64] = "", names[64][sizeof own];
    gethostname(own, sizeof own - 1);
    MPI_Allgather(own, sizeof own, MPI_CHAR, names, sizeof own, MPI_CHAR, MPI_COMM_WORLD);
    return strcmp(names[pid], own) == 0;
}

START_TEST(each_transport_takes_its_own_path)
{
    const char *far = getenv("TEST_FAR"); /* what auto is expected to choose between hosts */
    const char *expected = transport_is("rma") ? "rma" : "msg";
    if (transport_is("auto"))
        expected = shares_host(right) || !far ? "shm" : far;
    const rdma_slot_t slot = register_both();
    if (far)
        busy_superstep(slot, 1); /* in which auto chooses */
    ck_assert_str_eq(rdma_transport_name(ctx, me), "self");
    ck_assert_str_eq(rdma_transport_name(ctx, right), nprocs > 1 ? expected : "self");
    ck_assert_ptr_null(rdma_transport_name(ctx, nprocs));

    spied = (struct spied){.live_bytes = spied.live_bytes};
    busy_superstep(slot, 0);
    if (transport_is("rma") && nprocs > 1) {
        ck_assert_uint_ge(spied.put_bytes, sizeof from - LARGE);
        ck_assert_uint_eq(spied.got_bytes, LARGE);
        ck_assert_uint_lt(spied.sent_bytes, KIB * (size_t)nprocs);
        spied.put_bytes = 0;
        OK(rdma_put(ctx, from, right, to, 1));
        OK(rdma_fence(ctx));
        ck_assert_uint_gt(spied.put_bytes, 0);
    } else if (transport_is("msg") || !far) {
        ck_assert(spied.windows == 0 && spied.window_fences == 0 && spied.put_bytes == 0);
        ck_assert_int_eq(spied.sends > 0, transport_is("msg") && nprocs > 1);
    } else if (strcmp(expected, "rma") == 0) {
        ck_assert_uint_ge(spied.put_bytes, 2 * LARGE);
    }
}
END_TEST

GROUP("resources", SETUP_CONTEXT, &a_steady_superstep_allocates_nothing, &a_burst_is_given_back,
      &a_burst_of_messages_is_given_back, &the_room_behind_a_block_names_no_other,
      &each_transport_takes_its_own_path);

static int whole_life(void)
{
    int refusals = 0;
    void *block;
    rdma_slot_t slot;
    PERSIST(rdma_init(MPI_COMM_WORLD, &ctx));
    PERSIST(rdma_register_global(ctx, from, sizeof from, &slot));
    PERSIST(rdma_alloc(ctx, 100 + (size_t)me, RDMA_HOST, &block, NULL));
    PERSIST(rdma_register_global(ctx, to, sizeof to, NULL));
    PERSIST(rdma_register_local(ctx, from, sizeof from, NULL));
    refusals += varied_superstep(slot, 100, true);
    refusals += busy_superstep(slot, 0);
    refusals += varied_superstep(slot, 200, false);
    OK(rdma_free(ctx, block));
    OK(rdma_finalize(ctx));
    ctx = NULL;
    return refusals;
}

START_TEST(any_allocation_may_fail_and_be_tried_again)
{
    const long live = spied.live_bytes;
    int refusals = 0;
    setenv("RDMA_ON_ERROR", "silent", 1);
    for (long turn = 1, reached = 1; reached; turn++) {
        spied.allocations = 0;
        spied.fail_at = me == nprocs - 1 ? turn : 0;
        memset(to, 0, sizeof to);
        refusals += whole_life();
        EXPECT(spied.live_bytes == live, "memory leaks when allocation %ld fails", turn);
        reached = spied.allocations >= turn;
        MPI_Bcast(&reached, 1, MPI_LONG, nprocs - 1, MPI_COMM_WORLD);
    }
    spied.fail_at = 0;
    ck_assert_int_gt(refusals, 10);
}
END_TEST

GROUP("allocation-retries", SETUP_MPI, &any_allocation_may_fail_and_be_tried_again);
