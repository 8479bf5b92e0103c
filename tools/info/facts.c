#include "facts.h"

#include "context/context.h"
#include "diag/profiler.h"
#include "job/quota.h"
#include "mpi/quirks.h"
#include "table.h"

#include <rdma_device.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#define TEXT_MAX 300

static void append(char text[TEXT_MAX], const char *item)
{
    const size_t used = strlen(text);
    snprintf(text + used, TEXT_MAX - used, "%s%.*s", used ? ", " : "", (int)strcspn(item, "="),
             item);
}

void print_build(void)
{
    print_heading("Build");
    print_row("librdma", "%s", rdma_version());
    print_row("compiler", "%s (%s)", BUILT_WITH, __VERSION__);
    print_row("NVTX ranges", "%s", rdmai_has_nvtx ? "yes" : "no: configure found no nvtx3 header");
}

/* The launcher of another MPI starts processes that each believe they are alone. */
static bool is_launched_wrongly(int nprocs)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
    for (size_t i = 0; nprocs == 1 && i < COUNT_OF(sizes); i++) {
        const char *size = getenv(sizes[i]);
        if (size && strtol(size, NULL, 10) > 1)
            return true;
    }
    return false;
}

void print_mpi(void)
{
    static const char *const faults[] = {[QUIRK_WINDOWS_COLLIDE] = "windows that collide",
                                         [QUIRK_WINDOWS_RACE] = "a race in creating windows",
                                         [QUIRK_PUT_NEEDS_ATTACH] = "puts that need process_vm_*",
                                         [QUIRK_WINDOWS_NEED_FILE] = "windows that need a file",
                                         [QUIRK_FINALIZE_HANGS] = "a hang in MPI_Finalize",
                                         [QUIRK_KEEPS_REMOVED_PAGES] =
                                             "a cache that misses madvise"};
    char library[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    char known[TEXT_MAX] = "";
    int length = 0;
    int version = 0;
    int subversion = 0;
    int nprocs = 0;
    MPI_Get_library_version(library, &length);
    MPI_Get_version(&version, &subversion);
    MPI_Comm_size(MPI_COMM_WORLD, &nprocs);
    for (size_t fault = 0; fault < COUNT_OF(faults); fault++) {
        if (rdmai_mpi_has((enum quirk)fault))
            append(known, faults[fault]);
    }
    print_heading("MPI");
    print_row("library", "%.*s", (int)strcspn(library, "\n"), library);
    print_row("standard", "%d.%d", version, subversion);
    print_row("worked around", "%s", *known ? known : "nothing");
    print_row("processes", "%d%s", nprocs,
              is_launched_wrongly(nprocs)
                  ? ", but the launcher started more: it belongs to another MPI"
                  : "");
}

static void print_setting(enum setting setting)
{
    const struct setting_rule *rule = &rdmai_setting_rules[setting];
    const char *text = getenv(rule->name);
    double value = 0;
    if (text && !rdmai_setting_parse(setting, text, &value))
        print_row(rule->name, "\"%.100s\" is invalid: it must be %s", text, rule->allowed);
    else if (text && *text)
        print_row(rule->name, "%s", text);
    else if ((size_t)rule->initial < COUNT_OF(rule->words) && rule->words[(size_t)rule->initial])
        print_row(rule->name, "%s (default)", rule->words[(size_t)rule->initial]);
    else if (rule->is_path)
        print_row(rule->name, "off (default)");
    else
        print_row(rule->name, "%g (default)", rule->initial);
}

static bool is_setting(const char *assignment)
{
    const size_t length = strcspn(assignment, "=");
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const char *name = rdmai_setting_rules[i].name;
        if (strlen(name) == length && strncmp(name, assignment, length) == 0)
            return true;
    }
    return false;
}

void print_settings(void)
{
    char unknown[TEXT_MAX] = "";
    print_heading("Settings");
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        print_setting(setting);
    for (char **assignment = environ; *assignment; assignment++) {
        if (strncmp(*assignment, "RDMA_", strlen("RDMA_")) == 0 && !is_setting(*assignment))
            append(unknown, *assignment);
    }
    print_row("set, but unknown", "%s", unknown);
}

void print_nodes(const rdma_t *ctx)
{
    const struct node *node = &ctx->net.node;
    struct utsname system;
    uname(&system);
    int nodes = node->rank == 0;
    int64_t shm_free = (int64_t)(rdmai_shm_free() / MIB);
    MPI_Allreduce(MPI_IN_PLACE, &nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Bcast(&shm_free, 1, MPI_INT64_T, 0, node->comm);
    print_heading("Nodes");
    print_row("count", "%d", nodes);
    print_row("system", "%s %s %s", system.sysname, system.release, system.machine);
    print_row("hosts", "%s: %d process%s%s, %lld MiB free in /dev/shm", system.nodename, node->size,
              node->size == 1 ? "" : "es", ctx->job.crowded ? " on fewer cores" : "",
              (long long)shm_free);
}

static const char *single_copy(const rdma_t *ctx, int rank)
{
    if (job_choice(&ctx->job, SETTING_SINGLE_COPY) == SWITCH_OFF)
        return "two copies, as RDMA_SINGLE_COPY is off";
    return rdmai_node_can_read(&ctx->net.node, rank)
               ? "one copy, as process_vm_readv works"
               : "two copies, as process_vm_readv is denied (memory from rdma_alloc takes one)";
}

static const char *why_not_shared(const rdma_t *ctx)
{
    return job_choice(&ctx->job, SETTING_TRANSPORT) == TRANSPORT_AUTO
               ? "/dev/shm is too small or not common to all, or a ulimit is too low"
               : ctx->net.far_reason;
}

static void print_windows(const rdma_t *ctx)
{
    const struct network *net = &ctx->net;
    if (net->windows_failed)
        print_row("MPI's windows", "%s", ctx->job.cause);
    else if (net->trial.windows > 0)
        print_row("timed", "windows %.1f us, messages %.1f us for %zu KiB each way",
                  (double)net->trial.windows / 2e3, (double)net->trial.messages / 2e3,
                  TRIAL_SIZE / KIB);
    print_row("registration", "%s",
              net->pinning.limited ? "ulimit -l applies; what exceeds it is copied" : "");
}

void print_paths(rdma_t *ctx)
{
    const struct network *net = &ctx->net;
    if (rdmai_network_decide(&ctx->net)) {
        fprintf(stderr, "rdma-info: timing MPI's windows FAILED: %s\n", ctx->job.cause);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    const int rank = (net->node.rank + 1) % net->node.size;
    const char *near = rdma_transport_name(ctx, net->node.members[rank].pid);
    print_heading("Paths");
    print_row("to itself", "self: plain copies");
    if (net->node.size == 1)
        print_row("on the node", "no such peer");
    else if (net->shm)
        print_row("on the node", "%s: memory can be shared; a large transfer is %s", near,
                  single_copy(ctx, rank));
    else
        print_row("on the node", "%s: %s", near, why_not_shared(ctx));

    if (net->node.size == ctx->job.nprocs)
        print_row("to other nodes", "no such peer");
    else
        print_row("to other nodes", "%s: %s", net->transports[DISTANCE_FAR]->name, net->far_reason);
    print_windows(ctx);
}

bool print_devices(void)
{
    static const char *const backends[] = {[RDMA_BACKEND_NONE] = "none",
                                           [RDMA_BACKEND_CUDA] = "CUDA",
                                           [RDMA_BACKEND_HIP] = "HIP",
                                           [RDMA_BACKEND_OPENCL] = "OpenCL"};
    char name[TEXT_MAX] = "";
    int count = 0;
    rdma_status_t status = rdma_device_count(&count);
    int everywhere = !status && count > 0;
    MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    print_heading("Devices");
    if (status)
        print_row("count", "unknown: %s", rdma_last_error(NULL));
    else
        print_row("count", "%d", count);
    if (!everywhere)
        return false;

    status = rdma_device_init(MPI_COMM_WORLD);
    if (!status)
        status = rdma_device_name(rdma_device_index(), name, sizeof name);
    if (status)
        print_row("in use", "none: %s", rdma_last_error(NULL));
    else
        print_row("in use", "%s device %d: %s", backends[rdma_device_backend()],
                  rdma_device_index(), name);
    everywhere = !status;
    MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return everywhere;
}
