/* Every wait advances the thread's split fences, so no size turns a program into one that hangs.
 * In each test, the even pids wait for something that the odd ones do only after the fence.
 * Needs an even number of processes. */
#include "support/faults.h"

#include <pthread.h>
#include <rdma_halo.h>

/* A size that fits in a header, two just past the eager limits, and one that is sent in chunks. */
static const size_t sizes[] = {8, 16 * KIB + 1, 64 * KIB + 1, 3 * MIB};
enum load { PUT, GET, MESSAGE, SWARM, SHIFT, LOADS };

static char from[3 * MIB], to[sizeof from];
static rdma_t *second;
static rdma_halo_t *line;

static void prepare(void)
{
    OK(rdma_register_global(ctx, from, sizeof from, NULL));
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    OK(rdma_halo_create_line(ctx, left, right, sizeof from, 0, &line));
    OK(rdma_init(MPI_COMM_WORLD, &second));
}

static void queue(enum load load, size_t size, uint64_t key)
{
    fill(load == SHIFT ? to : from, size, key + (uint64_t)me, 0);
    if (load == PUT || load == SHIFT)
        OK(rdma_put(ctx, load == SHIFT ? to : from, right, to, size));
    else if (load == GET)
        OK(rdma_get(ctx, left, from, to, size));
    else if (load == MESSAGE)
        OK(rdma_send(ctx, from, right, size));
    for (size_t at = 0; load == SWARM && at < size; at += 512)
        OK(rdma_put(ctx, from + at, right, to + at, min_size(size - at, 512)));
}

static void expect_arrived(enum load load, size_t size, uint64_t key)
{
    const rdma_message_t *inbox;
    size_t count;
    OK(rdma_inbox(ctx, &inbox, &count));
    ck_assert_uint_eq(count, load == MESSAGE);
    EXPECT(is_filled(count ? inbox->data : to, size, key + (uint64_t)left, 0),
           "load %d of %zu bytes is wrong", load, size);
}

static void swap(void)
{
    int sent = me, prev = -1, next = -1;
    OK(rdma_halo_swap(line, 1, sizeof sent, (const void *[]){&sent}, (const void *[]){&sent},
                      (void *[]){&prev}, (void *[]){&next}));
    EXPECT(prev == left && next == right, "a swap gave %d and %d", prev, next);
}

static void fence_second(void)
{
    OK(rdma_fence(second));
}

static void test_second(void)
{
    OK(rdma_fence_begin(second));
    for (int ready = 0; !ready;)
        OK(rdma_fence_test(second, &ready));
    OK(rdma_fence_end(second));
}

static void fence_peers_second(void)
{
    OK(rdma_fence_peers(second, (int[]){left, right}, 2));
}

static void open_third(void)
{
    rdma_t *third;
    OK(rdma_init(MPI_COMM_WORLD, &third));
    OK(rdma_finalize(third));
}

static rdma_status_t fence_around(void (*between)(void))
{
    if (me % 2) {
        const rdma_status_t status = rdma_fence(ctx);
        between();
        return status;
    }
    OK(rdma_fence_begin(ctx));
    between();
    return rdma_fence_end(ctx);
}

static rdma_status_t peer_fence_around(void (*between)(void))
{
    const int peers[] = {left, right};
    OK(me % 2 ? rdma_fence_peers(ctx, peers, 2) : rdma_fence_peers_begin(ctx, peers, 2));
    between();
    return me % 2 ? RDMA_SUCCESS : rdma_fence_end(ctx);
}

static void go_on_in_any_wait(rdma_status_t (*around)(void (*between)(void)))
{
    void (*const waits[])(void) = {swap, fence_second, test_second, fence_peers_second};
    uint64_t key = 0;
    prepare();
    for (size_t i = 0; i < COUNT_OF(sizes) * LOADS * COUNT_OF(waits); i++, key += 1000) {
        const size_t size = sizes[i % COUNT_OF(sizes)];
        const enum load load = i / COUNT_OF(sizes) % LOADS;
        queue(load, size, key);
        OK(around(waits[i / COUNT_OF(sizes) / LOADS]));
        expect_arrived(load, size, key);
    }
    queue(GET, LARGE, key);
    OK(around(open_third));
    expect_arrived(GET, LARGE, key);
    OK(rdma_finalize(second));
}

START_TEST(a_split_fence_goes_on_in_any_wait)
{
    go_on_in_any_wait(fence_around);
}
END_TEST

START_TEST(a_split_peer_fence_goes_on_in_any_wait)
{
    go_on_in_any_wait(peer_fence_around);
}
END_TEST

START_TEST(two_split_fences_end_in_either_order)
{
    static char other[sizeof from];
    prepare();
    OK(rdma_register_global(second, other, sizeof other, NULL));
    queue(PUT, sizeof from, 0);
    OK(rdma_get(second, left, other, other, sizeof other));
    fill(other, sizeof other, (uint64_t)me + 50, 0);
    OK(rdma_fence_begin(ctx));
    OK(rdma_fence_begin(second));
    OK(rdma_fence_end(me % 2 ? ctx : second));
    OK(rdma_fence_end(me % 2 ? second : ctx));
    expect_arrived(PUT, sizeof from, 0);
    ck_assert(is_filled(other, sizeof other, (uint64_t)left + 50, 0));
    OK(rdma_finalize(second));
}
END_TEST

static void swap_wrongly(void)
{
    REFUSED(rdma_halo_swap(line, -1, 0, NULL, NULL, NULL, NULL), RDMA_ERR_ARGUMENT,
            "nfields is -1");
}

/* Pid 0 finds no memory for the message while it waits in a swap that has a refusal of its own. */
START_TEST(a_refusal_in_the_background_is_kept_for_the_end)
{
    prepare();
    queue(MESSAGE, sizeof from, 0);
    if (me == 0) {
        OK(rdma_fence_begin(ctx));
        spied.fail_at = spied.allocations + 1;
        swap_wrongly();
        REFUSED(rdma_fence_end(ctx), RDMA_ERR_NO_MEMORY, "rdma_fence_end: no memory");
    } else {
        REFUSED(rdma_fence(ctx), RDMA_ERR_NO_MEMORY, "because of pid 0: no memory");
        swap_wrongly();
    }
    OK(fence_around(swap));
    expect_arrived(MESSAGE, sizeof from, 0);
    OK(rdma_finalize(second));
}
END_TEST

static void *begin_fence(void *unused)
{
    OK(rdma_fence_begin(ctx));
    return unused;
}

START_TEST(a_fence_passes_to_the_thread_that_uses_its_context_next)
{
    pthread_t thread;
    int ready = 0;
    prepare();
    queue(PUT, sizeof from, 0);
    ck_assert(!pthread_create(&thread, NULL, begin_fence, NULL) && !pthread_join(thread, NULL));
    OK(rdma_fence_test(ctx, &ready));
    if (me % 2 == 0)
        fence_second();
    OK(rdma_fence_end(ctx));
    if (me % 2)
        fence_second();
    expect_arrived(PUT, sizeof from, 0);
    OK(rdma_finalize(second));
}
END_TEST

/* The fence has finished its rendezvous transfers by the time that the caller writes to the
 * destination. */
START_TEST(the_check_sees_a_write_after_the_rendezvous)
{
    close_context();
    open_context_with("RDMA_CHECK", "on");
    OK(rdma_stats_start(ctx));
    prepare();
    for (int wrong = 0; wrong < 2; wrong++) {
        queue(PUT, sizeof from, (uint64_t)wrong);
        OK(me % 2 ? rdma_fence(ctx) : rdma_fence_begin(ctx));
        swap();
        pause_ms(1);
        for (int ready = 0, i = 0; me % 2 == 0 && i < 100; i++)
            OK(rdma_fence_test(ctx, &ready));
        if (me % 2 == 0) {
            to[77] = (char)(to[77] + wrong);
            OK(rdma_fence_end(ctx));
        }
        ck_assert_int_eq(counter(RDMA_STAT_CHECK_ERRORS), me % 2 ? 0 : wrong);
    }
    OK(rdma_finalize(second));
}
END_TEST

/* Pid 1 has answered and is not in the library, so its bytes are still to come. */
START_TEST(memory_that_is_given_up_in_a_fence_is_not_written_afterwards)
{
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, to, sizeof to, &slot));
    if (me == 1)
        OK(rdma_put(ctx, from, 0, to, sizeof to));
    OK(rdma_fence_begin(ctx));
    for (int ready = 0; !ready;)
        OK(rdma_fence_test(ctx, &ready));
    if (me == 1)
        pause_ms(100);
    if (me == 0) {
        OK(rdma_deregister_later(ctx, slot, 1));
        fill(to, sizeof to, 99, 0);
    }
    const rdma_status_t status = rdma_fence_end(ctx);
    EXPECT(me > 0 || is_filled(to, sizeof to, 99, 0), "the released region was written");
    REFUSED(status, me == 0 ? RDMA_ERR_UNREGISTERED : RDMA_SUCCESS, "has released");
}
END_TEST

/* The last process to come finds the fence ready, and ends it while the others leave the barrier of
 * rdma_init. The last two contexts are left to MPI_Finalize, where the same can happen. */
START_TEST(all_leave_a_context_inside_a_split_fence)
{
    static char bytes[64 * KIB + 1], old;
    for (int round = 0; round < 6; round++) {
        rdma_t *other = NULL, *idle = NULL;
        OK(rdma_init(MPI_COMM_WORLD, &other));
        OK(rdma_init(MPI_COMM_WORLD, &idle));
        OK(rdma_register_global(other, bytes, sizeof bytes, NULL));
        OK(rdma_put(other, bytes, right, bytes, sizeof bytes));
        if (round % 2) /* whose results are one more round, which only a fence's end posts */
            OK(rdma_fetch_op(other, bytes, right, bytes, &old, RDMA_TYPE_INT8, RDMA_OP_SUM));
        OK(rdma_fence_begin(other));
        OK(rdma_finalize_later(other));
        OK(rdma_finalize_later(idle));
        if (me == round % nprocs)
            usleep(2000);
    }
}
END_TEST

GROUP("progress", SETUP_CONTEXT, &a_split_fence_goes_on_in_any_wait,
      &a_split_peer_fence_goes_on_in_any_wait, &two_split_fences_end_in_either_order,
      &a_refusal_in_the_background_is_kept_for_the_end,
      &a_fence_passes_to_the_thread_that_uses_its_context_next,
      &the_check_sees_a_write_after_the_rendezvous,
      &memory_that_is_given_up_in_a_fence_is_not_written_afterwards,
      &all_leave_a_context_inside_a_split_fence);
