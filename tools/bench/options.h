/* The command line. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <stdbool.h>

struct options {
    const char *table;
    const char *only;
    double seconds; /* 0 leaves it to the table */
    bool csv;
    bool help;
    char complaint[256]; /* empty if the command line is good */
};

/* Prints nothing, since only one process should, and MPI has not started yet. */
void options_parse(struct options *options, int argc, char **argv);

bool options_select(const struct options *options, const char *row);

#endif
