/* What a steady exchange on a stream asks of the driver and of MPI, with every other process as a
 * neighbour. Needs a power of two of processes on one node. */
#include "support/halo_ring.h"
#include "support/vendor.h"

#include <stdio.h>

enum kind { GRID, INDEX, LISTS, FACES, LINE, KINDS };

#define PROCESSES_MAX 8

/* Cell m comes from cell 0 of pid `me ^ m`. A line has four allocations, and two neighbours. */
struct plan {
    enum kind kind;
    rdma_halo_t *halo;
    rdma_stream_t *stream;
    void *arrays[4];
};

/* Too long for the copies of two neighbours' bytes to be joined. */
#define CELL (20 * KIB)

static rdma_status_t create(enum kind kind, rdma_halo_t **halo)
{
    rdma_grid_t grid = {.ndims = __builtin_ctz((unsigned)nprocs), .procs = {2, 2, 2}};
    const rdma_field_t field = {.elem_size = CELL, .interior = {1, 1, 1}, .hi = {1, 1, 1}};
    static const int64_t positions[PROCESSES_MAX] = {0, 1, 2, 3, 4, 5, 6, 7};
    int64_t ids[PROCESSES_MAX];
    rdma_list_t lists[PROCESSES_MAX];
    rdma_face_t faces[PROCESSES_MAX];
    for (int m = 0; m < nprocs; m++) {
        ids[m] = me ^ m;
        lists[m] = (rdma_list_t){
            .pid = me ^ m, .nsend = 1, .nreceive = 1, .send = positions, .receive = &positions[m]};
        faces[m] = (rdma_face_t){.pid = me ^ m, .send_size = CELL, .receive_size = CELL};
    }
    for (int d = 0; d < grid.ndims; d++)
        grid.periodic[d] = 1;
    switch (kind) {
    case GRID:
        return rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_BOX, halo);
    case INDEX:
        return rdma_halo_create_index(ctx, 1, (size_t)nprocs - 1, ids, RDMA_TYPE_BYTE, CELL, 0,
                                      halo);
    case LISTS:
        return rdma_halo_create_lists(ctx, nprocs - 1, lists + 1, RDMA_TYPE_BYTE, CELL, 0, halo);
    case FACES:
        return rdma_halo_create_faces(ctx, nprocs - 1, faces + 1, RDMA_HALO_DEVICE, halo);
    default:
        return rdma_halo_create_line(ctx, left, right, CELL, 0, halo);
    }
}

static void exchange(const struct plan *plan, bool split)
{
    void *const *arrays = plan->arrays;
    for (int face = 0; plan->kind == FACES && face < nprocs - 1; face++)
        OK(rdma_halo_send_buffer(plan->halo, face, &(void *){NULL}));
    if (plan->kind == LINE)
        OK((split ? rdma_halo_swap_begin
                  : rdma_halo_swap)(plan->halo, 1, CELL, (const void *[]){arrays[0]},
                                    (const void *[]){arrays[1]}, &arrays[2], &arrays[3]));
    else
        OK((split ? rdma_halo_begin : rdma_halo_exchange)(plan->halo, arrays));
    if (split)
        OK(rdma_halo_end(plan->halo));
}

static struct plan open_steady(enum kind kind)
{
    static char cell[CELL];
    struct plan plan = {.kind = kind, .stream = app_stream_open()};
    for (size_t i = 0; i < COUNT_OF(plan.arrays); i++)
        plan.arrays[i] = app_alloc(APP_DEVICE, (size_t)nprocs * CELL);
    OK(create(kind, &plan.halo));
    OK(rdma_halo_set_stream(plan.halo, plan.stream));
    for (int step = 0; step < WARM_STEPS; step++)
        exchange(&plan, false);
    fill(cell, CELL, (uint64_t)me, 0);
    app_write_slowly(plan.stream, plan.arrays[0], cell, CELL);
    return plan;
}

static void check_and_close(const struct plan *plan)
{
    static char cells[PROCESSES_MAX][CELL];
    app_finish_reading(app_read_slowly(plan->stream, plan->arrays[0], (size_t)nprocs * CELL),
                       cells);
    for (int m = 1; plan->kind < FACES && m < nprocs; m++)
        EXPECT(is_filled(cells[m], CELL, (uint64_t)(me ^ m), 0), "cell %d is wrong", m);
    OK(rdma_halo_destroy(plan->halo));
    for (size_t i = 0; i < COUNT_OF(plan->arrays); i++)
        app_free(APP_DEVICE, plan->arrays[i]);
    app_stream_close(plan->stream);
}

struct cost {
    long calls; /* but for the polls that find the device busy */
    long waits;
};

static struct cost cost_of(const struct plan *plan, bool split)
{
    const struct standin_counters before = standin()->count();
    exchange(plan, split);
    const struct standin_counters after = standin()->count();
    return (struct cost){after.all_calls - before.all_calls -
                             app_calls_per_miss() * (after.missed_polls - before.missed_polls),
                         after.waits - before.waits};
}

/* With seven neighbours on the node, that is 15 calls at most under CUDA, and no wait. */
static struct cost budget(enum ring_route route, enum kind kind, bool split)
{
    static const struct {
        long calls, per_neighbour, waits;
    } budgets[2][ROUTES] = {
        {[ROUTE_IPC] = {6, 1, 0}, [ROUTE_MESSAGES] = {12, 1, 1}, [ROUTE_GPU_AWARE] = {8, 1, 1}},
        {[ROUTE_IPC] = {11, 0, 1}, [ROUTE_MESSAGES] = {17, 2, 1}}};
    const bool hip = app_backend() == RDMA_BACKEND_HIP;
    const long neighbours = kind == LINE && nprocs > 2 ? 2 : nprocs - 1;
    const long more_arrays = kind == LINE ? (hip ? 10 : 4) + split : 0;
    const bool reads_headers = route == ROUTE_GPU_AWARE && kind != GRID && kind != FACES;
    return (struct cost){budgets[hip][route].calls + (split ? 2 : 0) + more_arrays +
                             budgets[hip][route].per_neighbour * neighbours,
                         budgets[hip][route].waits + reads_headers};
}

START_TEST(a_steady_exchange_makes_few_calls_and_waits)
{
    SKIP_UNLESS(standin(), "needs the stand-in");
    static const enum ring_route routes[] = {ROUTE_IPC, ROUTE_MESSAGES, ROUTE_GPU_AWARE};
    for (const enum ring_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!open_context_by(*route))
            continue;
        for (enum kind kind = 0; kind < KINDS; kind++) {
            const struct plan plan = open_steady(kind);
            for (int split = 0; split < 2; split++) {
                const struct cost cost = cost_of(&plan, split), most = budget(*route, kind, split);
                if (me == 0 && getenv("TEST_VERBOSE"))
                    printf("route %d, kind %d, split %d: %ld calls, %ld waits\n", *route, kind,
                           split, cost.calls, cost.waits);
                EXPECT(cost.calls <= most.calls && cost.waits <= most.waits,
                       "route %d, kind %d, split %d: %ld calls and %ld waits, not %ld and %ld",
                       *route, kind, split, cost.calls, cost.waits, most.calls, most.waits);
            }
            check_and_close(&plan);
        }
        close_routed_context();
    }
}
END_TEST

/* Launches, copies, records, and waits of a stream or of the host. */
static long count_work(void)
{
    const struct standin_counters now = standin()->count();
    return now.calls[STANDIN_LAUNCH] + now.calls[STANDIN_COPY] + now.calls[STANDIN_ORDER] +
           now.calls[STANDIN_SYNC];
}

static long receives, work_at_last_receive;

static bool note_receive(const char *function)
{
    if (strcmp(function, "MPI_Irecv") == 0) {
        receives++;
        work_at_last_receive = count_work();
    }
    return true;
}

START_TEST(receives_are_posted_before_the_device_gets_any_work)
{
    SKIP_UNLESS(standin(), "needs the stand-in");
    bool (*const usual)(const char *) = may_call_mpi;
    for (enum ring_route route = ROUTE_WINDOW; route < ROUTES; route++) {
        if (!open_context_by(route))
            continue;
        for (enum kind kind = 0; kind < KINDS; kind++) {
            const struct plan plan = open_steady(kind);
            const long work = count_work();
            receives = 0;
            may_call_mpi = note_receive;
            exchange(&plan, true);
            may_call_mpi = usual;
            EXPECT(receives > 0 && work_at_last_receive == work && count_work() > work,
                   "route %d, kind %d: %ld calls before the last of %ld receives", route, kind,
                   work_at_last_receive - work, receives);
            check_and_close(&plan);
        }
        close_routed_context();
    }
}
END_TEST

GROUP("device-halo-calls", SETUP_MPI, &a_steady_exchange_makes_few_calls_and_waits);
GROUP("device-halo-receives", SETUP_MPI, &receives_are_posted_before_the_device_gets_any_work);
