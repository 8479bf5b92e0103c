#include "transport/rma/window.h"

#include "job/wait.h"
#include "mpi/quirks.h"
#include "transport/network.h"
#include "util/process.h"

#include <fcntl.h>
#include <stdio.h>

static rdma_status_t create(struct window *window, struct node *node, char *base, size_t size)
{
    struct job *job = node->job;
    /* This check comes after the turn, whose socket may have taken the last file descriptor. */
    if (rdmai_mpi_has(QUIRK_WINDOWS_NEED_FILE))
        TRY(rdmai_window_file_check(node));
    MPI_Info info;
    TRY_MPI(job, MPI_Info_create, &info);
    TRY_MPI(job, MPI_Info_set, info, "same_disp_unit", "true");
    const rdma_status_t status = CALL_MPI(job, MPI_Win_create, size ? base : NULL, (MPI_Aint)size,
                                          1, info, job->comm, &window->handle);
    MPI_Info_free(&info);
    /* A window that only some have cannot be freed, and is left to MPI_Finalize. */
    return rdmai_share_status(job, status ? RDMA_ERR_UNSUPPORTED : RDMA_SUCCESS);
}

rdma_status_t rdmai_window_open(struct window *window, struct node *node, char *base, size_t size,
                                rdma_status_t own)
{
    struct job *job = node->job;
    TRY(rdmai_share_status(job, own ? own : rdmai_check_pin_room(job, size)));
    int turn = NO_TURN;
    if (rdmai_mpi_has(QUIRK_WINDOWS_COLLIDE) || rdmai_mpi_has(QUIRK_WINDOWS_RACE))
        TRY(rdmai_turn_take(node, job->comm, &turn));
    const rdma_status_t status = create(window, node, base, size);
    rdmai_turn_end(turn);
    TRY(status);
    window->open = true;

    /* Open MPI gives a new window the fatal handler, whatever the communicator's. */
    TRY_MPI(job, MPI_Win_set_errhandler, window->handle, MPI_ERRORS_RETURN);
    window->flushes = rdmai_fence_ends_early(window->handle);

    /* MPICH 4.0 counts from an address below `base` when that is unaligned or lies in another
     * window. This attribute tells which. */
    void *zero = NULL;
    int found = 0;
    TRY_MPI(job, MPI_Win_get_attr, window->handle, MPI_WIN_BASE, &zero, &found);
    window->zero = (uintptr_t)(found ? zero : base);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_window_close(struct window *window, struct job *job)
{
    if (!window->open)
        return RDMA_SUCCESS;
    window->open = false;
    return CALL_MPI(job, MPI_Win_free, &window->handle);
}

/* MPI allows a flush only under a lock. The fences around the lock then open no epoch, and serve
 * only as barriers, which they always are in the MPIs that need flushes. */
rdma_status_t rdmai_epoch_begin(const struct window *window, struct job *job)
{
    if (!window->flushes)
        return CALL_MPI(job, MPI_Win_fence, MPI_MODE_NOPRECEDE, window->handle);
    TRY_MPI(job, MPI_Win_fence, MPI_MODE_NOSUCCEED, window->handle);
    return CALL_MPI(job, MPI_Win_lock_all, MPI_MODE_NOCHECK, window->handle);
}

/* MPI_Win_flush_all and MPI_Win_unlock_all return too early in those MPIs, as the fence does. */
rdma_status_t rdmai_epoch_flush(const struct window *window, struct job *job, int pid)
{
    return window->flushes ? CALL_MPI(job, MPI_Win_flush, pid, window->handle) : RDMA_SUCCESS;
}

rdma_status_t rdmai_epoch_end(const struct window *window, struct job *job)
{
    if (window->flushes)
        TRY_MPI(job, MPI_Win_unlock_all, window->handle);
    return CALL_MPI(job, MPI_Win_fence, MPI_MODE_NOSUCCEED, window->handle);
}

static rdma_status_t lack_attach(struct job *job)
{
    return FAIL(job, RDMA_ERR_UNSUPPORTED, "they need process_vm_readv, which %s",
                job_choice(job, SETTING_SINGLE_COPY) == SWITCH_OFF
                    ? "RDMA_SINGLE_COPY=off forbids here"
                    : "is denied");
}

rdma_status_t rdmai_window_check_sandbox(const struct node *node)
{
    struct job *job = node->job;
    const bool risky = job_choice(job, SETTING_SINGLE_COPY) == SWITCH_OFF && node->size > 1 &&
                       rdmai_mpi_has(QUIRK_PUT_NEEDS_ATTACH) && rdmai_process_status().filters > 0;
    return rdmai_share_status(job, risky ? lack_attach(job) : RDMA_SUCCESS);
}

/* Guesses whether process_vm_readv would work, without calling it. Opening a process's memory takes
 * the same permission, so only a seccomp filter could still forbid the call. */
static bool may_attach_untried(const struct member *member)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", member->os_pid);
    const int memory = rdmai_process_status().filters > 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    return memory >= 0 && close(memory) == 0;
}

static rdma_status_t check_attach(const struct window *window, const struct node *node)
{
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length = 0;
    if (node->size == 1 || !rdmai_mpi_has(QUIRK_PUT_NEEDS_ATTACH))
        return RDMA_SUCCESS;
    TRY_MPI(node->job, MPI_Win_get_name, window->handle, name, &length);
    if (strncmp(name, "rdma", 4) != 0)
        return RDMA_SUCCESS;
    const int rank = (node->rank + 1) % node->size;
    const bool off = job_choice(node->job, SETTING_SINGLE_COPY) == SWITCH_OFF;
    if (off ? may_attach_untried(&node->members[rank]) : rdmai_node_can_read(node, rank))
        return RDMA_SUCCESS;
    return lack_attach(node->job);
}

/* Puts our pid into the process `shift` further on, and gets it back. */
static rdma_status_t check_shift(const struct window *window, struct job *job, char *base,
                                 int shift)
{
    const int right = (job->pid + shift) % job->nprocs;
    const int left = (job->pid + job->nprocs - shift) % job->nprocs;
    const int64_t stamp = job->pid;
    int64_t landed = -1;
    int64_t returned = -1;
    MPI_Aint here = (MPI_Aint)window_displacement(window, base);
    MPI_Aint there = 0;
    memcpy(base, &landed, sizeof landed);
    TRY_MPI(job, MPI_Sendrecv, &here, 1, MPI_AINT, left, TAG_CHECK, &there, 1, MPI_AINT, right,
            TAG_CHECK, job->comm, MPI_STATUS_IGNORE);

    TRY(rdmai_epoch_begin(window, job));
    int codes = MPI_Put(&stamp, 8, MPI_BYTE, right, there, 8, MPI_BYTE, window->handle);
    codes |= rdmai_epoch_flush(window, job, right) != RDMA_SUCCESS;
    TRY(rdmai_epoch_end(window, job));
    TRY(rdmai_epoch_begin(window, job));
    codes |= MPI_Get(&returned, 8, MPI_BYTE, right, there, 8, MPI_BYTE, window->handle);
    codes |= rdmai_epoch_flush(window, job, right) != RDMA_SUCCESS;
    TRY(rdmai_epoch_end(window, job));

    memcpy(&landed, base, sizeof landed);
    if (codes != MPI_SUCCESS || landed != left || returned != stamp)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "a trial put and get gave wrong data");
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_window_check(struct window *window, struct node *node, char *base)
{
    struct job *job = node->job;
    TRY(rdmai_share_status(job, check_attach(window, node)));
    TRY(rdmai_share_status(job, check_shift(window, job, base, 1)));

    /* Where pids fill one node after another, this shift takes every process off its node. */
    int64_t shift = node->size;
    TRY(rdmai_allreduce(job, job->comm, &shift, 1, MPI_MAX));
    if (shift == 1 || shift == job->nprocs)
        return RDMA_SUCCESS;
    return rdmai_share_status(job, check_shift(window, job, base, (int)shift));
}
