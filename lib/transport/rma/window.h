/* An MPI window over memory that exists already, with the work-arounds that it needs. */
#ifndef RDMAI_TRANSPORT_RMA_WINDOW_H
#define RDMAI_TRANSPORT_RMA_WINDOW_H

#include "job/node.h"

struct window {
    bool open;
    bool flushes; /* its fence cannot be trusted to complete transfers */
    MPI_Win handle;
    uintptr_t zero; /* the local address that displacement 0 reaches */
};

/* Collective over the job. If any process passes a failure as `own`, all get that. They also get no
 * window and RDMA_ERR_LIMIT if some bytes cannot be registered or MPI would lack shared memory, or
 * RDMA_ERR_UNSUPPORTED if MPI refuses anywhere. */
rdma_status_t rdmai_window_open(struct window *window, struct node *node, char *base, size_t size,
                                rdma_status_t own);
rdma_status_t rdmai_window_close(struct window *window, struct job *job);

/* An epoch is: begin, puts and gets, a flush for each pid that they named, end. Beginning and
 * ending are collective, with one MPI_Win_fence each. */
rdma_status_t rdmai_epoch_begin(const struct window *window, struct job *job);
rdma_status_t rdmai_epoch_flush(const struct window *window, struct job *job, int pid);
rdma_status_t rdmai_epoch_end(const struct window *window, struct job *job);

/* Collective, before any window. Gives all RDMA_ERR_UNSUPPORTED if MPI might call process_vm_readv
 * while creating one, and RDMA_SINGLE_COPY=off says that a sandbox would kill the process for that.
 */
rdma_status_t rdmai_window_check_sandbox(const struct node *node);

/* Collective over the job. Checks that a put and a get reach the right bytes, or gives all
 * RDMA_ERR_UNSUPPORTED. Overwrites 8 bytes at `base`, which is in the window. */
rdma_status_t rdmai_window_check(struct window *window, struct node *node, char *base);

/* Collective over the job. Gives all RDMA_ERR_LIMIT if some node cannot have MPI's window file. */
rdma_status_t rdmai_window_file_check(struct node *node);

/* Collective over `comm`, which is the job's. While one context has the turn, no other on its nodes
 * creates a window. */
#define NO_TURN (-1)
rdma_status_t rdmai_turn_take(struct node *node, MPI_Comm comm, int *turn);
void rdmai_turn_end(int turn);

/* Whether opening or checking a window gave a status after which the job can go on without it. */
static inline bool is_refusal(rdma_status_t status)
{
    return status != RDMA_SUCCESS && !is_final(status);
}

static inline uint64_t window_displacement(const struct window *window, const char *address)
{
    return (uintptr_t)address - window->zero;
}

#endif
