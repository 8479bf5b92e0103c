/* The processes that share this one's host. Their ranks here ascend with their pids. */
#ifndef RDMAI_NODE_H
#define RDMAI_NODE_H

#include "base/job.h"

struct member {
    int pid;
    int os_pid;
    uint64_t token; /* stands at `token_address` in that process and in no other */
    uintptr_t token_address;
};

struct node {
    struct job *job;
    MPI_Comm comm;
    int rank;
    int size;
    struct member *members;
    int *rank_after; /* by pid: the rank plus 1, or 0 */
};

/* Collective over the job. */
rdma_status_t rdmai_node_open(struct node *node, struct job *job);
rdma_status_t rdmai_node_close(struct node *node);

/* Whether cross-memory attach may read `rank`, and `os_pid` means that process in our namespace. */
bool rdmai_node_can_read(const struct node *node, int rank);

/* -1 for a pid on another host. */
static inline int node_rank_of(const struct node *node, int pid)
{
    return node->rank_after[pid] - 1;
}

#endif
