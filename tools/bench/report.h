/* Prints a table as text or CSV. Every process may call these functions; only pid 0 prints. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "bench.h"

void report_job(const struct bench *bench);

/* Adds a line to the description of the job. CSV leaves it out. */
void report_fact(const struct bench *bench, const char *name, const char *value);

void report_columns(const struct bench *bench);

/* Prints the figures from column `first` on. NAN stands for one that was not measured. */
void report_row(const struct bench *bench, const char *row, const double *figures, int first);

#endif
