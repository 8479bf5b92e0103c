/* Rendezvous transfers over two-sided MPI, with a bounded number of pieces in flight for each pair.
 *
 * A piece of device memory takes two steps: a copy to a bounce buffer and then a send, or a receive
 * and then a copy to the device. A piece of host memory that has gaps takes the same steps through
 * a slot of the stage. For any other piece, the copy is left out.
 *
 * All pairs share those buffers. So a receive takes the last of them only when its message has
 * arrived. It then completes without help from a third process, which frees the buffers at both
 * ends.
 *
 * If the receiver admits few senders at a time, the first piece is empty and synchronous. The
 * receiver takes that once the sender may go on. */
#include "transport/msg/msg.h"

/* A run of at least this length is sent or received in place. */
#define IN_PLACE_MIN (64 * KIB)

/* A shorter run is faster in pieces that MPI sends without waiting. */
#define WHOLE_RUN_MIN MIB

/* MPI may send a short piece before its receive is posted. One in so many strided pieces is
 * therefore synchronous, or all could pile up at a receiver that is late. */
#define SYNCHRONOUS_PERIOD 8

/* So many slots of the stage are kept for messages that have arrived. */
#define RESERVED_SLOTS (MESSAGE_SLOTS / 2)

/* A piece of strided device memory has at most this many blocks. Their list takes the stage's
 * front, and they are copied with one launch. */
#define DEVICE_BLOCKS_MAX 8192

_Static_assert((DEVICE_BLOCKS_MAX + 1) * sizeof(struct device_piece) <= STAGE_FRONT,
               "the list of a piece's blocks fits in the stage's front");

static bool bounces(const struct rendezvous *rndv)
{
    return rndv->local.flags & DESCRIPTOR_BOUNCES;
}

/* The most bytes that one end of a strided rendezvous takes in the piece at `start`. */
static size_t piece_limit(const struct layout *layout, struct descriptor end, size_t start)
{
    const size_t run = run_length(layout);
    if (end.flags & DESCRIPTOR_BOUNCES)
        return run * DEVICE_BLOCKS_MAX;
    const size_t rest = run < IN_PLACE_MIN ? SIZE_MAX : run - start % run;
    return run < WHOLE_RUN_MIN ? min_size(rest, STAGE_SLOT) : rest;
}

/* The size of the piece at `start`, on which both ends agree. */
static size_t piece_size(const struct rendezvous *rndv, size_t start)
{
    const bool either_bounces = (rndv->local.flags | rndv->remote.flags) & DESCRIPTOR_BOUNCES;
    const size_t size =
        min_size(rndv->size - start, either_bounces ? BOUNCE_SIZE : MESSAGE_SIZE_MAX);
    if (!rndv->layouts)
        return size;
    return min_size(size, min_size(piece_limit(&rndv->layouts->own, rndv->local, start),
                                   piece_limit(&rndv->layouts->peer, rndv->remote, start)));
}

/* Where the piece is in the caller's memory, or NULL if it has gaps there. */
static char *place_of(const struct rndv_piece *piece)
{
    const struct rendezvous *rndv = piece->rndv;
    if (!rndv->layouts)
        return rndv->bytes + piece->start;
    struct run_walk walk;
    start_runs(&walk, &rndv->layouts->own, piece->start);
    return piece->size <= left_in_run(&walk) ? rndv->bytes + take_from_run(&walk, 0) : NULL;
}

static rdma_status_t queue_blocks(struct network *net, const struct rndv_piece *piece, bool sending)
{
    struct device_piece *blocks = (void *)net->stage.bytes;
    size_t count = 0;
    struct run_walk walk;
    start_runs(&walk, &piece->rndv->layouts->own, piece->start);
    for (size_t done = 0, size; done < piece->size; done += size) {
        size = min_size(piece->size - done, left_in_run(&walk));
        char *device = piece->rndv->bytes + take_from_run(&walk, size);
        char *host = piece->buffer + done;
        blocks[count++] =
            (struct device_piece){sending ? host : device, sending ? device : host, size};
    }
    return rdmai_device_copy_pieces(net->job, net->bounce_pool.stream, blocks, count);
}

/* Copies a piece to or from its buffer, if it has one. A copy on a device is only queued. */
static rdma_status_t start_copy(struct network *net, struct rndv_piece *piece, bool sending)
{
    if (!piece->buffer)
        return RDMA_SUCCESS;
    if (!bounces(piece->rndv)) {
        copy_part(piece->rndv, sending, piece->start, piece->size, piece->buffer);
        return RDMA_SUCCESS;
    }
    char *place = place_of(piece);
    TRY(place ? rdmai_bounce_copy(net->job, &net->bounce_pool, sending ? piece->buffer : place,
                                  sending ? place : piece->buffer, piece->size)
              : queue_blocks(net, piece, sending));
    return rdmai_bounce_checkpoint(net->job, &net->bounce_pool, &piece->copied);
}

static rdma_status_t test_copy(struct network *net, const struct rndv_piece *piece, bool *done)
{
    *done = !piece->buffer || !bounces(piece->rndv);
    return *done ? RDMA_SUCCESS
                 : rdmai_bounce_test(net->job, &net->bounce_pool, piece->copied, done);
}

static bool is_synchronous(const struct rndv_piece *piece, size_t number)
{
    return piece->size == 0 || (piece->rndv->layouts && (piece->size > STAGE_SLOT ||
                                                         (number + 1) % SYNCHRONOUS_PERIOD == 0));
}

/* `number` is the piece's in its pipeline. */
static rdma_status_t post_message(struct job *job, struct rndv_piece *piece, size_t number,
                                  bool sending)
{
    const struct rendezvous *rndv = piece->rndv;
    const bool unpinned = rndv->local.flags & DESCRIPTOR_UNPINNED;
    char *bytes = piece->buffer || piece->size == 0 ? piece->buffer : place_of(piece);
    const enum posting posting = !sending                        ? POST_RECEIVE
                                 : is_synchronous(piece, number) ? POST_SYNCHRONOUS
                                                                 : POST_SEND;
    return post_bytes(job, posting, unpinned, bytes, (int)piece->size, rndv->pid, TAG_RNDV,
                      &piece->request);
}

static rdma_status_t test_message(struct job *job, struct rndv_piece *piece, bool *done)
{
    int flag = 0;
    TRY_MPI(job, MPI_Test, &piece->request, &flag, MPI_STATUS_IGNORE);
    *done = flag;
    return RDMA_SUCCESS;
}

/* Leaves the piece without a buffer if it has to wait. */
static rdma_status_t take_buffer(struct network *net, struct rndv_piece *piece, bool sending)
{
    const bool staged = !bounces(piece->rndv);
    if (staged && net->stage.nfree[sending] == 0)
        return RDMA_SUCCESS;
    int wanted = sending || (staged && net->stage.nfree[sending] > RESERVED_SLOTS);
    if (!wanted)
        TRY_MPI(net->job, MPI_Iprobe, piece->rndv->pid, TAG_RNDV, net->job->comm, &wanted,
                MPI_STATUS_IGNORE);
    if (wanted)
        piece->buffer =
            staged ? stage_take(&net->stage, sending) : bounce_take(&net->bounce_pool, sending);
    return RDMA_SUCCESS;
}

/* Starts the second step of each piece whose first is complete. */
static rdma_status_t continue_pieces(struct network *net, struct pipeline *pipeline, bool sending)
{
    for (; pipeline->halfway < pipeline->started; pipeline->halfway++) {
        struct rndv_piece *piece = &pipeline->pieces[pipeline->halfway % PIECES_IN_FLIGHT];
        bool done = false;
        TRY(sending ? test_copy(net, piece, &done) : test_message(net->job, piece, &done));
        if (!done)
            break;
        TRY(sending ? post_message(net->job, piece, pipeline->halfway, true)
                    : start_copy(net, piece, false));
    }
    return RDMA_SUCCESS;
}

/* Starts the empty piece, if there is to be one. Sets `*waits` while no other may start. */
static rdma_status_t admit(struct network *net, struct pipeline *pipeline, bool sending,
                           bool *waits)
{
    const struct rendezvous *rndv = pipeline_seek(pipeline, RNDV_MESSAGES);
    *waits = pipeline->finished == 0 && rndv &&
             (sending ? rndv->remote : rndv->local).flags & DESCRIPTOR_ADMITS;
    if (!*waits || pipeline->started > 0 || (!sending && net->stage.admitted == SENDERS_MAX))
        return RDMA_SUCCESS;
    int wanted = sending;
    if (!sending)
        TRY_MPI(net->job, MPI_Iprobe, rndv->pid, TAG_RNDV, net->job->comm, &wanted,
                MPI_STATUS_IGNORE);
    if (!wanted)
        return RDMA_SUCCESS;
    struct rndv_piece *piece = &pipeline->pieces[pipeline->started++];
    *piece = (struct rndv_piece){.request = MPI_REQUEST_NULL, .rndv = rndv};
    pipeline->admitted = !sending;
    net->stage.admitted += pipeline->admitted;
    return sending ? RDMA_SUCCESS : post_message(net->job, piece, 0, false);
}

static rdma_status_t start_pieces(struct network *net, struct pipeline *pipeline, bool sending)
{
    bool waits = false;
    TRY(admit(net, pipeline, sending, &waits));
    if (waits)
        return RDMA_SUCCESS;
    for (const struct rendezvous *rndv; pipeline->started - pipeline->finished < PIECES_IN_FLIGHT &&
                                        (rndv = pipeline_seek(pipeline, RNDV_MESSAGES));) {
        struct rndv_piece *piece = &pipeline->pieces[pipeline->started % PIECES_IN_FLIGHT];
        *piece = (struct rndv_piece){.request = MPI_REQUEST_NULL,
                                     .rndv = rndv,
                                     .start = pipeline->offset,
                                     .size = piece_size(rndv, pipeline->offset)};
        if (bounces(rndv) || !place_of(piece)) {
            TRY(take_buffer(net, piece, sending));
            if (!piece->buffer)
                break;
        }
        TRY(sending ? start_copy(net, piece, true)
                    : post_message(net->job, piece, pipeline->started, false));
        pipeline->offset += piece->size;
        pipeline->started++;
        if (sending && !bounces(rndv)) /* it travels while the next is packed */
            TRY(continue_pieces(net, pipeline, true));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t finish_pieces(struct network *net, struct pipeline *pipeline, bool sending,
                                   bool *progress)
{
    for (; pipeline->finished < pipeline->halfway; pipeline->finished++) {
        struct rndv_piece *piece = &pipeline->pieces[pipeline->finished % PIECES_IN_FLIGHT];
        bool done = false;
        TRY(sending ? test_message(net->job, piece, &done) : test_copy(net, piece, &done));
        if (!done)
            break;
        if (piece->buffer && bounces(piece->rndv))
            bounce_give(&net->bounce_pool, piece->buffer);
        else if (piece->buffer)
            stage_give(&net->stage, sending, piece->buffer);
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
    TRY(continue_pieces(net, &pair->sends, true));
    TRY(continue_pieces(net, &pair->receives, false));
    TRY(finish_pieces(net, &pair->sends, true, progress));
    TRY(finish_pieces(net, &pair->receives, false, progress));
    if (pair->receives.admitted && has_ended(&pair->receives)) {
        pair->receives.admitted = false;
        net->stage.admitted--;
    }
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
