/* What an rdma_exact_t holds. layout/exact_kernel.h explains digits and positions. */
#ifndef RDMAI_EXACT_DIGITS_H
#define RDMAI_EXACT_DIGITS_H

#define KERNEL_ON_CPU
#include "layout/exact_kernel.h"
#include "util/common.h"

/* This many additions of up to 2^52 cannot overflow a digit. */
#define ADDITIONS_MAX 2040

struct __attribute__((may_alias)) exact_sum {
    int64_t digit[EXACT_DIGITS];
    uint64_t additions; /* no digit has had more since the last carry */
    uint64_t infinities;
};

_Static_assert(sizeof(struct exact_sum) <= sizeof(rdma_exact_t), "a sum fits its public type");

static inline struct exact_sum *open_sum(rdma_exact_t *sum)
{
    return (struct exact_sum *)sum;
}

/* False for most bytes that were never zeroed. */
static inline bool may_be_sum(const rdma_exact_t *given)
{
    const struct exact_sum *sum = (const struct exact_sum *)given;
    return sum->additions <= ADDITIONS_MAX && sum->infinities <= MET_NAN;
}

#define NO_SUM "the bytes at %p are no sum; start one with all zeros"

/* Keeps the value, and brings every digit but the last into [0, 2^32). */
void rdmai_exact_carry(struct exact_sum *sum);

/* Comes before up to `count` additions to any one digit. */
static inline void allow_additions(struct exact_sum *sum, size_t count)
{
    if (UNLIKELY(sum->additions + count > ADDITIONS_MAX))
        rdmai_exact_carry(sum);
    sum->additions += count;
}

/* Counts as one addition. */
static ALWAYS_INLINE void add_pair(struct exact_sum *sum, struct digit_pair pair)
{
    sum->digit[pair.digit] += pair.low;
    sum->digit[pair.digit + 1] += pair.high;
}

/* Adds any integer at a position. */
static inline void add_integer(struct exact_sum *sum, int64_t value, uint32_t position)
{
    allow_additions(sum, 2);
    add_pair(sum, pair_at((uint32_t)value, position));
    add_pair(sum, pair_at(value >> DIGIT_BITS, position + DIGIT_BITS));
}

#endif
