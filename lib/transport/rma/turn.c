/* Lets contexts that know nothing of each other create their windows one at a time.
 *
 * The lock on a node is an abstract socket name, which only one socket can bind and which leaves no
 * file behind. Nothing connects to it. A context that cannot lock all its nodes unlocks them before
 * it tries again, so two contexts cannot deadlock. */
#include "job/wait.h"
#include "transport/rma/window.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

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

rdma_status_t rdmai_turn_take(struct node *node, MPI_Comm comm, int *turn)
{
    *turn = NO_TURN;
    /* With everyone here first, the name is never held while a process still computes. */
    TRY(rdmai_barrier(node->job, comm));
    for (int attempt = 0; attempt < TRIES; attempt++) {
        bool taken = node->rank > 0 || take_name(turn);
        const rdma_status_t status = rdmai_all(node->job, comm, &taken);
        if (!status && taken)
            break;
        rdmai_turn_end(*turn);
        *turn = NO_TURN;
        TRY(status);
        nanosleep(&(struct timespec){.tv_nsec = (long)(rdmai_nonce() % PAUSE_MAX_NS)}, NULL);
    }
    return RDMA_SUCCESS;
}

void rdmai_turn_end(int turn)
{
    if (turn != NO_TURN)
        close(turn);
}
