/* Halos on a device: what they wait for, and what they cost. */
#include "device/device.h"

#include "support/grid_model.h"
#include "support/halo_ring.h"
#include "support/vendor.h"

#include <rdma_binding.h>

/* The host queues all steps before it looks at any, and one process's readers lag far behind. */
static void run_ahead(struct ring *ring)
{
    enum { STEPS = 8 };
    struct app_reading *readings[STEPS];
    for (size_t i = 0; i < STEPS; i++) {
        ring_write(ring);
        OK(ring_begin(ring));
        OK(ring_end(ring));
        for (int k = 0; me == nprocs - 1 && k < 3; k++)
            app_delay(ring->stream);
        readings[i] = ring_read(ring);
    }
    if (me == nprocs - 1)
        pause_ms(2);
    for (size_t i = 0; i < STEPS; i++)
        ring_check(readings[i], i + 1);
}

START_TEST(the_host_runs_ahead_of_slow_readers)
{
    for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
        struct ring ring = ring_open(kind, APP_DEVICE, true);
        run_ahead(&ring);
        ring_close(&ring, APP_DEVICE);
    }
}
END_TEST

/* A process that only receives has no pack to wait for, so its uploads can lag by several steps. */
START_TEST(a_receiver_runs_ahead_of_its_uploads)
{
    const rdma_face_t faces[] = {
        {.pid = me == 0 ? right : MPI_PROC_NULL, .send_size = RING_BLOCK},
        {.pid = left == 0 ? left : MPI_PROC_NULL, .receive_size = RING_BLOCK}};
    struct ring ring = {.kind = RING_FACES, .stream = app_stream_open()};
    struct app_reading *readings[5];
    OK(rdma_halo_create_faces(ctx, 2, faces, RDMA_HALO_DEVICE, &ring.halo));
    OK(rdma_halo_set_stream(ring.halo, ring.stream));
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        if (me == 0)
            ring_write(&ring);
        app_delay(ring.stream);
        OK(rdma_halo_exchange(ring.halo, NULL));
        readings[i] = left == 0 ? ring_read(&ring) : NULL;
    }
    for (size_t i = 0; left == 0 && i < COUNT_OF(readings); i++)
        ring_check(readings[i], i + 1);
    OK(rdma_halo_destroy(ring.halo));
    app_stream_close(ring.stream);
}
END_TEST

/* Pid 0 begins only when the others' interior work is complete. Each then ends only after its left
 * neighbour has, and until then calls nothing but MPI. */
START_TEST(interior_work_and_mpi_go_on_between_begin_and_end)
{
    for (enum ring_kind kind = 0; kind < RING_LINE; kind++) {
        struct ring ring = ring_open(kind, APP_DEVICE, true);
        for (int step = 0; step <= WARM_STEPS; step++) {
            char byte = 0;
            ring_write(&ring);
            if (me > 0) {
                OK(ring_begin(&ring));
                app_finish_reading(app_read_slowly(ring.stream, ring.array, 1), &byte);
            }
            MPI_Barrier(MPI_COMM_WORLD);
            if (me == 0)
                OK(ring_begin(&ring));
            else
                MPI_Recv(&byte, 1, MPI_CHAR, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            OK(ring_end(&ring));
            ring_check(ring_read(&ring), ring.step);
            if (me < nprocs - 1)
                MPI_Send(&byte, 1, MPI_CHAR, right, 0, MPI_COMM_WORLD);
        }
        ring_close(&ring, APP_DEVICE);
    }
}
END_TEST

static struct standin_counters counters(void)
{
    return standin() ? standin()->count() : (struct standin_counters){0};
}

#define GROWTH(member) (after.member - before.member)

START_TEST(a_steady_step_allocates_nothing_and_on_a_node_never_waits_for_the_device)
{
    for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
        struct ring ring = ring_open(kind, APP_DEVICE, true);
        for (int step = 0; step < WARM_STEPS; step++)
            ring_step(&ring);
        const long allocations = spied.allocations;
        const struct standin_counters before = counters();
        ring_step(&ring);
        ring_step(&ring);
        const struct standin_counters after = counters();
        EXPECT(spied.allocations == allocations, "kind %d allocates", kind);
        ck_assert_int_eq(GROWTH(calls[STANDIN_ALLOC]) + GROWTH(calls[STANDIN_CREATE]), 0);
        ck_assert_int_eq(GROWTH(calls[STANDIN_OPEN]) + GROWTH(device_syncs), 0);
        if (standin() && app_expects_kernels()) {
            ck_assert_int_eq(GROWTH(launches), kind == RING_FACES ? 0 : 4);
            ck_assert_int_eq(GROWTH(pageable_copies), 0);
        }
        /* The layer hands a line's pieces to its kernel through pinned memory. */
        if (standin() && app_expects_kernels() && ring_is_direct()) {
            ck_assert_int_eq(GROWTH(to_host.copies) + GROWTH(on_device.copies), 0);
            ck_assert(kind == RING_LINE || GROWTH(to_device.copies) == 0);
            ck_assert(kind == RING_LINE || app_backend() == RDMA_BACKEND_HIP ||
                      GROWTH(calls[STANDIN_SYNC]) == 0);
        }
        ring_close(&ring, APP_DEVICE);
    }
}
END_TEST

START_TEST(one_launch_packs_all_faces_and_fields)
{
    struct model model = {.grid = {.ndims = 3, .periodic = {1, 1, 1}}};
    const size_t extents[] = {8, 6, 4};
    rdma_field_t field = {.elem_size = 16, .lo = {2, 1, 1}, .hi = {1, 1, 2}};
    OK(rdma_grid_choose(ctx, extents, &model.grid));
    model_add_field(&model, field, extents);
    field.order = RDMA_ORDER_FORTRAN;
    model_add_field(&model, field, extents);
    field.wire = RDMA_WIRE_FIXED16;
    field.parity = RDMA_PARITY_ODD;
    model_add_field(&model, field, extents);
    model_open(&model);
    model.home.kind = HOME_DEVICE;
    for (int step = 0; step <= WARM_STEPS; step++) {
        const struct standin_counters before = counters();
        model_exchange(&model);
        model_begin(&model);
        model_end(&model);
        const struct standin_counters after = counters();
        ck_assert_int_eq(GROWTH(launches), standin() && app_expects_kernels() ? 4 : 0);
    }
    model_close(&model);

    /* Or else a real driver would pass every test by way of the host. */
    struct job job = {0};
    EXPECT(standin() || rdmai_kernel_find(&job, rdma_device_index(), "halo_boxes"), "%s",
           job.cause);
}
END_TEST

/* Long enough to be bounced in several chunks, which end in the middle of a message. */
START_TEST(long_faces_arrive_whole)
{
    struct model model = {.grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}}};
    model_add_field(&model, (rdma_field_t){.elem_size = 288 * KIB, .lo = {1}, .hi = {1}},
                    (size_t[]){(size_t)nprocs});
    model_open(&model);
    model.home.kind = HOME_DEVICE;
    model_exchange(&model);
    model_close(&model);
}
END_TEST

START_TEST(a_plan_may_have_more_fields_than_a_launch)
{
    enum { FIELDS = 100 };
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    static rdma_field_t fields[FIELDS];
    int cells[FIELDS][2];
    void *data[FIELDS];
    char *device = app_alloc(APP_DEVICE, sizeof cells);
    for (int i = 0; i < FIELDS; i++) {
        fields[i] = (rdma_field_t){.elem_size = sizeof(int), .interior = {1}, .lo = {1}};
        cells[i][0] = cells[i][1] = i * nprocs + me;
        data[i] = device + (size_t)i * sizeof cells[0];
    }
    rdma_halo_t *halo;
    OK(rdma_halo_create(ctx, &grid, FIELDS, fields, 0, &halo));
    app_write_slowly(NULL, device, cells, sizeof cells);
    OK(rdma_halo_exchange(halo, data));
    app_copy(cells, device, sizeof cells);
    for (int i = 0; i < FIELDS; i++)
        EXPECT(cells[i][0] == i * nprocs + left, "field %d is wrong", i);
    app_free(APP_DEVICE, device);
}
END_TEST

/* Such arrays cannot be exported, but only the plan's own buffers need be. */
START_TEST(managed_and_pool_arrays_are_exchanged_and_streams_may_change)
{
    for (enum app_memory memory = APP_DEVICE; memory <= APP_POOL; memory++) {
        if (!app_has(memory))
            continue;
        struct ring ring = ring_open(memory == APP_POOL ? RING_INDEX : RING_GRID, memory, true);
        rdma_stream_t *stream = ring.stream;
        for (int step = 0; step < 6; step++) {
            ring_write(&ring);
            OK(ring_begin(&ring));
            OK(ring_end(&ring));
            ring.stream = step % 2 ? stream : NULL;
            OK(rdma_halo_set_stream(ring.halo, ring.stream));
            ring_check(ring_read(&ring), ring.step);
        }
        ring_close(&ring, memory);
    }
}
END_TEST

/* Each change makes new tables, while the exchange before it has yet to read the old ones. */
START_TEST(a_list_plan_changes_while_its_work_is_queued)
{
    enum { CELLS = 64 };
    int64_t positions[2 * CELLS], cells[2 * CELLS];
    int64_t *array = app_alloc(APP_DEVICE, sizeof cells);
    rdma_stream_t *stream = app_stream_open();
    rdma_halo_t *halo = NULL;
    for (int i = 0; i < 2 * CELLS; i++)
        positions[i] = i;
    OK(rdma_halo_create_lists(ctx, 0, NULL, RDMA_TYPE_INT64, 1, 0, &halo));
    OK(rdma_halo_set_stream(halo, stream));
    for (size_t count = CELLS; count > 0; count /= 2) {
        const rdma_list_t lists[] = {
            {.pid = right, .nsend = count, .send = positions},
            {.pid = left, .nreceive = count, .receive = positions + CELLS}};
        OK(rdma_halo_set_lists(halo, 2, lists));
        for (int i = 0; i < 2 * CELLS; i++)
            cells[i] = 1000 * me + i;
        app_write_slowly(stream, array, cells, sizeof cells);
        OK(rdma_halo_exchange(halo, (void *[]){array}));
        OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
        OK(rdma_halo_exchange(halo, (void *[]){array}));
        OK(rdma_halo_set_op(halo, RDMA_OP_COPY));
        struct app_reading *reading = app_read_slowly(stream, array, sizeof cells);
        OK(rdma_halo_set_lists(halo, 2, lists));
        OK(rdma_halo_exchange(halo, (void *[]){array}));
        app_finish_reading(reading, cells);
        for (int i = 0; i < (int)count; i++)
            EXPECT(cells[i] == 2 * (1000L * me + i) && cells[CELLS + i] == 1000L * left + i,
                   "cell %d of %zu is wrong", i, count);
    }
    OK(rdma_halo_destroy(halo));
    app_free(APP_DEVICE, array);
    app_stream_close(stream);
}
END_TEST

START_TEST(the_later_of_two_overlapping_receive_buffers_wins)
{
    char bytes[3] = {(char)me, (char)(100 + me), -1};
    char *device = app_alloc(APP_DEVICE, sizeof bytes);
    void *both[] = {device + 2};
    rdma_halo_t *line;
    OK(rdma_halo_create_line(ctx, left, right, 1, 0, &line));
    app_write_slowly(NULL, device, bytes, sizeof bytes);
    OK(rdma_halo_swap(line, 1, 1, (const void *[]){device}, (const void *[]){device + 1}, both,
                      both));
    app_copy(bytes, device, sizeof bytes);
    ck_assert_int_eq(bytes[2], right);
    app_free(APP_DEVICE, device);
}
END_TEST

START_TEST(what_is_abandoned_lets_go_of_its_stream)
{
    enum { PLAN_IN_FLIGHT, CONTEXT, CONTEXT_IN_FLIGHT, CONTEXT_IN_FENCE, WAYS };
    for (int way = 0; way < WAYS; way++) {
        struct ring ring = ring_open(RING_GRID, APP_DEVICE, true);
        ring_step(&ring);
        if (way != PLAN_IN_FLIGHT)
            OK(rdma_set_stream(ctx, ring.stream));
        if (way == PLAN_IN_FLIGHT || way == CONTEXT_IN_FLIGHT)
            OK(ring_begin(&ring));
        if (way == CONTEXT_IN_FENCE)
            OK(rdma_fence_begin(ctx));
        MPI_Barrier(MPI_COMM_WORLD);
        OK(way == PLAN_IN_FLIGHT ? rdma_halo_destroy_later(ring.halo, 1)
                                 : rdma_finalize_later(ctx));
        app_stream_close(ring.stream);
        if (way == PLAN_IN_FLIGHT)
            close_context();
        open_context();
        app_free(APP_DEVICE, ring.array);
    }
}
END_TEST

GROUP("device-halos", SETUP_CONTEXT, &the_host_runs_ahead_of_slow_readers,
      &a_receiver_runs_ahead_of_its_uploads, &interior_work_and_mpi_go_on_between_begin_and_end,
      &a_steady_step_allocates_nothing_and_on_a_node_never_waits_for_the_device,
      &one_launch_packs_all_faces_and_fields, &long_faces_arrive_whole,
      &a_plan_may_have_more_fields_than_a_launch,
      &managed_and_pool_arrays_are_exchanged_and_streams_may_change,
      &a_list_plan_changes_while_its_work_is_queued,
      &the_later_of_two_overlapping_receive_buffers_wins, &what_is_abandoned_lets_go_of_its_stream);

/* Needs the stand-in, and makes a GPU-aware MPI of this one. In the last turn only pid 0's is. */
START_TEST(mpi_gets_device_buffers_only_on_request_and_if_it_can)
{
    setenv("RDMA_TRANSPORT", "msg", 1);
    spied.reach = standin()->bytes_of;
    for (int turn = 0; turn < 4; turn++) {
        const bool requested = turn != 0;
        claimed_support = turn == 3 ? me == 0 : turn != 1;
        setenv("RDMA_DEVICE_MPI", requested ? "on" : "off", 1);
        open_context();
        for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
            struct ring ring = ring_open(kind, APP_DEVICE, true);
            const struct standin_counters before = counters();
            run_ahead(&ring);
            const struct standin_counters after = counters();
            ck_assert_int_eq(GROWTH(to_host.bytes) < RING_BLOCK, requested && claimed_support);
            ring_close(&ring, APP_DEVICE);
        }
        OK(rdma_finalize(ctx));
        ctx = NULL;
    }
    spied.reach = NULL;
    claimed_support = -1;
    unsetenv("RDMA_TRANSPORT");
    unsetenv("RDMA_DEVICE_MPI");
}
END_TEST

START_TEST(mpi_gets_a_header_that_has_changed)
{
    open_context_by(ROUTE_GPU_AWARE);
    struct ring ring = ring_open(RING_LINE, APP_DEVICE, true);
    for (size_t size = 1; size < 4; size++) {
        const void *sent[] = {ring.array};
        void *received[] = {ring.array + RING_BLOCK};
        OK(rdma_halo_swap(ring.halo, 1, size, sent, sent, received, received));
        ring_step(&ring);
    }
    ring_close(&ring, APP_DEVICE);
    close_routed_context();
}
END_TEST

/* The refused swap cannot use the stream. It must still keep the neighbours from overwriting the
 * inbox that the swap before it has yet to read. */
START_TEST(a_swap_that_a_capture_refuses_keeps_the_order_of_the_others)
{
    void *native = NULL;
    open_context();
    struct ring ring = ring_open(RING_LINE, APP_DEVICE, true);
    OK(app_vendor()->native(ring.stream, &native));
    for (int step = 0; step < WARM_STEPS; step++)
        ring_step(&ring);
    ring_write(&ring);
    OK(ring_end(&ring));
    struct app_reading *reading = ring_read(&ring);
    app_capture(native, true);
    REFUSED(ring_end(&ring), RDMA_ERR_ARGUMENT, "being captured");
    app_capture(native, false);
    if (me > 0)
        OK(rdma_stream_synchronize(ring.stream));
    ring_write(&ring);
    OK(ring_end(&ring));
    if (me > 0)
        ring_check(ring_read(&ring), ring.step);
    MPI_Barrier(MPI_COMM_WORLD);
    ring_check(reading, ring.step - 1);
    ring_close(&ring, APP_DEVICE);
    close_context();
}
END_TEST

GROUP("device-halo-protocols", SETUP_MPI, &mpi_gets_a_header_that_has_changed,
      &a_swap_that_a_capture_refuses_keeps_the_order_of_the_others,
      &mpi_gets_device_buffers_only_on_request_and_if_it_can);
