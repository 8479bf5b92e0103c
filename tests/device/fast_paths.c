/* The library gives the same results without IPC and without its kernels, so the other tests would
 * pass on a device that has neither. These fail there, whatever the stand-in was told to refuse.
 * They need two or more processes on one host. */
#include "common.h"
#include "support/halo_ring.h"

/* By then, processes on a node have mapped each other's buffers. */
#define WARM_STEPS 3

static int64_t counted(rdma_stat_t stat)
{
    int64_t value = 0;
    OK(rdma_stats_get(ctx, stat, &value));
    return value;
}

static void expect_direct(rdma_stat_t route, const char *what)
{
    EXPECT(counted(route) > 0 && counted(RDMA_STAT_BOUNCED) == 0,
           "%s did not use %s: %ld bytes went through the host", what,
           route == RDMA_STAT_DEVICE_IPC ? "IPC" : "MPI's device support",
           (long)counted(RDMA_STAT_BOUNCED));
}

static void expect_kernels(const char *what)
{
    EXPECT(counted(RDMA_STAT_KERNELS) > 0 && counted(RDMA_STAT_HOST_PACKED) == 0,
           "%s did not use the kernels", what);
}

static void count_an_exchange(enum ring_kind kind)
{
    struct ring ring = ring_open(kind, APP_DEVICE, true);
    for (int step = 0; step < WARM_STEPS; step++)
        ring_step(&ring);
    OK(rdma_stats_start(ctx));
    ring_step(&ring);
    ring_close(&ring, APP_DEVICE);
}

/* Puts `count` blocks to the right, with gaps between them. */
static void count_puts(size_t count, size_t size)
{
    const size_t span = 2 * count * size;
    char *from = app_alloc(APP_DEVICE, span), *host = must_allocate(span), *to = NULL;
    OK(rdma_alloc(ctx, span, RDMA_DEVICE, (void **)&to, NULL));
    for (uint64_t step = 0; step <= WARM_STEPS; step++) {
        fill(host, span, 100 * step + (uint64_t)me, 0);
        app_write_slowly(NULL, from, host, span);
        OK(rdma_stats_start(ctx));
        for (size_t at = 0; at < span; at += 2 * size)
            OK(rdma_put(ctx, from + at, right, to + at, size));
        OK(rdma_fence(ctx));
        app_copy(host, to, span);
        for (size_t at = 0; at < span; at += 2 * size)
            EXPECT(is_filled(host + at, size, 100 * step + (uint64_t)left, at), "byte %zu", at);
    }
    app_free(APP_DEVICE, from);
    free(host);
}

#define NEEDS_IPC() SKIP_UNLESS(app_backend() != RDMA_BACKEND_OPENCL, "OpenCL has no IPC")

START_TEST(exchanges_use_ipc)
{
    NEEDS_IPC();
    for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
        count_an_exchange(kind);
        expect_direct(RDMA_STAT_DEVICE_IPC, "an exchange");
    }
}
END_TEST

START_TEST(large_puts_use_ipc)
{
    NEEDS_IPC();
    count_puts(1, MIB);
    expect_direct(RDMA_STAT_DEVICE_IPC, "a large put");
}
END_TEST

START_TEST(small_puts_use_ipc)
{
    NEEDS_IPC();
    count_puts(100, 8);
    expect_direct(RDMA_STAT_DEVICE_IPC, "small puts");
}
END_TEST

START_TEST(exchanges_puts_and_exact_sums_use_the_kernels)
{
    count_an_exchange(RING_GRID);
    expect_kernels("a grid plan");
    count_an_exchange(RING_INDEX);
    expect_kernels("an index plan");
    count_puts(100, 8);
    expect_kernels("small puts");

    const double terms[] = {0x1p80, 3, -0x1p80};
    double *on_device = app_alloc(APP_DEVICE, sizeof terms);
    rdma_exact_t sum = {0};
    app_copy(on_device, terms, sizeof terms);
    OK(rdma_stats_start(ctx));
    OK(rdma_exact_add(&sum, on_device, COUNT_OF(terms)));
    ck_assert(rdma_exact_value(&sum) == 3);
    expect_kernels("an exact sum");
    app_free(APP_DEVICE, on_device);
}
END_TEST

GROUP("fast-paths", SETUP_CONTEXT, &exchanges_puts_and_exact_sums_use_the_kernels,
      &exchanges_use_ipc, &large_puts_use_ipc, &small_puts_use_ipc);

/* Comes first in a job with RDMA_DEVICE_MPI=on, which would otherwise test the bounce buffers.
 * With the stand-in, this MPI is made to pass for a GPU-aware one. */
START_TEST(mpi_takes_device_memory)
{
    app_free(APP_DEVICE, app_alloc(APP_DEVICE, 1));
    start_layer();
    if (standin()) {
        claimed_support = 1;
        spied.reach = standin()->bytes_of;
    }
    if (!rdmai_device_mpi_aware()) {
        skip_job("this MPI does not take device memory");
        stop_layer();
        return;
    }
    if (!transport_is("msg"))
        return;
    open_context();
    count_an_exchange(RING_GRID);
    expect_direct(RDMA_STAT_DEVICE_MPI, "an exchange");
    count_puts(1, MIB);
    expect_direct(RDMA_STAT_DEVICE_MPI, "a large put");
    close_context();
}
END_TEST

GROUP("gpu-aware-mpi", SETUP_MPI, &mpi_takes_device_memory);
