/* rdma-info: what a bug report needs to know about a job, and a self-test. */
#include "facts.h"
#include "job/job.h"
#include "selftest.h"
#include "table.h"

#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "usage: mpiexec -n PROCESSES rdma-info\n\n"
    "Prints the build, the MPI, the settings, the nodes, the path to each kind of peer and the\n"
    "devices, and then runs a self-test. Start it as you start your own job. The exit status is\n"
    "0 if the self-test passed.\n";

/* Leaves an invalid value for rdma_init to refuse, as it would in the job. */
static void replace_setting(enum setting setting, const char *replacement)
{
    const char *name = rdmai_setting_rules[setting].name;
    const char *text = getenv(name);
    double value = 0;
    if (text && rdmai_setting_parse(setting, text, &value))
        setenv(name, replacement, 1);
}

/* An error must neither go unsaid nor cut the report short, and the job's traces must survive. */
static void adapt_settings(void)
{
    setenv("RDMA_TIMEOUT", "60", 0);
    replace_setting(SETTING_ON_ERROR, "print");
    replace_setting(SETTING_TRACE, "");
}

/* What needs no context comes first, so that it is there even if rdma_init fails or hangs. */
static bool report(void)
{
    print_build();
    print_mpi();
    print_settings();
    adapt_settings();

    rdma_t *ctx = NULL;
    const rdma_status_t status = rdma_init(MPI_COMM_WORLD, &ctx);
    if (is_final(status))
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    if (status) {
        print_heading("rdma_init FAILED");
        print_row("cause", "%s", strchr(rdma_last_error(NULL), ' ') + 1);
        return false;
    }
    print_nodes(ctx);
    print_paths(ctx);
    const bool passed = run_selftest(ctx, print_devices());
    print_heading(passed ? "The self-test passed." : "The self-test FAILED.");
    return rdma_finalize(ctx) == RDMA_SUCCESS && passed;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return printf("rdma-info %s\n", rdma_version()) < 0;
    if (argc == 2 && strcmp(argv[1], "--help") == 0)
        return fputs(usage, stdout) < 0;
    if (argc > 1) {
        fprintf(stderr, "rdma-info: takes only --help or --version\n%s", usage);
        return 2;
    }
    MPI_Init(NULL, NULL);
    const bool passed = report();
    MPI_Finalize();
    return passed && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
