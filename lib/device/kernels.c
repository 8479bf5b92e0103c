/* The module of kernels on each device, and workspaces to run them in. */
#include "device/layer.h"
#include "diag/device_use.h"

#include <stdio.h>
#include <stdlib.h>

struct device_kernel {
    void *native;
};

struct module {
    void *native;
    char cause[CAUSE_MAX];          /* why the last missing kernel did not load */
    struct device_kernel kernels[]; /* in the order of their names; NULL if missing */
};

/* A module is written once, before it is published. Compiling takes seconds, so it has its own
 * lock. */
static _Atomic(struct module *) modules[DEVICES_MAX];
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static struct workspace *idle_spaces[DEVICES_MAX]; /* under the layer's lock */

static size_t count_kernels(void)
{
    size_t count = 0;
    while (rdmai_kernel_names[count])
        count++;
    return count;
}

/* Loads all kernels at once, as a driver that loads one at its first use may wait for the device
 * then. A single kernel can be missing, as on a device without doubles. */
static struct module *load(int device)
{
    const size_t count = count_kernels();
    struct module *module = calloc(1, sizeof *module + count * sizeof *module->kernels);
    if (!module)
        return NULL;
    struct job job = {0};
    if (backend()->module_load(&job, device, &module->native) == RDMA_SUCCESS) {
        for (size_t i = 0; i < count; i++)
            backend()->kernel_load(&job, device, module->native, rdmai_kernel_names[i],
                                   &module->kernels[i].native);
    }
    memcpy(module->cause, job.cause, CAUSE_MAX);
    return module;
}

void rdmai_kernels_load(int device)
{
    if (modules[device])
        return;
    pthread_mutex_lock(&loading);
    if (!modules[device])
        modules[device] = load(device);
    pthread_mutex_unlock(&loading);
}

static void free_workspace(int device, struct workspace *space)
{
    if (space->on_device)
        backend()->release(UNHEARD, device, MEMORY_DEVICE, space->on_device);
    if (space->on_host)
        backend()->release(UNHEARD, device, MEMORY_PINNED, space->on_host);
    free(space);
}

static struct workspace *idle_workspace(int device)
{
    lock_layer();
    struct workspace *space = idle_spaces[device];
    if (space)
        idle_spaces[device] = space->next;
    unlock_layer();
    return space;
}

void rdmai_kernels_reset(void)
{
    for (int device = 0; device < DEVICES_MAX; device++) {
        for (struct workspace *space; (space = idle_workspace(device));)
            free_workspace(device, space);
        pthread_mutex_lock(&loading);
        struct module *module = atomic_exchange(&modules[device], NULL);
        pthread_mutex_unlock(&loading);
        if (!module)
            continue;
        for (size_t i = 0; rdmai_kernel_names[i] && backend()->kernel_unload; i++) {
            if (module->kernels[i].native)
                backend()->kernel_unload(module->kernels[i].native);
        }
        if (module->native)
            backend()->module_unload(device, module->native);
        free(module);
    }
}

const struct device_kernel *rdmai_kernel_find(struct job *job, int device, const char *name)
{
    if (rdmai_layer_open(job, RDMA_BACKEND_NONE, device))
        return NULL;
    rdmai_kernels_load(device);
    const struct module *module = modules[device];
    for (size_t i = 0; module && rdmai_kernel_names[i]; i++) {
        if (module->kernels[i].native && !strcmp(rdmai_kernel_names[i], name))
            return &module->kernels[i];
    }
    rdmai_set_cause(job, "the kernel %s did not load on device %d: %s", name, device,
                    module ? module->cause : "no host memory");
    rdmai_fall_back(job, FALLBACK_KERNELS, job->cause);
    return NULL;
}

void rdmai_kernels_describe(char *text, size_t size)
{
    *text = '\0';
    pthread_mutex_lock(&loading);
    for (int device = 0; device < DEVICES_MAX; device++) {
        const struct module *module = modules[device];
        size_t loaded = 0;
        for (size_t i = 0; module && rdmai_kernel_names[i]; i++)
            loaded += module->kernels[i].native != NULL;
        if (module && loaded < count_kernels())
            snprintf(text, size, "%zu of %zu loaded: %s", loaded, count_kernels(), module->cause);
        else if (module && !*text)
            snprintf(text, size, "loaded");
    }
    pthread_mutex_unlock(&loading);
}

rdma_status_t rdmai_kernel_launch(struct job *job, rdma_stream_t *stream,
                                  const struct device_kernel *kernel,
                                  const struct kernel_call *call)
{
    if (call->threads == 0)
        return RDMA_SUCCESS;
    TRY(backend()->launch(job, stream, kernel->native, call));
    rdmai_count_launch();
    return RDMA_SUCCESS;
}

static rdma_status_t allocate_buffer(struct job *job, int device, enum device_memory kind,
                                     void **buffer)
{
    void *address = NULL;
    const rdma_status_t status = backend()->allocate(job, device, kind, WORKSPACE_SIZE, &address);
    if (status)
        return FAIL(job, status, "no workspace of %zu bytes for device %d: %s", WORKSPACE_SIZE,
                    device, job->cause);
    *buffer = address;
    return RDMA_SUCCESS;
}

static rdma_status_t new_workspace(struct job *job, rdma_stream_t *stream,
                                   struct workspace **result)
{
    struct workspace *space = calloc(1, sizeof *space);
    if (!space)
        return no_memory_for(job, "a workspace");
    space->stream = stream;
    rdma_status_t status = allocate_buffer(job, stream->device, MEMORY_DEVICE, &space->on_device);
    if (!status)
        status = allocate_buffer(job, stream->device, MEMORY_PINNED, &space->on_host);
    if (status)
        free_workspace(stream->device, space);
    else
        *result = space;
    return status;
}

rdma_status_t rdmai_workspace_take(struct job *job, int device, struct workspace **space)
{
    rdma_stream_t *stream = NULL;
    TRY(rdmai_stream_of_device(job, device, &stream));
    TRY(rdmai_device_sync(job));
    if (!(*space = idle_workspace(device)))
        TRY(new_workspace(job, stream, space));
    rdmai_layer.lent++;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_workspace_finish(struct job *job, struct workspace *space)
{
    return backend()->stream_finish(job, space->stream);
}

void rdmai_workspace_give(struct workspace *space)
{
    lock_layer();
    space->next = idle_spaces[space->stream->device];
    idle_spaces[space->stream->device] = space;
    rdmai_layer.lent--;
    unlock_layer();
}
