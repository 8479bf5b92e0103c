/* Copies and fills. Each returns as early, or as late, as the vendors' manuals allow. */
#include "engine.h"

struct copy {
    struct op op;
    struct side to, from; /* where the bytes lie */
    size_t extent[2];
    int value; /* of a fill */
    char captured[];
};

static void perform_copy(struct op *op)
{
    const struct copy *copy = (struct copy *)op;
    check_not_stale(op->uses[0]);
    check_not_stale(op->uses[1]);
    for (size_t row = 0; row < copy->extent[1]; row++) {
        char *to = copy->to.address + row * copy->to.pitch;
        const char *from = copy->from.address + row * copy->from.pitch;
        if (to < from + copy->extent[0] && from < to + copy->extent[0])
            violation("the source and the destination of a copy overlap");
        memcpy(to, from, copy->extent[0]);
    }
    log_write(op, op->uses[0], copy->extent[0] * copy->extent[1]);
}

static void perform_fill(struct op *op)
{
    const struct copy *copy = (struct copy *)op;
    check_not_stale(op->uses[0]);
    memset(copy->to.address, copy->value, copy->extent[0]);
    log_write(op, op->uses[0], copy->extent[0]);
}

static size_t span_of(struct side side, const size_t extent[2])
{
    return (extent[1] - 1) * side.pitch + extent[0];
}

/* Moves `side` to where its bytes lie. */
static enum result resolve(struct side *side, const size_t extent[2], struct block **block)
{
    if (extent[1] > 1 && (side->pitch < extent[0] || side->pitch > PITCH_MAX))
        return misuse(BAD_VALUE, "a pitch of %zu cannot hold rows of %zu", side->pitch, extent[0]);
    STEP(locate(side->address, span_of(*side, extent), block));
    if (*block)
        side->address = (*block)->bytes + (side->address - (*block)->address);
    return DONE;
}

static void count_copy(const struct block *to, const struct block *from, size_t size)
{
    struct standin_counters *all = counters();
    struct standin_traffic *const kinds[2][2] = {{&all->on_device, &all->to_device},
                                                 {&all->to_host, &all->on_host}};
    struct standin_traffic *traffic = kinds[is_on_host(to)][is_on_host(from)];
    traffic->copies++;
    traffic->bytes += size;
    all->pageable_copies += !to || !from;
}

static bool waits(const struct block *to, const struct block *from, enum copy_manner manner)
{
    if (manner == SYNCHRONOUS)
        return is_on_host(to) || (from && is_on_host(from));
    if (is_on_host(to) && is_on_host(from))
        return true;
    if (to && from)
        return false;
    return engine.schedule == SEEDED ? engine_draw(2) : engine.schedule == EARLY;
}

enum result copy_rows(struct side to, struct side from, const size_t extent[2], void *stream_handle,
                      enum copy_manner manner, int device)
{
    struct stream *stream;
    struct block *target = NULL, *source = NULL;
    STEP(need_current(device));
    STEP(find_stream(&stream, stream_handle, device));
    if (extent[0] == 0 || extent[1] == 0)
        return DONE;
    STEP(resolve(&to, extent, &target));
    STEP(resolve(&from, extent, &source));
    count_copy(target, source, extent[0] * extent[1]);

    /* A synchronous copy from pageable memory returns once it has the bytes. */
    const bool wait = waits(target, source, manner);
    const size_t captured = manner == SYNCHRONOUS && !wait && !source ? span_of(from, extent) : 0;
    struct copy *copy = engine_allocate(sizeof *copy + captured);
    if (captured)
        from.address = memcpy(copy->captured, from.address, captured);
    copy->op = (struct op){.perform = perform_copy, .uses = {target, source}};
    copy->to = to;
    copy->from = from;
    memcpy(copy->extent, extent, sizeof copy->extent);
    const struct mark mark = enqueue(stream, &copy->op);
    if (wait)
        await(mark);
    return DONE;
}

enum result copy_line(void *to, const void *from, size_t size, void *stream_handle,
                      enum copy_manner manner, int device)
{
    return copy_rows((struct side){.address = to}, (struct side){.address = (char *)from},
                     (size_t[]){size, 1}, stream_handle, manner, device);
}

enum result expect_place(const void *address, bool on_device)
{
    const struct block *block = find_block(address);
    if (on_device ? !block : block && block->bytes != block->address)
        return misuse(BAD_VALUE, "%p is not %s memory", address, on_device ? "device" : "host");
    return DONE;
}

enum result fill_bytes(void *address, int value, size_t size, void *stream_handle, int device)
{
    struct stream *stream;
    struct block *block = NULL;
    struct side to = {.address = address};
    STEP(need_current(device));
    STEP(find_stream(&stream, stream_handle, device));
    if (size == 0)
        return DONE;
    STEP(expect_place(address, true));
    STEP(resolve(&to, (size_t[]){size, 1}, &block));
    struct copy *copy = engine_allocate(sizeof *copy);
    *copy = (struct copy){.op = {.perform = perform_fill, .uses = {block}},
                          .to = to,
                          .extent = {size},
                          .value = value};
    counters()->fills++;
    enqueue(stream, &copy->op);
    return DONE;
}

enum result prefetch(const void *address, size_t size, void *stream_handle, int device)
{
    struct stream *stream;
    struct block *block;
    STEP(find_stream(&stream, stream_handle, device));
    STEP(locate(address, size, &block));
    if (!block || block->kind != MANAGED)
        return misuse(BAD_VALUE, "%p is not managed memory", address);
    struct op *op = engine_allocate(sizeof *op);
    op->uses[0] = block;
    counters()->prefetches++;
    enqueue(stream, op);
    return DONE;
}
