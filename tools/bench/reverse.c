/* The table of reverse exchanges: ghosts added to their owners by a grid plan, beside MPI. */
#include "block_mpi.h"

#include <string.h>

enum { PLAN, PACKED, PIECES, VARIANTS, TO_MPI = VARIANTS };

static const char *const columns[] = {"plan", "packed", "pieces", "to MPI"};

static const struct shape rows[] = {
    {"slowest w1 32^3", 32, 1, SLOWEST},
    {"slowest w2 128^3", 128, 2, SLOWEST},
    {"fastest w1 32^3", 32, 1, FASTEST},
    {"fastest w2 128^3", 128, 2, FASTEST},
};

/* Both processes have the same layout. So where a probe's source lies in the other's array, the
 * other's ghost is added to the same place in this one's. Taking all that was added away again must
 * leave the interior zero. */
static bool step(void *state, uint64_t serial)
{
    const struct method *method = state;
    const struct block b = *method->block;
    const double first = whole_stamp(serial);
    const double own = first + b.bench->pid * (double)b.size;
    const struct probe *const end = b.probes + b.nprobes;
    for (const struct probe *p = b.probes; p < end; p++)
        b.array[p->ghost] = own + p->ghost;
    method->exchange(method->state);
    for (const struct probe *p = b.probes; p < end; p++) {
        const uint32_t start = p->source < b.size ? 0 : (uint32_t)b.size;
        b.array[p->source - start] -= first + (start + p->ghost);
    }
    bool right = true;
    for (const struct probe *p = b.probes; p < end; p++)
        right &= b.array[p->source < b.size ? p->source : p->source - b.size] == 0;
    return right;
}

/* MPI's form adds edges and corners to other ghosts on their way, where they would pile up. */
static void keep_probes_of_faces(struct block *block)
{
    const uint32_t side = (uint32_t)block->side;
    size_t kept = 0;
    for (size_t i = 0; i < block->nprobes; i++) {
        const uint32_t ghost = block->probes[i].ghost;
        const uint32_t source = (uint32_t)(block->probes[i].source % block->size);
        int crossed = 0;
        for (uint32_t stride = 1; stride < block->size; stride *= side)
            crossed += ghost / stride % side != source / stride % side;
        if (crossed == 1)
            block->probes[kept++] = block->probes[i];
    }
    block->nprobes = kept;
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    struct block block;
    struct block_mpi mpi;
    block_open(&block, bench, *(const struct shape *)row, RDMA_HALO_TYPED);
    block_mpi_open(&mpi, &block);
    check(rdma_halo_set_op(block.halo, RDMA_OP_SUM));
    struct method methods[VARIANTS] = {{block_exchange, &block, &block},
                                       {block_mpi_reverse, &mpi, &block},
                                       {block_mpi_reverse_in_pieces, &mpi, &block}};
    const struct variant variants[VARIANTS] = {{columns[PLAN], step, &methods[PLAN]},
                                               {columns[PACKED], step, &methods[PACKED]},
                                               {columns[PIECES], step, &methods[PIECES]}};
    block_set_grain(&block, sizeof(double));
    verify_variants(bench, variants, VARIANTS);
    memset(block.array, 0, block.size * sizeof(double));
    block_set_grain(&block, LINE_BYTES);
    keep_probes_of_faces(&block);
    time_variants(bench, variants, VARIANTS, t);
    block_mpi_close(&mpi);
    block_close(&block);
    t[TO_MPI] = t[PLAN] / faster(t[PACKED], t[PIECES]);
}

const struct table reverse_table = {
    .name = "reverse",
    .summary = "3D halo exchanges in reverse beside MPI",
    .caption =
        "Microseconds to add the ghosts of a periodic 3D box stencil of doubles to their\n"
        "owners, writing and reading the data. Rows are named as in the table of halos.\n"
        "  plan     rdma_halo_exchange with RDMA_OP_SUM, which leaves the ghosts unchanged\n"
        "  packed   MPI_Isend and MPI_Irecv, a dimension at a time, packed unless contiguous\n"
        "  pieces   both faces packed together, in messages below Open MPI's eager limits\n"
        "The ratio is plan over the faster MPI form; lower is better.",
    .nprocs = 2,
    .seconds = 3,
    COLUMNS(columns),
    .ratios = 1,
    .baselines = VARIANTS - PACKED,
    ROWS(rows),
    .measure = measure,
};
