/* Long lists and long runs of short transfers, which the library may take a block at a time. */
#include "support/harness.h"

#include <stdio.h>

enum { LONGEST = 3000, WIDEST = 65 };
enum naming { BY_PID, GLOBAL, NAMINGS };

static struct {
    size_t count, size;
    enum naming naming;
    bool unequal, to_one;
} shape;

static size_t elements_on(int pid)
{
    return shape.unequal ? 700 + 311 * (size_t)(pid % 3) : 1000;
}

static uint64_t bits_of(int origin, size_t i)
{
    return scramble(scramble(shape.count * 64 + (uint64_t)origin) + i);
}

static int pid_of(int origin, size_t i)
{
    return shape.to_one ? (origin + 1) % nprocs : (int)(bits_of(origin, i) % (size_t)nprocs);
}

/* An eighth of the entries name the first or the last element of a region. */
static size_t element_of(int origin, size_t i)
{
    const uint64_t bits = bits_of(origin, i) >> 16;
    const size_t count = elements_on(pid_of(origin, i));
    return bits % 16 < 2 ? bits % 16 * (count - 1) : bits / 16 % count;
}

static int64_t elements_before(int end)
{
    int64_t count = 0;
    for (int pid = 0; pid < end; pid++)
        count += (int64_t)elements_on(pid);
    return count;
}

static int64_t indices[LONGEST];
static int pids[LONGEST];
static char region[1400 * WIDEST], expected[sizeof region];
static char values[LONGEST * WIDEST], got[sizeof values];

static rdma_indices_t make_list(rdma_slot_t slot)
{
    for (size_t i = 0; i < shape.count; i++) {
        pids[i] = pid_of(me, i);
        indices[i] = (int64_t)element_of(me, i);
        indices[i] += shape.naming == GLOBAL ? elements_before(pids[i]) : 0;
    }
    return (rdma_indices_t){slot, shape.count, indices, .pids = shape.naming ? NULL : pids};
}

/* A later entry is bad too, and the first one must be named. */
static void refuse_at(rdma_indices_t *list, size_t position)
{
    const size_t last = list->count - 1;
    const int64_t end = list->pids ? (int64_t)elements_on(pids[position]) : elements_before(nprocs);
    char words[40];
    snprintf(words, sizeof words, "[%zu]", position);
    indices[last] = -1;
    indices[position] = position % 2 ? end : -1;
    REFUSED(rdma_put_indexed(ctx, got, list, shape.size), RDMA_ERR_RANGE, words);
    REFUSED(rdma_get_indexed(ctx, list, values, shape.size), RDMA_ERR_RANGE, words);
    indices[position] = 0;
    pids[position] = position % 2 ? nprocs : -1;
    if (list->pids)
        REFUSED(rdma_put_indexed(ctx, got, list, shape.size), RDMA_ERR_PID, words);
    *list = make_list(list->slot);
}

/* Applies all processes' lists to `expected`. With `step` 0, each has one value for all entries. */
static void predict(bool xors, size_t step)
{
    char value[WIDEST];
    for (size_t n = 0; n < shape.count * (size_t)nprocs; n++) {
        const int origin = (int)(n / shape.count);
        const size_t i = n % shape.count;
        if (pid_of(origin, i) != me)
            continue;
        char *to = expected + element_of(origin, i) * shape.size;
        fill(value, shape.size, 100 + (uint64_t)origin, i * step);
        for (size_t at = 0; at < shape.size; at++)
            to[at] = (char)(xors ? to[at] ^ value[at] : value[at]);
    }
}

static void xor_in(const rdma_indices_t *list, bool one_value)
{
    const rdma_type_t types[] = {[1] = RDMA_TYPE_UINT8,
                                 [2] = RDMA_TYPE_UINT16,
                                 [4] = RDMA_TYPE_UINT32,
                                 [8] = RDMA_TYPE_UINT64};
    OK(rdma_accumulate_indexed(ctx, values, one_value ? 1 : shape.count, list, types[shape.size],
                               RDMA_OP_XOR));
    OK(rdma_fence(ctx));
    predict(true, one_value ? 0 : shape.size);
}

static void try_shape(size_t bad_position)
{
    const size_t size = shape.size, own = elements_on(me) * size;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, region, own, &slot));
    rdma_indices_t list = make_list(slot);
    fill(region, own + size, (uint64_t)me, 0);
    fill(values, shape.count * size, 100 + (uint64_t)me, 0);
    memcpy(expected, region, own + size);
    OK(rdma_get_indexed(ctx, &list, got, size));
    refuse_at(&list, bad_position);
    OK(rdma_put_indexed(ctx, values, &list, size));
    OK(rdma_fence(ctx));
    for (size_t i = 0; i < shape.count; i++)
        EXPECT(is_filled(got + i * size, size, (uint64_t)pids[i], element_of(me, i) * size),
               "get %zu is wrong", i);
    predict(false, size);
    for (int one_value = 0; one_value < 2 && size <= 8 && 8 % size == 0; one_value++) {
        EXPECT(!memcmp(region, expected, own + size), "the region is wrong");
        xor_in(&list, one_value);
    }
    EXPECT(!memcmp(region, expected, own + size), "the region is wrong");
    OK(rdma_deregister(ctx, slot));
}

/* The tables' lengths have no common factor, so their entries meet in ever new ways. */
START_TEST(lists_of_any_length_and_naming_give_the_loops_result)
{
    const size_t counts[] = {511, 512, 513, 1024, 1031, 2047, LONGEST};
    const size_t sizes[] = {1, 2, 3, 4, 8, 12, 16, 64, WIDEST};
    const size_t positions[] = {0, 7, 8, 15, 16, 255, 510, 511, 512, 701, 1023};
    for (size_t turn = 0; turn < amount(72, 504); turn++) {
        shape.count = counts[turn % COUNT_OF(counts)];
        shape.size = sizes[turn % COUNT_OF(sizes)];
        shape.naming = (enum naming)(turn % NAMINGS);
        shape.unequal = turn & 2;
        shape.to_one = turn & 4;
        snprintf(test_position, sizeof test_position, "turn %zu: ", turn);
        try_shape(positions[turn % COUNT_OF(positions)] % shape.count);
    }
}
END_TEST

enum { RUNS = 40, RUN = 300, PUTS = RUNS * RUN };

static char large[3 * MIB], image[sizeof large];

static size_t size_of_put(size_t i)
{
    return i / RUN % 2 ? 8 : 1 + scramble(i / RUN) % 80;
}

/* Most of the puts overlap, at one end of the region or the other. */
static size_t offset_of_put(int origin, size_t i)
{
    const uint64_t bits = scramble((uint64_t)origin * PUTS + i);
    const size_t last = sizeof large - size_of_put(i), near = bits / 4 % 5000;
    return bits % 4 == 0 ? bits / 4 % last : bits % 4 == 1 ? near : last - near;
}

/* The model's regions are smaller than a core's cache, and this one is not. */
START_TEST(runs_of_short_puts_into_a_large_region_keep_their_order)
{
    char value[80];
    OK(rdma_register_global(ctx, large, sizeof large, NULL));
    for (size_t i = 0; i < PUTS; i++) {
        fill(value, size_of_put(i), (uint64_t)me, i);
        OK(rdma_put_copy(ctx, value, 0, large + offset_of_put(me, i), size_of_put(i)));
    }
    OK(rdma_fence(ctx));
    for (int origin = 0; me == 0 && origin < nprocs; origin++) {
        for (size_t i = 0; i < PUTS; i++)
            fill(image + offset_of_put(origin, i), size_of_put(i), (uint64_t)origin, i);
    }
    ck_assert(memcmp(large, image, sizeof large) == 0);
}
END_TEST

GROUP("long-lists", SETUP_CONTEXT, &lists_of_any_length_and_naming_give_the_loops_result,
      &runs_of_short_puts_into_a_large_region_keep_their_order);

/* What happens at the call does not depend on the transport, but may on the number of processes. */
JOBS()
{
    plain("long-lists", "3", "", QUICK);
    plain("long-lists", "8", "", ONE_MPI);
    plain("long-lists", "9", "RDMA_TRANSPORT=msg", ONE_MPI);
    plain("long-lists", "2", "RDMA_TRANSPORT=rma", SOAK);
    plain("long-lists", "alone", "", SOAK);
}
