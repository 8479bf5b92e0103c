/* The origin of a move calls MPI_Put or MPI_Get. The other end lies in its region's window, or
 * passes through the staging window.
 *
 * For staging, each process lays such ends one after another on a line of its own. An epoch covers
 * the next STAGE_SIZE bytes of every line, and the vote tells how long the longest is. */
#include "transport/rma/rma.h"

#include "job/wait.h"
#include "transport/msg/msg.h"
#include "transport/rma/window.h"

#include <stdlib.h>

#define REGION_WINDOWS 16 /* the bits of vote.windows */
#define STAGE_SIZE (2 * MIB)
#define OPERATION_MAX GIB /* MPI counts are ints */

/* A place's area is the number of its window; the staging window's is NO_WINDOW. */
struct rma {
    char *stage;
    struct window windows[1 + REGION_WINDOWS];
};

rdma_status_t rdmai_rma_open(struct network *net)
{
    struct rma *rma = calloc(1, sizeof *rma);
    net->rma = rma;
    if (rma)
        rma->stage = aligned_alloc(4 * KIB, STAGE_SIZE);
    if (!rma || !rma->stage)
        return rdmai_share_status(
            net->job, FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for the staging window"));
    TRY(rdmai_share_status(net->job, RDMA_SUCCESS));
    TRY(rdmai_window_open(&rma->windows[NO_WINDOW], &net->node, rma->stage, STAGE_SIZE,
                          RDMA_SUCCESS));
    rdmai_pinning_open(&net->pinning);
    return rdmai_window_check(&rma->windows[NO_WINDOW], &net->node, rma->stage);
}

rdma_status_t rdmai_rma_time(struct network *net)
{
    _Static_assert(TRIAL_SIZE <= STAGE_SIZE / 2, "the contest runs in the staging window");
    return rdmai_trial_run(&net->trial, &net->rma->windows[NO_WINDOW], &net->node, net->rma->stage);
}

rdma_status_t rdmai_rma_close(struct network *net)
{
    if (!net->rma)
        return RDMA_SUCCESS;
    for (int window = 0; window <= REGION_WINDOWS; window++)
        TRY(rdmai_network_conceal(net, window));
    free(net->rma->stage);
    free(net->rma);
    net->rma = NULL;
    return RDMA_SUCCESS;
}

static int vacant_window(const struct rma *rma)
{
    for (int window = 1; window <= REGION_WINDOWS; window++) {
        if (!rma->windows[window].open)
            return window;
    }
    return NO_WINDOW;
}

bool rdmai_rma_has_vacancy(const struct network *net)
{
    return net->rma && vacant_window(net->rma) != NO_WINDOW;
}

rdma_status_t rdmai_rma_expose(struct network *net, char *base, size_t size, int *window)
{
    if (!rdmai_rma_has_vacancy(net))
        return RDMA_SUCCESS;
    const int vacant = vacant_window(net->rma);
    const rdma_status_t status =
        rdmai_window_open(&net->rma->windows[vacant], &net->node, base, size,
                          rdmai_check_mappings(net->job, base, size));
    *window = status ? REFUSED_WINDOW : vacant;
    return is_refusal(status) ? RDMA_SUCCESS : status;
}

rdma_status_t rdmai_network_conceal(struct network *net, int window)
{
    return window == REFUSED_WINDOW ? RDMA_SUCCESS
                                    : rdmai_window_close(&net->rma->windows[window], net->job);
}

static void rma_locate(struct network *net, struct rendezvous *rndv, struct consensus *consensus)
{
    if (rndv->origin)
        return;
    if (rndv->window == REFUSED_WINDOW)
        rndv->window = NO_WINDOW;
    const struct window *window = &net->rma->windows[rndv->window];
    rndv->local.area = (uint32_t)rndv->window;
    if (rndv->window == NO_WINDOW) {
        rndv->local.base = window_displacement(window, net->rma->stage);
        rndv->local.offset = consensus->value;
        consensus->value += round_up(rndv->size, CACHE_LINE);
    } else {
        rndv->local.base = window_displacement(window, rndv->bytes);
        consensus->windows |= (uint16_t)(1U << (rndv->window - 1));
    }
}

static bool is_ours(const struct network *net, const struct rendezvous *rndv)
{
    return rndv->protocol == RNDV_NATIVE && is_far(net, rndv->pid);
}

/* The bytes of a move that belong to one epoch. */
struct slice {
    size_t skip; /* of the move */
    size_t at;   /* from the place's base */
    size_t size;
};

static struct slice slice_of(const struct descriptor *descriptor, size_t size, size_t epoch)
{
    if (descriptor->area != NO_WINDOW)
        return (struct slice){.size = epoch == 0 ? size : 0};
    const size_t first = max_size(descriptor->offset, epoch * STAGE_SIZE);
    const size_t end = min_size(descriptor->offset + size, (epoch + 1) * STAGE_SIZE);
    if (first >= end)
        return (struct slice){0};
    return (struct slice){first - descriptor->offset, first - epoch * STAGE_SIZE, end - first};
}

/* Copies between the staging window and the ends that others asked for. */
static void copy_staged(struct network *net, const struct rendezvous *list, size_t count,
                        bool sending, size_t epoch)
{
    for (const struct rendezvous *rndv = list; rndv < list + count; rndv++) {
        if (rndv->origin || rndv->window != NO_WINDOW || !is_ours(net, rndv))
            continue;
        const struct slice slice = slice_of(&rndv->local, rndv->size, epoch);
        char *staged = net->rma->stage + slice.at;
        char *bytes = rndv->bytes + slice.skip;
        memcpy(sending ? staged : bytes, sending ? bytes : staged, slice.size);
    }
}

static rdma_status_t issue_rndv(struct network *net, const struct rendezvous *rndv, bool sending,
                                size_t epoch)
{
    struct job *job = net->job;
    if (rndv->remote.area > REGION_WINDOWS || !net->rma->windows[rndv->remote.area].open)
        return FAIL(job, RDMA_ERR_MPI, "an answer from pid %d is damaged", rndv->pid);
    MPI_Win window = net->rma->windows[rndv->remote.area].handle;
    const struct slice slice = slice_of(&rndv->remote, rndv->size, epoch);
    for (size_t done = 0; done < slice.size; done += OPERATION_MAX) {
        char *bytes = rndv->bytes + slice.skip + done;
        const int size = (int)min_size(slice.size - done, OPERATION_MAX);
        const MPI_Aint at = (MPI_Aint)(rndv->remote.base + slice.at + done);
        if (sending)
            TRY_MPI(job, MPI_Put, bytes, size, MPI_BYTE, rndv->pid, at, size, MPI_BYTE, window);
        else
            TRY_MPI(job, MPI_Get, bytes, size, MPI_BYTE, rndv->pid, at, size, MPI_BYTE, window);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t issue(struct network *net, const struct rendezvous *list, size_t count,
                           bool sending, size_t epoch)
{
    for (const struct rendezvous *rndv = list; rndv < list + count; rndv++) {
        if (rndv->origin && is_ours(net, rndv))
            TRY(issue_rndv(net, rndv, sending, epoch));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t flush(struct network *net, const struct rendezvous *list, size_t count,
                           size_t epoch)
{
    for (const struct rendezvous *rndv = list; rndv < list + count; rndv++) {
        if (rndv->origin && is_ours(net, rndv) &&
            slice_of(&rndv->remote, rndv->size, epoch).size > 0)
            TRY(rdmai_epoch_flush(&net->rma->windows[rndv->remote.area], net->job, rndv->pid));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t on_windows(struct network *net, unsigned windows,
                                rdma_status_t (*call)(const struct window *, struct job *))
{
    for (int window = 0; windows >> window; window++) {
        if (windows >> window & 1)
            TRY(call(&net->rma->windows[window], net->job));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t rma_rndv(struct network *net, const struct rndv_set *rndvs,
                              const struct consensus *consensus)
{
    const size_t staged_epochs = (consensus->value + STAGE_SIZE - 1) / STAGE_SIZE;
    unsigned windows = (unsigned)consensus->windows << 1 | (staged_epochs > 0);
    for (size_t epoch = 0; windows; windows = ++epoch < staged_epochs) {
        copy_staged(net, rndvs->sends, rndvs->nsends, true, epoch);
        TRY(on_windows(net, windows, rdmai_epoch_begin));
        TRY(issue(net, rndvs->sends, rndvs->nsends, true, epoch));
        TRY(issue(net, rndvs->receives, rndvs->nreceives, false, epoch));
        TRY(flush(net, rndvs->sends, rndvs->nsends, epoch));
        TRY(flush(net, rndvs->receives, rndvs->nreceives, epoch));
        TRY(on_windows(net, windows, rdmai_epoch_end));
        copy_staged(net, rndvs->receives, rndvs->nreceives, false, epoch);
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
    .carry_together = rma_rndv,
    .send = rdmai_msg_send,
    .receive = rdmai_msg_receive,
    .endpoint = &rdmai_rma_endpoint,
    .eager_counter = RDMA_STAT_MPI_MESSAGE,
};
