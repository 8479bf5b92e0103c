/* The transport within a node. Each process's part of one shared segment holds:
 *
 *     mailboxes       one for each peer, which only that peer writes
 *     senders         two lists of the peers that have written a header, for rounds in a tree
 *     payload slots   two: for vertices of the tree, or else for payloads too long for a mailbox
 *     ring            for bytes that fit nowhere else, with a flag for each chunk
 *     eager area      two halves, for a round's eager messages that are too long for a mailbox
 *     inject buffers  for peer messages that are too long for a mailbox */
#ifndef RDMAI_TRANSPORT_SHM_SHM_H
#define RDMAI_TRANSPORT_SHM_SHM_H

#include "transport/payload.h"
#include "util/tuner.h"

/* On a node of up to this many processes, each sends every other a header, unless rounds are
 * sparse. Otherwise headers go only with eager messages, and the consensus goes through a tree
 * (tree.h). */
#define DIRECT_MAX 4

#define RING_CHUNKS 8
#define INJECT_BUFFERS 8
#define ENTRY_BYTES sizeof(((struct mailbox_entry *)0)->bytes)
#define ENTRY_DEFERRED UINT32_MAX

/* A header. Its first cache line holds the sequence number, the consensus, and either an 8-byte put
 * or a payload of 16 bytes. */
struct mailbox_entry {
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t sequence;
    uint32_t offset; /* in the sender's eager area or inject buffers, or ENTRY_DEFERRED */
    uint64_t length;
    struct consensus consensus;
    char bytes[2 * CACHE_LINE - 16 - sizeof(struct consensus)];
};

struct mailbox {
    /* Used in turn. A peer writes round n + 2 only after it has seen us arrive in round n + 1,
     * which we do after reading round n. */
    struct mailbox_entry entries[2];

    /* The same for the peer messages of each phase. */
    struct mailbox_entry peer_messages[PHASE_CTS][2];

    /* How many of the pair's lists of rendezvous the peer has copied, times 4, plus FAILED_* bits.
     * Used in turn, as a fence can have two lists with no round between them. */
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t copied[2];

    /* For each phase, the last peer message that the peer has begun to read from our ring. */
    _Atomic uint64_t opened[PHASE_CTS];

    /* The peer has read our inject buffers up to this message of PHASE_FIRST and its answer. */
    _Atomic uint64_t released;

    /* Whether receivers are to copy. Only the first process's mailbox for itself has this. It is
     * only a hint, as both ends of a rendezvous follow the descriptors. */
    _Atomic bool pulls;

    _Alignas(2 * CACHE_LINE) char note[NOTE_SIZE]; /* see `note` in struct transport */
};

/* The peers that have written to a process's mailboxes in one round. The tree orders the accesses,
 * and the two lists are used in turn like the entries. */
struct senders {
    _Atomic uint32_t count;
    int32_t ranks[];
};

struct chunk_flag {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t reader; /* see ring.c; 0 if the chunk is free */
};

enum attach { ATTACH_UNTRIED, ATTACH_WORKS, ATTACH_DENIED };

struct neighbour {
    struct mailbox *mailbox_in;
    struct mailbox *mailbox_out;
    struct chunk_flag *chunk_flags;
    char *senders;
    char *payload_slots;
    char *ring;
    char *eager_area;
    char *inject_buffers;
    uint32_t offset; /* of the eager message admitted for it */
    enum attach attach;
    unsigned failed;     /* which kinds of single copy failed, here or, once known, at the peer */
    bool reads_injected; /* we are reading a message in its inject buffers */
    uint64_t rndvs;
    uint64_t peer_messages_out[PHASE_CTS];
    uint64_t peer_messages_in[PHASE_CTS];
    uint32_t chunks_in;
    uint32_t chunks_out;
    char kept[PHASE_COUNT][ENTRY_BYTES]; /* copies; the peer may reuse an entry before we apply */
};

struct shm {
    struct segment segment;
    bool uses_tree;
    size_t senders_size;
    size_t slot_size;
    size_t half_size;
    size_t chunk_size;
    size_t inject_size;
    struct injected {
        int rank;        /* of the peer that each inject buffer was last filled for */
        uint64_t number; /* of that peer's message in PHASE_FIRST; 0 if never used */
    } injected[INJECT_BUFFERS];
    _Atomic bool *pulls;
    struct tuner pull_tuner; /* its method `true` has the receivers copy */
    int last_copied;         /* the rank in the latest pair that it timed */
    size_t eager_next;
    size_t eager_end;
    uint64_t eager_call;           /* the call that the current half serves */
    int next_rank;                 /* the first whose header has not been read */
    bool missed;                   /* a poll of this round has found the tree unfinished */
    struct neighbour neighbours[]; /* by rank on the node, the caller's own too */
};

static inline char *payload_slot(const struct shm *shm, int rank, int slot)
{
    return shm->neighbours[rank].payload_slots + (size_t)slot * shm->slot_size;
}

/* What a payload slot has left for a partial result beside the flags of a vertex. */
static inline size_t partial_capacity(const struct shm *shm)
{
    return shm->slot_size - 4 * CACHE_LINE;
}

/* Collective over the node. Leaves `net->shm` NULL on all of it if shared memory cannot be had. */
rdma_status_t rdmai_shm_open(struct network *net);
void rdmai_shm_close(struct network *net);

bool rdmai_shm_admit(struct network *net, enum phase phase, const struct eager_message *eager);
rdma_status_t rdmai_shm_post(struct network *net, struct round *round);
rdma_status_t rdmai_shm_poll(struct network *net, struct round *round, bool *done);
bool rdmai_shm_lacks(struct network *net, const struct round *round, int pid);
int rdmai_shm_find_missing(struct network *net);

void rdmai_shm_locate(struct network *net, struct rendezvous *rndv, struct consensus *consensus);
rdma_status_t rdmai_shm_carry(struct network *net, struct rndv_pair *pair, bool *progress);

rdma_stat_t rdmai_shm_rndv_counter(const struct network *net, const struct rendezvous *rndv);

rdma_status_t rdmai_shm_send(struct network *net, struct peer_message *message);
rdma_status_t rdmai_shm_receive(struct network *net, struct peer_message *message);
void rdmai_shm_release(struct network *net, int pid);

/* A ring carries bytes to each peer in order. The peer's reads must have the sizes of the writes.
 * Both calls do what they can without waiting, and return the number of bytes. */
size_t rdmai_ring_write(struct network *net, int rank, const char *bytes, size_t size);
size_t rdmai_ring_read(struct network *net, int rank, char *bytes, size_t size);

/* The same for the bytes of a rendezvous, from `start` on. */
size_t rdmai_ring_send(struct network *net, int rank, const struct rendezvous *rndv, size_t start);
size_t rdmai_ring_receive(struct network *net, int rank, const struct rendezvous *rndv,
                          size_t start);

extern const struct endpoint_protocol rdmai_shm_endpoint;
extern const struct transport rdmai_shm_transport;

extern const struct tuner_rules rdmai_pull_rules;

#endif
