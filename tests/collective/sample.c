#include "collective/sample.h"

#include "support/model.h"

#include <math.h>

/* Operands repeat after so many elements, which keeps long ones cheap. It is a prime. */
#define PERIOD ((size_t)251)

const size_t usual_sizes[4] = {24, 400, 17 * KIB + 8, LARGE_SIZE};

struct shape usual_shape(enum collective_kind kind, size_t size)
{
    struct shape shape = {.kind = (uint16_t)kind, .type = RDMA_TYPE_DOUBLE};
    if (kind == COLLECTIVE_ALLREDUCE || kind == COLLECTIVE_EXSCAN)
        shape.op = RDMA_OP_SUM;
    if (kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_ALLGATHER)
        shape.type = RDMA_TYPE_BYTE;
    shape.root = kind == COLLECTIVE_BROADCAST ? nprocs - 1 : 0;
    shape.count = (size + unit_of(&shape) - 1) / unit_of(&shape);
    return shape;
}

static size_t element_size(const struct sample *sample)
{
    return size_of_type((rdma_type_t)sample->shape.type);
}

static size_t period_size(const struct sample *sample)
{
    return min_size(sample->shape.count, PERIOD) * element_size(sample);
}

/* Reals use all their digits and differ in size, so that another grouping gives other bits. */
static double real_of(uint64_t bits)
{
    return ldexp((double)(int64_t)bits, (int)(bits % 8) - 66);
}

static void write_period(const struct sample *sample, int pid, char *bytes)
{
    const uint64_t key = scramble(sample->key * 1000 + (uint64_t)pid);
    const uint8_t type = sample->shape.type;
    const size_t size = period_size(sample);
    if (type == RDMA_TYPE_DOUBLE || type == RDMA_TYPE_COMPLEX_DOUBLE) {
        for (size_t at = 0; at < size; at += sizeof(double))
            memcpy(bytes + at, &(double){real_of(scramble(key + at))}, sizeof(double));
    } else if (type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT) {
        for (size_t at = 0; at < size; at += sizeof(float))
            memcpy(bytes + at, &(float){(float)real_of(scramble(key + at))}, sizeof(float));
    } else {
        fill(bytes, size, key, 0);
    }
}

/* Each pid's sum is an integer, plus a huge term that cancels the previous pid's. */
static int64_t small_term(const struct sample *sample, int pid, size_t index)
{
    return (int32_t)scramble(sample->key + index % PERIOD * 1000 + (uint64_t)pid);
}

static void write_sums(const struct sample *sample, rdma_exact_t *sums)
{
    for (size_t i = 0; i < min_size(sample->shape.count, PERIOD); i++) {
        const double terms[] = {(double)small_term(sample, me, i), ldexp(1, 900 + me),
                                -ldexp(1, 900 + (me + 1) % nprocs)};
        OK(rdma_exact_add(&sums[i], terms, COUNT_OF(terms)));
    }
}

struct sample sample_of(struct shape shape, uint64_t key)
{
    struct sample sample = {.shape = shape, .key = key};
    const bool exact = shape.kind == COLLECTIVE_EXACT;
    const size_t unit = exact ? sizeof(rdma_exact_t) : element_size(&sample);
    sample.src_size = shape.count * unit;
    sample.dst_size = shape.count * element_size(&sample) *
                      (shape.kind == COLLECTIVE_ALLGATHER ? (size_t)nprocs : 1);
    sample.src = must_allocate(sample.src_size + 1);
    sample.dst = must_allocate(sample.dst_size + 1);
    if (exact)
        write_sums(&sample, (rdma_exact_t *)(void *)sample.src);
    else
        write_period(&sample, me, sample.src);
    for (size_t at = PERIOD * unit; at < sample.src_size; at *= 2)
        memcpy(sample.src + at, sample.src, min_size(at, sample.src_size - at));
    return sample;
}

void free_sample(struct sample *sample)
{
    free(sample->src);
    free(sample->dst);
}

rdma_status_t queue_between(const struct shape *shape, const void *src, void *dst)
{
    const rdma_type_t type = (rdma_type_t)shape->type;
    switch (shape->kind) {
    case COLLECTIVE_ALLREDUCE:
        return rdma_allreduce(ctx, src, dst, shape->count, type, (rdma_op_t)shape->op);
    case COLLECTIVE_EXSCAN:
        return rdma_exscan(ctx, src, dst, shape->count, type, (rdma_op_t)shape->op);
    case COLLECTIVE_BROADCAST:
        return rdma_broadcast(ctx, me == shape->root ? src : NULL, dst, shape->count, shape->root);
    case COLLECTIVE_ALLGATHER:
        return rdma_allgather(ctx, src, dst, shape->count);
    default:
        return rdma_allreduce_exact(ctx, src, dst, shape->count);
    }
}

/* Folds the first `count` operands as <rdma.h> says: in pairs, with an odd one out moving up. */
static void fold_in_pairs(const struct sample *sample, char *operands, size_t count)
{
    const size_t size = period_size(sample);
    const rdma_type_t type = (rdma_type_t)sample->shape.type;
    if (count == 0)
        identity_of(operands, size, type, (rdma_op_t)sample->shape.op);
    for (; count > 1; count = (count + 1) / 2) {
        for (size_t i = 0; i < count; i += 2) {
            memmove(operands + i / 2 * size, operands + i * size, size);
            if (i + 1 < count)
                combine(operands + i / 2 * size, operands + (i + 1) * size, size, type,
                        (rdma_op_t)sample->shape.op);
        }
    }
}

static void write_totals(const struct sample *sample, char *bytes)
{
    for (size_t i = 0; i < min_size(sample->shape.count, PERIOD); i++) {
        int64_t total = 0;
        for (int pid = 0; pid < nprocs; pid++)
            total += small_term(sample, pid, i);
        memcpy(bytes + i * sizeof(double), &(double){(double)total}, sizeof(double));
    }
}

static void expect_periods(const struct sample *sample, const char *bytes, const char *period)
{
    const size_t size = sample->shape.count * element_size(sample), head = period_size(sample);
    EXPECT(memcmp(bytes, period, head) == 0 && memcmp(bytes, bytes + head, size - head) == 0,
           "%s of count %zu, type %d, op %d and root %d is wrong on %d processes (key %d)",
           call_of(&sample->shape), (size_t)sample->shape.count, sample->shape.type,
           sample->shape.op, sample->shape.root, nprocs, (int)sample->key);
}

void expect_result(const struct sample *sample, const char *bytes)
{
    const struct shape *shape = &sample->shape;
    const size_t size = period_size(sample);
    char *operands = must_allocate((size_t)nprocs * size + 1);
    for (int pid = 0; pid < nprocs; pid++)
        write_period(sample, pid, operands + (size_t)pid * size);
    if (shape->kind == COLLECTIVE_EXACT)
        write_totals(sample, operands);
    if (shape->kind == COLLECTIVE_ALLREDUCE || shape->kind == COLLECTIVE_EXSCAN)
        fold_in_pairs(sample, operands, (size_t)(shape->kind == COLLECTIVE_EXSCAN ? me : nprocs));
    expect_periods(sample, bytes, operands + (size_t)shape->root * size);
    for (size_t pid = 1; shape->kind == COLLECTIVE_ALLGATHER && pid < (size_t)nprocs; pid++)
        expect_periods(sample, bytes + pid * shape->count, operands + pid * size);
    free(operands);
}

void finish_sample(struct sample *sample)
{
    expect_result(sample, sample->dst);
    EXPECT(sample->dst[sample->dst_size] == 0, "%s wrote past its end", call_of(&sample->shape));
    free_sample(sample);
}
