#include "queue/inbox.h"

#include "queue/bundle.h"

bool rdmai_inbox_prepare(struct inbox *inbox, bool keeps_last)
{
    const size_t size = max_size(inbox->needed, inbox->allowed + inbox->raised) + MESSAGE_ALIGNMENT;
    inbox->swaps = inbox->needed > 0 && (keeps_last || size > inbox->current.capacity);
    inbox->taken = 0;
    if (inbox->needed > 0)
        inbox->peak = max_size(inbox->peak, size);
    return !inbox->swaps || buffer_reserve(&inbox->next, size);
}

static ALWAYS_INLINE char *take(struct inbox *inbox, const struct buffer *buffer, size_t size)
{
    const size_t end = buffer->capacity & ~(MESSAGE_ALIGNMENT - 1);
    const size_t listed = buffer == &inbox->current ? inbox->count * sizeof(rdma_message_t) : 0;
    if (!fits(inbox->taken + listed, message_cost(size), end))
        return NULL;
    inbox->taken += round_up(size, MESSAGE_ALIGNMENT);
    return buffer->bytes + end - inbox->taken;
}

char *rdmai_inbox_take(struct inbox *inbox, const struct buffer *buffer, size_t size)
{
    return take(inbox, buffer, size);
}

static ALWAYS_INLINE bool add(struct inbox *inbox, rdma_message_t message)
{
    char *copy = take(inbox, &inbox->current, message.size);
    if (UNLIKELY(!copy))
        return false;
    copy_bytes(copy, message.data, message.size);
    message.data = copy;
    inbox_list(inbox, message);
    return true;
}

bool rdmai_inbox_add(struct inbox *inbox, rdma_message_t message)
{
    return add(inbox, message);
}

bool rdmai_inbox_add_bundle(struct inbox *inbox, int pid, const char *bytes, size_t size)
{
    /* The messages cannot alias a copy, so it stays in registers. */
    struct inbox copy = {.current = inbox->current, .count = inbox->count, .taken = inbox->taken};
    const char *const end = bytes + size;
    for (rdma_message_t message = {.pid = pid}; bundle_read(&bytes, end, &message);) {
        if (!add(&copy, message))
            return false;
    }
    inbox->count = copy.count;
    inbox->taken = copy.taken;
    return bytes == end;
}

/* Messages that the caller may be reading stay where they are, but the pages between their list
 * and their bytes can go. */
static void release_gap(struct inbox *inbox)
{
    if (inbox->gap_released)
        return;
    rdma_message_t *list = BUFFER_ITEMS(&inbox->current, rdma_message_t);
    char *first = (char *)&list[inbox->count];
    uintptr_t end = UINTPTR_MAX;
    for (size_t i = 0; i < inbox->count; i++)
        end = min_size(end, (uintptr_t)list[i].data);
    if (end > (uintptr_t)first)
        rdmai_drop_pages(first, end - (uintptr_t)first);
    inbox->gap_released = true;
}

void rdmai_inbox_trim(struct inbox *inbox, bool seen)
{
    const size_t count = inbox->count;
    const size_t size = max_size(inbox->allowed, inbox->taken + count * sizeof(rdma_message_t));
    const size_t ample = MIB + 4 * max_size(size, inbox->peak);
    inbox->peak = 0;
    if (inbox->next.capacity > ample)
        rdmai_buffer_give_back(&inbox->next);
    if (inbox->current.capacity <= ample)
        return;
    if (seen && count > 0) {
        release_gap(inbox);
        return;
    }
    if (!buffer_reserve(&inbox->next, size + MESSAGE_ALIGNMENT))
        return;

    struct buffer larger = inbox->current;
    inbox->current = inbox->next;
    inbox->next = (struct buffer){0};
    inbox->count = inbox->taken = 0;
    for (size_t i = 0; i < count; i++)
        add(inbox, BUFFER_ITEMS(&larger, rdma_message_t)[i]);
    rdmai_buffer_give_back(&larger);
}

void rdmai_inbox_free(struct inbox *inbox)
{
    rdmai_buffer_free(&inbox->current);
    rdmai_buffer_free(&inbox->next);
}
