#include "mpi/launcher.h"

#include <mpi.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40100000
#define LEAVES_AT_EXIT true
#else
#define LEAVES_AT_EXIT false
#endif

#define REPLY_MS 5000

static int connection = -1;
static ino_t inode; /* the number of a closed descriptor may be used again */

static ino_t socket_inode(void)
{
    struct stat about;
    return fstat(connection, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

void rdmai_launcher_remember(void)
{
    const char *number = LEAVES_AT_EXIT ? getenv("PMI_FD") : NULL;
    connection = number ? (int)strtol(number, NULL, 10) : -1;
    inode = socket_inode();
}

bool rdmai_launcher_is_gone(void)
{
    return inode != 0 && socket_inode() != inode;
}

/* MPICH exports no PMI_Finalize, so this is that call in the wire protocol of PMI 1. */
void rdmai_launcher_finalize(void)
{
    static const char request[] = "cmd=finalize\n";
    char reply[64];
    if (inode != 0 && socket_inode() == inode &&
        send(connection, request, sizeof request - 1, MSG_NOSIGNAL) > 0 &&
        poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, REPLY_MS) > 0)
        recv(connection, reply, sizeof reply, 0);
}
