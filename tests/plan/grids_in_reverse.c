/* Grid plans with RDMA_HALO_TYPED. The random ones are in grids.c. */
#include "support/grid_model.h"

#include <sys/mman.h>

enum { SIDE = 4 };

/* A periodic square of 2 x 2 cells on each process, whose second dimension wraps. */
struct square {
    rdma_grid_t grid;
    rdma_field_t field;
};

static struct square square_of(rdma_type_t type, size_t elem_size)
{
    return (struct square){
        {.ndims = 2, .procs = {nprocs, 1}, .periodic = {1, 1}},
        {.elem_size = elem_size, .interior = {2, 2}, .lo = {1, 1}, .hi = {1, 1}, .type = type}};
}

static rdma_halo_t *create_square(struct square square)
{
    rdma_halo_t *halo;
    OK(rdma_halo_create(ctx, &square.grid, 1, &square.field, RDMA_HALO_TYPED, &halo));
    return halo;
}

static bool is_interior(int cell)
{
    return cell / SIDE % (SIDE - 1) != 0 && cell % SIDE % (SIDE - 1) != 0;
}

static void set_square(int8_t *cells, int interior, int ghosts)
{
    for (int i = 0; i < SIDE * SIDE; i++)
        cells[i] = (int8_t)(is_interior(i) ? interior : ghosts);
}

static void expect_square(const int8_t *cells, int interior, int ghosts)
{
    for (int i = 0; i < SIDE * SIDE; i++)
        EXPECT(cells[i] == (is_interior(i) ? interior : ghosts), "cell %d is %d", i, cells[i]);
}

/* Each cell of the square has three copies. */
static void sum_square(rdma_halo_t *halo, int8_t *cells, void *array)
{
    set_square(cells, 10, 1);
    OK(rdma_halo_exchange(halo, &array));
    expect_square(cells, 13, 1);
}

START_TEST(ghosts_are_read_at_the_beginning_and_owners_at_the_end)
{
    rdma_halo_t *halo = create_square(square_of(RDMA_TYPE_INT8, 1));
    int8_t cells[SIDE * SIDE];
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    set_square(cells, 10, 1);
    OK(rdma_halo_begin(halo, (void *[]){cells}));
    REFUSED(rdma_halo_set_op(halo, RDMA_OP_COPY), RDMA_ERR_BUSY, "in flight");
    set_square(cells, 20, 7);
    OK(rdma_halo_end(halo));
    expect_square(cells, 23, 7);
    OK(rdma_halo_destroy(halo));
}
END_TEST

/* The process's copies to itself are not made either. */
START_TEST(neighbours_with_different_operations_write_nothing)
{
    struct square square = square_of(RDMA_TYPE_INT8, 1);
    rdma_halo_t *box = create_square(square), *star;
    int8_t cells[SIDE * SIDE];
    OK(rdma_halo_create(ctx, &square.grid, 1, &square.field, RDMA_HALO_TYPED | RDMA_HALO_STAR,
                        &star));
    for (int turn = 0; nprocs > 1 && turn < 4; turn++) {
        rdma_halo_t *halo = turn % 2 ? star : box;
        const rdma_op_t usual = turn < 2 ? RDMA_OP_COPY : RDMA_OP_MAX;
        const bool notices = me == 0 || left == 0 || right == 0;
        OK(rdma_halo_set_op(halo, me == 0 ? RDMA_OP_SUM : usual));
        set_square(cells, 1, 2);
        REFUSED(rdma_halo_exchange(halo, (void *[]){cells}),
                notices ? RDMA_ERR_MISMATCH : RDMA_SUCCESS, "RDMA_OP_SUM");
        if (notices)
            expect_square(cells, 1, 2);
    }
    OK(rdma_halo_set_op(box, RDMA_OP_SUM));
    sum_square(box, cells, cells);
    OK(rdma_halo_destroy(box));
    OK(rdma_halo_destroy(star));
}
END_TEST

/* A shortage that only costs a bitmap is no error. */
START_TEST(an_operation_without_memory_changes_nothing)
{
    int8_t cells[SIDE * SIDE];
    int refusals = 0;
    for (long turn = 1, failed = 1; failed; turn++) {
        rdma_halo_t *halo = create_square(square_of(RDMA_TYPE_INT8, 1));
        spied.allocations = 0;
        spied.fail_at = turn;
        const rdma_status_t status = rdma_halo_set_op(halo, RDMA_OP_SUM);
        spied.fail_at = 0;
        long seen[] = {spied.allocations >= turn, status != RDMA_SUCCESS};
        REFUSED(status, status ? RDMA_ERR_NO_MEMORY : RDMA_SUCCESS, "reverse");
        MPI_Allreduce(MPI_IN_PLACE, seen, 2, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
        failed = seen[0];
        refusals += (int)seen[1];
        if (!status)
            OK(rdma_halo_set_op(halo, RDMA_OP_COPY));
        set_square(cells, 5, 0);
        OK(rdma_halo_exchange(halo, (void *[]){cells}));
        expect_square(cells, 5, 5);

        OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
        const long before = spied.allocations;
        sum_square(halo, cells, cells);
        OK(rdma_halo_set_op(halo, RDMA_OP_MIN));
        ck_assert_int_eq(spied.allocations, before);
        OK(rdma_halo_destroy(halo));
    }
    ck_assert_int_gt(refusals, 3);
}
END_TEST

/* Only the pages of the square are touched. */
START_TEST(cells_may_lie_beyond_32_bits)
{
    struct square square = square_of(RDMA_TYPE_INT8, 1);
    square.field.padding_lo[0] = ((size_t)1 << 32) / SIDE + 1;
    const size_t start = square.field.padding_lo[0] * SIDE, size = start + (size_t)SIDE * SIDE;
    int8_t *array = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(array, MAP_FAILED);
    ck_assert_int_eq(mprotect(array + start - SIDE, page_size(), PROT_READ | PROT_WRITE), 0);
    rdma_halo_t *halo = create_square(square);
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    sum_square(halo, array + start, array);
    OK(rdma_halo_destroy(halo));
    munmap(array, size);
}
END_TEST

/* The last process alone has `odd` for its second field. */
static void expect_refusal(rdma_field_t odd, unsigned odd_flags, rdma_status_t status,
                           const char *words)
{
    const struct square square = square_of(RDMA_TYPE_DOUBLE, 16);
    const bool last = me == nprocs - 1;
    const rdma_field_t fields[] = {square.field, last ? odd : square.field};
    rdma_halo_t *halo;
    REFUSED(
        rdma_halo_create(ctx, &square.grid, 2, fields, last ? odd_flags : RDMA_HALO_TYPED, &halo),
        status, words);
}

START_TEST(types_must_be_stated_and_agree)
{
    const rdma_field_t sound = square_of(RDMA_TYPE_DOUBLE, 16).field;
    rdma_field_t reduced = sound, padded = sound;
    reduced.wire = RDMA_WIRE_FLOAT;
    padded.padding_lo[1] = SIZE_MAX - 2;
    expect_refusal(reduced, RDMA_HALO_TYPED, RDMA_ERR_ARGUMENT, "field 1 has a reduced wire");
    expect_refusal(padded, RDMA_HALO_TYPED, RDMA_ERR_ARGUMENT, "overflows in dimension 1");
    expect_refusal(square_of((rdma_type_t)13, 16).field, RDMA_HALO_TYPED, RDMA_ERR_ARGUMENT,
                   "unknown type 13");
    expect_refusal(square_of(RDMA_TYPE_DOUBLE, 12).field, RDMA_HALO_TYPED, RDMA_ERR_ARGUMENT,
                   "elem_size, 12");
    expect_refusal(sound, RDMA_HALO_TYPED | RDMA_HALO_DEVICE, RDMA_ERR_ARGUMENT, "flags");
    if (nprocs == 1)
        return;
    expect_refusal(square_of(RDMA_TYPE_INT64, 16).field, RDMA_HALO_TYPED, RDMA_ERR_MISMATCH,
                   "field 1's type");
    expect_refusal(sound, RDMA_HALO_BOX, RDMA_ERR_MISMATCH, "flags");
}
END_TEST

/* Corners have seven copies, which lie on one process or on several. The plan meets its arrays
 * before its first reverse operation, or after. */
START_TEST(cubes_of_mixed_types_fold_in_order)
{
    static const rdma_field_t cells[MODEL_FIELDS_MAX] = {
        {.elem_size = 8, .type = RDMA_TYPE_DOUBLE},
        {.elem_size = 16, .type = RDMA_TYPE_COMPLEX_FLOAT, .parity = RDMA_PARITY_ODD, .compact = 1},
        {.elem_size = 6, .type = RDMA_TYPE_INT16, .order = RDMA_ORDER_FORTRAN}};
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct model model = {
            .seed = seed, .grid = {.ndims = 3, .periodic = {1, 1, 1}}, .flags = RDMA_HALO_TYPED};
        OK(rdma_grid_choose(ctx, NULL, &model.grid));
        for (int f = 0; f < MODEL_FIELDS_MAX; f++) {
            rdma_field_t field = cells[f];
            for (int d = 0; d < 3; d++) {
                field.lo[d] = 2;
                field.hi[d] = 1 + (size_t)me % 2;
                field.padding_lo[d] = (size_t)(me + d) % 3;
            }
            model_add_field(&model, field, (size_t[]){5, 3, 4});
        }
        model_open(&model);
        REFUSED(rdma_halo_set_op(model.halo, RDMA_OP_MAX), RDMA_ERR_ARGUMENT, "COMPLEX_FLOAT");
        for (uint64_t step = seed; step < seed + 3; step++) {
            model_set_op(&model, (rdma_op_t)(step % (RDMA_OP_PRODUCT + 1)));
            model_exchange(&model);
            model_begin(&model);
            model_end(&model);
        }
        ck_assert(me > 0 || model.ghosts_folded > 0);
        model_close(&model);
    }
}
END_TEST

GROUP("reverse-grids", SETUP_CONTEXT, &ghosts_are_read_at_the_beginning_and_owners_at_the_end,
      &neighbours_with_different_operations_write_nothing,
      &an_operation_without_memory_changes_nothing, &cells_may_lie_beyond_32_bits,
      &types_must_be_stated_and_agree, &cubes_of_mixed_types_fold_in_order);

GROUP("device-reverse-grids", SETUP_CONTEXT, &cubes_of_mixed_types_fold_in_order);
