/* The bits of each collective, for every algorithm, number of processes and placement. */
#include "collective/collective.h" /* before the harness declares a global `ctx` */
#include "transport/payload.h"

#include "collective/sample.h"
#include "support/model.h"

#include <math.h>

/* Runs the collective twice in one fence, the second time in place. */
static void try_shape(struct shape shape, uint64_t key)
{
    struct sample apart = sample_of(shape, key), in_place = sample_of(shape, key + 1);
    char *own = in_place.dst + (shape.kind == COLLECTIVE_ALLGATHER ? (size_t)me * shape.count : 0);
    OK(queue_sample(&apart));
    if (key % 2) /* the second then has the round to itself */
        OK(rdma_fence(ctx));
    if (shape.kind != COLLECTIVE_EXACT)
        memcpy(own, in_place.src, in_place.src_size);
    OK(queue_between(&shape, shape.kind == COLLECTIVE_EXACT ? in_place.src : own, in_place.dst));
    OK(rdma_fence(ctx));
    finish_sample(&apart);
    finish_sample(&in_place);
}

/* 0 if it rides in the round, and then 1, 2 and 3 for a tree, one slice and several slices. */
static int method_of(struct shape shape)
{
    const size_t room = round_up(operand_size(&shape), 8);
    const bool gathers = shape.kind == COLLECTIVE_EXSCAN || shape.kind == COLLECTIVE_ALLGATHER;
    if (payload_fits(&ctx->net, gathers ? 0 : room, gathers ? room : 0))
        return 0;
    const struct algorithm it = rdmai_choose_algorithm(&ctx->net, &shape);
    shape.count = 1;
    if (it.next == rdmai_choose_algorithm(&ctx->net, &shape).next)
        return 1;
    return it.piece * (size_t)nprocs >= it.size ? 2 : 3;
}

/* The least count that takes this method or a later one, or 0 if there is none. */
static size_t threshold(struct shape shape, int method)
{
    size_t low = 0, high = 64 * MIB / unit_of(&shape);
    shape.count = high;
    if (method_of(shape) < method)
        return 0;
    while (high - low > 1) {
        shape.count = (low + high) / 2;
        *(method_of(shape) >= method ? &high : &low) = shape.count;
    }
    return high;
}

static void try_thresholds(int last_method)
{
    for (enum collective_kind kind = COLLECTIVE_ALLREDUCE; kind <= COLLECTIVE_EXACT; kind++) {
        struct shape shape = usual_shape(kind, 1);
        try_shape(shape, 0);
        for (int method = 1; method <= last_method; method++) {
            const size_t count = threshold(shape, method);
            shape.root = kind == COLLECTIVE_BROADCAST ? method % nprocs : 0;
            for (shape.count = count - 1; count > 0 && shape.count <= count; shape.count++)
                try_shape(shape, shape.count < count ? 1 : 1 + (uint64_t)method);
        }
    }
}

START_TEST(both_sides_of_each_threshold_have_the_promised_bits)
{
    try_thresholds(nprocs <= 5 ? 3 : (int)amount(2, 3)); /* a second slice starts at megabytes */
    ck_assert(nprocs == 1 || threshold(usual_shape(COLLECTIVE_ALLREDUCE, 1), 3) > 0);
}
END_TEST

/* With these terms, a sum from left to right, or in any other pairs, gives another number. */
START_TEST(a_sum_is_folded_in_pairs)
{
    const double terms[] = {0x1p53, 1, 1, 1, 1, 0, 1, 0};
    const double folds[] = {0,          0x1p53,     0x1p53,     0x1p53,    0x1p53 + 2,
                            0x1p53 + 4, 0x1p53 + 4, 0x1p53 + 4, 0x1p53 + 4};
    const double term = me < 8 ? terms[me] : 0;
    double sum = -1, before = -1;
    OK(rdma_allreduce(ctx, &term, &sum, 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
    OK(rdma_exscan(ctx, &term, &before, 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
    OK(rdma_fence(ctx));
    EXPECT(sum == folds[nprocs < 8 ? nprocs : 8], "the sum is %a", sum);
    EXPECT(before == folds[me < 8 ? me : 8], "the prefix is %a", before);
}
END_TEST

/* The round fills up on the way, so that the last ones are large although they are short. */
START_TEST(every_type_and_operation_works_in_one_fence)
{
    static struct sample samples[2 * TYPE_COUNT * OP_COUNT];
    for (size_t count = 3; count < 100; count *= 11) {
        size_t used = 0;
        for (size_t i = 0; i < COUNT_OF(samples); i++) {
            const struct shape shape = {.count = count,
                                        .kind = i % 2 ? COLLECTIVE_EXSCAN : COLLECTIVE_ALLREDUCE,
                                        .type = (uint8_t)(i / 2 % TYPE_COUNT),
                                        .op = (uint8_t)(i / 2 / TYPE_COUNT)};
            if (shape.op == RDMA_OP_COPY || !suits((rdma_op_t)shape.op, (rdma_type_t)shape.type))
                continue;
            samples[used] = sample_of(shape, i);
            OK(queue_sample(&samples[used++]));
        }
        OK(rdma_fence(ctx));
        while (used > 0)
            finish_sample(&samples[--used]);
    }
}
END_TEST

START_TEST(special_numbers_survive_every_route)
{
    enum { COUNT = LARGE_SIZE / sizeof(double) };
    static double from[COUNT], to[COUNT];
    for (size_t count = 3; count <= COUNT; count += COUNT - 3) {
        from[0] = -0.0;
        from[1] = me == nprocs - 1 ? NAN : 1;
        from[2] = me == 0 ? INFINITY : -1;
        OK(rdma_allreduce(ctx, from, to, count, RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
        OK(rdma_fence(ctx));
        ck_assert(to[0] == 0 && signbit(to[0]) && isnan(to[1]) && to[2] == INFINITY);
    }
}
END_TEST

/* Replaces `ctx` with a context of the processes whose `order` is not negative, in that order. */
static void try_placement(int order)
{
    const int saved[] = {me, nprocs};
    rdma_t *const all = ctx;
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, order < 0 ? MPI_UNDEFINED : 0, order, &comm);
    if (order >= 0) {
        OK(rdma_init(comm, &ctx));
        MPI_Comm_rank(comm, &me);
        MPI_Comm_size(comm, &nprocs);
        try_thresholds(2);
        OK(rdma_finalize(ctx));
        MPI_Comm_free(&comm);
    }
    ctx = all;
    me = saved[0];
    nprocs = saved[1];
    OK(rdma_fence(ctx)); /* the others wait here, where they yield their cores */
}

/* On two hosts, the alternating order is round-robin, and the subsets are unequal. */
START_TEST(the_bits_do_not_depend_on_the_placement)
{
    const int half = (nprocs + 1) / 2, alternating = me % half * 2 + me / half;
    try_placement(alternating);
    for (int count = nprocs - 1; count >= 3 && count >= nprocs - (int)amount(2, 8); count--)
        try_placement(me >= count ? -1 : count % 2 ? alternating : nprocs - me);
}
END_TEST

GROUP("collective-results", SETUP_CONTEXT, &both_sides_of_each_threshold_have_the_promised_bits,
      &a_sum_is_folded_in_pairs, &every_type_and_operation_works_in_one_fence,
      &special_numbers_survive_every_route);
GROUP("collective-placements", SETUP_CONTEXT, &the_bits_do_not_depend_on_the_placement);

#define ALL "collective-results collective-fences collective-refusals"

JOBS()
{
    plain(ALL, "alone", "", QUICK);
    plain(ALL, "3", "", QUICK);
    plain(ALL, "2", "RDMA_TRANSPORT=rma RDMA_CHECK=1", 0);
    plain(ALL, "5", "RDMA_TRANSPORT=msg RDMA_DENSE_MAX=0", ONE_MPI);
    plain(ALL " collective-placements", "2x4,3", "", ONE_MPI);
    plain("collective-results", "3x3,1,2", "RDMA_DENSE_MAX=0 RUN_PLACEMENT=round-robin", 0);
    plain(ALL " collective-placements", "2x5", "RDMA_DENSE_MAX=0", SOAK);
    on_each_transport(ALL " collective-placements", "11", "", SOAK);
}
