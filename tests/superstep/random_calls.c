/* Seeded random calls, legal and illegal, against a model that predicts each status and each byte.
 *
 * Every process draws every process's calls and keeps the model of all. A call has one flaw at
 * most, as the contract does not rank them. */
#include "support/faults.h"

#define MEMORY (160 * KIB)
#define PROCESSES_MAX 4
#define REGIONS 6
#define QUEUE_MAX 16

enum kind { PUT, PUT_COPY, GET, ACCUMULATE, KINDS };

struct transfer {
    enum kind kind;
    int pid, region;
    size_t local, offset, size;
};

struct region {
    bool live;
    rdma_slot_t slot; /* stale, or 0, unless live */
    size_t start[PROCESSES_MAX], size[PROCESSES_MAX];
};

static struct {
    uint64_t random;
    bool split;
    struct region regions[REGIONS];
    struct transfer queue[PROCESSES_MAX][QUEUE_MAX];
    size_t queued[PROCESSES_MAX];
    char memory[PROCESSES_MAX][MEMORY];
    unsigned statuses; /* a bit for each that has been predicted */
} model;

static char memory[MEMORY], before[PROCESSES_MAX][MEMORY];

static size_t pick(size_t bound)
{
    return draw(&model.random, max_size(bound, 1));
}

static int pick_pid(void)
{
    return (int)pick((size_t)nprocs);
}

/* Makes the call on `caller`, or on all if that is -1. True if it was to succeed. */
#define PREDICT(caller, call, status)                                                              \
    (model.statuses |= 1U << (status),                                                             \
     (caller) < 0 || (caller) == me ? REFUSED(call, status, "") : (void)0,                         \
     (status) == RDMA_SUCCESS)

static rdma_status_t unless_split(rdma_status_t status)
{
    return model.split ? RDMA_ERR_BUSY : status;
}

static void try_register(struct region *region)
{
    const int flawed = pick(6) == 0 ? pick_pid() : -1;
    struct region drawn = {.live = true};
    for (int pid = 0; pid < nprocs; pid++) {
        drawn.start[pid] = pick(MEMORY / 4);
        drawn.size[pid] = pick(8) == 0 ? 0 : pick(MEMORY - drawn.start[pid]);
    }
    const rdma_status_t status = unless_split(flawed < 0 ? RDMA_SUCCESS : RDMA_ERR_ARGUMENT);
    if (PREDICT(-1,
                rdma_register_global(ctx, me == flawed ? NULL : memory + drawn.start[me],
                                     me == flawed ? 1 : drawn.size[me], &drawn.slot),
                status))
        *region = drawn;
}

static bool is_in_use(const struct region *region)
{
    for (int pid = 0; pid < nprocs; pid++) {
        for (size_t i = 0; i < model.queued[pid]; i++) {
            const struct transfer *t = &model.queue[pid][i];
            const bool captured =
                t->kind == PUT_COPY || (t->kind != GET && t->size <= RDMA_INLINE_MAX);
            const size_t end = min_size(t->local + t->size, region->start[pid] + region->size[pid]);
            if (&model.regions[t->region] == region ||
                (!captured && max_size(t->local, region->start[pid]) < end))
                return true;
        }
    }
    return false;
}

static void try_deregister(struct region *region)
{
    const struct region *other = &model.regions[pick(REGIONS)];
    const int stray =
        nprocs > 1 && pick(4) == 0 && other->slot && other != region ? pick_pid() : -1;
    const rdma_status_t status = unless_split(stray >= 0          ? RDMA_ERR_MISMATCH
                                              : !region->live     ? RDMA_ERR_UNREGISTERED
                                              : is_in_use(region) ? RDMA_ERR_BUSY
                                                                  : RDMA_SUCCESS);
    if (PREDICT(-1, rdma_deregister(ctx, me == stray ? other->slot : region->slot), status))
        region->live = false;
}

static rdma_status_t submit(const struct transfer *t, bool null)
{
    char *local = null ? NULL : memory + t->local;
    const rdma_slot_t slot = model.regions[t->region].slot;
    if (t->kind == ACCUMULATE)
        return rdma_accumulate_at(ctx, local, t->pid, slot, t->offset, t->size, RDMA_TYPE_BYTE,
                                  RDMA_OP_XOR);
    if (t->kind == GET)
        return rdma_get_at(ctx, t->pid, slot, t->offset, local, t->size);
    return (t->kind == PUT ? rdma_put_at : rdma_put_copy_at)(ctx, local, t->pid, slot, t->offset,
                                                             t->size);
}

static void try_transfer(int caller)
{
    static const size_t bounds[] = {8, 2 * (size_t)RDMA_INLINE_MAX, 2 * KIB, MEMORY};
    struct transfer t = {.kind = (enum kind)pick(KINDS)};
    t.pid = pick_pid();
    t.region = (int)pick(REGIONS);
    const struct region *region = &model.regions[t.region];
    const size_t limit = region->size[t.pid];
    t.size = 1 + pick(min_size(bounds[pick(COUNT_OF(bounds))], max_size(limit, 1)));
    t.local = pick(MEMORY - t.size + 1);
    t.offset = limit == 0 ? 0 : pick(2) ? limit - t.size : pick(limit - t.size + 1);

    rdma_status_t status = !region->live ? RDMA_ERR_UNREGISTERED
                           : limit == 0  ? RDMA_ERR_RANGE
                                         : RDMA_SUCCESS;
    const size_t flaw = status ? SIZE_MAX : pick(16);
    if (flaw == 0) {
        t.pid = pick(2) ? -1 : nprocs;
        status = RDMA_ERR_PID;
    } else if (flaw == 1 || flaw == 2) {
        t.offset = flaw == 1 ? limit - t.size + 1 : SIZE_MAX - pick(t.size);
        status = RDMA_ERR_RANGE;
    } else if (flaw == 3) {
        status = RDMA_ERR_ARGUMENT;
    } else if (flaw == 4) {
        t.size = 0;
    }
    status = unless_split(status);
    if (PREDICT(caller, submit(&t, flaw == 3), status) && t.size > 0)
        model.queue[caller][model.queued[caller]++] = t;
}

static void apply(int caller, const struct transfer *t)
{
    const size_t remote = model.regions[t->region].start[t->pid] + t->offset;
    char *to = t->kind == GET ? &model.memory[caller][t->local] : &model.memory[t->pid][remote];
    const char *from = t->kind == GET ? &before[t->pid][remote] : &before[caller][t->local];
    for (size_t i = 0; i < t->size; i++)
        to[i] = (char)(t->kind == ACCUMULATE ? to[i] ^ from[i] : from[i]);
}

static void end_superstep(void)
{
    memcpy(before, model.memory, sizeof before);
    for (int gets = 1; gets >= 0; gets--) {
        for (int pid = 0; pid < nprocs; pid++) {
            for (size_t i = 0; i < model.queued[pid]; i++) {
                if ((model.queue[pid][i].kind == GET) == gets)
                    apply(pid, &model.queue[pid][i]);
            }
        }
    }
    memset(model.queued, 0, sizeof model.queued);
}

static bool has_queued_for_others(int pid)
{
    bool found = false;
    for (size_t i = 0; i < model.queued[pid]; i++)
        found |= model.queue[pid][i].pid != pid;
    return found;
}

static void try_fence(void)
{
    const int all[] = {0, 1 % nprocs, 2 % nprocs, 3 % nprocs, MPI_PROC_NULL};
    const int one = pick_pid();
    const rdma_status_t idle = unless_split(RDMA_SUCCESS);
    const rdma_status_t open = model.split ? RDMA_SUCCESS : RDMA_ERR_ARGUMENT;
    const rdma_status_t astray = unless_split(RDMA_ERR_MISMATCH);
    int ready = 0;
    bool ended = false;
    switch (model.split && pick(2) ? 0 : pick(8)) {
    case 0:
        ended = PREDICT(-1, rdma_fence_end(ctx), open);
        model.split = false;
        break;
    case 1:
        model.split |= PREDICT(-1, rdma_fence_begin(ctx), idle);
        break;
    case 2:
        (void)PREDICT(one, rdma_fence_test(ctx, &ready), open);
        break;
    case 3:
        if (nprocs > 1)
            (void)PREDICT(-1, me == one ? rdma_finalize(ctx) : rdma_fence(ctx), astray);
        break;
    case 4:
        if (has_queued_for_others(one))
            (void)PREDICT(one, rdma_fence_peers(ctx, NULL, 0), RDMA_ERR_BUSY);
        break;
    case 5:
        ended = PREDICT(-1, rdma_fence_peers(ctx, all, COUNT_OF(all)), idle);
        break;
    default:
        ended = PREDICT(-1, rdma_fence(ctx), idle);
    }
    if (ended)
        end_superstep();
}

static void try_call(void)
{
    struct region *region = &model.regions[pick(REGIONS)];
    const int caller = pick_pid();
    const size_t choice = pick(10);
    if (choice < 2 || model.queued[caller] == QUEUE_MAX)
        try_fence();
    else if (choice == 2 && !region->live)
        try_register(region);
    else if (choice == 3 && region->slot && pick(2))
        try_deregister(region);
    else
        try_transfer(caller);
}

START_TEST(every_status_and_byte_is_the_predicted_one)
{
    ck_assert_int_le(nprocs, PROCESSES_MAX);
    memset(&model, 0, sizeof model);
    model.random = number_from("TEST_SEED", 1);
    for (uint64_t call = 0; call < amount(3000, 100000); call++) {
        bool is_quiet = !model.split;
        for (int pid = 0; pid < nprocs; pid++)
            is_quiet &= model.queued[pid] == 0;
        if (call == 0 || (is_quiet && pick(16) == 0)) { /* or all bytes would grow alike */
            fill(model.memory, sizeof model.memory, call, 0);
            memcpy(memory, model.memory[me], MEMORY);
        }
        try_call();
        EXPECT(memcmp(memory, model.memory[me], MEMORY) == 0, "memory differs after call %llu",
               (unsigned long long)call);
    }
    if (model.split)
        OK(rdma_fence_end(ctx));
    ck_assert_uint_eq(model.statuses, (2U << (nprocs > 1 ? RDMA_ERR_MISMATCH : RDMA_ERR_BUSY)) - 1);
}
END_TEST

GROUP("random-calls", SETUP_CONTEXT, &every_status_and_byte_is_the_predicted_one);
