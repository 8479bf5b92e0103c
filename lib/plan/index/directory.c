#include "plan/index/directory.h"

#include <inttypes.h>

/* An answer's value is a pid to exchange with, or a fault. That goes back to a process which has
 * the id, as the message of a collective error blames the one that raises it. */
enum { NO_OWNER = -1, OWNED_BY_PID_0 = -2 /* and downwards for higher pids */ };

/* Mixes all the bits, so that ids in strides or blocks spread evenly too. */
static int home_of(int64_t id, int nprocs)
{
    return (int)((mix_bits((uint64_t)id) >> 32) * (uint64_t)nprocs >> 32);
}

static int by_pid(const void *first, const void *second)
{
    const struct note *a = first;
    const struct note *b = second;
    return compare_numbers(a->pid, b->pid);
}

static int by_id_and_pid(const void *first, const void *second)
{
    const struct note *a = first;
    const struct note *b = second;
    return a->id != b->id ? compare_numbers(a->id, b->id) : by_pid(a, b);
}

/* Sorted first, the notes for one pid make one letter. */
static void write_notes(struct sparse_list *sparse, struct buffer *notes)
{
    sort_buffer(notes, sizeof(struct note), by_pid);
    const struct note *items = BUFFER_ITEMS(notes, struct note);
    for (size_t i = 0; i < BUFFER_COUNT(notes, struct note); i++)
        rdmai_sparse_add(sparse, items[i].pid, &items[i], sizeof *items);
}

static rdma_status_t read_notes(rdma_t *ctx, const struct eager_message *eager,
                                struct buffer *notes)
{
    if (!buffer_reserve(notes, eager->length))
        return no_memory_for_ids(ctx);
    for (size_t i = 0; i < eager->length / sizeof(struct note); i++) {
        struct note *note = BUFFER_PUSH(notes, struct note);
        memcpy(note, eager->bytes + i * sizeof *note, sizeof *note);
        note->pid = eager->pid;
    }
    return RDMA_SUCCESS;
}

/* Sends each note to its pid, and replaces them with those that arrive, whose pid is the sender. */
static rdma_status_t swap_notes(rdma_t *ctx, unsigned kind, rdma_status_t *own,
                                struct buffer *notes)
{
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    if (!*own)
        write_notes(&sparse, notes);
    buffer_clear(notes);
    TRY(rdmai_sparse_exchange(ctx, kind, *own, &sparse, NULL, &in));
    for (size_t i = 0; !*own && i < (size_t)in->count; i++)
        *own = read_notes(ctx, &in->items[i], notes);
    return RDMA_SUCCESS;
}

static rdma_status_t answer(rdma_t *ctx, const struct note *claim, int value,
                            struct buffer *answers)
{
    if (!buffer_reserve(answers, sizeof(struct note)))
        return no_memory_for_ids(ctx);
    *BUFFER_PUSH(answers, struct note) = (struct note){claim->id, claim->pid, value};
    return RDMA_SUCCESS;
}

static rdma_status_t introduce(rdma_t *ctx, const struct note *a, const struct note *b,
                               struct buffer *answers)
{
    TRY(answer(ctx, a, b->pid, answers));
    return answer(ctx, b, a->pid, answers);
}

static rdma_status_t answer_sharers(rdma_t *ctx, const struct note *claims, size_t count,
                                    struct buffer *answers)
{
    for (size_t i = 1; i < count; i++) {
        for (size_t j = 0; j < i; j++)
            TRY(introduce(ctx, &claims[i], &claims[j], answers));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t answer_ghosts(rdma_t *ctx, const struct note *claims, size_t count,
                                   struct buffer *answers)
{
    const struct note *owner = NULL;
    for (const struct note *claim = claims; claim < claims + count; claim++) {
        if (claim->value == CLAIM_OWNS && owner)
            return answer(ctx, claim, OWNED_BY_PID_0 - owner->pid, answers);
        owner = claim->value == CLAIM_OWNS ? claim : owner;
    }
    if (!owner)
        return answer(ctx, claims, NO_OWNER, answers);
    for (const struct note *claim = claims; claim < claims + count; claim++) {
        if (claim != owner)
            TRY(introduce(ctx, owner, claim, answers));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t answer_all(rdma_t *ctx, struct buffer *notes, struct buffer *answers)
{
    sort_buffer(notes, sizeof(struct note), by_id_and_pid);
    const struct note *claims = BUFFER_ITEMS(notes, struct note);
    const size_t count = BUFFER_COUNT(notes, struct note);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && claims[end].id == claims[first].id)
            end++;
        TRY(claims[first].value == CLAIM_SHARES
                ? answer_sharers(ctx, &claims[first], end - first, answers)
                : answer_ghosts(ctx, &claims[first], end - first, answers));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t read_answers(struct job *job, struct buffer *notes)
{
    struct note *items = BUFFER_ITEMS(notes, struct note);
    const size_t count = BUFFER_COUNT(notes, struct note);
    for (size_t i = 0; i < count; i++)
        items[i].pid = items[i].value;
    sort_buffer(notes, sizeof(struct note), by_id_and_pid);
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

rdma_status_t rdmai_directory_meet(rdma_t *ctx, unsigned kind, rdma_status_t *own,
                                   struct buffer *notes)
{
    struct note *items = BUFFER_ITEMS(notes, struct note);
    for (size_t i = 0; i < BUFFER_COUNT(notes, struct note); i++)
        items[i].pid = home_of(items[i].id, ctx->job.nprocs);
    TRY(swap_notes(ctx, kind, own, notes));

    struct buffer answers = {0};
    *own = *own ? *own : answer_all(ctx, notes, &answers);
    rdmai_buffer_free(notes);
    *notes = answers;
    TRY(swap_notes(ctx, kind, own, notes));
    *own = *own ? *own : read_answers(&ctx->job, notes);
    return RDMA_SUCCESS;
}
