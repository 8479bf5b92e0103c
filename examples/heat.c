/* Solves the heat equation in a periodic cube, and overlaps the halo exchange with the work.
 *
 *     heat [SIZE [STEPS [PICTURE]]]
 *
 * The start is a sum of waves. A step multiplies each by a known factor, so every cell of the
 * result can be checked. No cell's arithmetic depends on who owns it, so the result has the same
 * bits on any number of processes. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <rdma_halo.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USAGE "usage: heat [SIZE [STEPS [PICTURE.bmp]]]\n"
#define RATE 0.125 /* diffusivity x time step / spacing^2; stable below 1/6 */
#define PI 3.14159265358979323846

static const struct wave {
    int periods[3];
    double height;
} waves[] = {
    {{1, 1, 1}, 0.4}, {{0, 1, -1}, 0.4}, {{1, 2, 0}, 0.15}, {{2, 7, 3}, 0.15}, {{1, -3, 8}, 0.15}};

/* This process's part of the cube. Its arrays have a ghost layer on every side. */
struct block {
    size_t size; /* of the cube */
    size_t first[3], count[3];
    double *now, *next;
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

static int on_any_process(rdma_t *ctx, int here)
{
    int32_t somewhere = here;
    require(rdma_allreduce(ctx, &somewhere, &somewhere, 1, RDMA_TYPE_INT32, RDMA_OP_OR));
    require(rdma_fence(ctx));
    return here || somewhere;
}

/* Collective. Pid 0 explains, and all processes leave. */
__attribute__((format(printf, 2, 3))) static _Noreturn void quit(rdma_t *ctx, const char *why, ...)
{
    va_list arguments;
    va_start(arguments, why);
    if (rdma_pid(ctx) == 0)
        vfprintf(stderr, why, arguments);
    va_end(arguments);
    rdma_finalize(ctx);
    MPI_Finalize();
    exit(EXIT_FAILURE);
}

static long number(rdma_t *ctx, const char *name, const char *text, long most)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most)
        quit(ctx, "heat: %s is '%s', but must be a whole number from 1 to %ld\n" USAGE, name, text,
             most);
    return value;
}

/* Indices 1 to count are the interior. */
static size_t at(const struct block *b, size_t i, size_t j, size_t k)
{
    return (i * (b->count[1] + 2) + j) * (b->count[2] + 2) + k;
}

static double *new_array(rdma_t *ctx, const struct block *b)
{
    double *cells = calloc(at(b, b->count[0] + 2, 0, 0), sizeof *cells);
    if (on_any_process(ctx, !cells))
        quit(ctx, "heat: there is not enough memory for a SIZE of %zu\n", b->size);
    return cells;
}

/* Sets the interior of @p cells to the exact solution after so many steps. */
static void set_exact(const struct block *b, long steps, double *cells)
{
    memset(cells, 0, at(b, b->count[0] + 2, 0, 0) * sizeof *cells);
    for (const struct wave *wave = waves; wave < waves + sizeof waves / sizeof *waves; wave++) {
        double angle[3], factor = 1;
        for (int d = 0; d < 3; d++) {
            angle[d] = 2 * PI * wave->periods[d] / (double)b->size;
            factor -= 2 * RATE * (1 - cos(angle[d]));
        }
        const double height = wave->height * pow(factor, (double)steps);
        for (size_t i = 1; i <= b->count[0]; i++)
            for (size_t j = 1; j <= b->count[1]; j++)
                for (size_t k = 1; k <= b->count[2]; k++)
                    cells[at(b, i, j, k)] += height * cos(angle[0] * (double)(b->first[0] + i) +
                                                          angle[1] * (double)(b->first[1] + j) +
                                                          angle[2] * (double)(b->first[2] + k));
    }
}

/* Updates the cells of row (i, j) from k = first to k = last. */
static void update(const struct block *b, size_t i, size_t j, size_t first, size_t last)
{
    const size_t plane = at(b, 1, 0, 0), row = at(b, 0, 1, 0);
    const double *u = b->now;
    for (size_t c = at(b, i, j, first); c <= at(b, i, j, last); c++)
        b->next[c] = u[c] + RATE * (u[c - plane] + u[c + plane] + u[c - row] + u[c + row] +
                                    u[c - 1] + u[c + 1] - 6 * u[c]);
}

/* Updates the cells that need no ghosts. */
static void update_core(const struct block *b)
{
    const size_t ni = b->count[0], nj = b->count[1], nk = b->count[2];
    for (size_t i = 2; i < ni && nk > 2; i++)
        for (size_t j = 2; j < nj; j++)
            update(b, i, j, 2, nk - 1);
}

/* Updates the other cells, and makes the result the present. */
static void finish_step(struct block *b)
{
    const size_t ni = b->count[0], nj = b->count[1], nk = b->count[2];
    for (size_t i = 1; i <= ni; i++) {
        for (size_t j = 1; j <= nj; j++) {
            if (i == 1 || i == ni || j == 1 || j == nj || nk <= 2) {
                update(b, i, j, 1, nk);
            } else {
                update(b, i, j, 1, 1);
                update(b, i, j, nk, nk);
            }
        }
    }
    double *const old = b->now;
    b->now = b->next;
    b->next = old;
}

static void step(struct block *b, rdma_halo_t *halo)
{
    require(rdma_halo_begin(halo, (void *[]){b->now}));
    update_core(b); /* while the faces travel */
    require(rdma_halo_end(halo));
    finish_step(b);
}

/* Counts this block's cells that differ from the exact solution by more than rounding explains. The
 * checksum is a sum of integers, so their order does not matter. */
static uint64_t count_wrong(const struct block *b, long steps, uint64_t *checksum)
{
    uint64_t wrong = 0;
    *checksum = 0;
    set_exact(b, steps, b->next);
    for (size_t i = 1; i <= b->count[0]; i++) {
        for (size_t j = 1; j <= b->count[1]; j++) {
            for (size_t k = 1; k <= b->count[2]; k++) {
                const size_t c = at(b, i, j, k);
                const uint64_t place =
                    ((b->first[0] + i) * b->size + b->first[1] + j) * b->size + b->first[2] + k;
                uint64_t bits;
                memcpy(&bits, &b->now[c], sizeof bits);
                wrong += !(fabs(b->now[c] - b->next[c]) < 1e-9);
                *checksum += (bits ^ bits >> 32) * (2 * place + 1);
            }
        }
    }
    return wrong;
}

/* The picture has two square panels with a gap. A pixel is blue, green and red, as in BMP. */
enum { PANEL = 480, WIDTH = 2 * PANEL + 16 };
static unsigned char pixels[PANEL][WIDTH][3];

/* Draws this block's part of the cube's first plane: cold is blue, and hot is red. */
static void draw(const struct block *b, size_t left)
{
    for (size_t y = 0; y < PANEL && b->first[0] == 0 && b->count[0] > 0; y++) {
        for (size_t x = 0; x < PANEL; x++) {
            const size_t j = y * b->size / PANEL - b->first[1];
            const size_t k = x * b->size / PANEL - b->first[2];
            if (j >= b->count[1] || k >= b->count[2])
                continue;
            const double heat = b->now[at(b, 1, j + 1, k + 1)], strength = fmin(fabs(heat), 1);
            unsigned char *pixel = pixels[y][left + x];
            pixel[0] = (unsigned char)(250 - strength * (heat > 0 ? 240 : 70));
            pixel[1] = (unsigned char)(250 - strength * 210);
            pixel[2] = (unsigned char)(250 - strength * (heat > 0 ? 50 : 240));
        }
    }
}

/* Closes the file. Gives 0, or the errno of a failure. */
static int save(FILE *file)
{
    const uint32_t header[13] = {54 + sizeof pixels, 0, 54, 40, WIDTH, PANEL, 24 << 16 | 1};
    fputs("BM", file);
    for (int byte = 0; byte < 52; byte++)
        fputc((int)(header[byte / 4] >> byte % 4 * 8 & 0xff), file);
    const int error = fwrite(pixels, sizeof pixels, 1, file) == 1 ? 0 : errno;
    return fclose(file) == 0 ? error : errno;
}

/* Gives the seconds that a step took. */
static double run(struct block *b, rdma_halo_t *halo, long steps, int talks)
{
    const double start = MPI_Wtime();
    if (talks)
        printf("  progress  ");
    for (long done = 1; done <= steps; done++) {
        step(b, halo);
        if (talks && done * 10 / steps > (done - 1) * 10 / steps) {
            printf(" %ld%%%s", done * 100 / steps, done == steps ? "\n" : "");
            fflush(stdout);
        }
    }
    return (MPI_Wtime() - start) / (double)steps;
}

int main(int argc, char **argv)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    const int pid = rdma_pid(ctx), nprocs = rdma_nprocs(ctx);
    if (argc > 4)
        quit(ctx, USAGE);
    const size_t size = argc > 1 ? (size_t)number(ctx, "SIZE", argv[1], 100000) : 128;
    const long steps = argc > 2 ? number(ctx, "STEPS", argv[2], 1000000) : 400;
    const char *name = argc > 3 ? argv[3] : "heat.bmp";

    /* Cut the cube into blocks, and describe this process's array. */
    const size_t extents[3] = {size, size, size};
    rdma_grid_t grid = {.ndims = 3, .periodic = {1, 1, 1}};
    rdma_field_t field = {.elem_size = sizeof(double), .lo = {1, 1, 1}, .hi = {1, 1, 1}};
    struct block b = {.size = size};
    require(rdma_grid_choose(ctx, extents, &grid));
    require(rdma_grid_block(ctx, &grid, pid, extents, b.first, b.count));
    memcpy(field.interior, b.count, sizeof b.count);

    b.now = new_array(ctx, &b);
    b.next = new_array(ctx, &b);
    FILE *file = pid == 0 ? fopen(name, "wb") : NULL;
    int error = pid == 0 && !file ? errno : 0;
    if (on_any_process(ctx, error))
        quit(ctx, "heat: cannot create %s: %s\n", name, strerror(error));

    rdma_halo_t *halo;
    require(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_STAR, &halo));
    if (pid == 0) {
        printf("librdma %s: heat equation in a periodic cube\n", rdma_version());
        printf("  cube       %zu x %zu x %zu cells, %ld steps\n", size, size, size, steps);
        printf("  processes  %d, as %d x %d x %d\n", nprocs, grid.procs[0], grid.procs[1],
               grid.procs[2]);
        printf("  transport  %s (from pid 0 to pid %d)\n", rdma_transport_name(ctx, 1 % nprocs),
               1 % nprocs);
    }
    set_exact(&b, 0, b.now);
    draw(&b, 0);
    const double seconds = run(&b, halo, steps, pid == 0);
    draw(&b, WIDTH - PANEL);

    /* One fence sums the checks and joins the parts of the picture. */
    uint64_t checksum;
    uint64_t wrong = count_wrong(&b, steps, &checksum);
    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_UINT64, RDMA_OP_SUM));
    require(rdma_allreduce(ctx, &checksum, &checksum, 1, RDMA_TYPE_UINT64, RDMA_OP_SUM));
    require(rdma_allreduce(ctx, pixels, pixels, sizeof pixels, RDMA_TYPE_BYTE, RDMA_OP_OR));
    require(rdma_fence(ctx));
    error = file ? save(file) : 0;
    if (on_any_process(ctx, error))
        quit(ctx, "heat: cannot write %s: %s\n", name, strerror(error));
    if (pid == 0) {
        printf("  speed      %.2f ms per step, %.0f million cells per second\n", seconds * 1e3,
               (double)(size * size * size) / seconds / 1e6);
        printf("  checksum   %016" PRIx64 " (the same on any number of processes)\n", checksum);
        printf("  picture    %s (a slice, before and after)\n", name);
        if (wrong)
            printf("  result     WRONG in %" PRIu64 " cells\n", wrong);
        else
            printf("  result     correct: every cell matches the exact solution\n");
    }
    fflush(stdout);

    free(b.now);
    free(b.next);
    require(rdma_halo_destroy(halo));
    require(rdma_finalize(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
