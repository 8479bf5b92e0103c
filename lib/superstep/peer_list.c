/* The pids of a peer fence. */
#include "superstep/peers.h"
#include "superstep/strays.h"
#include "util/sort.h"

static bool is_other(const rdma_t *ctx, int pid)
{
    return pid != MPI_PROC_NULL && pid != ctx->job.pid;
}

static rdma_status_t check_list(rdma_t *ctx, const int *pids, int count)
{
    if (count < 0)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "count is %d", count);
    if (count > 0 && !pids)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "pids is NULL");
    for (int i = 0; i < count; i++) {
        if (pids[i] != MPI_PROC_NULL)
            TRY(check_pid(&ctx->job, pids[i]));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t take_list(rdma_t *ctx, const int *pids, size_t count)
{
    struct peers *peers = ctx->peers;
    peers->pids.used = 0;
    const size_t lacking =
        count * sizeof(struct peer) - min_size(count * sizeof(struct peer), peers->states.used);
    if (!buffer_reserve(&peers->pids, count * sizeof(int)) ||
        !buffer_reserve(&peers->states, lacking))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of %zu peers", count);
    if (lacking > 0)
        memset(buffer_take(&peers->states, lacking), 0, lacking);

    int *list = BUFFER_ITEMS(&peers->pids, int);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        list[i] = pids[i];
    sort_items(list, count, sizeof *list, lower_int);
    for (size_t i = 0; i < count; i++) {
        if (is_other(ctx, list[i]) && (kept == 0 || list[kept - 1] != list[i]))
            list[kept++] = list[i];
    }
    peers->pids.used = kept * sizeof *list;
    for (size_t i = 0; i < kept; i++) {
        struct peer *peer = peer_at(ctx->peers, i);
        peer->transport = transport_to(&ctx->net, list[i]);
        peer->out.eager.pid = list[i];
        for (enum phase phase = 0; phase < PHASE_CTS; phase++)
            peer->in[phase].eager.pid = list[i];
    }
    return RDMA_SUCCESS;
}

static bool is_last_list(const rdma_t *ctx, const int *pids, int count)
{
    bool same = pids && (size_t)count == count_peers(ctx->peers);
    for (int i = 0; same && i < count; i++)
        same = pids[i] == BUFFER_ITEMS(&ctx->peers->pids, int)[i];
    return same;
}

bool rdmai_peers_has(const rdma_t *ctx, int pid)
{
    const int *first = BUFFER_ITEMS(&ctx->peers->pids, int);
    size_t count = count_peers(ctx->peers);
    for (; count > 1; count -= count / 2)
        first += first[count / 2] <= pid ? count / 2 : 0;
    return count > 0 && *first == pid;
}

static rdma_status_t check_queue(rdma_t *ctx, struct queue *queue)
{
    if (UNLIKELY(queue->spoiled))
        return rdmai_queue_explain_spoiled(&ctx->job);
    for (size_t i = 0; i < queue->npids; i++) {
        const int pid = queue->pids[i];
        if (is_other(ctx, pid) && !rdmai_peers_has(ctx, pid))
            return FAIL(
                &ctx->job, RDMA_ERR_BUSY,
                "a transfer is queued for pid %d, which is not listed; list it, or call rdma_fence",
                pid);
        if (!buffer_reserve(&queue->to[pid].batch, 1))
            return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to finish the batch for pid %d",
                        pid);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_peers_list(rdma_t *ctx, const int *pids, int count)
{
    if (!is_last_list(ctx, pids, count)) {
        TRY(check_list(ctx, pids, count));
        TRY(take_list(ctx, pids, (size_t)count));
    }
    TRY(check_queue(ctx, &ctx->queue));
    EACH_THREAD_QUEUE (ctx, thread)
        TRY(check_queue(ctx, &thread->queue));
    return UNLIKELY(ctx->abandoned.digest) ? rdmai_abandoned_notify(ctx) : RDMA_SUCCESS;
}

rdma_status_t rdmai_peers_check_same(rdma_t *ctx, const int *pids, int count)
{
    TRY(check_list(ctx, pids, count));
    bool same = true;
    for (int i = 0; i < count; i++)
        same &= !is_other(ctx, pids[i]) || rdmai_peers_has(ctx, pids[i]);
    for (size_t p = 0; same && p < count_peers(ctx->peers); p++) {
        int i = 0;
        while (i < count && pids[i] != pid_of(peer_at(ctx->peers, p)))
            i++;
        same = i < count;
    }
    if (!same)
        return FAIL(&ctx->job, RDMA_ERR_BUSY,
                    "a peer fence with other pids ran out of memory; call that one again first");
    return RDMA_SUCCESS;
}

void rdmai_peers_each_buffer(struct peers *peers, void (*visit)(struct buffer *))
{
    BUFFER_EACH (&peers->states, struct peer, peer) {
        for (enum phase phase = 0; phase < PHASE_CTS; phase++) {
            buffer_clear(&peer->in[phase].landed);
            visit(&peer->in[phase].landed);
        }
    }
}
