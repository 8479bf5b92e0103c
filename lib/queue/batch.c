/* The general reader of batches. It checks every field, as a batch may be damaged. */
#include "queue/batch.h"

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

/* A rendezvous is contiguous, and ends in a region or in the inbox. Only a transfer that names a
 * region can be strided. */
static bool is_possible(struct record_head head)
{
    const struct operation_traits traits = traits_of(head.operation);
    if (head.protocol == PROTOCOL_RENDEZVOUS)
        return head.layout == LAYOUT_CONTIGUOUS && (traits.in_region || traits.to_inbox);
    return head.layout == LAYOUT_CONTIGUOUS || traits.in_region;
}

static bool read_head(struct batch_reader *reader, struct record_head *head)
{
    uint64_t word = 0;
    read_bytes(reader, &word, WORD);
    *head = (struct record_head){.operation = word_operation(word),
                                 .index = word_index(word),
                                 .offset = word >> RECORD_OFFSET_SHIFT,
                                 .size = word_size(word)};
    if (head->operation >= OPERATION_COUNT)
        return false;
    if (head->size > 0)
        return true;
    head->index = word % ((uint64_t)1 << RECORD_LAYOUT_SHIFT) >> RECORD_INDEX_SHIFT;
    head->layout = (uint8_t)(word >> RECORD_LAYOUT_SHIFT);
    head->protocol = (uint8_t)(word >> RECORD_PROTOCOL_SHIFT);
    return head->layout < LAYOUT_COUNT && head->protocol < PROTOCOL_COUNT && is_possible(*head) &&
           read_bytes(reader, &head->size, WORD) && read_bytes(reader, &head->offset, WORD) &&
           head->size > 0 && head->size < REGION_SIZE_LIMIT;
}

/* Gives the bytes that the record covers in its region. */
static bool read_blocks(struct batch_reader *reader, struct record *record, struct reach *reach)
{
    struct layout *blocks = &record->blocks;
    blocks->block = record->head.size;
    blocks->levels = 0;
    *reach = (struct reach){.above = record->head.size};
    return record->head.layout == LAYOUT_CONTIGUOUS ||
           (read_bytes(reader, blocks, layout_size(0)) && blocks->levels <= RDMA_MAX_DIMS &&
            read_bytes(reader, blocks->level, blocks->levels * sizeof(struct level)) &&
            rdmai_layout_measure(blocks, REGION_SIZE_LIMIT, reach) &&
            reach->total == record->head.size);
}

static bool read_detail(struct batch_reader *reader, struct record *record, struct reach *reach)
{
    struct arithmetic *how = &record->how;
    size_t unit = 1; /* each block must be a multiple of this */
    *how = (struct arithmetic){0};
    if (traits_of(record->head.operation).reduces) {
        if (!read_bytes(reader, how, sizeof *how) || how->op == RDMA_OP_COPY ||
            !rdmai_op_suits(how->op, how->type))
            return false;
        unit = type_size((rdma_type_t)how->type);
    }
    return read_blocks(reader, record, reach) && (record->blocks.block & (unit - 1)) == 0;
}

static bool find_bytes(struct batch_reader *reader, struct record *record,
                       const struct reach *reach)
{
    const size_t offset = record->head.offset;
    record->region = region_at(&reader->slots->global, record->head.index);
    if (!record->region || reader->outgoing)
        return record->region != NULL;
    if (record->region->abandoned) {
        reader->stray = record->region;
        record->region = NULL;
        return true;
    }
    if (reach->below > offset || !fits(offset, reach->above, region_size(record->region)))
        return false;
    record->bytes = region_base(record->region) + offset;
    return true;
}

static bool read_record(struct batch_reader *reader, struct record *record)
{
    struct reach reach;
    if (!read_head(reader, &record->head) || !read_detail(reader, record, &reach))
        return false;
    const size_t data_size = carries_data(record->head) ? round_up(record->head.size, WORD) : 0;
    if (data_size > left_in(reader))
        return false;
    record->region = NULL;
    record->bytes = NULL;
    record->data = reader->at;
    reader->at += data_size;
    return !traits_of(record->head.operation).in_region || find_bytes(reader, record, &reach);
}

bool rdmai_batch_read(struct batch_reader *reader, struct record *record)
{
    while (reader->at != reader->end && !reader->damaged) {
        if (!read_record(reader, record)) {
            reader->damaged = true;
        } else if (record->head.operation == OPERATION_NOTICE) {
            reader->notice = record->data;
            reader->notice_size = record->head.size;
        } else if (!is_stray(record) || !carries_data(record->head)) {
            return true;
        }
    }
    return false;
}
