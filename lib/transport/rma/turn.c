/* A turn is a name among Linux's abstract sockets on every node, which only one socket can have and
 * which leaves no file behind. Nothing connects to it. A context holds either all of its names or
 * none while it waits, so two cannot block each other. */
#include "transport/rma/turn.h"

#include "job/wait.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* A holder that has stopped must not stop us too: after this many tries we go on without a turn. */
#define TRIES 2000
#define PAUSE_MAX_NS 4000000

/* Only the windows of one launch can collide, so other users and other jobs have other names.
 * Gives false if the name is taken. Where there is no socket to be had, nobody is waited for. */
static bool take_name(int *turn)
{
    const char *launch = getenv("PMIX_NAMESPACE");
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "librdma-turn-%u-%s", (unsigned)geteuid(),
             launch ? launch : "");
    *turn = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return *turn == NO_TURN || bind(*turn, (struct sockaddr *)&name, sizeof name) == 0 ||
           errno != EADDRINUSE;
}

static rdma_status_t await_turn(struct node *node, MPI_Comm comm, int *turn)
{
    /* With everyone here first, the name is never held while a process still computes. */
    TRY(rdmai_barrier(node->job, comm));
    for (int attempt = 0; attempt < TRIES; attempt++) {
        bool deferred = node->rank > 0 || take_name(turn);
        TRY(rdmai_all(node->job, comm, &deferred));
        if (deferred)
            break;
        rdmai_turn_end(*turn);
        *turn = NO_TURN;
        nanosleep(&(struct timespec){.tv_nsec = (long)(rdmai_nonce() % PAUSE_MAX_NS)}, NULL);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_turn_take(struct node *node, MPI_Comm comm, int *turn)
{
    *turn = NO_TURN;
    const rdma_status_t status = await_turn(node, comm, turn);
    if (status)
        rdmai_turn_end(*turn);
    return status;
}

void rdmai_turn_end(int turn)
{
    if (turn != NO_TURN)
        close(turn);
}
