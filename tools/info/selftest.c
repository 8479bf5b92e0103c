#include "selftest.h"

#include "table.h"

#include <rdma_device.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CELLS ((size_t)40000) /* large on every transport */
#define KIB ((size_t)1024)

/* Each trial leaves the first cells of `to` as those of `from` on the process `prev`. */
struct trial {
    rdma_t *ctx;
    int prev, next;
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

static int64_t cell_of(int pid, size_t index)
{
    return (int64_t)((size_t)pid * CELLS + index + 1);
}

static bool passes(rdma_t *ctx, size_t (*run)(const struct trial *), int shift)
{
    const int pid = rdma_pid(ctx);
    const int nprocs = rdma_nprocs(ctx);
    const struct trial trial = {ctx, (pid + nprocs - shift) % nprocs, (pid + shift) % nprocs};
    memset(to, 0, sizeof to);
    bool right = true;
    for (size_t i = run(&trial); i-- > 0;)
        right &= to[i] == cell_of(trial.prev, i);
    return right;
}

void prepare_selftest(rdma_t *ctx)
{
    const struct trial setup = {.ctx = ctx, .next = (rdma_pid(ctx) + 1) % rdma_nprocs(ctx)};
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

    int passed = 1;
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        if (trials[i].run == put_to_device && !on_devices) {
            print_row(trials[i].name, "skipped: not every process has a device");
            continue;
        }
        /* The next pid is most often on the node, and the one half way round on another. */
        const bool near = passes(ctx, trials[i].run, 1);
        const bool right = passes(ctx, trials[i].run, rdma_nprocs(ctx) / 2) && near;
        print_row(trials[i].name, "%s", right ? "ok" : "WRONG DATA");
        passed &= right;
    }
    MPI_Allreduce(MPI_IN_PLACE, &passed, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return passed;
}
