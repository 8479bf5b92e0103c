#include "turns.h"

#include "bench/bench.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool leads;
static int incoming = -1, outgoing = -1;
static char received; /* what the other job wanted when it last gave this one a turn */

static int open_fifo(const char *folder, const char *name, int mode)
{
    char path[PATH_MAX];
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    (void)snprintf(path, sizeof path, "%s/%s.%d", folder, name, rank);
    const int file = open(path, mode | O_CLOEXEC);
    if (file < 0)
        die(path, strerror(errno));
    return file;
}

/* The follower's last turn starts when the leader has exited, and so with no byte. */
static void wait_for_turn(void)
{
    received = 0;
    while (read(incoming, &received, 1) < 0)
        if (errno != EINTR)
            die("waiting for the other job", strerror(errno));
}

void turns_join(void)
{
    const char *folder = getenv("BENCH_LEADS");
    leads = folder != NULL;
    folder = leads ? folder : getenv("BENCH_FOLLOWS");
    if (!folder)
        return;
    /* Opening a FIFO waits for its other end, so both jobs open them in the same order. */
    const int to_leader = open_fifo(folder, "to-leader", leads ? O_RDONLY : O_WRONLY);
    const int to_follower = open_fifo(folder, "to-follower", leads ? O_WRONLY : O_RDONLY);
    incoming = leads ? to_leader : to_follower;
    outgoing = leads ? to_follower : to_leader;
    if (!leads)
        wait_for_turn();
}

bool turns_next_round(bool wanted)
{
    if (outgoing < 0)
        return wanted;
    const bool decided = leads ? wanted : received != 0;
    if (write(outgoing, &(char){(char)wanted}, 1) != 1)
        die("giving the other job a turn", strerror(errno));
    wait_for_turn();
    return decided;
}
