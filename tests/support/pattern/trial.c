/* Runs a plan on a pattern, and predicts its arrays from the links. */
#include "pattern.h"

#include "support/model.h"
#include "transport/chunks.h"

#include <inttypes.h>
#include <sched.h>

#define TYPES (RDMA_TYPE_COMPLEX_DOUBLE + 1)

/* An exchange reads the numbers of the first time, and ends on those of the second. */
enum time { AT_BEGIN, AT_END };

static size_t cell_size(const struct plan_trial *trial)
{
    return trial->width * size_of_type(trial->type);
}

/* The bytes of a real number of the type, or 0 for an integer. */
static size_t real_size(rdma_type_t type)
{
    if (type == RDMA_TYPE_DOUBLE || type == RDMA_TYPE_COMPLEX_DOUBLE)
        return sizeof(double);
    return type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT ? sizeof(float) : 0;
}

/* Gives random bits a magnitude from 0.5 to 2, so that every sum and product rounds, and shows the
 * order of the fold. With `specials`, some become zeros, infinities or NaNs of either sign. */
static void make_reals(char *bytes, size_t size, size_t real, bool specials)
{
    const int shift = real == sizeof(double) ? 52 : 23;
    const uint64_t sign = (uint64_t)1 << (8 * real - 1), unit = (uint64_t)1 << shift;
    const uint64_t exponent = sign - unit, one = exponent / 2 & exponent;
    for (size_t at = 0; at < size; at += real) {
        uint64_t bits = 0;
        memcpy(&bits, bytes + at, real);
        const uint64_t rare[] = {bits & sign, bits & sign, (bits & sign) | exponent,
                                 bits | exponent};
        const size_t choice = bits >> (shift + 1) & 7;
        bits = specials && choice < COUNT_OF(rare) ? rare[choice]
                                                   : (bits & ~exponent) | (one - (bits & unit));
        memcpy(bytes + at, &bits, real);
    }
}

/* What `count` cells of a block hold, from cell `first` on. Forwards they are any bits. */
static void contents(const struct plan_trial *trial, char *to, enum time time, int pid, int field,
                     int block, size_t first, size_t count)
{
    const size_t size = cell_size(trial), real = real_size(trial->type);
    const uint64_t when = scramble(scramble(trial->seed) + trial->step);
    const int where = ((pid * FIELDS_MAX + field) * BLOCKS + block) * 2 + (int)time;
    fill(to, count * size, when + (uint64_t)where, first * size);
    if (real && trial->op != RDMA_OP_COPY)
        make_reals(to, count * size, real, when % 4 == 0);
}

static void value_at_begin(const struct plan_trial *trial, char *to, int field, struct cell cell)
{
    const struct array *array = &trial->pattern->processes[cell.pid].arrays[cell.array];
    contents(trial, to, AT_BEGIN, cell.pid, field, array->block, array->shift + cell.offset, 1);
}

static char *expected_at(const struct plan_trial *trial, int field, struct cell cell)
{
    const struct array *array = &trial->pattern->processes[me].arrays[cell.array];
    const struct block *block = &trial->blocks[field * BLOCKS + array->block];
    return block->expected + block->start + (array->shift + cell.offset) * cell_size(trial);
}

/* Folds the copies that one process has of one cell, and gives the link after theirs. */
static const struct link *fold_copies(const struct plan_trial *trial, int field,
                                      const struct link *first)
{
    const struct link *link = first, *end = trial->pattern->links + trial->pattern->nlinks;
    const size_t size = cell_size(trial);
    char *partial = trial->scratch, *next = partial + size;
    value_at_begin(trial, partial, field, first->copy);
    while (++link < end && are_one_cell(link->owner, first->owner) &&
           link->copy.pid == first->copy.pid) {
        value_at_begin(trial, next, field, link->copy);
        combine(partial, next, size, trial->type, trial->op);
    }
    combine(expected_at(trial, field, first->owner), partial, size, trial->type, trial->op);
    return link;
}

/* The model of an exchange. */
static void predict(const struct plan_trial *trial, int field)
{
    const struct link *links = trial->pattern->links;
    for (size_t i = 0; i < trial->pattern->nlinks;) {
        if (trial->op != RDMA_OP_COPY && links[i].owner.pid == me) {
            i = (size_t)(fold_copies(trial, field, &links[i]) - links);
            continue;
        }
        if (trial->op == RDMA_OP_COPY && links[i].copy.pid == me)
            value_at_begin(trial, expected_at(trial, field, links[i].copy), field, links[i].owner);
        i++;
    }
}

static const struct block *end_of_blocks(const struct plan_trial *trial)
{
    return &trial->blocks[(size_t)trial->nfields * BLOCKS];
}

/* Sets the arrays, and expects them to stay so. */
static void stamp(struct plan_trial *trial, enum time time)
{
    const struct pattern *pattern = trial->pattern;
    for (int i = 0; i < trial->nfields * BLOCKS; i++)
        contents(trial, trial->blocks[i].expected + trial->blocks[i].start, time, me, i / BLOCKS,
                 i % BLOCKS, 0, pattern->processes[me].cells[i % BLOCKS]);
    const bool spares = time == AT_END && trial->spares_targets && trial->op == RDMA_OP_COPY;
    for (size_t i = 0; spares && i < pattern->nlinks; i++) {
        const struct cell copy = pattern->links[i].copy;
        for (int field = 0; copy.pid == me && field < trial->nfields; field++)
            value_at_begin(trial, expected_at(trial, field, copy), field, copy);
    }
    for (struct block *block = trial->blocks; block < end_of_blocks(trial); block++) {
        memcpy(block->mirror.image, block->expected, block->mirror.size);
        mirror_write(&block->mirror);
    }
}

static _Noreturn void fail_at(const struct plan_trial *trial, const struct block *block,
                              const char *when)
{
    size_t at = 0;
    while (block->mirror.image[at] == block->expected[at])
        at++;
    const int index = (int)(block - trial->blocks);
    const ptrdiff_t size = (ptrdiff_t)cell_size(trial), byte = (ptrdiff_t)(at - block->start);
    fail_test(__FILE__, __LINE__,
              "pattern %" PRIu64 ", type %d, width %zu, op %d, step %" PRIu64 ", %s: byte %td of "
              "cell %td in %s block %d of field %d of %d is %#x, not %#x",
              trial->pattern->seed, trial->type, trial->width, trial->op, trial->step, when,
              byte % size, byte / size, block->mirror.on_device ? "device" : "host", index % BLOCKS,
              index / BLOCKS, trial->nfields, (unsigned char)block->mirror.image[at],
              (unsigned char)block->expected[at]);
}

/* Of a device's memory, the image shows only what has been read. mirror_watch() checks the rest. */
static void compare(struct plan_trial *trial, const char *when)
{
    for (struct block *block = trial->blocks; block < end_of_blocks(trial); block++) {
        if (memcmp(block->mirror.image, block->expected, block->mirror.size) != 0)
            fail_at(trial, block, when);
    }
}

static void expect_no_change(struct plan_trial *trial, const char *when)
{
    for (struct block *block = trial->blocks; block < end_of_blocks(trial); block++)
        mirror_watch(&block->mirror);
    compare(trial, when);
}

static void expect_result(struct plan_trial *trial, rdma_status_t status, const char *when)
{
    REFUSED(status, trial->outcome, "RDMA_OP_");
    for (int field = 0; status == RDMA_SUCCESS && field < trial->nfields; field++)
        predict(trial, field);
    for (struct block *block = trial->blocks; block < end_of_blocks(trial); block++)
        mirror_read(&block->mirror);
    /* A pipeline that has waited a second for a neighbour may write before it hears of a mismatch.
     */
    if (status == RDMA_SUCCESS || !trial->has_waited ||
        !strstr(error_seen, "may have been written"))
        compare(trial, when);
}

static void start_step(struct plan_trial *trial, void **data)
{
    const struct process *own = &trial->pattern->processes[me];
    trial->step++;
    for (int field = 0; field < trial->nfields; field++) {
        char *starts[BLOCKS];
        for (int i = 0; i < BLOCKS; i++) {
            struct block *block = &trial->blocks[field * BLOCKS + i];
            starts[i] = mirror_place(&block->mirror) + block->start;
        }
        for (const struct array *array = own->arrays; array < own->arrays + own->narrays; array++)
            *data++ =
                array->block < 0 ? NULL : starts[array->block] + array->shift * cell_size(trial);
    }
    stamp(trial, AT_BEGIN);
}

void trial_exchange(struct plan_trial *trial)
{
    void *data[FIELDS_MAX * ARRAYS_MAX] = {0};
    start_step(trial, data);
    const double start = real_seconds();
    const rdma_status_t status = rdma_halo_exchange(trial->halo, data);
    trial->has_waited |= real_seconds() - start >= 1;
    expect_result(trial, status, "after exchange");
}

void trial_begin(struct plan_trial *trial)
{
    void *data[FIELDS_MAX * ARRAYS_MAX] = {0};
    start_step(trial, data);
    OK(rdma_halo_begin(trial->halo, data));
    expect_no_change(trial, "after begin");
    stamp(trial, AT_END);
}

void trial_end(struct plan_trial *trial, bool poll)
{
    for (int ready = !poll; !ready;) {
        OK(rdma_halo_test(trial->halo, &ready));
        if (!ready)
            sched_yield();
    }
    expect_no_change(trial, "before end");
    expect_result(trial, rdma_halo_end(trial->halo), "after end");
}

/* Some blocks have bytes around them that nothing may write. Others end with their allocation. */
static void open_blocks(struct plan_trial *trial)
{
    uint64_t state = scramble(trial->seed + trial->step) + (uint64_t)me;
    const size_t number = size_of_type(trial->type);
    for (struct block *block = trial->blocks; block < end_of_blocks(trial); block++) {
        const size_t cells = trial->pattern->processes[me].cells[(block - trial->blocks) % BLOCKS];
        block->start = cells ? draw(&state, 3) * number : 0;
        const size_t size = cells ? block->start + (cells + draw(&state, 2)) * cell_size(trial) : 0;
        block->mirror = (struct mirror){
            .home = &trial->home, .image = must_allocate(size + !size), .size = size};
        block->expected = must_allocate(size + 1);
        fill(block->expected, size, trial->seed, 0);
    }
}

static void close_blocks(struct plan_trial *trial)
{
    for (struct block *block = trial->blocks; block < end_of_blocks(trial); block++) {
        mirror_close(&block->mirror);
        free(block->mirror.image);
        free(block->expected);
    }
}

/* Every other type is a real or complex one, as only those show the order of a fold. */
static struct plan_trial *new_trial(const struct pattern *pattern, uint64_t seed, size_t bytes,
                                    int nfields)
{
    static const rdma_type_t reals[] = {RDMA_TYPE_DOUBLE, RDMA_TYPE_FLOAT, RDMA_TYPE_DOUBLE};
    static const size_t widths[] = {1, 1, 1, 1, 2, 3, 3, 4, 5, 17};
    uint64_t state = seed;
    struct plan_trial *trial = must_allocate(sizeof *trial);
    *trial = (struct plan_trial){.pattern = pattern, .seed = seed, .nfields = nfields};
    trial->type = seed % 2 ? (rdma_type_t)(seed % TYPES) : reals[draw(&state, COUNT_OF(reals))];
    trial->width = bytes ? (bytes - 1) / size_of_type(trial->type) + 1
                         : widths[draw(&state, COUNT_OF(widths))];
    trial->scratch = must_allocate(2 * cell_size(trial));
    trial->home = home_open(seed);
    open_blocks(trial);
    return trial;
}

/* Makes most of the plans whose width is drawn pipeline even short messages. Gives the limits
 * as they were. */
static struct chunk_limits lower_limits(const struct plan_trial *trial, size_t bytes)
{
    const struct chunk_limits usual = rdmai_chunk_limits;
    uint64_t common = ~trial->seed, own = scramble(common) + (uint64_t)me;
    if (draw(&common, 4) > 0 && bytes == 0)
        rdmai_chunk_limits = (struct chunk_limits){.large = (size_t)16 << draw(&common, 6),
                                                   .shared = usual.shared,
                                                   .least = 16,
                                                   .most_near = (size_t)16 << draw(&own, 8),
                                                   .most_far = (size_t)128 << draw(&own, 6)};
    return usual;
}

struct plan_trial *open_trial(const struct pattern *pattern, size_t bytes)
{
    struct plan_trial *trial = new_trial(pattern, pattern->seed, bytes, 1);
    const struct chunk_limits limits = lower_limits(trial, bytes);
    if (pattern->has_lists)
        OK(rdma_halo_create_lists(ctx, pattern->nlists, pattern->nlists ? pattern->lists : NULL,
                                  trial->type, trial->width, 0, &trial->halo));
    else
        OK(rdma_halo_create_boxes(ctx, &pattern->boxes, trial->type, trial->width, 0,
                                  &trial->halo));
    rdmai_chunk_limits = limits;
    home_attach(&trial->home, trial->halo);
    return trial;
}

struct plan_trial *open_like(const struct plan_trial *model)
{
    uint64_t state = model->seed + model->step;
    const uint64_t seed = draw(&state, SIZE_MAX);
    struct plan_trial *trial =
        new_trial(model->pattern, seed, 0, 1 + (int)draw(&state, FIELDS_MAX));
    const struct chunk_limits limits = lower_limits(trial, 0);
    OK(rdma_halo_create_like(model->halo, trial->nfields, trial->type, trial->width, &trial->halo));
    rdmai_chunk_limits = limits;
    trial->spares_targets = model->spares_targets;
    if (trial->home.stream) /* otherwise it must not have the model's */
        home_attach(&trial->home, trial->halo);
    return trial;
}

void close_trial(struct plan_trial *trial)
{
    OK(rdma_halo_destroy(trial->halo));
    home_close(&trial->home);
    close_blocks(trial);
    free(trial->scratch);
    free(trial);
}

void set_lists(struct plan_trial *trial, const struct pattern *pattern)
{
    OK(rdma_halo_set_lists(trial->halo, pattern->nlists, pattern->nlists ? pattern->lists : NULL));
    close_blocks(trial);
    trial->pattern = pattern;
    open_blocks(trial);
}

bool can_run(const struct plan_trial *trial, rdma_op_t op)
{
    return op == RDMA_OP_COPY || (suits(op, trial->type) && !trial->pattern->forwards_only);
}

void set_op(struct plan_trial *trial, rdma_op_t op)
{
    OK(rdma_halo_set_op(trial->halo, op));
    trial->op = op;
}
