/* Starting and ending the device layer, with a device and without. */
#include "common.h"

#include <dlfcn.h>
#include <rdma_cuda.h>
#include <rdma_hip.h>
#include <rdma_opencl.h>
#include <stdio.h>

struct job layer_job = {.comm = MPI_COMM_NULL};

void stop_layer(void)
{
    app_finish();
    OK(rdma_device_finalize());
}

int start_layer(void)
{
    rdmai_settings_read(&layer_job.settings, NULL, 0);
    if (rdma_device_index() < 0)
        OK(rdma_device_init(MPI_COMM_WORLD));
    return rdma_device_index();
}

void *device_bytes(size_t size)
{
    void *address = NULL;
    OK(rdma_device_alloc(size, &address));
    return address;
}

void *pinned_bytes(size_t size)
{
    void *address = NULL;
    OK(rdma_device_alloc_pinned(size, &address));
    return address;
}

rdma_stream_t *new_stream(void)
{
    rdma_stream_t *stream = NULL;
    OK(rdma_stream_create(RDMA_STREAM_NON_BLOCKING, RDMA_PRIORITY_NORMAL, &stream));
    return stream;
}

void put_key(void *address, size_t size, uint64_t key)
{
    char bytes[SMALL];
    fill(bytes, size, key, 0);
    app_copy(address, bytes, size);
}

bool has_key(const void *address, size_t size, uint64_t key)
{
    char bytes[SMALL];
    app_copy(bytes, address, size);
    return is_filled(bytes, size, key, 0);
}

void put_key_slowly(rdma_stream_t *stream, void *address, uint64_t key)
{
    char bytes[SMALL];
    fill(bytes, SMALL, key, 0);
    app_write_slowly(stream, address, bytes, SMALL);
}

/* ---- Before anything is loaded: this group comes first in its job ---- */

static void expect_no_device(const char *words)
{
    char name[8];
    char host[8] = "";
    void *address = host;
    rdma_stream_t *stream = NULL;
    rdma_event_t *event = NULL;
    int count = -1;
    OK(rdma_device_count(&count));
    ck_assert_int_eq(count, 0);
    REFUSED(rdma_device_init(MPI_COMM_WORLD), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_select(0), RDMA_ERR_UNSUPPORTED, "there is no device");
    REFUSED(rdma_device_select(RDMA_DEVICE_CURRENT), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_name(0, name, sizeof name), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_synchronize(), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_profiler_start(), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_alloc(8, &address), RDMA_ERR_UNSUPPORTED, words);
    ck_assert_ptr_null(address);
    REFUSED(rdma_device_alloc_pinned(8, &address), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_alloc_managed(8, &address), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_copy(host, name, 8), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_fill(host, 0, 8), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_device_map(host, 8, NULL), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_stream_create(0, RDMA_PRIORITY_NORMAL, &stream), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_event_create(&event), RDMA_ERR_UNSUPPORTED, words);
    REFUSED(rdma_cuda_adopt_stream(NULL, &stream), RDMA_ERR_UNSUPPORTED, "no device");
    REFUSED(rdma_hip_adopt_stream(NULL, &stream), RDMA_ERR_UNSUPPORTED, "no device");
    REFUSED(rdma_opencl_context(NULL, NULL), RDMA_ERR_UNSUPPORTED, "no device");
    REFUSED(rdma_device_free(host), RDMA_ERR_ARGUMENT, "not allocated");
    OK(rdma_device_free(NULL));
    OK(rdma_device_finalize());
    ck_assert_int_eq(rdma_device_backend(), RDMA_BACKEND_NONE);
    ck_assert_int_eq(rdma_device_index(), -1);
}

/* Gives the earlier value, which lasts until the next call. */
static const char *replace_setting(const char *name, const char *value)
{
    static char earlier[SETTING_PATH_MAX];
    char now[SETTING_PATH_MAX];
    snprintf(now, sizeof now, "%s", value);
    snprintf(earlier, sizeof earlier, "%s", getenv(name) ?: "");
    setenv(name, now, true);
    return earlier;
}

START_TEST(no_back_end_is_allowed)
{
    const char *earlier = replace_setting("RDMA_DEVICE_BACKEND", "none");
    expect_no_device("RDMA_DEVICE_BACKEND is none");
    replace_setting("RDMA_DEVICE_BACKEND", earlier);
}
END_TEST

START_TEST(a_bad_setting_is_named)
{
    int count = 0;
    const char *earlier = replace_setting("RDMA_DEVICE_BACKEND", "metal");
    REFUSED(rdma_device_count(&count), RDMA_ERR_ARGUMENT, "auto, cuda, hip, opencl or none");
    REFUSED(rdma_device_select(0), RDMA_ERR_ARGUMENT, "\"metal\"");
    replace_setting("RDMA_DEVICE_BACKEND", earlier);
}
END_TEST

START_TEST(the_runtime_is_missing_or_is_none)
{
    const char *earlier = replace_setting("RDMA_DEVICE_LIBRARY", "/nonexistent/driver.so");
    expect_no_device("/nonexistent/driver.so");
    setenv("RDMA_DEVICE_LIBRARY", "libm.so.6", true);
    expect_no_device("the library");
    replace_setting("RDMA_DEVICE_LIBRARY", earlier);
}
END_TEST

START_TEST(a_host_program_loads_no_runtime)
{
    long received = -1;
    long sent[100] = {me};
    open_context();
    OK(rdma_register_global(ctx, &received, sizeof received, NULL));
    OK(rdma_put(ctx, sent, right, &received, sizeof received));
    OK(rdma_fence(ctx));
    OK(rdma_finalize(ctx));
    ctx = NULL;
    ck_assert_int_eq(received, left);
    ck_assert_int_eq(rdma_device_backend(), RDMA_BACKEND_NONE);
    const char *path = getenv("RDMA_DEVICE_LIBRARY");
    if (path && *path) { /* an MPI may load a real runtime by itself */
        ck_assert(!rdmai_device_possible());
        ck_assert_ptr_null(dlopen(path, RTLD_LAZY | RTLD_NOLOAD));
    }
}
END_TEST

GROUP("device-unloaded", SETUP_MPI, &no_back_end_is_allowed, &a_bad_setting_is_named,
      &the_runtime_is_missing_or_is_none, &a_host_program_loads_no_runtime);

START_TEST(mpi_must_be_running)
{
    REFUSED(rdma_device_init(MPI_COMM_WORLD), RDMA_ERR_ARGUMENT, "MPI is not running");
}
END_TEST

START_TEST(a_driver_without_devices_says_so)
{
    void *address = NULL;
    int count = -1;
    OK(rdma_device_count(&count));
    ck_assert_int_eq(count, 0);
    REFUSED(rdma_device_alloc(8, &address), RDMA_ERR_UNSUPPORTED, "there is no device (");
}
END_TEST

GROUP("no-devices", SETUP_NOTHING, &mpi_must_be_running, &a_driver_without_devices_says_so);

/* ---- With a device ---- */

START_TEST(counting_and_naming_start_nothing)
{
    char name[256];
    char cut[5] = "....";
    int count = 0;
    stop_layer();
    OK(rdma_device_count(&count));
    ck_assert_int_ge(count, 1);
    OK(rdma_device_name(count - 1, name, sizeof name));
    OK(rdma_device_name(count - 1, cut, 3));
    ck_assert_uint_gt(strlen(name), 2);
    ck_assert_mem_eq(cut, ((char[]){name[0], name[1], 0, '.'}), 4);
    REFUSED(rdma_device_name(count, name, sizeof name), RDMA_ERR_ARGUMENT, "run from 0 to");
    REFUSED(rdma_device_name(-1, name, sizeof name), RDMA_ERR_ARGUMENT, "no device -1");
    REFUSED(rdma_device_name(0, name, 0), RDMA_ERR_ARGUMENT, "size 0");
    REFUSED(rdma_device_count(NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_device_select(count), RDMA_ERR_ARGUMENT, "run from 0 to");
    REFUSED(rdma_device_select(-2), RDMA_ERR_ARGUMENT, "no device -2");
    REFUSED(rdma_device_init(MPI_COMM_NULL), RDMA_ERR_ARGUMENT, "communicator");
    ck_assert_int_eq(rdma_device_backend(), RDMA_BACKEND_NONE);
    ck_assert_int_eq(rdma_device_index(), -1);
}
END_TEST

START_TEST(a_device_is_chosen_by_rank_or_by_index)
{
    int count = 0;
    OK(rdma_device_count(&count));
    stop_layer();
    OK(rdma_device_select(count - 1));
    OK(rdma_device_select(RDMA_DEVICE_CURRENT));
    ck_assert_int_eq(rdma_device_index(), count - 1);
    ck_assert_int_eq(app_current_device(), count - 1);
    stop_layer();
    OK(rdma_device_init(MPI_COMM_WORLD));
    ck_assert_int_eq(rdma_device_backend(), app_backend());
    ck_assert_int_eq(rdma_device_index(), me % count);
    ck_assert_int_eq(app_current_device(), me % count);
}
END_TEST

START_TEST(finalize_releases_all_and_the_layer_starts_again)
{
    char host[8] = "";
    rdma_event_t *event = NULL;
    stop_layer();
    const long live = spied.live_bytes;
    start_layer();
    char *bytes = device_bytes(SMALL);
    rdma_stream_t *stream = new_stream();
    OK(rdma_event_create(&event));
    OK(rdma_device_map(host, sizeof host, NULL));
    OK(rdma_device_copy_async(pinned_bytes(SMALL), bytes, SMALL, stream));
    OK(rdma_event_record(event, stream));
    stop_layer();
    ck_assert_int_eq(spied.live_bytes, live);
    for (int kind = 0; standin() && kind < STANDIN_OBJECTS; kind++)
        ck_assert_int_eq(standin()->count().live[kind], 0);
    ck_assert(!rdma_device_is_associated(host));
    REFUSED(rdma_stream_synchronize(stream), RDMA_ERR_ARGUMENT, "not live");
    REFUSED(rdma_event_synchronize(event), RDMA_ERR_ARGUMENT, "not live");
    REFUSED(rdma_device_free(bytes), RDMA_ERR_ARGUMENT, "freed already");

    OK(rdma_device_free(device_bytes(SMALL)));
    ck_assert_int_eq(rdma_device_backend(), app_backend());
    stop_layer();
}
END_TEST

START_TEST(what_a_context_holds_is_not_released)
{
    void *lent = NULL;
    const int device = start_layer();
    char *bytes = device_bytes(SMALL);
    ck_assert(rdmai_device_hold(bytes + 7));
    ck_assert(!rdmai_device_hold(&lent));
    REFUSED(rdma_device_free(bytes), RDMA_ERR_BUSY, "deregister");
    REFUSED(rdma_device_finalize(), RDMA_ERR_BUSY, "still uses");
    rdmai_device_release(bytes + 7);
    OK(rdma_device_free(bytes));

    rdma_stream_t *stream = new_stream();
    DONE(rdmai_stream_hold(&layer_job, stream));
    REFUSED(rdma_stream_destroy(stream), RDMA_ERR_BUSY, "still has");
    REFUSED(rdma_device_finalize(), RDMA_ERR_BUSY, "still uses");
    rdmai_stream_release(stream);
    OK(rdma_stream_destroy(stream));

    DONE(rdmai_device_alloc(&layer_job, device, MEMORY_DEVICE, 0, &lent));
    REFUSED(rdma_device_free(lent), RDMA_ERR_ARGUMENT, "use rdma_free");
    REFUSED(rdma_device_finalize(), RDMA_ERR_BUSY, "still uses");
    rdmai_device_free(lent);
    stop_layer();
}
END_TEST

START_TEST(the_profiler_is_told)
{
    start_layer();
    OK(rdma_device_profiler_start());
    OK(rdma_device_profiler_stop());
    OK(rdma_device_profiler_start());
    if (standin() && app_backend() == RDMA_BACKEND_CUDA) {
        ck_assert_int_eq(standin()->count().profiler_starts, 2);
        ck_assert_int_eq(standin()->count().profiler_stops, 1);
    }
    OK(rdma_device_profiler_stop());
}
END_TEST

START_TEST(another_vendor_is_refused)
{
    struct CUstream_st *cuda = NULL;
    struct ihipStream_t *hip = NULL;
    struct _cl_command_queue *queue = NULL; /* NOLINT(*-reserved-identifier,cert-dcl*) */
    rdma_stream_t *adopted = NULL;
    start_layer();
    rdma_stream_t *stream = new_stream();
    if (app_backend() != RDMA_BACKEND_CUDA) {
        REFUSED(rdma_cuda_stream(stream, &cuda), RDMA_ERR_UNSUPPORTED, "not CUDA");
        REFUSED(rdma_cuda_adopt_stream(NULL, &adopted), RDMA_ERR_UNSUPPORTED, "not CUDA");
    }
    if (app_backend() != RDMA_BACKEND_HIP) {
        REFUSED(rdma_hip_stream(stream, &hip), RDMA_ERR_UNSUPPORTED, "not HIP");
        REFUSED(rdma_hip_adopt_stream(NULL, &adopted), RDMA_ERR_UNSUPPORTED, "not HIP");
    }
    if (app_backend() != RDMA_BACKEND_OPENCL) {
        REFUSED(rdma_opencl_queue(stream, &queue), RDMA_ERR_UNSUPPORTED, "not OpenCL");
        REFUSED(rdma_opencl_context(NULL, NULL), RDMA_ERR_UNSUPPORTED, "not OpenCL");
    }
    OK(rdma_stream_destroy(stream));
}
END_TEST

GROUP("device-startup", SETUP_MPI, &counting_and_naming_start_nothing,
      &a_device_is_chosen_by_rank_or_by_index, &finalize_releases_all_and_the_layer_starts_again,
      &what_a_context_holds_is_not_released, &the_profiler_is_told, &another_vendor_is_refused);
