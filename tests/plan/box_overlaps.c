/* What a box plan finds out about cells that its pieces share. The models check the results of
 * exchanges, which would also be right if a plan always assumed the worst. */
#include "plan/strided/strided.h"
#include "support/harness.h"

/* An array has two square blocks with a ring of ghosts each. */
enum { INNER = 40, OUTER = INNER + 2, BLOCK = OUTER * OUTER, CELLS = 2 * BLOCK };

static double cells[2 * CELLS];

static struct strided_plan *create(rdma_boxes_t boxes)
{
    rdma_halo_t *halo;
    OK(rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_DOUBLE, 1, 0, &halo));
    return (struct strided_plan *)halo;
}

static bool is_aliased(struct strided_plan *plan, double *first, double *second)
{
    OK(rdma_halo_exchange(&plan->halo, (void *[]){first, second}));
    return plan->aliased;
}

/* The ghosts lie between the rows of the sources. With a `shift`, targets take cells of those. */
static struct strided_plan *create_halo(size_t shift)
{
    rdma_box_t sources[2], targets[2];
    for (size_t i = 0; i < 2; i++) {
        const int64_t row = (2 * (int64_t)me + (int64_t)i) * INNER;
        sources[i] =
            (rdma_box_t){{row, 0}, {INNER, INNER}, {OUTER, 1}, i * BLOCK + OUTER + 1, 0, {0}};
        targets[i] =
            (rdma_box_t){{row - 1, -1}, {OUTER, OUTER}, {OUTER, 1}, i * BLOCK + shift, 0, {0}};
    }
    return create(
        (rdma_boxes_t){2, {2 * (int64_t)nprocs * INNER, INNER}, 2, 2, sources, targets, 1, {0}});
}

/* Each process has some rows of a square in array 0, and gets as many columns in array 1. */
static struct strided_plan *create_transpose(void)
{
    const size_t width = INNER / (size_t)nprocs + 1, all = width * (size_t)nprocs;
    const int64_t first = me * (int64_t)width;
    const rdma_box_t rows = {{first, 0}, {width, all}, {(ptrdiff_t)all, 1}, 0, 0, {0}};
    const rdma_box_t columns = {{0, first}, {all, width}, {1, (ptrdiff_t)all}, 0, 1, {0}};
    return create((rdma_boxes_t){2, {0}, 1, 1, &rows, &columns, 2, {0}});
}

START_TEST(ghosts_between_the_sources_are_no_aliases)
{
    ck_assert(!is_aliased(create_halo(0), cells, NULL));
    ck_assert(is_aliased(create_halo(1), cells, NULL));
}
END_TEST

START_TEST(arrays_are_aliases_while_their_addresses_meet)
{
    struct strided_plan *plan = create_transpose();
    const size_t count = plan->halo.arrays[0].size / sizeof *cells;
    ck_assert(!is_aliased(plan, cells, cells + count));
    ck_assert(is_aliased(plan, cells, cells));
    ck_assert(is_aliased(plan, cells, cells));
    ck_assert(!is_aliased(plan, cells + count, cells));
    ck_assert(is_aliased(plan, cells + count - 1, cells));
    ck_assert(is_aliased(plan, cells, cells + count - 1));
}
END_TEST

/* The targets lie between the sources, 256 cells apart. */
START_TEST(aliases_are_not_sought_among_billions_of_cells)
{
    const size_t count = ((size_t)1 << 22) + 2;
    const rdma_box_t source = {{0}, {me == 0 ? count : 0}, {256}, 0, 0, {0}};
    const rdma_box_t target = {{0}, {me == 0 ? count : 0}, {256}, 1, 0, {0}};
    const struct strided_plan *plan =
        create((rdma_boxes_t){1, {0}, 1, 1, &source, &target, 1, {0}});
    ck_assert(plan->aliased_within == (me == 0));
}
END_TEST

START_TEST(only_cells_with_several_copies_on_one_process_are_listed)
{
    struct strided_plan *transpose = create_transpose(), *halo = create_halo(0);
    OK(rdma_halo_set_op(&transpose->halo, RDMA_OP_SUM));
    ck_assert_uint_eq(transpose->reverse.slots.used + transpose->reverse.masks.used, 0);

    /* Those are corners of blocks, which have three copies. */
    OK(rdma_halo_set_op(&halo->halo, RDMA_OP_SUM));
    const size_t listed = BUFFER_COUNT(&halo->reverse.slots, uint64_t);
    ck_assert_uint_eq(listed, nprocs == 1 ? 8 * 3 : 4 * 3 + 4 * 2);
}
END_TEST

GROUP("box-overlaps", SETUP_CONTEXT, &ghosts_between_the_sources_are_no_aliases,
      &arrays_are_aliases_while_their_addresses_meet,
      &aliases_are_not_sought_among_billions_of_cells,
      &only_cells_with_several_copies_on_one_process_are_listed);
