#include "util/ranges.h"

#include <search.h>

/* Ranges that overlap are equal, which orders a set whose members do not. */
static int compare(const void *first, const void *second)
{
    const struct range *a = first;
    const struct range *b = second;
    if (a->space != b->space)
        return a->space < b->space ? -1 : 1;
    if (a->start < b->start)
        return b->start - a->start < a->size ? 0 : -1;
    return a->start - b->start < b->size ? 0 : 1;
}

bool rdmai_ranges_add(struct ranges *ranges, struct range *range)
{
    struct range *const *node = tsearch(range, &ranges->root, compare);
    return node && *node == range;
}

void rdmai_ranges_remove(struct ranges *ranges, struct range *range)
{
    tdelete(range, &ranges->root, compare);
}

void *rdmai_ranges_find(const struct ranges *ranges, struct range probe)
{
    void *const *node = tfind(&probe, &ranges->root, compare);
    return node ? *node : NULL;
}

/* The root is a node, and a node starts with its key. */
void *rdmai_ranges_any(const struct ranges *ranges)
{
    return ranges->root ? *(void *const *)ranges->root : NULL;
}
