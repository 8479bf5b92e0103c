/* rdma-bench: times librdma beside the MPI that it runs on. */
#include "bench.h"
#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static const struct table *const tables[] = {&supersteps_table, &shmem_table,   &rma_table,
                                             &peers_table,      &strided_table, &parameters_table,
                                             &halos_table,      &overlap_table, &programs_table,
                                             &crowd_table,      &growth_table,  &devices_table};

static void print_help(void)
{
    puts("Usage: mpiexec -n PROCESSES rdma-bench [OPTIONS] [TABLE]\n"
         "Times librdma beside MPI. The variants take turns, and each figure is a median.\n"
         "\nTables (the first is the default):");
    for (int i = 0; i < COUNT(tables); i++)
        printf("  %-13s %s; %g s\n", tables[i]->name, tables[i]->summary, tables[i]->seconds);
    puts("\nOptions:\n"
         "  --only TEXT   run only the rows whose name contains TEXT\n"
         "  --seconds S   measure for about S seconds in all\n"
         "  --csv         print CSV, one figure a line\n"
         "  --help        print this text\n"
         "\nThe exit status is 1 for wrong data or a failed call, and 2 for bad usage.");
}

__attribute__((format(printf, 1, 2))) static int refuse(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    int pid = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &pid);
    if (pid == 0)
        (void)fprintf(stderr, "rdma-bench: %s (see --help)\n", message);
    return EXIT_USAGE;
}

static const struct table *find_table(const char *name)
{
    for (int i = 0; i < COUNT(tables); i++)
        if (strcmp(tables[i]->name, name) == 0)
            return tables[i];
    return NULL;
}

static int count_selected(const struct table *table, const struct options *options)
{
    int count = 0;
    for (int row = 0; table->row_name(row); row++)
        count += options_select(options, table->row_name(row));
    return count;
}

static int run(const struct options *options, const struct table *table, const char *obstacle)
{
    if (options->complaint[0])
        return refuse("%s", options->complaint);
    if (!table)
        return refuse("'%s' is not a table", options->table);
    if (obstacle)
        return refuse("%s", obstacle);
    int rows = count_selected(table, options);
    if (rows == 0)
        return refuse("no row of %s contains '%s'", table->name, options->only);
    int nprocs = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &nprocs);
    if (nprocs < table->nprocs || (table->nprocs && !table->or_more && nprocs > table->nprocs))
        return refuse("%s needs %d processes%s, not %d: start it with mpiexec -n %d", table->name,
                      table->nprocs, table->or_more ? " or more" : "", nprocs, table->nprocs);

    struct bench bench;
    bench_open(&bench, options);
    bench.row_seconds = (options->seconds > 0 ? options->seconds : table->seconds) / rows;
    report_header(&bench);
    table->run(&bench);
    bench_close(&bench);
    if (table->finish)
        table->finish();
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct options options;
    options_parse(&options, argc, argv);
    if (options.help) {
        print_help();
        return EXIT_SUCCESS;
    }
    const struct table *table = find_table(options.table);
    const char *obstacle = table && table->prepare ? table->prepare() : NULL;
    MPI_Init(NULL, NULL);
    int status = run(&options, table, obstacle);
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized)
        MPI_Finalize();
    return status;
}
