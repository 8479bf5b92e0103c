/* A launch copies its pieces in no order. So writes that overlap are joined into one piece, and
 * applied in their order to its image in pinned memory. An accumulate fetches the images first. */
#include "device/bounce_batch.h"

#include "layout/reduce.h"
#include "util/sort.h"

#include <stdlib.h>

/* What one launch takes at most. */
#define LOAD_SIZE (2 * MIB)
#define LOAD_PIECES 32768

/* An image lies as its bytes do within this many, so that the kernel can copy wide words. */
#define WIDE ((size_t)16)
#define PINNED_SIZE (LOAD_SIZE + LOAD_PIECES * WIDE)

struct bounced_write {
    char *host;
    char *image;
    uint32_t size;
    struct arithmetic how;
};

struct target {
    char *device;
    size_t write;
};

struct bounce_batch {
    struct bounce_pool *bounce_pool;
    struct job *job;
    char *pinned;
    rdma_status_t failure;
    bool copying;  /* the stream has copies that nobody has waited for */
    bool combines; /* the load has an accumulate */
    size_t count;
    size_t size;
    struct bounced_write writes[LOAD_PIECES];
    struct target targets[LOAD_PIECES];
    struct device_piece pieces[LOAD_PIECES];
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

rdma_status_t rdmai_bounce_batch_open(struct bounce_batch **bounce_batch,
                                      struct bounce_pool *bounce_pool, struct job *job)
{
    void *pinned = NULL;
    TRY(rdmai_device_alloc(job, rdmai_stream_device(bounce_pool->stream), MEMORY_PINNED,
                           PINNED_SIZE, &pinned));
    *bounce_batch = calloc(1, sizeof **bounce_batch);
    if (!*bounce_batch) {
        rdmai_device_free(pinned);
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of device transfers");
    }
    (*bounce_batch)->bounce_pool = bounce_pool;
    (*bounce_batch)->job = job;
    (*bounce_batch)->pinned = pinned;
    return RDMA_SUCCESS;
}

void rdmai_bounce_batch_close(struct bounce_batch *bounce_batch)
{
    if (bounce_batch)
        rdmai_device_free(bounce_batch->pinned);
    free(bounce_batch);
}

static rdma_status_t launch(struct bounce_batch *bounce_batch, size_t count)
{
    TRY(rdmai_bounce_pool_order(bounce_batch->bounce_pool, bounce_batch->job));
    TRY(rdmai_device_copy_pieces(bounce_batch->job, bounce_batch->bounce_pool->stream,
                                 bounce_batch->pieces, count));
    bounce_batch->copying = false;
    return rdmai_stream_await(bounce_batch->job, bounce_batch->bounce_pool->stream);
}

/* The place for the image of `device`, at `end` or just after it. */
static char *image_after(char *end, const char *device)
{
    return end + ((uintptr_t)device - (uintptr_t)end) % WIDE;
}

static rdma_status_t fetch_load(struct bounce_batch *bounce_batch)
{
    char *end = bounce_batch->pinned;
    for (size_t i = 0; i < bounce_batch->count; i++) {
        char *image = image_after(end, bounce_batch->targets[i].device);
        bounce_batch->pieces[i] = (struct device_piece){image, bounce_batch->targets[i].device,
                                                        bounce_batch->writes[i].size};
        end = image + bounce_batch->writes[i].size;
    }
    TRY(launch(bounce_batch, bounce_batch->count));
    for (size_t i = 0; i < bounce_batch->count; i++)
        copy_bytes(bounce_batch->writes[i].host, bounce_batch->pieces[i].dst,
                   bounce_batch->pieces[i].size);
    return RDMA_SUCCESS;
}

static bool lower_target(const void *a, const void *b)
{
    return (uintptr_t)((const struct target *)a)->device <
           (uintptr_t)((const struct target *)b)->device;
}

/* Gives each write its image, and the number of pieces. */
static size_t join_writes(struct bounce_batch *bounce_batch)
{
    struct device_piece *piece = NULL;
    size_t count = 0;
    sort_items(bounce_batch->targets, bounce_batch->count, sizeof *bounce_batch->targets,
               lower_target);
    for (size_t i = 0; i < bounce_batch->count; i++) {
        char *device = bounce_batch->targets[i].device;
        struct bounced_write *write = &bounce_batch->writes[bounce_batch->targets[i].write];
        if (!piece || (uintptr_t)device - (uintptr_t)piece->dst >= piece->size) {
            char *image = image_after(
                piece ? (char *)piece->src + piece->size : bounce_batch->pinned, device);
            piece = &bounce_batch->pieces[count++];
            *piece = (struct device_piece){device, image, 0};
        }
        const size_t offset = (uintptr_t)device - (uintptr_t)piece->dst;
        write->image = (char *)piece->src + offset;
        piece->size = max_size(piece->size, offset + write->size);
    }
    return count;
}

static void reverse_pieces(struct bounce_batch *bounce_batch, size_t count)
{
    for (struct device_piece *piece = bounce_batch->pieces; piece < bounce_batch->pieces + count;
         piece++)
        *piece = (struct device_piece){(void *)piece->src, piece->dst, piece->size};
}

static rdma_status_t write_load(struct bounce_batch *bounce_batch)
{
    const size_t count = join_writes(bounce_batch);
    if (bounce_batch->combines) {
        reverse_pieces(bounce_batch, count);
        TRY(launch(bounce_batch, count));
        reverse_pieces(bounce_batch, count);
    }
    for (const struct bounced_write *write = bounce_batch->writes;
         write < bounce_batch->writes + bounce_batch->count; write++) {
        if (write->how.op == RDMA_OP_COPY)
            copy_bytes(write->image, write->host, write->size);
        else
            rdmai_accumulate(write->image, write->host, write->size, (rdma_type_t)write->how.type,
                             (rdma_op_t)write->how.op);
    }
    return launch(bounce_batch, count);
}

typedef rdma_status_t (*carry_t)(struct bounce_batch *bounce_batch);

static void unload(struct bounce_batch *bounce_batch, carry_t carry)
{
    if (bounce_batch->count > 0 && !bounce_batch->failure)
        bounce_batch->failure = carry(bounce_batch);
    bounce_batch->count = bounce_batch->size = 0;
    bounce_batch->combines = false;
}

/* Cuts at multiples of LOAD_SIZE from the start, and so never inside a number. */
static void load(struct bounce_batch *bounce_batch, carry_t carry, const char *device,
                 const char *host, size_t size, struct arithmetic how)
{
    for (size_t done = 0; done < size; done += LOAD_SIZE) {
        const size_t part = min_size(size - done, LOAD_SIZE);
        if (bounce_batch->count == LOAD_PIECES || bounce_batch->size + part > LOAD_SIZE)
            unload(bounce_batch, carry);
        bounce_batch->targets[bounce_batch->count] =
            (struct target){(char *)device + done, bounce_batch->count};
        bounce_batch->writes[bounce_batch->count++] =
            (struct bounced_write){(char *)host + done, NULL, (uint32_t)part, how};
        bounce_batch->size += part;
        bounce_batch->combines |= how.op != RDMA_OP_COPY;
    }
}

rdma_status_t rdmai_bounce_batch_fetch(struct bounce_batch *bounce_batch, const struct buffer *list)
{
    for (size_t i = 0; i < BUFFER_COUNT(list, struct fetch); i++) {
        const struct fetch *fetch = &BUFFER_ITEMS(list, struct fetch)[i];
        load(bounce_batch, fetch_load, fetch->source, fetch->into->bytes + fetch->offset,
             fetch->size, (struct arithmetic){0});
    }
    unload(bounce_batch, fetch_load);
    return bounce_batch->failure;
}

void rdmai_bounce_batch_write(struct bounce_batch *bounce_batch, const struct layout *layout,
                              char *first, const char *packed, struct arithmetic how)
{
    EACH_BLOCK (layout, walk) {
        load(bounce_batch, write_load, first + walk.offset, packed, layout->block, how);
        packed += layout->block;
    }
}

void rdmai_bounce_batch_copy(struct bounce_batch *bounce_batch, char *dst, const char *src,
                             size_t size)
{
    unload(bounce_batch, write_load);
    if (!bounce_batch->failure)
        bounce_batch->failure =
            rdmai_bounce_pool_order(bounce_batch->bounce_pool, bounce_batch->job);
    if (!bounce_batch->failure)
        bounce_batch->failure =
            rdmai_device_copy(bounce_batch->job, bounce_batch->bounce_pool->stream, dst, src, size);
    bounce_batch->copying = true;
}

rdma_status_t rdmai_bounce_batch_finish(struct bounce_batch *bounce_batch)
{
    unload(bounce_batch, write_load);
    if (bounce_batch->copying && !bounce_batch->failure)
        bounce_batch->failure =
            rdmai_stream_await(bounce_batch->job, bounce_batch->bounce_pool->stream);
    bounce_batch->copying = false;
    return bounce_batch->failure;
}
