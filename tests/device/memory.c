/* Allocations, copies, fills and twins. */
#include "common.h"

enum place { PAGEABLE, PINNED, DEVICE, MANAGED, PLACES };

static char *take(enum place place, size_t size)
{
    void *address = NULL;
    if (place == MANAGED && app_has(APP_MANAGED)) {
        OK(rdma_device_alloc_managed(size, &address));
        return address;
    }
    if (place == PAGEABLE)
        return must_allocate(size);
    return place == PINNED ? pinned_bytes(size) : device_bytes(size);
}

static void give(enum place place, char *address)
{
    if (place == PAGEABLE)
        free(address);
    else
        OK(rdma_device_free(address));
}

START_TEST(copies_go_between_any_two_kinds)
{
    start_layer();
    rdma_stream_t *stream = new_stream();
    for (int pair = 0; pair < 2 * PLACES * PLACES; pair++) {
        const enum place from = pair % PLACES, to = pair / PLACES % PLACES;
        char *src = take(from, SMALL), *dst = take(to, SMALL);
        put_key(src + 3, 1001, pair);
        put_key(dst, 5, 100);
        put_key(dst + 1006, 5, 101);
        if (pair < PLACES * PLACES) {
            OK(rdma_device_copy(dst + 5, src + 3, 1001));
        } else {
            OK(rdma_device_copy_async(dst + 5, src + 3, 1001, stream));
            OK(rdma_stream_synchronize(stream));
        }
        EXPECT(has_key(dst + 5, 1001, pair), "pair %d", pair);
        EXPECT(has_key(dst, 5, 100) && has_key(dst + 1006, 5, 101), "pair %d wrote more", pair);
        give(from, src);
        give(to, dst);
    }
    OK(rdma_stream_destroy(stream));
}
END_TEST

START_TEST(a_long_copy_within_the_host_is_whole)
{
    const size_t size = 4 * MIB + 77;
    start_layer();
    char *src = must_allocate(size), *dst = must_allocate(size);
    fill(src, size, 1, 0);
    OK(rdma_device_copy(dst, src, size));
    ck_assert(is_filled(dst, size, 1, 0));
    free(src);
    free(dst);
}
END_TEST

START_TEST(blocking_calls_wait_for_every_stream)
{
    char seen[SMALL];
    start_layer();
    char *bytes = device_bytes(SMALL);
    put_key_slowly(NULL, bytes, 1);
    OK(rdma_device_copy(seen, bytes, SMALL));
    ck_assert(is_filled(seen, SMALL, 1, 0));

    put_key_slowly(NULL, bytes, 2);
    OK(rdma_device_synchronize());
    ck_assert(has_key(bytes, SMALL, 2));

    struct app_reading *reading = app_read_slowly(NULL, bytes, SMALL);
    OK(rdma_device_fill(bytes, 0, SMALL));
    app_finish_reading(reading, seen);
    ck_assert(is_filled(seen, SMALL, 2, 0));

    put_key(bytes, SMALL, 3);
    reading = app_read_slowly(NULL, bytes, SMALL);
    OK(rdma_device_free(bytes));
    app_finish_reading(reading, seen);
    ck_assert(is_filled(seen, SMALL, 3, 0));
}
END_TEST

START_TEST(fills_set_their_bytes_alone)
{
    unsigned char seen[SMALL], expected[SMALL];
    start_layer();
    rdma_stream_t *stream = new_stream();
    for (enum place place = DEVICE; place < PLACES; place++) {
        char *bytes = take(place, SMALL);
        OK(rdma_device_fill(bytes, 0x1ab, SMALL));
        OK(rdma_device_fill_async(bytes + 3, 7, 1001, stream));
        OK(rdma_device_copy(seen, bytes, SMALL));
        memset(expected, 0xab, SMALL);
        memset(expected + 3, 7, 1001);
        ck_assert_mem_eq(seen, expected, SMALL);
        give(place, bytes);
    }
    OK(rdma_stream_destroy(stream));
}
END_TEST

START_TEST(bad_copies_are_refused)
{
    char host[2 * SMALL] = "";
    start_layer();
    char *bytes = device_bytes(SMALL), *pinned = pinned_bytes(100);
    rdma_stream_t *stream = new_stream();
    put_key(bytes, SMALL, 1);
    REFUSED(rdma_device_copy(bytes + 1, host, SMALL), RDMA_ERR_RANGE, "offset 1 pass the end");
    REFUSED(rdma_device_copy(host, bytes, SMALL + 1), RDMA_ERR_RANGE, "source's allocation");
    REFUSED(rdma_device_copy_async(bytes, pinned, 101, stream), RDMA_ERR_RANGE, "(100 bytes)");
    REFUSED(rdma_device_copy(bytes, host, SIZE_MAX), RDMA_ERR_ARGUMENT, "wraps");
    REFUSED(rdma_device_copy(bytes + 9, bytes, 10), RDMA_ERR_ARGUMENT, "overlap");
    REFUSED(rdma_device_copy_async(bytes, bytes + 9, 10, stream), RDMA_ERR_ARGUMENT, "overlap");
    REFUSED(rdma_device_copy(NULL, bytes, 1), RDMA_ERR_ARGUMENT, "destination is NULL");
    REFUSED(rdma_device_copy(bytes, NULL, 1), RDMA_ERR_ARGUMENT, "source is NULL");
    REFUSED(rdma_device_copy_async(bytes, host, 1, NULL), RDMA_ERR_ARGUMENT, "stream is NULL");
    REFUSED(rdma_device_fill(bytes + 1, 0, SMALL), RDMA_ERR_RANGE, "pass the end");
    REFUSED(rdma_device_fill(host, 0, 1), RDMA_ERR_ARGUMENT, "use memset");
    REFUSED(rdma_device_fill_async(pinned, 0, 1, stream), RDMA_ERR_ARGUMENT, "use memset");
    REFUSED(rdma_device_fill_async(bytes, 0, 1, NULL), RDMA_ERR_ARGUMENT, "stream is NULL");
    OK(rdma_device_copy(NULL, NULL, 0));
    OK(rdma_device_copy_async(NULL, NULL, 0, stream));
    OK(rdma_device_fill(NULL, 0, 0));
    OK(rdma_device_fill_async(NULL, 0, 0, stream));
    OK(rdma_stream_destroy(stream));
    ck_assert(has_key(bytes, SMALL, 1));
    OK(rdma_device_copy(bytes + 10, bytes, 10));
    ck_assert(has_key(bytes + 10, 10, 1));
    OK(rdma_device_free(bytes));
    OK(rdma_device_free(pinned));
}
END_TEST

START_TEST(bad_allocations_are_refused)
{
    void *address = &address;
    start_layer();
    OK(rdma_device_alloc(0, &address));
    ck_assert_ptr_null(address);
    REFUSED(rdma_device_alloc(8, NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_device_alloc((size_t)1 << 50, &address), RDMA_ERR_NO_MEMORY, "no room for");
    REFUSED(rdma_device_alloc_pinned(SIZE_MAX, &address), RDMA_ERR_NO_MEMORY, "negative");
    if (!app_has(APP_MANAGED))
        REFUSED(rdma_device_alloc_managed(8, &address), RDMA_ERR_UNSUPPORTED, "no managed");
    char *bytes = device_bytes(SMALL);
    REFUSED(rdma_device_free(bytes + 8), RDMA_ERR_ARGUMENT, "8 bytes into");
    OK(rdma_device_free(bytes));
    REFUSED(rdma_device_free(bytes), RDMA_ERR_ARGUMENT, "freed already");
}
END_TEST

START_TEST(an_address_is_known_by_its_allocation)
{
    struct device_allocation first, second;
    const int device = start_layer();
    char *bytes = device_bytes(SMALL), *pinned = pinned_bytes(SMALL);
    ck_assert(rdmai_device_classify(bytes + SMALL - 1, &first));
    ck_assert(first.base == bytes && first.size == SMALL && first.device == device);
    ck_assert(!first.managed && rdmai_device_is_live(bytes, 1, first.id));
    ck_assert(!rdmai_device_classify(pinned, &second) && !rdmai_device_classify(&first, &second));
    OK(rdma_device_free(bytes));
    ck_assert(!rdmai_device_is_live(first.base, 1, first.id));
    bytes = device_bytes(SMALL); /* often at the same address */
    ck_assert(rdmai_device_classify(bytes, &second) && second.id != first.id);
    OK(rdma_device_free(bytes));
    OK(rdma_device_free(pinned));
}
END_TEST

START_TEST(only_managed_memory_is_prefetched)
{
    start_layer();
    const long before = standin() ? standin()->count().prefetches : 0;
    rdma_stream_t *stream = new_stream();
    for (enum place place = 0; place < PLACES; place++) {
        char *bytes = take(place, SMALL);
        put_key(bytes, SMALL, 1);
        OK(rdma_device_prefetch(bytes, SMALL, RDMA_DEVICE, stream));
        OK(rdma_device_prefetch(bytes + 1, SMALL - 1, RDMA_HOST, stream));
        REFUSED(rdma_device_prefetch(bytes, 1, (rdma_memory_t)9, stream), RDMA_ERR_ARGUMENT, "9");
        REFUSED(rdma_device_prefetch(bytes, 1, RDMA_HOST, NULL), RDMA_ERR_ARGUMENT, "NULL");
        if (place != PAGEABLE)
            REFUSED(rdma_device_prefetch(bytes, SMALL + 1, RDMA_HOST, stream), RDMA_ERR_RANGE, "");
        OK(rdma_stream_synchronize(stream));
        if (place == MANAGED && app_has(APP_MANAGED))
            ck_assert(is_filled(bytes, SMALL, 1, 0));
        give(place, bytes);
    }
    OK(rdma_stream_destroy(stream));
    if (standin())
        ck_assert_int_eq(standin()->count().prefetches - before, 2);
}
END_TEST

START_TEST(a_mapped_array_has_a_twin_for_each_byte)
{
    char room[102] = "";
    char *host = room + 1;
    void *twin = NULL, *found = NULL;
    start_layer();
    OK(rdma_device_map(host, 100, &twin));
    put_key(twin, 100, 1);
    OK(rdma_device_lookup(host + 99, &found));
    ck_assert_ptr_eq(found, (char *)twin + 99);
    ck_assert(rdma_device_is_associated(host) && rdma_device_is_associated(host + 99));
    ck_assert(!rdma_device_is_associated(host - 1) && !rdma_device_is_associated(host + 100));
    ck_assert(!rdma_device_is_associated(NULL) && host[0] == 0);
    REFUSED(rdma_device_lookup(host + 100, &found), RDMA_ERR_UNREGISTERED, "no twin");
    REFUSED(rdma_device_lookup(host, NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_device_map(room, 2, NULL), RDMA_ERR_BUSY, "100 bytes");
    REFUSED(rdma_device_map(room, 0, NULL), RDMA_ERR_ARGUMENT, "size is 0");
    REFUSED(rdma_device_unmap(host + 1), RDMA_ERR_UNREGISTERED, "no association starts");
    OK(rdma_device_unmap(host));
    ck_assert(!rdma_device_is_associated(host));
    REFUSED(rdma_device_free(twin), RDMA_ERR_ARGUMENT, "freed already");
}
END_TEST

START_TEST(associations_end_by_call_or_with_their_memory)
{
    enum { COUNT = 512 };
    char host[2 * COUNT] = "";
    size_t order[COUNT];
    uint64_t state = 1;
    void *found = NULL;
    start_layer();
    char *halves[] = {device_bytes(SMALL), device_bytes(SMALL)};
    REFUSED(rdma_device_associate(NULL, 1, halves[0]), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_device_associate(host, 1, NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_device_associate(host, 2, halves[0] + SMALL - 1), RDMA_ERR_RANGE, "the twin's");
    shuffle(&state, order, COUNT);
    for (size_t *i = order; i < order + COUNT; i++)
        OK(rdma_device_associate(host + 2 * *i, 2, halves[*i % 2] + 4 * *i));
    REFUSED(rdma_device_associate(host + 1, 1, halves[0]), RDMA_ERR_BUSY, "a twin already");
    REFUSED(rdma_device_unmap(host), RDMA_ERR_ARGUMENT, "use rdma_device_deassociate");
    REFUSED(rdma_device_deassociate(host + 1), RDMA_ERR_UNREGISTERED, "no association");
    for (size_t i = 0; i < COUNT; i += 3)
        OK(rdma_device_deassociate(host + 2 * i));
    OK(rdma_device_free(halves[0]));
    for (size_t i = 0; i < COUNT; i++) {
        const bool stays = i % 3 != 0 && i % 2 == 1;
        EXPECT(rdma_device_is_associated(host + 2 * i + 1) == stays, "association %zu", i);
        if (stays) {
            OK(rdma_device_lookup(host + 2 * i + 1, &found));
            EXPECT(found == halves[1] + 4 * i + 1, "twin %zu", i);
        }
    }
    OK(rdma_device_free(halves[1]));
}
END_TEST

/* The host's memory runs out at each allocation in turn. */
START_TEST(a_call_without_host_memory_changes_nothing)
{
    char host[8] = "";
    for (long nth = 1;; nth++) {
        rdma_stream_t *stream = NULL;
        rdma_event_t *event = NULL;
        void *pinned = NULL;
        stop_layer();
        const long live = spied.live_bytes;
        start_layer();
        spied.fail_at = spied.allocations + nth;
        const rdma_status_t status = rdma_device_map(host, sizeof host, NULL)
                                         ?: rdma_device_alloc_pinned(8, &pinned)
                                         ?: rdma_event_create(&event)
                                         ?: rdma_stream_create(0, RDMA_PRIORITY_LOW, &stream);
        const bool struck = spied.allocations >= spied.fail_at;
        spied.fail_at = 0;
        REFUSED(status, struck ? RDMA_ERR_NO_MEMORY : RDMA_SUCCESS, "memory");
        stop_layer();
        ck_assert_int_eq(spied.live_bytes, live);
        if (!struck)
            break;
    }
}
END_TEST

GROUP("device-memory", SETUP_MPI, &copies_go_between_any_two_kinds,
      &a_long_copy_within_the_host_is_whole, &blocking_calls_wait_for_every_stream,
      &fills_set_their_bytes_alone, &bad_copies_are_refused, &bad_allocations_are_refused,
      &an_address_is_known_by_its_allocation, &only_managed_memory_is_prefetched,
      &a_mapped_array_has_a_twin_for_each_byte, &associations_end_by_call_or_with_their_memory,
      &a_call_without_host_memory_changes_nothing);

START_TEST(sizes_and_offsets_pass_32_bits)
{
    const size_t size = 4 * GIB + SMALL;
    char seen = 0;
    start_layer();
    char *src = device_bytes(size), *dst = device_bytes(size);
    OK(rdma_device_fill(src, 5, size));
    put_key(src + size - 100, 100, 1);
    OK(rdma_device_copy(dst, src, size));
    OK(rdma_device_copy(&seen, dst + size - 101, 1));
    ck_assert(seen == 5 && has_key(dst + size - 100, 100, 1));
    OK(rdma_device_free(src));
    OK(rdma_device_free(dst));
}
END_TEST

GROUP("huge-device-memory", SETUP_MPI, &sizes_and_offsets_pass_32_bits);
