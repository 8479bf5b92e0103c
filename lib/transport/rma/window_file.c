/* An MPI with QUIRK_WINDOWS_NEED_FILE keeps a window's state in a file that a node's processes
 * share. This checks beforehand that it can. */
#include "job/wait.h"
#include "transport/rma/window.h"
#include "transport/shm/segment.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* More than Open MPI keeps in the file for each process. */
#define STATE_SIZE (64 * KIB)

/* Collective over the node. A path that leads nowhere on every process counts as common. */
static rdma_status_t is_common(struct node *node, const char *path, bool *common)
{
    struct stat facts;
    if (stat(path, &facts))
        facts = (struct stat){0};
    const int64_t device = (int64_t)facts.st_dev, inode = (int64_t)facts.st_ino;
    int64_t bits[] = {device, ~device, inode, ~inode};
    TRY(rdmai_allreduce(node->job, node->comm, bits, (int)COUNT_OF(bits), MPI_BOR));
    *common = bits[0] == ~bits[1] && bits[2] == ~bits[3];
    return RDMA_SUCCESS;
}

static bool has_room(const char *directory, size_t size)
{
    struct statvfs system;
    return access(directory, W_OK | X_OK) == 0 && statvfs(directory, &system) == 0 &&
           system.f_bavail * system.f_frsize >= size;
}

static rdma_status_t check_node(struct node *node)
{
    const char *chosen = getenv("OMPI_MCA_osc_rdma_backing_directory");
    const char *directory = chosen ? chosen : "/dev/shm";
    bool common_pids = false, common_directory = false;
    TRY(is_common(node, "/proc/self/ns/pid", &common_pids));
    TRY(is_common(node, directory, &common_directory));
    TRY(rdmai_segment_try(node, STATE_SIZE)); /* for the limits of each process */
    if (!common_pids)
        return FAIL(node->job, RDMA_ERR_LIMIT, "a node's processes have different PID namespaces");
    if (!common_directory || !has_room(directory, (size_t)node->size * STATE_SIZE))
        return FAIL(node->job, RDMA_ERR_LIMIT, "a node's processes cannot share a file in %.100s",
                    directory);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_window_file_check(struct node *node)
{
    return rdmai_share_status(node->job, node->size > 1 ? check_node(node) : RDMA_SUCCESS);
}
