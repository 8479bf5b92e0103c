/* Ways to end a process, one for each argument. exits.sh judges the job's status and output. */
#include "checks.hpp"

#include <cerrno>
#include <csignal>
#include <iostream>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace
{

/* Destroyed after all that follows. The others would be long gone if nothing held them. */
struct results {
    results() = default;
    results(const results &) = delete;
    results &operator=(const results &) = delete;
    ~results()
    {
        if (me == 0 && nprocs > 0 && usleep(300000) == 0)
            std::puts("the results");
    }
} saved;

std::unique_ptr<rdma::context> global;
rdma_t *ctx;
bool stretches_grace;

void check(rdma_status_t status)
{
    EXPECT(status == RDMA_SUCCESS);
}

void open_context()
{
    check(rdma_init(MPI_COMM_WORLD, &ctx));
    me = rdma_pid(ctx);
    nprocs = rdma_nprocs(ctx);
    left = (me + nprocs - 1) % nprocs;
    right = (me + 1) % nprocs;
}

void close_context()
{
    check(rdma_fence(ctx));
    check(rdma_finalize(ctx));
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The last process leaves inside a fence whose memory it has freed, and an exchange. */
void leave_in_flight()
{
    std::vector<char> bytes(1 << 20);
    const rdma_face_t faces[] = {{left, 0, 1 << 20, 0, 0, {}}, {right, 1 << 20, 0, 0, 0, {}}};
    rdma_halo_t *halo = nullptr;
    void *buffer = nullptr;
    check(rdma_register_global(ctx, bytes.data(), bytes.size(), nullptr));
    check(rdma_halo_create_faces(ctx, 2, faces, 0, &halo));
    check(rdma_put(ctx, bytes.data(), right, bytes.data(), bytes.size()));
    check(rdma_fence_begin(ctx));
    if (me < nprocs - 1) {
        EXPECT(rdma_fence_end(ctx) != RDMA_SUCCESS);
        check(rdma_finalize(ctx));
        return;
    }
    check(rdma_halo_send_buffer(halo, 1, &buffer));
    check(rdma_halo_begin(halo, nullptr));
}

/* The last process leaves two contexts, which the others go on with in their own order. */
void leave_first()
{
    rdma_t *second = nullptr;
    check(rdma_init(MPI_COMM_WORLD, &second));
    if (me == nprocs - 1)
        return;
    for (rdma_t *each : {ctx, second}) {
        EXPECT(rdma_fence(each) == RDMA_ERR_MISMATCH && rdma_fence(each) == RDMA_ERR_MISMATCH);
        check(rdma_finalize(each));
    }
}

void *allocated;
rdma_slot_t registered;
rdma_halo_t *created;

void release_all()
{
    check(rdma_halo_destroy(created));
    check(rdma_deregister(ctx, registered));
    check(rdma_free(ctx, allocated));
    check(rdma_finalize(ctx));
}

/* A child's exit runs the destructors and the exit handler too. */
void fork_children()
{
    static rdma::context own;
    static const auto block = own.alloc<int>(1 << 20);
    static const rdma::line_plan<int> plan(own, left, right, 1);
    std::fill(block.begin(), block.end(), 7);
    check(rdma_alloc(ctx, 8, RDMA_HOST, &allocated, nullptr));
    check(rdma_register_global(ctx, nullptr, 0, &registered));
    check(rdma_halo_create_line(ctx, left, right, 0, 0, &created));
    EXPECT(std::atexit(release_all) == 0);
    for (const int code : {0, 3}) {
        int status = 0;
        const pid_t child = fork();
        if (child == 0) {
            nprocs = 0;
            std::exit(code);
        }
        EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status));
        EXPECT(WEXITSTATUS(status) == code);
    }
    own.fence();
    EXPECT(std::count(block.begin(), block.end(), 7) == 1 << 20);
    check(rdma_fence(ctx));
}

int fail_alone()
{
    std::ios::sync_with_stdio(false);
    rdma::context own;
    const auto block = own.alloc<int>(1);
    if (own.pid() > 0)
        MPI_Barrier(MPI_COMM_WORLD);
    std::cout << "last words\n";
    return 7;
}

/* The others learn of it from their fence, and are quicker to exit. */
int fail_first()
{
    {
        rdma::context own;
        if (own.pid() > 0) {
            THROWS(RDMA_ERR_MISMATCH, "rdma_finalize", own.fence());
            std::puts("a follower");
            return 1;
        }
    }
    usleep(50000);
    return 7;
}

/* A mismatch that all have long since got over does not make the first to fail a follower. */
int fail_first_after_mismatch()
{
    {
        rdma::context own;
        EXPECT((own.pid() > 0 ? rdma_fence(own.native())
                              : rdma_register_global(own.native(), &me, sizeof me, nullptr)) ==
               RDMA_ERR_MISMATCH);
        sleep(1);
    }
    return fail_first();
}

/* Nor does the mismatch that its own exit handler meets. */
int fail_first_with_handler()
{
    if (me > 0) {
        EXPECT(rdma_fence(ctx) == RDMA_ERR_MISMATCH);
        std::puts("a follower");
        return 1;
    }
    EXPECT(std::atexit([] {
               EXPECT(rdma_finalize(ctx) == RDMA_ERR_MISMATCH);
               usleep(50000);
           }) == 0);
    nprocs = 0;
    return 7;
}

/* Only pid 0 reports the error, and takes its time. */
int fail_in_init()
{
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    setenv("RDMA_TRANSPORT", me == 0 ? "msg" : "auto", 1);
    EXPECT(rdma_init(MPI_COMM_WORLD, &ctx) == RDMA_ERR_MISMATCH);
    if (me == 0 && usleep(400000) == 0)
        std::puts("last words");
    return 7;
}

/* The thread holds its stream's lock for good. Only a flush can bring out the last words. */
int exit_beside_a_reader(int status)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    FILE *const input = fdopen(ends[0], "r");
    std::thread(std::fgetc, input).detach();
    for (; ftrylockfile(input) == 0; usleep(1000))
        funlockfile(input);
    std::fputs("last words\n", fdopen(dup(STDOUT_FILENO), "w"));
    return status;
}

int fail_before_handler()
{
    EXPECT(std::atexit(close_context) == 0);
    if (me > 0)
        MPI_Barrier(MPI_COMM_WORLD);
    return 7;
}

/* No context is left, and the handler is the program's own. */
int fail_before_finalize()
{
    std::ios::sync_with_stdio(false);
    EXPECT(std::atexit([] { MPI_Finalize(); }) == 0);
    check(rdma_finalize(ctx));
    if (me > 0)
        MPI_Barrier(MPI_COMM_WORLD);
    std::cout << "last words\n";
    return 7;
}

void exit_in_a_fence()
{
    if (me > 0)
        pause();
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): as programs do */
    EXPECT(std::signal(SIGALRM, [](int) { std::exit(0); }) != SIG_ERR);
    alarm(1);
    rdma_fence(ctx);
}

/* Pid 0 works on after the context, for longer than RDMA_TIMEOUT. */
int work_on()
{
    {
        rdma::context own;
        me = own.pid();
        nprocs = own.nprocs();
    }
    return me == 0 ? static_cast<int>(sleep(4)) : 0;
}

/* Nothing keeps the processes apart on their way into MPI_Finalize. */
int end_at_once()
{
    MPI_Init(nullptr, nullptr);
    open_context();
    check(rdma_fence(ctx));
    check(rdma_finalize(ctx));
    return MPI_Finalize();
}

void print_in_halves()
{
    std::cout << "begun, ";
    usleep(100000);
    check(rdma_fence(ctx));
    std::cout << "ended\n";
}

/* Pid 0 never starts MPI_COMM_WORLD, or anything else that is collective. */
int use_session()
{
#ifdef MPI_SESSION_NULL
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm all = MPI_COMM_NULL;
    MPI_Comm some = MPI_COMM_NULL;
    int started = 0;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    MPI_Comm_rank(all, &me);
    MPI_Comm_split(all, me > 0, 0, &some);
    if (me > 0) {
        rdma::context own(some);
        const auto block = own.alloc<int>(1);
        const rdma::line_plan<int> line(own, MPI_PROC_NULL, MPI_PROC_NULL, 1);
        own.put(5, own.nprocs() - 1 - own.pid(), block);
        own.fence();
        MPI_Initialized(&started);
        EXPECT(block[0] == 5 && !started);
        own.finalize();
    }
    MPI_Barrier(all);
    MPI_Comm_free(&some);
    MPI_Comm_free(&all);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    nprocs = 1;
#else
    std::puts("no sessions");
#endif
    return 0;
}

} // namespace

/* The library's sleeps come here. A process that failed first gives the others 250 ms before it
 * ends the job, and one that followed gives them a second. Stretching these to 1 s and 10 s keeps a
 * loaded machine from reversing the order. */
extern "C" int nanosleep(const timespec *requested_time, timespec *remaining)
{
    timespec time = *requested_time;
    const auto ms = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (stretches_grace && ms >= 200)
        time = {ms > 500 ? 10 : 1, 0};
    const int error = clock_nanosleep(CLOCK_MONOTONIC, 0, &time, remaining);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

int main(int argc, char **argv)
try {
    const std::string_view way = argc > 1 ? argv[1] : "";
    stretches_grace = way.rfind("failure-first", 0) == 0;
    if (way == "failure")
        return fail_alone();
    if (way == "failure-first")
        return fail_first();
    if (way == "failure-first-later")
        return fail_first_after_mismatch();
    if (way == "failure-init")
        return fail_in_init();
    if (way == "work-on")
        return work_on();
    if (way == "at-once")
        return end_at_once();
    if (way == "session")
        return use_session();
    if (way == "global") {
        global = std::make_unique<rdma::context>();
        me = global->pid();
        nprocs = global->nprocs();
        return 0;
    }
    if (way == "own-mpi")
        MPI_Init(&argc, &argv);
    if (way == "atexit-before")
        EXPECT(std::atexit(close_context) == 0);
    open_context();
    if (way == "atexit-after")
        EXPECT(std::atexit(close_context) == 0);
    if (way == "failure-atexit")
        return fail_before_handler();
    if (way == "failure-finalize")
        return fail_before_finalize();
    if (way == "reader" || way == "failure-reader")
        return exit_beside_a_reader(way == "reader" ? 0 : 7);
    if (way == "failure-first-atexit")
        return fail_first_with_handler();
    if (way == "signal")
        exit_in_a_fence();
    if (way == "in-flight")
        leave_in_flight();
    if (way == "first")
        leave_first();
    if (way == "lines")
        print_in_halves();
    if (way == "fork")
        fork_children();
    if (way == "timeout" && me == 0)
        EXPECT(rdma_fence(ctx) == RDMA_ERR_TIMEOUT);
    else if (way == "timeout")
        pause();
    return 0;
} catch (const std::exception &error) {
    fail(__FILE__, __LINE__, error.what());
}
