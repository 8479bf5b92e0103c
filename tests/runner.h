/* The outside of a job: launches it, judges it, and prints one line of TAP. */
#ifndef TESTS_RUNNER_H
#define TESTS_RUNNER_H

#include <stdbool.h>

enum { NEEDS_MEMORY = 1, NEEDS_OPEN_MPI_4 = 2, QUICK = 4 };

#define ANY_FAILURE (-1)

struct launch {
    const char *groups;    /* separated by spaces */
    const char *processes; /* as tools/mpi-run takes them */
    const char *settings;  /* NAME=VALUE, separated by spaces */
    unsigned flags;        /* with TEST_QUICK set, only QUICK jobs run */
    int status;
    const char *says;  /* in the output; by default, that tests ran */
    const char *never; /* not in the output */
};

/* While this is set, jobs are skipped, and it says why. */
extern const char *skip_reason;

void launch(struct launch job);
void plain(const char *groups, const char *processes, const char *settings, unsigned flags);
void on_each_transport(const char *groups, const char *processes, const char *more, unsigned flags);
bool mpi_is(const char *version);

/* Each test program defines these. The list ends with NULL. */
extern const struct group *const all_groups[];
void launch_all(void);

#endif
