#include "runtime/deadlock.h"

#include "channel/channel.h"
#include "runtime/departure.h"
#include "runtime/dependency.h"
#include "superstep/fence.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* In seconds: how long a wait lasts before it takes part, and then how often it sends probes and
 * looks for those of others. */
#define PATIENCE 1.5
#define PROBE_PERIOD 1.0
#define LOOK_PERIOD 0.001

/* After this many hops, a message only counts a process that is in the same call as the one
 * before. */
#define HOPS_NAMED 8
#define CROSSINGS_MAX 16
#define CALL_TEXT_MAX (RDMA_NAME_MAX + 48)
#define PATH_TEXT_MAX (CAUSE_MAX - 100)

/* The less far a blocked process has come, the higher its priority. No two are equal. */
struct priority {
    struct milestone round;
    uint64_t steps;
    uint64_t id;
};

struct probe {
    struct priority origin;
    uint64_t attempt;
    struct milestone needed;
    int hops;
    int unnamed; /* how many of the latest hops are only counted, and not yet in `path` */
    size_t ncrossings;
    uint64_t crossings[CROSSINGS_MAX]; /* ids of the waits that passed it between contexts */
    bool proved;                       /* it is the news of a deadlock, and no longer a question */
    bool in_init;                      /* that deadlock has ended its sender's rdma_init */
    bool from_test; /* its origin only tests, so only a process that has left answers */
    char last_call[CALL_TEXT_MAX];
    char path[PATH_TEXT_MAX + 32];
};

struct sent_probe {
    struct sent_probe *next;
    MPI_Request request;
    int pid;
    double time;
    struct probe probe;
};

static struct priority priority_of(const rdma_t *ctx)
{
    return (struct priority){rdmai_last_round(ctx), ctx->steps, ctx->deadlock->id};
}

static bool outranks(struct priority a, struct priority b)
{
    if (is_earlier(a.round, b.round) || is_earlier(b.round, a.round))
        return is_earlier(a.round, b.round);
    return a.steps != b.steps ? a.steps < b.steps : a.id < b.id;
}

static void count_unnamed(struct probe *probe)
{
    const size_t length = strlen(probe->path);
    if (probe->unnamed > 0)
        snprintf(probe->path + length, sizeof probe->path - length, ", %d more", probe->unnamed);
    probe->unnamed = 0;
}

static void add_hop_in(struct probe *probe, const rdma_t *ctx, const struct wait *wait,
                       const char *name)
{
    char call[CALL_TEXT_MAX];
    char hop[CALL_TEXT_MAX + 32];
    const bool on_plan = is_on_plan(wait);
    snprintf(call, sizeof call, "%s%s%s", name, on_plan ? " on " : "",
             on_plan ? rdmai_channel_label(wait->subject).text : "");
    const int size =
        snprintf(hop, sizeof hop, "%spid %d in %s", probe->hops ? ", " : "", ctx->job.pid, call);
    const bool repeats = ++probe->hops > HOPS_NAMED && strcmp(call, probe->last_call) == 0;
    memcpy(probe->last_call, call, sizeof call);
    if (repeats || strlen(probe->path) + (size_t)size > PATH_TEXT_MAX - 20) {
        probe->unnamed++;
        return;
    }
    count_unnamed(probe);
    memcpy(probe->path + strlen(probe->path), hop, (size_t)size + 1);
}

static void add_hop(struct probe *probe, const rdma_t *ctx, const struct wait *wait)
{
    add_hop_in(probe, ctx, wait, ctx->call);
}

static rdma_status_t forget_received(rdma_t *ctx)
{
    for (struct sent_probe **link = &ctx->deadlock->sent, *sent; (sent = *link);) {
        int received = 0;
        TRY_MPI(&ctx->job, MPI_Test, &sent->request, &received, MPI_STATUS_IGNORE);
        if (received) {
            *link = sent->next;
            free(sent);
        } else {
            link = &sent->next;
        }
    }
    return RDMA_SUCCESS;
}

/* Without memory the probe is dropped, and its origin sends another. A question goes by a
 * synchronous send, which shows whether its receiver is listening. */
static rdma_status_t send_probe(rdma_t *ctx, int pid, const struct probe *probe)
{
    struct sent_probe *sent = malloc(sizeof *sent);
    if (!sent)
        return RDMA_SUCCESS;
    *sent =
        (struct sent_probe){ctx->deadlock->sent, MPI_REQUEST_NULL, pid, rdmai_seconds(), *probe};
    ctx->deadlock->sent = sent;
    return check_mpi(&ctx->job, "sending a probe",
                     (probe->proved ? MPI_Isend : MPI_Issend)(&sent->probe, sizeof *probe, MPI_BYTE,
                                                              pid, TAG_PROBE, ctx->job.comm,
                                                              &sent->request));
}

/* Sends a question to `pid`, unless an old one is still unreceived. So a process that is busy for a
 * day finds a few probes afterwards, not thousands. */
static rdma_status_t ask(rdma_t *ctx, int pid, struct milestone needed, void *data)
{
    struct probe *probe = data;
    const double long_ago = rdmai_seconds() - PROBE_PERIOD / 2;
    for (const struct sent_probe *sent = ctx->deadlock->sent; sent; sent = sent->next) {
        if (sent->pid == pid && sent->time < long_ago)
            return RDMA_SUCCESS;
    }
    probe->needed = needed;
    return pid == ctx->job.pid ? RDMA_SUCCESS : send_probe(ctx, pid, probe);
}

static void keep_proof(rdma_t *ctx, const struct probe *probe)
{
    snprintf(ctx->deadlock->proof, CAUSE_MAX,
             "deadlock, as each of these waits for the next in a cycle: %s", probe->path);
}

/* Tells every process of the context about the deadlock. The caller may never enter MPI again, so
 * it drives the sends, but not for long, as a receiver may not be listening. */
static rdma_status_t announce(rdma_t *ctx, struct probe *probe)
{
    const struct sent_probe *questions = ctx->deadlock->sent;
    const double deadline = rdmai_seconds() + PROBE_PERIOD;
    probe->proved = true;
    count_unnamed(probe);
    keep_proof(ctx, probe);
    for (int pid = 0; pid < ctx->job.nprocs; pid++) {
        if (pid != ctx->job.pid)
            TRY(send_probe(ctx, pid, probe));
    }
    for (struct sent_probe *sent = ctx->deadlock->sent; sent != questions; sent = sent->next) {
        for (int gone = 0; !gone && rdmai_seconds() < deadline; sched_yield())
            TRY_MPI(&ctx->job, MPI_Test, &sent->request, &gone, MPI_STATUS_IGNORE);
    }
    return FAIL(&ctx->job, ERR_DEADLOCK, "%s", ctx->deadlock->proof);
}

static uint64_t id_of(const struct probe *probe)
{
    return probe->origin.id + probe->attempt;
}

static bool was_passed_on(const struct deadlock *deadlock, const struct probe *probe)
{
    for (size_t i = 0; i < min_size(deadlock->npassed_on, PROBES_REMEMBERED); i++) {
        if (deadlock->passed_on[i] == id_of(probe))
            return true;
    }
    return false;
}

static rdma_status_t pass_on(rdma_t *ctx, const struct wait *wait, struct probe *probe)
{
    struct deadlock *deadlock = ctx->deadlock;
    deadlock->passed_on[deadlock->npassed_on++ % PROBES_REMEMBERED] = id_of(probe);
    return rdmai_each_dependency(ctx, wait, probe->attempt, ask, probe);
}

/* For a probe whose sender waits for the blocked caller: closes the cycle, or passes the probe
 * on. */
static rdma_status_t chase(rdma_t *ctx, const struct wait *wait, struct probe *probe)
{
    if (probe->origin.id == ctx->deadlock->id)
        return announce(ctx, probe);
    add_hop(probe, ctx, wait);
    if (wait->kind == WAIT_ROUND && probe->ncrossings == 0 &&
        is_earlier(probe->origin.round, rdmai_last_round(ctx)))
        return announce(ctx, probe);
    const bool has_own_probes = wait->kind != WAIT_ROUND || ctx->deadlock->attempt > 0;
    if (was_passed_on(ctx->deadlock, probe) ||
        (has_own_probes && !outranks(probe->origin, priority_of(ctx))))
        return RDMA_SUCCESS;
    return pass_on(ctx, wait, probe);
}

/* Whether a wait in one context blocks the process in all. Under MPI_THREAD_MULTIPLE, another
 * thread may yet make the missing call. A program with only MPI sessions has no level to query. */
static bool blocks_all_contexts(void)
{
    int started = 0;
    int level = MPI_THREAD_MULTIPLE;
    if (MPI_Initialized(&started) == MPI_SUCCESS && started)
        MPI_Query_thread(&level);
    return level != MPI_THREAD_MULTIPLE;
}

/* Lets a probe that arrived in another context go on in `ctx`. False if that could prove
 * nothing. */
static bool cross(struct probe *probe, const rdma_t *ctx)
{
    if (probe->ncrossings == CROSSINGS_MAX || !blocks_all_contexts())
        return false;
    probe->crossings[probe->ncrossings++] = ctx->deadlock->id;
    return true;
}

static bool has_crossed(const struct probe *probe, const rdma_t *ctx)
{
    for (size_t i = 0; i < probe->ncrossings; i++) {
        if (probe->crossings[i] == ctx->deadlock->id)
            return true;
    }
    return false;
}

/* Leaves `*pid` as UNKNOWN_PID if none has come. */
static rdma_status_t receive_probe(struct job *job, struct probe *probe, int *pid)
{
    int found = 0;
    MPI_Status status;
    *pid = UNKNOWN_PID;
    TRY_MPI(job, MPI_Iprobe, MPI_ANY_SOURCE, TAG_PROBE, job->comm, &found, &status);
    if (!found)
        return RDMA_SUCCESS;
    *pid = status.MPI_SOURCE;
    return CALL_MPI(job, MPI_Recv, probe, sizeof *probe, MPI_BYTE, *pid, TAG_PROBE, job->comm,
                    MPI_STATUS_IGNORE);
}

/* Returns whether the probe needs nothing more. A process that has left a context still answers its
 * rounds, but takes no other step in it. So waiting for any other step is a deadlock without a
 * cycle, and concerns that context alone. */
static bool answer_if_left(rdma_t *via, int pid, struct probe *probe)
{
    const enum departure_state state = via->departure->state;
    if (probe->proved)
        return false;
    if (state == PRESENT)
        return probe->from_test;
    if (probe->needed.kind == WAIT_ROUND)
        return state == ANNOUNCED || (state == LEFT && (rdmai_fence_runs_unattended(via) ||
                                                        rdmai_peer_fence_runs_unattended(via)));
    if (!via->deadlock->proof[0] && rdmai_falls_short(via, pid, probe->needed)) {
        add_hop(probe, via, &(struct wait){0});
        (void)announce(via, probe);
    }
    return true;
}

/* Returns whether the probe's sender waits only for the peers of a split fence in `via`, and then
 * sends the probe on to them. Whatever the caller itself waits for is no part of such a cycle. A
 * failure to send drops the probe, which its origin repeats. */
static bool relay_to_peers(rdma_t *via, int pid, struct probe *probe)
{
    const struct wait fence = {.kind = WAIT_PEERS};
    if (probe->proved || probe->from_test || !rdmai_awaits_peers_for(via, pid, probe->needed))
        return false;
    add_hop_in(probe, via, &fence, "rdma_fence_peers_begin");
    if (forget_received(via) == RDMA_SUCCESS)
        (void)rdmai_each_dependency(via, &fence, probe->attempt, ask, probe);
    return true;
}

/* Handles the probes that have arrived in the context `via`, while the thread waits in `ctx`. */
static rdma_status_t handle_probes(rdma_t *ctx, const struct wait *wait, rdma_t *via)
{
    while (!ctx->deadlock->proof[0]) {
        struct probe probe;
        int pid = UNKNOWN_PID;
        const rdma_status_t status = receive_probe(&via->job, &probe, &pid);
        if (status || pid == UNKNOWN_PID)
            return via == ctx ? status : RDMA_SUCCESS;
        if (relay_to_peers(via, pid, &probe) ||
            ((via != ctx || probe.from_test) && answer_if_left(via, pid, &probe)))
            continue;
        if (probe.proved)
            keep_proof(via, &probe);
        /* A cycle's members in this context may not belong to the one where it was found. */
        if (probe.proved && via != ctx && has_crossed(&probe, ctx))
            return announce(ctx, &probe);
        if (!probe.proved && (via == ctx || cross(&probe, ctx)) &&
            rdmai_falls_short(via, pid, probe.needed))
            TRY(chase(ctx, wait, &probe));
    }
    return FAIL(&ctx->job, ERR_DEADLOCK, "%s", ctx->deadlock->proof);
}

static bool is_member(const rdma_t *ctx, int pid, MPI_Comm comm)
{
    MPI_Group ours = MPI_GROUP_NULL;
    MPI_Group theirs = MPI_GROUP_NULL;
    int rank = MPI_UNDEFINED;
    if (MPI_Comm_group(ctx->job.comm, &ours) != MPI_SUCCESS)
        return false;
    if (MPI_Comm_group(comm, &theirs) == MPI_SUCCESS) {
        MPI_Group_translate_ranks(ours, 1, &pid, theirs, &rank);
        MPI_Group_free(&theirs);
    }
    MPI_Group_free(&ours);
    return rank != MPI_UNDEFINED;
}

/* Whether the probe's sender stays blocked for as long as the caller is in rdma_init. */
static bool outwaits_init(const rdma_t *via, int pid, const struct probe *probe)
{
    const bool answers = via->departure->state == LEFT || via->departure->state == ANNOUNCED;
    return !answers && blocks_all_contexts() && rdmai_falls_short(via, pid, probe->needed);
}

/* `job` has no context yet to send probes in. But rdma_init needs every process of its
 * communicator, so a probe from one of them closes a cycle. The questions that were already there
 * at the first look are dropped, as their waits may have failed since. */
static rdma_status_t handle_probes_in_init(struct job *job, const struct wait *wait, rdma_t *via)
{
    while (wait->now >= wait->since + PATIENCE) {
        struct probe probe;
        int pid = UNKNOWN_PID;
        if (receive_probe(&via->job, &probe, &pid) || pid == UNKNOWN_PID) {
            via->deadlock->drained_in = wait->since;
            break;
        }
        if (via->deadlock->proof[0] || (!probe.proved && via->deadlock->drained_in != wait->since))
            continue;
        if (probe.proved)
            keep_proof(via, &probe);
        if (relay_to_peers(via, pid, &probe) || answer_if_left(via, pid, &probe) ||
            !(probe.proved ? probe.in_init : outwaits_init(via, pid, &probe)) ||
            !is_member(via, pid, *(const MPI_Comm *)wait->subject))
            continue;
        if (!probe.proved) {
            via->call = "rdma_init";
            probe.in_init = true;
            add_hop(&probe, via, wait);
            (void)announce(via, &probe);
        }
        return FAIL(job, ERR_DEADLOCK, "%s", via->deadlock->proof);
    }
    return RDMA_SUCCESS;
}

/* Within one context, a cycle always has a member that is not in a round. So a round's probes are
 * for cycles through another context or rdma_init. */
static rdma_status_t send_own_probes(rdma_t *ctx, const struct wait *wait)
{
    struct deadlock *deadlock = ctx->deadlock;
    TRY(forget_received(ctx));
    if (wait->now < deadlock->next_probe || (wait->kind == WAIT_ROUND && !blocks_all_contexts()))
        return RDMA_SUCCESS;
    deadlock->next_probe = wait->now + PROBE_PERIOD;
    struct probe probe;
    memset(&probe, 0, sizeof probe); /* the padding travels too */
    probe.origin = priority_of(ctx);
    probe.attempt = deadlock->attempt++;
    add_hop(&probe, ctx, wait);
    return pass_on(ctx, wait, &probe);
}

/* For a loop that tests an exchange or a peer fence. It is not blocked, so it is in no cycle, and
 * can only find a neighbour that has left the context. It drops the questions that have come; their
 * origins repeat them. */
static rdma_status_t probe_from_test(rdma_t *ctx, const struct wait *wait)
{
    struct deadlock *deadlock = ctx->deadlock;
    struct probe probe;
    if (wait->now < wait->since + PATIENCE || wait->now < deadlock->next_test)
        return RDMA_SUCCESS;
    deadlock->next_test = wait->now + PROBE_PERIOD;
    for (int pid = 0; pid != UNKNOWN_PID;) {
        TRY(receive_probe(&ctx->job, &probe, &pid));
        if (pid != UNKNOWN_PID && probe.proved)
            keep_proof(ctx, &probe);
    }
    if (deadlock->proof[0])
        return FAIL(&ctx->job, ERR_DEADLOCK, "%s", deadlock->proof);
    TRY(forget_received(ctx));
    memset(&probe, 0, sizeof probe);
    probe.from_test = true;
    add_hop(&probe, ctx, wait);
    return rdmai_each_dependency(ctx, wait, 0, ask, &probe);
}

/* Hashed, so that the priorities around a ring follow neither the pids nor the times of arrival. */
static uint64_t new_id(int pid)
{
    return mix_bits((uint64_t)rdmai_nanoseconds() << 24 ^ (uint64_t)pid);
}

/* Whether the wait is for other processes, and it is time for it to look for probes. */
static bool is_due(rdma_t *ctx, const struct wait *wait)
{
    struct deadlock *deadlock = ctx->deadlock;
    if (wait->kind == WAIT_OTHER || wait->now < wait->since + PATIENCE ||
        wait->now < deadlock->next_look)
        return false;
    deadlock->next_look = wait->now + LOOK_PERIOD;
    if (deadlock->since != wait->since) {
        deadlock->since = wait->since;
        deadlock->id = new_id(ctx->job.pid);
        deadlock->attempt = deadlock->npassed_on = 0;
        deadlock->next_probe = 0;
    }
    return true;
}

rdma_status_t rdmai_deadlock_check(struct job *job, const struct wait *wait)
{
    rdma_t *ctx = job->context;
    const bool in_init = wait->kind == WAIT_INIT;
    if (ctx && wait->kind == WAIT_TEST)
        return probe_from_test(ctx, wait);
    if (!in_init && !(ctx && is_due(ctx, wait)))
        return RDMA_SUCCESS;

    /* The loop goes on after a failure, as only its end closes the last visit. */
    rdma_status_t status = RDMA_SUCCESS;
    for (rdma_t *via = NULL; (via = rdmai_visit_next(via));) {
        if (!status)
            status =
                in_init ? handle_probes_in_init(job, wait, via) : handle_probes(ctx, wait, via);
    }
    if (status || in_init)
        return status;
    TRY(handle_probes(ctx, wait, ctx));
    return send_own_probes(ctx, wait);
}

/* A process joins the barrier once all its probes have been received. It goes on receiving the
 * others' until the barrier ends. */
rdma_status_t rdmai_deadlock_close(rdma_t *ctx)
{
    struct job *job = &ctx->job;
    MPI_Request barrier = MPI_REQUEST_NULL;
    bool joined = false;
    for (struct wait wait = {0};;) {
        struct probe probe;
        int pid = UNKNOWN_PID;
        int ended = 0;
        TRY(receive_probe(job, &probe, &pid));
        TRY(forget_received(ctx));
        if (!joined && !ctx->deadlock->sent)
            TRY_MPI(job, MPI_Ibarrier, job->comm, &barrier);
        joined = !ctx->deadlock->sent;
        if (joined)
            TRY_MPI(job, MPI_Test, &barrier, &ended, MPI_STATUS_IGNORE);
        if (ended)
            return RDMA_SUCCESS;
        TRY(keep_waiting(job, &wait, UNKNOWN_PID));
    }
}
