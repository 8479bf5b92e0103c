/* Which groups run on which back end, on how many processes, with which settings.
 *
 * The SOAK jobs are the full cross of schedules, transports and IPC. TEST_GPU=cuda, hip or opencl
 * runs what a real device can run: the jobs of on_hardware, and every other group that the everyday
 * jobs give to that vendor's stand-in. TEST_ONE_HOST=1 then leaves out the pretend hosts. */
#include "support/vendor.h"

#include <stdio.h>

/* The device layer's own interface. */
#define LAYER(vendors)                                                                             \
    "device-unloaded device-startup device-memory device-streams " vendors                         \
    " copy-batches access-widths device-exact"
/* Transfers and halos on device memory, whose results depend on no setting. */
#define EXCHANGES                                                                                  \
    "device-transfers device-operations device-collectives device-supersteps device-grids "        \
    "device-reverse-grids device-outbox fence-waits "                                              \
    "device-faces device-indices device-lists device-likes device-halos random-boxes "             \
    "random-lists patterns bounce-buffers"
/* The slower tests of halos. They use a second device, after which the layer batches no copies. */
#define MORE_HALOS " device-lattices device-halo-errors"
/* Which way the bytes went. Nothing before these in a job may fall back. */
#define PATHS "fallbacks device-paths"

/* These need the stand-in throughout. So does a job that makes it misbehave, or must fail. */
#define STANDIN_ONLY                                                                               \
    "standin-rules driver-calls device-fault fallbacks device-ipc ipc-exports device-protocols "   \
    "device-outbox-refusals device-halo-protocols device-halo-receives device-halo-calls "         \
    "device-halo-thread-fault"
/* What on_hardware names, and so need not take from the everyday jobs. */
#define ON_HARDWARE                                                                                \
    "fast-paths gpu-aware-mpi driver-conformance device-close " LAYER(                             \
        "device-driver opencl ") " " EXCHANGES MORE_HALOS
#define BY_MPI "RDMA_DEVICE_MPI=on RDMA_DEVICE_IPC=off"
#define AT_LENGTH "TEST_LONG=1 TEST_PATIENCE=90"
#define FALL "falling back"

static const char *device, *hardware;
static bool repeating; /* the everyday jobs, on hardware */

static void use(const char *name)
{
    device = name;
    skip_reason = hardware ? NULL : why_not_device(name);
}

static bool has_word(const char *words, const char *word)
{
    const size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at++) {
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    }
    return false;
}

static bool needs_standin(const struct launch *job)
{
    for (const char *at = job->settings; (at = strstr(at, "STANDIN_")); at++) {
        if (strstr(at, "STANDIN_SCHEDULE=") != at && strstr(at, "STANDIN_SEED=") != at &&
            strstr(at, "STANDIN_LEAKS=") != at)
            return true;
    }
    return job->status != 0 || job->says;
}

/* Gives those groups of an everyday job that are left to run on hardware, or NULL. */
static const char *left_for_hardware(const struct launch *job)
{
    static char kept[1024];
    char names[sizeof kept], *end = kept;
    if (!strstr(device, strchr(hardware, '-') ?: hardware) || needs_standin(job))
        return NULL;
    snprintf(names, sizeof names, "%s", job->groups);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        if (*name && !has_word(STANDIN_ONLY " " ON_HARDWARE, name))
            end += sprintf(end, "%s%s", end > kept ? " " : "", name);
    }
    snprintf(end, (size_t)(kept + sizeof kept - end), "%s",
             has_word(job->groups, "device-close") ? " device-close" : "");
    return end > kept ? kept : NULL;
}

static void launch_on_device(struct launch job)
{
    char settings[300];
    if (repeating && !(job.groups = left_for_hardware(&job)))
        return;
    if (hardware) {
        const bool has_hosts = strchr(job.processes, 'x');
        skip_reason = has_hosts && getenv("TEST_ONE_HOST") ? "needs pretend hosts" : NULL;
        job.flags = PERSISTS;
    }
    snprintf(settings, sizeof settings, "TEST_DEVICE=%s%s%s", hardware ?: device,
             *job.settings ? " " : "", job.settings);
    job.settings = settings;
    launch(job);
}

/* Runs the groups, and then checks that the library gives everything back. */
static void job(const char *groups, const char *processes, const char *settings, unsigned flags)
{
    char all[1024];
    snprintf(all, sizeof all, "%s device-close", groups);
    launch_on_device((struct launch){all, processes, settings, .flags = flags});
}

static void the_standin_itself(void)
{
    launch_on_device((struct launch){"standin-rules", "alone", "", .flags = QUICK});
    job("driver-conformance", "2", "", 0);
}

static void without_a_working_device(void)
{
    launch_on_device((struct launch){"no-devices", "alone", "STANDIN_DEVICES=0", .flags = QUICK});
    launch_on_device((struct launch){"device-fault", "alone", "STANDIN_LEAKS=0", .flags = 0});
}

/* These tests must fail where the library falls back. tests/device/test.sh tries STANDIN_IPC=0. */
static void the_fast_paths(void)
{
    launch_on_device((struct launch){"fast-paths device-close", "2", "", ONE_MPI, .never = FALL});
    launch_on_device((struct launch){"fast-paths", "2", "STANDIN_FAIL=open", ONE_MPI, ANY_FAILURE,
                                     .says = "did not use IPC"});
    launch_on_device((struct launch){"fast-paths", "2", "STANDIN_FAIL=module", ONE_MPI, ANY_FAILURE,
                                     .says = "did not use the kernels"});
    job("gpu-aware-mpi", "2", BY_MPI " RDMA_TRANSPORT=msg", ONE_MPI);
}

/* Of three devices, the two processes get different ones. */
static void with_fallbacks(void)
{
    job(PATHS, "2", "STANDIN_IPC=0", ONE_MPI);
    job(PATHS, "2", "STANDIN_PEERS=0 STANDIN_DEVICES=3", ONE_MPI);
    job(PATHS, "2", "STANDIN_FAIL=open TEST_FIRST=put", ONE_MPI);
    job("fallbacks", "alone", "STANDIN_FAIL=module TEST_FIRST=sum", ONE_MPI);
    job("fallbacks", "alone", "STANDIN_FAIL=module TEST_FIRST=sum RDMA_ON_ERROR=silent", ONE_MPI);
}

static void everyday(void)
{
    plain("plugins float-traps", "2", "", QUICK);

    use("standin-cuda");
    the_standin_itself();
    without_a_working_device();
    job(LAYER("device-driver driver-calls device-ipc") " " EXCHANGES " device-halo-errors", "3",
        "STANDIN_SCHEDULE=late", QUICK);
    job("device-paths " EXCHANGES, "2", "STANDIN_SCHEDULE=early RDMA_TRANSPORT=rma", 0);
    job(PATHS " " EXCHANGES " device-exact", "2",
        "STANDIN_SCHEDULE=seeded RDMA_DEVICE_IPC=off STANDIN_FAIL=module", ONE_MPI);
    job("device-paths " EXCHANGES, "2x2", "STANDIN_SCHEDULE=late", 0);
    the_fast_paths();
    with_fallbacks();
    job("late-runtime float-traps stream-order own-context virtual-memory", "2", "", QUICK);
    job(PATHS " ipc-exports device-outbox-refusals device-protocols device-halo-protocols "
              "device-halo-receives",
        "2", "", QUICK);
    job("device-halo-calls", "8", "", ONE_MPI);
    job("device-halo-thread device-halos device-faces device-indices device-lists "
        "device-reverse-grids device-halo-errors",
        "2", "RDMA_PROGRESS=thread", QUICK);
    launch_on_device((struct launch){"device-halo-thread-fault", "2", "RDMA_PROGRESS=thread",
                                     .flags = ONE_MPI, .status = ANY_FAILURE,
                                     .says = "the error was final"});
    launch_on_device((struct launch){"device-halo-exit-fault", "2", "RDMA_PROGRESS=thread",
                                     .flags = ONE_MPI, .status = ANY_FAILURE,
                                     .says = "a context cannot be closed: cuEventQuery failed"});
    launch_on_device((struct launch){"device-failures", "2", "STANDIN_LEAKS=0",
                                     .status = ANY_FAILURE, .says = "the errors were final"});
    launch_on_device(
        (struct launch){"device-halo-fault", "alone", "", .says = "the error was final"});
    launch_on_device(
        (struct launch){"halo-without-device", "2", "RDMA_DEVICE_BACKEND=none", .flags = 0});

    use("standin-hip");
    the_standin_itself();
    without_a_working_device();
    job(LAYER("device-driver driver-calls device-ipc "
              "hip-last-error virtual-memory") " " EXCHANGES,
        "2", "STANDIN_SCHEDULE=seeded RDMA_TRANSPORT=msg", QUICK);
    job("later-hip " PATHS
        " hip-last-error virtual-memory device-transfers device-outbox fence-waits "
        "device-faces device-halos device-halo-calls",
        "2", "STANDIN_HIP_MAJOR=7", ONE_MPI);
    job("hsa stream-order", "2", "STANDIN_XNACK=1", QUICK);
    launch_on_device((struct launch){"device-halo-thread device-halo-exit", "2",
                                     "STANDIN_LEAKS=0 RDMA_PROGRESS=thread", .flags = ONE_MPI});

    use("opencl");
    job(LAYER("opencl") " device-paths " EXCHANGES, "2", "", ONE_MPI);
}

static void across_settings(const char *more, unsigned flags)
{
    static const char *const shapes[][2] = {
        {"alone", ""},
        {"3", ""},
        {"3", "RDMA_TRANSPORT=rma"},
        {"3", "RDMA_TRANSPORT=msg"},
        {"3", "RDMA_DEVICE_IPC=off"},
        {"2x2", "RDMA_DENSE_MAX=0"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        char settings[200];
        snprintf(settings, sizeof settings, "TEST_SEED=%zu %s %s", 100 + i, shapes[i][1], more);
        job(EXCHANGES MORE_HALOS, shapes[i][0], settings, flags);
    }
}

static void thorough(void)
{
    static const char *const standins[] = {"standin-cuda", "standin-hip"};
    for (size_t i = 0; i < COUNT_OF(standins); i++) {
        use(standins[i]);
        across_settings("STANDIN_SCHEDULE=late", SOAK);
        across_settings("STANDIN_SCHEDULE=early", SOAK);
        across_settings("STANDIN_SCHEDULE=seeded", SOAK);
        across_settings("STANDIN_SCHEDULE=seeded RDMA_PROGRESS=thread", SOAK);
        job(EXCHANGES, "8", "STANDIN_SCHEDULE=seeded STANDIN_SEED=2", SOAK);
        job(EXCHANGES, "3", "STANDIN_IPC=0", SOAK);
        job("device-supersteps", "2x3,2", "RUN_PLACEMENT=round-robin RDMA_DENSE_MAX=0", SOAK);
        /* Some pairs share a device and others cannot map, so no count of copies holds for all. */
        job("device-supersteps device-grids device-faces device-indices", "3", "STANDIN_PEERS=0",
            SOAK);
        job(EXCHANGES, "3", "STANDIN_FAIL=open", SOAK);
        job(EXCHANGES, "3", "STANDIN_FAIL=module", SOAK);
    }
    use("opencl");
    job("huge-device-memory huge-device-exact", "alone", "", NEEDS_MEMORY | SOAK);
    across_settings("", SOAK);
}

/* The most telling jobs come first. Here a missing device is a failure. */
static void on_hardware(const char *name)
{
    const bool is_opencl = strcmp(name, "opencl") == 0;
    hardware = name;
    launch_on_device((struct launch){"fast-paths device-close", "2", "", .never = FALL});
    if (!is_opencl)
        job("driver-conformance", "2",
            "TEST_NEEDED=the_driver_starts TEST_PATIENCE=60 STANDIN_LENIENT=1", 0);
    job(EXCHANGES, "2", "", 0);
    job(is_opencl ? LAYER("opencl") : LAYER("device-driver"), "2", "", 0);
    job(EXCHANGES, "2", "TEST_SEED=1 RDMA_PROGRESS=thread RDMA_TRANSPORT=msg", 0);

    repeating = true;
    everyday();
    repeating = false;
    if (strstr(name, "hip")) /* whose stand-in runs this only as a GPU that faults pages in */
        job("stream-order", "2", "", 0);

    job("gpu-aware-mpi " EXCHANGES, "2", "TEST_SEED=2 " BY_MPI " RDMA_TRANSPORT=msg", 0);
    across_settings("", 0);
    job("huge-device-memory huge-device-exact", "alone", "", 0);
    job("gpu-aware-mpi " EXCHANGES, "2", "TEST_SEED=3 " BY_MPI " RDMA_TRANSPORT=rma", 0);
    job(EXCHANGES, "2", "TEST_SEED=1000 " AT_LENGTH, 0);
    job(EXCHANGES, "3", "TEST_SEED=2000 " AT_LENGTH " RDMA_PROGRESS=thread", 0);
    job(EXCHANGES, "2", "TEST_SEED=3000 " AT_LENGTH " RDMA_DEVICE_IPC=off", 0);
}

JOBS()
{
    const char *gpu = getenv("TEST_GPU");
    if (gpu) {
        on_hardware(gpu);
        return;
    }
    everyday();
    thorough();
}
