#include "transport/shm/arena.h"

#include "job/quota.h"
#include "job/wait.h"

/* A process may have a fifth of what it has carved as slack, or else its share of this. */
#define SLACK_DIVISOR 5
#define NODE_SLACK (3 * MIB)

static bool is_open(const struct arena *arena)
{
    return arena->segment.parts != NULL;
}

static struct stretch local_part(const struct arenas *arenas, int index)
{
    const struct arena *arena = &arenas->items[index];
    return is_open(arena) ? arena->segment.parts[arenas->node->rank] : (struct stretch){0};
}

static void close_arena(struct arena *arena)
{
    rdmai_heap_close(&arena->heap);
    rdmai_segment_close(&arena->segment);
    *arena = (struct arena){0};
}

/* Leaves `*wanted` true if it is on any process, and then closes the arenas that nobody uses. */
static rdma_status_t trim_if(struct arenas *arenas, bool *wanted)
{
    int64_t words[2] = {*wanted, 0};
    for (int i = 0; i < arenas->count; i++)
        words[1] |= (int64_t)(arenas->items[i].heap.blocks > 0) << i;
    TRY(rdmai_allreduce(arenas->node->job, arenas->node->comm, words, 2, MPI_BOR));
    *wanted = words[0];
    for (int i = 0; *wanted && i < arenas->count; i++) {
        if (!(words[1] >> i & 1))
            close_arena(&arenas->items[i]);
    }
    while (arenas->count > 0 && !is_open(&arenas->items[arenas->count - 1]))
        arenas->count--;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_arenas_trim(struct arenas *arenas)
{
    return arenas->count > 0 ? trim_if(arenas, &(bool){true}) : RDMA_SUCCESS;
}

bool rdmai_arenas_lack(const struct arenas *arenas, size_t size)
{
    if (!arenas->enabled)
        return false;
    for (int i = 0; i < arenas->count; i++) {
        if (rdmai_heap_has(&arenas->items[i].heap, size))
            return false;
    }
    return size <= rdmai_shm_spare(arenas->node);
}

/* The caller's part of the arena at `index`: `size` bytes, and slack for the blocks to come. Those
 * who lack nothing top theirs up too, or processes that lack in turn would use up the arenas. */
static size_t choose_part(const struct arenas *arenas, int index, size_t size)
{
    const struct node *node = arenas->node;
    size_t taken = size;
    size_t holes = 0;
    for (int i = 0; i < arenas->count; i++) {
        taken += arenas->items[i].heap.taken;
        holes += local_part(arenas, i).size - arenas->items[i].heap.taken;
    }
    size_t slack = max_size(taken / SLACK_DIVISOR, NODE_SLACK / (size_t)node->size);
    /* Holes that keep failing to serve must not stop the growth until no index is left. */
    if (size == 0 || index < ARENAS_MAX / 2)
        slack = excess(slack, holes);
    const size_t share = min_size(rdmai_shm_spare(node), rdmai_segment_max()) / (size_t)node->size;
    slack = min_size(slack, excess(share, size + page_size()));
    /* The next blocks are likely to have this size, and could not use a remainder. */
    return size > 0 ? size + slack / size * size : slack;
}

rdma_status_t rdmai_arenas_grow(struct arenas *arenas, size_t size)
{
    bool wanted = size > 0;
    if (!arenas->enabled)
        return RDMA_SUCCESS;
    TRY(trim_if(arenas, &wanted));
    int index = 0;
    while (index < arenas->count && is_open(&arenas->items[index]))
        index++;
    if (!wanted || index == ARENAS_MAX)
        return RDMA_SUCCESS;

    struct arena *arena = &arenas->items[index];
    TRY(rdmai_segment_open(&arena->segment, arenas->node, choose_part(arenas, index, size)));
    if (!is_open(arena))
        return RDMA_SUCCESS;
    rdmai_heap_open(&arena->heap, local_part(arenas, index));
    arenas->count += index == arenas->count;
    return RDMA_SUCCESS;
}

char *rdmai_arenas_claim(struct arenas *arenas, size_t size, size_t claim)
{
    if (arenas->count == 0 || size > rdmai_shm_spare(arenas->node))
        return NULL;
    char *block = NULL;
    for (int i = 0; i < arenas->count && !block; i++)
        block = rdmai_heap_take(&arenas->items[i].heap, claim);
    /* The others have taken their pages meanwhile, and together we may have taken MPI's. */
    if (!block || (rdmai_populate(block, size) && rdmai_shm_spare(arenas->node) > 0))
        return block;
    rdmai_arenas_release(arenas, block, claim);
    return NULL;
}

void rdmai_arenas_release(struct arenas *arenas, char *block, size_t claim)
{
    size_t offset = 0;
    struct arena *arena = &arenas->items[rdmai_arenas_find(arenas, block, claim, &offset)];
    const struct stretch hole = rdmai_heap_give(&arena->heap, (struct stretch){block, claim});
    rdmai_depopulate(hole.base, hole.size);
}

char *rdmai_arenas_map(const struct arenas *arenas, uint64_t arena, int rank, size_t offset,
                       size_t size)
{
    if (arena >= (uint64_t)arenas->count || !is_open(&arenas->items[arena]))
        return NULL;
    const struct stretch part = arenas->items[arena].segment.parts[rank];
    return fits(offset, size, part.size) ? part.base + offset : NULL;
}

int rdmai_arenas_find(const struct arenas *arenas, const char *bytes, size_t size, size_t *offset)
{
    for (int i = 0; i < arenas->count; i++) {
        const struct stretch part = local_part(arenas, i);
        *offset = (uintptr_t)bytes - (uintptr_t)part.base;
        if (fits(*offset, size, part.size))
            return i;
    }
    return -1;
}

void rdmai_arenas_close(struct arenas *arenas)
{
    while (arenas->count > 0)
        close_arena(&arenas->items[--arenas->count]);
}
