#include "util/buffer.h"

#include <stdlib.h>
#include <sys/mman.h>

#define SMALLEST_CAPACITY ((size_t)256)
#define WORTH_TRIMMING MIB

atomic_size_t rdmai_large_buffers;
atomic_bool rdmai_keeps_pages;

bool rdmai_buffer_grow(struct buffer *buffer, size_t more)
{
    if (!fits(buffer->used, more, PTRDIFF_MAX / 2))
        return false;
    const size_t needed = max_size(buffer->used + more, SMALLEST_CAPACITY);
    const size_t capacity = max_size(needed, buffer->capacity + buffer->capacity / 2);
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return false;
    if (buffer->capacity <= WORTH_TRIMMING && capacity > WORTH_TRIMMING)
        atomic_fetch_add_explicit(&rdmai_large_buffers, 1, memory_order_relaxed);
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void rdmai_buffer_free(struct buffer *buffer)
{
    if (buffer->capacity > WORTH_TRIMMING)
        atomic_fetch_sub_explicit(&rdmai_large_buffers, 1, memory_order_relaxed);
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

void rdmai_drop_pages(char *bytes, size_t size)
{
    const size_t page = page_size();
    char *first = align_up(bytes, page);
    if (size >= 2 * page && !rdmai_keeps_pages)
        madvise(first, (size_t)(bytes + size - first) / page * page, MADV_DONTNEED);
}

void rdmai_buffer_give_back(struct buffer *buffer)
{
    rdmai_drop_pages(buffer->bytes, buffer->capacity);
    rdmai_buffer_free(buffer);
}

void rdmai_buffer_trim(struct buffer *buffer)
{
    if (buffer->capacity <= WORTH_TRIMMING || buffer->used > 0)
        return;
    if (buffer->peak < buffer->capacity / 4)
        rdmai_buffer_give_back(buffer);
    buffer->peak = 0;
}
