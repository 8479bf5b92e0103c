/* An index plan on a device. Its lists become a table of reductions for the kernel. Where that does
 * not load, they become the driver's copies to and from a mirror on the host. */
#include "plan/device.h"
#include "layout/index_kernel.h"
#include "plan/index/directory.h"
#include "plan/index/index.h"

/* One cell that is reduced into `key`, or with the role REPEATS, that gets a copy of the result.
 * Sorted by key and order, the operands of a reduction come in the host's order. */
struct operand {
    struct cell_address key;
    uint32_t order;
    enum { STARTS, FOLLOWS, REPEATS } role;
    struct cell_address address;
};

struct lister {
    struct index_plan *plan;
    struct buffer operands;
    struct buffer reductions, cells; /* of the launch being listed */
    struct buffer tables;
};

static uint64_t sort_key(struct cell_address address)
{
    return (uint64_t)address.buffer << 32 | address.cell;
}

static int by_key_and_order(const void *first, const void *second)
{
    const struct operand *a = first;
    const struct operand *b = second;
    if (sort_key(a->key) != sort_key(b->key))
        return sort_key(a->key) < sort_key(b->key) ? -1 : 1;
    return compare_numbers(a->order, b->order);
}

/* The cells on the side `written` are the keys. Those on SIDE_PACKED lie in `buffer`. */
static rdma_status_t add_operands(struct lister *lister, const struct index_list *list,
                                  uint32_t buffer, enum index_side written, int role)
{
    const size_t before = BUFFER_COUNT(&lister->operands, struct operand);
    if (!fits(before, list->count, UINT32_MAX / 3))
        return HALO_FAIL(&lister->plan->halo, RDMA_ERR_LIMIT,
                         "on a device, a plan moves %u cells at most", UINT32_MAX / 3);
    if (!buffer_reserve(&lister->operands, list->count * sizeof(struct operand)))
        return no_memory_for_tables(&lister->plan->halo);
    for (size_t i = 0; i < list->count; i++) {
        const struct cell_address cells[] = {
            [SIDE_ARRAY] = {INDEX_ARRAY, list->items[i].at[SIDE_ARRAY]},
            [SIDE_PACKED] = {buffer, list->items[i].at[SIDE_PACKED]}};
        *BUFFER_PUSH(&lister->operands, struct operand) =
            (struct operand){cells[written], (uint32_t)(before + i), role, cells[!written]};
    }
    return RDMA_SUCCESS;
}

/* Lists the operands in the order in which the host's pack or unpack takes them. */
static rdma_status_t add_lists(struct lister *lister, bool backwards, bool packing)
{
    const struct index_plan *plan = lister->plan;
    const enum index_side written = packing ? SIDE_PACKED : SIDE_ARRAY;
    for (const struct index_peer *peer = plan->peers; peer < plan->peers + plan->npeers; peer++) {
        const struct operand_lists *list = lists_for(peer, backwards, written);
        const uint32_t buffer =
            peer == plan->self ? INDEX_SELF : INDEX_CHANNEL + (uint32_t)peer->endpoint;
        TRY(add_operands(lister, &list->firsts, buffer, written, STARTS));
        TRY(add_operands(lister, &list->others, buffer, written, backwards ? STARTS : FOLLOWS));
    }
    if (!packing)
        TRY(add_operands(lister, &plan->repeats, INDEX_ARRAY, SIDE_PACKED, REPEATS));
    sort_buffer(&lister->operands, sizeof(struct operand), by_key_and_order);
    return RDMA_SUCCESS;
}

static uint32_t add_cell(struct lister *lister, struct cell_address address)
{
    *BUFFER_PUSH(&lister->cells, struct cell_address) = address;
    return (uint32_t)BUFFER_COUNT(&lister->cells, struct cell_address) - 1;
}

/* Without an operand that STARTS it, a reduction begins with what its target holds. Returns the
 * first operand of the next reduction. */
static const struct operand *add_reduction(struct lister *lister, const struct operand *operand,
                                           const struct operand *end)
{
    const struct cell_address key = operand->key;
    struct reduction reduction = {.sources =
                                      (uint32_t)BUFFER_COUNT(&lister->cells, struct cell_address)};
    if (operand->role != STARTS)
        add_cell(lister, key);
    for (; operand < end && sort_key(operand->key) == sort_key(key) && operand->role != REPEATS;
         operand++)
        add_cell(lister, operand->address);
    reduction.targets = add_cell(lister, key);
    for (; operand < end && sort_key(operand->key) == sort_key(key); operand++)
        add_cell(lister, operand->address);
    *BUFFER_PUSH(&lister->reductions, struct reduction) = reduction;
    return operand;
}

static size_t append(struct buffer *tables, const struct buffer *table)
{
    const size_t start = tables->used;
    if (table->used > 0)
        memcpy(buffer_take(tables, table->used), table->bytes, table->used);
    return start;
}

static rdma_status_t list_launch(struct lister *lister, bool backwards, bool packing)
{
    buffer_clear(&lister->operands);
    buffer_clear(&lister->reductions);
    buffer_clear(&lister->cells);
    TRY(add_lists(lister, backwards, packing));
    const size_t count = BUFFER_COUNT(&lister->operands, struct operand);
    if (count == 0)
        return RDMA_SUCCESS;
    if (!buffer_reserve(&lister->reductions, (count + 1) * sizeof(struct reduction)) ||
        !buffer_reserve(&lister->cells, 3 * count * sizeof(struct cell_address)))
        return no_memory_for_tables(&lister->plan->halo);
    const struct operand *operand = BUFFER_ITEMS(&lister->operands, struct operand);
    for (const struct operand *end = operand + count; operand < end;)
        operand = add_reduction(lister, operand, end);

    struct index_launch *launch = &lister->plan->launches[backwards][packing];
    launch->count = BUFFER_COUNT(&lister->reductions, struct reduction);
    *BUFFER_PUSH(&lister->reductions, struct reduction) =
        (struct reduction){.sources = (uint32_t)BUFFER_COUNT(&lister->cells, struct cell_address)};
    if (!buffer_reserve(&lister->tables, lister->reductions.used + lister->cells.used))
        return no_memory_for_tables(&lister->plan->halo);
    launch->reductions = append(&lister->tables, &lister->reductions);
    launch->cells = append(&lister->tables, &lister->cells);
    return RDMA_SUCCESS;
}

/* For a mirror, lists the runs of cells that an unpack writes. No other byte may be copied back,
 * because work on other streams may be writing it. */
static rdma_status_t list_runs(struct lister *lister, bool backwards)
{
    struct buffer *runs = &lister->plan->written[backwards];
    buffer_clear(runs);
    buffer_clear(&lister->operands);
    TRY(add_lists(lister, backwards, false));
    struct operand *operands = BUFFER_ITEMS(&lister->operands, struct operand);
    const size_t count = BUFFER_COUNT(&lister->operands, struct operand);
    for (size_t i = 0; i < count; i++)
        operands[i].key = operands[i].role == REPEATS ? operands[i].address : operands[i].key;
    sort_buffer(&lister->operands, sizeof(struct operand), by_key_and_order);
    struct cell_run *last = NULL;
    for (size_t i = 0; i < count; i++) {
        const size_t cell = operands[i].key.cell;
        if (!last || cell > last->end) {
            if (!buffer_reserve(runs, sizeof *last))
                return no_memory_for_tables(&lister->plan->halo);
            last = BUFFER_PUSH(runs, struct cell_run);
            last->start = cell;
        }
        last->end = cell + 1;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t list_all(struct lister *lister)
{
    struct index_plan *plan = lister->plan;
    const bool mirrored = plan->halo.device.mirrored;
    for (int backwards = 0; backwards <= (plan->halo.kind == &rdmai_index_kind); backwards++) {
        if (mirrored)
            TRY(list_runs(lister, backwards));
        for (int packing = 0; !mirrored && packing < 2; packing++)
            TRY(list_launch(lister, backwards, packing));
    }
    plan->self_buffer_offset = round_up(lister->tables.used, CACHE_LINE);
    return mirrored
               ? RDMA_SUCCESS
               : rdmai_halo_upload_tables(&plan->halo, &lister->tables,
                                          plan->self_buffer_offset + plan->self_buffer_size + 1);
}

rdma_status_t rdmai_index_prepare(rdma_halo_t *halo)
{
    struct lister lister = {.plan = (struct index_plan *)halo};
    rdmai_halo_find_kernel(halo, "halo_fold");
    const rdma_status_t status = list_all(&lister);
    rdmai_buffer_free(&lister.operands);
    rdmai_buffer_free(&lister.reductions);
    rdmai_buffer_free(&lister.cells);
    rdmai_buffer_free(&lister.tables);
    return status;
}

rdma_status_t rdmai_index_launch(rdma_halo_t *halo, bool packing)
{
    const struct index_plan *plan = (struct index_plan *)halo;
    const struct index_launch *table = &plan->launches[runs_backwards(plan)][packing];
    const char *tables = halo->device.tables;
    const bool copies = plan->halo.op == RDMA_OP_COPY;
    const size_t size =
        copies ? min_size(UNIT_DIVIDING(plan->cell_size), sizeof(uint64_t)) : type_size(plan->type);
    const struct kernel_call call = {
        .threads = table->count * (plan->cell_size / size),
        .value = {[INDEX_COUNT] = table->count,
                  [INDEX_WIDTH] = plan->cell_size / size,
                  [INDEX_SIZE] = size,
                  [INDEX_ROW] = device_table_row(&halo->channel, packing),
                  [INDEX_HEADER] = sizeof(index_header_t),
                  [INDEX_OP] = plan->halo.op,
                  [INDEX_KIND] = copies ? NUMBER_UNSIGNED : rdmai_number_kind(plan->type)},
        .buffers = INDEX_CELLS + 1,
        .buffer = {[INDEX_ARRAY] = halo->arrays[0].device,
                   [INDEX_SELF] = tables + plan->self_buffer_offset,
                   [INDEX_CHANNEL] = halo->channel.device_buffers->block,
                   [INDEX_REDUCTIONS] = tables + table->reductions,
                   [INDEX_CELLS] = tables + table->cells}};
    return table->count == 0 ? RDMA_SUCCESS
                             : rdmai_kernel_launch(&halo->ctx->job, halo_stream(halo),
                                                   halo->device.kernel, &call);
}

rdma_status_t rdmai_index_mirror(rdma_halo_t *halo, enum mirror_point point)
{
    const struct index_plan *plan = (struct index_plan *)halo;
    const struct halo_array *array = &halo->arrays[0];
    struct job *job = &halo->ctx->job;
    rdma_stream_t *stream = halo_stream(halo);
    const size_t size = plan->cell_size;
    if (point == MIRROR_BEFORE_PACK || (point == MIRROR_BEFORE_UNPACK && reduces_into_owners(plan)))
        return rdmai_device_copy(job, stream, array->host, array->device, plan->ncells * size);
    const struct buffer *runs = &plan->written[runs_backwards(plan)];
    for (size_t i = 0; point == MIRROR_AFTER_UNPACK && i < BUFFER_COUNT(runs, struct cell_run);
         i++) {
        const struct cell_run *run = &BUFFER_ITEMS(runs, struct cell_run)[i];
        TRY(rdmai_device_copy(job, stream, array->device + run->start * size,
                              array->host + run->start * size, (run->end - run->start) * size));
    }
    return RDMA_SUCCESS;
}
