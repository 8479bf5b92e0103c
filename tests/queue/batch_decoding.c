/* Decoding a batch with any one bit flipped stays inside the batch and the regions. */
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

START_TEST(a_damaged_batch_stays_in_bounds)
{
    struct slots slots = {.tag = 1};
    struct job job;
    char memory[100];
    ck_assert(!rdmai_slots_reserve(&slots, &slots.global, &job));
    rdmai_slots_summarise(&slots, rdmai_slots_add(&slots, &slots.global, memory, sizeof memory), 1);
    const uint64_t good[] = {record_word(OPERATION_PUT, 0, 90, 10),
                             0,
                             0,
                             record_word(OPERATION_GET, 0, 0, 0) | (uint64_t)PROTOCOL_RENDEZVOUS
                                                                       << RECORD_PROTOCOL_SHIFT,
                             100,
                             0};
    int refused = 0;
    for (size_t bit = 0; bit < 8 * sizeof good; bit++) {
        for (size_t length = 0; length <= sizeof good; length++) {
            char bytes[sizeof good];
            memcpy(bytes, good, sizeof good);
            ((unsigned char *)bytes)[bit / 8] ^= 1U << bit % 8;
            struct batch_reader reader = batch_open(&slots, bytes, length);
            for (struct record record; read_either_way(&reader, &record);) {
                EXPECT(!traits_of(record.head.operation).in_region ||
                           fits((size_t)(record.bytes - memory), record.head.size, sizeof memory),
                       "region");
                EXPECT(record.head.operation != OPERATION_PUT ||
                           record.head.protocol != PROTOCOL_EAGER ||
                           record.data + record.head.size <= bytes + length,
                       "data");
            }
            refused += reader.damaged && length == sizeof good;
        }
    }
    ck_assert_int_gt(refused, 200);
    rdmai_slots_free(&slots);
}
END_TEST

GROUP("batch-decoding", SETUP_NOTHING, &a_damaged_batch_stays_in_bounds);

JOBS()
{
    plain("batch-decoding", "alone", "", QUICK);
}
