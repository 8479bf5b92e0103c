/* Moves a fence's small transfers to and from the device, many of them with one launch.
 *
 * Those with a side on the host pass through the context's bounce buffers. A fence makes these
 * calls only while it has no rendezvous in flight. */
#ifndef RDMAI_DEVICE_SMALL_TRANSFERS_H
#define RDMAI_DEVICE_SMALL_TRANSFERS_H

#include "device/bounce.h"
#include "device/caller.h"
#include "layout/layout.h"
#include "layout/reduce.h"
#include "util/buffer.h"

/* They use this much at the start of the bounce buffers. */
#define SMALL_BOUNCE_SIZE (4 * MIB)

/* A kernel copies fastest between addresses that are alike modulo this. */
#define WIDE_WORD ((size_t)16)

/* Device bytes to be read into a buffer. It has an offset, as the buffer may still be reallocated.
 * Without a buffer, the offset is an address on the device. */
struct fetch {
    const char *source;
    size_t size;
    const struct buffer *into;
    size_t offset;
};

/* Fills reserved room in `list` with a fetch for each block. `packed` points into `into`, or to the
 * device if that is NULL. */
void rdmai_list_fetches(struct buffer *list, const struct layout *layout, const char *first,
                        const struct buffer *into, const char *packed);

struct small_transfers;

/* The result is freed with free(). */
rdma_status_t rdmai_small_open(struct job *job, struct bounce_pool *pool,
                               struct caller_work *caller, struct small_transfers **small);

/* Reads a list of fetches, and waits for them. */
rdma_status_t rdmai_small_fetch(struct small_transfers *small, const struct buffer *list);

/* Writes and accumulates take effect in the order of the calls. Blocks of up to 8 bytes are
 * copied, and longer ones stay unchanged until `finish`. */
void rdmai_small_write(struct small_transfers *small, const struct layout *layout, char *first,
                       const char *packed, struct arithmetic how);

/* Puts in that order a write whose `packed` bytes are on a device. `room` is as many bytes of the
 * bounce buffers, which they pass through only if an accumulate or an atomic overlaps them. */
void rdmai_small_forward(struct small_transfers *small, const struct layout *layout, char *first,
                         const char *packed, char *room);

/* Puts an atomic in that order. `old` gets the bytes that it finds. If it `compares`, it has two
 * operands, and writes the second if it finds the first. */
void rdmai_small_atomic(struct small_transfers *small, char *device, const char *operands,
                        size_t size, struct arithmetic how, bool compares, char *old);

/* Puts one copy of the driver's in that order, of any size and between any two kinds of memory. */
void rdmai_small_copy(struct small_transfers *small, char *dst, const char *src, size_t size);

/* The same where both sides are on a device. */
void rdmai_small_copy_on_device(struct small_transfers *small, char *dst, const char *src,
                                size_t size);

/* Waits for all these, and gives the first failure. With `may_hand_over`, the caller's stream
 * waits in place of the host if what is left uses only device memory. */
rdma_status_t rdmai_small_finish(struct small_transfers *small, bool may_hand_over);

#endif
