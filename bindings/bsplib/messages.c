/* A BSPlib message travels as a head: the tag, padding, a short payload, and one byte that says
 * whether a long payload follows as a message of its own, which saves copying it here. That byte
 * also keeps a head from being empty. Tag and payload are both aligned as librdma's messages are.
 */
#include "bsplib/messages.h"

#include "bsplib/world.h"

#include <bsp.h>
#include <limits.h>
#include <string.h>

enum { ALIGNMENT = 16, LONGEST_JOINED = 256 };

struct messaging rdmai_bsp_messaging;
static struct messaging *const state = &rdmai_bsp_messaging;

struct message {
    const void *tag;
    const void *payload;
    size_t size;
    size_t parts;
};

static size_t padded(size_t tag_size)
{
    return (tag_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* memcpy, but the pointers may be NULL if the size is 0. */
static void copy(void *to, const void *from, size_t size)
{
    if (size > 0)
        memcpy(to, from, size);
}

void bsp_set_tagsize(bsp_size_t *tag_nbytes)
{
    spmd_context(__func__);
    require_pointer(__func__, "tag_nbytes", tag_nbytes);
    const size_t size = require_size(__func__, "the tag size", *tag_nbytes);
    *tag_nbytes = (bsp_size_t)state->next_tag_size;
    state->next_tag_size = size;
    state->tag_sizes_set++;
}

static char *reserve_head(size_t size)
{
    if (size > state->head_capacity) {
        state->head = rdmai_bsp_resize("bsp_send", state->head, size, 1);
        state->head_capacity = size;
        memset(state->head, 0, size); /* the padding travels too */
    }
    return state->head;
}

void bsp_send(bsp_pid_t pid, const void *tag, const void *payload, bsp_size_t payload_nbytes)
{
    rdma_t *ctx = spmd_context(__func__);
    const size_t size = require_size(__func__, "payload_nbytes", payload_nbytes);
    if (state->sent_tag_size > 0)
        require_pointer(__func__, "tag", tag);
    if (size > 0)
        require_pointer(__func__, "payload", payload);

    const bool follows = size > LONGEST_JOINED;
    const size_t start = padded(state->sent_tag_size);
    const size_t joined = follows ? 0 : size;
    char *head = reserve_head(start + LONGEST_JOINED + 1);
    copy(head, tag, state->sent_tag_size);
    copy(head + start, payload, joined);
    head[start + joined] = (char)follows;
    require(ctx, __func__, rdma_send(ctx, head, pid, start + joined + 1));
    if (follows)
        require(ctx, __func__, rdma_send(ctx, payload, pid, size));
}

static struct message message_at(const rdma_message_t *head)
{
    const char *bytes = head->data;
    const size_t start = padded(state->received_tag_size);
    if (bytes[head->size - 1])
        return (struct message){bytes, head[1].data, head[1].size, 2};
    return (struct message){bytes, bytes + start, head->size - start - 1, 1};
}

static void open_queue(const char *call)
{
    rdma_t *ctx = spmd_context(call);
    if (state->opened)
        return;
    size_t parts = 0;
    require(ctx, call, rdma_inbox(ctx, &state->first, &parts));
    state->count = state->payload_bytes = 0;
    for (size_t part = 0; part < parts; state->count++) {
        const struct message message = message_at(&state->first[part]);
        state->payload_bytes += message.size;
        part += message.parts;
    }
    state->opened = true;
}

static struct message take_first(void)
{
    const struct message message = message_at(state->first);
    state->first += message.parts;
    state->count--;
    state->payload_bytes -= message.size;
    return message;
}

void bsp_qsize(bsp_nprocs_t *nmessages, bsp_size_t *accum_nbytes)
{
    open_queue(__func__);
    require_pointer(__func__, "nmessages", nmessages);
    require_pointer(__func__, "accum_nbytes", accum_nbytes);
    if (state->count > INT_MAX || state->payload_bytes > INT_MAX)
        rdmai_bsp_fail(__func__,
                       "%zu messages with %zu bytes are more than an int counts; read the queue "
                       "until bsp_get_tag or bsp_hpmove gives -1",
                       state->count, state->payload_bytes);
    *nmessages = (bsp_nprocs_t)state->count;
    *accum_nbytes = (bsp_size_t)state->payload_bytes;
}

void bsp_get_tag(bsp_size_t *status, void *tag)
{
    open_queue(__func__);
    require_pointer(__func__, "status", status);
    if (state->received_tag_size > 0)
        require_pointer(__func__, "tag", tag);
    if (state->count == 0) {
        *status = -1;
        return;
    }
    const struct message message = message_at(state->first);
    copy(tag, message.tag, state->received_tag_size);
    *status = (bsp_size_t)message.size;
}

void bsp_move(void *payload, bsp_size_t reception_nbytes)
{
    open_queue(__func__);
    const size_t most = require_size(__func__, "reception_nbytes", reception_nbytes);
    if (most > 0)
        require_pointer(__func__, "payload", payload);
    if (state->count == 0)
        rdmai_bsp_fail(__func__, "the queue is empty; ask bsp_qsize or bsp_get_tag first");
    const struct message message = take_first();
    copy(payload, message.payload, most < message.size ? most : message.size);
}

bsp_size_t bsp_hpmove(void **tag_ptr, void **payload_ptr)
{
    open_queue(__func__);
    require_pointer(__func__, "tag_ptr", tag_ptr);
    require_pointer(__func__, "payload_ptr", payload_ptr);
    if (state->count == 0)
        return -1;
    const struct message message = take_first();
    *tag_ptr = (void *)message.tag;
    *payload_ptr = (void *)message.payload;
    return (bsp_size_t)message.size;
}
