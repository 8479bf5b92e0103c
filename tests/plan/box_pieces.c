/* The pieces of box plans: an overlap is one piece, and a cell that is its own source is in none.
 */
#include "plan/strided/strided.h"
#include "support/harness.h"

#include <stdio.h>

static size_t count_pieces(const rdma_halo_t *halo)
{
    return BUFFER_COUNT(&((const struct strided_plan *)halo)->pieces, struct plan_piece);
}

static rdma_status_t create(int ndims, const int64_t *period, const rdma_box_t *source,
                            const rdma_box_t *target, rdma_halo_t **halo)
{
    rdma_boxes_t boxes = {ndims, {0}, 1, 1, source, target, 3, {0}};
    if (period)
        memcpy(boxes.period, period, (size_t)ndims * sizeof *period);
    return rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_INT32, 1, 0, halo);
}

/* The pencils are shifted so that they cross the end of the period. */
START_TEST(a_transpose_has_one_piece_for_each_pair)
{
    const int64_t period[3] = {24, 24, 24};
    rdma_box_t boxes[3];
    rdma_halo_t *halo;
    OK(rdma_pencil_boxes(ctx, &(rdma_pencils_t){{20, 21, 22}, {nprocs, 1}, 1, 0, {0}}, me, boxes));
    for (int d = 0; d < 3; d++)
        boxes[0].first[d] -= 1, boxes[1].first[d] += 47;
    OK(create(3, period, &boxes[0], &boxes[1], &halo));
    EXPECT(count_pieces(halo) == 2 * (size_t)nprocs - 1, "%zu pieces", count_pieces(halo));
    OK(rdma_halo_destroy(halo));
}
END_TEST

static size_t offset_of(const rdma_box_t *box, size_t cell)
{
    size_t offset = box->offset;
    for (int d = 0; d < 3; cell /= box->count[d++])
        offset += cell % box->count[d] * (size_t)box->stride[d];
    return offset;
}

/* The array changes between begin and end, so a cell that is rewritten with itself shows. */
static void check_in_place(rdma_halo_t *halo, const rdma_box_t *source, const rdma_box_t *target,
                           rdma_op_t op)
{
    const size_t count = source->count[0] * source->count[1] * source->count[2];
    int32_t *cells = must_allocate(count * sizeof *cells);
    OK(rdma_halo_set_op(halo, op));
    for (size_t i = 0; i < count; i++)
        cells[i] = (int32_t)i + 1;
    OK(rdma_halo_begin(halo, (void *[]){cells, NULL, NULL}));
    for (size_t i = 0; i < count; i++)
        cells[i] *= -1000;
    OK(rdma_halo_end(halo));
    for (size_t i = 0; i < count; i++) {
        const int32_t from = (int32_t)offset_of(source, i), to = (int32_t)offset_of(target, i);
        const int32_t got = cells[op == RDMA_OP_COPY ? to : from];
        const int32_t moved = op == RDMA_OP_COPY ? from + 1 : -1000 * (from + 1) + to + 1;
        EXPECT(got == (from == to ? -1000 * (from + 1) : moved), "op %d gives %d for %d to %d", op,
               got, from, to);
    }
    free(cells);
}

/* Each process rearranges one array of its own. */
START_TEST(cells_that_are_their_own_sources_are_left_alone)
{
    const struct {
        size_t count[3];
        ptrdiff_t stride[3]; /* of the target; the source has dimension 0 fastest */
        size_t offset, npieces;
    } cases[] = {
        {{5, 6, 7}, {1, 5, 30}, 0, 0},      /* nothing moves */
        {{101, 1, 1}, {-1, 0, 0}, 100, 2},  /* a flip about a cell */
        {{100, 1, 1}, {-1, 0, 0}, 99, 1},   /* a flip between two cells */
        {{9, 7, 5}, {1, -9, 63}, 54, 2},    /* a flip about a plane */
        {{9, 7, 5}, {-1, -9, -63}, 314, 6}, /* a flip about a point */
        {{50, 50, 1}, {50, 1, 0}, 0, 98},   /* a transpose: two pieces for each row but one */
        {{12, 9, 12}, {108, 12, 1}, 0, 22}, /* the same around a dimension that stays */
        {{50, 32, 1}, {32, 1, 0}, 0, 24},   /* an oblong, of which only two corners stay */
        {{9, 9, 9}, {9, 81, 1}, 0, 40},     /* a rotation of the axes about the diagonal */
        {{11, 11, 1}, {11, -1, 0}, 10, 8},  /* a quarter turn */
    };
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        const size_t *count = cases[c].count;
        const rdma_box_t source = {
            .first = {0, 0, 100 * (int64_t)me},
            .count = {count[0], count[1], count[2]},
            .stride = {1, (ptrdiff_t)count[0], (ptrdiff_t)(count[0] * count[1])}};
        rdma_box_t target = source;
        rdma_halo_t *halo;
        memcpy(target.stride, cases[c].stride, sizeof cases[c].stride);
        target.offset = cases[c].offset;
        snprintf(test_position, sizeof test_position, "case %zu", c);
        OK(create(3, NULL, &source, &target, &halo));
        EXPECT(count_pieces(halo) <= cases[c].npieces, "%zu pieces", count_pieces(halo));
        check_in_place(halo, &source, &target, RDMA_OP_COPY);
        check_in_place(halo, &source, &target, RDMA_OP_SUM);
        OK(rdma_halo_destroy(halo));
    }
}
END_TEST

GROUP("box-pieces", SETUP_CONTEXT, &a_transpose_has_one_piece_for_each_pair,
      &cells_that_are_their_own_sources_are_left_alone);
