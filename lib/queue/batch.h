/* A batch: the transfers that one process has queued for another, as records in call order.
 *
 * A record is a head, a detail and data. Most have a short head of one word, which implies
 * LAYOUT_CONTIGUOUS and PROTOCOL_EAGER. A size of 0 in the first word marks a long head.
 *
 *     short   | region's index: 15      | size: 11 | operation: 4 | offset: 34         |
 *     long    | protocol: 7 | layout: 8 | 0: 11    | operation: 4 | region's index: 34 |
 *             | size: 64 | offset: 64 |
 *
 * If the operation reduces, a short head has | count: 4 | type: 4 | op: 3 | in place of its size,
 * and a long head is followed by a `struct arithmetic`. A message has its tag in place of its
 * offset.
 *
 * The detail is the `struct layout` of a strided record, the `struct index_detail` of an indexed
 * one, or the `struct tally_detail` of a tally. A strided rendezvous has a second layout, that of
 * its origin. The data is the bytes that an eager record sends, padded to whole words. With
 * PROTOCOL_OUTBOX it is one word: their position in the outbox. */
#ifndef RDMAI_QUEUE_BATCH_H
#define RDMAI_QUEUE_BATCH_H

#include "layout/layout.h"
#include "layout/reduce.h"
#include "memory/slots.h"
#include "queue/operation.h"

#define WORD sizeof(uint64_t)
#define RECORD_OFFSET_MASK (((uint64_t)1 << SHORT_OFFSET_BITS) - 1)
#define RECORD_OPERATION_BITS 4
#define RECORD_SIZE_SHIFT (SHORT_OFFSET_BITS + RECORD_OPERATION_BITS)
#define RECORD_INDEX_SHIFT (64 - SHORT_INDEX_BITS)
#define RECORD_SHORT_MAX (((size_t)1 << (RECORD_INDEX_SHIFT - RECORD_SIZE_SHIFT)) - 1)

#define RECORD_TYPE_SHIFT 3
#define RECORD_COUNT_SHIFT 7

#define RECORD_LAYOUT_SHIFT RECORD_INDEX_SHIFT
#define RECORD_PROTOCOL_SHIFT (RECORD_LAYOUT_SHIFT + 8)

_Static_assert(OPERATION_COUNT <= 1 << RECORD_OPERATION_BITS &&
                   OP_COUNT <= 1 << RECORD_TYPE_SHIFT &&
                   TYPE_COUNT <= 1 << (RECORD_COUNT_SHIFT - RECORD_TYPE_SHIFT),
               "a head has room for its fields");

/* The most that one transfer adds to a batch beside its detail and its data. */
#define RECORD_OVERHEAD (5 * WORD)

static ALWAYS_INLINE uint64_t record_word(enum operation operation, size_t index, size_t offset,
                                          size_t size)
{
    return (uint64_t)index << RECORD_INDEX_SHIFT | (uint64_t)size << RECORD_SIZE_SHIFT |
           (uint64_t)operation << SHORT_OFFSET_BITS | offset;
}

static ALWAYS_INLINE enum operation word_operation(uint64_t word)
{
    return (enum operation)(word >> SHORT_OFFSET_BITS & ((1U << RECORD_OPERATION_BITS) - 1));
}

static ALWAYS_INLINE size_t word_size(uint64_t word)
{
    return word >> RECORD_SIZE_SHIFT & RECORD_SHORT_MAX;
}

static ALWAYS_INLINE size_t word_index(uint64_t word)
{
    return word >> RECORD_INDEX_SHIFT;
}

/* For the short head of an operation that reduces. */
static ALWAYS_INLINE struct arithmetic word_arithmetic(uint64_t word)
{
    const uint32_t bits = (uint32_t)word_size(word) % (1U << RECORD_COUNT_SHIFT);
    return (struct arithmetic){bits >> RECORD_TYPE_SHIFT, bits % (1U << RECORD_TYPE_SHIFT)};
}

struct record_head {
    enum operation operation;
    enum record_layout layout;
    enum record_protocol protocol;
    size_t index; /* of the region */
    size_t offset;
    size_t size;           /* of all blocks or elements */
    struct arithmetic how; /* all zeros, which is a copy, unless the operation reduces */
    bool is_near;          /* the writer already knows that a short head reaches the offset */
};

/* The data of an indexed record is a list of entries, each an offset and then its operand. An
 * operand that all share comes before the list instead. A spare word follows the list. */
struct index_detail {
    uint64_t elem_size;
    uint32_t offset_size; /* 4 or 8 */
    uint32_t shares_value;
};

static inline size_t shared_value_size(struct index_detail detail)
{
    return detail.shares_value ? detail.elem_size : 0;
}

static inline size_t entry_size(enum operation operation, struct index_detail detail)
{
    const bool has_value = traits_of(operation).sends && !detail.shares_value;
    return detail.offset_size + (has_value ? detail.elem_size : 0);
}

/* Whether its target has its bytes, or reaches them, as soon as it has the batch. */
static ALWAYS_INLINE bool carries_data(struct record_head head)
{
    return traits_of(head.operation).sends && head.protocol != PROTOCOL_RENDEZVOUS;
}

/* Whether its target must make a schedule, and send something back. */
static ALWAYS_INLINE bool has_return(struct record_head head)
{
    const struct operation_traits traits = traits_of(head.operation);
    return traits.reads_target || traits.atomic || head.protocol == PROTOCOL_RENDEZVOUS;
}

/* The padded data of a record that is not indexed. */
static ALWAYS_INLINE size_t data_size(struct record_head head)
{
    if (head.protocol == PROTOCOL_OUTBOX)
        return WORD;
    return carries_data(head) ? round_up(head.size << traits_of(head.operation).compares, WORD) : 0;
}

static ALWAYS_INLINE size_t long_head_size(enum operation operation)
{
    return 3 * WORD + (traits_of(operation).reduces ? sizeof(struct arithmetic) : 0);
}

/* What a short head would have for its size, or more than it has room for. */
static ALWAYS_INLINE size_t short_size(struct record_head head)
{
    if (!traits_of(head.operation).reduces)
        return head.size;
    const size_t count = head.size >> type_shift((rdma_type_t)head.how.type);
    return count << RECORD_COUNT_SHIFT | head.how.type << RECORD_TYPE_SHIFT | head.how.op;
}

/* Appends a record in reserved room, and gives the room for the `body` that follows its head. */
static ALWAYS_INLINE char *batch_add_record(struct buffer *batch, struct record_head head,
                                            size_t body)
{
    if (LIKELY(head.layout == LAYOUT_CONTIGUOUS && head.protocol == PROTOCOL_EAGER &&
               short_size(head) <= RECORD_SHORT_MAX &&
               (head.is_near || head.offset < short_reach(head.index, SIZE_MAX)))) {
        char *at = buffer_take(batch, WORD + body);
        prefetch_to_write((uintptr_t)at + STREAM_AHEAD);
        store_word(at, record_word(head.operation, head.index, head.offset, short_size(head)));
        return at + WORD;
    }
    char *at = buffer_take(batch, long_head_size(head.operation) + body);
    store_word(at, record_word(head.operation, 0, head.index, 0) |
                       (uint64_t)head.layout << RECORD_LAYOUT_SHIFT |
                       (uint64_t)head.protocol << RECORD_PROTOCOL_SHIFT);
    store_word(at + WORD, head.size);
    store_word(at + 2 * WORD, head.offset);
    if (traits_of(head.operation).reduces)
        memcpy(at + 3 * WORD, &head.how, sizeof head.how);
    return at + long_head_size(head.operation);
}

/* Zeroes the padding, which must not carry old bytes to a peer. Call it before writing the data. */
static ALWAYS_INLINE char *pad_data(char *at, size_t size)
{
    if (size % WORD != 0)
        memset(at + size - size % WORD, 0, WORD);
    return at;
}

#endif
