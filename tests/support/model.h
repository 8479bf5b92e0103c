/* Seeded random supersteps, compared byte for byte with the sequential model of the promise.
 *
 * Before each step all memory is filled with bytes that anyone can compute, and every process draws
 * every process's transfers. So each can work out alone what its memory must hold afterwards.
 * TEST_SEED and TEST_STEPS vary a run. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "harness.h"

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

/* The rest is shared by the model's own files. */

enum { POOL_MALLOC, POOL_ALLOC, POOL_UNREGISTERED, POOLS, CAPTURED = POOLS };

#define POOL_SIZE (768 * KIB)
#define REGIONS 20 /* more than can have windows */
#define PROCESSES_MAX 64
#define SWARM_MAX 40000

struct pool_extent {
    int pool;
    size_t start;
    size_t size;
};

struct op {
    enum { PUT, PUT_COPY, ACCUMULATE, SEND, GET } kind;
    bool by_slot;
    bool refused;
    bool strided;
    int pid;
    int region;
    size_t offset;
    struct pool_extent local; /* of the first block */
    rdma_type_t type;
    rdma_op_t arithmetic;
    int ndims;
    rdma_dim_t dims[RDMA_MAX_DIMS];
};

extern struct world {
    uint64_t seed;
    uint64_t step;
    const struct model_device *device;
    char *pool[POOLS];
    char *expected[POOLS];
    char *scratch;
    struct model_region {
        rdma_slot_t slot;
        uint64_t age;
        struct pool_extent on[PROCESSES_MAX];
    } regions[REGIONS];
    uint64_t registrations;
    struct op *ops;
} world;

bool is_on_device(int pid, int pool);

/* Whether this step ends with peer fences, and if so, whether two pids list each other. */
bool ends_among_peers(void);
bool are_peers(int a, int b);

/* Draws `origin`'s transfers of this step into world.ops. */
size_t draw_ops(int origin);

/* The arithmetic that <rdma.h> describes, written apart from the library's. */
size_t size_of_type(rdma_type_t type);
bool suits(rdma_op_t op, rdma_type_t type);
void combine(char *to, const char *from, size_t size, rdma_type_t type, rdma_op_t op);
void identity_of(char *to, size_t size, rdma_type_t type, rdma_op_t op);

#endif
