/* Which groups run together, on how many processes, and with which settings. Starting MPI is slow,
 * so a job runs several groups. The jobs on devices are in device/jobs.c.
 *
 * SUPERSTEPS and HALOS meet every transport on 3 processes. Larger jobs repeat those tests, so they
 * use one transport in "make check" and all three in "make soak". */
#include "support/faults.h"

#include <stdio.h>

#define OPERATIONS "strided accumulates atomics indexed messages"
#define SUPERSTEPS                                                                                 \
    "random-supersteps regions fences peer-fences peer-atomics " OPERATIONS                        \
    " in-use error-handlers errors resources"
#define PATTERNS "random-boxes random-lists patterns"
#define HALOS                                                                                      \
    "grids reverse-grids faces indices index-setup exchanges plan-refusals box-shapes "            \
    "box-refusals lists likes box-pieces box-overlaps " PATTERNS

/* Open MPI's usual windows on InfiniBand, if it was built with them. */
#define OVER_UCX "OMPI_MCA_osc=^pt2pt OMPI_MCA_osc_ucx_priority=200"
#define NO_ATTACH "OMPI_MCA_btl_vader_single_copy_mechanism=emulated"
/* With RDMA_DENSE_MAX=0, a few processes use the protocols of a large job. */
#define SPARSE "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0"
#define ROUND_ROBIN "RUN_PLACEMENT=round-robin"

/* Groups that leave failed contexts behind. Such a job ends with the group abort-job. */
static void aborting(const char *groups, const char *processes, const char *settings,
                     unsigned flags)
{
    char all[300];
    snprintf(all, sizeof all, "%s abort-job", groups);
    launch((struct launch){all, processes, settings, flags, ANY_FAILURE, BROKEN_ENDING, NULL});
}

/* Supersteps on one host. */
JOBS()
{
    plain(SUPERSTEPS, "alone", "", QUICK);
    on_one_transport("rma", SUPERSTEPS, "1", "", ONE_MPI);
    on_each_transport(SUPERSTEPS, "2", "", 0);
    on_each_transport(SUPERSTEPS, "3", "", QUICK);
    on_one_transport("auto", SUPERSTEPS, "8", "", ONE_MPI);
    plain(SUPERSTEPS, "5", SPARSE, QUICK);
    plain("random-supersteps errors", "3", "RDMA_TRANSPORT=rma RDMA_DENSE_MAX=2 TEST_SEED=20", 0);
    plain("rdma-check stats random-calls shared-memory holds shared-holds strided-transposes", "3",
          "", QUICK);
    plain("rdma-check stats random-calls holds strided-transposes", "3", "RDMA_TRANSPORT=rma", 0);
    plain("rdma-check stats random-calls strided-transposes", "3", "RDMA_TRANSPORT=msg", 0);
    plain("random-calls rdma-check", "4", SPARSE, SOAK);
    plain("random-calls", "alone", "", SOAK);
    on_each_transport("random-supersteps", "13", "", SOAK);
}

/* Supersteps across pretend hosts. */
JOBS()
{
    plain(SUPERSTEPS, "2x2", "RDMA_TRANSPORT=auto TEST_FAR=rma", 0);
    plain(SUPERSTEPS, "2x2", "RDMA_TRANSPORT=rma", ONE_MPI);
    plain(SUPERSTEPS, "2x2", "RDMA_TRANSPORT=msg", SOAK);
    plain("random-supersteps resources strided-transposes", "2x2", "TEST_FAR=msg", 0);
    plain("random-supersteps errors", "3x1", "TEST_STEPS=120 TEST_SEED=30", ONE_MPI);
    plain("random-supersteps errors", "3x3,1,2", "RDMA_DENSE_MAX=0", 0);
    plain("random-supersteps", "2x4,3", ROUND_ROBIN " RDMA_DENSE_MAX=0 TEST_STEPS=60", 0);
    plain("random-supersteps", "2x2,3", ROUND_ROBIN " TEST_STEPS=60", ONE_MPI);
    on_each_transport("random-supersteps", "4x5,1,3,2", ROUND_ROBIN " RDMA_DENSE_MAX=0", SOAK);
    on_each_transport("random-calls", "2x2", "", SOAK);

    /* Open MPI 4 as Debian installs it has no windows over TCP. */
    plain("random-supersteps resources no-windows", "2x2", "OMPI_MCA_osc=^ucx,pt2pt TEST_FAR=msg",
          NEEDS_OPEN_MPI_4);
}

/* Halos. */
JOBS()
{
    plain(HALOS, "alone", "", QUICK);
    on_one_transport("auto", HALOS, "2", "", ONE_MPI);
    on_each_transport(HALOS, "3", "", QUICK);
    on_one_transport("rma", HALOS, "8", "", ONE_MPI);
    on_one_transport("auto", HALOS, "2x2", "", 0);
    plain("grids faces " PATTERNS, "2x2", "RDMA_TRANSPORT=rma", ONE_MPI);
    plain(HALOS, "4", SPARSE, ONE_MPI);
    on_one_transport("auto", "large-patterns", "3", "", 0);
    plain("large-patterns", "2", "RDMA_SINGLE_COPY=off TEST_SEED=3", ONE_MPI);
    on_one_transport("msg", "large-patterns", "2x1", "", ONE_MPI);
}

/* Many processes, many transfers, and large ones. */
JOBS()
{
    plain("scale", "8", SPARSE, 0);
    plain("scale", "8", "", 0);
    plain("scale", "3x2", "RDMA_DENSE_MAX=0 TEST_FAR=rma", 0);
    on_each_transport("incast strided-transposes", "8", "", 0);
    plain("incast random-supersteps " OPERATIONS " faces", "8", "RDMA_TRANSPORT=rma " OVER_UCX,
          NEEDS_OPEN_MPI_4);
    plain("incast", "2x4", "RDMA_TRANSPORT=rma " OVER_UCX, NEEDS_OPEN_MPI_4);
    on_each_transport("large-counts", "2", "", ONE_MPI);
    on_one_transport("rma", "huge-transfer", "2", "", NEEDS_MEMORY | ONE_MPI);
    plain("huge-transfer", "2", "TEST_DENY_ATTACH=1", NEEDS_MEMORY | SOAK);
    plain("huge-face", "2", "RDMA_TRANSPORT=msg", NEEDS_MEMORY | ONE_MPI);
    plain("huge-face", "2", "RDMA_TRANSPORT=rma", NEEDS_MEMORY | SOAK);
}

/* Windows: when they are chosen, and when they cannot be had. */
JOBS()
{
    plain("transport-selection pinning", "2x2", "", 0);
    plain("pinning", "2", "RDMA_TRANSPORT=rma", QUICK);
    plain("pinning", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("pinning-limits", "2", "RDMA_TRANSPORT=rma", QUICK);
    /* This makes MPICH take the two processes for two nodes. */
    plain("pinning-limits", "2", "TEST_FAR=rma MPIR_CVAR_NOLOCAL=1", 0);
    plain("no-windows", "2", "RDMA_SINGLE_COPY=off TEST_DENY_ATTACH=1", NEEDS_OPEN_MPI_4);
    plain("no-windows", "2", "TEST_DENY_ATTACH=1", NEEDS_OPEN_MPI_4);
    plain("sandboxed-windows", "2x2", "RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("sandboxed-windows", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off " NO_ATTACH,
          NEEDS_OPEN_MPI_4);
    plain("sandboxed-end", "2x2", "RDMA_SINGLE_COPY=off", 0);
    plain("sandboxed-init", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);

    skip_reason = mpi_is("Open MPI") ? NULL : "a fault of Open MPI only";
    plain("window-file", "2", "RDMA_TRANSPORT=rma OMPI_MCA_osc_rdma_backing_directory=/proc", 0);
    plain("window-file", "2x2", "RUN_APART=pids OMPI_MCA_btl=self,tcp", 0);
}

/* Containers that deny process_vm_readv, or have little shared memory. */
JOBS()
{
    /* MPICH 5 must be told of the denial, or the tests' own large messages fail. */
    plain("random-supersteps fences peer-fences strided-transposes", "3",
          "TEST_DENY_ATTACH=1 MPIR_CVAR_CH4_CMA_ENABLE=0 TEST_SEED=40", QUICK);
    plain("random-supersteps", "8", "RDMA_SINGLE_COPY=off TEST_SEED=50", SOAK);
    plain("single-copy-denied", "3", "", QUICK);
    plain("single-copy-denied", "3", "UCX_TLS=self,tcp,cma", 0);
    plain("small-shm random-supersteps", "2", "RUN_SHM_SIZE=64m", QUICK);
    plain("small-shm random-supersteps", "4", "RUN_SHM_SIZE=64m", SOAK);
    plain("random-supersteps", "8", "RUN_SHM_SIZE=64m TEST_SEED=60", 0);
    plain("exchanges", "4", "RUN_SHM_SIZE=64m", 0);
    plain(HALOS, "4", "RUN_SHM_SIZE=64m", SOAK);
    /* Open MPI's own queues would die of SIGBUS in a full /dev/shm. */
    plain("full-shm", "2", "RUN_SHM_SIZE=64m OMPI_MCA_btl=self,tcp", 0);
}

/* Limits and namespaces. Each MPI's own shared memory is turned off where it would not start. */
JOBS()
{
    plain("peer-identity", "3", "", QUICK);
    on_each_transport("ulimits", "2", "RUN_SHM_SIZE=1g", 0);
    plain("namespaces", "4", "RUN_APART=pids RUN_SHM_SIZE=64m OMPI_MCA_btl=self,tcp", QUICK);
    plain("namespaces", "2", "RUN_APART=pids OMPI_MCA_btl=self,tcp RDMA_TRANSPORT=rma", 0);
    plain("namespaces", "2", "RUN_APART=read-only OMPI_MCA_btl=self,tcp UCX_TLS=self,tcp", 0);
    skip_reason = mpi_is("Open MPI") ? NULL : "only Open MPI starts without a common /dev/shm";
    on_each_transport("namespaces", "3", "RUN_APART=shm OMPI_MCA_btl=self,tcp", 0);
}

/* Allocations and MPI calls that fail. */
JOBS()
{
    const char *const failing = "endurance allocation-failures mpi-failures damaged-batches";
    on_each_transport("allocation-retries", "2", "", QUICK);
    plain("allocation-retries", "2x1", "RDMA_DENSE_MAX=0 TEST_FAR=msg", ONE_MPI);
    plain("allocation-retries", "2x2", "RDMA_DENSE_MAX=0 TEST_FAR=msg", SOAK);
    on_one_transport("msg", "operation-retries", "2", "", QUICK);
    plain("operation-retries", "2", "TEST_SEED=1", ONE_MPI);
    plain("operation-retries", "2x2,1", "RDMA_DENSE_MAX=0 RDMA_CHECK=1", SOAK);
    plain("allocation-failures", "2", "RDMA_CHECK=1", QUICK);
    plain("allocation-failures", "2x2", "", SOAK);
    aborting(failing, "2", "RDMA_TRANSPORT=auto", 0);
    aborting(failing, "2", "RDMA_TRANSPORT=rma", 0);
    aborting(failing, "2", "RDMA_TRANSPORT=msg", 0);
    aborting("mpi-failures damaged-batches", "2", SPARSE, SOAK);
}

#define FAST "TEST_CLOCK_RATE=20"

/* Progress, timeouts and deadlocks. */
JOBS()
{
    plain("progress queue-memory huge-regions thread-handover thread-queues", "3", "", QUICK);
    plain("progress queue-memory huge-regions thread-queues", "2", SPARSE, 0);
    plain("progress overlap", "2", "RDMA_SINGLE_COPY=off", ONE_MPI);
    plain("progress overlap overlap-on-two-nodes", "2x2", "", 0);
    aborting("timeouts failed-queues", "4", "", 0);
    aborting("timeouts", "2x2", "", 0);
    aborting("timeouts", "4", "RDMA_TRANSPORT=msg", SOAK);
    aborting("slow-processes atomic-deadlocks deadlocks", "4", FAST, QUICK | SLEEPS);
    aborting("slow-processes atomic-deadlocks deadlocks", "4", FAST " RDMA_TRANSPORT=rma", SLEEPS);
    aborting("slow-processes atomic-deadlocks deadlocks", "2x5", FAST " RDMA_DENSE_MAX=0",
             ONE_MPI | SLEEPS);
    aborting("prompt-deadlock", "4", "RDMA_TRANSPORT=msg", SLEEPS);
}

/* Threads. */
JOBS()
{
    const char *const complaint = ": two threads are in one context";
    on_each_transport("concurrent-contexts", "2", "", 0);
    launch((struct launch){"thread-collision", "alone", "", QUICK, ANY_FAILURE, complaint, NULL});
    launch((struct launch){"thread-collision", "2", "TEST_IN_FENCE=1", 0, ANY_FAILURE, complaint,
                           NULL});
}

/* How jobs start and end. */
JOBS()
{
    const char *const complaint = "rdma[1]: rdma_put: there is no pid 77; pids run from 0 to 1\n";
    const char *const active = "MPI is still active";
    const char *const finalised = "MPI was finalised";
    const char *const final = "the error was final";
    const struct launch jobs[] = {
        {"exit", "2", "TEST_ENDING=clean", 0, 0, finalised, active},
        {"exit", "alone", "TEST_ENDING=clean", 0, 0, finalised, active},
        {"exit", "2", "TEST_ENDING=fork", 0, 0, active, NULL},
        {"exit", "alone", "TEST_ENDING=live", 0, 0, active, finalised},
        {"exit", "2", "TEST_ENDING=live", 0, 0, active, "rdma["},
        {"exit", "2", "TEST_ENDING=failure", 0, 3, active, finalised},
        {"exit", "2", "TEST_ENDING=mistake", 0, 0, complaint, NULL},
        {"exit", "2", "TEST_ENDING=mistake RDMA_ON_ERROR=silent", 0, 0, NULL, "rdma["},
        {"exit", "alone", "TEST_ENDING=mistake RDMA_ON_ERROR=abort", 0, ANY_FAILURE, "no pid 77",
         " tests\n"},
        {"final-timeout", "2", "RDMA_TRANSPORT=auto", SLEEPS, ANY_FAILURE, final, NULL},
        {"final-timeout", "2", "TEST_HALO=1", ONE_MPI | SLEEPS, ANY_FAILURE, final, NULL},
        {"final-timeout", "2", "TEST_SPLIT=1", ONE_MPI | SLEEPS, ANY_FAILURE, final, NULL},
        {"final-timeout", "2", "RDMA_TRANSPORT=rma RDMA_DENSE_MAX=0", SLEEPS, ANY_FAILURE, final,
         NULL},
        {"final-mpi-failure", "2", "RDMA_TRANSPORT=msg", 0, ANY_FAILURE, final, NULL},
        {"mistyped", "alone", "", 0, ANY_FAILURE, "there is no group", NULL},
    };
    plain("settings init", "3", "", QUICK);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        launch(jobs[i]);
    scripts_launch("traces lost-process device-open");
}
