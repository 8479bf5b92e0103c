/* A rendezvous copies bytes between two processes that both know of it, and that have swapped
 * descriptors. This file has its state, and that of all the rendezvous with one peer. */
#ifndef RDMAI_TRANSPORT_RENDEZVOUS_H
#define RDMAI_TRANSPORT_RENDEZVOUS_H

#include "layout/overlap.h"
#include "layout/runs.h"
#include "util/buffer.h"

/* Where one end of a rendezvous is. `offset` is its address, and `area` and `base` are 0, unless
 * the transport's `locate` says otherwise. */
struct descriptor {
    uint32_t area;
    uint32_t flags;
    uint64_t base;
    uint64_t offset;
};

enum {
    DESCRIPTOR_DEVICE = 1 << 0,    /* it is device memory */
    DESCRIPTOR_BOUNCES = 1 << 1,   /* it must pass through bounce buffers */
    DESCRIPTOR_EXPORTED = 1 << 2,  /* its IPC handle is valid */
    DESCRIPTOR_FANS_OUT = 1 << 3,  /* its process sends to several, and receives little */
    DESCRIPTOR_FANS_IN = 1 << 4,   /* its process does the reverse */
    DESCRIPTOR_PULLS = 1 << 5,     /* the node's tuner has receivers copy */
    DESCRIPTOR_UNPINNED = 1 << 6,  /* MPI must not register it; see pinning.h */
    DESCRIPTOR_PACKED = 1 << 7,    /* see `struct rndv_layouts` */
    DESCRIPTOR_ADMITS = 1 << 8,    /* its process takes messages from few senders at a time */
    DESCRIPTOR_STANDS_IN = 1 << 9, /* it is a host buffer in the place of device memory */
};

#define NO_WINDOW 0

/* Both ends derive the protocol from the two descriptors. */
enum rndv_protocol {
    RNDV_NATIVE,   /* the transport's own: shared memory or a window */
    RNDV_IPC,      /* between two devices on a node */
    RNDV_MESSAGES, /* two-sided MPI, which serves any pair */
};

/* Where the bytes of a strided rendezvous lie. The layouts have equal blocks and counts, and both
 * ends learn them from its record. Blocks that are written never overlap each other. */
struct rndv_layouts {
    struct layout own, peer;
    struct layout given; /* what `own` was at first */
    bool packed;         /* this end is a buffer without gaps instead, and `own` says so */
    bool sending; /* with `index`, this names the rendezvous while the lists may still move */
    size_t index;
};

static inline void pack_own_end(struct rndv_layouts *layouts)
{
    layout_packed(&layouts->given, layouts->given.block, &layouts->own);
    layouts->packed = true;
}

struct rendezvous {
    int pid;
    bool origin;    /* this end called the put or the get */
    bool buffered;  /* this end is in the conflict buffer, not in the caller's memory */
    bool device;    /* `bytes` is device memory */
    bool stands_in; /* it is buffered on the host, in the place of device memory */
    bool strided;   /* it has `layouts`, or gets them once the lists are complete */
    enum rndv_protocol protocol;
    int window;                   /* the region window that holds `bytes`, if above NO_WINDOW */
    char *bytes;                  /* the first block */
    size_t size;                  /* of all blocks */
    struct rndv_layouts *layouts; /* NULL if both ends are contiguous */
    struct descriptor local;
    struct descriptor remote;
    const char *handle; /* the remote end's IPC handle, inside its eager message */
    char *other_end;    /* where this process reaches it, if it makes the copy on its device */

    size_t series_start, series_end; /* see rma/rma.c */
};

/* Whether the caller's end is anything but its bytes in their order. */
static inline bool has_gaps(const struct rendezvous *rndv)
{
    return rndv->layouts && run_length(&rndv->layouts->own) < rndv->size;
}

/* Copies `size` bytes from `start` on between the caller's end, in host memory, and `packed`. */
static inline void copy_part(const struct rendezvous *rndv, bool sending, size_t start, size_t size,
                             char *packed)
{
    if (!has_gaps(rndv))
        memcpy(sending ? packed : rndv->bytes + start, sending ? rndv->bytes + start : packed,
               size);
    else if (sending)
        rdmai_layout_gather_part(&rndv->layouts->own, rndv->bytes, start, size, packed);
    else
        rdmai_layout_scatter_part(&rndv->layouts->own, rndv->bytes, start, size, packed);
}

/* The bytes at the caller's end. */
static inline struct access access_of(const struct rendezvous *rndv)
{
    return rndv->layouts ? rdmai_layout_access(&rndv->layouts->own, rndv->bytes)
                         : range_access((uintptr_t)rndv->bytes, rndv->size);
}

/* Whether the caller's end has a byte from `start` to before `end`. */
static inline bool rndv_meets(const struct rendezvous *rndv, uintptr_t start, uintptr_t end)
{
    const struct access own = access_of(rndv), range = range_access(start, end - start);
    return rndv->bytes && start < end && rdmai_accesses_meet(&own, &range);
}

#define PIECES_IN_FLIGHT 16

/* The rendezvous in one direction with one peer. They travel in pieces: see msg/rendezvous.c. */
struct pipeline {
    struct rendezvous *rndvs;
    size_t count;
    size_t next;   /* the first rendezvous that has bytes left to start */
    size_t offset; /* how many of its bytes have started */
    size_t started, halfway, finished;
    bool admitted; /* the receiver counts it in its stage */
    struct rndv_piece {
        MPI_Request request;
        const struct rendezvous *rndv;
        size_t start, size; /* among the rendezvous's bytes */
        char *buffer;       /* a bounce buffer or a slot of the stage; NULL if MPI has the bytes
                               themselves */
        uint64_t copied;    /* the checkpoint after its copy to or from a bounce buffer */
    } pieces[PIECES_IN_FLIGHT];
};

/* The rendezvous with one peer. The sends at one end match the receives at the other, in order. */
struct rndv_pair {
    int pid;
    enum { PAIR_NEW, PAIR_ON_DEVICE, PAIR_COPIED, PAIR_RING, PAIR_MESSAGES, PAIR_DONE } state;
    struct rndv_pair *next_listed; /* for these two, see device_copies.h */
    uint64_t list;
    struct pipeline sends;
    struct pipeline receives;
};

struct rndv_lists {
    struct buffer sends;
    struct buffer receives;
    struct buffer pairs;
};

/* A view of rndv_lists. Each list is by ascending pid. No two rendezvous share a byte that one of
 * them writes. */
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
    pipeline->next = pipeline->offset = 0;
    pipeline->started = pipeline->halfway = pipeline->finished = 0;
    pipeline->admitted = false;
}

/* The next rendezvous that uses this protocol and has bytes left, or NULL. */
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
