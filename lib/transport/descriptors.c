#include "transport/descriptors.h"

#include <limits.h>

#define HANDLE_SIZE sizeof(struct device_handle)

/* Whether the descriptor of one end comes with a handle for device IPC. Only the target offers one,
 * because its memory is registered, so the library knows when it is released. IPC takes no strided
 * rendezvous. */
static bool has_handle(const struct network *net, const struct rendezvous *rndv, bool device,
                       bool origin)
{
    return device && !origin && !rndv->strided &&
           transport_to(net, rndv->pid) == net->transports[DISTANCE_NEAR];
}

/* Takes the rendezvous with `pid` from `list`, in a walk over ascending pids. */
static void take_pipeline(struct pipeline *pipeline, const struct buffer *list, size_t *next,
                          int pid)
{
    struct rendezvous *rndvs = BUFFER_ITEMS(list, struct rendezvous);
    const size_t first = *next;
    while (*next < BUFFER_COUNT(list, struct rendezvous) && rndvs[*next].pid == pid)
        ++*next;
    pipeline->count = *next - first;
    pipeline->rndvs = pipeline->count > 0 ? &rndvs[first] : NULL;
    pipeline_rewind(pipeline);
}

static size_t descriptors_size(const struct rndv_pair *pair)
{
    return (pair->sends.count + pair->receives.count) * sizeof(struct descriptor);
}

static size_t handles_size(const struct network *net, const struct rendezvous *rndvs, size_t first,
                           size_t end)
{
    size_t size = 0;
    for (size_t i = first; net->bounce_pool.stream && i < end; i++)
        size += has_handle(net, &rndvs[i], rndvs[i].device, rndvs[i].origin) ? HANDLE_SIZE : 0;
    return size;
}

size_t rdmai_descriptors_size(const struct network *net, const struct buffer *list, size_t first)
{
    const size_t end = BUFFER_COUNT(list, struct rendezvous);
    return (end - first) * sizeof(struct descriptor) +
           handles_size(net, BUFFER_ITEMS(list, struct rendezvous), first, end);
}

size_t rdmai_tail_max(const struct rndv_pair *pair)
{
    return descriptors_size(pair) + (pair->sends.count + pair->receives.count) * HANDLE_SIZE;
}

/* Where the next handle and the next descriptor go in an eager message. */
struct tail {
    char *handle;
    char *descriptor;
};

/* Fills in `rndv->local`, and `handle` if the rendezvous has one. */
static void describe(struct network *net, struct rendezvous *rndv, bool sending,
                     struct consensus *consensus, char *handle)
{
    const struct transport *transport = transport_to(net, rndv->pid);
    rndv->local = (struct descriptor){.offset = (uintptr_t)rndv->bytes};
    if (rndv->device) {
        const bool bounces = rndv->layouts || !net->bounce_pool.gpu_aware_mpi;
        rndv->local.flags = DESCRIPTOR_DEVICE | (bounces ? DESCRIPTOR_BOUNCES : 0);
        if (has_handle(net, rndv, true, rndv->origin) && transport->offer_device(net, rndv, handle))
            rndv->local.flags |= DESCRIPTOR_EXPORTED;
        return;
    }
    if (transport->locate)
        transport->locate(net, rndv, consensus);
    if (UNLIKELY(net->pinning.active) && is_far(net, rndv->pid) &&
        !rdmai_may_pin(&net->pinning, rndv, sending && rndv->origin && transport->carry_together))
        rndv->local.flags |= DESCRIPTOR_UNPINNED;
}

static void write_pipeline(struct network *net, struct pipeline *pipeline, bool sending,
                           struct consensus *consensus, uint32_t flags, struct tail *tail)
{
    for (size_t i = 0; i < pipeline->count; i++, tail->descriptor += sizeof(struct descriptor)) {
        struct rendezvous *rndv = &pipeline->rndvs[i];
        describe(net, rndv, sending, consensus, tail->handle);
        rndv->local.flags |=
            flags | (rndv->layouts && rndv->layouts->packed ? DESCRIPTOR_PACKED : 0);
        rndv->local.flags |= rndv->stands_in ? DESCRIPTOR_STANDS_IN : 0;
        memcpy(tail->descriptor, &rndv->local, sizeof(struct descriptor));
        tail->handle += handles_size(net, pipeline->rndvs, i, i + 1);
    }
}

/* Whether these rendezvous have several peers, and far outnumber those in the other direction. */
static bool fans(const struct rendezvous *rndvs, size_t count, size_t opposite)
{
    return count > 2 * opposite && rndvs[0].pid != rndvs[count - 1].pid;
}

static size_t count_strided_senders(const struct network *net, const struct rndv_set *rndvs)
{
    size_t count = 0;
    int last = net->job->pid;
    for (const struct rendezvous *rndv = rndvs->receives; rndv < rndvs->receives + rndvs->nreceives;
         rndv++) {
        if (rndv->layouts && rndv->pid != last && (rndv->device || is_far(net, rndv->pid))) {
            count++;
            last = rndv->pid;
        }
    }
    return count;
}

rdma_status_t rdmai_write_descriptors(struct network *net, struct rndv_lists *lists,
                                      struct round *round, char *bytes)
{
    const struct rndv_set all = rndvs_of(lists);
    const uint32_t fans_out = fans(all.sends, all.nsends, all.nreceives) ? DESCRIPTOR_FANS_OUT : 0;
    const uint32_t fans_in = fans(all.receives, all.nreceives, all.nsends) ? DESCRIPTOR_FANS_IN : 0;
    const uint32_t admits = count_strided_senders(net, &all) > SENDERS_MAX ? DESCRIPTOR_ADMITS : 0;
    size_t next_send = 0;
    size_t next_receive = 0;
    net->pinning.surveyed = false;
    net->noffers = 0;
    if (!buffer_reserve(&lists->pairs, round->out.count * sizeof(struct rndv_pair)))
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a list of partners");
    for (size_t i = 0; i < round->out.count; i++) {
        struct eager_message *eager = &round->out.items[i];
        struct rndv_pair *pair = BUFFER_PUSH(&lists->pairs, struct rndv_pair);
        pair->pid = eager->pid;
        pair->state = PAIR_NEW;
        take_pipeline(&pair->sends, &lists->sends, &next_send, pair->pid);
        take_pipeline(&pair->receives, &lists->receives, &next_receive, pair->pid);
        eager->bytes = bytes;
        bytes += eager->length;
        struct tail tail = {.descriptor = bytes - descriptors_size(pair)};
        tail.handle = tail.descriptor - handles_size(net, pair->sends.rndvs, 0, pair->sends.count) -
                      handles_size(net, pair->receives.rndvs, 0, pair->receives.count);
        write_pipeline(net, &pair->sends, true, &round->consensus, fans_out, &tail);
        write_pipeline(net, &pair->receives, false, &round->consensus, fans_in | admits, &tail);
        if (descriptors_size(pair) == 0)
            lists->pairs.used -= sizeof *pair;
    }
    return RDMA_SUCCESS;
}

static const char *read_pipeline(struct pipeline *pipeline, const char *at)
{
    for (size_t i = 0; i < pipeline->count; i++, at += sizeof(struct descriptor)) {
        struct rendezvous *rndv = &pipeline->rndvs[i];
        memcpy(&rndv->remote, at, sizeof(struct descriptor));
        if (rndv->layouts && rndv->remote.flags & DESCRIPTOR_PACKED)
            layout_packed(&rndv->layouts->own, rndv->layouts->own.block, &rndv->layouts->peer);
    }
    return at;
}

/* Cuts the pipeline's handles off the end of the eager message. False if they are not there. */
static bool read_handles(const struct network *net, struct pipeline *pipeline,
                         struct eager_message *eager)
{
    for (size_t i = pipeline->count; i-- > 0;) {
        struct rendezvous *rndv = &pipeline->rndvs[i];
        if (!has_handle(net, rndv, rndv->remote.flags & DESCRIPTOR_DEVICE, !rndv->origin))
            continue;
        if (eager->length < HANDLE_SIZE)
            return false;
        eager->length -= HANDLE_SIZE;
        rndv->handle = eager->bytes + eager->length;
    }
    return true;
}

rdma_status_t rdmai_read_pair(struct network *net, struct rndv_pair *pair,
                              struct eager_message *eager)
{
    if (eager && !eager->deferred && eager->length >= descriptors_size(pair)) {
        eager->length -= descriptors_size(pair);
        read_pipeline(&pair->sends, read_pipeline(&pair->receives, eager->bytes + eager->length));
        if (read_handles(net, &pair->sends, eager) && read_handles(net, &pair->receives, eager))
            return RDMA_SUCCESS;
    }
    return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", pair->pid);
}

static int pid_at(const struct eager_list *list, size_t index)
{
    return index < list->count ? list->items[index].pid : INT_MAX;
}

bool rdmai_next_partner(const struct round *round, struct partners *partners)
{
    const int out = pid_at(&round->out, partners->next_out);
    const int in = pid_at(&round->in, partners->next_in);
    if (out == INT_MAX && in == INT_MAX)
        return false;
    partners->pid = out < in ? out : in;
    partners->out = out == partners->pid ? &round->out.items[partners->next_out++] : NULL;
    partners->in = in == partners->pid ? &round->in.items[partners->next_in++] : NULL;
    return true;
}
