/* Adds any transfer to the queue. All room is reserved first, so a refusal changes nothing. */
#include "queue/append.h"
#include "queue/outbox.h"

/* The blocks of a smaller transfer stay in the first-level cache in any order. */
#define REORDERED_MIN (16 * KIB)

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

static char *store_layout(char *at, const struct layout *layout)
{
    memcpy(at, layout, layout_size(layout->levels));
    return at + layout_size(layout->levels);
}

/* Takes the place of an eager record that has its room, unless the transfer cannot go through the
 * outbox. `strided` is NULL if both sides are contiguous. */
static bool append_to_outbox(struct queue *queue, const struct transfer *transfer,
                             const struct strided *strided)
{
    uint64_t position = 0;
    const char *room =
        transfer->local.device ? rdmai_outbox_take(queue, transfer, &position) : NULL;
    if (!room)
        return false;
    const struct record_head head =
        head_of(*transfer, strided ? LAYOUT_STRIDED : LAYOUT_CONTIGUOUS, PROTOCOL_OUTBOX);
    char *at = append_record(queue, *transfer, head,
                             (strided ? layout_size(strided->remote.levels) : 0) + WORD);
    store_word(strided ? store_layout(at, &strided->remote) : at, position);
    rdmai_list_fetches(&queue->fetches,
                       strided ? &strided->local : &(struct layout){.block = transfer->size},
                       transfer->local.bytes, NULL, room);
    return true;
}

rdma_status_t rdmai_queue_add(struct queue *queue, const struct transfer *transfer)
{
    const bool rndv = needs_rndv(queue, transfer, transfer->size);
    if (rndv ? !reserve_rndvs(queue, transfer, 1) : !reserve_eager(queue, transfer, 0, 1))
        return no_memory(queue, transfer);
    if (rndv)
        add_rndv(queue, transfer);
    else if (!append_to_outbox(queue, transfer, NULL))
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

static bool add_strided_rndv(struct queue *queue, const struct transfer *transfer,
                             const struct strided *strided)
{
    const size_t layouts = 2 * layout_size(strided->local.levels);
    const bool is_get = traits_of(transfer->operation).reads_target;
    if (!reserve_rndvs(queue, transfer, 1) || !buffer_reserve(&queue->captured, layouts) ||
        !buffer_reserve(&queue->to[transfer->pid].batch, RECORD_OVERHEAD + layouts))
        return false;
    *BUFFER_PUSH(&queue->to[transfer->pid].rndvs, struct queued_rndv) =
        (struct queued_rndv){.bytes = transfer->local.bytes,
                             .captured_at = queue->captured.used,
                             .size = transfer->size,
                             .strided = true,
                             .is_get = is_get,
                             .device = transfer->local.device};
    store_layout(store_layout(buffer_take(&queue->captured, layouts), &strided->local),
                 &strided->remote);
    if (is_get)
        append_reply(&queue->gets, transfer->local, transfer->pid, REPLY_RNDV);
    char *detail = append_record(queue, *transfer,
                                 head_of(*transfer, LAYOUT_STRIDED, PROTOCOL_RENDEZVOUS), layouts);
    store_layout(store_layout(detail, &strided->remote), &strided->local);
    return true;
}

/* Makes a contiguous rendezvous of each block. */
static bool add_blocks(struct queue *queue, const struct transfer *whole,
                       const struct strided *strided)
{
    struct transfer block = *whole;
    struct block_walk remote = {0};
    block.size = strided->local.block;
    if (!reserve_rndvs(queue, whole, whole->size / block.size))
        return false;
    EACH_BLOCK (&strided->local, local) {
        block.local.bytes = whole->local.bytes + local.offset;
        block.offset = whole->offset + (size_t)remote.offset;
        add_rndv(queue, &block);
        next_block(&strided->remote, 0, &remote);
    }
    return true;
}

static void append_packed(struct queue *queue, const struct transfer *transfer,
                          const struct strided *strided)
{
    const struct operation_traits traits = traits_of(transfer->operation);
    const struct record_head head = head_of(*transfer, LAYOUT_STRIDED, PROTOCOL_EAGER);
    const size_t detail = layout_size(strided->remote.levels);
    char *data = append_record(queue, *transfer, head, detail + data_size(head)) + detail;
    store_layout(data - detail, &strided->remote);
    if (traits.sends)
        pad_data(data, transfer->size);
    if (traits.reads_target) {
        store_layout(buffer_take(&queue->get_details, layout_size(strided->local.levels)),
                     &strided->local);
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

static bool add_packed(struct queue *queue, const struct transfer *transfer,
                       struct strided *strided)
{
    rdmai_layout_simplify(&strided->local);
    rdmai_layout_simplify(&strided->remote);
    if (!reserve_eager(queue, transfer, sizeof(struct layout),
                       transfer->size / strided->local.block) ||
        (traits_of(transfer->operation).reads_target &&
         !buffer_reserve(&queue->get_details, sizeof(struct layout))))
        return false;
    if (!append_to_outbox(queue, transfer, strided))
        append_packed(queue, transfer, strided);
    queue->packed += transfer->size;
    return true;
}

/* Joins the levels that both sides can join, and keeps the order of the blocks. */
static void join_levels(struct strided *strided)
{
    const size_t levels = strided->local.levels;
    strided->local.levels = strided->remote.levels = 0;
    for (size_t d = 0; d < levels; d++)
        rdmai_layout_append_both(&strided->local, strided->local.level[d], &strided->remote,
                                 strided->remote.level[d]);
}

/* Takes the blocks in the order that suits the cache, unless their own order decides the result. */
static void order_levels(struct transfer *transfer, struct strided *strided)
{
    const bool is_get = traits_of(transfer->operation).reads_target;
    struct layout *to = is_get ? &strided->local : &strided->remote;
    struct layout *from = is_get ? &strided->remote : &strided->local;
    join_levels(strided);
    /* Blocks that fill their cache lines gain from the order only if they are too many to cache. */
    const size_t least = to->block < CACHE_LINE ? REORDERED_MIN : STRIDED_EAGER_MAX;
    if (to->levels < 2 || transfer->size < least || !rdmai_layout_is_nested(to))
        return;
    const struct layout_shifts shifts = rdmai_layout_order(to, from);
    transfer->local.bytes += is_get ? shifts.to : shifts.from;
    transfer->offset += (size_t)(is_get ? shifts.from : shifts.to);
    rdmai_layout_measure(&strided->local, SIZE_MAX, &strided->reach);
}

/* IPC and a region's window take only contiguous rendezvous, and copy long blocks in place. The
 * caller's own part of the region is the only sign of whether the target's is on a device. */
static bool add_large(struct queue *queue, const struct transfer *transfer, struct strided *strided)
{
    const bool device = transfer->local.device || transfer->region->device;
    const bool windows = transport_to(queue->net, transfer->pid)->carry_together != NULL;
    if (strided->local.levels == 0 ||
        ((device || windows) && needs_rndv(queue, transfer, strided->local.block)))
        return add_blocks(queue, transfer, strided);
    /* Eager transfers of device memory share their launches, and can go through windows. */
    if (device && (transfer->size <= BOUNCE_SIZE || (windows && queue->net->one_sided_only)))
        return add_packed(queue, transfer, strided);
    return add_strided_rndv(queue, transfer, strided);
}

static bool is_large(const struct queue *queue, const struct transfer *transfer,
                     const struct strided *strided)
{
    const bool may_pack =
        transfer->size <= STRIDED_EAGER_MAX && queue->packed + transfer->size <= PACKED_MAX;
    return needs_rndv(queue, transfer, may_pack ? strided->local.block : transfer->size);
}

rdma_status_t rdmai_queue_add_strided(struct queue *queue, struct transfer *transfer,
                                      struct strided *strided)
{
    if (transfer->size > ALWAYS_EAGER)
        order_levels(transfer, strided);
    const bool added = is_large(queue, transfer, strided) ? add_large(queue, transfer, strided)
                                                          : add_packed(queue, transfer, strided);
    return added ? RDMA_SUCCESS : no_memory(queue, transfer);
}
