/* Takes many small pieces between the device and the host in one launch, through pinned memory. */
#ifndef RDMAI_SHUTTLE_H
#define RDMAI_SHUTTLE_H

#include "core/batch.h"
#include "transport/staging.h"

/* Device bytes for a place in a buffer, which may still move. */
struct fetch {
    const char *source;
    size_t size;
    const struct buffer *into;
    size_t offset;
};

/* Fills reserved room in `list` with a fetch for each block. `packed` points into `into`. */
void rdmai_list_fetches(struct buffer *list, const struct pattern *pattern, const char *first,
                        const struct buffer *into, const char *packed);

struct shuttle;

rdma_status_t rdmai_shuttle_open(struct shuttle **shuttle, struct staging *staging,
                                 struct job *job);
void rdmai_shuttle_close(struct shuttle *shuttle);

/* Reads a list of fetches, and waits for them. */
rdma_status_t rdmai_shuttle_fetch(struct shuttle *shuttle, const struct buffer *list);

/* Writes and accumulates take effect in the order of the calls, by the time that `finish` returns.
 * Their bytes stay unchanged until then. `finish` gives the first failure. */
void rdmai_shuttle_write(struct shuttle *shuttle, const struct pattern *pattern, char *first,
                         const char *packed, struct arithmetic how);

/* A write that is a copy of its own, between any two kinds of memory. */
void rdmai_shuttle_copy(struct shuttle *shuttle, char *dst, const char *src, size_t size);
rdma_status_t rdmai_shuttle_finish(struct shuttle *shuttle);

#endif
