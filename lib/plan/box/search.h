/* Finds the pairs of overlapping parts between two lists, on one process. */
#ifndef RDMAI_PLAN_BOX_SEARCH_H
#define RDMAI_PLAN_BOX_SEARCH_H

#include "plan/box/box.h"

/* Some parts, by their indices. */
struct part_list {
    uint32_t *items;
    size_t count;
};

struct overlap_search {
    const struct box_parts *parts;

    /* Gets a part of the first list and one of the second. It returns false to end the search. */
    bool (*found)(void *data, uint32_t a, uint32_t b);
    void *data;

    size_t steps; /* counts each look at a part or a pair */
};

/* Calls `found` once for each pair, and returns false as soon as that does. It reorders the lists,
 * which must not share memory, and allocates nothing. */
bool rdmai_search_overlaps(struct overlap_search *search, struct part_list a, struct part_list b);

/* The same for a list and its copy, at half the cost. `found` gets each pair in one order or in
 * both, and each part with itself. */
bool rdmai_search_within(struct overlap_search *search, struct part_list list,
                         struct part_list copy);

#endif
