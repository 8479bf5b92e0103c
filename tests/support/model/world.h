/* What the model's files share. Each section below is one file, and run.c takes the steps. */
#ifndef TESTS_MODEL_WORLD_H
#define TESTS_MODEL_WORLD_H

#include "support/model.h"

#define POOL_SIZE (768 * KIB)
#define REGIONS 20 /* more than can have windows */
#define PROCESSES_MAX 64
#define SWARM_MAX 40000
#define ELEMENTS_MAX 20000
#define COLLECTIVES_MAX 24
#define SUMS_MAX 40
#define TERMS 2 /* of each process in an exact sum */
#define LANES 5 /* the context, and four thread queues */

/* In place of a pool: a buffer that is overwritten as soon as the call returns, and NULL. */
enum { CAPTURED = POOLS, NOWHERE };

struct place {
    int pool;
    size_t start;
};

enum kind { PUT, PUT_COPY, ACCUMULATE, SEND, GET, FETCH_OP, COMPARE_SWAP, COLLECTIVE };
enum form { SINGLE, STRIDED, INDEXED, FORMS };

/* One call. A transfer has one piece, or one for each block or element. */
struct op {
    enum kind kind;
    enum form form;
    int lane;
    bool by_slot;
    bool refused;
    int pid;
    int region;
    size_t offset;
    size_t pieces, size;
    struct place local; /* of the first piece */
    rdma_type_t type;
    rdma_op_t arithmetic;
    int ndims;
    rdma_dim_t dims[RDMA_MAX_DIMS];
    struct {
        uint64_t seed;
        uint64_t pids; /* a bit for each that the list may name */
        bool global, one_value;
    } list;
    struct place expected; /* if CAPTURED, what the target held when the step began */
    struct place old;
    size_t result_at; /* the bytes that the process's earlier atomics fetch */
    enum { UNTAGGED, TAGGED, IN_PLACE } sending;
    int tag;
    void *unwritten; /* a message that is still to be filled in place */
    const struct model_collective *collective;
};

/* A process's calls, in the call order of <rdma.h>. */
struct calls {
    struct op *first, *end;
};

struct model_collective {
    enum { ALLREDUCE, EXSCAN, BROADCAST, ALLGATHER, ALLREDUCE_EXACT, COLLECTIVE_KINDS } kind;
    uint64_t step; /* in which it was queued */
    size_t size, result_size;
    rdma_type_t type;
    rdma_op_t arithmetic;
    int root;
    struct place source[PROCESSES_MAX], result[PROCESSES_MAX];
};

extern struct world {
    uint64_t seed;
    uint64_t step, steps;
    uint64_t drafts; /* how often calls have been drawn only to be discarded */
    const struct model_device *device;
    char *pool[POOLS];
    char *image[PROCESSES_MAX][POOLS]; /* what the model has in each process's pools */
    char *scratch;
    struct model_region {
        rdma_slot_t slot;
        uint64_t age;
        struct place on[PROCESSES_MAX];
        size_t size[PROCESSES_MAX];
    } regions[REGIONS];
    uint64_t registrations;
    struct calls own, other; /* of this step: the caller's, and those of the last pid asked for */
    struct model_collective collectives[COLLECTIVES_MAX];
    size_t ncollectives, ncarried; /* the first have been left by peer fences */
} world;

/* world.c: the memory and its regions. */

void open_world(uint64_t *random);
void close_world(void);
void replace_a_region(uint64_t *random);
bool is_on_device(int pid, int pool);

/* What a place of `pid` held when a step began. */
void contents(char *to, size_t size, uint64_t step, int pid, struct place place);

/* Sets the model's image of a process, or that and the caller's pools, to the start of the step. */
void reset_image(int pid);
void reset_pools(void);

/* The first byte at which the pools differ from the caller's image, or NOWHERE. */
struct place first_difference(void);

/* draw.c: what a whole step is like. */

enum style { STYLE_NOTHING, STYLE_SCALARS, STYLE_SWARM, STYLE_SPARSE, STYLE_DENSE, STYLES };

struct manner {
    enum style style;
    size_t kinds, forms; /* a bit for each that the step may have */
    int target;          /* of all transfers, or -1 */
};

/* Whether this step ends with peer fences, and if so, whether two pids list each other. */
bool ends_among_peers(void);
bool are_peers(int a, int b);

/* Most places of this step start below this offset. If it is small, everything overlaps. */
size_t step_window(void);

size_t draw_offset(uint64_t *random, size_t bound);
struct place draw_place(uint64_t *random, size_t size);
size_t draw_size(uint64_t *random, enum style style);
void draw_arithmetic(uint64_t *random, rdma_type_t *type, rdma_op_t *op);

/* Adds this step's collectives to the carried ones, and draws the caller's calls. */
void draw_own_calls(void);

/* Those of another pid last until the next call. */
const struct calls *calls_of_pid(int pid);

/* draw_transfers.c: one transfer. Those of equal `shape` differ only in where their bytes lie. */

struct op draw_transfer(uint64_t shape, uint64_t *random, int origin, const struct manner *manner);

/* Where a piece lies: in whose region, at which offset, and how far from `local`, modulo 2^64. */
struct piece {
    int pid;
    size_t remote, local;
};

struct piece piece_of(const struct op *op, size_t index);

/* draw_collectives.c: one collective. */

void draw_collective(uint64_t *random, enum style style, struct model_collective *collective);

/* A term of an exact sum. It is a double too, and all terms of a sum add up to an int64_t. */
int64_t term_of(const struct model_collective *collective, int pid, size_t index);

/* issue.c: the calls of the library. */

void issue(struct op *op);

/* Writes the messages that have been queued in place. */
void write_messages(void);

/* predict.c: the four rules. */

/* Brings the caller's image to the end of the step, and checks the inbox. It prints each write to
 * the byte `traced`, whose pool may be NOWHERE. */
void predict(struct place traced);

#endif
