/* The consensus of a node, in a tree of flags.
 *
 * Each process writes its partial result in its leaf, and counts itself in at the leaf's parent.
 * The last to arrive at a parent merges the children's results there, and climbs on. So no process
 * has a duty after it has arrived, and one in a split fence holds up nobody. All then wait for the
 * flag of the root. */
#ifndef RDMAI_TRANSPORT_SHM_TREE_H
#define RDMAI_TRANSPORT_SHM_TREE_H

#include "transport/payload.h"

/* A vertex of the tree. The branches of its partial result follow it. */
struct vertex {
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t arrivals; /* of its children, in this round */

    /* The last round that it has a result for, or in a leaf, that its process has entered. */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t sequence;
    int32_t last; /* the pid that wrote the result */
    struct partial partial;
};

/* Shows that the caller is in the round, for the messages of timeouts. */
void rdmai_tree_enter(struct network *net);
bool rdmai_tree_has_entered(const struct network *net, int rank);

/* Adds the caller's consensus and payload. Never waits. */
void rdmai_tree_arrive(struct network *net, const struct round *round);

/* The root once the whole node has arrived, and NULL until then. */
const struct vertex *rdmai_tree_root(const struct network *net);

/* A rank that has not entered the round, or -1 if one walk from the root finds none. */
int rdmai_tree_find_missing(const struct network *net);

/* Once the whole node has arrived, its first process can publish the result of the whole job.
 * `published` gives that, or NULL. It stays until the caller arrives in the next round. */
void rdmai_tree_publish(struct network *net, const struct partial *result);
const struct partial *rdmai_tree_published(const struct network *net);

#endif
