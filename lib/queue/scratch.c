#include "queue/scratch.h"

/* Each chunk has room for as much again as the last, so a steady superstep soon needs only one. */
static bool add_chunk(struct scratch *scratch, size_t size)
{
    struct buffer chunk = {0};
    if (!buffer_reserve(&scratch->full, sizeof chunk) ||
        !(buffer_reserve(&chunk, size + 2 * scratch->chunk.used) || buffer_reserve(&chunk, size)))
        return false;
    if (scratch->chunk.used > 0)
        *BUFFER_PUSH(&scratch->full, struct buffer) = scratch->chunk;
    else
        rdmai_buffer_free(&scratch->chunk);
    scratch->chunk = chunk;
    return true;
}

char *rdmai_scratch_take(struct scratch *scratch, size_t size)
{
    if (size > PTRDIFF_MAX / 2)
        return NULL;
    size = scratch_size(size);
    if (size > buffer_room(&scratch->chunk) && !add_chunk(scratch, size))
        return NULL;
    return buffer_take(&scratch->chunk, size);
}

void rdmai_scratch_clear(struct scratch *scratch)
{
    BUFFER_EACH (&scratch->full, struct buffer, chunk)
        rdmai_buffer_free(chunk);
    buffer_clear(&scratch->full);
    buffer_clear(&scratch->chunk);
}
