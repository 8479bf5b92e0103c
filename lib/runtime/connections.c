#include "runtime/connections.h"

#include "job/wait.h"

#include <dirent.h>
#include <netinet/in.h>
#include <stdlib.h>

#define SETTLE_MS 100
#define SETTLE_SIZE (256 * KIB)

static bool is_tcp_connection(int file)
{
    int protocol = 0;
    struct sockaddr_storage peer;
    return getsockopt(file, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) ==
               0 &&
           protocol == IPPROTO_TCP &&
           getpeername(file, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
}

static bool may_use_tcp(void)
{
    DIR *files = opendir("/proc/self/fd");
    if (!files)
        return true;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(files));)
        found = is_tcp_connection((int)strtol(entry->d_name, NULL, 10));
    closedir(files);
    return found;
}

static void exchange_with_all(MPI_Comm comm, char *bytes, int length)
{
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int shift = 1; shift < size; shift++)
        MPI_Sendrecv_replace(bytes, length, MPI_BYTE, (rank + shift) % size, 0,
                             (rank + size - shift) % size, 0, comm, MPI_STATUS_IGNORE);
}

/* Within a host, MPI uses TCP only for large messages, and only if cross-memory attach fails. */
static void use_connections(MPI_Comm world, bool may_attach)
{
    static char large[SETTLE_SIZE];
    MPI_Comm host;
    exchange_with_all(world, large, 0);
    if (!may_attach ||
        MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host) != MPI_SUCCESS)
        return;
    exchange_with_all(host, large, (int)sizeof large);
    MPI_Comm_free(&host);
}

void rdmai_settle_connections(MPI_Comm world, bool shuns_attach)
{
    enum { USES_TCP = 1, SHUNS_ATTACH = 2 };
    int any = (may_use_tcp() ? USES_TCP : 0) | (shuns_attach ? SHUNS_ATTACH : 0);
    MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_BOR, world);
    if (!(any & USES_TCP))
        return;
    use_connections(world, !(any & SHUNS_ATTACH));
    MPI_Barrier(world);
    rdmai_sleep_ms(SETTLE_MS);
}
