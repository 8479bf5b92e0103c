/* Exports and imports device memory and events, and keeps the process's cache of mappings. */
#include "device/layer.h"

#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

struct mapping {
    struct range far; /* in the exporter, keyed by its process and by the importing device */
    struct range near;
    uint64_t process, id;
    int device;
    size_t holds;
    LIST_ENTRY(mapping) others;
};

/* The cache has its own lock, as closing a mapping waits for its device. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mapping) mappings;
static struct ranges by_far, by_near;

/* Asking the driver for a handle is a system call. So its answers are cached by allocation id: a
 * handle, or for a refusal one that names no process. */
static struct device_handle exported[64];

static pthread_once_t named = PTHREAD_ONCE_INIT;
static uint64_t this_process;

static void name_process(void)
{
    if (getrandom(&this_process, sizeof this_process, GRND_NONBLOCK) != sizeof this_process) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        this_process = (uint64_t)getpid() << 40 ^ (uint64_t)now.tv_nsec << 8;
    }
    this_process = this_process / DEVICES_MAX * DEVICES_MAX; /* leaves room for a device's number */
    if (this_process == 0)
        this_process = DEVICES_MAX;
}

static rdma_status_t check_possible(struct job *job, int device)
{
    if (job_choice(job, SETTING_DEVICE_IPC) == SWITCH_OFF)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "RDMA_DEVICE_IPC is off");
    TRY(rdmai_layer_open(job, RDMA_BACKEND_NONE, device));
    if (!backend()->memory_export)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "%s shares nothing between processes",
                    backend()->name);
    pthread_once(&named, name_process);
    return RDMA_SUCCESS;
}

static rdma_status_t check_handle(struct job *job, int device, const struct device_handle *ipc)
{
    TRY(check_possible(job, device));
    if (ipc->backend != backend()->id)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "the peer's back end is not %s", backend()->name);
    if (ipc->process == this_process)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "a process cannot open its own handle");
    return RDMA_SUCCESS;
}

bool rdmai_ipc_export(struct job *job, const void *address, struct device_handle *ipc)
{
    struct device_allocation allocation;
    if (!rdmai_device_classify(address, &allocation))
        return FAIL(job, false, "%p is not device memory", address);
    if (check_possible(job, allocation.device))
        return false;
    if (!allocation.exportable)
        return FAIL(job, false, "managed, pool and virtual memory cannot be shared");

    struct device_handle *known = &exported[allocation.id % COUNT_OF(exported)];
    pthread_mutex_lock(&lock);
    const bool asks =
        known->id != allocation.id || (known->process && known->base != (uintptr_t)allocation.base);
    if (asks) {
        *known = (struct device_handle){this_process, allocation.id, (uintptr_t)allocation.base,
                                        allocation.size, .backend = backend()->id};
        if (backend()->memory_export(job, allocation.device, known))
            known->process = 0;
    }
    const bool done = known->process != 0;
    if (done)
        *ipc = *known;
    pthread_mutex_unlock(&lock);
    return done || FAIL(job, false, "%s, as it always does for pool and virtual memory",
                        asks ? job->cause : "the export of this allocation has failed before");
}

static void close_mapping(struct mapping *mapping)
{
    backend()->finish(UNHEARD, mapping->device);
    backend()->memory_unmap(mapping->device, (void *)mapping->near.start);
    rdmai_ranges_remove(&by_far, &mapping->far);
    rdmai_ranges_remove(&by_near, &mapping->near);
    LIST_REMOVE(mapping, others);
    free(mapping);
}

static struct mapping *open_mapping(struct job *job, int device, struct range far,
                                    const struct device_handle *ipc)
{
    void *base = NULL;
    if (backend()->memory_import(job, device, ipc, &base))
        return NULL;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (mapping) {
        *mapping =
            (struct mapping){far, range_of(base, 1), ipc->process, ipc->id, .device = device};
        if (rdmai_ranges_add(&by_near, &mapping->near)) {
            if (rdmai_ranges_add(&by_far, &mapping->far)) {
                LIST_INSERT_HEAD(&mappings, mapping, others);
                return mapping;
            }
            rdmai_ranges_remove(&by_near, &mapping->near);
        }
    }
    free(mapping);
    backend()->memory_unmap(device, base);
    return FAIL(job, NULL, "the mapping could not be listed");
}

static struct mapping *find_mapping(struct job *job, int device, const struct device_handle *ipc)
{
    const struct range far = {ipc->base, max_size(ipc->size, 1), ipc->process + device};
    for (struct mapping *mapping; (mapping = rdmai_ranges_find(&by_far, far));) {
        if (mapping->id == ipc->id)
            return mapping;
        if (mapping->holds > 0)
            return FAIL(job, NULL, "an earlier allocation at the peer's address is still in use");
        close_mapping(mapping);
    }
    return open_mapping(job, device, far, ipc);
}

char *rdmai_ipc_import(struct job *job, int device, const struct device_handle *ipc)
{
    if (check_handle(job, device, ipc))
        return NULL;
    pthread_mutex_lock(&lock);
    struct mapping *mapping = find_mapping(job, device, ipc);
    char *base = mapping ? (char *)mapping->near.start : NULL;
    if (mapping) {
        mapping->holds++;
        rdmai_layer.lent++;
    }
    pthread_mutex_unlock(&lock);
    return base;
}

void rdmai_ipc_release(const char *base, bool close)
{
    if (!base)
        return;
    pthread_mutex_lock(&lock);
    char *near = ranges_at(&by_near, base);
    struct mapping *mapping = (struct mapping *)(void *)(near - offsetof(struct mapping, near));
    rdmai_layer.lent--;
    if (--mapping->holds == 0 && close)
        close_mapping(mapping);
    pthread_mutex_unlock(&lock);
}

void rdmai_ipc_forget(uint64_t process)
{
    pthread_mutex_lock(&lock);
    for (struct mapping *mapping = LIST_FIRST(&mappings), *next; mapping; mapping = next) {
        next = LIST_NEXT(mapping, others);
        if (mapping->holds == 0 && mapping->process == process)
            close_mapping(mapping);
    }
    pthread_mutex_unlock(&lock);
}

void rdmai_ipc_reset(void)
{
    while (LIST_FIRST(&mappings))
        close_mapping(LIST_FIRST(&mappings));
    memset(exported, 0, sizeof exported);
}

bool rdmai_ipc_has_events(void)
{
    return backend()->event_export != NULL;
}

static rdma_event_t *open_event(struct job *job, int device, struct device_handle *own,
                                const struct device_handle *peers)
{
    rdma_event_t *event = calloc(1, sizeof *event);
    if (!event)
        return FAIL(job, NULL, "no host memory for an event");
    event->device = device;
    if (own ? backend()->event_export(job, event, own)
            : backend()->event_import(job, event, peers)) {
        free(event);
        return NULL;
    }
    rdmai_layer.lent++;
    return event;
}

rdma_event_t *rdmai_ipc_event_export(struct job *job, int device, struct device_handle *ipc)
{
    if (check_possible(job, device))
        return NULL;
    *ipc = (struct device_handle){this_process, .backend = backend()->id};
    return open_event(job, device, ipc, NULL);
}

rdma_event_t *rdmai_ipc_event_import(struct job *job, int device, const struct device_handle *ipc)
{
    return check_handle(job, device, ipc) ? NULL : open_event(job, device, NULL, ipc);
}
