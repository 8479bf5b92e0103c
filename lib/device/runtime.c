/* Finds, loads and attaches to the vendors' runtimes. None is ever unloaded: they have threads. */
#include "device/layer.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

struct runtime {
    const struct backend *backend;
    int choice;    /* the value of RDMA_DEVICE_BACKEND that asks for it */
    void *library; /* from dlopen, once its entry points are bound */
    void *base;    /* the library below it, once the application has loaded that */
    bool loaded_here;
    bool attached; /* the application may have allocated memory with it */
};

static struct runtime runtimes[RUNTIMES_MAX] = {
    {.backend = &rdmai_cuda, .choice = BACKEND_CUDA},
    {.backend = &rdmai_hip, .choice = BACKEND_HIP},
    {.backend = &rdmai_opencl, .choice = BACKEND_OPENCL},
};

#define EACH_RUNTIME(runtime)                                                                      \
    for (struct runtime * (runtime) = runtimes; (runtime) < runtimes + COUNT_OF(runtimes);         \
         (runtime)++)

/* How many libraries the process had loaded when we last looked; 0 makes us look again. */
static unsigned long long loads_seen;

static const uint64_t stamp_at_first = 1, stamp_once_active = UINT64_MAX;

atomic_bool rdmai_device_active;
_Atomic(const volatile uint64_t *) rdmai_device_stamp = &stamp_at_first;

void rdmai_device_stamp_from(const volatile uint64_t *count)
{
    const volatile uint64_t *expected = &stamp_at_first;
    atomic_compare_exchange_strong(&rdmai_device_stamp, &expected, count);
}

void rdmai_runtime_activate(void)
{
    rdmai_device_active = true;
    rdmai_device_stamp = &stamp_once_active;
}

rdma_status_t rdmai_bind_symbol(struct job *job, void *library, const char *name, void *slot)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "the library has no %s", name);
    memcpy(slot, &symbol, sizeof symbol);
    return RDMA_SUCCESS;
}

static bool is_allowed(const struct runtime *runtime, const struct settings *settings)
{
    const int choice = (int)settings->value[SETTING_DEVICE_BACKEND];
    return choice == BACKEND_AUTO || choice == runtime->choice;
}

struct name_search {
    const char *stem;
    char path[PATH_MAX];
};

/* A Python wheel brings its own copy, under a name such as stem-1a2b3c.so. */
static int match_stem(struct dl_phdr_info *info, size_t size, void *data)
{
    struct name_search *search = data;
    const char *slash = strrchr(info->dlpi_name, '/');
    const char *name = slash ? slash + 1 : info->dlpi_name;
    const size_t length = strlen(search->stem);
    (void)size;
    if (strncmp(name, search->stem, length) != 0 || (name[length] != '.' && name[length] != '-'))
        return 0;
    snprintf(search->path, sizeof search->path, "%s", info->dlpi_name);
    return 1;
}

static void *open_library(const struct backend *wanted, int flags)
{
    char path[SETTING_PATH_MAX];
    rdmai_setting_path(SETTING_DEVICE_LIBRARY, path);
    if (path[0])
        return dlopen(path, flags);
    struct name_search search = {.stem = wanted->stem};
    void *library =
        search.stem && dl_iterate_phdr(match_stem, &search) ? dlopen(search.path, flags) : NULL;
    for (size_t i = 0; !library && i < COUNT_OF(wanted->libraries) && wanted->libraries[i]; i++)
        library = dlopen(wanted->libraries[i], flags);
    return library;
}

static rdma_status_t load(struct job *job, struct runtime *runtime, bool only_if_loaded)
{
    if (!runtime->backend->libraries[0])
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "librdma was built without its headers");
    void *library = open_library(runtime->backend, RTLD_LAZY | RTLD_NOLOAD);
    const bool loading = !library && !only_if_loaded;
    if (loading)
        library = open_library(runtime->backend, RTLD_LAZY);
    if (!library) {
        const char *reason = dlerror();
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "%s", reason ? reason : "it is not loaded");
    }
    if (library == runtime->library)
        return RDMA_SUCCESS;
    runtime->library = NULL;
    runtime->attached = false;
    const rdma_status_t status = runtime->backend->bind(job, library);
    if (status && !loading) /* the application loaded it, but it is no runtime */
        dlclose(library);
    TRY(status);
    runtime->library = library;
    runtime->loaded_here = loading;
    return RDMA_SUCCESS;
}

static int note_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

/* A dlopen that finds nothing searches the disk, so it is tried only after something was loaded. */
static void attach(void)
{
    unsigned long long loads = 0;
    dl_iterate_phdr(note_loads, &loads);
    if (loads == loads_seen)
        return;
    loads_seen = loads;

    struct settings settings;
    rdmai_settings_read(&settings, NULL, 0);
    EACH_RUNTIME (runtime) {
        const bool wanted = !runtime->backend->handles && is_allowed(runtime, &settings);
        const struct backend_base *base = wanted ? runtime->backend->base : NULL;
        runtime->attached = wanted && load(UNHEARD, runtime, true) == RDMA_SUCCESS;
        runtime->base = base ? dlopen(base->library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (runtime->attached || runtime->base)
            rdmai_runtime_activate();
    }
}

bool rdmai_device_possible(void)
{
    if (!rdmai_device_active) {
        lock_layer();
        if (!backend())
            attach();
        unlock_layer();
    }
    return rdmai_device_active;
}

const struct backend *rdmai_runtime_owner(const void *address, struct device_allocation *allocation)
{
    attach();
    EACH_RUNTIME (runtime) {
        if (!runtime->attached && runtime->base &&
            runtime->backend->base->owns(runtime->base, address))
            runtime->attached = load(UNHEARD, runtime, false) == RDMA_SUCCESS;
        if (runtime->attached && runtime->backend->inspect(address, allocation))
            return runtime->backend;
    }
    return NULL;
}

void rdmai_runtime_list(const struct backend *attached[RUNTIMES_MAX + 1])
{
    attach();
    EACH_RUNTIME (runtime) {
        if (runtime->attached)
            *attached++ = runtime->backend;
    }
    *attached = NULL;
}

void rdmai_runtime_reset(void)
{
    loads_seen = 0;
}

static rdma_status_t count_devices(struct job *job, struct runtime *runtime, bool only_if_loaded)
{
    int count = 0;
    TRY(load(job, runtime, only_if_loaded));
    TRY(runtime->backend->count(job, &count));
    if (count <= 0)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "it lists no device");
    rdmai_layer.count = count < DEVICES_MAX ? count : DEVICES_MAX;
    return RDMA_SUCCESS;
}

static const char *name_of(rdma_backend_t id)
{
    EACH_RUNTIME (runtime) {
        if (runtime->backend->id == id)
            return runtime->backend->name;
    }
    return "any back end";
}

/* Leaves in `job` why each runtime that it tried would not do. */
static const struct backend *search(struct job *job, const struct settings *settings,
                                    rdma_backend_t wanted, bool only_if_loaded)
{
    char reasons[CAUSE_MAX] = "";
    EACH_RUNTIME (runtime) {
        const struct backend *candidate = runtime->backend;
        if (!is_allowed(runtime, settings) || (wanted && wanted != candidate->id) ||
            (only_if_loaded && candidate->handles))
            continue;
        if (count_devices(job, runtime, only_if_loaded) == RDMA_SUCCESS)
            return candidate;
        const size_t used = strlen(reasons);
        snprintf(reasons + used, sizeof reasons - used, "%s%s: %.200s", used ? "; " : "",
                 candidate->name, job->cause);
    }
    if (reasons[0])
        rdmai_set_cause(job, "there is no device (%s)", reasons);
    else
        rdmai_set_cause(job, "there is no device: RDMA_DEVICE_BACKEND is %s, which rules out %s",
                        rdmai_setting_rules[SETTING_DEVICE_BACKEND]
                            .words[(int)settings->value[SETTING_DEVICE_BACKEND]],
                        name_of(wanted));
    return NULL;
}

rdma_status_t rdmai_runtime_find(struct job *job, rdma_backend_t wanted,
                                 const struct backend **found)
{
    *found = backend();
    if (*found && wanted && wanted != (*found)->id)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "the back end is %s, not %s", (*found)->name,
                    name_of(wanted));
    if (*found)
        return RDMA_SUCCESS;

    struct settings settings;
    if (!rdmai_settings_read(&settings, job->cause, sizeof job->cause))
        return RDMA_ERR_ARGUMENT;
    /* A runtime that the application has loaded comes first. OpenCL does not count, as hwloc
     * loads it in programs that use no device. */
    *found = search(job, &settings, wanted, true);
    if (!*found)
        *found = search(job, &settings, wanted, false);
    return *found ? RDMA_SUCCESS : RDMA_ERR_UNSUPPORTED;
}

int rdmai_runtime_current(const struct backend *found)
{
    const int device = found->current ? found->current() : NO_DEVICE;
    EACH_RUNTIME (runtime) {
        /* An application that has not loaded the runtime has chosen nothing. */
        if (runtime->backend == found && runtime->loaded_here && found->always_current &&
            device == 0)
            return NO_DEVICE;
    }
    return device;
}

static bool find_in_mpi(const char *name, void *slot)
{
    return name && rdmai_bind_symbol(UNHEARD, RTLD_DEFAULT, name, slot) == RDMA_SUCCESS;
}

/* MPICH has a query for all vendors, and one for each that it knows. Before version 4, the latter
 * fails an assertion; and the former fails the job if it does not know the vendor. */
bool rdmai_device_mpi_aware(void)
{
    const struct backend *in_use = backend();
    int (*ask_for_one)(void) = NULL;
    int (*ask_for_any)(int, int *) = NULL;
    int aware = 0;
    if (!in_use || (!find_in_mpi(in_use->mpi_queries[0], &ask_for_one) &&
                    !find_in_mpi(in_use->mpi_queries[1], &ask_for_one)))
        return false;
    if (!find_in_mpi("MPIX_GPU_query_support", &ask_for_any))
        return ask_for_one() == 1;
    return ask_for_any(in_use->mpi_gpu_type, &aware) == MPI_SUCCESS && aware;
}
