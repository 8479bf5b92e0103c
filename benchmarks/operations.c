/* The table of the operations that the supersteps leave out. It has no baselines, and serves to
 * compare two builds of the library. */
#include "bench/transfers.h"
#include "tables.h"

enum call { PUT_AT, PUT_COPY, GET_STRIDED, ACCUMULATE, SEND };
enum { VARIANTS = 2 };

static const struct row {
    struct work work;
    enum call call;
} rows[] = {
    {{"put_at 4096 x 8", 4096, 8, false}, PUT_AT},
    {{"put_copy 256 x 512", 256, 512, false}, PUT_COPY},
    {{"get_strided 4096", 4096, 8, true}, GET_STRIDED},
    {{"sum 1 x 8", 1, 8, false}, ACCUMULATE},
    {{"sum 4096 x 8", 4096, 8, false}, ACCUMULATE},
    {{"sum 1 x 1 MiB", 1, MIB, false}, ACCUMULATE},
    {{"send 1 x 8", 1, 8, false}, SEND},
    {{"send 4096 x 8", 4096, 8, false}, SEND},
    {{"send 1 x 1 MiB", 1, MIB, false}, SEND},
};

static const char *const columns[VARIANTS] = {"malloc", "rdma_alloc"};

struct operation {
    struct transfers transfers; /* comes first, for time_transfers */
    enum call call;
    rdma_slot_t slot;
};

/* A whole number, so that adding it to zero is exact. */
static double number(uint64_t serial, int sender, size_t place)
{
    return (double)(stamp(serial, sender, 0) >> 12) + (double)place;
}

/* Also clears the destination, to which a sum adds. */
static void write_numbers(const struct transfers *x, uint64_t serial)
{
    double *source = (void *)transfers_source(x);
    double *destination = (void *)transfers_destination(x);
    for (int i = 0; i < x->work.count; i++) {
        const size_t start = offset_of(x->work, i);
        for (size_t at = start; at < start + (size_t)x->work.size; at += x->grain) {
            source[at / sizeof(double)] = number(serial, x->bench->pid, at);
            destination[at / sizeof(double)] = 0;
        }
    }
}

static bool numbers_arrived(const struct operation *o, uint64_t serial)
{
    const struct transfers *x = &o->transfers;
    const rdma_message_t *messages = NULL;
    size_t count = 0;
    check(rdma_inbox(x->bench->ctx, &messages, &count));
    if (count != (o->call == SEND ? (size_t)x->work.count : 0))
        return false;
    bool right = true;
    for (int i = 0; i < x->work.count; i++) {
        const size_t start = offset_of(x->work, i);
        const double *numbers = count ? messages[i].data : transfers_destination(x) + start;
        for (size_t at = 0; at < (size_t)x->work.size; at += x->grain)
            right &= numbers[at / sizeof(double)] == number(serial, x->bench->peer, start + at);
    }
    return right;
}

static rdma_status_t queue_one(const struct operation *o, size_t at)
{
    const struct transfers *x = &o->transfers;
    rdma_t *ctx = x->bench->ctx;
    const int peer = x->bench->peer;
    const size_t size = (size_t)x->work.size;
    if (o->call == PUT_AT)
        return rdma_put_at(ctx, x->local + at, peer, o->slot, at, size);
    if (o->call == PUT_COPY)
        return rdma_put_copy(ctx, x->local + at, peer, x->exposed + at, size);
    if (o->call == ACCUMULATE)
        return rdma_accumulate(ctx, x->local + at, peer, x->exposed + at, size / sizeof(double),
                               RDMA_TYPE_DOUBLE, RDMA_OP_SUM);
    return rdma_send(ctx, x->local + at, peer, size);
}

static bool step(void *state, uint64_t serial)
{
    const struct operation *o = state;
    const struct transfers *x = &o->transfers;
    write_numbers(x, serial);
    if (o->call == GET_STRIDED) {
        const ptrdiff_t stride = (ptrdiff_t)offset_of(x->work, 1);
        check(rdma_get_strided(x->bench->ctx, x->bench->peer, x->exposed, x->local,
                               (size_t)x->work.size, 1,
                               &(rdma_dim_t){(size_t)x->work.count, stride, stride}));
    } else {
        for (int i = 0; i < x->work.count; i++)
            check(queue_one(o, offset_of(x->work, i)));
    }
    check(rdma_fence(x->bench->ctx));
    return numbers_arrived(o, serial);
}

static void measure(const struct bench *bench, const void *data, double *figures)
{
    const struct row *row = data;
    struct operation operations[VARIANTS];
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++) {
        struct operation *o = &operations[i];
        o->transfers = transfers_open(bench, row->work, i ? FROM_RDMA_ALLOC : FROM_MALLOC);
        o->call = row->call;
        check(rdma_find(bench->ctx, o->transfers.exposed, &o->slot, NULL));
        variants[i] = (struct variant){row->work.name, step, o};
    }
    time_transfers(bench, variants, VARIANTS, figures);
    for (int i = 0; i < VARIANTS; i++)
        transfers_close(&operations[i].transfers);
}

const struct table operations_table = {
    .name = "operations",
    .summary = "accumulates, messages, and other forms of put and get",
    .caption =
        "Microseconds a superstep on each kind of memory, both ways at once, writing and\n"
        "reading the data. A sum is rdma_accumulate of doubles. The strided get is one call\n"
        "for 4096 words.",
    .nprocs = 2,
    .seconds = 5,
    COLUMNS(columns),
    ROWS(rows),
    .measure = measure,
};
