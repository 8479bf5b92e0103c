/* Names of regions, and statistics through the API. Needs 3 processes or more on one node. */
#include "diag/neighbours.h"
#include "support/faults.h"
#include "support/operations.h"
#include "support/stderr.h"

#include <rdma_halo.h>

static char from[3 * LARGE], to[sizeof from];

START_TEST(messages_use_a_name)
{
    rdma_slot_t slot = 0;
    char name[RDMA_NAME_MAX + 2] = "";
    OK(rdma_register_global(ctx, to, 100, &slot));
    OK(rdma_set_region_name(ctx, slot, "tem\nper%sature"));
    REFUSED(rdma_put(ctx, from, right, to, 101), RDMA_ERR_RANGE, "slot 0 \"tem per%sature\")");
    memset(name, 'x', RDMA_NAME_MAX + 1);
    REFUSED(rdma_set_region_name(ctx, slot, name), RDMA_ERR_LIMIT, "63 bytes");
    OK(rdma_put(ctx, from, right, to, 1));
    REFUSED(rdma_deregister(ctx, slot), RDMA_ERR_BUSY, "slot 0 \"tem per%sature\";");
    OK(rdma_set_region_name(ctx, slot, name + 1));
    REFUSED(rdma_put(ctx, from, right, to, 101), RDMA_ERR_RANGE, name + 1);
    OK(rdma_set_region_name(ctx, slot, NULL));
    REFUSED(rdma_put(ctx, from, right, to, 101), RDMA_ERR_RANGE, "slot 0)");

    OK(rdma_set_region_name(ctx, slot, "old"));
    OK(rdma_fence(ctx));
    OK(rdma_deregister(ctx, slot));
    REFUSED(rdma_set_region_name(ctx, slot, "stale"), RDMA_ERR_UNREGISTERED, "stale");
    OK(rdma_register_global(ctx, to, 100, &slot));
    REFUSED(rdma_put(ctx, from, right, to, 101), RDMA_ERR_RANGE, "slot 0)");
}
END_TEST

START_TEST(counting_must_be_asked_for)
{
    int64_t value = 0;
    REFUSED(rdma_stats_get(ctx, RDMA_STAT_SENT, &value), RDMA_ERR_ARGUMENT, "rdma_stats_start");
    OK(rdma_stats_start(ctx));
    REFUSED(rdma_stats_get(ctx, RDMA_STAT_SENT, NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_stats_get(ctx, (rdma_stat_t)1000, &value), RDMA_ERR_UNSUPPORTED,
            "no counter 1000");
    ck_assert_int_eq(counter(RDMA_STAT_SLOWEST_PID), -1);
    OK(rdma_fence_begin(ctx));
    ck_assert_int_eq(counter(RDMA_STAT_SUPERSTEPS), 0);
    OK(rdma_fence_end(ctx));
    ck_assert_int_eq(counter(RDMA_STAT_SUPERSTEPS), 1);
    OK(rdma_stats_start(ctx));
    ck_assert_int_eq(counter(RDMA_STAT_SUPERSTEPS), 0);
}
END_TEST

START_TEST(the_h_relation_is_counted)
{
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    OK(rdma_stats_start(ctx));
    OK(rdma_put(ctx, from, 0, to, 10)); /* a gather, in which pid 0's own bytes do not count */
    OK(rdma_fence(ctx));
    OK(rdma_get(ctx, right, to, from, LARGE));
    OK(rdma_send(ctx, from, right, 5));
    OK(rdma_put_strided(ctx, to, left, to, 2, 1, &(rdma_dim_t){3, 4, 4}));
    OK(fence_of_kind(ctx, PEER_FENCE));

    const int64_t gathered = me == 0 ? 10 * (nprocs - 1) : 10;
    const int64_t shifted = LARGE + 5 + 6;
    ck_assert_int_eq(counter(RDMA_STAT_SUPERSTEPS), 2);
    ck_assert_int_eq(counter(RDMA_STAT_SENT), shifted + (me == 0 ? 0 : gathered));
    ck_assert_int_eq(counter(RDMA_STAT_RECEIVED), shifted + (me == 0 ? gathered : 0));
    ck_assert_int_eq(counter(RDMA_STAT_H_SUM), shifted + gathered);
    ck_assert_int_eq(counter(RDMA_STAT_H_MAX), shifted);
}
END_TEST

/* Runs a fence, expects these bytes of it, and resets the counters. */
static void expect_bytes(int64_t sent, int64_t received)
{
    OK(rdma_fence(ctx));
    ck_assert_int_eq(counter(RDMA_STAT_SENT), sent);
    ck_assert_int_eq(counter(RDMA_STAT_RECEIVED), received);
    ck_assert_int_eq(counter(RDMA_STAT_H_MAX), sent > received ? sent : received);
    OK(rdma_stats_start(ctx));
}

START_TEST(collectives_are_counted)
{
    const rdma_exact_t sums[2] = {0};
    double totals[2];
    OK(rdma_stats_start(ctx));
    OK(rdma_allreduce(ctx, from, to, 3, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(rdma_allreduce(ctx, from, to, LARGE, RDMA_TYPE_INT8, RDMA_OP_SUM));
    OK(rdma_allreduce_exact(ctx, sums, totals, 2));
    expect_bytes(12 + LARGE + 16, 12 + LARGE + 16);
    OK(rdma_exscan(ctx, from, to, 1, RDMA_TYPE_INT32, RDMA_OP_SUM));
    expect_bytes(me == nprocs - 1 ? 0 : 4, me == 0 ? 0 : 4);
    OK(rdma_broadcast(ctx, from, to, 10, 1));
    expect_bytes(me == 1 ? 10 : 0, me == 1 ? 0 : 10);
    OK(rdma_allgather(ctx, from, to, 10));
    expect_bytes(10, 10 * (int64_t)(nprocs - 1));

    OK(rdma_allgather(ctx, from, to, 1));
    OK(rdma_discard(ctx));
    OK(rdma_allgather(ctx, from, to, 1));
    OK(rdma_broadcast(ctx, NULL, NULL, 0, 0));
    OK(rdma_fence_peers(ctx, NULL, 0));
    ck_assert_int_eq(counter(RDMA_STAT_COLLECTIVES), 0);
    OK(rdma_fence(ctx));
    ck_assert_int_eq(counter(RDMA_STAT_COLLECTIVES), 2);
}
END_TEST

START_TEST(atomics_and_indexed_transfers_are_counted)
{
    rdma_t *queue = NULL;
    void *message = NULL;
    rdma_indices_t list = {
        .count = 3, .indices = (int64_t[]){4, 0, 4}, .pids = (int[]){right, me, right}};
    OK(rdma_register_global(ctx, to, sizeof to, &list.slot));
    OK(rdma_thread_queue(ctx, 0, &queue));
    OK(rdma_stats_start(ctx));
    OK(rdma_put_indexed(ctx, from, &list, 5));
    OK(rdma_get_indexed(queue, &list, from, 7));
    expect_bytes(10 + 14, 10 + 14);
    OK(rdma_accumulate_indexed(ctx, from, 3, &list, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(rdma_accumulate_strided(ctx, from, right, to, 1, 1, &(rdma_dim_t){3, 2, 0}, RDMA_TYPE_INT16,
                               RDMA_OP_SUM));
    expect_bytes(8 + 6, 8 + 6);
    OK(rdma_send_tagged(queue, from, right, 3, 7));
    OK(rdma_send_in_place(ctx, &message, right, 20, 7));
    memset(message, 0, 20);
    expect_bytes(23, 23);
    OK(rdma_fetch_op(ctx, from, right, to, from, RDMA_TYPE_INT32, RDMA_OP_SUM));
    expect_bytes(8, 8);

    OK(rdma_fetch_op(ctx, from, right, to, from, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(rdma_compare_swap(queue, from, from, me, to, from + 8, 4));
    OK(rdma_fetch_op_indexed(ctx, from, 1, &list, from + 16, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(rdma_fence_peers(ctx, (int[]){left, right}, 2));
    ck_assert_int_eq(counter(RDMA_STAT_ATOMICS), 5);
}
END_TEST

/* Expects `size` bytes on the counter of the transport, which is `near` under auto, and `staged`
 * more on RDMA_STAT_STAGED. Then resets the counters. */
static void expect_path(rdma_stat_t near, size_t size, size_t staged)
{
    const rdma_stat_t path = transport_is("rma")   ? RDMA_STAT_WINDOW
                             : transport_is("msg") ? RDMA_STAT_MPI_MESSAGE
                                                   : near;
    for (rdma_stat_t stat = RDMA_STAT_DIRECT; stat <= RDMA_STAT_MPI_MESSAGE; stat++)
        ck_assert_uint_eq(counter(stat),
                          (stat == path ? size : 0) + (stat == RDMA_STAT_STAGED ? staged : 0));
    OK(rdma_stats_start(ctx));
}

START_TEST(each_path_is_counted)
{
    void *block = NULL;
    rdma_halo_t *halo = NULL;
    const rdma_face_t faces[] = {{.pid = right, .send_size = 640},
                                 {.pid = left, .receive_size = 640}};
    OK(rdma_alloc(ctx, LARGE, RDMA_HOST, &block, NULL));
    OK(rdma_halo_create_faces(ctx, 2, faces, 0, &halo));
    OK(rdma_stats_start(ctx));
    OK(rdma_put(ctx, from, right, block, 8));
    OK(rdma_fence(ctx));
    expect_path(RDMA_STAT_STAGED, 8, 0);
    OK(rdma_put(ctx, from, right, block, LARGE));
    OK(rdma_fence(ctx));
    expect_path(RDMA_STAT_DIRECT, LARGE, 0);
    OK(rdma_put(ctx, block, right, block, LARGE)); /* a shift in place overlaps */
    OK(rdma_fence(ctx));
    expect_path(RDMA_STAT_DIRECT, 0, LARGE);
    for (int face = 0; face < 2; face++)
        OK(rdma_halo_send_buffer(halo, face, &(void *){NULL}));
    OK(rdma_halo_exchange(halo, NULL));
    ck_assert_int_eq(counter(RDMA_STAT_EXCHANGES), 1);
    expect_path(RDMA_STAT_DIRECT, 640, 0);

    close_context();
    open_context_with("RDMA_SINGLE_COPY", "off");
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    OK(rdma_stats_start(ctx));
    OK(rdma_put(ctx, from, right, to, LARGE));
    OK(rdma_fence(ctx));
    expect_path(RDMA_STAT_STAGED, LARGE, 0);
}
END_TEST

/* Chunks are messages even where the plan has windows. */
START_TEST(a_pipelined_exchange_is_counted)
{
    const size_t size = sizeof from;
    const rdma_box_t source = {
        .first = {(int64_t)size * me}, .count = {size}, .stride = {1}, .array = 0};
    const rdma_box_t target = {
        .first = {(int64_t)size * left}, .count = {size}, .stride = {1}, .array = 1};
    const rdma_boxes_t boxes = {.ndims = 1,
                                .nsources = 1,
                                .ntargets = 1,
                                .sources = &source,
                                .targets = &target,
                                .narrays = 2};
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_BYTE, 1, 0, &halo));
    OK(rdma_stats_start(ctx));
    OK(rdma_halo_exchange(halo, (void *[]){from, to}));
    const bool far = transport_is("rma") || transport_is("msg");
    ck_assert_int_ge(counter(far ? RDMA_STAT_MPI_MESSAGE : RDMA_STAT_DIRECT), size);
    ck_assert_int_eq(counter(RDMA_STAT_WINDOW), 0);
}
END_TEST

/* The pids are those of a far larger job, and come in no order. */
START_TEST(the_summary_abbreviates_neighbours)
{
    struct neighbours *all = rdmai_neighbours_open();
    static size_t order[4000];
    shuffle(&(uint64_t){1}, order, COUNT_OF(order));
    for (size_t i = 0; i < 2 * COUNT_OF(order); i++) {
        const int pid = 10 + (int)order[i % COUNT_OF(order)];
        if (me < 3 && pid != 100 + me)
            rdmai_neighbours_add(all, &(struct path_event){0, pid, false, RDMA_STAT_WINDOW, 1});
        if (me == 1 && pid % 2 == 0)
            rdmai_neighbours_add(
                all, &(struct path_event){(uint64_t)pid * 100, pid, true, RDMA_STAT_BOUNCED, 2});
    }
    catch_stderr();
    OK(rdmai_neighbours_print(all,
                              &(struct job){.comm = MPI_COMM_WORLD, .pid = me, .nprocs = nprocs}));
    const char *text = caught_stderr();
    rdmai_neighbours_close(all);
    ck_assert_str_eq(text, me > 0
                               ? ""
                               : "rdma stats: fences, between nodes: window 23994: 0 from 10-99, "
                                 "101-4009; 1 from 10-100, 102-4009; 2 from 10-101, 103-4009\n"
                                 "rdma stats: plans from 31 on, on a node: bounced 8000: 1 to "
                                 "10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, "
                                 "42, 44, 46, 48, 50, 52, 54, 56; and 1976 more pairs\n");
}
END_TEST

/* The laggard enters each fence only after all others have, however busy the machine is. */
START_TEST(the_slowest_process_is_named)
{
    const int laggard = 1;
    OK(rdma_stats_start(ctx));
    if (me != laggard)
        OK(rdma_fence_begin(ctx));
    meet();
    if (me == laggard)
        pause_ms(200);
    OK(me == laggard ? rdma_fence(ctx) : rdma_fence_end(ctx));
    if (me == laggard)
        return;
    ck_assert_int_eq(counter(RDMA_STAT_SLOWEST_PID), laggard);
    ck_assert_int_gt(counter(RDMA_STAT_SLOWEST_NS), 1000000);
    ck_assert_int_eq(counter(RDMA_STAT_WAIT_NS), counter(RDMA_STAT_SLOWEST_NS));
}
END_TEST

GROUP("stats", SETUP_CONTEXT, &messages_use_a_name, &counting_must_be_asked_for,
      &the_h_relation_is_counted, &collectives_are_counted,
      &atomics_and_indexed_transfers_are_counted, &each_path_is_counted,
      &a_pipelined_exchange_is_counted, &the_summary_abbreviates_neighbours,
      &the_slowest_process_is_named);
