/* The search trees are treaps: ordered by key, and heaps by a hash of the serial number. */
#include "util/interval_tree.h"

enum { BEFORE, AFTER };

/* Complemented addresses run backwards, which makes the last address of a span its first. */
static uintptr_t key_of(const struct span *span, int order)
{
    return order == BY_START ? span->start : ~(span->end - 1);
}

static int level_of(const struct span *span)
{
    return 63 - __builtin_clzll((span->start ^ (span->end - 1)) | 1);
}

static uint64_t priority_of(const struct span *span)
{
    return mix_bits(span->serial);
}

static int side_of(const struct span *span, const struct span *root, int order)
{
    const uintptr_t key = key_of(span, order), other = key_of(root, order);
    return key != other ? key > other : span->serial > root->serial;
}

static uint64_t serial_of(const struct span *span)
{
    return span ? span->serial : 0;
}

static struct span *newer(struct span *a, struct span *b)
{
    return serial_of(a) > serial_of(b) ? a : b;
}

static struct span *newest_in(const struct span *root, int order)
{
    return root ? root->node[order].newest : NULL;
}

/* Gives `root` a new child. */
static struct span *adopt(struct span *root, int order, int side, struct span *child)
{
    struct span_node *node = &root->node[order];
    node->child[side] = child;
    node->newest = newer(
        root, newer(newest_in(node->child[BEFORE], order), newest_in(node->child[AFTER], order)));
    return root;
}

/* This and the next two give the new root. */
static struct span *insert(struct span *root, struct span *span, int order)
{
    if (!root)
        return span;
    const int side = side_of(span, root, order);
    struct span *child = insert(root->node[order].child[side], span, order);
    if (child == span && priority_of(span) > priority_of(root))
        return adopt(span, order, !side, adopt(root, order, side, span->node[order].child[!side]));
    root->node[order].child[side] = child;
    root->node[order].newest = span;
    return root;
}

static struct span *join(struct span *before, struct span *after, int order)
{
    if (!before || !after)
        return before ? before : after;
    if (priority_of(before) > priority_of(after))
        return adopt(before, order, AFTER, join(before->node[order].child[AFTER], after, order));
    return adopt(after, order, BEFORE, join(before, after->node[order].child[BEFORE], order));
}

static struct span *erase(struct span *root, const struct span *span, int order)
{
    struct span_node *node = &root->node[order];
    if (root == span)
        return join(node->child[BEFORE], node->child[AFTER], order);
    const int side = side_of(span, root, order);
    node->child[side] = erase(node->child[side], span, order);
    return node->newest == span ? adopt(root, order, side, node->child[side]) : root;
}

void rdmai_intervals_add(struct interval_tree *tree, struct span *span)
{
    const int level = level_of(span);
    span->serial = ++tree->serial;
    for (int order = 0; order < SPAN_ORDERS; order++) {
        span->node[order] = (struct span_node){.newest = span};
        tree->roots[level][order] = insert(tree->roots[level][order], span, order);
    }
    tree->levels |= UINT64_C(1) << level;
}

void rdmai_intervals_remove(struct interval_tree *tree, struct span *span)
{
    const int level = level_of(span);
    for (int order = 0; order < SPAN_ORDERS; order++)
        tree->roots[level][order] = erase(tree->roots[level][order], span, order);
    if (!tree->roots[level][BY_START])
        tree->levels &= ~(UINT64_C(1) << level);
}

/* The newest span whose key is `limit`, or lies on that `side` of it. */
static struct span *newest_from(struct span *root, int order, uintptr_t limit, int side)
{
    struct span *newest = NULL;
    while (root) {
        const uintptr_t key = key_of(root, order);
        const bool within = side == AFTER ? key >= limit : key <= limit;
        if (within)
            newest = newer(newest, newer(root, newest_in(root->node[order].child[side], order)));
        root = root->node[order].child[within ? !side : side];
    }
    return newest;
}

static struct span *newest_between(struct span *root, int order, uintptr_t low, uintptr_t high)
{
    while (root && (key_of(root, order) < low || key_of(root, order) > high))
        root = root->node[order].child[key_of(root, order) < low];
    if (!root)
        return NULL;
    struct span *const *child = root->node[order].child;
    return newer(root, newer(newest_from(child[BEFORE], order, low, AFTER),
                             newest_from(child[AFTER], order, high, BEFORE)));
}

/* The last key from `key` on that no span newer than `serial` has reached; at most `last`. */
static uintptr_t last_unhidden(const struct span *root, int order, uintptr_t key, uint64_t serial,
                               uintptr_t last)
{
    while (serial_of(newest_in(root, order)) > serial) {
        if (key_of(root, order) > key) {
            last = last_unhidden(root->node[order].child[BEFORE], order, key, serial, last);
            if (key_of(root, order) > last)
                break;
            if (root->serial > serial)
                return key_of(root, order) - 1;
        }
        root = root->node[order].child[AFTER];
    }
    return last;
}

struct territory rdmai_intervals_find(const struct interval_tree *tree, uintptr_t address)
{
    const uintptr_t keys[SPAN_ORDERS] = {[BY_START] = address, [BY_END] = ~address};
    struct span *winner = NULL;
    for (uint64_t levels = tree->levels; levels; levels &= levels - 1) {
        const int level = __builtin_ctzll(levels);
        const int order = address >> level & 1 ? BY_END : BY_START;
        winner = newer(winner, newest_between(tree->roots[level][order], order,
                                              keys[order] >> level << level, keys[order]));
    }

    /* No newer span contains the address, so each lies wholly on one side of it. */
    uintptr_t last[SPAN_ORDERS] = {[BY_START] = (winner ? winner->end : UINTPTR_MAX) - 1,
                                   [BY_END] = ~(winner ? winner->start : 0)};
    for (uint64_t levels = tree->levels; levels; levels &= levels - 1) {
        struct span *const *roots = tree->roots[__builtin_ctzll(levels)];
        for (int order = 0; order < SPAN_ORDERS; order++)
            last[order] =
                last_unhidden(roots[order], order, keys[order], serial_of(winner), last[order]);
    }
    return (struct territory){~last[BY_END], last[BY_START] + 1, winner};
}
