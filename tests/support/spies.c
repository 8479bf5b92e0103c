/* Watches the library from below: its allocations through the linker's --wrap, and its MPI calls
 * through the profiling interface. */
#include "transport/network.h"

#include "faults.h"
#include "spies.h"

#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

struct spied spied;
struct reduction_spied reduction_spied;

static bool allow_all(const char *function)
{
    (void)function;
    return true;
}

bool (*may_call_mpi)(const char *function) = allow_all;

#define PASS_ON(function, ...)                                                                     \
    (mpi_call_goes_ahead(#function) ? P##function(__VA_ARGS__) : MPI_ERR_OTHER)

static bool may_allocate(void)
{
    return __atomic_add_fetch(&spied.allocations, 1, __ATOMIC_RELAXED) != spied.fail_at;
}

static void *count_live(void *bytes, long sign)
{
    __atomic_add_fetch(&spied.live_bytes, sign * (long)malloc_usable_size(bytes), __ATOMIC_RELAXED);
    return bytes;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);
void *__real_aligned_alloc(size_t unit, size_t size),
    *__wrap_aligned_alloc(size_t unit, size_t size);
void __real_free(void *bytes), __wrap_free(void *bytes);

void *__wrap_malloc(size_t size)
{
    return may_allocate() ? count_live(__real_malloc(size), 1) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate() ? count_live(__real_calloc(count, size), 1) : NULL;
}

void *__wrap_aligned_alloc(size_t unit, size_t size)
{
    return may_allocate() ? count_live(__real_aligned_alloc(unit, size), 1) : NULL;
}

void *__wrap_realloc(void *old, size_t size)
{
    return may_allocate() ? count_live(__real_realloc(count_live(old, -1), size), 1) : NULL;
}

void __wrap_free(void *bytes)
{
    __real_free(count_live(bytes, -1));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the MPIs' names differ. */
int MPI_Put(const void *bytes, int count, MPI_Datatype type, int pid, MPI_Aint at, int far_count,
            MPI_Datatype far_type, MPI_Win window)
{
    spied.accesses++;
    spied.put_bytes += (size_t)count;
    return PASS_ON(MPI_Put, bytes, count, type, pid, at, far_count, far_type, window);
}

int MPI_Get(void *bytes, int count, MPI_Datatype type, int pid, MPI_Aint at, int far_count,
            MPI_Datatype far_type, MPI_Win window)
{
    spied.accesses++;
    spied.got_bytes += (size_t)count;
    return PASS_ON(MPI_Get, bytes, count, type, pid, at, far_count, far_type, window);
}

int MPI_Win_fence(int assertion, MPI_Win window)
{
    spied.window_fences++;
    return PASS_ON(MPI_Win_fence, assertion, window);
}

int MPI_Win_create(void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm,
                   MPI_Win *window)
{
    spied.windows++;
    return PASS_ON(MPI_Win_create, base, size, unit, info, comm, window);
}

/* With TEST_FAR set to rma or msg, each call of the other kind seems to take a minute. */
double MPI_Wtime(void)
{
    const char *faster = getenv("TEST_FAR");
    const long slow_calls = !faster ? 0 : strcmp(faster, "rma") == 0 ? spied.sends : spied.accesses;
    return PMPI_Wtime() + 60.0 * (double)slow_calls;
}

static void count_collective(int count, MPI_Datatype type)
{
    int size = 0;
    PMPI_Type_size(type, &size);
    spied.collectives++;
    spied.collective_bytes += (size_t)count * (size_t)size;
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    count_collective(0, MPI_BYTE);
    return PASS_ON(MPI_Ibarrier, comm, request);
}

int MPI_Ibcast(void *items, int count, MPI_Datatype type, int root, MPI_Comm comm,
               MPI_Request *request)
{
    count_collective(count, type);
    return PASS_ON(MPI_Ibcast, items, count, type, root, comm, request);
}

int MPI_Iallreduce(const void *own, void *all, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    count_collective(count, type);
    return PASS_ON(MPI_Iallreduce, own, all, count, type, op, comm, request);
}

int MPI_Iallgather(const void *own, int own_count, MPI_Datatype own_type, void *all, int count,
                   MPI_Datatype type, MPI_Comm comm, MPI_Request *request)
{
    int size = 0;
    PMPI_Comm_size(comm, &size);
    count_collective(count * size, type);
    return PASS_ON(MPI_Iallgather, own, own_count, own_type, all, count, type, comm, request);
}

static bool may_send(int count, int pid, int tag)
{
    if (tag == TAG_REDUCTION) {
        reduction_spied.pids[(size_t)reduction_spied.sends++ % COUNT_OF(reduction_spied.pids)] =
            pid;
        reduction_spied.bytes += count;
    } else {
        spied.sends++;
        spied.sent_bytes += (size_t)count;
    }
    return !spied.fail_sends;
}

int MPI_Irecv(void *bytes, int count, MPI_Datatype type, int pid, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return PASS_ON(MPI_Irecv, spied.reach ? spied.reach(bytes) : bytes, count, type, pid, tag, comm,
                   request);
}

int MPI_Isend(const void *bytes, int count, MPI_Datatype type, int pid, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return may_send(count, pid, tag) ? PASS_ON(MPI_Isend, spied.reach ? spied.reach(bytes) : bytes,
                                               count, type, pid, tag, comm, request)
                                     : MPI_ERR_OTHER;
}

int MPI_Issend(const void *bytes, int count, MPI_Datatype type, int pid, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    return may_send(count, pid, tag)
               ? PASS_ON(MPI_Issend, bytes, count, type, pid, tag, comm, request)
               : MPI_ERR_OTHER;
}

int MPI_Comm_compare(MPI_Comm one, MPI_Comm other, int *likeness)
{
    return PASS_ON(MPI_Comm_compare, one, other, likeness);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* The watched pages are protected. A fault notes its line and opens its page for one instruction,
 * and the trap that follows closes the page again. */
static struct {
    char *base;
    size_t size;
    uintptr_t lines[1024];
    volatile size_t count;
    struct sigaction old_fault, old_trap;
} watched;

bool can_watch_lines(void)
{
#ifdef __x86_64__
    return true;
#else
    return false;
#endif
}

static void set_single_step(void *context, bool on)
{
#ifdef __x86_64__
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = on ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
#else
    (void)context, (void)on;
#endif
}

static void on_fault(int number, siginfo_t *fault, void *context)
{
    const uintptr_t address = (uintptr_t)fault->si_addr, page = 4 * KIB;
    if (address - (uintptr_t)watched.base >= watched.size) {
        sigaction(number, &watched.old_fault, NULL);
        return;
    }
    size_t index = 0;
    while (index < watched.count && watched.lines[index] != address / CACHE_LINE)
        index++;
    if (index == watched.count && index < COUNT_OF(watched.lines))
        watched.lines[watched.count++] = address / CACHE_LINE;
    mprotect((void *)(address / page * page), page, PROT_READ | PROT_WRITE);
    set_single_step(context, true);
}

static void on_trap(int number, siginfo_t *trap, void *context)
{
    (void)number, (void)trap;
    mprotect(watched.base, watched.size, PROT_NONE);
    set_single_step(context, false);
}

void watch_lines(void *base, size_t size)
{
    watched.base = base;
    watched.size = size;
    watched.count = 0;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &watched.old_fault);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO},
              &watched.old_trap);
    EXPECT(mprotect(base, size, PROT_NONE) == 0, "cannot protect the pages to watch");
}

long lines_touched(void)
{
    EXPECT(mprotect(watched.base, watched.size, PROT_READ | PROT_WRITE) == 0, "cannot unprotect");
    sigaction(SIGSEGV, &watched.old_fault, NULL);
    sigaction(SIGTRAP, &watched.old_trap, NULL);
    return (long)watched.count;
}

/* MPICH spins on this call of UCX without ever sleeping. With more processes than cores, each
 * MPI_Win_fence would take tens of milliseconds, and the rma transport could get few tests. */
__attribute__((visibility("default"))) unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*next)(void *);
    static _Thread_local unsigned idle;
    if (!next)
        *(void **)&next = dlsym(RTLD_NEXT, "ucp_worker_progress");
    const unsigned events = next(worker);
    if (events == 0 && ++idle % 64 == 0 && nprocs > 2)
        pause_ms(0.001);
    return events;
}

/* UCX makes its ids from an address, the pid and the clock. RUN_APART=pids makes the first two
 * equal, and MPI would then sometimes take a peer for the process itself. */
__attribute__((visibility("default"))) uint64_t ucs_generate_uuid(uint64_t seed);

uint64_t ucs_generate_uuid(uint64_t seed)
{
    if (getentropy(&seed, sizeof seed) != 0)
        abort();
    return seed;
}
