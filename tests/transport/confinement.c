/* Processes under a low ulimit, or in namespaces of their own, get the same results. */
#include "context/context.h" /* before the harness declares a global `ctx` */

#include "support/faults.h"
#include "support/life_cycle.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static struct life life;

/* What a process may use beyond what it has. */
struct limit {
    int resource;
    size_t more;
};

static size_t in_use(int resource)
{
    if (resource == RLIMIT_FSIZE)
        return 0;
    char pages[32] = "";
    const int file = open("/proc/self/statm", O_RDONLY); /* the lowest free descriptor */
    EXPECT(file >= 0 && read(file, pages, sizeof pages - 1) > 0, "cannot read /proc/self/statm");
    close(file);
    return resource == RLIMIT_NOFILE ? (size_t)file
                                     : strtoull(pages, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* Gives the limit to restore. Check's own assertions write a file, so none is made until then. */
static struct rlimit impose(struct limit limit, bool here)
{
    struct rlimit old;
    getrlimit(limit.resource, &old);
    if (here)
        EXPECT(!setrlimit(limit.resource,
                          &(struct rlimit){in_use(limit.resource) + limit.more, old.rlim_max}),
               "cannot lower limit %d", limit.resource);
    return old;
}

/* In a /dev/shm that other jobs use too, a name may be theirs. */
static void expect_no_file(void)
{
    glob_t found = {0};
    meet();
    EXPECT(!getenv("RUN_SHM_SIZE") || glob("/dev/shm/librdma*", 0, NULL, &found) == GLOB_NOMATCH,
           "a file is left in /dev/shm");
    meet();
}

static void live_under(struct limit limit, int victim, const struct step *from)
{
    struct rlimit old = impose(limit, false);
    life_prepare(&life, MPI_COMM_WORLD);
    for (const struct step *step = life_steps; step->run; step++) {
        if (step == from)
            old = impose(limit, me == victim);
        const rdma_status_t status = step->run(&life);
        ctx = life.ctx;
        EXPECT(!status && !life.wrong, "step %td with %zu more of limit %d on pid %d: %s",
               step - life_steps, limit.more, limit.resource, victim, rdma_last_error(ctx));
    }
    setrlimit(limit.resource, &old);
    expect_no_file();
}

START_TEST(any_process_may_have_a_limit_from_the_start_or_later)
{
    const struct limit limits[] = {{RLIMIT_AS, 30 * MIB}, {RLIMIT_AS, 48 * MIB},
                                   {RLIMIT_FSIZE, 0},     {RLIMIT_FSIZE, MIB},
                                   {RLIMIT_NOFILE, 0},    {RLIMIT_NOFILE, 1}};
    live_under(limits[0], 0, NULL); /* MPI makes its connections */
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        for (int victim = 0; victim < 2; victim++) {
            live_under(limits[i], victim, &life_steps[0]);
            live_under(limits[i], victim, &life_steps[1]);
        }
    }
}
END_TEST

static void shift(char *block, size_t size)
{
    fill(block, size / 2, (uint64_t)me, 0);
    OK(rdma_put(ctx, block, right, block + size / 2, size / 2));
    OK(rdma_fence(ctx));
    EXPECT(is_filled(block + size / 2, size / 2, (uint64_t)left, 0), "the shift gave wrong data");
}

static bool can_map(size_t size)
{
    void *bytes = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return bytes != MAP_FAILED && munmap(bytes, size) == 0;
}

/* The node's blocks would fit, but leave the program too little. */
START_TEST(the_address_space_is_left_to_the_program)
{
    const size_t size = 4 * MIB, count = 10, total = count * size;
    const size_t more = (size_t)nprocs * total + 40 * MIB;
    char *block = NULL;
    open_context();
    const struct rlimit old = impose((struct limit){RLIMIT_AS, more}, me == 1);
    for (size_t i = 0; i < count; i++)
        OK(rdma_alloc(ctx, size, RDMA_HOST, (void **)&block, NULL));
    EXPECT(can_map(more - more / 4 - total), "shared memory took too much of the address space");
    shift(block, size);
    setrlimit(RLIMIT_AS, &old);
    close_context();
}
END_TEST

START_TEST(blocks_are_refused_before_mpi_runs_out)
{
#ifdef __SANITIZE_ADDRESS__
    puts("SKIP: AddressSanitizer needs address space of its own");
#else
    char *first = NULL;
    void *block = NULL;
    open_context();
    OK(rdma_alloc(ctx, MIB, RDMA_HOST, (void **)&first, NULL));
    shift(first, MIB);
    const struct rlimit old = impose((struct limit){RLIMIT_AS, 64 * MIB}, me == 1);
    for (size_t size = 32 * MIB; size >= 128 * KIB; size /= 2) {
        rdma_status_t status = RDMA_SUCCESS;
        while (status == RDMA_SUCCESS)
            status = rdma_alloc(ctx, size, RDMA_HOST, &block, NULL);
        REFUSED(status, RDMA_ERR_NO_MEMORY, "no memory for");
    }
    void *volatile rest = malloc(MIB);
    EXPECT(rest, "nothing is left for MPI");
    free(rest);
    shift(first, MIB);
    setrlimit(RLIMIT_AS, &old);
    close_context();
#endif
}
END_TEST

GROUP("ulimits", SETUP_MPI, &any_process_may_have_a_limit_from_the_start_or_later,
      &the_address_space_is_left_to_the_program, &blocks_are_refused_before_mpi_runs_out);

START_TEST(large_puts_reach_their_targets)
{
    static char out[8][LARGE], in[8][LARGE];
    ck_assert_int_le(nprocs, COUNT_OF(in));
    open_context();
    const char *apart = getenv("RUN_APART");
    if (transport_is("auto"))
        ck_assert_str_eq(rdma_transport_name(ctx, right),
                         apart && strcmp(apart, "pids") == 0 ? "shm" : "msg");
    OK(rdma_register_global(ctx, in, sizeof in, NULL));
    for (int to = 0; to < nprocs; to++) {
        fill(out[to], LARGE, (uint64_t)me, (size_t)to);
        OK(rdma_put(ctx, out[to], to, in[me], LARGE));
    }
    OK(rdma_fence(ctx));
    for (int from = 0; from < nprocs; from++)
        EXPECT(is_filled(in[from], LARGE, (uint64_t)from, (size_t)me), "pid %d's put is wrong",
               from);
    close_context();
}
END_TEST

START_TEST(every_call_works)
{
    life_prepare(&life, MPI_COMM_WORLD);
    ck_assert(life_run(&life) == RDMA_SUCCESS && !life.wrong);
    expect_no_file();
}
END_TEST

GROUP("namespaces", SETUP_MPI, &large_puts_reach_their_targets, &every_call_works);
