/* Moves, and the state of those between the caller and one peer. */
#ifndef RDMAI_MOVE_H
#define RDMAI_MOVE_H

#include "base/common.h"

/* One end of a move, in terms that only its transport understands. */
struct place {
    uint32_t area;
    uint32_t flags;
    uint64_t base;
    uint64_t offset;
};

enum {
    PLACE_DEVICE = 1 << 0,   /* then the offset is the address */
    PLACE_BOUNCES = 1 << 1,  /* MPI cannot be given it */
    PLACE_EXPORTED = 1 << 2, /* its ticket is valid */
    PLACE_FANS_OUT = 1 << 3, /* a source on a process that sends to several, and receives little */
    PLACE_FANS_IN = 1 << 4,  /* a destination on a process that does the reverse */
    PLACE_PULLS = 1 << 5,    /* on this node, receivers copy for now; see shm_copier.h */
    PLACE_UNPINNED = 1 << 6, /* MPI must not register it; see pinning.h */
};

#define NO_WINDOW 0

/* Both ends work it out from the two places. */
enum path {
    PATH_ROUTE,    /* by the pair's transport's own means */
    PATH_IPC,      /* between two devices on a node */
    PATH_MESSAGES, /* two-sided MPI, which serves any pair */
};

struct move {
    int pid;
    bool origin; /* this end asked for the move */
    bool staged; /* this end is in the stage, not in the caller's memory */
    bool device; /* `bytes` is device memory */
    enum path path;
    int window; /* the region window that holds `bytes`, if above NO_WINDOW */
    char *bytes;
    size_t size;
    struct place here;
    struct place there;
    const char *ticket; /* of the far end, in its parcel */
};

#define FLOW_DEPTH 16

/* The moves in one direction, and how far they have been cut into pieces. */
struct flow {
    struct move *moves;
    size_t count;
    size_t next;   /* the first move not wholly started */
    size_t offset; /* how much of it has been */
    size_t started, halfway, finished;
    struct piece {
        MPI_Request request;
        struct bounce *bounce; /* NULL if MPI has the bytes themselves */
        char *bytes;
        size_t size;
        bool unpinned;
    } pieces[FLOW_DEPTH];
};

/* A pair's sends at one end correspond one to one to its receives at the other. */
struct pair_moves {
    int pid;
    enum { PAIR_NEW, PAIR_COPIED, PAIR_STREAMING, PAIR_MESSAGES, PAIR_DONE } stage;
    struct flow sends;
    struct flow receives;
};

/* Each list is in ascending order of pid. No byte received is touched by another move. */
struct moves {
    struct move *sends;
    size_t nsends;
    struct move *receives;
    size_t nreceives;
    struct pair_moves *pairs;
    size_t npairs;
};

/* Finds `pid`'s pair, or NULL, in a walk over ascending pids that starts with `*next` at 0. */
static inline struct pair_moves *pairs_seek(const struct moves *moves, size_t *next, int pid)
{
    while (*next < moves->npairs && moves->pairs[*next].pid < pid)
        ++*next;
    return *next < moves->npairs && moves->pairs[*next].pid == pid ? &moves->pairs[*next] : NULL;
}

static inline void flow_rewind(struct flow *flow)
{
    flow->next = flow->offset = flow->started = flow->halfway = flow->finished = 0;
}

/* The next move that takes this path and has bytes left, or NULL. */
static inline struct move *flow_seek(struct flow *flow, enum path path)
{
    for (; flow->next < flow->count; flow->next++, flow->offset = 0) {
        struct move *move = &flow->moves[flow->next];
        if (move->path == path && flow->offset < move->size)
            return move;
    }
    return NULL;
}

#endif
