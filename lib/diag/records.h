/* Reads batches for the diagnostics. */
#ifndef RDMAI_DIAG_RECORDS_H
#define RDMAI_DIAG_RECORDS_H

#include "context/context.h"

struct records {
    struct batch_reader reader;
    struct record record;
};

static inline struct records open_records(const rdma_t *ctx, const struct eager_message *batch,
                                          bool outgoing)
{
    struct records records = {.reader = batch_open(&ctx->slots, batch->bytes, batch->length)};
    records.reader.outgoing = outgoing;
    return records;
}

/* False at the end, and at damage, which the fence itself reports. */
static inline bool next_record(struct records *records)
{
    while (rdmai_batch_read(&records->reader, &records->record)) {
        if (!is_stray(&records->record))
            return true;
    }
    return false;
}

static inline bool is_get(enum record_kind kind)
{
    return kind == RECORD_GET || kind == RECORD_LARGE_GET || kind == RECORD_STRIDED_GET;
}

static inline bool writes_region(enum record_kind kind)
{
    return !is_get(kind) && !is_message(kind);
}

#endif
