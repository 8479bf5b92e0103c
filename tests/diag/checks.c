/* RDMA_CHECK finds each mistake, and none where there is none. Needs 3 processes or more. */
#include "support/faults.h"
#include "support/life_cycle.h"
#include "support/stderr.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static char from[2 * LARGE], to[sizeof from];
static rdma_slot_t to_slot;
static const char *printed = "";

/* Evaluates to the status of `call`, and leaves in `printed` what it wrote to stderr. */
#define HEARD(call) (catch_stderr(), stop_capturing(call))

static rdma_status_t stop_capturing(rdma_status_t status)
{
    printed = caught_stderr();
    return status;
}

static int reports(void)
{
    return count_words(printed, "RDMA_CHECK");
}

static PRINTF_LIKE(1, 2) void expect_report(const char *format, ...)
{
    char words[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    EXPECT(reports() == 1 && strstr(printed, words), "\"%s\" is not one report with \"%s\"",
           printed, words);
}

#define QUIET(call)                                                                                \
    do {                                                                                           \
        OK(HEARD(call));                                                                           \
        EXPECT(reports() == 0, "a false report: %s", printed);                                     \
    } while (0)

static void start(void)
{
    open_context_with("RDMA_CHECK", "1");
    OK(rdma_stats_start(ctx));
    OK(rdma_register_global(ctx, to, sizeof to, &to_slot));
    OK(rdma_set_region_name(ctx, to_slot, "to"));
}

START_TEST(a_changed_source)
{
    start();
    const size_t sizes[] = {RDMA_INLINE_MAX + 1, LARGE};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        OK(rdma_put(ctx, from, right, to + 16, sizes[i]));
        from[sizes[i] - 1]++;
        OK(HEARD(rdma_fence(ctx)));
        expect_report(
            "rdma[%d]: rdma_fence: RDMA_CHECK error in superstep %zu: the source of a put "
            "of %zu bytes to pid %d (slot 0 \"to\", offset 16) changed at its byte %zu ",
            me, i + 1, sizes[i], right, sizes[i] - 1);
    }
    OK(rdma_accumulate(ctx, from, right, to, 100, RDMA_TYPE_INT8, RDMA_OP_SUM));
    from[3]++;
    OK(HEARD(rdma_fence_peers(ctx, (int[]){left, right}, 2)));
    expect_report("the source of an accumulate of 100 bytes");

    const rdma_dim_t backwards = {20, -16, 8};
    for (int within = 0; within < 2; within++) {
        OK(rdma_put_strided(ctx, from + 1000, right, to, 8, 1, &backwards));
        QUIET(rdma_fence_begin(ctx));
        from[1000 - 16 + (within ? 7 : 8)]++;
        OK(HEARD(rdma_fence_end(ctx)));
        ck_assert_int_eq(reports(), within);
    }
    expect_report("rdma_fence_end: RDMA_CHECK error in superstep 5: the source");

    OK(rdma_put(ctx, from, right, to, RDMA_INLINE_MAX));
    OK(rdma_put_copy(ctx, from, right, to, LARGE));
    OK(rdma_send(ctx, from, right, LARGE));
    from[0]++;
    QUIET(rdma_fence(ctx));
    ck_assert_int_eq(counter(RDMA_STAT_CHECK_ERRORS), 4);
    close_context();
}
END_TEST

START_TEST(a_destination_written_in_a_split_fence)
{
    start();
    const size_t sizes[] = {8, LARGE};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const size_t size = sizes[i / 2];
        OK(rdma_put(ctx, from, right, to + 100, size));
        to[100]++; /* allowed until the fence begins */
        QUIET(rdma_fence_begin(ctx));
        to[99]++;
        to[100 + size - i % 2]++;
        OK(HEARD(rdma_fence_end(ctx)));
        ck_assert_int_eq(reports(), i % 2);
    }
    expect_report("superstep 4: the destination of %zu bytes from pid %d was written at slot 0 "
                  "\"to\", offset %zu,",
                  LARGE, left, 99 + LARGE);

    OK(rdma_get(ctx, right, to + 24, from, 8));
    from[1]++;
    QUIET(rdma_fence_begin(ctx));
    from[5]++;
    OK(HEARD(rdma_fence_end(ctx)));
    expect_report("the destination of a get of 8 bytes from pid %d (slot 0 \"to\", offset 24) was "
                  "written at its byte 5 ",
                  right);
    close_context();
}
END_TEST

/* Writes each cell of the array in turn during an exchange, and gives a letter for each: G if that
 * was reported. */
static const char *find_ghosts(rdma_halo_t *halo, size_t cells)
{
    static char letters[64];
    memset(letters, 0, sizeof letters);
    for (size_t cell = 0; cell < cells; cell++) {
        const int64_t errors = counter(RDMA_STAT_CHECK_ERRORS);
        QUIET(rdma_halo_begin(halo, (void *[]){to}));
        to[cell * 8 + 7]++;
        OK(HEARD(rdma_halo_end(halo)));
        letters[cell] = counter(RDMA_STAT_CHECK_ERRORS) > errors ? 'G' : '.';
        if (letters[cell] == 'G' && errors == 0)
            expect_report("rdma_halo_end: RDMA_CHECK error in superstep 1: a ghost of field 0 was "
                          "written at offset %zu of its array (slot 0 \"to\", offset %zu)",
                          cell * 8 + 7, cell * 8 + 7);
    }
    return letters;
}

START_TEST(a_ghost_written_in_an_exchange)
{
    const rdma_grid_t grid = {.ndims = 2, .procs = {nprocs, 1}, .periodic = {1, 1}};
    const rdma_field_t field = {.elem_size = 8, .interior = {2, 2}, .lo = {1, 1}, .hi = {1, 1}};
    const int64_t ids[] = {me, me + 100, left};
    rdma_halo_t *halo = NULL;
    start();
    OK(rdma_halo_create_index(ctx, 2, 1, ids, RDMA_TYPE_INT64, 1, 0, &halo));
    ck_assert_str_eq(find_ghosts(halo, 4), "..G.");
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    ck_assert_str_eq(find_ghosts(halo, 4), "....");
    OK(rdma_halo_create_shared_points(ctx, 3, ids, RDMA_TYPE_INT64, 1, 0, &halo));
    ck_assert_str_eq(find_ghosts(halo, 4), "G.G.");
    OK(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_BOX, &halo));
    ck_assert_str_eq(find_ghosts(halo, 17), "GGGGG..GG..GGGGG.");
    OK(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_STAR, &halo));
    ck_assert_str_eq(find_ghosts(halo, 17), ".GG.G..GG..G.GG..");
    OK(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_TYPED, &halo));
    ck_assert_str_eq(find_ghosts(halo, 17), "GGGGG..GG..GGGGG.");
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    ck_assert_str_eq(find_ghosts(halo, 17), ".................");
    close_context();
}
END_TEST

START_TEST(a_destination_written_in_a_split_peer_fence)
{
    start();
    const size_t sizes[] = {8, LARGE};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const size_t size = sizes[i / 2];
        OK(rdma_put(ctx, from, right, to + 100, size));
        QUIET(rdma_fence_peers_begin(ctx, (int[]){left, right}, 2));
        to[100 + size - i % 2]++;
        OK(HEARD(rdma_fence_end(ctx)));
        ck_assert_int_eq(reports(), i % 2);
    }
    expect_report("the destination of %zu bytes from pid %d was written", LARGE, left);
    close_context();
}
END_TEST

/* The first two rows of cells are the send buffers, and the line ends at walls. */
START_TEST(a_receive_buffer_written_in_a_split_swap)
{
    char cells[4][2][8] = {0};
    rdma_halo_t *line = NULL;
    start();
    OK(rdma_halo_create_line(ctx, me > 0 ? left : MPI_PROC_NULL,
                             me < nprocs - 1 ? right : MPI_PROC_NULL, 16, 0, &line));
    for (int written = 0; written < 4; written++) {
        QUIET(rdma_halo_swap_begin(line, 2, 8, (const void *[]){cells[0][0], cells[0][1]},
                                   (const void *[]){cells[1][0], cells[1][1]},
                                   (void *[]){cells[2][0], cells[2][1]},
                                   (void *[]){cells[3][0], cells[3][1]}));
        cells[written][1][5]++;
        OK(HEARD(rdma_halo_end(line)));
        if ((written == 2 && me > 0) || (written == 3 && me < nprocs - 1))
            expect_report("field 1 was written at offset 5");
        else
            ck_assert_int_eq(reports(), 0);
    }
    close_context();
}
END_TEST

START_TEST(memory_that_is_unmapped)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 5 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    rdma_slot_t slot = 0;
    ck_assert_ptr_ne(pages, MAP_FAILED);
    start();
    OK(rdma_register_global(ctx, pages + 8, 5 * page - 8, &slot));
    QUIET(rdma_fence(ctx));
    if (me == 1)
        munmap(pages + 3 * page, page);
    OK(HEARD(rdma_fence(ctx)));
    if (me == 1)
        expect_report("superstep 2: slot 1 is registered, but no longer mapped at offset %zu;",
                      3 * page - 8);
    QUIET(rdma_fence_begin(ctx));
    QUIET(rdma_fence_end(ctx));
    OK(rdma_put_at(ctx, from, right, slot, 3 * page, 8));
    REFUSED(rdma_fence(ctx), RDMA_ERR_UNREGISTERED, "a transfer of pid 0 names slot 1, offset");
    OK(HEARD(rdma_finalize(ctx)));

    start();
    OK(rdma_get(ctx, right, to, pages, 8));
    munmap(pages, page);
    REFUSED(HEARD(rdma_fence(ctx)), RDMA_ERR_UNREGISTERED, "no longer mapped");
    expect_report("the destination of a get of 8 bytes from pid %d (slot 0 \"to\", offset 0) is no",
                  right);
    OK(HEARD(rdma_finalize(ctx)));
    ctx = NULL;
}
END_TEST

static char *map_untouched(size_t size)
{
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(pages, MAP_FAILED);
    return pages;
}

START_TEST(a_source_that_runs_off_its_mapping)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    start();
    char *pages = map_untouched(LARGE + page);
    munmap(pages + page, page); /* too small a hole for MPI's or malloc's mappings */
    OK(rdma_put(ctx, pages, right, to, LARGE));
    REFUSED(HEARD(rdma_fence(ctx)), RDMA_ERR_UNREGISTERED, "no longer mapped");
    expect_report("the source of a put of %zu bytes to pid %d", LARGE, right);
    OK(HEARD(rdma_finalize(ctx)));
    ctx = NULL;
}
END_TEST

START_TEST(too_much_to_copy)
{
    const size_t size = 256 * MIB + 1;
    char *huge = map_untouched(size);
    start();
    OK(rdma_register_global(ctx, huge, size, NULL));
    OK(HEARD(rdma_fence_begin(ctx)));
    expect_report("RDMA_CHECK warning in superstep 1: some bytes go unchecked");
    QUIET(rdma_fence_end(ctx));

    OK(rdma_put(ctx, from, right, huge, 8));
    OK(rdma_put(ctx, from, right, to, 8));
    QUIET(rdma_fence_begin(ctx));
    to[0]++;
    OK(HEARD(rdma_fence_end(ctx)));
    expect_report("was written at slot 0");
    close_context();
    munmap(huge, size);
}
END_TEST

START_TEST(transfers_left_at_finalize)
{
    start();
    OK(rdma_fence(ctx));
    OK(rdma_put(ctx, from, right, to + 40, 4));
    OK(rdma_send(ctx, from, left, 4));
    OK(HEARD(rdma_finalize(ctx)));
    ctx = NULL;
    expect_report(
        "rdma[%d]: rdma_finalize: RDMA_CHECK error in superstep 2: 2 queued transfers are "
        "discarded, as no fence followed; the first is a put of 4 bytes to pid %d (slot 0 "
        "\"to\", offset 40)",
        me, right);
}
END_TEST

START_TEST(writes_that_overlap)
{
    start();
    OK(rdma_put(ctx, from, 0, to + 8 * (size_t)me, 8));
    OK(rdma_put(ctx, from, 0, to + 8 * (size_t)me, 8));
    OK(rdma_accumulate(ctx, from, 0, to + 1000, 8, RDMA_TYPE_INT8, RDMA_OP_SUM));
    OK(rdma_put_strided(ctx, from, 0, to + 2000 + me, 1, 1, &(rdma_dim_t){9, 1, nprocs}));
    QUIET(rdma_fence(ctx));

    if (me == 1) { /* the short write must not hide the long one */
        OK(rdma_put(ctx, from, 0, to, LARGE));
        OK(rdma_put(ctx, from, 0, to + 8, 8));
    } else if (me == 2) {
        OK(rdma_accumulate(ctx, from, 0, to + LARGE - 3, 8, RDMA_TYPE_INT8, RDMA_OP_SUM));
    }
    OK(HEARD(rdma_fence(ctx)));
    if (me == 0)
        expect_report("RDMA_CHECK warning in superstep 2: pids 1 and 2 both write the 3 bytes at "
                      "slot 0 \"to\", offset %zu",
                      LARGE - 3);

    for (size_t at = 0; at < 50; at++) {
        OK(rdma_get(ctx, me, to, to + at, 1));
        OK(rdma_put(ctx, from, right, to + at, 1));
    }
    OK(HEARD(rdma_fence(ctx)));
    ck_assert_int_eq(reports(), me == 0 ? 9 : 10);
    ck_assert_ptr_nonnull(strstr(printed, "more of its kind are not shown"));
    ck_assert_int_eq(counter(RDMA_STAT_CHECK_WARNINGS), me == 0 ? 51 : 50);
    ck_assert_int_eq(counter(RDMA_STAT_CHECK_ERRORS), 0);
    close_context();
}
END_TEST

/* The writes to pid 0 are many and shuffled, and each word has at most one overlap. */
START_TEST(overlaps_are_found_among_many_writes)
{
    enum { WRITES = 3000 };
    static size_t order[sizeof to / 8];
    uint64_t state = 1;
    int64_t expected = 0;
    start();
    shuffle(&state, order, COUNT_OF(order));
    for (size_t i = 0; i < WRITES; i++) {
        char *word = to + 8 * order[i];
        const int writer = (int)draw(&state, (size_t)nprocs);
        const int rival = (int)draw(&state, 10 * (size_t)nprocs);
        const size_t size = 1 + draw(&state, 8);
        const size_t byte = draw(&state, 8);
        if (me == writer)
            OK(rdma_put(ctx, from, 0, word, size));
        if (me == rival && i % 2)
            OK(rdma_put(ctx, from, 0, word + byte, 1));
        else if (me == rival)
            OK(rdma_accumulate(ctx, from, 0, word + byte, 1, RDMA_TYPE_INT8, RDMA_OP_SUM));
        expected += rival < nprocs && rival != writer && byte < size;
    }
    OK(HEARD(rdma_fence(ctx)));
    ck_assert_int_gt(expected, 50);
    ck_assert_int_eq(counter(RDMA_STAT_CHECK_WARNINGS), me == 0 ? expected : 0);
    close_context();
}
END_TEST

static void sum_bytes(const char *src, char *dst, size_t size)
{
    OK(rdma_allreduce(ctx, src, dst, size, RDMA_TYPE_INT8, RDMA_OP_SUM));
}

START_TEST(a_changed_source_of_a_collective)
{
    start();
    const size_t sizes[] = {RDMA_INLINE_MAX + 1, LARGE};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sum_bytes(from, to, sizes[i]);
        from[64]++;
        OK(HEARD(rdma_fence(ctx)));
        expect_report("the source of rdma_allreduce (%zu bytes) changed at its byte 64 ", sizes[i]);
    }

    OK(rdma_allgather(ctx, from, to, 100));
    from[9]++;
    OK(HEARD(rdma_fence_peers(ctx, NULL, 0)));
    expect_report(
        "rdma_fence_peers: RDMA_CHECK error in superstep 3: the source of rdma_allgather");
    from[9]++; /* the peer fence has captured it */
    QUIET(rdma_fence(ctx));

    rdma_exact_t sum = {0};
    double total;
    sum_bytes(from, to, RDMA_INLINE_MAX);
    OK(rdma_broadcast(ctx, from + 1000, to + 1000, 100, 0));
    OK(rdma_allreduce_exact(ctx, &sum, &total, 1));
    from[0]++;
    if (me != 0)
        from[1000]++;
    OK(rdma_exact_add(&sum, (double[]){1}, 1));
    QUIET(rdma_fence(ctx));
    close_context();
}
END_TEST

/* Writes a byte inside a split fence. */
static void touch_in_fence(char *byte)
{
    QUIET(rdma_fence_begin(ctx));
    ++*byte;
    OK(HEARD(rdma_fence_end(ctx)));
}

START_TEST(a_result_written_in_a_split_fence)
{
    const int32_t one = 1;
    start();
    rdma_indices_t cells = {.slot = to_slot, .count = 3, .indices = (int64_t[]){5, 0, 7}};
    OK(rdma_get(ctx, me, to, from + 200, 8));
    OK(rdma_exscan(ctx, &one, from, 1, RDMA_TYPE_INT32, RDMA_OP_SUM));
    QUIET(rdma_fence_peers(ctx, NULL, 0));
    from[2]++; /* allowed until the fence begins, as for a get */
    QUIET(rdma_fence_begin(ctx));
    from[200]++;
    from[3]++;
    OK(HEARD(rdma_fence_end(ctx)));
    expect_report("the result of rdma_exscan (4 bytes) was written at its byte 3 between");
    touch_in_fence(from + 3);
    ck_assert_int_eq(reports(), 0);

    OK(rdma_fetch_op(ctx, &one, right, to + 8, from, RDMA_TYPE_INT32, RDMA_OP_SUM));
    touch_in_fence(from + 1);
    expect_report("of 4 bytes to pid %d (slot 0 \"to\", offset 8) was written at its byte 1 ",
                  right);
    OK(rdma_compare_swap(ctx, from, from, right, to + 16, NULL, 16));
    touch_in_fence(to + 31);
    expect_report("16 bytes from pid %d was written at slot 0 \"to\", offset 31,", left);
    OK(rdma_get_indexed(ctx, &cells, from, 4));
    touch_in_fence(from + 11);
    expect_report("the destination of an indexed get of 12 bytes (slot 0 \"to\") was written");
    OK(rdma_fetch_op_indexed(ctx, &one, 1, &cells, from, RDMA_TYPE_INT32, RDMA_OP_SUM));
    touch_in_fence(from + 11);
    expect_report("the result of an indexed ");

    cells.pids = (int[]){right, right, right};
    for (size_t cell = 6; cell <= 7; cell++) {
        OK(rdma_put_indexed(ctx, from, &cells, 4));
        touch_in_fence(to + 4 * cell);
        ck_assert_uint_eq(reports(), cell - 6);
    }
    close_context();
}
END_TEST

/* A large collective may write its result while the caller still polls. */
START_TEST(the_librarys_own_writes_are_no_finding)
{
    start();
    for (int in_place = 0; in_place < 2; in_place++) {
        fill(from, LARGE, (uint64_t)me, 0);
        sum_bytes(from, in_place ? from : to, LARGE);
        QUIET(rdma_fence_begin(ctx));
        for (int ready = 0, polls = 0; !ready || polls < 1000; polls += ready)
            OK(rdma_fence_test(ctx, &ready));
        QUIET(rdma_fence_end(ctx));
    }
    ck_assert_int_eq(counter(RDMA_STAT_CHECK_ERRORS), 0);
    close_context();
}
END_TEST

START_TEST(a_collective_whose_memory_is_unmapped)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = map_untouched(4 * page);
    start();
    sum_bytes(pages + page, to, 100);
    munmap(pages + page, page);
    REFUSED(HEARD(rdma_fence_peers(ctx, NULL, 0)), RDMA_ERR_UNREGISTERED, "no longer mapped");
    expect_report("the source of rdma_allreduce (100 bytes) is no longer mapped");
    REFUSED(HEARD(rdma_fence(ctx)), RDMA_ERR_UNREGISTERED, "no longer mapped");
    OK(rdma_discard(ctx));
    QUIET(rdma_fence(ctx));

    sum_bytes(from, pages + 3 * page, 8);
    QUIET(rdma_fence_peers(ctx, NULL, 0));
    if (me == 1)
        munmap(pages + 3 * page, page);
    REFUSED(HEARD(rdma_fence(ctx)), RDMA_ERR_UNREGISTERED, "no longer mapped");
    if (me == 1)
        expect_report("the result of rdma_allreduce (8 bytes) is no longer mapped");
    OK(HEARD(rdma_finalize(ctx)));
    ctx = NULL;
    expect_report("1 queued transfer is discarded, as no fence followed; the first is "
                  "rdma_allreduce (8 bytes)");
}
END_TEST

START_TEST(atomics_share_bytes_only_with_their_like)
{
    const int64_t one = 1;
    const int64_t twice[] = {1, 1};
    int64_t old[2];
    start();
    const rdma_indices_t word = {.slot = to_slot, .count = 2, .indices = twice};
    OK(rdma_fetch_op(ctx, &one, 0, to + 8, old, RDMA_TYPE_INT64, RDMA_OP_COPY));
    OK(rdma_compare_swap(ctx, &one, &one, 0, to + 8, old, 8));
    OK(rdma_accumulate(ctx, &one, 0, to + 8, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    OK(rdma_accumulate_indexed(ctx, &one, 1, &word, RDMA_TYPE_INT64, RDMA_OP_SUM));
    OK(rdma_fetch_op_indexed(ctx, &one, 1, &word, old, RDMA_TYPE_INT64, RDMA_OP_SUM));
    OK(rdma_accumulate_strided(ctx, from, 0, to, 1, 1, &(rdma_dim_t){2, 8, 8}, RDMA_TYPE_INT64,
                               RDMA_OP_SUM));
    QUIET(rdma_fence(ctx));

    if (me == 1)
        OK(rdma_put_indexed(ctx, from, &word, 8));
    if (me == 2)
        OK(rdma_compare_swap(ctx, &one, &one, 0, to + 14, old, 4));
    OK(HEARD(rdma_fence(ctx)));
    if (me == 0)
        expect_report("pids 1 and 2 both write the 2 bytes at slot 0 \"to\", offset 14");
    ck_assert_int_eq(counter(RDMA_STAT_CHECK_WARNINGS), me == 0);
    close_context();
}
END_TEST

START_TEST(a_result_that_replaces_a_write)
{
    start();
    sum_bytes(from, to, 8);
    OK(rdma_put(ctx, from, right, to, 8));
    QUIET(rdma_fence_peers(ctx, (int[]){left, right}, 2)); /* this one writes no result */
    OK(rdma_accumulate(ctx, from, right, to + 6, 8, RDMA_TYPE_INT8, RDMA_OP_SUM));
    OK(HEARD(rdma_fence(ctx)));
    expect_report("RDMA_CHECK warning in superstep 2: the result of rdma_allreduce (8 bytes) "
                  "replaces the 2 bytes that pid %d writes at slot 0 \"to\", offset 6",
                  left);

    OK(rdma_get(ctx, right, to, from, 8));
    OK(rdma_fetch_op(ctx, from, right, to + 64, from + 4, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(HEARD(rdma_fence(ctx)));
    expect_report("replaces the 4 bytes that pid %d writes at address", me);
    close_context();
}
END_TEST

enum { THREADS = 3, PUTS_EACH = 200, PUT_SIZE = 100 };

static void *put_from_queue(void *index)
{
    const size_t first = (size_t) * (int *)index * PUTS_EACH;
    rdma_t *queue = ctx;
    if (first > 0)
        OK(rdma_thread_queue(ctx, *(int *)index, &queue));
    for (size_t at = first * PUT_SIZE; at < (first + PUTS_EACH) * PUT_SIZE; at += PUT_SIZE)
        OK(rdma_put(queue, from + at, right, to + at, PUT_SIZE));
    return NULL;
}

/* One thread uses the context itself, and the others a queue each. */
static void put_from_threads(void)
{
    static int indices[THREADS] = {0, 1, 2};
    pthread_t threads[THREADS];
    for (int i = 1; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, put_from_queue, &indices[i]), 0);
    put_from_queue(&indices[0]);
    sum_bytes(from + LARGE, to + LARGE, PUT_SIZE);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

START_TEST(thread_queues_are_checked)
{
    start();
    put_from_threads();
    QUIET(rdma_fence(ctx));
    put_from_threads();
    for (size_t i = 0; i < (size_t)THREADS * PUTS_EACH; i++)
        from[i * PUT_SIZE]++;
    OK(HEARD(rdma_fence(ctx)));
    ck_assert_int_eq(counter(RDMA_STAT_CHECK_ERRORS), (int64_t)THREADS * PUTS_EACH);
    put_from_threads();
    OK(HEARD(rdma_finalize(ctx)));
    ctx = NULL;
    expect_report("%d queued transfers are discarded", THREADS * PUTS_EACH + 1);
}
END_TEST

/* The check must not list the elements of a histogram, of which there may be any number. */
START_TEST(a_histogram_takes_the_check_no_memory)
{
    enum { UPDATES = 100000 };
    static int64_t indices[UPDATES];
    long grown[2];
    for (size_t i = 0; i < UPDATES; i++)
        indices[i] = (int64_t)(scramble(i) % (sizeof to * (size_t)nprocs));
    for (int checked = 0; checked < 2; checked++) {
        rdma_indices_t bins = {.count = UPDATES, .indices = indices};
        open_context_with("RDMA_CHECK", checked ? "1" : "0");
        OK(rdma_register_global(ctx, to, sizeof to, &bins.slot));
        grown[checked] = -spied.live_bytes;
        OK(rdma_accumulate_indexed(ctx, from, 1, &bins, RDMA_TYPE_INT8, RDMA_OP_SUM));
        sum_bytes(from, from, 8);
        QUIET(rdma_fence(ctx));
        grown[checked] += spied.live_bytes;
        close_context();
    }
    ck_assert_int_lt(grown[1] - grown[0], UPDATES);
}
END_TEST

/* Its counts cover the whole region, but it writes only the elements that it names. */
START_TEST(a_histogram_meets_only_the_writes_to_its_elements)
{
    enum { OWN = 400, NAMED = 300 };
    static int64_t table[OWN];
    const size_t count = (size_t)nprocs * 2 * OWN;
    int64_t *indices = malloc(count * sizeof *indices);
    rdma_indices_t bins = {.count = count, .indices = indices};
    for (size_t i = 0; i < count; i++)
        indices[i] = i % 2 ? NAMED : 0;
    open_context_with("RDMA_CHECK", "1");
    OK(rdma_register_global(ctx, table, sizeof table, &bins.slot));
    for (int put = NAMED - 1; put <= NAMED; put++) {
        if (me == 1)
            OK(rdma_accumulate_indexed(ctx, from, 1, &bins, RDMA_TYPE_INT64, RDMA_OP_SUM));
        if (me == 2)
            OK(rdma_put(ctx, from, 0, &table[put], sizeof *table));
        OK(HEARD(rdma_fence(ctx)));
        ck_assert_int_eq(reports(), me == 0 && put == NAMED);
    }
    if (me == 0)
        expect_report("offset %zu", NAMED * sizeof *table);
    close_context();
    free(indices);
}
END_TEST

START_TEST(a_correct_program_gets_no_report)
{
    static struct life life;
    life_prepare(&life, MPI_COMM_WORLD);
    setenv("RDMA_CHECK", "1", 1);
    QUIET(life_run(&life));
    unsetenv("RDMA_CHECK");
    ck_assert(!life.wrong);
}
END_TEST

GROUP("rdma-check", SETUP_MPI, &a_changed_source, &a_destination_written_in_a_split_fence,
      &a_destination_written_in_a_split_peer_fence, &a_receive_buffer_written_in_a_split_swap,
      &a_ghost_written_in_an_exchange, &memory_that_is_unmapped,
      &a_source_that_runs_off_its_mapping, &too_much_to_copy, &transfers_left_at_finalize,
      &writes_that_overlap, &overlaps_are_found_among_many_writes,
      &a_changed_source_of_a_collective, &a_result_written_in_a_split_fence,
      &the_librarys_own_writes_are_no_finding, &a_collective_whose_memory_is_unmapped,
      &atomics_share_bytes_only_with_their_like, &a_result_that_replaces_a_write,
      &thread_queues_are_checked, &a_histogram_takes_the_check_no_memory,
      &a_histogram_meets_only_the_writes_to_its_elements, &a_correct_program_gets_no_report);
