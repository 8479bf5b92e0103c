/* What the kinds of plan have in common. Each embeds a `struct rdma_halo` as its first member. */
#ifndef RDMAI_PLAN_PLAN_H
#define RDMAI_PLAN_PLAN_H

#include "channel/channel.h"
#include "diag/ghosts.h"

#include <rdma_halo.h>

/* For rdmai_mail_exchange, so that processes in different constructors get an error. */
enum { PLAN_GRID = 1, PLAN_FACES, PLAN_LINE, PLAN_INDEX, PLAN_SHARED };

/* Any operation may be NULL. `whole` says that the caller does nothing between begin and end. */
struct halo_kind {
    unsigned id;
    size_t size; /* of the struct that embeds the plan */

    /* Checks the caller's arrays and remembers them. Nothing has been sent if it fails. */
    rdma_status_t (*bind)(rdma_halo_t *halo, void *const *data);

    /* Fills the outboxes of the links to other processes, before they are sent. */
    void (*pack)(rdma_halo_t *halo);

    /* Reads what the process needs from itself, while the rest travels. */
    void (*overlap)(rdma_halo_t *halo, bool whole);

    /* Empties the inboxes. */
    rdma_status_t (*unpack)(rdma_halo_t *halo, bool whole);

    /* Frees what the kind has added to the plan, which may be half built. */
    void (*release)(rdma_halo_t *halo);

    const struct device_kind *on_device; /* see device.h */
};

struct rdma_halo {
    struct channel channel;
    rdma_t *ctx;
    const struct halo_kind *kind;
    struct halo_device *device; /* NULL until the plan meets device memory or a stream */
    struct snapshots ghosts;    /* under RDMA_CHECK, between begin and end */
};

/* A constructor is rdmai_halo_new, any steps of its own, and rdmai_halo_open; all are collective.
 *
 * rdmai_halo_new gives a zeroed plan if `own` is success everywhere and `result` is not NULL. */
rdma_status_t rdmai_halo_new(rdma_t *ctx, const struct halo_kind *kind, rdma_status_t own,
                             rdma_halo_t **result, rdma_halo_t **halo);

/* `agreed` is the status of the collective steps so far, and `own` of the local work after them.
 * Sets `*result`, or frees the plan. */
rdma_status_t rdmai_halo_open(rdma_halo_t *halo, rdma_status_t agreed, rdma_status_t own,
                              rdma_halo_t **result);

rdma_status_t rdmai_halo_refuse(rdma_halo_t *halo, const char *call) COLD;

void rdmai_halo_watch_ghosts(rdma_halo_t *halo);

/* RDMA_ERR_BUSY if an exchange is in flight. */
rdma_status_t rdmai_halo_check_idle(rdma_halo_t *halo);
rdma_status_t rdmai_halo_check_in_flight(rdma_halo_t *halo);

/* The body of a public call on a plan, which is allowed inside a split fence. */
#define HALO_CALL(halo, work)                                                                      \
    (LIKELY(halo) ? ANYTIME_CALL((halo)->ctx, work) : rdmai_halo_refuse(halo, __func__))

/* For the constructors that know no flag yet. */
static inline rdma_status_t check_no_flags(struct job *job, unsigned flags)
{
    return flags ? FAIL(job, RDMA_ERR_ARGUMENT, "flags is %#x, but must be 0", flags)
                 : RDMA_SUCCESS;
}

#define HALO_FAIL(halo, status, ...) FAIL(&(halo)->ctx->job, status, __VA_ARGS__)

static inline bool all_zero(const void *bytes, size_t size)
{
    const char *first = bytes;
    return first[0] == 0 && memcmp(first, first + 1, size - 1) == 0;
}

#endif
