/* Rounds over two-sided MPI. One MPI message holds a header, an eager message and the payload.
 *
 * In a small job, every process sends a header, with its consensus, to every far peer. In a large
 * (sparse) one, it sends only to peers for which it has an eager message, by MPI_Issend. Once those
 * are matched, it joins an MPI_Iallreduce of the consensus. When that ends, no header is in flight.
 *
 * A header is received in a buffer that exists already. If its eager message was deferred for being
 * too long, the receiver enlarges that buffer if it can, and says so in its next header. A steady
 * superstep therefore takes one round. */
#include "transport/msg/msg.h"

#include "job/wait.h"

#include <stdlib.h>

/* Beyond this size, the extra round of a deferred message costs little beside its bytes. */
#define ENCLOSED_MAX (512 * KIB)

/* What an MPI message of a round can have beside its eager message. */
#define OVERHEAD (sizeof(struct header) + PAYLOAD_INLINE_MAX)

enum { HEADER_ENCLOSED, HEADER_DEFERRED, HEADER_TOO_LONG };

struct header {
    struct consensus consensus;
    uint64_t length;
    uint32_t state;
    uint32_t room[PHASE_COUNT]; /* the longest eager message that the sender can receive from us */
};

/* Holds one MPI message of a round. All zeros is a buffer of the smallest size. */
struct header_buffer {
    struct buffer large;
    struct {
        struct header head;
        char bytes[EAGER_ROOM_MIN + PAYLOAD_INLINE_MAX];
    } small;
};

struct msg_peer {
    struct header_buffer out;
    struct header_buffer in[PHASE_COUNT];
    uint32_t room[PHASE_COUNT]; /* the longest eager message that it can receive, as last heard */
    bool known;
};

struct msg {
    size_t enclosed_max;
    struct msg_peer *peers; /* by pid; the pages of unused peers stay untouched */
    int *known;             /* the pids used so far */
    int nknown;

    MPI_Request *sends;
    MPI_Request *receives;
    int *senders; /* of the receives */
    int nsends, sends_done;
    int nreceives, receives_done;

    MPI_Datatype consensus_type;
    MPI_Op consensus_op;
    MPI_Request reduction;
    bool joined, reduced;
    struct consensus consensus;
};

static struct header *header_in(struct header_buffer *buffer)
{
    return buffer->large.bytes ? BUFFER_ITEMS(&buffer->large, struct header) : &buffer->small.head;
}

static char *bytes_in(struct header_buffer *buffer)
{
    return buffer->large.bytes ? buffer->large.bytes + sizeof(struct header) : buffer->small.bytes;
}

static size_t room_in(const struct header_buffer *buffer)
{
    return buffer->large.bytes ? buffer->large.capacity - OVERHEAD : EAGER_ROOM_MIN;
}

static bool make_room(struct header_buffer *buffer, size_t length)
{
    return length <= room_in(buffer) || buffer_reserve(&buffer->large, OVERHEAD + length);
}

static struct msg_peer *use_peer(struct msg *msg, int pid)
{
    struct msg_peer *peer = &msg->peers[pid];
    if (!peer->known)
        msg->known[msg->nknown++] = pid;
    peer->known = true;
    return peer;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI_User_function fixes the signature. */
static void merge_contributions(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)type;
    struct consensus merged, other; /* MPI sees bytes, and need not align them */
    for (size_t at = 0; at < (size_t)*count * sizeof merged; at += sizeof merged) {
        memcpy(&merged, (char *)into + at, sizeof merged);
        memcpy(&other, (char *)from + at, sizeof other);
        consensus_merge(&merged, &other);
        memcpy((char *)into + at, &merged, sizeof merged);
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
    msg->enclosed_max = net->pinning.limited ? ALWAYS_PINNED : ENCLOSED_MAX;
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
        struct msg_peer *peer = &msg->peers[msg->known[i]];
        rdmai_buffer_free(&peer->out.large);
        for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
            rdmai_buffer_free(&peer->in[phase].large);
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

static bool may_enclose(const struct network *net, const struct eager_message *eager)
{
    return eager->length <= net->msg->enclosed_max && !(net->one_sided_only && eager->has_data);
}

bool rdmai_msg_admit(struct network *net, enum phase phase, const struct eager_message *eager)
{
    struct msg_peer *peer = use_peer(net->msg, eager->pid);
    if (!may_enclose(net, eager) || !make_room(&peer->out, eager->length) ||
        eager->length > max_size(peer->room[phase], EAGER_ROOM_MIN))
        return false;
    memcpy(bytes_in(&peer->out), eager->bytes, eager->length);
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
    struct msg_peer *peer = use_peer(msg, pid);
    struct header *head = header_in(&peer->out);
    *head = (struct header){.consensus = round->consensus, .length = eager ? eager->length : 0};
    if (eager && eager->deferred)
        head->state = may_enclose(net, eager) ? HEADER_TOO_LONG : HEADER_DEFERRED;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        head->room[phase] = (uint32_t)room_in(&peer->in[phase]);

    const size_t enclosed = head->state == HEADER_ENCLOSED ? head->length : 0;
    const size_t payload = inline_payload_size(net, round);
    if (payload > 0)
        memcpy(bytes_in(&peer->out) + enclosed, payload_of(round, net->job->pid), payload);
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
    struct header_buffer *in = &use_peer(msg, pid)->in[phase];
    msg->senders[msg->nreceives] = pid;
    return CALL_MPI(net->job, MPI_Irecv, header_in(in), (int)(OVERHEAD + room_in(in)), MPI_BYTE,
                    pid, header_tag(net), net->job->comm, &msg->receives[msg->nreceives++]);
}

/* Joins the MPI_Iallreduce once all our headers are matched, and merges its result when it ends. */
static rdma_status_t advance_consensus(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    if (!msg->joined && msg->sends_done == msg->nsends) {
        msg->joined = true;
        msg->consensus = round->consensus;
        TRY_MPI(net->job, MPI_Iallreduce, MPI_IN_PLACE, &msg->consensus, 1, msg->consensus_type,
                msg->consensus_op, net->job->comm, &msg->reduction);
    }
    if (msg->joined)
        TRY(test_request(net->job, &msg->reduction, &msg->reduced));
    if (msg->reduced)
        consensus_merge(&round->consensus, &msg->consensus);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_post(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    msg->nsends = msg->sends_done = msg->nreceives = msg->receives_done = 0;
    msg->joined = msg->reduced = !net->sparse;
    if (net->sparse) {
        for (const struct eager_message *eager = round->out.items;
             eager < round->out.items + round->out.count; eager++) {
            if (is_far(net, eager->pid))
                TRY(send_header(net, round, eager->pid, eager));
        }
        return advance_consensus(net, round);
    }
    size_t next = 0;
    for (int pid = 0; pid < net->job->nprocs; pid++) {
        if (!is_far(net, pid))
            continue;
        TRY(send_header(net, round, pid, eager_seek(&round->out, &next, pid)));
        TRY(receive_header(net, round->phase, pid));
    }
    return RDMA_SUCCESS;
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
    struct msg_peer *peer = &net->msg->peers[pid];
    struct header_buffer *in = &peer->in[round->phase];
    const struct header head = *header_in(in);
    const bool enclosed = head.state == HEADER_ENCLOSED;
    int size = 0;
    TRY_MPI(net->job, MPI_Get_count, status, MPI_BYTE, &size);
    const size_t length = enclosed ? head.length : 0;
    const size_t payload = (size_t)size - sizeof head - length;
    if (!fits(sizeof head, length, (size_t)size) || payload > PAYLOAD_INLINE_MAX)
        return FAIL(net->job, RDMA_ERR_MPI, "a header from pid %d is damaged", pid);

    consensus_merge(&round->consensus, &head.consensus);
    if (payload > 0 && payload == round->payload.size)
        memcpy(payload_of(round, pid), bytes_in(in) + length, payload);
    memcpy(peer->room, head.room, sizeof peer->room);
    if (head.state == HEADER_TOO_LONG) /* if this fails, such messages stay deferred */
        (void)make_room(in, min_size(head.length, net->msg->enclosed_max));
    if (head.length > 0)
        eager_add(&round->in, pid, enclosed ? bytes_in(in) : NULL, head.length)->deferred =
            !enclosed;
    return RDMA_SUCCESS;
}

static rdma_status_t advance_headers(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    for (bool done = true; done && msg->sends_done < msg->nsends; msg->sends_done += done)
        TRY(test_request(net->job, &msg->sends[msg->sends_done], &done));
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
    if (!msg->reduced)
        TRY(probe_headers(net, round));
    TRY(advance_headers(net, round));
    if (!msg->reduced)
        TRY(advance_consensus(net, round));
    *done = msg->reduced && msg->sends_done == msg->nsends && msg->receives_done == msg->nreceives;
    return RDMA_SUCCESS;
}

static bool is_pending(MPI_Request request)
{
    int done = 1;
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    return !done;
}

/* In a sparse round, the only sign of a missing peer is that it has not matched our header. */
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
