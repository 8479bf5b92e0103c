/* Times a window against messages. Only pid 0 and the first pid on another node transfer bytes, so
 * the time does not grow with the size of a node. All join the window's fences, as they would
 * later. */
#include "job/wait.h"
#include "transport/rma/rma.h"

_Static_assert(TRIAL_SIZE <= BOUNCE_WINDOW_SIZE / 2, "the trial runs in the bounce window");

/* The best sample counts. The first pays for connections and registration, so a second is always
 * taken. More follow until the time is spent. */
#define SAMPLES_MIN 2
#define SAMPLES_MAX 6
#define TIME_MAX_NS 50000000

struct trial_setup {
    struct job *job;
    const struct window *window;
    int partner; /* MPI_PROC_NULL on all but the two processes */
    MPI_Aint there;
    char *source; /* the partner's gets read it too */
    char *target;
    bool failed;
};

static rdma_status_t find_partner(struct trial_setup *setup, const struct node *node)
{
    struct job *job = setup->job;
    int64_t first_far = node_rank_of(node, 0) < 0 ? job->pid : INT64_MAX;
    TRY(rdmai_allreduce(job, job->comm, &first_far, 1, MPI_MIN));
    const int64_t here = (int64_t)window_displacement(setup->window, setup->source);
    int64_t displacements[] = {job->pid == 0 ? here : 0, job->pid == first_far ? here : 0};
    TRY(rdmai_allreduce(job, job->comm, displacements, 2, MPI_SUM));
    setup->partner = job->pid == 0 ? (int)first_far : job->pid == first_far ? 0 : MPI_PROC_NULL;
    setup->there = (MPI_Aint)displacements[job->pid == 0];
    return RDMA_SUCCESS;
}

static rdma_status_t by_window(struct trial_setup *setup, bool putting)
{
    const int size = TRIAL_SIZE, partner = setup->partner;
    MPI_Win window = setup->window->handle;
    TRY(rdmai_epoch_begin(setup->window, setup->job));
    if (partner != MPI_PROC_NULL) {
        const int code = putting ? MPI_Put(setup->source, size, MPI_BYTE, partner,
                                           setup->there + size, size, MPI_BYTE, window)
                                 : MPI_Get(setup->target, size, MPI_BYTE, partner, setup->there,
                                           size, MPI_BYTE, window);
        setup->failed |=
            code != MPI_SUCCESS || rdmai_epoch_flush(setup->window, setup->job, partner);
    }
    return rdmai_epoch_end(setup->window, setup->job);
}

static rdma_status_t by_messages(const struct trial_setup *setup)
{
    struct job *job = setup->job;
    MPI_Request requests[2];
    if (setup->partner == MPI_PROC_NULL)
        return RDMA_SUCCESS;
    for (int sending = 0; sending < 2; sending++)
        TRY(post_bytes(job, sending, false, sending ? setup->source : setup->target, TRIAL_SIZE,
                       setup->partner, TAG_CHECK, &requests[sending]));
    struct wait wait = {0};
    for (int i = 0; i < 2;) {
        bool done = false;
        TRY(test_request(job, &requests[i], &done));
        TRY(done ? RDMA_SUCCESS : keep_waiting(job, &wait, setup->partner));
        i += done;
    }
    return RDMA_SUCCESS;
}

/* Gives every process the time that the slower partner took. */
static rdma_status_t time_exchange(struct trial_setup *setup, bool windows, int64_t *nanoseconds)
{
    struct job *job = setup->job;
    TRY(rdmai_barrier(job, job->comm));
    const double start = MPI_Wtime();
    for (int leg = 0; leg < 2; leg++)
        TRY(windows ? by_window(setup, leg == 0) : by_messages(setup));
    *nanoseconds = setup->partner == MPI_PROC_NULL ? 0 : (int64_t)(1e9 * (MPI_Wtime() - start));
    return rdmai_allreduce(job, job->comm, nanoseconds, 1, MPI_MAX);
}

rdma_status_t rdmai_rma_time(struct network *net)
{
    struct job *job = net->job;
    struct trial *trial = &net->trial;
    char *base = net->rma.bounce;
    struct trial_setup setup = {job, &net->rma.windows[NO_WINDOW], .source = base,
                                .target = base + TRIAL_SIZE};
    TRY(find_partner(&setup, &net->node));
    if (setup.partner != MPI_PROC_NULL)
        memset(base, 0, 2 * TRIAL_SIZE);
    *trial = (struct trial){INT64_MAX, INT64_MAX};
    for (int64_t samples = 0, spent = 0;
         samples < SAMPLES_MIN || (samples < SAMPLES_MAX && spent < TIME_MAX_NS); samples++) {
        struct trial sample;
        TRY(time_exchange(&setup, true, &sample.windows));
        TRY(time_exchange(&setup, false, &sample.messages));
        trial->windows = sample.windows < trial->windows ? sample.windows : trial->windows;
        trial->messages = sample.messages < trial->messages ? sample.messages : trial->messages;
        spent += sample.windows + sample.messages;
    }
    return rdmai_share_status(
        job,
        setup.failed ? FAIL(job, RDMA_ERR_UNSUPPORTED, "a large put or get failed") : RDMA_SUCCESS);
}
