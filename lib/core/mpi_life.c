#include "core/mpi_life.h"

#include "base/report.h"
#include "base/wait.h"
#include "transport/faults.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static atomic_int live_contexts;
static pid_t initialiser;
static pid_t user;
static bool exits_cleanly;

/* MPI_Finalize waits for every process, so calling it on the way out of a failure would turn that
 * failure into a hang. Without it, the launcher ends the job. */
static void finalize_at_exit(int exit_status, void *unused)
{
    (void)unused;
    int finished = 0;
    if (exit_status != 0 || getpid() != initialiser || atomic_load(&live_contexts) > 0)
        return;
    if (MPI_Finalized(&finished) == MPI_SUCCESS && !finished)
        MPI_Finalize();
}

static void note_exit(int exit_status, void *unused)
{
    (void)unused;
    exits_cleanly = exit_status == 0 && getpid() == user;
}

/* MPICH's launcher answers such an exit by ending the others, without a word and with status 0. As
 * a destructor, this runs after every exit handler that might still close the context. */
static __attribute__((destructor)) void report_early_exit(void)
{
    int finished = 0;
    int rank = 0;
    int size = 0;
    if (!exits_cleanly || atomic_load(&live_contexts) == 0 ||
        MPI_Finalized(&finished) != MPI_SUCCESS || finished)
        return;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > 1)
        rdmai_report_alone(rank, "exit", RDMA_ERR_BUSY,
                           "a context is still open, so the launcher may end the other processes; "
                           "call rdma_finalize first");
}

rdma_status_t rdmai_mpi_start(struct job *job, MPI_Comm comm)
{
    TRY(rdmai_check_mpi_family(job, comm));

    int started = 0;
    int finished = 0;
    int provided = 0;
    TRY_MPI(job, MPI_Finalized, &finished);
    if (finished)
        return FAIL(job, RDMA_ERR_MPI, "MPI has been finalised, and cannot start again");
    TRY_MPI(job, MPI_Initialized, &started);
    if (started)
        return RDMA_SUCCESS;
    TRY_MPI(job, MPI_Init_thread, NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    initialiser = getpid();
    on_exit(finalize_at_exit, NULL);
    return RDMA_SUCCESS;
}

void rdmai_mpi_count_context(int change)
{
    static atomic_flag watching = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&watching)) {
        user = getpid();
        on_exit(note_exit, NULL);
    }
    atomic_fetch_add(&live_contexts, change);
}

rdma_status_t rdmai_mpi_hook(struct job *job, MPI_Comm_delete_attr_function *callback, void *data,
                             int *key)
{
    TRY_MPI(job, MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, callback, key, NULL);
    return CALL_MPI(job, MPI_Comm_set_attr, MPI_COMM_SELF, *key, data);
}

/* MPICH 4.0 hangs closing TCP connections that one side has not finished opening, or while a peer
 * no longer polls. So open them all, and let every process leave the barrier before any closes. */
static int settle_connections(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)data, (void)extra;
    MPI_Comm world;
    int rank = 0;
    int size = 0;
    if (MPI_Comm_dup(MPI_COMM_WORLD, &world) != MPI_SUCCESS)
        return MPI_SUCCESS;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    for (int shift = 1; shift < size; shift++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + shift) % size, 0, NULL, 0, MPI_BYTE,
                     (rank + size - shift) % size, 0, world, MPI_STATUS_IGNORE);
    MPI_Barrier(world);
    MPI_Comm_free(&world);
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    return MPI_SUCCESS;
}

rdma_status_t rdmai_mpi_guard_finalize(const struct node *node)
{
    struct job *job = node->job;
    static atomic_flag guarded = ATOMIC_FLAG_INIT;
    if (job->nprocs < 3 || !rdmai_mpi_has(FAULT_FINALIZE_HANGS))
        return RDMA_SUCCESS;

    /* Without cross-memory attach, large messages take TCP within a host too. */
    bool no_tcp = node->size == job->nprocs && job_choice(job, SETTING_SINGLE_COPY) == SWITCH_ON &&
                  rdmai_node_can_read(node, (node->rank + 1) % node->size);
    TRY(rdmai_all(job, job->comm, &no_tcp));
    if (no_tcp)
        return RDMA_SUCCESS;

    /* The cure is collective over the world, so it is safe only if all of the world is here. */
    int likeness = MPI_UNEQUAL;
    int key = MPI_KEYVAL_INVALID;
    TRY_MPI(job, MPI_Comm_compare, job->comm, MPI_COMM_WORLD, &likeness);
    if (likeness == MPI_UNEQUAL || atomic_flag_test_and_set(&guarded))
        return RDMA_SUCCESS;
    TRY(rdmai_mpi_hook(job, settle_connections, NULL, &key));
    return CALL_MPI(job, MPI_Comm_free_keyval, &key);
}
