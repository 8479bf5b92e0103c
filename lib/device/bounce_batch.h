/* Takes many small pieces between the device and the host in one launch, through pinned memory. */
#ifndef RDMAI_DEVICE_BOUNCE_BATCH_H
#define RDMAI_DEVICE_BOUNCE_BATCH_H

#include "device/bounce.h"
#include "layout/layout.h"
#include "layout/reduce.h"
#include "util/buffer.h"

/* Device bytes for a place in a buffer, which may still move. */
struct fetch {
    const char *source;
    size_t size;
    const struct buffer *into;
    size_t offset;
};

/* Fills reserved room in `list` with a fetch for each block. `packed` points into `into`. */
void rdmai_list_fetches(struct buffer *list, const struct layout *layout, const char *first,
                        const struct buffer *into, const char *packed);

struct bounce_batch;

rdma_status_t rdmai_bounce_batch_open(struct bounce_batch **bounce_batch,
                                      struct bounce_pool *bounce_pool, struct job *job);
void rdmai_bounce_batch_close(struct bounce_batch *bounce_batch);

/* Reads a list of fetches, and waits for them. */
rdma_status_t rdmai_bounce_batch_fetch(struct bounce_batch *bounce_batch,
                                       const struct buffer *list);

/* Writes and accumulates take effect in the order of the calls, by the time that `finish` returns.
 * Their bytes stay unchanged until then. `finish` gives the first failure. */
void rdmai_bounce_batch_write(struct bounce_batch *bounce_batch, const struct layout *layout,
                              char *first, const char *packed, struct arithmetic how);

/* A write that is a copy of its own, between any two kinds of memory. */
void rdmai_bounce_batch_copy(struct bounce_batch *bounce_batch, char *dst, const char *src,
                             size_t size);
rdma_status_t rdmai_bounce_batch_finish(struct bounce_batch *bounce_batch);

#endif
