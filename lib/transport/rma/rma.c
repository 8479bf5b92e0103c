/* Rendezvous over MPI windows. The origin calls MPI_Put or MPI_Get. The target's bytes are in their
 * region's window, whose number is the descriptor's `area`, or pass through the bounce window.
 *
 * A target gives consecutive offsets to the bytes that it must bounce. Epoch n carries those from
 * n * BOUNCE_WINDOW_SIZE on. The consensus's `value` is the largest total of any process, so all
 * run the same number of epochs.
 *
 * A strided rendezvous always bounces, and an origin with gaps packs into its stage. In that order,
 * one epoch could ask an origin for a whole window for each of its targets. So if any process has
 * such an origin, the consensus's `subject` is SPREAD, and `value` also counts the bytes that a
 * process stages. Each epoch then carries an equal share of every series: the rendezvous of one
 * origin that have consecutive offsets at their target, and of which it packs all or none. A share
 * of each rendezvous would make the number of MPI calls quadratic in theirs. */
#include "transport/rma/rma.h"

#include "job/wait.h"
#include "transport/msg/msg.h"

#include <stdlib.h>

#define OPERATION_MAX GIB /* MPI counts are ints */
#define SPREAD 1

_Static_assert(BOUNCE_WINDOW_SIZE <= STAGE_SIZE, "the stage holds the shares of one epoch");

rdma_status_t rdmai_rma_open(struct network *net)
{
    struct window *window = &net->rma.windows[NO_WINDOW];
    char *bounce = net->rma.bounce = aligned_alloc(4 * KIB, BOUNCE_WINDOW_SIZE);
    TRY(rdmai_window_open(
        window, &net->node, bounce, BOUNCE_WINDOW_SIZE,
        bounce ? RDMA_SUCCESS
               : FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for the bounce window")));
    rdmai_pinning_open(&net->pinning);
    return rdmai_window_check(window, &net->node, bounce);
}

rdma_status_t rdmai_rma_close(struct network *net)
{
    for (int window = 0; window <= REGION_WINDOWS; window++)
        TRY(rdmai_network_conceal(net, window));
    free(net->rma.bounce);
    net->rma.bounce = NULL;
    return RDMA_SUCCESS;
}

/* The number for the next region window, or NO_WINDOW if there can be none. */
static int vacant_window(const struct network *net)
{
    for (int window = 1; net->rma.bounce && window <= REGION_WINDOWS; window++) {
        if (!net->rma.windows[window].open)
            return window;
    }
    return NO_WINDOW;
}

bool rdmai_network_wants_window(const struct network *net, int pid)
{
    return is_far(net, pid) && (net->undecided || vacant_window(net) != NO_WINDOW);
}

rdma_status_t rdmai_network_expose(struct network *net, char *base, size_t size, int *window)
{
    TRY(rdmai_network_decide(net));
    const int vacant = vacant_window(net);
    if (vacant == NO_WINDOW)
        return RDMA_SUCCESS;
    const rdma_status_t status =
        rdmai_window_open(&net->rma.windows[vacant], &net->node, base, size,
                          rdmai_check_mappings(net->job, base, size));
    *window = status ? REFUSED_WINDOW : vacant;
    return is_refusal(status) ? RDMA_SUCCESS : status;
}

rdma_status_t rdmai_network_conceal(struct network *net, int window)
{
    return window == REFUSED_WINDOW ? RDMA_SUCCESS
                                    : rdmai_window_close(&net->rma.windows[window], net->job);
}

static void rma_locate(struct network *net, struct rendezvous *rndv, struct consensus *consensus)
{
    if (!suits_windows(net, rndv))
        return;
    if (rndv->origin) {
        if (has_gaps(rndv)) {
            consensus->subject = SPREAD;
            consensus->value += round_up(rndv->size, CACHE_LINE);
        }
        return;
    }
    if (rndv->window == REFUSED_WINDOW)
        rndv->window = NO_WINDOW;
    const struct window *window = &net->rma.windows[rndv->window];
    rndv->local.area = (uint32_t)rndv->window;
    if (rndv->window == NO_WINDOW) {
        rndv->local.base = window_displacement(window, net->rma.bounce);
        rndv->local.offset = consensus->value;
        consensus->value += round_up(rndv->size, CACHE_LINE);
    } else {
        rndv->local.base = window_displacement(window, rndv->bytes);
        consensus->windows |= (uint16_t)(1U << (rndv->window - 1));
    }
}

static bool uses_windows(const struct network *net, const struct rendezvous *rndv)
{
    return rndv->protocol == RNDV_NATIVE && is_far(net, rndv->pid);
}

/* The bytes of a rendezvous that travel in one epoch. */
struct slice {
    size_t skip; /* from the start of the rendezvous */
    size_t at;   /* from the descriptor's base */
    size_t size;
};

struct epoch {
    size_t number;
    size_t count; /* of those that use the bounce window */
    bool spread;
    char *staged; /* where the next slice goes in the stage */
};

/* Deals the cache lines below `offset` out to the epochs in turn. Gives the bytes that the epochs
 * before `number` get. */
static size_t dealt(size_t offset, size_t number, size_t count)
{
    const size_t lines = round_up(offset, CACHE_LINE) / CACHE_LINE;
    return (lines / count * number + min_size(lines % count, number)) * CACHE_LINE;
}

static const struct descriptor *target_of(const struct rendezvous *rndv)
{
    return rndv->origin ? &rndv->remote : &rndv->local;
}

static bool origin_packs(const struct rendezvous *rndv)
{
    const struct rndv_layouts *layouts = rndv->layouts;
    return layouts && run_length(rndv->origin ? &layouts->own : &layouts->peer) < rndv->size;
}

static bool is_bounced(const struct network *net, const struct rendezvous *rndv)
{
    return uses_windows(net, rndv) && target_of(rndv)->area == NO_WINDOW;
}

static size_t offset_after(const struct rendezvous *rndv)
{
    return target_of(rndv)->offset + round_up(rndv->size, CACHE_LINE);
}

static bool in_one_series(const struct network *net, const struct rendezvous *a,
                          const struct rendezvous *b)
{
    return a->pid == b->pid && a->origin == b->origin && is_bounced(net, a) && is_bounced(net, b) &&
           origin_packs(a) == origin_packs(b) && target_of(b)->offset == offset_after(a);
}

/* Both ends list a pair's rendezvous in the same order, so they find the same series. */
static void find_series(const struct network *net, struct rendezvous *list, size_t count)
{
    for (size_t first = 0, end = 1; first < count; end++) {
        if (end < count && in_one_series(net, &list[end - 1], &list[end]))
            continue;
        for (const size_t start = target_of(&list[first])->offset; first < end; first++) {
            list[first].series_start = start;
            list[first].series_end = offset_after(&list[end - 1]);
        }
    }
}

/* The target's offsets from `start` to before `end` lie in the bounce window from `at` on. */
struct share {
    size_t start, end, at;
};

static struct share share_of(const struct rendezvous *rndv, const struct epoch *epoch)
{
    const size_t number = epoch->number, start = rndv->series_start, end = rndv->series_end;
    if (!epoch->spread)
        return (struct share){number * BOUNCE_WINDOW_SIZE, (number + 1) * BOUNCE_WINDOW_SIZE, 0};
    const size_t before = dealt(start, number, epoch->count);
    const size_t after = dealt(start, number + 1, epoch->count);
    return (struct share){start + dealt(end, number, epoch->count) - before,
                          start + dealt(end, number + 1, epoch->count) - after, after - before};
}

static struct slice slice_of(const struct rendezvous *rndv, const struct epoch *epoch)
{
    const struct descriptor *target = target_of(rndv);
    if (target->area != NO_WINDOW)
        return (struct slice){.size = epoch->number == 0 ? rndv->size : 0};
    const struct share share = share_of(rndv, epoch);
    const size_t first = max_size(target->offset, share.start);
    const size_t end = min_size(target->offset + rndv->size, share.end);
    if (first >= end)
        return (struct slice){0};
    return (struct slice){first - target->offset, share.at + first - share.start, end - first};
}

/* Copies between the bounce window and the caller's memory, where the caller is the target. */
static void copy_bounced(struct network *net, const struct rendezvous *list, size_t count,
                         bool sending, const struct epoch *epoch)
{
    for (const struct rendezvous *rndv = list; rndv < list + count; rndv++) {
        if (rndv->origin || rndv->window != NO_WINDOW || !uses_windows(net, rndv))
            continue;
        const struct slice slice = slice_of(rndv, epoch);
        copy_part(rndv, sending, slice.skip, slice.size, net->rma.bounce + slice.at);
    }
}

/* The origin's bytes for a slice. Each pass over the origins finds them in the same places. */
static char *origin_bytes(const struct rendezvous *rndv, struct slice slice, struct epoch *epoch)
{
    if (!has_gaps(rndv))
        return rndv->bytes + slice.skip;
    epoch->staged += slice.size;
    return epoch->staged - slice.size;
}

static rdma_status_t put_or_get(struct network *net, const struct rendezvous *rndv, bool sending,
                                struct epoch *epoch)
{
    struct job *job = net->job;
    if (rndv->remote.area > REGION_WINDOWS || !net->rma.windows[rndv->remote.area].open ||
        (rndv->layouts && rndv->remote.area != NO_WINDOW))
        return FAIL(job, RDMA_ERR_MPI, "an answer from pid %d is damaged", rndv->pid);
    MPI_Win window = net->rma.windows[rndv->remote.area].handle;
    const struct slice slice = slice_of(rndv, epoch);
    char *first = origin_bytes(rndv, slice, epoch);
    if (sending && has_gaps(rndv))
        copy_part(rndv, true, slice.skip, slice.size, first);
    for (size_t done = 0; done < slice.size; done += OPERATION_MAX) {
        char *bytes = first + done;
        const int size = (int)min_size(slice.size - done, OPERATION_MAX);
        const MPI_Aint at = (MPI_Aint)(rndv->remote.base + slice.at + done);
        if (sending)
            TRY_MPI(job, MPI_Put, bytes, size, MPI_BYTE, rndv->pid, at, size, MPI_BYTE, window);
        else
            TRY_MPI(job, MPI_Get, bytes, size, MPI_BYTE, rndv->pid, at, size, MPI_BYTE, window);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t flush(struct network *net, const struct rendezvous *rndv, bool sending,
                           struct epoch *epoch)
{
    (void)sending;
    if (slice_of(rndv, epoch).size == 0)
        return RDMA_SUCCESS;
    return rdmai_epoch_flush(&net->rma.windows[rndv->remote.area], net->job, rndv->pid);
}

static rdma_status_t unpack_staged(struct network *net, const struct rendezvous *rndv, bool sending,
                                   struct epoch *epoch)
{
    (void)net;
    const struct slice slice = slice_of(rndv, epoch);
    char *first = origin_bytes(rndv, slice, epoch);
    if (!sending && has_gaps(rndv))
        copy_part(rndv, false, slice.skip, slice.size, first);
    return RDMA_SUCCESS;
}

/* Calls `act` on each rendezvous over windows of which the caller is the origin, sends first. */
static rdma_status_t on_origins(struct network *net, const struct rndv_set *rndvs,
                                struct epoch *epoch,
                                rdma_status_t (*act)(struct network *, const struct rendezvous *,
                                                     bool sending, struct epoch *))
{
    epoch->staged = net->stage.bytes;
    for (size_t i = 0; i < rndvs->nsends + rndvs->nreceives; i++) {
        const bool sending = i < rndvs->nsends;
        const struct rendezvous *rndv =
            sending ? &rndvs->sends[i] : &rndvs->receives[i - rndvs->nsends];
        if (rndv->origin && uses_windows(net, rndv))
            TRY(act(net, rndv, sending, epoch));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t on_windows(struct network *net, unsigned windows,
                                rdma_status_t (*call)(const struct window *, struct job *))
{
    for (int window = 0; windows >> window; window++) {
        if (windows >> window & 1)
            TRY(call(&net->rma.windows[window], net->job));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t run_epochs(struct network *net, const struct rndv_set *rndvs,
                                const struct consensus *consensus)
{
    const size_t count = (consensus->value + BOUNCE_WINDOW_SIZE - 1) / BOUNCE_WINDOW_SIZE;
    struct epoch epoch = {.count = count, .spread = count > 0 && consensus->subject == SPREAD};
    if (epoch.spread) {
        find_series(net, rndvs->sends, rndvs->nsends);
        find_series(net, rndvs->receives, rndvs->nreceives);
    }
    for (unsigned windows = (unsigned)consensus->windows << 1 | (epoch.count > 0); windows;
         windows = ++epoch.number < epoch.count) {
        copy_bounced(net, rndvs->sends, rndvs->nsends, true, &epoch);
        TRY(on_windows(net, windows, rdmai_epoch_begin));
        TRY(on_origins(net, rndvs, &epoch, put_or_get));
        TRY(on_origins(net, rndvs, &epoch, flush));
        TRY(on_windows(net, windows, rdmai_epoch_end));
        copy_bounced(net, rndvs->receives, rndvs->nreceives, false, &epoch);
        if (epoch.spread)
            TRY(on_origins(net, rndvs, &epoch, unpack_staged));
    }
    return RDMA_SUCCESS;
}

const struct transport rdmai_rma_transport = {
    .name = "rma",
    .eager_max = 32 * KIB,
    .eager_max_mapped = 32 * KIB,
    .admit = rdmai_msg_admit,
    .post = rdmai_msg_post,
    .poll = rdmai_msg_poll,
    .lacks = rdmai_msg_lacks,
    .locate = rma_locate,
    .carry_together = run_epochs,
    .send = rdmai_msg_send,
    .receive = rdmai_msg_receive,
    .endpoint = &rdmai_rma_endpoint,
    .eager_counter = RDMA_STAT_MPI_MESSAGE,
};
