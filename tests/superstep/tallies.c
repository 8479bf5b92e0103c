/* Indexed sums of one number, with twice as many indices as elements, which travel as counts. */
#include "context/context.h"
#include "support/harness.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST = 700, LONGEST = 6 * MOST + 300 };
enum spread { EVEN, SPARSE, CROWDED, FIRST_PID, SPREADS };

static struct {
    enum spread spread;
    bool unequal;
    size_t count;
} shape;

static int64_t indices[LONGEST];

static size_t elements_on(int pid)
{
    return shape.unequal ? (size_t[]){MOST, 0, 161}[pid % 3] : 480;
}

static size_t elements_before(int end)
{
    size_t count = 0;
    for (int pid = 0; pid < end; pid++)
        count += elements_on(pid);
    return count;
}

/* CROWDED names one element more often than a byte counts, but only late in the list. */
static size_t index_of(int origin, size_t i)
{
    const size_t total = elements_before(nprocs);
    const size_t index = scramble((uint64_t)origin * LONGEST + i) % total;
    return shape.spread == SPARSE                             ? index / 400 * 400
           : shape.spread == CROWDED && i + 290 > shape.count ? total - 1
           : shape.spread == FIRST_PID                        ? index % elements_on(0)
                                                              : index;
}

static rdma_indices_t make_list(rdma_slot_t slot)
{
    for (size_t i = 0; i < shape.count; i++)
        indices[i] = (int64_t)index_of(me, i);
    return (rdma_indices_t){slot, shape.count, .indices = indices};
}

/* Defines a trial of one type. Its sums of integers wrap round, and those of floats are rounded. */
#define DEFINE_TRIAL(name, number_t, type)                                                         \
    static void name(rdma_t *queue)                                                                \
    {                                                                                              \
        number_t region[MOST + 1], expected[MOST + 1];                                             \
        const size_t first = elements_before(me), own = elements_on(me);                           \
        const number_t value = (number_t)scramble((uint64_t)me + 1);                               \
        rdma_slot_t slot;                                                                          \
        for (size_t i = 0; i <= MOST; i++)                                                         \
            region[i] = expected[i] = (number_t)i;                                                 \
        OK(rdma_register_global(ctx, region, own * sizeof value, &slot));                          \
        const rdma_indices_t list = make_list(slot);                                               \
        indices[shape.count - 1] = shape.unequal ? -1 : (int64_t)elements_before(nprocs);          \
        REFUSED_BY(queue, rdma_accumulate_indexed(queue, &value, 1, &list, type, RDMA_OP_SUM),     \
                   RDMA_ERR_RANGE, "indices[");                                                    \
        make_list(slot);                                                                           \
        OK(rdma_accumulate_indexed(queue, &value, 1, &list, type, RDMA_OP_SUM));                   \
        OK(rdma_fence(ctx));                                                                       \
        for (size_t n = 0; n < shape.count * (size_t)nprocs; n++) {                                \
            const size_t i = index_of((int)(n / shape.count), n % shape.count) - first;            \
            if (i < own)                                                                           \
                expected[i] = (number_t)(expected[i] + (number_t)scramble(n / shape.count + 1));   \
        }                                                                                          \
        for (size_t i = 0; i <= MOST; i++)                                                         \
            EXPECT(region[i] == expected[i], "element %zu of " #number_t " is wrong", i);          \
        OK(rdma_deregister(ctx, slot));                                                            \
    }

DEFINE_TRIAL(try_int8, uint8_t, RDMA_TYPE_INT8)
DEFINE_TRIAL(try_uint8, uint8_t, RDMA_TYPE_UINT8)
DEFINE_TRIAL(try_int16, uint16_t, RDMA_TYPE_INT16)
DEFINE_TRIAL(try_uint16, uint16_t, RDMA_TYPE_UINT16)
DEFINE_TRIAL(try_int32, uint32_t, RDMA_TYPE_INT32)
DEFINE_TRIAL(try_uint32, uint32_t, RDMA_TYPE_UINT32)
DEFINE_TRIAL(try_int64, uint64_t, RDMA_TYPE_INT64)
DEFINE_TRIAL(try_uint64, uint64_t, RDMA_TYPE_UINT64)
DEFINE_TRIAL(try_float, float, RDMA_TYPE_FLOAT)

START_TEST(a_long_sum_gives_the_loops_result)
{
    void (*const trials[])(rdma_t *) = {try_int8,   try_uint8, try_int16,  try_uint16, try_int32,
                                        try_uint32, try_int64, try_uint64, try_float};
    rdma_t *thread = NULL;
    OK(rdma_thread_queue(ctx, 0, &thread));
    for (size_t turn = 0; turn < COUNT_OF(trials) * SPREADS * 2; turn++) {
        shape.spread = (enum spread)(turn % SPREADS);
        shape.unequal = turn / SPREADS % 2;
        shape.count = 2 * elements_before(nprocs) + turn % 3 * 150;
        snprintf(test_position, sizeof test_position, "turn %zu: ", turn);
        trials[turn % COUNT_OF(trials)](turn % 7 ? ctx : thread);
    }
}
END_TEST

static void add_to_elements(rdma_slot_t slot, size_t count, size_t first, size_t elements)
{
    int64_t *list = malloc(count * sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i] = (int64_t)(first + i % elements);
    OK(rdma_accumulate_indexed(ctx, &(int64_t){1}, 1,
                               &(rdma_indices_t){slot, count, .indices = list}, RDMA_TYPE_INT64,
                               RDMA_OP_SUM));
    free(list);
}

START_TEST(it_writes_no_other_element_and_counts_as_its_list)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), own = 2 * page / sizeof(int64_t);
    const size_t count = 2 * own * (size_t)nprocs;
    int64_t *region =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int64_t sent = 0;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, region, 2 * page, &slot));
    ck_assert_int_eq(mprotect(region, page, PROT_READ), 0);
    OK(rdma_stats_start(ctx));
    add_to_elements(slot, count, own * (size_t)right + own / 2, 1);
    add_to_elements(slot, count, own * (size_t)right + own / 2, own / 2);
    OK(rdma_fence(ctx));
    ck_assert_int_eq(region[own / 2], (int64_t)count + 4 * (int64_t)nprocs);
    OK(rdma_stats_get(ctx, RDMA_STAT_SENT, &sent));
    ck_assert_int_eq(sent, (int64_t)(2 * count * sizeof *region));
    OK(rdma_deregister(ctx, slot));
    munmap(region, 2 * page);
}
END_TEST

START_TEST(only_a_long_list_travels_as_counts)
{
    enum { OWN = 400 };
    static int64_t region[OWN];
    const size_t count = (size_t)nprocs * 2 * OWN, first = OWN * (size_t)right;
    const struct buffer *batch = &ctx->queue.to[right].batch;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, region, sizeof region, &slot));
    add_to_elements(slot, count - 1, first, OWN);
    ck_assert_uint_gt(batch->used, count);
    OK(rdma_fence(ctx));
    add_to_elements(slot, count, first, OWN);
    ck_assert_uint_lt(batch->used, OWN + 100);
    OK(rdma_fence(ctx));
    ck_assert_int_eq(region[OWN - 1], 4 * nprocs - 1);
}
END_TEST

/* The put is a rendezvous, which lands early unless the fence sees that the sum comes before it. */
START_TEST(it_keeps_its_place_among_the_writes)
{
    enum { OWN = 1 << 16 };
    static int64_t region[OWN], zeros[OWN];
    const size_t count = (size_t)nprocs * 2 * OWN, last = OWN * (size_t)right + OWN - 1;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, region, sizeof region, &slot));
    add_to_elements(slot, count, last, 1);
    OK(rdma_put(ctx, zeros, right, region, sizeof region));
    OK(rdma_fence(ctx));
    ck_assert_int_eq(region[OWN - 1], 0);
    region[OWN - 1] = 1;
    OK(rdma_put(ctx, zeros, right, region, sizeof region));
    add_to_elements(slot, count, last, 1);
    OK(rdma_fence(ctx));
    ck_assert_int_eq(region[OWN - 1], (int64_t)count);
}
END_TEST

GROUP("tallies", SETUP_CONTEXT, &a_long_sum_gives_the_loops_result,
      &it_writes_no_other_element_and_counts_as_its_list, &only_a_long_list_travels_as_counts,
      &it_keeps_its_place_among_the_writes);

JOBS()
{
    plain("tallies", "3", "", QUICK);
    plain("tallies", "2", "RDMA_TRANSPORT=msg", ONE_MPI);
}
