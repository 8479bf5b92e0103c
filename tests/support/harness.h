/* What a test sees. Tests come in groups, and a job runs groups on some number of processes.
 * doc/testing.md says how to add either. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include "runner.h"
#include "util/common.h"

#include <check.h>
#include <stdlib.h>

enum setup {
    SETUP_CONTEXT,  /* each test gets a fresh `ctx` with a recording error handler */
    SETUP_FUNNELED, /* the same, with MPI_THREAD_FUNNELED if it is the first in its job */
    SETUP_MPI,      /* MPI is running */
    SETUP_THREADS,  /* with MPI_THREAD_MULTIPLE */
    SETUP_NOTHING,
};

struct group {
    const char *name;
    enum setup setup;
    const TTest **tests[24]; /* ends with NULL */
    struct group *next;
    bool has_job;
};

/* GROUP("name", SETUP_CONTEXT, &first_test, &second_test); adds a group to the program. */
#define GROUP(name, setup, ...)                                                                    \
    static struct group ON_LINE(group);                                                            \
    __attribute__((constructor)) static void ON_LINE(add_group)(void)                              \
    {                                                                                              \
        add_group(&ON_LINE(group));                                                                \
    }                                                                                              \
    static struct group ON_LINE(group) = {name, setup, {__VA_ARGS__}, NULL, false}

void add_group(struct group *group);

extern rdma_t *ctx;
extern int me, nprocs, left, right;

/* What the handler of `ctx` has been given. */
extern int errors_seen;
extern char error_seen[1024];

/* If a test writes here where it has got to, the message of a failed EXPECT or OK says so. */
extern char test_position[64];

/* Check's own assertions write to a file even when they hold, which is too slow for inner loops. */
#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_test(__FILE__, __LINE__, __VA_ARGS__);                                            \
    } while (0)
#define OK(call) expect_status(__FILE__, __LINE__, call, RDMA_SUCCESS, "")
#define REFUSED(call, status, words) expect_status(__FILE__, __LINE__, call, status, words)
/* The same for a call on a thread queue or another context, which has the message. */
#define REFUSED_BY(handle, call, status, words)                                                    \
    expect_status_of(handle, __FILE__, __LINE__, call, status, words)

/* Leaves the test, and reports it as skipped. All processes must decide alike. */
#define SKIP_UNLESS(condition, reason)                                                             \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            report_skip(reason);                                                                   \
            return;                                                                                \
        }                                                                                          \
    } while (0)

void report_skip(const char *reason);

/* No later test of the job runs, and the job is reported as skipped. */
void skip_job(const char *reason);

_Noreturn void fail_test(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A refusal must also leave a message that contains `words`. */
void expect_status(const char *file, int line, rdma_status_t got, rdma_status_t expected,
                   const char *words);
void expect_status_of(const rdma_t *handle, const char *file, int line, rdma_status_t got,
                      rdma_status_t expected, const char *words);

/* Runs a list of groups, which ends with NULL, in this process. Gives the exit status. */
int run_groups(const struct group *const *groups);

/* Opens `ctx` on the world. */
void open_context(void);
void close_context(void);

void *must_allocate(size_t size);
long resident_bytes(void);
void pause_ms(double milliseconds);
double real_seconds(void); /* whatever TEST_CLOCK_RATE is */
bool transport_is(const char *name);

/* The value of an environment variable, if it is set. */
uint64_t number_from(const char *name, uint64_t otherwise);

/* Gives `usual`, or under "make soak", `soak`. */
uint64_t amount(uint64_t usual, uint64_t soak);

/* From now on, process_vm_readv and process_vm_writev fail with EPERM. */
void deny_attach(void);

/* Writes or checks pseudo-random bytes. They depend on `key` and on their position in the pattern,
 * and the first is at `position`. */
void fill(void *bytes, size_t size, uint64_t key, size_t position);
bool is_filled(const void *bytes, size_t size, uint64_t key, size_t position);

static inline uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93U;
    return x ^ x >> 32;
}

/* A seeded number below `bound`. */
static inline size_t draw(uint64_t *state, size_t bound)
{
    return scramble(*state += 0x632be59bd9b4e019U) % bound;
}

/* Sets `order` to a seeded permutation of the numbers below `count`. */
void shuffle(uint64_t *state, size_t *order, size_t count);

/* Observed by spies.c: the library's own allocations, and all MPI calls. */
extern struct spied {
    long allocations;
    long fail_at; /* the allocation with this number fails; 0 for none */
    long live_bytes;
    size_t put_bytes, got_bytes, sent_bytes, collective_bytes;
    long sends, accesses, collectives, window_fences, windows;
    bool fail_sends;
    void *(*reach)(const void *buffer); /* if set, gives MPI_Isend and MPI_Irecv their buffers */
} spied;

/* Is asked before each MPI call that the tests wrap. If it says no, the call fails. */
extern bool (*may_call_mpi)(const char *function);

#endif
