/* Exact sums of host arrays. MPI is not running, and there is no context. */
#include "cases.h"

#include "exact/exact.h"
#include "exact/terms.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

const struct exact_loops *fast_math_loops(void);

static const struct exact_loops *all_loops;

static void by_each_loop(const struct sum_case *sample)
{
    for (const struct exact_loops *loops = all_loops; loops->name; loops++) {
        rdma_exact_t sum = {0};
        loops->add((struct exact_sum *)&sum, sample->x, sample->y, sample->count);
        expect_reference(sample, &sum, loops->name);
    }
}

START_TEST(every_instruction_set_gives_the_same_sum)
{
    all_loops = rdmai_exact_loops();
    for (const struct exact_loops *loops = all_loops; loops->name; loops++)
        printf("trying the %s loops\n", loops->name);
    each_case(amount(ROUNDS, 100 * ROUNDS), by_each_loop);
}
END_TEST

/* The distance decides how many slices a block needs, and the largest terms allow none. */
START_TEST(two_terms_may_lie_at_any_distance)
{
    static const int exponents[] = {1023, 1022, 1021, 1020, 0, -900};
    all_loops = rdmai_exact_loops();
    for (size_t i = 0; i < 2 * COUNT_OF(exponents); i++) {
        for (int distance = 0; distance < 600; distance++) {
            const double large = ldexp(i % 2 ? 2 - 0x1p-52 : -2 + 0x1p-52, exponents[i / 2]);
            const double terms[8] = {large, ldexp(1 + 0x1p-52, exponents[i / 2] - distance)};
            struct sum_case sample = {.count = COUNT_OF(terms), .x = terms};
            snprintf(sample.name, sizeof sample.name, "%a and %a", terms[0], terms[1]);
            OK(rdma_exact_add(&sample.reference, terms, 1));
            OK(rdma_exact_add(&sample.reference, terms + 1, 1));
            by_each_loop(&sample);
        }
    }
}
END_TEST

START_TEST(the_compilers_flags_do_not_matter)
{
    all_loops = fast_math_loops();
    each_case(amount(ROUNDS / 4, ROUNDS), by_each_loop);
}
END_TEST

/* Deals random stretches to a few sums, which are merged as they are and in packed form. */
static void in_random_parts(const struct sum_case *sample)
{
    rdma_exact_t sums[3] = {0};
    uint64_t state = sample->count;
    for (size_t done = 0, part; done < sample->count; done += part) {
        part = min_size(draw(&state, 2 + sample->count / 3), sample->count - done);
        OK(add_terms(&sums[draw(&state, COUNT_OF(sums))], sample->x + done,
                     sample->y ? sample->y + done : NULL, part));
    }
    char total[1 + EXACT_PACKED_MAX] = {0}, packed[1 + EXACT_PACKED_MAX];
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        rdmai_exact_pack(&sums[i], packed + 1);
        rdmai_exact_add_packed(total + 1, packed + 1);
    }
    const size_t size = rdmai_exact_pack(&sample->reference, packed);
    EXPECT(size % 8 == 0 && memcmp(total + 1, packed, size) == 0, "%s differs when packed",
           sample->name);
    rdma_exact_merge(&sums[0], &sums[1]);
    rdma_exact_merge(&sums[0], &sums[2]);
    expect_reference(sample, &sums[0], "in parts");
}

START_TEST(calls_and_merges_may_share_the_terms_in_any_way)
{
    const long allocations = spied.allocations;
    each_case(amount(ROUNDS / 2, 50 * ROUNDS), in_random_parts);
    ck_assert_int_eq(spied.allocations, allocations);
}
END_TEST

static uint64_t value_bits;

static void sum_and_round(const void *argument)
{
    const struct sum_case *sample = argument;
    rdma_exact_t sum = {0};
    OK(add_terms(&sum, sample->x, sample->y, sample->count));
    expect_reference(sample, &sum, "in another floating-point state");
    EXPECT(bits_of(rdma_exact_value(&sum)) == value_bits, "%s rounds differently", sample->name);
}

static void in_other_states(const struct sum_case *sample)
{
    value_bits = bits_of(rdma_exact_value(&sample->reference));
    in_each_float_state(sum_and_round, sample);
}

START_TEST(the_callers_floating_point_state_does_not_matter)
{
    each_case(amount(8, ROUNDS), in_other_states);
}
END_TEST

/* The terms have every bit set, and lie at each position within a digit. */
START_TEST(many_equal_terms_overflow_no_digit)
{
    enum { COUNT = 1 << 13 };
    for (int shift = 0; shift < 64; shift++) {
        const double term = ldexp(shift < 32 ? 2 - 0x1p-52 : -2 + 0x1p-52, shift);
        rdma_exact_t one = {0}, added = {0}, merged = {0};
        OK(rdma_exact_add(&one, &term, 1));
        for (int i = 0; i < COUNT; i++) {
            OK(rdma_exact_add(&added, &term, 1));
            if (i % 16 == 0 || shift % 32 == 13)
                rdma_exact_merge(&merged, &one);
        }
        EXPECT(rdma_exact_value(&added) == COUNT * term, "added %a", term);
        EXPECT(rdma_exact_value(&merged) == COUNT * term / (shift % 32 == 13 ? 1 : 16), "merged %a",
               term);
    }
}
END_TEST

/* Merging a sum into itself doubles its terms. */
static rdma_exact_t repeated(double term, int doublings)
{
    rdma_exact_t sum = {0};
    OK(rdma_exact_add(&sum, &term, 1));
    while (doublings-- > 0)
        rdma_exact_merge(&sum, &sum);
    return sum;
}

START_TEST(a_sum_holds_two_to_the_62_terms)
{
    const rdma_exact_t thirds = repeated(1.0 / 3, 62);
    ck_assert(rdma_exact_value(&thirds) == 0x1p62 / 3);
    for (int sign = -1; sign <= 1; sign += 2) {
        rdma_exact_t sum = repeated(sign * DBL_MAX, 62), copy = repeated(0x1p-1074, 0);
        ck_assert(rdma_exact_value(&sum) == sign * (double)INFINITY);

        char packed[EXACT_PACKED_MAX], opposite[EXACT_PACKED_MAX];
        rdma_exact_merge(&sum, &copy);
        ck_assert_uint_eq(rdmai_exact_pack(&sum, packed), EXACT_PACKED_MAX);
        copy = repeated(-sign * DBL_MAX, 62);
        rdmai_exact_pack(&copy, opposite);
        rdmai_exact_add_packed(packed, opposite);
        rdma_exact_merge(&sum, &copy);
        ck_assert(rdma_exact_value(&sum) == 0x1p-1074);
        ck_assert(rdmai_exact_packed_value(packed) == 0x1p-1074);
    }
}
END_TEST

START_TEST(usual_sums_are_short_when_packed)
{
    const char zeros[8] = {0};
    char packed[EXACT_PACKED_MAX];
    rdma_exact_t sum = {0};
    ck_assert(rdmai_exact_pack(&sum, packed) == 8 && memcmp(packed, zeros, 8) == 0);
    OK(rdma_exact_add(&sum, (double[]){-1e6 / 3, 1e-6 / 7}, 2));
    ck_assert_uint_le(rdmai_exact_pack(&sum, packed), 32);
}
END_TEST

struct share {
    const struct sum_case *sample;
    rdma_exact_t sum;
    rdma_status_t status;
};

static void *add_share(void *argument)
{
    struct share *share = argument;
    const struct sum_case *sample = share->sample;
    share->status = add_terms(&share->sum, sample->x, sample->y, sample->count);
    return NULL;
}

static void on_threads(const struct sum_case *sample)
{
    pthread_t threads[3];
    struct share shares[COUNT_OF(threads)];
    if (sample->count < 1000)
        return;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        shares[i] = (struct share){.sample = sample};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, add_share, &shares[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        OK(shares[i].status);
        expect_reference(sample, &shares[i].sum, "on a thread");
    }
}

START_TEST(threads_sum_at_the_same_time)
{
    each_case(2, on_threads);
}
END_TEST

START_TEST(bad_arguments_are_named_and_change_nothing)
{
    const double x[] = {1, 2};
    rdma_exact_t sum = {0}, unset;
    OK(rdma_exact_dot(&sum, x, x, 2));
    OK(rdma_exact_add(&sum, NULL, 0));
    OK(rdma_exact_dot(&sum, NULL, NULL, 0));
    REFUSED(rdma_exact_add(NULL, x, 2), RDMA_ERR_ARGUMENT, "rdma_exact_add: the sum is NULL");
    REFUSED(rdma_exact_add(&sum, NULL, 2), RDMA_ERR_ARGUMENT, "x is NULL");
    REFUSED(rdma_exact_dot(&sum, NULL, x, 2), RDMA_ERR_ARGUMENT, "rdma_exact_dot: x is NULL");
    REFUSED(rdma_exact_dot(&sum, x, NULL, 2), RDMA_ERR_ARGUMENT, "y is NULL");
    REFUSED(rdma_exact_dot(&sum, x, x, (size_t)-2), RDMA_ERR_ARGUMENT, "is the count negative?");
    fill(&unset, sizeof unset, 1, 0);
    REFUSED(rdma_exact_add(&unset, x, 2), RDMA_ERR_ARGUMENT, "start one with all zeros");
    rdma_exact_merge(&unset, &sum);
    ck_assert(is_filled(&unset, sizeof unset, 1, 0));
    ck_assert(isnan(rdma_exact_value(&unset)));
    ck_assert(strstr(rdma_last_error(NULL), "rdma_exact_value: the bytes at"));
    rdma_exact_merge(&sum, &unset);
    ck_assert(strstr(rdma_last_error(NULL), "rdma_exact_merge: the bytes at"));

    rdma_exact_merge(&sum, NULL);
    ck_assert(strstr(rdma_last_error(NULL), "rdma_exact_merge: a sum is NULL"));
    ck_assert(isnan(rdma_exact_value(NULL)));
    ck_assert(strstr(rdma_last_error(NULL), "rdma_exact_value: a sum is NULL"));
    ck_assert(rdma_exact_value(&sum) == 5);
}
END_TEST

GROUP("exact-sums", SETUP_NOTHING, &every_instruction_set_gives_the_same_sum,
      &two_terms_may_lie_at_any_distance, &the_compilers_flags_do_not_matter,
      &calls_and_merges_may_share_the_terms_in_any_way,
      &the_callers_floating_point_state_does_not_matter, &many_equal_terms_overflow_no_digit,
      &a_sum_holds_two_to_the_62_terms, &usual_sums_are_short_when_packed,
      &threads_sum_at_the_same_time, &bad_arguments_are_named_and_change_nothing);

JOBS()
{
    plain("exact-sums", "alone", "", QUICK);
}
