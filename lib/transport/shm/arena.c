#include "transport/shm/arena.h"

#include "job/quota.h"
#include "job/wait.h"
#include "mpi/quirks.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A process's spare room is a fifth of what it uses, or its share of NODE_SLACK if that is more. */
#define SLACK_DIVISOR 5
#define NODE_SLACK (3 * MIB)

/* A lease that outlives its arena is a mapping of its own, and Linux gives a process about 65,000.
 * So only large blocks get one while this many exist. */
#define LEASES_MANY 4096
#define LEASE_LARGE MIB

struct lease {
    struct stretch claim;
    struct stretch pages; /* those that hold the block's bytes; the claim is longer at both ends */
    atomic_bool parted;   /* it has ended, or its arenas have closed; the other one frees it */
};

/* The leases of all contexts that have not ended. */
static _Atomic size_t live_leases;

static void collect_leases(struct arenas *arenas)
{
    struct lease **kept = BUFFER_ITEMS(&arenas->leases, struct lease *);
    size_t count = 0;
    BUFFER_EACH (&arenas->leases, struct lease *, each) {
        struct lease *lease = *each;
        if (atomic_load(&lease->parted)) {
            rdmai_arenas_release(arenas, lease->claim.base, lease->claim.size);
            free(lease);
        } else {
            kept[count++] = lease;
        }
    }
    arenas->leases.used = count * sizeof(struct lease *);
}

/* Collective over the node. `*wanted` becomes true if any process wants another arena and all are
 * `able` to list one. In that case, the arenas that nobody uses are closed. */
static rdma_status_t trim_if(struct arenas *arenas, bool able, bool *wanted)
{
    int64_t words[3] = {*wanted, !able, 0};
    collect_leases(arenas);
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

bool rdmai_arenas_lack(struct arenas *arenas, size_t size)
{
    collect_leases(arenas);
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

/* Gives the whole pages among these bytes back to the system. Under QUIRK_KEEPS_REMOVED_PAGES, MPI
 * would go on using them unless they are unmapped next. */
static void remove_pages(char *bytes, size_t size)
{
    char *first = align_up(bytes, page_size());
    const size_t whole = excess(size, (size_t)(first - bytes)) & ~(page_size() - 1);
    if (whole > 0)
        madvise(first, whole, MADV_REMOVE);
}

void rdmai_arenas_release(struct arenas *arenas, char *block, size_t claim)
{
    const struct stretch hole = rdmai_pool_give(&arenas->pool, (struct stretch){block, claim});
    if (!rdmai_mpi_has(QUIRK_KEEPS_REMOVED_PAGES))
        remove_pages(hole.base, hole.size);
}

/* A block of a page or less would waste most of its pages, and its transfers are eager anyway. */
size_t rdmai_lease_claim(size_t size, size_t footprint)
{
    const bool worthwhile =
        size >= LEASE_LARGE || (size > page_size() && live_leases < LEASES_MANY);
    return worthwhile ? footprint + 2 * page_size() : 0;
}

/* The block starts a page into its claim. If blocks started at page boundaries, the same elements
 * of several arrays would compete for one set of the cache. */
struct lease *rdmai_arenas_lease(struct arenas *arenas, size_t size, size_t footprint, char **block)
{
    const size_t claim = rdmai_lease_claim(size, footprint), page = page_size();
    char *room = claim > 0 ? rdmai_pool_take(&arenas->pool, claim) : NULL;
    if (!room)
        return NULL;
    struct lease *lease = malloc(sizeof *lease);
    if (!lease || !buffer_reserve(&arenas->leases, sizeof(struct lease *)) ||
        !rdmai_arenas_back(arenas, room + page, size)) {
        free(lease);
        rdmai_arenas_release(arenas, room, claim);
        return NULL;
    }
    *block = room + page;
    const size_t lead = (uintptr_t)*block % page;
    *lease = (struct lease){.claim = {room, claim},
                            .pages = {*block - lead, round_up(lead + size, page)}};
    *BUFFER_PUSH(&arenas->leases, struct lease *) = lease;
    live_leases++;
    return lease;
}

static void part_with(struct lease *lease)
{
    if (!atomic_exchange(&lease->parted, true))
        return;
    remove_pages(lease->pages.base, lease->pages.size);
    munmap(lease->pages.base, lease->pages.size);
    free(lease);
}

void rdmai_lease_end(struct lease *lease)
{
    live_leases--;
    if (!rdmai_keeps_pages)
        remove_pages(lease->pages.base, lease->pages.size);
    part_with(lease);
}

char *rdmai_arenas_map(const struct arenas *arenas, uint64_t arena, int rank, size_t offset,
                       size_t size)
{
    if (arena >= ARENAS_MAX || !arenas->segments[arena].parts)
        return NULL;
    const struct stretch part = arenas->segments[arena].parts[rank];
    return fits(offset, size, part.size) ? part.base + offset : NULL;
}

static int by_address(const void *one, const void *other)
{
    const uintptr_t a = (uintptr_t)(*(struct lease *const *)one)->claim.base;
    const uintptr_t b = (uintptr_t)(*(struct lease *const *)other)->claim.base;
    return (a > b) - (a < b);
}

/* A lease of any process keeps the whole shared object alive, so each empties its own `part`. The
 * leases are in ascending order. */
static void close_arena(struct segment *segment, struct stretch part, const struct buffer *leases)
{
    char *next = part.base;
    BUFFER_EACH (leases, struct lease *const, lease) {
        const struct stretch pages = (*lease)->pages;
        if ((uintptr_t)pages.base - (uintptr_t)part.base >= part.size)
            continue;
        remove_pages(next, (size_t)(pages.base - next));
        rdmai_segment_close_before(segment, pages);
        next = pages.base + pages.size;
    }
    if (part.size > 0)
        remove_pages(next, part.size - (size_t)(next - part.base));
    rdmai_segment_close(segment);
}

void rdmai_arenas_close(struct arenas *arenas)
{
    const size_t count = BUFFER_COUNT(&arenas->leases, struct lease *);
    if (count > 0)
        qsort(arenas->leases.bytes, count, sizeof(struct lease *), by_address);
    for (size_t i = 0; i < pool_count(&arenas->pool); i++)
        close_arena(&arenas->segments[i], pool_chunk(&arenas->pool, i)->memory, &arenas->leases);
    BUFFER_EACH (&arenas->leases, struct lease *, lease)
        part_with(*lease);
    rdmai_buffer_free(&arenas->leases);
    rdmai_pool_close(&arenas->pool);
}
