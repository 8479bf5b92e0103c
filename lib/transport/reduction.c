#include "transport/reduction.h"

#include "transport/shm/tree.h"

#include <stdlib.h>

/* Two for each level of a node and one for each doubling, in a job of NPROCS_MAX processes. */
#define STEPS_MAX 96

/* A step sends the caller's partial result, or receives one, or both. What it receives is
 * merged with the caller's, unless it is the result of the whole job. */
enum { SENDS = 1, RECEIVES = 2, GETS_RESULT = 4 };

struct reduction_step {
    int pid;
    unsigned does;
    struct partial *inbox; /* NULL unless it receives */
    MPI_Request send, receive;
};

struct reducer {
    enum { AWAITS_NODE, STEPPING, AWAITS_LEADER, AWAITS_ALL, REDUCED } stage;
    const struct partial *current; /* for the processes that the caller has heard from */
    struct partial *merged[2];     /* used in turn */
    int sent, finished;            /* how many steps have come that far */

    /* For a round in which a process leaves. */
    struct partial notice;
    struct consensus consensus;
    MPI_Datatype consensus_type;
    MPI_Op consensus_op;
    MPI_Request allreduce;
    bool in_allreduce;

    char *buffers;
    int count;
    struct reduction_step steps[];
};

struct step_list {
    struct reduction_step items[STEPS_MAX];
    int count;
};

static void plan(struct step_list *list, int pid, unsigned does)
{
    list->items[list->count++] = (struct reduction_step){.pid = pid, .does = does};
}

/* Recursive doubling takes a power of two. So the first few leaders pair up beforehand, which keeps
 * every group a range of consecutive nodes. */
static void plan_among_leaders(struct step_list *list, const int *leaders, int count, int pid)
{
    int index = 0, doubling = 1;
    while (leaders[index] != pid)
        index++;
    while (doubling * 2 <= count)
        doubling *= 2;
    const int pairs = count - doubling;
    const bool paired = index < 2 * pairs;
    if (paired && index % 2 == 1) {
        plan(list, leaders[index - 1], SENDS | RECEIVES | GETS_RESULT);
        return;
    }
    if (paired)
        plan(list, leaders[index + 1], RECEIVES);
    const int place = paired ? index / 2 : index - pairs;
    for (int bit = 1; bit < doubling; bit *= 2) {
        const int other = place ^ bit;
        plan(list, leaders[other < pairs ? 2 * other : other + pairs], SENDS | RECEIVES);
    }
    if (paired)
        plan(list, leaders[index + 1], SENDS);
}

/* A node without shared memory goes up and down a binomial tree. */
static void plan_steps(struct step_list *list, const struct network *net, const int *leaders,
                       int count)
{
    const struct node *node = &net->node;
    int bit = 1;
    for (; !net->shm && !(node->rank & bit) && node->rank + bit < node->size; bit *= 2)
        plan(list, node->members[node->rank + bit].pid, RECEIVES);
    if (node->rank == 0)
        plan_among_leaders(list, leaders, count, net->job->pid);
    else if (!net->shm)
        plan(list, node->members[node->rank & (node->rank - 1)].pid,
             SENDS | RECEIVES | GETS_RESULT);
    for (bit /= 2; bit > 0; bit /= 2)
        plan(list, node->members[node->rank + bit].pid, SENDS);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI_User_function fixes the signature. */
static void merge_contributions(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)type;
    struct consensus merged, other; /* MPI sees bytes, and need not align them */
    for (size_t at = 0; at < (size_t)*count * sizeof merged; at += sizeof merged) {
        memcpy(&merged, (char *)into + at, sizeof merged);
        memcpy(&other, (char *)from + at, sizeof other);
        consensus_merge(&merged, &other);
        memcpy((char *)into + at, &merged, sizeof merged);
    }
}

/* A round touches only as much of each buffer as its payload needs. */
static bool allocate_buffers(struct reducer *it, size_t capacity)
{
    size_t count = COUNT_OF(it->merged);
    for (int i = 0; i < it->count; i++)
        count += (it->steps[i].does & RECEIVES) != 0;
    char *next = it->buffers = malloc(count * capacity);
    if (!next)
        return false;
    for (size_t i = 0; i < COUNT_OF(it->merged); i++, next += capacity)
        it->merged[i] = (struct partial *)(void *)next;
    for (int i = 0; i < it->count; i++) {
        if (!(it->steps[i].does & RECEIVES))
            continue;
        it->steps[i].inbox = (struct partial *)(void *)next;
        next += capacity;
    }
    return true;
}

rdma_status_t rdmai_reduction_open(struct network *net, const int *leaders, int count)
{
    struct job *job = net->job;
    struct step_list list = {.count = 0};
    plan_steps(&list, net, leaders, count);
    const size_t size = (size_t)list.count * sizeof(struct reduction_step);
    struct reducer *it = net->reduction = calloc(1, sizeof *it + size);
    if (!it)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the reduction between nodes");
    it->count = list.count;
    memcpy(it->steps, list.items, size);
    TRY_MPI(job, MPI_Type_contiguous, (int)sizeof(struct consensus), MPI_BYTE, &it->consensus_type);
    TRY_MPI(job, MPI_Type_commit, &it->consensus_type);
    TRY_MPI(job, MPI_Op_create, merge_contributions, 1, &it->consensus_op);
    if (it->count > 0 && !allocate_buffers(it, net->payloads.capacity))
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the reduction between nodes");
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_reduction_close(struct network *net)
{
    struct reducer *it = net->reduction;
    if (!it)
        return RDMA_SUCCESS;
    TRY_MPI(net->job, MPI_Op_free, &it->consensus_op);
    TRY_MPI(net->job, MPI_Type_free, &it->consensus_type);
    free(it->buffers);
    free(it);
    net->reduction = NULL;
    return RDMA_SUCCESS;
}

/* Starts the next step's send, if it has one. */
static rdma_status_t send_next(struct network *net, const struct partial *partial)
{
    struct reduction_step *step = &net->reduction->steps[net->reduction->sent++];
    if (!(step->does & SENDS))
        return RDMA_SUCCESS;
    return CALL_MPI(net->job, MPI_Isend, partial, (int)partial_size(partial), MPI_BYTE, step->pid,
                    TAG_REDUCTION, net->job->comm, &step->send);
}

static COLD rdma_status_t join_allreduce(struct network *net, const struct round *round)
{
    struct reducer *it = net->reduction;
    it->in_allreduce = true;
    it->consensus = round->consensus;
    return CALL_MPI(net->job, MPI_Iallreduce, MPI_IN_PLACE, &it->consensus, 1, it->consensus_type,
                    it->consensus_op, net->job->comm, &it->allreduce);
}

static COLD rdma_status_t give_notice(struct network *net, const struct round *round)
{
    struct reducer *it = net->reduction;
    it->notice = (struct partial){.consensus = round->consensus};
    while (it->sent < it->count)
        TRY(send_next(net, &it->notice));
    return join_allreduce(net, round);
}

rdma_status_t rdmai_reduction_join(struct network *net, const struct round *round)
{
    struct reducer *it = net->reduction;
    it->stage = net->shm ? AWAITS_NODE : STEPPING;
    it->sent = it->finished = 0;
    it->in_allreduce = false;
    if (net->shm) {
        rdmai_tree_arrive(net, round);
    } else {
        rdmai_partial_start(net, round, it->merged[0]);
        it->current = it->merged[0];
    }
    for (struct reduction_step *each = it->steps; each < it->steps + it->count; each++) {
        each->send = each->receive = MPI_REQUEST_NULL;
        if (each->does & RECEIVES)
            TRY_MPI(net->job, MPI_Irecv, each->inbox, (int)net->payloads.capacity, MPI_BYTE,
                    each->pid, TAG_REDUCTION, net->job->comm, &each->receive);
    }
    return round->consensus.flags & CONSENSUS_LEAVING ? give_notice(net, round) : RDMA_SUCCESS;
}

/* Takes the first unfinished step as far as it goes. */
static rdma_status_t advance_step(struct network *net, const struct round *round, bool *done)
{
    struct reducer *it = net->reduction;
    struct reduction_step *step = &it->steps[it->finished];
    if (it->sent == it->finished)
        TRY(send_next(net, it->current));
    *done = true;
    if (step->send != MPI_REQUEST_NULL)
        TRY(test_request(net->job, &step->send, done));
    if (!*done || !(step->does & RECEIVES))
        return RDMA_SUCCESS;
    TRY(test_request(net->job, &step->receive, done));
    if (!*done)
        return RDMA_SUCCESS;
    if (!fits(sizeof *step->inbox, step->inbox->length, net->payloads.capacity))
        return FAIL(net->job, RDMA_ERR_MPI, "a header from pid %d is damaged", step->pid);
    if (step->does & GETS_RESULT) {
        it->current = step->inbox;
        return RDMA_SUCCESS;
    }
    struct partial *merged = it->merged[it->current == it->merged[0]];
    const struct partial *const parts[] = {it->current, step->inbox};
    rdmai_partials_merge(net, round, merged, parts, COUNT_OF(parts));
    it->current = merged;
    return RDMA_SUCCESS;
}

static void conclude(struct network *net, struct round *round)
{
    struct reducer *it = net->reduction;
    adopt_partial(net, round, it->current);
    it->stage = round->consensus.flags & CONSENSUS_LEAVING ? AWAITS_ALL : REDUCED;
}

static rdma_status_t advance_steps(struct network *net, struct round *round)
{
    struct reducer *it = net->reduction;
    for (; it->finished < it->count; it->finished++) {
        bool done = false;
        TRY(advance_step(net, round, &done));
        if (!done)
            return RDMA_SUCCESS;
    }
    if (net->shm && net->node.rank == 0)
        rdmai_tree_publish(net, it->current);
    /* If a process of the node is leaving, that may be the leader, which would publish late. */
    if (net->shm && net->node.rank > 0 && !(it->current->consensus.flags & CONSENSUS_LEAVING))
        it->stage = AWAITS_LEADER;
    else
        conclude(net, round);
    return RDMA_SUCCESS;
}

static COLD rdma_status_t advance_allreduce(struct network *net, struct round *round)
{
    struct reducer *it = net->reduction;
    bool done = false;
    if (!it->in_allreduce)
        TRY(join_allreduce(net, round));
    TRY(test_request(net->job, &it->allreduce, &done));
    if (done) {
        round->consensus = it->consensus;
        it->stage = REDUCED;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_reduction_poll(struct network *net, struct round *round, bool *done)
{
    struct reducer *it = net->reduction;
    const struct vertex *root = it->stage == AWAITS_NODE ? rdmai_tree_root(net) : NULL;
    if (root) {
        /* A leader sends a copy, so that MPI has no shared pages to register. */
        it->current = it->count > 0
                          ? memcpy(it->merged[0], &root->partial, partial_size(&root->partial))
                          : &root->partial;
        it->stage = STEPPING;
    }
    if (it->stage == STEPPING)
        TRY(advance_steps(net, round));
    if (it->stage == AWAITS_LEADER && (it->current = rdmai_tree_published(net)))
        conclude(net, round);
    if (it->stage == AWAITS_ALL)
        TRY(advance_allreduce(net, round));
    *done = it->stage == REDUCED;
    return RDMA_SUCCESS;
}
