/* Transfers are collected until they fill a launch. One with a side on the host has an image in
 * the bounce buffers, which the launch copies to or from the device. The others are direct.
 *
 * A launch copies its pieces in no order. So writes that overlap are joined into one piece, and the
 * host applies them in their order to its image. If any of them reads what is there, another launch
 * first fills the image from the device. Otherwise, where some are direct, each byte is copied only
 * from the last write that covers it. */
#include "device/small_transfers.h"

#include "util/sort.h"

#include <stdlib.h>

/* What one launch takes at most. */
#define LAUNCH_SIZE (2 * MIB)
#define LAUNCH_ITEMS 32768

_Static_assert(LAUNCH_SIZE + LAUNCH_ITEMS * WIDE_WORD <= SMALL_BOUNCE_SIZE,
               "the images of a launch fit in a context's bounce buffers");

struct small_transfer {
    char *device;
    char *host;
    char *direct; /* the other side if that is on a device too, and else NULL */
    char *image;
    char *old; /* NULL unless it is an atomic */
    uint32_t size;
    bool compares;
    struct arithmetic how;
    char word[sizeof(uint64_t)]; /* a copy of so short an operand */
};

struct small_target {
    uintptr_t start;
    size_t item;
};

enum { QUEUED_NOTHING = 0, QUEUED_ON_DEVICE = 1, QUEUED_WITH_HOST = 2 };

struct small_transfers {
    struct job *job;
    struct bounce_pool *pool;
    struct caller_work *caller;
    rdma_status_t failure;
    unsigned queued; /* the kinds of copies on the stream that nobody has waited for */
    bool combines;   /* the next launch has an accumulate or an atomic */
    size_t count;
    size_t size;
    struct small_transfer items[LAUNCH_ITEMS];
    struct small_target targets[LAUNCH_ITEMS];
    uint32_t heap[LAUNCH_ITEMS];
    size_t npieces;
    struct device_piece pieces[2 * LAUNCH_ITEMS]; /* a write may cut another in two */
};

void rdmai_list_fetches(struct buffer *list, const struct layout *layout, const char *first,
                        const struct buffer *into, const char *packed)
{
    size_t offset = (uintptr_t)packed - (into ? (uintptr_t)into->bytes : 0);
    EACH_BLOCK (layout, walk) {
        *BUFFER_PUSH(list, struct fetch) =
            (struct fetch){first + walk.offset, layout->block, into, offset};
        offset += layout->block;
    }
}

rdma_status_t rdmai_small_open(struct job *job, struct bounce_pool *pool,
                               struct caller_work *caller, struct small_transfers **small)
{
    *small = calloc(1, sizeof **small);
    if (!*small)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of device transfers");
    (*small)->job = job;
    (*small)->pool = pool;
    (*small)->caller = caller;
    return RDMA_SUCCESS;
}

static rdma_status_t await_queued(struct small_transfers *small)
{
    small->queued = QUEUED_NOTHING;
    return await_own_work(small->job, small->caller);
}

static rdma_status_t launch(struct small_transfers *small, bool waits)
{
    TRY(follow_caller_work(small->job, small->caller));
    TRY(rdmai_device_copy_pieces(small->job, small->pool->stream, small->pieces, small->npieces));
    small->npieces = 0;
    small->queued |= QUEUED_ON_DEVICE;
    return waits ? await_queued(small) : RDMA_SUCCESS;
}

static void add_piece(struct small_transfers *small, struct device_piece piece)
{
    small->pieces[small->npieces++] = piece;
}

/* Where the image of `device` goes: at `end`, or just after it. */
static char *image_after(char *end, const char *device)
{
    return end + ((uintptr_t)device - (uintptr_t)end) % WIDE_WORD;
}

static rdma_status_t launch_fetches(struct small_transfers *small)
{
    char *end = small->pool->bytes;
    for (size_t i = 0; i < small->count; i++) {
        struct small_transfer *fetch = &small->items[i];
        if (!fetch->direct) {
            fetch->image = image_after(end, fetch->device);
            end = fetch->image + fetch->size;
        }
        add_piece(small, (struct device_piece){fetch->direct ? fetch->direct : fetch->image,
                                               fetch->device, fetch->size});
    }
    TRY(launch(small, true));
    for (size_t i = 0; i < small->count; i++) {
        if (!small->items[i].direct)
            copy_bytes(small->items[i].host, small->items[i].image, small->items[i].size);
    }
    return RDMA_SUCCESS;
}

static bool lower_target(const void *a, const void *b)
{
    return ((const struct small_target *)a)->start < ((const struct small_target *)b)->start;
}

/* Writes that overlap, directly or through others, and so share an image. */
struct joined_writes {
    const struct small_target *first, *end;
    char *device, *image;
    size_t size;
    bool combines; /* one reads what is there */
    bool direct;   /* one has its source on a device */
};

static struct joined_writes start_joining(const struct small_transfers *small)
{
    return (struct joined_writes){.end = small->targets, .image = small->pool->bytes};
}

/* Steps to the next of them by address, and gives each its place in their image. */
static bool join_next(struct small_transfers *small, struct joined_writes *joined)
{
    const struct small_target *first = joined->end, *last = small->targets + small->count;
    if (first == last)
        return false;
    char *device = small->items[first->item].device;
    *joined = (struct joined_writes){first, first, device,
                                     .image = image_after(joined->image + joined->size, device)};
    do {
        struct small_transfer *write = &small->items[joined->end->item];
        const size_t offset = joined->end->start - first->start;
        write->image = joined->image + offset;
        joined->size = max_size(joined->size, offset + write->size);
        joined->combines |= write->old || write->how.op != RDMA_OP_COPY;
        joined->direct |= write->direct != NULL;
    } while (++joined->end < last && joined->end->start - first->start < joined->size);
    return true;
}

/* Brings to the host all that it needs to combine: the bytes that are there, and the sources. */
static rdma_status_t download_combined(struct small_transfers *small)
{
    for (struct joined_writes joined = start_joining(small); join_next(small, &joined);) {
        if (!joined.combines)
            continue;
        add_piece(small, (struct device_piece){joined.image, joined.device, joined.size});
        for (const struct small_target *target = joined.first; target < joined.end; target++) {
            struct small_transfer *write = &small->items[target->item];
            if (write->direct)
                add_piece(small, (struct device_piece){write->host, write->direct, write->size});
            write->direct = NULL;
        }
    }
    return launch(small, true);
}

static void heap_push(uint32_t *heap, size_t *count, uint32_t item)
{
    size_t at = (*count)++;
    for (; at > 0 && heap[(at - 1) / 2] < item; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = item;
}

static void heap_pop(uint32_t *heap, size_t *count)
{
    const uint32_t item = heap[--*count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < *count; at = child) {
        child += child + 1 < *count && heap[child + 1] > heap[child];
        if (heap[child] < item)
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

/* Adds a piece for each stretch that one write is the last to cover. The sweep keeps the writes
 * that it has reached in a heap, with the latest on top. */
static void add_last_writes(struct small_transfers *small, const struct joined_writes *joined)
{
    const struct small_target *next = joined->first;
    const struct small_transfer *previous = NULL;
    size_t count = 0;
    for (uintptr_t at = next->start; at < joined->first->start + joined->size;) {
        for (; next < joined->end && next->start == at; next++)
            heap_push(small->heap, &count, (uint32_t)next->item);
        const struct small_transfer *last = &small->items[small->heap[0]];
        const size_t offset = at - (uintptr_t)last->device;
        if (offset >= last->size) {
            heap_pop(small->heap, &count);
            continue;
        }
        const size_t size =
            min_size(last->size - offset, next < joined->end ? next->start - at : SIZE_MAX);
        if (last != previous)
            add_piece(small, (struct device_piece){
                                 last->device + offset,
                                 (last->direct ? last->direct : last->image) + offset, 0});
        small->pieces[small->npieces - 1].size += size;
        previous = last;
        at += size;
    }
}

static void write_image(const struct small_transfer *write)
{
    if (write->old)
        copy_bytes(write->old, write->image, write->size);
    if (write->how.op != RDMA_OP_COPY)
        rdmai_accumulate(write->image, write->host, write->size, (rdma_type_t)write->how.type,
                         (rdma_op_t)write->how.op);
    else if (!write->compares)
        copy_bytes(write->image, write->host, write->size);
    else if (memcmp(write->image, write->host, write->size) == 0)
        copy_bytes(write->image, write->host + write->size, write->size);
}

static rdma_status_t launch_writes(struct small_transfers *small)
{
    for (size_t i = 0; i < small->count; i++)
        small->targets[i] = (struct small_target){(uintptr_t)small->items[i].device, i};
    sort_items(small->targets, small->count, sizeof *small->targets, lower_target);
    if (small->combines)
        TRY(download_combined(small));
    for (struct joined_writes joined = start_joining(small); join_next(small, &joined);) {
        if (joined.direct)
            add_last_writes(small, &joined);
        else
            add_piece(small, (struct device_piece){joined.device, joined.image, joined.size});
    }
    bool has_images = false;
    for (size_t i = 0; i < small->count; i++) {
        if (small->items[i].direct)
            continue;
        write_image(&small->items[i]);
        has_images = true;
    }
    return launch(small, has_images);
}

typedef rdma_status_t (*launcher_t)(struct small_transfers *small);

static void flush(struct small_transfers *small, launcher_t launcher)
{
    if (small->count > 0 && !small->failure)
        small->failure = launcher(small);
    small->count = small->size = small->npieces = 0;
    small->combines = false;
}

/* Gives the item, for the caller to complete. */
static struct small_transfer *add(struct small_transfers *small, launcher_t launcher,
                                  const char *device, size_t size)
{
    if (small->count == LAUNCH_ITEMS || small->size + size > LAUNCH_SIZE)
        flush(small, launcher);
    small->size += size;
    small->items[small->count] =
        (struct small_transfer){.device = (char *)device, .size = (uint32_t)size};
    return &small->items[small->count++];
}

rdma_status_t rdmai_small_fetch(struct small_transfers *small, const struct buffer *list)
{
    BUFFER_EACH (list, struct fetch, fetch) {
        for (size_t done = 0; done < fetch->size; done += LAUNCH_SIZE) {
            struct small_transfer *item = add(small, launch_fetches, fetch->source + done,
                                              min_size(fetch->size - done, LAUNCH_SIZE));
            if (fetch->into)
                item->host = fetch->into->bytes + fetch->offset + done;
            else
                item->direct = (char *)(fetch->offset + done);
        }
    }
    flush(small, launch_fetches);
    return small->failure;
}

/* A long block is cut at multiples of LAUNCH_SIZE, and so never inside a number. */
static void add_writes(struct small_transfers *small, const struct layout *layout, char *first,
                       const char *host, const char *direct, struct arithmetic how)
{
    size_t taken = 0;
    EACH_BLOCK (layout, walk) {
        for (size_t done = 0; done < layout->block; done += LAUNCH_SIZE) {
            struct small_transfer *write = add(small, launch_writes, first + walk.offset + done,
                                               min_size(layout->block - done, LAUNCH_SIZE));
            write->host = (char *)host + taken;
            write->how = how;
            if (direct)
                write->direct = (char *)direct + taken;
            else if (write->size <= sizeof write->word)
                write->host = memcpy(write->word, write->host, write->size);
            small->combines |= how.op != RDMA_OP_COPY;
            taken += write->size;
        }
    }
}

void rdmai_small_write(struct small_transfers *small, const struct layout *layout, char *first,
                       const char *packed, struct arithmetic how)
{
    add_writes(small, layout, first, packed, NULL, how);
}

void rdmai_small_forward(struct small_transfers *small, const struct layout *layout, char *first,
                         const char *packed, char *room)
{
    add_writes(small, layout, first, room, packed, (struct arithmetic){0});
}

void rdmai_small_atomic(struct small_transfers *small, char *device, const char *operands,
                        size_t size, struct arithmetic how, bool compares, char *old)
{
    struct small_transfer *atomic = add(small, launch_writes, device, size);
    atomic->host = (char *)operands;
    atomic->how = how;
    atomic->old = old;
    atomic->compares = compares;
    small->combines = true;
}

void rdmai_small_copy(struct small_transfers *small, char *dst, const char *src, size_t size)
{
    flush(small, launch_writes);
    if (!small->failure)
        small->failure = await_caller_work(small->job, small->caller);
    if (!small->failure)
        small->failure = rdmai_device_copy(small->job, small->pool->stream, dst, src, size);
    small->queued |= QUEUED_WITH_HOST;
}

void rdmai_small_copy_on_device(struct small_transfers *small, char *dst, const char *src,
                                size_t size)
{
    flush(small, launch_writes);
    add_piece(small, (struct device_piece){dst, src, size});
    if (!small->failure)
        small->failure = launch(small, false);
}

rdma_status_t rdmai_small_finish(struct small_transfers *small, bool may_hand_over)
{
    flush(small, launch_writes);
    if (small->queued && !small->failure)
        small->failure = small->queued & QUEUED_WITH_HOST || !may_hand_over
                             ? await_queued(small)
                             : hand_over_own_work(small->job, small->caller);
    small->queued = QUEUED_NOTHING;
    return small->failure;
}
