#include "layout/partition.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,popcnt")))
#define AVX2 __attribute__((target("avx2,popcnt")))

static AVX512 bool load_avx512(struct index_block *block, const int64_t *indices)
{
    __m512i any = _mm512_setzero_si512();
    for (size_t i = 0; i < PARTITION_BLOCK; i += 8) {
        const __m512i wide = _mm512_loadu_si512(indices + i);
        prefetch_to_read((uintptr_t)(indices + i) + PARTITION_BLOCK * sizeof *indices);
        any = _mm512_or_si512(any, wide);
        _mm256_storeu_si256((void *)(block->indices + i), _mm512_cvtepi64_epi32(wide));
    }
    return (uint64_t)_mm512_reduce_or_epi64(any) <= UINT32_MAX;
}

static AVX512 size_t select_avx512(const struct index_block *block,
                                   const struct selection *selection)
{
    const struct selection it = *selection;
    const int *const pids = block->pids;
    char *const owners = block->owners;
    __m512i positions = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    size_t count = 0;
    for (size_t i = 0; i < PARTITION_BLOCK; i += 16) {
        const __m512i indices = _mm512_sub_epi32(_mm512_load_si512(block->indices + i),
                                                 _mm512_set1_epi32((int)it.first));
        const __m512i offsets = _mm512_mullo_epi32(indices, _mm512_set1_epi32((int)it.elem_size));
        __mmask16 chosen = _mm512_cmplt_epu32_mask(indices, _mm512_set1_epi32((int)it.elements));
        if (pids)
            chosen = _mm512_mask_cmpeq_epi32_mask(chosen, _mm512_loadu_si512(pids + i),
                                                  _mm512_set1_epi32(it.pid));
        prefetch_to_write((uintptr_t)it.offsets + count * sizeof(uint32_t) + STREAM_AHEAD);
        /* Compressing straight to memory is very slow on some processors. */
        _mm512_storeu_si512(it.offsets + count * sizeof(uint32_t),
                            _mm512_maskz_compress_epi32(chosen, offsets));
        if (it.positions)
            _mm512_storeu_si512(it.positions + count,
                                _mm512_maskz_compress_epi32(chosen, positions));
        if (owners)
            _mm_mask_storeu_epi8(owners + i, chosen, _mm_set1_epi8((char)it.pid));
        positions = _mm512_add_epi32(positions, _mm512_set1_epi32(16));
        count += (size_t)__builtin_popcount(chosen);
    }
    return count;
}

static AVX512 size_t join_avx512(char *words, size_t count, const char *owners, const char **from,
                                 int nprocs)
{
    enum { WORDS = 8, BYTES = WORDS * sizeof(uint64_t), RUN = 4 };
    size_t done = 0;
    for (; count - done >= (size_t)RUN * WORDS; done += (size_t)RUN * WORDS) {
        const __m256i pids = _mm256_loadu_si256((const void *)(owners + done));
        __m512i run[RUN] = {0};
        for (int pid = 0; pid < nprocs; pid++) {
            const uint32_t chosen = _mm256_cmpeq_epi8_mask(pids, _mm256_set1_epi8((char)pid));
            const char *at = from[pid];
            if (!chosen)
                continue;
#pragma GCC unroll 4
            for (size_t i = 0; i < RUN; i++) {
                const __mmask8 part = (__mmask8)(chosen >> i * WORDS);
                prefetch_to_read((uintptr_t)at + 2 * STREAM_AHEAD);
                run[i] = _mm512_mask_expandloadu_epi64(run[i], part, at);
                at += (size_t)__builtin_popcount(part) * sizeof(uint64_t);
            }
            from[pid] = at;
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < RUN; i++) {
            char *to = words + done * sizeof(uint64_t) + i * BYTES;
            prefetch_to_write((uintptr_t)to + 2 * STREAM_AHEAD);
            _mm512_storeu_si512(to, run[i]);
        }
    }
    return done;
}

const struct partitioner rdmai_partition_avx512 = {load_avx512, select_avx512, join_avx512};

static AVX2 bool load_avx2(struct index_block *block, const int64_t *indices)
{
    __m256i any = _mm256_setzero_si256();
    for (size_t i = 0; i < PARTITION_BLOCK; i += 8) {
        const __m256i low = _mm256_loadu_si256((const void *)(indices + i));
        const __m256i high = _mm256_loadu_si256((const void *)(indices + i + 4));
        const __m256 halves = _mm256_shuffle_ps(_mm256_castsi256_ps(low), _mm256_castsi256_ps(high),
                                                _MM_SHUFFLE(2, 0, 2, 0));
        prefetch_to_read((uintptr_t)(indices + i) + PARTITION_BLOCK * sizeof *indices);
        any = _mm256_or_si256(any, _mm256_or_si256(low, high));
        _mm256_store_si256(
            (void *)(block->indices + i),
            _mm256_permute4x64_epi64(_mm256_castps_si256(halves), _MM_SHUFFLE(3, 1, 2, 0)));
    }
    return _mm256_testz_si256(any, _mm256_set1_epi64x(~(int64_t)UINT32_MAX));
}

/* AVX2 has no instruction that compresses. This gives the numbers of the set bits among 8, lowest
 * first, for one that permutes. */
static AVX2 ALWAYS_INLINE __m256i lanes_of(unsigned chosen)
{
    static const uint32_t of_four[16] = {0,      0,        0x01,     0x0100,    0x02,   0x0200,
                                         0x0201, 0x020100, 0x03,     0x0300,    0x0301, 0x030100,
                                         0x0302, 0x030200, 0x030201, 0x03020100};
    const uint64_t upper = of_four[chosen >> 4] + 0x04040404;
    const uint64_t lanes = of_four[chosen & 15] | upper << 8 * __builtin_popcount(chosen & 15);
    return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)lanes));
}

/* Writes `pid` to those of 8 owners whose lane of `chosen` is all ones. */
static AVX2 ALWAYS_INLINE void note_owners(char *owners, __m256i chosen, int pid)
{
    const __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(chosen), _mm256_extracti128_si256(chosen, 1));
    _mm_storel_epi64((void *)owners,
                     _mm_blendv_epi8(_mm_loadl_epi64((const void *)owners),
                                     _mm_set1_epi8((char)pid), _mm_packs_epi16(words, words)));
}

static AVX2 size_t select_avx2(const struct index_block *block, const struct selection *selection)
{
    const struct selection it = *selection;
    const int *const pids = block->pids;
    char *const owners = block->owners;
    const __m256i last = _mm256_set1_epi32((int)(it.elements - 1));
    size_t count = 0;
    for (size_t i = 0; it.elements > 0 && i < PARTITION_BLOCK; i += 8) {
        const __m256i indices =
            _mm256_sub_epi32(_mm256_load_si256((const void *)(block->indices + i)),
                             _mm256_set1_epi32((int)it.first));
        const __m256i offsets = _mm256_mullo_epi32(indices, _mm256_set1_epi32((int)it.elem_size));
        __m256i chosen = _mm256_cmpeq_epi32(_mm256_min_epu32(indices, last), indices);
        if (pids)
            chosen = _mm256_and_si256(
                chosen, _mm256_cmpeq_epi32(_mm256_loadu_si256((const void *)(pids + i)),
                                           _mm256_set1_epi32(it.pid)));
        const unsigned bits = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(chosen));
        const __m256i lanes = lanes_of(bits);
        char *const to = it.offsets + count * sizeof(uint32_t);
        prefetch_to_write((uintptr_t)to + STREAM_AHEAD);
        _mm256_storeu_si256((void *)to, _mm256_permutevar8x32_epi32(offsets, lanes));
        if (it.positions)
            _mm256_storeu_si256((void *)(it.positions + count),
                                _mm256_add_epi32(lanes, _mm256_set1_epi32((int)i)));
        if (owners)
            note_owners(owners + i, chosen, it.pid);
        count += (size_t)__builtin_popcount(bits);
    }
    return count;
}

const struct partitioner rdmai_partition_avx2 = {load_avx2, select_avx2, NULL};

#endif
