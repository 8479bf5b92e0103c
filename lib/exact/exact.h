/* Exact sums as bytes that can travel between processes.
 *
 * A packed sum says how long it is, so several can lie end to end. It needs no alignment, equal
 * sums give equal bytes, and zeros are the sum 0. */
#ifndef RDMAI_EXACT_EXACT_H
#define RDMAI_EXACT_EXACT_H

#include <rdma.h>

#define EXACT_PACKED_MAX 280

/* Returns the size, a multiple of 8. It is 16 to 32 bytes unless the terms differ widely. */
size_t rdmai_exact_pack(const rdma_exact_t *sum, void *packed);

/* Reads only the first 8 bytes. */
size_t rdmai_exact_packed_size(const void *packed);

/* Adds a packed sum to `sum`, and returns its size. */
size_t rdmai_exact_merge_packed(rdma_exact_t *sum, const void *packed);

#endif
