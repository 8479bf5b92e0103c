/* A set of spans that overlap in any way, each newer than those added before it.
 *
 * A span's level is the highest bit in which its first and last address differ, so it crosses the
 * middle of an aligned block of 2 << level bytes. It contains an address in the lower half of its
 * block just if it starts at or before it. Each level therefore keeps its spans in a search tree by
 * start, whose nodes know the newest span below them, and for the upper half in a mirror image of
 * that. A change costs O(log n), and a lookup that much for each level in use.
 *
 * All zeros is an empty set. Nothing is allocated: the nodes are in the spans. */
#ifndef RDMAI_UTIL_INTERVAL_TREE_H
#define RDMAI_UTIL_INTERVAL_TREE_H

#include "util/common.h"

enum { BY_START, BY_END, SPAN_ORDERS };

struct span {
    uintptr_t start;
    uintptr_t end;
    uint64_t serial;
    struct span_node {
        struct span *child[2];
        struct span *newest; /* of this one and all below it */
    } node[SPAN_ORDERS];
};

struct interval_tree {
    uint64_t serial;
    uint64_t levels; /* a bit for each that has spans */
    struct span *roots[64][SPAN_ORDERS];
};

/* Addresses from `start` to before `end`, in all of which the newest span is `winner`, or none. */
struct territory {
    uintptr_t start;
    uintptr_t end;
    struct span *winner;
};

/* The span must not be empty. */
void rdmai_intervals_add(struct interval_tree *tree, struct span *span);
void rdmai_intervals_remove(struct interval_tree *tree, struct span *span);

/* The longest such territory around `address`. The last one ends at UINTPTR_MAX. */
struct territory rdmai_intervals_find(const struct interval_tree *tree, uintptr_t address);

#endif
