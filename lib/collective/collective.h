/* The collectives that are queued, and the steps that a fence takes for them.
 *
 * Small ones ride in the payload of the fence's first round. Any other is large, and runs in hops
 * (algorithms.h) once the rendezvous are over. In a fence with a schedule it writes, like a
 * rendezvous, straight to its destination if that overlaps nothing else, and else to the conflict
 * buffer. In any other fence it writes to a buffer of its own. All remaining results are written in
 * call order, at the end of the fence. */
#ifndef RDMAI_COLLECTIVE_COLLECTIVE_H
#define RDMAI_COLLECTIVE_COLLECTIVE_H

#include "collective/algorithms.h"
#include "collective/mismatch.h"
#include "context/context.h"

/* All processes give a collective the same route. */
enum route {
    ROUTE_FOLDED,   /* the round folds it */
    ROUTE_GATHERED, /* the round brings each process the operands of all */
    ROUTE_HOPS,
    ROUTE_EMPTY, /* its count is 0 */
};

#define NOT_COPIED SIZE_MAX

struct collective {
    size_t results_before; /* `queue.results.used` at its call, or 0 once a peer fence has passed */
    struct shape shape;
    enum route route;
    bool src_on_device;
    bool dst_on_device;
    bool dropped;    /* its memory has been released */
    const char *src; /* NULL unless the caller must leave it alone */
    char *dst;
    size_t at;           /* where its operand is in `operands[route]`, or NOT_COPIED */
    uint64_t allocation; /* of a device destination, once a peer fence has passed */
    char *result;        /* where the hops leave it */
};

struct collectives {
    struct buffer queued; /* in call order */
    uint64_t signature;   /* a checksum of their shapes */
    size_t nlarge;
    bool unusual; /* one has device memory, or has been dropped */
    struct buffer operands[ROUTE_EMPTY];
    struct buffer table;   /* the gathered operands */
    struct buffer fetches; /* the device sources */

    /* Of `struct rendezvous`, for the schedule's search for conflicts. `writes` has the destination
     * of each large collective, and `reads` all else that no rendezvous may write early. */
    struct buffer reads;
    struct buffer writes;

    /* The large collective that is running. */
    size_t running;
    size_t placed; /* the items of `writes`, or the staged bytes, that earlier ones have taken */
    struct algorithm algorithm;
    size_t hops; /* how many it has started */
    struct hop hop;
    bool unpinned;
    struct buffer work;

    struct comparison comparison;
};

static inline size_t count_collectives(const rdma_t *ctx)
{
    return BUFFER_COUNT(&ctx->collectives->queued, struct collective);
}

static inline bool has_collectives(const rdma_t *ctx)
{
    return UNLIKELY(ctx->collectives->queued.used > 0);
}

static inline struct collective *collective_at(const rdma_t *ctx, size_t index)
{
    return &BUFFER_ITEMS(&ctx->collectives->queued, struct collective)[index];
}

/* Where the library keeps its copy of a source. */
static inline char *operand_at(const rdma_t *ctx, const struct collective *collective)
{
    return ctx->collectives->operands[collective->route].bytes + collective->at;
}

/* Whether a queued collective has its result, or a source that is not captured, in these bytes. */
bool rdmai_collectives_use(const rdma_t *ctx, uintptr_t start, uintptr_t end);

/* These bytes are being released. Fences fail until any collective that uses them is discarded. */
void rdmai_collectives_drop(rdma_t *ctx, uintptr_t start, uintptr_t end);

/* ---- The steps of a fence, in order ---- */

/* Before a peer fence sends anything. A failure refuses that fence, which takes no other step. */
rdma_status_t rdmai_collectives_capture(rdma_t *ctx);

rdma_status_t rdmai_collectives_post(rdma_t *ctx, struct round *batches);

/* Adds the collectives to a global fence's first round. `own` is the caller's status so far, and
 * the result is its status for the round. */
static inline rdma_status_t collectives_post(rdma_t *ctx, struct round *batches, rdma_status_t own)
{
    return has_collectives(ctx) && !own ? rdmai_collectives_post(ctx, batches) : own;
}

/* The first phase has failed with `status`. True if that is because the collectives differ. The
 * fence must then go on to rdmai_collectives_run, which fails with a cause that says how. */
bool rdmai_collectives_differ(rdma_t *ctx, const struct round *batches, rdma_status_t status) COLD;

/* In the schedule, before the search for conflicts. A failure refuses the fence. */
rdma_status_t rdmai_collectives_schedule(rdma_t *ctx);

static inline bool has_collectives_to_run(const rdma_t *ctx)
{
    return ctx->collectives->nlarge > 0 || ctx->collectives->comparison.step != COMPARE_NOTHING;
}

/* After the rendezvous. If `progress` is not NULL, goes only as far as it can without waiting. */
rdma_status_t rdmai_collectives_run(rdma_t *ctx, bool *progress, bool *done);

/* Writes one result. All batches have been applied. */
void rdmai_collective_complete(rdma_t *ctx, size_t index);

/* Empties the queue once the device has its results. Gives `status`, or else an error if a result
 * was left out because its memory was released inside the fence. */
rdma_status_t rdmai_collectives_end(rdma_t *ctx, rdma_status_t status);

void rdmai_collectives_clear(rdma_t *ctx);
void rdmai_collectives_trim(rdma_t *ctx);
void rdmai_collectives_close(rdma_t *ctx);

#endif
