/* Reads any record, and trusts none. */
#include "queue/batch.h"

#include "layout/reduce.h"

static size_t left_in(const struct batch_reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static bool read_bytes(struct batch_reader *reader, void *bytes, size_t size)
{
    if (left_in(reader) < size)
        return false;
    memcpy(bytes, reader->at, size);
    reader->at += size;
    return true;
}

static bool read_head(struct batch_reader *reader, struct record_head *head)
{
    uint64_t word = 0;
    read_bytes(reader, &word, WORD);
    *head = (struct record_head){word_kind(word), word_index(word), word >> RECORD_OFFSET_SHIFT,
                                 word_size(word), false};
    if (head->size > 0)
        return true;
    head->index = word >> RECORD_INDEX_SHIFT;
    return read_bytes(reader, &head->size, WORD) && read_bytes(reader, &head->offset, WORD) &&
           head->size > 0 && head->size < REGION_SIZE_LIMIT;
}

/* Gives the bytes that the record covers in its region. */
static bool read_detail(struct batch_reader *reader, const struct record *record,
                        struct reach *reach)
{
    struct layout layout;
    struct arithmetic how;
    *reach = (struct reach){.above = record->size};
    if (is_strided(record->kind))
        return read_bytes(reader, &layout, layout_size(0)) && layout.levels <= RDMA_MAX_DIMS &&
               read_bytes(reader, layout.level, layout.levels * sizeof(struct level)) &&
               rdmai_layout_measure(&layout, REGION_SIZE_LIMIT, reach) &&
               reach->total == record->size;
    if (record->kind == RECORD_ACCUMULATE || record->kind == RECORD_LARGE_ACCUMULATE)
        return read_bytes(reader, &how, sizeof how) && how.op != RDMA_OP_COPY &&
               rdmai_op_suits(how.op, how.type) &&
               (record->size & (type_size((rdma_type_t)how.type) - 1)) == 0;
    return record->kind <= RECORD_NOTICE;
}

static bool read_record(struct batch_reader *reader, struct record *record)
{
    struct record_head head;
    struct reach reach;
    if (!read_head(reader, &head))
        return false;
    *record = (struct record){.kind = head.kind, .size = head.size, .detail = reader->at};
    if (!read_detail(reader, record, &reach))
        return false;
    record->payload = reader->at;
    if (has_payload(head.kind) && head.size > left_in(reader))
        return false;
    reader->at += has_payload(head.kind) ? round_up(head.size, WORD) : 0;
    if (head.kind == RECORD_NOTICE) {
        reader->notice = record->payload;
        reader->notice_size = head.size;
    }
    if (is_message(head.kind) || head.kind == RECORD_NOTICE)
        return true;
    record->region = region_at(&reader->slots->global, head.index);
    if (!record->region || reader->outgoing)
        return record->region != NULL;
    if (record->region->abandoned) {
        reader->stray = record->region;
        record->region = NULL;
        return true;
    }
    if (reach.below > head.offset || !fits(head.offset, reach.above, region_size(record->region)))
        return false;
    record->bytes = region_base(record->region) + head.offset;
    return true;
}

bool rdmai_batch_read(struct batch_reader *reader, struct record *record)
{
    while (reader->at != reader->end && !reader->damaged) {
        reader->damaged = !read_record(reader, record);
        if (!reader->damaged && !(is_stray(record) && has_payload(record->kind)))
            return true;
    }
    return false;
}
