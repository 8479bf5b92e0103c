/* A subtree covers `span` ranks from `first` on, where `span` is a power of RADIX. Its top vertex
 * lies in the second slot of the first rank of its second child. No two subtrees have the same such
 * rank, and none has rank 0, whose second slot is free for the published result.
 *
 * A vertex needs no second copy for the next round. It is read only by processes that have yet to
 * end this round, and written again only after its readers have arrived in the next. */
#include "transport/shm/tree.h"

#include "transport/shm/shm.h"

#define RADIX PARTIALS_MAX

enum { LEAF, INNER };

_Static_assert(offsetof(struct vertex, partial) + sizeof(struct partial) <= 4 * CACHE_LINE,
               "a slot has room for partial_capacity bytes behind the flags");

static struct vertex *vertex_at(const struct network *net, int rank, int slot)
{
    return (struct vertex *)(void *)payload_slot(net->shm, rank, slot);
}

/* A vertex with one child is left out, so this may be a lower vertex, or a leaf. */
static struct vertex *top_of(const struct network *net, int first, int span)
{
    for (span /= RADIX; span > 0; span /= RADIX) {
        if (first + span < net->node.size)
            return vertex_at(net, first + span, INNER);
    }
    return vertex_at(net, first, LEAF);
}

static int span_of_root(const struct network *net)
{
    int span = 1;
    while (span < net->node.size)
        span *= RADIX;
    return span;
}

static bool is_current(const struct network *net, const struct vertex *vertex)
{
    /* Acquire: pairs with the release in stamp. */
    return atomic_load_explicit(&vertex->sequence, memory_order_acquire) == (uint32_t)net->rounds;
}

static void stamp(const struct network *net, struct vertex *vertex)
{
    /* Release: the vertex is written, and so is all that its processes wrote before arriving. */
    atomic_store_explicit(&vertex->sequence, (uint32_t)net->rounds, memory_order_release);
}

void rdmai_tree_enter(struct network *net)
{
    stamp(net, vertex_at(net, net->node.rank, LEAF));
}

bool rdmai_tree_has_entered(const struct network *net, int rank)
{
    return is_current(net, vertex_at(net, rank, LEAF));
}

/* Whether the caller is the last of the children to arrive. */
static bool count_in(struct vertex *parent, int children)
{
    /* Release: our child is written. Acquire: the last to arrive reads all the others. */
    if (atomic_fetch_add_explicit(&parent->arrivals, 1, memory_order_acq_rel) + 1 <
        (uint32_t)children)
        return false;
    /* Relaxed: nobody arrives here again before having seen the root's flag. */
    atomic_store_explicit(&parent->arrivals, 0, memory_order_relaxed);
    return true;
}

void rdmai_tree_arrive(struct network *net, const struct round *round)
{
    const int rank = net->node.rank, size = net->node.size;
    rdmai_partial_start(net, round, &vertex_at(net, rank, LEAF)->partial);
    for (int span = 1; span < size; span *= RADIX) {
        const int first = rank - rank % (span * RADIX);
        const struct partial *children[RADIX];
        int count = 0;
        for (; count < RADIX && first + count * span < size; count++)
            children[count] = &top_of(net, first + count * span, span)->partial;
        if (count == 1)
            continue;
        struct vertex *parent = vertex_at(net, first + span, INNER);
        if (!count_in(parent, count))
            return;
        rdmai_partials_merge(net, round, &parent->partial, children, count);
        parent->last = net->job->pid;
        stamp(net, parent);
    }
}

const struct vertex *rdmai_tree_root(const struct network *net)
{
    const struct vertex *root = top_of(net, 0, span_of_root(net));
    return is_current(net, root) ? root : NULL;
}

int rdmai_tree_find_missing(const struct network *net)
{
    int first = 0;
    for (int span = span_of_root(net) / RADIX; span > 0; span /= RADIX) {
        const int end = (int)min_size((size_t)first + (size_t)span * RADIX, (size_t)net->node.size);
        while (first < end && is_current(net, top_of(net, first, span)))
            first += span;
        if (first >= end)
            return -1;
    }
    return first;
}

void rdmai_tree_publish(struct network *net, const struct partial *result)
{
    struct vertex *vertex = vertex_at(net, 0, INNER);
    memcpy(&vertex->partial, result, partial_size(result));
    stamp(net, vertex);
}

const struct partial *rdmai_tree_published(const struct network *net)
{
    const struct vertex *vertex = vertex_at(net, 0, INNER);
    return is_current(net, vertex) ? &vertex->partial : NULL;
}
