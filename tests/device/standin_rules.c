/* The stand-in must catch the mistakes that it is there for. Each is made in a child process, as
 * the library would make it, and must end that process with the right words. */
#include "support/vendor.h"

#include "device/device.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE ((size_t)4096)

static const struct vendor *vendor;
static char *array, *pinned;
static void *stream;
static void (*peer_deed)(void); /* if set, a second process does this */
static int wire;                /* to the other one */

static void prepare(void)
{
    array = app_alloc(APP_DEVICE, SIZE);
    pinned = app_alloc(APP_PINNED, SIZE);
    vendor = app_vendor();
    standin()->as_application(true);
    vendor->create_stream(&stream);
    standin()->as_application(false);
}

/* The peer ends when the first process does. */
static void start_peer(void)
{
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "no socket pair");
    const bool is_peer = fork() == 0;
    wire = ends[is_peer];
    close(ends[!is_peer]);
    if (is_peer) {
        prepare();
        peer_deed();
        _exit(read(wire, ends, sizeof ends) != 0);
    }
}

static void expect_ending(void (*deed)(void), bool fails, const char *words)
{
    char text[4096];
    FILE *output = tmpfile();
    EXPECT(output, "no temporary file");
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(fileno(output), STDERR_FILENO);
        if (peer_deed)
            start_peer();
        prepare();
        deed();
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child, "no child");
    rewind(output);
    text[fread(text, 1, sizeof text - 1, output)] = '\0';
    fclose(output);
    EXPECT((status != 0) == fails && strstr(text, words), "status %d and \"%s\", not \"%s\"",
           status, text, words);
}

static void touch_device_memory(void)
{
    *(volatile char *)array = 1;
}

static void copy_past_the_end(void)
{
    vendor->copy(stream, array + 1, pinned, SIZE);
}

static void copy_onto_itself(void)
{
    vendor->copy(stream, array + 1, array, 2);
    vendor->synchronize(stream);
}

static void use_after_free(void)
{
    app_free(APP_DEVICE, array);
    vendor->copy(stream, array, pinned, SIZE);
}

static void unpin_in_use(void)
{
    static char bytes[SIZE];
    vendor->rules->pin(bytes, SIZE);
    vendor->copy(stream, array, bytes, SIZE);
    vendor->rules->unpin(bytes);
}

static void use_destroyed_stream(void)
{
    vendor->destroy_stream(stream);
    vendor->synchronize(stream);
}

static void export_interior(void)
{
    vendor->rules->export_memory(&(struct ipc_handle){0}, array + 64);
}

static void open_own_handle(void)
{
    struct ipc_handle handle;
    vendor->rules->export_memory(&handle, array);
    vendor->rules->open_memory(&(void *){0}, &handle);
}

static void leak(void)
{
    vendor->alloc(APP_DEVICE, SIZE, &(void *){0});
}

START_TEST(mistakes_end_the_process)
{
    expect_ending(touch_device_memory, true, "the host touched a device address");
    expect_ending(copy_past_the_end, true, "lie partly outside the allocation");
    expect_ending(copy_onto_itself, true, "overlap");
    expect_ending(use_after_free, true, "is in no allocation");
    expect_ending(unpin_in_use, true, "queued work still uses");
    expect_ending(use_destroyed_stream, true, "is no stream");
    expect_ending(export_interior, true, "is not its base");
    expect_ending(open_own_handle, true, "cannot open its own handle");
    expect_ending(leak, true, "leaked device allocations: 1");
}
END_TEST

static void tell(struct ipc_handle handle)
{
    EXPECT(write(wire, &handle, sizeof handle) == sizeof handle, "the other process is gone");
}

static struct ipc_handle hear(void)
{
    struct ipc_handle handle;
    EXPECT(read(wire, &handle, sizeof handle) == sizeof handle, "the other process is gone");
    return handle;
}

/* Returns once the other process has the array mapped. */
static void lend(void)
{
    struct ipc_handle handle;
    vendor->rules->export_memory(&handle, array);
    tell(handle);
    hear();
}

static void borrow(void)
{
    const struct ipc_handle handle = hear();
    vendor->rules->open_memory((void **)&array, &handle);
    tell(handle);
}

static void free_what_is_lent(void)
{
    lend();
    vendor->free(APP_DEVICE, array);
}

static void lend_and_free_as_application(void)
{
    lend();
    app_free(APP_DEVICE, array);
    tell((struct ipc_handle){0});
}

static void use_stale_mapping(void)
{
    borrow();
    hear();
    vendor->copy(stream, pinned, array, SIZE);
    vendor->synchronize(stream);
}

static void close_in_use(void)
{
    borrow();
    vendor->copy(stream, pinned, array, SIZE);
    vendor->rules->close_memory(array);
}

START_TEST(mistakes_with_mappings_do_too)
{
    peer_deed = borrow;
    expect_ending(free_what_is_lent, true, "importers must close before");
    peer_deed = lend_and_free_as_application;
    expect_ending(use_stale_mapping, true, "is stale");
    peer_deed = lend;
    expect_ending(close_in_use, true, "queued work still uses the mapping");
    peer_deed = NULL;
}
END_TEST

/* Enough small pieces for a kernel, of which the last lands at `last`. */
static void scatter_to(char *last)
{
    struct job job = {0};
    struct device_piece pieces[16];
    rdma_stream_t *own = NULL;
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        pieces[i] = (struct device_piece){array + 16 * i, array + SIZE / 2 + 16 * i, 8};
    pieces[COUNT_OF(pieces) - 1].dst = last;
    OK(rdma_device_select(app_current_device()));
    OK(rdmai_stream_open(&job, app_current_device(), &own));
    OK(rdmai_device_copy_pieces(&job, own, pieces, COUNT_OF(pieces)));
    rdmai_stream_close(own);
}

static void kernel_past_the_end(void)
{
    scatter_to(array + SIZE - 4);
}

static void kernel_on_pageable_memory(void)
{
    static char bytes[8];
    scatter_to(bytes);
}

START_TEST(kernels_are_checked)
{
    if (app_expects_kernels()) {
        expect_ending(kernel_past_the_end, true, "outside every allocation");
        expect_ending(kernel_on_pageable_memory, true, "outside every allocation");
    }
}
END_TEST

/* Says what a reader finds before and after it waits. New memory is not zero. */
static void read_without_waiting(void)
{
    *pinned = 0;
    vendor->copy(stream, pinned, array, SIZE);
    const unsigned char before = *pinned;
    vendor->synchronize(stream);
    fprintf(stderr, "%x then %x", before, (unsigned char)*pinned);
}

static void wait_beside_a_capture(void)
{
    app_capture(stream, true);
    fprintf(stderr, "the wait %s", vendor->synchronize(NULL) ? "failed" : "passed");
}

START_TEST(a_capture_forbids_waits_on_other_streams)
{
    expect_ending(wait_beside_a_capture, false, "the wait failed");
}
END_TEST

START_TEST(schedules_differ)
{
    expect_ending(read_without_waiting, false, "0 then db");
    setenv("STANDIN_SCHEDULE", "early", true);
    expect_ending(read_without_waiting, false, "db then db");
    setenv("STANDIN_SCHEDULE", "soon", true);
    expect_ending(read_without_waiting, true, "STANDIN_SCHEDULE is 'soon'");
    unsetenv("STANDIN_SCHEDULE");
}
END_TEST

static void fail_second_copy(void)
{
    standin()->fail_nth(STANDIN_COPY, 2);
    for (int i = 0; i < 3; i++)
        fprintf(stderr, "%s ", vendor->copy(stream, array, pinned, SIZE) ? "failed" : "queued");
    app_copy(array, pinned, SIZE);
    const struct standin_traffic traffic = standin()->count().to_device;
    fprintf(stderr, "%ld %zu %d", traffic.copies, traffic.bytes,
            standin()->fail_nth(STANDIN_COPY, 0));
    standin()->fault();
    fprintf(stderr, " %s", vendor->synchronize(stream) ? "faulted" : "fine");
}

START_TEST(failures_are_injected_and_calls_counted)
{
    expect_ending(fail_second_copy, false, "queued failed queued 2 8192 1 faulted");
}
END_TEST

GROUP("standin-rules", SETUP_NOTHING, &mistakes_end_the_process, &mistakes_with_mappings_do_too,
      &kernels_are_checked, &a_capture_forbids_waits_on_other_streams, &schedules_differ,
      &failures_are_injected_and_calls_counted);
