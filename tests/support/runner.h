/* The outside of a job: launches it, judges it, and prints one line of TAP. */
#ifndef TESTS_RUNNER_H
#define TESTS_RUNNER_H

#include <stdbool.h>

enum {
    NEEDS_MEMORY = 1,
    NEEDS_OPEN_MPI_4 = 2,
    QUICK = 4, /* With TEST_QUICK set, only these jobs run. */
    SOAK = 8,  /* These run only with TEST_SOAK set, as in "make soak". */
};

#define ANY_FAILURE (-1)

struct launch {
    const char *groups;    /* separated by spaces */
    const char *processes; /* as tools/mpi-run takes them */
    const char *settings;  /* NAME=VALUE, separated by spaces */
    unsigned flags;
    int status;
    const char *says;  /* in the output; by default, that tests ran */
    const char *never; /* not in the output */
};

/* While this is set, jobs are skipped, and it says why. */
extern const char *skip_reason;

void launch(struct launch job);
void plain(const char *names, const char *processes, const char *settings, unsigned flags);
void on_each_transport(const char *names, const char *processes, const char *more, unsigned flags);
bool mpi_is(const char *version);

/* JOBS() { plain(...); } adds jobs to the program. Any file may have one or more. */
#define JOBS()                                                                                     \
    static void ON_LINE(jobs)(void);                                                               \
    __attribute__((constructor)) static void ON_LINE(add_jobs)(void)                               \
    {                                                                                              \
        add_jobs(ON_LINE(jobs));                                                                   \
    }                                                                                              \
    static void ON_LINE(jobs)(void)

void add_jobs(void (*launch_jobs)(void));

#define ON_LINE(name) JOINED(name, __LINE__)
#define JOINED(name, line) JOINED_TOKENS(name, line)
#define JOINED_TOKENS(name, line) name##_on_line_##line

#endif
