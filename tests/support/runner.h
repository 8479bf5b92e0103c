/* Jobs. A job runs groups of tests on some processes, and gives one line of TAP. */
#ifndef TESTS_RUNNER_H
#define TESTS_RUNNER_H

#include <stdbool.h>

/* The flags of a job. */
enum {
    QUICK = 1,   /* TEST_QUICK=1 runs only these. They must pass under the sanitizers. */
    SOAK = 2,    /* These run only with TEST_SOAK=1, as in "make soak". */
    ONE_MPI = 4, /* A second MPI would show little more, so TEST_SECOND_MPI=1 leaves these out. */
    NEEDS_MEMORY = 8,
    NEEDS_OPEN_MPI_4 = 16,
    SLEEPS = 32, /* It mostly waits for a clock, so it runs beside the next jobs with this flag. */
    /* For a machine that is had only briefly. The job runs beside the next such jobs if there are
     * cores for that, and after a test has failed or hung, it starts again at the next test. */
    PERSISTS = 64,
};

/* How the lines begin by which a job tells of its tests. */
#define TEST_PASSED "passed: "
#define TEST_SKIPPED "skipped: "
#define JOB_SKIPPED "job skipped: "

#define ANY_FAILURE (-1)

struct launch {
    const char *groups;    /* separated by spaces */
    const char *processes; /* as tools/mpi-run takes them: "3", "2x2" or "alone" */
    const char *settings;  /* NAME=VALUE, separated by spaces */
    unsigned flags;
    int status;        /* the exit status that is expected, or ANY_FAILURE */
    const char *says;  /* must be in the output; by default, the line that says that tests ran */
    const char *never; /* must not be in the output */
};

/* JOBS() { plain(...); } adds jobs to the program. Any file may have such blocks. */
#define JOBS()                                                                                     \
    static void ON_LINE(jobs)(void);                                                               \
    __attribute__((constructor)) static void ON_LINE(add_jobs)(void)                               \
    {                                                                                              \
        add_jobs(ON_LINE(jobs));                                                                   \
    }                                                                                              \
    static void ON_LINE(jobs)(void)

void launch(struct launch job);

/* A job that must succeed. */
void plain(const char *groups, const char *processes, const char *settings, unsigned flags);

/* Three such jobs, with RDMA_TRANSPORT set to auto, rma and msg. */
void on_each_transport(const char *groups, const char *processes, const char *settings,
                       unsigned flags);

/* The same, but the two other transports are left to "make soak". */
void on_one_transport(const char *transport, const char *groups, const char *processes,
                      const char *settings, unsigned flags);

/* A group that no job names is an error, unless it is listed here. */
void scripts_launch(const char *groups);

/* While this is set, the block's jobs are skipped, and it says why. */
extern const char *skip_reason;

bool mpi_is(const char *version);

void add_jobs(void (*launch_jobs)(void));

#define ON_LINE(name) JOINED(name, __LINE__)
#define JOINED(name, line) JOINED_TOKENS(name, line)
#define JOINED_TOKENS(name, line) name##_on_line_##line

#endif
