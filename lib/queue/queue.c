#include "queue/queue.h"

#include "queue/append.h"
#include "util/sort.h"

#include <stdlib.h>

rdma_status_t rdmai_queue_open(struct queue *queue, struct job *job, const struct network *net)
{
    queue->job = job;
    queue->net = net;
    queue->superstep = queue->generation = 1;
    queue->to = calloc((size_t)job->nprocs, sizeof *queue->to);
    queue->pids = malloc((size_t)job->nprocs * sizeof *queue->pids);
    queue->known = malloc((size_t)job->nprocs * sizeof *queue->known);
    if (!queue->to || !queue->pids || !queue->known)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes");
    return RDMA_SUCCESS;
}

static void each_buffer(struct queue *queue, void (*visit)(struct buffer *))
{
    for (size_t i = 0; i < queue->nknown; i++) {
        visit(&queue->to[queue->known[i]].batch);
        visit(&queue->to[queue->known[i]].rndvs);
    }
    visit(&queue->gets);
    visit(&queue->get_details);
    visit(&queue->results);
    visit(&queue->result_details);
    visit(&queue->borrowed);
    visit(&queue->captured);
    visit(&queue->fetches);
    visit(&queue->indexing.counts);
    visit(&queue->fills.chunk);
    visit(&queue->fills.full);
    visit(&queue->scratch.chunk);
    visit(&queue->scratch.full);
}

void rdmai_queue_close(struct queue *queue)
{
    rdmai_scratch_clear(&queue->scratch);
    rdmai_scratch_clear(&queue->fills);
    each_buffer(queue, rdmai_buffer_free);
    rdmai_buffer_free(&queue->indexing.firsts);
    free(queue->indexing.lanes);
    free(queue->indexing.open);
    free(queue->to);
    free(queue->pids);
    free(queue->known);
}

void rdmai_queue_trim(struct queue *queue)
{
    each_buffer(queue, rdmai_buffer_trim);
}

void rdmai_queue_pack(struct queue *queue, struct round *round)
{
    bool schedules = queue->spoiled; /* only a fence that makes a schedule can be refused */
    sort_items(queue->pids, queue->npids, sizeof *queue->pids, lower_int);
    for (size_t i = 0; i < queue->npids; i++) {
        const struct outgoing *to = &queue->to[queue->pids[i]];
        eager_add(&round->out, queue->pids[i], to->batch.bytes, to->batch.used)->has_data =
            to->has_data;
        schedules |= needs_schedule(to);
    }
    if (schedules)
        round->consensus.flags |= CONSENSUS_MORE;
    round->consensus.value = queue->wanted_window;
}

/* Only transfers that need a schedule change any of these. */
static void clear_returns(struct queue *queue, struct outgoing *to)
{
    buffer_clear(&to->rndvs);
    buffer_clear(&queue->gets);
    buffer_clear(&queue->get_details);
    buffer_clear(&queue->results);
    buffer_clear(&queue->result_details);
    buffer_clear(&queue->captured);
    to->reply_size = to->result_size = queue->wanted_window = 0;
}

static ALWAYS_INLINE void clear(struct queue *queue, bool delivered)
{
    queue->generation++;
    queue->spoiled = queue->merged = false;
    if (UNLIKELY(queue->scratch.chunk.used + queue->fills.chunk.used > 0)) {
        rdmai_scratch_clear(&queue->scratch);
        rdmai_scratch_clear(&queue->fills);
    }
    if (queue->npids == 0)
        return;
    queue->packed = 0;
    buffer_clear(&queue->borrowed);
    buffer_clear(&queue->fetches);
    while (queue->npids > 0) {
        struct outgoing *to = &queue->to[queue->pids[--queue->npids]];
        buffer_clear(&to->batch);
        if (to->has_return)
            clear_returns(queue, to);
        if (to->message_cost > 0) {
            if (delivered)
                to->allowance = (uint32_t)allowance_after(to->allowance, to->message_cost);
            to->message_cost = to->bundle.size = 0;
        }
        to->has_data = to->has_return = false;
    }
}

void rdmai_queue_clear(struct queue *queue, bool delivered)
{
    queue->superstep += delivered;
    clear(queue, delivered);
    for (struct queue *thread = queue->next; UNLIKELY(thread); thread = thread->next) {
        clear(thread, false);
        queue->wanted_window = 0; /* a fence that was refused may have left theirs */
    }
}

rdma_status_t rdmai_queue_explain_spoiled(struct job *job)
{
    return FAIL(job, RDMA_ERR_BUSY,
                "a queued transfer uses the bytes of a region that has been released; discard the "
                "queue, and in future fence first");
}

bool rdmai_queue_borrows(const struct queue *queue)
{
    bool borrows = false;
    for (; queue; queue = queue->next) {
        borrows |= queue->gets.used + queue->results.used > 0;
        for (size_t p = 0; p < queue->npids; p++)
            borrows |= queue->to[queue->pids[p]].rndvs.used > 0;
    }
    return borrows;
}

char *rdmai_queue_add_notice(struct queue *queue, int pid, size_t size)
{
    struct outgoing *to = outgoing_to(queue, pid);
    if (!buffer_reserve(&to->batch, RECORD_OVERHEAD + size + 1))
        return NULL;
    list_pid(queue, pid);
    return batch_add_record(
        &to->batch, (struct record_head){.operation = OPERATION_NOTICE, .size = size}, size);
}

static bool any_reply_in(const struct buffer *list, const char *details, const struct span *span)
{
    bool used = false;
    BUFFER_EACH (list, struct queued_reply, reply) {
        struct layout layout;
        load_destination(reply, &details, &layout);
        EACH_BLOCK (&layout, walk)
            used |= overlaps(reply->dst + walk.offset, layout.block, span->start, span->end);
    }
    return used;
}

static bool rndv_uses(const struct queue *queue, const struct queued_rndv *rndv,
                      const struct span *span)
{
    if (!rndv->strided)
        return overlaps(rndv->bytes, rndv->size, span->start, span->end);
    struct layout local, remote;
    load_layouts(queue, rndv, &local, &remote);
    const struct access own = rdmai_layout_access(&local, rndv->bytes);
    const struct access range = range_access(span->start, span->end - span->start);
    return span->start < span->end && rdmai_accesses_meet(&own, &range);
}

static bool uses(const struct queue *queue, const struct span *span)
{
    bool used = any_reply_in(&queue->gets, queue->get_details.bytes, span) ||
                any_reply_in(&queue->results, queue->result_details.bytes, span);
    BUFFER_EACH (&queue->borrowed, struct stretch, source)
        used |= overlaps(source->base, source->size, span->start, span->end);
    BUFFER_EACH (&queue->fetches, struct fetch, fetch)
        used |= overlaps(fetch->source, fetch->size, span->start, span->end);
    for (size_t p = 0; p < queue->npids; p++) {
        BUFFER_EACH (&queue->to[queue->pids[p]].rndvs, struct queued_rndv, rndv)
            used |= rndv_uses(queue, rndv, span);
    }
    return used;
}

bool rdmai_queue_uses(const struct queue *queue, const struct span *span)
{
    while (queue && !uses(queue, span))
        queue = queue->next;
    return queue != NULL;
}
