/* A launch copies its pieces in no order. So writes that overlap are joined into one piece, and
 * applied in their order to its image in pinned memory. An accumulate fetches the images first. */
#include "core/shuttle.h"

#include "base/numbers.h"
#include "base/sort.h"

#include <stdlib.h>

/* What one launch takes at most. */
#define LOAD_SIZE (2 * MIB)
#define LOAD_PIECES 32768

/* An image lies as its bytes do within this many, so that the kernel can copy wide words. */
#define WIDE ((size_t)16)
#define PINNED_SIZE (LOAD_SIZE + LOAD_PIECES * WIDE)

struct write {
    char *host;
    char *image;
    uint32_t size;
    struct arithmetic how;
};

struct target {
    char *device;
    size_t write;
};

struct shuttle {
    struct staging *staging;
    struct job *job;
    char *pinned;
    rdma_status_t failure;
    bool copying;  /* the stream has copies that nobody has waited for */
    bool combines; /* the load has an accumulate */
    size_t count;
    size_t size;
    struct write writes[LOAD_PIECES];
    struct target targets[LOAD_PIECES];
    struct device_piece pieces[LOAD_PIECES];
};

void rdmai_list_fetches(struct buffer *list, const struct pattern *pattern, const char *first,
                        const struct buffer *into, const char *packed)
{
    size_t offset = (size_t)(packed - into->bytes);
    EACH_BLOCK (pattern, walk) {
        *BUFFER_PUSH(list, struct fetch) =
            (struct fetch){first + walk.offset, pattern->block, into, offset};
        offset += pattern->block;
    }
}

rdma_status_t rdmai_shuttle_open(struct shuttle **shuttle, struct staging *staging, struct job *job)
{
    void *pinned = NULL;
    TRY(rdmai_device_alloc(job, rdmai_stream_device(staging->stream), MEMORY_PINNED, PINNED_SIZE,
                           &pinned));
    *shuttle = calloc(1, sizeof **shuttle);
    if (!*shuttle) {
        rdmai_device_free(pinned);
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of device transfers");
    }
    (*shuttle)->staging = staging;
    (*shuttle)->job = job;
    (*shuttle)->pinned = pinned;
    return RDMA_SUCCESS;
}

void rdmai_shuttle_close(struct shuttle *shuttle)
{
    if (shuttle)
        rdmai_device_free(shuttle->pinned);
    free(shuttle);
}

static rdma_status_t launch(struct shuttle *shuttle, size_t count)
{
    TRY(rdmai_staging_order(shuttle->staging, shuttle->job));
    TRY(rdmai_device_copy_pieces(shuttle->job, shuttle->staging->stream, shuttle->pieces, count));
    shuttle->copying = false;
    return rdmai_stream_await(shuttle->job, shuttle->staging->stream);
}

/* The place for the image of `device`, at `end` or just after it. */
static char *image_after(char *end, const char *device)
{
    return end + ((uintptr_t)device - (uintptr_t)end) % WIDE;
}

static rdma_status_t fetch_load(struct shuttle *shuttle)
{
    char *end = shuttle->pinned;
    for (size_t i = 0; i < shuttle->count; i++) {
        char *image = image_after(end, shuttle->targets[i].device);
        shuttle->pieces[i] =
            (struct device_piece){image, shuttle->targets[i].device, shuttle->writes[i].size};
        end = image + shuttle->writes[i].size;
    }
    TRY(launch(shuttle, shuttle->count));
    for (size_t i = 0; i < shuttle->count; i++)
        copy_bytes(shuttle->writes[i].host, shuttle->pieces[i].dst, shuttle->pieces[i].size);
    return RDMA_SUCCESS;
}

static bool lower_target(const void *a, const void *b)
{
    return (uintptr_t)((const struct target *)a)->device <
           (uintptr_t)((const struct target *)b)->device;
}

/* Gives each write its image, and the number of pieces. */
static size_t join_writes(struct shuttle *shuttle)
{
    struct device_piece *piece = NULL;
    size_t count = 0;
    sort_items(shuttle->targets, shuttle->count, sizeof *shuttle->targets, lower_target);
    for (size_t i = 0; i < shuttle->count; i++) {
        char *device = shuttle->targets[i].device;
        struct write *write = &shuttle->writes[shuttle->targets[i].write];
        if (!piece || (uintptr_t)device - (uintptr_t)piece->dst >= piece->size) {
            char *image =
                image_after(piece ? (char *)piece->src + piece->size : shuttle->pinned, device);
            piece = &shuttle->pieces[count++];
            *piece = (struct device_piece){device, image, 0};
        }
        const size_t offset = (uintptr_t)device - (uintptr_t)piece->dst;
        write->image = (char *)piece->src + offset;
        piece->size = max_size(piece->size, offset + write->size);
    }
    return count;
}

static void reverse_pieces(struct shuttle *shuttle, size_t count)
{
    for (struct device_piece *piece = shuttle->pieces; piece < shuttle->pieces + count; piece++)
        *piece = (struct device_piece){(void *)piece->src, piece->dst, piece->size};
}

static rdma_status_t write_load(struct shuttle *shuttle)
{
    const size_t count = join_writes(shuttle);
    if (shuttle->combines) {
        reverse_pieces(shuttle, count);
        TRY(launch(shuttle, count));
        reverse_pieces(shuttle, count);
    }
    for (const struct write *write = shuttle->writes; write < shuttle->writes + shuttle->count;
         write++) {
        if (write->how.op == RDMA_OP_COPY)
            copy_bytes(write->image, write->host, write->size);
        else
            rdmai_accumulate(write->image, write->host, write->size, (rdma_type_t)write->how.type,
                             (rdma_op_t)write->how.op);
    }
    return launch(shuttle, count);
}

typedef rdma_status_t (*carry_t)(struct shuttle *shuttle);

static void unload(struct shuttle *shuttle, carry_t carry)
{
    if (shuttle->count > 0 && !shuttle->failure)
        shuttle->failure = carry(shuttle);
    shuttle->count = shuttle->size = 0;
    shuttle->combines = false;
}

/* Cuts at multiples of LOAD_SIZE from the start, and so never inside a number. */
static void load(struct shuttle *shuttle, carry_t carry, const char *device, const char *host,
                 size_t size, struct arithmetic how)
{
    for (size_t done = 0; done < size; done += LOAD_SIZE) {
        const size_t part = min_size(size - done, LOAD_SIZE);
        if (shuttle->count == LOAD_PIECES || shuttle->size + part > LOAD_SIZE)
            unload(shuttle, carry);
        shuttle->targets[shuttle->count] = (struct target){(char *)device + done, shuttle->count};
        shuttle->writes[shuttle->count++] =
            (struct write){(char *)host + done, NULL, (uint32_t)part, how};
        shuttle->size += part;
        shuttle->combines |= how.op != RDMA_OP_COPY;
    }
}

rdma_status_t rdmai_shuttle_fetch(struct shuttle *shuttle, const struct buffer *list)
{
    for (size_t i = 0; i < BUFFER_COUNT(list, struct fetch); i++) {
        const struct fetch *fetch = &BUFFER_ITEMS(list, struct fetch)[i];
        load(shuttle, fetch_load, fetch->source, fetch->into->bytes + fetch->offset, fetch->size,
             (struct arithmetic){0});
    }
    unload(shuttle, fetch_load);
    return shuttle->failure;
}

void rdmai_shuttle_write(struct shuttle *shuttle, const struct pattern *pattern, char *first,
                         const char *packed, struct arithmetic how)
{
    EACH_BLOCK (pattern, walk) {
        load(shuttle, write_load, first + walk.offset, packed, pattern->block, how);
        packed += pattern->block;
    }
}

void rdmai_shuttle_copy(struct shuttle *shuttle, char *dst, const char *src, size_t size)
{
    unload(shuttle, write_load);
    if (!shuttle->failure)
        shuttle->failure = rdmai_staging_order(shuttle->staging, shuttle->job);
    if (!shuttle->failure)
        shuttle->failure =
            rdmai_device_copy(shuttle->job, shuttle->staging->stream, dst, src, size);
    shuttle->copying = true;
}

rdma_status_t rdmai_shuttle_finish(struct shuttle *shuttle)
{
    unload(shuttle, write_load);
    if (shuttle->copying && !shuttle->failure)
        shuttle->failure = rdmai_stream_await(shuttle->job, shuttle->staging->stream);
    shuttle->copying = false;
    return shuttle->failure;
}
