/* No value traps or leaves a floating-point flag, unless the caller's own arithmetic would. The
 * arrays are on the host, and with a stand-in on the device too. */
#include "support/application.h"

#include <fenv.h>

#define TRAPS (FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO | FE_UNDERFLOW)
#define COUNT ((size_t)32)
#define QUIET_COUNT 12

/* Zeros, subnormals, 1, the largest, infinities, quiet NaNs, and last the signalling ones. */
static const uint64_t doubles[] = {0,
                                   0x8000000000000000,
                                   1,
                                   0x800fffffffffffff,
                                   0x3ff0000000000000,
                                   0x47efffffffffffff,
                                   0x7fefffffffffffff,
                                   0xffefffffffffffff,
                                   0x7ff0000000000000,
                                   0xfff0000000000000,
                                   0x7ff8000000000000,
                                   0xfff8000000000123,
                                   0x7ff0000000000001,
                                   0xfff4000000000000};
static const uint32_t floats[COUNT_OF(doubles)] = {
    0,          0x80000000, 1,          0x807fffff, 0x3f800000, 0x00800000, 0x7f7fffff,
    0xff7fffff, 0x7f800000, 0xff800000, 0x7fc00000, 0xffc00123, 0x7f800001, 0xffa00000};

static size_t size_of(rdma_type_t type)
{
    return type == RDMA_TYPE_DOUBLE ? sizeof(double) : sizeof(float);
}

static void set_number(char *numbers, size_t index, rdma_type_t type, size_t value)
{
    memcpy(numbers + index * size_of(type),
           type == RDMA_TYPE_DOUBLE ? (const void *)&doubles[value] : &floats[value],
           size_of(type));
}

/* Some CPUs cannot trap, and then the flags alone tell. */
static void watch_exceptions(bool trapping)
{
    feclearexcept(FE_ALL_EXCEPT);
    if (trapping)
        feenableexcept(TRAPS);
}

static void expect_no_exception(void)
{
    fedisableexcept(TRAPS);
    ck_assert_int_eq(fetestexcept(TRAPS), 0);
}

/* A cell has two numbers. The first cells have each value twice, and the others two that differ. */
static void exchange(rdma_field_t field, bool trapping, char *device, char *cells)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const size_t size = 2 * COUNT * field.elem_size;
    rdma_halo_t *halo = NULL;
    for (size_t i = 0; i < 2 * COUNT; i++)
        set_number(cells, 2 * COUNT + i, field.type, (i < COUNT ? i / 2 : i) % COUNT_OF(doubles));
    if (device)
        app_copy(device, cells, size);
    watch_exceptions(trapping);
    OK(rdma_halo_create(ctx, &grid, 1, &field, 0, &halo));
    OK(rdma_halo_exchange(halo, (void *[]){device ? device : cells}));
    OK(rdma_halo_begin(halo, (void *[]){device ? device : cells}));
    OK(rdma_halo_end(halo));
    OK(rdma_halo_destroy(halo));
    expect_no_exception();
    if (device)
        app_copy(cells, device, size);
}

START_TEST(a_reduced_wire_takes_any_value)
{
    static const double scales[] = {0, 1, 0x1p-1074, 0x1p1023};
    char plain[4 * COUNT * sizeof(double)], trapped[sizeof plain];
    char *device = getenv("TEST_DEVICE") ? app_alloc(APP_DEVICE, sizeof plain) : NULL;
    rdma_field_t field = {.interior = {COUNT}, .lo = {COUNT}};
    for (field.type = RDMA_TYPE_DOUBLE; field.type <= RDMA_TYPE_FLOAT; field.type++) {
        field.elem_size = 2 * size_of(field.type);
        for (field.wire = RDMA_WIRE_FLOAT; field.wire <= RDMA_WIRE_FIXED8; field.wire++) {
            for (size_t i = 0; i < COUNT_OF(scales); i++) {
                field.scale = scales[i];
                exchange(field, false, NULL, plain);
                exchange(field, true, device, trapped);
                ck_assert_mem_eq(plain, trapped, COUNT * field.elem_size);
            }
        }
    }
    if (device)
        app_free(APP_DEVICE, device);
}
END_TEST

START_TEST(a_scale_that_is_no_number_is_refused)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}};
    rdma_field_t field = {.elem_size = 8, .interior = {1}, .wire = RDMA_WIRE_FIXED8};
    rdma_halo_t *halo = NULL;
    for (size_t i = QUIET_COUNT - 1; i < COUNT_OF(doubles); i++) {
        memcpy(&field.scale, &doubles[i], sizeof field.scale);
        watch_exceptions(true);
        REFUSED(rdma_halo_create(ctx, &grid, 1, &field, 0, &halo), RDMA_ERR_ARGUMENT, "finite");
        expect_no_exception();
    }
}
END_TEST

/* Every pair of values meets, in an accumulate and in a plan whose two cells have one label. */
static void combine(rdma_type_t type, rdma_op_t op)
{
    enum { PAIRS = QUIET_COUNT * QUIET_COUNT };
    double target[PAIRS], source[PAIRS], cells[2 * PAIRS];
    const size_t size = PAIRS * size_of(type);
    rdma_halo_t *halo = NULL;
    rdma_slot_t slot;
    for (size_t i = 0; i < PAIRS; i++) {
        set_number((char *)target, i, type, i / QUIET_COUNT);
        set_number((char *)source, i, type, i % QUIET_COUNT);
    }
    memcpy(cells, target, size);
    memcpy((char *)cells + size, source, size);
    watch_exceptions(true);
    OK(rdma_register_global(ctx, target, size, &slot));
    OK(rdma_accumulate(ctx, source, right, target, PAIRS, type, op));
    OK(rdma_fence(ctx));
    OK(rdma_deregister(ctx, slot));
    OK(rdma_halo_create_shared_points(ctx, 2, (int64_t[]){me, me}, type, PAIRS, 0, &halo));
    OK(rdma_halo_set_op(halo, op));
    OK(rdma_halo_exchange(halo, (void *[]){cells}));
    OK(rdma_halo_destroy(halo));
    expect_no_exception();
    ck_assert_mem_eq(cells, target, size);
}

START_TEST(minima_and_maxima_take_quiet_nans)
{
    for (rdma_type_t type = RDMA_TYPE_DOUBLE; type <= RDMA_TYPE_FLOAT; type++) {
        combine(type, RDMA_OP_MIN);
        combine(type, RDMA_OP_MAX);
    }
}
END_TEST

GROUP("float-traps", SETUP_CONTEXT, &a_reduced_wire_takes_any_value,
      &a_scale_that_is_no_number_is_refused, &minima_and_maxima_take_quiet_nans);
