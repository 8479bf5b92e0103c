/* What every table is given, and what it gives. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "options.h"

#include <rdma.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { LINE_BYTES = 64, PAGE_BYTES = 4096 };

struct bench {
    const struct options *options;
    MPI_Comm comm; /* the processes that are timed: all, unless a table chooses some */
    rdma_t *ctx;
    int pid;
    int nprocs;
    int peer; /* the other one of two processes */
    bool one_node;
    char mpi[MPI_MAX_LIBRARY_VERSION_STRING]; /* the first line of its version */
    double row_seconds;                       /* what each selected row may take */
};

/* A new table defines one of these in a file of its own, and is listed in main.c. */
struct table {
    const char *name;
    const char *summary;
    int nprocs;   /* 0 for any number */
    bool or_more; /* `nprocs` is only the fewest */
    double seconds;
    const char *(*row_name)(int row); /* NULL past the last */
    void (*run)(const struct bench *bench);

    /* Optional. Runs before MPI starts, and gives NULL or why the table cannot be had. */
    const char *(*prepare)(void);
    /* Optional. Runs once the context is closed, and may finalise MPI. */
    void (*finish)(void);
};

extern const struct table supersteps_table, halos_table, crowd_table, growth_table, shmem_table,
    rma_table, peers_table, strided_table, parameters_table, overlap_table, programs_table,
    devices_table;

/* Collective. */
void bench_open(struct bench *bench, const struct options *options);
void bench_close(struct bench *bench);

/* Ends the whole job with status 1. */
_Noreturn void die(const char *subject, const char *problem);

/* Zeroed memory of the malloc family, on a page boundary so that no variant is luckier than another
 * in how its buffers fall on cache lines. Dies if there is none. */
void *allocate(size_t size);

/* From rdma_alloc. Collective. */
void *allocate_globally(const struct bench *bench, size_t size);

static inline void wait_for_all(int count, MPI_Request *requests)
{
    /* Through a volatile, or GCC takes MPICH's sentinel for an array with no room in it. */
    MPI_Status *volatile ignore = MPI_STATUSES_IGNORE;
    MPI_Waitall(count, requests, ignore);
}

static inline size_t whole_pages(size_t size)
{
    return size ? (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES : PAGE_BYTES;
}

static inline void check(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        die("librdma", rdma_strerror(status));
}

#endif
