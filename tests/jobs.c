/* Which groups run on how many processes, with which settings. */
#include "runner.h"

#include "harness.h"

extern const struct group model_group, regions_group, fences_group, errors_group, resources_group,
    shortage_group, counts_group, huge_group, huge_face_group, small_shm_group, init_group,
    no_windows_group, exit_group, timeout_group, mpi_failure_group, midway_group, threads_group,
    units_group, peers_group, toolbox_group, grids_group, faces_group, indices_group, plans_group,
    refusals_group, scale_group, pressure_group, pinning_group, card_group, choice_group,
    sandboxed_windows_group, sandboxed_end_group, sandboxed_init_group, window_file_group,
    settings_group;

const struct group *const all_groups[] = {
    &model_group,         &regions_group,        &fences_group,      &errors_group,
    &resources_group,     &shortage_group,       &counts_group,      &huge_group,
    &huge_face_group,     &small_shm_group,      &init_group,        &no_windows_group,
    &exit_group,          &timeout_group,        &mpi_failure_group, &midway_group,
    &threads_group,       &units_group,          &grids_group,       &faces_group,
    &indices_group,       &plans_group,          &refusals_group,    &peers_group,
    &toolbox_group,       &scale_group,          &pressure_group,    &settings_group,
    &pinning_group,       &card_group,           &choice_group,      &sandboxed_windows_group,
    &sandboxed_end_group, &sandboxed_init_group, &window_file_group, NULL};

#define EVERYDAY "model regions fences peers toolbox errors resources"
#define HALOS "grids faces indices plans refusals"
/* Open MPI's usual windows on InfiniBand, if it was built with them. */
#define OVER_UCX "OMPI_MCA_osc=^pt2pt OMPI_MCA_osc_ucx_priority=200"
#define NO_ATTACH "OMPI_MCA_btl_vader_single_copy_mechanism=emulated"

static void on_one_host(void)
{
    plain("units", "alone", "", QUICK);
    plain(EVERYDAY, "alone", "", QUICK);
    on_each_transport(EVERYDAY, "1", "", 0);
    on_each_transport(EVERYDAY, "2", "", 0);
    on_each_transport(EVERYDAY, "3", "", QUICK);
    on_each_transport(EVERYDAY, "8", "", 0);
    plain(EVERYDAY, "5", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", QUICK);
    plain("model errors", "3", "RDMA_TRANSPORT=rma RDMA_DENSE_MAX=2 TEST_SEED=20", 0);
    plain("scale", "8", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", 0);
    plain("scale", "8", "", 0);
    on_each_transport("shortage", "2", "", QUICK);
    on_each_transport("counts", "2", "", 0);
    on_each_transport("huge", "2", "", NEEDS_MEMORY);
    on_each_transport("threads", "2", "", 0);
    on_each_transport("pressure", "8", "", 0);
    plain("pressure model toolbox faces", "8", "RDMA_TRANSPORT=rma " OVER_UCX, NEEDS_OPEN_MPI_4);
}

static void across_hosts(void)
{
    on_each_transport(EVERYDAY, "2x2", "TEST_FAR=rma", 0);
    plain("model resources", "2x2", "TEST_FAR=msg", 0);
    plain("model errors", "3x1", "TEST_STEPS=120 TEST_SEED=30", 0);
    plain("scale", "3x2", "RDMA_DENSE_MAX=0 TEST_FAR=rma", 0);
    plain("shortage", "2x2", "RDMA_DENSE_MAX=0 TEST_FAR=msg", 0);
    plain("model errors", "2x3", "RDMA_DENSE_MAX=0", 0);

    plain("pressure", "2x4", "RDMA_TRANSPORT=rma " OVER_UCX, NEEDS_OPEN_MPI_4);

    /* Open MPI 4 as Debian installs it has no windows over TCP. */
    plain("model resources no-windows", "2x2", "OMPI_MCA_osc=^ucx,pt2pt TEST_FAR=msg",
          NEEDS_OPEN_MPI_4);
}

static void with_windows(void)
{
    plain("choice pinning", "2x2", "", 0);
    plain("pinning", "2", "RDMA_TRANSPORT=rma", QUICK);
    plain("pinning", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("no-windows", "2", "RDMA_SINGLE_COPY=off TEST_DENY_ATTACH=1", NEEDS_OPEN_MPI_4);
    plain("sandboxed-windows", "2x2", "RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("sandboxed-windows", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off " NO_ATTACH,
          NEEDS_OPEN_MPI_4);
    plain("sandboxed-end", "2x2", "RDMA_SINGLE_COPY=off", 0);
    plain("sandboxed-init", "2", "RDMA_TRANSPORT=rma RDMA_SINGLE_COPY=off", NEEDS_OPEN_MPI_4);
    plain("card", "2", "RDMA_TRANSPORT=rma", QUICK);
    plain("card", "2", "TEST_FAR=rma MPIR_CVAR_NOLOCAL=1", 0); /* two nodes, to MPICH */

    skip_reason = mpi_is("Open MPI") ? NULL : "a fault of Open MPI only";
    plain("window-file", "2", "RDMA_TRANSPORT=rma OMPI_MCA_osc_rdma_backing_directory=/proc", 0);
    plain("window-file", "2x2", "RUN_APART=pids OMPI_MCA_btl=self,tcp", 0);
    skip_reason = NULL;
}

static void in_containers(void)
{
    /* MPICH 5 must be told, or the tests' own large messages fail. */
    plain("model fences peers", "3", "TEST_DENY_ATTACH=1 MPIR_CVAR_CH4_CMA_ENABLE=0 TEST_SEED=40",
          QUICK);
    plain("model", "8", "RDMA_SINGLE_COPY=off TEST_SEED=50", 0);
    plain("huge", "2", "TEST_DENY_ATTACH=1", NEEDS_MEMORY);
    plain("no-windows", "2", "TEST_DENY_ATTACH=1", NEEDS_OPEN_MPI_4);
    plain("midway", "3", "", QUICK);
    plain("midway", "3", "UCX_TLS=self,tcp,cma", 0);
    plain("small-shm model", "2", "RUN_SHM_SIZE=64m", QUICK);
    plain("small-shm model", "4", "RUN_SHM_SIZE=64m", 0);
    plain("model", "8", "RUN_SHM_SIZE=64m TEST_SEED=60", 0);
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
        {"timeout", "2", "RDMA_TRANSPORT=auto", 0, ANY_FAILURE, "the error was final", NULL},
        {"timeout", "2", "TEST_HALO=1", 0, ANY_FAILURE, "the error was final", NULL},
        {"timeout", "2", "TEST_SPLIT=1", 0, ANY_FAILURE, "the error was final", NULL},
        {"timeout", "2", "RDMA_TRANSPORT=rma RDMA_DENSE_MAX=0", 0, ANY_FAILURE,
         "the error was final", NULL},
        {"mpi-failure", "2", "RDMA_TRANSPORT=msg", 0, ANY_FAILURE, "the error was final", NULL},
        {"mistyped", "alone", "", 0, ANY_FAILURE, "there is no group", NULL},
    };
    plain("settings init", "3", "", QUICK);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        launch(jobs[i]);
}

void launch_all(void)
{
    on_one_host();
    across_hosts();
    with_windows();
    in_containers();
    halos();
    at_the_ends();
}
