#include "plan/index/directory.h"

#include <inttypes.h>

/* An answer's value is a pid to exchange with, or one of these errors. The home does not raise the
 * error itself, because the message names the process that raises it, which should have the id. */
enum { NO_OWNER = -1, OWNED_BY_PID_0 = -2 /* and downwards for higher pids */ };

/* Mixes all the bits, so that ids in strides or blocks spread evenly too. */
static int home_of(int64_t id, int nprocs)
{
    return (int)((mix_bits((uint64_t)id) >> 32) * (uint64_t)nprocs >> 32);
}

static int by_pid(const void *first, const void *second)
{
    const struct id_message *a = first;
    const struct id_message *b = second;
    return compare_numbers(a->pid, b->pid);
}

static int by_id_and_pid(const void *first, const void *second)
{
    const struct id_message *a = first;
    const struct id_message *b = second;
    return a->id != b->id ? compare_numbers(a->id, b->id) : by_pid(a, b);
}

/* Sorting them first puts all that go to one pid into one eager message. */
static void write_messages(struct sparse_list *sparse, struct buffer *messages)
{
    sort_buffer(messages, sizeof(struct id_message), by_pid);
    const struct id_message *items = BUFFER_ITEMS(messages, struct id_message);
    for (size_t i = 0; i < BUFFER_COUNT(messages, struct id_message); i++)
        rdmai_sparse_add(sparse, items[i].pid, &items[i], sizeof *items);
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

/* Sends each message to its pid, and replaces the messages with those that arrive. */
static rdma_status_t exchange_messages(rdma_t *ctx, unsigned kind, rdma_status_t *own,
                                       struct buffer *messages)
{
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    if (!*own)
        write_messages(&sparse, messages);
    buffer_clear(messages);
    TRY(rdmai_sparse_exchange(ctx, kind, *own, &sparse, NULL, &in));
    for (size_t i = 0; !*own && i < (size_t)in->count; i++)
        *own = read_messages(ctx, &in->items[i], messages);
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
    sort_buffer(messages, sizeof(struct id_message), by_id_and_pid);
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

static rdma_status_t read_answers(struct job *job, struct buffer *messages)
{
    struct id_message *items = BUFFER_ITEMS(messages, struct id_message);
    const size_t count = BUFFER_COUNT(messages, struct id_message);
    for (size_t i = 0; i < count; i++)
        items[i].pid = items[i].value;
    sort_buffer(messages, sizeof(struct id_message), by_id_and_pid);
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
        items[i].pid = home_of(items[i].id, ctx->job.nprocs);
    TRY(exchange_messages(ctx, kind, own, messages));

    struct buffer answers = {0};
    *own = *own ? *own : answer_all(ctx, messages, &answers);
    rdmai_buffer_free(messages);
    *messages = answers;
    TRY(exchange_messages(ctx, kind, own, messages));
    *own = *own ? *own : read_answers(&ctx->job, messages);
    return RDMA_SUCCESS;
}
