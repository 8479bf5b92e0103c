#include "plan/index/directory.h"

#include <inttypes.h>

/* An answer's value is a pid to exchange with, or one of these errors. The home does not raise the
 * error itself, because the message names the process that raises it, which should have the id. */
enum { NO_OWNER = -1, OWNED_BY_PID_0 = -2 /* and downwards for higher pids */ };

static rdma_status_t write_messages(rdma_t *ctx, struct sparse_list *sparse,
                                    struct buffer *messages)
{
    TRY(SORT_IDS(ctx, messages, struct id_message, pid));
    const struct id_message *items = BUFFER_ITEMS(messages, struct id_message);
    const size_t count = BUFFER_COUNT(messages, struct id_message);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && items[end].pid == items[first].pid)
            end++;
        rdmai_sparse_add(sparse, items[first].pid, &items[first], (end - first) * sizeof *items);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t read_messages(rdma_t *ctx, const struct eager_message *eager,
                                   struct buffer *messages)
{
    if (!buffer_reserve(messages, eager->length))
        return no_memory_for_ids(ctx);
    for (size_t i = 0; i < eager->length / sizeof(struct id_message); i++) {
        struct id_message *message = BUFFER_PUSH(messages, struct id_message);
        memcpy(message, eager->bytes + i * sizeof *message, sizeof *message);
        message->pid = eager->pid;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_ids_exchange(rdma_t *ctx, unsigned kind, rdma_status_t *own, struct buffer *out,
                                 struct buffer *in)
{
    struct sparse_list sparse = {0};
    const struct eager_list *arrived = NULL;
    *own = *own ? *own : write_messages(ctx, &sparse, out);
    buffer_clear(in);
    TRY(rdmai_sparse_exchange(ctx, kind, *own, &sparse, NULL, &arrived));
    for (size_t i = 0; !*own && i < arrived->count; i++)
        *own = read_messages(ctx, &arrived->items[i], in);
    return RDMA_SUCCESS;
}

static rdma_status_t answer(rdma_t *ctx, const struct id_message *claim, int value,
                            struct buffer *answers)
{
    if (!buffer_reserve(answers, sizeof(struct id_message)))
        return no_memory_for_ids(ctx);
    *BUFFER_PUSH(answers, struct id_message) = (struct id_message){claim->id, claim->pid, value};
    return RDMA_SUCCESS;
}

static rdma_status_t introduce(rdma_t *ctx, const struct id_message *a, const struct id_message *b,
                               struct buffer *answers)
{
    TRY(answer(ctx, a, b->pid, answers));
    return answer(ctx, b, a->pid, answers);
}

static rdma_status_t answer_sharers(rdma_t *ctx, const struct id_message *claims, size_t count,
                                    struct buffer *answers)
{
    for (size_t i = 1; i < count; i++) {
        for (size_t j = 0; j < i; j++)
            TRY(introduce(ctx, &claims[i], &claims[j], answers));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t answer_ghosts(rdma_t *ctx, const struct id_message *claims, size_t count,
                                   struct buffer *answers)
{
    const struct id_message *owner = NULL;
    for (const struct id_message *claim = claims; claim < claims + count; claim++) {
        if (claim->value == CLAIM_OWNS && owner)
            return answer(ctx, claim, OWNED_BY_PID_0 - owner->pid, answers);
        owner = claim->value == CLAIM_OWNS ? claim : owner;
    }
    if (!owner)
        return answer(ctx, claims, NO_OWNER, answers);
    for (const struct id_message *claim = claims; claim < claims + count; claim++) {
        if (claim != owner)
            TRY(introduce(ctx, owner, claim, answers));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t answer_all(rdma_t *ctx, struct buffer *messages, struct buffer *answers)
{
    TRY(SORT_IDS(ctx, messages, struct id_message, id));
    const struct id_message *claims = BUFFER_ITEMS(messages, struct id_message);
    const size_t count = BUFFER_COUNT(messages, struct id_message);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && claims[end].id == claims[first].id)
            end++;
        TRY(claims[first].value == CLAIM_SHARES
                ? answer_sharers(ctx, &claims[first], end - first, answers)
                : answer_ghosts(ctx, &claims[first], end - first, answers));
    }
    return RDMA_SUCCESS;
}

/* All the answers for one id come from its home, which has written them by ascending pid. */
static rdma_status_t read_answers(rdma_t *ctx, struct buffer *messages)
{
    struct job *job = &ctx->job;
    struct id_message *items = BUFFER_ITEMS(messages, struct id_message);
    const size_t count = BUFFER_COUNT(messages, struct id_message);
    for (size_t i = 0; i < count; i++)
        items[i].pid = items[i].value;
    TRY(SORT_IDS(ctx, messages, struct id_message, id));
    for (size_t i = 0; i < count; i++) {
        if (items[i].value == NO_OWNER)
            return FAIL(job, RDMA_ERR_MISMATCH,
                        "id %" PRId64 " has no owner, but pid %d has a ghost of it", items[i].id,
                        job->pid);
        if (items[i].value <= OWNED_BY_PID_0)
            return FAIL(job, RDMA_ERR_MISMATCH, "id %" PRId64 " has two owners, pid %d and pid %d",
                        items[i].id, OWNED_BY_PID_0 - items[i].value, job->pid);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_directory_lookup(rdma_t *ctx, unsigned kind, rdma_status_t *own,
                                     struct buffer *messages)
{
    struct id_message *items = BUFFER_ITEMS(messages, struct id_message);
    for (size_t i = 0; i < BUFFER_COUNT(messages, struct id_message); i++)
        items[i].pid = home_of(mix_bits((uint64_t)items[i].id), ctx->job.nprocs);
    TRY(rdmai_ids_exchange(ctx, kind, own, messages, messages));

    struct buffer answers = {0};
    *own = *own ? *own : answer_all(ctx, messages, &answers);
    rdmai_buffer_free(messages);
    *messages = answers;
    TRY(rdmai_ids_exchange(ctx, kind, own, messages, messages));
    *own = *own ? *own : read_answers(ctx, messages);
    return RDMA_SUCCESS;
}
