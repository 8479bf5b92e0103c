/* Transfers are collected until they fill a launch. Each has an image in the bounce buffers, which
 * the launch copies to or from the device.
 *
 * A launch copies its pieces in no order. So writes that overlap are joined into one piece, and the
 * host applies them in their order to its image. If any of them reads what is there, another launch
 * first fills the images from the device. */
#include "device/small_transfers.h"

#include "util/sort.h"

#include <stdlib.h>

/* What one launch takes at most. */
#define LAUNCH_SIZE (2 * MIB)
#define LAUNCH_PIECES 32768

/* An image is aligned like its device bytes up to this many, so the kernel can copy wide words. */
#define WIDE ((size_t)16)

_Static_assert(LAUNCH_SIZE + LAUNCH_PIECES * WIDE <= BOUNCE_BUFFERS * BOUNCE_SIZE,
               "the images of a launch fit in a context's bounce buffers");

struct small_transfer {
    char *host;
    char *image;
    char *old; /* NULL unless it is an atomic */
    uint32_t size;
    bool compares;
    struct arithmetic how;
    char word[sizeof(uint64_t)]; /* a copy of so short an operand */
};

struct small_target {
    char *device;
    size_t item;
};

struct small_transfers {
    struct job *job;
    struct bounce_pool *pool;
    struct caller_work *caller;
    rdma_status_t failure;
    bool copying;  /* the stream has copies that nobody has waited for */
    bool combines; /* the next launch has an accumulate or an atomic */
    size_t count;
    size_t size;
    struct small_transfer items[LAUNCH_PIECES];
    struct small_target targets[LAUNCH_PIECES];
    struct device_piece pieces[LAUNCH_PIECES];
};

void rdmai_list_fetches(struct buffer *list, const struct layout *layout, const char *first,
                        const struct buffer *into, const char *packed)
{
    size_t offset = (size_t)(packed - into->bytes);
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

static rdma_status_t launch(struct small_transfers *small, size_t count)
{
    TRY(follow_caller_work(small->job, small->caller));
    TRY(rdmai_device_copy_pieces(small->job, small->pool->stream, small->pieces, count));
    small->copying = false;
    return await_own_work(small->job, small->caller);
}

/* Where the image of `device` goes: at `end`, or just after it. */
static char *image_after(char *end, const char *device)
{
    return end + ((uintptr_t)device - (uintptr_t)end) % WIDE;
}

static rdma_status_t launch_fetches(struct small_transfers *small)
{
    char *end = small->pool->bytes;
    for (size_t i = 0; i < small->count; i++) {
        char *image = image_after(end, small->targets[i].device);
        small->pieces[i] =
            (struct device_piece){image, small->targets[i].device, small->items[i].size};
        end = image + small->items[i].size;
    }
    TRY(launch(small, small->count));
    for (size_t i = 0; i < small->count; i++)
        copy_bytes(small->items[i].host, small->pieces[i].dst, small->pieces[i].size);
    return RDMA_SUCCESS;
}

static bool lower_target(const void *a, const void *b)
{
    return (uintptr_t)((const struct small_target *)a)->device <
           (uintptr_t)((const struct small_target *)b)->device;
}

/* Gives each write its image, and returns the number of pieces. */
static size_t join_writes(struct small_transfers *small)
{
    struct device_piece *piece = NULL;
    size_t count = 0;
    sort_items(small->targets, small->count, sizeof *small->targets, lower_target);
    for (size_t i = 0; i < small->count; i++) {
        char *device = small->targets[i].device;
        struct small_transfer *write = &small->items[small->targets[i].item];
        if (!piece || (uintptr_t)device - (uintptr_t)piece->dst >= piece->size) {
            char *image =
                image_after(piece ? (char *)piece->src + piece->size : small->pool->bytes, device);
            piece = &small->pieces[count++];
            *piece = (struct device_piece){device, image, 0};
        }
        const size_t offset = (uintptr_t)device - (uintptr_t)piece->dst;
        write->image = (char *)piece->src + offset;
        piece->size = max_size(piece->size, offset + write->size);
    }
    return count;
}

static void reverse_pieces(struct small_transfers *small, size_t count)
{
    for (struct device_piece *piece = small->pieces; piece < small->pieces + count; piece++)
        *piece = (struct device_piece){(void *)piece->src, piece->dst, piece->size};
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
    const size_t count = join_writes(small);
    if (small->combines) {
        reverse_pieces(small, count);
        TRY(launch(small, count));
        reverse_pieces(small, count);
    }
    for (size_t i = 0; i < small->count; i++)
        write_image(&small->items[i]);
    return launch(small, count);
}

typedef rdma_status_t (*launcher_t)(struct small_transfers *small);

static void flush(struct small_transfers *small, launcher_t launcher)
{
    if (small->count > 0 && !small->failure)
        small->failure = launcher(small);
    small->count = small->size = 0;
    small->combines = false;
}

/* A long transfer is cut at multiples of LAUNCH_SIZE, and so never inside a number. */
static void add(struct small_transfers *small, launcher_t launcher, const char *device,
                const char *host, size_t size, struct arithmetic how)
{
    for (size_t done = 0; done < size; done += LAUNCH_SIZE) {
        const size_t part = min_size(size - done, LAUNCH_SIZE);
        if (small->count == LAUNCH_PIECES || small->size + part > LAUNCH_SIZE)
            flush(small, launcher);
        small->targets[small->count] = (struct small_target){(char *)device + done, small->count};
        small->items[small->count++] = (struct small_transfer){
            .host = (char *)host + done, .size = (uint32_t)part, .how = how};
        small->size += part;
        small->combines |= how.op != RDMA_OP_COPY;
    }
}

rdma_status_t rdmai_small_fetch(struct small_transfers *small, const struct buffer *list)
{
    for (size_t i = 0; i < BUFFER_COUNT(list, struct fetch); i++) {
        const struct fetch *fetch = &BUFFER_ITEMS(list, struct fetch)[i];
        add(small, launch_fetches, fetch->source, fetch->into->bytes + fetch->offset, fetch->size,
            (struct arithmetic){0});
    }
    flush(small, launch_fetches);
    return small->failure;
}

void rdmai_small_write(struct small_transfers *small, const struct layout *layout, char *first,
                       const char *packed, struct arithmetic how)
{
    EACH_BLOCK (layout, walk) {
        add(small, launch_writes, first + walk.offset, packed, layout->block, how);
        struct small_transfer *last = &small->items[small->count - 1];
        if (layout->block <= sizeof last->word)
            last->host = memcpy(last->word, packed, layout->block);
        packed += layout->block;
    }
}

void rdmai_small_atomic(struct small_transfers *small, char *device, const char *operands,
                        size_t size, struct arithmetic how, bool compares, char *old)
{
    add(small, launch_writes, device, operands, size, how);
    small->items[small->count - 1].old = old;
    small->items[small->count - 1].compares = compares;
    small->combines = true;
}

void rdmai_small_copy(struct small_transfers *small, char *dst, const char *src, size_t size)
{
    flush(small, launch_writes);
    if (!small->failure)
        small->failure = await_caller_work(small->job, small->caller);
    if (!small->failure)
        small->failure = rdmai_device_copy(small->job, small->pool->stream, dst, src, size);
    small->copying = true;
}

rdma_status_t rdmai_small_finish(struct small_transfers *small)
{
    flush(small, launch_writes);
    if (small->copying && !small->failure)
        small->failure = rdmai_bounce_await_all(small->job, small->pool);
    small->copying = false;
    return small->failure;
}
