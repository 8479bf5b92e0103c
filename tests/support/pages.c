#include "pages.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

size_t mapped_bytes(const void *around)
{
    size_t total = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps, "no list of mappings");
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest = line;
        const uintptr_t start = strtoull(rest, &rest, 16);
        const uintptr_t end = strtoull(rest + 1, &rest, 16);
        if (!strstr(rest, "/librdma-") || rest[4] != 's')
            continue;
        EXPECT(strstr(rest, " (deleted)"), "a segment still has a name: %s", line);
        total += !around || (uintptr_t)around - start < end - start ? end - start : 0;
    }
    fclose(maps);
    return total;
}

size_t resident_pages(char *bytes, size_t size)
{
    static unsigned char pages[16 * KIB];
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t count = 0;
    ck_assert_uint_le(size / page, sizeof pages);
    ck_assert_int_eq(mincore(align_up(bytes, page), size - page, pages), 0);
    for (size_t i = 0; i < size / page - 1; i++)
        count += pages[i] & 1;
    return count;
}

bool skips_for_small_shm(void)
{
    struct statvfs shm;
    ck_assert_int_eq(statvfs("/dev/shm", &shm), 0);
    const bool small = shm.f_blocks * shm.f_frsize < GIB;
    if (small)
        puts("SKIP: needs 1 GiB of /dev/shm");
    return small;
}

bool is_zero(const char *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

const char *pretended_mpi;

int MPI_Get_library_version(char *version, int *resultlen)
{
    if (!pretended_mpi)
        return PMPI_Get_library_version(version, resultlen);
    *resultlen = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "%s", pretended_mpi);
    return MPI_SUCCESS;
}
