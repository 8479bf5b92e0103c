/* Starting and ending the layer, and the calls on whole devices. */
#include "device/layer.h"

#include "job/report.h"

#include <stdio.h>

struct device_layer rdmai_layer = {.lock = PTHREAD_MUTEX_INITIALIZER, .selected = NO_DEVICE};

/* For messages: the caller's rank in rdma_device_init. */
static atomic_int own_pid = -1;

struct job *rdmai_layer_job(void)
{
    static _Thread_local struct job job;
    job.pid = own_pid;
    return &job;
}

rdma_status_t rdmai_layer_report(const char *call, rdma_status_t status)
{
    return status ? rdmai_report_alone(own_pid, call, status, rdmai_layer_job()->cause) : status;
}

static bool is_open(int device)
{
    return device >= 0 && device < DEVICES_MAX && (rdmai_layer.open >> device & 1);
}

static rdma_status_t check_index(struct job *job, const struct backend *found, int device)
{
    if (device >= 0 && device < rdmai_layer.count)
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_ARGUMENT, "there is no device %d; %s's run from 0 to %d", device,
                found->name, rdmai_layer.count - 1);
}

static rdma_status_t open_device(struct job *job, const struct backend *found, int device)
{
    if (is_open(device))
        return RDMA_SUCCESS;
    TRY(check_index(job, found, device));
    if (found->open)
        TRY(found->open(job, device));
    rdmai_layer.backend = found; /* first: a thread that sees the device open takes no lock */
    rdmai_layer.open |= (uint64_t)1 << device;
    rdmai_runtime_activate();
    return RDMA_SUCCESS;
}

static rdma_status_t find_and_open(struct job *job, rdma_backend_t wanted, int device)
{
    const struct backend *found = NULL;
    TRY(rdmai_runtime_find(job, wanted, &found));
    return open_device(job, found, device);
}

rdma_status_t rdmai_layer_open(struct job *job, rdma_backend_t wanted, int device)
{
    if (is_open(device) && (!wanted || wanted == backend()->id))
        return RDMA_SUCCESS;
    return LOCKED(find_and_open(job, wanted, device));
}

rdma_status_t rdmai_layer_select(struct job *job, const struct backend *found, int device)
{
    TRY(open_device(job, found, device));
    if (found->make_current && found->current() != device)
        TRY(found->make_current(job, device));
    rdmai_layer.selected = device;
    return RDMA_SUCCESS;
}

static rdma_status_t select_current(struct job *job, const struct backend *found, int otherwise)
{
    const int current = rdmai_runtime_current(found);
    return rdmai_layer_select(job, found, current == NO_DEVICE ? otherwise : current);
}

static rdma_status_t start(struct job *job, rdma_backend_t wanted, int node_rank)
{
    const struct backend *found = NULL;
    TRY(rdmai_runtime_find(job, wanted, &found));
    if (rdmai_layer.selected != NO_DEVICE)
        return RDMA_SUCCESS;
    return select_current(job, found, node_rank % rdmai_layer.count);
}

rdma_status_t rdmai_layer_start(struct job *job, rdma_backend_t wanted, int node_rank, int *device)
{
    if (rdmai_layer.selected == NO_DEVICE || (wanted && wanted != backend()->id))
        TRY(LOCKED(start(job, wanted, node_rank)));
    *device = rdmai_layer.selected;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_start(struct job *job, int node_rank, int *device)
{
    return rdmai_layer_start(job, RDMA_BACKEND_NONE, node_rank, device);
}

/* The application's kernels may use host memory alone, and then no back end is ever in use. */
static rdma_status_t finish_attached(struct job *job)
{
    const struct backend *attached[RUNTIMES_MAX + 1];
    lock_layer();
    rdmai_runtime_list(attached);
    unlock_layer();
    for (size_t i = 0; attached[i]; i++)
        TRY(attached[i]->finish_others(job, 0));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_sync(struct job *job)
{
    const uint64_t open = rdmai_layer.open;
    if (!open)
        return rdmai_device_active ? finish_attached(job) : RDMA_SUCCESS;
    for (uint64_t left = open; left; left &= left - 1)
        TRY(backend()->finish(job, __builtin_ctzll(left)));
    return backend()->finish_others ? backend()->finish_others(job, open) : RDMA_SUCCESS;
}

static rdma_status_t select_index(struct job *job, int index)
{
    const struct backend *found = NULL;
    TRY(rdmai_runtime_find(job, RDMA_BACKEND_NONE, &found));
    if (index != RDMA_DEVICE_CURRENT)
        return rdmai_layer_select(job, found, index);
    /* If the vendor has no current device for each thread, the selected one stands in for it. */
    return select_current(job, found, found->current || !backend() ? 0 : rdmai_layer.selected);
}

rdma_status_t rdma_device_select(int index)
{
    return rdmai_layer_report(__func__, LOCKED(select_index(rdmai_layer_job(), index)));
}

static rdma_status_t check_comm(struct job *job, MPI_Comm comm)
{
    int started = 0;
    int finished = 0;
    int inter = 0;
    TRY(rdmai_check_mpi_family(job, comm));
    TRY_MPI(job, MPI_Initialized, &started);
    TRY_MPI(job, MPI_Finalized, &finished);
    if (!started || finished)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "MPI is not running; call MPI_Init or rdma_init first, or rdma_device_select");
    if (comm != MPI_COMM_NULL)
        TRY_MPI(job, MPI_Comm_test_inter, comm, &inter);
    if (comm == MPI_COMM_NULL || inter)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the communicator is null or an intercommunicator");
    return RDMA_SUCCESS;
}

static rdma_status_t select_by_rank(struct job *job, int node_rank)
{
    const struct backend *found = NULL;
    TRY(rdmai_runtime_find(job, RDMA_BACKEND_NONE, &found));
    return rdmai_layer_select(job, found, node_rank % rdmai_layer.count);
}

static rdma_status_t init(struct job *job, MPI_Comm comm)
{
    MPI_Comm node;
    int pid = 0;
    int node_rank = 0;
    TRY(check_comm(job, comm));
    TRY_MPI(job, MPI_Comm_rank, comm, &pid);
    own_pid = pid;
    TRY_MPI(job, MPI_Comm_split_type, comm, MPI_COMM_TYPE_SHARED, pid, MPI_INFO_NULL, &node);
    TRY_MPI(job, MPI_Comm_rank, node, &node_rank);
    TRY_MPI(job, MPI_Comm_free, &node);
    return LOCKED(select_by_rank(job, node_rank));
}

rdma_status_t rdma_device_init(MPI_Comm comm)
{
    return ALONE(init, comm);
}

static void close_devices(void)
{
    lock_layer();
    for (int device = 0; device < DEVICES_MAX; device++) {
        if (is_open(device) && backend()->close)
            backend()->close(device);
    }
    rdmai_layer.selected = NO_DEVICE;
    rdmai_layer.open = 0;
    rdmai_layer.backend = NULL;
    rdmai_runtime_reset();
    unlock_layer();
}

void (*_Atomic rdmai_device_recall)(void);

/* Releases the layer even if a device has failed. */
static rdma_status_t finalize(struct job *job)
{
    if (rdmai_layer.lent > 0 && rdmai_device_recall)
        rdmai_device_recall();
    if (rdmai_layer.lent > 0)
        return FAIL(job, RDMA_ERR_BUSY,
                    "a context or a plan still uses the device; finalize or destroy it first");
    const rdma_status_t status = rdmai_device_sync(job);
    rdmai_ipc_reset();
    rdmai_streams_reset();
    rdmai_events_reset();
    rdmai_twins_reset();
    rdmai_memory_reset();
    rdmai_kernels_reset();
    close_devices();
    return status;
}

rdma_status_t rdma_device_finalize(void)
{
    return rdmai_layer_report(__func__, finalize(rdmai_layer_job()));
}

static rdma_status_t count_devices(struct job *job, int *count)
{
    TRY(need_result(job, count));
    const struct backend *found = NULL;
    lock_layer();
    const rdma_status_t status = rdmai_runtime_find(job, RDMA_BACKEND_NONE, &found);
    *count = status ? 0 : rdmai_layer.count;
    return unlock_with(status == RDMA_ERR_UNSUPPORTED ? RDMA_SUCCESS : status);
}

rdma_status_t rdma_device_count(int *count)
{
    return ALONE(count_devices, count);
}

static rdma_status_t describe(struct job *job, int index, char name[DEVICE_NAME_MAX])
{
    const struct backend *found = NULL;
    TRY(rdmai_runtime_find(job, RDMA_BACKEND_NONE, &found));
    TRY(check_index(job, found, index));
    return found->describe(job, index, name);
}

static rdma_status_t copy_name(struct job *job, int index, char *name, size_t size)
{
    if (!name || size == 0)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the place for the name is NULL or has size 0");
    char whole[DEVICE_NAME_MAX] = "";
    TRY(LOCKED(describe(job, index, whole)));
    snprintf(name, min_size(size, sizeof whole), "%.*s", DEVICE_NAME_MAX - 1, whole);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_device_name(int index, char *name, size_t size)
{
    return ALONE(copy_name, index, name, size);
}

rdma_backend_t rdma_device_backend(void)
{
    const struct backend *in_use = backend();
    return in_use ? in_use->id : RDMA_BACKEND_NONE;
}

int rdma_device_index(void)
{
    return rdmai_layer.selected;
}

static rdma_status_t synchronize(struct job *job)
{
    int device = 0;
    TRY(start_anywhere(job, &device));
    return rdmai_device_sync(job);
}

rdma_status_t rdma_device_synchronize(void)
{
    return rdmai_layer_report(__func__, synchronize(rdmai_layer_job()));
}

static rdma_status_t profile(struct job *job, bool on)
{
    int device = 0;
    TRY(start_anywhere(job, &device));
    return backend()->profile ? backend()->profile(job, device, on) : RDMA_SUCCESS;
}

rdma_status_t rdma_device_profiler_start(void)
{
    return ALONE(profile, true);
}

rdma_status_t rdma_device_profiler_stop(void)
{
    return ALONE(profile, false);
}
