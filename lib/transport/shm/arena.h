/* Memory that the whole node maps, carved from a few shared segments that grow geometrically.
 * Every process maps every part, so what is not carved is kept to a fraction of what is. */
#ifndef RDMAI_TRANSPORT_SHM_ARENA_H
#define RDMAI_TRANSPORT_SHM_ARENA_H

#include "transport/shm/segment.h"
#include "util/pool.h"

/* A word has a bit for each. */
#define ARENAS_MAX 63

struct arenas {
    struct node *node;
    bool enabled;
    struct pool pool; /* of the caller's parts; a number is vacant on all processes or on none */
    struct segment segments[ARENAS_MAX];
};

/* Whether a new arena would let the caller carve `size` bytes that it cannot carve now. */
bool rdmai_arenas_lack(const struct arenas *arenas, size_t size);

/* Collective over the node. When anyone passes a size above 0, it trims, and adds an arena if all
 * can map one. */
rdma_status_t rdmai_arenas_grow(struct arenas *arenas, size_t size);

/* Collective over the node. Unmaps the arenas in which nobody has a block. */
rdma_status_t rdmai_arenas_trim(struct arenas *arenas);

/* A line-aligned block of `claim` bytes, a multiple of the line; or NULL. Only the first `size` of
 * them are zeroed and backed by memory. Local. */
char *rdmai_arenas_claim(struct arenas *arenas, size_t size, size_t claim);
void rdmai_arenas_release(struct arenas *arenas, char *block, size_t claim);

/* Where the caller sees `size` bytes at `offset` in `rank`'s part of an arena; NULL if it has none.
 */
char *rdmai_arenas_map(const struct arenas *arenas, uint64_t arena, int rank, size_t offset,
                       size_t size);

void rdmai_arenas_close(struct arenas *arenas);

#endif
