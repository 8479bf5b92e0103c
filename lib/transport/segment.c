#include "transport/segment.h"

#include "base/wait.h"
#include "transport/faults.h"
#include "transport/turn.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* MPI maps its own queues sparsely and dies if their pages cannot be had later. */
#define MPI_SHARE_PER_PROCESS (16 * MIB)

/* Room for what MPI adds to a window. */
#define WINDOW_OVERHEAD (64 * KIB)

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void measure_shm(size_t *total, size_t *available)
{
    struct statvfs shm;
    *total = *available = 0;
    if (statvfs("/dev/shm", &shm) || shm.f_flag & ST_RDONLY)
        return;
    *total = shm.f_blocks * shm.f_frsize;
    *available = shm.f_bavail * shm.f_frsize;
}

size_t rdmai_shm_free(void)
{
    size_t total;
    size_t available;
    measure_shm(&total, &available);
    return available;
}

size_t rdmai_shm_spare(const struct node *node)
{
    size_t total;
    size_t available;
    measure_shm(&total, &available);
    const size_t for_mpi = min_size(total / 2, (size_t)node->size * MPI_SHARE_PER_PROCESS);
    return available - min_size(available, for_mpi);
}

static rdma_status_t find_parts(struct segment *segment, struct node *node)
{
    for (int rank = 0; rank < node->size; rank++) {
        MPI_Aint size = 0;
        int unit = 0;
        char *base = NULL;
        TRY_MPI(node->job, MPI_Win_shared_query, segment->window, rank, &size, &unit, &base);
        /* The base may be only 8-byte aligned, but its offset in a page is the same for all. */
        segment->parts[rank] =
            (struct stretch){align_up(base, page_size()), (size_t)size - page_size()};
    }
    return RDMA_SUCCESS;
}

static rdma_status_t create_window(struct segment *segment, struct node *node, size_t size,
                                   bool *created)
{
    struct job *job = node->job;
    MPI_Info info;
    void *base = NULL;
    TRY_MPI(job, MPI_Info_create, &info);
    TRY_MPI(job, MPI_Info_set, info, "alloc_shared_noncontig", "true");
    int turn = NO_TURN;
    if (rdmai_mpi_has(FAULT_WINDOWS_RACE))
        TRY(rdmai_turn_take(node, node->comm, &turn));
    *created = MPI_Win_allocate_shared((MPI_Aint)size, 1, info, node->comm, &base,
                                       &segment->window) == MPI_SUCCESS;
    const rdma_status_t status = rdmai_all(job, node->comm, created);
    rdmai_turn_end(turn);
    TRY(status);
    TRY_MPI(job, MPI_Info_free, &info);
    if (!*created)
        return RDMA_SUCCESS;
    TRY_MPI(job, MPI_Win_set_errhandler, segment->window, MPI_ERRORS_RETURN);
    return find_parts(segment, node);
}

rdma_status_t rdmai_segment_open(struct segment *segment, struct node *node, size_t size)
{
    size = round_up(size, page_size()) + page_size();
    int64_t total = (int64_t)(size + WINDOW_OVERHEAD);
    TRY(rdmai_allreduce(node->job, node->comm, &total, 1, MPI_SUM));

    /* Asked for more than /dev/shm has free, Open MPI fails on one process and hangs the rest. */
    segment->parts = calloc((size_t)node->size, sizeof *segment->parts);
    bool open = segment->parts && (size_t)total + (size_t)total / 16 <= rdmai_shm_free();
    TRY(rdmai_all(node->job, node->comm, &open));
    if (open)
        TRY(create_window(segment, node, size, &open));
    if (!open) {
        free(segment->parts);
        segment->parts = NULL;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_segment_close(struct segment *segment, struct node *node)
{
    if (!segment->parts)
        return RDMA_SUCCESS;
    free(segment->parts);
    segment->parts = NULL;
    return CALL_MPI(node->job, MPI_Win_free, &segment->window);
}

/* When the kernel does the writing, a missing page is an error code instead of a signal. Unlike
 * MADV_POPULATE_WRITE, this works on every kernel, and it clears old bytes in the same pass. */
bool rdmai_populate(char *bytes, size_t size)
{
    const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    if (zeros < 0)
        return false;
    while (size > 0) {
        const ssize_t count = read(zeros, bytes, min_size(size, GIB));
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            break;
        bytes += count;
        size -= (size_t)count;
    }
    close(zeros);
    return size == 0;
}

void rdmai_depopulate(char *bytes, size_t size)
{
    char *first = align_up(bytes, page_size());
    if (first + page_size() <= bytes + size)
        madvise(first, (size_t)(bytes + size - first) & ~(page_size() - 1), MADV_REMOVE);
}
