/* What an application does with its device behind the library's back, on any back end.
 *
 * TEST_DEVICE names the back end: standin-cuda, standin-hip, cuda, hip or opencl. Nothing is loaded
 * before the first of these calls. They work on the thread's current device; at first that is the
 * layer's if it has started, and else the pid modulo the number of devices. A failure ends the
 * test. They call no malloc, and on the stand-in they are not counted. One thread at a time. */
#ifndef TESTS_DEVICE_APPLICATION_H
#define TESTS_DEVICE_APPLICATION_H

#include "standin/standin.h"

#include "harness.h"

#include <rdma_device.h>

/* Loads nothing. */
rdma_backend_t app_backend(void);

/* The stand-in's counters and injected failures; NULL on a real driver, and in a rehearsal for one.
 */
const struct standin_control *standin(void);

/* Whether plain device memory is expected to move by IPC, and small transfers by kernels. Only on
 * the stand-in can a test count on it. */
bool app_expects_ipc(void);
bool app_expects_kernels(void);

/* The thread's current device as the vendor sees it, or -1. Changes nothing. */
int app_current_device(void);

void app_select(int device);

/* What MPI answers when asked whether it takes CUDA's pointers; -1 for its own answer. */
extern int claimed_support;

/* An array of virtual memory has its middle where one chunk ends and the next begins. */
enum app_memory { APP_DEVICE, APP_MANAGED, APP_POOL, APP_VIRTUAL, APP_PINNED };

/* OpenCL has only the first. */
bool app_has(enum app_memory kind);

/* The vendor's allocation: not zeroed, and not empty. An OpenCL buffer is adopted. */
void *app_alloc(enum app_memory kind, size_t size);

/* Waits for the device, as the vendors' calls do. */
void app_free(enum app_memory kind, void *address);

/* Virtual memory: addresses for some chunks, and the chunk at an address. Unmapping waits for the
 * device. */
#define APP_CHUNK (2 * MIB)
char *app_reserve(size_t chunks);
void app_unreserve(char *address, size_t chunks);
void app_map(char *address);
void app_unmap(char *address);

/* Between any two kinds of memory. Waits for this copy and for nothing else. */
void app_copy(void *dst, const void *src, size_t size);

/* A new stream of the vendor's, not ordered against the NULL stream, and adopted. */
rdma_stream_t *app_stream_open(void);
void app_stream_close(rdma_stream_t *stream);

/* Slow work on device or managed memory. With `stream` NULL it runs on a stream of the
 * application's own, which only a synchronisation of the device waits for. */

/* Takes the host bytes at `src` now, and writes them late. */
void app_write_slowly(rdma_stream_t *stream, void *dst, const void *src, size_t size);

/* Reads late. app_finish_reading() waits for the stream and gives what was read. */
struct app_reading *app_read_slowly(rdma_stream_t *stream, const void *src, size_t size);
void app_finish_reading(struct app_reading *reading, void *dst);

/* Holds later work on the stream back, as a long kernel would. */
void app_delay(rdma_stream_t *stream);

/* Holds it back until the gate is opened. A gate that has been waited for too long gives way, and
 * opening it then fails the test. Allocating, freeing and a plan's first exchanges wait for the
 * whole device, so do those first. */
struct app_gate *app_shut_gate(rdma_stream_t *stream);
void app_open_gate(struct app_gate *gate);

/* Releases what these calls keep. Call it before rdma_device_finalize(). */
void app_finish(void);

#endif
