/* Many copies with one launch.
 *
 * The pieces become a table of tiles in pinned memory. Where kernels reach pinned memory and take
 * any address, that is all. Under OpenCL, each side is named by one of the launch's buffer
 * arguments, and the table and the pinned sides pass through a copy on the device. */
#include "device/layer.h"

#include "layout/tile_kernel.h"

#include <stdlib.h>

/* A larger piece is left to the driver, as the cost of a call is small beside its copy. */
#define SMALL_MAX (256 * KIB)
#define TILE_MAX (4 * KIB)
#define LANES_MAX 32
#define TABLE_MIN (64 * KIB)

enum { TABLE, ANYWHERE, PINNED_SOURCES = ANYWHERE, PINNED_DESTINATIONS, FIRST_ON_DEVICE };

/* Launch after launch fills it from its start. `left` is recorded when it is full, and once that is
 * complete the table can be used again. */
struct tile_table {
    struct tile_table *next;
    char *bytes;
    size_t size, used;
    rdma_event_t left;
};

struct piece_room {
    struct tile_table *tables; /* the one in use is the first */
    char *mirror;
    size_t mirror_size;
};

struct tile_launch {
    struct job *job;
    rdma_stream_t *stream;
    struct tile *tiles;
    size_t count;
    size_t largest;
    struct kernel_call call;
    struct range bounds[KERNEL_BUFFERS]; /* of each buffer's allocation */
    struct {
        uintptr_t low, high;
    } pinned[FIRST_ON_DEVICE];
};

void rdmai_pieces_close(rdma_stream_t *stream)
{
    struct piece_room *room = stream->room;
    if (!room)
        return;
    for (struct tile_table *table = room->tables, *next; table; table = next) {
        next = table->next;
        backend()->event_destroy(&table->left);
        backend()->release(UNHEARD, stream->device, MEMORY_PINNED, table->bytes);
        free(table);
    }
    if (room->mirror)
        backend()->release(UNHEARD, stream->device, MEMORY_DEVICE, room->mirror);
    free(room);
}

static rdma_status_t add_table(struct job *job, rdma_stream_t *stream, size_t size)
{
    struct tile_table *table = calloc(1, sizeof *table);
    if (!table)
        return no_memory_for(job, "a table of copies");
    void *bytes = NULL;
    table->left.device = stream->device;
    rdma_status_t status = backend()->event_create(job, &table->left);
    if (!status && (status = backend()->allocate(job, stream->device, MEMORY_PINNED, size, &bytes)))
        backend()->event_destroy(&table->left);
    if (status) {
        free(table);
        return status;
    }
    table->bytes = bytes;
    table->size = size;
    table->next = stream->room->tables;
    stream->room->tables = table;
    return RDMA_SUCCESS;
}

/* Puts first a table with `size` bytes that no queued launch reads. Never waits for the device. */
static rdma_status_t make_room(struct job *job, rdma_stream_t *stream, size_t size)
{
    if (!stream->room && !(stream->room = calloc(1, sizeof *stream->room)))
        return no_memory_for(job, "a table of copies");
    struct tile_table *full = stream->room->tables;
    if (!full)
        return add_table(job, stream, max_size(size, TABLE_MIN));
    if (size <= full->size - full->used)
        return RDMA_SUCCESS;

    TRY(backend()->event_record(job, &full->left, stream));
    size_t largest = full->size;
    for (struct tile_table **link = &full->next, *table; (table = *link); link = &table->next) {
        bool idle = table->size >= size && table->used == 0;
        largest = max_size(largest, table->size);
        if (table->size >= size && !idle)
            TRY(backend()->event_query(job, &table->left, &idle));
        if (idle) {
            *link = table->next;
            table->next = full;
            table->used = 0;
            stream->room->tables = table;
            return RDMA_SUCCESS;
        }
    }
    return add_table(job, stream, max_size(size, 2 * largest));
}

void rdmai_pieces_ended(rdma_stream_t *stream)
{
    for (struct tile_table *table = stream->room ? stream->room->tables : NULL; table;
         table = table->next)
        table->used = 0;
}

static bool is_in(struct range bounds, const void *address)
{
    return (uintptr_t)address - bounds.start < bounds.size;
}

/* The buffer of the call in which a side lies, or -1 if the call has none left for it. */
static int find_buffer(struct tile_launch *next, const void *address, int if_pinned)
{
    struct kernel_call *call = &next->call;
    if (is_in(next->bounds[if_pinned], address))
        return if_pinned;
    for (size_t i = FIRST_ON_DEVICE; i < call->buffers; i++) {
        if (is_in(next->bounds[i], address))
            return (int)i;
    }
    struct device_allocation allocation;
    if (backend()->inspect(address, &allocation)) {
        if (call->buffers == KERNEL_BUFFERS)
            return -1;
        next->bounds[call->buffers] = range_of(allocation.base, allocation.size);
        call->buffer[call->buffers] = allocation.base;
        return (int)call->buffers++;
    }
    if (next->bounds[if_pinned].size == 0)
        next->bounds[if_pinned] = rdmai_memory_bounds(address);
    return is_in(next->bounds[if_pinned], address) ? if_pinned : -1;
}

static uint64_t offset_in(struct tile_launch *next, int buffer, const void *address, size_t size)
{
    const uintptr_t start = (uintptr_t)address;
    if (buffer >= FIRST_ON_DEVICE)
        return start - next->bounds[buffer].start;
    const bool first = next->pinned[buffer].high == 0;
    next->pinned[buffer].low = first ? start : min_size(next->pinned[buffer].low, start);
    next->pinned[buffer].high = max_size(next->pinned[buffer].high, start + size);
    return start;
}

/* False if the piece is left to the driver. */
static bool add_tiles(struct tile_launch *next, const struct device_piece *piece)
{
    struct tile tile = {(uintptr_t)piece->dst, (uintptr_t)piece->src, 0, ANYWHERE, ANYWHERE};
    if (backend()->handles) {
        const int to = find_buffer(next, piece->dst, PINNED_DESTINATIONS);
        const int from = find_buffer(next, piece->src, PINNED_SOURCES);
        if (to < 0 || from < 0)
            return false;
        tile = (struct tile){offset_in(next, to, piece->dst, piece->size),
                             offset_in(next, from, piece->src, piece->size), 0, to, from};
    }
    for (size_t left = piece->size; left > 0; left -= tile.size) {
        tile.size = min_size(left, TILE_MAX);
        next->tiles[next->count++] = tile;
        tile.dst += tile.size;
        tile.src += tile.size;
    }
    next->largest = max_size(next->largest, piece->size);
    return true;
}

/* The back end keeps a buffer that is released for as long as queued work uses it. */
static rdma_status_t grow_mirror(struct job *job, rdma_stream_t *stream, size_t size)
{
    struct piece_room *room = stream->room;
    if (size <= room->mirror_size)
        return RDMA_SUCCESS;
    void *mirror = NULL;
    size = max_size(size, 2 * room->mirror_size);
    TRY(backend()->allocate(job, stream->device, MEMORY_DEVICE, size, &mirror));
    if (room->mirror)
        backend()->release(UNHEARD, stream->device, MEMORY_DEVICE, room->mirror);
    room->mirror = mirror;
    room->mirror_size = size;
    return RDMA_SUCCESS;
}

/* Destinations go to the mirror too, as the bytes between them come back with them. */
static rdma_status_t fill_mirror(struct tile_launch *next)
{
    size_t offsets[FIRST_ON_DEVICE];
    size_t end = 0;
    next->pinned[TABLE].low = (uintptr_t)next->tiles;
    next->pinned[TABLE].high = (uintptr_t)(next->tiles + next->count);
    for (int i = 0; i < FIRST_ON_DEVICE; i++) {
        offsets[i] = round_up(end, CACHE_LINE) + next->pinned[i].low % CACHE_LINE;
        end = offsets[i] + (next->pinned[i].high - next->pinned[i].low);
    }
    TRY(grow_mirror(next->job, next->stream, end + 1));
    for (struct tile *tile = next->tiles; tile < next->tiles + next->count; tile++) {
        if (tile->src_buffer == PINNED_SOURCES)
            tile->src -= next->pinned[PINNED_SOURCES].low;
        if (tile->dst_buffer == PINNED_DESTINATIONS)
            tile->dst -= next->pinned[PINNED_DESTINATIONS].low;
    }
    for (int i = 0; i < FIRST_ON_DEVICE; i++) {
        char *image = next->stream->room->mirror + offsets[i];
        next->call.buffer[i] = image;
        TRY(rdmai_device_copy(next->job, next->stream, image, (void *)next->pinned[i].low,
                              next->pinned[i].high - next->pinned[i].low));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t launch(struct tile_launch *next, const struct device_kernel *kernel)
{
    struct kernel_call *call = &next->call;
    unsigned shift = 0;
    while (1U << shift < LANES_MAX && (size_t)WIDEST_UNIT << shift < next->largest)
        shift++;
    call->threads = next->count << shift;
    call->value[0] = next->count;
    call->value[1] = shift;
    call->buffer[TABLE] = next->tiles;
    if (!backend()->handles)
        return rdmai_kernel_launch(next->job, next->stream, kernel, call);

    TRY(fill_mirror(next));
    TRY(rdmai_kernel_launch(next->job, next->stream, kernel, call));
    const uintptr_t low = next->pinned[PINNED_DESTINATIONS].low;
    return rdmai_device_copy(next->job, next->stream, (void *)low,
                             call->buffer[PINNED_DESTINATIONS],
                             next->pinned[PINNED_DESTINATIONS].high - low);
}

static bool is_small(const struct device_piece *piece, size_t largest)
{
    return piece->size > 0 && piece->size <= largest;
}

static rdma_status_t copy_each_small(struct job *job, rdma_stream_t *stream,
                                     const struct device_piece *pieces, size_t count,
                                     size_t largest)
{
    for (const struct device_piece *piece = pieces; piece < pieces + count; piece++) {
        if (is_small(piece, largest))
            TRY(rdmai_device_copy(job, stream, piece->dst, piece->src, piece->size));
    }
    return RDMA_SUCCESS;
}

/* A kernel reaches the memory of another device only if the application has enabled that. */
static bool has_one_device(void)
{
    const uint64_t open = rdmai_layer.open;
    return (open & (open - 1)) == 0;
}

static rdma_status_t copy_pieces(struct job *job, rdma_stream_t *stream,
                                 const struct device_piece *pieces, size_t count)
{
    return rdmai_device_copy_pieces_up_to(job, stream, pieces, count, SMALL_MAX);
}

rdma_status_t rdmai_device_copy_pieces_up_to(struct job *job, rdma_stream_t *stream,
                                             const struct device_piece *pieces, size_t count,
                                             size_t largest)
{
    size_t small = 0;
    size_t tiles = 0;
    for (const struct device_piece *piece = pieces; piece < pieces + count; piece++) {
        small += is_small(piece, largest);
        tiles += is_small(piece, largest) ? (piece->size - 1) / TILE_MAX + 1 : 0;
    }
    const struct device_kernel *kernel = NULL;
    if (small > 1 && has_one_device()) {
        struct job aside = *job; /* a fallback must not replace the cause of the caller's error */
        kernel = rdmai_kernel_find(&aside, stream->device, "copy_tiles");
    }

    struct tile_launch next = {job, stream, .call.buffers = FIRST_ON_DEVICE};
    const rdma_status_t room = kernel ? make_room(job, stream, tiles * sizeof(struct tile)) : 0;
    if (room && room != RDMA_ERR_NO_MEMORY) /* the driver's copies need no table */
        return room;
    if (kernel && !room) {
        struct tile_table *table = stream->room->tables;
        next.tiles = (struct tile *)(void *)(table->bytes + table->used);
        table->used += tiles * sizeof(struct tile);
    }
    for (const struct device_piece *piece = pieces; piece < pieces + count; piece++) {
        if (!next.tiles || !is_small(piece, largest) || !add_tiles(&next, piece))
            TRY(rdmai_device_copy(job, stream, piece->dst, piece->src, piece->size));
    }
    const rdma_status_t status = next.count ? launch(&next, kernel) : RDMA_SUCCESS;
    /* The driver's copies need no mirror either. Copying a piece twice does no harm. */
    return status == RDMA_ERR_NO_MEMORY ? copy_each_small(job, stream, pieces, count, largest)
                                        : status;
}

/* Threads may share the application's stream, and so its tables. */
rdma_status_t rdmai_device_copy_pieces(struct job *job, rdma_stream_t *stream,
                                       const struct device_piece *pieces, size_t count)
{
    pthread_mutex_lock(&stream->joining);
    const rdma_status_t status = copy_pieces(job, stream, pieces, count);
    pthread_mutex_unlock(&stream->joining);
    return status;
}
