/* Box plans whose messages are large enough to be pipelined: memory, and late neighbours. */
#include "context/context.h"
#include "support/harness.h"

#include <malloc.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <sys/resource.h>

#define COLUMNS 1024

/* Each process has `rows` rows of a matrix, and wants some of its columns as rows. */
struct transposed {
    rdma_box_t source, target;
    uint64_t *arrays[2];
    rdma_halo_t *halo;
};

static uint64_t value_at(int64_t row, int64_t column, uint64_t step)
{
    return (uint64_t)(row * COLUMNS + column) + (step << 40);
}

static size_t cells_in(const rdma_box_t *box)
{
    return box->count[0] * box->count[1];
}

static void open_arrays(struct transposed *t)
{
    for (int i = 0; i < 2; i++) {
        const size_t size = cells_in(i ? &t->target : &t->source) * sizeof(uint64_t);
        t->arrays[i] = memset(must_allocate(size), 0, size);
    }
}

static void open_plan(struct transposed *t)
{
    const rdma_boxes_t boxes = {.ndims = 2,
                                .nsources = 1,
                                .ntargets = 1,
                                .sources = &t->source,
                                .targets = &t->target,
                                .narrays = 2};
    OK(rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_UINT64, 1, 0, &t->halo));
}

static void close_all(struct transposed *t)
{
    OK(rdma_halo_destroy(t->halo));
    free(t->arrays[0]);
    free(t->arrays[1]);
}

static void write_source(const struct transposed *t, uint64_t step)
{
    for (size_t i = 0; i < cells_in(&t->source); i++)
        t->arrays[0][i] =
            value_at(t->source.first[0] + (int64_t)(i / COLUMNS), (int64_t)(i % COLUMNS), step);
}

static void check_target(const struct transposed *t, uint64_t step)
{
    const uint64_t *cell = t->arrays[1];
    for (int64_t column = 0; column < (int64_t)t->target.count[1]; column++) {
        for (int64_t row = 0; row < (int64_t)t->target.count[0]; row++)
            EXPECT(*cell++ == value_at(t->target.first[0] + row, t->target.first[1] + column, step),
                   "row %d of column %d is wrong", (int)row, (int)column);
    }
}

static struct transposed describe(size_t rows, int first_pid, int pids, size_t column, size_t count)
{
    const size_t wanted = rows * (size_t)pids;
    return (struct transposed){
        .source = {.first = {me * (int64_t)rows}, .count = {rows, COLUMNS}, .stride = {COLUMNS, 1}},
        .target = {.first = {first_pid * (int64_t)rows, (int64_t)column},
                   .count = {wanted, count},
                   .stride = {1, (ptrdiff_t)wanted},
                   .array = 1}};
}

static struct transposed all_to_all(size_t rows)
{
    const size_t count = COLUMNS / (size_t)nprocs;
    return describe(rows, 0, nprocs, (size_t)me * count, count);
}

static rdma_status_t exchange(const struct transposed *t)
{
    return rdma_halo_exchange(t->halo, (void *const *)t->arrays);
}

/* Whole buffers would take three times the 16 MiB of an array. */
START_TEST(a_blocking_exchange_takes_little_memory)
{
    struct transposed t = all_to_all(2048);
    open_arrays(&t);
    const long before = resident_bytes();
    mallopt(M_PERTURB, 1); /* calloc then clears all that it gives, as it does with reused memory */
    open_plan(&t);
    mallopt(M_PERTURB, 0);
    for (uint64_t step = 1; step <= 2; step++) {
        write_source(&t, step);
        pause_ms(me == 0 ? 20 : 0);
        OK(exchange(&t));
        check_target(&t, step);
    }
#ifdef __SANITIZE_ADDRESS__
    (void)before;
    puts("SKIP: AddressSanitizer touches the memory that it hands out");
#else
    ck_assert_int_le(resident_bytes() - before, 8 * MIB);
#endif
    close_all(&t);
}
END_TEST

START_TEST(any_processes_may_split_an_exchange_between_pipelined_ones)
{
    struct transposed t = all_to_all(300);
    open_arrays(&t);
    open_plan(&t);
    for (uint64_t step = 0; step < 2U << nprocs; step++) {
        write_source(&t, step);
        if (step % 2 && step / 2 >> me & 1) {
            OK(rdma_halo_begin(t.halo, (void *const *)t.arrays));
            write_source(&t, 99);
            OK(rdma_halo_end(t.halo));
        } else {
            OK(exchange(&t));
        }
        check_target(&t, step);
    }
    close_all(&t);
}
END_TEST

/* Without a file descriptor, no shared page can be backed. */
START_TEST(a_split_exchange_without_room_is_refused_and_can_be_repeated)
{
    struct transposed t = all_to_all(300);
    struct rlimit files;
    open_arrays(&t);
    open_plan(&t);
    write_source(&t, 1);
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}), 0);
    const rdma_status_t status = rdma_halo_begin(t.halo, (void *const *)t.arrays);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
    REFUSED(status, RDMA_ERR_NO_MEMORY, "/dev/shm has no room");
    OK(exchange(&t));
    check_target(&t, 1);
    close_all(&t);
}
END_TEST

/* Pid 1 wants rows of pids 0 and 2, and pid 2 comes only once pid 0 has finished. */
static rdma_status_t exchange_in_turn(const struct transposed *t)
{
    if (me == 2)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const rdma_status_t status = exchange(t);
    if (me == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD);
    return status;
}

START_TEST(a_late_neighbour_does_not_hold_up_the_others)
{
    struct transposed t = describe(400, 0, 3, 0, me == 1 ? COLUMNS : 0);
    double *timeout = &ctx->job.settings.value[SETTING_TIMEOUT];
    const double usual = *timeout;
    open_arrays(&t);
    open_plan(&t);
    for (uint64_t step = 1; step <= 3; step++) {
        write_source(&t, step);
        MPI_Barrier(MPI_COMM_WORLD);
        *timeout = step == 1 ? 0.99 : usual; /* shorter than the usual wait for a late neighbour */
        OK(exchange_in_turn(&t));
        check_target(&t, step);
    }
    OK(rdma_halo_set_op(t.halo, me == 2 ? RDMA_OP_SUM : RDMA_OP_COPY));
    if (me == 0)
        OK(exchange_in_turn(&t));
    else
        REFUSED(exchange_in_turn(&t), RDMA_ERR_MISMATCH,
                me == 1 ? "may have been written" : "nothing was written");
    OK(rdma_halo_set_op(t.halo, RDMA_OP_COPY));
    write_source(&t, 4);
    OK(exchange(&t));
    check_target(&t, 4);
    close_all(&t);
}
END_TEST

GROUP("pipelines", SETUP_CONTEXT, &a_blocking_exchange_takes_little_memory,
      &any_processes_may_split_an_exchange_between_pipelined_ones);
GROUP("pipelines-on-a-node", SETUP_CONTEXT,
      &a_split_exchange_without_room_is_refused_and_can_be_repeated);
GROUP("pipelines-in-turn", SETUP_CONTEXT, &a_late_neighbour_does_not_hold_up_the_others);

JOBS()
{
    plain("pipelines pipelines-on-a-node pipelines-in-turn", "3", "", QUICK);
    plain("pipelines pipelines-in-turn", "2x2,1", "", 0);
    plain("pipelines", "2", "RDMA_TRANSPORT=rma", ONE_MPI);
}
