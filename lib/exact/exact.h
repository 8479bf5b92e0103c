/* Exact sums as bytes that can travel between processes.
 *
 * A packed sum says how long it is, and the bytes after it are never read. It needs no alignment,
 * equal sums give equal bytes, and zeros are the sum 0. */
#ifndef RDMAI_EXACT_EXACT_H
#define RDMAI_EXACT_EXACT_H

#include <rdma.h>

#define EXACT_PACKED_MAX 280

/* Returns the size, a multiple of 8. It is 16 to 32 bytes unless the terms differ widely. */
size_t rdmai_exact_pack(const rdma_exact_t *sum, void *packed);

/* `into` has room for EXACT_PACKED_MAX bytes, as the total can be longer than both. */
void rdmai_exact_add_packed(void *into, const void *other);

/* As rdma_exact_value. */
double rdmai_exact_packed_value(const void *packed);

#endif
