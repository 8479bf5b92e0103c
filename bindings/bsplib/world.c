/* All launched processes take part in two collective calls of MPI. The first is a reduction, which
 * each enters from bsp_begin or else from MPI_Finalize, so a process that never calls bsp_begin
 * leaves nobody waiting. The second is a barrier in MPI_Finalize, where all wait for pid 0. Either
 * wait may last as long as a sequential part of the program, so it sleeps where MPI would spin. */
#include "bsplib/world.h"

#include "mpi/identity.h"
#include "mpi/init.h"

#include <bsp.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SHORTEST_NAP 20e-6
#define LONGEST_NAP 10e-3

rdma_t *rdmai_bsp_context;

static struct {
    enum { BEFORE, INSIDE, AFTER, FINALISED } phase;
    bool others_wait; /* bsp_init has sent the other processes to bsp_begin */
    int rank;
    int size;          /* 0 until MPI has been asked */
    int nprocs;        /* of the SPMD part; 0 until it has begun */
    pid_t initialiser; /* the process in which we started MPI; a forked child must not end it */
    MPI_Comm spmd;
} world;

double rdmai_bsp_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The program may have told MPI to return its errors. */
static void require_mpi(const char *call, int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    if (code == MPI_SUCCESS)
        return;
    MPI_Error_string(code, text, &length);
    rdmai_bsp_fail(call, "%s", text);
}

#define REQUIRE_MPI(function, ...) require_mpi(#function, function(__VA_ARGS__))

/* Each sleep is a fraction of the time waited so far, and so adds little to it. */
static void await(MPI_Request *request)
{
    const double start = rdmai_bsp_seconds();
    for (int done = 0;;) {
        REQUIRE_MPI(MPI_Test, request, &done, MPI_STATUS_IGNORE);
        if (done)
            return;
        const double share = (rdmai_bsp_seconds() - start) / 8;
        const double nap = share < LONGEST_NAP ? share : LONGEST_NAP;
        if (nap < SHORTEST_NAP)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, NULL);
    }
}

static void maximum(MPI_Comm comm, int64_t *values, int count)
{
    MPI_Request request;
    REQUIRE_MPI(MPI_Iallreduce, MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, comm, &request);
    await(&request);
}

void rdmai_bsp_maximum(int64_t *values, size_t count)
{
    if (count > INT_MAX)
        rdmai_bsp_fail("bsp_sync", "a superstep has at most %d pushes or pops", INT_MAX);
    if (count > 0)
        maximum(world.spmd, values, (int)count);
}

/* The first collective call. Returns the size of the SPMD part, or 0 if pid 0 does not begin. */
static int meet(bool begins, int maxprocs)
{
    enum { ASKED, QUITTER, COUNT };
    int64_t values[COUNT] = {
        [ASKED] = world.rank == 0 ? maxprocs : 0, [QUITTER] = begins ? -1 : world.rank};
    maximum(MPI_COMM_WORLD, values, COUNT);
    if (values[ASKED] > 0 && values[QUITTER] >= 0) {
        rdmai_bsp_defer_to_first();
        rdmai_bsp_fail("bsp_begin", "pid %d ended without calling it", (int)values[QUITTER]);
    }
    return values[ASKED] < world.size ? (int)values[ASKED] : world.size;
}

static int before_finalize(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)data, (void)extra;
    MPI_Request request;
    if (world.phase == INSIDE)
        rdmai_bsp_fail("MPI_Finalize", "called inside the SPMD part; call bsp_end first");
    if (world.phase == BEFORE)
        meet(false, 0);
    if (world.phase != FINALISED) {
        REQUIRE_MPI(MPI_Ibarrier, MPI_COMM_WORLD, &request);
        await(&request);
    }
    world.phase = FINALISED;
    return MPI_SUCCESS;
}

/* MPI_Finalize runs the latest hook first, and only the first run of this one does anything. */
static void hook_finalize(void)
{
    require_mpi("MPI_Comm_set_attr", rdmai_mpi_at_finalize(before_finalize));
}

/* A process that fails finalises MPI only if the others are known to wait for it. Otherwise that
 * could hang, and the launcher is left to end the job. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != world.initialiser || world.phase == FINALISED)
        return;
    if (world.phase == INSIDE && status == 0)
        rdmai_bsp_fail("exit", "the program ended inside the SPMD part; call bsp_end first");
    if (status == 0 || world.phase == AFTER || (world.phase == BEFORE && world.others_wait))
        MPI_Finalize();
}

static void keep_quiet(rdma_status_t status, const char *message, void *data)
{
    (void)status, (void)message, (void)data;
}

static rdma_t *open_context(const char *call, MPI_Comm comm)
{
    rdma_t *ctx = NULL;
    require(NULL, call, rdma_init_with_handler(comm, keep_quiet, NULL, &ctx));
    return ctx;
}

static void start_mpi(const char *call)
{
    int started = 0;
    int finished = 0;
    const char *foreign = rdmai_mpi_foreign();
    if (foreign)
        rdmai_bsp_fail(call, FOREIGN_MPI_CAUSE, foreign);
    MPI_Finalized(&finished);
    if (finished)
        rdmai_bsp_fail(call, "MPI has been finalised, and cannot start again");
    MPI_Initialized(&started);
    if (!started) {
        require_mpi("MPI_Init_thread", rdmai_mpi_init(MPI_THREAD_SERIALIZED));
        world.initialiser = getpid();
        on_exit(at_exit, NULL);
        hook_finalize();
    }
    REQUIRE_MPI(MPI_Comm_rank, MPI_COMM_WORLD, &world.rank);
    REQUIRE_MPI(MPI_Comm_size, MPI_COMM_WORLD, &world.size);
}

/* Whoever initialised MPI, this process will not get back to the code that would finalise it. */
static _Noreturn void retire(void)
{
    MPI_Finalize();
    exit(EXIT_SUCCESS);
}

void rdmai_bsp_enter(int maxprocs)
{
    if (world.phase == INSIDE || world.phase == AFTER)
        rdmai_bsp_fail("bsp_begin", "called twice; a program has one SPMD part");
    start_mpi("bsp_begin");
    if (world.rank == 0 && maxprocs < 1)
        rdmai_bsp_fail("bsp_begin", "maxprocs is %d; ask for at least 1 process", maxprocs);

    const int nprocs = meet(true, maxprocs);
    if (nprocs > 0) {
        /* Only a context of all processes keeps MPICH 4.0's MPI_Finalize from hanging. */
        if (nprocs < world.size) {
            rdma_t *all = open_context("bsp_begin", MPI_COMM_WORLD);
            require(all, "bsp_begin", rdma_finalize(all));
        }
        REQUIRE_MPI(MPI_Comm_split, MPI_COMM_WORLD, world.rank < nprocs ? 0 : MPI_UNDEFINED, 0,
                    &world.spmd);
    }
    if (world.rank < nprocs)
        rdmai_bsp_context = open_context("bsp_begin", world.spmd);
    world.nprocs = nprocs;
    world.phase = rdmai_bsp_context ? INSIDE : AFTER;
    hook_finalize(); /* to run before librdma's own hooks, whose waits spin */
    if (world.phase == AFTER)
        retire();
}

void rdmai_bsp_leave(void)
{
    rdmai_bsp_context = NULL;
    world.phase = AFTER;
    REQUIRE_MPI(MPI_Comm_free, &world.spmd);
    if (world.rank > 0)
        retire();
}

void rdmai_bsp_fail_outside(const char *call)
{
    rdmai_bsp_fail(call, "called outside the SPMD part, %s",
                   world.phase == BEFORE ? "before bsp_begin" : "after bsp_end");
}

void bsp_init(void (*spmd)(void), int argc, char **argv)
{
    (void)argc, (void)argv;
    if (!spmd)
        rdmai_bsp_fail(__func__, "spmd is NULL");
    if (world.phase != BEFORE || world.others_wait)
        rdmai_bsp_fail(__func__, "call it once, as the first statement of main");
    start_mpi(__func__);
    if (world.rank == 0) {
        world.others_wait = true;
        hook_finalize();
        return;
    }
    spmd();
    rdmai_bsp_fail(__func__, "the SPMD function returned without calling %s",
                   world.phase == BEFORE ? "bsp_begin" : "bsp_end");
}

bsp_nprocs_t bsp_nprocs(void)
{
    if (world.nprocs > 0)
        return world.nprocs;
    if (world.size == 0)
        start_mpi(__func__);
    return world.size;
}

bsp_pid_t bsp_pid(void)
{
    spmd_context(__func__);
    return world.rank;
}
