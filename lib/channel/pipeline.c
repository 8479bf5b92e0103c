#include "channel/pipeline.h"

#include "diag/events.h"

/* How long the writing waits for a late neighbour while others depend on it. A program in which
 * that neighbour comes only after the others would lose this at every step. So the time shrinks
 * whenever it runs out, and doubles again whenever it does not. */
#define PATIENCE_NS ((int64_t)1000000000)
#define IMPATIENCE_STEP 3
#define IMPATIENCE_MAX 10

struct run {
    rdma_t *ctx;
    struct channel *channel;
    struct pipelined_step *step;
    struct part_hooks writing; /* the step's hooks, or after a difference those that discard */
    bool writes;
    int64_t held_since; /* when the wait to write first held up a neighbour, or 0 */
    bool own_left;

    /* Of one pass over the endpoints. */
    bool progress;
    bool all_heard, holds_up;
    int awaited;
};

static char *find_nothing(void *data, size_t endpoint, bool sending, size_t start, size_t size)
{
    (void)data, (void)endpoint, (void)sending, (void)start, (void)size;
    return NULL;
}

/* NOLINTBEGIN(readability-non-const-parameter): the hook fixes the signature. */
static void discard(void *data, size_t endpoint, bool sending, size_t start, size_t size,
                    char *packed)
{
    (void)data, (void)endpoint, (void)sending, (void)start, (void)size, (void)packed;
}
/* NOLINTEND(readability-non-const-parameter) */

static bool is_remote(const struct run *run, const struct endpoint *endpoint)
{
    return endpoint->pid != run->ctx->job.pid;
}

static rdma_status_t expect_whole(struct run *run, struct endpoint *endpoint)
{
    const struct endpoint_protocol *protocol = endpoint->protocol_in;
    return protocol->listen ? protocol->listen(&run->ctx->net, &run->channel->endpoints, endpoint)
                            : RDMA_SUCCESS;
}

static rdma_status_t send_whole(struct run *run, struct endpoint *endpoint)
{
    struct network *net = &run->ctx->net;
    const struct endpoints *all = &run->channel->endpoints;
    const struct part_hooks *parts = &run->step->parts;
    /* The neighbour has just found room for its own buffers. It is too late to refuse the step. */
    if (endpoint->chunks && rdmai_chunks_back(net, endpoint))
        return RDMA_ERR_MPI;
    memcpy(endpoint->out, &run->step->header, sizeof run->step->header);
    parts->copy(parts->data, (size_t)(endpoint - all->items), true, all->header_size,
                endpoint->length - all->header_size, endpoint->out + all->header_size);
    return rdmai_endpoint_send(net, all, endpoint);
}

static void check_header(struct run *run, const struct endpoint *endpoint)
{
    struct pipelined_step *step = run->step;
    if (step->differing || memcmp(endpoint->in, &step->header, sizeof step->header) == 0)
        return;
    step->differing = endpoint;
    step->has_written = run->writes;
    run->writing = (struct part_hooks){find_nothing, discard, NULL};
    run->writes = true;
    run->own_left = false;
}

static rdma_status_t advance_whole(struct run *run, struct endpoint *endpoint)
{
    const bool had_arrived = endpoint->arrived;
    bool complete = false;
    TRY(poll_endpoint(&run->ctx->net, &run->channel->endpoints, endpoint, &complete));
    if (endpoint->arrived && !had_arrived)
        check_header(run, endpoint);
    run->all_heard &= endpoint->arrived;
    run->awaited = complete ? run->awaited : endpoint->pid;
    return RDMA_SUCCESS;
}

/* Chunks travel only between processes that both pipeline, and so have the same header. */
static rdma_status_t advance_chunks(struct run *run, struct endpoint *endpoint)
{
    struct network *net = &run->ctx->net;
    const struct endpoints *all = &run->channel->endpoints;
    const struct chunks *chunks = endpoint->chunks;
    if (!is_finished(&chunks->out))
        TRY(rdmai_chunk_send(net, all, endpoint, &run->step->parts, &run->progress));
    if (run->writes && !is_finished(&chunks->in))
        TRY(rdmai_chunk_receive(net, all, endpoint, &run->writing, &run->progress));
    endpoint->arrived = is_finished(&chunks->in) && is_finished(&chunks->out);
    run->holds_up |= !is_finished(&chunks->in);
    run->awaited = endpoint->arrived ? run->awaited : endpoint->pid;
    return RDMA_SUCCESS;
}

static rdma_status_t advance(struct run *run, struct endpoint *endpoint)
{
    const struct chunks *chunks = endpoint->chunks;
    if (chunks && !chunks->heard) {
        TRY(rdmai_chunks_hear(&run->ctx->net, &run->channel->endpoints, endpoint));
        if (!chunks->heard) {
            run->all_heard = false;
            run->awaited = endpoint->pid;
            return RDMA_SUCCESS;
        }
        run->progress = true;
        if (chunks->size == 0) {
            TRY(expect_whole(run, endpoint));
            TRY(send_whole(run, endpoint));
        }
    }
    return is_chunked(endpoint) ? advance_chunks(run, endpoint) : advance_whole(run, endpoint);
}

/* The neighbours that are held up must not reach their timeout meanwhile. */
static int64_t patience_of(const struct run *run)
{
    const double share = run->ctx->job.settings.value[SETTING_TIMEOUT] * 1e9 / 4;
    const int64_t most = share > 0 && share < PATIENCE_NS ? (int64_t)share : PATIENCE_NS;
    return most >> run->channel->impatience;
}

static void decide_to_write(struct run *run)
{
    unsigned *impatience = &run->channel->impatience;
    if (run->all_heard) {
        *impatience -= *impatience > 0;
        run->writes = true;
    } else if (run->holds_up && run->held_since == 0) {
        run->held_since = rdmai_nanoseconds();
    } else if (run->holds_up && rdmai_nanoseconds() - run->held_since > patience_of(run)) {
        *impatience = (unsigned)min_size(*impatience + IMPATIENCE_STEP, IMPATIENCE_MAX);
        run->writes = true;
    }
    run->progress |= run->writes;
}

/* The process copies its own cells a little in each pass, while the network is busy. */
static rdma_status_t take_pass(struct run *run)
{
    const struct endpoints *all = &run->channel->endpoints;
    run->progress = run->holds_up = false;
    run->all_heard = true;
    run->awaited = UNKNOWN_PID;
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (is_remote(run, each))
            TRY(advance(run, each));
    }
    if (!run->writes)
        decide_to_write(run);
    if (run->writes && run->own_left && run->all_heard) {
        run->own_left = run->step->copy_own(run->step->parts.data);
        run->progress = true;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t take_passes(struct run *run, bool until_heard)
{
    for (struct wait wait = {.kind = WAIT_ENDPOINTS, .subject = run->channel};;) {
        TRY(take_pass(run));
        if (until_heard ? run->all_heard : run->awaited == UNKNOWN_PID && !run->own_left)
            return RDMA_SUCCESS;
        if (run->progress)
            restart_wait(&wait);
        else
            TRY(rdmai_channel_explain(run->ctx, run->channel,
                                      keep_waiting(&run->ctx->job, &wait, run->awaited)));
    }
}

static rdma_status_t start(struct run *run)
{
    struct endpoints *all = &run->channel->endpoints;
    rdmai_endpoints_advance(all);
    TRY(rdmai_chunks_announce(&run->ctx->net, all, true));
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        each->arrived = !is_remote(run, each);
        if (is_remote(run, each) && !each->chunks)
            TRY(expect_whole(run, each));
    }
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (is_remote(run, each) && !each->chunks)
            TRY(send_whole(run, each));
    }
    return RDMA_SUCCESS;
}

static void unpack_whole_messages(const struct run *run)
{
    const struct endpoints *all = &run->channel->endpoints;
    for (size_t i = 0; i < all->count; i++) {
        const struct endpoint *endpoint = &all->items[i];
        if (is_remote(run, endpoint) && !is_chunked(endpoint))
            run->writing.copy(run->writing.data, i, false, all->header_size,
                              endpoint->receive_length - all->header_size,
                              endpoint->in + all->header_size);
    }
}

rdma_status_t rdmai_channel_pipeline(rdma_t *ctx, struct channel *channel,
                                     struct pipelined_step *step)
{
    struct run run = {
        .ctx = ctx, .channel = channel, .step = step, .writing = step->parts, .own_left = true};
    TRY(start(&run));
    rdma_status_t status = WAITED(ctx, take_passes(&run, true));
    status = status ? status : take_passes(&run, false);
    for (size_t i = 0; status && i < channel->endpoints.count; i++) {
        if (channel->endpoints.items[i].chunks)
            rdmai_chunks_cancel(&channel->endpoints.items[i]);
    }
    TRY(status);
    DIAG(ctx, rdmai_channel_emit_step(ctx, channel, true));
    unpack_whole_messages(&run);
    return RDMA_SUCCESS;
}
