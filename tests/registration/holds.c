/* A block with a hold keeps its bytes until both owners have let go, and no longer. */
#include "support/faults.h"
#include "support/pages.h"

#include "mpi/identity.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define SHARED_SIZE (100 * KIB + 8)

struct array {
    char *bytes;
    size_t size;
    rdma_slot_t slot;
    rdma_hold_t *hold;
};

static uint64_t key_of(const struct array *array)
{
    return (uintptr_t)array->bytes;
}

static struct array new_array(size_t size)
{
    struct array array = {.size = size};
    OK(rdma_alloc_array(ctx, size, NULL, (void **)&array.bytes, &array.slot, &array.hold));
    EXPECT(array.hold && (uintptr_t)array.bytes % 64 == 0 && is_zero(array.bytes, size),
           "a new array of %zu bytes", size);
    fill(array.bytes, size, key_of(&array), 0);
    return array;
}

static void expect_intact(const struct array *array)
{
    EXPECT(is_filled(array->bytes, array->size, key_of(array), 0), "an array of %zu bytes changed",
           array->size);
}

static bool shares_memory(void)
{
    for (int pid = 0; pid < nprocs; pid++) {
        if (strcmp(rdma_transport_name(ctx, pid), "shm") == 0)
            return true;
    }
    return false;
}

enum ending { FREE, DEREGISTER_LATER, FINALIZE, FINALIZE_LATER, ENDINGS };

/* Leaves a context open, which has had the chance to release what was abandoned. */
static void end_region(const struct array *array, enum ending ending)
{
    if (ending == FREE)
        OK(rdma_free(ctx, array->bytes));
    if (ending == DEREGISTER_LATER)
        OK(rdma_deregister_later(ctx, array->slot, 0));
    if (ending == FINALIZE || ending == FINALIZE_LATER) {
        OK(ending == FINALIZE ? rdma_finalize(ctx) : rdma_finalize_later(ctx));
        open_context();
    }
}

/* The last process lets go first, and the others last. */
static void outlive(size_t size, enum ending ending)
{
    snprintf(test_position, sizeof test_position, "%zu bytes, ending %d: ", size, ending);
    const bool early = me == nprocs - 1;
    struct array array = new_array(size);
    EXPECT((mapped_bytes(array.bytes) > 0) == (shares_memory() && size > page_size()), "sharing");
    if (early)
        rdma_release_hold(array.hold);
    uint64_t key = 0;
    char *copy = must_allocate(size + 1);
    MPI_Sendrecv(&(uint64_t){key_of(&array)}, 1, MPI_UINT64_T, left, 0, &key, 1, MPI_UINT64_T,
                 right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    OK(rdma_get_at(ctx, right, array.slot, 0, copy, size));
    OK(rdma_fence(ctx));
    EXPECT(is_filled(copy, size, key, 0), "the neighbour's bytes");
    free(copy);

    end_region(&array, ending);
    const struct array next = new_array(size);
    REFUSED(rdma_put_at(ctx, &me, right, array.slot, 0, 1), RDMA_ERR_UNREGISTERED, "slot");
    if (!early) {
        expect_intact(&array);
        rdma_release_hold(array.hold);
    }
    expect_intact(&next);
    OK(rdma_free(ctx, next.bytes));
    rdma_release_hold(next.hold);
}

START_TEST(the_bytes_outlive_every_end_of_their_region)
{
    const size_t sizes[] = {0, KIB, SHARED_SIZE};
    const long live = spied.live_bytes;
    open_context();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (enum ending ending = 0; ending < ENDINGS; ending++)
            outlive(sizes[i], ending);
    }
    test_position[0] = '\0';
    close_context();
    rdma_release_hold(NULL);
    EXPECT(mapped_bytes(NULL) == 0 && spied.live_bytes == live, "memory leaks");
}
END_TEST

/* There are more turns than arenas, and each block fills one. */
START_TEST(a_loop_reuses_its_room)
{
    size_t mapped = 0;
    long live = 0;
    open_context();
    for (int turn = 0; turn < 80; turn++) {
        char *bytes = NULL;
        rdma_hold_t *hold = NULL;
        OK(rdma_alloc_array(ctx, MIB, NULL, (void **)&bytes, NULL, &hold));
        EXPECT(is_zero(bytes, MIB) && (mapped_bytes(bytes) > 0) == shares_memory(), "turn %d",
               turn);
        mapped = turn == 1 ? mapped_bytes(NULL) : mapped;
        live = turn == 1 ? spied.live_bytes : live;
        EXPECT(turn < 1 || (mapped_bytes(NULL) <= mapped && spied.live_bytes <= live + 256),
               "turn %d takes more", turn);
        if (turn % 2)
            rdma_release_hold(hold);
        bytes[0] = bytes[MIB - 1] = 1;
        OK(rdma_free(ctx, bytes));
        if (turn % 2 == 0)
            rdma_release_hold(hold);
    }
    close_context();
}
END_TEST

/* A second mapping of the whole segment, which shows its pages even after the library has unmapped
 * them. `bytes` is pid 0's first array, and so one page into it. */
static struct stretch watch_segment(char *bytes)
{
    const size_t size = mapped_bytes(bytes);
    char *view = mremap(bytes - page_size(), 0, size, MREMAP_MAYMOVE);
    ck_assert_ptr_ne(view, MAP_FAILED);
    return (struct stretch){view, size};
}

START_TEST(pages_go_with_the_last_owner)
{
    for (int keeps = 0; keeps < 2; keeps++) {
        pretended_mpi = keeps ? "MVAPICH2 in the guise of " OWN_MPI : NULL;
        open_context();
        for (int holder_last = 0; holder_last < 2; holder_last++) {
            const struct array array = new_array(MIB);
            const size_t before = resident_pages(array.bytes, MIB);
            holder_last ? OK(rdma_free(ctx, array.bytes)) : rdma_release_hold(array.hold);
            EXPECT(before > 0 && resident_pages(array.bytes, MIB) == before, "pages went early");
            holder_last ? rdma_release_hold(array.hold) : OK(rdma_free(ctx, array.bytes));
            ck_assert_uint_eq(resident_pages(array.bytes, MIB), keeps ? before : 0);
        }
        close_context();
        pretended_mpi = NULL;
    }
}
END_TEST

/* Only pid 0 holds on, to two arrays among others in one segment. */
START_TEST(a_closed_context_leaves_only_the_held_pages)
{
    open_context();
    struct array arrays[4];
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        void *plain = NULL;
        arrays[i] = new_array(SHARED_SIZE);
        OK(rdma_alloc(ctx, 1000, RDMA_HOST, &plain, NULL));
    }
    const struct stretch view = me == 0 ? watch_segment(arrays[0].bytes) : (struct stretch){0};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        if (me > 0 || i % 2)
            rdma_release_hold(arrays[i].hold);
    }
    close_context();
    meet();
    const size_t most = SHARED_SIZE / page_size() + 2;
    for (size_t held = 2; me == 0 && held > 0; held--) {
        const size_t resident = resident_pages(view.base, view.size);
        EXPECT(resident >= held * (most - 2) && resident <= held * most, "%zu pages stay",
               resident);
        ck_assert_uint_le(mapped_bytes(NULL), view.size + held * most * page_size());
        expect_intact(&arrays[2 * held - 2]);
        rdma_release_hold(arrays[2 * held - 2].hold);
    }
    if (me == 0) {
        ck_assert_uint_eq(resident_pages(view.base, view.size), 0);
        munmap(view.base, view.size);
    }
    ck_assert_uint_eq(mapped_bytes(NULL), 0);
}
END_TEST

/* Each would be a mapping of its own after the close. */
START_TEST(only_so_many_small_blocks_are_shared)
{
    static struct array arrays[4098];
    if (skips_for_small_shm())
        return;
    open_context();
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        arrays[i] = new_array(i + 1 < COUNT_OF(arrays) ? page_size() + 8 : MIB);
    ck_assert_uint_gt(mapped_bytes(arrays[4095].bytes), 0);
    ck_assert_uint_eq(mapped_bytes(arrays[4096].bytes), 0);
    ck_assert_uint_gt(mapped_bytes(arrays[4097].bytes), 0);
    close_context();
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        expect_intact(&arrays[i]);
        rdma_release_hold(arrays[i].hold);
    }
    ck_assert_uint_eq(mapped_bytes(NULL), 0);
}
END_TEST

enum { COLLECTED = 24 };
static struct array garbage[COLLECTED];
static atomic_size_t dropped;

static void *collect(void *damaged)
{
    for (size_t i = 0; i < COLLECTED; i++) {
        while (dropped <= i)
            sched_yield();
        *(bool *)damaged |= !is_filled(garbage[i].bytes, garbage[i].size, key_of(&garbage[i]), 0);
        rdma_release_hold(garbage[i].hold);
    }
    return NULL;
}

/* It lets go of one half while the context frees and allocates, and of the rest while it closes. */
START_TEST(another_thread_may_let_go_at_any_time)
{
    for (uint64_t turn = 0; turn < amount(2, 200); turn++) {
        bool damaged = false;
        pthread_t collector;
        dropped = 0;
        open_context();
        ck_assert_int_eq(pthread_create(&collector, NULL, collect, &damaged), 0);
        for (size_t i = 0; i < COLLECTED; i++) {
            garbage[i] = new_array(i % 3 ? SHARED_SIZE : KIB);
            if (i < COLLECTED / 2) {
                dropped++;
                OK(rdma_free(ctx, garbage[i].bytes));
            }
        }
        dropped = COLLECTED;
        close_context();
        ck_assert_int_eq(pthread_join(collector, NULL), 0);
        EXPECT(!damaged && mapped_bytes(NULL) == 0, "turn %d", (int)turn);
    }
}
END_TEST

START_TEST(a_forked_child_frees_nothing)
{
    open_context();
    const struct array closed = new_array(SHARED_SIZE);
    end_region(&closed, FINALIZE);
    const struct array arrays[] = {closed, new_array(SHARED_SIZE), new_array(SHARED_SIZE)};
    end_region(&arrays[1], FREE);
    const pid_t child = fork();
    if (child == 0) {
        rdma_free(ctx, arrays[2].bytes);
        rdma_finalize(ctx);
        for (size_t i = 0; i < COUNT_OF(arrays); i++)
            rdma_release_hold(arrays[i].hold);
        _exit(0);
    }
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        expect_intact(&arrays[i]);
        rdma_release_hold(arrays[i].hold);
    }
    close_context();
}
END_TEST

/* Gives whether the call made that many allocations. The sizes differ, so that it gathers them. */
static bool fail_allocation(long number, size_t size)
{
    struct array array = {.size = size + (size_t)me};
    open_context();
    spied.fail_at = me == 0 ? spied.allocations + number : 0;
    const rdma_status_t status = rdma_alloc_array(ctx, array.size, &(rdma_array_t){.type = "int8"},
                                                  (void **)&array.bytes, NULL, &array.hold);
    int struck = spied.allocations >= spied.fail_at;
    spied.fail_at = 0;
    MPI_Bcast(&struck, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (status) {
        REFUSED(status, RDMA_ERR_NO_MEMORY, "no memory");
        EXPECT(struck && !array.hold, "a refusal");
        array = new_array(array.size);
    }
    fill(array.bytes, array.size, key_of(&array), 0);
    close_context();
    expect_intact(&array);
    rdma_release_hold(array.hold);
    return struck;
}

START_TEST(any_allocation_may_fail)
{
    const long live = spied.live_bytes;
    long number = 1;
    while (fail_allocation(number, SHARED_SIZE))
        number++;
    EXPECT(number > 5, "only %ld allocations", number);
    EXPECT(mapped_bytes(NULL) == 0 && spied.live_bytes == live, "memory leaks");
}
END_TEST

GROUP("holds", SETUP_MPI, &the_bytes_outlive_every_end_of_their_region, &a_loop_reuses_its_room,
      &another_thread_may_let_go_at_any_time, &a_forked_child_frees_nothing,
      &any_allocation_may_fail);
GROUP("shared-holds", SETUP_MPI, &pages_go_with_the_last_owner,
      &a_closed_context_leaves_only_the_held_pages, &only_so_many_small_blocks_are_shared);
