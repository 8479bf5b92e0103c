/* Decides which large writes must go through the stage.
 *
 * Small reads need no look: a put's source was captured at the call, and a get's is in the answers
 * before any move starts. O((moves + small writes) log moves). */
#include "context/context.h"
#include "superstep/schedule.h"
#include "util/sort.h"

struct access {
    uintptr_t start;
    uintptr_t end;
    struct rendezvous *write; /* NULL for a read */
    bool overlaps;
};

struct accesses {
    struct access *items;
    size_t count;
};

static bool starts_earlier(const void *a, const void *b)
{
    return ((const struct access *)a)->start < ((const struct access *)b)->start;
}

static void list_accesses(struct accesses *accesses, struct rendezvous *list, size_t count,
                          bool writes)
{
    for (size_t i = 0; i < count; i++) {
        const uintptr_t start = (uintptr_t)list[i].bytes;
        accesses->items[accesses->count++] = (struct access){
            start, start + list[i].size, writes ? &list[i] : NULL, list[i].buffered};
    }
}

/* Marks the writes that overlap another move. Then gathers the other writes at the front, still in
 * order, and gives them: they are disjoint. */
static struct accesses mark_among_rndvs(struct accesses all)
{
    sort_items(all.items, all.count, sizeof *all.items, starts_earlier);
    uintptr_t reach = 0;
    for (size_t i = 0; i < all.count; i++) {
        struct access *access = &all.items[i];
        access->overlaps |=
            access->start < reach || (i + 1 < all.count && all.items[i + 1].start < access->end);
        reach = max_size(reach, access->end);
    }
    struct accesses alone = {all.items, 0};
    for (size_t i = 0; i < all.count; i++) {
        const struct access access = all.items[i];
        if (!access.write || access.overlaps)
            continue;
        all.items[i] = all.items[alone.count];
        all.items[alone.count++] = access;
    }
    return alone;
}

static void mark_small_write(struct accesses alone, const char *bytes, size_t size)
{
    const uintptr_t start = (uintptr_t)bytes;
    struct access *first = alone.items;
    for (size_t count = alone.count; count > 1; count -= count / 2)
        first += first[count / 2].start <= start ? count / 2 : 0;
    for (; first < alone.items + alone.count && first->start < start + size; first++)
        first->overlaps |= start < first->end;
}

static void mark_blocks(struct accesses alone, const struct layout *layout, const char *first)
{
    EACH_BLOCK (layout, walk)
        mark_small_write(alone, first + walk.offset, layout->block);
}

static void mark_plain(struct accesses alone, struct batch_reader *reader)
{
    struct plain_run run = plain_run_from(reader);
    for (struct record record; plain_read(&run, &record);) {
        if (record.head.operation == OPERATION_PUT)
            mark_small_write(alone, record.bytes, record.head.size);
    }
    reader->at = run.at;
}

static void mark_small_writes(const rdma_t *ctx, const struct round *batches, struct accesses alone)
{
    struct layout layout;
    for (struct get_walk gets = walk_gets(&ctx->queue); next_get(&gets, &layout);) {
        if (layout.block > 0)
            mark_blocks(alone, &layout, gets.get->dst);
    }
    for (size_t i = 0; i < batches->in.count; i++) {
        const struct eager_message *batch = &batches->in.items[i];
        struct batch_reader reader = batch_open(&ctx->slots, batch->bytes, batch->length);
        for (struct record record;
             mark_plain(alone, &reader), rdmai_batch_read(&reader, &record);) {
            if (has_payload(record.head) && record.region)
                mark_blocks(alone, &record.blocks, record.bytes);
        }
    }
}

rdma_status_t rdmai_mark_overlaps(rdma_t *ctx, const struct round *batches,
                                  const struct rndv_set *rndvs)
{
    const size_t size = (rndvs->nsends + rndvs->nreceives) * sizeof(struct access);
    if (!buffer_reserve(&ctx->schedule->accesses, size))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to compare %zu large transfers",
                    rndvs->nsends + rndvs->nreceives);

    struct accesses all = {(struct access *)(void *)buffer_take(&ctx->schedule->accesses, size), 0};
    list_accesses(&all, rndvs->sends, rndvs->nsends, false);
    list_accesses(&all, rndvs->receives, rndvs->nreceives, true);
    const struct accesses alone = mark_among_rndvs(all);
    if (alone.count > 0)
        mark_small_writes(ctx, batches, alone);
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i].write)
            all.items[i].write->buffered = all.items[i].overlaps;
    }
    return RDMA_SUCCESS;
}
