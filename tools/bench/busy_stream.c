/* The table of how long rdma_halo_begin keeps the host while the plan's stream is busy. Until it
 * returns, the caller cannot launch the work on the interior. */
#include "devices.h"
#include "timing.h"

#include <stdlib.h>

enum { PLAIN, THREAD, WORK, VARIANTS, BEGIN = VARIANTS, THREAD_BEGIN, TO_WORK, THREAD_TO_WORK };
enum { EDGE = 128, SAMPLES = 255, LOAD_BYTES = 32 * MIB };

#define WORK_SECONDS 1e-3

static const char *const columns[] = {"step",    "T step",     "work",        "begin",
                                      "T begin", "begin/work", "T begin/work"};

static const struct row {
    const char *name;
    const char *transport;
} rows[] = {{"default route", "auto"}, {"by messages", "msg"}};

/* Copies that keep a stream busy. */
struct load {
    struct driver_stream on;
    char *bytes;
    long copies;
};

struct trial {
    const struct load *load;
    rdma_t *ctx;
    rdma_halo_t *halo;
    void *field;
    double in_begin[SAMPLES]; /* the latest steps' seconds */
    size_t steps;
};

static void queue_work(const struct load *load)
{
    for (long i = 0; i < load->copies; i++)
        driver_copy(load->on, load->bytes, load->bytes + LOAD_BYTES, LOAD_BYTES);
}

static bool work_alone(void *load, uint64_t serial)
{
    (void)serial;
    queue_work(load);
    driver_wait(((struct load *)load)->on);
    return true;
}

static bool exchange_after_work(void *trial, uint64_t serial)
{
    struct trial *t = trial;
    (void)serial;
    queue_work(t->load);
    const double start = MPI_Wtime();
    check(rdma_halo_begin(t->halo, &t->field));
    t->in_begin[t->steps++ % SAMPLES] = MPI_Wtime() - start;
    check(rdma_halo_end(t->halo));
    driver_wait(t->load->on);
    return true;
}

static struct load open_load(const struct bench *bench)
{
    struct load load = {driver_stream_open(), on_device((size_t)2 * LOAD_BYTES), 1};
    work_alone(&load, 0);
    for (double seconds = 0; seconds < WORK_SECONDS;
         load.copies *= seconds < WORK_SECONDS ? 2 : 1) {
        const double start = MPI_Wtime();
        work_alone(&load, 0);
        seconds = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MIN, bench->comm);
    }
    return load;
}

static void open_trial(const struct bench *bench, struct trial *t, const char *progress)
{
    setenv("RDMA_PROGRESS", progress, true);
    check(rdma_init(bench->comm, &t->ctx));
    t->halo = create_cube_halo(t->ctx, EDGE, 1);
    t->field = on_device(cube_bytes(EDGE));
    check(rdma_halo_set_stream(t->halo, t->load->on.stream));
}

/* Checks one more step, and gives the median microseconds in begin. */
static double close_trial(const struct bench *bench, struct trial *t)
{
    const double micros = 1e6 * median(t->in_begin, (int)lesser(t->steps, SAMPLES));
    check(rdma_device_fill(t->field, 1 + bench->pid, cube_bytes(EDGE)));
    exchange_after_work(t, 0);
    if (!device_holds(t->field, 1, cube_plane_bytes(EDGE), 1 + bench->peer))
        die("librdma", "wrong data arrived");
    check(rdma_finalize(t->ctx));
    check(rdma_device_free(t->field));
    return micros;
}

static void measure(const struct bench *bench, const void *row, double *figures)
{
    struct load load = open_load(bench);
    struct trial plain = {.load = &load}, thread = plain;
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE)
        die("MPI", "RDMA_PROGRESS=thread needs MPI_THREAD_MULTIPLE");
    setenv("RDMA_TRANSPORT", ((const struct row *)row)->transport, true);
    open_trial(bench, &plain, "off");
    open_trial(bench, &thread, "thread");
    const struct variant variants[VARIANTS] = {{columns[PLAIN], exchange_after_work, &plain},
                                               {columns[THREAD], exchange_after_work, &thread},
                                               {columns[WORK], work_alone, &load}};
    time_variants(bench, variants, VARIANTS, figures);
    figures[BEGIN] = close_trial(bench, &plain);
    figures[THREAD_BEGIN] = close_trial(bench, &thread);
    figures[TO_WORK] = figures[BEGIN] / figures[WORK];
    figures[THREAD_TO_WORK] = figures[THREAD_BEGIN] / figures[WORK];
    check(rdma_device_free(load.bytes));
    check(rdma_stream_destroy(load.on.stream));
}

const struct table busy_stream_table = {
    .name = "busy-stream",
    .summary = "the host's time in rdma_halo_begin while the device works",
    .caption = "Microseconds. A step queues work on a stream, and exchanges 128^3 doubles there.\n"
               "  work    that work alone\n"
               "  begin   the part of a step that pid 0 spends in rdma_halo_begin\n"
               "  T       with RDMA_PROGRESS=thread",
    .nprocs = 2,
    .thread_level = MPI_THREAD_MULTIPLE,
    .seconds = 4,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = 1,
    ROWS(rows),
    .measure = measure,
    .start = start_device,
    .finish = finish_device,
};
