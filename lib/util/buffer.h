/* A growing array of bytes or items. All zeros is an empty buffer.
 *
 * Room is reserved first and filled later, so that a call can be refused before it changes
 * anything. */
#ifndef RDMAI_UTIL_BUFFER_H
#define RDMAI_UTIL_BUFFER_H

#include "util/common.h"

#include <stdatomic.h>

struct buffer {
    char *bytes;
    size_t used;
    size_t capacity;
    size_t peak; /* the most bytes used since the last trim */
};

#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->bytes)
#define BUFFER_COUNT(buffer, type) ((buffer)->used / sizeof(type))
#define BUFFER_PUSH(buffer, type) ((type *)(void *)buffer_take(buffer, sizeof(type)))

/* Runs the statement that follows with `item` pointing at each item. The buffer must not grow. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` cannot have them. */
#define BUFFER_EACH(buffer, type, item)                                                            \
    for (type * (item) = BUFFER_ITEMS(buffer, type);                                               \
         (uintptr_t)(item) - (uintptr_t)(buffer)->bytes < (buffer)->used; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

bool rdmai_buffer_grow(struct buffer *buffer, size_t more);
void rdmai_buffer_free(struct buffer *buffer);

/* How many buffers in the process are large enough to be trimmed. Only a hint. */
extern atomic_size_t rdmai_large_buffers;

static inline bool any_buffer_is_large(void)
{
    return atomic_load_explicit(&rdmai_large_buffers, memory_order_relaxed) > 0;
}

/* Set if MPI would go on using pages that were dropped. */
extern atomic_bool rdmai_keeps_pages;

/* Returns the whole pages of these private bytes to the system. Their contents are lost. */
void rdmai_drop_pages(char *bytes, size_t size);

/* Frees a buffer and drops its pages, which malloc may otherwise keep. */
void rdmai_buffer_give_back(struct buffer *buffer);

/* Gives back an empty, large buffer of which little has been used since the last call. */
void rdmai_buffer_trim(struct buffer *buffer);

static inline size_t buffer_room(const struct buffer *buffer)
{
    return buffer->capacity - buffer->used;
}

/* Makes room for `more` bytes. May move the contents; changes nothing if it fails. */
static inline bool buffer_reserve(struct buffer *buffer, size_t more)
{
    return LIKELY(more <= buffer_room(buffer)) || rdmai_buffer_grow(buffer, more);
}

/* Appends `size` reserved bytes. */
static inline char *buffer_take(struct buffer *buffer, size_t size)
{
    char *start = buffer->bytes + buffer->used;
    buffer->used += size;
    return start;
}

/* Reserves and copies at once. `bytes` may be NULL if `size` is 0. */
static inline bool buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!buffer_reserve(buffer, size))
        return false;
    if (size > 0)
        memcpy(buffer_take(buffer, size), bytes, size);
    return true;
}

static inline void buffer_clear(struct buffer *buffer)
{
    buffer->peak = max_size(buffer->peak, buffer->used);
    buffer->used = 0;
}

#endif
