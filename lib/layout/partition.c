#include "layout/partition.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,popcnt")))

AVX512 bool rdmai_block_load(struct index_block *block, const int64_t *indices)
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

AVX512 size_t rdmai_block_select(const struct index_block *block, const struct selection *selection)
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

AVX512 size_t rdmai_join_words(char *words, size_t count, const char *owners, const char **from,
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

#else /* These leave all the work to their callers' scalar loops. */

bool rdmai_block_load(struct index_block *block, const int64_t *indices)
{
    return (void)block, (void)indices, false;
}

size_t rdmai_block_select(const struct index_block *block, const struct selection *selection)
{
    return (void)block, (void)selection, 0;
}

size_t rdmai_join_words(char *words, size_t count, const char *owners, const char **from,
                        int nprocs)
{
    return (void)words, (void)count, (void)owners, (void)from, (void)nprocs, 0;
}

#endif
