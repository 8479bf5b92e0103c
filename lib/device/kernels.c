/* The module of kernels, on each device. */
#include "device/layer.h"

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

void rdmai_kernels_reset(void)
{
    for (int device = 0; device < DEVICES_MAX; device++) {
        struct module *module = atomic_exchange(&modules[device], NULL);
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
    return FAIL(job, NULL, "the kernel %s did not load on device %d: %s", name, device,
                module ? module->cause : "no host memory");
}

rdma_status_t rdmai_kernel_launch(struct job *job, rdma_stream_t *stream,
                                  const struct device_kernel *kernel,
                                  const struct kernel_call *call)
{
    return call->threads ? backend()->launch(job, stream, kernel->native, call) : RDMA_SUCCESS;
}
