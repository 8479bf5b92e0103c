/* How often a fence waits for the device and calls the driver, and how its large copies are queued.
 * The results are checked on any device, and the counts on the stand-in. */
#include "support/vendor.h"

#define SHORT (512 * KIB) /* these share a launch */
#define LONG (MIB + 64)   /* and these are the driver's */
#define MANY 300
#define LEAST (129 * KIB) /* large on every transport */

enum manner { GLOBAL, SPLIT, PEERS, SPLIT_PEERS, MANNERS };

static char host[LONG];
static struct standin_counters before;

static void start_counting(void)
{
    before = standin() ? standin()->count() : before;
}

#define COUNTED(field) (standin()->count().field - before.field)

static int pid_after(int steps)
{
    return (me + steps) % nprocs;
}

static void begin_by(enum manner manner)
{
    int pids[64];
    ck_assert_int_le(nprocs, COUNT_OF(pids));
    for (int pid = 0; pid < nprocs; pid++)
        pids[pid] = pid;
    OK(manner == GLOBAL  ? rdma_fence(ctx)
       : manner == SPLIT ? rdma_fence_begin(ctx)
       : manner == PEERS ? rdma_fence_peers(ctx, pids, nprocs)
                         : rdma_fence_peers_begin(ctx, pids, nprocs));
}

static void end_by(enum manner manner)
{
    if (manner == SPLIT || manner == SPLIT_PEERS)
        OK(rdma_fence_end(ctx));
}

static void fence_by(enum manner manner)
{
    begin_by(manner);
    end_by(manner);
}

static rdma_stream_t *stream;

static void use_stream(void)
{
    stream = app_stream_open();
    OK(rdma_set_stream(ctx, stream));
}

static void drop_stream(void)
{
    OK(rdma_set_stream(ctx, NULL));
    app_stream_close(stream);
    stream = NULL;
}

static bool has_callbacks(void)
{
    return app_backend() != RDMA_BACKEND_OPENCL;
}

/* ---- Fences that leave the caller's memory alone ---- */

START_TEST(an_empty_fence_does_not_wait_for_its_stream)
{
    SKIP_UNLESS(has_callbacks(), "needs CUDA or HIP");
    use_stream();
    struct app_gate *gate = app_shut_gate(stream);
    for (enum manner manner = 0; manner < MANNERS; manner++) {
        start_counting();
        fence_by(manner);
        if (standin()) {
            ck_assert_int_eq(COUNTED(waits) + COUNTED(missed_polls), 0);
            const bool lent = manner % 2 && strcmp(getenv("RDMA_PROGRESS") ?: "", "thread") == 0;
            ck_assert_int_eq(COUNTED(all_calls) - COUNTED(context_calls), lent ? 4 : 2);
            ck_assert_int_le(COUNTED(context_calls), 2);
        }
    }
    app_open_gate(gate);
    drop_stream();
}
END_TEST

START_TEST(nor_does_one_in_which_only_others_move_bytes)
{
    static char region[2 * LEAST];
    SKIP_UNLESS(has_callbacks(), "needs CUDA or HIP");
    OK(rdma_register_global(ctx, region, sizeof region, NULL));
    use_stream();
    struct app_gate *gate = me == 0 ? app_shut_gate(stream) : NULL;
    for (enum manner manner = 0; manner < MANNERS; manner++) {
        if (me > 0)
            OK(rdma_put(ctx, region, nprocs - me, region + LEAST, LEAST));
        fence_by(manner);
    }
    if (gate)
        app_open_gate(gate);
    drop_stream();
}
END_TEST

/* ---- Fences that reach it ---- */

static struct {
    char *bytes;
    size_t size;
    uint64_t key;
} late;

static void write_now(const struct callback *self)
{
    (void)self;
    pause_ms(standin() ? 0 : 5);
    fill(late.bytes, late.size, late.key, 0);
}

/* A host function plays the kernel that writes host memory. */
static void write_late(char *bytes, size_t size, uint64_t key)
{
    static const struct callback callback = {write_now};
    void *native = NULL;
    late.bytes = bytes;
    late.size = size;
    late.key = key;
    OK(app_vendor()->native(stream, &native));
    ck_assert_int_eq(app_vendor()->call_back(native, &callback), 0);
}

/* Pid 0 queues nothing, and its work writes what the last pid reads, and then what that writes. */
static void expect_target_waits(enum manner manner, char *region, size_t size, uint64_t key)
{
    const bool is_origin = me == nprocs - 1;
    if (me == 0)
        write_late(region, size, key);
    if (is_origin)
        OK(rdma_get(ctx, 0, region, host, size));
    fence_by(manner);
    EXPECT(!is_origin || is_filled(host, size, key, 0), "a get did not wait");
    if (me == 0)
        write_late(region, size, 0);
    fill(host, size, key + 1, 0);
    if (is_origin)
        OK(rdma_put(ctx, host, 0, region, size));
    fence_by(manner);
    OK(rdma_stream_synchronize(stream));
    EXPECT(me > 0 || is_filled(region, size, key + 1, 0), "a put did not wait");
}

START_TEST(a_process_that_queues_nothing_waits_if_peers_reach_its_memory)
{
    static char own[LEAST];
    char *regions[] = {own, NULL};
    uint64_t key = 0;
    SKIP_UNLESS(has_callbacks(), "needs CUDA or HIP");
    OK(rdma_register_global(ctx, own, LEAST, NULL));
    OK(rdma_alloc(ctx, LEAST, RDMA_HOST, (void **)&regions[1], NULL));
    use_stream();
    for (enum manner manner = 0; manner < MANNERS; manner++) {
        expect_target_waits(manner, own, 8, key += 2);
        for (size_t i = 0; i < COUNT_OF(regions); i++)
            expect_target_waits(manner, regions[i], LEAST, key += 2);
    }
    drop_stream();
}
END_TEST

START_TEST(a_collective_waits_before_it_reads_or_writes)
{
    static char source[LEAST];
    SKIP_UNLESS(has_callbacks(), "needs CUDA or HIP");
    use_stream();
    for (enum manner manner = GLOBAL; manner <= SPLIT; manner++) {
        for (size_t size = 8; size <= LEAST; size += LEAST - 8) {
            fill(source, size, size + manner, 0);
            write_late(host, size, 0);
            OK(rdma_broadcast(ctx, source, host, size, 0));
            fence_by(manner);
            OK(rdma_stream_synchronize(stream));
            ck_assert(is_filled(host, size, size + manner, 0));
        }
        write_late(source, LEAST, manner);
        OK(rdma_broadcast(ctx, source, host, LEAST, 0));
        fence_by(manner);
        ck_assert(is_filled(host, LEAST, manner, 0));
    }
    drop_stream();
}
END_TEST

static bool has_written(void)
{
    return is_filled(late.bytes, late.size, late.key, 0);
}

/* Kernels may be using what the fence takes back. */
START_TEST(a_fence_that_ends_messages_or_scratch_memory_waits)
{
    void *scratch = NULL;
    SKIP_UNLESS(has_callbacks(), "needs CUDA or HIP");
    use_stream();
    OK(rdma_send(ctx, host, right, 8));
    OK(rdma_fence(ctx));
    write_late(host, 8, 1);
    OK(rdma_fence(ctx));
    ck_assert(has_written());
    OK(rdma_scratch(ctx, 8, &scratch));
    write_late(host, 8, 2);
    OK(rdma_fence(ctx));
    ck_assert(has_written());
    drop_stream();
}
END_TEST

START_TEST(another_stream_comes_after_the_fences_of_the_last)
{
    SKIP_UNLESS(has_callbacks(), "needs CUDA or HIP");
    rdma_stream_t *next = app_stream_open();
    use_stream();
    write_late(host, 8, 3);
    OK(rdma_fence(ctx));
    OK(rdma_set_stream(ctx, next));
    ck_assert(has_written());
    drop_stream();
    app_stream_close(next);
}
END_TEST

/* ---- Large transfers ---- */

static char *sources, *targets;
static uint64_t step;

static void write_key(char *device, size_t size, uint64_t key)
{
    fill(host, size, key, 0);
    app_write_slowly(stream, device, host, size);
}

static bool has_key(const char *device, size_t size, uint64_t key, size_t position)
{
    app_finish_reading(app_read_slowly(stream, device, size), host);
    return is_filled(host, size, key, position);
}

static void open_arrays(size_t source_size, size_t target_size)
{
    OK(rdma_alloc(ctx, source_size, RDMA_DEVICE, (void **)&sources, NULL));
    OK(rdma_alloc(ctx, target_size, RDMA_DEVICE, (void **)&targets, NULL));
}

static uint64_t key_of(int pid)
{
    return 100 * step + (uint64_t)pid;
}

/* Each process's source goes to its place among the targets of the next `count`. */
static void queue_all(size_t size, int count, bool gets)
{
    step++;
    write_key(sources, size, key_of(me));
    start_counting();
    for (int i = count; i > 0; i--) {
        const int pid = gets ? pid_after(nprocs - i) : pid_after(i);
        OK(gets ? rdma_get(ctx, pid, sources, targets + (size_t)pid * size, size)
                : rdma_put(ctx, sources, pid, targets + (size_t)me * size, size));
    }
}

static void check_all(size_t size, int count)
{
    for (int i = 1; i <= count; i++) {
        const int pid = pid_after(nprocs - i);
        EXPECT(has_key(targets + (size_t)pid * size, size, key_of(pid), 0), "from pid %d", pid);
    }
}

static bool counts_copies(void)
{
    bool near = true;
    for (int i = 1; i < nprocs; i++)
        near &= strcmp(rdma_transport_name(ctx, pid_after(i)), "shm") == 0;
    return standin() && near && app_expects_ipc() && app_expects_kernels();
}

START_TEST(a_split_fence_blocks_on_no_work_and_waits_for_none_that_came_later)
{
    SKIP_UNLESS(has_callbacks(), "needs CUDA or HIP");
    open_arrays(SHORT, (size_t)nprocs * SHORT);
    use_stream();
    for (int turn = 0; turn < 5; turn++) {
        const enum manner manner = turn % 2 ? SPLIT : SPLIT_PEERS;
        const bool earlier = turn > 2, later = turn > 0 && !earlier; /* the first turn allocates */
        queue_all(SHORT, nprocs, false);
        struct app_gate *gate = earlier ? app_shut_gate(stream) : NULL;
        begin_by(manner);
        if (later)
            gate = app_shut_gate(stream);
        for (int ready = 0, polls = 0; !ready || polls < 3; polls += ready)
            OK(rdma_fence_test(ctx, &ready));
        if (earlier)
            app_open_gate(gate);
        end_by(manner);
        if (later)
            app_open_gate(gate);
        check_all(SHORT, nprocs);
    }
    drop_stream();
}
END_TEST

/* A peer fence starts each peer's copies when that peer answers, and may see them end apart. */
static long waits_allowed(enum manner manner)
{
    return manner == GLOBAL || manner == SPLIT ? 2 : 1 + nprocs;
}

static void expect_few_waits(enum manner manner, size_t size, int count, bool gets)
{
    queue_all(size, count, gets);
    fence_by(manner);
    if (counts_copies()) {
        /* Without a stream, the first wait is one for each device that the process has used. */
        const long other_devices = stream ? 0 : COUNTED(device_syncs) - 1;
        ck_assert_int_lt(other_devices, number_from("STANDIN_DEVICES", 2));
        ck_assert_int_le(COUNTED(waits) - other_devices, waits_allowed(manner));
    }
    check_all(size, count);
}

START_TEST(large_transfers_take_two_waits)
{
    open_arrays(LONG, (size_t)nprocs * LONG);
    expect_few_waits(GLOBAL, SHORT, nprocs, false);
    use_stream();
    for (enum manner manner = 0; manner < MANNERS; manner++) {
        expect_few_waits(manner, SHORT, nprocs, manner % 2);
        expect_few_waits(manner, LONG, nprocs, !(manner % 2));
    }
    drop_stream();
}
END_TEST

START_TEST(so_do_hundreds_with_a_few_calls_of_the_driver)
{
    const size_t size = 40 * KIB; /* large on a node */
    open_arrays(size + MANY, MANY * size);
    use_stream();
    long queries = 0;
    for (int turn = 0; turn < 3; turn++) {
        const size_t count = turn == 1 ? (size_t)nprocs : MANY; /* the first turn allocates */
        step++;
        write_key(sources, size + MANY, key_of(me));
        start_counting();
        for (size_t i = 0; i < count; i++)
            OK(rdma_put(ctx, sources + i, pid_after((int)i), targets + i * size, size));
        OK(rdma_fence(ctx));
        if (counts_copies() && turn == 1)
            queries = COUNTED(calls[STANDIN_QUERY]);
        if (counts_copies() && turn == 2) {
            ck_assert_int_le(COUNTED(waits), 2);
            ck_assert_int_le(COUNTED(calls[STANDIN_LAUNCH]) + COUNTED(calls[STANDIN_COPY]), 2);
            ck_assert_int_eq(COUNTED(calls[STANDIN_QUERY]), queries);
        }
    }
    for (size_t i = 0; i < MANY; i++)
        EXPECT(has_key(targets + i * size, size, key_of(pid_after(nprocs - (int)i % nprocs)), i),
               "put %zu", i);
    drop_stream();
}
END_TEST

/* The highest pid wins. The last copies are left to the stream, which the next fence follows. */
START_TEST(so_do_puts_that_overlap)
{
    open_arrays(SHORT, SHORT);
    use_stream();
    for (int turn = 0; turn < 4; turn++) {
        step++;
        write_key(sources, SHORT, key_of(me));
        start_counting();
        for (int i = 0; i < 2 * nprocs; i++)
            OK(rdma_put(ctx, sources, pid_after(i), targets, SHORT));
        fence_by(turn % 2 ? SPLIT : GLOBAL);
        if (counts_copies() && turn > 0)
            ck_assert_int_le(COUNTED(waits), 2);
        if (turn == 1)
            ck_assert(has_key(targets, SHORT, key_of(nprocs - 1), 0));
    }
    OK(rdma_set_stream(ctx, NULL));
    app_copy(host, targets, SHORT);
    ck_assert(is_filled(host, SHORT, key_of(nprocs - 1), 0));
    drop_stream();
}
END_TEST

START_TEST(so_does_a_fence_with_small_puts_too)
{
    open_arrays(SHORT, (size_t)nprocs * (SHORT + 64));
    char *small = targets + (size_t)nprocs * SHORT;
    use_stream();
    for (int turn = 0; turn < 4; turn++) { /* the first sets the way of small puts up */
        queue_all(SHORT, nprocs, false);
        for (int i = 0; i < nprocs; i++)
            OK(rdma_put(ctx, sources, pid_after(i), small + (size_t)me * 64, 64));
        OK(rdma_fence(ctx));
        if (counts_copies() && turn > 0)
            ck_assert_int_le(COUNTED(waits), 2);
        check_all(SHORT, nprocs);
        ck_assert(has_key(small + (size_t)left * 64, 64, key_of(left), 0));
    }
    drop_stream();
}
END_TEST

static size_t log_fence(size_t size, struct standin_write *writes, size_t room)
{
    queue_all(size, nprocs - 1, false);
    standin()->start_log();
    OK(rdma_fence(ctx));
    const size_t count = standin()->end_log(writes, room);
    check_all(size, nprocs - 1);
    return count;
}

START_TEST(copies_run_together_and_start_at_the_next_pid)
{
    struct standin_write writes[64];
    SKIP_UNLESS(counts_copies() && nprocs > 2, "needs the stand-in, and three processes with IPC");
    open_arrays(LONG, (size_t)nprocs * LONG);
    use_stream();
    ck_assert_uint_eq(log_fence(SHORT, writes, COUNT_OF(writes)), (size_t)nprocs - 1);
    for (int i = 0; i < nprocs - 1; i++)
        ck_assert(writes[i].by_kernel && writes[i].order == writes[0].order);

    ck_assert_uint_eq(log_fence(LONG, writes, COUNT_OF(writes)), (size_t)nprocs - 1);
    for (int i = 0; i < nprocs - 1; i++) {
        ck_assert_int_eq(writes[i].owner, pid_after(i + 1));
        ck_assert_int_eq(writes[i].waits_before, writes[0].waits_before);
        for (int j = i - 1; j >= 0 && j > i - 4; j--)
            ck_assert_ptr_ne(writes[i].stream, writes[j].stream);
    }
    drop_stream();
}
END_TEST

GROUP("fence-waits", SETUP_CONTEXT, &an_empty_fence_does_not_wait_for_its_stream,
      &nor_does_one_in_which_only_others_move_bytes,
      &a_process_that_queues_nothing_waits_if_peers_reach_its_memory,
      &a_collective_waits_before_it_reads_or_writes,
      &a_fence_that_ends_messages_or_scratch_memory_waits,
      &another_stream_comes_after_the_fences_of_the_last,
      &a_split_fence_blocks_on_no_work_and_waits_for_none_that_came_later,
      &large_transfers_take_two_waits, &so_do_hundreds_with_a_few_calls_of_the_driver,
      &so_do_puts_that_overlap, &so_does_a_fence_with_small_puts_too,
      &copies_run_together_and_start_at_the_next_pid);
