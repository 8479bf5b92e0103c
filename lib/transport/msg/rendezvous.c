/* Rendezvous transfers over two-sided MPI, with a bounded number of pieces in flight for each pair.
 *
 * A piece of device memory takes two steps: a copy to a bounce buffer and then a send, or a receive
 * and then a copy to the device. For any other piece, the copy is left out.
 *
 * All pairs share the bounce buffers. So a receive takes one only when its message has arrived. It
 * then completes without help from a third process, which frees the buffers at both ends. */
#include "transport/msg/msg.h"

static rdma_status_t queue_copy(struct network *net, struct piece *piece, char *dst,
                                const char *src)
{
    TRY(rdmai_bounce_copy(net->job, &net->bounce_pool, dst, src, piece->size));
    return rdmai_bounce_checkpoint(net->job, &net->bounce_pool, &piece->copied);
}

static rdma_status_t test_copy(struct network *net, const struct piece *piece, bool *done)
{
    *done = !piece->bounce;
    return *done ? RDMA_SUCCESS
                 : rdmai_bounce_test(net->job, &net->bounce_pool, piece->copied, done);
}

static rdma_status_t post_message(struct job *job, int pid, struct piece *piece, bool sending)
{
    char *bytes = piece->bounce ? piece->bounce : piece->bytes;
    return post_bytes(job, sending, piece->unpinned, bytes, (int)piece->size, pid, TAG_RNDV,
                      &piece->request);
}

static rdma_status_t test_message(struct job *job, struct piece *piece, bool *done)
{
    int flag = 0;
    TRY_MPI(job, MPI_Test, &piece->request, &flag, MPI_STATUS_IGNORE);
    *done = flag;
    return RDMA_SUCCESS;
}

/* Leaves `*bounce` NULL if the piece has to wait. */
static rdma_status_t take_bounce(struct network *net, int pid, bool sending, char **bounce)
{
    int wanted = sending;
    if (!sending)
        TRY_MPI(net->job, MPI_Iprobe, pid, TAG_RNDV, net->job->comm, &wanted, MPI_STATUS_IGNORE);
    *bounce = wanted ? bounce_take(&net->bounce_pool, sending) : NULL;
    return RDMA_SUCCESS;
}

static rdma_status_t start_pieces(struct network *net, struct pipeline *pipeline, bool sending)
{
    for (const struct rendezvous *rndv; pipeline->started - pipeline->finished < PIECES_IN_FLIGHT &&
                                        (rndv = pipeline_seek(pipeline, RNDV_MESSAGES));) {
        const bool chunked = (rndv->local.flags | rndv->remote.flags) & DESCRIPTOR_BOUNCES;
        struct piece *piece = &pipeline->pieces[pipeline->started % PIECES_IN_FLIGHT];
        *piece = (struct piece){.request = MPI_REQUEST_NULL,
                                .unpinned = rndv->local.flags & DESCRIPTOR_UNPINNED,
                                .bytes = rndv->bytes + pipeline->offset,
                                .size = min_size(rndv->size - pipeline->offset,
                                                 chunked ? BOUNCE_SIZE : MESSAGE_SIZE_MAX)};
        if (rndv->local.flags & DESCRIPTOR_BOUNCES) {
            TRY(take_bounce(net, rndv->pid, sending, &piece->bounce));
            if (!piece->bounce)
                break;
        }
        if (!sending)
            TRY(post_message(net->job, rndv->pid, piece, false));
        else if (piece->bounce)
            TRY(queue_copy(net, piece, piece->bounce, piece->bytes));
        pipeline->offset += piece->size;
        pipeline->started++;
    }
    return RDMA_SUCCESS;
}

/* Starts the second step of each piece whose first is complete. */
static rdma_status_t continue_pieces(struct network *net, int pid, struct pipeline *pipeline,
                                     bool sending)
{
    for (; pipeline->halfway < pipeline->started; pipeline->halfway++) {
        struct piece *piece = &pipeline->pieces[pipeline->halfway % PIECES_IN_FLIGHT];
        bool done = false;
        TRY(sending ? test_copy(net, piece, &done) : test_message(net->job, piece, &done));
        if (!done)
            break;
        if (sending)
            TRY(post_message(net->job, pid, piece, true));
        else if (piece->bounce)
            TRY(queue_copy(net, piece, piece->bytes, piece->bounce));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t finish_pieces(struct network *net, struct pipeline *pipeline, bool sending,
                                   bool *progress)
{
    for (; pipeline->finished < pipeline->halfway; pipeline->finished++) {
        struct piece *piece = &pipeline->pieces[pipeline->finished % PIECES_IN_FLIGHT];
        bool done = false;
        TRY(sending ? test_message(net->job, piece, &done) : test_copy(net, piece, &done));
        if (!done)
            break;
        if (piece->bounce)
            bounce_give(&net->bounce_pool, piece->bounce);
        *progress = true;
    }
    return RDMA_SUCCESS;
}

static bool has_ended(struct pipeline *pipeline)
{
    return pipeline->finished == pipeline->started && !pipeline_seek(pipeline, RNDV_MESSAGES);
}

rdma_status_t rdmai_msg_carry(struct network *net, struct rndv_pair *pair, bool *progress)
{
    TRY(start_pieces(net, &pair->receives, false));
    TRY(start_pieces(net, &pair->sends, true));
    TRY(continue_pieces(net, pair->pid, &pair->sends, true));
    TRY(continue_pieces(net, pair->pid, &pair->receives, false));
    TRY(finish_pieces(net, &pair->sends, true, progress));
    TRY(finish_pieces(net, &pair->receives, false, progress));
    if (has_ended(&pair->sends) && has_ended(&pair->receives))
        pair->state = PAIR_DONE;
    return RDMA_SUCCESS;
}

void rdmai_pair_cancel(struct rndv_pair *pair)
{
    for (struct pipeline *pipeline = &pair->receives; pipeline->finished < pipeline->started;
         pipeline->finished++) {
        MPI_Request *request = &pipeline->pieces[pipeline->finished % PIECES_IN_FLIGHT].request;
        if (*request != MPI_REQUEST_NULL && MPI_Cancel(request) == MPI_SUCCESS)
            MPI_Request_free(request);
    }
}
