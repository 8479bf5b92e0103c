/* Merging, rounding and packing sums. All of it is integer arithmetic. */
#include "exact/exact.h"

#include "device/device.h"
#include "exact/digits.h"

#define LAST_DIGIT (EXACT_DIGITS - 1)

/* The canonical form is a sign, and the digits of the magnitude from the lowest that is not 0 to
 * the highest. A sum that is not finite has none. A packed sum is the start of this struct. */
struct canonical_sum {
    uint8_t first, count;
    uint8_t is_negative;
    uint8_t infinities;
    uint32_t digit[EXACT_DIGITS + 1]; /* the extra one is padding */
};

#define HEAD_SIZE offsetof(struct canonical_sum, digit)

_Static_assert(sizeof(struct canonical_sum) == EXACT_PACKED_MAX, "the longest packed sum");

void rdmai_exact_carry(struct exact_sum *sum)
{
    int64_t carry = 0;
    for (size_t i = 0; i < LAST_DIGIT; i++) {
        const int64_t whole = sum->digit[i] + carry;
        sum->digit[i] = (uint32_t)whole;
        carry = whole >> DIGIT_BITS;
    }
    sum->digit[LAST_DIGIT] += carry;
    sum->additions = 0;
}

/* Writes `count` digits of `sign` times the sum. Returns what is left to carry. */
static int64_t carry_into(uint32_t *to, const int64_t *from, size_t count, int64_t sign)
{
    int64_t carry = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t whole = sign * from[i] + carry;
        to[i] = (uint32_t)whole;
        carry = whole >> DIGIT_BITS;
    }
    to[count] = (uint32_t)carry;
    return carry;
}

static void make_canonical(const rdma_exact_t *given, struct canonical_sum *result)
{
    const struct exact_sum *sum = (const struct exact_sum *)given;
    memset(result, 0, HEAD_SIZE + sizeof *result->digit);
    result->infinities = sum->infinities & MET_NAN;
    size_t first = 0, end = result->infinities ? 0 : EXACT_DIGITS;
    while (end > 0 && sum->digit[end - 1] == 0)
        end--;
    while (first < end && sum->digit[first] == 0)
        first++;

    uint32_t digit[EXACT_DIGITS + 1];
    const bool is_negative = carry_into(digit + first, sum->digit + first, end - first, 1) < 0;
    if (is_negative)
        carry_into(digit + first, sum->digit + first, end - first, -1);
    end = min_size(end + 1, EXACT_DIGITS);
    while (end > first && digit[end - 1] == 0)
        end--;
    while (first < end && digit[first] == 0)
        first++;
    if (first == end)
        return;
    result->first = (uint8_t)first;
    result->count = (uint8_t)(end - first);
    result->is_negative = is_negative;
    memcpy(result->digit, digit + first, result->count * sizeof *digit);
    result->digit[result->count] = 0;
}

static void add_canonical(struct exact_sum *sum, const struct canonical_sum *other)
{
    const int64_t sign = other->is_negative ? -1 : 1;
    allow_additions(sum, 1);
    for (size_t i = 0; i < other->count && other->first + i < EXACT_DIGITS; i++)
        sum->digit[other->first + i] += sign * other->digit[i];
    sum->infinities |= other->infinities & MET_NAN;
}

/* The bits of the double that is nearest to a magnitude other than 0. */
static uint64_t round_magnitude(const struct canonical_sum *sum)
{
    const int count = sum->count;
    const int zeros = __builtin_clz(sum->digit[count - 1]);
    const int length = (sum->first + count) * DIGIT_BITS - zeros;

    /* Takes the leading 64 bits, and sets the last of them if any bit follows. */
    const uint64_t second = count > 1 ? sum->digit[count - 2] : 0;
    const uint64_t third = (uint64_t)(count > 2 ? sum->digit[count - 3] : 0) << zeros;
    const uint64_t leading = ((uint64_t)sum->digit[count - 1] << DIGIT_BITS | second) << zeros |
                             third >> DIGIT_BITS | ((uint32_t)third != 0 || count > 3);
    if (length <= FRACTION_BITS + 1) /* then the integer is the double's bits */
        return leading >> (64 - length);

    const int dropped = 63 - FRACTION_BITS;
    const uint64_t half = (uint64_t)1 << (dropped - 1);
    const uint64_t kept = leading >> dropped;
    const bool up = leading % (2 * half) + kept % 2 > half;
    /* The leading bit of `kept` adds 1 to the exponent, and so does a carry out of the fraction. */
    const uint64_t bits = ((uint64_t)(length - FRACTION_BITS - 1) << FRACTION_BITS) + kept + up;
    return bits < DOUBLE_INFINITY ? bits : DOUBLE_INFINITY;
}

static COLD void refuse_null(const char *call)
{
    rdmai_layer_report(call, FAIL(rdmai_layer_job(), RDMA_ERR_ARGUMENT, "a sum is NULL"));
}

double rdma_exact_value(const rdma_exact_t *sum)
{
    if (!sum) {
        refuse_null(__func__);
        return double_of(DOUBLE_NAN);
    }
    struct canonical_sum canonical;
    make_canonical(sum, &canonical);
    if (canonical.infinities == MET_NAN)
        return double_of(DOUBLE_NAN);
    if (canonical.infinities)
        return double_of(DOUBLE_INFINITY |
                         (canonical.infinities == MET_PLUS_INFINITY ? 0 : DOUBLE_SIGN));
    if (canonical.count == 0)
        return 0;
    return double_of(round_magnitude(&canonical) | (canonical.is_negative ? DOUBLE_SIGN : 0));
}

void rdma_exact_merge(rdma_exact_t *sum, const rdma_exact_t *other)
{
    if (!sum || !other) {
        refuse_null(__func__);
        return;
    }
    struct canonical_sum canonical;
    make_canonical(other, &canonical);
    add_canonical(open_sum(sum), &canonical);
}

size_t rdmai_exact_packed_size(const void *packed)
{
    const size_t count = ((const uint8_t *)packed)[offsetof(struct canonical_sum, count)];
    return round_up(HEAD_SIZE + min_size(count, EXACT_DIGITS) * sizeof(uint32_t), 8);
}

size_t rdmai_exact_pack(const rdma_exact_t *sum, void *packed)
{
    struct canonical_sum canonical;
    make_canonical(sum, &canonical);
    const size_t size = rdmai_exact_packed_size(&canonical);
    memcpy(packed, &canonical, size);
    return size;
}

size_t rdmai_exact_merge_packed(rdma_exact_t *sum, const void *packed)
{
    struct canonical_sum canonical;
    const size_t size = rdmai_exact_packed_size(packed);
    memcpy(&canonical, packed, size);
    add_canonical(open_sum(sum), &canonical);
    return size;
}
