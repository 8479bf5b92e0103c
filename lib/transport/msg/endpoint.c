/* Endpoints over two-sided MPI: the message is both the bytes and the signal.
 *
 * An endpoint that adapts takes as many parts as its own `length` needs, and so normally does its
 * peer. Their callers may have passed different lengths, though, and must get through the step to
 * learn of that. All parts but the last are full, which tells each end the other's number. The end
 * with fewer then adds receives, and empty sends, until the numbers agree. */
#include "transport/endpoint.h"
#include "transport/msg/msg.h"

static ALWAYS_INLINE rdma_status_t post_parts(struct network *net, int tag,
                                              struct endpoint *endpoint, bool sending, size_t size,
                                              size_t first)
{
    char *bytes = sending ? endpoint->out : endpoint->in;
    MPI_Request *requests = requests_of(endpoint, sending);
    for (size_t part = first; part < endpoint->parts; part++)
        TRY(post_bytes(net->job, sending, endpoint->unpinned,
                       bytes + min_size(size, part * endpoint->part_max),
                       part_length(endpoint, size, part), endpoint->pid, tag, &requests[part]));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_endpoint_listen(struct network *net, const struct endpoints *all,
                                        struct endpoint *endpoint)
{
    if (endpoint->adapts)
        rdmai_endpoint_cut(endpoint, endpoint->length);
    endpoint->sent = false;
    return post_parts(net, all->tag, endpoint, false,
                      endpoint->protocol_in->by_message ? endpoint->receive_size : 0, 0);
}

rdma_status_t rdmai_msg_endpoint_signal(struct network *net, const struct endpoints *all,
                                        struct endpoint *endpoint)
{
    endpoint->sent = true;
    return post_parts(net, all->tag, endpoint, true,
                      endpoint->protocol_out->by_message ? endpoint->length : 0, 0);
}

static COLD rdma_status_t add_part(struct network *net, int tag, struct endpoint *endpoint)
{
    const size_t part = endpoint->parts++;
    TRY(post_parts(net, tag, endpoint, false, endpoint->receive_size, part));
    return endpoint->sent ? post_parts(net, tag, endpoint, true, endpoint->length, part)
                          : RDMA_SUCCESS;
}

/* The peer adds its parts only in its next call, for which this end must not wait. So MPI is left
 * to complete them: the receives write nothing, and the peer does not read what the sends bring.
 * The outbox may therefore be written again, but not freed until the peer has ended its step. */
static COLD rdma_status_t disregard_parts(struct network *net, struct endpoint *endpoint,
                                          size_t first)
{
    for (size_t part = first; part < endpoint->parts; part++) {
        MPI_Request *send = &requests_of(endpoint, true)[part];
        TRY_MPI(net->job, MPI_Request_free, &requests_of(endpoint, false)[part]);
        if (*send != MPI_REQUEST_NULL)
            TRY_MPI(net->job, MPI_Request_free, send);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t test_adapting(struct network *net, int tag, struct endpoint *endpoint)
{
    MPI_Request *requests = requests_of(endpoint, false);
    for (size_t part = 0; part < endpoint->parts; part++) {
        MPI_Status status;
        int done = 0, size = 0;
        if (requests[part] == MPI_REQUEST_NULL)
            continue;
        TRY_MPI(net->job, MPI_Test, &requests[part], &done, &status);
        if (!done)
            return RDMA_SUCCESS;
        TRY_MPI(net->job, MPI_Get_count, &status, MPI_BYTE, &size);
        const bool peer_has_more = (size_t)size == endpoint->part_max;
        if (!peer_has_more && part + 1 < endpoint->parts)
            TRY(disregard_parts(net, endpoint, part + 1));
        else if (peer_has_more && part + 1 == endpoint->parts && part + 1 < endpoint->cut.room)
            TRY(add_part(net, tag, endpoint));
    }
    endpoint->arrived = true;
    return RDMA_SUCCESS;
}

static rdma_status_t test_receives(struct network *net, const struct endpoints *all,
                                   struct endpoint *endpoint)
{
    return endpoint->adapts ? test_adapting(net, all->tag, endpoint)
                            : test_parts(net, endpoint, false, &endpoint->arrived);
}

const struct endpoint_protocol rdmai_msg_endpoint = {
    .by_message = true,
    .counter = RDMA_STAT_MPI_MESSAGE,
    .listen = rdmai_msg_endpoint_listen,
    .signal = rdmai_msg_endpoint_signal,
    .poll = test_receives,
};
