/* A vendor's own calls, under common names. Each gives the vendor's code, which is 0 for success.
 */
#ifndef TESTS_DEVICE_VENDOR_H
#define TESTS_DEVICE_VENDOR_H

#include "application.h"

struct ipc_handle {
    char bytes[64];
};

/* What CUDA and HIP have, and OpenCL lacks. */
struct vendor_rules {
    int (*classify)(const void *address, bool *on_device);
    int (*identify)(const void *address, uint64_t *id);
    int (*range)(const void *address, void **base, size_t *size);
    int (*pin)(void *address, size_t size);
    int (*unpin)(void *address);
    int (*export_memory)(struct ipc_handle *handle, void *address);
    int (*open_memory)(void **address, const struct ipc_handle *handle);
    int (*close_memory)(void *address);
    /* Interprocess events; NULL where the library uses none. */
    int (*create_event)(void **event);
    int (*destroy_event)(void *event);
    int (*export_event)(struct ipc_handle *handle, void *event);
    int (*open_event)(void **event, const struct ipc_handle *handle);
    int (*record)(void *event, void *stream);
    int (*wait)(void *stream, void *event);
    int (*query)(void *event);
    /* Virtual memory, in chunks of APP_CHUNK. */
    int (*reserve)(void **address, size_t size);
    int (*unreserve)(void *address, size_t size);
    int (*map)(void *address);
    int (*unmap)(void *address);
};

struct callback {
    void (*run)(const struct callback *self);
};

struct vendor {
    const char *library;
    int (*start)(void *library, int *devices);
    int (*current)(void);
    int (*select)(int device);
    int (*alloc)(enum app_memory kind, size_t size, void **address);
    int (*free)(enum app_memory kind, void *address);
    int (*create_stream)(void **stream);
    int (*destroy_stream)(void *stream);
    int (*synchronize)(void *stream);
    int (*copy)(void *stream, void *dst, const void *src, size_t size);
    /* Later work on the stream waits until the callback has run on another thread. */
    int (*call_back)(void *stream, const struct callback *callback);
    rdma_status_t (*adopt)(void *native, rdma_stream_t **stream);
    rdma_status_t (*native)(rdma_stream_t *stream, void **native);
    const struct vendor_rules *rules;
};

/* Weak, as each is built only where its headers are. */
extern const struct vendor cuda_vendor __attribute__((weak)), hip_vendor __attribute__((weak)),
    opencl_vendor __attribute__((weak));

/* X(name) for each call of a list: declares a pointer to it, and binds that. The headers' macros
 * give the versioned symbols. */
#define SYMBOL_TEXT(name) #name
#define DECLARE(name) __typeof__(name) *(name);
#define BIND(name) *(void **)&api.name = must_find(library, SYMBOL_TEXT(name));

void *must_find(void *library, const char *name);

/* The stand-in's, where there is one. */
bool as_application(bool on);

/* An entry point of this job's driver. */
void *vendor_symbol(const char *cuda_name, const char *hip_name);

/* For HIP: whether an error stays the last one while later calls succeed; and a call that fails,
 * whose code it gives. */
bool app_keeps_errors(void);
int app_cause_error(void);

/* The driver calls of a poll that misses: HIP's last error is then looked at, and cleared. */
long app_calls_per_miss(void);

/* Begins or ends the capture of a stream of the vendor's into a graph. */
void app_capture(void *native, bool on);

/* The path of a file beside the stand-ins. It lasts until the next call. */
const char *standin_file(const char *name);

/* Why jobs with this TEST_DEVICE cannot run here, or NULL. */
const char *why_not_device(const char *name);

/* The vendor of this job, started and with a current device. */
const struct vendor *app_vendor(void);

#endif
