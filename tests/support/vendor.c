/* From TEST_DEVICE to the library's settings and a loaded vendor. */
#include "vendor.h"

#include "device/backend.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define STANDIN "standin-"
#define DEVICES_MAX 64

static const struct choice {
    const char *name;
    rdma_backend_t backend;
    const struct vendor *vendor;
} choices[] = {{"cuda", RDMA_BACKEND_CUDA, &cuda_vendor},
               {"hip", RDMA_BACKEND_HIP, &hip_vendor},
               {"opencl", RDMA_BACKEND_OPENCL, &opencl_vendor}};

static const struct choice *chosen;
static char standin_path[PATH_MAX]; /* empty for a real driver */

/* The stand-ins are found from the program, so that the two can be moved together. */
const char *standin_file(const char *name)
{
    static char path[PATH_MAX];
    char self[PATH_MAX / 2] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
        *strrchr(self, '/') = '\0';
    snprintf(path, sizeof path, "%s/support/standin/%s", self, name);
    return path;
}

static void choose(const char *name)
{
    const bool is_standin = strncmp(name, STANDIN, strlen(STANDIN)) == 0;
    name += is_standin ? strlen(STANDIN) : 0;
    chosen = NULL;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (strcmp(choices[i].name, name) == 0)
            chosen = &choices[i];
    }
    *standin_path = '\0';
    if (is_standin)
        snprintf(standin_path, sizeof standin_path, "%s.so", standin_file(name));
}

__attribute__((constructor)) static void set_up_library(void)
{
    choose(getenv("TEST_DEVICE") ?: "");
    if (!chosen)
        return;
    setenv("RDMA_DEVICE_BACKEND", chosen->name, false);
    if (*standin_path)
        setenv("RDMA_DEVICE_LIBRARY", standin_path, false);
    setenv("POCL_DEVICES", "pthread pthread", false); /* two, so that the ranks' differ */
    /* Or each process starts a thread for every core. */
    setenv("POCL_MAX_PTHREAD_COUNT", "2", false);
}

static void *load(void)
{
    return dlopen(*standin_path ? standin_path : chosen->vendor->library, RTLD_NOW);
}

void *must_find(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    EXPECT(symbol, "the driver has no %s", name);
    return symbol;
}

/* Asks in a child, as a process that has started a driver should not fork. */
const char *why_not_device(const char *name)
{
    choose(name);
    if (!chosen || !chosen->vendor)
        return "configure found no headers for this back end";
    if (*standin_path)
        return NULL;
    const pid_t child = fork();
    if (child == 0) {
        void *library = load();
        int devices = 0;
        _exit(library && chosen->vendor->start(library, &devices) == 0 && devices > 0 ? 0 : 1);
    }
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0 ? NULL : "there is no such device";
}

rdma_backend_t app_backend(void)
{
    return chosen ? chosen->backend : RDMA_BACKEND_NONE;
}

static void *the_library(void)
{
    static void *library;
    EXPECT(chosen && chosen->vendor, "TEST_DEVICE names no back end that was built");
    if (!library)
        library = load();
    EXPECT(library, "%s", dlerror());
    return library;
}

void *vendor_symbol(const char *cuda_name, const char *hip_name)
{
    const char *name = app_backend() == RDMA_BACKEND_CUDA ? cuda_name : hip_name;
    EXPECT(name, "this back end has no such call");
    return must_find(the_library(), name);
}

bool app_keeps_errors(void)
{
    int (*get_version)(int *) = vendor_symbol(NULL, "hipRuntimeGetVersion");
    int version = 0;
    return get_version(&version) == 0 && version >= 70000000;
}

long app_calls_per_miss(void)
{
    if (app_backend() != RDMA_BACKEND_HIP)
        return 1;
    return app_keeps_errors() ? 2 : 3;
}

int app_cause_error(void)
{
    const int code = app_vendor()->select(-1);
    EXPECT(code != 0, "there is a device -1");
    return code;
}

/* The graph stays empty, and is left to the end of the process. */
void app_capture(void *native, bool on)
{
    int (*begin)(void *, int) = vendor_symbol("cuStreamBeginCapture_v2", "hipStreamBeginCapture");
    int (*end)(void *, void **) = vendor_symbol("cuStreamEndCapture", "hipStreamEndCapture");
    EXPECT((on ? begin(native, 0) : end(native, &(void *){NULL})) == 0, "the capture is invalid");
}

static const struct standin_control *loaded_standin(void)
{
    return *standin_path ? must_find(the_library(), "standin_control") : NULL;
}

const struct standin_control *standin(void)
{
    return getenv("TEST_GPU") ? NULL : loaded_standin();
}

bool as_application(bool on)
{
    return loaded_standin() && loaded_standin()->as_application(on);
}

static bool variable_is(const char *name, const char *value)
{
    return strcmp(getenv(name) ?: "", value) == 0;
}

bool app_expects_ipc(void)
{
    return app_backend() != RDMA_BACKEND_OPENCL && !variable_is("RDMA_DEVICE_IPC", "off") &&
           !variable_is("STANDIN_IPC", "0") && !variable_is("STANDIN_PEERS", "0") &&
           !variable_is("STANDIN_FAIL", "export") && !variable_is("STANDIN_FAIL", "open");
}

bool app_expects_kernels(void)
{
    return !variable_is("STANDIN_FAIL", "module") &&
           (app_backend() != RDMA_BACKEND_CUDA || rdmai_module_ptx[0]);
}

static int count_devices(void)
{
    static int devices;
    if (devices == 0) {
        void *library = the_library();
        const int code = chosen->vendor->start(library, &devices);
        EXPECT(code == 0 && devices > 0 && devices <= DEVICES_MAX, "no device: error %d", code);
    }
    return devices;
}

int app_current_device(void)
{
    count_devices();
    const bool was = as_application(true);
    const int device = chosen->vendor->current();
    as_application(was);
    return device;
}

static bool started, selected[DEVICES_MAX];

void app_select(int device)
{
    count_devices();
    started = selected[device] = true;
    const bool was = as_application(true);
    EXPECT(chosen->vendor->select(device) == 0, "cannot select device %d", device);
    as_application(was);
}

const struct vendor *app_vendor(void)
{
    const int devices = count_devices();
    const int now = started ? app_current_device() : -1;
    int device = now >= 0 ? now : rdma_device_index();
    if (device < 0)
        device = me % devices;
    if (device != now || !selected[device])
        app_select(device);
    return chosen->vendor;
}

int claimed_support = -1;

#ifdef MPIX_GPU_SUPPORT_CUDA
int MPIX_GPU_query_support(int gpu_type, int *is_supported)
{
    *is_supported = gpu_type == MPIX_GPU_SUPPORT_CUDA && claimed_support > 0;
    return claimed_support >= 0 ? MPI_SUCCESS : PMPIX_GPU_query_support(gpu_type, is_supported);
}

int MPIX_Query_cuda_support(void)
{
    fail_test(__FILE__, __LINE__, "before MPICH 4, this call fails an assertion");
}
#else
int MPIX_Query_cuda_support(void);
int MPIX_Query_cuda_support(void)
{
    int (*own)(void) = (int (*)(void))dlsym(RTLD_NEXT, "MPIX_Query_cuda_support");
    return claimed_support >= 0 ? claimed_support : own && own();
}
#endif
