/* The memory of rdma_scratch. Its blocks never move, and all end together with the queue. */
#ifndef RDMAI_QUEUE_SCRATCH_H
#define RDMAI_QUEUE_SCRATCH_H

#include "util/buffer.h"

/* All zeros is empty. */
struct scratch {
    struct buffer chunk; /* blocks are cut from this */
    struct buffer full;  /* of earlier chunks that are still in use */
};

/* A block that is aligned as malloc's are, or NULL if memory is short. */
char *rdmai_scratch_take(struct scratch *scratch, size_t size);

/* Ends all blocks, and keeps the latest chunk for the next ones. */
void rdmai_scratch_clear(struct scratch *scratch);

#endif
