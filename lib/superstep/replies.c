#include "superstep/replies.h"

#include "layout/partition.h"
#include "superstep/schedule.h"

rdma_status_t rdmai_replies_open(rdma_t *ctx, const struct round *round, struct reply_walk *walk)
{
    const struct queue *queue = &ctx->queue;
    const bool results = round->phase == PHASE_RESULT;
    size_t next = 0;
    for (size_t i = 0; i < queue->npids; i++) {
        const int pid = queue->pids[i];
        const struct eager_message *message = eager_seek(&round->in, &next, pid);
        if ((message ? message->length : 0) !=
            (results ? queue->to[pid].result_size : queue->to[pid].reply_size))
            return FAIL(&ctx->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", pid);
        ctx->schedule->from[pid].reply = message ? message->bytes : NULL;
    }
    *walk = results ? (struct reply_walk){&queue->results, 0, queue->result_details.bytes}
                    : (struct reply_walk){&queue->gets, 0, queue->get_details.bytes};
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE const char *take_reply(struct cursor *from, size_t size)
{
    from->reply += size;
    return from->reply - size;
}

/* `device` is NULL for host memory. */
static ALWAYS_INLINE void write_elements(struct cursor *from, struct indexed_reply indexed,
                                         const char *pids, char *dst, size_t size,
                                         struct small_transfers *device)
{
    const uint64_t mask = indexed.pid_size == 1 ? UINT8_MAX : UINT32_MAX;
    for (size_t i = 0; i < indexed.count; i++, pids += indexed.pid_size, dst += size) {
        const char *bytes = take_reply(&from[load_word(pids) & mask], size);
        if (device)
            rdmai_small_write(device, &(struct layout){.block = size}, dst, bytes,
                              (struct arithmetic){0});
        else
            copy_bytes(dst, bytes, size);
    }
}

/* Writes most of the words if there is vector code for that, and gives how many. */
static size_t join_words(rdma_t *ctx, char *dst, size_t count, const char *pids)
{
    const struct partitioner *vector = partitioner_for(ctx->job.nprocs);
    if (!vector || !vector->join_words)
        return 0;
    const char *replies[PARTITION_PIDS_MAX];
    for (int pid = 0; pid < ctx->job.nprocs; pid++)
        replies[pid] = ctx->schedule->from[pid].reply;
    const size_t done = vector->join_words(dst, count, pids, replies, ctx->job.nprocs);
    for (int pid = 0; pid < ctx->job.nprocs; pid++)
        ctx->schedule->from[pid].reply = replies[pid];
    return done;
}

static void write_indexed(rdma_t *ctx, struct queued_reply reply, const char **details)
{
    struct indexed_reply indexed;
    memcpy(&indexed, *details, sizeof indexed);
    const char *pids = *details + sizeof indexed;
    struct cursor *from = ctx->schedule->from;
    *details += indexed_reply_size(indexed);
    if (reply.size & REPLY_DEVICE) {
        write_elements(from, indexed, pids, reply.dst, indexed.elem_size, ctx->devices.small);
    } else if (indexed.elem_size == WORD) {
        const size_t done = join_words(ctx, reply.dst, indexed.count, pids);
        indexed.count -= done;
        write_elements(from, indexed, pids + done, reply.dst + done * WORD, WORD, NULL);
    } else {
        write_elements(from, indexed, pids, reply.dst, indexed.elem_size, NULL);
    }
}

/* Writes a reply that has one of the flags. */
static NEVER_INLINE void write_unusual(rdma_t *ctx, struct queued_reply reply, const char **details)
{
    struct cursor *from = &ctx->schedule->from[reply.pid];
    const bool device = reply.size & REPLY_DEVICE;
    if (reply.size & REPLY_INDEXED) {
        write_indexed(ctx, reply, details);
    } else if (reply.size & REPLY_RNDV) {
        rdmai_apply_rndv(ctx, next_receive(ctx, &from->next_get), reply.dst, device);
    } else {
        struct layout layout;
        struct reach reach;
        load_destination(&reply, details, &layout);
        rdmai_layout_measure(&layout, SIZE_MAX, &reach);
        rdmai_apply_blocks(ctx, &layout, reply.dst, take_reply(from, reach.total),
                           (struct arithmetic){0}, device);
    }
}

void rdmai_replies_write(rdma_t *ctx, struct reply_walk *walk, size_t end)
{
    const struct queued_reply *replies = BUFFER_ITEMS(walk->list, struct queued_reply);
    struct cursor *const from = ctx->schedule->from;
    for (size_t i = walk->done / sizeof *replies; i < end / sizeof *replies; i++) {
        const struct queued_reply reply = replies[i];
        if (UNLIKELY(reply.size >= REPLY_RNDV))
            write_unusual(ctx, reply, &walk->details);
        else if (LIKELY(reply.size == WORD))
            memcpy(reply.dst, take_reply(&from[reply.pid], WORD), WORD);
        else
            copy_bytes(reply.dst, take_reply(&from[reply.pid], reply.size), reply.size);
    }
    walk->done = end;
}
