#include "job/node.h"

#include "job/wait.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>

static rdma_status_t allocate_tables(struct node *node)
{
    node->members = calloc((size_t)node->size, sizeof *node->members);
    node->rank_after = calloc((size_t)node->job->nprocs, sizeof *node->rank_after);
    if (!node->members || !node->rank_after)
        return FAIL(node->job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes");
    return RDMA_SUCCESS;
}

uint64_t rdmai_nonce(void)
{
    uint64_t random = 0;
    (void)!getrandom(&random, sizeof random, GRND_NONBLOCK); /* the clock alone nearly suffices */
    return random ^ (uint64_t)rdmai_nanoseconds();
}

/* A peer reads the token to prove that our OS pid names this process in its PID namespace too. It
 * might name the reader itself, a third process of the job, or a child of ours. None of them has
 * the token: the first two only ever see its complement, and a child does not inherit its page. */
static void place_token(struct node *node, struct member *self)
{
    uint64_t *token =
        mmap(NULL, sizeof *token, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (token == MAP_FAILED)
        return;
    node->token = token;
    if (madvise(token, sizeof *token, MADV_DONTFORK))
        return;
    *token = rdmai_nonce() ^ (uint64_t)self->pid << 36;
    self->token_address = (uintptr_t)token;
    self->complement = ~*token;
}

static rdma_status_t meet_members(struct node *node)
{
    struct member *self = &node->members[node->rank];
    self->pid = node->job->pid;
    self->os_pid = getpid();
    place_token(node, self);
    TRY(rdmai_allgather(node->job, node->comm, node->members, sizeof *self));
    for (int rank = 0; rank < node->size; rank++)
        node->rank_after[node->members[rank].pid] = rank + 1;
    return RDMA_SUCCESS;
}

static rdma_status_t count_cores(struct node *node)
{
    union {
        cpu_set_t set;
        int64_t words[sizeof(cpu_set_t) / sizeof(int64_t)];
    } cores;
    _Static_assert(COUNT_OF(cores.words) <= REDUCE_MAX, "the whole set is reduced");
    if (sched_getaffinity(0, sizeof cores.set, &cores.set))
        memset(&cores, 0xff, sizeof cores); /* more cores than the set holds */
    TRY(rdmai_allreduce(node->job, node->comm, cores.words, COUNT_OF(cores.words), MPI_BOR));
    node->job->crowded = node->size > CPU_COUNT(&cores.set);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_node_open(struct node *node, struct job *job)
{
    node->job = job;
    TRY_MPI(job, MPI_Comm_split_type, job->comm, MPI_COMM_TYPE_SHARED, job->pid, MPI_INFO_NULL,
            &node->comm);
    TRY_MPI(job, MPI_Comm_set_errhandler, node->comm, MPI_ERRORS_RETURN);
    TRY_MPI(job, MPI_Comm_rank, node->comm, &node->rank);
    TRY_MPI(job, MPI_Comm_size, node->comm, &node->size);
    TRY(rdmai_share_status(job, allocate_tables(node)));
    TRY(meet_members(node));
    return count_cores(node);
}

rdma_status_t rdmai_node_close(struct node *node)
{
    if (node->comm != MPI_COMM_NULL)
        TRY_MPI(node->job, MPI_Comm_free, &node->comm);
    if (node->token)
        munmap(node->token, sizeof *node->token);
    free(node->members);
    free(node->rank_after);
    return RDMA_SUCCESS;
}

bool rdmai_node_can_read(const struct node *node, int rank)
{
    const struct member *member = &node->members[rank];
    if (job_choice(node->job, SETTING_SINGLE_COPY) == SWITCH_OFF || !member->token_address)
        return false;
    uint64_t token = 0;
    const struct iovec here = {&token, sizeof token};
    const struct iovec there = {(void *)member->token_address, sizeof token};
    return process_vm_readv(member->os_pid, &here, 1, &there, 1, 0) == sizeof token &&
           ~token == member->complement;
}
