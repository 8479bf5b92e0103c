/* Peer messages over two-sided MPI. The receiver probes for the length, so each is normally one MPI
 * message. One of exactly MESSAGE_SIZE_MAX bytes means that another piece follows. */
#include "transport/msg/msg.h"

static rdma_status_t post_piece(struct network *net, struct peer_message *message, bool sending,
                                char *bytes)
{
    return post_bytes(net->job, sending, net->pinning.limited && message->piece > ALWAYS_PINNED,
                      bytes, (int)message->piece, message->eager.pid, TAG_PEER_MESSAGE,
                      &message->request);
}

static rdma_status_t finish_piece(struct job *job, struct peer_message *message)
{
    bool done = false;
    TRY(test_request(job, &message->request, &done));
    message->under_way = !done;
    message->done += done ? message->piece : 0;
    message->complete = done && message->piece < MESSAGE_SIZE_MAX;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_send(struct network *net, struct peer_message *message)
{
    struct job *job = net->job;
    const struct eager_message *eager = &message->eager;
    if (!message->under_way) {
        message->piece = min_size(eager->length - message->done, MESSAGE_SIZE_MAX);
        TRY(post_piece(net, message, true, message->piece ? eager->bytes + message->done : NULL));
    }
    return finish_piece(job, message);
}

rdma_status_t rdmai_msg_receive(struct network *net, struct peer_message *message)
{
    struct job *job = net->job;
    struct eager_message *eager = &message->eager;
    if (!message->under_way) {
        int found = 0, size = 0;
        MPI_Status status;
        TRY_MPI(job, MPI_Iprobe, eager->pid, TAG_PEER_MESSAGE, job->comm, &found, &status);
        if (!found)
            return RDMA_SUCCESS;
        TRY_MPI(job, MPI_Get_count, &status, MPI_BYTE, &size);
        message->piece = (size_t)size;
        TRY(peer_message_reserve(message, job, message->piece));
        eager->length += message->piece;
        TRY(post_piece(net, message, false,
                       size ? buffer_take(&message->landed, message->piece) : NULL));
    }
    return finish_piece(job, message);
}
