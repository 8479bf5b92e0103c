/* Sums of host arrays. */
#include "exact/digits.h"
#include "exact/terms.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Hides where a vector came from. So no flag of the compiler, not even -ffast-math, can fuse or
 * reorder the operation that gave it with the one that uses it. */
#if defined(__x86_64__)
#define SEAL(vector) __asm__("" : "+x"(vector))
#elif defined(__aarch64__)
#define SEAL(vector) __asm__("" : "+w"(vector))
#else
#define SEAL(vector) __asm__("" : "+m"(vector))
#endif

typedef double two_doubles_t __attribute__((vector_size(16)));
typedef uint64_t two_words_t __attribute__((vector_size(16)));

static ALWAYS_INLINE uint64_t bits_at(const double *address)
{
    return *(const bits64_t *)address;
}

/* Multiplies as a vector, since the x87 unit would round twice. */
static ALWAYS_INLINE uint64_t product_bits(const double *x, const double *y)
{
    two_doubles_t product =
        (two_doubles_t)(two_words_t){bits_at(x)} * (two_doubles_t)(two_words_t){bits_at(y)};
    SEAL(product);
    return ((two_words_t)product)[0];
}

/* Takes any terms, one at a time. `count` is at most ADDITIONS_MAX. */
static void add_each(struct exact_sum *sum, const double *x, const double *y, size_t count)
{
    allow_additions(sum, count);
    for (size_t i = 0; i < count; i++) {
        const uint64_t term = y ? product_bits(x + i, y + i) : bits_at(x + i);
        if (UNLIKELY(exponent_of(term) == NOT_FINITE))
            sum->infinities |= infinities_of(term);
        else
            add_pair(sum, pair_of(term));
    }
}

#define NAMED(name) name##_portable
#define VECTOR_SIZE 16
#define TARGET
#define PASSES_MAX 3
#if defined(__x86_64__)
#define LARGER(a, b) _mm_max_epi16((__m128i)(a), (__m128i)(b))
#define SMALLER(a, b) _mm_min_epi16((__m128i)(a), (__m128i)(b))
#else
#define LARGER(a, b) ((a) ^ (((a) ^ (b)) & ((a) < (b))))
#define SMALLER(a, b) ((a) ^ (((a) ^ (b)) & ((a) > (b))))
#endif
#include "exact/blocks.h"

#ifdef __x86_64__
#define NAMED(name) name##_avx2
#define VECTOR_SIZE 32
#define TARGET __attribute__((target("avx2")))
#define PASSES_MAX 4
#define LARGER(a, b) _mm256_max_epi16((__m256i)(a), (__m256i)(b))
#define SMALLER(a, b) _mm256_min_epi16((__m256i)(a), (__m256i)(b))
#include "exact/blocks.h"

#define NAMED(name) name##_avx512
#define VECTOR_SIZE 64
#define TARGET __attribute__((target("avx512f,avx512bw")))
#define PASSES_MAX 6
#define LARGER(a, b) _mm512_max_epi16((__m512i)(a), (__m512i)(b))
#define SMALLER(a, b) _mm512_min_epi16((__m512i)(a), (__m512i)(b))
#include "exact/blocks.h"
#endif

const struct exact_loops *rdmai_exact_loops(void)
{
    static const struct exact_loops loops[] = {
#ifdef __x86_64__
        {"AVX-512", add_blocks_avx512},
        {"AVX2", add_blocks_avx2},
#endif
        {"portable", add_blocks_portable},
        {NULL, NULL},
    };
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2"))
        return loops + 2;
    if (!__builtin_cpu_supports("avx512bw"))
        return loops + 1;
#endif
    return loops;
}

void rdmai_exact_add_host(struct exact_sum *sum, const double *x, const double *y, size_t count)
{
    if (count <= FEW_TERMS)
        add_each(sum, x, y, count);
    else
        rdmai_exact_loops()->add(sum, x, y, count);
}
