/* The copies on one stream run one after another. So the short ones share a launch, whose threads
 * serve all peers at once. The long ones are left to the driver's copy engines, and different peers
 * get different streams. */
#include "transport/network.h"

/* Up to this size, a copy's part of a launch costs the host less than a call of the driver. */
#define LAUNCHED_MAX MIB
#define PIECES_MAX 256

struct launch {
    size_t count;
    struct device_piece pieces[PIECES_MAX];
};

/* Each process starts with the pid above its own. Otherwise all would copy to one device first. */
static int turn_of(const struct job *job, const struct rndv_pair *pair)
{
    return pair->pid - job->pid + (pair->pid > job->pid ? 0 : job->nprocs);
}

void rdmai_copies_list(struct network *net, struct rndv_pair *pair)
{
    struct rndv_pair **link = &net->copies.listed;
    while (*link && turn_of(net->job, *link) < turn_of(net->job, pair))
        link = &(*link)->next_listed;
    pair->next_listed = *link;
    *link = pair;
    pair->list = net->copies.started + 1;
    pair->state = PAIR_ON_DEVICE;
}

static rdma_status_t launch(struct network *net, struct launch *next)
{
    const size_t count = next->count;
    if (count == 0)
        return RDMA_SUCCESS;
    next->count = 0;
    return rdmai_device_copy_pieces_up_to(net->job, net->bounce_pool.stream, next->pieces, count,
                                          LAUNCHED_MAX);
}

/* For the pair that is the `nth` to have long copies. It is too late to refuse the fence, so the
 * context's stream stands in for one that cannot be opened. */
static rdma_stream_t *stream_for(struct network *net, size_t nth)
{
    rdma_stream_t *own = net->bounce_pool.stream;
    if (nth % COPY_STREAMS == 0)
        return own;
    rdma_stream_t **other = &net->copies.streams[nth % COPY_STREAMS - 1];
    return *other || !rdmai_stream_open(net->job, rdmai_stream_device(own), other) ? *other : own;
}

/* Sets `*has_long` if it has queued copies on the `nth` stream. */
static rdma_status_t start_pipeline(struct network *net, const struct pipeline *pipeline,
                                    bool sending, struct launch *next, size_t nth, bool *has_long)
{
    for (size_t i = 0; i < pipeline->count; i++) {
        const struct rendezvous *rndv = &pipeline->rndvs[i];
        if (!rndv->other_end)
            continue;
        const struct device_piece piece = {sending ? rndv->other_end : rndv->bytes,
                                           sending ? rndv->bytes : rndv->other_end, rndv->size};
        if (piece.size > LAUNCHED_MAX ||
            !(rndv->local.flags & rndv->remote.flags & DESCRIPTOR_DEVICE)) {
            TRY(rdmai_device_copy(net->job, stream_for(net, nth), piece.dst, piece.src,
                                  piece.size));
            *has_long = true;
            continue;
        }
        next->pieces[next->count++] = piece;
        if (next->count == PIECES_MAX)
            TRY(launch(net, next));
    }
    return RDMA_SUCCESS;
}

/* The schedule has waited for the caller's work, so no stream has anything to follow. */
static rdma_status_t start_listed(struct network *net, const struct rndv_pair *listed)
{
    struct launch next;
    size_t with_long = 0;
    next.count = 0;
    for (const struct rndv_pair *pair = listed; pair; pair = pair->next_listed) {
        bool has_long = false;
        TRY(start_pipeline(net, &pair->sends, true, &next, with_long, &has_long));
        TRY(start_pipeline(net, &pair->receives, false, &next, with_long, &has_long));
        with_long += has_long;
    }
    TRY(launch(net, &next));
    for (size_t i = 1; i < min_size(with_long, COPY_STREAMS); i++) {
        if (net->copies.streams[i - 1])
            TRY(rdmai_stream_join(net->job, net->bounce_pool.stream, net->copies.streams[i - 1]));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_copies_start(struct network *net)
{
    struct device_copies *copies = &net->copies;
    const struct rndv_pair *listed = copies->listed;
    copies->asked = false;
    if (!listed)
        return RDMA_SUCCESS;
    copies->listed = NULL;
    copies->started++;
    copies->in_this_fence = true;
    const rdma_status_t status = start_listed(net, listed);
    rdmai_ipc_cache(&net->ipc);
    return as_final(status);
}

rdma_status_t rdmai_copies_test(struct network *net, const struct rndv_pair *pair, bool *done)
{
    struct device_copies *copies = &net->copies;
    if (pair->list > copies->ended && pair->list <= copies->started && !copies->asked) {
        bool idle = false;
        copies->asked = true;
        TRY(rdmai_stream_query(net->job, net->bounce_pool.stream, &idle));
        copies->ended = idle ? copies->started : copies->ended;
    }
    *done = pair->list <= copies->ended;
    return RDMA_SUCCESS;
}

void rdmai_copies_close(struct device_copies *copies)
{
    for (size_t i = 0; i < COUNT_OF(copies->streams); i++)
        rdmai_stream_close(copies->streams[i]);
    *copies = (struct device_copies){0};
}
