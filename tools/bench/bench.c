/* Reads the command line, and runs the table that it names. */
#include "bench.h"

#include "report.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

/* These lie past every character, so that optopt tells a short option from a long one. */
enum { OPTION_CSV = 256, OPTION_HELP, OPTION_NO_BASELINES, OPTION_ONLY, OPTION_SECONDS };

struct options {
    const char *only;
    double seconds; /* 0 leaves it to the table */
    bool help;
    char complaint[256]; /* empty if the command line is good */
};

static const char *program_name;

void die(const char *subject, const char *problem)
{
    (void)fprintf(stderr, "%s: %s: %s\n", program_name, subject, problem);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _exit(EXIT_FAILURE); /* MPICH 5's MPI_Abort can return */
}

void *allocate(size_t size)
{
    void *memory = aligned_alloc(PAGE_BYTES, whole_pages(size));
    if (!memory)
        die("aligned_alloc", "out of memory");
    return memset(memory, 0, whole_pages(size));
}

void *allocate_globally(const struct bench *bench, size_t size)
{
    void *memory = NULL;
    check(rdma_alloc(bench->ctx, size, RDMA_HOST, &memory, NULL));
    return memory;
}

static void print_help(const struct program *program)
{
    printf("Usage: mpiexec -n PROCESSES %s [OPTIONS] [TABLE]\n"
           "Times librdma beside other ways to do the same work. The variants take turns, and\n"
           "each figure is a median.\n"
           "\nTables (the first is the default):\n",
           program->name);
    for (const struct table *const *table = program->tables; *table; table++)
        printf("  %-12s %s; %d%s processes, %g s\n", (*table)->name, (*table)->summary,
               (*table)->nprocs, (*table)->or_more ? " or more" : "", (*table)->seconds);
    puts("\nOptions:\n"
         "  --only TEXT      run only the rows whose name contains TEXT\n"
         "  --seconds S      measure for about S seconds in all\n"
         "  --no-baselines   time only the variants that use librdma\n"
         "  --csv            print CSV, one figure a line\n"
         "  --help           print this text\n"
         "\nThe exit status is 1 for wrong data or a failed call, and 2 for bad usage.");
}

/* Keeps the first complaint until MPI has started, so that only one process prints it. */
__attribute__((format(printf, 2, 3))) static void complain(struct options *options,
                                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!options->complaint[0])
        (void)vsnprintf(options->complaint, sizeof options->complaint, format, arguments);
    va_end(arguments);
}

static void parse_seconds(struct options *options, const char *text)
{
    char *end = NULL;
    options->seconds = strtod(text, &end);
    if (*end || !(options->seconds > 0 && options->seconds <= 86400))
        complain(options, "'%.80s' is no value for --seconds: give more than 0 and at most 86400",
                 text);
}

static void parse_options(struct bench *bench, struct options *options, int argc, char **argv)
{
    static const struct option known[] = {{"csv", no_argument, NULL, OPTION_CSV},
                                          {"help", no_argument, NULL, OPTION_HELP},
                                          {"no-baselines", no_argument, NULL, OPTION_NO_BASELINES},
                                          {"only", required_argument, NULL, OPTION_ONLY},
                                          {"seconds", required_argument, NULL, OPTION_SECONDS},
                                          {NULL, 0, NULL, 0}};
    for (int option; (option = getopt_long(argc, argv, ":", known, NULL)) != -1;) {
        const char *word = argv[optind - 1];
        if (option == OPTION_CSV)
            bench->csv = true;
        else if (option == OPTION_HELP)
            options->help = true;
        else if (option == OPTION_NO_BASELINES)
            bench->no_baselines = true;
        else if (option == OPTION_ONLY)
            options->only = optarg;
        else if (option == OPTION_SECONDS)
            parse_seconds(options, optarg);
        else if (option == ':')
            complain(options, "'%.80s' needs a value", word);
        else if (optopt >= OPTION_CSV)
            complain(options, "'%.80s' has a value, but the option takes none", word);
        else
            complain(options, "'%.80s' is not an option",
                     optopt ? (char[]){'-', (char)optopt, '\0'} : word);
    }
}

/* `words` are those that are not options. */
static const struct table *choose_table(const struct program *program, struct options *options,
                                        char *const *words)
{
    if (words[0] && words[1])
        complain(options, "'%.80s' is a second table: name one at a time", words[1]);
    for (const struct table *const *table = program->tables; *table; table++)
        if (!words[0] || strcmp((*table)->name, words[0]) == 0)
            return *table;
    complain(options, "'%.80s' is not a table", words[0]);
    return program->tables[0];
}

static int count_selected(const struct table *table, const char *only)
{
    int count = 0;
    for (int i = 0; i < table->nrows; i++)
        count += strstr(row_name(table, i), only) != NULL;
    return count;
}

static void check_request(const struct bench *bench, struct options *options)
{
    const struct table *table = bench->table;
    if (count_selected(table, options->only) == 0)
        complain(options, "no row of %s contains '%.80s'", table->name, options->only);
    if (bench->nprocs < table->nprocs || (bench->nprocs > table->nprocs && !table->or_more))
        complain(options, "%s needs %d processes%s, not %d: start it with mpiexec -n %d",
                 table->name, table->nprocs, table->or_more ? " or more" : "", bench->nprocs,
                 table->nprocs);
}

static void run_rows(const struct bench *bench, const char *only)
{
    const struct table *table = bench->table;
    const int first_ratio = table->ncolumns - table->ratios;
    const int count = count_selected(table, only);
    double mean[COLUMNS_MAX];
    double worst[COLUMNS_MAX];
    for (int c = 0; c < COLUMNS_MAX; c++) {
        mean[c] = 1;
        worst[c] = NAN;
    }
    for (int i = 0; i < table->nrows; i++) {
        if (!strstr(row_name(table, i), only))
            continue;
        double figures[COLUMNS_MAX] = {0};
        table->measure(bench, row_at(table, i), figures);
        report_row(bench, row_name(table, i), figures, 0);
        for (int c = first_ratio; table->has_means && c < table->ncolumns; c++) {
            mean[c] *= pow(figures[c], 1.0 / count);
            worst[c] = fmax(worst[c], figures[c]);
        }
    }
    if (table->has_means) {
        report_row(bench, "geometric mean", mean, first_ratio);
        report_row(bench, "worst case", worst, first_ratio);
    }
}

static bool on_one_node(int nprocs)
{
    MPI_Comm node;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    return size == nprocs;
}

static void run_table(struct bench *bench, const struct options *options)
{
    const struct table *table = bench->table;
    bench->peer = (bench->pid + 1) % bench->nprocs;
    bench->one_node = on_one_node(bench->nprocs);
    bench->row_seconds = (options->seconds > 0 ? options->seconds : table->seconds) /
                         count_selected(table, options->only);
    if (bench->program->join)
        bench->program->join();
    check(rdma_init(MPI_COMM_WORLD, &bench->ctx));
    report_job(bench);
    if (table->start)
        table->start(bench);
    report_columns(bench);
    run_rows(bench, options->only);
    check(rdma_finalize(bench->ctx));
    if (table->finish)
        table->finish();
}

int bench_main(const struct program *program, int argc, char **argv)
{
    struct bench bench = {.program = program, .comm = MPI_COMM_WORLD};
    struct options options = {.only = ""};
    program_name = program->name;
    parse_options(&bench, &options, argc, argv);
    if (options.help) {
        print_help(program);
        return EXIT_SUCCESS;
    }
    bench.table = choose_table(program, &options, argv + optind);
    if (bench.table->prepare)
        bench.table->prepare();

    int level = MPI_THREAD_SINGLE;
    const char *progress = getenv("RDMA_PROGRESS");
    if (progress && strcasecmp(progress, "thread") == 0)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    else if (bench.table->thread_level)
        MPI_Init_thread(NULL, NULL, bench.table->thread_level, &level);
    else
        MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &bench.pid);
    MPI_Comm_size(MPI_COMM_WORLD, &bench.nprocs);
    check_request(&bench, &options);
    if (!options.complaint[0])
        run_table(&bench, &options);
    else if (bench.pid == 0)
        (void)fprintf(stderr, "%s: %s (see --help)\n", program->name, options.complaint);

    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized)
        MPI_Finalize();
    return options.complaint[0] ? EXIT_USAGE : EXIT_SUCCESS;
}
