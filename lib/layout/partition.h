/* Splits a list of indices among a few pids, and joins their replies again, with vector code.
 *
 * A scalar loop keeps each pid's position in memory, and with few pids most entries wait for the
 * one before. These loops take a pass for each pid instead, which is up to five times faster. */
#ifndef RDMAI_LAYOUT_PARTITION_H
#define RDMAI_LAYOUT_PARTITION_H

#include "util/common.h"

#define PARTITION_BLOCK 512 /* entries */

/* A pass writes this many offsets and positions past those that it selects. */
#define PARTITION_SPILL 16

/* PARTITION_BLOCK entries of a list. */
struct index_block {
    _Alignas(CACHE_LINE) uint32_t indices[PARTITION_BLOCK];
    const int *pids; /* NULL for global indices */
    char *owners;    /* NULL, or takes each entry's pid as a byte */
};

/* The entries of one pid: those whose index is in its range, and whose pid is this if they have
 * any.
 */
struct selection {
    int pid;
    uint32_t first;
    uint32_t elements;
    uint32_t elem_size;
    char *offsets;       /* takes each one's offset, as 4 bytes */
    uint32_t *positions; /* NULL, or takes each one's position in the block */
};

/* The loops of one instruction set. */
struct partitioner {
    /* False if an index is negative or needs more than 32 bits. */
    bool (*load)(struct index_block *block, const int64_t *indices);

    /* Gives the number of entries selected. */
    size_t (*select)(const struct index_block *block, const struct selection *selection);

    /* Sets word i of `words` to the next word at `from[owners[i]]`, and advances that. Gives how
     * many of the `count` it has done, which is all but a few. May be NULL. */
    size_t (*join_words)(char *words, size_t count, const char *owners, const char **from,
                         int nprocs);
};

/* The most pids for which a pass each takes less time than the scalar loop. */
#define PARTITION_PIDS_MAX 8
#define PARTITION_PIDS_MAX_AVX2 4

extern const struct partitioner rdmai_partition_avx512, rdmai_partition_avx2;

/* NULL if the scalar loops must do. */
static ALWAYS_INLINE const struct partitioner *partitioner_for(int nprocs)
{
#ifdef __x86_64__
    if (nprocs <= PARTITION_PIDS_MAX && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl"))
        return &rdmai_partition_avx512;
    if (nprocs <= PARTITION_PIDS_MAX_AVX2 && __builtin_cpu_supports("avx2"))
        return &rdmai_partition_avx2;
#endif
    return (void)nprocs, NULL;
}

#endif
