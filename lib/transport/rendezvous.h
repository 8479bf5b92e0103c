/* Moves, and the state of those between the caller and one peer. */
#ifndef RDMAI_TRANSPORT_RENDEZVOUS_H
#define RDMAI_TRANSPORT_RENDEZVOUS_H

#include "util/buffer.h"

/* One end of a move, in terms that only its transport understands. */
struct descriptor {
    uint32_t area;
    uint32_t flags;
    uint64_t base;
    uint64_t offset;
};

enum {
    DESCRIPTOR_DEVICE = 1 << 0,   /* then the offset is the address */
    DESCRIPTOR_BOUNCES = 1 << 1,  /* MPI cannot be given it */
    DESCRIPTOR_EXPORTED = 1 << 2, /* its ticket is valid */
    DESCRIPTOR_FANS_OUT =
        1 << 3, /* a source on a process that sends to several, and receives little */
    DESCRIPTOR_FANS_IN = 1 << 4,  /* a destination on a process that does the reverse */
    DESCRIPTOR_PULLS = 1 << 5,    /* on this node, receivers copy for now; see shm_copier.h */
    DESCRIPTOR_UNPINNED = 1 << 6, /* MPI must not register it; see pinning.h */
};

#define NO_WINDOW 0

/* Both ends work it out from the two places. */
enum rndv_protocol {
    RNDV_NATIVE,   /* by the pair's transport's own means */
    RNDV_IPC,      /* between two devices on a node */
    RNDV_MESSAGES, /* two-sided MPI, which serves any pair */
};

struct rendezvous {
    int pid;
    bool origin;   /* this end asked for the move */
    bool buffered; /* this end is in the stage, not in the caller's memory */
    bool device;   /* `bytes` is device memory */
    enum rndv_protocol protocol;
    int window; /* the region window that holds `bytes`, if above NO_WINDOW */
    char *bytes;
    size_t size;
    struct descriptor local;
    struct descriptor remote;
    const char *handle; /* of the far end, in its parcel */
};

#define PIECES_IN_FLIGHT 16

/* The moves in one direction, and how far they have been cut into pieces. */
struct pipeline {
    struct rendezvous *rndvs;
    size_t count;
    size_t next;   /* the first move not wholly started */
    size_t offset; /* how much of it has been */
    size_t started, halfway, finished;
    struct piece {
        MPI_Request request;
        char *bounce;    /* its bounce buffer, or NULL if MPI has the bytes themselves */
        uint64_t copied; /* the checkpoint after its copy to or from that */
        char *bytes;
        size_t size;
        bool unpinned;
    } pieces[PIECES_IN_FLIGHT];
};

/* A pair's sends at one end correspond one to one to its receives at the other. */
struct rndv_pair {
    int pid;
    enum { PAIR_NEW, PAIR_COPIED, PAIR_STREAMING, PAIR_MESSAGES, PAIR_DONE } state;
    struct pipeline sends;
    struct pipeline receives;
};

struct rndv_lists {
    struct buffer sends;
    struct buffer receives;
    struct buffer pairs;
};

/* Each list is in ascending order of pid. No byte received is touched by another move. */
struct rndv_set {
    struct rendezvous *sends;
    size_t nsends;
    struct rendezvous *receives;
    size_t nreceives;
    struct rndv_pair *pairs;
    size_t npairs;
};

/* Finds `pid`'s pair, or NULL, in a walk over ascending pids that starts with `*next` at 0. */
static inline struct rndv_pair *pairs_seek(const struct rndv_set *rndvs, size_t *next, int pid)
{
    while (*next < rndvs->npairs && rndvs->pairs[*next].pid < pid)
        ++*next;
    return *next < rndvs->npairs && rndvs->pairs[*next].pid == pid ? &rndvs->pairs[*next] : NULL;
}

static inline void pipeline_rewind(struct pipeline *pipeline)
{
    pipeline->next = pipeline->offset = pipeline->started = pipeline->halfway = pipeline->finished =
        0;
}

/* The next move that takes this path and has bytes left, or NULL. */
static inline struct rendezvous *pipeline_seek(struct pipeline *pipeline,
                                               enum rndv_protocol protocol)
{
    for (; pipeline->next < pipeline->count; pipeline->next++, pipeline->offset = 0) {
        struct rendezvous *rndv = &pipeline->rndvs[pipeline->next];
        if (rndv->protocol == protocol && pipeline->offset < rndv->size)
            return rndv;
    }
    return NULL;
}

#endif
