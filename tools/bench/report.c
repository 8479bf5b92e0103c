#include "report.h"

#include <math.h>
#include <stdio.h>

enum { ROW_WIDTH = 18, TIME_WIDTH = 10, RATIO_WIDTH = 14 };

static const char *transport(const struct bench *bench)
{
    return rdma_transport_name(bench->ctx, bench->nprocs - 1);
}

static void print_quoted(const char *text)
{
    putchar('"');
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    putchar('"');
}

/* Each line says where it came from, so that the lines of several runs can share a file. */
static void print_csv(const struct bench *bench, const char *row, const char *column,
                      const char *unit, double figure)
{
    printf("%s,%s,%s,", bench->options->table, row, column);
    if (!isnan(figure))
        printf("%.6g", figure);
    printf(",%s,%d,%s,%s,", unit, bench->nprocs, transport(bench), rdma_version());
    print_quoted(bench->mpi);
    putchar('\n');
}

/* Three significant digits or more, and no exponent. */
static void print_number(int width, double value)
{
    const double size = fabs(value);
    int decimals = (size < 100) + (size < 10) + (size < 1) + (size < 0.1) + (size < 0.01);
    if (isnan(value))
        printf(" %*s", width, "-");
    else
        printf(" %*.*f", width, decimals, value);
}

void report_header(const struct bench *bench)
{
    if (bench->pid != 0)
        return;
    if (bench->options->csv)
        puts("table,row,column,value,unit,processes,transport,librdma,mpi");
    else
        printf("MPI:       %s\nlibrdma:   %s\ntransport: %s\nprocesses: %d on %s\n", bench->mpi,
               rdma_version(), transport(bench), bench->nprocs,
               bench->one_node ? "one node" : "several hosts");
}

void report_section(const struct bench *bench, const struct section *section)
{
    if (bench->pid != 0 || bench->options->csv)
        return;
    printf("\n%s\n\n%-*s", section->caption, ROW_WIDTH, "");
    for (int i = 0; i < section->times; i++)
        printf(" %*s", TIME_WIDTH, section->columns[i]);
    for (int i = 0; i < section->ratios; i++)
        printf(" %*s", RATIO_WIDTH, section->columns[section->times + i]);
    putchar('\n');
}

void report_row(const struct bench *bench, const struct section *section, const char *row,
                const double *times, const double *ratios)
{
    if (bench->pid != 0)
        return;
    if (bench->options->csv) {
        for (int i = 0; i < section->times; i++)
            print_csv(bench, row, section->columns[i], section->unit, times[i]);
        for (int i = 0; i < section->ratios; i++)
            print_csv(bench, row, section->columns[section->times + i], "ratio", ratios[i]);
    } else {
        printf("%-*s", ROW_WIDTH, row);
        for (int i = 0; i < section->times; i++)
            print_number(TIME_WIDTH, times[i]);
        for (int i = 0; i < section->ratios; i++)
            print_number(RATIO_WIDTH, ratios[i]);
        putchar('\n');
    }
    if (fflush(stdout) != 0)
        die("standard output", "cannot write");
}

void report_rows(const struct bench *bench, const struct section *section,
                 const char *(*row_name)(int row),
                 void (*measure)(const struct bench *bench, int row))
{
    report_section(bench, section);
    for (int row = 0; row_name(row); row++)
        if (options_select(bench->options, row_name(row)))
            measure(bench, row);
}

void report_note(const struct bench *bench, const char *subject, const char *text)
{
    if (bench->pid == 0 && !bench->options->csv)
        printf("\n%s: %s.\n", subject, text);
}
