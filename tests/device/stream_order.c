/* Fences and exchanges come after the caller's device work, wherever that runs and whatever memory
 * it writes. A stand-in must have the late schedule. */
#include "plan/device.h"

#include "common.h"
#include "support/halo_ring.h"
#include "support/vendor.h"

/* Where the caller works, and on what. */
struct work {
    void *native;          /* its stream */
    rdma_stream_t *stream; /* the same, if the library is told of it */
    char *array;           /* of three blocks */
    bool on_host;          /* the host can write there */
    int device;            /* on which a plan must run, or -1 */
};

/* Two writes can be queued at a time. */
static struct late_write {
    char *target;
    char bytes[RING_BLOCK];
} writes[2];
static size_t queued, written;

static void write_now(const struct callback *self)
{
    (void)self;
    const struct late_write *write = &writes[written++ % COUNT_OF(writes)];
    memcpy(write->target, write->bytes, RING_BLOCK);
}

/* Long enough for a whole step on a real device. */
static void dawdle(const struct callback *self)
{
    (void)self;
    pause_ms(standin() ? 0 : 3);
}

/* A host function plays the kernel that writes host memory. */
static void write_late(const struct work *work, char *block, uint64_t key)
{
    static const struct callback callback = {write_now}, delay = {dawdle};
    struct late_write *write = &writes[queued++ % COUNT_OF(writes)];
    write->target = block;
    fill(write->bytes, RING_BLOCK, key, 0);
    ck_assert_int_eq(app_vendor()->call_back(work->native, &delay), 0);
    if (work->on_host) {
        ck_assert_int_eq(app_vendor()->call_back(work->native, &callback), 0);
        return;
    }
    written++;
    ck_assert_int_eq(app_vendor()->copy(work->native, block, write->bytes, RING_BLOCK), 0);
}

static bool ends_with_key(const struct work *work, const char *block, uint64_t key)
{
    ck_assert_int_eq(app_vendor()->synchronize(work->native), 0);
    ck_assert_int_eq(app_vendor()->synchronize(NULL), 0);
    char seen[RING_BLOCK];
    if (work->on_host)
        return is_filled(block, RING_BLOCK, key, 0);
    ck_assert_int_eq(app_vendor()->copy(work->native, seen, block, RING_BLOCK), 0);
    ck_assert_int_eq(app_vendor()->synchronize(work->native), 0);
    return is_filled(seen, RING_BLOCK, key, 0);
}

static void expect_ordered_exchanges(const struct work *work, enum ring_kind kind)
{
    struct ring ring = ring_open(kind, APP_PINNED, false);
    char *const spare = ring.array;
    ring.array = work->array;
    OK(rdma_halo_set_stream(ring.halo, work->stream));
    for (uint64_t key = 100 * (uint64_t)kind; key < 100 * (uint64_t)kind + 30; key += 10) {
        write_late(work, ring_block(&ring, true), key + (uint64_t)me);
        OK(ring_begin(&ring));
        if (kind != RING_LINE)
            write_late(work, ring_block(&ring, false), 999);
        OK(ring_end(&ring));
        EXPECT(ends_with_key(work, ring_block(&ring, false), key + (uint64_t)left),
               "a plan of kind %d did not wait", kind);
    }
    ck_assert(work->device < 0 || ring.halo->channel.device_buffers->device == work->device);
    ring.array = spare;
    ring_close(&ring, APP_PINNED);
}

static void fence_by(int manner)
{
    if (manner == 1)
        OK(rdma_fence_begin(ctx));
    OK(manner == 0   ? rdma_fence(ctx)
       : manner == 1 ? rdma_fence_end(ctx)
                     : rdma_fence_peers(ctx, (int[]){left, right}, 2));
}

/* The work writes the source of a get, and then the target of a put. */
static void expect_ordered_fences(const struct work *work)
{
    char block[RING_BLOCK];
    OK(rdma_set_stream(ctx, work->stream));
    OK(rdma_register_global(ctx, work->array, RING_BLOCK, NULL));
    for (int manner = 0; manner < 3; manner++) {
        const uint64_t key = 1000 + 10 * (uint64_t)manner;
        write_late(work, work->array, key + (uint64_t)me);
        OK(rdma_get(ctx, left, work->array, block, RING_BLOCK));
        fence_by(manner);
        EXPECT(is_filled(block, RING_BLOCK, key + (uint64_t)left, 0), "a get did not wait");

        write_late(work, work->array, 999);
        OK(rdma_put(ctx, block, left, work->array, RING_BLOCK));
        fence_by(manner);
        EXPECT(ends_with_key(work, work->array, key + (uint64_t)me), "a put did not wait");
    }
}

/* Each part starts with a layer that knows nothing of the work, unless it was given its stream. */
static void expect_order(const struct work *work)
{
    for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
        open_context();
        if (kind == RING_FACES) /* which has no arrays */
            expect_ordered_fences(work);
        else
            expect_ordered_exchanges(work, kind);
        close_context();
        if (rdma_device_index() < 0)
            stop_layer();
    }
}

static void *new_native(void)
{
    void *native = NULL;
    ck_assert_int_eq(app_vendor()->create_stream(&native), 0);
    return native;
}

static void finish(const struct work *work)
{
    OK(rdma_stream_destroy(work->stream));
    ck_assert(!work->native || app_vendor()->destroy_stream(work->native) == 0);
    stop_layer();
}

START_TEST(kernels_may_write_pinned_and_pageable_memory)
{
    static char pageable[3 * RING_BLOCK];
    char *pinned = app_alloc(APP_PINNED, sizeof pageable);
    for (int turn = 0; turn < 6; turn++) {
        const struct vendor *vendor = app_vendor();
        struct work work = {new_native(), NULL, turn % 2 ? pageable : pinned, true, -1};
        if (turn / 2 == 1)
            OK(rdma_device_select(RDMA_DEVICE_CURRENT));
        if (turn / 2 == 2)
            OK(vendor->adopt(work.native, &work.stream));
        expect_order(&work);
        finish(&work);
    }
    app_free(APP_PINNED, pinned);
}
END_TEST

/* The device that computes is the current one, the selected one, or the stream's. */
START_TEST(managed_memory_may_be_used_on_another_device_than_its_first)
{
    int devices = 0;
    OK(rdma_device_count(&devices));
    SKIP_UNLESS(devices > 1, "needs two devices");
    for (int turn = 0; turn < 3; turn++) {
        app_select(0);
        char *array = app_alloc(APP_MANAGED, 3 * RING_BLOCK);
        app_select(1);
        struct work work = {new_native(), NULL, array, true, 1};
        if (turn == 1)
            OK(rdma_device_select(1));
        if (turn == 2) {
            OK(app_vendor()->adopt(work.native, &work.stream));
            OK(rdma_device_select(0));
        }
        if (turn > 0)
            app_select(0);
        expect_order(&work);
        finish(&work);
        app_free(APP_MANAGED, array);
    }
}
END_TEST

START_TEST(an_exchange_is_refused_during_a_capture_and_can_be_made_again)
{
    open_context();
    for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
        struct ring ring = ring_open(kind, APP_DEVICE, true);
        void *native = NULL;
        OK(app_vendor()->native(ring.stream, &native));
        for (int step = 0; step < 4; step++) {
            ring_write(&ring);
            app_capture(native, true);
            REFUSED(kind == RING_LINE ? ring_end(&ring) : ring_begin(&ring), RDMA_ERR_ARGUMENT,
                    "being captured");
            app_capture(native, false);
            OK(ring_begin(&ring));
            app_capture(native, true);
            REFUSED(ring_end(&ring), RDMA_ERR_ARGUMENT, "being captured");
            app_capture(native, false);
            OK(ring_end(&ring));
            ring_check(ring_read(&ring), ring.step);
        }
        ring_close(&ring, APP_DEVICE);
    }
    close_context();
}
END_TEST

/* The library polls in another mode, and must put the thread's own back. */
static void expect_global_mode(void)
{
    int (*exchange)(int *) =
        vendor_symbol("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode");
    int mode = 0;
    ck_assert(exchange(&mode) == 0 && mode == 0);
}

START_TEST(so_is_a_fence)
{
    rdma_stream_t *stream = app_stream_open();
    char *array = app_alloc(APP_DEVICE, 2 * SMALL);
    void *native = NULL;
    OK(app_vendor()->native(stream, &native));
    open_context();
    OK(rdma_set_stream(ctx, stream));
    OK(rdma_register_global(ctx, array, 2 * SMALL, NULL));
    for (int manner = 0; manner < 3; manner += 2) {
        put_key_slowly(stream, array, 10 * (uint64_t)manner + (uint64_t)me);
        OK(rdma_put(ctx, array, right, array + SMALL, SMALL));
        app_capture(native, true);
        REFUSED(manner ? rdma_fence_peers(ctx, (int[]){left, right}, 2) : rdma_fence(ctx),
                RDMA_ERR_ARGUMENT, "being captured");
        app_capture(native, false);
        fence_by(manner);
        expect_global_mode();
        ck_assert(has_key(array + SMALL, SMALL, 10 * (uint64_t)manner + (uint64_t)left));
    }
    close_context();
    app_stream_close(stream);
    app_free(APP_DEVICE, array);
    stop_layer();
}
END_TEST

START_TEST(a_fence_that_one_process_cannot_post_is_refused_on_all)
{
    static int64_t count;
    rdma_stream_t *stream = app_stream_open();
    void *native = NULL;
    OK(app_vendor()->native(stream, &native));
    open_context();
    OK(rdma_set_stream(ctx, stream));
    OK(rdma_register_global(ctx, &count, sizeof count, NULL));
    for (int split = 0; split < 2; split++) {
        count = 0;
        for (int step = 0; step < 2; step++) {
            OK(rdma_accumulate(ctx, &(int64_t){1}, right, &count, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
            if (step == 0)
                OK(rdma_fence(ctx));
        }
        if (me == 0)
            app_capture(native, true);
        if (split)
            OK(rdma_fence_begin(ctx));
        REFUSED(split ? rdma_fence_end(ctx) : rdma_fence(ctx), RDMA_ERR_ARGUMENT, "being captured");
        if (me == 0)
            app_capture(native, false);
        ck_assert_int_eq(count, 1);
        OK(rdma_fence(ctx));
        ck_assert_int_eq(count, 2);
    }
    close_context();
    app_stream_close(stream);
    stop_layer();
}
END_TEST

GROUP("stream-order", SETUP_MPI, &kernels_may_write_pinned_and_pageable_memory,
      &managed_memory_may_be_used_on_another_device_than_its_first,
      &an_exchange_is_refused_during_a_capture_and_can_be_made_again, &so_is_a_fence,
      &a_fence_that_one_process_cannot_post_is_refused_on_all);

/* As GCC's libgomp does. The context is current, or is not, or its NULL stream is adopted. */
START_TEST(the_caller_may_make_a_context_of_its_own)
{
    static char pageable[3 * RING_BLOCK];
    int (*create)(void **, unsigned, int) = vendor_symbol("cuCtxCreate_v2", NULL);
    int (*destroy)(void *) = vendor_symbol("cuCtxDestroy_v2", NULL);
    int (*set_current)(void *) = vendor_symbol("cuCtxSetCurrent", NULL);
    for (int turn = 0; turn < 4; turn++) {
        void *context = NULL;
        app_select(0);
        ck_assert_int_eq(create(&context, 0, 0), 0);
        char *array = app_alloc(APP_DEVICE, sizeof pageable);
        struct work work = {turn == 3 ? NULL : new_native(), NULL, turn == 0 ? pageable : array,
                            turn == 0, -1};
        if (turn == 2)
            app_select(0);
        if (turn == 3)
            OK(app_vendor()->adopt(NULL, &work.stream));
        expect_order(&work);
        finish(&work);
        ck_assert_int_eq(set_current(context), 0);
        app_free(APP_DEVICE, array);
        ck_assert_int_eq(destroy(context), 0);
        OK(rdma_device_synchronize()); /* which must not enter it any more */
        stop_layer();
    }
}
END_TEST

GROUP("own-context", SETUP_MPI, &the_caller_may_make_a_context_of_its_own);
