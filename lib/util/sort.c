#include "util/sort.h"

/* Sinks `item` from the top of the heap below `hole` to its place. */
static void sink(char *heap, size_t count, size_t size, precedes_t precedes, size_t hole,
                 const char *item)
{
    for (size_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        if (child + 1 < count && precedes(heap + child * size, heap + (child + 1) * size))
            child++;
        if (!precedes(item, heap + child * size))
            break;
        memcpy(heap + hole * size, heap + child * size, size);
    }
    memcpy(heap + hole * size, item, size);
}

void rdmai_heap_sort(void *items, size_t count, size_t size, precedes_t precedes)
{
    char *heap = items;
    _Alignas(max_align_t) char item[SORT_ITEM_MAX];
    for (size_t top = count / 2; top-- > 0;) {
        memcpy(item, heap + top * size, size);
        sink(heap, count, size, precedes, top, item);
    }
    while (count-- > 1) {
        memcpy(item, heap + count * size, size);
        memcpy(heap + count * size, heap, size);
        sink(heap, count, size, precedes, 0, item);
    }
}
