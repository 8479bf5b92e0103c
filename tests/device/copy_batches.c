/* Batches of copies, against memcpy. */
#include "common.h"

#define SIZE (768 * KIB)

/* Memory with a copy on the host that says what it should hold. */
struct array {
    char *bytes, *model;
    size_t size, used;
};

static rdma_stream_t *stream;

static void open_stream(void)
{
    DONE(rdmai_stream_open(&layer_job, start_layer(), &stream));
}

static struct array open_array(enum device_memory kind, size_t size, uint64_t key)
{
    void *bytes = NULL;
    DONE(rdmai_device_alloc(&layer_job, rdma_device_index(), kind, size, &bytes));
    const struct array array = {bytes, must_allocate(size), size, 0};
    fill(array.model, size, key, 0);
    app_copy(array.bytes, array.model, size);
    return array;
}

static void check_and_close(struct array *arrays, size_t count)
{
    DONE(rdmai_stream_await(&layer_job, stream));
    for (struct array *array = arrays; array < arrays + count; array++) {
        char *seen = must_allocate(array->size);
        app_copy(seen, array->bytes, array->size);
        EXPECT(!memcmp(seen, array->model, array->size), "array %td differs", array - arrays);
        free(seen);
        free(array->model);
        rdmai_device_free(array->bytes);
    }
    rdmai_stream_close(stream);
}

/* Between the next unused bytes of two arrays, past a gap and aligned to `unit`. */
static struct device_piece next_piece(struct array *to, struct array *from, size_t size,
                                      size_t unit)
{
    const size_t read_at = round_up(from->used + 1, unit);
    from->used = read_at + size;
    const size_t write_at = round_up(to->used + 1, unit);
    to->used = write_at + size;
    EXPECT(to->used <= to->size && from->used <= from->size, "the arrays are full");
    memcpy(to->model + write_at, from->model + read_at, size);
    return (struct device_piece){to->bytes + write_at, from->bytes + read_at, size};
}

START_TEST(pieces_of_any_size_and_alignment_arrive)
{
    static const size_t bounds[] = {2, 9, 100, 9000};
    struct device_piece pieces[201];
    uint64_t state = number_from("TEST_SEED", 1) + me;
    open_stream();
    struct array arrays[] = {open_array(MEMORY_DEVICE, SIZE, 1), open_array(MEMORY_PINNED, SIZE, 2),
                             open_array(MEMORY_DEVICE, SIZE, 3),
                             open_array(MEMORY_PINNED, SIZE, 4)};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        const size_t unit = (size_t)1 << draw(&state, 4);
        const size_t size = round_up(draw(&state, bounds[draw(&state, 4)]), unit);
        struct array *to = &arrays[i == 100 ? 1 : draw(&state, 4)];
        struct array *from = &arrays[i == 100 ? 0 : draw(&state, 4)];
        pieces[i] = next_piece(to, from, i == 100 ? 300 * KIB : size, unit);
    }
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, 0));
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT_OF(pieces)));
    check_and_close(arrays, COUNT_OF(arrays));
}
END_TEST

START_TEST(pieces_lie_in_more_buffers_than_a_kernel_takes)
{
    struct array arrays[KERNEL_BUFFERS + 4];
    struct device_piece pieces[COUNT_OF(arrays)];
    open_stream();
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        arrays[i] = open_array(MEMORY_DEVICE, 256, i);
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        pieces[i] = next_piece(&arrays[i], &arrays[(i + 1) % COUNT_OF(arrays)], 40, 8);
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT_OF(pieces)));
    check_and_close(arrays, COUNT_OF(arrays));
}
END_TEST

/* Nothing waits between the batches, so each table must last until its launch has run. */
START_TEST(batches_queue_up_with_one_launch_each)
{
    enum { BATCHES = 8, COUNT = 1000 };
    static struct device_piece pieces[COUNT];
    open_stream();
    struct array arrays[] = {open_array(MEMORY_DEVICE, SIZE, 1),
                             open_array(MEMORY_PINNED, SIZE, 2)};
    for (int round = 0; round < 4; round++) {
        struct standin_counters before = {0};
        if (standin())
            before = standin()->count();
        for (int batch = 0; batch < BATCHES; batch++) {
            for (size_t i = 0; i < COUNT; i++)
                pieces[i] = next_piece(&arrays[round % 2], &arrays[!(round % 2)], 8, 8);
            DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT));
        }
        DONE(rdmai_stream_await(&layer_job, stream));
        if (!standin())
            continue;
        const struct standin_counters after = standin()->count();
        const bool kernels = app_expects_kernels();
        ck_assert_int_eq(after.launches - before.launches, kernels ? BATCHES : 0);
        ck_assert_int_eq(after.calls[STANDIN_COPY] - before.calls[STANDIN_COPY],
                         kernels ? 0 : BATCHES * COUNT);
        ck_assert_int_le(after.live[STANDIN_PINNED], 1 + 4); /* tables are used again */
    }
    check_and_close(arrays, COUNT_OF(arrays));
}
END_TEST

/* A fence has written memory by then, and can no longer be refused. */
START_TEST(pieces_arrive_whichever_allocation_fails)
{
    bool failed = true;
    for (long turn = 1; failed; turn++) {
        open_stream();
        struct array arrays[] = {open_array(MEMORY_DEVICE, 100, 1),
                                 open_array(MEMORY_PINNED, 100, 2)};
        struct device_piece pieces[2];
        for (size_t i = 0; i < COUNT_OF(pieces); i++)
            pieces[i] = next_piece(&arrays[i], &arrays[!i], 8, 8);
        spied.allocations = 0;
        spied.fail_at = turn;
        const rdma_status_t status = rdmai_device_copy_pieces(&layer_job, stream, pieces, 2);
        spied.fail_at = 0;
        failed = spied.allocations >= turn;
        DONE(status);
        check_and_close(arrays, COUNT_OF(arrays));
    }
}
END_TEST

START_TEST(rows_go_to_the_device_and_back)
{
    open_stream();
    struct array arrays[] = {open_array(MEMORY_DEVICE, 1000, 1),
                             open_array(MEMORY_PINNED, 1000, 2)};
    for (int way = 0; way < 2; way++) {
        const struct array *to = &arrays[way], *from = &arrays[!way];
        const size_t at = way ? 63 : 145; /* the last row read ends the array */
        DONE(rdmai_device_copy_rows(&layer_job, stream, to->bytes + at, from->bytes + 193, 7, 9,
                                    100));
        for (size_t row = 0; row < 900; row += 100)
            memcpy(to->model + at + row, from->model + 193 + row, 7);
    }
    check_and_close(arrays, COUNT_OF(arrays));
}
END_TEST

START_TEST(the_kernels_load)
{
    const int device = start_layer();
    const bool found = rdmai_kernel_find(&layer_job, device, "copy_tiles") != NULL;
    EXPECT(found == app_expects_kernels(), "%s", layer_job.cause);
    ck_assert_ptr_null(rdmai_kernel_find(&layer_job, device, "nameless"));
    SAYS("nameless did not load");
}
END_TEST

GROUP("copy-batches", SETUP_MPI, &the_kernels_load, &pieces_of_any_size_and_alignment_arrive,
      &pieces_lie_in_more_buffers_than_a_kernel_takes, &batches_queue_up_with_one_launch_each,
      &pieces_arrive_whichever_allocation_fails, &rows_go_to_the_device_and_back);
