#include "base/buffer.h"

#include <stdlib.h>

#define SMALLEST_CAPACITY ((size_t)256)
#define WORTH_TRIMMING MIB

bool rdmai_buffer_grow(struct buffer *buffer, size_t more)
{
    if (!fits(buffer->used, more, PTRDIFF_MAX / 2))
        return false;
    const size_t needed = max_size(buffer->used + more, SMALLEST_CAPACITY);
    const size_t capacity = max_size(needed, buffer->capacity + buffer->capacity / 2);
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return false;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void rdmai_buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

void rdmai_buffer_trim(struct buffer *buffer)
{
    if (buffer->capacity <= WORTH_TRIMMING || buffer->used > 0)
        return;
    if (buffer->peak < buffer->capacity / 4)
        rdmai_buffer_free(buffer);
    buffer->peak = 0;
}
