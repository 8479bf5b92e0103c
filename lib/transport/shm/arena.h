/* An arena is a shared segment from which each process of the node allocates blocks, in its own
 * part. Arenas grow geometrically. Every process maps every part, so the unused room is kept to a
 * fraction of the room in use. */
#ifndef RDMAI_TRANSPORT_SHM_ARENA_H
#define RDMAI_TRANSPORT_SHM_ARENA_H

#include "transport/shm/segment.h"
#include "util/pool.h"

/* An int64_t has a bit for each arena. */
#define ARENAS_MAX 63

struct arenas {
    struct node *node;
    bool enabled;
    struct pool pool; /* of the caller's parts; a number is vacant on all processes or on none */
    struct segment segments[ARENAS_MAX];
    struct buffer leases; /* of pointers to those whose room is not back in the pool */
};

/* Whether the caller has no room for `size` bytes, and a new arena would give it that. */
bool rdmai_arenas_lack(struct arenas *arenas, size_t size);

/* Collective over the node. If any process passes a size above 0, this trims, and then adds an
 * arena if all can map one. */
rdma_status_t rdmai_arenas_grow(struct arenas *arenas, size_t size);

/* Collective over the node. Unmaps the arenas in which nobody has a block. */
rdma_status_t rdmai_arenas_trim(struct arenas *arenas);

/* Local. Gives a block of `claim` bytes, or NULL. Both its address and `claim` are multiples of a
 * cache line. Only the first `size` bytes are zeroed and backed by memory. */
char *rdmai_arenas_claim(struct arenas *arenas, size_t size, size_t claim);
void rdmai_arenas_release(struct arenas *arenas, char *block, size_t claim);

/* Local. Gives a block that has no memory yet, but only if the caller's share of /dev/shm would
 * have room for all its blocks. Any process can then back and zero parts of it. */
char *rdmai_arenas_claim_sparse(struct arenas *arenas, size_t claim);
bool rdmai_arenas_back(const struct arenas *arenas, char *bytes, size_t size);

/* A lease is a block that shares no page with another. So it can outlive the arenas, and any thread
 * can end it without touching them. They take its room back when they next look for some. */
struct lease;

/* The room that a lease of this size and footprint takes, or 0 if it is better not to make one. */
size_t rdmai_lease_claim(size_t size, size_t footprint);

/* Local. Gives a lease, and in `*block` what rdmai_arenas_claim would give; or NULL. */
struct lease *rdmai_arenas_lease(struct arenas *arenas, size_t size, size_t footprint,
                                 char **block);

/* Takes no lock and makes no MPI call. */
void rdmai_lease_end(struct lease *lease);

/* The caller's address of `size` bytes at `offset` in `rank`'s part, or NULL if there are none. */
char *rdmai_arenas_map(const struct arenas *arenas, uint64_t arena, int rank, size_t offset,
                       size_t size);

/* Local. Only the pages of leases stay. */
void rdmai_arenas_close(struct arenas *arenas);

#endif
