/* Moves over two-sided MPI, with a bounded number of pieces in flight for each pair.
 *
 * A piece has two halves: a copy from the device to a bounce and then a send, or a receive and then
 * a copy to the device. Where MPI takes the bytes themselves, the copy is left out. All pairs share
 * the bounces, so a receive takes one only when its message is there: it then needs nobody else to
 * come free again, and neither does the sender's. */
#include "transport/msg.h"

static rdma_status_t queue_copy(struct network *net, const struct piece *piece, void *dst,
                                const void *src)
{
    TRY(rdmai_device_copy(net->job, net->staging.stream, dst, src, piece->size));
    return rdmai_event_record(net->job, piece->bounce->copied, net->staging.stream);
}

static rdma_status_t test_copy(struct network *net, const struct piece *piece, bool *done)
{
    *done = !piece->bounce;
    return *done ? RDMA_SUCCESS : rdmai_event_query(net->job, piece->bounce->copied, done);
}

static rdma_status_t post_message(struct job *job, int pid, struct piece *piece, bool sending)
{
    char *bytes = piece->bounce ? piece->bounce->bytes : piece->bytes;
    return post_bytes(job, sending, piece->unpinned, bytes, (int)piece->size, pid, TAG_MOVE,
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
static rdma_status_t take_bounce(struct network *net, int pid, bool sending, struct bounce **bounce)
{
    int wanted = sending;
    struct bounce *vacant = free_bounce(&net->staging, sending);
    if (vacant && !sending)
        TRY_MPI(net->job, MPI_Iprobe, pid, TAG_MOVE, net->job->comm, &wanted, MPI_STATUS_IGNORE);
    *bounce = wanted ? vacant : NULL;
    if (*bounce)
        vacant->busy = true;
    return RDMA_SUCCESS;
}

static rdma_status_t start_pieces(struct network *net, struct flow *flow, bool sending)
{
    for (const struct move *move;
         flow->started - flow->finished < FLOW_DEPTH && (move = flow_seek(flow, PATH_MESSAGES));) {
        const bool chunked = (move->here.flags | move->there.flags) & PLACE_BOUNCES;
        struct piece *piece = &flow->pieces[flow->started % FLOW_DEPTH];
        *piece = (struct piece){
            .request = MPI_REQUEST_NULL,
            .unpinned = move->here.flags & PLACE_UNPINNED,
            .bytes = move->bytes + flow->offset,
            .size = min_size(move->size - flow->offset, chunked ? BOUNCE_SIZE : MESSAGE_SIZE_MAX)};
        if (move->here.flags & PLACE_BOUNCES) {
            TRY(take_bounce(net, move->pid, sending, &piece->bounce));
            if (!piece->bounce)
                break;
        }
        if (!sending)
            TRY(post_message(net->job, move->pid, piece, false));
        else if (piece->bounce)
            TRY(queue_copy(net, piece, piece->bounce->bytes, piece->bytes));
        flow->offset += piece->size;
        flow->started++;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t turn_pieces(struct network *net, int pid, struct flow *flow, bool sending)
{
    for (; flow->halfway < flow->started; flow->halfway++) {
        struct piece *piece = &flow->pieces[flow->halfway % FLOW_DEPTH];
        bool done = false;
        TRY(sending ? test_copy(net, piece, &done) : test_message(net->job, piece, &done));
        if (!done)
            break;
        if (sending)
            TRY(post_message(net->job, pid, piece, true));
        else if (piece->bounce)
            TRY(queue_copy(net, piece, piece->bytes, piece->bounce->bytes));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t finish_pieces(struct network *net, struct flow *flow, bool sending,
                                   bool *progress)
{
    for (; flow->finished < flow->halfway; flow->finished++) {
        struct piece *piece = &flow->pieces[flow->finished % FLOW_DEPTH];
        bool done = false;
        TRY(sending ? test_message(net->job, piece, &done) : test_copy(net, piece, &done));
        if (!done)
            break;
        if (piece->bounce)
            piece->bounce->busy = false;
        *progress = true;
    }
    return RDMA_SUCCESS;
}

static bool has_ended(struct flow *flow)
{
    return flow->finished == flow->started && !flow_seek(flow, PATH_MESSAGES);
}

rdma_status_t rdmai_msg_carry(struct network *net, struct pair_moves *pair, bool *progress)
{
    TRY(start_pieces(net, &pair->receives, false));
    TRY(start_pieces(net, &pair->sends, true));
    TRY(turn_pieces(net, pair->pid, &pair->sends, true));
    TRY(turn_pieces(net, pair->pid, &pair->receives, false));
    TRY(finish_pieces(net, &pair->sends, true, progress));
    TRY(finish_pieces(net, &pair->receives, false, progress));
    if (has_ended(&pair->sends) && has_ended(&pair->receives))
        pair->stage = PAIR_DONE;
    return RDMA_SUCCESS;
}

void rdmai_pair_cancel(struct pair_moves *pair)
{
    for (struct flow *flow = &pair->receives; flow->finished < flow->started; flow->finished++) {
        MPI_Request *request = &flow->pieces[flow->finished % FLOW_DEPTH].request;
        if (*request != MPI_REQUEST_NULL && MPI_Cancel(request) == MPI_SUCCESS)
            MPI_Request_free(request);
    }
}
