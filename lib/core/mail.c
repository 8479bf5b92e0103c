/* Sparse exchanges between any processes, for setting up plans. */
#include "base/sort.h"
#include "core/agree.h"
#include "core/channel.h"

struct entry {
    int pid;
    size_t start;
    size_t size;
};

void rdmai_mail_write(struct mail *mail, int pid, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (!buffer_reserve(&mail->letters, sizeof(struct entry)) ||
        !buffer_reserve(&mail->bytes, size)) {
        mail->failed = true;
        return;
    }
    struct entry *letters = BUFFER_ITEMS(&mail->letters, struct entry);
    const size_t count = BUFFER_COUNT(&mail->letters, struct entry);
    if (count > 0 && letters[count - 1].pid == pid)
        letters[count - 1].size += size;
    else
        *BUFFER_PUSH(&mail->letters, struct entry) = (struct entry){pid, mail->bytes.used, size};
    memcpy(buffer_take(&mail->bytes, size), bytes, size);
}

static bool sent_earlier(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    return a->pid != b->pid ? a->pid < b->pid : a->start < b->start;
}

/* The parcels lie in the context, as the one to ourselves is read where it is. */
static rdma_status_t wrap(rdma_t *ctx, struct mail *mail, struct parcels *out)
{
    struct buffer *joined = &ctx->plan.answers; /* free outside a fence */
    buffer_clear(joined);
    if (mail->failed || !buffer_reserve(joined, mail->bytes.used))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to describe the plan to the others");
    struct entry *letters = BUFFER_ITEMS(&mail->letters, struct entry);
    const size_t count = BUFFER_COUNT(&mail->letters, struct entry);
    sort_items(letters, count, sizeof *letters, sent_earlier);
    for (size_t i = 0; i < count; i++) {
        char *at = buffer_take(joined, letters[i].size);
        memcpy(at, mail->bytes.bytes + letters[i].start, letters[i].size);
        if (i == 0 || letters[i].pid != letters[i - 1].pid)
            parcels_add(out, letters[i].pid, at, 0);
        out->items[out->count - 1].length += letters[i].size;
    }
    return RDMA_SUCCESS;
}

void rdmai_mail_forget(rdma_t *ctx)
{
    rdmai_buffer_free(&ctx->plan.answers);
    rdmai_buffer_free(&ctx->delivery.landed[LANE_FIRST]);
}

rdma_status_t rdmai_mail_exchange(rdma_t *ctx, unsigned kind, rdma_status_t own, struct mail *mail,
                                  bool *more, const struct parcels **in)
{
    struct round *round = round_start(&ctx->net, LANE_FIRST);
    round->vote = (struct vote){
        .calls = CALL_PLAN_CREATE, .subject = kind, .flags = more && *more ? VOTE_MORE : 0};
    if (mail) {
        own = own ? own : wrap(ctx, mail, &round->out);
        rdmai_buffer_free(&mail->letters);
        rdmai_buffer_free(&mail->bytes);
        mail->failed = false;
    }
    TRY(rdmai_run_round(&ctx->net, round, own));
    if (round->vote.flags & VOTE_HELD)
        TRY(rdmai_deliver(&ctx->delivery, &ctx->net, round));
    if (more)
        *more = round->vote.flags & VOTE_MORE;
    if (in)
        *in = &round->in;
    return RDMA_SUCCESS;
}
