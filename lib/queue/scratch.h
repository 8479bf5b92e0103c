/* The memory of rdma_scratch. Its blocks never move, and last until the queue is emptied. */
#ifndef RDMAI_QUEUE_SCRATCH_H
#define RDMAI_QUEUE_SCRATCH_H

#include "util/buffer.h"

/* All zeros is empty. */
struct scratch {
    struct buffer chunk; /* blocks are cut from this */
    struct buffer full;  /* a list of the earlier chunks, which are still in use */
};

/* The bytes of a chunk that a block takes. */
static inline size_t scratch_size(size_t size)
{
    return round_up(max_size(size, 1), _Alignof(max_align_t));
}

/* A block that is aligned as malloc's are, or NULL if memory is short. */
char *rdmai_scratch_take(struct scratch *scratch, size_t size);

/* Releases all blocks, and keeps the latest chunk for the next ones. */
void rdmai_scratch_clear(struct scratch *scratch);

#endif
