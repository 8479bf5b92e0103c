/* Builds an index plan from the caller's ids. It finds the cells that have copies and the peers
 * that have those (directory.h), sorts them into points, and writes the lists of indices for each
 * peer. */
#include "plan/index/directory.h"
#include "plan/index/index.h"

#include <inttypes.h>

/* The caller's arguments. Cells with shared points count as ghosts. */
struct index_request {
    const struct halo_kind *kind;
    size_t nowned, nghosts;
    const int64_t *ids;
    rdma_type_t type;
    size_t width;
    unsigned flags;
};

/* A peer's partial result is no operand for a target here, its first, or a later one. */
enum target { TARGET_NONE, TARGET_FIRST, TARGET_OTHER };

/* A shared point is grouped (pattern.h) if one other process has it, or none. */
enum summing { SUMMED_BY_MOVES, SUMMED_PAIRED, SUMMED_ALONE };

/* A point that this process exchanges with one peer. */
struct peer_point {
    int pid;
    uint32_t rank;    /* orders the peer's points */
    uint32_t point;   /* the position of its first cell among the sorted cells */
    uint32_t ncopies; /* this many of its last cells are copies */
    enum target target;
    enum summing summing;
};

struct setup {
    rdma_t *ctx;
    const struct index_request *request;
    struct index_plan *plan;
    struct buffer cells, messages, peer_points;
};

static bool is_shared(const struct index_request *request)
{
    return request->kind == &rdmai_shared_kind;
}

static rdma_status_t check_request(struct job *job, const struct index_request *request)
{
    if (!is_shared(request))
        TRY(check_no_flags(job, request->flags));
    if (request->flags & ~(unsigned)RDMA_HALO_SKIP_ZERO)
        return FAIL(job, RDMA_ERR_ARGUMENT, "flags is %#x, but must be 0 or RDMA_HALO_SKIP_ZERO",
                    request->flags);
    TRY(rdmai_halo_check_cell(job, request->type, request->width));
    TRY(rdmai_index_check_type(job, request->kind, request->type));
    if (!fits(request->nowned, request->nghosts, SIZE_MAX))
        return FAIL(job, RDMA_ERR_ARGUMENT, "the sum of %zu owned cells and %zu ghosts overflows",
                    request->nowned, request->nghosts);
    const size_t count = request->nowned + request->nghosts;
    if (request->width > PTRDIFF_MAX / type_size(request->type) / max_size(count, 1))
        return FAIL(job, RDMA_ERR_ARGUMENT, "the size of %zu cells of width %zu overflows", count,
                    request->width);
    if (count > INDEX_MAX)
        return FAIL(job, RDMA_ERR_LIMIT, "%zu cells pass the limit of %zu for one process", count,
                    (size_t)INDEX_MAX);
    if (count > 0 && !request->ids)
        return FAIL(job, RDMA_ERR_ARGUMENT, "ids is NULL, but there are %zu cells", count);
    return RDMA_SUCCESS;
}

static struct id_cell *cells_of(const struct setup *setup)
{
    return BUFFER_ITEMS(&setup->cells, struct id_cell);
}

static bool is_owned(const struct setup *setup, const struct id_cell *cell)
{
    return cell->index < setup->request->nowned;
}

static size_t count_cells(const struct setup *setup)
{
    return BUFFER_COUNT(&setup->cells, struct id_cell);
}

static rdma_status_t sort_cells(struct setup *setup)
{
    TRY(SORT_IDS(setup->ctx, &setup->cells, struct id_cell, id));
    struct id_cell *cells = cells_of(setup);
    for (size_t i = count_cells(setup); i-- > 1;) {
        if (cells[i - 1].id == cells[i].id)
            cells[i - 1].count += cells[i].count;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t claim_point(struct setup *setup, const struct id_cell *point)
{
    struct job *job = &setup->ctx->job;
    if (point->count > 1 && is_owned(setup, &point[1]))
        return FAIL(job, RDMA_ERR_MISMATCH,
                    "id %" PRId64 " has two owners, cells %" PRIu32 " and %" PRIu32 " of pid %d",
                    point->id, point[0].index, point[1].index, job->pid);
    if (!buffer_reserve(&setup->messages, sizeof(struct id_message)))
        return no_memory_for_ids(setup->ctx);
    const int claim = is_owned(setup, point) ? CLAIM_OWNS : CLAIM_GHOST;
    *BUFFER_PUSH(&setup->messages, struct id_message) = (struct id_message){
        .id = point->id, .value = is_shared(setup->request) ? CLAIM_SHARES : claim};
    return RDMA_SUCCESS;
}

static rdma_status_t claim_points(struct setup *setup)
{
    TRY(sort_cells(setup));
    const struct id_cell *cells = cells_of(setup);
    for (size_t i = 0; i < count_cells(setup); i += cells[i].count)
        TRY(claim_point(setup, &cells[i]));
    return RDMA_SUCCESS;
}

/* `lowest` is the lowest pid that has the point. Nobody else reads what a process sends to itself,
 * so that is ordered by position, which suits the cache better than the order of ids. */
static void add_peer_point(struct setup *setup, uint32_t point, int pid, int lowest,
                           enum summing summing)
{
    const struct id_cell *head = &cells_of(setup)[point];
    const bool to_self = pid == setup->ctx->job.pid;
    struct peer_point item = {
        pid, to_self ? head->index : point, point, head->count, TARGET_NONE, summing};
    if (is_shared(setup->request)) {
        item.target = pid == lowest ? TARGET_FIRST : TARGET_OTHER;
    } else if (is_owned(setup, head)) {
        item.target = TARGET_OTHER;
        item.ncopies = to_self ? head->count - 1 : 0;
    }
    *BUFFER_PUSH(&setup->peer_points, struct peer_point) = item;
}

/* `*next` is the first of the directory's answers that no earlier point has used. */
static rdma_status_t add_peers_of(struct setup *setup, uint32_t point, size_t *next)
{
    const struct id_cell *head = &cells_of(setup)[point];
    const struct id_message *messages = BUFFER_ITEMS(&setup->messages, struct id_message);
    const size_t first = *next;
    while (*next < BUFFER_COUNT(&setup->messages, struct id_message) &&
           messages[*next].id == head->id)
        ++*next;
    if (!buffer_reserve(&setup->peer_points, (*next - first + 1) * sizeof(struct peer_point)))
        return no_memory_for_ids(setup->ctx);

    const int self = setup->ctx->job.pid;
    const int lowest = first < *next && messages[first].pid < self ? messages[first].pid : self;
    enum summing summing = SUMMED_BY_MOVES;
    if (is_shared(setup->request) && *next - first <= 1)
        summing = first == *next ? SUMMED_ALONE : SUMMED_PAIRED;
    for (size_t i = first; i < *next; i++)
        add_peer_point(setup, point, messages[i].pid, lowest, summing);
    if (is_shared(setup->request) ? head->count > 1 || first < *next
                                  : head->count > 1 && is_owned(setup, head))
        add_peer_point(setup, point, self, lowest, summing);
    return RDMA_SUCCESS;
}

static rdma_status_t list_peer_points(struct setup *setup)
{
    size_t next = 0;
    for (uint32_t i = 0; i < count_cells(setup); i += cells_of(setup)[i].count)
        TRY(add_peers_of(setup, i, &next));
    TRY(SORT_IDS(setup->ctx, &setup->peer_points, struct peer_point, rank));
    return SORT_IDS(setup->ctx, &setup->peer_points, struct peer_point, pid);
}

/* Those of one peer's points that are summed in one way, and get moves of their own. */
struct peer_points {
    const struct peer_point *items, *end;
    enum summing summing;
};

static unsigned grouped_flag(struct peer_points points)
{
    return points.summing != SUMMED_BY_MOVES ? MOVE_GROUPED : 0;
}

/* Lists the first copy of each point, or else all later ones. Two flat lists are faster than a loop
 * over each point's few cells, whose length the processor would mispredict. */
static void list_copies(struct setup *setup, struct peer_points points, bool later,
                        struct index_peer *peer)
{
    const unsigned flags = grouped_flag(points) | (later ? MOVE_FOLDS : 0U);
    uint32_t packed = 0;
    for (const struct peer_point *item = points.items; item < points.end; item++) {
        const struct id_cell *point = &cells_of(setup)[item->point];
        const uint32_t end = later ? item->ncopies : item->ncopies > 0;
        for (uint32_t i = later; item->summing == points.summing && i < end; i++)
            rdmai_pattern_add_cell(&setup->plan->pattern, &peer->moves[COPIES], flags,
                                   point[point->count - item->ncopies + i].index, packed);
        packed += item->ncopies != 0;
    }
    peer->cells[COPIES] = packed;
}

static void list_targets(struct setup *setup, struct peer_points points, enum target target,
                         struct index_peer *peer)
{
    const unsigned flags = grouped_flag(points) | (target == TARGET_OTHER ? MOVE_FOLDS : 0U);
    uint32_t packed = 0;
    for (const struct peer_point *item = points.items; item < points.end; item++) {
        if (item->target == target && item->summing == points.summing)
            rdmai_pattern_add_cell(&setup->plan->pattern, &peer->moves[TARGETS], flags,
                                   cells_of(setup)[item->point].index, packed);
        packed += item->target != TARGET_NONE;
    }
    peer->cells[TARGETS] = packed;
}

static void list_repeats(struct setup *setup, struct peer_points points)
{
    struct index_pattern *pattern = &setup->plan->pattern;
    const unsigned flags = grouped_flag(points);
    for (const struct peer_point *item = points.items; item < points.end; item++) {
        const struct id_cell *point = &cells_of(setup)[item->point];
        for (uint32_t i = 1; item->summing == points.summing && i < point->count; i++)
            rdmai_pattern_add_cell(pattern, &pattern->repeats, flags, point[i].index, point->index);
    }
}

static void list_groups(struct setup *setup, struct peer_points points, struct index_peer *peer)
{
    struct index_pattern *pattern = &setup->plan->pattern;
    struct buffer grouped = {0};
    for (const struct peer_point *item = points.items; item < points.end; item++) {
        const struct grouped_point point = {&cells_of(setup)[item->point],
                                            (uint32_t)(item - points.items)};
        if (item->summing == points.summing)
            pattern->failed = pattern->failed || !buffer_append(&grouped, &point, sizeof point);
    }
    rdmai_pattern_group_points(pattern, peer, BUFFER_ITEMS(&grouped, struct grouped_point),
                               BUFFER_COUNT(&grouped, struct grouped_point));
    rdmai_buffer_free(&grouped);
}

/* Both ends order the cells of a message by id. */
static rdma_status_t add_peer(struct setup *setup, const struct peer_point *items,
                              const struct peer_point *end)
{
    const bool is_self = items->pid == setup->ctx->job.pid;
    const bool shared = is_shared(setup->request);
    const struct peer_points parts[] = {
        {items, end, SUMMED_BY_MOVES}, {items, end, SUMMED_PAIRED}, {items, end, SUMMED_ALONE}};
    const size_t nparts = shared ? COUNT_OF(parts) : 1;
    struct index_peer *peer = rdmai_pattern_add_peer(&setup->plan->pattern, items->pid, is_self);
    if (!peer)
        return no_memory_for_ids(setup->ctx);
    for (size_t i = 0; i < nparts; i++) {
        list_copies(setup, parts[i], false, peer);
        list_copies(setup, parts[i], true, peer);
    }
    for (size_t i = 0; i < nparts; i++) {
        list_targets(setup, parts[i], TARGET_FIRST, peer);
        list_targets(setup, parts[i], TARGET_OTHER, peer);
    }
    for (size_t i = 0; shared && is_self && i < nparts; i++)
        list_repeats(setup, parts[i]);
    if (shared)
        list_groups(setup, parts[is_self ? SUMMED_ALONE : SUMMED_PAIRED], peer);
    return RDMA_SUCCESS;
}

/* Reserving all indices at once leaves the pattern no spare room. */
static rdma_status_t allocate_lists(struct setup *setup, const struct peer_point *items,
                                    size_t count)
{
    size_t nindices = 0;
    for (size_t i = 0; i < count; i++) {
        nindices += (size_t)items[i].ncopies + (items[i].target != TARGET_NONE);
        if (is_shared(setup->request) && items[i].pid == setup->ctx->job.pid)
            nindices += items[i].ncopies - 1;
    }
    return buffer_reserve(&setup->plan->pattern.indices, nindices * sizeof(struct cell_index))
               ? RDMA_SUCCESS
               : no_memory_for_ids(setup->ctx);
}

static rdma_status_t make_lists(struct setup *setup)
{
    TRY(list_peer_points(setup));
    const struct peer_point *items = BUFFER_ITEMS(&setup->peer_points, struct peer_point);
    const size_t count = BUFFER_COUNT(&setup->peer_points, struct peer_point);
    TRY(allocate_lists(setup, items, count));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && items[end].pid == items[first].pid)
            end++;
        TRY(add_peer(setup, &items[first], &items[end]));
    }
    return RDMA_SUCCESS;
}

/* Fills the sorted cells and the messages. It gives the two statuses as `build` does. */
static rdma_status_t find_peers(struct setup *setup, rdma_status_t *own)
{
    const struct index_request *request = setup->request;
    const struct id_list list = {setup->ctx,          request->kind->id,
                                 request->ids,        request->nowned,
                                 setup->plan->ncells, request->flags & RDMA_HALO_SKIP_ZERO};
    bool found = false;
    if (!is_shared(request))
        TRY(rdmai_spans_lookup(&list, &setup->cells, &setup->messages, &found));
    if (found) {
        *own = sort_cells(setup);
        return RDMA_SUCCESS;
    }
    buffer_clear(&setup->cells);
    buffer_clear(&setup->messages);
    TRY(rdmai_sieve_cells(&list, own, &setup->cells));
    *own = *own ? *own : claim_points(setup);
    return rdmai_directory_lookup(setup->ctx, list.kind, own, &setup->messages);
}

/* Returns the agreed status, and sets `*own` to that of the local work after the last agreement. */
static rdma_status_t build(struct setup *setup, rdma_status_t *own)
{
    TRY(find_peers(setup, own));
    *own = *own ? *own : make_lists(setup);
    return RDMA_SUCCESS;
}

static rdma_status_t create(rdma_t *ctx, const struct index_request *request, rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new_typed(ctx, request->kind, check_request(&ctx->job, request), request->type,
                             request->width, result, &halo));
    struct index_plan *plan = (struct index_plan *)halo;
    plan->ncells = request->nowned + request->nghosts;

    struct setup setup = {.ctx = ctx, .request = request, .plan = plan};
    rdma_status_t own = RDMA_SUCCESS;
    const rdma_status_t agreed = build(&setup, &own);
    rdmai_buffer_free(&setup.cells);
    rdmai_buffer_free(&setup.messages);
    rdmai_buffer_free(&setup.peer_points);
    return rdmai_index_open(plan, agreed, own, result);
}

rdma_status_t rdma_halo_create_index(rdma_t *ctx, size_t nowned, size_t nghosts, const int64_t *ids,
                                     rdma_type_t type, size_t width, unsigned flags,
                                     rdma_halo_t **halo)
{
    const struct index_request request = {
        &rdmai_index_kind, nowned, nghosts, ids, type, width, flags};
    return PUBLIC_CALL(ctx, create(ctx, &request, halo));
}

rdma_status_t rdma_halo_create_shared_points(rdma_t *ctx, size_t count, const int64_t *ids,
                                             rdma_type_t type, size_t width, unsigned flags,
                                             rdma_halo_t **halo)
{
    const struct index_request request = {&rdmai_shared_kind, 0, count, ids, type, width, flags};
    return PUBLIC_CALL(ctx, create(ctx, &request, halo));
}
