/* The transport within a node: flags and mailboxes in one shared segment.
 *
 * Each process's part holds a port for every peer, which only that peer writes; an outbox of two
 * halves for the parcels of rounds that are too long for a port; trays for such letters; and a ring
 * for whatever has no other way. */
#ifndef RDMAI_TRANSPORT_SHM_SHM_H
#define RDMAI_TRANSPORT_SHM_SHM_H

#include "transport/network.h"
#include "util/tuner.h"

#include <stdatomic.h>

#define RING_CHUNKS 8
#define INJECT_BUFFERS 8
#define ENTRY_BYTES sizeof(((struct mailbox_entry *)0)->bytes)
#define ENTRY_DEFERRED UINT32_MAX

/* A note. Its first line holds the flag, the vote and an 8-byte put, so that those cross as one. */
struct mailbox_entry {
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t round;
    uint32_t offset; /* in the sender's outbox or trays, or CELL_HELD */
    uint64_t length;
    struct consensus consensus;
    char bytes[2 * CACHE_LINE - 16 - sizeof(struct consensus)];
};

struct mailbox {
    /* Used in turn. A peer writes round n + 2 only after it has seen our note of round n + 1,
     * which we post after reading round n. */
    struct mailbox_entry entries[2];
    char payloads[2][PAYLOAD_INLINE_MAX];

    /* The same for each lane's letters. */
    struct mailbox_entry peer_messages[PHASE_CTS][2];

    /* Four times the number of the pair's moves whose copies the peer has finished, plus what
     * failed. Used in turn, as a fence can have two with no round between them. */
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t copied[2];

    /* The number of the last letter on each lane that the peer has begun to await from our ring. */
    _Atomic uint64_t opened[PHASE_CTS];

    /* The peer has read our trays up to this letter on LANE_FIRST, and the answer to it. */
    _Atomic uint64_t released;

    /* In the first process's port for itself: whether receivers are to copy. Only a hint, as both
     * ends of a move go by its places. */
    _Atomic bool pulls;
};

struct ring_turn {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t holder; /* who may read a chunk next; 0 if free */
};

enum attach { ATTACH_UNTRIED, ATTACH_WORKS, ATTACH_DENIED };

struct neighbour {
    struct mailbox *mailbox_in;
    struct mailbox *mailbox_out;
    struct ring_turn *turns;
    char *ring;
    char *outbox;
    char *inject_buffers;
    uint32_t offset; /* of the parcel admitted for it */
    enum attach attach;
    unsigned failed; /* which single copies of the current moves; the peer's too, once heard */
    bool borrowed;   /* we are reading a letter in its trays */
    uint64_t rndvs;
    uint64_t peer_messages_out[PHASE_CTS];
    uint64_t peer_messages_in[PHASE_CTS];
    uint32_t chunks_in;
    uint32_t chunks_out;
    char kept[PHASE_COUNT][ENTRY_BYTES]; /* a cell is reused too soon */
};

struct shm {
    struct segment segment;
    size_t half_size;
    size_t chunk_size;
    size_t inject_size;
    struct loan {
        int rank;
        uint64_t message;
    } loans[INJECT_BUFFERS];
    _Atomic bool *pulls;
    struct tuner pull_tuner; /* whose method true has the receivers copy */
    int last_copied;         /* the rank in the latest pair that it timed */
    size_t outbox_next;
    size_t outbox_end;
    uint64_t outbox_call;          /* the call that the current half serves */
    int next_rank;                 /* the first whose note has not been read */
    struct neighbour neighbours[]; /* by rank on the node, the caller's own too */
};

/* Collective over the node. Leaves `net->shm` NULL on all of it if shared memory cannot be had. */
rdma_status_t rdmai_shm_open(struct network *net);
void rdmai_shm_close(struct network *net);

void rdmai_shm_locate(struct network *net, struct rendezvous *rndv, struct consensus *consensus);
rdma_status_t rdmai_shm_carry(struct network *net, struct rndv_pair *pair, bool *progress);

rdma_stat_t rdmai_shm_rndv_counter(const struct network *net, const struct rendezvous *rndv);

rdma_status_t rdmai_shm_send(struct network *net, struct peer_message *message);
rdma_status_t rdmai_shm_receive(struct network *net, struct peer_message *message);
void rdmai_shm_release(struct network *net, int pid);

/* A ring carries a stream of bytes to each peer, whose reads must have the sizes of the writes.
 * Both calls do what they can without waiting, and give the number of bytes. */
size_t rdmai_ring_write(struct network *net, int rank, const char *bytes, size_t size);
size_t rdmai_ring_read(struct network *net, int rank, char *bytes, size_t size);

extern const struct endpoint_protocol rdmai_shm_endpoint;
extern const struct transport rdmai_shm_transport;

extern const struct tuner_rules rdmai_pull_rules;

#endif
