#include "channel/sparse_exchange.h"

#include "transport/agree.h"
#include "util/sort.h"

struct sparse_item {
    int pid;
    size_t start;
    size_t size;
};

void rdmai_sparse_add(struct sparse_list *sparse, int pid, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (!buffer_reserve(&sparse->items, sizeof(struct sparse_item)) ||
        !buffer_reserve(&sparse->bytes, size)) {
        sparse->failed = true;
        return;
    }
    struct sparse_item *items = BUFFER_ITEMS(&sparse->items, struct sparse_item);
    const size_t count = BUFFER_COUNT(&sparse->items, struct sparse_item);
    if (count > 0 && items[count - 1].pid == pid)
        items[count - 1].size += size;
    else
        *BUFFER_PUSH(&sparse->items, struct sparse_item) =
            (struct sparse_item){pid, sparse->bytes.used, size};
    memcpy(buffer_take(&sparse->bytes, size), bytes, size);
}

static bool sent_earlier(const void *first, const void *second)
{
    const struct sparse_item *a = first;
    const struct sparse_item *b = second;
    return a->pid != b->pid ? a->pid < b->pid : a->start < b->start;
}

/* Makes one message for each pid. They are kept in the context, because the caller reads the one to
 * itself where it lies. */
static rdma_status_t join_items(rdma_t *ctx, struct sparse_list *sparse, struct eager_list *out)
{
    struct buffer *joined = &ctx->sparse_out;
    buffer_clear(joined);
    if (sparse->failed || !buffer_reserve(joined, sparse->bytes.used))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to describe the plan to the others");
    struct sparse_item *items = BUFFER_ITEMS(&sparse->items, struct sparse_item);
    const size_t count = BUFFER_COUNT(&sparse->items, struct sparse_item);
    sort_items(items, count, sizeof *items, sent_earlier);
    for (size_t i = 0; i < count; i++) {
        char *at = buffer_take(joined, items[i].size);
        memcpy(at, sparse->bytes.bytes + items[i].start, items[i].size);
        if (i == 0 || items[i].pid != items[i - 1].pid)
            eager_add(out, items[i].pid, at, 0);
        out->items[out->count - 1].length += items[i].size;
    }
    return RDMA_SUCCESS;
}

void rdmai_sparse_forget(rdma_t *ctx)
{
    rdmai_buffer_free(&ctx->sparse_out);
    rdmai_buffer_free(&ctx->net.deferred.landed[PHASE_FIRST]);
}

rdma_status_t rdmai_sparse_exchange(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                    struct sparse_list *sparse, bool *more,
                                    const struct eager_list **in)
{
    struct round *round = round_start(&ctx->net, PHASE_FIRST);
    round->consensus = (struct consensus){
        .call = CALL_PLAN_CREATE, .subject = kind, .flags = more && *more ? CONSENSUS_MORE : 0};
    if (sparse) {
        own = own ? own : join_items(ctx, sparse, &round->out);
        rdmai_buffer_free(&sparse->items);
        rdmai_buffer_free(&sparse->bytes);
        sparse->failed = false;
    }
    TRY(rdmai_run_round(&ctx->net, round, own));

    if (more)
        *more = round->consensus.flags & CONSENSUS_MORE;
    if (in)
        *in = &round->in;
    return RDMA_SUCCESS;
}
