/* The table of threads: puts from two threads' queues, beside the same puts from one thread. */
#include "report.h"
#include "timing.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONTEXT, ONE_QUEUE, TWO_QUEUES, VARIANTS, TWO_TO_ONE = VARIANTS };

static const char *const columns[] = {"context", "1 queue", "2 queues", "2 to 1"};

static const struct row {
    const char *name;
    size_t count;
    bool times_fence;
} rows[] = {{"puts 2^16", 1 << 16, false},
            {"puts 2^16 + fence", 1 << 16, true},
            {"puts 2^20", 1 << 20, false},
            {"puts 2^20 + fence", 1 << 20, true}};

/* The gap keeps neighbouring puts from being merged into one. */
struct cell {
    uint64_t word, gap;
};

#define QUIT UINT64_MAX

struct team {
    const struct bench *bench;
    const struct row *row;
    struct cell *cells;
    rdma_t *queues[2];
    /* The serial numbers of the steps that the second thread has been given and has done. Each is
     * stored with release and loaded with acquire, which hands its queue from thread to thread. */
    _Atomic uint64_t given, done;
};

struct way {
    struct team *team;
    int column;
};

static void put_words(const struct team *team, rdma_t *queue, size_t first, size_t end,
                      uint64_t serial)
{
    const int pid = team->bench->pid;
    const int peer = team->bench->peer;
    struct cell *cells = team->cells;
    for (size_t i = first; i < end; i++) {
        const uint64_t word = stamp(serial, pid, i);
        check(rdma_put(queue, &word, peer, &cells[i].word, sizeof word));
    }
}

/* It stays awake between steps, as the threads of OpenMP do. */
static void *second_thread(void *state)
{
    struct team *team = state;
    for (uint64_t last = 0;;) {
        const uint64_t serial = atomic_load_explicit(&team->given, memory_order_acquire);
        if (serial == QUIT)
            return NULL;
        if (serial == last) {
            sched_yield();
            continue;
        }
        put_words(team, team->queues[1], team->row->count / 2, team->row->count, serial);
        atomic_store_explicit(&team->done, serial, memory_order_release);
        last = serial;
    }
}

static void put_together(struct team *team, uint64_t serial)
{
    atomic_store_explicit(&team->given, serial, memory_order_release);
    put_words(team, team->queues[0], 0, team->row->count / 2, serial);
    while (atomic_load_explicit(&team->done, memory_order_acquire) != serial)
        sched_yield();
}

static bool step(void *state, uint64_t serial)
{
    const struct way *way = state;
    struct team *team = way->team;
    const struct bench *bench = team->bench;
    const size_t count = team->row->count;
    if (way->column == TWO_QUEUES)
        put_together(team, serial);
    else
        put_words(team, way->column == CONTEXT ? bench->ctx : team->queues[0], 0, count, serial);
    if (!team->row->times_fence)
        stop_clock();
    check(rdma_fence(bench->ctx));
    if (team->row->times_fence)
        stop_clock();

    const int sender = (bench->pid + bench->nprocs - 1) % bench->nprocs;
    uint64_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong |= team->cells[i].word ^ stamp(serial, sender, i);
    restart_clock();
    return wrong == 0;
}

static int count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

/* A launcher may have bound the process to one core. This asks for all, of which the system grants
 * those that the job may use. */
static void unbind(void)
{
    cpu_set_t cores;
    memset(&cores, 0xff, sizeof cores);
    if (count_cores() == 1)
        (void)sched_setaffinity(0, sizeof cores, &cores);
}

static void start(const struct bench *bench)
{
    char cores[40];
    unbind();
    (void)snprintf(cores, sizeof cores, "%d for the threads of pid 0", count_cores());
    report_fact(bench, "cores", cores);
}

static void measure(const struct bench *bench, const void *data, double *t)
{
    const struct row *row = data;
    const size_t bytes = row->count * sizeof(struct cell);
    struct team team = {.bench = bench, .row = row, .cells = allocate(bytes)};
    rdma_slot_t slot = 0;
    check(rdma_register_global(bench->ctx, team.cells, bytes, &slot));
    for (int i = 0; i < COUNT(team.queues); i++)
        check(rdma_thread_queue(bench->ctx, i, &team.queues[i]));
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, second_thread, &team);
    if (error)
        die("pthread_create", strerror(error));

    struct way ways[VARIANTS];
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++) {
        ways[i] = (struct way){&team, i};
        variants[i] = (struct variant){columns[i], step, &ways[i]};
    }
    time_variants(bench, variants, VARIANTS, t);

    atomic_store_explicit(&team.given, QUIT, memory_order_release);
    pthread_join(thread, NULL);
    check(rdma_deregister(bench->ctx, slot));
    free(team.cells);
    for (int i = 0; i < VARIANTS; i++)
        t[i] *= 1e3 / (double)row->count;
    t[TWO_TO_ONE] = t[TWO_QUEUES] / faster(t[CONTEXT], t[ONE_QUEUE]);
}

const struct table threads_table = {
    .name = "threads",
    .summary = "puts from two threads beside one",
    .caption = "Nanoseconds an 8-byte put to the next process, without the time of the fence and "
               "with it.\n"
               "Each process needs two cores, and undoes a binding to only one.\n"
               "  context    one thread, on the context\n"
               "  1 queue    one thread, on a thread queue\n"
               "  2 queues   two threads, each with half of the puts and a queue of its own\n"
               "The ratio is two threads over the faster way with one; lower is better.",
    .nprocs = 1,
    .or_more = true,
    .thread_level = MPI_THREAD_FUNNELED,
    .seconds = 3,
    COLUMNS(columns),
    .ratios = 1,
    .unit = "ns",
    ROWS(rows),
    .measure = measure,
    .start = start,
};
