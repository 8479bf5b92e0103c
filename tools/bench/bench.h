/* What a benchmark program is made of. A table has a row for each kind of work, and a column for
 * each variant, which is one way of doing that work. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <rdma.h>
#include <stdbool.h>
#include <stdint.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define INLINE __attribute__((always_inline)) static inline

enum { LINE_BYTES = 64, PAGE_BYTES = 4096, KIB = 1 << 10, MIB = 1 << 20, COLUMNS_MAX = 10 };

/* One run of one table. */
struct bench {
    const struct program *program;
    const struct table *table;
    MPI_Comm comm; /* the processes that are timed: all, unless the table chooses some */
    rdma_t *ctx;
    int pid;
    int nprocs;
    int peer; /* the next process in a ring, and so the other one of two */
    bool one_node;
    bool csv;
    bool no_baselines;
    double row_seconds; /* what each selected row may take */
};

struct table {
    const char *name;
    const char *summary; /* for --help */
    const char *caption;
    int nprocs;
    bool or_more;     /* `nprocs` is only the fewest */
    int thread_level; /* optional, as threads slow some MPIs */
    double seconds;

    const char *const *columns; /* first the times, then the ratios */
    int ncolumns;
    int ratios;
    int baselines;    /* how many of the last variants do not use librdma */
    const char *unit; /* of the times; NULL means microseconds */
    bool has_means;   /* the table ends with each ratio's geometric mean and worst case */

    const void *rows; /* structs whose first member is the row's name */
    size_t row_size;
    int nrows;

    /* Fills in a figure for each column, or NAN where there is none. Collective. */
    void (*measure)(const struct bench *bench, const void *row, double *figures);

    /* These are optional. `prepare` runs before MPI starts, and `start` before the first row.
     * `finish` runs once the context is closed, and may finalise MPI. */
    void (*prepare)(void);
    void (*start)(const struct bench *bench);
    void (*finish)(void);
};

#define COLUMNS(array) .columns = (array), .ncolumns = COUNT(array)
#define ROWS(array) .rows = (array), .row_size = sizeof((array)[0]), .nrows = COUNT(array)

static inline const void *row_at(const struct table *table, int index)
{
    return (const char *)table->rows + (size_t)index * table->row_size;
}

static inline const char *row_name(const struct table *table, int index)
{
    return *(const char *const *)row_at(table, index);
}

struct program {
    const char *name;
    const struct table *const *tables; /* ends with NULL; the first is the default */

    /* These are optional, and let two jobs take turns. `join` runs once MPI has started.
     * `next_round` runs before each round of timing, and may overrule whether there is one. */
    void (*join)(void);
    bool (*next_round)(bool wanted);
};

extern const struct table supersteps_table, halos_table, bsp_table, devices_table, irregular_table,
    collectives_table, exact_table, threads_table, memory_table, transposes_table, reverse_table,
    lists_table, meshes_table, creation_table, peaks_table, one_device_table, busy_stream_table;

/* Reads the command line, starts MPI, runs one table and returns the exit status. */
int bench_main(const struct program *program, int argc, char **argv);

/* Ends the whole job with status 1. */
_Noreturn void die(const char *subject, const char *problem);

/* Returns zeroed memory for free(), or dies. It starts on a page boundary, so that no variant is
 * luckier than another in how its buffers fall on cache lines. */
void *allocate(size_t size);

/* Returns memory from rdma_alloc. Collective. */
void *allocate_globally(const struct bench *bench, size_t size);

/* The word that a step sends. It differs by step, sender and place, so that a stale, reflected or
 * misplaced word is found to be wrong. */
static inline uint64_t stamp(uint64_t serial, int sender, size_t place)
{
    return (2 * serial + (uint64_t)sender) * UINT64_C(0x9e3779b97f4a7c15) + place;
}

/* A step's stamp as a whole number below 2^48, so that small sums of such numbers are exact. */
static inline double whole_stamp(uint64_t serial)
{
    return (double)(stamp(serial, 0, 0) >> 16);
}

/* A number that looks random, and differs for each seed. */
static inline uint64_t scramble(uint64_t seed)
{
    for (int round = 0; round < 3; round++) {
        seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
        seed ^= seed >> 32;
    }
    return seed;
}

static inline void wait_for_all(int count, MPI_Request *requests)
{
    /* Without the volatile, GCC takes MPICH's constant for an array that is too short. */
    MPI_Status *volatile ignore = MPI_STATUSES_IGNORE;
    MPI_Waitall(count, requests, ignore);
}

static inline size_t lesser(size_t a, size_t b)
{
    return a < b ? a : b;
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
