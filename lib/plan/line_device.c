/* A line plan's buffers on a device, which are pieces for the device layer to copy. */
#include "plan/device.h"
#include "plan/line.h"

#define PIECES_MAX 128

struct pieces {
    struct device_piece items[PIECES_MAX];
    size_t count;
};

static rdma_status_t flush(rdma_halo_t *halo, struct pieces *pieces)
{
    const size_t count = pieces->count;
    pieces->count = 0;
    return count == 0
               ? RDMA_SUCCESS
               : rdmai_device_copy_pieces(&halo->ctx->job, halo->channel.device_buffers->stream,
                                          pieces->items, count);
}

/* Where receive buffers overlap, the later one wins, as on the host. */
static rdma_status_t add(rdma_halo_t *halo, struct pieces *pieces, struct device_piece piece)
{
    bool apart = pieces->count < PIECES_MAX;
    for (size_t i = 0; apart && i < pieces->count; i++) {
        const uintptr_t distance = (uintptr_t)pieces->items[i].dst - (uintptr_t)piece.dst;
        apart = distance >= piece.size && -distance >= piece.size;
    }
    if (!apart)
        TRY(flush(halo, pieces));
    pieces->items[pieces->count++] = piece;
    return RDMA_SUCCESS;
}

static rdma_status_t launch(rdma_halo_t *halo, bool packing)
{
    const struct line_plan *plan = (struct line_plan *)halo;
    const struct device_buffers *buffers = halo->channel.device_buffers;
    const uint64_t step = halo->channel.endpoints.step;
    const size_t size = plan->swap->size;
    struct pieces pieces;
    pieces.count = 0;
    for (int side = START; side <= END; side++) {
        if (!has_side(plan, side))
            continue;
        char *at = packing ? device_outbox(buffers, plan->endpoints[side], step, buffers->on_host)
                           : device_inbox(buffers, plan->endpoints[side], step);
        at += fields_offset(plan, packing, side);
        for (int i = 0; i < plan->swap->nfields; i++, at += size) {
            char *buffer = device_array(halo, buffer_number(plan, packing, side, i))->address;
            if (buffer)
                TRY(add(halo, &pieces,
                        (struct device_piece){packing ? at : buffer, packing ? buffer : at, size}));
        }
    }
    return flush(halo, &pieces);
}

static void measure(rdma_halo_t *halo)
{
    const struct line_plan *plan = (struct line_plan *)halo;
    for (size_t endpoint = 0; endpoint < halo->channel.endpoints.count; endpoint++) {
        channel_set_length(&halo->channel, endpoint, swap_length(plan));
        halo->channel.device_buffers->items[endpoint].incoming = swap_length(plan);
    }
}

static size_t count(const rdma_halo_t *halo)
{
    const struct line_plan *plan = (const struct line_plan *)halo;
    return plan->total > 0 ? 4 * (size_t)plan->swap->nfields : 0;
}

static const void *array(const rdma_halo_t *halo, size_t index, size_t *size)
{
    const struct line_plan *plan = (const struct line_plan *)halo;
    const struct swap *swap = plan->swap;
    const size_t argument = index / (size_t)swap->nfields;
    const size_t field = index % (size_t)swap->nfields;
    const int side = argument % 2 ? END : START;
    *size = has_side(plan, side) ? swap->size : 0;
    if (*size == 0)
        return NULL;
    return argument < 2 ? swap->send[side][field] : swap->receive[side][field];
}

const struct device_kind rdmai_line_on_device = {.heading = sizeof(struct heading),
                                                 .noun = "the call's buffer",
                                                 .count = count,
                                                 .array = array,
                                                 .measure = measure,
                                                 .launch = launch};
