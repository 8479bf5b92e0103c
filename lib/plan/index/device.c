/* An index plan on a device: its lists as the kernel's gathers, or as the driver's copies. */
#include "plan/device.h"
#include "layout/index_kernel.h"
#include "plan/index/directory.h"
#include "plan/index/index.h"

#define SAME(op) ((int)FOLD_##op == (int)RDMA_OP_##op)
_Static_assert(SAME(COPY) && SAME(SUM) && SAME(PRODUCT) && SAME(MIN) && SAME(MAX) && SAME(AND) &&
                   SAME(OR) && SAME(XOR) && FOLD_XOR + 1 == OP_COUNT,
               "the kernel numbers the operations as rdma.h does");

/* One spot of the gather into `key`. Sorted, a gather's operands come in the host's order. */
struct operand {
    struct spot key;
    uint32_t order;
    enum { STARTS, FOLLOWS, REPEATS } role;
    struct spot spot;
};

struct lister {
    struct index_plan *plan;
    struct buffer operands;
    struct buffer gathers, spots; /* of the launch being listed */
    struct buffer tables;
};

static uint64_t rank_of(struct spot spot)
{
    return (uint64_t)spot.place << 32 | spot.cell;
}

static int by_key_and_order(const void *first, const void *second)
{
    const struct operand *a = first;
    const struct operand *b = second;
    if (rank_of(a->key) != rank_of(b->key))
        return rank_of(a->key) < rank_of(b->key) ? -1 : 1;
    return compare_numbers(a->order, b->order);
}

/* Each pair's cell on the side `written` is the key. `place` is where the box's side lies. */
static rdma_status_t add_pairs(struct lister *lister, const struct pairs *pairs, uint32_t place,
                               enum side written, int role)
{
    const size_t before = BUFFER_COUNT(&lister->operands, struct operand);
    if (!fits(before, pairs->count, UINT32_MAX / 3))
        return HALO_FAIL(&lister->plan->halo, RDMA_ERR_LIMIT,
                         "on a device, a plan moves %u cells at most", UINT32_MAX / 3);
    if (!buffer_reserve(&lister->operands, pairs->count * sizeof(struct operand)))
        return no_memory_for_tables(&lister->plan->halo);
    for (size_t i = 0; i < pairs->count; i++) {
        const struct spot spots[] = {[SIDE_ARRAY] = {PLACE_ARRAY, pairs->items[i].at[SIDE_ARRAY]},
                                     [SIDE_BOX] = {place, pairs->items[i].at[SIDE_BOX]}};
        *BUFFER_PUSH(&lister->operands, struct operand) =
            (struct operand){spots[written], (uint32_t)(before + i), role, spots[!written]};
    }
    return RDMA_SUCCESS;
}

/* What fill_box or empty_box does for each peer, and then the repeats. */
static rdma_status_t add_lists(struct lister *lister, bool backwards, bool packing)
{
    const struct index_plan *plan = lister->plan;
    const enum side written = packing ? SIDE_BOX : SIDE_ARRAY;
    for (const struct index_peer *peer = plan->peers; peer < plan->peers + plan->npeers; peer++) {
        const struct fold_list *list = backwards == packing ? &peer->targets : &peer->copies;
        const uint32_t place =
            peer == plan->self ? PLACE_OWN_BOX : PLACE_ENDPOINTS + (uint32_t)peer->endpoint;
        TRY(add_pairs(lister, &list->starts, place, written, STARTS));
        TRY(add_pairs(lister, &list->others, place, written, backwards ? STARTS : FOLLOWS));
    }
    if (!packing)
        TRY(add_pairs(lister, &plan->repeats, PLACE_ARRAY, SIDE_BOX, REPEATS));
    sort_buffer(&lister->operands, sizeof(struct operand), by_key_and_order);
    return RDMA_SUCCESS;
}

static uint32_t add_spot(struct lister *lister, struct spot spot)
{
    *BUFFER_PUSH(&lister->spots, struct spot) = spot;
    return (uint32_t)BUFFER_COUNT(&lister->spots, struct spot) - 1;
}

/* A fold that nothing starts begins with what its target holds. Gives the next gather's operand. */
static const struct operand *add_gather(struct lister *lister, const struct operand *operand,
                                        const struct operand *end)
{
    const struct spot key = operand->key;
    struct gather gather = {.sources = (uint32_t)BUFFER_COUNT(&lister->spots, struct spot)};
    if (operand->role != STARTS)
        add_spot(lister, key);
    for (; operand < end && rank_of(operand->key) == rank_of(key) && operand->role != REPEATS;
         operand++)
        add_spot(lister, operand->spot);
    gather.targets = add_spot(lister, key);
    for (; operand < end && rank_of(operand->key) == rank_of(key); operand++)
        add_spot(lister, operand->spot);
    *BUFFER_PUSH(&lister->gathers, struct gather) = gather;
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
    buffer_clear(&lister->gathers);
    buffer_clear(&lister->spots);
    TRY(add_lists(lister, backwards, packing));
    const size_t count = BUFFER_COUNT(&lister->operands, struct operand);
    if (count == 0)
        return RDMA_SUCCESS;
    if (!buffer_reserve(&lister->gathers, (count + 1) * sizeof(struct gather)) ||
        !buffer_reserve(&lister->spots, 3 * count * sizeof(struct spot)))
        return no_memory_for_tables(&lister->plan->halo);
    const struct operand *operand = BUFFER_ITEMS(&lister->operands, struct operand);
    for (const struct operand *end = operand + count; operand < end;)
        operand = add_gather(lister, operand, end);

    struct index_launch *launch = &lister->plan->launches[backwards][packing];
    launch->count = BUFFER_COUNT(&lister->gathers, struct gather);
    *BUFFER_PUSH(&lister->gathers, struct gather) =
        (struct gather){.sources = (uint32_t)BUFFER_COUNT(&lister->spots, struct spot)};
    if (!buffer_reserve(&lister->tables, lister->gathers.used + lister->spots.used))
        return no_memory_for_tables(&lister->plan->halo);
    launch->gathers = append(&lister->tables, &lister->gathers);
    launch->spots = append(&lister->tables, &lister->spots);
    return RDMA_SUCCESS;
}

/* Without a kernel: the runs of cells that an unpack writes. No other byte may be copied back, as
 * work on other streams may be writing it. */
static rdma_status_t list_runs(struct lister *lister, bool backwards)
{
    struct buffer *runs = &lister->plan->written[backwards];
    buffer_clear(runs);
    buffer_clear(&lister->operands);
    TRY(add_lists(lister, backwards, false));
    struct operand *operands = BUFFER_ITEMS(&lister->operands, struct operand);
    const size_t count = BUFFER_COUNT(&lister->operands, struct operand);
    for (size_t i = 0; i < count; i++)
        operands[i].key = operands[i].role == REPEATS ? operands[i].spot : operands[i].key;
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
    const bool mirrored = plan->halo.device->mirrored;
    for (int backwards = 0; backwards <= (plan->halo.kind == &rdmai_index_kind); backwards++) {
        if (mirrored)
            TRY(list_runs(lister, backwards));
        for (int packing = 0; !mirrored && packing < 2; packing++)
            TRY(list_launch(lister, backwards, packing));
    }
    plan->own_box_offset = round_up(lister->tables.used, CACHE_LINE);
    return mirrored ? RDMA_SUCCESS
                    : rdmai_halo_upload_tables(&plan->halo, &lister->tables,
                                               plan->own_box_offset + plan->own_box_size + 1);
}

static rdma_status_t prepare(rdma_halo_t *halo)
{
    struct lister lister = {.plan = (struct index_plan *)halo};
    rdmai_halo_find_kernel(halo, "halo_fold");
    const rdma_status_t status = list_all(&lister);
    rdmai_buffer_free(&lister.operands);
    rdmai_buffer_free(&lister.gathers);
    rdmai_buffer_free(&lister.spots);
    rdmai_buffer_free(&lister.tables);
    return status;
}

static uint64_t family_of(rdma_type_t type)
{
    switch (type) {
    case RDMA_TYPE_DOUBLE:
    case RDMA_TYPE_FLOAT:
        return FOLD_REAL;
    case RDMA_TYPE_COMPLEX_DOUBLE:
    case RDMA_TYPE_COMPLEX_FLOAT:
        return FOLD_COMPLEX;
    case RDMA_TYPE_INT8:
    case RDMA_TYPE_INT16:
    case RDMA_TYPE_INT32:
    case RDMA_TYPE_INT64:
        return FOLD_SIGNED;
    default:
        return FOLD_UNSIGNED;
    }
}

static rdma_status_t launch(rdma_halo_t *halo, bool packing)
{
    const struct index_plan *plan = (struct index_plan *)halo;
    const struct index_launch *gathers = &plan->launches[runs_backwards(plan)][packing];
    const struct device_buffers *buffers = halo->channel.device_buffers;
    const char *tables = halo->device->tables;
    const bool copies = plan->op == RDMA_OP_COPY;
    const size_t size =
        copies ? min_size(unit_for(plan->cell.size), sizeof(uint64_t)) : type_size(plan->cell.type);
    const struct kernel_call call = {
        .threads = gathers->count * (plan->cell.size / size),
        .value = {[FOLD_COUNT] = gathers->count,
                  [FOLD_WIDTH] = plan->cell.size / size,
                  [FOLD_SIZE] = size,
                  [FOLD_ROW] = device_table_row(&halo->channel, packing),
                  [FOLD_HEADING] = buffers->heading,
                  [FOLD_OP] = plan->op,
                  [FOLD_FAMILY] = copies ? FOLD_UNSIGNED : family_of(plan->cell.type)},
        .buffers = FOLD_SPOTS + 1,
        .buffer = {[FOLD_ARRAY] = device_array(halo, 0)->address,
                   [FOLD_OWN_BOX] = tables + plan->own_box_offset,
                   [FOLD_BLOCK] = buffers->block,
                   [FOLD_GATHERS] = tables + gathers->gathers,
                   [FOLD_SPOTS] = tables + gathers->spots}};
    return gathers->count == 0
               ? RDMA_SUCCESS
               : rdmai_kernel_launch(&halo->ctx->job, buffers->stream, halo->device->kernel, &call);
}

static rdma_status_t mirror(rdma_halo_t *halo, enum mirror_phase phase)
{
    const struct index_plan *plan = (struct index_plan *)halo;
    const struct device_array *array = device_array(halo, 0);
    struct job *job = &halo->ctx->job;
    rdma_stream_t *stream = halo->channel.device_buffers->stream;
    const size_t size = plan->cell.size;
    const bool into_owners = halo->kind == &rdmai_index_kind && !runs_backwards(plan);
    if (phase == MIRROR_BEFORE_PACK || (phase == MIRROR_BEFORE_UNPACK && into_owners))
        return rdmai_device_copy(job, stream, array->mirror, array->address, plan->ncells * size);
    const struct buffer *runs = &plan->written[runs_backwards(plan)];
    for (size_t i = 0; phase == MIRROR_AFTER_UNPACK && i < BUFFER_COUNT(runs, struct cell_run);
         i++) {
        const struct cell_run *run = &BUFFER_ITEMS(runs, struct cell_run)[i];
        TRY(rdmai_device_copy(job, stream, array->address + run->start * size,
                              array->mirror + run->start * size, (run->end - run->start) * size));
    }
    return RDMA_SUCCESS;
}

static void measure(rdma_halo_t *halo)
{
    const struct index_plan *plan = (struct index_plan *)halo;
    const bool backwards = runs_backwards(plan);
    for (const struct index_peer *peer = plan->peers; peer < plan->peers + plan->npeers; peer++) {
        if (peer == plan->self)
            continue;
        channel_set_length(&halo->channel, peer->endpoint, message_size(plan, peer, backwards));
        halo->channel.device_buffers->items[peer->endpoint].incoming =
            message_size(plan, peer, !backwards);
    }
}

static size_t count(const rdma_halo_t *halo)
{
    (void)halo;
    return 1;
}

static const void *array(const rdma_halo_t *halo, size_t index, size_t *size)
{
    const struct index_plan *plan = (const struct index_plan *)halo;
    (void)index;
    *size = plan->ncells * plan->cell.size;
    return plan->array;
}

static void redirect(rdma_halo_t *halo, size_t index, char *host)
{
    (void)index;
    ((struct index_plan *)halo)->array = host;
}

const struct device_kind rdmai_index_on_device = {.heading = sizeof(index_header_t),
                                                  .noun = "array",
                                                  .count = count,
                                                  .array = array,
                                                  .prepare = prepare,
                                                  .redirect = redirect,
                                                  .mirror = mirror,
                                                  .measure = measure,
                                                  .launch = launch};
