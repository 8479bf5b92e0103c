/* Writes traces into the directory TEST_DIR, for reports.sh to read. */
#include "diag/trace.h"

#include "support/faults.h"

#include <rdma_halo.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *in_directory(const char *name)
{
    static char path[SETTING_PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("TEST_DIR"), name);
    return path;
}

START_TEST(patterns_give_a_file_to_each_rank)
{
    static const char *const cases[][2] = {
        {"t-%p.json", "t-7.json"}, {"t.json", "t.7.json"},
        {"a.b/t", "a.b/t.7"},      {".t", ".t.7"},
        {"%%p%p%p", "%p77"},       {"100%%.json", "100%.7.json"}};
    char path[SETTING_PATH_MAX];
    char pattern[SETTING_PATH_MAX] = "";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(rdmai_trace_path(path, cases[i][0], 7));
        ck_assert_str_eq(path, cases[i][1]);
    }
    ck_assert_ptr_null(rdmai_trace_path(path, "%h/%p", 7));
    gethostname(pattern, sizeof pattern - 1);
    ck_assert(strncmp(path, pattern, strlen(pattern)) == 0);
    ck_assert_ptr_nonnull(rdmai_trace_path(path, "t%", 7));
    memset(pattern, 'x', sizeof pattern - 2);
    ck_assert_ptr_nonnull(rdmai_trace_path(path, pattern, 7));
}
END_TEST

static void expect_refusal(const char *pattern, const char *words)
{
    if (me == 1)
        setenv("RDMA_TRACE", pattern, 1);
    REFUSED(rdma_init(MPI_COMM_WORLD, &ctx), RDMA_ERR_ARGUMENT, words);
    unsetenv("RDMA_TRACE");
}

START_TEST(a_path_that_cannot_be_written_fails_init_everywhere)
{
    if (me == 1) {
        ck_assert_int_eq(mkfifo(in_directory("pipe.1"), 0600), 0);
        ck_assert_int_eq(symlink("/dev/full", in_directory("disk.1")), 0);
    }
    expect_refusal(in_directory("missing/t"), "missing/t.1, which RDMA_TRACE names: No such file");
    expect_refusal(in_directory("disk"), "No space left");
    expect_refusal(in_directory("pipe"), "cannot write");
    expect_refusal(in_directory("%s%n"), "may have only %p");
}
END_TEST

static void run_supersteps(int count)
{
    static char bytes[40];
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    for (int step = 0; step < count; step++) {
        OK(rdma_put(ctx, bytes, right, bytes, 10 + (size_t)me));
        OK(rdma_fence(ctx));
    }
}

START_TEST(contexts_share_the_file_of_their_process)
{
    rdma_t *alone = NULL;
    rdma_slot_t slot = 0;
    setenv("RDMA_TRACE", in_directory("main-%p.json"), 1);
    open_context();
    OK(rdma_init(MPI_COMM_SELF, &alone));
    OK(rdma_fence(alone));
    OK(rdma_finalize(alone));
    OK(rdma_register_local(ctx, &slot, sizeof slot, &slot));
    OK(rdma_set_region_name(ctx, slot, "\"}]\\\n\x01 \xc3\xa9 \xff \xed\xa0\x80 %s \xe2\x82"));
    REFUSED(rdma_put(ctx, &slot, 99, &slot, 1), RDMA_ERR_PID, "99");
    run_supersteps(3);
    const long live = spied.live_bytes;
    for (int step = 0; step < 1000; step++) /* more events than the library holds */
        OK(rdma_fence(ctx));
    ck_assert_int_le(spied.live_bytes, live);
    close_context();

    open_context();
    OK(rdma_fence_peers(ctx, NULL, 0));
    rdma_halo_t *line = NULL;
    OK(rdma_halo_create_line(ctx, me, me, 0, 0, &line));
    OK(rdma_fence_peers_begin(ctx, NULL, 0));
    OK(rdma_halo_swap_begin(line, 0, 0, NULL, NULL, NULL, NULL));
    OK(rdma_halo_end(line));
    OK(rdma_fence_end(ctx));
    close_context();
    unsetenv("RDMA_TRACE");
}
END_TEST

START_TEST(collectives_and_atomics_are_traced)
{
    static int32_t words[8];
    rdma_t *queue = NULL;
    open_context_with("RDMA_TRACE", in_directory("kinds-%p.json"));
    OK(rdma_register_global(ctx, words, sizeof words, NULL));
    OK(rdma_thread_queue(ctx, 0, &queue));
    REFUSED(rdma_put(queue, words, 77, words, 1), RDMA_ERR_PID, "");
    OK(rdma_allreduce(ctx, words, words, 3, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(rdma_allgather(ctx, words, words + 3, 4));
    for (int i = 0; i < 3; i++)
        OK(rdma_fetch_op(queue, words, me, words + 5, words + 6, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(rdma_fence(ctx));
    close_context();
}
END_TEST

START_TEST(a_full_disk_ends_only_the_trace)
{
    struct rlimit limit;
    open_context_with("RDMA_TRACE", in_directory("cut-%p.json"));
    ck_assert(getrlimit(RLIMIT_FSIZE, &limit) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100 * KIB, limit.rlim_max}), 0);
    run_supersteps(1000);
    close_context();
    setrlimit(RLIMIT_FSIZE, &limit);
}
END_TEST

/* Pid 1 enters the fence last, and is the only one to ask for the summary. */
START_TEST(a_summary_is_printed)
{
    static char bytes[1000];
    open_context_with("RDMA_STATS", me == 1 ? "on" : "off");
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    OK(rdma_put(ctx, bytes, right, bytes, me == 0 ? 1000 : 200));
    OK(rdma_broadcast(ctx, NULL, NULL, 0, 0));
    OK(rdma_fence_begin(ctx));
    OK(rdma_fence_end(ctx));
    rdma_halo_t *halo = NULL;
    const rdma_face_t face = {.pid = right, .send_size = 64, .receive_size = 64};
    OK(rdma_halo_create_faces(ctx, 1, &face, 0, &halo));
    OK(rdma_halo_set_name(halo, "u\n%s\033"));
    OK(rdma_halo_send_buffer(halo, 0, &(void *){NULL}));
    OK(rdma_halo_exchange(halo, NULL));
    OK(rdma_halo_destroy(halo));
    meet();
    if (me == 1)
        pause_ms(300);
    OK(rdma_fence(ctx));
    close_context();
}
END_TEST

GROUP("traces", SETUP_MPI, &patterns_give_a_file_to_each_rank,
      &a_path_that_cannot_be_written_fails_init_everywhere,
      &contexts_share_the_file_of_their_process, &collectives_and_atomics_are_traced,
      &a_full_disk_ends_only_the_trace, &a_summary_is_printed);
