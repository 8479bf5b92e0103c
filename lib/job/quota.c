#include "job/quota.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

/* MPI maps its own queues sparsely and dies if their pages cannot be had later. */
#define MPI_SHARE_PER_PROCESS (16 * MIB)

/* MPI also dies if its pools cannot grow. So shared segments, which are optional, leave it the
 * first amount of address space, and private blocks leave it the second. */
#define MPI_ADDRESS_SPACE (32 * MIB)
#define MPI_ADDRESS_SPACE_MIN (2 * MIB)

/* All zeros if /dev/shm is missing or read-only. */
static struct statvfs measure_shm(void)
{
    struct statvfs shm;
    return statvfs("/dev/shm", &shm) || shm.f_flag & ST_RDONLY ? (struct statvfs){0} : shm;
}

size_t rdmai_dev_shm_free(void)
{
    const struct statvfs shm = measure_shm();
    return shm.f_bavail * shm.f_frsize;
}

size_t rdmai_dev_shm_spare(const struct node *node)
{
    const struct statvfs shm = measure_shm();
    return excess(
        shm.f_bavail * shm.f_frsize,
        min_size(shm.f_blocks * shm.f_frsize / 2, (size_t)node->size * MPI_SHARE_PER_PROCESS));
}

size_t rdmai_limit_on(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX
                                                                          : limit.rlim_cur;
}

/* SIZE_MAX if there is no limit, and 0 if what is in use cannot be read. */
static size_t address_space_free(void)
{
    const size_t limit = rdmai_limit_on(RLIMIT_AS);
    if (limit == SIZE_MAX)
        return SIZE_MAX;
    char pages[32] = "";
    const int statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (statm < 0)
        return 0;
    const ssize_t length = read(statm, pages, sizeof pages - 1);
    close(statm);
    return length > 0 ? excess(limit, strtoull(pages, NULL, 10) * page_size()) : 0;
}

bool rdmai_mpi_can_allocate(void)
{
    if (address_space_free() >= MPI_ADDRESS_SPACE_MIN)
        return true;
    void *volatile probe = malloc(MPI_ADDRESS_SPACE_MIN); /* the heap may have room inside */
    const bool can = probe != NULL;
    free(probe);
    return can;
}

/* Mapping the peers' memory only saves time, so all segments together get a quarter of the address
 * space that would be free without them. A file past RLIMIT_FSIZE would raise SIGXFSZ. */
size_t rdmai_segment_quota(size_t mapped)
{
    const size_t quarter = excess(address_space_free(), MPI_ADDRESS_SPACE) / 4 + mapped / 4;
    return min_size(excess(quarter, mapped), rdmai_limit_on(RLIMIT_FSIZE));
}
