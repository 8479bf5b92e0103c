/* The peer fence: whom it waits for, and what it refuses. */
#include "support/harness.h"

#include <rdma_binding.h>

static void wait_for_token(int pid)
{
    MPI_Recv(NULL, 0, MPI_INT, pid, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void pass_token(int pid)
{
    MPI_Send(NULL, 0, MPI_INT, pid, 0, MPI_COMM_WORLD);
}

START_TEST(a_pair_steps_on_while_the_others_block_in_mpi)
{
    static char bytes[3 * MIB];
    const int other = nprocs - 1 - me;
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    for (size_t size = 1; size <= sizeof bytes && (me == 0 || other == 0); size *= 5) {
        fill(bytes, size, size + (size_t)me, 0);
        OK(rdma_put(ctx, bytes, other, bytes, size));
        OK(rdma_fence_peers(ctx, &other, 1));
        ck_assert(is_filled(bytes, size, size + (size_t)other, 0));
        OK(rdma_get(ctx, other, bytes, bytes, size));
        OK(rdma_fence_peers(ctx, &other, 1));
        ck_assert(is_filled(bytes, size, size + (size_t)me, 0));
    }
    MPI_Barrier(MPI_COMM_WORLD);
}
END_TEST

/* The processes form a chain, and pid 3 enters only when pid 0 has left. All send more than a
 * mailbox holds. */
START_TEST(it_waits_for_nobody_beyond_the_lists_of_its_peers)
{
    enum { PART = 600 * KIB };
    static char from[PART], to[2][3][PART];
    const int peers[] = {me > 0 ? me - 1 : MPI_PROC_NULL, me < nprocs - 1 ? me + 1 : MPI_PROC_NULL};
    rdma_slot_t source;
    OK(rdma_register_global(ctx, from, sizeof from, &source));
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    fill(from, PART, (uint64_t)me, 0);
    for (int side = 0; side < 2; side++) {
        if (peers[side] == MPI_PROC_NULL)
            continue;
        OK(rdma_put(ctx, from, peers[side], to[1 - side][0], PART));
        for (size_t at = 0; at < PART; at += KIB) {
            OK(rdma_put(ctx, from + at, peers[side], to[1 - side][1] + at, KIB));
            OK(rdma_get_at(ctx, peers[side], source, at, to[side][2] + at, KIB));
        }
    }
    if (me == 3)
        wait_for_token(0);
    OK(rdma_fence_peers(ctx, peers, 2));
    if (me == 0 && nprocs > 3)
        pass_token(3);
    for (int i = 0; i < 6; i++)
        ck_assert(peers[i / 3] == MPI_PROC_NULL ||
                  is_filled(to[i / 3][i % 3], PART, (uint64_t)peers[i / 3], 0));
}
END_TEST

/* Pid 0 runs ahead through more partners than it has inject buffers, and must overwrite none that
 * is still unread. */
START_TEST(changing_partners_each_get_their_own_bytes)
{
    static char bytes[1000];
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    for (int step = 0; step < 300 && nprocs > 1; step++) {
        const int other = me == 0 ? 1 + step % (nprocs - 1) : 0;
        if (me != 0 && me != 1 + step % (nprocs - 1))
            continue;
        fill(bytes, sizeof bytes, 2 * (uint64_t)step + (me == 0), 0);
        OK(rdma_put(ctx, bytes, other, bytes, sizeof bytes));
        OK(rdma_fence_peers(ctx, &other, 1));
        EXPECT(is_filled(bytes, sizeof bytes, 2 * (uint64_t)step + (me != 0), 0), "step %d", step);
    }
}
END_TEST

START_TEST(a_refused_peer_fence_keeps_the_queue)
{
    int cell = -1;
    const int both[] = {left, right}, bad[] = {left, nprocs};
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    OK(rdma_fence_peers(ctx, NULL, 0));
    OK(rdma_put(ctx, &me, right, &cell, sizeof me));
    REFUSED(rdma_fence_peers(ctx, NULL, 1), RDMA_ERR_ARGUMENT, "pids is NULL");
    REFUSED(rdma_fence_peers(ctx, both, -1), RDMA_ERR_ARGUMENT, "count is -1");
    REFUSED(rdma_fence_peers(ctx, bad, 2), RDMA_ERR_PID, "there is no pid");
    if (nprocs > 1)
        REFUSED(rdma_fence_peers(ctx, &me, 1), RDMA_ERR_BUSY, "not listed");
    ck_assert_int_eq(cell, -1);
    OK(rdma_fence_peers(ctx, both, 2));
    ck_assert_int_eq(cell, left);
    OK(rdma_fence_begin(ctx));
    REFUSED(rdma_fence_peers(ctx, NULL, 0), RDMA_ERR_BUSY, "rdma_fence_end");
    OK(rdma_fence_end(ctx));
}
END_TEST

START_TEST(a_peer_fence_short_of_memory_can_be_finished)
{
    static char bytes[MIB];
    const int both[] = {left, right}, reordered[] = {right, MPI_PROC_NULL, left, me};
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    OK(rdma_fence_peers(ctx, both, 2));
    fill(bytes, sizeof bytes, (uint64_t)me, 0);
    OK(rdma_put(ctx, bytes, right, bytes, sizeof bytes));
    spied.fail_at = spied.allocations + 1;
    REFUSED(rdma_fence_peers(ctx, both, 2), RDMA_ERR_NO_MEMORY, "memory");
    spied.fail_at = 0;
    ck_assert(is_filled(bytes, sizeof bytes, (uint64_t)me, 0));
    REFUSED(rdma_put(ctx, bytes, right, bytes, 1), RDMA_ERR_BUSY, "rdma_fence_peers again");
    REFUSED(rdma_fence(ctx), RDMA_ERR_BUSY, "rdma_fence_peers again");
    if (nprocs > 1)
        REFUSED(rdma_fence_peers(ctx, NULL, 0), RDMA_ERR_BUSY, "other pids");
    OK(rdma_fence_peers(ctx, reordered, 4));
    ck_assert(is_filled(bytes, sizeof bytes, (uint64_t)left, 0));
}
END_TEST

/* Pid 0 is refused each allocation in turn. Its right peer could write to it unaided, and its left
 * one owes it a long answer. */
START_TEST(a_peer_fence_short_of_memory_has_written_nothing)
{
    enum { PART = 200 * KIB };
    static char got[PART], from[PART];
    const int both[] = {left, right};
    char *block;
    OK(rdma_alloc(ctx, PART, RDMA_HOST, (void **)&block, NULL));
    fill(block, PART, (uint64_t)me, 0);
    fill(from, PART, (uint64_t)nprocs, 0);
    if (left == 0)
        OK(rdma_put(ctx, from, 0, block, PART));
    for (size_t at = 0; at < PART && me == 0; at += KIB)
        OK(rdma_get(ctx, left, block + at, got + at, KIB));
    for (long granted = 0;; granted = 1) {
        spied.fail_at = me == 0 ? spied.allocations + granted + 1 : 0;
        const rdma_status_t status = rdma_fence_peers(ctx, both, 2);
        spied.fail_at = 0;
        if (status == RDMA_SUCCESS)
            break;
        REFUSED(status, RDMA_ERR_NO_MEMORY, "memory");
        pause_ms(5);
        ck_assert(is_filled(block, PART, 0, 0));
    }
    ck_assert(me > 0 || is_filled(block, PART, (uint64_t)nprocs, 0));
    ck_assert(me > 0 || is_filled(got, PART, (uint64_t)left, 0));
}
END_TEST

/* Each process begins only when the one before it has, and has tested. */
START_TEST(a_split_peer_fence_begins_without_waiting)
{
    static char from[MIB], to[MIB];
    const int both[] = {left, right};
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    for (size_t size = 8; size <= sizeof to; size *= 256) {
        int ready = 1;
        fill(from, size, size + (uint64_t)me, 0);
        OK(rdma_put(ctx, from, right, to, size));
        if (me > 0)
            wait_for_token(left);
        OK(rdma_fence_peers_begin(ctx, both, 2));
        OK(rdma_fence_test(ctx, &ready));
        EXPECT(!ready || me == nprocs - 1, "ready before pid %d has begun", right);
        if (me < nprocs - 1)
            pass_token(right);
        while (!ready)
            OK(rdma_fence_test(ctx, &ready));
        OK(rdma_fence_end(ctx));
        ck_assert(is_filled(to, size, size + (uint64_t)left, 0));
    }
}
END_TEST

START_TEST(a_split_peer_fence_has_the_rules_of_a_split_fence)
{
    int cell = -1;
    const int both[] = {left, right};
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    OK(rdma_put(ctx, &me, right, &cell, sizeof me));
    REFUSED(rdma_fence_peers_begin(ctx, NULL, 1), RDMA_ERR_ARGUMENT, "pids is NULL");
    REFUSED(rdma_fence_peers_begin(ctx, &nprocs, 1), RDMA_ERR_PID, "there is no pid");
    if (nprocs > 1)
        REFUSED(rdma_fence_peers_begin(ctx, NULL, 0), RDMA_ERR_BUSY, "not listed");
    REFUSED(rdma_fence_end(ctx), RDMA_ERR_ARGUMENT, "no fence is open");

    OK(rdma_fence_peers_begin(ctx, both, 2));
    const char *const why = "call rdma_fence_end first";
    REFUSED(rdma_put(ctx, &me, right, &cell, sizeof me), RDMA_ERR_BUSY, why);
    REFUSED(rdma_discard(ctx), RDMA_ERR_BUSY, why);
    REFUSED(rdma_fence(ctx), RDMA_ERR_BUSY, why);
    REFUSED(rdma_fence_begin(ctx), RDMA_ERR_BUSY, why);
    REFUSED(rdma_fence_peers(ctx, both, 2), RDMA_ERR_BUSY, why);
    REFUSED(rdma_fence_peers_begin(ctx, both, 2), RDMA_ERR_BUSY, why);
    REFUSED(rdma_register_local(ctx, &cell, 1, NULL), RDMA_ERR_BUSY, why);
    REFUSED(rdma_finalize(ctx), RDMA_ERR_BUSY, why);
    OK(rdma_fence_end(ctx));
    ck_assert_int_eq(cell, left);

    OK(rdma_fence_begin(ctx));
    REFUSED(rdma_fence_peers_begin(ctx, NULL, 0), RDMA_ERR_BUSY, why);
    OK(rdma_fence_end(ctx));
}
END_TEST

/* The conflict buffer is refused while the caller tests. Either form then goes on from there. */
START_TEST(a_split_peer_fence_short_of_memory_can_be_finished)
{
    static char bytes[MIB];
    const int both[] = {left, right};
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    fill(bytes, sizeof bytes, (uint64_t)me, 0);
    OK(rdma_put(ctx, bytes, right, bytes, sizeof bytes));
    for (int attempt = 0; attempt < 2; attempt++) {
        OK(rdma_fence_peers_begin(ctx, both, 2));
        spied.fail_at = spied.allocations + 1;
        for (int ready = 0; !ready || spied.allocations < spied.fail_at;)
            OK(rdma_fence_test(ctx, &ready));
        REFUSED(rdma_fence_end(ctx), RDMA_ERR_NO_MEMORY, "rdma_fence_end: no memory");
        spied.fail_at = 0;
        ck_assert(is_filled(bytes, sizeof bytes, (uint64_t)me, 0));
        REFUSED(rdma_fence_end(ctx), RDMA_ERR_ARGUMENT, "no fence is open");
        REFUSED(rdma_discard(ctx), RDMA_ERR_BUSY, "rdma_fence_peers again");
        if (nprocs > 1)
            REFUSED(rdma_fence_peers_begin(ctx, NULL, 0), RDMA_ERR_BUSY, "other pids");
    }
    if (me % 2)
        OK(rdma_fence_peers_begin(ctx, both, 2));
    OK(me % 2 ? rdma_fence_end(ctx) : rdma_fence_peers(ctx, both, 2));
    ck_assert(is_filled(bytes, sizeof bytes, (uint64_t)left, 0));
}
END_TEST

/* The others begin only after pid 0 has released both regions. */
START_TEST(a_region_is_released_inside_a_split_peer_fence_without_waiting)
{
    static char unused[8], gone[MIB], kept[MIB], got[MIB];
    const int both[] = {left, right};
    rdma_slot_t slots[2];
    OK(rdma_register_global(ctx, unused, sizeof unused, &slots[0]));
    OK(rdma_register_global(ctx, gone, sizeof gone, &slots[1]));
    OK(rdma_register_global(ctx, kept, sizeof kept, NULL));
    fill(kept, sizeof kept, (uint64_t)me, 0);
    fill(gone, sizeof gone, 99, 0);
    OK(rdma_get(ctx, left, kept, got, sizeof got));
    if (me == 1)
        OK(rdma_put(ctx, kept, 0, gone, sizeof gone));
    if (me == 0) {
        OK(rdma_fence_peers_begin(ctx, both, 2));
        OK(rdma_deregister_later(ctx, slots[0], 1));
        OK(rdma_deregister_later(ctx, slots[1], 1));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    REFUSED(me == 0 ? rdma_fence_end(ctx) : rdma_fence_peers(ctx, both, 2),
            me == 0 && nprocs > 1 ? RDMA_ERR_UNREGISTERED : RDMA_SUCCESS, "has released");
    ck_assert(is_filled(got, sizeof got, (uint64_t)left, 0));
    ck_assert(is_filled(gone, sizeof gone, 99, 0));
}
END_TEST

GROUP("peer-fences", SETUP_CONTEXT, &a_pair_steps_on_while_the_others_block_in_mpi,
      &it_waits_for_nobody_beyond_the_lists_of_its_peers,
      &changing_partners_each_get_their_own_bytes, &a_refused_peer_fence_keeps_the_queue,
      &a_peer_fence_short_of_memory_can_be_finished,
      &a_peer_fence_short_of_memory_has_written_nothing, &a_split_peer_fence_begins_without_waiting,
      &a_split_peer_fence_has_the_rules_of_a_split_fence,
      &a_split_peer_fence_short_of_memory_can_be_finished,
      &a_region_is_released_inside_a_split_peer_fence_without_waiting);
