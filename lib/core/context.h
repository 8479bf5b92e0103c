/* A context, and how a public call enters and leaves it. */
#ifndef RDMAI_CONTEXT_H
#define RDMAI_CONTEXT_H

#include "base/report.h"
#include "base/wait.h"
#include "core/devices.h"
#include "core/inbox.h"
#include "core/peers.h"
#include "core/plan.h"
#include "core/residence.h"
#include "diag/hooks.h"

struct rdma_context {
    /* The number of processes while transfers are allowed, else 0: one comparison checks both. */
    unsigned open_pids;
    bool fence_open;
    struct diag *diag;
    struct wait fence_tests;
    rdma_status_t failure; /* the final error, once there is one */
    struct residence residence;
    struct slots slots;
    struct queue queue;
    struct plan plan;
    struct inbox inbox;
    struct peers peers;
    struct devices devices;
    struct delivery delivery;
    struct buffer channels; /* of pointers, by tag; NULL where a tag is free */
    uint64_t channels_opened;
    struct network net;
    struct job job;

    rdma_error_handler_t handler;
    void *handler_data;
    char message[MESSAGE_MAX];

    int finalize_key;             /* of our attribute on MPI_COMM_SELF */
    struct rdma_context *orphans; /* the next context given up after a final error */
};

/* Turns the recorded cause into a message and hands it to the handler. Returns `status`. */
rdma_status_t rdmai_report(rdma_t *ctx, const char *call, rdma_status_t status) COLD;

/* Why a context that is NULL, has failed or is inside a fence refuses a call. */
rdma_status_t rdmai_refuse(rdma_t *ctx, const char *call) COLD;

static inline bool is_idle(const rdma_t *ctx)
{
    return LIKELY(ctx && ctx->open_pids > 0);
}

static inline rdma_status_t leave(rdma_t *ctx, const char *call, rdma_status_t status)
{
    return LIKELY(status == RDMA_SUCCESS) ? status : rdmai_report(ctx, call, status);
}

/* The body of a public call that needs an idle context. */
#define PUBLIC_CALL(ctx, work)                                                                     \
    (is_idle(ctx) ? leave(ctx, __func__, work) : rdmai_refuse(ctx, __func__))

/* For a call in which no data moves: there a device's failure is a refusal like any other. */
static inline rdma_status_t leave_resting(rdma_t *ctx, const char *call, rdma_status_t status)
{
    return UNLIKELY(status == RDMA_ERR_DEVICE)
               ? rdma_report_error(ctx, status, call, ctx->job.cause)
               : leave(ctx, call, status);
}

#define RESTING_CALL(ctx, work)                                                                    \
    (is_idle(ctx) ? leave_resting(ctx, __func__, work) : rdmai_refuse(ctx, __func__))

/* A few instructions while no device pointer can exist. */
static inline bool devices_possible(rdma_t *ctx)
{
    return UNLIKELY(has_stirred(ctx->residence.watch.link)) && rdmai_devices_possible(ctx);
}

static inline bool has_devices(const rdma_t *ctx)
{
    return UNLIKELY(ctx->devices.shuttle != NULL);
}

/* Work on the caller's stream may use host memory too, so a fence touches none before it. */
static inline rdma_status_t follow_stream(rdma_t *ctx)
{
    return UNLIKELY(ctx->net.staging.callers) ? rdmai_staging_order(&ctx->net.staging, &ctx->job)
                                              : RDMA_SUCCESS;
}

#endif
