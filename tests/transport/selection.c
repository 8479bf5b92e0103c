/* How auto chooses between windows and messages, by timing both. TEST_FAR skews MPI_Wtime so that
 * the transport that it names wins. Needs two hosts. */
#include "support/harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The first size is above the eager limit of msg only, and the second above that of rma too. */
#define MIDDLING (100 * KIB)
#define LARGE (256 * KIB)

static char from[MIDDLING + 2 * LARGE], to[sizeof from];

static int across(void)
{
    return (me + nprocs / 2) % nprocs;
}

static void open_with(const char *faster)
{
    setenv("TEST_FAR", faster, 1);
    open_context();
    OK(rdma_register_global(ctx, from, sizeof from, NULL));
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
}

static void queue_transfers(void)
{
    fill(from, sizeof from, (uint64_t)me, 0);
    memset(to, 0, sizeof to);
    OK(rdma_put(ctx, from, across(), to, MIDDLING));
    OK(rdma_put(ctx, from + MIDDLING, across(), to + MIDDLING, LARGE));
    OK(rdma_get(ctx, across(), from + MIDDLING + LARGE, to + MIDDLING + LARGE, LARGE));
}

static void expect_arrival(const char *transport)
{
    ck_assert(is_filled(to, sizeof to, (uint64_t)across(), 0));
    ck_assert_str_eq(rdma_transport_name(ctx, across()), transport);
}

START_TEST(the_first_large_transfer_makes_all_choose_the_faster)
{
    for (int windows = 0; windows < 2; windows++) {
        const char *faster = windows ? "rma" : "msg";
        spied.windows = 0;
        open_with(faster);
        OK(rdma_put(ctx, from, across(), to, KIB));
        OK(rdma_put(ctx, from, me, to + LARGE, LARGE));
        OK(rdma_fence(ctx));
        queue_transfers();
        OK(rdma_fence_peers(ctx, (int[]){across()}, 1));
        expect_arrival("msg");
        ck_assert_int_eq(spied.windows, 0);

        OK(rdma_put(ctx, from, across(), to, me == 1 ? LARGE : 0));
        OK(rdma_fence(ctx));
        ck_assert_str_eq(rdma_transport_name(ctx, across()), faster);
        const struct spied before = spied;
        queue_transfers();
        OK(rdma_fence(ctx));
        expect_arrival(faster);
        ck_assert_int_eq(spied.put_bytes - before.put_bytes >= LARGE, windows);
        ck_assert_uint_eq(spied.got_bytes - before.got_bytes, windows ? LARGE : 0);
        ck_assert_int_eq(spied.windows, windows ? 3 : 1);
        close_context();
    }
}
END_TEST

static const char *doomed;
static long spared;

static bool may_call(const char *function)
{
    return !doomed || strcmp(function, doomed) != 0 || spared-- > 0;
}

START_TEST(windows_that_fail_mean_messages)
{
    /* The library's first put checks that windows work, and its second is timed. */
    const char *const calls[] = {"MPI_Win_create", "MPI_Get", "MPI_Put"};
    may_call_mpi = may_call;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        open_with("rma");
        doomed = i == 0 || me == 0 ? calls[i] : NULL;
        spared = i < 2 ? 0 : 2;
        spied.windows = 0;
        for (int step = 0; step < 2; step++) {
            queue_transfers();
            OK(rdma_fence(ctx));
            expect_arrival("msg");
        }
        ck_assert_int_eq(spied.windows, 1);
        doomed = NULL;
        close_context();
    }
}
END_TEST

/* The first allocation is for the bounce window, and the next are for the fence's schedule. */
START_TEST(the_fence_that_chooses_may_lack_memory)
{
    for (long nth = 1; nth <= 3; nth++) {
        open_with("rma");
        OK(rdma_put(ctx, from, across(), to, 8));
        OK(rdma_fence(ctx));
        queue_transfers();
        spied.fail_at = me == 1 ? spied.allocations + nth : 0;
        rdma_status_t status = rdma_fence(ctx);
        spied.fail_at = 0;
        if (status) {
            REFUSED(status, RDMA_ERR_NO_MEMORY, "memory");
            OK(rdma_fence(ctx));
        }
        ck_assert(is_filled(to, sizeof to, (uint64_t)across(), 0));
        close_context();
    }
}
END_TEST

GROUP("transport-selection", SETUP_MPI, &the_first_large_transfer_makes_all_choose_the_faster,
      &windows_that_fail_mean_messages, &the_fence_that_chooses_may_lack_memory);

static void kill_on_attach(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ck_assert_int_eq(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter}),
        0);
}

/* With RDMA_SINGLE_COPY=off, on an MPI whose windows use process_vm_readv unless told not to. */
START_TEST(windows_never_make_a_sandbox_kill)
{
    kill_on_attach();
    open_with("rma");
    queue_transfers();
    OK(rdma_fence(ctx));
    expect_arrival(transport_is("rma") ? "rma" : "msg");
    close_context();
}
END_TEST

GROUP("sandboxed-windows", SETUP_MPI, &windows_never_make_a_sandbox_kill);

/* The job fails if its MPI_Finalize is killed. */
START_TEST(a_sandboxed_job_reaches_its_end)
{
    kill_on_attach();
    open_context();
    OK(rdma_fence(ctx));
    close_context();
}
END_TEST

GROUP("sandboxed-end", SETUP_MPI, &a_sandboxed_job_reaches_its_end);

START_TEST(rma_is_refused_before_a_sandbox_kills)
{
    kill_on_attach();
    setenv("RDMA_ON_ERROR", "silent", 1);
    ck_assert_int_eq(rdma_init(MPI_COMM_WORLD, &ctx), RDMA_ERR_UNSUPPORTED);
    ck_assert_ptr_nonnull(strstr(rdma_last_error(NULL), "RDMA_SINGLE_COPY=off forbids"));
}
END_TEST

GROUP("sandboxed-init", SETUP_MPI, &rma_is_refused_before_a_sandbox_kills);

/* Open MPI keeps a window's state in a file, which it cannot create in these jobs. */
START_TEST(no_window_is_tried_without_its_file)
{
    spied.windows = 0;
    open_with("rma");
    queue_transfers();
    OK(rdma_fence(ctx));
    expect_arrival("msg");
    ck_assert_int_eq(spied.windows, 0);
    close_context();
}
END_TEST

GROUP("window-file", SETUP_MPI, &no_window_is_tried_without_its_file);
