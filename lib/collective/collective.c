#include "collective/collective.h"

#include "collective/fold.h"
#include "transport/descriptors.h"

/* ---- Reading the sources ---- */

static rdma_status_t check_memory(rdma_t *ctx)
{
    BUFFER_EACH (&ctx->collectives->queued, struct collective, it) {
        if (it->dropped)
            return FAIL(&ctx->job, RDMA_ERR_BUSY,
                        "a queued %s uses the bytes of a region that has been released; discard "
                        "the queue, and in future fence first",
                        call_of(&it->shape));
        if (it->allocation &&
            !rdmai_device_is_live(it->dst, result_size(&it->shape, ctx->job.nprocs),
                                  it->allocation))
            return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                        "the device memory at %p was freed while an %s into it was queued; discard "
                        "the queue, and in future fence first",
                        (void *)it->dst, call_of(&it->shape));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t fetch_sources(rdma_t *ctx)
{
    struct collectives *all = ctx->collectives;
    TRY(check_memory(ctx));
    buffer_clear(&all->fetches);
    if (!buffer_reserve(&all->fetches, count_collectives(ctx) * sizeof(struct fetch)))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to list the sources of collectives");
    BUFFER_EACH (&all->queued, struct collective, it) {
        if (it->src && it->src_on_device)
            *BUFFER_PUSH(&all->fetches, struct fetch) = (struct fetch){
                it->src, operand_size(&it->shape), &all->operands[it->route], it->at};
    }
    return all->fetches.used > 0 ? rdmai_small_fetch(ctx->devices.small, &all->fetches)
                                 : RDMA_SUCCESS;
}

/* The first step of either kind of fence. A refused fence may have left its lists behind. */
static ALWAYS_INLINE rdma_status_t start(rdma_t *ctx)
{
    struct collectives *all = ctx->collectives;
    all->reads.used = all->writes.used = 0;
    TRY(DIAG_STATUS(ctx, rdmai_diag_reading_sources(ctx->diag)));
    return UNLIKELY(all->unusual) ? fetch_sources(ctx) : RDMA_SUCCESS;
}

static bool is_read_in_place(const struct collective *it)
{
    return it->src && it->at == NOT_COPIED;
}

rdma_status_t rdmai_collectives_capture(rdma_t *ctx)
{
    struct collectives *all = ctx->collectives;
    struct buffer *copies = &all->operands[ROUTE_HOPS];
    size_t total = 0;
    TRY(start(ctx));
    BUFFER_EACH (&all->queued, struct collective, it)
        total =
            min_size(total + (is_read_in_place(it) ? operand_size(&it->shape) : 0), PTRDIFF_MAX);
    if (!buffer_reserve(copies, total))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY,
                    "no memory to keep %zu bytes of collectives until a global fence", total);
    if (total > 0)
        TRY(follow_stream(ctx));
    BUFFER_EACH (&all->queued, struct collective, it) {
        struct device_allocation allocation;
        if (is_read_in_place(it)) {
            it->at = copies->used;
            memcpy(buffer_take(copies, operand_size(&it->shape)), it->src,
                   operand_size(&it->shape));
        }
        if (it->dst_on_device && !it->allocation && rdmai_device_classify(it->dst, &allocation))
            it->allocation = allocation.id;
        it->src = NULL;
        it->results_before = 0;
    }
    return RDMA_SUCCESS;
}

/* ---- Room for the large ones ---- */

/* Exact sums are merged where they were packed, and rounded at the end of the fence. */
static bool hops_to_destination(const struct collective *it)
{
    return it->route == ROUTE_HOPS && it->shape.kind != COLLECTIVE_EXACT;
}

static size_t staged_size(const rdma_t *ctx, const struct collective *it)
{
    return hops_to_destination(it) ? round_up(result_size(&it->shape, ctx->job.nprocs), CACHE_LINE)
                                   : 0;
}

/* Whether the result of an atomic may have to be written to these bytes first. They are not sought
 * in a list that is longer than they are, so many collectives after many atomics take linear time.
 */
static bool follows_atomics(const rdma_t *ctx, const struct collective *it, size_t size)
{
    const struct buffer earlier = {.bytes = ctx->queue.results.bytes, .used = it->results_before};
    const char *details = ctx->queue.result_details.bytes;
    if (earlier.used > size)
        return true;
    BUFFER_EACH (&earlier, struct queued_reply, old) {
        struct layout layout;
        load_destination(old, &details, &layout);
        if (overlaps(old->dst, layout.block, (uintptr_t)it->dst, (uintptr_t)it->dst + size))
            return true;
    }
    return false;
}

/* A source that lies in its own place in the destination is no conflict. */
static bool list_sides(rdma_t *ctx, const struct collective *it)
{
    struct collectives *all = ctx->collectives;
    const size_t size = operand_size(&it->shape);
    const size_t place = it->shape.kind == COLLECTIVE_ALLGATHER ? (size_t)ctx->job.pid * size : 0;
    struct rendezvous dst = {.bytes = it->dst, .size = result_size(&it->shape, ctx->job.nprocs)};
    if (!hops_to_destination(it))
        return add_rndv(&all->reads, dst);
    dst.buffered = it->dst_on_device || follows_atomics(ctx, it, dst.size);
    return add_rndv(&all->writes, dst) &&
           (!is_read_in_place(it) || it->src == it->dst + place ||
            add_rndv(&all->reads, (struct rendezvous){.bytes = (char *)it->src, .size = size}));
}

/* The work space starts with `staged` bytes for results. */
static rdma_status_t prepare_hops(rdma_t *ctx, size_t staged)
{
    struct collectives *all = ctx->collectives;
    size_t size = staged;
    BUFFER_EACH (&all->queued, struct collective, it) {
        if (it->route == ROUTE_HOPS)
            size = max_size(size, staged + rdmai_choose_algorithm(&ctx->net, &it->shape).work_size);
    }
    buffer_clear(&all->work);
    if (!buffer_reserve(&all->work, size))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY,
                    "no memory for %zu bytes in which to work on collectives", size);
    all->work.used = size;
    all->running = all->placed = all->hops = 0;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_collectives_schedule(rdma_t *ctx)
{
    if (ctx->collectives->nlarge == 0)
        return RDMA_SUCCESS;
    TRY(check_memory(ctx));
    BUFFER_EACH (&ctx->collectives->queued, struct collective, it) {
        if (it->route != ROUTE_EMPTY && !list_sides(ctx, it))
            return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of collectives");
    }
    return prepare_hops(ctx, 0);
}

/* Only a schedule can tell whether a result may go straight to its destination. If copying them all
 * costs less than its round, they are staged in the work space instead. A split fence always takes
 * a schedule, which can refuse it if its memory is released meanwhile. */
static rdma_status_t stage_or_ask_for_schedule(rdma_t *ctx, struct consensus *consensus)
{
    size_t staged = 0;
    BUFFER_EACH (&ctx->collectives->queued, struct collective, it) {
        staged += staged_size(ctx, it);
        if (ctx->fence_open || staged > 2 * hop_cost(&ctx->net)) {
            consensus->flags |= CONSENSUS_MORE;
            return RDMA_SUCCESS;
        }
    }
    TRY(follow_stream(ctx));
    return prepare_hops(ctx, staged);
}

/* ---- The round ---- */

static void fold_operands(const void *plan, char *left, const char *right)
{
    const struct collectives *all = plan;
    BUFFER_EACH (&all->queued, struct collective, it) {
        if (it->route == ROUTE_FOLDED)
            rdmai_fold_pair(&it->shape, left + it->at, right + it->at, operand_size(&it->shape));
    }
}

rdma_status_t rdmai_collectives_post(rdma_t *ctx, struct round *batches)
{
    struct collectives *all = ctx->collectives;
    const struct buffer *folded = &all->operands[ROUTE_FOLDED];
    const struct buffer *gathered = &all->operands[ROUTE_GATHERED];
    TRY(start(ctx));
    if (all->nlarge > 0)
        TRY(stage_or_ask_for_schedule(ctx, &batches->consensus));
    if (gathered->used > 0) {
        const size_t size = gathered->used * (size_t)ctx->job.nprocs;
        buffer_clear(&all->table);
        if (!buffer_reserve(&all->table, size))
            return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to gather %zu bytes", size);
        memcpy(buffer_take(&all->table, size) + gathered->used * (size_t)ctx->job.pid,
               gathered->bytes, gathered->used);
    }
    batches->payload = (struct payload){.signature = all->signature | 1,
                                        .size = gathered->used,
                                        .table = all->table.bytes,
                                        .fold_size = folded->used,
                                        .operand = folded->bytes,
                                        .fold = fold_operands,
                                        .plan = all};
    return RDMA_SUCCESS;
}

bool rdmai_collectives_differ(rdma_t *ctx, const struct round *batches, rdma_status_t status)
{
    if (status != RDMA_ERR_MISMATCH || !payloads_differ(&batches->consensus))
        return false;
    ctx->collectives->comparison =
        (struct comparison){.step = COMPARE_START, .request = MPI_REQUEST_NULL};
    return true;
}

/* ---- Running the large ones ---- */

static bool may_pin(struct pinning *pinning, const char *bytes, size_t size)
{
    return !bytes ||
           rdmai_may_pin(pinning, &(struct rendezvous){.bytes = (char *)bytes, .size = size},
                         false);
}

static char *place_result(rdma_t *ctx, const struct collective *it)
{
    struct collectives *all = ctx->collectives;
    if (!hops_to_destination(it))
        return operand_at(ctx, it);
    if (all->writes.used > 0)
        return BUFFER_ITEMS(&all->writes, struct rendezvous)[all->placed++].bytes;
    char *staged = all->work.bytes + all->placed;
    all->placed += staged_size(ctx, it);
    return staged;
}

static void start_large(rdma_t *ctx, struct collective *it)
{
    struct collectives *all = ctx->collectives;
    struct algorithm *algorithm = &all->algorithm;
    struct pinning *pinning = &ctx->net.pinning;
    it->result = place_result(ctx, it);
    *algorithm = rdmai_choose_algorithm(&ctx->net, &it->shape);
    algorithm->src = it->at == NOT_COPIED ? it->src : operand_at(ctx, it);
    algorithm->dst = it->result;
    algorithm->work =
        algorithm->work_size > 0 ? all->work.bytes + all->work.used - algorithm->work_size : NULL;
    pinning->surveyed = false;
    all->unpinned = pinning->active &&
                    !(may_pin(pinning, algorithm->src, algorithm->size) &&
                      may_pin(pinning, it->result, result_size(&it->shape, ctx->job.nprocs)) &&
                      may_pin(pinning, algorithm->work, algorithm->work_size));
}

/* Starts the next hop of the large collectives. False if they are all complete. */
static bool start_hop(rdma_t *ctx)
{
    struct collectives *all = ctx->collectives;
    struct algorithm *algorithm = &all->algorithm;
    for (; all->running < count_collectives(ctx); all->running++, all->hops = 0) {
        struct collective *it = collective_at(ctx, all->running);
        if (it->route != ROUTE_HOPS)
            continue;
        if (all->hops == 0)
            start_large(ctx, it);
        struct hop hop = {0};
        if (algorithm->next(algorithm, all->hops++, &hop)) {
            all->hop = hop;
            return true;
        }
    }
    return false;
}

/* Never waits. */
static rdma_status_t advance(rdma_t *ctx, bool *progress, bool *done)
{
    struct collectives *all = ctx->collectives;
    *done = false;
    if (UNLIKELY(all->comparison.step != COMPARE_NOTHING))
        return rdmai_compare_collectives(ctx, progress);
    for (bool moved = true; moved && !*done; *progress |= moved) {
        moved = hop_awaits(&all->hop) == UNKNOWN_PID;
        if (moved)
            *done = !start_hop(ctx);
        else
            TRY(rdmai_hop_advance(&ctx->net, &all->hop, all->unpinned, &moved));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t finish(rdma_t *ctx, bool *done)
{
    for (struct wait wait = {0};;) {
        bool progress = false;
        TRY(advance(ctx, &progress, done));
        if (*done)
            return RDMA_SUCCESS;
        if (progress)
            restart_wait(&wait);
        TRY(keep_waiting(&ctx->job, &wait, hop_awaits(&ctx->collectives->hop)));
    }
}

rdma_status_t rdmai_collectives_run(rdma_t *ctx, bool *progress, bool *done)
{
    const rdma_status_t status = progress ? advance(ctx, progress, done) : finish(ctx, done);
    if (status)
        rdmai_hop_cancel(&ctx->collectives->hop);
    return status;
}

/* ---- Writing the results ---- */

/* Bytes for a device stay unchanged until the end of the fence. */
static ALWAYS_INLINE void deliver(rdma_t *ctx, const struct collective *it, size_t offset,
                                  const char *bytes, size_t size)
{
    if (LIKELY(!it->dst_on_device))
        copy_bytes(it->dst + offset, bytes, size);
    else if (it->route == ROUTE_HOPS)
        rdmai_small_copy(ctx->devices.small, it->dst + offset, bytes, size);
    else
        rdmai_small_write(ctx->devices.small, &(struct layout){.block = size}, it->dst + offset,
                          bytes, (struct arithmetic){0});
}

static void complete_gathered(rdma_t *ctx, const struct collective *it)
{
    const struct collectives *all = ctx->collectives;
    const struct operands operands = {.shape = &it->shape,
                                      .size = operand_size(&it->shape),
                                      .table = all->table.bytes + it->at,
                                      .stride = all->operands[ROUTE_GATHERED].used,
                                      .result = all->table.bytes + it->at};
    if (it->shape.kind == COLLECTIVE_ALLGATHER) {
        for (int pid = 0; pid < ctx->job.nprocs; pid++)
            deliver(ctx, it, (size_t)pid * operands.size, operand_of(&operands, pid),
                    operands.size);
        return;
    }
    if (ctx->job.pid == 0)
        rdmai_fill_identity(&it->shape, operands.result, operands.size);
    rdmai_fold_all(&operands, ctx->job.pid);
    deliver(ctx, it, 0, operands.result, operands.size);
}

static ALWAYS_INLINE void complete_folded(rdma_t *ctx, const struct collective *it,
                                          const char *result)
{
    if (it->shape.kind == COLLECTIVE_EXACT) {
        rdmai_round_sums(operand_at(ctx, it), result, it->shape.count);
        result = operand_at(ctx, it);
    }
    if (result != it->dst)
        deliver(ctx, it, 0, result, result_size(&it->shape, ctx->job.nprocs));
}

/* The statistics count what the caller contributes and what it gets, whatever the algorithm. */
static void emit_completed(rdma_t *ctx, const struct shape *shape)
{
    const int pid = ctx->job.pid, others = ctx->job.nprocs - 1;
    const int64_t size = others > 0 ? (int64_t)result_size(shape, 1) : 0;
    int64_t sent = size, received = size;
    if (shape->kind == COLLECTIVE_ALLGATHER)
        received = size * others;
    if (shape->kind == COLLECTIVE_BROADCAST)
        *(pid == shape->root ? &received : &sent) = 0;
    if (shape->kind == COLLECTIVE_EXSCAN) {
        sent = pid < others ? size : 0;
        received = pid > 0 ? size : 0;
    }
    rdmai_diag_completed(ctx->diag, call_of(shape), result_size(shape, ctx->job.nprocs), sent,
                         received);
}

void rdmai_collective_complete(rdma_t *ctx, size_t index)
{
    const struct collective *it = collective_at(ctx, index);
    if (UNLIKELY(it->dropped))
        return;
    if (it->route == ROUTE_FOLDED)
        complete_folded(ctx, it, ctx->net.round_of[PHASE_FIRST].payload.result + it->at);
    else if (it->route == ROUTE_HOPS)
        complete_folded(ctx, it, it->result);
    else if (it->route == ROUTE_GATHERED)
        complete_gathered(ctx, it);
    DIAG(ctx, emit_completed(ctx, &it->shape));
}

rdma_status_t rdmai_collectives_end(rdma_t *ctx, rdma_status_t status)
{
    for (size_t i = 0; UNLIKELY(ctx->collectives->unusual) && i < count_collectives(ctx); i++) {
        const struct collective *it = collective_at(ctx, i);
        if (it->dropped && !status)
            status = FAIL(&ctx->job, RDMA_ERR_BUSY,
                          "a region that an %s uses was released inside the fence, which is "
                          "complete but for that result on this process",
                          call_of(&it->shape));
    }
    rdmai_collectives_clear(ctx);
    return status;
}
