/* The table of halos: a grid plan beside MPI by hand. */
#include "block_mpi.h"

enum { EXCHANGE, BEGIN_END, PACKED, OVERLAP, SUBARRAY, VARIANTS, TO_MPI = VARIANTS };

static const char *const columns[] = {"exchange", "begin+end", "packed",
                                      "overlap",  "subarray",  "to MPI"};

static void begin_and_end(void *state)
{
    const struct block *block = state;
    void *const data[] = {block->array};
    check(rdma_halo_begin(block->halo, data));
    check(rdma_halo_end(block->halo));
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    struct block block;
    struct block_mpi mpi;
    block_open(&block, bench, *(const struct shape *)row, 0);
    block_mpi_open(&mpi, &block);
    struct method methods[VARIANTS] = {
        [EXCHANGE] = {.exchange = block_exchange, .state = &block},
        [BEGIN_END] = {.exchange = begin_and_end, .state = &block},
        [PACKED] = {.exchange = block_mpi_packed, .state = &mpi},
        [OVERLAP] = {.exchange = block_mpi_overlapped, .state = &mpi},
        [SUBARRAY] = {.exchange = block_mpi_subarray, .state = &mpi},
    };
    time_methods(&block, methods, VARIANTS, t);
    block_mpi_close(&mpi);
    block_close(&block);
    t[TO_MPI] = t[EXCHANGE] / faster(t[PACKED], faster(t[OVERLAP], t[SUBARRAY]));
}

const struct table halos_table = {
    .name = "halos",
    .summary = "3D halo exchanges beside MPI",
    .caption =
        "Microseconds a halo exchange of a periodic 3D box stencil of doubles, writing and\n"
        "reading the data. A row names the split dimension, the width and each process's cells.\n"
        "  exchange    rdma_halo_exchange\n"
        "  begin+end   rdma_halo_begin and rdma_halo_end\n"
        "  packed      MPI_Isend and MPI_Irecv, a dimension at a time, packed unless contiguous\n"
        "  overlap     the same, always packed, with the local copies made while the faces travel\n"
        "  subarray    MPI_Isend and MPI_Irecv, a dimension at a time, with subarray datatypes\n"
        "The three MPI forms copy within the array where a process is its own neighbour. The\n"
        "ratio is exchange over the fastest of them; lower is better.",
    .nprocs = 2,
    .seconds = 15,
    COLUMNS(columns),
    .ratios = 1,
    .baselines = VARIANTS - PACKED,
    .has_means = true,
    ROWS(shapes),
    .measure = measure,
};
