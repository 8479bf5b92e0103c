#include "util/heap.h"

void rdmai_heap_open(struct heap *heap, struct stretch memory)
{
    if (buffer_reserve(&heap->holes, sizeof memory))
        *BUFFER_PUSH(&heap->holes, struct stretch) = memory;
}

void rdmai_heap_close(struct heap *heap)
{
    rdmai_buffer_free(&heap->holes);
}

static struct stretch *first_fit(const struct heap *heap, size_t size)
{
    struct stretch *holes = BUFFER_ITEMS(&heap->holes, struct stretch);
    for (size_t i = 0; i < BUFFER_COUNT(&heap->holes, struct stretch); i++) {
        if (holes[i].size >= size)
            return &holes[i];
    }
    return NULL;
}

static void remove_hole(struct heap *heap, struct stretch *hole)
{
    heap->holes.used -= sizeof *hole;
    memmove(hole, hole + 1, heap->holes.used - (size_t)((char *)hole - heap->holes.bytes));
}

bool rdmai_heap_has(const struct heap *heap, size_t size)
{
    return first_fit(heap, size) != NULL;
}

char *rdmai_heap_take(struct heap *heap, size_t size)
{
    /* Holes outnumber blocks by one at most. With room for that many, giving back cannot fail. */
    const size_t most = (heap->blocks + 2) * sizeof(struct stretch);
    struct stretch *hole =
        buffer_reserve(&heap->holes, most - heap->holes.used) ? first_fit(heap, size) : NULL;
    if (!hole)
        return NULL;
    char *block = hole->base;
    hole->base += size;
    hole->size -= size;
    if (hole->size == 0)
        remove_hole(heap, hole);
    heap->blocks++;
    heap->taken += size;
    return block;
}

struct stretch rdmai_heap_give(struct heap *heap, struct stretch block)
{
    struct stretch *holes = BUFFER_ITEMS(&heap->holes, struct stretch);
    const size_t count = BUFFER_COUNT(&heap->holes, struct stretch);
    size_t at = 0;
    while (at < count && holes[at].base < block.base)
        at++;
    memmove(&holes[at + 1], &holes[at], (count - at) * sizeof *holes);
    holes[at] = block;
    heap->holes.used += sizeof *holes;
    heap->blocks--;
    heap->taken -= block.size;

    if (at < count && block.base + block.size == holes[at + 1].base) {
        holes[at].size += holes[at + 1].size;
        remove_hole(heap, &holes[at + 1]);
    }
    if (at > 0 && holes[at - 1].base + holes[at - 1].size == block.base) {
        holes[at - 1].size += holes[at].size;
        remove_hole(heap, &holes[at--]);
    }
    return holes[at];
}
