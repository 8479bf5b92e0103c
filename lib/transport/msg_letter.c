/* Letters over two-sided MPI. The receiver probes for the length, so a letter is one message,
 * unless it is too long for that: a message of the largest size means that another follows. */
#include "transport/msg.h"

static rdma_status_t post_piece(struct network *net, struct letter *letter, bool sending,
                                char *bytes)
{
    return post_bytes(net->job, sending, net->pinning.limited && letter->piece > ALWAYS_PINNED,
                      bytes, (int)letter->piece, letter->parcel.pid, TAG_LETTER, &letter->request);
}

static rdma_status_t finish_piece(struct job *job, struct letter *letter)
{
    int done = 0;
    TRY_MPI(job, MPI_Test, &letter->request, &done, MPI_STATUS_IGNORE);
    letter->under_way = !done;
    letter->done += done ? letter->piece : 0;
    letter->complete = done && letter->piece < MESSAGE_SIZE_MAX;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_send(struct network *net, struct letter *letter)
{
    struct job *job = net->job;
    const struct parcel *parcel = &letter->parcel;
    if (!letter->under_way) {
        letter->piece = min_size(parcel->length - letter->done, MESSAGE_SIZE_MAX);
        TRY(post_piece(net, letter, true, letter->piece ? parcel->bytes + letter->done : NULL));
    }
    return finish_piece(job, letter);
}

rdma_status_t rdmai_msg_receive(struct network *net, struct letter *letter)
{
    struct job *job = net->job;
    struct parcel *parcel = &letter->parcel;
    if (!letter->under_way) {
        int found = 0, size = 0;
        MPI_Status status;
        TRY_MPI(job, MPI_Iprobe, parcel->pid, TAG_LETTER, job->comm, &found, &status);
        if (!found)
            return RDMA_SUCCESS;
        TRY_MPI(job, MPI_Get_count, &status, MPI_BYTE, &size);
        letter->piece = (size_t)size;
        TRY(letter_reserve(letter, job, letter->piece));
        parcel->length += letter->piece;
        TRY(post_piece(net, letter, false,
                       size ? buffer_take(&letter->landed, letter->piece) : NULL));
    }
    return finish_piece(job, letter);
}
