#include "util/sort.h"

#include <stdlib.h>

#define DIGIT_BITS 8
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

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

static void sort_by_digit(uint64_t *to, const uint64_t *from, size_t count, unsigned shift)
{
    size_t starts[DIGIT_MASK + 2] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i] >> shift & DIGIT_MASK) + 1]++;
    for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i] >> shift & DIGIT_MASK]++] = from[i];
}

bool rdmai_radix_sort(uint64_t *keys, size_t count, unsigned lowest_bit)
{
    uint64_t varying = 0; /* the bits in which keys differ, which alone need a pass */
    bool in_order = true;
    for (size_t i = 1; i < count; i++) {
        varying |= (keys[i] ^ keys[0]) >> lowest_bit << lowest_bit;
        in_order &= keys[i] >> lowest_bit >= keys[i - 1] >> lowest_bit;
    }
    if (in_order)
        return true;
    uint64_t *lists[2] = {keys, malloc(count * sizeof *keys)};
    if (!lists[1])
        return false;
    bool current = 0;
    for (; varying; current = !current) {
        const unsigned shift = (unsigned)__builtin_ctzll(varying);
        sort_by_digit(lists[!current], lists[current], count, shift);
        varying &= ~((uint64_t)DIGIT_MASK << shift);
    }
    if (current)
        memcpy(keys, lists[1], count * sizeof *keys);
    free(lists[1]);
    return true;
}
