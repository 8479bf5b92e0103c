/* The helpers that describe fields and pencils as boxes, against layouts that are written out. */
#include "support/harness.h"

#include <rdma_halo.h>

static void expect_box(int line, const rdma_box_t *got, rdma_box_t expected)
{
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        EXPECT(got->first[d] == expected.first[d] && got->count[d] == expected.count[d] &&
                   got->stride[d] == expected.stride[d],
               "line %d: dimension %d has first %lld, count %zu and stride %td", line, d,
               (long long)got->first[d], got->count[d], got->stride[d]);
    EXPECT(got->offset == expected.offset && got->array == expected.array,
           "line %d: offset %zu in array %d", line, got->offset, got->array);
    EXPECT(memcmp(got->reserved, expected.reserved, sizeof got->reserved) == 0,
           "line %d: the reserved members are not zero", line);
}

/* The arguments are a box's first, count, stride, offset and array. */
#define IS_BOX(got, ...) expect_box(__LINE__, &(got), (rdma_box_t){__VA_ARGS__, {0}})

START_TEST(a_field_gives_its_interior_and_its_whole)
{
    /* The array is 11 x 9 x 4. The fourth dimension is to be ignored. */
    rdma_field_t field = {.interior = {5, 4, 3, 7},
                          .lo = {1, 2, 0, 7},
                          .hi = {2, 0, 1, 7},
                          .padding = {0, 3, 0, 7},
                          .padding_lo = {3, 0, 0, 7}};
    const size_t first[3] = {10, 1, 30};
    rdma_box_t interior, whole;
    memset(&interior, 1, sizeof interior);
    memset(&whole, 1, sizeof whole);
    OK(rdma_field_boxes(ctx, 3, &field, first, &interior, &whole));
    IS_BOX(interior, {10, 1, 30}, {5, 4, 3}, {36, 4, 1}, 152, 0);
    IS_BOX(whole, {9, -1, 30}, {8, 6, 4}, {36, 4, 1}, 108, 0);

    field.order = RDMA_ORDER_FORTRAN;
    OK(rdma_field_boxes(ctx, 3, &field, NULL, &interior, NULL));
    OK(rdma_field_boxes(ctx, 3, &field, NULL, NULL, &whole));
    IS_BOX(interior, {0, 0, 0}, {5, 4, 3}, {1, 11, 99}, 26, 0);
    IS_BOX(whole, {-1, -2, 0}, {8, 6, 4}, {1, 11, 99}, 3, 0);

    field = (rdma_field_t){.interior = {0, 0}, .lo = {2, 0}};
    OK(rdma_field_boxes(ctx, 2, &field, first, &interior, &whole));
    IS_BOX(interior, {10, 1}, {0, 0}, {1, 1}, 2, 0);
    IS_BOX(whole, {8, 1}, {2, 0}, {1, 1}, 0, 0);
}
END_TEST

START_TEST(an_invalid_field_is_refused_and_changes_no_box)
{
    const rdma_field_t sound = {.interior = {4, 4}, .hi = {1, 1}};
    rdma_box_t box = {.offset = 77};
#define BAD_FIELD(words, ...)                                                                      \
    REFUSED(rdma_field_boxes(ctx, __VA_ARGS__, &box, &box), RDMA_ERR_ARGUMENT, words)
    BAD_FIELD("ndims is 0", 0, &sound, NULL);
    BAD_FIELD("ndims is 7", 7, &sound, NULL);
    BAD_FIELD("field is NULL", 2, NULL, NULL);
    BAD_FIELD("order 2", 2, &(rdma_field_t){.order = (rdma_order_t)2}, NULL);
    BAD_FIELD("overflows in dimension 1", 2, &(rdma_field_t){.lo = {0, SIZE_MAX}, .hi = {0, 2}},
              NULL);
    BAD_FIELD("overflows in dimension 1", 2, &(rdma_field_t){.padding_lo = {0, SIZE_MAX}}, NULL);
    BAD_FIELD("overflows in dimension 0", 2, &(rdma_field_t){.interior = {4 * GIB, 4 * GIB}}, NULL);
    BAD_FIELD("positions overflow in dimension 1", 2, &sound, (size_t[]){0, INT64_MAX - 3});
    BAD_FIELD("positions overflow in dimension 0", 2, &sound, (size_t[]){SIZE_MAX, 0});
    IS_BOX(box, {0}, {0}, {0}, 77, 0);
}
END_TEST

static rdma_box_t got[3];

static void pencils_of(int pid, rdma_pencils_t pencils)
{
    memset(got, 1, sizeof got);
    OK(rdma_pencil_boxes(ctx, &pencils, pid, got));
}

static void check_three_rows_or_columns(void)
{
    rdma_pencils_t pencils = {.extents = {8, 2, 4}, .procs = {3, 1}};
    pencils_of(2, pencils);
    IS_BOX(got[0], {0, 2, 0}, {8, 0, 4}, {1, 8, 8}, 0, 0);
    IS_BOX(got[1], {6, 0, 0}, {2, 2, 4}, {1, 2, 4}, 0, 1);
    IS_BOX(got[2], {6, 0, 0}, {2, 2, 4}, {1, 2, 4}, 0, 2);
    pencils.larger_last = 1;
    pencils_of(0, pencils);
    IS_BOX(got[0], {0, 0, 0}, {8, 0, 4}, {1, 8, 8}, 0, 0);
    pencils_of(2, pencils);
    IS_BOX(got[0], {0, 1, 0}, {8, 1, 4}, {1, 8, 8}, 0, 0);
    IS_BOX(got[1], {5, 0, 0}, {3, 2, 4}, {1, 3, 6}, 0, 1);

    pencils_of(1, (rdma_pencils_t){.extents = {8, 5, 4}, .procs = {1, 3}, .axis_contiguous = 1});
    IS_BOX(got[0], {0, 0, 2}, {8, 5, 1}, {1, 8, 40}, 0, 0);
    IS_BOX(got[1], {0, 0, 2}, {8, 5, 1}, {5, 1, 5}, 0, 1);
    IS_BOX(got[2], {0, 2, 0}, {8, 2, 4}, {4, 32, 1}, 0, 2);
}

/* Pid 6 is in row 1 and column 2. */
static void check_two_rows_of_four(void)
{
    /* As in 2decomp-fft. */
    pencils_of(6, (rdma_pencils_t){.extents = {17, 13, 11}, .procs = {2, 4}, .larger_last = 1});
    IS_BOX(got[0], {0, 6, 5}, {17, 7, 3}, {1, 17, 119}, 0, 0);
    IS_BOX(got[1], {8, 0, 5}, {9, 13, 3}, {1, 9, 117}, 0, 1);
    IS_BOX(got[2], {8, 6, 0}, {9, 3, 11}, {1, 9, 27}, 0, 2);

    /* As in cuDecomp, with transpose_axis_contiguous. */
    pencils_of(6, (rdma_pencils_t){.extents = {17, 13, 11}, .procs = {2, 4}, .axis_contiguous = 1});
    IS_BOX(got[0], {0, 7, 6}, {17, 6, 3}, {1, 17, 102}, 0, 0);
    IS_BOX(got[1], {9, 0, 6}, {8, 13, 3}, {39, 1, 13}, 0, 1);
    IS_BOX(got[2], {9, 7, 0}, {8, 3, 11}, {11, 88, 1}, 0, 2);
}

START_TEST(pencils_have_the_expected_layouts)
{
    /* The first of any number of rows has 3 cells here, or 2 if the last are larger. */
    const size_t n = 2 * (size_t)nprocs + 1;
    rdma_pencils_t pencils = {.extents = {n, n, 0}, .procs = {nprocs, 1}};
    pencils_of(0, pencils);
    IS_BOX(got[1], {0, 0, 0}, {3, n, 0}, {1, 3, 3 * (ptrdiff_t)n}, 0, 1);
    pencils.larger_last = 1;
    pencils_of(nprocs - 1, pencils);
    IS_BOX(got[2], {(int64_t)n - 3, 0, 0}, {3, n, 0}, {1, 3, 3 * (ptrdiff_t)n}, 0, 2);
    if (nprocs == 3)
        check_three_rows_or_columns();
    if (nprocs == 8)
        check_two_rows_of_four();
}
END_TEST

START_TEST(invalid_pencils_are_refused)
{
    const rdma_pencils_t sound = {.extents = {4, 4, 4}, .procs = {1, nprocs}};
#define BAD_PENCILS(words, ...)                                                                    \
    REFUSED(rdma_pencil_boxes(ctx, &(rdma_pencils_t){__VA_ARGS__}, 0, got), RDMA_ERR_ARGUMENT,     \
            words)
    BAD_PENCILS("2 rows and", .procs = {2, nprocs});
    BAD_PENCILS("-1 rows and", .procs = {-1, -nprocs});
    BAD_PENCILS("and 0 columns", .procs = {nprocs, 0});
    BAD_PENCILS("2147483647 rows", .procs = {INT32_MAX, INT32_MAX});
    BAD_PENCILS("reserved", .procs = {1, nprocs}, .reserved[11] = 1);
    BAD_PENCILS("overflows in dimension 2", .procs = {1, nprocs}, .extents = {MIB, MIB, GIB});
    REFUSED(rdma_pencil_boxes(ctx, NULL, 0, got), RDMA_ERR_ARGUMENT, "pencils is NULL");
    REFUSED(rdma_pencil_boxes(ctx, &sound, 0, NULL), RDMA_ERR_ARGUMENT, "boxes is NULL");
    REFUSED(rdma_pencil_boxes(ctx, &sound, nprocs, got), RDMA_ERR_PID, "no pid");
    REFUSED(rdma_pencil_boxes(ctx, &sound, -1, got), RDMA_ERR_PID, "no pid -1");
}
END_TEST

GROUP("box-shapes", SETUP_CONTEXT, &a_field_gives_its_interior_and_its_whole,
      &an_invalid_field_is_refused_and_changes_no_box, &pencils_have_the_expected_layouts,
      &invalid_pencils_are_refused);
