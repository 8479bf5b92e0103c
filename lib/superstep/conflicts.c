/* Finds the rendezvous that must not write straight to their destinations, and points them into the
 * conflict buffer. The last step of the fence copies them from there in the promised order.
 *
 * A rendezvous that writes has a conflict if it overlaps another rendezvous or an eager write.
 * Eager reads do not count: a put's source was copied at the call, and a get's source is copied
 * into the answers before any rendezvous starts. O((rendezvous + eager writes) log rendezvous).
 *
 * A large collective counts as a rendezvous that reads its source and writes its destination.
 *
 * With RDMA_TRANSPORT=rma, device memory passes through the host's conflict buffer too, in both
 * directions. */
#include "collective/collective.h"
#include "queue/reader.h"
#include "superstep/schedule.h"
#include "util/sort.h"

struct access {
    uintptr_t start;
    uintptr_t end;
    struct rendezvous *write; /* NULL for a read */
};

struct accesses {
    struct access *items;
    size_t count;
};

static bool starts_earlier(const void *a, const void *b)
{
    return ((const struct access *)a)->start < ((const struct access *)b)->start;
}

static void list_accesses(struct buffer *accesses, const struct buffer *rndvs, bool writes)
{
    BUFFER_EACH (rndvs, struct rendezvous, rndv) {
        const uintptr_t start = (uintptr_t)rndv->bytes;
        *BUFFER_PUSH(accesses, struct access) =
            (struct access){start, start + rndv->size, writes ? rndv : NULL};
    }
}

/* Marks the writes that overlap another rendezvous. Gives the other writes, which are disjoint, in
 * order of address. They replace the start of the list. */
static struct accesses mark_among_rndvs(struct access *all, size_t count)
{
    struct accesses alone = {all, 0};
    uintptr_t reach = 0;
    sort_items(all, count, sizeof *all, starts_earlier);
    for (size_t i = 0; i < count; i++) {
        const struct access access = all[i];
        if (access.write) {
            access.write->buffered |=
                access.start < reach || (i + 1 < count && all[i + 1].start < access.end);
            if (!access.write->buffered)
                all[alone.count++] = access;
        }
        reach = max_size(reach, access.end);
    }
    return alone;
}

static void mark_eager_write(struct accesses alone, const char *bytes, size_t size)
{
    const uintptr_t start = (uintptr_t)bytes;
    struct access *first = alone.items;
    for (size_t count = alone.count; count > 1; count -= count / 2)
        first += first[count / 2].start <= start ? count / 2 : 0;
    for (; first < alone.items + alone.count && first->start < start + size; first++) {
        if (start < first->end)
            first->write->buffered = true;
    }
}

static void mark_blocks(struct accesses alone, const struct layout *layout, const char *first)
{
    EACH_BLOCK (layout, walk)
        mark_eager_write(alone, first + walk.offset, layout->block);
}

static void mark_short_run(struct accesses alone, struct batch_reader *reader)
{
    struct short_run run = short_run_from(reader);
    for (struct short_record record; short_run_read(&run, &record);) {
        if (record.operation != OPERATION_GET)
            mark_eager_write(alone, record.bytes, record.size);
    }
    reader->at = run.at;
}

static void mark_record(struct accesses alone, struct record *record)
{
    if (record->head.layout != LAYOUT_INDEXED) {
        mark_blocks(alone, &record->blocks, record->bytes);
        return;
    }
    EACH_ELEMENT (&record->elements, element)
        mark_eager_write(alone, element, record->elements.size);
}

static void mark_eager_writes(const rdma_t *ctx, const struct round *batches, struct accesses alone)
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

static rdma_status_t mark_conflicts(rdma_t *ctx, const struct round *batches)
{
    const struct rndv_lists *lists = &ctx->schedule->lists;
    struct buffer *accesses = &ctx->schedule->accesses;
    const struct buffer *reads = &ctx->collectives->reads, *writes = &ctx->collectives->writes;
    const size_t count = (lists->sends.used + lists->receives.used + reads->used + writes->used) /
                         sizeof(struct rendezvous);
    if (!buffer_reserve(accesses, count * sizeof(struct access)))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to compare %zu large transfers",
                    count);
    list_accesses(accesses, &lists->sends, false);
    list_accesses(accesses, &lists->receives, true);
    list_accesses(accesses, reads, false);
    list_accesses(accesses, writes, true);
    const struct accesses alone = mark_among_rndvs(BUFFER_ITEMS(accesses, struct access), count);
    if (alone.count > 0)
        mark_eager_writes(ctx, batches, alone);
    return RDMA_SUCCESS;
}

/* Adds the room that these need in the conflict buffers. `sizes` is indexed by `device`. */
static void measure_conflicts(const rdma_t *ctx, const struct buffer *rndvs, size_t sizes[2])
{
    BUFFER_EACH (rndvs, struct rendezvous, rndv) {
        if (rndv->device && rndv->pid != ctx->job.pid && ctx->net.one_sided_only) {
            rndv->buffered = true;
            rndv->device = false;
        }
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
    return has_devices(ctx) ? rdmai_small_finish(ctx->devices.small) : RDMA_SUCCESS;
}
