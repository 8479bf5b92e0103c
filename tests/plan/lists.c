/* List plans: what they refuse, and what new lists cost. patterns.c has their random model. */
#include "context/context.h"
#include "support/mirror.h"

#include <stdio.h>
#include <sys/mman.h>

enum { CELLS_MAX = 12000 };

/* Each process sends `count` cells to the one `distance` to its right. The array has those cells,
 * and then the ones received. */
struct ring {
    size_t count;
    int distance;
    bool repeats; /* half of the cells are sent twice, and the others not at all */
};

static struct home home;
static rdma_halo_t *halo;
static int step;

static int pid_at(int distance)
{
    return ((me + distance) % nprocs + nprocs) % nprocs;
}

/* Blocks of 100 cells ascend and descend in turn, so that lists have both runs and none. */
static size_t sent_at(struct ring ring, size_t i)
{
    const size_t start = i - i % 100;
    const size_t mixed = start % 200 ? start + min_size(start + 100, ring.count) - 1 - i : i;
    return ring.repeats ? mixed / 2 : mixed;
}

static const rdma_list_t *lists_of(struct ring ring)
{
    static int64_t send[CELLS_MAX], receive[CELLS_MAX];
    static rdma_list_t lists[2];
    for (size_t i = 0; i < ring.count; i++) {
        send[i] = (int64_t)sent_at(ring, i);
        receive[i] = (int64_t)(2 * ring.count - 1 - i);
    }
    lists[0] = (rdma_list_t){.pid = pid_at(ring.distance), .nsend = ring.count, .send = send};
    lists[1] =
        (rdma_list_t){.pid = pid_at(-ring.distance), .nreceive = ring.count, .receive = receive};
    return lists;
}

static rdma_status_t create(struct ring ring)
{
    return rdma_halo_create_lists(ctx, 2, lists_of(ring), RDMA_TYPE_DOUBLE, 1, 0, &halo);
}

static rdma_status_t set_lists(struct ring ring)
{
    return rdma_halo_set_lists(halo, 2, lists_of(ring));
}

static double value_of(int pid, size_t cell)
{
    return (double)(scramble((uint64_t)step << 40 | (uint64_t)pid << 20 | cell) % 1000000);
}

/* `op` is the plan's: RDMA_OP_COPY or RDMA_OP_SUM. */
static void exchange(struct ring ring, rdma_op_t op)
{
    static double cells[2 * CELLS_MAX + 1], expected[2 * CELLS_MAX];
    const size_t count = 2 * ring.count;
    struct mirror mirror = {.home = &home, .image = (char *)cells, .size = (count + 1) * 8};
    step++;
    for (size_t i = 0; i < count; i++)
        cells[i] = expected[i] = value_of(me, i);
    for (size_t i = 0; i < ring.count; i++) {
        if (op == RDMA_OP_COPY)
            expected[count - 1 - i] = value_of(pid_at(-ring.distance), sent_at(ring, i));
        else
            expected[sent_at(ring, i)] += value_of(pid_at(ring.distance), count - 1 - i);
    }
    void *array = mirror_place(&mirror);
    mirror_write(&mirror);
    OK(rdma_halo_exchange(halo, &array));
    mirror_read(&mirror);
    mirror_close(&mirror);
    for (size_t i = 0; i < count; i++)
        EXPECT(cells[i] == expected[i], "step %d: cell %zu of %zu is wrong", step, i, count);
}

static const struct ring usual = {300, 1, true};

/* Only the last process passes the lists. The plan must have the usual ones, and keep them. */
static void refuse(int nlists, const rdma_list_t *lists, rdma_status_t status, const char *format)
{
    const int count = me == nprocs - 1 ? nlists : 0;
    char words[200];
    const char *mark = strchr(format, '#');
    snprintf(words, sizeof words, "%.*s%d%s", mark ? (int)(mark - format) : 0, format, nprocs - 1,
             mark ? mark + 1 : "");
    rdma_halo_t *other = halo;
    REFUSED(rdma_halo_create_lists(ctx, count, lists, RDMA_TYPE_DOUBLE, 1, 0, &other), status,
            mark ? words : format);
    EXPECT(!other, "a refused plan is not NULL");
    REFUSED(rdma_halo_set_lists(halo, count, lists), status, mark ? words : format);
    exchange(usual, RDMA_OP_COPY);
}

#define POSITIONS(...) ((const int64_t[]){__VA_ARGS__})
#define LIST(...) (&(rdma_list_t){__VA_ARGS__})

START_TEST(bad_lists_are_refused_everywhere)
{
    const rdma_status_t bad = RDMA_ERR_ARGUMENT;
    const int64_t far = INT64_MAX / 16;
    OK(create(usual));
    refuse(-1, NULL, bad, "nlists is -1");
    refuse(1, NULL, bad, "lists is NULL");
    refuse(1, LIST(.pid = nprocs), RDMA_ERR_PID, "list 0: ");
    refuse(1, LIST(.reserved[2] = 1), bad, "list 0's reserved");
    refuse(1, LIST(.nsend = 2), bad, "pid #'s list 0 has nsend 2, but send is NULL");
    refuse(1, LIST(.nreceive = SIZE_MAX, .receive = &far), bad, "whose size overflows");
    refuse(1, LIST(.nsend = (size_t)1 << 32, .send = &far), RDMA_ERR_LIMIT, "pid #'s lists send");
    refuse(1, LIST(.nsend = 3, .send = POSITIONS(4, INT64_MIN, 5)), bad,
           "pid #'s list 0 sends position -9223372036854775808, which is negative");
    refuse(1, LIST(.nreceive = 1, .receive = POSITIONS(INT64_MAX / 8)), bad,
           "receives position 1152921504606846975, at which the array's size overflows");
    const rdma_list_t twice[] = {
        {.nreceive = 2, .receive = POSITIONS(1, far), .receive_tag = 1},
        {.pid = me, .nreceive = 3, .receive = POSITIONS(0, far - 4096, far), .receive_tag = 2}};
    refuse(2, twice, bad,
           "position 576460752303423487 is received twice, by pid #'s list 0 at entry 1 and by "
           "list 1 at entry 2");

    rdma_halo_t *other = NULL;
    REFUSED(rdma_halo_create_lists(ctx, 0, NULL, RDMA_TYPE_DOUBLE, 1, me == 0, &other), bad,
            "flags is 0x1");
    REFUSED(rdma_halo_create_lists(ctx, 0, NULL, RDMA_TYPE_DOUBLE, SIZE_MAX / 8, 0, &other), bad,
            "overflows");
    const rdma_list_t wide = {me, 1, 1, POSITIONS(0), POSITIONS(1), 0, 0, {0}};
    REFUSED(rdma_halo_create_lists(ctx, 1, &wide, RDMA_TYPE_BYTE, GIB * GIB, 0, &other), bad,
            "buffers overflows");
    if (nprocs > 1)
        REFUSED(rdma_halo_create_lists(ctx, 0, NULL, RDMA_TYPE_DOUBLE, me ? 2 : 1, 0, &other),
                RDMA_ERR_MISMATCH, "width 1, but pid 1 has type RDMA_TYPE_DOUBLE and width 2");
    REFUSED(rdma_halo_exchange(halo, (void *[]){NULL}), bad, "data[0] is NULL");
    OK(rdma_halo_destroy(halo));
}
END_TEST

START_TEST(sides_that_do_not_match_are_named)
{
    const rdma_status_t mismatch = RDMA_ERR_MISMATCH;
    const int64_t *some = POSITIONS(0, 1, 2);
    OK(create(usual));
    refuse(1, LIST(.nsend = 1, .send = some, .send_tag = -7), mismatch,
           "pid #'s list 0 sends to pid 0 with tag -7, but no list there receives it");
    refuse(2, (rdma_list_t[]){{.pid = MPI_PROC_NULL, .nsend = 5}, {.nreceive = 1, .receive = some}},
           mismatch, "pid #'s list 1 receives from pid 0 with tag 0, but no list there sends it");
    refuse(1, LIST(.pid = me, .nsend = 3, .send = some, .nreceive = 2, .receive = some), mismatch,
           "pid #'s list 0 sends 3 cells, but pid");
    OK(rdma_halo_destroy(halo));
}
END_TEST

START_TEST(new_lists_need_the_same_idle_plan_everywhere)
{
    rdma_halo_t *other = NULL;
    double cells[2 * 300] = {0};
    OK(create(usual));
    OK(rdma_halo_create_faces(ctx, 0, NULL, 0, &other));
    REFUSED(rdma_halo_set_lists(other, 0, NULL), RDMA_ERR_ARGUMENT, "no list plan");
    OK(rdma_halo_destroy(other));
    OK(rdma_halo_create_lists(ctx, 0, NULL, RDMA_TYPE_DOUBLE, 1, 0, &other));
    if (nprocs > 1) {
        REFUSED(rdma_halo_set_lists(me ? halo : other, 0, NULL), RDMA_ERR_MISMATCH,
                "named different plans");
        REFUSED(me ? rdma_halo_set_lists(halo, 0, NULL) : rdma_halo_destroy(halo),
                RDMA_ERR_MISMATCH, "rdma_halo_destroy, rdma_halo_set_lists");
    }
    REFUSED(me ? rdma_halo_set_lists(halo, 0, NULL)
               : rdma_refuse_collective(ctx, RDMA_ERR_RANGE, "set_lists", "no such array"),
            RDMA_ERR_RANGE, "no such array");

    OK(rdma_halo_begin(halo, (void *[]){cells}));
    if (me > 0)
        OK(rdma_halo_end(halo));
    REFUSED(rdma_halo_set_lists(halo, 0, NULL), RDMA_ERR_BUSY, "in flight");
    if (me == 0)
        OK(rdma_halo_end(halo));
    exchange(usual, RDMA_OP_COPY);
    OK(rdma_halo_destroy(other));
    OK(rdma_halo_destroy(halo));
}
END_TEST

/* The lengths cross those at which MPI messages are cut in two. */
START_TEST(lists_grow_shrink_and_move_in_both_directions)
{
    static const struct ring rings[] = {{40, 1, false},  {45, 1, true},    {700, 1, true},
                                        {0, 1, false},   {650, -1, false}, {7000, 1, false},
                                        {8400, 1, true}, {30, 0, true},    {500, 1, false}};
    for (uint64_t seed = 0; seed < 2; seed++) {
        home = home_open(seed);
        OK(create(rings[0]));
        home_attach(&home, halo);
        rdma_op_t op = RDMA_OP_COPY;
        for (size_t i = 0; i < COUNT_OF(rings); i++) {
            OK(set_lists(rings[i]));
            exchange(rings[i], op);
            op = op == RDMA_OP_COPY ? RDMA_OP_SUM : RDMA_OP_COPY;
            OK(rdma_halo_set_op(halo, op));
            for (uint64_t more = 0; more <= seed; more++)
                exchange(rings[i], op);
        }
        OK(rdma_halo_destroy(halo));
        home_close(&home);
    }
    home = (struct home){0};
}
END_TEST

START_TEST(lists_that_fit_take_two_rounds_and_no_memory)
{
    for (rdma_op_t op = RDMA_OP_COPY; op <= RDMA_OP_SUM; op++) {
        OK(create((struct ring){100, -1, true}));
        OK(rdma_halo_set_op(halo, op));
        OK(set_lists((struct ring){100, 1, true}));
        OK(set_lists((struct ring){100, 0, true}));
        OK(set_lists((struct ring){100, 0, true}));
        const long allocations = spied.allocations;
        for (size_t i = 0; i < 40; i++) {
            const struct ring ring = {i % 5 ? 110 - i : 0, (int)(i % 3) - 1, i % 2};
            const uint64_t rounds = ctx->net.rounds;
            OK(set_lists(ring));
            EXPECT(ctx->net.rounds == rounds + 2, "%d rounds", (int)(ctx->net.rounds - rounds));
            exchange(ring, op);
        }
        EXPECT(spied.allocations == allocations, "%ld allocations",
               spied.allocations - allocations);
        OK(rdma_halo_destroy(halo));
    }
}
END_TEST

/* Pid 0 runs its exchanges while the others wait in a barrier. */
START_TEST(a_former_neighbour_is_not_waited_for)
{
    OK(create(usual));
    exchange(usual, RDMA_OP_COPY);
    OK(rdma_halo_set_lists(halo, 0, NULL));
    for (int i = 0; me == 0 && i < 3; i++)
        OK(rdma_halo_exchange(halo, NULL));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(set_lists(usual));
    for (int i = 0; i < 4; i++)
        exchange(usual, RDMA_OP_COPY);
    OK(rdma_halo_destroy(halo));
}
END_TEST

START_TEST(memory_goes_back_when_lists_stay_short)
{
    const struct ring large = {CELLS_MAX, 1, false};
    OK(create(usual));
    const long before = spied.live_bytes;
    OK(set_lists(large));
    OK(set_lists(large));
    const long grown = spied.live_bytes - before;
    uint64_t longest = 0;
    for (int i = 0; i < 20; i++) {
        const uint64_t rounds = ctx->net.rounds;
        OK(set_lists((struct ring){10, 1, false}));
        longest = max_size(longest, ctx->net.rounds - rounds);
    }
    EXPECT(nprocs == 1 || longest > 2, "the endpoints were never renewed");
    /* With windows, the context keeps the memory of the inboxes for other plans. */
    EXPECT(spied.live_bytes - before < grown - 32L * CELLS_MAX, "%ld of %ld bytes are kept",
           spied.live_bytes - before, grown);
    exchange((struct ring){10, 1, false}, RDMA_OP_COPY);
    OK(rdma_halo_destroy(halo));
}
END_TEST

/* The cells are bytes, of which a few pages are touched. One run crosses 2^32. */
START_TEST(positions_may_pass_32_bits)
{
    enum { COUNT = 100 };
    const int64_t border = (int64_t)1 << 32;
    const size_t size = (size_t)(2 * border + COUNT);
    uint8_t *array = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(array != MAP_FAILED, "no address space for %zu bytes", size);
    int64_t send[COUNT], receive[COUNT];
    for (int64_t i = 0; i < COUNT; i++) {
        send[i] = i % 2 * 2 * border + i / 4;
        receive[i] = border - COUNT / 2 + i;
        array[send[i]] = (uint8_t)(me + send[i] / border * 20 + i / 4);
    }
    const rdma_list_t lists[] = {{.pid = right, .nsend = COUNT, .send = send},
                                 {.pid = left, .nreceive = COUNT, .receive = receive}};
    OK(rdma_halo_create_lists(ctx, 2, lists, RDMA_TYPE_UINT8, 1, 0, &halo));
    OK(rdma_halo_exchange(halo, (void *[]){array}));
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_int_eq(array[receive[i]], (uint8_t)(array[send[i]] - me + left));
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    OK(rdma_halo_exchange(halo, (void *[]){array}));
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_int_eq(array[send[i]], (uint8_t)(3 * (array[receive[i]] - left + me)));
    OK(rdma_halo_destroy(halo));
    munmap(array, size);
}
END_TEST

/* Next to 2^53, adding 1 is lost in rounding. So the sum comes out only if the receiver adds its
 * copies by offset, which is neither the order of its lists nor that of their entries. */
START_TEST(copies_fold_by_offset_and_then_into_their_owner)
{
    double cells[] = {-0x1p53, 1, 1, 0x1p53, 1, 7};
    const rdma_list_t lists[] = {{.pid = right, .nsend = 2, .send = POSITIONS(0, 0)},
                                 {.pid = right, .nsend = 2, .send = POSITIONS(0, 0)},
                                 {.pid = left, .nreceive = 2, .receive = POSITIONS(3, 2)},
                                 {.pid = left, .nreceive = 2, .receive = POSITIONS(4, 1)},
                                 {me, 1, 1, POSITIONS(5), POSITIONS(5), 0, 0, {0}}};
    OK(rdma_halo_create_lists(ctx, 5, lists, RDMA_TYPE_DOUBLE, 1, 0, &halo));
    OK(rdma_halo_begin(halo, (void *[]){cells}));
    cells[5] = 8;
    OK(rdma_halo_end(halo));
    EXPECT(cells[5] == 8, "a cell that is its own source was written");
    memcpy(cells + 1, (double[]){1, 1, 0x1p53, 1}, 4 * sizeof *cells);
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    OK(rdma_halo_exchange(halo, (void *[]){cells}));
    EXPECT(cells[0] == 4 && cells[5] == 8, "the sums are %g and %g", cells[0], cells[5]);
    OK(rdma_halo_destroy(halo));
}
END_TEST

/* Makes the last process's allocation with this number fail, or none with 0. */
static void fail_allocation(long turn)
{
    spied.allocations = 0;
    spied.fail_at = me == nprocs - 1 ? turn : 0;
}

START_TEST(any_allocation_of_a_creation_may_fail)
{
    OK(create(usual)); /* grows what the context keeps */
    OK(rdma_halo_destroy(halo));
    const long live = spied.live_bytes;
    long turn = 1;
    for (rdma_status_t status; fail_allocation(turn), status = create(usual); turn++) {
        fail_allocation(0);
        REFUSED(status, RDMA_ERR_NO_MEMORY, "memory");
        EXPECT(spied.live_bytes <= live, "memory leaks when allocation %ld fails", turn);
    }
    EXPECT(turn > 10, "only %ld allocations were refused", turn - 1);
    for (turn = 1; fail_allocation(turn), rdma_halo_set_op(halo, RDMA_OP_SUM); turn++)
        EXPECT(strstr(error_seen, "no memory"), "the message is \"%s\"", error_seen);
    fail_allocation(0);
    EXPECT(me < nprocs - 1 || turn > 1, "the first reverse operation allocated nothing");
    exchange(usual, RDMA_OP_SUM);
    OK(rdma_halo_destroy(halo));
}
END_TEST

/* A refused call keeps the memory that it got, so each turn starts with a new plan. A round gets
 * by without some of its allocations. */
START_TEST(a_shortage_leaves_the_old_lists)
{
    const struct ring longer = {900, -1, true};
    int refusals = 0;
    for (long turn = 1, reached = true; reached; turn++) {
        OK(create(usual));
        OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
        fail_allocation(turn);
        const rdma_status_t status = set_lists(longer);
        reached = spied.allocations >= turn;
        fail_allocation(0);
        if (status)
            REFUSED(status, RDMA_ERR_NO_MEMORY, "memory");
        refusals += status != RDMA_SUCCESS;
        exchange(status ? usual : longer, RDMA_OP_SUM);
        OK(rdma_halo_destroy(halo));
        MPI_Bcast(&reached, 1, MPI_LONG, nprocs - 1, MPI_COMM_WORLD);
    }
    EXPECT(refusals > 12, "only %d allocations were refused", refusals);
}
END_TEST

GROUP("lists", SETUP_CONTEXT, &bad_lists_are_refused_everywhere, &sides_that_do_not_match_are_named,
      &new_lists_need_the_same_idle_plan_everywhere, &lists_grow_shrink_and_move_in_both_directions,
      &lists_that_fit_take_two_rounds_and_no_memory, &a_former_neighbour_is_not_waited_for,
      &memory_goes_back_when_lists_stay_short, &positions_may_pass_32_bits,
      &copies_fold_by_offset_and_then_into_their_owner, &any_allocation_of_a_creation_may_fail,
      &a_shortage_leaves_the_old_lists);

GROUP("device-lists", SETUP_CONTEXT, &lists_grow_shrink_and_move_in_both_directions);
