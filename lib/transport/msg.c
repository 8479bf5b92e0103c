/* Rounds over two-sided MPI.
 *
 * In a small job every process sends a note to every far peer, and the vote rides in it. In a large
 * one, notes go only where there are parcels, as synchronous sends. A process whose notes have all
 * been matched joins an MPI_Iallreduce of the vote, so when that ends no note is still to come.
 *
 * A note lands in an inbox that exists already. When a parcel is held for its length, the receiver
 * enlarges the inbox if it can and says so in its next note, so a steady superstep is one round. */
#include "transport/msg.h"

#include "base/buffer.h"
#include "base/wait.h"

#include <stdlib.h>

/* Beyond this, the rounds that a held parcel adds no longer matter beside its bytes. */
#define INBOX_MAX (512 * KIB)

enum { NOTE_ENCLOSED, NOTE_HELD, NOTE_TOO_LONG };

struct note_head {
    struct vote vote;
    uint64_t length;
    uint32_t state;
    uint32_t room[LANE_COUNT]; /* what the sender's inboxes for the receiver hold */
};

/* Holds one note. All zeros is a box of the smallest size. */
struct box {
    struct buffer large;
    struct {
        struct note_head head;
        char bytes[NOTE_MIN];
    } small;
};

struct correspondent {
    struct box outbox;
    struct box inbox[LANE_COUNT];
    uint32_t room[LANE_COUNT]; /* in its inboxes, as far as we have heard */
    bool known;
};

struct msg {
    bool dense;
    bool payload_in_notes;
    size_t inbox_max;
    struct correspondent *peers; /* by pid; pages of peers never met stay untouched */
    int *known;                  /* the pids met so far */
    int nknown;

    MPI_Request *sends;
    MPI_Request *receives;
    int *senders; /* of the receives */
    int nsends, sends_done;
    int nreceives, receives_done;

    MPI_Datatype vote_type;
    MPI_Op vote_op;
    MPI_Request voting;
    bool joined, counted;
    struct vote vote;
};

static struct note_head *box_head(struct box *box)
{
    return box->large.bytes ? BUFFER_ITEMS(&box->large, struct note_head) : &box->small.head;
}

static char *box_bytes(struct box *box)
{
    return box->large.bytes ? box->large.bytes + sizeof(struct note_head) : box->small.bytes;
}

static size_t box_room(const struct box *box)
{
    return box->large.bytes ? box->large.capacity - sizeof(struct note_head) : NOTE_MIN;
}

static bool box_reserve(struct box *box, size_t length)
{
    return length <= box_room(box) ||
           buffer_reserve(&box->large, sizeof(struct note_head) + length);
}

static struct correspondent *meet(struct msg *msg, int pid)
{
    struct correspondent *peer = &msg->peers[pid];
    if (!peer->known)
        msg->known[msg->nknown++] = pid;
    peer->known = true;
    return peer;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI_User_function fixes the signature. */
static void merge_votes(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)type;
    for (size_t at = 0; at < (size_t)*count * sizeof(struct vote); at += sizeof(struct vote)) {
        struct vote votes[2]; /* MPI sees bytes, and need not align them */
        memcpy(&votes[0], (char *)into + at, sizeof(struct vote));
        memcpy(&votes[1], (char *)from + at, sizeof(struct vote));
        vote_merge(&votes[0], &votes[1]);
        memcpy((char *)into + at, &votes[0], sizeof(struct vote));
    }
}

rdma_status_t rdmai_msg_open(struct network *net)
{
    struct job *job = net->job;
    const size_t nprocs = (size_t)job->nprocs;
    struct msg *msg = calloc(1, sizeof *msg);
    net->msg = msg;
    if (!msg)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the message transport");
    msg->dense = job->nprocs <= job_choice(job, SETTING_DENSE_MAX);
    msg->payload_in_notes = job_choice(job, SETTING_TRANSPORT) != TRANSPORT_RMA;
    msg->inbox_max = net->pinning.limited ? ALWAYS_PINNED : INBOX_MAX;
    TRY_MPI(job, MPI_Type_contiguous, (int)sizeof(struct vote), MPI_BYTE, &msg->vote_type);
    TRY_MPI(job, MPI_Type_commit, &msg->vote_type);
    TRY_MPI(job, MPI_Op_create, merge_votes, 1, &msg->vote_op);

    msg->peers = calloc(nprocs, sizeof *msg->peers);
    msg->known = malloc(nprocs * sizeof(int));
    msg->senders = malloc(nprocs * sizeof(int));
    msg->sends = malloc(nprocs * sizeof(MPI_Request));
    msg->receives = malloc(nprocs * sizeof(MPI_Request));
    if (!msg->peers || !msg->known || !msg->senders || !msg->sends || !msg->receives)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes");
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_close(struct network *net)
{
    struct msg *msg = net->msg;
    if (!msg)
        return RDMA_SUCCESS;
    TRY_MPI(net->job, MPI_Op_free, &msg->vote_op);
    TRY_MPI(net->job, MPI_Type_free, &msg->vote_type);
    for (int i = 0; i < msg->nknown; i++) {
        struct correspondent *peer = &msg->peers[msg->known[i]];
        rdmai_buffer_free(&peer->outbox.large);
        for (enum lane lane = 0; lane < LANE_COUNT; lane++)
            rdmai_buffer_free(&peer->inbox[lane].large);
    }
    free(msg->peers);
    free(msg->known);
    free(msg->senders);
    free(msg->sends);
    free(msg->receives);
    free(msg);
    net->msg = NULL;
    return RDMA_SUCCESS;
}

static bool may_enclose(const struct msg *msg, const struct parcel *parcel)
{
    return parcel->length <= msg->inbox_max && (msg->payload_in_notes || !parcel->payload);
}

bool rdmai_msg_admit(struct network *net, enum lane lane, const struct parcel *parcel)
{
    struct correspondent *peer = meet(net->msg, parcel->pid);
    if (!may_enclose(net->msg, parcel) || !box_reserve(&peer->outbox, parcel->length) ||
        parcel->length > max_size(peer->room[lane], NOTE_MIN))
        return false;
    memcpy(box_bytes(&peer->outbox), parcel->bytes, parcel->length);
    return true;
}

static int note_tag(const struct network *net)
{
    /* A peer can be one round ahead, but not two. */
    return TAG_NOTE + (int)(net->rounds & 1);
}

static rdma_status_t send_note(struct network *net, const struct round *round, int pid,
                               const struct parcel *parcel)
{
    struct msg *msg = net->msg;
    struct correspondent *peer = meet(msg, pid);
    struct note_head *head = box_head(&peer->outbox);
    *head = (struct note_head){.vote = round->vote, .length = parcel ? parcel->length : 0};
    if (parcel && parcel->held)
        head->state = may_enclose(msg, parcel) ? NOTE_TOO_LONG : NOTE_HELD;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        head->room[lane] = (uint32_t)box_room(&peer->inbox[lane]);

    const int size = (int)(sizeof *head + (head->state == NOTE_ENCLOSED ? head->length : 0));
    MPI_Request *request = &msg->sends[msg->nsends++];
    MPI_Comm comm = net->job->comm;
    if (msg->dense)
        return CALL_MPI(net->job, MPI_Isend, head, size, MPI_BYTE, pid, note_tag(net), comm,
                        request);
    return CALL_MPI(net->job, MPI_Issend, head, size, MPI_BYTE, pid, note_tag(net), comm, request);
}

static rdma_status_t receive_note(struct network *net, enum lane lane, int pid)
{
    struct msg *msg = net->msg;
    struct box *inbox = &meet(msg, pid)->inbox[lane];
    msg->senders[msg->nreceives] = pid;
    return CALL_MPI(net->job, MPI_Irecv, box_head(inbox),
                    (int)(sizeof(struct note_head) + box_room(inbox)), MPI_BYTE, pid, note_tag(net),
                    net->job->comm, &msg->receives[msg->nreceives++]);
}

static rdma_status_t post_dense(struct network *net, const struct round *round)
{
    size_t next = 0;
    for (int pid = 0; pid < net->job->nprocs; pid++) {
        if (!is_far(net, pid))
            continue;
        TRY(send_note(net, round, pid, parcels_seek(&round->out, &next, pid)));
        TRY(receive_note(net, round->lane, pid));
    }
    return RDMA_SUCCESS;
}

/* Joins the vote once every note of ours has been matched, and notes when the vote has ended. */
static rdma_status_t advance_vote(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    if (!msg->joined && msg->sends_done == msg->nsends) {
        msg->joined = true;
        msg->vote = round->vote;
        TRY_MPI(net->job, MPI_Iallreduce, MPI_IN_PLACE, &msg->vote, 1, msg->vote_type, msg->vote_op,
                net->job->comm, &msg->voting);
    }
    int ended = 0;
    if (msg->joined)
        TRY_MPI(net->job, MPI_Test, &msg->voting, &ended, MPI_STATUS_IGNORE);
    if (ended)
        vote_merge(&round->vote, &msg->vote);
    msg->counted = ended;
    return RDMA_SUCCESS;
}

static rdma_status_t post_sparse(struct network *net, struct round *round)
{
    for (size_t i = 0; i < round->out.count; i++) {
        const struct parcel *parcel = &round->out.items[i];
        if (is_far(net, parcel->pid))
            TRY(send_note(net, round, parcel->pid, parcel));
    }
    return advance_vote(net, round);
}

rdma_status_t rdmai_msg_post(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    msg->nsends = msg->sends_done = msg->nreceives = msg->receives_done = 0;
    msg->joined = msg->counted = msg->dense;
    return msg->dense ? post_dense(net, round) : post_sparse(net, round);
}

static rdma_status_t probe_notes(struct network *net, const struct round *round)
{
    for (;;) {
        int found = 0;
        MPI_Status status;
        TRY_MPI(net->job, MPI_Iprobe, MPI_ANY_SOURCE, note_tag(net), net->job->comm, &found,
                &status);
        if (!found)
            return RDMA_SUCCESS;
        TRY(receive_note(net, round->lane, status.MPI_SOURCE));
    }
}

static rdma_status_t read_note(struct network *net, struct round *round, int pid,
                               const MPI_Status *status)
{
    struct correspondent *peer = &net->msg->peers[pid];
    struct box *inbox = &peer->inbox[round->lane];
    const struct note_head head = *box_head(inbox);
    const bool enclosed = head.state == NOTE_ENCLOSED;
    int size = 0;
    TRY_MPI(net->job, MPI_Get_count, status, MPI_BYTE, &size);
    if ((size_t)size < sizeof head || (size_t)size - sizeof head != (enclosed ? head.length : 0))
        return FAIL(net->job, RDMA_ERR_MPI, "a note from pid %d is damaged", pid);

    vote_merge(&round->vote, &head.vote);
    memcpy(peer->room, head.room, sizeof peer->room);
    if (head.state == NOTE_TOO_LONG) /* if this fails, such parcels go on being held */
        (void)box_reserve(inbox, min_size(head.length, net->msg->inbox_max));
    if (head.length > 0)
        parcels_add(&round->in, pid, enclosed ? box_bytes(inbox) : NULL, head.length)->held =
            !enclosed;
    return RDMA_SUCCESS;
}

static rdma_status_t advance_notes(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    for (int done = 1; done && msg->sends_done < msg->nsends; msg->sends_done += done != 0)
        TRY_MPI(net->job, MPI_Test, &msg->sends[msg->sends_done], &done, MPI_STATUS_IGNORE);
    for (; msg->receives_done < msg->nreceives; msg->receives_done++) {
        const int pid = msg->senders[msg->receives_done];
        int done = 0;
        MPI_Status status;
        TRY_MPI(net->job, MPI_Test, &msg->receives[msg->receives_done], &done, &status);
        if (!done) {
            round->awaited = pid;
            break;
        }
        TRY(read_note(net, round, pid, &status));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_poll(struct network *net, struct round *round, bool *done)
{
    struct msg *msg = net->msg;
    round->awaited = UNKNOWN_PID;
    if (!msg->counted)
        TRY(probe_notes(net, round));
    TRY(advance_notes(net, round));
    if (!msg->counted)
        TRY(advance_vote(net, round));
    *done = msg->counted && msg->sends_done == msg->nsends && msg->receives_done == msg->nreceives;
    return RDMA_SUCCESS;
}

static bool is_pending(MPI_Request request)
{
    int done = 1;
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    return !done;
}

/* In a large job, only a note of ours that is not matched shows who has not come. */
bool rdmai_msg_lacks(struct network *net, const struct round *round, int pid)
{
    const struct msg *msg = net->msg;
    for (int i = msg->receives_done; i < msg->nreceives; i++) {
        if (msg->senders[i] == pid)
            return is_pending(msg->receives[i]);
    }
    for (size_t i = 0, sent = 0; !msg->dense && i < round->out.count; i++) {
        if (round->out.items[i].pid == pid)
            return is_pending(msg->sends[sent]);
        sent += is_far(net, round->out.items[i].pid);
    }
    return false;
}

const struct transport rdmai_msg_transport = {
    .name = "msg",
    .eager_max = 64 * KIB,
    .eager_max_mapped = 64 * KIB,
    .admit = rdmai_msg_admit,
    .post = rdmai_msg_post,
    .poll = rdmai_msg_poll,
    .lacks = rdmai_msg_lacks,
    .send = rdmai_msg_send,
    .receive = rdmai_msg_receive,
};
