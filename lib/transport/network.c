/* Chooses the transports, and starts and stops them. */
#include "transport/network.h"

#include "job/wait.h"
#include "mpi/quirks.h"
#include "transport/msg/msg.h"
#include "transport/reduction.h"
#include "transport/rma/rma.h"
#include "transport/shm/shm.h"

#include <stdlib.h>

/* A poll of shared memory takes some 25 ns, and a yield about as long as 20 of them. */
#define SPINS_SHARED 256U
#define SPINS_MESSAGES 32U

/* Up to this size, an eager message is faster than a second round and two window fences. */
#define EAGER_BESIDE_WINDOWS (128 * KIB)

size_t rdmai_eager_max(const struct network *net, int pid, bool mapped)
{
    const struct transport *transport = transport_to(net, pid);
    if (transport->carry_together && !net->one_sided_only)
        return EAGER_BESIDE_WINDOWS;
    return mapped ? transport->eager_max_mapped : transport->eager_max;
}

/* Where bytes must go through windows, a round defers every eager message that has some. */
rdma_stat_t rdmai_eager_counter(const struct network *net, int pid, bool in_round)
{
    const struct transport *transport = transport_to(net, pid);
    return in_round && net->one_sided_only && transport->carry_together
               ? transport->endpoint->counter
               : transport->eager_counter;
}

rdma_stat_t rdmai_rndv_counter(const struct network *net, const struct rendezvous *rndv)
{
    const struct transport *transport = transport_to(net, rndv->pid);
    const uint32_t either = rndv->local.flags | rndv->remote.flags;
    const bool by_messages = rndv->protocol == RNDV_MESSAGES;
    if (either & DESCRIPTOR_STANDS_IN || (by_messages && either & DESCRIPTOR_BOUNCES))
        return RDMA_STAT_BOUNCED;
    if (rndv->buffered)
        return RDMA_STAT_STAGED;
    if (by_messages)
        return either & DESCRIPTOR_DEVICE ? RDMA_STAT_DEVICE_MPI : RDMA_STAT_MPI_MESSAGE;
    if (rndv->protocol == RNDV_IPC)
        return RDMA_STAT_DEVICE_IPC;
    return transport->rndv_counter ? transport->rndv_counter(net, rndv)
                                   : transport->endpoint->counter;
}

static rdma_status_t open_rounds(struct network *net)
{
    const size_t nprocs = (size_t)net->job->nprocs;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        struct round *round = &net->round_of[phase];
        round->phase = phase;
        round->out.items = malloc(nprocs * sizeof(struct eager_message));
        round->in.items = malloc(nprocs * sizeof(struct eager_message));
        if (!round->out.items || !round->in.items)
            return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes");
    }
    return RDMA_SUCCESS;
}

/* All processes agree on this, as a node either is the whole job or not. */
static bool has_far_peers(const struct network *net)
{
    return net->job->nprocs > 1 && !(net->node.size == net->job->nprocs && net->shm);
}

/* A process tells the others of its place in one int: these bits, and above them its capacity. */
enum { PLACE_LEADS = 1, PLACE_AFTER_GAP = 2, PLACE_BITS = 2 };

/* Sizes the payloads and plans the reduction from all processes' places, which it overwrites. */
static rdma_status_t plan_consensus(struct network *net, int *places)
{
    size_t capacity = PARTIAL_CAPACITY, gaps = 0;
    int nleaders = 0;
    for (int pid = 0; pid < net->job->nprocs; pid++) {
        capacity = min_size(capacity, (size_t)places[pid] >> PLACE_BITS);
        gaps += (places[pid] & PLACE_AFTER_GAP) != 0;
        if (places[pid] & PLACE_LEADS)
            places[nleaders++] = pid;
    }
    TRY(rdmai_payloads_open(net, capacity, gaps));
    return net->sparse ? rdmai_reduction_open(net, places, nleaders) : RDMA_SUCCESS;
}

static rdma_status_t survey_places(struct network *net, size_t capacity, int *places)
{
    struct job *job = net->job;
    const struct node *node = &net->node;
    places[job->pid] = (int)capacity << PLACE_BITS;
    if (node->rank == 0)
        places[job->pid] |= PLACE_LEADS;
    else if (node->members[node->rank - 1].pid != job->pid - 1)
        places[job->pid] |= PLACE_AFTER_GAP;
    TRY(rdmai_allgather(job, job->comm, places, sizeof *places));
    return plan_consensus(net, places);
}

/* Collective, but the status is the caller's own unless it is final. */
static rdma_status_t open_consensus(struct network *net)
{
    struct job *job = net->job;
    const size_t capacity = net->shm ? partial_capacity(net->shm) : PARTIAL_CAPACITY;
    if (!has_far_peers(net))
        return rdmai_payloads_open(net, capacity, 0);
    int *places = net->places = malloc((size_t)job->nprocs * sizeof *places);
    rdma_status_t status = rdmai_share_status(
        job, places ? RDMA_SUCCESS
                    : FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes"));
    if (places && !status)
        status = survey_places(net, capacity, places);
    if (is_final(status))
        return status;
    free(places);
    net->places = NULL;
    return status;
}

/* Falls back on messages for far peers. The job's cause says why. */
static rdma_status_t forgo_windows(struct network *net)
{
    memcpy(net->window_failure, net->job->cause, CAUSE_MAX);
    net->far_reason = "MPI's windows cannot be used";
    return rdmai_rma_close(net);
}

/* The sandbox matters only on one node: across nodes, MPI's windows use no process_vm_readv. */
static rdma_status_t insist_on_windows(struct network *net, bool one_node)
{
    rdma_status_t status = one_node ? rdmai_window_check_sandbox(&net->node) : RDMA_SUCCESS;
    status = status ? status : rdmai_rma_open(net);
    if (status == RDMA_SUCCESS) {
        net->transports[DISTANCE_FAR] = &rdmai_rma_transport;
        net->far_endpoint = rdmai_rma_transport.endpoint;
    }
    if (status == RDMA_ERR_LIMIT)
        return forgo_windows(net);
    if (status != RDMA_ERR_UNSUPPORTED)
        return status;
    return FAIL(net->job, status,
                "RDMA_TRANSPORT=rma needs MPI windows, and these do not work here (%.150s); set "
                "RDMA_TRANSPORT to auto or msg%s",
                net->job->cause, rdmai_window_advice());
}

static rdma_status_t open_far_transport(struct network *net, int choice)
{
    struct job *job = net->job;
    const bool one_node = net->node.size == job->nprocs;
    if (!has_far_peers(net))
        return RDMA_SUCCESS;

    rdmai_pinning_open(&net->pinning);
    TRY(rdmai_share_status(job, rdmai_msg_open(net)));
    net->transports[DISTANCE_FAR] = &rdmai_msg_transport;
    net->far_reason = "RDMA_TRANSPORT asks for it";
    net->undecided = choice == TRANSPORT_AUTO && !one_node;
    return choice == TRANSPORT_RMA ? insist_on_windows(net, one_node) : RDMA_SUCCESS;
}

/* Changing the transport here is safe. A queued transfer keeps its protocol, which its record
 * states, and both ends write their descriptors only afterwards. */
rdma_status_t rdmai_network_decide(struct network *net)
{
    if (!net->undecided)
        return RDMA_SUCCESS;
    net->undecided = false;
    rdma_status_t status = rdmai_window_check_sandbox(&net->node);
    status = status ? status : rdmai_rma_open(net);
    status = status ? status : rdmai_rma_time(net);
    if (status)
        return is_refusal(status) ? forgo_windows(net) : status;
    if (net->trial.messages <= net->trial.windows) {
        net->far_reason = "messages were faster";
        return rdmai_rma_close(net);
    }
    /* Endpoints keep to messages, as one message does the work of a put, a flush and a signal. */
    net->far_reason = "windows were faster";
    net->transports[DISTANCE_FAR] = &rdmai_rma_transport;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_network_open(struct network *net, struct job *job)
{
    const int choice = job_choice(job, SETTING_TRANSPORT);
    net->job = job;
    net->node.comm = MPI_COMM_NULL;
    net->gather = MPI_REQUEST_NULL;
    net->arenas.node = &net->node;

    net->sparse = job->nprocs > job_choice(job, SETTING_DENSE_MAX);
    net->one_sided_only = choice == TRANSPORT_RMA;
    net->far_endpoint = net->fallback_endpoint = rdmai_msg_transport.endpoint;
    net->transports[DISTANCE_SELF] = &rdmai_self_transport;
    rdmai_keeps_pages = rdmai_mpi_has(QUIRK_KEEPS_REMOVED_PAGES);
    TRY(rdmai_share_status(job, open_rounds(net)));
    TRY(rdmai_node_open(&net->node, job));

    if (choice == TRANSPORT_AUTO)
        TRY(rdmai_share_status(job, net->node.size > 1 ? rdmai_shm_open(net) : RDMA_SUCCESS));
    if (net->shm)
        net->transports[DISTANCE_NEAR] = &rdmai_shm_transport;
    net->lacks_shared_memory = choice == TRANSPORT_AUTO && !net->shm;
    net->arenas.enabled = net->shm != NULL;
    TRY(rdmai_share_status(job, open_consensus(net)));
    TRY(open_far_transport(net, choice));

    if (!job->crowded)
        job->spins = net->transports[DISTANCE_FAR] ? SPINS_MESSAGES : SPINS_SHARED;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_network_close(struct network *net)
{
    if (!net->job)
        return RDMA_SUCCESS;
    rdmai_pinning_close(&net->pinning);
    TRY(rdmai_rma_endpoints_close(net));
    TRY(rdmai_rma_close(net));
    rdmai_msg_close(net);
    TRY(rdmai_reduction_close(net));
    rdmai_payloads_close(net);
    rdmai_arenas_close(&net->arenas);
    rdmai_shm_close(net);
    TRY(rdmai_node_close(&net->node));
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        free(net->round_of[phase].out.items);
        free(net->round_of[phase].in.items);
    }
    return RDMA_SUCCESS;
}
