/* Only pid 0 and the first pid on another node move bytes, so the time does not grow with the
 * processes that share a link. All take part in the window's fences, as they would later. */
#include "transport/rma/trial.h"

#include "job/wait.h"
#include "transport/network.h"

/* The best heat counts. The first pays for connections and registration, so a second always runs;
 * more do until their time is spent. */
#define HEATS_MIN 2
#define HEATS_MAX 6
#define TIME_MAX_NS 50000000

struct course {
    struct job *job;
    const struct window *window;
    int partner; /* MPI_PROC_NULL for the onlookers */
    MPI_Aint there;
    char *source; /* the partner's gets read it too */
    char *target;
    bool failed;
};

static rdma_status_t find_partner(struct course *course, const struct node *node)
{
    struct job *job = course->job;
    int64_t first_far = node_rank_of(node, 0) < 0 ? job->pid : INT64_MAX;
    TRY(rdmai_allreduce(job, job->comm, &first_far, 1, MPI_MIN));
    const int64_t here = (int64_t)window_displacement(course->window, course->source);
    int64_t descriptors[] = {job->pid == 0 ? here : 0, job->pid == first_far ? here : 0};
    TRY(rdmai_allreduce(job, job->comm, descriptors, 2, MPI_SUM));
    course->partner = job->pid == 0 ? (int)first_far : job->pid == first_far ? 0 : MPI_PROC_NULL;
    course->there = (MPI_Aint)descriptors[job->pid == 0];
    return RDMA_SUCCESS;
}

static rdma_status_t by_window(struct course *course, bool putting)
{
    const int size = TRIAL_SIZE, partner = course->partner;
    MPI_Win window = course->window->handle;
    TRY(rdmai_epoch_begin(course->window, course->job));
    if (partner != MPI_PROC_NULL) {
        const int code = putting ? MPI_Put(course->source, size, MPI_BYTE, partner,
                                           course->there + size, size, MPI_BYTE, window)
                                 : MPI_Get(course->target, size, MPI_BYTE, partner, course->there,
                                           size, MPI_BYTE, window);
        course->failed |=
            code != MPI_SUCCESS || rdmai_epoch_flush(course->window, course->job, partner);
    }
    return rdmai_epoch_end(course->window, course->job);
}

static rdma_status_t by_messages(const struct course *course)
{
    struct job *job = course->job;
    MPI_Request requests[2];
    if (course->partner == MPI_PROC_NULL)
        return RDMA_SUCCESS;
    for (int sending = 0; sending < 2; sending++)
        TRY(post_bytes(job, sending, false, sending ? course->source : course->target, TRIAL_SIZE,
                       course->partner, TAG_CHECK, &requests[sending]));
    struct wait wait = {0};
    for (int ended = 0;;) {
        int done = 0;
        TRY_MPI(job, MPI_Test, &requests[ended], &done, MPI_STATUS_IGNORE);
        if (done && ++ended == 2)
            return RDMA_SUCCESS;
        if (!done)
            TRY(keep_waiting(job, &wait, course->partner));
    }
}

/* Gives all the time of the slower partner. */
static rdma_status_t time_heat(struct course *course, bool windows, int64_t *nanoseconds)
{
    struct job *job = course->job;
    TRY(rdmai_barrier(job, job->comm));
    const double start = MPI_Wtime();
    for (int leg = 0; leg < 2; leg++)
        TRY(windows ? by_window(course, leg == 0) : by_messages(course));
    *nanoseconds = course->partner == MPI_PROC_NULL ? 0 : (int64_t)(1e9 * (MPI_Wtime() - start));
    return rdmai_allreduce(job, job->comm, nanoseconds, 1, MPI_MAX);
}

rdma_status_t rdmai_trial_run(struct trial *trial, const struct window *window, struct node *node,
                              char *base)
{
    struct job *job = node->job;
    struct course course = {job, window, .source = base, .target = base + TRIAL_SIZE};
    TRY(find_partner(&course, node));
    if (course.partner != MPI_PROC_NULL)
        memset(base, 0, 2 * TRIAL_SIZE);
    *trial = (struct trial){INT64_MAX, INT64_MAX};
    for (int64_t heats = 0, spent = 0;
         heats < HEATS_MIN || (heats < HEATS_MAX && spent < TIME_MAX_NS); heats++) {
        struct trial heat;
        TRY(time_heat(&course, true, &heat.windows));
        TRY(time_heat(&course, false, &heat.messages));
        trial->windows = heat.windows < trial->windows ? heat.windows : trial->windows;
        trial->messages = heat.messages < trial->messages ? heat.messages : trial->messages;
        spent += heat.windows + heat.messages;
    }
    return rdmai_share_status(
        job, course.failed ? FAIL(job, RDMA_ERR_UNSUPPORTED, "a large put or get failed")
                           : RDMA_SUCCESS);
}
