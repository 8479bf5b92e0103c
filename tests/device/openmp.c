/* Transfers and halos on OpenMP's device memory, of which the library is told nothing. Another
 * compiler may build this, so it uses neither Check nor the harness. */
#include <omp.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 20000, SMALL = 3, UNTOUCHED = -1 };

#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define OK(call) EXPECT((call) == RDMA_SUCCESS)

static rdma_t *ctx;
static int me, left, right;

static void expect(int holds, int line, const char *text)
{
    if (!holds) {
        fprintf(stderr, "pid %d: line %d: %s\n", me, line, text);
        exit(EXIT_FAILURE);
    }
}

/* Sets the first `count` numbers on the device to first, first + 1 and so on. */
static void number_on_device(int *device, int count, int first)
{
#pragma omp target is_device_ptr(device)
    for (int i = 0; i < count; i++)
        device[i] = first + i;
}

static int is_numbered_on_device(const int *device, int count, int first)
{
    int wrong = 0;
#pragma omp target is_device_ptr(device) map(tofrom : wrong)
    for (int i = 0; i < count; i++)
        wrong += device[i] != first + i;
    return wrong == 0;
}

static void allocated_memory_shifts_in_place(void)
{
    const int device = omp_get_default_device();
    int *array = omp_target_alloc(COUNT * sizeof *array, device), seen[SMALL];
    rdma_slot_t slot;
    number_on_device(array, COUNT, me * COUNT);
    OK(rdma_register_global(ctx, array, COUNT * sizeof *array, &slot));
    OK(rdma_put(ctx, array, right, array, COUNT * sizeof *array));
    OK(rdma_get(ctx, right, array + 1, seen, sizeof seen));
    OK(rdma_fence(ctx));
    EXPECT(is_numbered_on_device(array, COUNT, left * COUNT));
    EXPECT(seen[0] == right * COUNT + 1 && seen[SMALL - 1] == right * COUNT + SMALL);
    OK(rdma_deregister(ctx, slot));
    omp_target_free(array, device);
}

static void twins_are_never_confused(void)
{
    static int storage[COUNT];
    int *host = storage, *twin = NULL;
    rdma_slot_t slots[2];
    host[0] = host[COUNT - 1] = UNTOUCHED;
#pragma omp target data map(alloc : host[:COUNT])
    {
#pragma omp target data use_device_ptr(host)
        twin = host;
        EXPECT(twin != host); /* or this compiler proves nothing */
        number_on_device(twin, COUNT, me * COUNT);
        OK(rdma_register_global(ctx, host, sizeof storage, &slots[0]));
        OK(rdma_register_global(ctx, twin, sizeof storage, &slots[1]));

        OK(rdma_put(ctx, twin, right, twin, sizeof storage));
        OK(rdma_fence(ctx));
        EXPECT(is_numbered_on_device(twin, COUNT, left * COUNT));
        EXPECT(host[0] == UNTOUCHED && host[COUNT - 1] == UNTOUCHED);

        OK(rdma_put(ctx, &me, right, host, sizeof me));
        OK(rdma_fence(ctx));
        EXPECT(host[0] == left && is_numbered_on_device(twin, COUNT, left * COUNT));
        OK(rdma_deregister(ctx, slots[0]));
        OK(rdma_deregister(ctx, slots[1]));
    }
}

/* A deferred kernel writes the interior. The caller waits for it, as the library cannot. */
static void a_halo_follows_deferred_work(void)
{
    const int device = omp_get_default_device(), nprocs = rdma_nprocs(ctx), first = me * COUNT;
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {
        .elem_size = sizeof(int), .interior = {COUNT}, .lo = {SMALL}, .hi = {SMALL}};
    int *array = omp_target_alloc((COUNT + 2 * SMALL) * sizeof *array, device);
    rdma_halo_t *halo;
    OK(rdma_halo_create(ctx, &grid, 1, &field, 0, &halo));
    for (int step = 0; step < 3; step++) {
#pragma omp target is_device_ptr(array) nowait
        for (int i = 0; i < COUNT; i++)
            array[SMALL + i] = step + first + i;
#pragma omp taskwait
        OK(rdma_halo_exchange(halo, (void *[]){array}));
        EXPECT(is_numbered_on_device(array, SMALL, step + (left + 1) * COUNT - SMALL));
        EXPECT(is_numbered_on_device(array + SMALL + COUNT, SMALL, step + right * COUNT));
    }
    OK(rdma_halo_destroy(halo));
    omp_target_free(array, device);
}

int main(void)
{
    OK(rdma_init(MPI_COMM_WORLD, &ctx));
    const int nprocs = rdma_nprocs(ctx);
    me = rdma_pid(ctx);
    left = (me + nprocs - 1) % nprocs;
    right = (me + 1) % nprocs;
    EXPECT(omp_get_num_devices() > 0);
    omp_set_default_device(me % omp_get_num_devices());

    allocated_memory_shifts_in_place();
    twins_are_never_confused();
    a_halo_follows_deferred_work();
    OK(rdma_finalize(ctx));
    if (me == 0)
        printf("OpenMP target on %d processes: correct\n", nprocs);
    return EXIT_SUCCESS;
}
