/* Prints figures as text or CSV. Every process may call these; only pid 0 prints. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "bench.h"

/* Rows with the same columns: first times, then ratios. */
struct section {
    const char *caption; /* for text only */
    const char *unit;    /* of the times */
    const char *const *columns;
    int times;
    int ratios;
};

void report_header(const struct bench *bench);
void report_section(const struct bench *bench, const struct section *section);

/* NAN stands for a figure that could not be measured. */
void report_row(const struct bench *bench, const struct section *section, const char *row,
                const double *times, const double *ratios);

/* Prints a section's head, and has `measure` report each row that is selected. */
void report_rows(const struct bench *bench, const struct section *section,
                 const char *(*row_name)(int row),
                 void (*measure)(const struct bench *bench, int row));

/* For text only. */
void report_note(const struct bench *bench, const char *subject, const char *text);

#endif
