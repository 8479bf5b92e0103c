/* Adds any transfer to the queue. All room is reserved first, so a refusal changes nothing. */
#include "queue/append.h"

static bool needs_rndv(const struct queue *queue, const struct transfer *transfer, size_t size)
{
    const bool mapped = transfer->region && region_is_allocated(transfer->region);
    return size > ALWAYS_EAGER && size > rdmai_eager_max(queue->net, transfer->pid, mapped);
}

static rdma_status_t no_memory(const struct queue *queue, const struct transfer *transfer)
{
    return FAIL(queue->job, RDMA_ERR_NO_MEMORY, "no memory to queue %zu bytes for pid %d",
                transfer->size, transfer->pid);
}

static bool reserve_rndvs(struct queue *queue, const struct transfer *transfer, size_t count)
{
    struct outgoing *to = outgoing_to(queue, transfer->pid);
    return buffer_reserve(&to->batch, count * RECORD_OVERHEAD) &&
           buffer_reserve(&to->rndvs, count * sizeof(struct queued_rndv)) &&
           (!traits_of(transfer->operation).reads_target ||
            buffer_reserve(&queue->gets, count * sizeof(struct queued_reply))) &&
           (!transfer->captures || buffer_reserve(&queue->captured, transfer->size));
}

/* `detail` is the room for a layout, and `blocks` the number of blocks on the local side. */
static bool reserve_eager(struct queue *queue, const struct transfer *transfer, size_t detail,
                          size_t blocks)
{
    const struct operation_traits traits = traits_of(transfer->operation);
    const size_t fetches =
        (traits.sends && transfer->local.device ? blocks : 0) + transfer->desired.device;
    return buffer_reserve(&outgoing_to(queue, transfer->pid)->batch,
                          eager_room(*transfer) + detail) &&
           (!traits.reads_target || buffer_reserve(&queue->gets, sizeof(struct queued_reply))) &&
           (!traits.atomic || buffer_reserve(&queue->results, sizeof(struct queued_reply))) &&
           buffer_reserve(&queue->fetches, fetches * sizeof(struct fetch)) &&
           (!is_borrowed(*transfer) || buffer_reserve(&queue->borrowed, sizeof(struct stretch)));
}

static void add_rndv(struct queue *queue, const struct transfer *transfer)
{
    const struct operation_traits traits = traits_of(transfer->operation);
    struct queued_rndv rndv = {.bytes = transfer->local.bytes,
                               .size = transfer->size,
                               .is_get = traits.reads_target,
                               .device = transfer->local.device};
    if (transfer->captures) {
        rndv.bytes = NULL;
        rndv.captured_at = queue->captured.used;
        memcpy(buffer_take(&queue->captured, rndv.size), transfer->local.bytes, rndv.size);
    }
    *BUFFER_PUSH(&queue->to[transfer->pid].rndvs, struct queued_rndv) = rndv;
    if (traits.reads_target)
        append_reply(&queue->gets, transfer->local, transfer->pid, REPLY_RNDV);
    append_record(queue, *transfer, head_of(*transfer, LAYOUT_CONTIGUOUS, PROTOCOL_RENDEZVOUS), 0);

    /* A reduction lands in the conflict buffer, so a window on its region would not help. */
    const struct region *region = transfer->region;
    if (region && !traits.reduces && region->window == NO_WINDOW &&
        rdmai_network_wants_window(queue->net, transfer->pid))
        queue->wanted_window = slot_index(region->slot) + 1;
}

rdma_status_t rdmai_queue_add(struct queue *queue, const struct transfer *transfer)
{
    const bool rndv = needs_rndv(queue, transfer, transfer->size);
    if (rndv ? !reserve_rndvs(queue, transfer, 1) : !reserve_eager(queue, transfer, 0, 1))
        return no_memory(queue, transfer);
    if (rndv)
        add_rndv(queue, transfer);
    else
        append_eager(queue, *transfer);
    return RDMA_SUCCESS;
}

/* The fence copies the message into its batch, as a batch may move before then. */
static void *add_eager_in_place(struct queue *queue, const struct transfer *transfer)
{
    struct buffer *batch = &outgoing_to(queue, transfer->pid)->batch;
    struct fill *fill =
        buffer_reserve(batch, eager_room(*transfer))
            ? (void *)rdmai_scratch_take(&queue->fills, sizeof *fill + transfer->size)
            : NULL;
    if (!fill)
        return NULL;
    *fill = (struct fill){(size_t)(append_contiguous(queue, *transfer) - batch->bytes),
                          (uint32_t)transfer->size, transfer->pid};
    return fill + 1;
}

static void *add_rndv_in_place(struct queue *queue, struct transfer transfer)
{
    transfer.local.bytes = reserve_rndvs(queue, &transfer, 1)
                               ? rdmai_scratch_take(&queue->scratch, transfer.size)
                               : NULL;
    if (transfer.local.bytes)
        add_rndv(queue, &transfer);
    return transfer.local.bytes;
}

rdma_status_t rdmai_queue_add_in_place(struct queue *queue, const struct transfer *transfer,
                                       void **data)
{
    *data = needs_rndv(queue, transfer, transfer->size) ? add_rndv_in_place(queue, *transfer)
                                                        : add_eager_in_place(queue, transfer);
    return *data ? RDMA_SUCCESS : no_memory(queue, transfer);
}

/* A position on one side of a strided transfer. The pieces divide its blocks evenly. */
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

/* Makes a rendezvous of each piece of `size` bytes. For long blocks, that is faster than
 * packing. */
static void add_pieces(struct queue *queue, const struct transfer *whole,
                       const struct strided *strided, size_t size)
{
    struct piece_walk local = {0}, remote = {0};
    struct transfer piece = *whole;
    piece.size = size;
    for (size_t done = 0; done < whole->size; done += size) {
        piece.local.bytes = whole->local.bytes + take_piece(&strided->local, &local, size);
        piece.offset = whole->offset + (size_t)take_piece(&strided->remote, &remote, size);
        add_rndv(queue, &piece);
    }
}

static void add_packed(struct queue *queue, const struct transfer *transfer,
                       const struct strided *strided)
{
    const struct operation_traits traits = traits_of(transfer->operation);
    const struct record_head head = head_of(*transfer, LAYOUT_STRIDED, PROTOCOL_EAGER);
    const size_t detail = layout_size(strided->remote.levels);
    char *data = append_record(queue, *transfer, head, detail + data_size(head)) + detail;
    memcpy(data - detail, &strided->remote, detail);
    if (traits.sends)
        pad_data(data, transfer->size);
    if (traits.reads_target) {
        const size_t size = layout_size(strided->local.levels);
        memcpy(buffer_take(&queue->get_details, size), &strided->local, size);
        append_reply(&queue->gets, transfer->local, transfer->pid, REPLY_STRIDED);
    }
    if (is_borrowed(*transfer))
        *BUFFER_PUSH(&queue->borrowed, struct stretch) =
            (struct stretch){transfer->local.bytes - strided->reach.below,
                             strided->reach.below + strided->reach.above};
    if (traits.sends && transfer->local.device)
        rdmai_list_fetches(&queue->fetches, &strided->local, transfer->local.bytes,
                           &queue->to[transfer->pid].batch, data);
    else if (traits.sends)
        rdmai_layout_gather(&strided->local, transfer->local.bytes, data);
}

rdma_status_t rdmai_queue_add_strided(struct queue *queue, const struct transfer *transfer,
                                      const struct strided *strided)
{
    const size_t piece = min_size(strided->local.block, strided->remote.block);
    if (needs_rndv(queue, transfer, piece)) {
        if (!reserve_rndvs(queue, transfer, transfer->size / piece))
            return no_memory(queue, transfer);
        add_pieces(queue, transfer, strided, piece);
        return RDMA_SUCCESS;
    }
    if (!reserve_eager(queue, transfer, sizeof(struct layout),
                       transfer->size / strided->local.block) ||
        (traits_of(transfer->operation).reads_target &&
         !buffer_reserve(&queue->get_details, sizeof(struct layout))))
        return no_memory(queue, transfer);
    add_packed(queue, transfer, strided);
    return RDMA_SUCCESS;
}
