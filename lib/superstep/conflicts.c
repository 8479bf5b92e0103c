/* Finds the rendezvous that must not write straight to their destinations, and points them into the
 * conflict buffer. The last step of the fence copies them from there in the promised order.
 *
 * A rendezvous that writes has a conflict if it overlaps another rendezvous or an eager write.
 * Eager reads do not count: a put's source was copied at the call, and a get's source is copied
 * into the answers before any rendezvous starts. O((rendezvous + eager writes) log rendezvous).
 *
 * Strided transfers are compared as layouts, so those that only interleave have no conflict.
 *
 * A large collective counts as a rendezvous that reads its source and writes its destination.
 *
 * With RDMA_TRANSPORT=rma, device memory passes through the host's conflict buffer too, in both
 * directions. So does strided device memory that has a conflict, under any setting. */
#include "collective/collective.h"
#include "queue/reader.h"
#include "superstep/schedule.h"

/* Comparing an eager write with a strided rendezvous costs about as much as buffering this many of
 * its bytes. */
#define BYTES_PER_TEST 256

/* The writes that overlap no other rendezvous, by `start`. The `high` of each is the highest end up
 * to there. */
struct lone_writes {
    struct access *items;
    size_t count;
    bool strided; /* some are */
    size_t tests; /* how many more comparisons are worth their time */
    struct buffer *eager_blocks;
    bool short_of_memory; /* for those */
};

/* An eager strided write within the bounds of those. */
struct eager_blocks {
    const char *first;
    struct layout layout;
};

static void list_accesses(struct buffer *accesses, const struct buffer *rndvs, bool writes)
{
    BUFFER_EACH (rndvs, struct rendezvous, rndv) {
        struct access *access = BUFFER_PUSH(accesses, struct access);
        *access = access_of(rndv);
        access->overlaps = writes ? &rndv->buffered : NULL;
    }
}

/* Drops all but the writes that have no conflict so far. */
static void keep_lone_writes(struct lone_writes *alone)
{
    size_t kept = 0;
    alone->strided = false;
    for (size_t i = 0; i < alone->count; i++) {
        const struct access access = alone->items[i];
        if (!access.overlaps || *access.overlaps)
            continue;
        alone->items[kept++] = access;
        alone->strided |= access.layout != NULL;
        alone->tests += access.layout ? layout_total(access.layout) / BYTES_PER_TEST : 0;
    }
    alone->count = kept;
    rdmai_sort_accesses(alone->items, kept);
    for (size_t i = 0; i < kept; i++)
        alone->items[i].high = max_size(alone->items[i].end, i > 0 ? alone->items[i - 1].high : 0);
}

/* Buffers the strided writes whose bounds meet another write's, so that no bounds meet any more. */
static COLD void stop_comparing(struct lone_writes *alone)
{
    for (size_t i = 0; i < alone->count; i++) {
        const struct access *access = &alone->items[i];
        if (access->layout && ((i > 0 && access[-1].high > access->start) ||
                               (i + 1 < alone->count && access[1].start < access->end)))
            *access->overlaps = true;
    }
    keep_lone_writes(alone);
}

/* How many start below `end`. */
static size_t count_below(const struct lone_writes *alone, uintptr_t end)
{
    const struct access *last = alone->items;
    for (size_t count = alone->count; count > 1; count -= count / 2)
        last += last[count / 2].start < end ? count / 2 : 0;
    return (size_t)(last - alone->items) + (alone->count > 0 && last->start < end);
}

static void mark_eager_write(struct lone_writes *alone, const char *bytes, size_t size)
{
    const struct access write = range_access((uintptr_t)bytes, size);
    size_t tests = 0;
    for (size_t i = count_below(alone, write.end); i > 0 && alone->items[i - 1].high > write.start;
         i--, tests++) {
        const struct access *rndv = &alone->items[i - 1];
        if (!*rndv->overlaps)
            *rndv->overlaps = rdmai_accesses_meet(rndv, &write);
    }
    if (tests > 1 && alone->strided && (alone->tests = excess(alone->tests, tests)) == 0)
        stop_comparing(alone);
}

/* Blocks that lie among strided rendezvous are kept, to be compared with those as a whole. */
static void mark_blocks(struct lone_writes *alone, const struct layout *layout, const char *first)
{
    if (alone->strided && layout->levels > 0) {
        const struct access write = rdmai_layout_access(layout, first);
        const size_t below = count_below(alone, write.end);
        if (below == 0 || alone->items[below - 1].high <= write.start)
            return;
        alone->short_of_memory |= !buffer_reserve(alone->eager_blocks, sizeof(struct eager_blocks));
        if (!alone->short_of_memory)
            *BUFFER_PUSH(alone->eager_blocks, struct eager_blocks) =
                (struct eager_blocks){first, *layout};
        return;
    }
    EACH_BLOCK (layout, walk)
        mark_eager_write(alone, first + walk.offset, layout->block);
}

static void mark_short_run(struct lone_writes *alone, struct batch_reader *reader)
{
    struct short_run run = short_run_from(reader);
    for (struct short_record record; short_run_read(&run, &record);) {
        if (record.operation != OPERATION_GET)
            mark_eager_write(alone, record.bytes, record.size);
    }
    reader->at = run.at;
}

static void mark_record(struct lone_writes *alone, struct record *record)
{
    if (record->head.layout != LAYOUT_INDEXED) {
        mark_blocks(alone, &record->blocks, record->bytes);
        return;
    }
    struct tally_part part;
    do {
        EACH_ELEMENT (&record->elements, element)
            mark_eager_write(alone, element, record->elements.size);
    } while (next_elements(record, &part));
}

static void mark_eager_writes(const rdma_t *ctx, const struct round *batches,
                              struct lone_writes *alone)
{
    const char *details = ctx->queue.get_details.bytes;
    BUFFER_EACH (&ctx->queue.gets, struct queued_reply, get) {
        struct layout layout;
        load_destination(get, &details, &layout);
        if (layout.block > 0)
            mark_blocks(alone, &layout, get->dst);
    }
    for (size_t i = 0; i < batches->in.count; i++) {
        const struct eager_message *batch = &batches->in.items[i];
        struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
        for (struct record record;
             mark_short_run(alone, &reader), rdmai_batch_read(&reader, &record);) {
            if (carries_data(record.head) && record.region)
                mark_record(alone, &record);
        }
    }
}

static rdma_status_t no_memory(rdma_t *ctx, size_t count)
{
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to compare %zu large transfers", count);
}

static rdma_status_t mark_eager_blocks(rdma_t *ctx, const struct lone_writes *alone)
{
    struct buffer *accesses = &ctx->schedule->accesses;
    const size_t count = BUFFER_COUNT(alone->eager_blocks, struct eager_blocks);
    buffer_clear(accesses);
    accesses->used = alone->count * sizeof(struct access);
    if (alone->short_of_memory || !buffer_reserve(accesses, count * sizeof(struct access)))
        return no_memory(ctx, alone->count + count);
    BUFFER_EACH (alone->eager_blocks, struct eager_blocks, write)
        *BUFFER_PUSH(accesses, struct access) = rdmai_layout_access(&write->layout, write->first);
    if (count > 0)
        rdmai_mark_overlaps(BUFFER_ITEMS(accesses, struct access), alone->count + count);
    return RDMA_SUCCESS;
}

static rdma_status_t mark_conflicts(rdma_t *ctx, const struct round *batches)
{
    const struct rndv_lists *lists = &ctx->schedule->lists;
    struct buffer *accesses = &ctx->schedule->accesses;
    const struct buffer *reads = &ctx->collectives->reads, *writes = &ctx->collectives->writes;
    const size_t count = (lists->sends.used + lists->receives.used + reads->used + writes->used) /
                         sizeof(struct rendezvous);
    if (!buffer_reserve(accesses, count * sizeof(struct access)))
        return no_memory(ctx, count);
    list_accesses(accesses, &lists->sends, false);
    list_accesses(accesses, &lists->receives, true);
    list_accesses(accesses, reads, false);
    list_accesses(accesses, writes, true);
    struct lone_writes alone = {BUFFER_ITEMS(accesses, struct access), count,
                                .eager_blocks = &ctx->schedule->eager_blocks};
    rdmai_mark_overlaps(alone.items, count);
    keep_lone_writes(&alone);
    if (alone.count == 0)
        return RDMA_SUCCESS;
    mark_eager_writes(ctx, batches, &alone);
    return mark_eager_blocks(ctx, &alone);
}

/* Adds the room that these need in the conflict buffers. `sizes` is indexed by `device`. */
static void measure_conflicts(const rdma_t *ctx, const struct buffer *rndvs, size_t sizes[2])
{
    BUFFER_EACH (rndvs, struct rendezvous, rndv) {
        const bool on_device = rndv->device;
        if (rndv->layouts) {
            rndv->device &= !rndv->buffered;
        } else if (rndv->device && rndv->pid != ctx->job.pid && ctx->net.one_sided_only) {
            rndv->buffered = true;
            rndv->device = false;
        }
        rndv->stands_in = on_device && !rndv->device;
        size_t *size = &sizes[rndv->device];
        if (rndv->buffered)
            *size = min_size(*size + round_up(rndv->size, CACHE_LINE), PTRDIFF_MAX);
    }
}

/* A send is buffered only to leave the device, so its bytes are copied to the host here. */
static void redirect(rdma_t *ctx, const struct buffer *rndvs, char *rooms[2], bool sends)
{
    BUFFER_EACH (rndvs, struct rendezvous, rndv) {
        if (!rndv->buffered)
            continue;
        if (sends)
            rdmai_small_copy(ctx->devices.small, rooms[false], rndv->bytes, rndv->size);
        rndv->bytes = rooms[rndv->device];
        rndv->window = NO_WINDOW;
        if (rndv->layouts)
            pack_own_end(rndv->layouts);
        rooms[rndv->device] += round_up(rndv->size, CACHE_LINE);
    }
}

rdma_status_t rdmai_buffer_conflicts(rdma_t *ctx, const struct round *batches)
{
    const struct rndv_lists *lists = &ctx->schedule->lists;
    struct buffer *on_host = &ctx->schedule->conflict_buffer;
    size_t sizes[2] = {0, 0};
    if (lists->receives.used + ctx->collectives->writes.used > 0)
        TRY(mark_conflicts(ctx, batches));
    measure_conflicts(ctx, &lists->sends, sizes);
    measure_conflicts(ctx, &lists->receives, sizes);
    measure_conflicts(ctx, &ctx->collectives->writes, sizes);
    if (sizes[false] + sizes[true] == 0)
        return RDMA_SUCCESS;
    if (!buffer_reserve(on_host, sizes[false]))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY,
                    "no memory to buffer %zu bytes of transfers that overlap others", sizes[false]);
    TRY(rdmai_devices_reserve_conflicts(ctx, sizes[true]));

    char *rooms[2] = {on_host->bytes, ctx->devices.conflict_buffer.base};
    on_host->used = sizes[false];
    redirect(ctx, &lists->receives, rooms, false);
    redirect(ctx, &ctx->collectives->writes, rooms, false);
    redirect(ctx, &lists->sends, rooms, true);
    return has_devices(ctx) ? rdmai_small_finish(ctx->devices.small, false) : RDMA_SUCCESS;
}
