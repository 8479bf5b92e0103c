/* The beginning and the end of a context. */
#include "core/context.h"

#include "base/wait.h"
#include "core/agree.h"
#include "core/channel.h"
#include "core/mpi_life.h"

#include <stdatomic.h>
#include <stdlib.h>

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

/* After a final error, MPI or a peer may still touch a context's buffers, so they are never freed.
 */
static void abandon(rdma_t *ctx)
{
    static _Atomic(rdma_t *) abandoned;
    ctx->orphans = atomic_exchange(&abandoned, ctx);
}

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
    TRY(rdmai_barrier(job, comm)); /* a wait for latecomers that yields and can time out */
    TRY_MPI(job, MPI_Comm_dup, comm, &job->comm);
    return CALL_MPI(job, MPI_Comm_set_errhandler, job->comm, MPI_ERRORS_RETURN);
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

/* A tag that none of the processes has used lately, so that foreign slots are recognised. */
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
    rdmai_lookaside_open(&ctx->slots.lookaside);
    TRY(rdmai_queue_open(&ctx->queue, &ctx->job));
    ctx->plan.from = calloc((size_t)ctx->job.nprocs, sizeof *ctx->plan.from);
    if (!ctx->plan.from)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a table of processes");
    return RDMA_SUCCESS;
}

static rdma_status_t close_mpi(rdma_t *ctx)
{
    rdmai_devices_close(ctx);
    TRY(rdmai_network_close(&ctx->net));
    if (ctx->job.comm == MPI_COMM_NULL)
        return RDMA_SUCCESS;
    return CALL_MPI(&ctx->job, MPI_Comm_free, &ctx->job.comm);
}

static void close_tables(rdma_t *ctx)
{
    DIAG(ctx, rdmai_diag_close(ctx));
    rdmai_slots_free(&ctx->slots);
    rdmai_queue_close(&ctx->queue);
    rdmai_plan_each_buffer(&ctx->plan, rdmai_buffer_free);
    rdmai_delivery_each_buffer(&ctx->delivery, rdmai_buffer_free);
    rdmai_inbox_free(&ctx->inbox);
    rdmai_peers_each_buffer(&ctx->peers, rdmai_buffer_free);
    rdmai_buffer_free(&ctx->peers.pids);
    rdmai_buffer_free(&ctx->peers.states);
    rdmai_buffer_free(&ctx->channels);
    free(ctx->plan.from);
}

static rdma_status_t agree_to_close(rdma_t *ctx)
{
    struct vote vote = {.calls = CALL_FINALIZE, .flags = rdmai_devices_wish(ctx)};
    vote.flags |= rdmai_channels_are_shared(ctx) ? VOTE_MORE : 0;
    TRY(rdmai_agree(&ctx->net, &vote, rdmai_channels_check_idle(ctx)));
    if (vote.flags & VOTE_MORE)
        TRY(rdmai_channels_detach(ctx));
    ctx->open_pids = 0;
    TRY(DIAG_STATUS(ctx, rdmai_diag_finish(ctx)));
    return rdmai_devices_unmap(ctx, &vote);
}

/* MPI_Finalize with the context still open. MPICH aborts if a window is left, so close them now.
 * Peers that are still at work get RDMA_ERR_MISMATCH from each collective call, not a hang. */
static int close_with_mpi(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)extra;
    rdma_t *ctx = data;
    if (ctx->failure)
        return MPI_SUCCESS;
    rdma_status_t status = is_idle(ctx) ? RDMA_ERR_MISMATCH : RDMA_ERR_BUSY;
    while (status == RDMA_ERR_MISMATCH)
        status = agree_to_close(ctx);
    if (status == RDMA_SUCCESS)
        close_mpi(ctx); /* the context and its plans stay, to refuse later calls */
    ctx->open_pids = 0;
    ctx->failure = FAIL(&ctx->job, RDMA_ERR_MPI, "MPI has been finalised");
    return MPI_SUCCESS;
}

static rdma_status_t open_context(rdma_t *ctx, MPI_Comm comm)
{
    struct job *job = &ctx->job;
    *job = (struct job){.comm = MPI_COMM_NULL, .pid = -1};
    const bool valid = rdmai_settings_read(&job->settings, job->cause, sizeof job->cause);
    TRY(join(job, comm));
    TRY(rdmai_share_status(job, valid ? open_tables(ctx) : RDMA_ERR_ARGUMENT));
    TRY(compare_settings(job));
    TRY(rdmai_share_status(job, rdmai_diag_open(ctx)));
    TRY(choose_tag(ctx));
    TRY(rdmai_network_open(&ctx->net, job));
    TRY(rdmai_mpi_guard_finalize(&ctx->net.node));
    TRY(rdmai_mpi_hook(job, close_with_mpi, ctx, &ctx->finalize_key));
    ctx->residence.epoch = 1;
    rdmai_residence_reset(ctx);
    ctx->open_pids = (unsigned)job->nprocs;
    return RDMA_SUCCESS;
}

/* Takes part in the others' rdma_init only to tell them that it cannot go on. */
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
    rdma_t *created = calloc(1, sizeof *created);
    if (!created)
        return decline(comm, handler, data, RDMA_ERR_NO_MEMORY, "no memory for a context");

    const rdma_status_t status = open_context(created, comm);
    if (status == RDMA_SUCCESS) {
        rdmai_mpi_count_context(1);
        created->handler = handler;
        created->handler_data = data;
        *ctx = created;
        return RDMA_SUCCESS;
    }
    rdmai_report_to(handler, data, created->job.pid, "rdma_init", status, created->job.cause);
    if (is_final(status) || close_mpi(created) != RDMA_SUCCESS) {
        rdmai_mpi_count_context(1);
        abandon(created);
    } else {
        close_tables(created);
        free(created);
    }
    return status;
}

rdma_status_t rdma_init(MPI_Comm comm, rdma_t **ctx)
{
    return rdma_init_with_handler(comm, NULL, NULL, ctx);
}

static rdma_status_t finalize(rdma_t *ctx)
{
    TRY(agree_to_close(ctx));
    rdmai_channels_release_all(ctx);
    TRY(close_mpi(ctx));
    TRY_MPI(&ctx->job, MPI_Comm_delete_attr, MPI_COMM_SELF, ctx->finalize_key);
    return CALL_MPI(&ctx->job, MPI_Comm_free_keyval, &ctx->finalize_key);
}

rdma_status_t rdma_finalize(rdma_t *ctx)
{
    const rdma_status_t status = PUBLIC_CALL(ctx, finalize(ctx));
    if (is_final(status))
        abandon(ctx);
    if (status)
        return status;
    close_tables(ctx);
    free(ctx);
    rdmai_mpi_count_context(-1);
    return RDMA_SUCCESS;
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
    if (!ctx || ctx->failure || pid < 0 || pid >= ctx->job.nprocs)
        return NULL;
    return route_to(&ctx->net, pid)->name;
}

const char *rdma_version(void)
{
    return VERSION_TEXT(RDMA_VERSION_MAJOR, RDMA_VERSION_MINOR, RDMA_VERSION_PATCH);
}
