/* A turn is a lock on /dev/shm itself on every node, which leaves no file behind. A context holds
 * either all of its locks or none while it waits, so two cannot block each other. */
#include "transport/turn.h"

#include "base/wait.h"

#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* A holder that has stopped must not stop us too: after this many tries we go on without the lock.
 */
#define LOCK_TRIES 2000
#define LOCK_PAUSE_NS 4000000

static rdma_status_t take_locks(struct node *node, MPI_Comm comm, int lock)
{
    for (int attempt = 0; attempt < LOCK_TRIES; attempt++) {
        bool held = lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0;
        TRY(rdmai_all(node->job, comm, &held));
        if (held)
            break;
        if (lock >= 0)
            flock(lock, LOCK_UN);
        const uint64_t scatter = (node->members[node->rank].token >> 32) * (uint64_t)(attempt + 1);
        nanosleep(&(struct timespec){.tv_nsec = (long)(scatter % LOCK_PAUSE_NS)}, NULL);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_turn_take(struct node *node, MPI_Comm comm, int *turn)
{
    /* With everyone here first, the lock is never held while a process still computes. */
    TRY(rdmai_barrier(node->job, comm));
    *turn = node->rank == 0 ? open("/dev/shm", O_RDONLY | O_CLOEXEC) : NO_TURN;
    const rdma_status_t status = take_locks(node, comm, *turn);
    if (status)
        rdmai_turn_end(*turn);
    return status;
}

void rdmai_turn_end(int turn)
{
    if (turn != NO_TURN)
        close(turn);
}
