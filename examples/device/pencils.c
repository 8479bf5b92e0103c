/* Differentiates three fields along pencils that are cut across the processes, with OpenMP target.
 *
 * As in x3d2, a field is stored in groups of LANES pencils side by side and has no ghost cells. A
 * kernel copies the ends of the pencils into buffers, one call swaps those of all fields with both
 * neighbours, and the stencil reads what arrived. The library is told nothing about the device. */
#include <math.h>
#include <omp.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>

#define PI 3.14159265358979323846

enum { FIELDS = 3, GROUPS = 8, POINTS = 24, LANES = 16, WIDTH = 4 };
enum { PENCILS = FIELDS * GROUPS * LANES, CELLS = PENCILS * POINTS };

/* One array holds the four buffers, each with the ends of all fields. */
enum { END = GROUPS * WIDTH * LANES, BUFFER = FIELDS * END, ENDS = 4 * BUFFER };
enum { SEND_START = 0, SEND_END = BUFFER, RECEIVE_START = 2 * BUFFER, RECEIVE_END = 3 * BUFFER };

/* The central difference of order 8. */
static const double weights[WIDTH] = {4. / 5, -1. / 5, 4. / 105, -1. / 280};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

/* Pencils are numbered over all fields. `points` is how many of each pencil the array holds. */
#pragma omp declare target
static int at(int pencil, int point, int points)
{
    return (pencil / LANES * points + point) * LANES + pencil % LANES;
}
#pragma omp end declare target

static void copy_into_buffers(const double *u, double *ends)
{
#pragma omp target teams distribute parallel for collapse(2)
    for (int pencil = 0; pencil < PENCILS; pencil++) {
        for (int i = 0; i < WIDTH; i++) {
            double *end = ends + at(pencil, i, WIDTH);
            end[SEND_START] = u[at(pencil, i, POINTS)];
            end[SEND_END] = u[at(pencil, POINTS - WIDTH + i, POINTS)];
        }
    }
}

static void swap_ends(rdma_halo_t *line, double *ends)
{
#pragma omp target data use_device_ptr(ends)
    {
        const void *send_start[FIELDS], *send_end[FIELDS];
        void *receive_start[FIELDS], *receive_end[FIELDS];
        for (size_t field = 0; field < FIELDS; field++) {
            send_start[field] = ends + SEND_START + field * END;
            send_end[field] = ends + SEND_END + field * END;
            receive_start[field] = ends + RECEIVE_START + field * END;
            receive_end[field] = ends + RECEIVE_END + field * END;
        }
        require(rdma_halo_swap(line, FIELDS, END * sizeof(double), send_start, send_end,
                               receive_start, receive_end));
    }
}

static void differentiate(const double *u, const double *ends, double *du)
{
#pragma omp target teams distribute parallel for collapse(2) map(to : weights)
    for (int pencil = 0; pencil < PENCILS; pencil++) {
        for (int i = 0; i < POINTS; i++) {
            const double *before = ends + RECEIVE_START;
            const double *after = ends + RECEIVE_END;
            double sum = 0;
            for (int k = 1; k <= WIDTH; k++) {
                const double low = i >= k ? u[at(pencil, i - k, POINTS)]
                                          : before[at(pencil, WIDTH + i - k, WIDTH)];
                const double high = i + k < POINTS ? u[at(pencil, i + k, POINTS)]
                                                   : after[at(pencil, i + k - POINTS, WIDTH)];
                sum += weights[k - 1] * (high - low);
            }
            du[at(pencil, i, POINTS)] = sum;
        }
    }
}

/* Each pencil holds a wave. Gives what differentiating it `times` times must give. */
static double exact(const rdma_t *ctx, int pencil, int point, int times)
{
    const int length = POINTS * rdma_nprocs(ctx), periods = length / 8 + pencil % 3;
    const double angle = 2 * PI * periods / length;
    double gain = 0;
    for (int k = 1; k <= WIDTH; k++)
        gain += 2 * weights[k - 1] * sin(k * angle);
    return pow(gain, times) *
           sin(angle * (rdma_pid(ctx) * POINTS + point) + pencil + times * PI / 2);
}

int main(void)
{
    static double storage[2][CELLS], end_storage[ENDS];
    double *u = storage[0], *du = storage[1], *ends = end_storage;
    rdma_t *ctx;
    rdma_halo_t *line;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    const int pid = rdma_pid(ctx), nprocs = rdma_nprocs(ctx), devices = omp_get_num_devices();
    if (devices > 0)
        omp_set_default_device(pid % devices);
    require(rdma_halo_create_line(ctx, (pid + nprocs - 1) % nprocs, (pid + 1) % nprocs,
                                  BUFFER * sizeof(double), 0, &line));

    for (int pencil = 0; pencil < PENCILS; pencil++) {
        for (int i = 0; i < POINTS; i++)
            u[at(pencil, i, POINTS)] = exact(ctx, pencil, i, 0);
    }

    /* The second derivative: from u to du, and back. */
#pragma omp target data map(tofrom : u[:CELLS]) map(alloc : du[:CELLS], ends[:ENDS])
    for (int pass = 0; pass < 2; pass++) {
        copy_into_buffers(pass ? du : u, ends);
        swap_ends(line, ends);
        differentiate(pass ? du : u, ends, pass ? u : du);
    }

    int32_t wrong = 0;
    for (int pencil = 0; pencil < PENCILS; pencil++) {
        for (int i = 0; i < POINTS; i++)
            wrong += !(fabs(u[at(pencil, i, POINTS)] - exact(ctx, pencil, i, 2)) < 1e-10);
    }
    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_INT32, RDMA_OP_SUM));
    require(rdma_fence(ctx));
    if (pid == 0)
        printf("%d pencils on %d processes (%d OpenMP devices): %s\n", PENCILS, nprocs, devices,
               wrong ? "WRONG" : "correct");
    require(rdma_halo_destroy(line));
    require(rdma_finalize(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
