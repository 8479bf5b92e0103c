/* Solves the heat equation in a periodic cube with CUDA, and overlaps the halo exchange with the
 * work by means of two streams.
 *
 *     heat-cuda [SIZE [STEPS]]
 *
 * The arrays come from cudaMalloc and the streams from CUDA; the library only adopts one stream.
 * The start is a wave that each step multiplies by a known factor, so every cell is checked. */
#include <cuda_runtime.h>
#include <math.h>
#include <rdma_cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define RATE 0.125 /* diffusivity x time step / spacing^2; stable below 1/6 */
#define PI 3.14159265358979323846
#define THREADS 256

static const int periods[3] = {1, 2, -3};

/* Cells `first` to `first + count - 1` in each dimension. */
struct box {
    size_t first[3], count[3];
};

struct solver {
    size_t size;  /* of the cube */
    box own;      /* this process's part of it */
    size_t bytes; /* of an array, which has a ghost layer on every side */
    double *now, *next;
    cudaStream_t core, rim;
    cudaEvent_t core_done, rim_done;
    rdma_halo_t *halo;
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

static void require(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "heat-cuda: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

static long number(const char *name, const char *text, long most)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most) {
        fprintf(stderr, "heat-cuda: %s is '%s', but must be a whole number from 1 to %ld\n", name,
                text, most);
        exit(EXIT_FAILURE);
    }
    return value;
}

static __host__ __device__ size_t cells_in(box b)
{
    return b.count[0] * b.count[1] * b.count[2];
}

/* Sets `index` to that of the block's nth cell, and gives its place in an array. */
static __host__ __device__ size_t locate(box b, size_t n, size_t index[3])
{
    index[0] = n / b.count[2] / b.count[1];
    index[1] = n / b.count[2] % b.count[1];
    index[2] = n % b.count[2];
    return ((index[0] + 1) * (b.count[1] + 2) + index[1] + 1) * (b.count[2] + 2) + index[2] + 1;
}

/* Updates either the rim of the block, which needs ghosts, or its core, which does not. */
static __global__ void update(box b, bool rim, const double *u, double *next)
{
    const size_t n = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= cells_in(b))
        return;
    size_t index[3];
    const size_t c = locate(b, n, index), row = b.count[2] + 2, plane = (b.count[1] + 2) * row;
    bool on_rim = false;
    for (int d = 0; d < 3; d++)
        on_rim |= index[d] == 0 || index[d] == b.count[d] - 1;
    if (on_rim == rim)
        next[c] = u[c] + RATE * (u[c - plane] + u[c + plane] + u[c - row] + u[c + row] + u[c - 1] +
                                 u[c + 1] - 6 * u[c]);
}

/* The host waits for no kernel here. Each stream waits for the other's previous step. */
static void step(solver *s)
{
    const unsigned groups = (unsigned)(cells_in(s->own) / THREADS + 1);
    void *const arrays[] = {s->now};
    require(cudaStreamWaitEvent(s->core, s->rim_done, 0));
    require(cudaStreamWaitEvent(s->rim, s->core_done, 0));

    /* The plan has the rim's stream, so the core is computed while the faces travel. */
    update<<<groups, THREADS, 0, s->core>>>(s->own, false, s->now, s->next);
    require(rdma_halo_exchange(s->halo, arrays));
    update<<<groups, THREADS, 0, s->rim>>>(s->own, true, s->now, s->next);

    require(cudaGetLastError());
    require(cudaEventRecord(s->core_done, s->core));
    require(cudaEventRecord(s->rim_done, s->rim));
    double *const old = s->now;
    s->now = s->next;
    s->next = old;
}

/* The exact solution after so many steps. */
static double exact(const solver *s, const size_t index[3], long steps)
{
    double phase = 0, factor = 1;
    for (int d = 0; d < 3; d++) {
        const double angle = 2 * PI * periods[d] / (double)s->size;
        phase += angle * (double)(s->own.first[d] + index[d]);
        factor -= 2 * RATE * (1 - cos(angle));
    }
    return pow(factor, (double)steps) * cos(phase);
}

/* Gives the number of wrong cells on this process. */
static long solve(solver *s, long steps, double *seconds)
{
    double *host = (double *)calloc(1, s->bytes);
    require(host ? cudaSuccess : cudaErrorMemoryAllocation);
    size_t index[3];
    for (size_t n = 0; n < cells_in(s->own); n++) {
        const size_t c = locate(s->own, n, index);
        host[c] = exact(s, index, 0);
    }
    require(cudaMemcpy(s->now, host, s->bytes, cudaMemcpyHostToDevice));
    require(cudaDeviceSynchronize());

    const double start = MPI_Wtime();
    for (long done = 0; done < steps; done++)
        step(s);
    require(cudaDeviceSynchronize());
    *seconds = MPI_Wtime() - start;

    long wrong = 0;
    require(cudaMemcpy(host, s->now, s->bytes, cudaMemcpyDeviceToHost));
    for (size_t n = 0; n < cells_in(s->own); n++) {
        const size_t c = locate(s->own, n, index);
        wrong += !(fabs(host[c] - exact(s, index, steps)) < 1e-11);
    }
    free(host);
    return wrong;
}

int main(int argc, char **argv)
{
    solver s = {};
    s.size = argc > 1 ? (size_t)number("SIZE", argv[1], 4096) : 256;
    const long steps = argc > 2 ? number("STEPS", argv[2], 1000000) : 200;

    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    require(rdma_device_init(MPI_COMM_WORLD));
    require(cudaSetDevice(rdma_device_index()));

    const size_t extents[3] = {s.size, s.size, s.size};
    rdma_grid_t grid = {};
    rdma_field_t field = {};
    grid.ndims = 3;
    require(rdma_grid_choose(ctx, extents, &grid));
    require(rdma_grid_block(ctx, &grid, rdma_pid(ctx), extents, s.own.first, s.own.count));
    s.bytes = field.elem_size = sizeof(double);
    for (int d = 0; d < 3; d++) {
        grid.periodic[d] = 1;
        field.interior[d] = s.own.count[d];
        field.lo[d] = field.hi[d] = 1;
        s.bytes *= s.own.count[d] + 2;
    }

    require(cudaMalloc(&s.now, s.bytes));
    require(cudaMalloc(&s.next, s.bytes));
    require(cudaStreamCreateWithFlags(&s.core, cudaStreamNonBlocking));
    require(cudaStreamCreateWithFlags(&s.rim, cudaStreamNonBlocking));
    require(cudaEventCreateWithFlags(&s.core_done, cudaEventDisableTiming));
    require(cudaEventCreateWithFlags(&s.rim_done, cudaEventDisableTiming));

    rdma_stream_t *rim;
    require(rdma_cuda_adopt_stream(s.rim, &rim));
    require(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_STAR, &s.halo));
    require(rdma_halo_set_stream(s.halo, rim));

    double seconds;
    int64_t wrong = solve(&s, steps, &seconds);
    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    require(rdma_fence(ctx));
    if (rdma_pid(ctx) == 0) {
        char name[100];
        require(rdma_device_name(rdma_device_index(), name, sizeof name));
        printf("%zu^3 cells on %d processes (%s): %.3f ms per step, %s\n", s.size, rdma_nprocs(ctx),
               name, 1e3 * seconds / (double)steps, wrong ? "WRONG" : "correct");
    }

    require(rdma_halo_destroy(s.halo));
    require(rdma_stream_destroy(rim));
    require(rdma_finalize(ctx));
    require(cudaFree(s.now));
    require(cudaFree(s.next));
    require(rdma_device_finalize());
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
