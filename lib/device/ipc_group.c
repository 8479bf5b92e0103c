#include "device/ipc_group.h"

#include "device/layer.h"

#include <stdlib.h>

rdma_status_t rdmai_ipc_open(struct job *job, struct ipc_group *group, int device, size_t npeers,
                             bool wants_events)
{
    group->peers = calloc(npeers + 1, sizeof *group->peers);
    if (!group->peers || !buffer_reserve(&group->held, npeers * sizeof(char *))) {
        rdmai_ipc_close(group);
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
    }
    group->device = device;
    group->npeers = npeers;
    group->nevents = wants_events && rdmai_ipc_has_events() ? IPC_EVENTS : 0;
    return RDMA_SUCCESS;
}

static void close_events(rdma_event_t *events[IPC_EVENTS])
{
    for (size_t i = 0; i < IPC_EVENTS; i++) {
        rdmai_event_close(events[i]);
        events[i] = NULL;
    }
}

void rdmai_ipc_close(struct ipc_group *group)
{
    rdmai_ipc_unmap(group);
    close_events(group->events);
    rdmai_buffer_free(&group->held);
    free(group->peers);
    *group = (struct ipc_group){0};
}

/* It is no fallback to do without what the user has turned off, or what the back end lacks. */
static void fall_back(const struct job *job, enum fallback kind, const char *cause)
{
    if (job_choice(job, SETTING_DEVICE_IPC) != SWITCH_OFF && backend()->memory_export)
        rdmai_fall_back(job, kind, cause);
}

/* The first cause is kept, as the driver is asked about an allocation only once. */
static bool refuse(const struct job *job, struct ipc_group *group, enum fallback kind)
{
    if (!group->cause[0] || group->refusal != kind)
        memcpy(group->cause, job->cause, CAUSE_MAX);
    group->refusal = kind;
    return false;
}

bool rdmai_ipc_try_offer(struct job *job, struct ipc_group *group, size_t peer, const char *bytes,
                         size_t size, struct device_handle *handles)
{
    if (group->peers[peer].refused)
        return false;
    if (!rdmai_ipc_export(job, bytes, handles))
        return refuse(job, group, FALLBACK_EXPORT);
    if (!fits((uintptr_t)bytes - handles->base, size, handles->size)) {
        rdmai_set_cause(job, "the bytes lie in several allocations");
        return refuse(job, group, FALLBACK_EXPORT);
    }
    for (size_t i = 0; i < group->nevents; i++) {
        if (!group->events[i])
            group->events[i] = rdmai_ipc_event_export(job, group->device, &group->event_handles[i]);
        if (!group->events[i])
            return refuse(job, group, FALLBACK_EVENTS);
        handles[1 + i] = group->event_handles[i];
    }
    group->offered = true;
    return true;
}

void rdmai_ipc_report_refusal(const struct job *job, const struct ipc_group *group, size_t peer)
{
    if (group->cause[0] && !group->peers[peer].refused)
        fall_back(job, group->refusal, group->cause);
}

bool rdmai_ipc_offer(struct job *job, struct ipc_group *group, size_t peer, const char *bytes,
                     size_t size, struct device_handle *handles)
{
    const bool offered = rdmai_ipc_try_offer(job, group, peer, bytes, size, handles);
    if (!offered)
        rdmai_ipc_report_refusal(job, group, peer);
    return offered;
}

char *rdmai_ipc_accept(struct job *job, struct ipc_group *group, size_t peer,
                       const struct device_handle *handles, uint64_t address)
{
    struct ipc_peer *owner = &group->peers[peer];
    char *base = buffer_reserve(&group->held, sizeof base)
                     ? rdmai_ipc_import(job, group->device, handles)
                     : FAIL(job, NULL, "no host memory for a list of mappings");
    const enum fallback at_risk = base ? FALLBACK_EVENTS : FALLBACK_IMPORT;
    if (base) {
        *BUFFER_PUSH(&group->held, char *) = base;
        owner->process = handles->process;
    }
    for (size_t i = 0; base && i < group->nevents; i++) {
        owner->events[i] = rdmai_ipc_event_import(job, group->device, &handles[1 + i]);
        base = owner->events[i] ? base : NULL;
    }
    if (base)
        return base + (address - handles->base);
    fall_back(job, at_risk, job->cause);
    close_events(owner->events);
    owner->refused = true;
    return NULL;
}

static void release_holds(struct ipc_group *group, bool close)
{
    for (size_t i = 0; i < BUFFER_COUNT(&group->held, char *); i++)
        rdmai_ipc_release(BUFFER_ITEMS(&group->held, char *)[i], close);
    buffer_clear(&group->held);
}

void rdmai_ipc_cache(struct ipc_group *group)
{
    group->cached |= group->held.used > 0;
    release_holds(group, false);
}

/* The mappings go first. Closing them waits for the device, and so for its waits on the events. */
void rdmai_ipc_unmap(struct ipc_group *group)
{
    release_holds(group, true);
    for (struct ipc_peer *peer = group->peers; peer && peer < group->peers + group->npeers;
         peer++) {
        if (group->cached)
            rdmai_ipc_forget(peer->process);
        peer->process = 0;
        close_events(peer->events);
    }
    group->cached = false;
}
