/* Merging, rounding and packing sums. All of it is integer arithmetic. */
#include "exact/exact.h"

#include "device/device.h"
#include "exact/digits.h"

#define LAST_DIGIT (EXACT_DIGITS - 1)

/* A sign, and the digits of the magnitude from the lowest that is not 0 to the highest. A sum that
 * is not finite has none. Only `count` digits exist, and a 0 that makes them odd in number. */
struct __attribute__((packed, may_alias)) packed_sum {
    uint8_t first, count;
    uint8_t is_negative;
    uint8_t infinities;
    uint32_t digit[EXACT_DIGITS + 1];
};

_Static_assert(sizeof(struct packed_sum) == EXACT_PACKED_MAX, "the longest packed sum");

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

/* Packs the sum whose digits outside [first, end) are 0. Those are not read. */
static void pack_digits(const int64_t *from, size_t first, size_t end, unsigned infinities,
                        struct packed_sum *packed)
{
    uint32_t digit[EXACT_DIGITS + 1];
    end = infinities || end < first ? first : end;
    const bool is_negative = carry_into(digit + first, from + first, end - first, 1) < 0;
    if (is_negative)
        carry_into(digit + first, from + first, end - first, -1);
    end = min_size(end + 1, EXACT_DIGITS);
    while (end > first && digit[end - 1] == 0)
        end--;
    while (first < end && digit[first] == 0)
        first++;

    const size_t count = end - first;
    packed->first = count ? (uint8_t)first : 0;
    packed->count = (uint8_t)count;
    packed->is_negative = is_negative;
    packed->infinities = infinities & MET_NAN;
    for (size_t i = 0; i < (count | 1); i++)
        packed->digit[i] = i < count ? digit[first + i] : 0;
}

#define SCANNED_AT_ONCE 4

static bool are_zero(const int64_t digit[SCANNED_AT_ONCE])
{
    return (digit[0] | digit[1] | digit[2] | digit[3]) == 0;
}

static void pack(const rdma_exact_t *given, struct packed_sum *packed)
{
    _Static_assert(EXACT_DIGITS % SCANNED_AT_ONCE == 0, "the scans stay within the digits");
    const struct exact_sum *sum = (const struct exact_sum *)given;
    size_t first = 0, end = EXACT_DIGITS;
    while (end > 0 && are_zero(sum->digit + end - SCANNED_AT_ONCE))
        end -= SCANNED_AT_ONCE;
    while (first < end && are_zero(sum->digit + first))
        first += SCANNED_AT_ONCE;
    pack_digits(sum->digit, first, end, sum->infinities & MET_NAN, packed);
}

/* The signed digit of any rank. */
static inline int64_t digit_of(const struct packed_sum *sum, size_t rank)
{
    const int64_t digit = rank - sum->first < sum->count ? sum->digit[rank - sum->first] : 0;
    return sum->is_negative ? -digit : digit;
}

/* These two bound the digits, even those of a damaged sum. */
static inline size_t start_of(const struct packed_sum *sum)
{
    return sum->count ? min_size(sum->first, EXACT_DIGITS) : EXACT_DIGITS;
}

static inline size_t end_of(const struct packed_sum *sum)
{
    return min_size((size_t)sum->first + sum->count, EXACT_DIGITS);
}

/* The bits of the double that is nearest to a magnitude other than 0. */
static uint64_t round_magnitude(const struct packed_sum *sum)
{
    const int count = (int)min_size(sum->count, EXACT_DIGITS);
    const int zeros = __builtin_clz(sum->digit[count - 1] | 1);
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

size_t rdmai_exact_pack(const rdma_exact_t *sum, void *packed)
{
    struct packed_sum *result = packed;
    pack(sum, result);
    return offsetof(struct packed_sum, digit) + (result->count | 1U) * sizeof(uint32_t);
}

void rdmai_exact_add_packed(void *into, const void *other)
{
    const struct packed_sum *a = into, *b = other;
    const size_t first = min_size(start_of(a), start_of(b));
    const size_t end = max_size(end_of(a), end_of(b));
    int64_t digit[EXACT_DIGITS];
    for (size_t i = first; i < end; i++)
        digit[i] = digit_of(a, i) + digit_of(b, i);
    pack_digits(digit, first, end, a->infinities | b->infinities, into);
}

double rdmai_exact_packed_value(const void *packed)
{
    const struct packed_sum *sum = packed;
    if (sum->infinities == MET_NAN)
        return double_of(DOUBLE_NAN);
    if (sum->infinities)
        return double_of(DOUBLE_INFINITY |
                         (sum->infinities == MET_PLUS_INFINITY ? 0 : DOUBLE_SIGN));
    return double_of(sum->count ? round_magnitude(sum) | (sum->is_negative ? DOUBLE_SIGN : 0) : 0);
}

/* For the calls that return no status. Reports the error if it gives false. */
static bool check_sum(const char *call, const rdma_exact_t *sum)
{
    if (LIKELY(sum && may_be_sum(sum)))
        return true;
    struct job *job = rdmai_layer_job();
    rdmai_layer_report(call, sum ? FAIL(job, RDMA_ERR_ARGUMENT, NO_SUM, (const void *)sum)
                                 : FAIL(job, RDMA_ERR_ARGUMENT, "a sum is NULL"));
    return false;
}

double rdma_exact_value(const rdma_exact_t *sum)
{
    if (!check_sum(__func__, sum))
        return double_of(DOUBLE_NAN);
    struct packed_sum packed;
    pack(sum, &packed);
    return rdmai_exact_packed_value(&packed);
}

void rdma_exact_merge(rdma_exact_t *sum, const rdma_exact_t *other)
{
    if (!check_sum(__func__, sum) || !check_sum(__func__, other))
        return;
    struct exact_sum *into = open_sum(sum);
    struct packed_sum packed;
    pack(other, &packed);
    allow_additions(into, 1);
    for (size_t i = start_of(&packed); i < end_of(&packed); i++)
        into->digit[i] += digit_of(&packed, i);
    into->infinities |= packed.infinities;
}
