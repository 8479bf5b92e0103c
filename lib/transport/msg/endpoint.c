/* Endpoints over two-sided MPI: the message is both the bytes and the signal. */
#include "transport/endpoint.h"
#include "transport/msg/msg.h"

static ALWAYS_INLINE rdma_status_t post_parts(struct network *net, int tag,
                                              struct endpoint *endpoint, bool sending, size_t size)
{
    char *bytes = sending ? endpoint->out : endpoint->in;
    MPI_Request *requests = endpoint->requests + (sending ? endpoint->parts : 0);
    for (size_t part = 0; part < endpoint->parts; part++)
        TRY(post_bytes(net->job, sending, endpoint->unpinned,
                       bytes + min_size(size, part * endpoint->part_max),
                       part_length(endpoint, size, part), endpoint->pid, tag, &requests[part]));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_endpoint_listen(struct network *net, const struct endpoints *all,
                                        struct endpoint *endpoint)
{
    return post_parts(net, all->tag, endpoint, false,
                      endpoint->protocol_in->by_message ? endpoint->receive_size : 0);
}

rdma_status_t rdmai_msg_endpoint_signal(struct network *net, const struct endpoints *all,
                                        struct endpoint *endpoint)
{
    return post_parts(net, all->tag, endpoint, true,
                      endpoint->protocol_out->by_message ? endpoint->length : 0);
}

static rdma_status_t test_receives(struct network *net, const struct endpoints *all,
                                   struct endpoint *endpoint)
{
    (void)all;
    return test_parts(net, endpoint, false, &endpoint->arrived);
}

const struct endpoint_protocol rdmai_msg_endpoint = {
    .by_message = true,
    .counter = RDMA_STAT_MPI_MESSAGE,
    .listen = rdmai_msg_endpoint_listen,
    .signal = rdmai_msg_endpoint_signal,
    .poll = test_receives,
};
