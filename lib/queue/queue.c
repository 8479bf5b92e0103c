#include "queue/queue.h"

#include "util/sort.h"

#include <stdlib.h>

rdma_status_t rdmai_queue_open(struct queue *queue, struct job *job)
{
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
    visit(&queue->layouts);
    visit(&queue->borrowed);
    visit(&queue->captured);
    visit(&queue->fetches);
    visit(&queue->scratch.chunk);
    visit(&queue->scratch.full);
}

void rdmai_queue_close(struct queue *queue)
{
    rdmai_scratch_clear(&queue->scratch);
    each_buffer(queue, rdmai_buffer_free);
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
    sort_items(queue->pids, queue->npids, sizeof *queue->pids, lower_int);
    for (size_t i = 0; i < queue->npids; i++) {
        const struct outgoing *to = &queue->to[queue->pids[i]];
        eager_add(&round->out, queue->pids[i], to->batch.bytes, to->batch.used)->has_data =
            to->has_data;
        round->consensus.flags |= to->needs_schedule ? CONSENSUS_MORE : 0;
    }
    round->consensus.value = queue->wanted_window;
}

void rdmai_queue_clear(struct queue *queue, bool delivered)
{
    queue->superstep += delivered;
    queue->generation++;
    if (UNLIKELY(queue->scratch.chunk.used > 0))
        rdmai_scratch_clear(&queue->scratch);
    if (queue->npids == 0)
        return;
    buffer_clear(&queue->borrowed);
    buffer_clear(&queue->fetches);
    while (queue->npids > 0) {
        struct outgoing *to = &queue->to[queue->pids[--queue->npids]];
        buffer_clear(&to->batch);
        if (to->needs_schedule) { /* otherwise the transfers to this pid have changed none of these
                                   */
            buffer_clear(&to->rndvs);
            buffer_clear(&queue->gets);
            buffer_clear(&queue->layouts);
            buffer_clear(&queue->captured);
            if (delivered)
                to->allowance = allowance_after(to->allowance, to->message_cost);
            to->reply_size = queue->wanted_window = 0;
            queue->spoiled = false;
        }
        to->message_cost = 0;
        to->has_data = to->needs_schedule = false;
    }
}

/* Only a fence that makes a schedule can be refused. */
void rdmai_queue_spoil(struct queue *queue)
{
    queue->spoiled = queue->to[queue->pids[0]].needs_schedule = true;
}

rdma_status_t rdmai_queue_explain_spoiled(struct job *job)
{
    return FAIL(job, RDMA_ERR_BUSY,
                "a queued transfer uses the bytes of a region that has been released; discard the "
                "queue, and in future fence first");
}

bool rdmai_queue_borrows(const struct queue *queue)
{
    bool borrows = queue->gets.used > 0;
    for (size_t p = 0; p < queue->npids; p++)
        borrows |= queue->to[queue->pids[p]].rndvs.used > 0;
    return borrows;
}

char *rdmai_queue_add_notice(struct queue *queue, int pid, size_t size)
{
    struct outgoing *to = outgoing_to(queue, pid);
    if (!buffer_reserve(&to->batch, RECORD_OVERHEAD + size + 1))
        return NULL;
    if (to->batch.used == 0)
        queue->pids[queue->npids++] = pid;
    return batch_add_record(&to->batch,
                            (struct record_head){.operation = OPERATION_NOTICE, .size = size},
                            (struct arithmetic){0}, NULL);
}

static bool overlaps(const struct span *span, const char *bytes, size_t size)
{
    return max_size(span->start, (uintptr_t)bytes) < min_size(span->end, (uintptr_t)bytes + size);
}

bool rdmai_queue_uses(const struct queue *queue, const struct span *span)
{
    bool used = false;
    const char *layouts = queue->layouts.bytes;
    BUFFER_EACH (&queue->gets, struct queued_get, get) {
        struct layout layout;
        load_destination(get, &layouts, &layout);
        EACH_BLOCK (&layout, walk)
            used |= overlaps(span, get->dst + walk.offset, layout.block);
    }
    BUFFER_EACH (&queue->borrowed, struct stretch, source)
        used |= overlaps(span, source->base, source->size);
    BUFFER_EACH (&queue->fetches, struct fetch, fetch)
        used |= overlaps(span, fetch->source, fetch->size);
    for (size_t p = 0; p < queue->npids; p++) {
        BUFFER_EACH (&queue->to[queue->pids[p]].rndvs, struct queued_rndv, rndv)
            used |= rndv->bytes && overlaps(span, rndv->bytes, rndv->size);
    }
    return used;
}
