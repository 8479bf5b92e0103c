/* Halos and split fences on a device under RDMA_PROGRESS=thread, on two processes. Pid 0 begins
 * while a gate holds its stream shut, so any wait for the device there fails the test. */
#include "support/beacon.h"
#include "support/halo_ring.h"
#include "support/vendor.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void begin(struct ring *ring)
{
    if (ring->kind != RING_LINE) {
        OK(ring_begin(ring));
        return;
    }
    const void *sent[] = {ring_block(ring, true)};
    OK(rdma_halo_swap_begin(ring->halo, 1, RING_BLOCK, sent, sent,
                            (void *[]){ring_block(ring, false)},
                            (void *[]){ring->array + 2 * RING_BLOCK}));
}

static void end(struct ring *ring)
{
    OK(rdma_halo_end(ring->halo));
    ring_check(ring_read(ring), ring->step);
}

/* Gives NULL on pid 1, and in a first step on a real driver, which may wait when it allocates. */
static struct app_gate *begin_behind_gate(struct ring *ring)
{
    const bool shuts = me == 0 && (standin() || ring->step > 0);
    struct app_gate *gate = shuts ? app_shut_gate(ring->stream) : NULL;
    ring_write(ring);
    begin(ring);
    return gate;
}

/* Pid 1 has its bytes before pid 0 returns from this. */
static void sleep_until_the_neighbour_has_ended(struct app_gate *gate)
{
    if (gate)
        app_open_gate(gate);
    EXPECT(beacon_await(1), "the neighbour did not finish");
}

/* In the last step, pid 0's stream is being captured meanwhile, so the thread cannot use it. */
static void take_steps(struct ring *ring)
{
    void *native = NULL;
    OK(app_vendor()->native(ring->stream, &native));
    for (int step = 0; step <= WARM_STEPS; step++) {
        const bool captures = me == 0 && step == WARM_STEPS;
        struct app_gate *gate = begin_behind_gate(ring);
        if (captures)
            app_capture(native, true);
        if (me == 0)
            sleep_until_the_neighbour_has_ended(gate);
        if (captures)
            app_capture(native, false);
        end(ring);
        if (me == 1)
            beacon_signal();
    }
}

START_TEST(begin_returns_before_the_pack_and_the_thread_sends)
{
    beacon_open();
    for (enum ring_route route = 0; route < ROUTES; route++) {
        if (!open_context_by(route))
            continue;
        for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
            struct ring ring = ring_open(kind, APP_DEVICE, true);
            snprintf(test_position, sizeof test_position, "route %d, kind %d: ", route, kind);
            take_steps(&ring);
            ring_close(&ring, APP_DEVICE);
        }
        close_routed_context();
    }
    beacon_close();
}
END_TEST

static void pass_a_long_face(char *bytes, size_t size, uint64_t key)
{
    const rdma_face_t face = {
        .pid = right, .send_size = me == 0 ? size : 0, .receive_size = me == 0 ? 0 : size};
    rdma_stream_t *stream = app_stream_open();
    rdma_halo_t *halo = NULL;
    void *buffer = NULL;
    OK(rdma_halo_create_faces(ctx, 1, &face, RDMA_HALO_DEVICE, &halo));
    OK(rdma_halo_set_stream(halo, stream));
    if (me == 0) {
        fill(bytes, size, key, 0);
        OK(rdma_halo_send_buffer(halo, 0, &buffer));
        app_write_slowly(stream, buffer, bytes, size);
        struct app_gate *gate = app_shut_gate(stream);
        OK(rdma_halo_begin(halo, NULL));
        sleep_until_the_neighbour_has_ended(gate);
        OK(rdma_halo_end(halo));
    } else {
        OK(rdma_halo_exchange(halo, NULL));
        OK(rdma_halo_receive_buffer(halo, 0, &buffer));
        app_finish_reading(app_read_slowly(stream, buffer, size), bytes);
        beacon_signal();
        EXPECT(is_filled(bytes, size, key, 0), "the face is wrong");
    }
    OK(rdma_halo_destroy(halo));
    app_stream_close(stream);
}

START_TEST(so_it_does_with_a_long_face)
{
    char *bytes = must_allocate(16 * MIB);
    beacon_open();
    for (enum ring_route route = ROUTE_BOUNCED; route <= ROUTE_MESSAGES; route++) {
        open_context_by(route);
        pass_a_long_face(bytes, route == ROUTE_MESSAGES ? 16 * MIB : MIB, route);
        close_routed_context();
    }
    beacon_close();
    free(bytes);
}
END_TEST

/* A large put, a large get and a small put, whose source a kernel has yet to write. */
static void fence_while_asleep(char *block, size_t size, rdma_stream_t *stream, bool global)
{
    char *bytes = must_allocate(3 * size);
    fill(bytes, size, 2 * (uint64_t)me + global, 0);
    app_write_slowly(stream, block, bytes, size);
    OK(rdma_put(ctx, block, right, block + size, size - 8));
    OK(rdma_put(ctx, block + size - 8, right, block + 2 * size - 8, 8));
    OK(rdma_get(ctx, left, block, block + 2 * size, size));
    OK(global ? rdma_fence_begin(ctx) : rdma_fence_peers_begin(ctx, &right, 1));
    if (me == 0)
        sleep_until_the_neighbour_has_ended(NULL);
    OK(rdma_fence_end(ctx));
    app_finish_reading(app_read_slowly(stream, block + size, 2 * size), bytes + size);
    if (me == 1)
        beacon_signal();
    for (size_t at = size; at < 3 * size; at += size)
        EXPECT(is_filled(bytes + at, size, 2 * (uint64_t)left + global, 0), "wrong from %zu", at);
    free(bytes);
}

START_TEST(a_peer_finishes_a_fence_on_the_device_while_the_caller_sleeps)
{
    const enum ring_route routes[] = {ROUTE_IPC, ROUTE_BOUNCED, ROUTE_MESSAGES};
    beacon_open();
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        open_context_by(routes[i]);
        rdma_stream_t *stream = app_stream_open();
        char *block = app_alloc(APP_DEVICE, 3 * MIB);
        OK(rdma_register_global(ctx, block, 3 * MIB, NULL));
        OK(rdma_set_stream(ctx, stream));
        for (int turn = 0; turn < 4; turn++) {
            snprintf(test_position, sizeof test_position, "route %d, turn %d: ", routes[i], turn);
            fence_while_asleep(block, MIB, stream, turn % 2);
        }
        close_routed_context();
        app_stream_close(stream);
        app_free(APP_DEVICE, block);
    }
    beacon_close();
}
END_TEST

static void *open_late(void *gate)
{
    pause_ms(30);
    if (gate)
        app_open_gate(gate);
    return NULL;
}

/* Pid 0's sends are still to go when its next call starts. Pid 1 needs them before its own. */
static pthread_t leave_sends_pending(struct ring *ring)
{
    pthread_t opener;
    ring_step(ring);
    ck_assert_int_eq(pthread_create(&opener, NULL, open_late, begin_behind_gate(ring)), 0);
    if (me == 1)
        end(ring);
    return opener;
}

enum sequel { FENCE, OTHER_PLAN, DESTROY_LATER, FINALIZE_LATER, SEQUELS };

static void follow_begin_with(enum sequel sequel)
{
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, true);
    struct ring other = ring_open(RING_INDEX, APP_DEVICE, true);
    ring_step(&other);
    OK(rdma_set_stream(ctx, other.stream));
    OK(rdma_fence(ctx));
    const pthread_t opener = leave_sends_pending(&ring);
    if (sequel == FENCE)
        OK(rdma_fence(ctx));
    else if (sequel == OTHER_PLAN)
        ring_step(&other);
    else
        OK(sequel == DESTROY_LATER ? rdma_halo_destroy_later(ring.halo, 1)
                                   : rdma_finalize_later(ctx));
    if (me == 1)
        beacon_signal();
    else
        sleep_until_the_neighbour_has_ended(NULL);
    pthread_join(opener, NULL);
    if (me == 0 && sequel < DESTROY_LATER)
        end(&ring);
    if (sequel != FINALIZE_LATER)
        close_context();
    open_context();
    app_stream_close(ring.stream);
    app_stream_close(other.stream);
    app_free(APP_DEVICE, ring.array);
    app_free(APP_DEVICE, other.array);
}

START_TEST(any_call_may_follow_while_sends_are_pending)
{
    beacon_open();
    for (enum ring_route route = ROUTE_BOUNCED; route <= ROUTE_MESSAGES; route++) {
        open_context_by(route);
        for (enum sequel sequel = 0; sequel < SEQUELS; sequel++) {
            snprintf(test_position, sizeof test_position, "route %d, sequel %d: ", route, sequel);
            follow_begin_with(sequel);
        }
        close_routed_context();
    }
    beacon_close();
}
END_TEST

static void *exchange_twice(void *data)
{
    struct ring *ring = data;
    for (int step = 0; step < 2; step++)
        OK(rdma_halo_exchange(ring->halo, (void *[]){ring->array}));
    OK(rdma_stream_synchronize(ring->stream));
    return NULL;
}

/* The second thread's exchanges let the neighbour overwrite an inbox of the first thread's. */
START_TEST(threads_may_take_turns_on_a_plan_with_the_per_thread_stream)
{
    pthread_t second;
    open_context();
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, false);
    OK(app_vendor()->adopt((void *)2, &ring.stream));
    OK(rdma_halo_set_stream(ring.halo, ring.stream));
    for (int step = 0; step < WARM_STEPS; step++)
        ring_step(&ring);
    struct ring copy = ring;
    copy.array = app_alloc(APP_DEVICE, 2 * RING_BLOCK);
    ring_write(&ring);
    OK(ring_begin(&ring));
    OK(rdma_stream_synchronize(ring.stream)); /* so that only the unpack is left queued */
    app_delay(ring.stream);
    OK(ring_end(&ring));
    ck_assert_int_eq(pthread_create(&second, NULL, exchange_twice, &copy), 0);
    pthread_join(second, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    ring_check(ring_read(&ring), ring.step);
    close_context();
    OK(rdma_stream_destroy(ring.stream));
    app_free(APP_DEVICE, ring.array);
    app_free(APP_DEVICE, copy.array);
}
END_TEST

GROUP("device-halo-thread", SETUP_THREADS, &begin_returns_before_the_pack_and_the_thread_sends,
      &so_it_does_with_a_long_face, &a_peer_finishes_a_fence_on_the_device_while_the_caller_sleeps,
      &any_call_may_follow_while_sends_are_pending,
      &threads_may_take_turns_on_a_plan_with_the_per_thread_stream);

/* The job's last test. Pid 0 goes on to MPI_Finalize while pid 1 still needs its bytes. */
START_TEST(a_process_may_end_while_sends_are_pending)
{
#ifdef MPICH_VERSION
    SKIP_UNLESS(false, "MPICH aborts if MPI_Finalize starts while the thread is in MPI");
#endif
    open_context_by(ROUTE_MESSAGES);
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, true);
    pthread_detach(leave_sends_pending(&ring));
}
END_TEST

GROUP("device-halo-exit", SETUP_THREADS, &a_process_may_end_while_sends_are_pending);

/* Only the thread polls, and only one poll fails. */
static struct ring fail_a_poll(void)
{
    open_context_by(ROUTE_MESSAGES);
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, true);
    struct app_gate *gate = begin_behind_gate(&ring);
    if (me == 1)
        MPI_Barrier(MPI_COMM_WORLD); /* until the job ends */
    while (!standin()->fail_nth(STANDIN_SYNC, 1))
        pause_ms(1);
    standin()->fail_nth(STANDIN_SYNC, 0);
    app_open_gate(gate);
    return ring;
}

START_TEST(a_failure_that_the_thread_meets_comes_back_from_end)
{
    SKIP_UNLESS(standin(), "needs the stand-in");
    struct ring ring = fail_a_poll();
    REFUSED(rdma_halo_end(ring.halo), RDMA_ERR_DEVICE, "EventQuery failed");
    REFUSED(ring_begin(&ring), RDMA_ERR_DEVICE, "the context is unusable");
    puts("the error was final");
    fflush(stdout);
    _exit(EXIT_FAILURE);
}
END_TEST

GROUP("device-halo-thread-fault", SETUP_THREADS,
      &a_failure_that_the_thread_meets_comes_back_from_end);

/* As when the driver has shut down before the library's exit handler runs. */
START_TEST(an_exit_that_cannot_send_ends_the_job)
{
    SKIP_UNLESS(standin(), "needs the stand-in");
    fail_a_poll();
    exit(EXIT_SUCCESS);
}
END_TEST

GROUP("device-halo-exit-fault", SETUP_THREADS, &an_exit_that_cannot_send_ends_the_job);
