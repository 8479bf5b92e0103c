#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool on_one_node(int nprocs)
{
    MPI_Comm node;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    return size == nprocs;
}

void bench_open(struct bench *bench, const struct options *options)
{
    *bench = (struct bench){.options = options, .comm = MPI_COMM_WORLD};
    check(rdma_init(MPI_COMM_WORLD, &bench->ctx));
    bench->pid = rdma_pid(bench->ctx);
    bench->nprocs = rdma_nprocs(bench->ctx);
    bench->peer = (bench->pid + 1) % bench->nprocs;
    bench->one_node = on_one_node(bench->nprocs);

    int length = 0;
    MPI_Get_library_version(bench->mpi, &length);
    bench->mpi[strcspn(bench->mpi, "\n")] = '\0';
    for (char *tab = bench->mpi; (tab = strchr(tab, '\t'));)
        *tab = ' ';
}

void bench_close(struct bench *bench)
{
    check(rdma_finalize(bench->ctx));
}

void die(const char *subject, const char *problem)
{
    (void)fprintf(stderr, "rdma-bench: %s: %s\n", subject, problem);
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
