/* Finds owners without a directory, where each process's owned ids ascend and no two processes' ids
 * interleave. No id can then have two owners, and a ghost's owner is the process whose span has its
 * id. So only the spans and the ghosts' ids travel. */
#include "plan/index/directory.h"

#include "job/wait.h"

/* A process's lowest and highest owned id. The first is above the last if it owns none. */
struct id_span {
    int64_t first, last;
    int64_t pid;
};

static bool ascends(const int64_t *ids, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (ids[i] <= ids[i - 1])
            return false;
    }
    return true;
}

static bool starts_earlier(const void *a, const void *b)
{
    return ((const struct id_span *)a)->first < ((const struct id_span *)b)->first;
}

/* Drops the empty spans, sorts the others, and gives whether no two overlap. It allocates nothing,
 * so every process gets the same answer. */
static bool sort_apart(struct buffer *spans)
{
    struct id_span *items = BUFFER_ITEMS(spans, struct id_span);
    size_t count = 0;
    BUFFER_EACH (spans, struct id_span, span) {
        if (span->first <= span->last)
            items[count++] = *span;
    }
    spans->used = count * sizeof *items;
    sort_items(items, count, sizeof *items, starts_earlier);
    for (size_t i = 1; i < count; i++) {
        if (items[i].first <= items[i - 1].last)
            return false;
    }
    return true;
}

/* Collective. If `*apart` becomes true, `spans` has those of all owners in ascending order. */
static rdma_status_t gather_spans(const struct id_list *list, struct buffer *spans, bool *apart)
{
    struct job *job = &list->ctx->job;
    const size_t size = (size_t)job->nprocs * sizeof(struct id_span);
    bool unordered = !ascends(list->ids, list->nowned);
    buffer_clear(spans);
    const rdma_status_t own =
        buffer_reserve(spans, size) ? RDMA_SUCCESS : no_memory_for_ids(list->ctx);
    TRY(rdmai_sparse_exchange(list->ctx, list->kind, own, NULL, &unordered, NULL));
    if (unordered)
        return RDMA_SUCCESS;
    struct id_span *items = (struct id_span *)(void *)buffer_take(spans, size);
    items[job->pid] = list->nowned > 0
                          ? (struct id_span){list->ids[0], list->ids[list->nowned - 1], job->pid}
                          : (struct id_span){1, 0, job->pid};
    TRY(rdmai_allgather(job, job->comm, items, sizeof *items));
    *apart = sort_apart(spans);
    return RDMA_SUCCESS;
}

static rdma_status_t sort_ghosts(const struct id_list *list, struct buffer *ghosts)
{
    if (!buffer_reserve(ghosts, (list->count - list->nowned) * sizeof(struct id_cell)))
        return no_memory_for_ids(list->ctx);
    for (size_t cell = list->nowned; cell < list->count; cell++)
        push_cell(ghosts, list, cell);
    return SORT_IDS(list->ctx, ghosts, struct id_cell, id);
}

/* Writes a message for each id among the ghosts. One that lies in no span goes to a process that
 * will not find it. */
static rdma_status_t address_ghosts(rdma_t *ctx, const struct buffer *spans,
                                    const struct buffer *ghosts, struct buffer *messages)
{
    const struct id_cell *cells = BUFFER_ITEMS(ghosts, struct id_cell);
    const struct id_span *items = BUFFER_ITEMS(spans, struct id_span);
    const size_t count = BUFFER_COUNT(ghosts, struct id_cell);
    const size_t nspans = BUFFER_COUNT(spans, struct id_span);
    if (!buffer_reserve(messages, count * sizeof(struct id_message)))
        return no_memory_for_ids(ctx);
    for (size_t i = 0, at = 0; i < count; i++) {
        while (at < nspans && items[at].last < cells[i].id)
            at++;
        if (i == 0 || cells[i].id != cells[i - 1].id)
            *BUFFER_PUSH(messages, struct id_message) = (struct id_message){
                cells[i].id, at < nspans ? (int)items[at].pid : ctx->job.pid, CLAIM_GHOST};
    }
    return RDMA_SUCCESS;
}

/* The first owned cell from `cell` on whose id is not below `id`, in O(log distance). */
static size_t seek(const struct id_list *list, size_t cell, int64_t id)
{
    size_t step = 1;
    for (; step <= list->nowned - cell && list->ids[cell + step - 1] < id; step *= 2)
        cell += step;
    while ((step /= 2) > 0)
        cell += step <= list->nowned - cell && list->ids[cell + step - 1] < id ? step : 0;
    return cell;
}

/* Lists the owned cells that `asked` names, and then the ghosts. */
static rdma_status_t find_cells(const struct id_list *list, struct buffer *asked,
                                const struct buffer *ghosts, struct buffer *cells, bool *missing)
{
    const size_t count = BUFFER_COUNT(asked, struct id_message);
    TRY(SORT_IDS(list->ctx, asked, struct id_message, id));
    if (!buffer_reserve(cells, count * sizeof(struct id_cell) + ghosts->used))
        return no_memory_for_ids(list->ctx);
    const struct id_message *items = BUFFER_ITEMS(asked, struct id_message);
    for (size_t i = 0, cell = 0; i < count; i++) {
        if (i > 0 && items[i].id == items[i - 1].id)
            continue;
        cell = seek(list, cell, items[i].id);
        *missing = cell == list->nowned || list->ids[cell] != items[i].id;
        if (*missing)
            return RDMA_SUCCESS;
        push_cell(cells, list, cell);
    }
    return buffer_append(cells, ghosts->bytes, ghosts->used) ? RDMA_SUCCESS
                                                             : no_memory_for_ids(list->ctx);
}

/* Adds the messages that were sent to those that came, and drops those of a process to itself. */
static rdma_status_t join_messages(rdma_t *ctx, struct buffer *messages, const struct buffer *sent)
{
    if (!buffer_append(messages, sent->bytes, sent->used))
        return no_memory_for_ids(ctx);
    struct id_message *items = BUFFER_ITEMS(messages, struct id_message);
    size_t count = 0;
    BUFFER_EACH (messages, struct id_message, message) {
        if (message->pid != ctx->job.pid)
            items[count++] = *message;
    }
    messages->used = count * sizeof *items;
    return SORT_IDS(ctx, messages, struct id_message, id);
}

rdma_status_t rdmai_spans_lookup(const struct id_list *list, struct buffer *cells,
                                 struct buffer *messages, bool *found)
{
    rdma_t *ctx = list->ctx;
    struct buffer *spans = &ctx->sparse_out; /* MPI may still write them after a final error */
    *found = false;
    TRY(gather_spans(list, spans, found));
    if (!*found)
        return RDMA_SUCCESS;

    struct buffer ghosts = {0}, sent = {0};
    bool missing = false;
    rdma_status_t own = sort_ghosts(list, &ghosts);
    own = own ? own : address_ghosts(ctx, spans, &ghosts, &sent);
    rdma_status_t agreed = rdmai_ids_exchange(ctx, list->kind, &own, &sent, messages);
    if (!agreed) {
        own = own ? own : find_cells(list, messages, &ghosts, cells, &missing);
        own = own ? own : join_messages(ctx, messages, &sent);
        agreed = rdmai_sparse_exchange(ctx, list->kind, own, NULL, &missing, NULL);
    }
    rdmai_buffer_free(&ghosts);
    rdmai_buffer_free(&sent);
    *found = !missing;
    return agreed;
}
