#include "beacon.h"

#include "harness.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#define PATIENCE_SECONDS 20

static atomic_int *signals;
static int *seen;

/* Pretend hosts share /tmp, but not /dev/shm. */
void beacon_open(void)
{
    char path[] = P_tmpdir "/rdma-beacon-XXXXXX";
    const size_t size = (size_t)nprocs * sizeof *signals;
    int file = me == 0 ? mkstemp(path) : -1;
    EXPECT(me != 0 || (file >= 0 && ftruncate(file, (off_t)size) == 0), "cannot make %s", path);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    file = me == 0 ? file : open(path, O_RDWR);
    signals = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    seen = calloc((size_t)nprocs, sizeof *seen);
    EXPECT(signals != MAP_FAILED && seen, "cannot map %s", path);
    close(file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 0)
        unlink(path);
}

void beacon_close(void)
{
    munmap((void *)signals, (size_t)nprocs * sizeof *signals);
    free(seen);
}

void beacon_signal(void)
{
    signals[me]++;
}

bool beacon_await(int pid)
{
    return beacon_await_within(pid, PATIENCE_SECONDS);
}

bool beacon_await_within(int pid, double seconds)
{
    const double deadline = real_seconds() + seconds;
    while (signals[pid] <= seen[pid] && real_seconds() < deadline)
        pause_ms(0.2);
    return signals[pid] > seen[pid]++;
}
