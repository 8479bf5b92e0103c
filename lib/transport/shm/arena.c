#include "transport/shm/arena.h"

#include "job/quota.h"
#include "job/wait.h"
#include "mpi/quirks.h"

#include <sys/mman.h>

/* A process's spare room is a fifth of what it uses, or its share of NODE_SLACK if that is more. */
#define SLACK_DIVISOR 5
#define NODE_SLACK (3 * MIB)

/* Collective over the node. `*wanted` becomes true if any process wants another arena and all are
 * `able` to list one. In that case, the arenas that nobody uses are closed. */
static rdma_status_t trim_if(struct arenas *arenas, bool able, bool *wanted)
{
    int64_t words[3] = {*wanted, !able, 0};
    for (size_t i = 0; i < pool_count(&arenas->pool); i++)
        words[2] |= (int64_t)(pool_chunk(&arenas->pool, i)->blocks > 0) << i;
    TRY(rdmai_allreduce(arenas->node->job, arenas->node->comm, words, 3, MPI_BOR));
    *wanted = words[0] && !words[1];
    for (size_t i = 0; *wanted && i < pool_count(&arenas->pool); i++) {
        if (words[2] >> i & 1)
            continue;
        rdmai_pool_remove(&arenas->pool, i);
        rdmai_segment_close(&arenas->segments[i]);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_arenas_trim(struct arenas *arenas)
{
    return pool_count(&arenas->pool) > 0 ? trim_if(arenas, true, &(bool){true}) : RDMA_SUCCESS;
}

bool rdmai_arenas_lack(const struct arenas *arenas, size_t size)
{
    return arenas->enabled && !rdmai_pool_has(&arenas->pool, size) &&
           size <= rdmai_dev_shm_spare(arenas->node);
}

/* The size of the caller's part of a new arena: `size`, and spare room for later blocks. Processes
 * that need nothing top theirs up too, or those that run out in turn would use up the arenas. */
static size_t choose_part(const struct arenas *arenas, size_t number, size_t size)
{
    const struct node *node = arenas->node;
    size_t taken = size;
    size_t holes = 0;
    BUFFER_EACH (&arenas->pool.chunks, const struct pool_chunk, part) {
        taken += part->taken;
        holes += part->memory.size - part->taken;
    }
    size_t slack = max_size(taken / SLACK_DIVISOR, NODE_SLACK / (size_t)node->size);
    /* Holes count as spare room, until half the arenas are used: then they are evidently too small.
     */
    if (size == 0 || number < ARENAS_MAX / 2)
        slack = excess(slack, holes);
    const size_t share =
        min_size(rdmai_dev_shm_spare(node), rdmai_segment_max()) / (size_t)node->size;
    slack = min_size(slack, excess(share, size + page_size()));
    /* The next blocks are likely to have this size, and could not use a remainder. */
    return size > 0 ? size + slack / size * size : slack;
}

rdma_status_t rdmai_arenas_grow(struct arenas *arenas, size_t size)
{
    bool wanted = size > 0;
    size_t number = 0;
    if (!arenas->enabled)
        return RDMA_SUCCESS;
    TRY(trim_if(arenas, rdmai_pool_reserve(&arenas->pool, &number), &wanted));
    /* The trim may have freed a lower number. */
    if (!wanted || !rdmai_pool_reserve(&arenas->pool, &number) || number == ARENAS_MAX)
        return RDMA_SUCCESS;
    struct segment *segment = &arenas->segments[number];
    TRY(rdmai_segment_open(segment, arenas->node, choose_part(arenas, number, size)));
    if (segment->parts)
        rdmai_pool_add(&arenas->pool, number, segment->parts[arenas->node->rank]);
    return RDMA_SUCCESS;
}

/* Other processes populate at the same time, so this also checks afterwards that /dev/shm still has
 * room for MPI. */
bool rdmai_arenas_back(const struct arenas *arenas, char *bytes, size_t size)
{
    return size <= rdmai_dev_shm_spare(arenas->node) && rdmai_populate(bytes, size) &&
           rdmai_dev_shm_spare(arenas->node) > 0;
}

char *rdmai_arenas_claim(struct arenas *arenas, size_t size, size_t claim)
{
    char *block = pool_count(&arenas->pool) > 0 ? rdmai_pool_take(&arenas->pool, claim) : NULL;
    if (!block || rdmai_arenas_back(arenas, block, size))
        return block;
    rdmai_arenas_release(arenas, block, claim);
    return NULL;
}

char *rdmai_arenas_claim_sparse(struct arenas *arenas, size_t claim)
{
    size_t taken = claim;
    BUFFER_EACH (&arenas->pool.chunks, const struct pool_chunk, part)
        taken += part->taken;
    const size_t share = rdmai_dev_shm_spare(arenas->node) / (size_t)arenas->node->size;
    return taken <= share ? rdmai_arenas_claim(arenas, 0, claim) : NULL;
}

void rdmai_arenas_release(struct arenas *arenas, char *block, size_t claim)
{
    const struct stretch hole = rdmai_pool_give(&arenas->pool, (struct stretch){block, claim});
    char *first = align_up(hole.base, page_size());
    const char *end = hole.base + hole.size;
    /* The hole's whole pages go back to the system, unless MPI would go on using them. */
    if (first + page_size() <= end && !rdmai_mpi_has(QUIRK_KEEPS_REMOVED_PAGES))
        madvise(first, (size_t)(end - first) & ~(page_size() - 1), MADV_REMOVE);
}

char *rdmai_arenas_map(const struct arenas *arenas, uint64_t arena, int rank, size_t offset,
                       size_t size)
{
    if (arena >= ARENAS_MAX || !arenas->segments[arena].parts)
        return NULL;
    const struct stretch part = arenas->segments[arena].parts[rank];
    return fits(offset, size, part.size) ? part.base + offset : NULL;
}

void rdmai_arenas_close(struct arenas *arenas)
{
    for (size_t i = 0; i < pool_count(&arenas->pool); i++)
        rdmai_segment_close(&arenas->segments[i]);
    rdmai_pool_close(&arenas->pool);
}
