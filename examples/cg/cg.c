/* Conjugate gradients, with the diagonal as preconditioner, on a Matrix Market file.
 *
 * Pid 0 reads the matrix, and each process gets a block of rows. The columns that a block uses
 * outside itself are the ghosts of an index plan, which travel while the rows that need none are
 * multiplied. The right-hand side comes from a known solution, and pid 0 checks the answer without
 * the plan.
 *
 * Dot products are exact sums, and each row is summed in the order of its columns. So every number
 * has the same bits on any number of processes. */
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

    /* Rows and columns are positions in the local arrays. Rows without ghosts come first. */
    struct entry *entries;
    size_t ninner;
    size_t nghosts;
    rdma_halo_t *halo;

    double *x, *residual, *diagonal, *scaled, *direction, *product;
    double residual_norm;
    double energy, old_energy; /* the residual times the scaled residual, now and a step ago */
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

static bool is_own(const struct block *block, int32_t column)
{
    return (size_t)column - block->first_row < block->nrows;
}

/* Appends the rows that have ghosts, or those that have none. Gives the new count of entries. */
static size_t copy_rows(const struct solver *solver, bool with_ghosts, struct entry *to,
                        size_t count)
{
    const struct entry *entries = solver->entries;
    for (size_t first = 0, end = 0; first < solver->block.nentries; first = end) {
        bool has_ghosts = false;
        for (; end < solver->block.nentries && entries[end].row == entries[first].row; end++)
            has_ghosts = has_ghosts || !is_own(&solver->block, entries[end].column);
        for (size_t i = first; i < end && has_ghosts == with_ghosts; i++)
            to[count++] = entries[i];
    }
    return count;
}

static void move_inner_rows_first(struct solver *solver)
{
    struct entry *moved = allocate(solver->block.nentries, sizeof *moved);
    solver->ninner = copy_rows(solver, false, moved, 0);
    copy_rows(solver, true, moved, solver->ninner);
    free(solver->entries);
    solver->entries = moved;
}

static int ascending(const void *first, const void *second)
{
    const int64_t a = *(const int64_t *)first;
    const int64_t b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

/* Lists the columns outside the block in ascending order, and gives their number. */
static size_t list_ghosts(const struct solver *solver, int64_t *ghosts)
{
    size_t count = 0;
    for (size_t i = solver->ninner; i < solver->block.nentries; i++) {
        if (!is_own(&solver->block, solver->entries[i].column))
            ghosts[count++] = solver->entries[i].column;
    }
    qsort(ghosts, count, sizeof *ghosts, ascending);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || ghosts[kept - 1] != ghosts[i])
            ghosts[kept++] = ghosts[i];
    }
    return kept;
}

/* Gives the global id of each cell of a vector: the block's rows, and then the ghosts. */
static int64_t *renumber(struct solver *solver)
{
    const struct block *block = &solver->block;
    move_inner_rows_first(solver);
    int64_t *ids = allocate(block->nrows + block->nentries - solver->ninner, sizeof *ids);
    for (size_t i = 0; i < block->nrows; i++)
        ids[i] = (int64_t)(block->first_row + i);
    int64_t *ghosts = ids + block->nrows;
    solver->nghosts = list_ghosts(solver, ghosts);
    for (size_t i = 0; i < block->nentries; i++) {
        struct entry *entry = &solver->entries[i];
        const int64_t column = entry->column;
        const int64_t *id = is_own(block, entry->column)
                                ? ids + ((size_t)column - block->first_row)
                                : bsearch(&column, ghosts, solver->nghosts, sizeof *ids, ascending);
        entry->row -= (int32_t)block->first_row;
        entry->column = (int32_t)(id - ids);
    }
    return ids;
}

/* Starts from x = 0, where the residual is the right-hand side. */
static void set_up(struct solver *solver)
{
    const size_t nrows = solver->block.nrows;
    int64_t *ids = renumber(solver);
    require(rdma_halo_create_index(solver->ctx, nrows, solver->nghosts, ids, RDMA_TYPE_DOUBLE, 1, 0,
                                   &solver->halo));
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

/* The next fence gives `*result` to all processes, so all take the same branches on it. */
static void queue_dot(const struct solver *solver, const double *a, const double *b, double *result)
{
    rdma_exact_t share = {0};
    require(rdma_exact_dot(&share, a, b, solver->block.nrows));
    require(rdma_allreduce_exact(solver->ctx, &share, result, 1));
}

/* One fence carries both dot products. */
static void measure_residual(struct solver *solver)
{
    double square = 0;
    for (size_t i = 0; i < solver->block.nrows; i++)
        solver->scaled[i] = solver->residual[i] / solver->diagonal[i];
    solver->old_energy = solver->energy;
    queue_dot(solver, solver->residual, solver->scaled, &solver->energy);
    queue_dot(solver, solver->residual, solver->residual, &square);
    require(rdma_fence(solver->ctx));
    solver->residual_norm = sqrt(square);
}

/* Gives false if the matrix turns out not to be positive definite. */
static bool take_step(struct solver *solver)
{
    const size_t nrows = solver->block.nrows;
    const double kept = solver->old_energy > 0 ? solver->energy / solver->old_energy : 0;
    for (size_t i = 0; i < nrows; i++)
        solver->direction[i] = solver->scaled[i] + kept * solver->direction[i];

    double curvature = 0;
    multiply_direction(solver);
    queue_dot(solver, solver->direction, solver->product, &curvature);
    require(rdma_fence(solver->ctx));
    if (curvature <= 0)
        return false;
    const double length = solver->energy / curvature;
    for (size_t i = 0; i < nrows; i++) {
        solver->x[i] += length * solver->direction[i];
        solver->residual[i] -= length * solver->product[i];
    }
    measure_residual(solver);
    return true;
}

/* Prints the residual after 1, 2, 4, ... iterations and after the last. Gives the number of
 * iterations, or prints an error and gives -1. */
static long iterate(struct solver *solver, long most)
{
    measure_residual(solver);
    const double start = solver->residual_norm;
    double relative = 1;
    long count = 0;
    while (count++ < most && isfinite(relative)) {
        if (!take_step(solver)) {
            if (solver->pid == 0)
                complain(&solver->matrix, 0,
                         "the matrix is not positive definite: iteration %ld "
                         "found a vector p with p'Ap <= 0",
                         count);
            return -1;
        }
        relative = solver->residual_norm / start;
        if (solver->pid == 0 && (relative <= TOLERANCE || (count & (count - 1)) == 0)) {
            printf("  after %-5ld %.16e\n", count, relative);
            fflush(stdout);
        }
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

    printf("iterations  %ld\n", iterations);
    printf("error       %.1e\nresidual    %.1e", error, relative);
    printf(relative <= ACCEPTED ? ", correct\n" : "\n");
    fflush(stdout);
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
    const struct matrix *matrix = &solver->matrix;
    if (solver->pid == 0) {
        printf("matrix      %d rows, %zu entries%s\n", (int)matrix->rows, matrix->count,
               matrix->is_pattern ? " (the pattern's Laplacian plus the identity)" : "");
        printf("processes   %d\nresiduals, relative to the right-hand side\n", solver->nprocs);
        fflush(stdout);
    }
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
    require(rdma_init(MPI_COMM_WORLD, &solver.ctx));
    solver.pid = rdma_pid(solver.ctx);
    solver.nprocs = rdma_nprocs(solver.ctx);

    const int status = run(&solver, argc, argv);

    require(rdma_finalize(solver.ctx)); /* releases the plan and the regions too */
    free(solver.matrix.entries);
    free(solver.entries);
    free(solver.x);
    /* Only pid 0 exits with a failure. If others did, the launcher could end pid 0 before its
     * message is out. */
    return solver.pid == 0 ? status : EXIT_SUCCESS;
}
