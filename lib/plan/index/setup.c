/* From lists of ids to the lists of an index plan. */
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

/* Sorted by id and position, a point's cells lie together, with an owned one first. */
struct entry {
    int64_t id;
    uint32_t cell;
    uint32_t count; /* of the point's cells, in its first entry */
};

enum target { TARGET_NONE, TARGET_STARTS, TARGET_OTHER };

/* What one point has to do with one peer. */
struct tie {
    int pid;
    uint32_t rank;      /* orders the peer's points */
    uint32_t point;     /* its first entry */
    uint32_t ncopies;   /* so many of its last cells are copies */
    enum target target; /* what the peer's partial is to its first cell */
};

struct setup {
    rdma_t *ctx;
    const struct index_request *request;
    struct index_plan *plan;
    struct buffer entries, notes, ties;
    size_t npairs; /* written so far */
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
    if (count > FOLD_CELLS_MAX)
        return FAIL(job, RDMA_ERR_LIMIT, "%zu cells pass the limit of %zu for one process", count,
                    (size_t)FOLD_CELLS_MAX);
    if (count > 0 && !request->ids)
        return FAIL(job, RDMA_ERR_ARGUMENT, "ids is NULL, but there are %zu cells", count);
    return RDMA_SUCCESS;
}

/* Each process checks the one before it, so any difference is found, between strangers too. */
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

static int by_id_and_cell(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    return a->id != b->id ? compare_numbers(a->id, b->id) : compare_numbers(a->cell, b->cell);
}

static struct entry *entries_of(const struct setup *setup)
{
    return BUFFER_ITEMS(&setup->entries, struct entry);
}

static bool is_owned(const struct setup *setup, const struct entry *entry)
{
    return entry->cell < setup->request->nowned;
}

static rdma_status_t sort_cells(struct setup *setup)
{
    const size_t count = setup->plan->ncells;
    if (count > SIZE_MAX / sizeof(struct entry) ||
        !buffer_reserve(&setup->entries, count * sizeof(struct entry)))
        return no_memory_for_ids(setup->ctx);
    for (uint32_t cell = 0; cell < count; cell++)
        *BUFFER_PUSH(&setup->entries, struct entry) =
            (struct entry){setup->request->ids[cell], cell, 1};
    sort_buffer(&setup->entries, sizeof(struct entry), by_id_and_cell);
    struct entry *entries = entries_of(setup);
    for (size_t i = count; i-- > 1;) {
        if (entries[i - 1].id == entries[i].id)
            entries[i - 1].count += entries[i].count;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t claim_point(struct setup *setup, const struct entry *point)
{
    struct job *job = &setup->ctx->job;
    if (point->count > 1 && is_owned(setup, &point[1]))
        return FAIL(job, RDMA_ERR_MISMATCH,
                    "id %" PRId64 " has two owners, cells %" PRIu32 " and %" PRIu32 " of pid %d",
                    point->id, point[0].cell, point[1].cell, job->pid);
    if (!buffer_reserve(&setup->notes, sizeof(struct note)))
        return no_memory_for_ids(setup->ctx);
    const int claim = is_owned(setup, point) ? CLAIM_OWNS : CLAIM_GHOST;
    *BUFFER_PUSH(&setup->notes, struct note) =
        (struct note){.id = point->id, .value = is_shared(setup->request) ? CLAIM_SHARES : claim};
    return RDMA_SUCCESS;
}

static rdma_status_t claim_points(struct setup *setup)
{
    TRY(sort_cells(setup));
    const struct entry *entries = entries_of(setup);
    for (size_t i = 0; i < setup->plan->ncells; i += entries[i].count)
        TRY(claim_point(setup, &entries[i]));
    return RDMA_SUCCESS;
}

/* `lowest` is the lowest pid that has the point. Nobody else reads the process's own box, so that
 * is ordered by position, which is kinder to the cache than ids may be. */
static void tie_point(struct setup *setup, uint32_t point, int pid, int lowest)
{
    const struct entry *entry = &entries_of(setup)[point];
    const bool to_self = pid == setup->ctx->job.pid;
    struct tie tie = {pid, to_self ? entry->cell : point, point, entry->count, TARGET_NONE};
    if (is_shared(setup->request)) {
        tie.target = pid == lowest ? TARGET_STARTS : TARGET_OTHER;
    } else if (is_owned(setup, entry)) {
        tie.target = TARGET_OTHER;
        tie.ncopies = to_self ? entry->count - 1 : 0;
    }
    *BUFFER_PUSH(&setup->ties, struct tie) = tie;
}

/* `*next` is the first of the directory's notes that no earlier point has used. */
static rdma_status_t tie_to_peers(struct setup *setup, uint32_t point, size_t *next)
{
    const struct entry *entry = &entries_of(setup)[point];
    const struct note *notes = BUFFER_ITEMS(&setup->notes, struct note);
    const size_t first = *next;
    while (*next < BUFFER_COUNT(&setup->notes, struct note) && notes[*next].id == entry->id)
        ++*next;
    if (!buffer_reserve(&setup->ties, (*next - first + 1) * sizeof(struct tie)))
        return no_memory_for_ids(setup->ctx);

    const int self = setup->ctx->job.pid;
    const int lowest = first < *next && notes[first].pid < self ? notes[first].pid : self;
    for (size_t i = first; i < *next; i++)
        tie_point(setup, point, notes[i].pid, lowest);
    if (is_shared(setup->request) ? entry->count > 1 || first < *next
                                  : entry->count > 1 && is_owned(setup, entry))
        tie_point(setup, point, self, lowest);
    return RDMA_SUCCESS;
}

static int by_pid_and_rank(const void *first, const void *second)
{
    const struct tie *a = first;
    const struct tie *b = second;
    return a->pid != b->pid ? compare_numbers(a->pid, b->pid) : compare_numbers(a->rank, b->rank);
}

static rdma_status_t tie_points(struct setup *setup)
{
    size_t next = 0;
    for (uint32_t i = 0; i < setup->plan->ncells; i += entries_of(setup)[i].count)
        TRY(tie_to_peers(setup, i, &next));
    sort_buffer(&setup->ties, sizeof(struct tie), by_pid_and_rank);
    return RDMA_SUCCESS;
}

/* A list is written in one go, so its pairs lie together. */
static void add_pair(struct setup *setup, struct pairs *list, uint32_t cell, uint32_t in_box)
{
    struct pair *pair = &setup->plan->pairs[setup->npairs++];
    *pair = (struct pair){.at = {[SIDE_ARRAY] = cell, [SIDE_BOX] = in_box}};
    if (list->count == 0)
        *list = (struct pairs){.items = pair, .is_run = true};
    else if (cell != pair[-1].at[SIDE_ARRAY] + 1 || in_box != pair[-1].at[SIDE_BOX] + 1)
        list->is_run = false;
    list->count++;
}

/* Lists the copies of each point from the `first` on, `most` at most. */
static void list_copies(struct setup *setup, const struct tie *tie, const struct tie *end,
                        uint32_t first, uint32_t most, struct pairs *list)
{
    for (uint32_t in_box = 0; tie<end; in_box += tie->ncopies> 0, tie++) {
        const struct entry *point = &entries_of(setup)[tie->point];
        for (uint32_t i = first; i < tie->ncopies && i - first < most; i++)
            add_pair(setup, list, point[point->count - tie->ncopies + i].cell, in_box);
    }
}

static void list_targets(struct setup *setup, const struct tie *tie, const struct tie *end,
                         enum target target, struct pairs *list)
{
    for (uint32_t in_box = 0; tie < end; in_box += tie->target != TARGET_NONE, tie++) {
        if (tie->target == target)
            add_pair(setup, list, entries_of(setup)[tie->point].cell, in_box);
    }
}

static void list_repeats(struct setup *setup, const struct tie *tie, const struct tie *end)
{
    for (; tie < end; tie++) {
        const struct entry *point = &entries_of(setup)[tie->point];
        for (uint32_t i = 1; i < point->count; i++)
            add_pair(setup, &setup->plan->repeats, point[i].cell, point->cell);
    }
}

/* Both sides have room for either direction, as the operation may change. */
static rdma_status_t make_boxes(struct setup *setup, struct index_peer *peer)
{
    rdma_t *ctx = setup->ctx;
    struct index_plan *plan = setup->plan;
    const size_t ntargets = peer->targets.starts.count + peer->targets.others.count;
    const size_t size = max_size(peer->copies.starts.count, ntargets) * plan->cell.size;
    if (peer->pid == ctx->job.pid) {
        plan->self = peer;
        plan->own_box_size = size;
        plan->own_box = malloc(max_size(size, 1));
        return plan->own_box ? RDMA_SUCCESS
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

static rdma_status_t add_peer(struct setup *setup, const struct tie *ties, const struct tie *end)
{
    struct index_peer *peer = &setup->plan->peers[setup->plan->npeers++];
    peer->pid = ties->pid;
    list_copies(setup, ties, end, 0, 1, &peer->copies.starts);
    list_copies(setup, ties, end, 1, FOLD_CELLS_MAX, &peer->copies.others);
    list_targets(setup, ties, end, TARGET_STARTS, &peer->targets.starts);
    list_targets(setup, ties, end, TARGET_OTHER, &peer->targets.others);
    if (is_shared(setup->request) && peer->pid == setup->ctx->job.pid)
        list_repeats(setup, ties, end);
    return make_boxes(setup, peer);
}

static rdma_status_t allocate_lists(struct setup *setup, const struct tie *ties, size_t count)
{
    size_t npeers = 1;
    size_t npairs = 0;
    for (size_t i = 0; i < count; i++) {
        npeers += i > 0 && ties[i].pid != ties[i - 1].pid;
        npairs += (size_t)ties[i].ncopies + (ties[i].target != TARGET_NONE);
        if (is_shared(setup->request) && ties[i].pid == setup->ctx->job.pid)
            npairs += ties[i].ncopies - 1;
    }
    setup->plan->peers = calloc(npeers, sizeof(struct index_peer));
    setup->plan->pairs = calloc(max_size(npairs, 1), sizeof(struct pair));
    return setup->plan->peers && setup->plan->pairs ? RDMA_SUCCESS : no_memory_for_ids(setup->ctx);
}

static rdma_status_t make_lists(struct setup *setup)
{
    TRY(tie_points(setup));
    const struct tie *ties = BUFFER_ITEMS(&setup->ties, struct tie);
    const size_t count = BUFFER_COUNT(&setup->ties, struct tie);
    TRY(allocate_lists(setup, ties, count));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && ties[end].pid == ties[first].pid)
            end++;
        TRY(add_peer(setup, &ties[first], &ties[end]));
    }
    return RDMA_SUCCESS;
}

/* Gives the agreed status, and sets `*own` to that of the local work after the last agreement. */
static rdma_status_t build(struct setup *setup, rdma_status_t *own)
{
    TRY(compare_cells(setup, own));
    *own = *own ? *own : claim_points(setup);
    TRY(rdmai_directory_meet(setup->ctx, setup->request->kind->id, own, &setup->notes));
    *own = *own ? *own : make_lists(setup);
    return RDMA_SUCCESS;
}

static rdma_status_t create(rdma_t *ctx, const struct index_request *request, rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(ctx, request->kind, check_request(&ctx->job, request), result, &halo));
    struct index_plan *plan = (struct index_plan *)halo;
    plan->cell = (struct cell_type){request->type, request->width,
                                    request->width * type_size(request->type)};
    plan->ncells = request->nowned + request->nghosts;
    plan->op = is_shared(request) ? RDMA_OP_SUM : RDMA_OP_COPY;

    struct setup setup = {.ctx = ctx, .request = request, .plan = plan};
    rdma_status_t own = RDMA_SUCCESS;
    const rdma_status_t agreed = build(&setup, &own);
    rdmai_buffer_free(&setup.entries);
    rdmai_buffer_free(&setup.notes);
    rdmai_buffer_free(&setup.ties);
    return rdmai_halo_open(halo, agreed, own, result);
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
