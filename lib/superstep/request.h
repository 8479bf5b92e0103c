/* A transfer as the caller asks for it, and the checks that all kinds share. */
#ifndef RDMAI_SUPERSTEP_REQUEST_H
#define RDMAI_SUPERSTEP_REQUEST_H

#include "context/context.h"

struct request {
    const char *call;
    enum operation operation;
    bool captures;
    bool by_slot;
    const void *local;
    int pid;
    const void *remote; /* unless by_slot */
    rdma_slot_t slot;
    size_t offset;
    size_t size;
    struct arithmetic how;
};

/* For public calls whose parameters have the usual names. */
#define BY_ADDRESS(what, local_side, remote_side, bytes)                                           \
    ((struct request){.call = __func__,                                                            \
                      .operation = (what),                                                         \
                      .local = (local_side),                                                       \
                      .pid = pid,                                                                  \
                      .remote = (remote_side),                                                     \
                      .size = (bytes)})
#define BY_SLOT(what, local_side, bytes)                                                           \
    ((struct request){.call = __func__,                                                            \
                      .operation = (what),                                                         \
                      .by_slot = true,                                                             \
                      .local = (local_side),                                                       \
                      .pid = pid,                                                                  \
                      .slot = slot,                                                                \
                      .offset = offset,                                                            \
                      .size = (bytes)})

/* The members that need no lookup. */
static ALWAYS_INLINE struct transfer transfer_of_request(struct request request)
{
    return (struct transfer){.local = (char *)request.local,
                             .size = request.size,
                             .pid = request.pid,
                             .operation = request.operation,
                             .captures = request.captures,
                             .how = request.how};
}

/* Checks the pid and both sides, and fills in `transfer`. `local` and `remote` are the bytes that
 * the sides cover. A message of rdma_send has no remote side. */
rdma_status_t rdmai_check_request(rdma_t *ctx, const struct request *request,
                                  const struct reach *local, const struct reach *remote,
                                  struct transfer *transfer);

#endif
