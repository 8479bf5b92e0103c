/* A sparse exchange: every process sends bytes to any others, which do not know who will write to
 * them. Plans use it while they are created. */
#ifndef RDMAI_CHANNEL_SPARSE_EXCHANGE_H
#define RDMAI_CHANNEL_SPARSE_EXCHANGE_H

#include "context/context.h"

/* The bytes to send; all zeros is none. Those for one pid arrive as one message, in the order in
 * which they were added. */
struct sparse_list {
    struct buffer items;
    struct buffer bytes;
    bool failed; /* some bytes could not be stored, which the exchange reports */
};

void rdmai_sparse_add(struct sparse_list *sparse, int pid, const void *bytes, size_t size);

/* Collective, as a step of creating a plan of this `kind` (above 0). Fails everywhere, with the
 * same cause, unless `own` is success everywhere. Otherwise `*in` has a message from each pid that
 * wrote to the caller, by ascending pid. They may be unaligned, and last until the context's next
 * collective step.
 *
 * Frees `sparse`, which may be NULL. `*more`, unless NULL, becomes true if it is true anywhere. */
rdma_status_t rdmai_sparse_exchange(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                    struct sparse_list *sparse, bool *more,
                                    const struct eager_list **in);

/* Frees the messages of the last exchange, which a program without fences would keep for good. */
void rdmai_sparse_forget(rdma_t *ctx);

#endif
