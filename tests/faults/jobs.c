/* Which fault tests run on how many processes. TEST_SOAK=1 makes them longer and adds jobs. */
#include "runner.h"

#include "support.h"

extern const struct group checks_group, counters_group, sequences_group, shortage_group,
    sharing_group, full_shm_group, endurance_group, failures_group, timeouts_group,
    broken_end_group, traces_group, fates_group, progress_group, queue_group, turns_group,
    collision_group, deadlocks_group, prompt_deadlock_group, slow_group, ulimits_group, apart_group,
    strangers_group;

const struct group *const all_groups[] = {&checks_group,
                                          &counters_group,
                                          &sequences_group,
                                          &shortage_group,
                                          &sharing_group,
                                          &full_shm_group,
                                          &endurance_group,
                                          &failures_group,
                                          &timeouts_group,
                                          &broken_end_group,
                                          &traces_group,
                                          &fates_group,
                                          &progress_group,
                                          &queue_group,
                                          &turns_group,
                                          &collision_group,
                                          &deadlocks_group,
                                          &prompt_deadlock_group,
                                          &slow_group,
                                          &ulimits_group,
                                          &apart_group,
                                          &strangers_group,
                                          NULL};

static void breaking(const char *groups, const char *processes, const char *settings,
                     unsigned flags)
{
    launch((struct launch){groups, processes, settings, flags, ANY_FAILURE, BROKEN_ENDING, NULL});
}

#define FAST "TEST_CLOCK_RATE=20"

static void waiting(void)
{
    plain("progress queue turns", "3", "", QUICK);
    plain("progress queue", "2", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
    plain("progress", "2", "RDMA_SINGLE_COPY=off", 0);
    plain("progress", "2x2", "", 0);
    breaking("slow deadlocks broken-end", "4", FAST, QUICK);
    breaking("slow deadlocks broken-end", "4", FAST " RDMA_TRANSPORT=rma", 0);
    breaking("slow deadlocks broken-end", "2x5", FAST " RDMA_DENSE_MAX=0", 0);
    breaking("prompt-deadlock broken-end", "4", "RDMA_TRANSPORT=msg", 0);

    const char *const complaint = ": two threads are in one context";
    launch((struct launch){"collision", "alone", "", QUICK, ANY_FAILURE, complaint, NULL});
    launch((struct launch){"collision", "2", "TEST_IN_FENCE=1", 0, ANY_FAILURE, complaint, NULL});
}

static void soak(void)
{
    on_each_transport("sequences", "2x2", "", 0);
    plain("sequences checks", "4", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
    plain("sequences", "alone", "", 0);
    plain("shortage", "2x2", "", 0);
    breaking("timeouts broken-end", "4", "RDMA_TRANSPORT=msg", 0);
    breaking("failures broken-end", "2", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
}

/* Each MPI's own shared memory is turned off where it would not start. */
static void confined(void)
{
    plain("strangers", "3", "", QUICK);
    on_each_transport("ulimits", "2", "RUN_SHM_SIZE=1g", 0);
    plain("apart", "4", "RUN_APART=pids RUN_SHM_SIZE=64m OMPI_MCA_btl=self,tcp", QUICK);
    plain("apart", "2", "RUN_APART=pids OMPI_MCA_btl=self,tcp RDMA_TRANSPORT=rma", 0);
    plain("apart", "2", "RUN_APART=read-only OMPI_MCA_btl=self,tcp UCX_TLS=self,tcp", 0);
    skip_reason = mpi_is("Open MPI") ? NULL : "only Open MPI starts without a common /dev/shm";
    on_each_transport("apart", "3", "RUN_APART=shm OMPI_MCA_btl=self,tcp", 0);
    skip_reason = NULL;
}

void launch_all(void)
{
    plain("checks counters sequences sharing", "3", "", QUICK);
    plain("checks counters sequences", "3", "RDMA_TRANSPORT=rma", 0);
    plain("checks counters sequences", "3", "RDMA_TRANSPORT=msg", 0);
    plain("shortage", "2", "RDMA_CHECK=1", QUICK);
    breaking("endurance shortage failures broken-end", "2", "RDMA_TRANSPORT=auto", 0);
    breaking("endurance shortage failures broken-end", "2", "RDMA_TRANSPORT=rma", 0);
    breaking("endurance shortage failures broken-end", "2", "RDMA_TRANSPORT=msg", 0);
    breaking("timeouts broken-end", "4", "", 0);
    breaking("timeouts broken-end", "2x2", "", 0);
    /* Open MPI's own queues would die of SIGBUS in a full /dev/shm. */
    plain("full-shm", "2", "RUN_SHM_SIZE=64m OMPI_MCA_btl=self,tcp", 0);
    waiting();
    confined();
    if (getenv("TEST_SOAK"))
        soak();
}
