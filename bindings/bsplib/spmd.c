/* The SPMD part and its supersteps.
 *
 * A plain bsp_sync, one with pushes, pops or a tag size, and bsp_end each start with a different
 * collective call of librdma. If processes make different ones, all get RDMA_ERR_MISMATCH, and only
 * then work out who did what. So a plain bsp_sync is one fence, and pays nothing for the check. */
#include "bsplib/messages.h"
#include "bsplib/registry.h"
#include "bsplib/world.h"
#include "util/output.h"

#include <bsp.h>
#include <stdlib.h>

/* What all processes must have in common at the end of a superstep. */
enum fact { ENDS, PUSHES, POPS, TAG_SIZES_SET, TAG_SIZE, FACT_COUNT };

struct extreme {
    int pid;
    long long value;
};

struct spread {
    struct extreme most, least;
};

enum { PID_BITS = 30 };

static double start_time;

static struct extreme decode(int64_t word)
{
    return (struct extreme){(int)(word & ((1 << PID_BITS) - 1)), word >> PID_BITS};
}

static void survey(int pid, bool ends, struct spread spreads[FACT_COUNT])
{
    const size_t own[FACT_COUNT] = {[ENDS] = ends,
                                    [PUSHES] = rdmai_bsp_registry.pushes.count,
                                    [POPS] = rdmai_bsp_registry.pops.count,
                                    [TAG_SIZES_SET] = rdmai_bsp_messaging.tag_sizes_set,
                                    [TAG_SIZE] = rdmai_bsp_messaging.next_tag_size};
    int64_t words[2 * FACT_COUNT];
    for (int fact = 0; fact < FACT_COUNT; fact++) {
        words[fact] = (int64_t)((uint64_t)own[fact] << PID_BITS) | pid;
        words[FACT_COUNT + fact] = -words[fact];
    }
    rdmai_bsp_maximum(words, sizeof words / sizeof *words);
    for (int fact = 0; fact < FACT_COUNT; fact++)
        spreads[fact] = (struct spread){decode(words[fact]), decode(-words[FACT_COUNT + fact])};
}

static bool is_unanimous(struct spread spread)
{
    return spread.most.value == spread.least.value;
}

static FATAL void explain(const char *call, enum fact fact, struct spread spread)
{
    static const char *const subjects[FACT_COUNT] = {
        [PUSHES] = "the number of bsp_push_reg calls in this superstep",
        [POPS] = "the number of bsp_pop_reg calls in this superstep",
        [TAG_SIZES_SET] = "the number of bsp_set_tagsize calls in this superstep",
        [TAG_SIZE] = "the size given to bsp_set_tagsize"};
    rdmai_bsp_defer_to_first();
    if (fact == ENDS)
        rdmai_bsp_fail(call,
                       "pid %d is in bsp_end, but pid %d in bsp_sync; all must sync equally "
                       "often",
                       spread.most.pid, spread.least.pid);
    rdmai_bsp_fail(call, "%s is %lld on pid %d, but %lld on pid %d; it must be the same on all",
                   subjects[fact], spread.most.value, spread.most.pid, spread.least.value,
                   spread.least.pid);
}

/* Returns only if the collective call that gave `status` succeeded and the processes agree. */
static void require_agreement(rdma_t *ctx, const char *call, bool ends, rdma_status_t status)
{
    if (status == RDMA_SUCCESS || status == RDMA_ERR_MISMATCH) {
        struct spread spreads[FACT_COUNT];
        survey(rdma_pid(ctx), ends, spreads);
        for (enum fact fact = 0; fact < FACT_COUNT; fact++) {
            if (!is_unanimous(spreads[fact]))
                explain(call, fact, spreads[fact]);
        }
    }
    require(ctx, call, status);
}

static __attribute__((noinline)) void sync_with_changes(rdma_t *ctx)
{
    /* Freeing nothing is collective, differs from a fence, and leaves the queue alone. */
    require_agreement(ctx, "bsp_sync", false, rdma_free(ctx, NULL));
    rdmai_bsp_match_pushes();
    rdmai_bsp_match_pops(ctx);
    require(ctx, "bsp_sync", rdma_fence(ctx));
    rdmai_bsp_apply_changes(ctx);
}

void bsp_sync(void)
{
    rdma_t *ctx = spmd_context(__func__);
    if (rdmai_bsp_registry.pushes.count || rdmai_bsp_registry.pops.count ||
        rdmai_bsp_messaging.tag_sizes_set) {
        sync_with_changes(ctx);
    } else {
        const rdma_status_t status = rdma_fence(ctx);
        if (status != RDMA_SUCCESS)
            require_agreement(ctx, __func__, false, status);
    }
    rdmai_bsp_registry.transfers = false;
    replace_queue();
}

void bsp_begin(bsp_nprocs_t maxprocs)
{
    rdmai_bsp_enter(maxprocs);
    start_time = rdmai_bsp_seconds();
}

void bsp_end(void)
{
    rdma_t *ctx = spmd_context(__func__);
    const int pid = rdma_pid(ctx);
    rdmai_flush_output(); /* or the others' output would wait until pid 0 has finished */
    const rdma_status_t status = rdma_finalize(ctx);
    if (status != RDMA_SUCCESS)
        require_agreement(ctx, __func__, true, status);

    /* The last pushes and pops never take effect, so they may differ. But a push that is NULL on
     * every process is still reported, as it shows that an allocation failed. */
    struct spread spreads[FACT_COUNT];
    survey(pid, true, spreads);
    if (is_unanimous(spreads[PUSHES]))
        rdmai_bsp_match_pushes();

    rdmai_bsp_free_registry();
    free(rdmai_bsp_messaging.head);
    rdmai_bsp_leave();
}

double bsp_time(void)
{
    spmd_context(__func__);
    return rdmai_bsp_seconds() - start_time;
}
