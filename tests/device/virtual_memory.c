/* Arrays in virtual memory, which grows and shrinks by chunks as PyTorch's expandable segments do.
 * Each test has two chunks side by side, a gap, and a third. Needs CUDA or HIP. */
#include "common.h"

#include "support/halo_ring.h"

#include <pthread.h>

#define CHUNKS 4
#define LARGE (600 * KIB)

static char *first, *seam, *gap;

static void open_memory(void)
{
    first = app_reserve(CHUNKS);
    seam = first + APP_CHUNK;
    gap = seam + APP_CHUNK;
    app_map(first);
    app_map(seam);
    app_map(gap + APP_CHUNK);
}

static void close_memory(void)
{
    close_context();
    app_unmap(first);
    app_unmap(seam);
    app_unmap(gap + APP_CHUNK);
    app_unreserve(first, CHUNKS);
    open_context();
}

static void write_key(char *array, size_t size, uint64_t key)
{
    char *bytes = must_allocate(size);
    fill(bytes, size, key, 0);
    OK(rdma_device_copy(array, bytes, size));
    free(bytes);
}

static void expect_key(const char *array, size_t size, uint64_t key)
{
    char *bytes = must_allocate(size);
    app_copy(bytes, array, size);
    EXPECT(is_filled(bytes, size, key, 0), "%zu bytes are wrong", size);
    free(bytes);
}

START_TEST(transfers_cross_from_one_chunk_into_the_next)
{
    open_memory();
    char *plain = app_alloc(APP_DEVICE, LARGE);
    OK(rdma_register_global(ctx, first, 2 * APP_CHUNK, NULL));
    OK(rdma_register_global(ctx, plain, LARGE, NULL));
    for (size_t size = 200; size <= LARGE; size = size < LARGE ? LARGE : SIZE_MAX) {
        char *across = seam - size / 2;
        write_key(across, size, size + (size_t)me);
        OK(rdma_put(ctx, across, right, plain, size));
        OK(rdma_fence(ctx));
        expect_key(plain, size, size + (size_t)left);
        OK(rdma_device_fill(across, 0, size));
        OK(rdma_put(ctx, plain, left, across, size));
        OK(rdma_fence(ctx));
        expect_key(across, size, size + (size_t)me);
    }
    close_memory();
    app_free(APP_DEVICE, plain);
}
END_TEST

START_TEST(what_runs_into_a_gap_is_refused_until_that_is_mapped)
{
    static char host[SMALL];
    rdma_exact_t sum = {0};
    open_memory();
    char *over = gap - 8;
    OK(rdma_register_global(ctx, host, SMALL, NULL));
    REFUSED(rdma_register_local(ctx, first, CHUNKS * APP_CHUNK, NULL), RDMA_ERR_RANGE,
            "device allocation (4194304 bytes");
    REFUSED_BY(NULL, rdma_device_copy(host, over, 16), RDMA_ERR_RANGE, "pass the end");
    REFUSED_BY(NULL, rdma_device_fill(over, 0, 16), RDMA_ERR_RANGE, "pass the end");
    REFUSED_BY(NULL, rdma_exact_add(&sum, (double *)over, 2), RDMA_ERR_RANGE, "pass the end");
    OK(rdma_put(ctx, over, right, host, 8)); /* whose range the context remembers */
    REFUSED(rdma_put(ctx, over, right, host, 16), RDMA_ERR_RANGE, "device allocation");
    OK(rdma_fence(ctx));

    app_map(gap);
    write_key(over, 16, (uint64_t)me);
    OK(rdma_put(ctx, over, right, host, 16));
    OK(rdma_fence(ctx));
    ck_assert(is_filled(host, 16, (uint64_t)left, 0));
    app_unmap(gap);
    REFUSED(rdma_put(ctx, over, right, host, 16), RDMA_ERR_RANGE, "device allocation");
    close_memory();
}
END_TEST

START_TEST(an_array_that_has_lost_a_chunk_counts_as_freed)
{
    static char host[SMALL];
    open_memory();
    OK(rdma_register_global(ctx, host, SMALL, NULL));
    OK(rdma_put(ctx, seam - 8, right, host, 8));
    OK(rdma_put(ctx, seam - 8, right, host + 8, 16));
    app_unmap(seam);
    REFUSED(rdma_fence(ctx), RDMA_ERR_ARGUMENT, "was freed");
    OK(rdma_discard(ctx));

    app_map(seam);
    OK(rdma_register_local(ctx, seam - 8, 16, NULL));
    app_unmap(seam);
    REFUSED(rdma_put(ctx, seam - 8, right, host, 16), RDMA_ERR_UNREGISTERED, "was freed");
    app_map(seam);
    close_memory();
}
END_TEST

START_TEST(so_it_is_for_a_plan)
{
    open_memory();
    for (enum ring_kind kind = RING_GRID; kind <= RING_INDEX; kind++) {
        struct ring ring = ring_open(kind, APP_DEVICE, kind == RING_GRID);
        char *const spare = ring.array;
        ring.array = gap - RING_BLOCK - 8;
        REFUSED(ring_begin(&ring), RDMA_ERR_RANGE, "ends after 1008");
        ring.array = seam - RING_BLOCK - 8;
        for (int step = 0; step < 4; step++)
            ring_step(&ring);
        OK(ring_begin(&ring));
        app_unmap(seam);
        REFUSED(ring_end(&ring), RDMA_ERR_ARGUMENT, "was freed");
        app_map(seam);
        ring.array = spare;
        ring_close(&ring, APP_DEVICE);
    }
    close_memory();
}
END_TEST

/* The first array lies in one chunk, the second goes on into the next, and the third lies there. */
START_TEST(a_plans_arrays_share_chunks)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = 8, .interior = {1}, .lo = {1}};
    rdma_halo_t *halo = NULL;
    open_memory();
    OK(rdma_halo_create(ctx, &grid, 3, (rdma_field_t[]){field, field, field}, 0, &halo));
    OK(rdma_halo_begin(halo, (void *[]){first, seam - 8, seam + 8}));
    OK(rdma_halo_end(halo));
    OK(rdma_halo_begin(halo, (void *[]){first, seam - 8, first + 16}));
    app_unmap(seam);
    REFUSED(rdma_halo_end(halo), RDMA_ERR_ARGUMENT, "field 1 was freed");
    app_map(seam);
    OK(rdma_halo_destroy(halo));
    close_memory();
}
END_TEST

static void *refuse_an_overrun(void *unused)
{
    REFUSED_BY(NULL, rdma_device_fill(gap - 8, 0, 16), RDMA_ERR_RANGE, "pass the end");
    OK(rdma_device_fill(seam - 8, 0, 16));
    return unused;
}

START_TEST(a_thread_without_a_context_learns_the_bounds)
{
    pthread_t thread;
    open_memory();
    ck_assert(!pthread_create(&thread, NULL, refuse_an_overrun, NULL) &&
              !pthread_join(thread, NULL));
    close_memory();
}
END_TEST

START_TEST(a_driver_that_hides_its_chunks_causes_no_refusal)
{
    SKIP_UNLESS(standin(), "only the stand-in can change its ways");
    open_memory();
    standin()->set_quirks(STANDIN_HIDES_CHUNKS);
    write_key(seam - 8, 16, 1);
    expect_key(seam - 8, 16, 1);
    standin()->set_quirks(0);
    close_memory();
}
END_TEST

GROUP("virtual-memory", SETUP_CONTEXT, &transfers_cross_from_one_chunk_into_the_next,
      &what_runs_into_a_gap_is_refused_until_that_is_mapped,
      &an_array_that_has_lost_a_chunk_counts_as_freed, &so_it_is_for_a_plan,
      &a_plans_arrays_share_chunks, &a_thread_without_a_context_learns_the_bounds,
      &a_driver_that_hides_its_chunks_causes_no_refusal);
