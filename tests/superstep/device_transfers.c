/* Transfers on device memory: which protocol they use, what they wait for, and what is refused. */
#include "support/application.h"

#include <stdio.h>
#include <unistd.h>

#define LARGE (3 * MIB + 100)

static char host[2 * LARGE];

static void write_filled(rdma_stream_t *stream, char *device, size_t size, uint64_t key)
{
    fill(host, size, key, 0);
    app_write_slowly(stream, device, host, size);
}

static bool holds(const char *device, size_t size, uint64_t key)
{
    app_copy(host, device, size);
    return is_filled(host, size, key, 0);
}

static struct standin_counters count(void)
{
    return standin() ? standin()->count() : (struct standin_counters){0};
}

static bool is_near(int pid)
{
    return strcmp(rdma_transport_name(ctx, pid), "shm") == 0;
}

/* First in its job, where the runtime is loaded only after the put's fast path is warm. */
START_TEST(a_runtime_that_is_loaded_late_is_noticed)
{
    uint64_t cell = 0;
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    for (int step = 0; step < 2; step++) {
        OK(rdma_fence(ctx));
        OK(rdma_put(ctx, &cell, right, &cell, sizeof cell));
    }
    char *device = app_alloc(APP_DEVICE, 100);
    OK(rdma_put(ctx, device + 8, right, &cell, sizeof cell));
    write_filled(NULL, device, 100, (uint64_t)me); /* a device source is read in the fence */
    OK(rdma_fence(ctx));
    ck_assert(is_filled(&cell, sizeof cell, (uint64_t)left, 8));
    app_free(APP_DEVICE, device);
}
END_TEST

/* Each process transposes its matrix into its right neighbour's, and back. For windows, device
 * memory is packed whole. */
START_TEST(a_large_strided_transfer_takes_bounded_host_memory)
{
    enum { CELL = 192, SIDE = 128, SIZE = CELL * SIDE * SIDE };
    const rdma_dim_t dims[] = {{SIDE, CELL, (ptrdiff_t)CELL * SIDE},
                               {SIDE, (ptrdiff_t)CELL * SIDE, CELL}};
    char *from = app_alloc(APP_DEVICE, SIZE), *to;
    OK(rdma_alloc(ctx, SIZE, RDMA_DEVICE, (void **)&to, NULL));
    write_filled(NULL, from, SIZE, (uint64_t)me);
    OK(rdma_put(ctx, from, right, to, CELL));
    OK(rdma_fence(ctx));
    const long idle = spied.live_bytes;
    OK(rdma_put_strided(ctx, from, right, to, CELL, 2, dims));
    OK(rdma_fence(ctx));
    app_copy(host, to, SIZE);
    for (size_t i = 0; i < (size_t)SIDE * SIDE; i++)
        EXPECT(
            is_filled(host + i * CELL, CELL, (uint64_t)left, (i % SIDE * SIDE + i / SIDE) * CELL),
            "cell %zu", i);
    write_filled(NULL, from, SIZE, (uint64_t)nprocs);
    OK(rdma_get_strided(ctx, right, to, from, CELL, 2, dims));
    OK(rdma_fence(ctx));
    ck_assert(holds(from, SIZE, (uint64_t)me));
    if (strcmp(rdma_transport_name(ctx, right), "rma") != 0 &&
        strcmp(rdma_transport_name(ctx, left), "rma") != 0)
        ck_assert_int_lt(spied.live_bytes - idle, SIZE);
    app_free(APP_DEVICE, from);
}
END_TEST

/* Such a transfer passes through the bounce buffers in many pieces, although no peer takes part. */
START_TEST(a_peer_fence_completes_a_large_strided_transfer_to_the_caller)
{
    enum { CELL = 192, SIDE = 128, SIZE = CELL * SIDE * SIDE };
    const rdma_dim_t dims[] = {{SIDE, CELL, (ptrdiff_t)CELL * SIDE},
                               {SIDE, (ptrdiff_t)CELL * SIDE, CELL}};
    char *from = app_alloc(APP_DEVICE, SIZE), *to;
    OK(rdma_alloc(ctx, SIZE, RDMA_DEVICE, (void **)&to, NULL));
    write_filled(NULL, from, SIZE, (uint64_t)me);
    OK(rdma_put_strided(ctx, from, me, to, CELL, 2, dims));
    OK(rdma_fence_peers(ctx, NULL, 0));
    write_filled(NULL, from, SIZE, (uint64_t)nprocs);
    OK(rdma_get_strided(ctx, me, to, from, CELL, 2, dims));
    OK(rdma_fence_peers_begin(ctx, NULL, 0));
    for (int ready = 0; !ready;)
        OK(rdma_fence_test(ctx, &ready));
    OK(rdma_fence_end(ctx));
    ck_assert(holds(from, SIZE, (uint64_t)me));
    app_free(APP_DEVICE, from);
}
END_TEST

START_TEST(many_small_transfers_take_two_launches)
{
    enum { COUNT = 4096 };
    char *from = app_alloc(APP_DEVICE, (size_t)16 * COUNT), *to;
    OK(rdma_alloc(ctx, (size_t)16 * COUNT, RDMA_DEVICE, (void **)&to, NULL));
    /* The first step exports the device outbox, and the others use it. */
    for (uint64_t step = 0; step < 3; step++) {
        write_filled(NULL, from, (size_t)16 * COUNT, 100 * step + (uint64_t)me);
        const struct standin_counters before = count();
        for (size_t at = 0; at < (size_t)16 * COUNT; at += 16) {
            OK(rdma_put(ctx, from + at + 1, right, to + at, 8));
            OK(rdma_put(ctx, from + at, right, to + at, 8));
        }
        OK(rdma_fence(ctx));
        if (standin() && app_expects_kernels()) {
            ck_assert_int_eq(count().launches - before.launches, 2);
            if (step > 0)
                ck_assert_int_le(count().calls[STANDIN_QUERY] - before.calls[STANDIN_QUERY], 8);
        }
        app_copy(host, to, (size_t)16 * COUNT);
        for (size_t at = 0; at < (size_t)16 * COUNT; at += 16)
            EXPECT(is_filled(host + at, 8, 100 * step + (uint64_t)left, at) &&
                       !memcmp(host + at + 8, &(uint64_t){0}, 8),
                   "byte %zu", at);
    }
    OK(rdma_free(ctx, to));
    app_free(APP_DEVICE, from);
}
END_TEST

/* Slices of one allocation, whose address the next turn is likely to get again. */
START_TEST(a_large_put_is_one_copy_on_a_node_and_pinned_chunks_elsewhere)
{
    for (uint64_t turn = 0; turn < 2; turn++) {
        rdma_slot_t slot;
        char *from = app_alloc(APP_DEVICE, 2 * LARGE), *to = from + LARGE;
        OK(rdma_register_global(ctx, to, LARGE, &slot));
        const struct standin_counters before = count();
        for (uint64_t step = 0; step < 2; step++) {
            write_filled(NULL, from, LARGE, 1000 * turn + 100 * step + (uint64_t)me);
            OK(rdma_put(ctx, from, right, to, LARGE));
            OK(rdma_fence(ctx));
            ck_assert(holds(to, LARGE, 1000 * turn + 100 * step + (uint64_t)left));
        }
        const struct standin_counters after = count();
        const bool mapped = is_near(right) && app_expects_ipc();
        if (standin()) {
            ck_assert_uint_eq(after.on_device.bytes - before.on_device.bytes,
                              mapped || right == me ? 2 * LARGE : 0);
            ck_assert_int_eq(after.memory_opens - before.memory_opens, mapped);
            ck_assert(transport_is("rma") || after.pageable_copies == before.pageable_copies);
        }
        OK(rdma_deregister(ctx, slot));
        ck_assert_int_eq(count().live[STANDIN_MAPPING], before.live[STANDIN_MAPPING]);
        app_free(APP_DEVICE, from);
    }
}
END_TEST

START_TEST(a_fence_comes_after_slow_readers_and_only_its_own_stream)
{
    rdma_stream_t *streams[] = {NULL, app_stream_open()};
    char *to, *from = app_alloc(APP_DEVICE, LARGE);
    OK(rdma_alloc(ctx, LARGE, RDMA_DEVICE, (void **)&to, NULL));
    for (size_t turn = 0; turn < 4; turn++) {
        const size_t size = turn / 2 ? LARGE : 100;
        rdma_stream_t *stream = streams[turn % 2];
        OK(rdma_set_stream(ctx, stream));
        write_filled(stream, to, size, turn);
        write_filled(stream, from, size, turn + 10);
        struct app_reading *reading = app_read_slowly(stream, to, size);
        const long syncs = count().device_syncs;
        OK(rdma_put(ctx, from, right, to, size));
        OK(rdma_fence_begin(ctx));
        REFUSED(rdma_set_stream(ctx, NULL), RDMA_ERR_BUSY, "split fence");
        OK(rdma_fence_end(ctx));
        ck_assert(!stream || count().device_syncs == syncs);
        ck_assert(holds(to, size, turn + 10));
        app_finish_reading(reading, host);
        ck_assert(is_filled(host, size, turn, 0));
    }
    ck_assert_int_eq(rdma_stream_destroy(streams[1]), RDMA_ERR_BUSY);
    OK(rdma_set_stream(ctx, NULL));
    app_stream_close(streams[1]);
    REFUSED(rdma_set_stream(ctx, streams[1]), RDMA_ERR_ARGUMENT, "stream");
    app_free(APP_DEVICE, from);
}
END_TEST

START_TEST(device_blocks_are_zeroed_and_share_pages)
{
    static char *blocks[300];
    const long live = count().live[STANDIN_MEMORY];
    for (int turn = 0; turn < 2; turn++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i += 1 + 9 * (size_t)turn) {
            OK(rdma_alloc(ctx, i, RDMA_DEVICE, (void **)&blocks[i], NULL));
            EXPECT((uintptr_t)blocks[i] % 64 == 0, "block %zu is not aligned", i);
            if (i % 50 != 10)
                continue;
            app_copy(host, blocks[i], i);
            ck_assert_mem_eq(host, (char[COUNT_OF(blocks)]){0}, i);
            write_filled(NULL, blocks[i], i, 1); /* rdma_free must wait for this */
        }
        ck_assert_int_le(count().live[STANDIN_MEMORY], live + 4);
        for (size_t i = 0; i < COUNT_OF(blocks); i += 10)
            OK(rdma_free(ctx, blocks[i]));
    }
}
END_TEST

START_TEST(the_room_behind_a_device_block_names_no_other)
{
    for (size_t least = 0; least <= 8000; least += 8000) {
        const size_t size = me == 0 ? least : 9600;
        char *blocks[2];
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            OK(rdma_alloc(ctx, size, RDMA_DEVICE, (void **)&blocks[i], NULL));
        for (size_t offset = size; nprocs > 1 && offset <= 9600; offset += 8)
            EXPECT(rdma_find(ctx, blocks[0] + offset, NULL, NULL) == RDMA_ERR_UNREGISTERED,
                   "offset %zu of a block of %zu bytes names another", offset, size);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            OK(rdma_free(ctx, blocks[i]));
    }
}
END_TEST

START_TEST(misuse_of_device_memory_is_refused)
{
    rdma_slot_t slot, local;
    char *own, *device = app_alloc(APP_DEVICE, 4 * KIB);
    OK(rdma_register_global(ctx, host, sizeof host, NULL));
    REFUSED(rdma_put_copy(ctx, device, right, host, 8), RDMA_ERR_ARGUMENT, "device memory");
    REFUSED(rdma_send(ctx, device, right, 8), RDMA_ERR_ARGUMENT, "device memory");
    REFUSED(rdma_get(ctx, right, host, device + 1, LARGE), RDMA_ERR_RANGE, "device allocation");
    REFUSED(rdma_register_local(ctx, device, LARGE, NULL), RDMA_ERR_RANGE, "device allocation");
    REFUSED(rdma_register_global_as(ctx, host, 8, me == 0 ? RDMA_DEVICE : RDMA_HOST, NULL),
            RDMA_ERR_ARGUMENT, "no device back end knows");
    REFUSED(rdma_register_local_as(ctx, host, 8, (rdma_memory_t)7, NULL), RDMA_ERR_ARGUMENT,
            "kind is 7");

    OK(rdma_device_alloc(100, (void **)&own));
    OK(rdma_register_global_as(ctx, own, 100, RDMA_DEVICE, &slot));
    ck_assert_int_eq(rdma_device_free(own), RDMA_ERR_BUSY);
    OK(rdma_put(ctx, own, right, host, 8));
    REFUSED(rdma_deregister(ctx, slot), RDMA_ERR_BUSY, "uses the bytes");
    OK(rdma_fence(ctx));
    OK(rdma_deregister(ctx, slot));
    OK(rdma_device_free(own));

    if (app_backend() == RDMA_BACKEND_OPENCL) { /* the library keeps an adopted buffer alive */
        app_free(APP_DEVICE, device);
        return;
    }
    OK(rdma_register_local(ctx, device, 4 * KIB, &local));
    app_free(APP_DEVICE, device);
    char *reborn = app_alloc(APP_DEVICE, 4 * KIB);
    REFUSED(rdma_put(ctx, device, right, host, 8), RDMA_ERR_UNREGISTERED,
            "freed while it was registered");
    OK(rdma_deregister(ctx, local));
    app_free(APP_DEVICE, reborn);
}
END_TEST

/* The next allocation is likely to have the same address. */
START_TEST(a_local_side_that_was_freed_refuses_the_fence)
{
    if (app_backend() == RDMA_BACKEND_OPENCL)
        return;
    OK(rdma_register_global(ctx, host, sizeof host, NULL));
    for (int turn = 0; turn < 8; turn++) {
        const size_t size = turn & 1 ? LARGE : 8;
        char *device = app_alloc(APP_DEVICE, LARGE), *other = app_alloc(APP_DEVICE, LARGE);
        rdma_slot_t slot = 0;
        if (turn & 2)
            OK(rdma_register_local(ctx, device, LARGE, &slot));
        OK(turn & 4 ? rdma_get(ctx, right, host, device, size)
                    : rdma_put(ctx, device, right, host, size));
        OK(rdma_put(ctx, other, right, host, 8));
        app_free(APP_DEVICE, device);
        device = app_alloc(APP_DEVICE, LARGE);
        REFUSED(rdma_fence(ctx), RDMA_ERR_ARGUMENT, "was freed");
        REFUSED(rdma_fence_peers(ctx, (int[]){left, right}, 2), RDMA_ERR_ARGUMENT, "was freed");
        OK(rdma_discard(ctx));
        if (turn & 2)
            OK(rdma_deregister(ctx, slot));

        REFUSED(rdma_put_copy(ctx, device, right, host, 8), RDMA_ERR_ARGUMENT, "device memory");
        app_free(APP_DEVICE, device);
        device = app_alloc(APP_DEVICE, LARGE);
        OK(rdma_put(ctx, device, right, host, size));
        OK(rdma_fence(ctx));
        app_free(APP_DEVICE, device);
        app_free(APP_DEVICE, other);
    }
}
END_TEST

START_TEST(a_range_that_ends_in_another_allocation_is_refused)
{
    enum { SIZE = 1000 }; /* which leaves a gap, as allocations are aligned */
    OK(rdma_register_global(ctx, host, sizeof host, NULL));
    for (enum app_memory kind = APP_DEVICE; kind <= APP_MANAGED && app_has(kind); kind++) {
        char *a = app_alloc(kind, SIZE), *b = app_alloc(kind, SIZE);
        char *low = (uintptr_t)a < (uintptr_t)b ? a : b, *high = low == a ? b : a;
        const size_t size = (uintptr_t)high - (uintptr_t)low + 1;
        REFUSED(rdma_register_local(ctx, low, size, NULL), RDMA_ERR_RANGE, "device allocation");
        REFUSED(rdma_get(ctx, right, host, low, size), RDMA_ERR_RANGE, "device allocation");
        app_free(kind, a);
        app_free(kind, b);
    }
}
END_TEST

START_TEST(a_device_short_of_memory_refuses_and_goes_on)
{
    void *block;
    REFUSED(rdma_alloc(ctx, me == 0 ? (size_t)1 << 46 : 8, RDMA_DEVICE, &block, NULL),
            RDMA_ERR_NO_MEMORY, "");
    OK(rdma_alloc(ctx, 8, me == 0 ? RDMA_DEVICE : RDMA_HOST, &block, NULL));
    OK(rdma_free(ctx, block));
}
END_TEST

GROUP("device-transfers", SETUP_CONTEXT, &a_runtime_that_is_loaded_late_is_noticed,
      &many_small_transfers_take_two_launches, &a_large_strided_transfer_takes_bounded_host_memory,
      &a_peer_fence_completes_a_large_strided_transfer_to_the_caller,
      &a_large_put_is_one_copy_on_a_node_and_pinned_chunks_elsewhere,
      &a_fence_comes_after_slow_readers_and_only_its_own_stream,
      &device_blocks_are_zeroed_and_share_pages, &the_room_behind_a_device_block_names_no_other,
      &misuse_of_device_memory_is_refused, &a_local_side_that_was_freed_refuses_the_fence,
      &a_range_that_ends_in_another_allocation_is_refused,
      &a_device_short_of_memory_refuses_and_goes_on);

/* The tests below need the stand-in. They make this MPI pass for a GPU-aware one. */

START_TEST(mpi_gets_device_pointers_only_on_request_and_if_it_can)
{
    char *from = app_alloc(APP_DEVICE, 2 * LARGE), *to = from + LARGE;
    setenv("RDMA_TRANSPORT", "msg", 1);
    spied.reach = standin()->bytes_of;
    for (int turn = 0; turn < 4; turn++) {
        const bool requested = turn != 0;
        claimed_support = turn == 3 ? me == 0 : turn != 1;
        setenv("RDMA_DEVICE_MPI", requested ? "on" : "off", 1);
        open_context();
        OK(rdma_register_global(ctx, to, LARGE, NULL));
        write_filled(NULL, from, LARGE, 10 * (uint64_t)turn + (uint64_t)me);
        const long copies = count().calls[STANDIN_COPY];
        OK(rdma_put(ctx, from, right, to, LARGE));
        OK(rdma_fence(ctx));
        ck_assert_int_eq(count().calls[STANDIN_COPY] == copies, requested && claimed_support);
        ck_assert(holds(to, LARGE, 10 * (uint64_t)turn + (uint64_t)left));
        OK(rdma_finalize(ctx));
        ctx = NULL;
    }
    spied.reach = NULL;
    claimed_support = -1;
    unsetenv("RDMA_TRANSPORT");
    unsetenv("RDMA_DEVICE_MPI");
    app_free(APP_DEVICE, from);
}
END_TEST

START_TEST(managed_memory_that_is_declared_the_hosts_is_copied_by_the_host)
{
    char *managed = app_alloc(APP_MANAGED, LARGE);
    open_context();
    fill(managed, LARGE, (uint64_t)me, 0);
    OK(rdma_register_global_as(ctx, managed, LARGE, RDMA_HOST, NULL));
    const struct standin_counters before = count();
    OK(rdma_put(ctx, managed, right, managed, LARGE));
    OK(rdma_fence(ctx));
    const struct standin_counters after = count();
    ck_assert_int_eq(after.calls[STANDIN_COPY], before.calls[STANDIN_COPY]);
    ck_assert_int_eq(after.calls[STANDIN_LAUNCH], before.calls[STANDIN_LAUNCH]);
    ck_assert_int_eq(after.calls[STANDIN_QUERY], before.calls[STANDIN_QUERY]);
    ck_assert(is_filled(managed, LARGE, (uint64_t)left, 0));
    OK(rdma_finalize(ctx));
    ctx = NULL;
    app_free(APP_MANAGED, managed);
}
END_TEST

START_TEST(a_failure_while_no_data_moves_is_only_a_refusal)
{
    char *device = app_alloc(APP_DEVICE, 100);
    open_context();
    standin()->fail_nth(STANDIN_CREATE, me == 0 ? 3 : 0);
    const rdma_status_t status = rdma_register_global(ctx, device, 100, NULL);
    ck_assert(status == RDMA_ERR_DEVICE || status == RDMA_ERR_NO_MEMORY);
    OK(rdma_register_global(ctx, device, 100, NULL));
    OK(rdma_finalize(ctx));
    ctx = NULL;
    app_free(APP_DEVICE, device);
}
END_TEST

GROUP("device-protocols", SETUP_MPI, &mpi_gets_device_pointers_only_on_request_and_if_it_can,
      &managed_memory_that_is_declared_the_hosts_is_copied_by_the_host,
      &a_failure_while_no_data_moves_is_only_a_refusal);

/* Each leaves a failed context behind, on every process alike. */
static void expect_final(const char *words)
{
    REFUSED(rdma_fence(ctx), RDMA_ERR_DEVICE, words);
    REFUSED(rdma_fence(ctx), RDMA_ERR_DEVICE, "unusable");
    ctx = NULL;
}

START_TEST(a_target_that_was_freed_is_an_error_and_no_stale_mapping)
{
    char *from = app_alloc(APP_DEVICE, LARGE);
    for (size_t size = 8; size <= LARGE; size += LARGE - 8) {
        char *to = app_alloc(APP_DEVICE, LARGE);
        open_context();
        OK(rdma_register_global(ctx, to, LARGE, NULL));
        OK(rdma_put(ctx, from, right, to, size));
        OK(rdma_fence(ctx));
        app_free(APP_DEVICE, to);
        char *reborn = app_alloc(APP_DEVICE, LARGE);
        fill(host, LARGE, 5, 0);
        app_copy(reborn, host, LARGE);
        OK(rdma_put(ctx, from, right, to, size));
        expect_final("freed while it was registered");
        ck_assert(holds(reborn, LARGE, 5));
    }
}
END_TEST

START_TEST(a_fault_comes_back_with_the_vendors_text)
{
    char *device = app_alloc(APP_DEVICE, 100);
    open_context();
    OK(rdma_register_global(ctx, device, 100, NULL));
    OK(rdma_put(ctx, device, right, device, 8));
    standin()->fault();
    expect_final("illegal");
    MPI_Barrier(MPI_COMM_WORLD);
    fputs("the errors were final\n", stderr);
    _exit(EXIT_FAILURE); /* as a job must end after those */
}
END_TEST

GROUP("device-failures", SETUP_MPI, &a_target_that_was_freed_is_an_error_and_no_stale_mapping,
      &a_fault_comes_back_with_the_vendors_text);
