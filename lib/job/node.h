/* The processes of the job that run on this one's node. Their ranks here ascend with their pids. */
#ifndef RDMAI_JOB_NODE_H
#define RDMAI_JOB_NODE_H

#include "job/job.h"

struct member {
    int pid;
    int os_pid;
    uintptr_t token_address; /* 0 if it has no token */
    uint64_t complement;     /* the token with all bits flipped; no other process has the token */
};

struct node {
    struct job *job;
    MPI_Comm comm;
    int rank;
    int size;
    uint64_t *token; /* a random number by which peers test cross-memory attach; may be NULL */
    struct member *members;
    int *rank_after; /* by pid: its rank here plus 1, or 0 on another node */
};

/* Collective over the job. */
rdma_status_t rdmai_node_open(struct node *node, struct job *job);
rdma_status_t rdmai_node_close(struct node *node);

/* Whether cross-memory attach may read `rank`, and `os_pid` means that process in our namespace.
 * Under RDMA_SINGLE_COPY=off it may not, and no system call is made. */
bool rdmai_node_can_read(const struct node *node, int rank);

/* A number that no other call gives, in any process, except by a very small chance. */
uint64_t rdmai_nonce(void);

/* -1 for a pid on another node. */
static inline int node_rank_of(const struct node *node, int pid)
{
    return node->rank_after[pid] - 1;
}

#endif
