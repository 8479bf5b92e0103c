#include "operations.h"

#include <stdlib.h>
#include <string.h>

#define CELL sizeof(int64_t)
#define SUMS_MAX 200
#define BLANK (-1)

/* All cells are below 2^40, so their sums are doubles too. */
static int64_t source_cell(const struct trial *trial, int pid, size_t index)
{
    return ((trial->round % 64 * 64 + pid) * 64 + trial->tag % 64) * 1000003 + (int64_t)index;
}

static int64_t region_cell(const struct trial *trial, int pid, size_t index)
{
    return 3 * source_cell(trial, pid, index) + 1;
}

static rdma_status_t put(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_put(handle, t->source + i, t->next, t->region, t->count * CELL);
}

static rdma_status_t get(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_get(handle, t->next, t->region, t->result + i, t->count * CELL);
}

static rdma_status_t get_cell(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_get_at(handle, t->next, t->slot, i * CELL, t->result + i, CELL);
}

static rdma_status_t accumulate_cell(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_accumulate(handle, t->source + i, t->next, t->region + i, 1, RDMA_TYPE_INT64,
                           RDMA_OP_SUM);
}

static rdma_status_t accumulate_backwards(rdma_t *handle, struct trial *t, size_t i)
{
    const rdma_dim_t dim = {t->count, -(ptrdiff_t)CELL, -(ptrdiff_t)CELL};
    const size_t last = t->count - 1 - i;
    return rdma_accumulate_strided(handle, t->source + last, t->next, t->region + last, 1, 1, &dim,
                                   RDMA_TYPE_INT64, RDMA_OP_SUM);
}

static rdma_status_t fetch_op(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_fetch_op(handle, t->source + i, t->next, t->region + i, t->result + i,
                         RDMA_TYPE_INT64, RDMA_OP_SUM);
}

static rdma_status_t compare_swap(rdma_t *handle, struct trial *t, size_t i)
{
    const int64_t expected = region_cell(t, t->next, i);
    return rdma_compare_swap_at(handle, &expected, t->source + i, t->next, t->slot, i * CELL,
                                t->result + i, CELL);
}

#define BY_PID(t) (&(rdma_indices_t){(t)->slot, (t)->count, (t)->indices, .pids = (t)->pids})
#define GLOBAL(t) (&(rdma_indices_t){(t)->slot, (t)->count, (t)->global_indices, .pids = NULL})

static rdma_status_t put_indexed(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_put_indexed(handle, t->source + i, BY_PID(t), CELL);
}

static rdma_status_t get_indexed(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_get_indexed(handle, GLOBAL(t), t->result + i, CELL);
}

static rdma_status_t accumulate_indexed(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_accumulate_indexed(handle, t->source + i, t->count, GLOBAL(t), RDMA_TYPE_INT64,
                                   RDMA_OP_SUM);
}

static rdma_status_t fetch_op_indexed(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_fetch_op_indexed(handle, t->source + i, t->count, BY_PID(t), t->result,
                                 RDMA_TYPE_INT64, RDMA_OP_SUM);
}

static rdma_status_t send_cell(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_send_tagged(handle, t->source + i, t->next, CELL, t->tag);
}

static rdma_status_t send_in_place(rdma_t *handle, struct trial *t, size_t i)
{
    void *data = NULL;
    const rdma_status_t status =
        rdma_send_in_place(handle, &data, t->next, t->count * CELL, t->tag);
    if (status == RDMA_SUCCESS)
        memcpy(data, t->source + i, t->count * CELL);
    return status;
}

static rdma_status_t allreduce(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_allreduce(handle, t->source + i, t->result, t->count, RDMA_TYPE_INT64, RDMA_OP_SUM);
}

static rdma_status_t exscan(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_exscan(handle, t->source + i, t->result, t->count, RDMA_TYPE_INT64, RDMA_OP_SUM);
}

static rdma_status_t broadcast(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_broadcast(handle, t->source + i, t->result, t->count * CELL, t->nprocs - 1);
}

static rdma_status_t allgather(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_allgather(handle, t->source + i, t->result, t->count * CELL);
}

static rdma_status_t allreduce_exact(rdma_t *handle, struct trial *t, size_t i)
{
    return rdma_allreduce_exact(handle, t->sums + i, (void *)t->result, t->count);
}

const struct operation_kind operation_kinds[OPERATION_KINDS + 1] = {
    {"rdma_put", put, ONE_CALL, STORES, NO_RESULT, false},
    {"rdma_get", get, ONE_CALL, ONLY_READS, OLD_CELLS, true},
    {"rdma_get_at", get_cell, CALL_PER_CELL, ONLY_READS, OLD_CELLS, true},
    {"rdma_accumulate", accumulate_cell, CALL_PER_CELL, ADDS, NO_RESULT, true},
    {"rdma_accumulate_strided", accumulate_backwards, ONE_CALL, ADDS, NO_RESULT, false},
    {"rdma_fetch_op", fetch_op, CALL_PER_CELL, ADDS, OLD_CELLS, true},
    {"rdma_compare_swap_at", compare_swap, CALL_PER_CELL, STORES, OLD_CELLS, true},
    {"rdma_put_indexed", put_indexed, ONE_CALL, STORES, NO_RESULT, true},
    {"rdma_get_indexed", get_indexed, ONE_CALL, ONLY_READS, OLD_CELLS, true},
    {"rdma_accumulate_indexed", accumulate_indexed, ONE_CALL, ADDS, NO_RESULT, true},
    {"rdma_fetch_op_indexed", fetch_op_indexed, ONE_CALL, ADDS, OLD_CELLS, true},
    {"rdma_send_tagged", send_cell, CALL_PER_CELL, SENDS, NO_RESULT, true},
    {"rdma_send_in_place", send_in_place, ONE_CALL, SENDS, NO_RESULT, true},
    [TRANSFER_KINDS] = {"rdma_allreduce", allreduce, ONE_CALL, SHARES, TOTAL, false},
    {"rdma_exscan", exscan, ONE_CALL, SHARES, LOWER_TOTAL, false},
    {"rdma_broadcast", broadcast, ONE_CALL, SHARES, LAST_PIDS, false},
    {"rdma_allgather", allgather, ONE_CALL, SHARES, ALL_PIDS, false},
    {"rdma_allreduce_exact", allreduce_exact, ONE_CALL, SHARES, EXACT_TOTAL, true}};

static void *allocate(size_t count, size_t size)
{
    void *items = calloc(count, size);
    if (!items)
        abort();
    return items;
}

void trial_open(struct trial *trial, const struct operation_kind *kind, const rdma_t *context,
                size_t count)
{
    const int pid = rdma_pid(context), nprocs = rdma_nprocs(context);
    const bool exact = kind->outcome == EXACT_TOTAL;
    count = exact && count > SUMS_MAX ? SUMS_MAX : count;
    *trial = (struct trial){kind,
                            pid,
                            nprocs,
                            (pid + nprocs - 1) % nprocs,
                            (pid + 1) % nprocs,
                            .tag = (int)(kind - operation_kinds),
                            .count = count};
    trial->result_count = kind->outcome == ALL_PIDS ? count * (size_t)nprocs : count;
    trial->source = allocate(count, CELL);
    trial->region = allocate(count, CELL);
    trial->result = allocate(trial->result_count, CELL);
    trial->indices = allocate(2 * count, CELL);
    trial->global_indices = trial->indices + count;
    trial->pids = allocate(count, sizeof *trial->pids);
    trial->sums = exact ? allocate(count, sizeof *trial->sums) : NULL;
    for (size_t i = 0; i < count; i++) {
        trial->indices[i] = (int64_t)i;
        trial->global_indices[i] = (int64_t)((size_t)trial->next * count + i);
        trial->pids[i] = trial->next;
    }
    trial_reset(trial);
}

void trial_close(struct trial *trial)
{
    free(trial->source);
    free(trial->region);
    free(trial->result);
    free(trial->indices);
    free(trial->pids);
    free(trial->sums);
}

void trial_reset(struct trial *trial)
{
    trial->round++;
    trial->calls = 0;
    for (size_t i = 0; i < trial->count; i++) {
        trial->source[i] = source_cell(trial, trial->pid, i);
        trial->region[i] = region_cell(trial, trial->pid, i);
    }
    for (size_t i = 0; i < trial->result_count; i++)
        trial->result[i] = BLANK;
    for (size_t i = 0; trial->sums && i < trial->count; i++) {
        trial->sums[i] = (rdma_exact_t){{0}};
        if (rdma_exact_add(&trial->sums[i], &(double){(double)trial->source[i]}, 1))
            abort();
    }
}

rdma_status_t trial_queue(struct trial *trial, rdma_t *handle)
{
    for (; trial->calls < (trial->kind->calls == ONE_CALL ? 1 : trial->count); trial->calls++) {
        const rdma_status_t status = trial->kind->call(handle, trial, trial->calls);
        if (status)
            return status;
    }
    return RDMA_SUCCESS;
}

bool trial_is_untouched(const struct trial *trial)
{
    bool same = true;
    for (size_t i = 0; i < trial->count; i++)
        same &= trial->region[i] == region_cell(trial, trial->pid, i);
    for (size_t i = 0; i < trial->result_count; i++)
        same &= trial->result[i] == BLANK;
    return same;
}

static int64_t total_below(const struct trial *trial, int end, size_t index)
{
    int64_t total = 0;
    for (int pid = 0; pid < end; pid++)
        total += source_cell(trial, pid, index);
    return total;
}

/* Only an allgather's result has a part for each pid. */
static int64_t result_cell(const struct trial *trial, int part, size_t index)
{
    int64_t bits;
    switch (trial->kind->outcome) {
    case OLD_CELLS:
        return region_cell(trial, trial->next, index);
    case TOTAL:
        return total_below(trial, trial->nprocs, index);
    case EXACT_TOTAL:
        memcpy(&bits, &(double){(double)total_below(trial, trial->nprocs, index)}, sizeof bits);
        return bits;
    case LOWER_TOTAL:
        return total_below(trial, trial->pid, index);
    case LAST_PIDS:
        return source_cell(trial, trial->nprocs - 1, index);
    case ALL_PIDS:
        return source_cell(trial, part, index);
    default:
        return BLANK;
    }
}

/* The messages with the trial's tag hold the previous pid's source, in order. */
static bool has_messages(const struct trial *trial, const rdma_t *context)
{
    const rdma_message_t *inbox = NULL;
    size_t count = 0, cells = 0;
    bool good = rdma_inbox(context, &inbox, &count) == RDMA_SUCCESS;
    for (size_t m = 0; m < count; m++) {
        for (size_t i = 0; inbox[m].tag == trial->tag && i < inbox[m].size / CELL; i++)
            good &= ((const int64_t *)inbox[m].data)[i] == source_cell(trial, trial->prev, cells++);
    }
    return good && cells == trial->count;
}

bool trial_is_done(const struct trial *trial, const rdma_t *context)
{
    const bool stores = trial->kind->effect == STORES, adds = trial->kind->effect == ADDS;
    bool good = trial->kind->effect != SENDS || has_messages(trial, context);
    for (size_t i = 0; i < trial->count; i++)
        good &= trial->region[i] == (stores ? 0 : region_cell(trial, trial->pid, i)) +
                                        (stores || adds ? source_cell(trial, trial->prev, i) : 0);
    const int64_t *result = trial->result;
    for (int part = 0; result < trial->result + trial->result_count; part++) {
        for (size_t i = 0; i < trial->count; i++)
            good &= *result++ == result_cell(trial, part, i);
    }
    return good;
}

rdma_status_t fence_of_kind(rdma_t *context, enum fence_kind kind)
{
    const int pid = rdma_pid(context), nprocs = rdma_nprocs(context);
    const int peers[] = {(pid + nprocs - 1) % nprocs, (pid + 1) % nprocs};
    if (kind == PLAIN_FENCE)
        return rdma_fence(context);
    if (kind == PEER_FENCE && (pid % 2 || nprocs == 1))
        return rdma_fence_peers(context, peers, 2);
    const rdma_status_t status =
        kind == PEER_FENCE ? rdma_fence_peers_begin(context, peers, 2) : rdma_fence_begin(context);
    return status ? status : rdma_fence_end(context);
}
