/* Builds an index plan from the caller's ids. It sorts the cells into points, asks the directory
 * which peers have each point, and writes the lists of indices for each peer. */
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

/* One of the caller's cells. Sorted by id and position, the cells of a point lie together, with an
 * owned one first. */
struct id_cell {
    int64_t id;
    uint32_t index; /* in the array */
    uint32_t count; /* in a point's first cell, the number of its cells */
};

/* A peer's partial result is no operand for a target here, its first, or a later one. */
enum target { TARGET_NONE, TARGET_FIRST, TARGET_OTHER };

/* A point that this process exchanges with one peer. */
struct peer_point {
    int pid;
    uint32_t rank;    /* orders the peer's points */
    uint32_t point;   /* the position of its first cell among the sorted cells */
    uint32_t ncopies; /* this many of its last cells are copies */
    enum target target;
};

struct setup {
    rdma_t *ctx;
    const struct index_request *request;
    struct index_plan *plan;
    struct buffer cells, messages, peer_points;
    size_t nindices; /* written so far */
};

static bool is_shared(const struct index_request *request)
{
    return request->kind == &rdmai_shared_kind;
}

static rdma_status_t check_type(struct job *job, const struct index_request *request)
{
    if ((unsigned)request->type >= TYPE_COUNT)
        return FAIL(job, RDMA_ERR_ARGUMENT, "type is %d, which is no rdma_type_t",
                    (int)request->type);
    if (request->type == RDMA_TYPE_BYTE && is_shared(request))
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "shared points start with RDMA_OP_SUM, which needs numbers, but type is "
                    "RDMA_TYPE_BYTE");
    if (request->width == 0)
        return FAIL(job, RDMA_ERR_ARGUMENT, "width is 0, but a cell has at least one number");
    return RDMA_SUCCESS;
}

static rdma_status_t check_request(struct job *job, const struct index_request *request)
{
    TRY(check_no_flags(job, request->flags));
    TRY(check_type(job, request));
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

/* Each process compares with the one before it. That finds any difference, even between processes
 * that share no point. */
static rdma_status_t compare_cells(struct setup *setup, rdma_status_t *own)
{
    struct job *job = &setup->ctx->job;
    const uint64_t ours[2] = {setup->request->type, setup->request->width};
    uint64_t theirs[2];
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    if (job->pid + 1 < job->nprocs)
        rdmai_sparse_add(&sparse, job->pid + 1, ours, sizeof ours);
    TRY(rdmai_sparse_exchange(setup->ctx, setup->request->kind->id, RDMA_SUCCESS, &sparse, NULL,
                              &in));
    if (in->count == 0)
        return RDMA_SUCCESS;
    memcpy(theirs, in->items[0].bytes, sizeof theirs);
    if (memcmp(ours, theirs, sizeof ours) != 0)
        *own = FAIL(job, RDMA_ERR_MISMATCH,
                    "pid %d has type %s and width %" PRIu64 ", but pid %d has type %s and width "
                    "%" PRIu64,
                    job->pid - 1, rdmai_type_names[theirs[0]], theirs[1], job->pid,
                    rdmai_type_names[ours[0]], ours[1]);
    return RDMA_SUCCESS;
}

static int by_id_and_index(const void *first, const void *second)
{
    const struct id_cell *a = first;
    const struct id_cell *b = second;
    return a->id != b->id ? compare_numbers(a->id, b->id) : compare_numbers(a->index, b->index);
}

static struct id_cell *cells_of(const struct setup *setup)
{
    return BUFFER_ITEMS(&setup->cells, struct id_cell);
}

static bool is_owned(const struct setup *setup, const struct id_cell *cell)
{
    return cell->index < setup->request->nowned;
}

static rdma_status_t sort_cells(struct setup *setup)
{
    const size_t count = setup->plan->ncells;
    if (count > SIZE_MAX / sizeof(struct id_cell) ||
        !buffer_reserve(&setup->cells, count * sizeof(struct id_cell)))
        return no_memory_for_ids(setup->ctx);
    for (uint32_t cell = 0; cell < count; cell++)
        *BUFFER_PUSH(&setup->cells, struct id_cell) =
            (struct id_cell){setup->request->ids[cell], cell, 1};
    sort_buffer(&setup->cells, sizeof(struct id_cell), by_id_and_index);
    struct id_cell *cells = cells_of(setup);
    for (size_t i = count; i-- > 1;) {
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
    for (size_t i = 0; i < setup->plan->ncells; i += cells[i].count)
        TRY(claim_point(setup, &cells[i]));
    return RDMA_SUCCESS;
}

/* `lowest` is the lowest pid that has the point. Nobody else reads what a process sends to itself,
 * so that is ordered by position, which suits the cache better than the order of ids. */
static void add_peer_point(struct setup *setup, uint32_t point, int pid, int lowest)
{
    const struct id_cell *head = &cells_of(setup)[point];
    const bool to_self = pid == setup->ctx->job.pid;
    struct peer_point item = {pid, to_self ? head->index : point, point, head->count, TARGET_NONE};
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
    for (size_t i = first; i < *next; i++)
        add_peer_point(setup, point, messages[i].pid, lowest);
    if (is_shared(setup->request) ? head->count > 1 || first < *next
                                  : head->count > 1 && is_owned(setup, head))
        add_peer_point(setup, point, self, lowest);
    return RDMA_SUCCESS;
}

static int by_pid_and_rank(const void *first, const void *second)
{
    const struct peer_point *a = first;
    const struct peer_point *b = second;
    return a->pid != b->pid ? compare_numbers(a->pid, b->pid) : compare_numbers(a->rank, b->rank);
}

static rdma_status_t list_peer_points(struct setup *setup)
{
    size_t next = 0;
    for (uint32_t i = 0; i < setup->plan->ncells; i += cells_of(setup)[i].count)
        TRY(add_peers_of(setup, i, &next));
    sort_buffer(&setup->peer_points, sizeof(struct peer_point), by_pid_and_rank);
    return RDMA_SUCCESS;
}

/* Each list is finished before the next starts, so its items lie together. */
static void add_index(struct setup *setup, struct index_list *list, uint32_t cell, uint32_t packed)
{
    struct cell_index *item = &setup->plan->indices[setup->nindices++];
    *item = (struct cell_index){.at = {[SIDE_ARRAY] = cell, [SIDE_PACKED] = packed}};
    if (list->count == 0)
        *list = (struct index_list){.items = item, .contiguous = true};
    else if (cell != item[-1].at[SIDE_ARRAY] + 1 || packed != item[-1].at[SIDE_PACKED] + 1)
        list->contiguous = false;
    list->count++;
}

/* Lists up to `most` copies of each point, from copy number `first` on. */
static void list_copies(struct setup *setup, const struct peer_point *item,
                        const struct peer_point *end, uint32_t first, uint32_t most,
                        struct index_list *list)
{
    for (uint32_t packed = 0; item < end; packed += item->ncopies != 0, item++) {
        const struct id_cell *point = &cells_of(setup)[item->point];
        for (uint32_t i = first; i < item->ncopies && i - first < most; i++)
            add_index(setup, list, point[point->count - item->ncopies + i].index, packed);
    }
}

static void list_targets(struct setup *setup, const struct peer_point *item,
                         const struct peer_point *end, enum target target, struct index_list *list)
{
    for (uint32_t packed = 0; item < end; packed += item->target != TARGET_NONE, item++) {
        if (item->target == target)
            add_index(setup, list, cells_of(setup)[item->point].index, packed);
    }
}

static void list_repeats(struct setup *setup, const struct peer_point *item,
                         const struct peer_point *end)
{
    for (; item < end; item++) {
        const struct id_cell *point = &cells_of(setup)[item->point];
        for (uint32_t i = 1; i < point->count; i++)
            add_index(setup, &setup->plan->repeats, point[i].index, point->index);
    }
}

/* Both buffers have room for either direction, because the operation may change. */
static rdma_status_t make_buffers(struct setup *setup, struct index_peer *peer)
{
    rdma_t *ctx = setup->ctx;
    struct index_plan *plan = setup->plan;
    const size_t ntargets = peer->targets.firsts.count + peer->targets.others.count;
    const size_t size = max_size(peer->copies.firsts.count, ntargets) * plan->cell_size;
    if (peer->pid == ctx->job.pid) {
        plan->self = peer;
        plan->self_buffer_size = size;
        plan->self_buffer = malloc(max_size(size, 1));
        return plan->self_buffer ? RDMA_SUCCESS
                                 : FAIL(&ctx->job, RDMA_ERR_NO_MEMORY,
                                        "no memory for %zu bytes of buffers", size);
    }
    struct channel *channel = &plan->halo.channel;
    const size_t room = sizeof(index_header_t) + size;
    size_t offset = 0;
    peer->endpoint = channel->endpoints.count; /* as pids ascend */
    TRY(rdmai_channel_reserve(ctx, channel, peer->pid, true, room, &offset));
    return rdmai_channel_reserve(ctx, channel, peer->pid, false, room, &offset);
}

static rdma_status_t add_peer(struct setup *setup, const struct peer_point *items,
                              const struct peer_point *end)
{
    struct index_peer *peer = &setup->plan->peers[setup->plan->npeers++];
    peer->pid = items->pid;
    list_copies(setup, items, end, 0, 1, &peer->copies.firsts);
    list_copies(setup, items, end, 1, INDEX_MAX, &peer->copies.others);
    list_targets(setup, items, end, TARGET_FIRST, &peer->targets.firsts);
    list_targets(setup, items, end, TARGET_OTHER, &peer->targets.others);
    if (is_shared(setup->request) && peer->pid == setup->ctx->job.pid)
        list_repeats(setup, items, end);
    return make_buffers(setup, peer);
}

static rdma_status_t allocate_lists(struct setup *setup, const struct peer_point *items,
                                    size_t count)
{
    size_t npeers = 1;
    size_t nindices = 0;
    for (size_t i = 0; i < count; i++) {
        npeers += i > 0 && items[i].pid != items[i - 1].pid;
        nindices += (size_t)items[i].ncopies + (items[i].target != TARGET_NONE);
        if (is_shared(setup->request) && items[i].pid == setup->ctx->job.pid)
            nindices += items[i].ncopies - 1;
    }
    setup->plan->peers = calloc(npeers, sizeof(struct index_peer));
    setup->plan->indices = calloc(max_size(nindices, 1), sizeof(struct cell_index));
    return setup->plan->peers && setup->plan->indices ? RDMA_SUCCESS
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

/* Returns the agreed status, and sets `*own` to that of the local work after the last agreement. */
static rdma_status_t build(struct setup *setup, rdma_status_t *own)
{
    TRY(compare_cells(setup, own));
    *own = *own ? *own : claim_points(setup);
    TRY(rdmai_directory_lookup(setup->ctx, setup->request->kind->id, own, &setup->messages));
    *own = *own ? *own : make_lists(setup);
    *own = *own ? *own : rdmai_halo_set_arrays(&setup->plan->halo, 1);
    return RDMA_SUCCESS;
}

static rdma_status_t create(rdma_t *ctx, const struct index_request *request, rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(ctx, request->kind, check_request(&ctx->job, request), result, &halo));
    struct index_plan *plan = (struct index_plan *)halo;
    plan->type = request->type;
    plan->cell_size = request->width * type_size(request->type);
    plan->ncells = request->nowned + request->nghosts;

    struct setup setup = {.ctx = ctx, .request = request, .plan = plan};
    rdma_status_t own = RDMA_SUCCESS;
    const rdma_status_t agreed = build(&setup, &own);
    rdmai_buffer_free(&setup.cells);
    rdmai_buffer_free(&setup.messages);
    rdmai_buffer_free(&setup.peer_points);
    TRY(rdmai_halo_open(halo, agreed, own, result));
    halo->arrays[0].size = plan->ncells * plan->cell_size;
    rdmai_index_set_op(plan, is_shared(request) ? RDMA_OP_SUM : RDMA_OP_COPY);
    return RDMA_SUCCESS;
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
