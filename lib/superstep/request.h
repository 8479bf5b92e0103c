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
    const void *desired; /* of a compare-and-swap, whose `local` is the expected value */
    void *old;           /* of an atomic; may be NULL */
    int pid;
    const void *remote; /* unless by_slot */
    rdma_slot_t slot;
    size_t offset; /* or the tag of a message */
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

static ALWAYS_INLINE struct request captured(struct request request)
{
    request.captures = true;
    return request;
}

/* Turns the request's size, a count of numbers, into bytes. An accumulate that copies is a put. */
static ALWAYS_INLINE struct request with_numbers(struct request request, rdma_type_t type,
                                                 rdma_op_t op)
{
    request.size <<= type_shift(type);
    request.how = (struct arithmetic){type, op};
    if (request.operation == OPERATION_ACCUMULATE && op == RDMA_OP_COPY)
        request.operation = OPERATION_PUT;
    return request;
}

/* The members that need no lookup. */
static ALWAYS_INLINE struct transfer transfer_of_request(rdma_t *ctx, struct request request)
{
    return (struct transfer){.local.bytes = (char *)request.local,
                             .desired.bytes = (char *)request.desired,
                             .old.bytes = request.old ? request.old : ctx->queue.unwanted,
                             .offset = request.offset,
                             .size = request.size,
                             .pid = request.pid,
                             .operation = request.operation,
                             .captures = request.captures,
                             .how = request.how};
}

/* Checks the arguments of with_numbers. */
rdma_status_t rdmai_check_numbers(struct job *job, size_t count, rdma_type_t type, rdma_op_t op);

/* Fills in the transfer's region, which a global slot must name. */
rdma_status_t rdmai_find_region(rdma_t *ctx, rdma_slot_t slot, struct transfer *transfer);

/* Checks the pid and both sides, and fills in `transfer`. `local` and `remote` are the bytes that
 * the sides cover. A message of rdma_send has no remote side. */
rdma_status_t rdmai_check_request(rdma_t *ctx, const struct request *request,
                                  const struct reach *local, const struct reach *remote,
                                  struct transfer *transfer);

#endif
