/* Memory that the whole node maps, carved from a few shared segments that grow geometrically.
 * MPICH allows some 2,000 windows, so an allocation cannot have one of its own. */
#ifndef RDMAI_ARENA_H
#define RDMAI_ARENA_H

#include "transport/segment.h"

#define ARENAS_MAX 48

struct arena {
    struct segment segment;
    struct heap heap; /* over the caller's part */
};

struct arenas {
    struct node *node;
    bool enabled;
    int count;
    struct arena items[ARENAS_MAX];
};

/* Whether a new arena would let the caller carve `size` bytes that it cannot carve now. */
bool rdmai_arenas_lack(const struct arenas *arenas, size_t size);

/* Collective over the node. Adds an arena, if there is room, when anyone passes a size above 0. */
rdma_status_t rdmai_arenas_grow(struct arenas *arenas, size_t size);

/* A zeroed, line-aligned block of `size` bytes, a multiple of the line; or NULL. Local. */
char *rdmai_arenas_carve(struct arenas *arenas, size_t size);
void rdmai_arenas_release(struct arenas *arenas, char *block, size_t size);

/* The arena whose local part holds all these bytes, with their offset there; or -1. */
int rdmai_arenas_find(const struct arenas *arenas, const char *bytes, size_t size, size_t *offset);

/* Where the caller sees `size` bytes at `offset` in `rank`'s part of an arena; NULL if it has none.
 */
char *rdmai_arenas_map(const struct arenas *arenas, uint64_t arena, int rank, size_t offset,
                       size_t size);

rdma_status_t rdmai_arenas_close(struct arenas *arenas);

#endif
