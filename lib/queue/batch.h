/* A batch: the transfers that one process has queued for another, as records in call order.
 *
 * A short record starts with one word: from the top, an offset, the region's index, a size and the
 * kind. A long one has 0 for the size and gives the index the rest of the word; the size and the
 * offset follow in words of their own. Next comes the detail, which is a strided transfer's pattern
 * or an accumulate's arithmetic, and then any payload, padded to whole words. */
#ifndef RDMAI_QUEUE_BATCH_H
#define RDMAI_QUEUE_BATCH_H

#include "layout/layout.h"
#include "layout/reduce.h"
#include "memory/slots.h"

/* The bytes of a large transfer are a move; those of a small one travel in parcels. */
enum record_kind {
    RECORD_PUT,
    RECORD_GET,
    RECORD_LARGE_PUT,
    RECORD_LARGE_GET,
    RECORD_STRIDED_PUT,
    RECORD_STRIDED_GET,
    RECORD_ACCUMULATE,
    RECORD_LARGE_ACCUMULATE,
    RECORD_MESSAGE,
    RECORD_LARGE_MESSAGE,
    RECORD_NOTICE, /* the slots that the sender has abandoned; see abandon.h */
};

static ALWAYS_INLINE bool has_payload(enum record_kind kind)
{
    return kind == RECORD_PUT || kind == RECORD_STRIDED_PUT || kind == RECORD_ACCUMULATE ||
           kind == RECORD_MESSAGE || kind == RECORD_NOTICE;
}

static inline bool is_message(enum record_kind kind)
{
    return kind == RECORD_MESSAGE || kind == RECORD_LARGE_MESSAGE;
}

#define WORD sizeof(uint64_t)
#define RECORD_KIND_BITS 4
#define RECORD_OFFSET_SHIFT (64 - SHORT_OFFSET_BITS)
#define RECORD_INDEX_SHIFT (RECORD_OFFSET_SHIFT - SHORT_INDEX_BITS)
#define RECORD_SHORT_MAX (((size_t)1 << (RECORD_INDEX_SHIFT - RECORD_KIND_BITS)) - 1)

/* The most that one transfer adds to a batch beside its detail and its payload. */
#define RECORD_OVERHEAD (4 * WORD)

static ALWAYS_INLINE uint64_t record_word(enum record_kind kind, size_t index, size_t offset,
                                          size_t size)
{
    return (uint64_t)offset << RECORD_OFFSET_SHIFT | index << RECORD_INDEX_SHIFT |
           size << RECORD_KIND_BITS | kind;
}

static ALWAYS_INLINE enum record_kind word_kind(uint64_t word)
{
    return (enum record_kind)(word & ((1U << RECORD_KIND_BITS) - 1));
}

static ALWAYS_INLINE size_t word_size(uint64_t word)
{
    return word >> RECORD_KIND_BITS & RECORD_SHORT_MAX;
}

static ALWAYS_INLINE size_t word_index(uint64_t word)
{
    return word >> RECORD_INDEX_SHIFT & ((1U << SHORT_INDEX_BITS) - 1);
}

struct record_head {
    enum record_kind kind;
    size_t index;
    size_t offset;
    size_t size;
    bool is_short; /* known to be */
};

/* Gives the room for the payload, if the kind has one. */
static ALWAYS_INLINE char *batch_add_record(struct buffer *batch, struct record_head head,
                                            const void *detail, size_t detail_size)
{
    const bool is_short = head.is_short || (head.size <= RECORD_SHORT_MAX &&
                                            head.offset < short_reach(head.index, SIZE_MAX));
    const uint64_t words[] = {
        record_word(head.kind, head.index, is_short ? head.offset : 0, is_short ? head.size : 0),
        head.size, head.offset};
    const size_t head_size = is_short ? WORD : sizeof words;
    char *at = buffer_take(batch, head_size + detail_size +
                                      (has_payload(head.kind) ? round_up(head.size, WORD) : 0));
    memcpy(at, words, WORD);
    if (!is_short)
        memcpy(at + WORD, words + 1, 2 * WORD);
    if (detail_size > 0)
        memcpy(at + head_size, detail, detail_size);
    return at + head_size + detail_size;
}

/* Before the payload is written. Its padding must not carry old bytes to a peer. */
static ALWAYS_INLINE char *pad_payload(char *at, size_t size)
{
    if (size % WORD != 0)
        memset(at + size - size % WORD, 0, WORD);
    return at;
}

struct record {
    enum record_kind kind;
    char *bytes; /* in the reader's region; of the first block, if strided */
    size_t size; /* of all blocks */
    const char *payload;
    const char *detail;
    struct region *region; /* NULL for a message and a stray transfer */
};

static inline struct arithmetic record_arithmetic(const struct record *record)
{
    struct arithmetic how;
    memcpy(&how, record->detail, sizeof how);
    return how;
}

static inline bool is_stray(const struct record *record)
{
    return !record->region && !is_message(record->kind);
}

static inline bool is_strided(enum record_kind kind)
{
    return kind == RECORD_STRIDED_PUT || kind == RECORD_STRIDED_GET;
}

static inline void record_layout(const struct record *record, struct layout *layout)
{
    layout->block = record->size;
    layout->levels = 0;
    if (is_strided(record->kind))
        layout_load(layout, record->detail);
}

struct batch_reader {
    const char *at;
    const char *end;
    const struct slots *slots;
    bool outgoing; /* it is one of ours for a peer, so `bytes` means nothing */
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

/* Reads the next transfer. False at the end, or at a record that leaves its batch or its region.
 * Passes over notices, and over stray transfers that carry their payload. */
bool rdmai_batch_read(struct batch_reader *reader, struct record *record);

/* A run of short puts or gets on host memory, which is most of most batches, is read in registers.
 */
struct plain_run {
    const char *at;
    const char *end;
    const struct slots *slots;

    /* The last record's word without its offset, and what that meant. */
    uint64_t head;
    char *base;
    size_t offset_max;
    size_t length; /* of the whole record */
};

static ALWAYS_INLINE struct plain_run plain_run_from(const struct batch_reader *reader)
{
    return (struct plain_run){
        .at = reader->at, .end = reader->end, .slots = reader->slots, .head = UINT64_MAX};
}

static ALWAYS_INLINE bool plain_take_head(struct plain_run *run, uint64_t head)
{
    const size_t size = word_size(head);
    if (UNLIKELY(word_kind(head) > RECORD_GET || size == 0 ||
                 !has_summary(run->slots, word_index(head))))
        return false;
    const struct region_summary *summary = summary_at(run->slots, word_index(head));
    if (UNLIKELY(size > summary->own))
        return false;
    run->head = head;
    run->base = summary->base;
    run->offset_max = summary->own - size;
    run->length = WORD + (word_kind(head) == RECORD_PUT ? round_up(size, WORD) : 0);
    return true;
}

/* Gives the kind, `bytes`, `size` and `payload`. False at any other record, and then leaves it to
 * rdmai_batch_read. */
static ALWAYS_INLINE bool plain_read(struct plain_run *run, struct record *record)
{
    uint64_t word;
    if (run->at == run->end)
        return false;
    memcpy(&word, run->at, WORD);
    const uint64_t head = word & (((uint64_t)1 << RECORD_OFFSET_SHIFT) - 1);
    const size_t offset = word >> RECORD_OFFSET_SHIFT;
    if ((UNLIKELY(head != run->head) && !plain_take_head(run, head)) ||
        UNLIKELY(offset > run->offset_max || run->length > (size_t)(run->end - run->at)))
        return false;
    record->kind = word_kind(head);
    record->size = word_size(head);
    record->payload = run->at + WORD;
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
