/* rdma_describe: what the library can tell a person about its build and about a context. */
#include "context/context.h"
#include "diag/device_use.h"
#include "diag/profiler.h"
#include "mpi/quirks.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef BUILT_WITH
#define BUILT_WITH "an unknown command"
#endif

#define VALUE_MAX 1200 /* a setting's longest path fits */

struct visitor {
    rdma_fact_visitor_t visit;
    void *data;
    const char *group;
};

static PRINTF_LIKE(3, 4) void tell(const struct visitor *to, const char *name, const char *format,
                                   ...)
{
    char value[VALUE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    to->visit(to->group, name, value, to->data);
}

/* Adds an item to a list, without any "=" and what follows that. */
static void append(char list[VALUE_MAX], const char *item)
{
    const size_t used = strlen(list);
    snprintf(list + used, VALUE_MAX - used, "%s%.*s", used ? ", " : "", (int)strcspn(item, "="),
             item);
}

static void describe_build(const struct visitor *to)
{
    Dl_info loaded;
    tell(to, "librdma", "%s", rdma_version());
    tell(to, "file", "%s", dladdr(rdmai_setting_rules, &loaded) ? loaded.dli_fname : "");
    tell(to, "compiler", "%s (%s)", BUILT_WITH, __VERSION__);
    tell(to, "NVTX ranges", "%s", rdmai_has_nvtx ? "yes" : "no: configure found no nvtx3 header");
}

/* The switch makes the compiler ask for the name of a new quirk. */
static const char *name_of(enum quirk quirk)
{
    switch (quirk) {
    case QUIRK_WINDOWS_COLLIDE:
        return "windows that collide";
    case QUIRK_WINDOWS_RACE:
        return "a race in creating windows";
    case QUIRK_PUT_NEEDS_ATTACH:
        return "puts that need process_vm_*";
    case QUIRK_WINDOWS_NEED_FILE:
        return "windows that need a file";
    case QUIRK_FINALIZE_HANGS:
        return "a hang in MPI_Finalize";
    case QUIRK_EARLY_HANDSHAKE:
        return "handshakes for short messages";
    case QUIRK_KEEPS_REMOVED_PAGES:
        return "a cache that misses madvise";
    case QUIRK_COUNT:
        break;
    }
    return "";
}

static void describe_mpi(const struct visitor *to)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    char known[VALUE_MAX] = "";
    int length = 0;
    int version = 0;
    int subversion = 0;
    MPI_Get_library_version(library, &length);
    MPI_Get_version(&version, &subversion);
    for (enum quirk quirk = 0; quirk < QUIRK_COUNT; quirk++) {
        if (rdmai_mpi_has(quirk))
            append(known, name_of(quirk));
    }
    tell(to, "library", "%.*s", (int)strcspn(library, "\n"), library);
    tell(to, "standard", "%d.%d", version, subversion);
    tell(to, "worked around", "%s", *known ? known : "nothing");
}

/* Returns whether the setting is valid. */
static bool describe_setting(const struct visitor *to, enum setting setting)
{
    const struct setting_rule *rule = &rdmai_setting_rules[setting];
    const char *text = getenv(rule->name);
    double value = 0;
    const bool valid = !text || rdmai_setting_parse(setting, text, &value);
    if (!valid)
        tell(to, rule->name, "\"%.100s\" is invalid: it must be %s", text, rule->allowed);
    else if (text && *text)
        tell(to, rule->name, "%s", text);
    else if ((size_t)rule->initial < COUNT_OF(rule->words) && rule->words[(size_t)rule->initial])
        tell(to, rule->name, "%s (default)", rule->words[(size_t)rule->initial]);
    else if (rule->is_path)
        tell(to, rule->name, "off (default)");
    else
        tell(to, rule->name, "%g (default)", rule->initial);
    return valid;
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

/* Returns whether all settings are valid. */
static bool describe_settings(const struct visitor *to)
{
    char unknown[VALUE_MAX] = "";
    bool valid = true;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        valid &= describe_setting(to, setting);
    for (char **assignment = environ; assignment && *assignment; assignment++) {
        if (strncmp(*assignment, "RDMA_", strlen("RDMA_")) == 0 && !is_setting(*assignment))
            append(unknown, *assignment);
    }
    tell(to, "set, but unknown", "%s", unknown);
    return valid;
}

static const char *copies_on_node(const struct network *net, int rank)
{
    if (job_choice(net->job, SETTING_SINGLE_COPY) == SWITCH_OFF)
        return "two copies, as RDMA_SINGLE_COPY is off";
    return rdmai_node_can_read(&net->node, rank)
               ? "one copy, as process_vm_readv works"
               : "two copies, as process_vm_readv is denied (memory from rdma_alloc takes one)";
}

static void describe_node(const struct visitor *to, const struct network *net)
{
    const int rank = (net->node.rank + 1) % net->node.size;
    const int pid = net->node.members[rank].pid;
    const char *name = transport_to(net, pid)->name;
    if (net->node.size == 1)
        tell(to, "on the node", "no such peer");
    else if (!is_far(net, pid))
        tell(to, "on the node", "%s: memory can be shared; a large transfer is %s", name,
             copies_on_node(net, rank));
    else if (net->lacks_shared_memory)
        tell(to, "on the node",
             "%s: /dev/shm is too small or not common to all, or a ulimit is too low", name);
    else
        tell(to, "on the node", "%s: %s", name, net->far_reason);
}

static void describe_network(const struct visitor *to, const struct network *net)
{
    if (net->node.size == net->job->nprocs)
        tell(to, "to other nodes", "no such peer");
    else
        tell(to, "to other nodes", "%s: %s", net->transports[DISTANCE_FAR]->name,
             net->undecided ? "no large transfer has timed the windows yet" : net->far_reason);
    tell(to, "MPI's windows", "%s", net->window_failure);
    if (net->window_failure[0] || net->trial.windows == 0)
        tell(to, "timed", "%s", "");
    else
        tell(to, "timed", "windows %.1f us, messages %.1f us for %zu KiB each way",
             (double)net->trial.windows / 2e3, (double)net->trial.messages / 2e3, TRIAL_SIZE / KIB);
    tell(to, "registration", "%s",
         net->pinning.limited ? "ulimit -l applies; what exceeds it is copied" : "");
}

static void describe_devices(const struct visitor *to)
{
    char kernels[VALUE_MAX];
    rdmai_kernels_describe(kernels, sizeof kernels);
    tell(to, "kernels", "%s", kernels);
    tell(to, "IPC refused an export", "%s", rdmai_fallback_cause(FALLBACK_EXPORT));
    tell(to, "IPC refused an import", "%s", rdmai_fallback_cause(FALLBACK_IMPORT));
    tell(to, "IPC refused an event", "%s", rdmai_fallback_cause(FALLBACK_EVENTS));
}

static rdma_status_t describe_context(const rdma_t *ctx, const struct visitor *to)
{
    tell(to, "to itself", "%s: plain copies", rdma_transport_name(ctx, ctx->job.pid));
    describe_node(to, &ctx->net);
    describe_network(to, &ctx->net);
    tell(to, "waits", "%s",
         ctx->job.crowded ? "yield, as the node's processes run on fewer cores" : "");
    describe_devices(&(struct visitor){to->visit, to->data, "Kernels and IPC"});
    return RDMA_SUCCESS;
}

rdma_status_t rdma_describe(rdma_t *ctx, rdma_fact_visitor_t visit, void *data)
{
    if (!visit)
        return rdma_report_error(ctx, RDMA_ERR_ARGUMENT, __func__, "visit is NULL");
    if (ctx)
        return ANYTIME_CALL(ctx, describe_context(ctx, &(struct visitor){visit, data, "Paths"}));
    describe_build(&(struct visitor){visit, data, "Build"});
    describe_mpi(&(struct visitor){visit, data, "MPI"});
    return describe_settings(&(struct visitor){visit, data, "Settings"}) ? RDMA_SUCCESS
                                                                         : RDMA_ERR_ARGUMENT;
}
