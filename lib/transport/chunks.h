/* Lets a large endpoint pass a step's bytes in chunks, so that most of its buffers stay untouched.
 *
 * That takes both ends to be present until the last chunk. So each step starts with an announcement
 * in each direction: the size of the chunks that its sender would like, or 0 if it has packed
 * everything and may be gone. Only if both ends want chunks do they get them, of the smaller size.
 * Otherwise the step is an ordinary one.
 *
 * The chunks pass through a few slots, which follow the message's header in the half of the even
 * steps. In place, two counters say how many have been filled and taken. Otherwise each chunk is an
 * MPI message, and every so often a synchronous one, so that few pile up at a late receiver. */
#ifndef RDMAI_TRANSPORT_CHUNKS_H
#define RDMAI_TRANSPORT_CHUNKS_H

#include "transport/endpoint.h"

#define CHUNK_SLOTS 4

/* These are variables so that tests can send small messages in many chunks. */
struct chunk_limits {
    size_t large;  /* an endpoint with more bytes than this in either direction is large */
    size_t shared; /* the slots of all large endpoints have this many bytes in each direction */
    size_t least, most_near,
        most_far; /* a chunk is halved from the most while it is above the least */
};

extern struct chunk_limits rdmai_chunk_limits;

/* One direction. Chunks are numbered through all steps. */
struct chunk_flow {
    uint64_t first, end;        /* of the step in flight */
    uint64_t started, finished; /* how many have been sent or posted, and have been taken */
    char *landing[CHUNK_SLOTS]; /* where each posted receive writes */
    MPI_Request requests[CHUNK_SLOTS];
    MPI_Request announcing;
    uint64_t announcement;
};

struct chunks {
    size_t wanted; /* the size that this end announces if it can stay */
    size_t size;   /* the agreed size in the step in flight; 0 if that is an ordinary one */
    bool heard;    /* whether `size` is known yet */
    bool backed;   /* all of an in-place outbox has memory */
    struct chunk_flow in, out;
};

/* How a pipeline reaches the cells. A part is `size` bytes from `start` on in an endpoint's
 * message, after the header. */
struct part_hooks {
    /* Where the part lies in one piece in an array, or NULL. */
    char *(*find)(void *data, size_t endpoint, bool sending, size_t start, size_t size);

    /* Packs the part into `packed`, or unpacks it from there. */
    void (*copy)(void *data, size_t endpoint, bool sending, size_t start, size_t size,
                 char *packed);
    void *data;
};

/* The first step of setup. Gives `chunks` to the large endpoints, if the set allows that. */
rdma_status_t rdmai_chunks_open(struct network *net, struct endpoints *all);

/* Gives an in-place outbox the memory for a whole message, unless it has that already. */
rdma_status_t rdmai_chunks_back(struct network *net, struct endpoint *endpoint);

/* Starts the step of all large endpoints, before anything else is posted for them. */
rdma_status_t rdmai_chunks_announce(struct network *net, struct endpoints *all, bool staying);

/* Sets `heard` and `size` once both announcements have arrived. */
rdma_status_t rdmai_chunks_hear(struct network *net, const struct endpoints *all,
                                struct endpoint *endpoint);

/* Each of these moves one chunk, if it can without waiting. */
rdma_status_t rdmai_chunk_send(struct network *net, const struct endpoints *all,
                               struct endpoint *endpoint, const struct part_hooks *hooks,
                               bool *progress);
rdma_status_t rdmai_chunk_receive(struct network *net, const struct endpoints *all,
                                  struct endpoint *endpoint, const struct part_hooks *hooks,
                                  bool *progress);

/* After a failure, keeps late messages out of the caller's arrays. */
void rdmai_chunks_cancel(struct endpoint *endpoint);

static inline bool is_chunked(const struct endpoint *endpoint)
{
    return endpoint->chunks && endpoint->chunks->heard && endpoint->chunks->size > 0;
}

static inline bool is_finished(const struct chunk_flow *flow)
{
    return flow->finished == flow->end;
}

#endif
