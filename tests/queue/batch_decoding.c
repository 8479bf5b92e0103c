/* Decoding a batch with any one bit flipped stays inside the batch and the regions. */
#include "queue/bundle.h"
#include "queue/reader.h"

#include "support/harness.h"

static bool read_either_way(struct batch_reader *reader, struct record *record)
{
    struct short_run run = short_run_from(reader);
    struct short_record quick;
    if (!short_run_read(&run, &quick))
        return rdmai_batch_read(reader, record);
    *record = (struct record){.head = {.operation = quick.operation, .size = quick.size},
                              .bytes = quick.bytes,
                              .data = quick.data};
    reader->at = run.at;
    return true;
}

static char memory[100];

/* A record of each kind, each at the end of the region. Their data is zeros. */
static void write_records(struct buffer *batch)
{
    const struct arithmetic sum = {RDMA_TYPE_INT32, RDMA_OP_SUM};
    struct bundle bundle = {0};
    batch_add_record(batch, (struct record_head){OPERATION_PUT, .offset = 90, .size = 10}, 16);
    batch_add_record(
        batch, (struct record_head){OPERATION_GET, .protocol = PROTOCOL_RENDEZVOUS, .size = 100},
        0);
    batch_add_record(
        batch, (struct record_head){OPERATION_ACCUMULATE, .offset = 92, .size = 8, .how = sum}, 8);
    batch_add_record(
        batch, (struct record_head){OPERATION_FETCH_OP, .offset = 96, .size = 4, .how = sum}, 8);
    batch_add_record(batch, (struct record_head){OPERATION_COMPARE_SWAP, .offset = 91, .size = 9},
                     24);
    batch_add_record(
        batch,
        (struct record_head){OPERATION_PUT, .protocol = PROTOCOL_OUTBOX, .offset = 20, .size = 80},
        WORD);
    bundle_add(&bundle, batch, 3, 0);
    bundle_add(&bundle, batch, 6, -1);
    const struct {
        struct index_detail detail;
        uint32_t entries[2][2];
        uint64_t spare;
    } list = {{4, sizeof(uint32_t), false}, {{96, 0}, {0, 0}}, 0};
    memcpy(batch_add_record(
               batch,
               (struct record_head){OPERATION_FETCH_OP, LAYOUT_INDEXED, .size = 8, .how = sum},
               sizeof list),
           &list, sizeof list);
    const struct {
        struct tally_detail detail;
        uint8_t counts[32];
    } tally = {{.elements = 25, .count_size = 1}, {[24] = 2}};
    memcpy(batch_add_record(
               batch,
               (struct record_head){OPERATION_ACCUMULATE, LAYOUT_TALLY, .size = 8, .how = sum},
               sizeof tally),
           &tally, sizeof tally);
}

static void expect_inside(const char *bytes, size_t size, const char *start, size_t length)
{
    EXPECT(fits((uintptr_t)bytes - (uintptr_t)start, size, length), "a record leaves its %s",
           start == memory ? "region" : "batch");
}

/* Gives the number of transfers in a record. */
static size_t check_record(struct batch_reader *reader, struct record *record, const char *batch,
                           size_t length)
{
    const struct operation_traits traits = traits_of(record->head.operation);
    size_t count = 0;
    if (record->head.layout == LAYOUT_INDEXED) {
        EACH_ELEMENT (&record->elements, element) {
            expect_inside(element, record->elements.size, memory, sizeof memory);
            if (traits.sends)
                expect_inside(record->elements.value, record->elements.size, batch, length);
            count++;
        }
        for (struct tally_part part; next_elements(record, &part);) {
            EACH_ELEMENT (&record->elements, element) {
                expect_inside(element, record->elements.size, memory, sizeof memory);
                count++;
            }
        }
        check_all_taken(reader, &record->elements);
        return count;
    }
    if (traits.in_region)
        expect_inside(record->bytes, record->head.size, memory, sizeof memory);
    if (record->head.protocol == PROTOCOL_OUTBOX)
        expect_inside(record->data, WORD, batch, length);
    else if (carries_data(record->head))
        expect_inside(record->data, record->head.size << traits.compares, batch, length);
    if (record->head.operation != OPERATION_BUNDLE)
        return 1;
    const char *at = record->data;
    for (rdma_message_t message = {0}; bundle_read(&at, record->data + record->head.size, &message);
         count++)
        expect_inside(message.data, message.size, record->data, record->head.size);
    return count;
}

/* Gives the number of transfers, or 0 if the reader has found damage. */
static size_t read_batch(const struct slots *slots, const char *bytes, size_t length)
{
    struct batch_reader reader = batch_open(slots, bytes, length);
    size_t count = 0;
    for (struct record record; !reader.damaged && read_either_way(&reader, &record);)
        count += check_record(&reader, &record, bytes, length);
    return reader.damaged ? 0 : count;
}

START_TEST(a_damaged_batch_stays_in_bounds)
{
    static unsigned char bytes[500];
    struct slots slots = {.tag = 1};
    struct job job;
    struct buffer batch = {.bytes = (char *)bytes, .capacity = sizeof bytes};
    ck_assert(!rdmai_slots_reserve(&slots, &slots.global, &job));
    rdmai_slots_summarise(&slots, rdmai_slots_add(&slots, &slots.global, memory, sizeof memory), 1);
    write_records(&batch);
    ck_assert_uint_eq(read_batch(&slots, batch.bytes, batch.used), 11);
    int refused = 0;
    for (size_t bit = 0; bit < 8 * batch.used; bit++) {
        bytes[bit / 8] ^= 1U << bit % 8;
        for (size_t length = 0; length < batch.used; length++)
            read_batch(&slots, batch.bytes, length);
        refused += read_batch(&slots, batch.bytes, batch.used) == 0;
        bytes[bit / 8] ^= 1U << bit % 8;
    }
    ck_assert_int_gt(refused, 800);
    rdmai_slots_free(&slots);
}
END_TEST

GROUP("batch-decoding", SETUP_NOTHING, &a_damaged_batch_stays_in_bounds);

JOBS()
{
    plain("batch-decoding", "alone", "", QUICK);
}
