/* rdma-info: what a bug report needs to know about a job, and a self-test. */
#include "facts.h"
#include "selftest.h"
#include "table.h"

#include <rdma_device.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: mpiexec -n PROCESSES rdma-info\n\n"
    "Prints which librdma is loaded, the MPI, the settings, the nodes, the path to each kind of\n"
    "peer and the devices. It then runs a self-test, and says which way its bytes went. Start it\n"
    "as you start your own job. The exit status is 0 if the self-test passed.\n";

static void print_error(rdma_status_t status, const char *message, void *unused)
{
    (void)status, (void)unused;
    fprintf(stderr, "%s\n", message);
}

/* An error must neither go unsaid nor cut the report short, and the job's traces must survive.
 * Invalid settings stay, for rdma_init to refuse as it would in the job. */
static void adapt_settings(bool valid)
{
    setenv("RDMA_TIMEOUT", "60", 0);
    if (valid) {
        unsetenv("RDMA_ON_ERROR");
        unsetenv("RDMA_TRACE");
    }
}

/* What needs no context comes first, so that it is there even if rdma_init fails or hangs. */
static bool report(void)
{
    adapt_settings(print_library(NULL, NULL) == RDMA_SUCCESS);
    print_nodes();

    rdma_t *ctx = NULL;
    const rdma_status_t status = rdma_init_with_handler(MPI_COMM_WORLD, print_error, NULL, &ctx);
    /* After a final error, the other processes may be anywhere. */
    if (status == RDMA_ERR_TIMEOUT || status == RDMA_ERR_MPI || status == RDMA_ERR_DEVICE)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    if (status) {
        print_heading("rdma_init FAILED");
        /* Without the first word, which holds the pid, equal causes share a line. */
        print_row("cause", "%s", strchr(rdma_last_error(NULL), ' ') + 1);
        return false;
    }
    prepare_selftest(ctx);
    print_library(ctx, "Paths");
    const bool on_devices = print_devices();
    const bool tested = run_selftest(ctx, on_devices);
    const bool passed = probe_paths(ctx, on_devices) && tested;
    if (on_devices)
        print_library(ctx, "Kernels and IPC");
    print_heading(passed ? "The self-test passed." : "The self-test FAILED.");
    return rdma_finalize(ctx) == RDMA_SUCCESS && rdma_device_finalize() == RDMA_SUCCESS && passed;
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
