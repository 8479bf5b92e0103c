#include "table.h"

#include "util/pids.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define LABEL_WIDTH 22
#define VALUES_MAX 64 /* printed for one row */

struct cell {
    char text[320];
};

struct column {
    const struct cell *cells;
    int model;
};

static bool is_like_model(void *data, int pid)
{
    const struct column *column = data;
    return strcmp(column->cells[pid].text, column->cells[column->model].text) == 0;
}

static void print_cells(const char *label, struct cell *cells, int nprocs)
{
    int printed = 0;
    for (int pid = 0; pid < nprocs; pid++) {
        if (!cells[pid].text[0])
            continue;
        if (printed == VALUES_MAX) {
            printf("  %-*s and more\n", LABEL_WIDTH, "");
            break;
        }
        struct column column = {cells, pid};
        const struct pid_list pids = rdmai_list_pids(nprocs, is_like_model, &column);
        printf("  %-*s %s", LABEL_WIDTH, printed++ ? "" : label, cells[pid].text);
        if (pids.count < nprocs)
            printf("  [%s]", pids.text);
        putchar('\n');
        for (int other = pid + 1; other < nprocs; other++) {
            if (is_like_model(&column, other))
                cells[other].text[0] = '\0';
        }
    }
    fflush(stdout);
}

void print_row(const char *label, const char *format, ...)
{
    struct cell own = {""};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(own.text, sizeof own.text, format, arguments);
    va_end(arguments);
    for (char *at = own.text; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = ' ';
    }

    int pid = 0;
    int nprocs = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &pid);
    MPI_Comm_size(MPI_COMM_WORLD, &nprocs);
    struct cell *cells = pid == 0 ? calloc((size_t)nprocs, sizeof *cells) : NULL;
    if (pid == 0 && !cells) {
        fputs("rdma-info: out of memory\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    MPI_Gather(&own, sizeof own, MPI_CHAR, cells, sizeof own, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (cells)
        print_cells(label, cells, nprocs);
    free(cells);
}

void print_heading(const char *heading)
{
    int pid = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &pid);
    if (pid == 0)
        printf("%s\n", heading);
    fflush(stdout);
}
