/* An index or list plan on a device. Its moves become a table of reductions for the kernel. Where
 * that does not load, they become the driver's copies to and from a mirror on the host. */
#include "plan/device.h"
#include "layout/index_kernel.h"
#include "plan/index/index.h"
#include "util/sort.h"

_Static_assert(INDEX_HEADER == sizeof(op_header_t), "the kernel skips a message's header");
_Static_assert(INDEX_ARRAYS < KERNEL_BUFFERS, "a launch takes at least one array");

/* One cell that is reduced into `key`, or with the role REPEATS, that gets a copy of the result.
 * A stable sort by key leaves the operands of a reduction in the host's order. */
struct kernel_operand {
    cell_address_t key;
    cell_address_t address;
    enum { STARTS, FOLLOWS, REPEATS } role;
};

static size_t count_operands(const struct index_plan *plan)
{
    return BUFFER_COUNT(&plan->device.operands, struct kernel_operand);
}

static rdma_status_t sort_operands(struct index_plan *plan)
{
    return rdmai_sort_records(plan->device.operands.bytes, count_operands(plan),
                              RECORD_KEY(struct kernel_operand, key))
               ? RDMA_SUCCESS
               : no_memory_for_tables(&plan->halo);
}

/* The cells on the side `written` are the keys. Those on SIDE_PACKED lie in `place`. */
static rdma_status_t add_operands(struct index_plan *plan, bool backwards, struct move_range moves,
                                  uint64_t place, enum index_side written)
{
    const struct index_pattern *pattern = pattern_for(plan, backwards);
    struct buffer *operands = &plan->device.operands;
    EACH_MOVE (pattern, moves, move) {
        const int role = place == PLACE_ARRAY                     ? REPEATS
                         : move->flags & MOVE_FOLDS && !backwards ? FOLLOWS
                                                                  : STARTS;
        if (!fits(count_operands(plan), move->count, UINT32_MAX / 3))
            return HALO_FAIL(&plan->halo, RDMA_ERR_LIMIT,
                             "on a device, a plan moves %u cells at most", UINT32_MAX / 3);
        if (!buffer_reserve(operands, move->count * sizeof(struct kernel_operand)))
            return no_memory_for_tables(&plan->halo);
        for (size_t i = 0; i < move->count; i++) {
            const cell_address_t cells[] = {
                [SIDE_ARRAY] = ADDRESS(PLACE_ARRAY, cell_of(pattern, move, i, SIDE_ARRAY)),
                [SIDE_PACKED] = ADDRESS(place, cell_of(pattern, move, i, SIDE_PACKED))};
            *BUFFER_PUSH(operands, struct kernel_operand) =
                (struct kernel_operand){cells[written], cells[!written], role};
        }
    }
    return RDMA_SUCCESS;
}

static uint64_t place_of(const struct index_peer *peer)
{
    return peer->endpoint == NO_ENDPOINT ? PLACE_SELF : PLACE_CHANNEL + peer->endpoint;
}

/* Lists the operands in the order in which the host's pack or unpack takes them. */
static rdma_status_t list_operands(struct index_plan *plan, bool backwards, bool packing)
{
    const struct index_pattern *pattern = pattern_for(plan, backwards);
    const enum index_side written = packing ? SIDE_PACKED : SIDE_ARRAY;
    buffer_clear(&plan->device.operands);
    EACH_PEER (pattern, peer)
        TRY(add_operands(plan, backwards, peer->moves[role_for(backwards, written)], place_of(peer),
                         written));
    return packing ? RDMA_SUCCESS
                   : add_operands(plan, backwards, pattern->repeats, PLACE_ARRAY, SIDE_PACKED);
}

static uint32_t count_cells(const struct index_device *device)
{
    return (uint32_t)BUFFER_COUNT(&device->cells, cell_address_t);
}

static void add_cell(struct index_device *device, cell_address_t address)
{
    *BUFFER_PUSH(&device->cells, cell_address_t) = address;
}

/* Without an operand that STARTS it, a reduction begins with what its target holds. Returns the
 * first operand of the next reduction. */
static const struct kernel_operand *add_reduction(struct index_device *device,
                                                  const struct kernel_operand *operand,
                                                  const struct kernel_operand *end)
{
    const cell_address_t key = operand->key;
    struct reduction reduction = {.sources = count_cells(device)};
    if (operand->role != STARTS)
        add_cell(device, key);
    for (; operand < end && operand->key == key && operand->role != REPEATS; operand++)
        add_cell(device, operand->address);
    reduction.targets = count_cells(device);
    add_cell(device, key);
    for (; operand < end && operand->key == key; operand++)
        add_cell(device, operand->address);
    *BUFFER_PUSH(&device->reductions, struct reduction) = reduction;
    return operand;
}

static rdma_status_t add_table(struct index_plan *plan, const struct buffer *table, size_t *offset)
{
    *offset = plan->device.tables.used;
    return buffer_append(&plan->device.tables, table->bytes, table->used)
               ? RDMA_SUCCESS
               : no_memory_for_tables(&plan->halo);
}

/* The kernel finds a field in a message by the number of cells that each field has there. */
static rdma_status_t list_lengths(struct index_plan *plan, bool backwards, bool packing)
{
    struct buffer *tables = &plan->device.tables;
    const size_t size = (PLACE_CHANNEL + plan->pattern.nendpoints) * sizeof(uint64_t);
    const enum cell_role role = role_for(backwards, packing ? SIDE_PACKED : SIDE_ARRAY);
    if (!buffer_reserve(tables, size))
        return no_memory_for_tables(&plan->halo);
    plan->device.launches[backwards][packing].lengths = tables->used;
    uint64_t *lengths = memset(buffer_take(tables, size), 0, size);
    EACH_PEER (&plan->pattern, peer)
        lengths[place_of(peer)] = peer->cells[role];
    return RDMA_SUCCESS;
}

/* Backwards, no two operands have the same key, so they need no sorting. */
static rdma_status_t list_launch(struct index_plan *plan, bool backwards, bool packing)
{
    struct index_device *device = &plan->device;
    struct index_launch *launch = &device->launches[backwards][packing];
    buffer_clear(&device->reductions);
    buffer_clear(&device->cells);
    TRY(list_operands(plan, backwards, packing));
    const size_t count = count_operands(plan);
    *launch = (struct index_launch){0};
    if (count == 0)
        return RDMA_SUCCESS;
    if (!backwards)
        TRY(sort_operands(plan));
    if (!buffer_reserve(&device->reductions, (count + 1) * sizeof(struct reduction)) ||
        !buffer_reserve(&device->cells, 3 * count * sizeof(cell_address_t)))
        return no_memory_for_tables(&plan->halo);
    const struct kernel_operand *operand = BUFFER_ITEMS(&device->operands, struct kernel_operand);
    for (const struct kernel_operand *end = operand + count; operand < end;)
        operand = add_reduction(device, operand, end);

    launch->count = BUFFER_COUNT(&device->reductions, struct reduction);
    *BUFFER_PUSH(&device->reductions, struct reduction) =
        (struct reduction){.sources = count_cells(device)};
    TRY(add_table(plan, &device->reductions, &launch->reductions));
    TRY(add_table(plan, &device->cells, &launch->cells));
    return list_lengths(plan, backwards, packing);
}

/* For a mirror, lists the runs of cells that an unpack writes. No other byte may be copied back,
 * because work on other streams may be writing it. */
static rdma_status_t list_runs(struct index_plan *plan, bool backwards)
{
    struct buffer *runs = &plan->device.written[backwards];
    buffer_clear(runs);
    TRY(list_operands(plan, backwards, false));
    BUFFER_EACH (&plan->device.operands, struct kernel_operand, operand)
        operand->key = operand->role == REPEATS ? operand->address : operand->key;
    TRY(sort_operands(plan));
    struct cell_run *last = NULL;
    BUFFER_EACH (&plan->device.operands, const struct kernel_operand, operand) {
        const size_t cell = ADDRESS_CELL(operand->key);
        if (!last || cell > last->end) {
            if (!buffer_reserve(runs, sizeof *last))
                return no_memory_for_tables(&plan->halo);
            last = BUFFER_PUSH(runs, struct cell_run);
            last->start = cell;
        }
        last->end = cell + 1;
    }
    return RDMA_SUCCESS;
}

/* An index plan lists all that it can do at once. A list plan lists what it has been asked for. */
static bool needs_tables(const struct index_plan *plan, bool backwards)
{
    return backwards ? has_owners(plan) : plan->reducing != NULL;
}

static rdma_status_t list_all(struct index_plan *plan)
{
    struct index_device *device = &plan->device;
    const bool mirrored = plan->halo.device.mirrored;
    size_t self_size = 0;
    if (plan->ncells > ADDRESS_CELL(UINT64_MAX) ||
        PLACE_CHANNEL + plan->pattern.nendpoints > ADDRESS_PLACE(UINT64_MAX))
        return HALO_FAIL(&plan->halo, RDMA_ERR_LIMIT,
                         "%zu cells and %zu neighbours are too many for a device", plan->ncells,
                         plan->pattern.nendpoints);
    buffer_clear(&device->tables);
    for (int backwards = 0; backwards < 2; backwards++) {
        if (!needs_tables(plan, backwards))
            continue;
        TRY(mirrored ? list_runs(plan, backwards) : list_launch(plan, backwards, false));
        TRY(mirrored ? RDMA_SUCCESS : list_launch(plan, backwards, true));
    }
    EACH_PEER (&plan->pattern, peer) {
        if (peer->endpoint == NO_ENDPOINT)
            TRY(rdmai_index_measure(plan, peer, &self_size));
    }
    device->self_buffer_offset = round_up(device->tables.used, CACHE_LINE);
    return mirrored ? RDMA_SUCCESS
                    : rdmai_halo_upload_tables(&plan->halo, &device->tables,
                                               device->self_buffer_offset + self_size + 1);
}

void rdmai_index_free_device_memory(struct index_device *device)
{
    rdmai_buffer_free(&device->operands);
    rdmai_buffer_free(&device->reductions);
    rdmai_buffer_free(&device->cells);
    rdmai_buffer_free(&device->tables);
}

rdma_status_t rdmai_index_prepare(rdma_halo_t *halo)
{
    struct index_plan *plan = (struct index_plan *)halo;
    rdmai_halo_find_kernel(halo, "halo_fold");
    const rdma_status_t status = list_all(plan);
    for (int backwards = 0; backwards < 2; backwards++)
        plan->device.listed[backwards] = needs_tables(plan, backwards);
    if (!plan->device.keeps_memory)
        rdmai_index_free_device_memory(&plan->device);
    return status;
}

/* The part of a launch that is the same for all fields. */
static struct kernel_call describe_launch(const struct index_plan *plan, bool packing)
{
    const rdma_halo_t *halo = &plan->halo;
    const struct index_launch *table = &plan->device.launches[runs_backwards(plan)][packing];
    const char *tables = halo->device.tables;
    const uint64_t type = halo->op == RDMA_OP_COPY
                              ? 0
                              : NUMBER_TYPE(rdmai_number_kind(halo->type), type_size(halo->type));
    const size_t size = UNIT_DIVIDING(halo->cell_size);
    return (struct kernel_call){.value = {[INDEX_COUNT] = table->count,
                                          [INDEX_WIDTH] = halo->cell_size / size,
                                          [INDEX_UNIT] = size,
                                          [INDEX_ROW] = device_table_row(&halo->channel, packing),
                                          [INDEX_OP] = halo->op,
                                          [INDEX_TYPE] = type},
                                .buffer = {[INDEX_SELF] = tables + plan->device.self_buffer_offset,
                                           [INDEX_CHANNEL] = halo->channel.device_buffers->block,
                                           [INDEX_REDUCTIONS] = tables + table->reductions,
                                           [INDEX_CELLS] = tables + table->cells,
                                           [INDEX_LENGTHS] = tables + table->lengths}};
}

/* A launch takes fields on the device that follow each other. */
rdma_status_t rdmai_index_launch(rdma_halo_t *halo, bool packing)
{
    struct kernel_call call = describe_launch((struct index_plan *)halo, packing);
    for (size_t first = 0, end = 0; first < halo->nfields; first = max_size(end, first + 1)) {
        call.buffers = INDEX_ARRAYS;
        for (end = first;
             end < halo->nfields && halo->arrays[end].device && call.buffers < KERNEL_BUFFERS;
             end++)
            call.buffer[call.buffers++] = halo->arrays[end].device;
        call.value[INDEX_FIRST_FIELD] = first;
        call.value[INDEX_FIELDS] = end - first;
        call.threads = (end - first) * call.value[INDEX_COUNT] * call.value[INDEX_WIDTH];
        if (call.threads > 0)
            TRY(rdmai_kernel_launch(&halo->ctx->job, halo_stream(halo), halo->device.kernel,
                                    &call));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t mirror_array(const struct index_plan *plan, const struct halo_array *array,
                                  enum mirror_point point)
{
    struct job *job = &plan->halo.ctx->job;
    rdma_stream_t *stream = halo_stream(&plan->halo);
    const size_t size = plan->halo.cell_size;
    if (point == MIRROR_BEFORE_PACK || (point == MIRROR_BEFORE_UNPACK && reduces_into_owners(plan)))
        return rdmai_device_copy(job, stream, array->host, array->device, array->size);
    if (point != MIRROR_AFTER_UNPACK)
        return RDMA_SUCCESS;
    BUFFER_EACH (&plan->device.written[runs_backwards(plan)], const struct cell_run, run)
        TRY(rdmai_device_copy(job, stream, array->device + run->start * size,
                              array->host + run->start * size, (run->end - run->start) * size));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_index_mirror(rdma_halo_t *halo, enum mirror_point point)
{
    for (size_t field = 0; field < halo->nfields; field++) {
        if (halo->arrays[field].device)
            TRY(mirror_array((struct index_plan *)halo, &halo->arrays[field], point));
    }
    return RDMA_SUCCESS;
}
