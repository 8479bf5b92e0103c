/* What the kinds of plan have in common. Each embeds a `struct rdma_halo` as its first member.
 *
 * exchange.c runs every kind, on the host and on a device, by calling the kind's hooks:
 *
 *     begin:  bind, [prepare, mirror, launch], pack, (the channel sends), overlap
 *     end:    (the channel waits), [mirror], unpack, [mirror, launch]
 *
 * Those in brackets run only if an array is on a device. plan/device.h says how. */
#ifndef RDMAI_PLAN_PLAN_H
#define RDMAI_PLAN_PLAN_H

#include "channel/channel.h"
#include "channel/sparse_exchange.h"
#include "diag/events.h"
#include "layout/reduce.h"

#include <rdma_halo.h>

/* For rdmai_sparse_exchange, so that processes in different constructors get an error. */
enum { PLAN_GRID = 1, PLAN_FACES, PLAN_LINE, PLAN_INDEX, PLAN_SHARED, PLAN_BOXES, PLAN_LISTS };

enum mirror_point { MIRROR_BEFORE_PACK, MIRROR_BEFORE_UNPACK, MIRROR_AFTER_UNPACK };

/* Any hook but `bind` may be NULL. `whole` says that the caller does nothing between begin and end,
 * so that cells may be copied within an array at any time. */
struct halo_kind {
    unsigned id;
    size_t size;        /* of the struct that embeds the plan */
    size_t header_size; /* how much of each message the host writes and reads, even on a device */
    bool lengths_vary;  /* its messages may be much shorter than their buffers */
    bool steps_if_refused;  /* an exchange whose arrays are refused still runs, without them */
    const char *array_noun; /* how error messages name one of its arrays */

    /* Checks the caller's arrays, and stores each in `arrays[i].host`. */
    rdma_status_t (*bind)(rdma_halo_t *halo, void *const *data);

    /* Fills the host's outboxes for other processes, from the arrays that have a `host`. */
    void (*pack)(rdma_halo_t *halo);

    /* Reads what the process needs from itself, while the rest travels. */
    void (*overlap)(rdma_halo_t *halo, bool whole);

    /* Checks the headers, and empties the host's inboxes. If it fails, nothing may be written. */
    rdma_status_t (*unpack)(rdma_halo_t *halo, bool whole);

    /* Takes the place of the steps above in a whole exchange with large endpoints
     * (channel/pipeline.h), unless it clears `*ran`. */
    rdma_status_t (*pipeline)(rdma_halo_t *halo, bool *ran);

    /* Under RDMA_CHECK: lists the host's cells that the exchange in flight will overwrite. */
    void (*snapshot_ghosts)(rdma_halo_t *halo);

    /* Sets `device.kernel` and `device.tables`, or else `device.mirrored`. It runs before the first
     * exchange on a device, and again if it has failed. */
    rdma_status_t (*prepare)(rdma_halo_t *halo);

    /* Queues the work that packs or unpacks the arrays that have a `device`. */
    rdma_status_t (*launch)(rdma_halo_t *halo, bool packing);

    /* In a mirrored plan: queues copies, between each array's `device` and its `host`, of the cells
     * that the host is about to read or has written. */
    rdma_status_t (*mirror)(rdma_halo_t *halo, enum mirror_point point);

    /* Makes the idle plan ready for `op`, which suits its types. `halo->op` is still the old one.
     * If it fails, it changes nothing. */
    rdma_status_t (*set_op)(rdma_halo_t *halo, rdma_op_t op);

    /* Collective. Gives `halo`, which has only its kind and its cells, the pattern of `model`, and
     * ends with rdmai_halo_open. The model may be in flight. */
    rdma_status_t (*like)(const rdma_halo_t *model, rdma_halo_t *halo, rdma_halo_t **result);

    /* Frees what the kind has added to the plan, which may be half built. */
    void (*release)(rdma_halo_t *halo);
};

/* One of the caller's arrays, in the exchange in flight. An exchange may read it, write it, or
 * both.
 */
struct halo_array {
    char *host;   /* what the host's code uses: the array, its mirror, or NULL if a kernel has it */
    char *device; /* the array if it is device memory, or else NULL */
    size_t size;  /* 0 if the plan does not use it */

    /* For plan/device*.c. */
    char *mirror;
    size_t mirror_size;
    uint64_t allocation;
    bool spans_chunks;
    bool held;  /* rdma_device_free refuses it */
    bool freed; /* with the vendor's call, since the exchange began */
};

/* All zeros until the plan meets device memory or a stream. */
struct halo_device {
    rdma_stream_t *callers_stream; /* from rdma_halo_set_stream */
    rdma_event_t *callers_event;   /* recorded there, after the plan's latest work or later */
    bool owns_buffers;             /* a face plan that was created with RDMA_HALO_DEVICE */
    bool involved;                 /* the exchange in flight has device memory */
    bool refused;                  /* the latest exchange could not locate its arrays */

    bool prepared;
    bool mirrored;
    const struct device_kernel *kernel;
    char *tables; /* the kind's, in device memory */
    size_t tables_room;
    char *outgrown; /* earlier tables, as freeing them in an exchange would wait for the device */
};

struct rdma_halo {
    struct channel channel;
    rdma_t *ctx;
    const struct halo_kind *kind;
    struct halo_array *arrays;
    size_t narrays, arrays_room;

    rdma_op_t op;
    unsigned types; /* a bit for each rdma_type_t in its cells; with none, it takes no operation */

    /* Set by rdmai_halo_new_typed and rdma_halo_create_like. */
    rdma_type_t type;
    size_t cell_size, nfields;

    struct halo_device device;
    struct snapshots ghosts; /* under RDMA_CHECK, between begin and end */
};

/* A constructor is rdmai_halo_new, any steps of its own, and rdmai_halo_open; all are collective.
 *
 * rdmai_halo_new gives a zeroed plan if `own` is success everywhere and `result` is not NULL. */
rdma_status_t rdmai_halo_new(rdma_t *ctx, const struct halo_kind *kind, rdma_status_t own,
                             rdma_halo_t **result, rdma_halo_t **halo);

/* The same for one field whose cells are `width` numbers of `type`. It checks that those are valid
 * and the same everywhere, in no further round. `own` must not rely on them. */
rdma_status_t rdmai_halo_new_typed(rdma_t *ctx, const struct halo_kind *kind, rdma_status_t own,
                                   rdma_type_t type, size_t width, rdma_halo_t **result,
                                   rdma_halo_t **halo);

/* Local. The first of those checks, for a caller whose own checks need the size of a cell. */
rdma_status_t rdmai_halo_check_cell(struct job *job, rdma_type_t type, size_t width);

/* Local. Sets the number of arrays, whose sizes the kind then fills in. A failure leaves none. */
rdma_status_t rdmai_halo_set_arrays(rdma_halo_t *halo, size_t count);

/* `agreed` is the status of the collective steps so far, and `own` of the local work after them.
 * Sets `*result`, or frees the plan. */
rdma_status_t rdmai_halo_open(rdma_halo_t *halo, rdma_status_t agreed, rdma_status_t own,
                              rdma_halo_t **result);

/* A whole exchange, for a kind that has bound its arrays and located them by itself. */
rdma_status_t rdmai_halo_run(rdma_halo_t *halo);

/* The first half of one, which rdma_halo_end completes. */
rdma_status_t rdmai_halo_start(rdma_halo_t *halo);

/* Why a plan that is NULL, or whose context has failed, refuses a call. */
rdma_status_t rdmai_halo_refuse(rdma_halo_t *halo, const char *call) COLD;

/* RDMA_ERR_BUSY if an exchange is in flight. */
rdma_status_t rdmai_halo_check_idle(rdma_halo_t *halo);
rdma_status_t rdmai_halo_check_in_flight(rdma_halo_t *halo);

/* In a plan that takes an operation, every message starts with its sender's, in a size that keeps
 * the cells aligned. */
typedef uint64_t op_header_t;

static inline void write_op_header(const rdma_halo_t *halo, char *outbox)
{
    const op_header_t header = halo->op;
    memcpy(outbox, &header, sizeof header);
}

rdma_status_t rdmai_halo_op_mismatch(rdma_halo_t *halo, int pid, op_header_t theirs) COLD;

/* RDMA_ERR_MISMATCH unless `pid`, whose message this is, has chosen the plan's operation. */
static inline rdma_status_t check_op_header(rdma_halo_t *halo, int pid, const char *inbox)
{
    op_header_t header;
    memcpy(&header, inbox, sizeof header);
    return LIKELY(header == halo->op) ? RDMA_SUCCESS : rdmai_halo_op_mismatch(halo, pid, header);
}

/* Checks the inbox of every endpoint. */
static inline rdma_status_t check_op_headers(rdma_halo_t *halo)
{
    const struct channel *channel = &halo->channel;
    for (size_t i = 0; i < channel->endpoints.count; i++)
        TRY(check_op_header(halo, channel->endpoints.items[i].pid, channel_inbox(channel, i)));
    return RDMA_SUCCESS;
}

/* The body of a public call on a plan, which is allowed inside a split fence. */
#define HALO_CALL(halo, work)                                                                      \
    (LIKELY(halo) ? ANYTIME_CALL((halo)->ctx, work) : rdmai_halo_refuse(halo, __func__))

#define HALO_FAIL(halo, status, ...) FAIL(&(halo)->ctx->job, status, __VA_ARGS__)

/* For the constructors that know no flag yet. */
static inline rdma_status_t check_no_flags(struct job *job, unsigned flags)
{
    return flags ? FAIL(job, RDMA_ERR_ARGUMENT, "flags is %#x, but must be 0", flags)
                 : RDMA_SUCCESS;
}

static inline bool all_zero(const void *bytes, size_t size)
{
    const char *first = bytes;
    return first[0] == 0 && memcmp(first, first + 1, size - 1) == 0;
}

#endif
