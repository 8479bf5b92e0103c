/* Moves a fence's small transfers between the device and the host, many of them with one launch.
 *
 * They pass through the context's bounce buffers, all taken as one. A fence makes these calls only
 * while it has no rendezvous in flight, and each launch is complete when its call returns. */
#ifndef RDMAI_DEVICE_SMALL_TRANSFERS_H
#define RDMAI_DEVICE_SMALL_TRANSFERS_H

#include "device/bounce.h"
#include "device/caller.h"
#include "layout/layout.h"
#include "layout/reduce.h"
#include "util/buffer.h"

/* Device bytes to be read into a buffer. It has an offset, as the buffer may still be reallocated.
 */
struct fetch {
    const char *source;
    size_t size;
    const struct buffer *into;
    size_t offset;
};

/* Fills reserved room in `list` with a fetch for each block. `packed` points into `into`. */
void rdmai_list_fetches(struct buffer *list, const struct layout *layout, const char *first,
                        const struct buffer *into, const char *packed);

struct small_transfers;

/* The result is freed with free(). */
rdma_status_t rdmai_small_open(struct job *job, struct bounce_pool *pool,
                               struct caller_work *caller, struct small_transfers **small);

/* Reads a list of fetches, and waits for them. */
rdma_status_t rdmai_small_fetch(struct small_transfers *small, const struct buffer *list);

/* Writes and accumulates take effect in the order of the calls, by the time that `finish` returns.
 * Blocks of up to 8 bytes are copied, and longer ones stay unchanged until then. `finish` gives the
 * first failure. */
void rdmai_small_write(struct small_transfers *small, const struct layout *layout, char *first,
                       const char *packed, struct arithmetic how);

/* Puts an atomic in that order. `old` gets the bytes that it finds. If it `compares`, it has two
 * operands, and writes the second if it finds the first. */
void rdmai_small_atomic(struct small_transfers *small, char *device, const char *operands,
                        size_t size, struct arithmetic how, bool compares, char *old);

/* Puts one copy of the driver's in that order, of any size and between any two kinds of memory. */
void rdmai_small_copy(struct small_transfers *small, char *dst, const char *src, size_t size);
rdma_status_t rdmai_small_finish(struct small_transfers *small);

#endif
