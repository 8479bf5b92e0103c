#include "collective/algorithms.h"

#include "collective/fold.h"

/* A piece fits in a ring and a core's cache. Between nodes, it hides the handshake of a message. */
#define NEAR_PIECE (128 * KIB)
#define FAR_PIECE (512 * KIB)

static void set_flow(struct flow *flow, size_t pid, const char *bytes, size_t size)
{
    flow->pid = (int)pid;
    flow->parts[0] = (struct stretch){(char *)bytes, size};
}

static void copy_unless_same(char *to, const char *from, size_t size)
{
    if (to != from)
        memcpy(to, from, size);
}

/* An array that is cut into blocks. Those at its end may be short or empty. */
struct blocks {
    char *base;
    size_t size;
    size_t block;
};

/* The bytes of the blocks from `first` up to `end`. */
static struct stretch blocks_between(struct blocks blocks, size_t first, size_t end)
{
    const size_t start = min_size(first * blocks.block, blocks.size);
    return (struct stretch){blocks.base + start, min_size(end * blocks.block, blocks.size) - start};
}

static struct stretch block_at(struct blocks blocks, size_t index)
{
    return blocks_between(blocks, index, index + 1);
}

static struct blocks pieces_of(const struct algorithm *it, const char *array)
{
    return (struct blocks){(char *)array, it->size, it->piece};
}

static bool alone(const struct algorithm *it, size_t index, struct hop *hop)
{
    (void)index, (void)hop;
    if (it->shape->kind == COLLECTIVE_EXSCAN)
        rdmai_fill_identity(it->shape, it->dst, it->size);
    else
        copy_unless_same(it->dst, it->src, it->size);
    return false;
}

/* ---- Allgather ---- */

/* Makes a flow of `count` pids' blocks from that of `first` on, past the last pid to pid 0. */
static void set_cyclic_flow(struct flow *flow, size_t pid, struct blocks blocks, size_t first,
                            size_t count, size_t nprocs)
{
    const size_t end = min_size(first + count, nprocs);
    flow->pid = (int)pid;
    flow->parts[0] = blocks_between(blocks, first, end);
    flow->parts[1] = blocks_between(blocks, 0, first + count - end);
}

/* Before this hop, each process has the blocks of the 2^level pids from its own on. */
static void disseminate(const struct algorithm *it, struct blocks blocks, size_t level,
                        struct hop *hop)
{
    const size_t nprocs = it->nprocs, distance = (size_t)1 << level;
    const size_t count = min_size(distance, nprocs - distance);
    const size_t above = (it->pid + distance) % nprocs;
    set_cyclic_flow(&hop->out, (it->pid + nprocs - distance) % nprocs, blocks, it->pid, count,
                    nprocs);
    set_cyclic_flow(&hop->in, above, blocks, above, count, nprocs);
}

/* The first hop leaves from the source, so that no peer waits for the caller's own copy. */
static bool allgather(const struct algorithm *it, size_t index, struct hop *hop)
{
    if (index == 1)
        copy_unless_same(it->dst + it->pid * it->size, it->src, it->size);
    if (index < it->levels)
        disseminate(it, (struct blocks){it->dst, it->nprocs * it->size, it->size}, index, hop);
    if (index == 0)
        hop->out.parts[0].base = (char *)it->src;
    return index < it->levels;
}

/* ---- Broadcast ---- */

/* One level of a binomial tree: those that have `dst` pass it on to the pid `distance` above. */
static void descend(const struct algorithm *it, size_t root, size_t distance, struct hop *hop)
{
    const size_t nprocs = it->nprocs, rank = (it->pid + nprocs - root) % nprocs;
    if (rank % (2 * distance) == distance)
        set_flow(&hop->in, (it->pid + nprocs - distance) % nprocs, it->dst, it->size);
    else if (rank % (2 * distance) == 0 && rank + distance < nprocs)
        set_flow(&hop->out, (it->pid + distance) % nprocs, it->dst, it->size);
}

static bool tree_broadcast(const struct algorithm *it, size_t index, struct hop *hop)
{
    const size_t root = (size_t)it->shape->root;
    if (index == 0 && it->pid == root)
        copy_unless_same(it->dst, it->src, it->size);
    if (index < it->levels)
        descend(it, root, (size_t)1 << (it->levels - 1 - index), hop);
    return index < it->levels;
}

/* Each process passes one piece to the next pid while it receives the following piece. */
static bool chain_broadcast(const struct algorithm *it, size_t index, struct hop *hop)
{
    const size_t root = (size_t)it->shape->root, next = (it->pid + 1) % it->nprocs;
    const struct stretch coming = block_at(pieces_of(it, it->dst), index);
    const struct stretch going =
        index > 0 ? block_at(pieces_of(it, it->dst), index - 1) : (struct stretch){it->dst, 0};
    if (it->pid == root)
        copy_unless_same(going.base, it->src + (going.base - it->dst), going.size);
    else
        set_flow(&hop->in, (it->pid + it->nprocs - 1) % it->nprocs, coming.base, coming.size);
    if (next != root)
        set_flow(&hop->out, next, going.base, going.size);
    return coming.size + going.size > 0;
}

/* ---- Reductions in few hops ---- */

/* On the way up, the first pid of each subtree takes the fold of its sibling. At the top the two
 * swap their folds, which saves the first hop down. If the number of processes is a power of two,
 * all pids swap at every level, and there is no way down. */
static bool is_symmetric(const struct algorithm *it)
{
    return (size_t)1 << it->levels == it->nprocs;
}

static void ascend(const struct algorithm *it, size_t level, struct hop *hop)
{
    const size_t distance = (size_t)1 << level, partner = it->pid ^ distance;
    const bool swaps = is_symmetric(it) || level + 1 == it->levels;
    if (partner >= it->nprocs || (it->pid % distance != 0 && !is_symmetric(it)))
        return;
    if (swaps || partner < it->pid)
        set_flow(&hop->out, partner, it->dst, it->size);
    if (swaps || partner > it->pid)
        set_flow(&hop->in, partner, it->work, it->size);
}

static bool tree_allreduce(const struct algorithm *it, size_t index, struct hop *hop)
{
    struct hop last = {0};
    if (index == 0)
        copy_unless_same(it->dst, it->src, it->size);
    else if (index <= it->levels)
        ascend(it, index - 1, &last);
    if (flow_size(&last.in) > 0)
        rdmai_fold_pair(it->shape, it->dst, it->work, it->size);
    if (index < it->levels)
        ascend(it, index, hop);
    else if (!is_symmetric(it) && index + 1 < 2 * it->levels)
        descend(it, 0, (size_t)1 << (2 * it->levels - 2 - index), hop);
    else
        return false;
    return true;
}

/* Whether any pid needs the fold of the subtree of `width` pids that holds the caller. */
static bool has_pids_after(const struct algorithm *it, size_t width)
{
    return (it->pid | (width - 1)) + 1 < it->nprocs;
}

/* Each process keeps the fold of its subtree, and swaps it with a pid in the sibling subtree. The
 * siblings on its left make up its result, from the smallest to the largest. */
static bool cube_exscan(const struct algorithm *it, size_t index, struct hop *hop)
{
    char *subtree = it->work, *sibling = it->work + it->size;
    const size_t distance = (size_t)1 << index, partner = it->pid ^ distance;
    if (index == 0 && has_pids_after(it, 1))
        memcpy(subtree, it->src, it->size);
    if (index == 0 && it->pid == 0)
        rdmai_fill_identity(it->shape, it->dst, it->size);
    if (index > 0 && it->pid % distance == distance / 2)
        memcpy(it->dst, sibling, it->size);
    else if (index > 0 && it->pid % distance > distance / 2)
        rdmai_fold_pair(it->shape, it->dst, sibling, it->size);
    if (index > 0 && has_pids_after(it, distance))
        rdmai_fold_pair(it->shape, subtree, sibling, it->size);

    const bool swaps = has_pids_after(it, 2 * distance);
    if (partner < it->nprocs && (swaps || partner > it->pid))
        set_flow(&hop->out, partner, subtree, it->size);
    if (partner < it->nprocs && (swaps || partner < it->pid))
        set_flow(&hop->in, partner, sibling, it->size);
    return index < it->levels;
}

/* ---- Reductions in few bytes ----
 *
 * A slice has a piece for each pid. Each process receives its piece of all operands and folds them,
 * so any number of processes keeps the promised order at no cost. */

static struct blocks slice_of(const struct algorithm *it, const char *array, size_t slice)
{
    const struct stretch bytes =
        blocks_between(pieces_of(it, array), slice * it->nprocs, (slice + 1) * it->nprocs);
    return (struct blocks){bytes.base, bytes.size, it->piece};
}

/* The operands of the caller's piece. Its own is read where it is, and one other lands in `dst`. */
static struct operands operands_of(const struct algorithm *it, struct blocks src, struct blocks dst)
{
    const struct stretch own = block_at(src, it->pid);
    const bool in_place = it->src == it->dst;
    return (struct operands){.shape = it->shape,
                             .size = own.size,
                             .table = it->work,
                             .stride = it->piece,
                             .result = block_at(dst, it->pid).base,
                             .result_pid = (int)(in_place ? it->pid : (it->pid + 1) % it->nprocs),
                             .constant = in_place ? NULL : own.base,
                             .constant_pid = (int)it->pid};
}

static bool sliced_allreduce(const struct algorithm *it, size_t index, struct hop *hop)
{
    const size_t nprocs = it->nprocs, hops = nprocs - 1 + it->levels, step = index % hops;
    const struct blocks src = slice_of(it, it->src, index / hops);
    const struct blocks dst = slice_of(it, it->dst, index / hops);
    const struct operands operands = operands_of(it, src, dst);
    if (step < nprocs - 1) {
        const size_t to = (it->pid + step + 1) % nprocs;
        const size_t from = (it->pid + nprocs - step - 1) % nprocs;
        set_flow(&hop->out, to, block_at(src, to).base, block_at(src, to).size);
        set_flow(&hop->in, from, operand_of(&operands, (int)from), operands.size);
        return src.size > 0;
    }
    if (step == nprocs - 1)
        rdmai_fold_all(&operands, (int)nprocs);
    disseminate(it, dst, step - (nprocs - 1), hop);
    return true;
}

/* `work` holds the caller's piece of each pid's operand but the last, and then of the result of
 * each pid but the first. */
static bool sliced_exscan(const struct algorithm *it, size_t index, struct hop *hop)
{
    const size_t pid = it->pid, last = it->nprocs - 1, step = index % (2 * last);
    const struct blocks src = slice_of(it, it->src, index / (2 * last));
    const struct blocks dst = slice_of(it, it->dst, index / (2 * last));
    const size_t size = block_at(src, pid).size;
    const size_t to = (pid + step % last + 1) % it->nprocs;
    const size_t from = (pid + last - step % last) % it->nprocs;
    if (step < last) {
        if (pid != last)
            set_flow(&hop->out, to, block_at(src, to).base, block_at(src, to).size);
        if (from != last)
            set_flow(&hop->in, from, it->work + from * size, size);
        return src.size > 0;
    }
    if (step == last) {
        if (pid != last)
            memcpy(it->work + pid * size, block_at(src, pid).base, size);
        rdmai_fold_prefixes(it->shape, it->work, size, (int)last);
        if (pid == 0)
            rdmai_fill_identity(it->shape, dst.base, dst.size);
        else
            memcpy(block_at(dst, pid).base, it->work + (pid - 1) * size, size);
    }
    if (to != 0)
        set_flow(&hop->out, to, it->work + (to - 1) * size, size);
    if (pid != 0)
        set_flow(&hop->in, from, block_at(dst, from).base, block_at(dst, from).size);
    return true;
}

/* ---- Choosing ---- */

static size_t divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

/* Cuts the array into as few slices as it can, and those into equal pieces. */
static size_t choose_piece(const struct network *net, const struct algorithm *it)
{
    const size_t unit = unit_of(it->shape);
    const size_t most = (net->transports[DISTANCE_FAR] ? FAR_PIECE : NEAR_PIECE) / unit;
    const size_t slices = divide_up(it->shape->count, most * it->nprocs);
    return divide_up(it->shape->count, slices * it->nprocs) * unit;
}

struct algorithm rdmai_choose_algorithm(const struct network *net, const struct shape *shape)
{
    struct algorithm it = {.shape = shape,
                           .pid = (size_t)net->job->pid,
                           .nprocs = (size_t)net->job->nprocs,
                           .size = operand_size(shape)};
    while ((size_t)1 << it.levels < it.nprocs)
        it.levels++;
    it.piece = choose_piece(net, &it);

    /* A tree moves all bytes at each level, and the other algorithms take a hop for each pid. */
    const bool cut = it.size * it.levels >= it.nprocs * hop_cost(net);
    if (it.nprocs == 1) {
        it.next = alone;
    } else if (shape->kind == COLLECTIVE_ALLGATHER) {
        it.next = allgather;
    } else if (shape->kind == COLLECTIVE_BROADCAST) {
        it.next = cut ? chain_broadcast : tree_broadcast;
    } else if (shape->kind == COLLECTIVE_EXSCAN) {
        it.next = cut ? sliced_exscan : cube_exscan;
        it.work_size = cut ? it.nprocs * it.piece : 2 * it.size;
    } else {
        it.next = cut ? sliced_allreduce : tree_allreduce;
        it.work_size = cut ? it.nprocs * it.piece : it.size;
    }
    return it;
}
