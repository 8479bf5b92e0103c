#include "collective/fold.h"

#include "layout/reduce_kernel.h"

#include <math.h>

static void merge_sums(char *into, const char *other, size_t size)
{
    for (size_t at = 0; at < size; at += EXACT_PACKED_MAX)
        rdmai_exact_add_packed(into + at, other + at);
}

void rdmai_round_sums(char *values, const char *sums, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const double value = rdmai_exact_packed_value(sums + i * EXACT_PACKED_MAX);
        memcpy(values + i * sizeof value, &value, sizeof value);
    }
}

void rdmai_fold_pair(const struct shape *shape, char *into, const char *other, size_t size)
{
    if (shape->kind == COLLECTIVE_EXACT)
        merge_sums(into, other, size);
    else
        rdmai_accumulate(into, other, size, (rdma_type_t)shape->type,
                         shape->kind == COLLECTIVE_BROADCAST ? RDMA_OP_OR : (rdma_op_t)shape->op);
}

/* The pid whose operand holds the fold of the `width` pids from `first`, once they are folded. */
static int holder(const struct operands *operands, int first, int width, int count)
{
    if (operands->result_pid >= first && operands->result_pid - first < width)
        return operands->result_pid;
    const bool moved =
        operands->constant && first == operands->constant_pid && width > 1 && first + 1 < count;
    return moved ? first + 1 : first;
}

void rdmai_fold_all(const struct operands *operands, int count)
{
    for (int width = 1; width < count; width *= 2) {
        for (int first = 0; first + width < count; first += 2 * width) {
            const int into = holder(operands, first, 2 * width, count);
            const int other =
                holder(operands, into < first + width ? first + width : first, width, count);
            rdmai_fold_pair(operands->shape, operand_of(operands, into),
                            operand_of(operands, other), operands->size);
        }
    }
}

/* After the pass for `width`, each operand is the fold from the last multiple of twice that. */
void rdmai_fold_prefixes(const struct shape *shape, char *table, size_t size, int count)
{
    for (size_t width = 1; width < (size_t)count; width *= 2) {
        for (size_t pid = width; pid < (size_t)count; pid = (pid + 1) | width)
            rdmai_fold_pair(shape, table + pid * size, table + (pid / width * width - 1) * size,
                            size);
    }
}

static uint64_t integer_identity(rdma_op_t op, bool is_signed, size_t size)
{
    const uint64_t sign = is_signed ? (uint64_t)1 << (8 * size - 1) : 0;
    if (op == RDMA_OP_MIN || op == RDMA_OP_MAX)
        return op == RDMA_OP_MIN ? ~sign : sign;
    return op == RDMA_OP_AND ? UINT64_MAX : op == RDMA_OP_PRODUCT;
}

static double real_identity(rdma_op_t op)
{
    if (op == RDMA_OP_MIN || op == RDMA_OP_MAX)
        return op == RDMA_OP_MIN ? INFINITY : -INFINITY;
    return op == RDMA_OP_PRODUCT;
}

void rdmai_fill_identity(const struct shape *shape, char *bytes, size_t size)
{
    const rdma_op_t op = (rdma_op_t)shape->op;
    const uint32_t kind = rdmai_number_kind((rdma_type_t)shape->type);
    const size_t unit = type_size((rdma_type_t)shape->type);
    union {
        double doubles[2];
        float floats[2];
        uint64_t u64;
        uint32_t u32;
        uint16_t u16;
        uint8_t u8;
    } one = {{0}};
    if (shape->type == RDMA_TYPE_DOUBLE || shape->type == RDMA_TYPE_COMPLEX_DOUBLE) {
        one.doubles[0] = real_identity(op);
    } else if (kind == NUMBER_REAL || kind == NUMBER_COMPLEX) {
        one.floats[0] = (float)real_identity(op);
    } else {
        const uint64_t bits = integer_identity(op, kind == NUMBER_SIGNED, unit);
        if (unit == 1)
            one.u8 = (uint8_t)bits;
        else if (unit == 2)
            one.u16 = (uint16_t)bits;
        else if (unit == 4)
            one.u32 = (uint32_t)bits;
        else
            one.u64 = bits;
    }
    memcpy(bytes, &one, min_size(unit, size));
    for (size_t filled = unit; filled < size; filled *= 2)
        memcpy(bytes + filled, bytes, min_size(filled, size - filled));
}
