/* Events. A wait takes the record that exists when it is called; with none, it waits for nothing.
 */
#include "engine.h"

#include <stdlib.h>

struct event {
    struct event *next;
    int device;
    void *context;
    bool counted, captured;
    struct mark recorded;

    /* Of an interprocess event: */
    struct board *board;
    struct slot *slot;
    uint64_t id;
};

static struct event *events;

static struct event *add_event(int device)
{
    struct event *event = engine_allocate(sizeof *event);
    *event = (struct event){.next = events, .device = device, .counted = note_made(STANDIN_EVENT)};
    event->context = made_context;
    return events = event;
}

static struct event **find_link(const void *handle)
{
    for (struct event **link = &events; *link; link = &(*link)->next) {
        if (*link == handle)
            return link;
    }
    violation("%p is no event, or it was destroyed", handle);
}

static struct event *find_event(const void *handle)
{
    struct event *event = *find_link(handle);
    if (event->slot && event->slot->id != event->id)
        violation("the exporter has destroyed this event");
    return event;
}

static struct mark latest_record(const struct event *event)
{
    if (!event->slot)
        return event->recorded;
    return (struct mark){
        .board = event->board, .slot = event->slot, .ticket = event->slot->recorded};
}

static void attach(struct event *event, struct board *board, struct slot *slot)
{
    event->board = board;
    event->slot = slot;
    event->id = slot->id;
    slot->opens++;
}

enum result create_event(void **handle, bool timed, bool shared, int device)
{
    STEP(need_context(device));
    if (shared && timed)
        return misuse(BAD_VALUE, "an interprocess event must have timing disabled");
    struct event *event = add_event(device);
    if (shared)
        attach(event, own_board(), claim_slot());
    *handle = event;
    return DONE;
}

enum result destroy_event(void *handle)
{
    struct event **link = find_link(handle), *event = *link;
    if (event->slot)
        event->slot->opens--;
    if (event->slot && event->board == own_board())
        event->slot->id = 0;
    note_gone(STANDIN_EVENT, event->counted);
    *link = event->next;
    free(event);
    return DONE;
}

enum result record_event(void *handle, void *stream_handle, int device)
{
    struct event *event = find_event(handle);
    struct stream *stream;
    STEP(find_stream(&stream, stream_handle, device));
    if (device_of(stream) != event->device || made_context_of(stream) != event->context)
        return misuse(BAD_HANDLE, "the event and the stream belong to different contexts");
    event->captured = is_captured(stream);
    struct op *op = engine_allocate(sizeof *op);
    if (event->slot) {
        op->signals = (struct mark){.slot = event->slot, .ticket = ++event->slot->recorded};
        watch(event->board);
    }
    event->recorded = enqueue(stream, op);
    return DONE;
}

enum result wait_event(void *stream_handle, void *handle, int device)
{
    const struct mark mark = latest_record(find_event(handle));
    struct stream *stream;
    STEP(find_stream(&stream, stream_handle, device));
    if (find_event(handle)->captured) /* the stream joins the capture */
        return begin_capture(stream, device);
    struct op *op = engine_allocate(sizeof *op);
    op->after = mark;
    enqueue(stream, op);
    return DONE;
}

enum result sync_event(void *handle, bool wait)
{
    const struct mark mark = latest_record(find_event(handle));
    if (find_event(handle)->captured)
        return IN_CAPTURE;
    STEP(need_leave_to_wait());
    if (!wait)
        return poll_mark(mark);
    counters()->waits++;
    await(mark);
    return DONE;
}

enum result export_event(void *bytes, void *handle)
{
    const struct event *event = find_event(handle);
    if (event->board != own_board())
        return misuse(BAD_VALUE, "the event was not created here as an interprocess event");
    if (!engine.ipc)
        return NOT_SUPPORTED;
    write_handle(bytes, event->slot, (struct handle){.is_event = true});
    return DONE;
}

enum result open_event(void **handle, const void *bytes, int device)
{
    struct handle details;
    struct board *owner = NULL;
    STEP(need_context(device));
    STEP(read_handle(bytes, true, &details, &owner));
    if (!owner)
        return BAD_VALUE;
    struct event *event = add_event(device);
    attach(event, owner, &owner->shared->slots[details.slot]);
    counters()->event_opens++;
    *handle = event;
    return DONE;
}
