/* What plans use, whom they wait for, and how they get on with fences and with MPI. */
#include "support/grid_model.h"

/* Larger than any MPI sends without its receiver's help. */
#define LARGE (256 * KIB)

/* Three cells a process, in a row, with a ghost at each end. */
static void open_row(struct model *model, size_t elem_size, bool periodic)
{
    *model = (struct model){.grid = {.ndims = 1, .procs = {nprocs}, .periodic = {periodic}}};
    model_add_field(model, (rdma_field_t){.elem_size = elem_size, .lo = {1}, .hi = {1}},
                    (size_t[]){3 * (size_t)nprocs});
    model_open(model);
}

enum kind { KIND_GRID, KIND_FACES, KIND_LINE, KINDS };

/* A plan that passes one number to the right, around the ring. */
static rdma_status_t create_ring(enum kind kind, rdma_halo_t **halo)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = sizeof(long), .interior = {1}, .lo = {1}};
    const rdma_face_t faces[] = {{.pid = right, .send_size = sizeof(long)},
                                 {.pid = left, .receive_size = sizeof(long)}};
    if (kind == KIND_GRID)
        return rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_BOX, halo);
    return kind == KIND_FACES ? rdma_halo_create_faces(ctx, 2, faces, 0, halo)
                              : rdma_halo_create_line(ctx, left, right, sizeof(long), 0, halo);
}

static void run_ring(enum kind kind, rdma_halo_t *halo, long stamp)
{
    long cells[2] = {-1, stamp * nprocs + me}, back;
    void *buffer;
    if (kind == KIND_GRID) {
        OK(rdma_halo_exchange(halo, (void *[]){cells}));
    } else if (kind == KIND_FACES) {
        OK(rdma_halo_send_buffer(halo, 0, &buffer));
        *(long *)buffer = cells[1];
        OK(rdma_halo_exchange(halo, NULL));
        OK(rdma_halo_receive_buffer(halo, 1, &buffer));
        cells[0] = *(long *)buffer;
    } else {
        const void *from[] = {&cells[1]};
        OK(rdma_halo_swap(halo, 1, sizeof(long), from, from, (void *[]){cells}, (void *[]){&back}));
    }
    EXPECT(cells[0] == stamp * nprocs + left, "a plan of kind %d gave %ld at stamp %ld", kind,
           cells[0], stamp);
}

START_TEST(thousands_of_plans_live_and_fly_at_once)
{
    enum { PLANS = 3000 };
    static rdma_halo_t *plans[PLANS];
    static long cells[PLANS][2];
    const int count = nprocs <= 4 ? PLANS : PLANS / 10;
    for (int i = 0; i < count; i++)
        OK(create_ring(KIND_GRID, &plans[i]));
    for (int turn = 0; turn < count; turn++) {
        const int i = me % 2 ? turn : count - 1 - turn;
        cells[i][1] = (long)i * nprocs + me + 1;
        OK(rdma_halo_begin(plans[i], (void *[]){cells[i]}));
    }
    for (int i = 0; i < count; i++) {
        OK(rdma_halo_end(plans[i]));
        EXPECT(cells[i][0] == (long)i * nprocs + left + 1, "plan %d gave %ld", i, cells[i][0]);
    }
    for (int i = 0; i < count; i += 100) {
        OK(rdma_halo_destroy(plans[i]));
        OK(create_ring(KIND_FACES, &plans[i]));
        run_ring(KIND_FACES, plans[i], i);
        run_ring(KIND_GRID, plans[i + 1], i);
    }
}
END_TEST

START_TEST(an_exchange_allocates_nothing)
{
    struct model model = {.grid = {.ndims = 3, .periodic = {1, 1, 1}}};
    rdma_field_t field = {.elem_size = 16, .lo = {2, 1, 1}, .hi = {1, 1, 2}};
    OK(rdma_grid_choose(ctx, NULL, &model.grid));
    model_add_field(&model, field, (size_t[]){16, 12, 10});
    field.wire = RDMA_WIRE_FIXED16;
    field.parity = RDMA_PARITY_ODD;
    model_add_field(&model, field, (size_t[]){8, 8, 8});
    model_open(&model);
    rdma_halo_t *rings[KINDS];
    for (enum kind kind = 0; kind < KINDS; kind++)
        OK(create_ring(kind, &rings[kind]));

    const long before = spied.allocations;
    for (long step = 0; step < 10; step++) {
        model_exchange(&model);
        model_begin(&model);
        for (enum kind kind = 0; kind < KINDS; kind++)
            run_ring(kind, rings[kind], step);
        model_end(&model);
    }
    EXPECT(spied.allocations == before, "%ld allocations", spied.allocations - before);
    model_close(&model);
}
END_TEST

/* Replaces `ctx`, and gives the bytes that are live while there is no context. */
static long reopen_context(void)
{
    OK(rdma_finalize(ctx));
    ctx = NULL;
    const long live = spied.live_bytes;
    open_context();
    return live;
}

/* Makes one allocation fail, and says whether the constructor got as far as that one. */
static bool create_short_of_memory(enum kind kind, long turn)
{
    rdma_halo_t *halo;
    spied.allocations = 0;
    spied.fail_at = me == nprocs - 1 ? turn : 0;
    const rdma_status_t status = create_ring(kind, &halo);
    spied.fail_at = 0;
    long seen[] = {spied.allocations >= turn, status};
    MPI_Bcast(seen, 2, MPI_LONG, nprocs - 1, MPI_COMM_WORLD);
    REFUSED(status, seen[1] ? RDMA_ERR_NO_MEMORY : RDMA_SUCCESS, "memory");
    EXPECT(!status == !!halo, "the status and the plan disagree");
    if (status)
        OK(create_ring(kind, &halo));
    run_ring(kind, halo, turn);
    return seen[0];
}

/* Each turn has a new context, whose first plan allocates the most. rdma_finalize() frees it. */
START_TEST(any_allocation_of_a_constructor_may_fail)
{
    const long live = reopen_context();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        int refusals = 0;
        for (long turn = 1, reached = 1; reached; turn++) {
            reached = create_short_of_memory(kind, turn);
            refusals += errors_seen;
            EXPECT(reopen_context() == live, "kind %d leaks when allocation %ld fails", kind, turn);
        }
        EXPECT(refusals >= 4, "kind %d was refused only %d times", kind, refusals);
    }
}
END_TEST

START_TEST(plans_give_their_memory_back)
{
    const long live = reopen_context();
    long settled = 0;
    rdma_halo_t *halo;
    for (int turn = 0; turn < 20 * KINDS; turn++) {
        if (turn == 5 * KINDS)
            settled = spied.live_bytes;
        OK(create_ring(turn % KINDS, &halo));
        run_ring(turn % KINDS, halo, turn);
        OK(rdma_halo_destroy(halo));
    }
    /* The allocator may give a few bytes more for the same request. */
    EXPECT(spied.live_bytes - settled < 256, "%ld bytes leak", spied.live_bytes - settled);

    for (enum kind kind = 0; kind < KINDS; kind++) {
        OK(create_ring(kind, &halo));
        run_ring(kind, halo, 0);
    }
    EXPECT(reopen_context() == live, "plans that are left to rdma_finalize leak");
}
END_TEST

START_TEST(exchanges_and_supersteps_interleave)
{
    static char from[LARGE], to[LARGE];
    struct model model;
    open_row(&model, LARGE / 4, true);
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    fill(to, sizeof to, (uint64_t)left, 0);
    uint64_t own = scramble((uint64_t)me + 1);
    for (uint64_t step = 1; step <= 24; step++) {
        fill(from, sizeof from, step * 100 + (uint64_t)me, 0);
        OK(rdma_put(ctx, from, right, to, 8));
        OK(rdma_put(ctx, from + 8, right, to + 8, sizeof to - 8));
        model_exchange(&model);
        EXPECT(is_filled(to, sizeof to, (step - 1) * 100 + (uint64_t)left, 0),
               "an exchange delivered a queued put");

        if (step % 3 == 0) {
            model_begin(&model);
            OK(rdma_fence(ctx));
            model_end(&model);
        } else if (step % 3 == 1) {
            OK(rdma_fence_begin(ctx));
            model_exchange(&model);
            OK(rdma_fence_end(ctx));
        } else {
            const bool early_begin = draw(&own, 2), early_end = draw(&own, 2);
            if (early_begin)
                model_begin(&model);
            OK(rdma_fence_begin(ctx));
            if (!early_begin)
                model_begin(&model);
            if (early_end)
                model_end(&model);
            OK(rdma_fence_end(ctx));
            if (!early_end)
                model_end(&model);
        }
        EXPECT(is_filled(to, sizeof to, step * 100 + (uint64_t)left, 0), "a queued put was lost");
    }
    model_close(&model);
}
END_TEST

START_TEST(plans_come_and_go_while_another_is_in_flight)
{
    struct model flying, other;
    open_row(&flying, LARGE, true);
    model_begin(&flying);
    open_row(&other, 4 * LARGE, true);
    model_exchange(&other);
    model_close(&other);
    model_end(&flying);
    model_close(&flying);
}
END_TEST

/* Each process ends only after its left neighbour has, and until then calls nothing but MPI. */
START_TEST(a_neighbour_blocked_in_mpi_holds_nobody_up)
{
    for (size_t size = 8; size <= LARGE; size *= 32) {
        struct model model;
        open_row(&model, size, true);
        for (int step = 0; step < 3; step++) {
            int token = 0;
            model_begin(&model);
            if (me > 0)
                MPI_Recv(&token, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            model_end(&model);
            if (me < nprocs - 1)
                MPI_Send(&token, 1, MPI_INT, right, 0, MPI_COMM_WORLD);
        }
        model_begin(&model);
        MPI_Barrier(MPI_COMM_WORLD);
        model_end(&model);
        model_close(&model);
    }
}
END_TEST

/* The last pid of a row begins only when all but its neighbour have ended. */
START_TEST(only_neighbours_are_waited_for)
{
    struct model model;
    open_row(&model, 8, false);
    if (me < nprocs - 1)
        model_begin(&model);
    if (me < nprocs - 2)
        model_end(&model);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == nprocs - 1)
        model_begin(&model);
    if (me >= nprocs - 2)
        model_end(&model);
    model_close(&model);
}
END_TEST

/* The faces are too short to be cut into parts. */
START_TEST(each_transport_carries_faces_its_own_way)
{
    const size_t size = 8 * KIB;
    struct model model;
    open_row(&model, size, true);
    const struct spied before = spied;
    model_exchange(&model);
    const size_t put = spied.put_bytes - before.put_bytes;
    const size_t sent = spied.sent_bytes - before.sent_bytes;
    const long sends = spied.sends - before.sends;

    size_t far = 0;
    for (int side = 0; side < 2; side++) {
        const char *name = rdma_transport_name(ctx, side ? left : right);
        far += strcmp(name, "self") != 0 && strcmp(name, "shm") != 0;
    }
    ck_assert_uint_eq((transport_is("rma") ? put : sent) / size, far);
    ck_assert_uint_eq(transport_is("rma") ? sent : put, 0);
    ck_assert_int_eq(sends, left == right ? far / 2 : far);
    ck_assert_int_eq(spied.window_fences, before.window_fences);
    model_close(&model);
}
END_TEST

/* Pid 0 sends to the last pid, which under auto is reached by MPI only if it is on another host. */
START_TEST(medium_faces_go_between_hosts_in_parts_that_need_no_handshake)
{
    const int last = nprocs - 1;
    const bool early = mpi_is("MPICH Version:\t4.0");
    const size_t size = early ? 40 * KIB : 150 * KIB;
    const rdma_face_t face = {
        .pid = last - me, .send_size = me == 0 ? size : 0, .receive_size = me == last ? size : 0};
    rdma_halo_t *halo;
    void *buffer;
    OK(rdma_halo_create_faces(ctx, me == 0 || me == last, &face, 0, &halo));
    if (me == 0)
        OK(rdma_halo_send_buffer(halo, 0, &buffer));
    const long before = spied.sends;
    OK(rdma_halo_exchange(halo, NULL));
    const char *name = rdma_transport_name(ctx, last);
    const bool far = strcmp(name, "self") != 0 && strcmp(name, "shm") != 0;
    if (me == 0 && transport_is("auto"))
        ck_assert_int_eq(spied.sends - before, far ? 3 : 0);
}
END_TEST

/* With RUN_SHM_SIZE=64m, pid 0's inbox does not fit in /dev/shm, and those of the others do. */
START_TEST(buffers_outgrow_shared_memory)
{
    const size_t most = getenv("RUN_SHM_SIZE") ? 40 * MIB : 2 * MIB;
    const rdma_face_t faces[] = {{.pid = right, .send_size = right == 0 ? most : MIB},
                                 {.pid = left, .receive_size = me == 0 ? most : MIB}};
    rdma_halo_t *halo;
    OK(rdma_halo_create_faces(ctx, 2, faces, 0, &halo));
    for (uint64_t step = 0; step < 3; step++) {
        void *buffer;
        OK(rdma_halo_send_buffer(halo, 0, &buffer));
        fill(buffer, faces[0].send_size, step * 100 + (uint64_t)me, 0);
        OK(rdma_halo_exchange(halo, NULL));
        OK(rdma_halo_receive_buffer(halo, 1, &buffer));
        ck_assert(is_filled(buffer, faces[1].receive_size, step * 100 + (uint64_t)left, 0));
    }
}
END_TEST

GROUP("exchanges", SETUP_CONTEXT, &thousands_of_plans_live_and_fly_at_once,
      &an_exchange_allocates_nothing, &any_allocation_of_a_constructor_may_fail,
      &plans_give_their_memory_back, &exchanges_and_supersteps_interleave,
      &plans_come_and_go_while_another_is_in_flight, &a_neighbour_blocked_in_mpi_holds_nobody_up,
      &only_neighbours_are_waited_for, &each_transport_carries_faces_its_own_way,
      &medium_faces_go_between_hosts_in_parts_that_need_no_handshake,
      &buffers_outgrow_shared_memory);
