/* Streams, and when their work runs.
 *
 * Each stream has a thread, which sleeps until its next operation is due. Whoever holds the lock
 * does all the work that is ready, so that a busy machine does not pay a switch of threads for
 * each operation. */
#include "engine.h"

#include <stdlib.h>
#include <time.h>

#define NEVER UINT64_MAX
#define PATIENCE_NS 500000000 /* as on a real device, work runs in the end though nobody waits */
#define JITTER_NS 200000
#define RELAXED_MODE 2
#define LEGACY_HANDLE ((void *)1)
#define PER_THREAD_HANDLE ((void *)2)

struct stream {
    struct stream *next;
    int device, priority;
    void *context;
    bool blocking, is_legacy, destroyed, counted, captured;
    struct op *first, *last;
    uint64_t queued, needed, done;
    uint64_t alarm; /* when its thread will wake by itself */
    pthread_cond_t wake;
};

/* None is ever freed, so a mark may keep pointing at one. */
static struct stream *streams, *retired;
static bool capturing, capture_is_invalid;
static _Thread_local int capture_mode;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static bool is_reached(struct mark mark)
{
    if (mark.slot)
        return mark.slot->completed >= mark.ticket;
    return !mark.stream || mark.stream->done >= mark.ticket;
}

/* Says whether that is news to a local stream. */
static bool want(struct mark mark)
{
    if (mark.slot && mark.slot->wanted < mark.ticket) {
        raise_to(&mark.slot->wanted, (uint32_t)mark.ticket);
        ring(mark.board);
    }
    if (!mark.stream || mark.stream->needed >= mark.ticket)
        return false;
    mark.stream->needed = mark.ticket;
    return true;
}

static bool is_due(const struct stream *stream, uint64_t time)
{
    return stream->first && (stream->needed > stream->done || time >= stream->first->deadline);
}

static void finish_first(struct stream *stream)
{
    struct op *op = stream->first;
    if (op->signals.slot)
        raise_to(&op->signals.slot->completed, (uint32_t)op->signals.ticket);
    stream->first = op->next;
    stream->done++;
    free(op);
    pthread_cond_broadcast(&progress);
}

/* Gives the stream whose first operation runs next, and passes on what the others wait for. */
static struct stream *choose(uint64_t time)
{
    struct stream *chosen = NULL;
    for (bool news = true; news;) {
        news = false;
        for (struct stream *stream = streams; stream; stream = stream->next) {
            if (!is_due(stream, time))
                continue;
            const struct op *op = stream->first;
            if (!is_reached(op->after))
                news |= want(op->after);
            else if (!op->on_own_thread && (!chosen || op->rank > chosen->first->rank))
                chosen = stream;
        }
    }
    return chosen;
}

/* When the stream's own thread has to act. Whoever reaches a local mark goes on from there. */
static uint64_t next_duty(const struct stream *stream, uint64_t time)
{
    if (!stream->first)
        return stream->destroyed ? 0 : NEVER;
    if (!is_due(stream, time))
        return stream->first->deadline;
    return stream->first->after.stream && !is_reached(stream->first->after) ? NEVER : 0;
}

/* Gives the time up to which all was done. */
static uint64_t do_ready_work(void)
{
    const uint64_t time = now();
    for (struct stream *stream; (stream = choose(time));) {
        if (stream->first->perform)
            stream->first->perform(stream->first);
        finish_first(stream);
    }
    for (struct stream *stream = streams; stream; stream = stream->next) {
        if (next_duty(stream, time) < stream->alarm)
            pthread_cond_signal(&stream->wake);
    }
    return time;
}

static void sleep_for_ticket(struct mark mark)
{
    const uint32_t seen = mark.slot->completed;
    if (seen < mark.ticket)
        sleep_on(&mark.slot->completed, seen);
}

static void do_duty(struct stream *stream, uint64_t time)
{
    struct op *op = stream->first;
    stream->alarm = next_duty(stream, time);
    if (stream->alarm == NEVER) {
        pthread_cond_wait(&stream->wake, &engine.lock);
    } else if (stream->alarm > 0) {
        const struct timespec until = {(time_t)(stream->alarm / 1000000000),
                                       (long)(stream->alarm % 1000000000)};
        pthread_cond_clockwait(&stream->wake, &engine.lock, CLOCK_MONOTONIC, &until);
    } else if (op && op->after.slot) {
        sleep_for_ticket(op->after);
    } else if (op && op->on_own_thread) {
        pthread_mutex_unlock(&engine.lock);
        op->perform(op);
        pthread_mutex_lock(&engine.lock);
        finish_first(stream);
    }
    stream->alarm = 0;
}

static void *serve(void *argument)
{
    struct stream *stream = argument, **link = &streams;
    pthread_mutex_lock(&engine.lock);
    for (uint64_t time = do_ready_work(); stream->first || !stream->destroyed;
         time = do_ready_work())
        do_duty(stream, time);
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    stream->next = retired;
    retired = stream;
    pthread_mutex_unlock(&engine.lock);
    return NULL;
}

static struct stream *add_stream(bool blocking, int priority, int device)
{
    struct stream *stream = engine_allocate(sizeof *stream);
    *stream = (struct stream){
        .next = streams, .device = device, .priority = priority, .blocking = blocking};
    stream->context = made_context;
    pthread_cond_init(&stream->wake, NULL);
    start_thread(serve, stream);
    return streams = stream;
}

enum result create_stream(void **handle, bool blocking, int priority, int device)
{
    STEP(need_context(device));
    struct stream *stream = add_stream(blocking, priority, device);
    stream->counted = note_made(STANDIN_STREAM);
    *handle = stream;
    return DONE;
}

static bool is_in(const struct stream *stream, int device, const void *context)
{
    return stream->device == device && stream->context == context;
}

/* Each context has its own. */
static struct stream *legacy_stream(int device)
{
    struct stream *stream = streams;
    while (stream && !(stream->is_legacy && is_in(stream, device, made_context)))
        stream = stream->next;
    if (!stream)
        stream = add_stream(true, 0, device);
    stream->is_legacy = true;
    return stream;
}

enum result find_stream(struct stream **stream, void *handle, int device)
{
    static _Thread_local struct stream *per_thread[DEVICES_MAX];
    if (!handle || handle == LEGACY_HANDLE || handle == PER_THREAD_HANDLE) {
        STEP(need_context(device));
        if (handle == PER_THREAD_HANDLE && !per_thread[device])
            per_thread[device] = add_stream(true, 0, device);
        handle = handle == PER_THREAD_HANDLE ? per_thread[device] : legacy_stream(device);
    }
    for (*stream = streams; *stream; *stream = (*stream)->next) {
        if (*stream == handle && !(*stream)->destroyed)
            return DONE;
    }
    violation("%p is no stream, or it was destroyed", handle);
}

/* Its queued work still runs. */
enum result destroy_stream(void *handle)
{
    struct stream *stream;
    if ((uintptr_t)handle <= (uintptr_t)PER_THREAD_HANDLE)
        return misuse(BAD_HANDLE, "a default stream cannot be destroyed");
    STEP(find_stream(&stream, handle, NO_DEVICE));
    stream->destroyed = true;
    note_gone(STANDIN_STREAM, stream->counted);
    do_ready_work();
    return DONE;
}

enum result describe_stream(struct stream_facts *facts, void *handle, int device)
{
    struct stream *stream;
    STEP(find_stream(&stream, handle, device));
    *facts = (struct stream_facts){stream->priority, stream->blocking};
    return DONE;
}

int device_of(const struct stream *stream)
{
    return stream->device;
}

void *made_context_of(const struct stream *stream)
{
    return stream->context;
}

bool is_captured(const struct stream *stream)
{
    return stream->captured;
}

enum result begin_capture(void *handle, int device)
{
    struct stream *stream;
    STEP(find_stream(&stream, handle, device));
    return stream->is_legacy ? IN_CAPTURE : ANSWER(&stream->captured, capturing = true);
}

enum result end_capture(void)
{
    const bool invalid = capture_is_invalid;
    for (struct stream *stream = streams; stream; stream = stream->next)
        stream->captured = false;
    capturing = capture_is_invalid = false;
    return invalid ? IN_CAPTURE : DONE;
}

enum result ask_capture(bool *captured, void *handle, int device)
{
    struct stream *stream;
    STEP(find_stream(&stream, handle, device));
    for (const struct stream *other = streams; other && stream->is_legacy; other = other->next) {
        if (other->captured && other->blocking && is_in(other, stream->device, stream->context))
            return JOINS_CAPTURE;
    }
    return ANSWER(captured, stream->captured);
}

enum result exchange_capture_mode(int *mode)
{
    const int before = capture_mode;
    capture_mode = *mode;
    return ANSWER(mode, before);
}

enum result need_leave_to_wait(void)
{
    const bool forbidden = capturing && capture_mode != RELAXED_MODE;
    capture_is_invalid |= forbidden;
    return forbidden ? IN_CAPTURE : DONE;
}

static enum result need_no_capture(const struct stream *stream)
{
    capture_is_invalid |= stream->captured;
    return stream->captured ? IN_CAPTURE : DONE;
}

static struct mark end_of(struct stream *stream)
{
    return (struct mark){.stream = stream, .ticket = stream->queued};
}

static void append(struct stream *stream, struct op *op)
{
    static uint64_t serial;
    const enum schedule manner = engine.schedule == SEEDED ? engine_draw(3) : engine.schedule;
    op->rank = engine.schedule == SEEDED ? engine_draw(NEVER) : ++serial;
    if (manner != EARLY)
        op->deadline = now() + (manner == LATE ? PATIENCE_NS : engine_draw(JITTER_NS));
    *(stream->first ? &stream->last->next : &stream->first) = op;
    stream->last = op;
    stream->queued++;
}

/* A device's legacy stream and its other blocking streams wait for each other. */
static void join_blocking_streams(struct stream *stream)
{
    for (struct stream *other = streams; other && stream->blocking; other = other->next) {
        if (other != stream && other->first && other->blocking &&
            is_in(other, stream->device, stream->context) &&
            (stream->is_legacy || other->is_legacy)) {
            struct op *op = engine_allocate(sizeof *op);
            op->after = end_of(other);
            append(stream, op);
        }
    }
}

struct mark enqueue(struct stream *stream, struct op *op)
{
    if (stream->captured) {
        free(op);
        return (struct mark){0};
    }
    join_blocking_streams(stream);
    log_queued(op, stream);
    append(stream, op);
    const struct mark mark = end_of(stream);
    do_ready_work();
    return mark;
}

void await(struct mark mark)
{
    want(mark);
    do_ready_work();
    while (!is_reached(mark)) {
        if (mark.slot)
            sleep_for_ticket(mark);
        else
            pthread_cond_wait(&progress, &engine.lock);
    }
}

/* Asking starts the work, but the answer is the one from before. */
enum result poll_mark(struct mark mark)
{
    if (is_reached(mark)) {
        counters()->waits++;
        return DONE;
    }
    counters()->missed_polls++;
    want(mark);
    do_ready_work();
    return NOT_READY;
}

enum result sync_stream(void *handle, bool wait, int device)
{
    struct stream *stream;
    STEP(find_stream(&stream, handle, device));
    STEP(need_no_capture(stream) ?: need_leave_to_wait());
    if (!wait)
        return poll_mark(end_of(stream));
    counters()->waits++;
    if (stream->is_legacy)
        join_blocking_streams(stream);
    await(end_of(stream));
    return DONE;
}

enum result sync_device(int device)
{
    STEP(need_context(device));
    counters()->device_syncs++;
    counters()->waits++;
    for (struct stream *stream = streams; stream; stream = stream->next) {
        if (!is_in(stream, device, made_context))
            continue;
        STEP(need_no_capture(stream));
        want(end_of(stream));
    }
    /* From the start each time, as the list may change during a wait. */
    for (struct stream *stream = streams; stream;) {
        if (is_in(stream, device, made_context) && stream->done < stream->needed) {
            await((struct mark){.stream = stream, .ticket = stream->needed});
            stream = streams;
        } else {
            stream = stream->next;
        }
    }
    return DONE;
}

void start_wanted_work(void)
{
    for (struct stream *stream = streams; stream; stream = stream->next) {
        uint64_t ticket = stream->done + 1;
        for (const struct op *op = stream->first; op; op = op->next, ticket++) {
            if (op->signals.slot && op->signals.slot->wanted >= op->signals.ticket)
                want((struct mark){.stream = stream, .ticket = ticket});
        }
    }
    do_ready_work();
}

bool is_in_use(const struct block *block)
{
    for (const struct stream *stream = streams; stream; stream = stream->next) {
        for (const struct op *op = stream->first; op; op = op->next) {
            if (op->uses[0] == block || op->uses[1] == block)
                return true;
        }
    }
    return false;
}
