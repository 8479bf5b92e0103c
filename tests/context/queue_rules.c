/* What a thread queue takes, what it refuses, and what it shares with its context. One thread
 * makes all these calls. */
#include "support/trials.h"

#include <link.h>
#include <rdma_binding.h>
#include <rdma_device.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

START_TEST(an_index_has_one_queue_which_ends_with_its_context)
{
    static rdma_t *queues[1024];
    rdma_t *own, *again = NULL;
    OK(rdma_fence(ctx));
    REFUSED(rdma_thread_queue(ctx, -1, &again), RDMA_ERR_ARGUMENT, "index is -1");
    REFUSED(rdma_thread_queue(ctx, 1024, &again), RDMA_ERR_ARGUMENT, "index is 1024");
    REFUSED(rdma_thread_queue(ctx, 0, NULL), RDMA_ERR_ARGUMENT, "queue is NULL");
    ck_assert(rdma_pid(queue_of(5)) == me && rdma_nprocs(queue_of(5)) == nprocs);

    const long live = spied.live_bytes;
    OK(rdma_init(MPI_COMM_SELF, &own));
    for (int index = 1024; index-- > 0;) {
        OK(rdma_thread_queue(own, index, &queues[index]));
        OK(rdma_send(queues[index], &index, 0, sizeof index));
    }
    const rdma_message_t *inbox;
    size_t count;
    OK(rdma_fence(own));
    OK(rdma_inbox(own, &inbox, &count));
    ck_assert_uint_eq(count, 1024);
    for (int index = 0; index < 1024; index++) {
        OK(rdma_thread_queue(own, index, &again));
        EXPECT(again == queues[index] && *(const int *)inbox[index].data == index, "%d", index);
        OK(rdma_send(again, &index, 0, sizeof index));
    }
    OK(rdma_finalize(own));
    ck_assert_int_le(spied.live_bytes, live);
}
END_TEST

START_TEST(each_queue_has_its_own_message_and_the_contexts_handler)
{
    rdma_t *first = queue_of(0), *second = queue_of(1);
    ck_assert_str_eq(rdma_last_error(first), "");
    REFUSED(rdma_send(ctx, &me, -7, 1), RDMA_ERR_PID, "no pid -7");
    REFUSED_BY(first, rdma_send(first, &me, -8, 1), RDMA_ERR_PID, "no pid -8");
    ck_assert_str_eq(error_seen, rdma_last_error(first));
    ck_assert_str_eq(rdma_last_error(second), "");
    REFUSED_BY(second, rdma_report_error(second, RDMA_ERR_LIMIT, "mine", "too much"),
               RDMA_ERR_LIMIT, "mine: too much");
    ck_assert_str_eq(rdma_last_cause(second), "too much");
    ck_assert_ptr_nonnull(strstr(rdma_last_cause(first), "no pid -8"));
    ck_assert_ptr_nonnull(strstr(rdma_last_error(ctx), "no pid -7"));
    ck_assert_int_eq(errors_seen, 3);
}
END_TEST

static void put_often(rdma_t *handle, const int *source, int *target, size_t size)
{
    for (int i = 0; i < 100; i++)
        REFUSED_BY(handle, rdma_put(handle, source, right, target, size), RDMA_SUCCESS, "");
}

/* A handle may remember the regions that it has used often, and must notice each change to them. */
static void change_regions_under(rdma_t *handle)
{
    int cells[4] = {0}, local[2] = {1, 2};
    rdma_slot_t outer, inner, bounds;
    OK(rdma_register_global(ctx, cells, sizeof cells, &outer));
    put_often(handle, local, &cells[1], sizeof local);
    OK(rdma_register_local(ctx, local, sizeof local - 1, &bounds));
    REFUSED_BY(handle, rdma_put(handle, local, right, &cells[1], sizeof local), RDMA_ERR_RANGE,
               "source's local region");
    REFUSED_BY(handle, rdma_get(handle, right, &cells[1], local, sizeof local), RDMA_ERR_RANGE,
               "destination's local region");
    OK(rdma_deregister(ctx, bounds));
    put_often(handle, local, &cells[1], sizeof local);
    OK(rdma_register_global(ctx, &cells[1], sizeof *cells, &inner));
    OK(rdma_set_region_name(ctx, inner, "inner"));
    put_often(handle, &me, &cells[0], sizeof me);
    REFUSED_BY(handle, rdma_put(handle, local, right, &cells[1], sizeof local), RDMA_ERR_RANGE,
               "\"inner\"");
    put_often(handle, &me, &cells[1], sizeof me);
    OK(rdma_fence(ctx));
    ck_assert(cells[0] == left && cells[1] == left && cells[2] == 2);
    OK(rdma_deregister(ctx, inner));
    OK(rdma_deregister(ctx, outer));
    REFUSED_BY(handle, rdma_put(handle, &me, right, &cells[1], sizeof me), RDMA_ERR_UNREGISTERED,
               "in no global region");
    REFUSED_BY(handle, rdma_put_at(handle, &me, right, inner, 0, sizeof me), RDMA_ERR_UNREGISTERED,
               "stale");
}

START_TEST(a_queue_sees_regions_come_and_go_as_its_context_does)
{
    change_regions_under(ctx);
    change_regions_under(queue_of(0));
}
END_TEST

START_TEST(a_binding_can_prepare_a_transfer_on_a_queue)
{
    static char bytes[LARGE];
    rdma_t *queue = queue_of(0);
    rdma_remote_t remote;
    rdma_slot_t slot, found;
    size_t offset;
    void *scratch;
    OK(rdma_register_global(ctx, bytes, sizeof bytes, &slot));
    OK(rdma_find_remote(queue, bytes + 5, right, &remote));
    ck_assert(remote.offset == 5 && remote.peer_size == sizeof bytes);
    ck_assert(rdma_needs_capture(queue, &remote, 8) && !rdma_needs_capture(queue, bytes, 8));
    OK(rdma_find_slot(queue, bytes + 7, &found, &offset));
    ck_assert(found == slot && offset == 7 && !rdma_is_device(queue, bytes));
    OK(rdma_scratch(queue, sizeof bytes, &scratch));
    fill(scratch, sizeof bytes, (uint64_t)me, 0);
    OK(rdma_put(queue, scratch, right, bytes, sizeof bytes));
    OK(rdma_fence(ctx));
    ck_assert(is_filled(bytes, sizeof bytes, (uint64_t)left, 0));
}
END_TEST

/* The message names the call, and says why it is refused. */
#define NOT_ON_A_QUEUE(function, ...)                                                              \
    do {                                                                                           \
        REFUSED_BY(queue, function(__VA_ARGS__), RDMA_ERR_ARGUMENT, "thread queue");               \
        REFUSED_BY(queue, RDMA_ERR_ARGUMENT, RDMA_ERR_ARGUMENT, #function ": ");                   \
    } while (0)

static void ignore_fact(const char *group, const char *name, const char *value, void *data)
{
    (void)group, (void)name, (void)value, (void)data;
}

static void refuse_calls_on_regions(rdma_t *queue, int *cell, rdma_slot_t slot, void *block)
{
    NOT_ON_A_QUEUE(rdma_register_global, queue, cell, 1, NULL);
    NOT_ON_A_QUEUE(rdma_register_local, queue, cell, 1, NULL);
    NOT_ON_A_QUEUE(rdma_register_global_as, queue, cell, 1, RDMA_HOST, NULL);
    NOT_ON_A_QUEUE(rdma_register_local_as, queue, cell, 1, RDMA_HOST, NULL);
    REFUSED_BY(queue, rdma_register_array(queue, cell, 1, NULL, NULL, NULL), RDMA_ERR_ARGUMENT,
               "thread queue");
    NOT_ON_A_QUEUE(rdma_deregister, queue, slot);
    NOT_ON_A_QUEUE(rdma_deregister_later, queue, slot, 1);
    NOT_ON_A_QUEUE(rdma_find, queue, cell, &slot, NULL);
    NOT_ON_A_QUEUE(rdma_alloc, queue, 8, RDMA_HOST, &block, NULL);
    REFUSED_BY(queue, rdma_alloc_array(queue, 8, NULL, &block, NULL, NULL), RDMA_ERR_ARGUMENT,
               "rdma_alloc: ");
    NOT_ON_A_QUEUE(rdma_free, queue, block);
    NOT_ON_A_QUEUE(rdma_set_region_name, queue, slot, "name");
    NOT_ON_A_QUEUE(rdma_set_region_elem_size, queue, slot, 4);
}

static void refuse_calls_on_supersteps(rdma_t *queue, int *cell)
{
    const rdma_message_t *inbox;
    size_t count;
    NOT_ON_A_QUEUE(rdma_allreduce, queue, cell, cell, 1, RDMA_TYPE_INT32, RDMA_OP_SUM);
    NOT_ON_A_QUEUE(rdma_exscan, queue, cell, cell, 1, RDMA_TYPE_INT32, RDMA_OP_SUM);
    NOT_ON_A_QUEUE(rdma_broadcast, queue, cell, cell, 1, 0);
    NOT_ON_A_QUEUE(rdma_allgather, queue, cell, cell, 0);
    NOT_ON_A_QUEUE(rdma_allreduce_exact, queue, &(rdma_exact_t){{0}}, &(double){0}, 1);
    NOT_ON_A_QUEUE(rdma_discard, queue);
    NOT_ON_A_QUEUE(rdma_inbox, queue, &inbox, &count);
    NOT_ON_A_QUEUE(rdma_fence, queue);
    NOT_ON_A_QUEUE(rdma_fence_begin, queue);
    NOT_ON_A_QUEUE(rdma_fence_test, queue, cell);
    NOT_ON_A_QUEUE(rdma_fence_end, queue);
    NOT_ON_A_QUEUE(rdma_fence_peers, queue, &right, 1);
}

static void refuse_calls_on_contexts(rdma_t *queue)
{
    rdma_t *other;
    NOT_ON_A_QUEUE(rdma_thread_queue, queue, 1, &other);
    NOT_ON_A_QUEUE(rdma_describe, queue, ignore_fact, NULL);
    NOT_ON_A_QUEUE(rdma_stats_start, queue);
    NOT_ON_A_QUEUE(rdma_stats_get, queue, RDMA_STAT_SUPERSTEPS, &(int64_t){0});
    NOT_ON_A_QUEUE(rdma_set_error_handler, queue, NULL, NULL);
    NOT_ON_A_QUEUE(rdma_set_stream, queue, NULL);
    NOT_ON_A_QUEUE(rdma_refuse_collective, queue, RDMA_ERR_PID, NULL, NULL);
    NOT_ON_A_QUEUE(rdma_finalize_later, queue);
    NOT_ON_A_QUEUE(rdma_finalize, queue);
    ck_assert_ptr_null(rdma_transport_name(queue, me));
}

static void refuse_calls_on_plans(rdma_t *queue)
{
    rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}};
    const rdma_field_t field = {.elem_size = 8, .interior = {1}};
    const int64_t id = me;
    size_t extent = 100, first, count;
    rdma_halo_t *halo;
    NOT_ON_A_QUEUE(rdma_grid_choose, queue, &extent, &grid);
    NOT_ON_A_QUEUE(rdma_grid_from_cart, queue, MPI_COMM_WORLD, &grid);
    NOT_ON_A_QUEUE(rdma_grid_block, queue, &grid, me, &extent, &first, &count);
    NOT_ON_A_QUEUE(rdma_halo_create, queue, &grid, 1, &field, 0, &halo);
    NOT_ON_A_QUEUE(rdma_halo_create_faces, queue, 0, NULL, 0, &halo);
    NOT_ON_A_QUEUE(rdma_halo_create_line, queue, left, right, 0, 0, &halo);
    NOT_ON_A_QUEUE(rdma_halo_create_index, queue, 1, 0, &id, RDMA_TYPE_INT32, 1, 0, &halo);
    NOT_ON_A_QUEUE(rdma_halo_create_shared_points, queue, 1, &id, RDMA_TYPE_INT32, 1, 0, &halo);
}

/* Only pid 0 makes the calls, as none of them is collective on a queue. */
START_TEST(every_other_call_is_refused_and_changes_nothing)
{
    int cell = -1;
    rdma_slot_t slot;
    void *block;
    rdma_t *queue = queue_of(0);
    OK(rdma_stats_start(ctx));
    OK(rdma_register_global(ctx, &cell, sizeof cell, &slot));
    OK(rdma_alloc(ctx, 8, RDMA_HOST, &block, NULL));
    OK(rdma_put(queue, &me, right, &cell, sizeof me));
    if (me == 0) {
        refuse_calls_on_regions(queue, &cell, slot, block);
        refuse_calls_on_supersteps(queue, &cell);
        refuse_calls_on_contexts(queue);
        refuse_calls_on_plans(queue);
    }
    ck_assert_str_eq(rdma_last_error(ctx), "");
    OK(rdma_fence(ctx));
    ck_assert_int_eq(cell, left);
}
END_TEST

/* Gives the segment that holds MPI's code the protection `*access`. If that segment holds this
 * function too, MPI is linked statically, and it is left alone. */
static int protect_mpi(struct dl_phdr_info *object, size_t size, void *access)
{
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    (void)size;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        const uintptr_t start = object->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && (uintptr_t)PMPI_Comm_rank - start < part->p_memsz &&
            (uintptr_t)protect_mpi - start >= part->p_memsz)
            return !mprotect((void *)(start / page * page), start % page + part->p_memsz,
                             *(int *)access);
    }
    return 0;
}

/* MPI's code cannot be executed meanwhile, so any call of it would be a segmentation fault. */
START_TEST(a_queue_never_calls_mpi)
{
    for (size_t turn = 0; turn < (size_t)2 * TRANSFER_KINDS; turn++) {
        struct trial trial;
        open_trial(&trial, turn / 2, turn % 2 ? LARGE_COUNT : 2);
        if (!dl_iterate_phdr(protect_mpi, &(int){PROT_READ}) && turn == 0)
            puts("MPI is no shared library, so its calls from a queue would go unnoticed");
        rdma_t *queue = queue_of((int)turn);
        QUEUE_TRIAL(&trial, queue);
        REFUSED_BY(queue, rdma_send(queue, &me, -1, 1), RDMA_ERR_PID, "no pid");
        dl_iterate_phdr(protect_mpi, &(int){PROT_READ | PROT_EXEC});
        OK(rdma_fence(ctx));
        EXPECT_DONE(&trial);
        close_trial(&trial);
    }
}
END_TEST

/* The queue has made each call before, so it is not only a first call that looks. */
static void open_and_use(struct trial trials[TRANSFER_KINDS], rdma_t *queue)
{
    for (size_t kind = 0; kind < TRANSFER_KINDS; kind++)
        open_trial(&trials[kind], kind, 2);
    for (size_t kind = 0; kind < TRANSFER_KINDS; kind++)
        QUEUE_TRIAL(&trials[kind], queue);
}

static void expect_refusals(struct trial trials[TRANSFER_KINDS], rdma_t *queue,
                            rdma_status_t status, const char *words)
{
    for (struct trial *trial = trials; trial < trials + TRANSFER_KINDS; trial++) {
        trial->calls = 0;
        REFUSED_BY(queue, trial_queue(trial, queue), status, words);
        REFUSED_BY(queue, status, status, trial->kind->name);
        REFUSED(trial_queue(trial, ctx), status, words);
    }
}

START_TEST(queues_are_busy_in_a_split_or_unfinished_fence)
{
    struct trial trials[TRANSFER_KINDS];
    static char bytes[MIB];
    rdma_t *queue = queue_of(2);
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    open_and_use(trials, queue);
    OK(rdma_fence_begin(ctx));
    expect_refusals(trials, queue, RDMA_ERR_BUSY, " fence");
    OK(rdma_fence_end(ctx));
    for (size_t kind = 0; kind < TRANSFER_KINDS; kind++) {
        EXPECT_DONE(&trials[kind]);
        trial_reset(&trials[kind]);
    }

    OK(fence_of_kind(ctx, PEER_FENCE));
    OK(rdma_put(ctx, bytes, right, bytes, sizeof bytes));
    spied.fail_at = spied.allocations + 1;
    REFUSED(fence_of_kind(ctx, PEER_FENCE), RDMA_ERR_NO_MEMORY, "memory");
    spied.fail_at = 0;
    expect_refusals(trials, queue, RDMA_ERR_BUSY, " fence");
    REFUSED(rdma_discard(ctx), RDMA_ERR_BUSY, "rdma_fence_peers again");
    OK(fence_of_kind(ctx, PEER_FENCE));
    for (size_t kind = 0; kind < TRANSFER_KINDS; kind++) {
        EXPECT_UNTOUCHED(&trials[kind]);
        QUEUE_TRIAL(&trials[kind], queue);
        OK(rdma_fence(ctx));
        EXPECT_DONE(&trials[kind]);
        close_trial(&trials[kind]);
    }
}
END_TEST

START_TEST(rdma_check_watches_the_sources_of_a_queue)
{
    static char from[LARGE], to[LARGE];
    close_context();
    open_context_with("RDMA_CHECK", "1");
    OK(rdma_stats_start(ctx));
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    for (int changed = 0; changed < 2; changed++) {
        OK(rdma_put(queue_of(0), from, right, to, 100));
        OK(rdma_put(queue_of(9), from + 100, right, to + 100, LARGE - 100));
        from[LARGE - 1] = (char)(from[LARGE - 1] + changed);
        OK(rdma_fence(ctx));
        ck_assert_int_eq(counter(RDMA_STAT_CHECK_ERRORS), changed);
    }
}
END_TEST

GROUP("thread-queues", SETUP_CONTEXT, &an_index_has_one_queue_which_ends_with_its_context,
      &each_queue_has_its_own_message_and_the_contexts_handler,
      &a_queue_sees_regions_come_and_go_as_its_context_does,
      &a_binding_can_prepare_a_transfer_on_a_queue,
      &every_other_call_is_refused_and_changes_nothing, &a_queue_never_calls_mpi,
      &queues_are_busy_in_a_split_or_unfinished_fence, &rdma_check_watches_the_sources_of_a_queue);

/* Pid 0's fence times out. This leaves a failed context behind, with its memory. */
START_TEST(queues_fail_after_a_final_error)
{
    static struct trial trials[TRANSFER_KINDS];
    open_context();
    rdma_t *queue = queue_of(2);
    open_and_use(trials, queue);
    meet();
    if (me == 0) {
        set_timeout(0.03);
        REFUSED(rdma_fence(ctx), RDMA_ERR_TIMEOUT, "waited");
        expect_refusals(trials, queue, RDMA_ERR_TIMEOUT, "unusable: in superstep 1, waited");
        REFUSED(rdma_thread_queue(ctx, 3, &queue), RDMA_ERR_TIMEOUT, "unusable");
    }
    meet();
}
END_TEST

GROUP("failed-queues", SETUP_MPI, &queues_fail_after_a_final_error);
