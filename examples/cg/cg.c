/* Conjugate gradients, with the diagonal as preconditioner, on a Matrix Market file.
 *
 * Pid 0 reads the matrix, and each process gets a block of rows. The columns that a block uses
 * outside itself are the ghosts of an index plan, which travel while the rest is multiplied. The
 * right-hand side comes from a known solution, and pid 0 checks the answer without the plan. */
#include "market.h"

#include <math.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOLERANCE 1e-10 /* of the residual, relative to the right-hand side */
#define ACCEPTED 1e-8   /* the true residual drifts from the one that the iteration carries */
#define DEFAULT_ITERATIONS 10000

static const char usage[] =
    "usage: cg FILE [ITERATIONS]\n"
    "Solves A x = b by conjugate gradients, in at most ITERATIONS (default 10000).\n"
    "FILE has A in Matrix Market format, coordinate or array, with any field but complex.\n"
    "A must be symmetric and positive definite. Repeated entries are summed. A pattern stands\n"
    "for the Laplacian of its undirected graph plus the identity.\n";

/* A process's rows, and where their entries lie in pid 0's matrix. */
struct block {
    bool exists; /* not if the file is bad */
    size_t first_row, nrows;
    size_t first_entry, nentries;
};

struct solver {
    rdma_t *ctx;
    int pid, nprocs;
    struct matrix matrix; /* on pid 0 */
    struct block block;

    /* Rows and columns are positions in the local arrays. Those that need no ghost come first. */
    struct entry *entries;
    size_t ninner;
    size_t nghosts;
    rdma_halo_t *halo;

    double *shares; /* of a dot product, by pid */
    double *x, *residual, *diagonal, *scaled, *direction, *product;
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

static void *allocate(size_t count, size_t size)
{
    void *items = calloc(count + 1, size);
    if (!items) {
        fprintf(stderr, "cg: no memory for %zu items of %zu bytes\n", count, size);
        exit(EXIT_FAILURE);
    }
    return items;
}

/* Not constant, as that is an eigenvector of every Laplacian, and found in one step. */
static double solution_at(int64_t row)
{
    return 1 + (double)(row * 7 % 11) / 11;
}

static void put_blocks(struct solver *solver)
{
    const struct matrix *matrix = &solver->matrix;
    size_t row = 0;
    size_t entry = 0;
    for (int pid = 0; pid < solver->nprocs; pid++) {
        struct block block = {.exists = true, .first_row = row, .first_entry = entry};
        row = (size_t)((int64_t)matrix->rows * (pid + 1) / solver->nprocs);
        while (entry < matrix->count && (size_t)matrix->entries[entry].row < row)
            entry++;
        block.nrows = row - block.first_row;
        block.nentries = entry - block.first_entry;
        require(rdma_put_copy(solver->ctx, &block, pid, &solver->block, sizeof block));
    }
}

/* Gives false on every process if pid 0 has found the file bad and said why. */
static bool load_block(struct solver *solver)
{
    rdma_t *ctx = solver->ctx;
    struct matrix *matrix = &solver->matrix;
    struct block *block = &solver->block;
    rdma_slot_t slot;
    require(rdma_register_global(ctx, block, sizeof *block, NULL));
    if (solver->pid == 0 && market_read(matrix) && matrix_prepare(matrix))
        put_blocks(solver);
    require(rdma_fence(ctx));
    if (!block->exists)
        return false;

    const size_t size = sizeof(struct entry);
    solver->entries = allocate(block->nentries, size);
    require(rdma_register_global(ctx, matrix->entries, matrix->count * size, &slot));
    require(rdma_get_at(ctx, 0, slot, block->first_entry * size, solver->entries,
                        block->nentries * size));
    require(rdma_fence(ctx));
    require(rdma_deregister(ctx, slot));
    return true;
}

static int by_column(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    return a->column != b->column ? a->column - b->column : a->row - b->row;
}

static void move_inner_entries_first(struct solver *solver)
{
    const struct block *block = &solver->block;
    for (size_t i = 0; i < block->nentries; i++) {
        const struct entry entry = solver->entries[i];
        if ((size_t)entry.column - block->first_row < block->nrows) {
            solver->entries[i] = solver->entries[solver->ninner];
            solver->entries[solver->ninner++] = entry;
        }
    }
    qsort(solver->entries + solver->ninner, block->nentries - solver->ninner, sizeof(struct entry),
          by_column);
}

/* Gives the global id of each cell of a vector: the block's rows, and then the ghosts. */
static int64_t *renumber(struct solver *solver)
{
    const struct block *block = &solver->block;
    move_inner_entries_first(solver);
    int64_t *ids = allocate(block->nrows + block->nentries - solver->ninner, sizeof *ids);
    size_t count = 0;
    for (; count < block->nrows; count++)
        ids[count] = (int64_t)(block->first_row + count);
    for (size_t i = 0; i < block->nentries; i++) {
        struct entry *entry = &solver->entries[i];
        const bool is_inner = i < solver->ninner;
        if (!is_inner && ids[count - 1] != entry->column)
            ids[count++] = entry->column;
        entry->row -= (int32_t)block->first_row;
        entry->column = is_inner ? entry->column - (int32_t)block->first_row : (int32_t)count - 1;
    }
    solver->nghosts = count - block->nrows;
    return ids;
}

/* Starts from x = 0, where the residual is the right-hand side. */
static void set_up(struct solver *solver)
{
    const size_t nrows = solver->block.nrows;
    int64_t *ids = renumber(solver);
    require(rdma_halo_create_index(solver->ctx, nrows, solver->nghosts, ids, RDMA_TYPE_DOUBLE, 1, 0,
                                   &solver->halo));
    void *shares;
    require(rdma_alloc(solver->ctx, solver->nprocs * sizeof(double), RDMA_HOST, &shares, NULL));
    solver->shares = shares;

    solver->x = allocate(6 * nrows + solver->nghosts, sizeof(double));
    solver->residual = solver->x + nrows;
    solver->diagonal = solver->residual + nrows;
    solver->scaled = solver->diagonal + nrows;
    solver->product = solver->scaled + nrows;
    solver->direction = solver->product + nrows; /* last, as only it has ghosts */
    for (size_t i = 0; i < solver->block.nentries; i++) {
        const struct entry *entry = &solver->entries[i];
        solver->residual[entry->row] += entry->value * solution_at(ids[entry->column]);
        if (entry->row == entry->column)
            solver->diagonal[entry->row] = entry->value;
    }
    free(ids);
}

static void add_products(const struct entry *entries, size_t count, const double *x, double *y)
{
    for (size_t i = 0; i < count; i++)
        y[entries[i].row] += entries[i].value * x[entries[i].column];
}

static void multiply_direction(struct solver *solver)
{
    require(rdma_halo_begin(solver->halo, (void *[]){solver->direction}));
    memset(solver->product, 0, solver->block.nrows * sizeof(double));
    add_products(solver->entries, solver->ninner, solver->direction, solver->product);
    require(rdma_halo_end(solver->halo));
    add_products(solver->entries + solver->ninner, solver->block.nentries - solver->ninner,
                 solver->direction, solver->product);
}

/* All add the same shares in the same order, so all take the same branches on the result. */
static double dot(const struct solver *solver, const double *a, const double *b)
{
    double share = 0;
    for (size_t i = 0; i < solver->block.nrows; i++)
        share += a[i] * b[i];
    for (int pid = 0; pid < solver->nprocs; pid++)
        require(rdma_put(solver->ctx, &share, pid, &solver->shares[solver->pid], sizeof share));
    require(rdma_fence(solver->ctx));
    double sum = 0;
    for (int pid = 0; pid < solver->nprocs; pid++)
        sum += solver->shares[pid];
    return sum;
}

/* `*energy` is the residual times the scaled residual, and 0 before the first step. Gives false if
 * the matrix turns out not to be positive definite. */
static bool take_step(struct solver *solver, double *energy)
{
    const size_t nrows = solver->block.nrows;
    for (size_t i = 0; i < nrows; i++)
        solver->scaled[i] = solver->residual[i] / solver->diagonal[i];
    const double before = *energy;
    *energy = dot(solver, solver->residual, solver->scaled);
    const double kept = before > 0 ? *energy / before : 0;
    for (size_t i = 0; i < nrows; i++)
        solver->direction[i] = solver->scaled[i] + kept * solver->direction[i];

    multiply_direction(solver);
    const double curvature = dot(solver, solver->direction, solver->product);
    if (curvature <= 0)
        return false;
    const double length = *energy / curvature;
    for (size_t i = 0; i < nrows; i++) {
        solver->x[i] += length * solver->direction[i];
        solver->residual[i] -= length * solver->product[i];
    }
    return true;
}

/* Gives the number of iterations, or prints an error and gives -1. */
static long iterate(struct solver *solver, long most)
{
    const double start = sqrt(dot(solver, solver->residual, solver->residual));
    double relative = 1;
    double energy = 0;
    long count = 0;
    while (count++ < most && isfinite(relative)) {
        if (!take_step(solver, &energy)) {
            if (solver->pid == 0)
                complain(&solver->matrix, 0,
                         "the matrix is not positive definite: iteration %ld "
                         "found a vector p with p'Ap <= 0",
                         count);
            return -1;
        }
        relative = sqrt(dot(solver, solver->residual, solver->residual)) / start;
        if (relative <= TOLERANCE)
            return count;
    }
    if (solver->pid == 0 && isfinite(relative))
        complain(&solver->matrix, 0,
                 "no convergence: the residual is %.1e after %ld iterations, "
                 "not %.0e; a second argument allows more",
                 relative, most, TOLERANCE);
    else if (solver->pid == 0)
        complain(&solver->matrix, 0, "no convergence: the numbers overflow");
    return -1;
}

static double norm(const double *vector, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += vector[i] * vector[i];
    return sqrt(sum);
}

/* On pid 0. Overwrites `x` with its error. */
static bool judge(const struct solver *solver, double *x, long iterations)
{
    const struct matrix *matrix = &solver->matrix;
    const size_t rows = (size_t)matrix->rows;
    double *solution = allocate(3 * rows, sizeof(double));
    double *b = solution + rows;
    double *residual = b + rows;
    for (size_t i = 0; i < rows; i++) {
        solution[i] = solution_at((int64_t)i);
        x[i] -= solution[i];
    }
    add_products(matrix->entries, matrix->count, solution, b);
    add_products(matrix->entries, matrix->count, x, residual);
    const double relative = norm(residual, rows) / norm(b, rows);
    const double error = norm(x, rows) / norm(solution, rows);
    free(solution);

    printf("matrix      %zu rows, %zu entries%s\n", rows, matrix->count,
           matrix->is_pattern ? " (the pattern's Laplacian plus the identity)" : "");
    printf("processes   %d\niterations  %ld\n", solver->nprocs, iterations);
    printf("error       %.1e\nresidual    %.1e", error, relative);
    printf(relative <= ACCEPTED ? ", correct\n" : "\n");
    return relative <= ACCEPTED ||
           complain(matrix, 0, "no convergence: the true residual is above %.0e", ACCEPTED);
}

static bool check_answer(struct solver *solver, long iterations)
{
    const struct block *block = &solver->block;
    void *whole;
    rdma_slot_t slot;
    require(
        rdma_alloc(solver->ctx, solver->matrix.rows * sizeof(double), RDMA_HOST, &whole, &slot));
    require(rdma_put_at(solver->ctx, solver->x, 0, slot, block->first_row * sizeof(double),
                        block->nrows * sizeof(double)));
    require(rdma_fence(solver->ctx));
    return solver->pid != 0 || judge(solver, whole, iterations);
}

static bool solve(struct solver *solver, long most)
{
    if (!load_block(solver))
        return false;
    set_up(solver);
    const long iterations = iterate(solver, most);
    return iterations >= 0 && check_answer(solver, iterations);
}

static int run(struct solver *solver, int argc, char **argv)
{
    char *end = NULL;
    const long most = argc == 3 ? strtol(argv[2], &end, 10) : DEFAULT_ITERATIONS;
    const bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    if (wants_help || argc < 2 || argc > 3 || most < 1 || (end && *end)) {
        if (solver->pid == 0)
            fputs(usage, wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : 2;
    }
    solver->matrix.path = argv[1];
    return solve(solver, most) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct solver solver = {0};
    MPI_Init(&argc, &argv);
    require(rdma_init(MPI_COMM_WORLD, &solver.ctx));
    solver.pid = rdma_pid(solver.ctx);
    solver.nprocs = rdma_nprocs(solver.ctx);

    const int status = run(&solver, argc, argv);

    require(rdma_finalize(solver.ctx)); /* releases the plan and the regions too */
    free(solver.matrix.entries);
    free(solver.entries);
    free(solver.x);
    MPI_Finalize();
    /* Only pid 0 exits with a failure. If others did, the launcher could end pid 0 before its
     * message is out. */
    return solver.pid == 0 ? status : EXIT_SUCCESS;
}
