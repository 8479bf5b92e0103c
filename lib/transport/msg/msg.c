/* Rounds over two-sided MPI.
 *
 * In a small job every process sends a note to every far peer, and the vote rides in it. In a large
 * one, notes go only where there are parcels, as synchronous sends. A process whose notes have all
 * been matched joins an MPI_Iallreduce of the vote, so when that ends no note is still to come.
 *
 * A note lands in an inbox that exists already. When a parcel is held for its length, the receiver
 * enlarges the inbox if it can and says so in its next note, so a steady superstep is one round. */
#include "transport/msg/msg.h"

#include "job/wait.h"
#include "util/buffer.h"

#include <stdlib.h>

/* Beyond this, the rounds that a held parcel adds no longer matter beside its bytes. */
#define INBOX_MAX (512 * KIB)

/* What an MPI message of a round can have beside its eager message. */
#define OVERHEAD (sizeof(struct header) + PAYLOAD_INLINE_MAX)

enum { HEADER_ENCLOSED, HEADER_DEFERRED, HEADER_TOO_LONG };

struct header {
    struct consensus consensus;
    uint64_t length;
    uint32_t state;
    uint32_t room[PHASE_COUNT]; /* what the sender's inboxes for the receiver hold */
};

/* Holds one note. All zeros is a box of the smallest size. */
struct header_buffer {
    struct buffer large;
    struct {
        struct header head;
        char bytes[EAGER_ROOM_MIN + PAYLOAD_INLINE_MAX];
    } small;
};

struct correspondent {
    struct header_buffer outbox;
    struct header_buffer inbox[PHASE_COUNT];
    uint32_t room[PHASE_COUNT]; /* in its inboxes, as far as we have heard */
    bool known;
};

struct msg {

    bool encloses_data;
    size_t inbox_max;
    struct correspondent *peers; /* by pid; pages of peers never met stay untouched */
    int *known;                  /* the pids met so far */
    int nknown;

    MPI_Request *sends;
    MPI_Request *receives;
    int *senders; /* of the receives */
    int nsends, sends_done;
    int nreceives, receives_done;

    MPI_Datatype consensus_type;
    MPI_Op consensus_op;
    MPI_Request reduction;
    bool joined, counted;
    struct consensus consensus;
};

static struct header *box_head(struct header_buffer *box)
{
    return box->large.bytes ? BUFFER_ITEMS(&box->large, struct header) : &box->small.head;
}

static char *box_bytes(struct header_buffer *box)
{
    return box->large.bytes ? box->large.bytes + sizeof(struct header) : box->small.bytes;
}

static size_t box_room(const struct header_buffer *box)
{
    return box->large.bytes ? box->large.capacity - OVERHEAD : EAGER_ROOM_MIN;
}

static bool box_reserve(struct header_buffer *box, size_t length)
{
    return length <= box_room(box) || buffer_reserve(&box->large, OVERHEAD + length);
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
static void merge_contributions(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)type;
    for (size_t at = 0; at < (size_t)*count * sizeof(struct consensus);
         at += sizeof(struct consensus)) {
        struct consensus contributions[2]; /* MPI sees bytes, and need not align them */
        memcpy(&contributions[0], (char *)into + at, sizeof(struct consensus));
        memcpy(&contributions[1], (char *)from + at, sizeof(struct consensus));
        consensus_merge(&contributions[0], &contributions[1]);
        memcpy((char *)into + at, &contributions[0], sizeof(struct consensus));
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
    net->sparse = job->nprocs > job_choice(job, SETTING_DENSE_MAX);
    msg->encloses_data = !net->one_sided_only;
    msg->inbox_max = net->pinning.limited ? ALWAYS_PINNED : INBOX_MAX;
    TRY_MPI(job, MPI_Type_contiguous, (int)sizeof(struct consensus), MPI_BYTE,
            &msg->consensus_type);
    TRY_MPI(job, MPI_Type_commit, &msg->consensus_type);
    TRY_MPI(job, MPI_Op_create, merge_contributions, 1, &msg->consensus_op);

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
    TRY_MPI(net->job, MPI_Op_free, &msg->consensus_op);
    TRY_MPI(net->job, MPI_Type_free, &msg->consensus_type);
    for (int i = 0; i < msg->nknown; i++) {
        struct correspondent *peer = &msg->peers[msg->known[i]];
        rdmai_buffer_free(&peer->outbox.large);
        for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
            rdmai_buffer_free(&peer->inbox[phase].large);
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

static bool may_enclose(const struct msg *msg, const struct eager_message *eager)
{
    return eager->length <= msg->inbox_max && (msg->encloses_data || !eager->has_data);
}

bool rdmai_msg_admit(struct network *net, enum phase phase, const struct eager_message *eager)
{
    struct correspondent *peer = meet(net->msg, eager->pid);
    if (!may_enclose(net->msg, eager) || !box_reserve(&peer->outbox, eager->length) ||
        eager->length > max_size(peer->room[phase], EAGER_ROOM_MIN))
        return false;
    memcpy(box_bytes(&peer->outbox), eager->bytes, eager->length);
    return true;
}

static int header_tag(const struct network *net)
{
    /* A peer can be one round ahead, but not two. */
    return TAG_HEADER + (int)(net->rounds & 1);
}

static rdma_status_t send_header(struct network *net, const struct round *round, int pid,
                                 const struct eager_message *eager)
{
    struct msg *msg = net->msg;
    struct correspondent *peer = meet(msg, pid);
    struct header *head = box_head(&peer->outbox);
    *head = (struct header){.consensus = round->consensus, .length = eager ? eager->length : 0};
    if (eager && eager->deferred)
        head->state = may_enclose(msg, eager) ? HEADER_TOO_LONG : HEADER_DEFERRED;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        head->room[phase] = (uint32_t)box_room(&peer->inbox[phase]);

    const size_t enclosed = head->state == HEADER_ENCLOSED ? head->length : 0;
    const size_t payload = inline_payload_size(net, round);
    if (payload > 0)
        memcpy(box_bytes(&peer->outbox) + enclosed, payload_of(round, net->job->pid), payload);
    const int size = (int)(sizeof *head + enclosed + payload);
    MPI_Request *request = &msg->sends[msg->nsends++];
    MPI_Comm comm = net->job->comm;
    if (!net->sparse)
        return CALL_MPI(net->job, MPI_Isend, head, size, MPI_BYTE, pid, header_tag(net), comm,
                        request);
    return CALL_MPI(net->job, MPI_Issend, head, size, MPI_BYTE, pid, header_tag(net), comm,
                    request);
}

static rdma_status_t receive_header(struct network *net, enum phase phase, int pid)
{
    struct msg *msg = net->msg;
    struct header_buffer *inbox = &meet(msg, pid)->inbox[phase];
    msg->senders[msg->nreceives] = pid;
    return CALL_MPI(net->job, MPI_Irecv, box_head(inbox), (int)(OVERHEAD + box_room(inbox)),
                    MPI_BYTE, pid, header_tag(net), net->job->comm,
                    &msg->receives[msg->nreceives++]);
}

static rdma_status_t post_dense(struct network *net, const struct round *round)
{
    size_t next = 0;
    for (int pid = 0; pid < net->job->nprocs; pid++) {
        if (!is_far(net, pid))
            continue;
        TRY(send_header(net, round, pid, eager_seek(&round->out, &next, pid)));
        TRY(receive_header(net, round->phase, pid));
    }
    return RDMA_SUCCESS;
}

/* Joins the vote once every note of ours has been matched, and notes when the vote has ended. */
static rdma_status_t advance_consensus(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    if (!msg->joined && msg->sends_done == msg->nsends) {
        msg->joined = true;
        msg->consensus = round->consensus;
        TRY_MPI(net->job, MPI_Iallreduce, MPI_IN_PLACE, &msg->consensus, 1, msg->consensus_type,
                msg->consensus_op, net->job->comm, &msg->reduction);
    }
    int ended = 0;
    if (msg->joined)
        TRY_MPI(net->job, MPI_Test, &msg->reduction, &ended, MPI_STATUS_IGNORE);
    if (ended)
        consensus_merge(&round->consensus, &msg->consensus);
    msg->counted = ended;
    return RDMA_SUCCESS;
}

static rdma_status_t post_sparse(struct network *net, struct round *round)
{
    for (size_t i = 0; i < round->out.count; i++) {
        const struct eager_message *eager = &round->out.items[i];
        if (is_far(net, eager->pid))
            TRY(send_header(net, round, eager->pid, eager));
    }
    return advance_consensus(net, round);
}

rdma_status_t rdmai_msg_post(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    msg->nsends = msg->sends_done = msg->nreceives = msg->receives_done = 0;
    msg->joined = msg->counted = !net->sparse;
    return net->sparse ? post_sparse(net, round) : post_dense(net, round);
}

static rdma_status_t probe_headers(struct network *net, const struct round *round)
{
    for (;;) {
        int found = 0;
        MPI_Status status;
        TRY_MPI(net->job, MPI_Iprobe, MPI_ANY_SOURCE, header_tag(net), net->job->comm, &found,
                &status);
        if (!found)
            return RDMA_SUCCESS;
        TRY(receive_header(net, round->phase, status.MPI_SOURCE));
    }
}

static rdma_status_t read_header(struct network *net, struct round *round, int pid,
                                 const MPI_Status *status)
{
    struct correspondent *peer = &net->msg->peers[pid];
    struct header_buffer *inbox = &peer->inbox[round->phase];
    const struct header head = *box_head(inbox);
    const bool enclosed = head.state == HEADER_ENCLOSED;
    int size = 0;
    TRY_MPI(net->job, MPI_Get_count, status, MPI_BYTE, &size);
    const size_t length = enclosed ? head.length : 0;
    const size_t payload = (size_t)size - sizeof head - length;
    if (!fits(sizeof head, length, (size_t)size) || payload > PAYLOAD_INLINE_MAX)
        return FAIL(net->job, RDMA_ERR_MPI, "a header from pid %d is damaged", pid);

    consensus_merge(&round->consensus, &head.consensus);
    if (payload > 0 && payload == round->payload.size)
        memcpy(payload_of(round, pid), box_bytes(inbox) + length, payload);
    memcpy(peer->room, head.room, sizeof peer->room);
    if (head.state == HEADER_TOO_LONG) /* if this fails, such parcels go on being held */
        (void)box_reserve(inbox, min_size(head.length, net->msg->inbox_max));
    if (head.length > 0)
        eager_add(&round->in, pid, enclosed ? box_bytes(inbox) : NULL, head.length)->deferred =
            !enclosed;
    return RDMA_SUCCESS;
}

static rdma_status_t advance_headers(struct network *net, struct round *round)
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
        TRY(read_header(net, round, pid, &status));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_poll(struct network *net, struct round *round, bool *done)
{
    struct msg *msg = net->msg;
    round->awaited = UNKNOWN_PID;
    if (!msg->counted)
        TRY(probe_headers(net, round));
    TRY(advance_headers(net, round));
    if (!msg->counted)
        TRY(advance_consensus(net, round));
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
    for (size_t i = 0, sent = 0; net->sparse && i < round->out.count; i++) {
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
    .endpoint = &rdmai_msg_endpoint,
    .eager_counter = RDMA_STAT_MPI_MESSAGE,
};
