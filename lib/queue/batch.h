/* A batch: the transfers that one process has queued for another, as records in call order.
 *
 * A record is a head, a detail and data. Most have a short head of one word, which implies
 * LAYOUT_CONTIGUOUS and PROTOCOL_EAGER. A size of 0 in the first word marks a long head.
 *
 *     short   | offset: 34                 | region's index: 15 | size: 11 | operation: 4 |
 *     long    | protocol: 8 | layout: 8 | region's index: 33    | 0: 11    | operation: 4 |
 *             | size: 64 | offset: 64 |
 *
 * The detail is the `struct arithmetic` of an operation that reduces, and then the `struct layout`
 * of a strided record. The data is the bytes that an eager record sends, padded to whole words. */
#ifndef RDMAI_QUEUE_BATCH_H
#define RDMAI_QUEUE_BATCH_H

#include "layout/layout.h"
#include "layout/reduce.h"
#include "memory/slots.h"
#include "queue/operation.h"

#define WORD sizeof(uint64_t)
#define RECORD_OPERATION_BITS 4
#define RECORD_OFFSET_SHIFT (64 - SHORT_OFFSET_BITS)
#define RECORD_INDEX_SHIFT (RECORD_OFFSET_SHIFT - SHORT_INDEX_BITS)
#define RECORD_SHORT_MAX (((size_t)1 << (RECORD_INDEX_SHIFT - RECORD_OPERATION_BITS)) - 1)

#define RECORD_LAYOUT_SHIFT 48
#define RECORD_PROTOCOL_SHIFT 56
_Static_assert(OPERATION_COUNT <= 1 << RECORD_OPERATION_BITS, "a head has room for the operation");

/* The most that one transfer adds to a batch beside its detail and its data. */
#define RECORD_OVERHEAD (4 * WORD)

static ALWAYS_INLINE uint64_t record_word(enum operation operation, size_t index, size_t offset,
                                          size_t size)
{
    return (uint64_t)offset << RECORD_OFFSET_SHIFT | index << RECORD_INDEX_SHIFT |
           size << RECORD_OPERATION_BITS | operation;
}

static ALWAYS_INLINE enum operation word_operation(uint64_t word)
{
    return (enum operation)(word & ((1U << RECORD_OPERATION_BITS) - 1));
}

static ALWAYS_INLINE size_t word_size(uint64_t word)
{
    return word >> RECORD_OPERATION_BITS & RECORD_SHORT_MAX;
}

static ALWAYS_INLINE size_t word_index(uint64_t word)
{
    return word >> RECORD_INDEX_SHIFT & ((1U << SHORT_INDEX_BITS) - 1);
}

struct record_head {
    enum operation operation;
    enum record_layout layout;
    enum record_protocol protocol;
    size_t index; /* of the region */
    size_t offset;
    size_t size;   /* of all blocks */
    bool is_short; /* the writer already knows that the head fits one word */
};

static ALWAYS_INLINE bool carries_data(struct record_head head)
{
    return traits_of(head.operation).sends && head.protocol == PROTOCOL_EAGER;
}

/* Appends a record in reserved room, and gives the room for its data. `how` and `blocks` are
 * read only if the head calls for them. */
static ALWAYS_INLINE char *batch_add_record(struct buffer *batch, struct record_head head,
                                            struct arithmetic how, const struct layout *blocks)
{
    const bool is_short =
        head.is_short ||
        (head.layout == LAYOUT_CONTIGUOUS && head.protocol == PROTOCOL_EAGER &&
         head.size <= RECORD_SHORT_MAX && head.offset < short_reach(head.index, SIZE_MAX));
    const uint64_t words[] = {is_short
                                  ? record_word(head.operation, head.index, head.offset, head.size)
                                  : record_word(head.operation, head.index, 0, 0) |
                                        (uint64_t)head.layout << RECORD_LAYOUT_SHIFT |
                                        (uint64_t)head.protocol << RECORD_PROTOCOL_SHIFT,
                              head.size, head.offset};
    const size_t how_at = is_short ? WORD : sizeof words;
    const size_t blocks_at = how_at + (traits_of(head.operation).reduces ? sizeof how : 0);
    const size_t data_at =
        blocks_at + (head.layout == LAYOUT_STRIDED ? layout_size(blocks->levels) : 0);
    char *at = buffer_take(batch, data_at + (carries_data(head) ? round_up(head.size, WORD) : 0));
    memcpy(at, words, WORD);
    if (!is_short)
        memcpy(at + WORD, words + 1, 2 * WORD);
    if (traits_of(head.operation).reduces)
        memcpy(at + how_at, &how, sizeof how);
    if (head.layout == LAYOUT_STRIDED)
        memcpy(at + blocks_at, blocks, data_at - blocks_at);
    return at + data_at;
}

/* Zeroes the padding, which must not carry old bytes to a peer. Call it before writing the data. */
static ALWAYS_INLINE char *pad_data(char *at, size_t size)
{
    if (size % WORD != 0)
        memset(at + size - size % WORD, 0, WORD);
    return at;
}

/* A record as its target reads it. */
struct record {
    struct record_head head;
    struct region *region; /* NULL if the operation names none, and for a stray transfer */
    char *bytes;           /* where its first block lies in that region */
    const char *data;
    struct arithmetic how; /* all zeros, which is a copy, unless the operation reduces */
    struct layout blocks;
};

/* Whether the record names a region that its target has abandoned; see superstep/strays.h. */
static inline bool is_stray(const struct record *record)
{
    return !record->region && traits_of(record->head.operation).in_region;
}

struct batch_reader {
    const char *at;
    const char *end;
    const struct slots *slots;
    bool outgoing; /* the caller wrote this batch for a peer, so `bytes` is not set */
    bool damaged;

    /* The last abandoned region that a record has named, and the last notice. */
    const struct region *stray;
    const char *notice;
    size_t notice_size;
};

static inline struct batch_reader batch_open(const struct slots *slots, const char *bytes,
                                             size_t length)
{
    const bool damaged = length % WORD != 0;
    return (struct batch_reader){.at = bytes,
                                 .end = damaged || length == 0 ? bytes : bytes + length,
                                 .slots = slots,
                                 .damaged = damaged};
}

/* Reads the next transfer. False at the end, and at a damaged record, such as one that reaches past
 * its batch or its region. Skips notices, and stray transfers that carry their data. */
bool rdmai_batch_read(struct batch_reader *reader, struct record *record);

/* A faster reader for a run of puts and gets that have short heads and name host memory. Most
 * batches hold little else. Its state is small enough to stay in registers. */
struct short_run {
    const char *at;
    const char *end;
    const struct slots *slots;

    /* The last record's head without its offset, and what that decoded to. */
    uint64_t head;
    char *base;
    size_t offset_max;
    size_t length; /* of the whole record */
};

static ALWAYS_INLINE struct short_run short_run_from(const struct batch_reader *reader)
{
    return (struct short_run){
        .at = reader->at, .end = reader->end, .slots = reader->slots, .head = UINT64_MAX};
}

/* Puts and gets are the first two operations. */
static ALWAYS_INLINE bool may_join_run(uint64_t word)
{
    return word_operation(word) <= OPERATION_GET && word_size(word) > 0;
}

/* Saves starting a run that would be empty. The reader must have a record left. */
static ALWAYS_INLINE bool next_may_join_run(const struct batch_reader *reader)
{
    uint64_t word;
    memcpy(&word, reader->at, WORD);
    return may_join_run(word);
}

static ALWAYS_INLINE bool short_run_take_head(struct short_run *run, uint64_t head)
{
    const size_t size = word_size(head);
    if (UNLIKELY(!may_join_run(head) || !has_summary(run->slots, word_index(head))))
        return false;
    const struct region_summary *summary = summary_at(run->slots, word_index(head));
    if (UNLIKELY(size > summary->own))
        return false;
    run->head = head;
    run->base = summary->base;
    run->offset_max = summary->own - size;
    run->length = WORD + (word_operation(head) == OPERATION_PUT ? round_up(size, WORD) : 0);
    return true;
}

/* Fills in only the operation, the size, `bytes` and `data`. False at the end of the run, where
 * rdmai_batch_read takes over. */
static ALWAYS_INLINE bool short_run_read(struct short_run *run, struct record *record)
{
    uint64_t word;
    if (run->at == run->end)
        return false;
    memcpy(&word, run->at, WORD);
    const uint64_t head = word & (((uint64_t)1 << RECORD_OFFSET_SHIFT) - 1);
    const size_t offset = word >> RECORD_OFFSET_SHIFT;
    if ((UNLIKELY(head != run->head) && !short_run_take_head(run, head)) ||
        UNLIKELY(offset > run->offset_max || run->length > (size_t)(run->end - run->at)))
        return false;
    record->head.operation = word_operation(head);
    record->head.size = word_size(head);
    record->data = run->at + WORD;
    record->bytes = run->base + offset;
    run->at += run->length;
    return true;
}

static inline rdma_status_t batch_damaged(struct job *job, int pid)
{
    return FAIL(job, RDMA_ERR_MPI, "the batch from pid %d is damaged", pid);
}

static inline rdma_status_t batch_close(const struct batch_reader *reader, struct job *job, int pid)
{
    return UNLIKELY(reader->damaged) ? batch_damaged(job, pid) : RDMA_SUCCESS;
}

#endif
