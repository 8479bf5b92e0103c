/* Exact sums of device arrays. */
#include "cases.h"

#include "../device/common.h"

#include <pthread.h>

#define ROOM ((CASE_TERMS_MAX + 1) * sizeof(double))

static char *device_x, *device_y;

static void open_arrays(enum app_memory kind, size_t size)
{
    device_x = app_alloc(kind, size);
    device_y = app_alloc(kind, size);
}

static void close_arrays(enum app_memory kind)
{
    app_free(kind, device_x);
    app_free(kind, device_y);
}

static const double *copy_to(char *device, const double *terms, size_t count)
{
    if (terms)
        app_copy(device, terms, count * sizeof *terms);
    return terms ? (const double *)device : NULL;
}

static void expect_sum(const struct sum_case *sample, const double *x, const double *y,
                       const char *how)
{
    rdma_exact_t sum = {0};
    OK(add_terms(&sum, x, y, sample->count));
    expect_reference(sample, &sum, how);
}

static void on_the_device(const struct sum_case *sample)
{
    const double *x = copy_to(device_x + sizeof(double), sample->x, sample->count);
    const double *y = copy_to(device_y, sample->y, sample->count);
    const long launches = standin() ? standin()->count().launches : 0;
    expect_sum(sample, x, y, "on the device");
    if (standin() && app_expects_kernels())
        ck_assert_int_eq(standin()->count().launches, launches + 1);
}

START_TEST(the_device_gives_the_hosts_sum)
{
    open_arrays(APP_DEVICE, ROOM);
    each_case(amount(8, ROUNDS), on_the_device);
    close_arrays(APP_DEVICE);
}
END_TEST

static void sum_copies(const void *argument)
{
    const struct sum_case *sample = argument;
    expect_sum(sample, (double *)device_x, sample->y ? (double *)device_y : NULL,
               "on the device, in another floating-point state");
}

static void in_other_states(const struct sum_case *sample)
{
    if (!sample->y || sample->count > 4)
        return;
    copy_to(device_x, sample->x, sample->count);
    copy_to(device_y, sample->y, sample->count);
    in_each_float_state(sum_copies, sample);
}

START_TEST(the_hosts_floating_point_state_does_not_reach_the_device)
{
    open_arrays(APP_DEVICE, ROOM);
    each_case(0, in_other_states);
    close_arrays(APP_DEVICE);
}
END_TEST

/* A dot product that takes several copies if it goes through the host. */
static struct sum_case long_case(size_t count)
{
    double *terms = must_allocate((count + 1) * sizeof *terms);
    for (size_t i = 0; i <= count; i++)
        terms[i] = (double)(int64_t)scramble(i) / 3e18;
    struct sum_case sample = {"a long dot", count, terms, terms + 1, {{0}}};
    OK(rdma_exact_dot(&sample.reference, sample.x, sample.y, count));
    return sample;
}

#define LONG_COUNT (WORKSPACE_SIZE / sizeof(double) + 77)

/* As a job's first test, this also sums on the host before the driver is loaded. */
START_TEST(the_arrays_may_lie_anywhere)
{
    const struct sum_case sample = long_case(LONG_COUNT);
    for (enum app_memory kind = APP_DEVICE; kind <= APP_PINNED && app_has(kind); kind++) {
        open_arrays(kind, (sample.count + 1) * sizeof(double));
        const double *x = copy_to(device_x, sample.x, sample.count);
        const double *y = copy_to(device_y, sample.y, sample.count);
        expect_sum(&sample, x, y, "with both in one kind of memory");
        if (kind == APP_DEVICE) {
            expect_sum(&sample, sample.x, y, "with x on the host");
            expect_sum(&sample, x, sample.y, "with y on the host");
            expect_sum(&sample, copy_to(device_x + 4, sample.x, sample.count), y, "misaligned");
        }
        close_arrays(kind);
    }
    free((void *)sample.x);
}
END_TEST

START_TEST(a_sum_comes_after_queued_work)
{
    const struct sum_case sample = long_case(100);
    rdma_stream_t *stream = app_stream_open();
    open_arrays(APP_DEVICE, ROOM);
    app_write_slowly(NULL, device_x, sample.x, sample.count * sizeof(double));
    app_write_slowly(stream, device_y, sample.y, sample.count * sizeof(double));
    expect_sum(&sample, (double *)device_x, (double *)device_y, "after slow writes");
    app_stream_close(stream);
    close_arrays(APP_DEVICE);
    free((void *)sample.x);
}
END_TEST

static void *sum_often(void *argument)
{
    const struct sum_case *sample = argument;
    for (int round = 0; round < 5; round++) {
        rdma_exact_t sum = {0};
        if (rdma_exact_dot(&sum, (double *)device_x, (double *)device_y, sample->count) ||
            !are_equal(&sum, &sample->reference))
            return argument;
    }
    return NULL;
}

START_TEST(threads_share_the_device)
{
    struct sum_case sample = long_case(1000);
    pthread_t threads[3];
    open_arrays(APP_DEVICE, ROOM);
    copy_to(device_x, sample.x, sample.count);
    copy_to(device_y, sample.y, sample.count);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, sum_often, &sample), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        ck_assert(!failed);
    }
    close_arrays(APP_DEVICE);
    free((void *)sample.x);
}
END_TEST

START_TEST(a_refused_sum_stays_as_it_was)
{
    const struct sum_case sample = long_case(LONG_COUNT);
    rdma_exact_t sum = sample.reference;
    open_arrays(APP_DEVICE, sample.count * sizeof(double));
    const double *x = copy_to(device_x, sample.x, sample.count);
    REFUSED(rdma_exact_add(&sum, x, (size_t)1 << 40), RDMA_ERR_RANGE, "of x at");
    REFUSED(rdma_exact_dot(&sum, sample.x, x, (size_t)1 << 40), RDMA_ERR_RANGE, "of y at");
    REFUSED(rdma_exact_add((rdma_exact_t *)device_y, x, 1), RDMA_ERR_ARGUMENT,
            "must be the host's");
    if (standin()) { /* the second copy fails, after the first part was added */
        standin()->fail_nth(STANDIN_COPY, 2);
        REFUSED(rdma_exact_dot(&sum, x, sample.y, sample.count), RDMA_ERR_DEVICE, "rdma_exact_dot");
        ck_assert(standin()->fail_nth(STANDIN_COPY, 0));
    }
    expect_reference(&sample, &sum, "after refusals");
    expect_sum(&sample, x, sample.y, "after refusals");
    close_arrays(APP_DEVICE);
    free((void *)sample.x);
}
END_TEST

GROUP("device-exact", SETUP_MPI, &the_arrays_may_lie_anywhere, &the_device_gives_the_hosts_sum,
      &the_hosts_floating_point_state_does_not_reach_the_device, &a_sum_comes_after_queued_work,
      &threads_share_the_device, &a_refused_sum_stays_as_it_was);

/* More terms than one launch takes, each as large in its digits as a term can be. */
START_TEST(a_huge_sum_takes_several_launches)
{
    const size_t count = ((size_t)1 << 27) + 5;
    const double term = 4 - 0x1p-51;
    double *terms = device_bytes(count * sizeof *terms);
    app_copy(terms, &term, sizeof term);
    for (size_t done = 1; done < count; done *= 2)
        OK(rdma_device_copy(terms + done, terms, min_size(done, count - done) * sizeof *terms));
    rdma_exact_t sum = {0};
    OK(rdma_exact_add(&sum, terms, count));
    OK(rdma_exact_dot(&sum, (double[]){term, term}, (double[]){-0x1p27, -4}, 2));
    ck_assert(rdma_exact_value(&sum) == term);
    OK(rdma_device_free(terms));
}
END_TEST

GROUP("huge-device-exact", SETUP_MPI, &a_huge_sum_takes_several_launches);
