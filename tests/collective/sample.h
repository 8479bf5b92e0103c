/* A collective with seeded operands, so that each process can work out its result alone. */
#ifndef TESTS_COLLECTIVE_SAMPLE_H
#define TESTS_COLLECTIVE_SAMPLE_H

#include "collective/shape.h"
#include "support/pages.h"

struct sample {
    struct shape shape;
    uint64_t key;
    size_t src_size, dst_size;
    char *src; /* holds the caller's operand; for exact sums, of rdma_exact_t */
    char *dst;
};

/* Allocates both sides in host memory. */
struct sample sample_of(struct shape shape, uint64_t key);
void free_sample(struct sample *sample);

/* A sum of doubles, or a broadcast from the last pid, in which each process contributes about
 * `size` bytes. */
struct shape usual_shape(enum collective_kind kind, size_t size);

/* Sizes at which a collective is captured, rides in the round, takes a tree, and is cut up. */
extern const size_t usual_sizes[4];
#define LARGE_SIZE ((size_t)200 * KIB)

/* Each kind at each of those sizes. */
#define USUAL_SHAPES (COLLECTIVE_EXACT * COUNT_OF(usual_sizes))

static inline struct shape nth_shape(size_t n)
{
    return usual_shape((enum collective_kind)(COLLECTIVE_ALLREDUCE + n / COUNT_OF(usual_sizes)),
                       usual_sizes[n % COUNT_OF(usual_sizes)]);
}

rdma_status_t queue_between(const struct shape *shape, const void *src, void *dst);

static inline rdma_status_t queue_sample(const struct sample *sample)
{
    return queue_between(&sample->shape, sample->src, sample->dst);
}

/* Fails the test unless `bytes` holds the sample's result, bit for bit. */
void expect_result(const struct sample *sample, const char *bytes);

/* Checks `dst`, and frees both sides. */
void finish_sample(struct sample *sample);

#endif
