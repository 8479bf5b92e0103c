#include "table.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LABEL_WIDTH 22
#define VALUES_MAX 64 /* printed for one row */
#define RANGES_MAX 8  /* of pids, printed for one value */

struct cell {
    char text[TEXT_MAX];
};

void *reallocate(void *memory, size_t size)
{
    void *larger = realloc(memory, size);
    if (!larger) {
        fputs("rdma-info: out of memory\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        _Exit(EXIT_FAILURE); /* MPICH 5's MPI_Abort can return */
    }
    return larger;
}

/* Prints which pids have the text of pid `first`, as in "[pids 1, 4-6]", unless all have. Empties
 * their cells, so that the text is not printed again. */
static void take_pids(struct cell *cells, int nprocs, int first)
{
    const struct cell model = cells[first];
    int count = 0;
    for (int pid = first; pid < nprocs; pid++)
        count += strcmp(cells[pid].text, model.text) == 0;
    const bool prints = count < nprocs;
    if (prints)
        printf("  [pid%s", count == 1 ? "" : "s");

    for (int pid = first, ranges = 0; pid < nprocs; pid++) {
        const int start = pid;
        while (pid < nprocs && strcmp(cells[pid].text, model.text) == 0)
            cells[pid++].text[0] = '\0';
        if (!prints || pid == start || ranges == RANGES_MAX)
            continue;
        printf("%s %d", ranges++ ? "," : "", start);
        if (pid - start > 1)
            printf("-%d", pid - 1);
        count -= pid - start;
    }
    if (prints && count > 0)
        printf(" and %d more", count);
    puts(prints ? "]" : "");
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
        printf("  %-*s %s", LABEL_WIDTH, printed++ ? "" : label, cells[pid].text);
        take_pids(cells, nprocs, pid);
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
    struct cell *cells = pid == 0 ? reallocate(NULL, (size_t)nprocs * sizeof *cells) : NULL;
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
