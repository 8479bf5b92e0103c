/* Seeded random supersteps, compared byte for byte with the sequential model of the four rules.
 *
 * Before each step all memory is filled with bytes that anyone can compute, and every process draws
 * every process's calls. So each can work out alone what its memory must hold afterwards.
 * TEST_SEED and TEST_STEPS vary a run. model/world.h says which file does what. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "harness.h"

/* A process's memory is these blocks. */
enum { POOL_MALLOC, POOL_ALLOC, POOL_UNREGISTERED, POOLS };

/* How a run reaches device memory. A store may still be under way when it returns. */
struct model_device {
    void *(*allocate)(size_t size, uint64_t *random);
    void (*release)(void *bytes);
    void (*store)(void *device, const void *host, size_t size);
    void (*load)(void *host, const void *device, size_t size);
};

/* Without `device`, all memory is the host's. With it, the seed picks each pool's kind on each
 * process. */
void run_model(const struct model_device *device, uint64_t steps);

/* The arithmetic that <rdma.h> describes, written apart from the library's. Sizes are in bytes. */
size_t size_of_type(rdma_type_t type);
bool suits(rdma_op_t op, rdma_type_t type);
void combine(char *to, const char *from, size_t size, rdma_type_t type, rdma_op_t op);
void identity_of(char *to, size_t size, rdma_type_t type, rdma_op_t op);

#endif
