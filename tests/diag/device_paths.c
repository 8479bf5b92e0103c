/* The counters and the lines that say which way device memory went. Needs 2 processes or more. */
#include "diag/device_use.h"
#include "support/faults.h"
#include "support/halo_ring.h"
#include "support/stderr.h"

#include <stdio.h>

#define WARM_UP 2                /* exchanges in which a plan's neighbours come to map each other */
#define PADDING (2 * CACHE_LINE) /* the most that a plan adds to its cells in a step */

static const rdma_stat_t paths[] = {
    RDMA_STAT_DIRECT,     RDMA_STAT_STAGED,     RDMA_STAT_WINDOW,  RDMA_STAT_MPI_MESSAGE,
    RDMA_STAT_DEVICE_IPC, RDMA_STAT_DEVICE_MPI, RDMA_STAT_BOUNCED, RDMA_STAT_HOST_PACKED};

static bool includes(rdma_stat_t whole, rdma_stat_t path)
{
    return whole == path || (whole == RDMA_STAT_DIRECT && path == RDMA_STAT_DEVICE_IPC) ||
           (whole == RDMA_STAT_MPI_MESSAGE && path == RDMA_STAT_DEVICE_MPI) ||
           (whole == RDMA_STAT_BOUNCED && path == RDMA_STAT_HOST_PACKED) ||
           (whole == RDMA_STAT_STAGED &&
            (path == RDMA_STAT_BOUNCED || path == RDMA_STAT_HOST_PACKED));
}

/* Expects `size` bytes on `path` and none elsewhere, with at most `padding` more. Then resets the
 * counters. */
static void expect_path(const char *what, rdma_stat_t path, size_t size, size_t padding)
{
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const size_t got = (size_t)counter(paths[i]), least = includes(paths[i], path) ? size : 0;
        EXPECT(got >= least && got <= least + padding, "%s: counter %d has %zu bytes, not %zu",
               what, (int)paths[i], got, least);
    }
    OK(rdma_stats_start(ctx));
}

static bool is_reached_by(int pid, const char *transport)
{
    return strcmp(rdma_transport_name(ctx, pid), transport) == 0;
}

static rdma_stat_t device_path(int pid)
{
    return app_expects_ipc() && is_reached_by(pid, "shm") ? RDMA_STAT_DEVICE_IPC
                                                          : RDMA_STAT_BOUNCED;
}

static void take_steps(enum ring_kind kind, int count)
{
    struct ring ring = ring_open(kind, APP_DEVICE, true);
    for (int step = 0; step < count; step++) {
        OK(rdma_stats_start(ctx));
        ring_step(&ring);
    }
    ring_close(&ring, APP_DEVICE);
}

static void put(const void *src, void *dst, size_t size)
{
    rdma_slot_t slot = 0;
    OK(rdma_register_global(ctx, dst, size, &slot));
    for (int step = 0; step <= WARM_UP; step++) {
        OK(rdma_stats_start(ctx));
        OK(rdma_put(ctx, src, right, dst, size));
        OK(rdma_fence(ctx));
    }
    OK(rdma_deregister(ctx, slot));
}

static void put_between(enum app_memory from, enum app_memory to, size_t size)
{
    char *src = app_alloc(from, size), *dst = app_alloc(to, size);
    put(src, dst, size);
    app_free(from, src);
    app_free(to, dst);
}

static void sum_exactly(void)
{
    static const double terms[100] = {1, 2};
    double *x = app_alloc(APP_DEVICE, sizeof terms);
    rdma_exact_t sum = {0};
    app_copy(x, terms, sizeof terms);
    OK(rdma_exact_add(&sum, x, COUNT_OF(terms)));
    ck_assert(rdma_exact_value(&sum) == 3);
    app_free(APP_DEVICE, x);
}

/* ---- Counters ---- */

START_TEST(each_step_of_a_plan_is_counted)
{
    static const enum ring_kind kinds[] = {RING_GRID, RING_INDEX, RING_FACES};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const bool packs = kinds[i] != RING_FACES, by_host = packs && !app_expects_kernels();
        take_steps(kinds[i], 1);
        expect_path("the first step", by_host ? RDMA_STAT_HOST_PACKED : RDMA_STAT_BOUNCED,
                    RING_BLOCK, PADDING);
        take_steps(kinds[i], WARM_UP + 1);
        ck_assert_int_eq(counter(RDMA_STAT_KERNELS), packs && !by_host ? 2 : 0);
        expect_path("a later step", by_host ? RDMA_STAT_HOST_PACKED : device_path(right),
                    RING_BLOCK, PADDING);
    }
}
END_TEST

/* The plan's neighbours have mapped each other, but the host's arrays take the host's path. */
START_TEST(a_plan_is_counted_by_the_arrays_of_each_step)
{
    static char on_host[2 * RING_BLOCK];
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, false);
    for (int step = 0; step <= WARM_UP; step++)
        ring_step(&ring);
    OK(rdma_stats_start(ctx));
    OK(rdma_halo_exchange(ring.halo, (void *[]){on_host}));
    ck_assert_int_eq(counter(RDMA_STAT_DEVICE_IPC) + counter(RDMA_STAT_BOUNCED), 0);
    ck_assert_int_eq(counter(RDMA_STAT_KERNELS), 0);
    ck_assert_int_ge(counter(RDMA_STAT_DIRECT) + counter(RDMA_STAT_WINDOW) +
                         counter(RDMA_STAT_MPI_MESSAGE),
                     RING_BLOCK);
    ring_close(&ring, APP_DEVICE);
}
END_TEST

START_TEST(transfers_are_counted)
{
    static char on_host[LARGE];
    char *device = app_alloc(APP_DEVICE, 2 * LARGE);
    put(device, device + LARGE, LARGE);
    expect_path("between devices", device_path(left), LARGE, 0);
    put(on_host, device, LARGE);
    expect_path("to a device", RDMA_STAT_BOUNCED, LARGE, 0);
    put(device, on_host, LARGE);
    expect_path("from a device", RDMA_STAT_BOUNCED, LARGE, 0);
    put(on_host, device, 64);
    expect_path("a small put", RDMA_STAT_BOUNCED, 64, 0);

    rdma_slot_t slot = 0;
    OK(rdma_register_global(ctx, on_host, LARGE, &slot));
    OK(rdma_get(ctx, right, on_host, device, 64));
    OK(rdma_fence(ctx));
    expect_path("a small get", RDMA_STAT_BOUNCED, 64, 0);
    OK(rdma_deregister(ctx, slot));
    app_free(APP_DEVICE, device);
}
END_TEST

START_TEST(the_kernel_of_an_exact_sum_is_counted)
{
    OK(rdma_stats_start(ctx));
    sum_exactly();
    ck_assert_int_eq(counter(RDMA_STAT_KERNELS), app_expects_kernels());
}
END_TEST

START_TEST(what_mpi_takes_from_a_device_is_counted)
{
    SKIP_UNLESS(standin() && app_backend() == RDMA_BACKEND_CUDA && !getenv("RDMA_TRANSPORT") &&
                    app_expects_kernels(),
                "needs the stand-in for CUDA, with kernels");
    close_context();
    setenv("RDMA_TRANSPORT", "msg", 1);
    spied.reach = standin()->bytes_of;
    claimed_support = 1;
    open_context_with("RDMA_DEVICE_MPI", "on");
    put_between(APP_DEVICE, APP_DEVICE, LARGE);
    expect_path("a put", RDMA_STAT_DEVICE_MPI, LARGE, 0);
    take_steps(RING_FACES, 1);
    expect_path("an exchange", RDMA_STAT_DEVICE_MPI, RING_BLOCK, PADDING);
    claimed_support = -1;
    spied.reach = NULL;
    unsetenv("RDMA_TRANSPORT");
}
END_TEST

START_TEST(a_back_end_without_ipc_has_not_fallen_from_it)
{
    SKIP_UNLESS(app_backend() == RDMA_BACKEND_OPENCL, "needs OpenCL");
    take_steps(RING_GRID, WARM_UP + 1);
    put_between(APP_DEVICE, APP_DEVICE, LARGE);
    ck_assert_str_eq(rdmai_fallback_cause(FALLBACK_EXPORT), "");
}
END_TEST

GROUP("device-paths", SETUP_CONTEXT, &each_step_of_a_plan_is_counted,
      &a_plan_is_counted_by_the_arrays_of_each_step, &transfers_are_counted,
      &the_kernel_of_an_exact_sum_is_counted, &what_mpi_takes_from_a_device_is_counted,
      &a_back_end_without_ipc_has_not_fallen_from_it);

/* ---- Lines. A process prints each only once, so this group comes first in its job. ---- */

static bool is_set(const char *name, const char *value)
{
    const char *text = getenv(name);
    return text && strcmp(text, value) == 0;
}

/* Expects that stderr has had one line, with these words and a reason, or with NULL none. */
static void expect_line(const char *words, const char *reason)
{
    const char *text = caught_stderr();
    if (!words || is_set("RDMA_ON_ERROR", "silent")) {
        EXPECT(!*text, "it says: %s", text);
        return;
    }
    char start[100];
    snprintf(start, sizeof start, ": falling back: %s", words);
    EXPECT(count_words(text, "\n") == 1 && strstr(text, start) && strstr(text, reason),
           "it should say \"%s\" and \"%s\" in one line, and says: %s", start, reason, text);
}

static void use_everything(void)
{
    for (enum ring_kind kind = 0; kind < RING_KINDS; kind++)
        take_steps(kind, WARM_UP + 2);
    put_between(APP_DEVICE, APP_DEVICE, LARGE);
    put_between(APP_DEVICE, APP_DEVICE, 64);
    sum_exactly();
}

/* TEST_FIRST says what meets the failure first. */
START_TEST(a_fallback_has_one_line)
{
    SKIP_UNLESS(standin() && (app_expects_kernels() || is_set("STANDIN_FAIL", "module")),
                "needs the stand-in, and a build with kernels");
    catch_stderr();
    if (is_set("TEST_FIRST", "sum"))
        sum_exactly();
    else if (is_set("TEST_FIRST", "put"))
        put_between(APP_DEVICE, APP_DEVICE, LARGE);
    else
        take_steps(RING_GRID, WARM_UP + 2);
    if (is_set("STANDIN_IPC", "0"))
        expect_line("IPC cannot export", "IpcGetMemHandle");
    else if (is_set("STANDIN_PEERS", "0") || is_set("STANDIN_FAIL", "open"))
        expect_line("IPC cannot open", "IpcOpenMemHandle");
    else
        expect_line(app_expects_kernels() ? NULL : "the host and the driver's", "ModuleLoad");

    catch_stderr();
    use_everything();
    close_context();
    open_context();
    use_everything();
    expect_line(NULL, NULL);
}
END_TEST

START_TEST(memory_that_cannot_be_exported_is_a_fallback_between_devices)
{
    SKIP_UNLESS(standin() && app_expects_ipc() && nprocs > 1, "needs the stand-in, with IPC");
    catch_stderr();
    put_between(APP_PINNED, APP_MANAGED, LARGE);
    expect_line(NULL, NULL);
    catch_stderr();
    put_between(APP_DEVICE, APP_MANAGED, LARGE);
    put_between(APP_DEVICE, APP_POOL, LARGE);
    expect_line("IPC cannot export", "managed");
    expect_path("to a pool", RDMA_STAT_BOUNCED, LARGE, 0);
}
END_TEST

/* A plan exports, or opens, its memory first and then its events. */
START_TEST(a_refused_event_is_a_fallback)
{
    SKIP_UNLESS(standin() && app_expects_ipc() && app_expects_kernels() &&
                    app_backend() == RDMA_BACKEND_CUDA,
                "needs the stand-in for CUDA, with IPC and kernels");
    for (int refuser = 0; refuser < 2; refuser++) {
        const enum standin_call call = refuser == 0 ? STANDIN_EXPORT : STANDIN_OPEN;
        catch_stderr();
        standin()->fail_nth(call, me == refuser ? 2 : 0);
        take_steps(RING_FACES, WARM_UP + 2);
        standin()->fail_nth(call, 0);
        expect_line(me == refuser ? "IPC cannot share an event" : NULL, "EventHandle");
        expect_path("without events", RDMA_STAT_BOUNCED, RING_BLOCK, PADDING);
    }
}
END_TEST

GROUP("fallbacks", SETUP_CONTEXT, &a_fallback_has_one_line,
      &memory_that_cannot_be_exported_is_a_fallback_between_devices,
      &a_refused_event_is_a_fallback);
