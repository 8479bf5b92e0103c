/* The inside of a job: runs tests on every process. Check cannot fork after MPI_Init. */
#include "harness.h"

#include <errno.h>
#include <execinfo.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

rdma_t *ctx;
int me, nprocs, left, right;
int errors_seen;
char error_seen[1024];
char test_position[64];

static const char *current_test = "the start of MPI", *job_skipped;

void report_skip(const char *reason)
{
    if (me == 0)
        printf(TEST_SKIPPED "%s # SKIP %s\n", current_test, reason);
}

void skip_job(const char *reason)
{
    job_skipped = reason;
}

void fail_test(const char *file, int line, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (syscall(SYS_gettid) != getpid()) { /* Check can fail a test on the first thread only */
        fprintf(stderr, "pid %d: %s:%d: %s\n", me, file, line, text);
        _exit(EXIT_FAILURE);
    }
    ck_abort_msg("%s:%d: %s%s", file, line, test_position, text);
    abort();
}

void expect_status(const char *file, int line, rdma_status_t got, rdma_status_t expected,
                   const char *words)
{
    expect_status_of(ctx, file, line, got, expected, words);
}

void expect_status_of(const rdma_t *handle, const char *file, int line, rdma_status_t got,
                      rdma_status_t expected, const char *words)
{
    const char *message = rdma_last_error(handle);
    if (got != expected)
        fail_test(file, line, "got \"%s\", not \"%s\" (%s)", rdma_strerror(got),
                  rdma_strerror(expected), message);
    if (got && !strstr(message, words))
        fail_test(file, line, "\"%s\" does not say \"%s\"", message, words);
}

static void record_error(rdma_status_t status, const char *message, void *count)
{
    (void)status;
    ++*(int *)count;
    snprintf(error_seen, sizeof error_seen, "%s", message);
}

void open_context(void)
{
    OK(rdma_init(MPI_COMM_WORLD, &ctx));
    OK(rdma_set_error_handler(ctx, record_error, &errors_seen));
    errors_seen = 0;
}

void close_context(void)
{
    OK(rdma_finalize(ctx));
    ctx = NULL;
}

void *must_allocate(size_t size)
{
    void *bytes = calloc(1, size);
    EXPECT(bytes, "no memory for %zu bytes", size);
    return bytes;
}

long resident_bytes(void)
{
    char line[200] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtol(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

void pause_ms(double milliseconds)
{
    const long ns = (long)(milliseconds * 1e6);
    nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

bool transport_is(const char *name)
{
    const char *value = getenv("RDMA_TRANSPORT");
    return strcmp(value ? value : "auto", name) == 0;
}

uint64_t number_from(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

uint64_t amount(uint64_t usual, uint64_t soak)
{
    return getenv("TEST_SOAK") ? soak : usual;
}

void shuffle(uint64_t *state, size_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = draw(state, i + 1);
        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
}

void deny_attach(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_writev, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {COUNT_OF(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) {
        perror("seccomp");
        _exit(EXIT_FAILURE);
    }
}

/* `count` bytes from within one word of the pattern. */
static void fill_part(char *bytes, size_t count, uint64_t key, size_t position)
{
    if (count == 0)
        return;
    const uint64_t word = scramble(key + position / 8);
    memcpy(bytes, (const char *)&word + position % 8, count);
}

void fill(void *bytes, size_t size, uint64_t key, size_t position)
{
    char *at = bytes;
    size_t done = min_size(size, -position % 8);
    if (size == 0)
        return;
    key = scramble(key + 1);
    fill_part(at, done, key, position);
    for (uint64_t index = key + (position + done) / 8; size - done >= 8; done += 8) {
        const uint64_t word = scramble(index++);
        memcpy(at + done, &word, 8);
    }
    fill_part(at + done, size - done, key, position + done);
}

bool is_filled(const void *bytes, size_t size, uint64_t key, size_t position)
{
    char expected[4096];
    for (size_t done = 0; done < size; done += sizeof expected) {
        const size_t count = size - done < sizeof expected ? size - done : sizeof expected;
        fill(expected, count, key, position + done);
        if (memcmp(expected, (const char *)bytes + done, count) != 0)
            return false;
    }
    return true;
}

/* The others may be waiting for this process, so the first failure ends the job. */
static _Noreturn void end_job(const TTest *test, const char *message)
{
    fprintf(stderr, "pid %d: %s: %s\n", me, test->name, message);
    _exit(EXIT_FAILURE);
}

/* A host with a GPU may have no debugger. The pause lets the other processes print too. */
/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): the process ends anyway */
static void end_hung_job(int unused)
{
    void *frames[24];
    (void)unused;
    dprintf(STDERR_FILENO, "pid %d: %s: %sTEST_PATIENCE is over, in:\n", me, current_test,
            test_position);
    backtrace_symbols_fd(frames, backtrace(frames, COUNT_OF(frames)), STDERR_FILENO);
    sleep(1);
    _exit(EXIT_FAILURE);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp) */

/* Not by alarm(), as Check takes its signal. */
static void watch(const char *name)
{
    static timer_t timer;
    static bool has_timer;
    const time_t patience = (time_t)number_from("TEST_PATIENCE", 0);
    current_test = name;
    if (patience == 0)
        return;
    if (!has_timer) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGVTALRM};
        backtrace(&(void *){NULL}, 1); /* loads what the handler needs */
        signal(SIGVTALRM, end_hung_job);
        has_timer = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    }
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {patience}}, NULL);
}

/* Not a fixture: Check would run that after a failure too, and it would wait for the others. */
static void close_after(const TTest *test)
{
    if (ctx && rdma_finalize(ctx) != RDMA_SUCCESS)
        end_job(test, error_seen);
    ctx = NULL;
}

static void run_test(const struct group *group, const TTest *test, bool verbose)
{
    Suite *suite = suite_create(group->name);
    TCase *tcase = tcase_create(group->name);
    const bool has_context = group->setup == SETUP_CONTEXT || group->setup == SETUP_FUNNELED;
    if (has_context)
        tcase_add_checked_fixture(tcase, open_context, NULL);
    tcase_add_test(tcase, test);
    suite_add_tcase(suite, tcase);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK);
    *test_position = '\0';
    watch(test->name);
    const double start = real_seconds();
    srunner_run_all(runner, CK_SILENT);
    if (srunner_ntests_run(runner) != 1)
        end_job(test, "did not run");
    if (srunner_ntests_failed(runner) > 0)
        end_job(test, tr_msg(srunner_results(runner)[0]));
    if (has_context)
        close_after(test);
    if (me == 0 && verbose)
        printf(TEST_PASSED "%6.2f s %s: %s\n", real_seconds() - start, group->name, test->name);
    fflush(stdout);
    srunner_free(runner);
}

static void start_mpi(enum setup setup)
{
    const bool threads = setup == SETUP_THREADS || getenv("RDMA_PROGRESS");
    const int wanted = threads                   ? MPI_THREAD_MULTIPLE
                       : setup == SETUP_FUNNELED ? MPI_THREAD_FUNNELED
                                                 : MPI_THREAD_SINGLE;
    int provided = 0;
    MPI_Init_thread(NULL, NULL, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &nprocs);
    left = (me + nprocs - 1) % nprocs;
    right = (me + 1) % nprocs;
}

int run_groups(const struct group *const *groups)
{
    const enum setup setup = groups[0]->setup;
    if (getenv("TEST_DENY_ATTACH"))
        deny_attach();
    watch(current_test);
    if (setup != SETUP_NOTHING)
        start_mpi(setup);
    int count = 0;
    for (uint64_t place = 0, first = number_from("TEST_FIRST", 0); *groups; groups++) {
        for (size_t i = 0; (*groups)->tests[i] && !job_skipped; i++) {
            const TTest *test = *(*groups)->tests[i];
            const bool is_due = place++ >= first;
            if (is_due || strcmp(test->name, getenv("TEST_NEEDED") ?: "") == 0)
                run_test(*groups, test, is_due && getenv("TEST_VERBOSE"));
            count += is_due;
        }
    }
    if (job_skipped && me == 0)
        printf(JOB_SKIPPED "%s\n", job_skipped);
    printf("pid %d of %d ran %d tests\n", me, nprocs, count);
    fflush(stdout);
    watch("the end of the process");
    int finished = 0;
    MPI_Finalized(&finished);
    if (setup != SETUP_NOTHING && !finished)
        MPI_Finalize();
    return count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
