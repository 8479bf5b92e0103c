/* Adds any transfer to the queue: reserves all the room first, so that a refusal changes nothing.
 */
#include "queue/inbox.h"
#include "queue/queue.h"

static bool is_large(const struct network *net, const struct transfer *transfer, size_t size)
{
    const bool mapped = transfer->region && region_is_allocated(transfer->region);
    return size > ALWAYS_SMALL && size > rdmai_eager_max(net, transfer->pid, mapped);
}

static rdma_status_t no_memory(const struct network *net, const struct transfer *transfer)
{
    return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory to queue %zu bytes for pid %d",
                transfer->size, transfer->pid);
}

static bool is_captured(const struct transfer *transfer)
{
    return transfer->kind == TRANSFER_PUT_COPY || transfer->kind == TRANSFER_MESSAGE;
}

static uint32_t device_mark(const struct transfer *transfer)
{
    return transfer->device ? GET_DEVICE : 0;
}

static bool reserve_large(struct queue *queue, const struct transfer *transfer, size_t count)
{
    struct outgoing *to = queue_meet(queue, transfer->pid);
    return buffer_reserve(&to->batch, count * RECORD_OVERHEAD) &&
           buffer_reserve(&to->larges, count * sizeof(struct large)) &&
           (transfer->kind != TRANSFER_GET ||
            buffer_reserve(&queue->gets, count * sizeof(struct queued_get))) &&
           (!is_captured(transfer) || buffer_reserve(&queue->captured, transfer->size));
}

static bool reserve_small(struct queue *queue, const struct transfer *transfer, size_t detail,
                          size_t blocks)
{
    const bool is_get = transfer->kind == TRANSFER_GET;
    return buffer_reserve(&queue_meet(queue, transfer->pid)->batch,
                          RECORD_OVERHEAD + detail + (is_get ? 0 : transfer->size)) &&
           (!is_get || buffer_reserve(&queue->gets, sizeof(struct queued_get))) &&
           (is_get || !transfer->device ||
            buffer_reserve(&queue->fetches, blocks * sizeof(struct fetch))) &&
           (!is_borrowed(*transfer) || buffer_reserve(&queue->borrowed, sizeof(struct extent)));
}

static void add_large(struct queue *queue, const struct network *net,
                      const struct transfer *transfer)
{
    static const enum record_kind records[] = {[TRANSFER_PUT] = RECORD_LARGE_PUT,
                                               [TRANSFER_PUT_COPY] = RECORD_LARGE_PUT,
                                               [TRANSFER_GET] = RECORD_LARGE_GET,
                                               [TRANSFER_ACCUMULATE] = RECORD_LARGE_ACCUMULATE,
                                               [TRANSFER_MESSAGE] = RECORD_LARGE_MESSAGE};
    struct outgoing *to = &queue->to[transfer->pid];
    struct large large = {.bytes = transfer->local,
                          .size = transfer->size,
                          .is_get = transfer->kind == TRANSFER_GET,
                          .device = transfer->device};
    if (is_captured(transfer)) {
        large.bytes = NULL;
        large.captured_at = queue->captured.used;
        memcpy(buffer_take(&queue->captured, large.size), transfer->local, large.size);
    }
    *BUFFER_PUSH(&to->larges, struct large) = large;
    if (large.is_get)
        *BUFFER_PUSH(&queue->gets, struct queued_get) =
            (struct queued_get){large.bytes, GET_LARGE | device_mark(transfer), transfer->pid};

    struct region *region = transfer->region;

    const bool accumulates = transfer->kind == TRANSFER_ACCUMULATE;
    queue_add_record(queue, *transfer, records[transfer->kind], &transfer->how,
                     accumulates ? sizeof transfer->how : 0);
    to->asks = true;
    if (region && !accumulates && region->window == NO_WINDOW &&
        rdmai_network_wants_window(net, transfer->pid))
        queue->wanted_window = slot_index(region->slot) + 1;
}

static void add_message(struct queue *queue, const struct transfer *transfer)
{
    struct outgoing *to = &queue->to[transfer->pid];
    char *payload = queue_add_record(queue, *transfer, RECORD_MESSAGE, NULL, 0);
    copy_bytes(pad_payload(payload, transfer->size), transfer->local, transfer->size);
    to->has_data = true;
    to->message_cost += message_cost(transfer->size);
    to->asks |= to->message_cost > to->allowance;
}

rdma_status_t rdmai_queue_add(struct queue *queue, const struct network *net,
                              const struct transfer *transfer)
{
    const bool large = is_large(net, transfer, transfer->size);
    if (large ? !reserve_large(queue, transfer, 1)
              : !reserve_small(queue, transfer, sizeof transfer->how, 1))
        return no_memory(net, transfer);
    if (large)
        add_large(queue, net, transfer);
    else if (transfer->kind == TRANSFER_MESSAGE)
        add_message(queue, transfer);
    else
        queue_add_small(queue, *transfer);
    return RDMA_SUCCESS;
}

/* A position on one side, in steps that its blocks are a multiple of. */
struct piece_walk {
    struct block_walk blocks;
    size_t within;
};

static ptrdiff_t take_piece(const struct layout *layout, struct piece_walk *walk, size_t size)
{
    const ptrdiff_t offset = walk->blocks.offset + (ptrdiff_t)walk->within;
    walk->within = (walk->within + size) % layout->block;
    if (walk->within == 0)
        next_block(layout, 0, &walk->blocks);
    return offset;
}

/* Blocks that are large themselves are best moved one by one, straight to their places. */
static void add_pieces(struct queue *queue, const struct network *net, const struct transfer *whole,
                       const struct strided *strided, size_t size)
{
    struct piece_walk local = {0}, remote = {0};
    struct transfer piece = *whole;
    piece.size = size;
    for (size_t done = 0; done < whole->size; done += size) {
        piece.local = whole->local + take_piece(&strided->local, &local, size);
        piece.offset = whole->offset + (size_t)take_piece(&strided->remote, &remote, size);
        add_large(queue, net, &piece);
    }
}

static void add_packed(struct queue *queue, const struct transfer *transfer,
                       const struct strided *strided)
{
    struct outgoing *to = &queue->to[transfer->pid];
    const bool is_get = transfer->kind == TRANSFER_GET;
    char *payload =
        queue_add_record(queue, *transfer, is_get ? RECORD_STRIDED_GET : RECORD_STRIDED_PUT,
                         &strided->remote, layout_size(strided->remote.levels));
    if (is_get) {
        const size_t size = layout_size(strided->local.levels);
        memcpy(buffer_take(&queue->layouts, size), &strided->local, size);
        *BUFFER_PUSH(&queue->gets, struct queued_get) = (struct queued_get){
            transfer->local, GET_STRIDED | device_mark(transfer), transfer->pid};
        to->reply_size += transfer->size;
        to->asks = true;
        return;
    }
    if (is_borrowed(*transfer))
        *BUFFER_PUSH(&queue->borrowed, struct extent) = (struct extent){
            transfer->local - strided->reach.below, strided->reach.below + strided->reach.above};
    to->has_data = true;
    pad_payload(payload, transfer->size);
    if (transfer->device)
        rdmai_list_fetches(&queue->fetches, &strided->local, transfer->local, &to->batch, payload);
    else
        rdmai_layout_gather(&strided->local, transfer->local, payload);
}

rdma_status_t rdmai_queue_add_strided(struct queue *queue, const struct network *net,
                                      const struct transfer *transfer,
                                      const struct strided *strided)
{
    const size_t piece = min_size(strided->local.block, strided->remote.block);
    if (is_large(net, transfer, piece)) {
        if (!reserve_large(queue, transfer, transfer->size / piece))
            return no_memory(net, transfer);
        add_pieces(queue, net, transfer, strided, piece);
        return RDMA_SUCCESS;
    }
    if (!reserve_small(queue, transfer, sizeof(struct layout),
                       transfer->size / strided->local.block) ||
        (transfer->kind == TRANSFER_GET && !buffer_reserve(&queue->layouts, sizeof(struct layout))))
        return no_memory(net, transfer);
    add_packed(queue, transfer, strided);
    return RDMA_SUCCESS;
}
