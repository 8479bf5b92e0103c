#include "report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { ROW_WIDTH = 18, NUMBER_WIDTH = 7 };

static char mpi[MPI_MAX_LIBRARY_VERSION_STRING]; /* the first line of its version */

static const char *transport(const struct bench *bench)
{
    return rdma_transport_name(bench->ctx, bench->nprocs - 1);
}

static int width_of(const char *column)
{
    return strlen(column) > NUMBER_WIDTH ? (int)strlen(column) : NUMBER_WIDTH;
}

/* Each line says where it came from, so that the lines of several runs can share a file. */
static void print_csv(const struct bench *bench, const char *row, int column, double figure)
{
    const struct table *table = bench->table;
    const char *unit = table->unit ? table->unit : "us";
    printf("%s,%s,%s,", table->name, row, table->columns[column]);
    if (!isnan(figure))
        printf("%.6g", figure);
    printf(",%s,%d,%s,%s,\"%s\"\n", column < table->ncolumns - table->ratios ? unit : "ratio",
           bench->nprocs, transport(bench), rdma_version(), mpi);
}

/* Prints three significant digits or more, and no exponent. */
static void print_number(int width, double value)
{
    const double size = fabs(value);
    int decimals = (size < 100) + (size < 10) + (size < 1) + (size < 0.1) + (size < 0.01);
    if (isnan(value))
        printf("  %*s", width, "-");
    else
        printf("  %*.*f", width, decimals, value);
}

void report_fact(const struct bench *bench, const char *name, const char *value)
{
    if (bench->pid == 0 && !bench->csv)
        printf("%s:%*s%s\n", name, 10 - (int)strlen(name), "", value);
}

void report_job(const struct bench *bench)
{
    int length = 0;
    MPI_Get_library_version(mpi, &length);
    mpi[strcspn(mpi, "\n")] = '\0';
    for (char *at = mpi; (at = strpbrk(at, "\t\""));)
        *at = ' ';

    char processes[40];
    (void)snprintf(processes, sizeof processes, "%d on %s", bench->nprocs,
                   bench->one_node ? "one node" : "several hosts");
    report_fact(bench, "MPI", mpi);
    report_fact(bench, "librdma", rdma_version());
    report_fact(bench, "transport", transport(bench));
    report_fact(bench, "processes", processes);
}

void report_columns(const struct bench *bench)
{
    const struct table *table = bench->table;
    if (bench->pid != 0)
        return;
    if (bench->csv) {
        puts("table,row,column,value,unit,processes,transport,librdma,mpi");
        return;
    }
    printf("\n%s\n\n%*s", table->caption, ROW_WIDTH, "");
    for (int c = 0; c < table->ncolumns; c++)
        printf("  %*s", width_of(table->columns[c]), table->columns[c]);
    putchar('\n');
}

void report_row(const struct bench *bench, const char *row, const double *figures, int first)
{
    const struct table *table = bench->table;
    if (bench->pid != 0)
        return;
    if (bench->csv) {
        for (int c = first; c < table->ncolumns; c++)
            print_csv(bench, row, c, figures[c]);
    } else {
        printf("%-*s", ROW_WIDTH, row);
        for (int c = 0; c < first; c++)
            printf("  %*s", width_of(table->columns[c]), "");
        for (int c = first; c < table->ncolumns; c++)
            print_number(width_of(table->columns[c]), figures[c]);
        putchar('\n');
    }
    if (fflush(stdout) != 0)
        die("standard output", "cannot write");
}
