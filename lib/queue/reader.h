/* Reads the records of a batch. Every field is checked, as a batch may be damaged. */
#ifndef RDMAI_QUEUE_READER_H
#define RDMAI_QUEUE_READER_H

#include "queue/batch.h"
#include "queue/tally.h"

/* A record as its target reads it. */
struct record {
    struct record_head head;
    struct region *region; /* NULL if the operation names none, and for a stray transfer */
    char *bytes;           /* where its first block lies in that region */
    const char *data;
    struct layout blocks; /* of an indexed record, one element */
    struct layout origin; /* only for a strided rendezvous: its other end */

    /* Only for an indexed record. Its offsets are checked by the loop that uses them. */
    struct scattered elements;
    struct tally_reader tally;
};

/* An indexed record may have its elements in several lists. Once a loop has taken all of one, this
 * puts the next in its place, or is false. */
static inline bool next_elements(struct record *record, struct tally_part *part)
{
    if (record->elements.at <= record->elements.last ||
        record->tally.done == record->tally.detail.elements)
        return false;
    rdmai_tally_unfold(&record->tally, part, &record->elements);
    return true;
}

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
 * its batch or its region. Skips notices, and stray transfers that need nothing from the target. */
bool rdmai_batch_read(struct batch_reader *reader, struct record *record);

/* Call it after a loop over an indexed record's elements. */
static inline void check_all_taken(struct batch_reader *reader, const struct scattered *elements)
{
    reader->damaged |= elements->at <= elements->last;
}

/* The bytes that a record with this short head acts on, or 0 if there can be no such record. */
static ALWAYS_INLINE size_t size_of_short(uint64_t word)
{
    if (LIKELY(word_operation(word) <= OPERATION_GET) || !traits_of(word_operation(word)).reduces)
        return word_size(word);
    const struct arithmetic how = word_arithmetic(word);
    const size_t count = word_size(word) >> RECORD_COUNT_SHIFT;
    const bool possible =
        word_operation(word) == OPERATION_FETCH_OP ? count == 1 : how.op != RDMA_OP_COPY;
    return possible && rdmai_op_suits(how.op, how.type) ? count * type_size((rdma_type_t)how.type)
                                                        : 0;
}

/* A faster reader for a run of records that have short heads and name host memory. Most batches
 * hold little else. Its state is small enough to stay in registers. */
struct short_run {
    const char *at;
    const char *end;
    const struct slots *slots;

    /* The last record's head without its offset, and what that decoded to. */
    uint64_t head;
    char *base;
    size_t offset_max;
    size_t size;
    size_t length; /* of the whole record */
};

struct short_record {
    enum operation operation;
    size_t size;
    char *bytes;
    const char *data;
};

/* At first the head is one that matches no record that fits. */
static ALWAYS_INLINE struct short_run short_run_from(const struct batch_reader *reader)
{
    return (struct short_run){.at = reader->at,
                              .end = reader->end,
                              .slots = reader->slots,
                              .head = UINT64_MAX,
                              .length = SIZE_MAX};
}

static ALWAYS_INLINE bool may_join_run(uint64_t word)
{
    return word_operation(word) <= OPERATION_COMPARE_SWAP && word_size(word) > 0;
}

/* Saves starting a run that would be empty. The reader must have a record left. */
static ALWAYS_INLINE bool next_may_join_run(const struct batch_reader *reader)
{
    return may_join_run(load_word(reader->at));
}

static ALWAYS_INLINE bool short_run_take_head(struct short_run *run, uint64_t word)
{
    const enum operation operation = word_operation(word);
    size_t size = word_size(word), data = size;
    if (UNLIKELY(operation != OPERATION_PUT)) {
        size = may_join_run(word) ? size_of_short(word) : 0;
        data = operation == OPERATION_GET ? 0 : size << (operation == OPERATION_COMPARE_SWAP);
    }
    if (UNLIKELY(!has_summary(run->slots, word_index(word))))
        return false;
    const struct region_summary *summary = summary_at(run->slots, word_index(word));
    if (UNLIKELY(size - 1 >= summary->own))
        return false;
    run->head = word & ~RECORD_OFFSET_MASK;
    run->base = summary->base;
    run->offset_max = summary->own - size;
    run->size = size;
    run->length = WORD + round_up(data, WORD);
    return LIKELY(word - run->head <= run->offset_max);
}

/* False at the end of the run, where rdmai_batch_read takes over. One comparison shows both that a
 * head is like the last, and that its offset is in bounds. */
static ALWAYS_INLINE bool short_run_read(struct short_run *run, struct short_record *record)
{
    if (run->at == run->end)
        return false;
    const uint64_t word = load_word(run->at);
    if ((UNLIKELY(word - run->head > run->offset_max) && !short_run_take_head(run, word)) ||
        UNLIKELY(run->length > (size_t)(run->end - run->at)))
        return false;
    *record = (struct short_record){word_operation(run->head), run->size,
                                    run->base + (word - run->head), run->at + WORD};
    run->at += run->length;
    return true;
}

/* Whether the next record's head is like the last one's. */
static ALWAYS_INLINE bool short_run_goes_on(const struct short_run *run)
{
    return run->at != run->end && load_word(run->at) - run->head <= run->offset_max;
}

/* The record that was read last, and those after it whose heads are alike, as a list. */
static ALWAYS_INLINE struct scattered short_run_alike(const struct short_run *run)
{
    return (struct scattered){.base = run->base,
                              .size = run->size,
                              .offset_max = run->offset_max,
                              .at = run->at - run->length,
                              .last = run->end - run->length,
                              .stride = run->length,
                              .mask = UINT64_MAX,
                              .bias = run->head,
                              .value = run->at - run->length + WORD,
                              .value_stride = run->length};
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
