#include "queue/reader.h"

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

static uint64_t take_word(struct batch_reader *reader)
{
    reader->at += WORD;
    return load_word(reader->at - WORD);
}

/* A rendezvous is not indexed, and ends in a region or in the inbox. Only a transfer that names a
 * region has a layout, and an atomic acts on single numbers. */
static bool is_possible(struct record_head head)
{
    const struct operation_traits traits = traits_of(head.operation);
    if (traits.reduces && (!rdmai_op_suits(head.how.op, head.how.type) ||
                           (head.how.op == RDMA_OP_COPY && !traits.atomic)))
        return false;
    if (head.protocol == PROTOCOL_OUTBOX)
        return head.operation == OPERATION_PUT && head.layout <= LAYOUT_STRIDED;
    if (head.layout == LAYOUT_TALLY)
        return head.operation == OPERATION_ACCUMULATE && head.protocol == PROTOCOL_EAGER;
    if (traits.atomic)
        return head.protocol == PROTOCOL_EAGER &&
               (head.layout == LAYOUT_CONTIGUOUS ? head.size <= ATOMIC_SIZE_MAX
                                                 : head.layout == LAYOUT_INDEXED && traits.reduces);
    if (head.protocol == PROTOCOL_RENDEZVOUS &&
        (head.layout == LAYOUT_INDEXED || !(traits.in_region || head.operation == OPERATION_SEND)))
        return false;
    return head.layout == LAYOUT_CONTIGUOUS || traits.in_region;
}

static bool read_long_head(struct batch_reader *reader, uint64_t word, struct record_head *head)
{
    if (left_in(reader) < 2 * WORD)
        return false;
    head->index = word & RECORD_OFFSET_MASK;
    head->layout = (uint8_t)(word >> RECORD_LAYOUT_SHIFT);
    head->protocol = (uint8_t)(word >> RECORD_PROTOCOL_SHIFT);
    head->size = take_word(reader);
    head->offset = take_word(reader);
    return head->layout < LAYOUT_COUNT && head->protocol < PROTOCOL_COUNT &&
           (!traits_of(head->operation).reduces ||
            read_bytes(reader, &head->how, sizeof head->how));
}

static bool read_head(struct batch_reader *reader, struct record_head *head)
{
    const uint64_t word = take_word(reader);
    *head = (struct record_head){.operation = word_operation(word)};
    if (head->operation >= OPERATION_COUNT)
        return false;
    if (word_size(word) > 0) {
        head->index = word_index(word);
        head->offset = word & RECORD_OFFSET_MASK;
        head->size = size_of_short(word);
        if (traits_of(head->operation).reduces)
            head->how = word_arithmetic(word);
    } else if (!read_long_head(reader, word, head)) {
        return false;
    }
    return head->size > 0 && head->size < REGION_SIZE_LIMIT && is_possible(*head);
}

static bool read_layout(struct batch_reader *reader, struct layout *layout, struct reach *reach)
{
    return read_bytes(reader, layout, layout_size(0)) && layout->levels <= RDMA_MAX_DIMS &&
           read_bytes(reader, layout->level, layout->levels * sizeof(struct level)) &&
           rdmai_layout_measure(layout, REGION_SIZE_LIMIT, reach);
}

static bool read_origin(struct batch_reader *reader, struct record *record)
{
    struct reach reach;
    const struct layout *origin = &record->origin, *blocks = &record->blocks;
    bool alike = read_layout(reader, &record->origin, &reach) && origin->block == blocks->block &&
                 origin->levels == blocks->levels;
    for (size_t d = 0; alike && d < blocks->levels; d++)
        alike = origin->level[d].count == blocks->level[d].count;
    return alike;
}

/* Reads the detail and the data of a record that is not indexed, and gives the bytes that it covers
 * in its region. */
static bool read_blocks(struct batch_reader *reader, struct record *record, struct reach *reach)
{
    struct layout *blocks = &record->blocks;
    blocks->block = record->head.size;
    blocks->levels = 0;
    *reach = (struct reach){.above = record->head.size};
    if (record->head.layout == LAYOUT_STRIDED &&
        !(read_layout(reader, blocks, reach) && reach->total == record->head.size &&
          (record->head.protocol != PROTOCOL_RENDEZVOUS || read_origin(reader, record))))
        return false;
    if (data_size(record->head) > left_in(reader))
        return false;
    record->data = reader->at;
    reader->at += data_size(record->head);
    return true;
}

static bool read_elements(struct batch_reader *reader, struct record *record)
{
    struct index_detail detail;
    if (!read_bytes(reader, &detail, sizeof detail) || detail.elem_size == 0 ||
        record->head.size % detail.elem_size != 0 || record->head.offset != 0 ||
        (detail.offset_size != sizeof(uint32_t) && detail.offset_size != WORD))
        return false;
    const size_t stride = entry_size(record->head.operation, detail);
    const size_t size = shared_value_size(detail) + record->head.size / detail.elem_size * stride;
    if (round_up(size, WORD) + WORD > left_in(reader))
        return false;
    const char *entries = reader->at + shared_value_size(detail);
    record->elements =
        (struct scattered){.size = detail.elem_size,
                           .at = entries,
                           .last = reader->at + size - stride,
                           .stride = stride,
                           .mask = detail.offset_size == WORD ? UINT64_MAX : UINT32_MAX,
                           .value = detail.shares_value ? reader->at : entries + detail.offset_size,
                           .value_stride = detail.shares_value ? 0 : stride};
    record->tally = (struct tally_reader){0};
    reader->at += round_up(size, WORD) + WORD;
    return true;
}

/* A tally's first list is empty. */
static bool read_tally(struct batch_reader *reader, struct record *record)
{
    struct tally_detail detail;
    const size_t elem_size = type_size((rdma_type_t)record->head.how.type);
    if (!read_bytes(reader, &detail, sizeof detail) || record->head.offset != 0 ||
        elem_size > sizeof detail.value || record->head.how.op != RDMA_OP_SUM ||
        (detail.count_size != 1 && detail.count_size != sizeof(uint32_t)))
        return false;
    const size_t size = round_up((size_t)detail.elements * detail.count_size, WORD);
    if (size > left_in(reader))
        return false;
    record->head.layout = LAYOUT_INDEXED;
    record->tally = (struct tally_reader){detail, reader->at, 0};
    record->elements =
        (struct scattered){.size = elem_size, .at = reader->at, .last = reader->at - 1};
    reader->at += size;
    return true;
}

static bool read_body(struct batch_reader *reader, struct record *record, struct reach *reach)
{
    const enum record_layout layout = record->head.layout;
    if (layout != LAYOUT_INDEXED && layout != LAYOUT_TALLY)
        return read_blocks(reader, record, reach);
    if (!(layout == LAYOUT_TALLY ? read_tally(reader, record) : read_elements(reader, record)))
        return false;
    record->blocks.block = record->elements.size;
    record->blocks.levels = 0;
    *reach = (struct reach){.above = record->elements.size};
    return true;
}

/* A block holds whole numbers. An element, and so an atomic, holds exactly one. */
static bool holds_numbers(const struct record *record)
{
    const size_t unit = type_size((rdma_type_t)record->head.how.type);
    if (record->head.layout == LAYOUT_INDEXED || traits_of(record->head.operation).atomic)
        return record->blocks.block == unit;
    return (record->blocks.block & (unit - 1)) == 0;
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
    record->bytes = record->elements.base = region_base(record->region) + offset;
    record->elements.offset_max = region_size(record->region) - reach->above;
    return true;
}

static bool read_record(struct batch_reader *reader, struct record *record)
{
    struct reach reach;
    record->region = NULL;
    record->bytes = NULL;
    if (!read_head(reader, &record->head) || !read_body(reader, record, &reach))
        return false;
    const struct operation_traits traits = traits_of(record->head.operation);
    return (!traits.reduces || holds_numbers(record)) &&
           (!traits.in_region || find_bytes(reader, record, &reach));
}

bool rdmai_batch_read(struct batch_reader *reader, struct record *record)
{
    while (reader->at != reader->end && !reader->damaged) {
        if (!read_record(reader, record)) {
            reader->damaged = true;
        } else if (record->head.operation == OPERATION_NOTICE) {
            reader->notice = record->data;
            reader->notice_size = record->head.size;
        } else if (!is_stray(record) || !carries_data(record->head) ||
                   traits_of(record->head.operation).atomic) {
            return true;
        }
    }
    return false;
}
