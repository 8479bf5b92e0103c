/* Small puts between the devices of a node, which go through the sender's device outbox. */
#include "context/context.h"
#include "queue/outbox.h"

#include "support/vendor.h"

/* The fences with a pid that pass through the host before the outbox is agreed. */
#define HANDSHAKE 1
#define PEER_HANDSHAKE 2

static char host[MIB], expected[MIB];

static struct standin_counters count(void)
{
    return standin() ? standin()->count() : (struct standin_counters){0};
}

/* Leaves out the polls that miss, whose number depends on timing. */
static long calls_of(struct standin_counters counters)
{
    return counters.all_calls - counters.missed_polls * app_calls_per_miss();
}

static bool is_direct(int pid)
{
    return pid == me || (app_expects_ipc() && strcmp(rdma_transport_name(ctx, pid), "shm") == 0);
}

static bool can_count(void)
{
    bool all = standin() && app_expects_kernels();
    for (int pid = 0; pid < nprocs; pid++)
        all &= is_direct(pid);
    return all;
}

static void write_filled(rdma_stream_t *stream, char *device, size_t size, int pid, int step)
{
    fill(host, size, 100 * (uint64_t)step + (uint64_t)pid, 0);
    app_write_slowly(stream, device, host, size);
}

static bool is_from(const char *bytes, size_t size, int pid, int step, size_t position)
{
    return is_filled(bytes, size, 100 * (uint64_t)step + (uint64_t)pid, position);
}

static void read_back(rdma_stream_t *stream, const char *device, size_t size)
{
    app_finish_reading(app_read_slowly(stream, device, size), host);
}

static void fence_of_kind(int kind)
{
    int pids[64];
    ck_assert_int_le(nprocs, COUNT_OF(pids));
    for (int pid = 0; pid < nprocs; pid++)
        pids[pid] = pid;
    if (kind % 2 == 0) {
        OK(kind % 4 ? rdma_fence_peers(ctx, pids, nprocs) : rdma_fence(ctx));
        return;
    }
    OK(kind % 4 == 3 ? rdma_fence_peers_begin(ctx, pids, nprocs) : rdma_fence_begin(ctx));
    OK(rdma_fence_end(ctx));
}

static void start_log(void)
{
    if (can_count())
        standin()->start_log();
}

/* The bytes that the library's copies and kernels have written to host memory. */
static size_t end_log(void)
{
    struct standin_write writes[256];
    const size_t logged = can_count() ? standin()->end_log(writes, COUNT_OF(writes)) : 0;
    size_t bytes = 0;
    for (size_t i = 0; i < logged; i++)
        bytes += writes[i].owner == STANDIN_HOST ? writes[i].bytes : 0;
    return bytes;
}

enum { PUT = 64, PUTS = 20, ROW = PUT * PUTS };

/* Fills the caller's row on each pid. Wrong bytes come first, which the later puts cover. */
static void put_rows(rdma_t *queue, const char *from, char *to, size_t puts)
{
    for (int pid = 0; pid < nprocs; pid++) {
        char *row = to + (size_t)me * ROW;
        if (puts > 1) {
            OK(rdma_put(ctx, from + 3, pid, row + 5, ROW / 2));
            OK(rdma_put_strided(ctx, from + 1, pid, row, 8, 1, &(rdma_dim_t){PUTS, 8, PUT}));
        }
        for (size_t i = 0; i < puts; i++)
            OK(rdma_put(i % 2 ? queue : ctx, from + i * PUT, pid, row + i * PUT, PUT));
    }
}

static void put_steadily(enum app_memory kind, rdma_stream_t *stream, rdma_t *queue, int first_step)
{
    rdma_slot_t slot;
    const size_t size = (size_t)nprocs * ROW;
    char *from = app_alloc(kind, ROW), *to = app_alloc(kind, size);
    OK(rdma_register_global(ctx, to, size, &slot));
    for (int step = first_step; step < first_step + (first_step ? 2 : HANDSHAKE + 4); step++) {
        const size_t puts = step % 3 ? PUTS : 1;
        write_filled(stream, from, ROW, me, step);
        put_rows(queue, from, to, puts);
        start_log();
        const struct standin_counters before = count();
        fence_of_kind(step);
        const struct standin_counters after = count();
        read_back(stream, to, size);
        const size_t to_host = end_log();
        for (int pid = 0; pid < nprocs; pid++)
            EXPECT(is_from(host + (size_t)pid * ROW, puts * PUT, pid, step, 0), "step %d", step);
        if (!can_count())
            continue;
        ck_assert_int_eq(to_host > 0, step < HANDSHAKE);
        if (step < HANDSHAKE)
            continue;
        ck_assert_uint_eq(after.to_device.bytes, before.to_device.bytes);
        ck_assert_int_eq(after.calls[STANDIN_LAUNCH] - before.calls[STANDIN_LAUNCH] +
                             after.calls[STANDIN_COPY] - before.calls[STANDIN_COPY],
                         2);
        if (!stream)
            continue;
        ck_assert_int_eq(after.waits - before.waits, 2);
        /* The sources in virtual memory go from chunk to chunk, and each is asked about. Pool
         * memory may be such a chunk too, which takes a second question. */
        const long queries = after.calls[STANDIN_QUERY] - before.calls[STANDIN_QUERY];
        const long about_chunks = kind == APP_VIRTUAL ? queries
                                  : kind == APP_POOL  ? queries / 2
                                                      : 0;
        ck_assert_int_le(calls_of(after) - calls_of(before) - about_chunks,
                         app_backend() == RDMA_BACKEND_HIP ? 16 : 12);
    }
    OK(rdma_deregister(ctx, slot));
    app_free(kind, from);
    app_free(kind, to);
}

/* The outbox outlasts the regions, so only the first of them needs the handshake. */
START_TEST(a_steady_fence_is_two_launches_and_two_waits_and_stays_off_the_host)
{
    rdma_stream_t *stream = app_stream_open();
    rdma_t *queue;
    OK(rdma_thread_queue(ctx, 0, &queue));
    OK(rdma_set_stream(ctx, stream));
    for (enum app_memory kind = APP_DEVICE; kind < APP_PINNED && app_has(kind); kind++)
        put_steadily(kind, stream, queue, 10 * (int)kind);
    OK(rdma_set_stream(ctx, NULL));
    put_steadily(APP_DEVICE, NULL, queue, 40);
    app_stream_close(stream);
}
END_TEST

START_TEST(peer_fences_agree_on_the_outbox_too)
{
    char *array;
    OK(rdma_alloc(ctx, PUT, RDMA_DEVICE, (void **)&array, NULL));
    for (int step = 0; step <= PEER_HANDSHAKE; step++) {
        write_filled(NULL, array, PUT, me, step);
        OK(rdma_put(ctx, array, right, array, PUT));
        start_log();
        fence_of_kind(2);
        const bool used_host = end_log() > 0;
        ck_assert(!can_count() || used_host == (step < (right == me ? HANDSHAKE : PEER_HANDSHAKE)));
        app_copy(host, array, PUT);
        ck_assert(is_from(host, PUT, left, step, 0));
    }
}
END_TEST

/* A fence leaves its last copies to the caller's stream only if it has made large ones. */
static void add_large_put(char *block)
{
    OK(rdma_put(ctx, block, me, block + MIB, MIB));
}

/* The next fence may come from another thread, whose stream would not wait for the copies. */
START_TEST(a_fence_leaves_no_copy_to_the_per_thread_stream)
{
    SKIP_UNLESS(app_backend() != RDMA_BACKEND_OPENCL, "needs CUDA or HIP");
    rdma_stream_t *stream, *other = app_stream_open();
    char *array, *block;
    OK(rdma_alloc(ctx, PUT, RDMA_DEVICE, (void **)&array, NULL));
    OK(rdma_alloc(ctx, 2 * MIB, RDMA_DEVICE, (void **)&block, NULL));
    OK(app_vendor()->adopt((void *)2, &stream));
    OK(rdma_set_stream(ctx, stream));
    for (int step = 0; step <= HANDSHAKE; step++) {
        fill(host, PUT, 100 * (uint64_t)step + (uint64_t)me, 0);
        app_copy(array, host, PUT);
        OK(rdma_put(ctx, array, right, array, PUT));
        add_large_put(block);
        OK(rdma_fence(ctx));
        read_back(other, array, PUT);
        EXPECT(is_from(host, PUT, left, step, 0), "step %d", step);
    }
    OK(rdma_set_stream(ctx, NULL));
    OK(rdma_stream_destroy(stream));
    app_stream_close(other);
}
END_TEST

enum { DENSE = 600, DENSE_WRITES = 40 };

/* Draws the writes of `pid` to its right neighbour, and makes them, or else plays them on
 * `expected`. Most come from the device. Sums, which need the host, keep to the first third. */
static void write_densely(int pid, int step, const char *from, char *to, bool plays)
{
    char source[DENSE];
    uint64_t random = scramble(100 * (uint64_t)step + (uint64_t)pid);
    fill(source, DENSE, 100 * (uint64_t)step + (uint64_t)pid, 0);
    for (int i = 0; i < DENSE_WRITES; i++) {
        const size_t kind = draw(&random, 12), size = 1 + draw(&random, i % 4 ? 20 : 90);
        const size_t at = draw(&random, (kind == 0 ? DENSE / 3 : DENSE) - size + 1);
        const size_t start = draw(&random, DENSE - size + 1);
        const int target = (pid + 1 - i % 2) % nprocs;
        for (size_t byte = 0; plays && target == me && byte < size; byte++)
            expected[at + byte] =
                (char)(source[start + byte] + (kind == 0 ? expected[at + byte] : 0));
        if (plays)
            continue;
        if (kind == 0)
            OK(rdma_accumulate(ctx, from + start, target, to + at, size, RDMA_TYPE_UINT8,
                               RDMA_OP_SUM));
        else if (kind < 4)
            OK(rdma_put_copy(ctx, source + start, target, to + at, size));
        else
            OK(rdma_put(ctx, from + start, target, to + at, size));
    }
}

/* In the second turn pid 0 has host memory, which its neighbour does not know. */
START_TEST(the_last_of_many_overlapping_writes_wins)
{
    char *from = app_alloc(APP_DEVICE, DENSE), *to;
    for (int turn = 0; turn < 2; turn++) {
        OK(rdma_alloc(ctx, DENSE, turn && me == 0 ? RDMA_HOST : RDMA_DEVICE, (void **)&to, NULL));
        memset(expected, 0, DENSE);
        for (int step = 0; step < (int)amount(8, 200); step++) {
            write_filled(NULL, from, DENSE, me, step);
            write_densely(me, step, from, to, false);
            fence_of_kind(step);
            for (int pid = 0; pid < nprocs; pid++)
                write_densely(pid, step, NULL, NULL, true);
            app_copy(host, to, DENSE);
            EXPECT(memcmp(host, expected, DENSE) == 0, "turn %d, step %d", turn, step);
        }
    }
    app_free(APP_DEVICE, from);
}
END_TEST

/* The sources are the destinations, and the puts that are discarded have taken room too. */
START_TEST(what_the_outbox_has_no_room_for_goes_through_the_host)
{
    enum { ROOM = 512 * KIB, SIZE = 600 * KIB, EACH = 2 * KIB, DISCARDED = 40 * KIB };
    char *array;
    OK(rdma_alloc(ctx, SIZE, RDMA_DEVICE, (void **)&array, NULL));
    OK(rdma_stats_start(ctx));
    for (int step = 0; step < HANDSHAKE + 2; step++) {
        const size_t size = step < HANDSHAKE ? EACH : SIZE;
        write_filled(NULL, array, size, me, step);
        for (size_t at = 0; step == HANDSHAKE && at < DISCARDED; at += EACH)
            OK(rdma_put(ctx, array, right, array + at, EACH));
        OK(rdma_discard(ctx));
        for (size_t at = 0; at < size; at += EACH)
            OK(rdma_put(ctx, array + at, right, array + at, EACH));
        OK(rdma_fence(ctx));
        app_copy(host, array, size);
        EXPECT(is_from(host, size, left, step, 0), "step %d", step);
    }
    int64_t direct = 0, bounced = 0;
    OK(rdma_stats_get(ctx, left == me ? RDMA_STAT_DIRECT : RDMA_STAT_DEVICE_IPC, &direct));
    OK(rdma_stats_get(ctx, RDMA_STAT_BOUNCED, &bounced));
    if (is_direct(left) && nprocs <= 8) {
        ck_assert_int_eq(direct, 2 * ROOM - DISCARDED);
        ck_assert_int_eq(direct + bounced, HANDSHAKE * EACH + 2 * SIZE);
    }
}
END_TEST

START_TEST(a_position_outside_the_senders_parts_is_damage)
{
    char *array;
    OK(rdma_alloc(ctx, PUT, RDMA_DEVICE, (void **)&array, NULL));
    OK(rdma_put(ctx, array, me, array, PUT));
    OK(rdma_fence(ctx));
    const uint64_t part = ctx->net.outbox->part_size;
    const uint64_t positions[] = {3 * part - PUT, part - PUT + 1, 3 * part, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        const struct record record = {.head.size = PUT, .data = (const char *)&positions[i]};
        struct outbox_bytes bytes;
        ck_assert_int_eq(rdmai_outbox_find(&ctx->net, me, &record, &bytes), i == 0);
        ck_assert(right == me || !rdmai_outbox_find(&ctx->net, right, &record, &bytes));
    }
}
END_TEST

/* An odd pid stays in a fence, with the copies of the last one only queued. Meanwhile the pid below
 * it ends that fence, makes others without it, and begins the next. */
START_TEST(a_late_reader_finds_its_bytes_unchanged)
{
    enum { STEPS = PEER_HANDSHAKE + 6 };
    const int peer = me ^ 1;
    rdma_stream_t *stream = app_stream_open();
    char *from = app_alloc(APP_DEVICE, PUT), *to, *block;
    OK(rdma_alloc(ctx, (size_t)STEPS * PUT, RDMA_DEVICE, (void **)&to, NULL));
    OK(rdma_alloc(ctx, 2 * MIB, RDMA_DEVICE, (void **)&block, NULL));
    OK(rdma_set_stream(ctx, stream));
    const bool takes_part = peer < nprocs && strcmp(rdma_transport_name(ctx, peer), "shm") == 0;
    for (int step = 0; takes_part && step < STEPS; step++) {
        if (me < peer) {
            write_filled(stream, from, PUT, me, step);
            for (int alone = 0; alone < step % 3; alone++) {
                OK(rdma_put(ctx, from, me, to, PUT));
                OK(rdma_fence_peers(ctx, NULL, 0));
            }
            OK(rdma_put(ctx, from, peer, to + (size_t)step * PUT, PUT));
        } else {
            add_large_put(block);
        }
        OK(rdma_fence_peers_begin(ctx, &peer, 1));
        if (me < peer && step > 0)
            MPI_Send(NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
        if (me > peer && step < STEPS - 1)
            MPI_Recv(NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        OK(rdma_fence_end(ctx));
    }
    read_back(stream, to, (size_t)STEPS * PUT);
    for (int step = 0; takes_part && me > peer && step < STEPS; step++)
        EXPECT(is_from(host + (size_t)step * PUT, PUT, peer, step, 0), "step %d", step);
    OK(rdma_set_stream(ctx, NULL));
    app_stream_close(stream);
    app_free(APP_DEVICE, from);
}
END_TEST

GROUP("device-outbox", SETUP_CONTEXT,
      &a_steady_fence_is_two_launches_and_two_waits_and_stays_off_the_host,
      &peer_fences_agree_on_the_outbox_too, &a_fence_leaves_no_copy_to_the_per_thread_stream,
      &the_last_of_many_overlapping_writes_wins,
      &what_the_outbox_has_no_room_for_goes_through_the_host,
      &a_position_outside_the_senders_parts_is_damage, &a_late_reader_finds_its_bytes_unchanged);

/* Pid 0 fails at one step of the handshake, or at none as it has no device memory. */
START_TEST(puts_keep_to_the_host_after_a_refusal)
{
    SKIP_UNLESS(standin(), "needs the stand-in");
    static const enum standin_call steps[] = {STANDIN_ALLOC, STANDIN_EXPORT, STANDIN_OPEN,
                                              STANDIN_OTHER};
    char *from = app_alloc(APP_DEVICE, PUT), *to;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const bool on_host = steps[i] == STANDIN_OTHER && me == 0;
        const bool fails = steps[i] != STANDIN_OTHER && me == 0;
        open_context();
        OK(rdma_alloc(ctx, PUT, on_host ? RDMA_HOST : RDMA_DEVICE, (void **)&to, NULL));
        standin()->fail_nth(steps[i], fails);
        for (int step = 0; step <= HANDSHAKE; step++) {
            write_filled(NULL, from, PUT, me, step);
            OK(rdma_put(ctx, from, right, to, on_host ? 0 : PUT));
            start_log();
            OK(rdma_fence(ctx));
            const bool refused = (i < 2 ? me : right) == 0;
            const bool uses_host = !on_host && (step < HANDSHAKE || refused);
            ck_assert_int_eq(end_log() > 0, can_count() && uses_host);
            app_copy(host, to, PUT);
            ck_assert((steps[i] == STANDIN_OTHER && left == 0) ||
                      is_from(host, PUT, left, step, 0));
        }
        ck_assert_int_eq(standin()->fail_nth(steps[i], 0), fails);
        close_context();
    }
    app_free(APP_DEVICE, from);
}
END_TEST

GROUP("device-outbox-refusals", SETUP_MPI, &puts_keep_to_the_host_after_a_refusal);
