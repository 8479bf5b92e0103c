/* Memory that a network card cannot register. Without a card these tests see what MPI is given;
 * tests/transport/verbs.sh runs them where a mistake hangs or aborts. */
#include "util/process.h"

#include "support/harness.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LARGE (256 * KIB) /* a multiple of any page */
#define REGION (3 * LARGE)
#define WRITABLE (PROT_READ | PROT_WRITE)

/* Of the last pid's region. Transfers use its first two thirds. */
enum kind {
    PLAIN,
    SHARED_ANONYMOUS,
    PRIVATE_FILE,
    SHARED_FILE,
    HOLE_IN_THE_LAST_THIRD,
    LAST_THIRD_PAST_THE_FILE,
    READ_ONLY, /* from here on, it cannot be written */
    READ_ONLY_IN_THE_MIDDLE,
    READ_ONLY_PRIVATE_FILE,
    READ_ONLY_SHARED_FILE,
    KINDS
};

static char ordinary[REGION];

static bool is_last(void)
{
    return me == nprocs - 1;
}

static const char *file_directory(void)
{
    return getenv("TEST_FILES") ? getenv("TEST_FILES") : ".";
}

static bool gets_window(enum kind kind)
{
    struct statfs system;
    ck_assert_int_eq(statfs(file_directory(), &system), 0);
    return kind < SHARED_FILE || (kind == SHARED_FILE && system.f_type == TMPFS_MAGIC);
}

static char *map_file(size_t length, int rights, int sharing)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/pinning-XXXXXX", file_directory());
    const int file = mkstemp(path);
    fill(ordinary, length, (uint64_t)me, 0);
    EXPECT(file >= 0 && write(file, ordinary, length) == (ssize_t)length, "cannot write %s", path);
    char *bytes = mmap(NULL, REGION, rights, sharing, file, 0);
    EXPECT(bytes != MAP_FAILED, "cannot map %s: %s", path, strerror(errno));
    unlink(path);
    close(file);
    return bytes;
}

/* Filled with the caller's pid as the key. */
static char *map_region(enum kind kind)
{
    if (kind == PRIVATE_FILE || kind == SHARED_FILE)
        return map_file(REGION, WRITABLE, kind == SHARED_FILE ? MAP_SHARED : MAP_PRIVATE);
    if (kind >= READ_ONLY_PRIVATE_FILE)
        return map_file(REGION, PROT_READ,
                        kind == READ_ONLY_SHARED_FILE ? MAP_SHARED : MAP_PRIVATE);
    if (kind == LAST_THIRD_PAST_THE_FILE)
        return map_file(2 * LARGE, WRITABLE, MAP_PRIVATE);

    const int sharing = kind == SHARED_ANONYMOUS ? MAP_SHARED : MAP_PRIVATE;
    char *bytes = mmap(NULL, REGION, WRITABLE, sharing | MAP_ANONYMOUS, -1, 0);
    ck_assert(bytes != MAP_FAILED);
    fill(bytes, REGION, (uint64_t)me, 0);
    if (kind == READ_ONLY)
        mprotect(bytes, REGION, PROT_READ);
    if (kind == READ_ONLY_IN_THE_MIDDLE)
        mprotect(bytes + LARGE, LARGE / 2, PROT_READ);
    if (kind == HOLE_IN_THE_LAST_THIRD)
        munmap(bytes + 2 * LARGE, (size_t)getpagesize());
    return bytes;
}

static void fence(bool among_peers)
{
    OK(among_peers ? rdma_fence_peers(ctx, (int[]){left, right}, 2) : rdma_fence(ctx));
}

static void read_both_ways(char *region, char *other, size_t size, bool among_peers)
{
    memset(other, 0, size);
    OK(rdma_get(ctx, right, region, other, size));
    fence(among_peers);
    EXPECT(is_filled(other, size, (uint64_t)right, 0), "a get from the region went wrong");
    memset(other, 0, size);
    OK(rdma_put(ctx, region, right, other, size));
    fence(among_peers);
    EXPECT(is_filled(other, size, (uint64_t)left, 0), "a put from the region went wrong");
}

/* Leaves the region as it was filled. */
static void write_both_ways(char *region, char *other, size_t size, bool among_peers)
{
    fill(other, size, (uint64_t)left, 0);
    OK(rdma_put(ctx, other, right, region, size));
    fence(among_peers);
    EXPECT(is_filled(region, size, (uint64_t)((left + nprocs - 1) % nprocs), 0),
           "a put into the region went wrong");
    memset(region, 0, size);
    OK(rdma_get(ctx, right, other, region, size));
    fence(among_peers);
    EXPECT(is_filled(region, size, (uint64_t)me, 0), "a get into the region went wrong");
}

static bool uses_windows(void)
{
    return strcmp(rdma_transport_name(ctx, (me + nprocs / 2) % nprocs), "rma") == 0;
}

/* Also makes auto choose. */
static void give_ordinary_a_window(void)
{
    OK(rdma_register_global(ctx, ordinary, sizeof ordinary, NULL));
    OK(rdma_put(ctx, ordinary, right, ordinary + LARGE, LARGE));
    OK(rdma_fence(ctx));
}

START_TEST(only_memory_that_can_be_registered_gets_a_window)
{
    give_ordinary_a_window();
    for (enum kind kind = KINDS; kind-- > 0;) { /* those that get one come after all that do not */
        char *region = map_region(is_last() ? kind : PLAIN);
        rdma_slot_t slot;
        OK(rdma_register_global(ctx, region, REGION, &slot));
        const long windows = spied.windows;
        for (int among_peers = 0; among_peers < 2; among_peers++) {
            read_both_ways(region, ordinary, 2 * LARGE, among_peers);
            if (kind < READ_ONLY)
                write_both_ways(region, ordinary, 2 * LARGE, among_peers);
        }
        EXPECT(spied.windows - windows == (uses_windows() && gets_window(kind)),
               "kind %d got %ld windows", kind, spied.windows - windows);
        OK(rdma_deregister(ctx, slot));
        munmap(region, REGION);
    }
}
END_TEST

/* Each fence asks for the latest region that has no window. */
START_TEST(a_refused_region_is_not_tried_again)
{
    static char earlier[REGION];
    give_ordinary_a_window();
    char *refused = map_region(is_last() ? READ_ONLY : PLAIN);
    OK(rdma_register_global(ctx, earlier, sizeof earlier, NULL));
    OK(rdma_register_global(ctx, refused, REGION, NULL));
    for (int step = 0; step < 3; step++) {
        const struct spied before = spied;
        OK(rdma_get(ctx, right, earlier, ordinary, LARGE));
        OK(rdma_get(ctx, right, refused, ordinary + LARGE, LARGE));
        OK(rdma_fence(ctx));
        ck_assert_int_eq(spied.windows - before.windows, uses_windows() && step == 1);
        ck_assert(step < 2 || spied.collectives == before.collectives);
        if (transport_is("rma"))
            ck_assert_uint_eq(spied.got_bytes - before.got_bytes, 2 * LARGE);
    }
    munmap(refused, REGION);
}
END_TEST

static bool allow_all(const char *function)
{
    (void)function;
    return true;
}

static bool refuse_windows(const char *function)
{
    return strcmp(function, "MPI_Win_create") != 0;
}

static void swap_faces(size_t size)
{
    rdma_halo_t *halo;
    const rdma_face_t faces[] = {{.pid = right, .send_size = size},
                                 {.pid = left, .receive_size = size}};
    OK(rdma_halo_create_faces(ctx, 2, faces, 0, &halo));
    for (uint64_t step = 0; step < 2; step++) {
        void *buffer;
        OK(rdma_halo_send_buffer(halo, 0, &buffer));
        fill(buffer, size, step * 100 + (uint64_t)me, 0);
        OK(rdma_halo_exchange(halo, NULL));
        OK(rdma_halo_receive_buffer(halo, 1, &buffer));
        EXPECT(is_filled(buffer, size, step * 100 + (uint64_t)left, 0), "a face went wrong");
    }
    OK(rdma_halo_destroy(halo));
}

START_TEST(a_window_that_mpi_refuses_costs_only_itself)
{
    give_ordinary_a_window();
    for (int refusing = 1; refusing >= 0; refusing--) {
        char *region = map_region(PLAIN);
        rdma_slot_t slot;
        OK(rdma_register_global(ctx, region, REGION, &slot));
        may_call_mpi = refusing ? refuse_windows : allow_all;
        const long windows = spied.windows;
        read_both_ways(region, ordinary, LARGE, false);
        read_both_ways(region, ordinary, LARGE, false);
        ck_assert_int_eq(spied.windows - windows, uses_windows());
        const size_t put = spied.put_bytes;
        swap_faces(LARGE);
        ck_assert_int_eq(spied.put_bytes > put, transport_is("rma") && !refusing);
        OK(rdma_deregister(ctx, slot));
        munmap(region, REGION);
    }
}
END_TEST

GROUP("pinning", SETUP_CONTEXT, &only_memory_that_can_be_registered_gets_a_window,
      &a_refused_region_is_not_tried_again, &a_window_that_mpi_refuses_costs_only_itself);

static bool pretends_card;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
struct process_status __real_rdmai_process_status(void), __wrap_rdmai_process_status(void);

struct process_status __wrap_rdmai_process_status(void)
{
    struct process_status status = __real_rdmai_process_status();
    status.pinned = max_size(status.pinned, pretends_card);
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* A verbs device refuses a process whose credentials change, so there it must start without. */
static void drop_capability(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (!rdmai_process_status().may_lock_any)
        return;
    ck_assert_int_eq(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~(1U << CAP_IPC_LOCK);
    ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
}

/* Opens a context in which the last pid can pin `room` more bytes at most. False if the hard
 * limit leaves it fewer. */
static bool open_limited(size_t room)
{
    drop_capability();
    struct rlimit limit;
    pretends_card = true;
    ck_assert_int_eq(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
    const size_t wanted = rdmai_process_status().pinned + room;
    limit.rlim_cur = min_size(wanted, limit.rlim_max);
    ck_assert(!is_last() || setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    open_context();
    return limit.rlim_cur == wanted;
}

static void put_in_small_pieces(char *region, char *other, size_t size, bool among_peers)
{
    memset(other, 0, size);
    for (size_t at = 0; at < size; at += 16 * KIB)
        OK(rdma_put(ctx, region + at, right, other + at, 16 * KIB));
    fence(among_peers);
    EXPECT(is_filled(other, size, (uint64_t)left, 0), "small puts went wrong");
}

/* The spies count a buffer that MPI has to copy as one byte. */
START_TEST(no_window_fits_under_the_limit)
{
    const size_t size = 13 * MIB;
    const struct spied before = spied;
    open_limited(12 * MIB);
    char *region = must_allocate(size), *other = must_allocate(size);
    fill(region, size, (uint64_t)me, 0);
    OK(rdma_register_global(ctx, region, size, NULL));
    OK(rdma_register_global(ctx, other, size, NULL));
    read_both_ways(region, other, size, false);
    put_in_small_pieces(region, other, size, true);
    for (int step = 0; step < 3; step++) /* until the header buffers have grown, if they may */
        put_in_small_pieces(region, other, LARGE, false);
    swap_faces(size / 2);

    char *read_only = map_region(READ_ONLY);
    OK(rdma_register_global(ctx, read_only, REGION, NULL));
    read_both_ways(read_only, other, REGION, false);
    ck_assert(!uses_windows() && spied.windows == before.windows);
    ck_assert(!is_last() || spied.sent_bytes - before.sent_bytes < LARGE);
    close_context();
    munmap(read_only, REGION);
    free(region);
    free(other);
}
END_TEST

START_TEST(only_small_windows_fit_under_the_limit)
{
    const size_t size = 41 * MIB;
    const bool roomy = open_limited(40 * MIB);
    give_ordinary_a_window();
    ck_assert(!roomy || !transport_is("rma") || uses_windows());
    char *region = mmap(NULL, size, WRITABLE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(region != MAP_FAILED);
    fill(region, REGION, (uint64_t)me, 0);
    OK(rdma_register_global(ctx, region, size, NULL));
    const long windows = spied.windows;
    read_both_ways(region, ordinary, REGION, false);
    write_both_ways(region, ordinary, REGION, false);

    /* The last pid as the origin, with more than fits. */
    if (is_last())
        OK(rdma_get(ctx, 0, region, region, size));
    OK(rdma_fence(ctx));
    ck_assert(!is_last() || is_filled(region, REGION, 0, 0));
    swap_faces(4 * MIB);
    ck_assert_int_eq(spied.windows, windows);
    swap_faces(KIB);
    ck_assert_int_eq(spied.windows - windows, transport_is("rma") && uses_windows());
    close_context();
    munmap(region, size);
}
END_TEST

/* MPI_Put registers its source for writing. */
START_TEST(a_source_that_cannot_be_registered_is_sent)
{
    pretends_card = true;
    open_context();
    give_ordinary_a_window();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        char *source = map_region(kind);
        const size_t put = spied.put_bytes;
        OK(rdma_put(ctx, source, right, ordinary, 2 * LARGE));
        OK(rdma_fence(ctx));
        ck_assert(is_filled(ordinary, 2 * LARGE, (uint64_t)left, 0));
        const bool pinnable = kind < READ_ONLY && (kind != SHARED_FILE || gets_window(kind));
        EXPECT((spied.put_bytes - put >= LARGE) == (pinnable && uses_windows()),
               "%zu bytes of kind %d were put", spied.put_bytes - put, kind);
        munmap(source, REGION);
    }
    close_context();
}
END_TEST

/* The mappings have the same total size in every step. Odd steps leave their pages untouched. */
START_TEST(a_file_is_noticed_in_the_place_of_another_mapping)
{
    pretends_card = true;
    open_context();
    give_ordinary_a_window();
    if (gets_window(SHARED_FILE))
        puts("SKIP: files are kept in memory here, so they can be registered");
    char *old = map_region(SHARED_ANONYMOUS);
    for (uint64_t step = 0; step < 4; step++) {
        char *bytes = old;
        if (step > 0) {
            bytes = map_region(SHARED_FILE);
            munmap(old, REGION);
        }
        if (step % 2 == 0)
            memset(bytes, 0, REGION);
        fill(ordinary, REGION, step * 100 + (uint64_t)me, 0);
        const size_t got = spied.got_bytes;
        OK(rdma_get(ctx, right, ordinary, bytes, REGION));
        OK(rdma_fence(ctx));
        ck_assert(is_filled(bytes, REGION, step * 100 + (uint64_t)right, 0));
        const bool pinnable = step == 0 || gets_window(SHARED_FILE);
        EXPECT((spied.got_bytes > got) == (pinnable && uses_windows()), "step %d got %zu bytes",
               (int)step, spied.got_bytes - got);
        old = bytes;
    }
    munmap(old, REGION);
    close_context();
}
END_TEST

/* The limit stays, so these come last in a job. */
GROUP("pinning-limits", SETUP_MPI, &a_source_that_cannot_be_registered_is_sent,
      &a_file_is_noticed_in_the_place_of_another_mapping, &no_window_fits_under_the_limit,
      &only_small_windows_fit_under_the_limit);
