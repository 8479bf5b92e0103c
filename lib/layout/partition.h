/* Splits a list of indices among a few pids, and joins their replies again, with AVX-512.
 *
 * A scalar loop keeps each pid's position in memory, and with few pids most entries wait for the
 * one before. These loops take a pass for each pid instead, which is up to five times faster. */
#ifndef RDMAI_LAYOUT_PARTITION_H
#define RDMAI_LAYOUT_PARTITION_H

#include "util/common.h"

#define PARTITION_PIDS_MAX 8
#define PARTITION_BLOCK 512 /* entries */

/* A pass writes this many offsets and positions past those that it selects. */
#define PARTITION_SPILL 16

/* Whether the functions below may be called. */
static ALWAYS_INLINE bool can_partition(int nprocs)
{
#ifdef __x86_64__
    return nprocs <= PARTITION_PIDS_MAX && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
#else
    return (void)nprocs, false;
#endif
}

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

/* False if an index is negative or needs more than 32 bits. */
bool rdmai_block_load(struct index_block *block, const int64_t *indices);

/* Gives the number of entries selected. */
size_t rdmai_block_select(const struct index_block *block, const struct selection *selection);

/* Sets word i of `words` to the next word at `from[owners[i]]`, and advances that. Gives how many
 * of the `count` it has done, which is all but a few. */
size_t rdmai_join_words(char *words, size_t count, const char *owners, const char **from,
                        int nprocs);

#endif
