#include "selftest.h"

#include "paths.h"
#include "table.h"

#include <rdma_device.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CELLS ((size_t)40000) /* large on every transport */
#define KIB ((size_t)1024)

/* Each trial leaves the first cells of `to` as those of `from` on the process `prev`. */
struct trial {
    rdma_t *ctx;
    int prev, next;
    rdma_memory_t memory;    /* of both ends, in the trials of probe_paths */
    struct counters *before; /* those with several steps set it before the last */
};

static int64_t from[CELLS], to[CELLS];

static void must(const struct trial *trial, rdma_status_t status)
{
    if (!status)
        return;
    const char *cause = rdma_last_error(trial->ctx);
    char message[2 * TEXT_MAX];
    snprintf(message, sizeof message, "the self-test FAILED: %s",
             *cause ? cause : rdma_last_error(NULL));
    /* The library's abort waits until the launcher has read the output, as MPI_Abort does not. */
    setenv("RDMA_ON_ERROR", "abort", 1);
    rdma_report_error(NULL, status, "rdma-info", message);
}

static size_t put_small(const struct trial *trial)
{
    must(trial, rdma_put(trial->ctx, from, trial->next, to, sizeof *from));
    must(trial, rdma_fence(trial->ctx));
    return 1;
}

static size_t put_large(const struct trial *trial)
{
    must(trial, rdma_put(trial->ctx, from, trial->next, to, sizeof from));
    must(trial, rdma_fence(trial->ctx));
    return CELLS;
}

static size_t get_large(const struct trial *trial)
{
    must(trial, rdma_get(trial->ctx, trial->prev, from, to, sizeof from));
    must(trial, rdma_fence(trial->ctx));
    return CELLS;
}

static size_t put_to_block(const struct trial *trial, rdma_memory_t kind)
{
    void *block = NULL;
    must(trial, rdma_alloc(trial->ctx, sizeof from, kind, &block, NULL));
    must(trial, rdma_put(trial->ctx, from, trial->next, block, sizeof from));
    must(trial, rdma_fence(trial->ctx));
    if (kind == RDMA_DEVICE)
        must(trial, rdma_device_copy(to, block, sizeof to));
    else
        memcpy(to, block, sizeof to);
    must(trial, rdma_free(trial->ctx, block));
    return CELLS;
}

static size_t put_to_allocation(const struct trial *trial)
{
    return put_to_block(trial, RDMA_HOST);
}

static size_t put_to_device(const struct trial *trial)
{
    return put_to_block(trial, RDMA_DEVICE);
}

static size_t accumulate_among_peers(const struct trial *trial)
{
    must(trial,
         rdma_accumulate(trial->ctx, from, trial->next, to, CELLS, RDMA_TYPE_INT64, RDMA_OP_SUM));
    must(trial, rdma_fence_peers(trial->ctx, (int[]){trial->prev, trial->next}, 2));
    return CELLS;
}

static size_t send_message(const struct trial *trial)
{
    const rdma_message_t *messages = NULL;
    size_t count = 0;
    must(trial, rdma_send(trial->ctx, from, trial->next, KIB));
    must(trial, rdma_fence(trial->ctx));
    must(trial, rdma_inbox(trial->ctx, &messages, &count));
    if (count == 1 && messages->size == KIB)
        memcpy(to, messages->data, KIB);
    return KIB / sizeof *to;
}

static size_t swap_halo(const struct trial *trial)
{
    rdma_halo_t *halo = NULL;
    const size_t size = sizeof from / 2;
    must(trial, rdma_halo_create_line(trial->ctx, trial->prev, trial->next, size, 0, &halo));
    must(trial, rdma_halo_swap(halo, 1, size, (const void *[]){from}, (const void *[]){from},
                               (void *[]){to}, (void *[]){to + CELLS / 2}));
    must(trial, rdma_halo_destroy(halo));
    return CELLS / 2;
}

/* ---- The trials of probe_paths ---- */

#define STEPS 4 /* neighbours map each other's devices during the first ones */

/* Two arrays side by side, of which the first has the cells of `from`. */
static int64_t *open_arrays(const struct trial *trial, size_t cells)
{
    void *block = NULL;
    must(trial, rdma_alloc(trial->ctx, 2 * cells * sizeof *from, trial->memory, &block, NULL));
    if (trial->memory == RDMA_DEVICE)
        must(trial, rdma_device_copy(block, from, cells * sizeof *from));
    else
        memcpy(block, from, cells * sizeof *from);
    return block;
}

/* Clears the second array, so that only the step that follows can fill it. */
static void start_step(const struct trial *trial, int64_t *arrays, size_t cells)
{
    if (trial->memory == RDMA_DEVICE)
        must(trial, rdma_device_copy(arrays + cells, to, cells * sizeof *to));
    else
        memcpy(arrays + cells, to, cells * sizeof *to);
    *trial->before = read_counters(trial->ctx);
}

static size_t close_arrays(const struct trial *trial, int64_t *arrays, size_t cells)
{
    if (trial->memory == RDMA_DEVICE)
        must(trial, rdma_device_copy(to, arrays + cells, cells * sizeof *to));
    else
        memcpy(to, arrays + cells, cells * sizeof *to);
    must(trial, rdma_free(trial->ctx, arrays));
    return cells;
}

static size_t probe_put(const struct trial *trial, size_t cells)
{
    int64_t *arrays = open_arrays(trial, cells);
    for (int step = 0; step < STEPS; step++) {
        start_step(trial, arrays, cells);
        must(trial, rdma_put(trial->ctx, arrays, trial->next, arrays + cells, cells * sizeof *to));
        must(trial, rdma_fence(trial->ctx));
    }
    return close_arrays(trial, arrays, cells);
}

static size_t probe_small_put(const struct trial *trial)
{
    return probe_put(trial, 64);
}

static size_t probe_large_put(const struct trial *trial)
{
    return probe_put(trial, CELLS);
}

static size_t probe_halo(const struct trial *trial)
{
    const size_t cells = 1000;
    const int64_t ids[] = {rdma_pid(trial->ctx), trial->prev};
    int64_t *arrays = open_arrays(trial, cells);
    rdma_halo_t *halo = NULL;
    must(trial, rdma_halo_create_index(trial->ctx, 1, 1, ids, RDMA_TYPE_INT64, cells, 0, &halo));
    for (int step = 0; step < STEPS; step++) {
        start_step(trial, arrays, cells);
        must(trial, rdma_halo_exchange(halo, (void *[]){arrays}));
    }
    must(trial, rdma_halo_destroy(halo));
    return close_arrays(trial, arrays, cells);
}

/* ---- Running them ---- */

static int64_t cell_of(int pid, size_t index)
{
    return (int64_t)((size_t)pid * CELLS + index + 1);
}

static struct trial trial_for(rdma_t *ctx, int shift)
{
    const int pid = rdma_pid(ctx);
    const int nprocs = rdma_nprocs(ctx);
    return (struct trial){
        .ctx = ctx, .prev = (pid + nprocs - shift) % nprocs, .next = (pid + shift) % nprocs};
}

static bool passes(struct trial trial, size_t (*run)(const struct trial *))
{
    memset(to, 0, sizeof to);
    bool right = true;
    for (size_t i = run(&trial); i-- > 0;)
        right &= to[i] == cell_of(trial.prev, i);
    return right;
}

static bool everywhere(int holds)
{
    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return holds;
}

void prepare_selftest(rdma_t *ctx)
{
    const struct trial setup = trial_for(ctx, 1);
    for (size_t i = 0; i < CELLS; i++)
        from[i] = cell_of(rdma_pid(ctx), i);
    must(&setup, rdma_register_global(ctx, from, sizeof from, NULL));
    must(&setup, rdma_register_global(ctx, to, sizeof to, NULL));
    put_large(&setup);
}

bool run_selftest(rdma_t *ctx, bool on_devices)
{
    static const struct {
        const char *name;
        size_t (*run)(const struct trial *);
    } trials[] = {{"small put", put_small},
                  {"large put", put_large},
                  {"large get", get_large},
                  {"rdma_alloc", put_to_allocation},
                  {"accumulate, peer fence", accumulate_among_peers},
                  {"message", send_message},
                  {"halo", swap_halo},
                  {"device memory", put_to_device}};
    print_heading("Self-test");

    bool passed = true;
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        if (trials[i].run == put_to_device && !on_devices) {
            print_row(trials[i].name, "skipped: not every process has a device");
            continue;
        }
        /* The next pid is most often on the node, and the one half way round on another. */
        const bool near = passes(trial_for(ctx, 1), trials[i].run);
        const bool right = passes(trial_for(ctx, rdma_nprocs(ctx) / 2), trials[i].run) && near;
        print_row(trials[i].name, "%s", right ? "ok" : "WRONG DATA");
        passed &= right;
    }
    return everywhere(passed);
}

/* Replaces a text with the one that `next` has. */
static void ask_next(const struct trial *trial, char text[TEXT_MAX])
{
    MPI_Sendrecv_replace(text, TEXT_MAX, MPI_CHAR, trial->prev, 0, trial->next, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}

static void print_place(const struct trial *trial)
{
    char own[TEXT_MAX] = "", next[TEXT_MAX];
    gethostname(own, sizeof own - 1);
    ask_next(trial, memcpy(next, own, sizeof own));
    print_row("that pid is", "%s",
              trial->next == rdma_pid(trial->ctx) ? "the process itself"
              : strcmp(own, next) == 0            ? "on the same host"
                                                  : "on another host");
}

static bool probe_peer(rdma_t *ctx, int shift, bool on_devices)
{
    static const struct {
        const char *name;
        size_t (*run)(const struct trial *);
        rdma_memory_t memory;
    } trials[] = {{"host small put", probe_small_put, RDMA_HOST},
                  {"host large put", put_large, RDMA_HOST},
                  {"  to rdma_alloc memory", probe_large_put, RDMA_HOST},
                  {"host halo", probe_halo, RDMA_HOST},
                  {"device small put", probe_small_put, RDMA_DEVICE},
                  {"device large put", probe_large_put, RDMA_DEVICE},
                  {"device halo", probe_halo, RDMA_DEVICE}};
    struct counters before;
    struct trial trial = trial_for(ctx, shift);
    char text[TEXT_MAX] = "";
    bool passed = true;
    trial.before = &before;
    snprintf(text, sizeof text, "Paths taken to pid + %d", shift);
    print_heading(text);
    print_place(&trial);
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        trial.memory = trials[i].memory;
        if (trial.memory == RDMA_DEVICE && !on_devices)
            continue;
        before = read_counters(ctx);
        const bool right = passes(trial, trials[i].run);
        const bool launched =
            read_counters(ctx).value[RDMA_STAT_KERNELS] > before.value[RDMA_STAT_KERNELS];
        snprintf(text, sizeof text, "%s", path_since(ctx, &before));
        if (trials[i].run != probe_halo) /* a put is counted at its target */
            ask_next(&trial, text);
        print_row(trials[i].name, "%s%s%s", text, launched ? ", with kernels" : "",
                  right ? "" : "; it received WRONG DATA");
        passed &= right;
    }
    return passed;
}

bool probe_paths(rdma_t *ctx, bool on_devices)
{
    const int half = rdma_nprocs(ctx) / 2;
    must(&(struct trial){.ctx = ctx}, rdma_stats_start(ctx));
    const bool near = probe_peer(ctx, 1, on_devices);
    const bool far = half <= 1 || probe_peer(ctx, half, on_devices);
    return everywhere(near && far);
}
