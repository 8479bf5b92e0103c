/* Which groups run together, on how many processes, and with which settings. Starting MPI is slow,
 * so a job runs several groups. The jobs on devices are in device/jobs.c. */
#include "support/faults.h"

#define EVERYDAY                                                                                   \
    "random-supersteps regions fences peer-fences strided accumulates messages error-handlers "    \
    "errors resources"
#define HALOS "grids faces indices exchanges plan-refusals"
/* Open MPI's usual windows on InfiniBand, if it was built with them. */
#define OVER_UCX "OMPI_MCA_osc=^pt2pt OMPI_MCA_osc_ucx_priority=200"
#define NO_ATTACH "OMPI_MCA_btl_vader_single_copy_mechanism=emulated"

static void on_one_host(void)
{
    plain(EVERYDAY, "alone", "", QUICK);
    on_each_transport(EVERYDAY, "1", "", 0);
    on_each_transport(EVERYDAY, "2", "", 0);
    on_each_transport(EVERYDAY, "3", "", QUICK);
    on_each_transport(EVERYDAY, "8", "", 0);
    plain(EVERYDAY, "5", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", QUICK);
    plain("random-supersteps errors", "3", "RDMA_TRANSPORT=rma RDMA_DENSE_MAX=2 TEST_SEED=20", 0);
    plain("scale", "8", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
    plain("scale", "8", "", 0);
    on_each_transport("allocation-retries", "2", "", QUICK);
    on_each_transport("large-counts", "2", "", 0);
    on_each_transport("huge-transfer", "2", "", NEEDS_MEMORY);
    on_each_transport("concurrent-contexts", "2", "", 0);
    on_each_transport("incast", "8", "", 0);
    plain("incast random-supersteps strided accumulates messages error-handlers faces", "8",
          "RDMA_TRANSPORT=rma " OVER_UCX, NEEDS_OPEN_MPI_4);
}

static void across_hosts(void)
{
    on_each_transport(EVERYDAY, "2x2", "TEST_FAR=rma", 0);
    plain("random-supersteps resources", "2x2", "TEST_FAR=msg", 0);
    plain("random-supersteps errors", "3x1", "TEST_STEPS=120 TEST_SEED=30", 0);
    plain("scale", "3x2", "RDMA_DENSE_MAX=0 TEST_FAR=rma", 0);
    plain("allocation-retries", "2x2", "RDMA_DENSE_MAX=0 TEST_FAR=msg", 0);
    plain("random-supersteps errors", "2x3", "RDMA_DENSE_MAX=0", 0);

    plain("incast", "2x4", "RDMA_TRANSPORT=rma " OVER_UCX, NEEDS_OPEN_MPI_4);

    /* Open MPI 4 as Debian installs it has no windows over TCP. */
    plain("random-supersteps resources no-windows", "2x2", "OMPI_MCA_osc=^ucx,pt2pt TEST_FAR=msg",
          NEEDS_OPEN_MPI_4);
}

static void with_windows(void)
{
    plain("transport-selection pinning", "2x2", "", 0);
    plain("pinning", "2", "RDMA_TRANSPORT=rma", QUICK);
    plain("pinning", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("no-windows", "2", "RDMA_SINGLE_COPY=off TEST_DENY_ATTACH=1", NEEDS_OPEN_MPI_4);
    plain("sandboxed-windows", "2x2", "RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("sandboxed-windows", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off " NO_ATTACH,
          NEEDS_OPEN_MPI_4);
    plain("sandboxed-end", "2x2", "RDMA_SINGLE_COPY=off", 0);
    plain("sandboxed-init", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("pinning-limits", "2", "RDMA_TRANSPORT=rma", QUICK);
    plain("pinning-limits", "2", "TEST_FAR=rma MPIR_CVAR_NOLOCAL=1", 0); /* two nodes, to MPICH */

    skip_reason = mpi_is("Open MPI") ? NULL : "a fault of Open MPI only";
    plain("window-file", "2", "RDMA_TRANSPORT=rma OMPI_MCA_osc_rdma_backing_directory=/proc", 0);
    plain("window-file", "2x2", "RUN_APART=pids OMPI_MCA_btl=self,tcp", 0);
    skip_reason = NULL;
}

static void in_containers(void)
{
    /* MPICH 5 must be told, or the tests' own large messages fail. */
    plain("random-supersteps fences peer-fences", "3",
          "TEST_DENY_ATTACH=1 MPIR_CVAR_CH4_CMA_ENABLE=0 TEST_SEED=40", QUICK);
    plain("random-supersteps", "8", "RDMA_SINGLE_COPY=off TEST_SEED=50", 0);
    plain("huge-transfer", "2", "TEST_DENY_ATTACH=1", NEEDS_MEMORY);
    plain("no-windows", "2", "TEST_DENY_ATTACH=1", NEEDS_OPEN_MPI_4);
    plain("single-copy-denied", "3", "", QUICK);
    plain("single-copy-denied", "3", "UCX_TLS=self,tcp,cma", 0);
    plain("small-shm random-supersteps", "2", "RUN_SHM_SIZE=64m", QUICK);
    plain("small-shm random-supersteps", "4", "RUN_SHM_SIZE=64m", 0);
    plain("random-supersteps", "8", "RUN_SHM_SIZE=64m TEST_SEED=60", 0);
}

static void halos(void)
{
    plain(HALOS, "alone", "", QUICK);
    on_each_transport(HALOS, "2", "", 0);
    on_each_transport(HALOS, "3", "", QUICK);
    on_each_transport(HALOS, "8", "", 0);
    on_each_transport(HALOS, "2x2", "", 0);
    plain("huge-face", "2", "RDMA_TRANSPORT=rma", NEEDS_MEMORY);
    plain("huge-face", "2", "RDMA_TRANSPORT=msg", NEEDS_MEMORY);
    plain(HALOS, "4", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
    plain(HALOS, "4", "RUN_SHM_SIZE=64m", 0);
}

static void at_the_ends(void)
{
    const char *const complaint = "rdma[1]: rdma_put: there is no pid 77; pids run from 0 to 1\n";
    const char *const active = "MPI is still active";
    const char *const finalised = "MPI was finalised";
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
        {"final-timeout", "2", "RDMA_TRANSPORT=auto", 0, ANY_FAILURE, "the error was final", NULL},
        {"final-timeout", "2", "TEST_HALO=1", 0, ANY_FAILURE, "the error was final", NULL},
        {"final-timeout", "2", "TEST_SPLIT=1", 0, ANY_FAILURE, "the error was final", NULL},
        {"final-timeout", "2", "RDMA_TRANSPORT=rma RDMA_DENSE_MAX=0", 0, ANY_FAILURE,
         "the error was final", NULL},
        {"final-mpi-failure", "2", "RDMA_TRANSPORT=msg", 0, ANY_FAILURE, "the error was final",
         NULL},
        {"mistyped", "alone", "", 0, ANY_FAILURE, "there is no group", NULL},
    };
    plain("settings init", "3", "", QUICK);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        launch(jobs[i]);
}

static void breaking(const char *groups, const char *processes, const char *settings,
                     unsigned flags)
{
    launch((struct launch){groups, processes, settings, flags, ANY_FAILURE, BROKEN_ENDING, NULL});
}

#define FAST "TEST_CLOCK_RATE=20"

static void waiting(void)
{
    plain("progress queue-memory thread-handover", "3", "", QUICK);
    plain("progress queue-memory", "2", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
    plain("progress", "2", "RDMA_SINGLE_COPY=off", 0);
    plain("progress", "2x2", "", 0);
    breaking("slow-processes deadlocks abort-job", "4", FAST, QUICK);
    breaking("slow-processes deadlocks abort-job", "4", FAST " RDMA_TRANSPORT=rma", 0);
    breaking("slow-processes deadlocks abort-job", "2x5", FAST " RDMA_DENSE_MAX=0", 0);
    breaking("prompt-deadlock abort-job", "4", "RDMA_TRANSPORT=msg", 0);

    const char *const complaint = ": two threads are in one context";
    launch((struct launch){"thread-collision", "alone", "", QUICK, ANY_FAILURE, complaint, NULL});
    launch((struct launch){"thread-collision", "2", "TEST_IN_FENCE=1", 0, ANY_FAILURE, complaint,
                           NULL});
}

static void soak(void)
{
    on_each_transport("random-calls", "2x2", "", 0);
    plain("random-calls rdma-check", "4", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
    plain("random-calls", "alone", "", 0);
    plain("allocation-failures", "2x2", "", 0);
    breaking("timeouts abort-job", "4", "RDMA_TRANSPORT=msg", 0);
    breaking("mpi-failures damaged-batches abort-job", "2", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0",
             0);
}

/* Each MPI's own shared memory is turned off where it would not start. */
static void confined(void)
{
    plain("peer-identity", "3", "", QUICK);
    on_each_transport("ulimits", "2", "RUN_SHM_SIZE=1g", 0);
    plain("namespaces", "4", "RUN_APART=pids RUN_SHM_SIZE=64m OMPI_MCA_btl=self,tcp", QUICK);
    plain("namespaces", "2", "RUN_APART=pids OMPI_MCA_btl=self,tcp RDMA_TRANSPORT=rma", 0);
    plain("namespaces", "2", "RUN_APART=read-only OMPI_MCA_btl=self,tcp UCX_TLS=self,tcp", 0);
    skip_reason = mpi_is("Open MPI") ? NULL : "only Open MPI starts without a common /dev/shm";
    on_each_transport("namespaces", "3", "RUN_APART=shm OMPI_MCA_btl=self,tcp", 0);
    skip_reason = NULL;
}

static void with_faults(void)
{
    plain("rdma-check stats random-calls shared-memory", "3", "", QUICK);
    plain("rdma-check stats random-calls", "3", "RDMA_TRANSPORT=rma", 0);
    plain("rdma-check stats random-calls", "3", "RDMA_TRANSPORT=msg", 0);
    plain("allocation-failures", "2", "RDMA_CHECK=1", QUICK);
    breaking("endurance allocation-failures mpi-failures damaged-batches abort-job", "2",
             "RDMA_TRANSPORT=auto", 0);
    breaking("endurance allocation-failures mpi-failures damaged-batches abort-job", "2",
             "RDMA_TRANSPORT=rma", 0);
    breaking("endurance allocation-failures mpi-failures damaged-batches abort-job", "2",
             "RDMA_TRANSPORT=msg", 0);
    breaking("timeouts abort-job", "4", "", 0);
    breaking("timeouts abort-job", "2x2", "", 0);
    /* Open MPI's own queues would die of SIGBUS in a full /dev/shm. */
    plain("full-shm", "2", "RUN_SHM_SIZE=64m OMPI_MCA_btl=self,tcp", 0);
    waiting();
    confined();
    if (getenv("TEST_SOAK"))
        soak();
}

JOBS()
{
    on_one_host();
    across_hosts();
    with_windows();
    in_containers();
    halos();
    at_the_ends();
    with_faults();
}
