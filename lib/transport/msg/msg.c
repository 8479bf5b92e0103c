/* Rounds over two-sided MPI. One MPI message holds a header and an eager message.
 *
 * In a small job, every process sends a header to every far peer, with its consensus and its
 * payload. In a large (sparse) one, it sends only to peers for which it has an eager message, by
 * MPI_Issend. Once those are matched, it joins the reduction (reduction.h) of the consensus and the
 * payload. When that ends, no header is in flight.
 *
 * A header is received in a buffer that exists already. If its eager message was deferred for being
 * too long, the receiver enlarges that buffer if it can, and says so in its next header. A steady
 * superstep therefore takes one round. */
#include "transport/msg/msg.h"

#include "job/wait.h"
#include "transport/payload.h"
#include "transport/reduction.h"

#include <stdlib.h>

/* Beyond this size, the extra round of a deferred message costs little beside its bytes. */
#define ENCLOSED_MAX (512 * KIB)

enum { HEADER_ENCLOSED, HEADER_DEFERRED, HEADER_TOO_LONG };

struct header {
    struct consensus consensus;
    uint64_t length;
    uint32_t state;
    uint32_t room[PHASE_CTS]; /* the longest eager message that the sender can receive from us */
};

/* Holds one MPI message of a round. All zeros is a buffer of the smallest size. */
struct header_buffer {
    struct buffer large;
    struct {
        struct header head;
        char bytes[EAGER_ROOM_MIN];
    } small;
};

struct msg_peer {
    struct header_buffer out;
    struct header_buffer in[PHASE_COUNT];
    uint32_t room[PHASE_CTS]; /* the longest eager message that it can receive, as last heard */
    bool known;
};

struct msg {
    size_t enclosed_max;
    size_t overhead; /* the bytes of a large buffer that are kept for the header and the payload */
    struct msg_peer *peers; /* by pid; the pages of unused peers stay untouched */
    int *known;             /* the pids used so far */
    int nknown;

    MPI_Request *sends;
    MPI_Request *receives;
    int *senders; /* of the receives */
    int nsends, sends_done;
    int nreceives, receives_done;

    bool joined, reduced;
};

static struct header *header_in(struct header_buffer *buffer)
{
    return buffer->large.bytes ? BUFFER_ITEMS(&buffer->large, struct header) : &buffer->small.head;
}

static char *bytes_in(struct header_buffer *buffer)
{
    return buffer->large.bytes ? buffer->large.bytes + sizeof(struct header) : buffer->small.bytes;
}

static size_t capacity_of(const struct header_buffer *buffer)
{
    return buffer->large.bytes ? buffer->large.capacity : sizeof buffer->small;
}

static size_t room_in(const struct msg *msg, const struct header_buffer *buffer)
{
    return buffer->large.bytes ? buffer->large.capacity - msg->overhead : EAGER_ROOM_MIN;
}

static bool make_room(const struct msg *msg, struct header_buffer *buffer, size_t length)
{
    return length <= room_in(msg, buffer) || buffer_reserve(&buffer->large, msg->overhead + length);
}

static struct msg_peer *use_peer(struct msg *msg, int pid)
{
    struct msg_peer *peer = &msg->peers[pid];
    if (!peer->known)
        msg->known[msg->nknown++] = pid;
    peer->known = true;
    return peer;
}

/* In a small job, any first round can bring a payload from every far peer: padding, a key, and then
 * the contribution. */
static rdma_status_t make_room_for_payloads(struct network *net)
{
    struct msg *msg = net->msg;
    msg->overhead += PAYLOAD_ALIGNMENT + sizeof net->payloads.key + net->payloads.contribution_max;
    for (int pid = 0; pid < net->job->nprocs; pid++) {
        if (pid == net->job->pid || (net->shm && node_rank_of(&net->node, pid) >= 0))
            continue;
        struct msg_peer *peer = use_peer(msg, pid);
        if (!buffer_reserve(&peer->out.large, msg->overhead + EAGER_ROOM_MIN) ||
            !buffer_reserve(&peer->in[PHASE_FIRST].large, msg->overhead + EAGER_ROOM_MIN))
            return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for the message transport");
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_msg_open(struct network *net)
{
    struct job *job = net->job;
    const size_t nprocs = (size_t)job->nprocs;
    struct msg *msg = calloc(1, sizeof *msg);
    net->msg = msg;
    if (!msg)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the message transport");
    msg->overhead = sizeof(struct header);
    msg->enclosed_max = net->pinning.limited ? ALWAYS_PINNED : ENCLOSED_MAX;
    msg->peers = calloc(nprocs, sizeof *msg->peers);
    msg->known = malloc(nprocs * sizeof(int));
    msg->senders = malloc(nprocs * sizeof(int));
    msg->sends = malloc(nprocs * sizeof(MPI_Request));
    msg->receives = malloc(nprocs * sizeof(MPI_Request));
    if (!msg->peers || !msg->known || !msg->senders || !msg->sends || !msg->receives)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes");
    return net->sparse ? RDMA_SUCCESS : make_room_for_payloads(net);
}

void rdmai_msg_close(struct network *net)
{
    struct msg *msg = net->msg;
    if (!msg)
        return;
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
}

static bool may_enclose(const struct network *net, const struct eager_message *eager)
{
    return eager->length <= net->msg->enclosed_max && !(net->one_sided_only && eager->has_data);
}

bool rdmai_msg_admit(struct network *net, enum phase phase, const struct eager_message *eager)
{
    struct msg_peer *peer = use_peer(net->msg, eager->pid);
    const size_t room = max_size(phase < PHASE_CTS ? peer->room[phase] : 0, EAGER_ROOM_MIN);
    if (!may_enclose(net, eager) || !make_room(net->msg, &peer->out, eager->length) ||
        eager->length > room)
        return false;
    memcpy(bytes_in(&peer->out), eager->bytes, eager->length);
    return true;
}

static int header_tag(const struct network *net)
{
    /* A peer can be one round ahead, but not two. */
    return TAG_HEADER + (int)(net->rounds & 1);
}

/* Appends the payload to `length` bytes of an eager message, and gives the length of both. */
static size_t enclose_payload(const struct network *net, const struct round *round, char *bytes,
                              size_t length)
{
    const size_t at = round_up(length, PAYLOAD_ALIGNMENT);
    const uint64_t key = net->payloads.key;
    memcpy(bytes + at, &key, sizeof key);
    write_contribution(net, round, bytes + at + sizeof key);
    return at + sizeof key + contribution_size(net);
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
    for (enum phase phase = 0; phase < PHASE_CTS; phase++)
        head->room[phase] = (uint32_t)room_in(msg, &peer->in[phase]);

    size_t enclosed = head->state == HEADER_ENCLOSED ? head->length : 0;
    if (round->payload.signature && !net->sparse)
        enclosed = enclose_payload(net, round, bytes_in(&peer->out), enclosed);
    const int size = (int)(sizeof *head + enclosed);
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
    return CALL_MPI(net->job, MPI_Irecv, header_in(in), (int)capacity_of(in), MPI_BYTE, pid,
                    header_tag(net), net->job->comm, &msg->receives[msg->nreceives++]);
}

/* Joins the reduction once all our headers are matched, and advances it from then on. */
static rdma_status_t advance_consensus(struct network *net, struct round *round)
{
    struct msg *msg = net->msg;
    if (!msg->joined && msg->sends_done == msg->nsends) {
        msg->joined = true;
        TRY(rdmai_reduction_join(net, round));
    }
    return msg->joined ? rdmai_reduction_poll(net, round, &msg->reduced) : RDMA_SUCCESS;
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
    const bool has_payload = head.consensus.flags & CONSENSUS_PAYLOAD && !net->sparse;
    const size_t key_at = round_up(length, PAYLOAD_ALIGNMENT);
    uint64_t key = 0;
    if (!fits(sizeof head, length, (size_t)size) ||
        (has_payload && !fits(sizeof head + key_at, sizeof key, (size_t)size)))
        return FAIL(net->job, RDMA_ERR_MPI, "a header from pid %d is damaged", pid);

    consensus_merge(&round->consensus, &head.consensus);
    memcpy(peer->room, head.room, sizeof peer->room);
    if (head.state == HEADER_TOO_LONG) /* if this fails, such messages stay deferred */
        (void)make_room(net->msg, in, min_size(head.length, net->msg->enclosed_max));
    if (has_payload) {
        memcpy(&key, bytes_in(in) + key_at, sizeof key);
        receive_contribution(net, round, pid, key, bytes_in(in) + key_at + sizeof key);
    }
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
