/* Which fault tests run on how many processes. TEST_SOAK=1 makes them longer and adds jobs. */
#include "runner.h"

#include "support.h"

extern const struct group checks_group, counters_group, sequences_group, shortage_group,
    sharing_group, full_shm_group, endurance_group, failures_group, timeouts_group,
    broken_end_group, traces_group, fates_group;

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
                                          NULL};

static void breaking(const char *groups, const char *processes, const char *settings,
                     unsigned flags)
{
    launch((struct launch){groups, processes, settings, flags, ANY_FAILURE, BROKEN_ENDING, NULL});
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
    if (getenv("TEST_SOAK"))
        soak();
}
