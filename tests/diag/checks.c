/* RDMA_CHECK finds each mistake, and none where there is none. Needs 3 processes or more. */
#include "support/faults.h"
#include "support/life_cycle.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static char from[2 * LARGE], to[sizeof from];
static char printed[8 * KIB];
static FILE *captured;
static int real_stderr;

static void capture(void)
{
    captured = tmpfile();
    real_stderr = dup(STDERR_FILENO);
    ck_assert(captured && real_stderr >= 0 && dup2(fileno(captured), STDERR_FILENO) >= 0);
}

/* Evaluates to the status of `call`, and leaves in `printed` what it wrote to stderr. */
#define HEARD(call) (capture(), stop_capturing(call))

static rdma_status_t stop_capturing(rdma_status_t status)
{
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    rewind(captured);
    printed[fread(printed, 1, sizeof printed - 1, captured)] = '\0';
    fclose(captured);
    return status;
}

static int reports(void)
{
    int count = 0;
    for (const char *at = printed; (at = strstr(at, "RDMA_CHECK")); at++)
        count++;
    return count;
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
    rdma_slot_t slot = 0;
    open_context_with("RDMA_CHECK", "1");
    OK(rdma_stats_start(ctx));
    OK(rdma_register_global(ctx, to, sizeof to, &slot));
    OK(rdma_set_region_name(ctx, slot, "to"));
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
      &a_ghost_written_in_an_exchange, &memory_that_is_unmapped,
      &a_source_that_runs_off_its_mapping, &too_much_to_copy, &transfers_left_at_finalize,
      &writes_that_overlap, &overlaps_are_found_among_many_writes,
      &a_correct_program_gets_no_report);
