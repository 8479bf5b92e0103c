/* RDMA_PROGRESS=thread on the host. Pid 0 stands for a process that computes: between its begin and
 * its end, it sleeps until the others have finished. Needs at least 2 processes. */
#include "support/beacon.h"
#include "support/faults.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define FACE (16 * MIB)

/* A ghost row, the process's own row, and another ghost row. */
static char *rows;
static size_t row_size;

static rdma_halo_t *open_plan(rdma_t *context, size_t size)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = 1, .interior = {size}, .lo = {size}, .hi = {size}};
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_create(context, &grid, 1, &field, 0, &halo));
    rows = must_allocate(3 * size);
    row_size = size;
    return halo;
}

static void close_plan(rdma_halo_t *halo)
{
    OK(rdma_halo_destroy(halo));
    free(rows);
}

static void begin_exchange(rdma_halo_t *halo, uint64_t step)
{
    fill(rows + row_size, row_size, 10 * step + (uint64_t)me, 0);
    OK(rdma_halo_begin(halo, (void *[]){rows}));
}

static void check_ghosts(uint64_t step)
{
    EXPECT(is_filled(rows, row_size, 10 * step + (uint64_t)left, 0) &&
               is_filled(rows + 2 * row_size, row_size, 10 * step + (uint64_t)right, 0),
           "the ghosts of step %d are wrong", (int)step);
}

static void end_exchange(rdma_halo_t *halo, uint64_t step)
{
    OK(rdma_halo_end(halo));
    check_ghosts(step);
}

static void sleep_until_the_others_have_finished(void)
{
    for (int pid = 1; me == 0 && pid < nprocs; pid++)
        EXPECT(beacon_await(pid), "pid %d waits for the next call of pid 0", pid);
}

/* Gives the number of progress threads, and the named line of the last one's status. */
static int find_threads(const char *key, char value[100])
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    EXPECT(tasks, "cannot list the threads");
    for (const struct dirent *task; (task = readdir(tasks));) {
        char line[300];
        snprintf(line, sizeof line, "/proc/self/task/%s/status", task->d_name);
        FILE *status = fopen(line, "r");
        if (!status)
            continue;
        const bool ours = fgets(line, sizeof line, status) && strstr(line, "rdma-progress");
        while (ours && fgets(line, sizeof line, status)) {
            if (strncmp(line, key, strlen(key)) == 0)
                snprintf(value, 100, "%.90s", line + strlen(key));
        }
        count += ours;
        fclose(status);
    }
    closedir(tasks);
    return count;
}

/* A thread that has been joined can stay listed for a moment. */
static void expect_threads(int count)
{
    char state[100];
    for (int tries = 0; tries < 5000 && find_threads("State:", state) != count; tries++)
        pause_ms(1);
    ck_assert_int_eq(find_threads("State:", state), count);
}

/* A thread that polls has to be switched out between its passes. */
static void expect_asleep(void)
{
    for (int tries = 0; tries < 500; tries++) {
        char before[100] = "", after[100] = "", state[100] = "";
        find_threads("voluntary_ctxt_switches:", before);
        pause_ms(20);
        find_threads("voluntary_ctxt_switches:", after);
        find_threads("State:", state);
        if (strstr(state, "sleeping") && strcmp(before, after) == 0)
            return;
    }
    ck_abort_msg("the thread does not sleep");
}

START_TEST(a_neighbour_finishes_a_large_face_while_the_caller_sleeps)
{
    rdma_halo_t *halo = open_plan(ctx, FACE);
    beacon_open();
    for (uint64_t step = 1; step <= 2; step++) {
        if (step == 2 && me != 0) { /* it is late, and offers to pipeline */
            pause_ms(20);
            fill(rows + row_size, row_size, 10 * step + (uint64_t)me, 0);
            OK(rdma_halo_exchange(halo, (void *[]){rows}));
            check_ghosts(step);
        } else {
            begin_exchange(halo, step);
            sleep_until_the_others_have_finished();
            end_exchange(halo, step);
        }
        beacon_signal();
    }
    beacon_close();
    close_plan(halo);
}
END_TEST

START_TEST(a_peer_finishes_its_fence_while_the_caller_sleeps)
{
    const size_t size = 4 * MIB, count = MIB / sizeof(int);
    char *from = must_allocate(size), *to = must_allocate(2 * size);
    const int peers[] = {left, right};
    int *sums = must_allocate(count * sizeof *sums);
    OK(rdma_register_global(ctx, from, size, NULL));
    OK(rdma_register_global(ctx, to, 2 * size, NULL));
    beacon_open();
    /* MPI_Win_fence blocks, so under rma a global fence moves its data only at its end. */
    for (int global = 0; global <= !transport_is("rma"); global++) {
        fill(from, size, 10 * (uint64_t)global + (uint64_t)me, 0);
        for (size_t i = 0; i < count; i++)
            sums[i] = (int)i + me;
        OK(rdma_put(ctx, from, right, to, size / 2));
        for (size_t at = size / 2; at < size; at += 256) /* so many that the batch is deferred */
            OK(rdma_put(ctx, from + at, right, to + at, 256));
        OK(rdma_get(ctx, left, from, to + size, size));
        if (global)
            OK(rdma_allreduce(ctx, sums, sums, count, RDMA_TYPE_INT32, RDMA_OP_SUM));
        pause_ms(me == 1 ? 20 : 0);
        OK(global ? rdma_fence_begin(ctx) : rdma_fence_peers_begin(ctx, peers, 1 + (nprocs > 2)));
        sleep_until_the_others_have_finished();
        OK(rdma_fence_end(ctx));
        beacon_signal();
        ck_assert(is_filled(to, size, 10 * (uint64_t)global + (uint64_t)left, 0));
        ck_assert_mem_eq(to, to + size, size);
        for (size_t i = 0; global && i < count; i++)
            EXPECT(sums[i] == nprocs * (int)i + nprocs * (nprocs - 1) / 2, "sum %zu is %d", i,
                   sums[i]);
    }
    beacon_close();
    free(sums);
    free(to);
    free(from);
}
END_TEST

START_TEST(the_thread_sleeps_when_nothing_is_left_to_do)
{
    rdma_halo_t *halo = open_plan(ctx, MIB);
    expect_threads(1);
    expect_asleep();
    begin_exchange(halo, 1);
    OK(rdma_fence_begin(ctx));
    expect_asleep(); /* both are still open, but have arrived */
    OK(rdma_fence_end(ctx));
    end_exchange(halo, 1);
    expect_asleep();
    close_plan(halo);
}
END_TEST

static long count_pauses(void)
{
    char value[100] = "";
    find_threads("voluntary_ctxt_switches:", value);
    return strtol(value, NULL, 10);
}

/* With so many plans, a pass that finds nothing takes long. Those that meet pid 0 in a call are
 * short, but must not make the others look like work. */
START_TEST(the_thread_pauses_while_a_neighbour_is_late)
{
    enum { PLANS = 200 };
    const rdma_face_t face = {.pid = me ^ 1, .send_size = 8, .receive_size = 8};
    rdma_halo_t *plans[PLANS];
    void *buffer = NULL;
    int ready = 0;
    SKIP_UNLESS(nprocs == 2 && transport_is("msg"), "needs two processes and messages");
    for (int i = 0; i < PLANS; i++)
        OK(rdma_halo_create_faces(ctx, 1, &face, 0, &plans[i]));
    beacon_open();
    ck_assert(me == 0 || beacon_await(0));
    for (int i = 0; i < PLANS; i++) {
        OK(rdma_halo_send_buffer(plans[i], 0, &buffer));
        memset(buffer, 0, face.send_size);
        OK(rdma_halo_begin(plans[i], NULL));
    }
    if (me == 0) {
        for (const double until = real_seconds() + 0.02; real_seconds() < until;)
            OK(rdma_halo_test(plans[0], &ready));
        const long pauses = count_pauses() + 20;
        for (int tries = 0; tries < 1000 && count_pauses() < pauses; tries++)
            pause_ms(10);
        EXPECT(count_pauses() >= pauses, "the thread spins");
        beacon_signal();
    }
    for (int i = 0; i < PLANS; i++)
        OK(rdma_halo_end(plans[i]));
    beacon_close();
    for (int i = 0; i < PLANS; i++)
        OK(rdma_halo_destroy(plans[i]));
}
END_TEST

START_TEST(contexts_share_one_thread_that_takes_no_signals)
{
    char blocked[100] = "";
    rdma_t *second = NULL;
    OK(rdma_init(MPI_COMM_WORLD, &second));
    expect_threads(1);
    find_threads("SigBlk:", blocked);
    ck_assert(strtoull(blocked, NULL, 16) >> (SIGINT - 1) & 1);
    close_context();
    expect_threads(1);
    OK(rdma_finalize(second));
    expect_threads(0);
    open_context();
}
END_TEST

/* The pause lets the thread in before anything else orders it after the call. */
#define THEN_PAUSE(check) (check, pause_ms(0.3))

static void *make_other_calls(void *data)
{
    rdma_halo_t *halo = data;
    int ready = 0;
    int64_t bytes = 0;
    THEN_PAUSE(REFUSED(rdma_halo_begin(halo, (void *[]){rows}), RDMA_ERR_BUSY, "in flight"));
    THEN_PAUSE(REFUSED(rdma_fence(ctx), RDMA_ERR_BUSY, "a split fence is open"));
    THEN_PAUSE(REFUSED(rdma_inbox(ctx, NULL, NULL), RDMA_ERR_ARGUMENT, "is NULL"));
    THEN_PAUSE(OK(rdma_stats_get(ctx, RDMA_STAT_STAGED, &bytes)));
    THEN_PAUSE(OK(rdma_halo_test(halo, &ready)));
    THEN_PAUSE(OK(rdma_fence_test(ctx, &ready)));
    return NULL;
}

/* One process is late, so that the other's thread has work between its calls. */
START_TEST(calls_and_mistakes_take_turns_with_the_thread)
{
    static char block[2][LARGE];
    uint64_t seed = 1;
    rdma_t *second = NULL;
    rdma_halo_t *halo = open_plan(ctx, LARGE);
    OK(rdma_init(MPI_COMM_WORLD, &second));
    OK(rdma_stats_start(ctx));
    OK(rdma_register_global(ctx, block, sizeof block, NULL));
    for (uint64_t step = 1; step <= amount(30, 1000); step++) {
        pthread_t other;
        pause_ms(me == (int)draw(&seed, 2) ? (double)(step % 5) : 0);
        THEN_PAUSE(begin_exchange(halo, step));
        fill(block[0], LARGE, step, 0);
        THEN_PAUSE(OK(rdma_put(ctx, block[0], right, block[1], LARGE)));
        THEN_PAUSE(REFUSED(rdma_put(ctx, block, nprocs, block, 1), RDMA_ERR_PID, "there is no"));
        THEN_PAUSE(OK(rdma_fence_begin(ctx)));
        if (step % 2)
            make_other_calls(halo);
        else
            ck_assert(!pthread_create(&other, NULL, make_other_calls, halo) &&
                      !pthread_join(other, NULL));
        OK(rdma_fence(second));
        OK(rdma_fence_end(ctx));
        ck_assert(is_filled(block[1], LARGE, step, 0));
        end_exchange(halo, step);
    }
    OK(rdma_finalize(second));
    close_plan(halo);
}
END_TEST

START_TEST(a_context_is_abandoned_while_the_thread_has_it)
{
    for (uint64_t step = 1; step <= 4; step++) {
        rdma_t *other = NULL;
        OK(rdma_init(MPI_COMM_WORLD, &other));
        rdma_halo_t *halo = open_plan(other, MIB);
        begin_exchange(halo, step);
        OK(rdma_fence_begin(other));
        pause_ms(0.1 * (double)step);
        OK(rdma_halo_destroy_later(halo, 1));
        free(rows);
        OK(rdma_finalize_later(other));
    }
}
END_TEST

GROUP("progress-thread", SETUP_CONTEXT, &a_neighbour_finishes_a_large_face_while_the_caller_sleeps,
      &a_peer_finishes_its_fence_while_the_caller_sleeps,
      &the_thread_sleeps_when_nothing_is_left_to_do, &the_thread_pauses_while_a_neighbour_is_late,
      &contexts_share_one_thread_that_takes_no_signals,
      &calls_and_mistakes_take_turns_with_the_thread,
      &a_context_is_abandoned_while_the_thread_has_it);

/* MPICH stops locking as MPI_Finalize starts, so the thread must be out of MPI by then. This
 * callback runs before the library's. */
static int expect_asleep_in_finalize(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)data, (void)extra;
    for (int tries = 0; tries < 500; tries++) {
        const long pauses = count_pauses();
        pause_ms(20);
        if (count_pauses() == pauses)
            return MPI_SUCCESS;
    }
    fputs("the thread works during MPI_Finalize\n", stderr);
    _exit(EXIT_FAILURE);
}

/* Pid 1 never begins, so the thread is polling when pid 0 forks and exits. */
START_TEST(a_program_exits_while_the_thread_works)
{
    int level = MPI_THREAD_SINGLE, status = -1, key = MPI_KEYVAL_INVALID;
    OK(rdma_init(MPI_COMM_WORLD, &ctx));
    me = rdma_pid(ctx);
    nprocs = rdma_nprocs(ctx);
    MPI_Query_thread(&level);
    ck_assert_int_eq(level, MPI_THREAD_MULTIPLE);
    expect_threads(1);
    rdma_halo_t *halo = open_plan(ctx, MIB);
    if (me == 0) {
        begin_exchange(halo, 1);
        const pid_t child = fork();
        if (child == 0)
            exit(rdma_finalize(ctx));
        ck_assert(waitpid(child, &status, 0) == child && status == 0);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, expect_asleep_in_finalize, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    }
}
END_TEST

GROUP("progress-thread-exit", SETUP_NOTHING, &a_program_exits_while_the_thread_works);

START_TEST(a_lower_thread_level_costs_a_line_and_no_more)
{
    ck_assert_int_eq(setenv("RDMA_PROGRESS", " Thread", 1), 0);
    open_context();
    expect_threads(0);
    rdma_halo_t *halo = open_plan(ctx, LARGE);
    begin_exchange(halo, 1);
    end_exchange(halo, 1);
    close_plan(halo);
    close_context();
}
END_TEST

GROUP("progress-thread-refused", SETUP_MPI, &a_lower_thread_level_costs_a_line_and_no_more);

JOBS()
{
    plain("progress-thread", "2x2", "RDMA_PROGRESS=thread RDMA_DENSE_MAX=0", 0);
    plain("progress-thread", "2", "RDMA_PROGRESS=thread RDMA_TRANSPORT=msg", QUICK);
    plain("progress-thread progress", "2", "RDMA_PROGRESS=thread", 0);
    plain("progress-thread", "2", "RDMA_PROGRESS=thread RDMA_TRANSPORT=rma", 0);
    plain("progress-thread-exit", "2", "RDMA_PROGRESS=thread RDMA_TRANSPORT=msg", 0);
    launch((struct launch){"progress-thread-refused", "2", "", .flags = ONE_MPI,
                           .says = "rdma[0]: rdma_init: RDMA_PROGRESS=thread has no effect: MPI",
                           .never = "rdma[1]"});
}
