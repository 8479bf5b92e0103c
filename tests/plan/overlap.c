/* What happens between begin and end without the caller: its receives are posted, and its neighbour
 * can finish. Each process of the job's first half swaps a face with one of the second half. */
#include "mpi/quirks.h"

#include "support/beacon.h"
#include "support/harness.h"

#include <rdma_binding.h>
#include <rdma_halo.h>
#include <stdio.h>

enum kind { GRID, BOXES, LISTS, INDEX, SHARED_POINTS, FACES, LINE, KINDS };

/* The array has the process's own face, and then room for its partner's. */
static struct {
    enum kind kind;
    size_t size;
    rdma_halo_t *halo;
    char *array;
    uint64_t key; /* of the pattern that was last written */
} plan;

static bool is_caller(void)
{
    return me < nprocs / 2;
}

static int partner(void)
{
    return (me + nprocs / 2) % nprocs;
}

static bool shares_memory(void)
{
    return strcmp(rdma_transport_name(ctx, partner()), "shm") == 0;
}

/* A size that doc/halos.md promises, and that takes several messages. Of other MPIs, only a short
 * message can be expected to leave at once. */
static size_t promised_size(void)
{
    if (shares_memory())
        return 5 * MIB;
    return mpi_is("Open MPI") ? 768 * KIB : rdmai_mpi_has(QUIRK_EARLY_HANDSHAKE) ? 80 * KIB : KIB;
}

static rdma_status_t create_line(size_t capacity)
{
    return rdma_halo_create_line(ctx, is_caller() ? MPI_PROC_NULL : partner(),
                                 is_caller() ? partner() : MPI_PROC_NULL, capacity, 0, &plan.halo);
}

static rdma_status_t create(enum kind kind, size_t size)
{
    const rdma_grid_t grid = {.ndims = 2, .procs = {2, nprocs / 2}, .periodic = {1, 0}};
    const rdma_field_t field = {.elem_size = size, .interior = {1, 1}, .hi = {1, 0}};
    const rdma_box_t source = {.first = {me}, .count = {1}, .stride = {1}};
    const rdma_box_t target = {.first = {partner()}, .count = {1}, .stride = {1}, .offset = 1};
    const rdma_boxes_t boxes = {.ndims = 1,
                                .nsources = 1,
                                .ntargets = 1,
                                .sources = &source,
                                .targets = &target,
                                .narrays = 1};
    const rdma_list_t list = {.pid = partner(),
                              .nsend = 1,
                              .nreceive = 1,
                              .send = (int64_t[]){0},
                              .receive = (int64_t[]){1}};
    const rdma_face_t face = {.pid = partner(), .send_size = size, .receive_size = size};
    const int64_t ids[] = {me, partner()};
    rdma_halo_t **halo = &plan.halo;
    switch (kind) {
    case GRID:
        return rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_STAR, halo);
    case BOXES:
        return rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_BYTE, size, 0, halo);
    case LISTS:
        return rdma_halo_create_lists(ctx, 1, &list, RDMA_TYPE_BYTE, size, 0, halo);
    case INDEX:
        return rdma_halo_create_index(ctx, 1, 1, ids, RDMA_TYPE_BYTE, size, 0, halo);
    case SHARED_POINTS: /* the sum of one process's face and the other's zeros */
        return rdma_halo_create_shared_points(ctx, 2, ids, RDMA_TYPE_INT64, size / 16, 0, halo);
    case FACES:
        return rdma_halo_create_faces(ctx, 1, &face, 0, halo);
    default:
        return create_line(rdmai_mpi_has(QUIRK_EARLY_HANDSHAKE) ? size : 8 * size);
    }
}

static void open_plan(enum kind kind, size_t size)
{
    snprintf(test_position, sizeof test_position, "kind %d: ", kind);
    plan.kind = kind;
    plan.size = kind == SHARED_POINTS ? size / 2 : size; /* both of its cells travel */
    plan.array = must_allocate(2 * size);
    OK(create(kind, size));
}

static void close_plan(void)
{
    OK(rdma_halo_destroy(plan.halo));
    free(plan.array);
}

static char *own_face(void)
{
    void *face = plan.array;
    if (plan.kind == FACES)
        OK(rdma_halo_send_buffer(plan.halo, 0, &face));
    memset(plan.array + plan.size, 0, plan.size);
    return face;
}

static void write_face(char *face)
{
    fill(face, plan.size, ++plan.key * (uint64_t)nprocs + (uint64_t)me, 0);
}

static void check_face(uint64_t key)
{
    void *face = plan.array + plan.size;
    if (plan.kind == FACES)
        OK(rdma_halo_receive_buffer(plan.halo, 0, &face));
    EXPECT(is_filled(face, plan.size, key * (uint64_t)nprocs + (uint64_t)partner(), 0),
           "the face is wrong");
}

static rdma_status_t start(bool whole)
{
    const void *sent[] = {plan.array};
    void *received[] = {plan.array + plan.size};
    if (plan.kind == LINE)
        return (whole ? rdma_halo_swap : rdma_halo_swap_begin)(plan.halo, 1, plan.size, sent, sent,
                                                               received, received);
    return (whole ? rdma_halo_exchange
                  : rdma_halo_begin)(plan.halo, plan.kind == FACES ? NULL : (void *[]){plan.array});
}

/* The neighbour starts only once the caller has gone. Gives whether all neighbours have finished
 * before their callers came back. */
static bool neighbours_finish(bool whole, double patience)
{
    int finished = true;
    write_face(own_face());
    if (is_caller()) {
        OK(start(false));
        beacon_signal();
        finished = beacon_await_within(partner(), patience);
        OK(rdma_halo_end(plan.halo));
    } else {
        EXPECT(beacon_await(partner()), "begin has waited for the neighbour");
        OK(start(whole));
        OK(whole ? RDMA_SUCCESS : rdma_halo_end(plan.halo));
        beacon_signal();
    }
    check_face(plan.key);
    MPI_Allreduce(MPI_IN_PLACE, &finished, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return finished;
}

/* TCP's buffers grow only as they are used, so the first steps may not fit. A step that needs a
 * second call fails however often and however long it is tried. */
START_TEST(a_neighbour_finishes_while_the_caller_computes)
{
    beacon_open();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        open_plan(kind, promised_size());
        for (int whole = 0; whole < 2; whole++) {
            for (int attempt = 0; !neighbours_finish(whole, 0.002 * (1 << attempt / 2)); attempt++)
                EXPECT(attempt < 22, "the neighbour waits for the caller's end");
        }
        close_plan();
    }
    beacon_close();
}
END_TEST

static char *rewritten;

static bool rewrite_on_receive(const char *function)
{
    if (strcmp(function, "MPI_Irecv") == 0)
        write_face(rewritten);
    return true;
}

/* The face changes with each receive that is posted, and only its last state may be sent. */
START_TEST(receives_are_posted_before_packing)
{
    bool (*const before)(const char *) = may_call_mpi;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        uint64_t key = 0;
        open_plan(kind, promised_size());
        plan.key = 0;
        write_face(rewritten = own_face());
        may_call_mpi = rewrite_on_receive;
        OK(start(false));
        may_call_mpi = before;
        EXPECT((plan.key == 1) == shares_memory(), "begin has posted %d receives",
               (int)plan.key - 1);
        OK(rdma_halo_end(plan.halo));
        MPI_Sendrecv(&plan.key, 1, MPI_UINT64_T, partner(), 0, &key, 1, MPI_UINT64_T, partner(), 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_face(key);
        close_plan();
    }
}
END_TEST

/* On two nodes of two. The large face from the same node makes the exchange a pipelined one. */
START_TEST(a_pipeline_posts_its_receives_before_packing)
{
    bool (*const before)(const char *) = may_call_mpi;
    const size_t large = 256 * KIB, small = 64;
    const int pids[] = {me ^ 1, me ^ 2, me ^ 3};
    rdma_box_t source = {.first = {me * (int64_t)large}, .count = {large}, .stride = {1}};
    rdma_box_t targets[COUNT_OF(pids)];
    uint64_t keys[4];
    ck_assert_int_eq(nprocs, COUNT_OF(keys));
    for (size_t i = 0; i < COUNT_OF(pids); i++)
        targets[i] = (rdma_box_t){.first = {pids[i] * (int64_t)large},
                                  .count = {i == 0 ? large : small},
                                  .stride = {1},
                                  .offset = (i + 1) * large};
    const rdma_boxes_t boxes = {.ndims = 1,
                                .nsources = 1,
                                .ntargets = COUNT_OF(pids),
                                .sources = &source,
                                .targets = targets,
                                .narrays = 1};
    OK(rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_BYTE, 1, 0, &plan.halo));
    rewritten = plan.array = must_allocate(4 * large);
    plan.size = large;
    plan.key = 0;
    may_call_mpi = rewrite_on_receive;
    OK(rdma_halo_exchange(plan.halo, (void *[]){plan.array}));
    may_call_mpi = before;
    MPI_Allgather(&plan.key, 1, MPI_UINT64_T, keys, 1, MPI_UINT64_T, MPI_COMM_WORLD);
    for (size_t i = 0; i < COUNT_OF(pids); i++)
        EXPECT(is_filled(plan.array + targets[i].offset, targets[i].count[0],
                         keys[pids[i]] * (uint64_t)nprocs + (uint64_t)pids[i], 0),
               "pid %d packed before its last receive", pids[i]);
    close_plan();
}
END_TEST

/* Gives the swap's status. A process that `lingers` ends only after all others have. */
static rdma_status_t swap_line(size_t size, bool lingers)
{
    plan.size = size;
    write_face(plan.array);
    OK(start(false));
    const rdma_status_t status = lingers ? RDMA_SUCCESS : rdma_halo_end(plan.halo);
    MPI_Barrier(MPI_COMM_WORLD);
    return lingers ? rdma_halo_end(plan.halo) : status;
}

/* The sizes lie around the ends of parts, for a message that starts with a header of 64 bytes. */
START_TEST(swaps_of_unequal_parts_are_refused)
{
    const bool early = rdmai_mpi_has(QUIRK_EARLY_HANDSHAKE);
    const size_t part = (early ? 17 : 63) * KIB, capacity = early ? 80 * KIB : 5 * MIB;
    const size_t sizes[] = {0, part - 65, part - 64, 3 * part - 64, capacity};
    plan.kind = LINE;
    plan.array = must_allocate(2 * capacity);
    plan.key = 0;
    OK(create_line(capacity));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t j = 0; j < COUNT_OF(sizes); j++) {
            snprintf(test_position, sizeof test_position, "sizes %zu and %zu: ", i, j);
            if (i != j)
                REFUSED(swap_line(sizes[is_caller() ? i : j], is_caller()), RDMA_ERR_MISMATCH,
                        "fields of");
            OK(swap_line(sizes[i == j ? i : 2], false));
            check_face(plan.key);
        }
    }
    close_plan();
}
END_TEST

/* The process that never began answers with its whole capacity, from a buffer that it then frees.
 */
START_TEST(a_short_swap_is_abandoned_with_its_context)
{
    char face[8] = "";
    const void *sent[] = {face};
    void *received[] = {face};
    OK(create_line(40 * MIB));
    if (is_caller())
        OK(rdma_halo_swap_begin(plan.halo, 1, sizeof face, sent, sent, received, received));
    OK(rdma_halo_destroy_later(plan.halo, 1));
    close_context();
    open_context();
}
END_TEST

GROUP("overlap", SETUP_CONTEXT, &a_neighbour_finishes_while_the_caller_computes,
      &receives_are_posted_before_packing, &swaps_of_unequal_parts_are_refused,
      &a_short_swap_is_abandoned_with_its_context);
GROUP("overlap-on-two-nodes", SETUP_CONTEXT, &a_pipeline_posts_its_receives_before_packing);
