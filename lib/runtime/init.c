/* Opening and closing a context. departure.c decides when it is closed. */
#include "collective/collective.h"
#include "job/spelling.h"
#include "registration/hold.h"
#include "runtime/deadlock.h"
#include "runtime/departure.h"
#include "runtime/mpi_life.h"
#include "runtime/progress.h"
#include "superstep/fence.h"
#include "superstep/peers.h"
#include "superstep/schedule.h"

#include <stdatomic.h>
#include <stdlib.h>

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

/* Some MPIs would copy the caller's assertions, such as that no receive has a wildcard. */
static rdma_status_t duplicate(struct job *job, MPI_Comm comm)
{
    MPI_Info none;
    TRY_MPI(job, MPI_Info_create, &none);
    const rdma_status_t status = CALL_MPI(job, MPI_Comm_dup_with_info, comm, none, &job->comm);
    MPI_Info_free(&none);
    TRY(status);
    return CALL_MPI(job, MPI_Comm_set_errhandler, job->comm, MPI_ERRORS_RETURN);
}

/* Starts MPI if need be, meets the other processes, and duplicates their communicator. */
static rdma_status_t join(struct job *job, MPI_Comm comm)
{
    int inter = 0;
    TRY(rdmai_mpi_start(job, comm));
    if (comm == MPI_COMM_NULL)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the communicator is MPI_COMM_NULL");
    TRY_MPI(job, MPI_Comm_test_inter, comm, &inter);
    if (inter)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the communicator is an intercommunicator");
    TRY_MPI(job, MPI_Comm_rank, comm, &job->pid);
    TRY_MPI(job, MPI_Comm_size, comm, &job->nprocs);
    if (job->nprocs >= NPROCS_MAX)
        return FAIL(job, RDMA_ERR_LIMIT, "a context has fewer than %d processes", NPROCS_MAX);

    /* Duplicating the communicator blocks, so first wait for latecomers in a way that yields and
     * can time out. They may be waiting for us in a context that we have left. */
    MPI_Request request;
    TRY_MPI(job, MPI_Ibarrier, comm, &request);
    job->drives_departures = true;
    TRY(rdmai_complete_as(job, &request, (struct wait){.kind = WAIT_INIT, .subject = &comm}));
    TRY(rdmai_departures_settle(job, comm));
    TRY(duplicate(job, comm));
    return rdmai_departures_reclaim(job);
}

static rdma_status_t compare_settings(struct job *job)
{
    int64_t extremes[2 * SETTING_COUNT];
    _Static_assert(COUNT_OF(extremes) <= REDUCE_MAX, "one reduction compares all settings");
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        extremes[2 * i] = (int64_t)job->settings.value[i];
        extremes[2 * i + 1] = -extremes[2 * i];
    }
    TRY(rdmai_allreduce(job, job->comm, extremes, (int)COUNT_OF(extremes), MPI_MAX));
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting_rule *rule = &rdmai_setting_rules[i];
        if (rule->spreads)
            job->settings.value[i] = (double)extremes[2 * i];
        if (rule->must_agree && extremes[2 * i] != -extremes[2 * i + 1])
            return FAIL(job, RDMA_ERR_MISMATCH,
                        "%s differs between processes; give all the same value: %s", rule->name,
                        rule->allowed);
    }
    return RDMA_SUCCESS;
}

/* Chooses the tag in this context's slots. No process has used it lately, so a slot of another
 * context is recognised. */
static rdma_status_t choose_tag(rdma_t *ctx)
{
    static atomic_int_fast64_t next_tag;
    int64_t tag = atomic_fetch_add(&next_tag, 1);
    TRY(rdmai_allreduce(&ctx->job, ctx->job.comm, &tag, 1, MPI_MAX));
    int_fast64_t next = atomic_load(&next_tag);
    while (next <= tag && !atomic_compare_exchange_weak(&next_tag, &next, tag + 1))
        continue;
    ctx->slots.tag = (uint64_t)tag % ((1U << SLOT_TAG_BITS) - 1) + 1;
    return RDMA_SUCCESS;
}

static rdma_status_t open_tables(rdma_t *ctx)
{
    rdmai_region_cache_open(&ctx->slots.region_cache);
    TRY(rdmai_queue_open(&ctx->queue, &ctx->job, &ctx->net));
    ctx->schedule->from = calloc((size_t)ctx->job.nprocs, sizeof *ctx->schedule->from);
    if (!ctx->schedule->from)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes");
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_context_close(rdma_t *ctx)
{
    if (ctx->job.context) {
        TRY(rdmai_deadlock_close(ctx));
        TRY(rdmai_waits_close(&ctx->job));
    }
    rdmai_progress_thread_close(&ctx->job);
    rdmai_devices_close(ctx);
    TRY(rdmai_network_close(&ctx->net));
    rdmai_holds_close(&ctx->slots);
    if (ctx->job.comm == MPI_COMM_NULL)
        return RDMA_SUCCESS;
    return CALL_MPI(&ctx->job, MPI_Comm_free, &ctx->job.comm);
}

/* One allocation holds the context and the state of the layers above it. */
static rdma_t *new_context(void)
{
    struct {
        rdma_t ctx;
        struct collectives collectives;
        struct fence fence;
        struct schedule schedule;
        struct peers peers;
        struct deadlock deadlock;
        struct departure departure;
    } *all = calloc(1, sizeof *all);
    if (!all)
        return NULL;
    all->ctx.collectives = &all->collectives;
    all->ctx.fence = &all->fence;
    all->ctx.schedule = &all->schedule;
    all->ctx.peers = &all->peers;
    all->ctx.deadlock = &all->deadlock;
    all->ctx.departure = &all->departure;
    rdmai_threads_open(&all->ctx);
    return &all->ctx;
}

void rdmai_context_free(rdma_t *ctx)
{
    DIAG(ctx, rdmai_diag_close(ctx->diag));
    rdmai_threads_free(ctx);
    rdmai_slots_free(&ctx->slots);
    rdmai_queue_close(&ctx->queue);
    rdmai_schedule_each_buffer(ctx->schedule, rdmai_buffer_free);
    rdmai_deferred_each_buffer(&ctx->net, rdmai_buffer_free);
    rdmai_collectives_close(ctx);
    rdmai_inbox_free(&ctx->inbox);
    rdmai_peers_each_buffer(ctx->peers, rdmai_buffer_free);
    rdmai_buffer_free(&ctx->peers->pids);
    rdmai_buffer_free(&ctx->peers->states);
    rdmai_buffer_free(&ctx->channels);
    rdmai_buffer_free(&ctx->sparse_out);
    rdmai_buffer_free(&ctx->abandoned.regions);
    free(ctx->schedule->from);
    free(ctx);
}

static rdma_status_t open_context(rdma_t *ctx, MPI_Comm comm)
{
    struct job *job = &ctx->job;
    *job = (struct job){.comm = MPI_COMM_NULL, .pid = -1};
    const bool valid = rdmai_settings_read(&job->settings, job->cause, sizeof job->cause);
    TRY(join(job, comm));
    TRY(rdmai_share_status(job, valid ? open_tables(ctx) : RDMA_ERR_ARGUMENT));
    TRY(rdmai_report_misspellings(job));
    TRY(compare_settings(job));
    TRY(rdmai_share_status(job, rdmai_diag_open(&ctx->diag, job)));
    TRY(rdmai_progress_thread_open(job, rdmai_progress_pass));
    TRY(choose_tag(ctx));
    TRY(rdmai_network_open(&ctx->net, job));
    TRY(rdmai_mpi_guard_finalize(job));
    TRY(rdmai_departure_prepare(ctx));
    ctx->memtype.epoch = 1;
    ctx->memtype.no_fast_path = rdmai_diag_checks(ctx->diag);
    rdmai_memtype_reset(ctx);
    allow_transfers(ctx, true);
    rdmai_guard_own(&ctx->guard);
    return rdmai_waits_open(job, ctx, rdmai_progress);
}

/* Takes part in the others' rdma_init only to make it fail with the status `own`. */
static rdma_status_t decline(MPI_Comm comm, rdma_error_handler_t handler, void *data,
                             rdma_status_t own, const char *cause)
{
    static _Thread_local struct job job; /* MPI may write to it after a timeout */
    job = (struct job){.comm = MPI_COMM_NULL, .pid = -1};
    rdmai_settings_read(&job.settings, NULL, 0);
    rdma_status_t status = join(&job, comm);
    if (status == RDMA_SUCCESS) {
        status = rdmai_share_status(&job, FAIL(&job, own, "%s", cause));
        if (!is_final(status))
            MPI_Comm_free(&job.comm);
    }
    return rdmai_report_to(handler, data, job.pid, "rdma_init", status, job.cause);
}

rdma_status_t rdma_init_with_handler(MPI_Comm comm, rdma_error_handler_t handler, void *data,
                                     rdma_t **ctx)
{
    if (!ctx)
        return decline(comm, handler, data, RDMA_ERR_ARGUMENT, "ctx is NULL");
    *ctx = NULL;
    rdma_t *created = new_context();
    if (!created)
        return decline(comm, handler, data, RDMA_ERR_NO_MEMORY, "no memory for a context");

    const rdma_status_t status = open_context(created, comm);
    if (status == RDMA_SUCCESS) {
        created->handler = handler;
        created->handler_data = data;
        rdmai_departure_list(created);
        *ctx = created;
        return RDMA_SUCCESS;
    }
    rdmai_note_error(status);
    rdmai_report_to(handler, data, created->job.pid, "rdma_init", status, created->job.cause);
    created->failure = status;
    if (is_final(status) || rdmai_context_close(created) != RDMA_SUCCESS)
        rdmai_departure_list(created);
    else
        rdmai_context_free(created);
    return public_status(status);
}

rdma_status_t rdma_init(MPI_Comm comm, rdma_t **ctx)
{
    return rdma_init_with_handler(comm, NULL, NULL, ctx);
}

int rdma_pid(const rdma_t *ctx)
{
    return ctx ? ctx->job.pid : -1;
}

int rdma_nprocs(const rdma_t *ctx)
{
    return ctx ? ctx->job.nprocs : -1;
}

const char *rdma_transport_name(const rdma_t *ctx, int pid)
{
    if (!is_usable(ctx) || pid < 0 || pid >= ctx->job.nprocs)
        return NULL;
    return transport_to(&ctx->net, pid)->name;
}

const char *rdma_version(void)
{
    return VERSION_TEXT(RDMA_VERSION_MAJOR, RDMA_VERSION_MINOR, RDMA_VERSION_PATCH);
}
