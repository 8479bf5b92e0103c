/* The public calls that add terms: their checks, and the choice between host and device. */
#include "exact/terms.h"

#include "device/loader_watch.h"
#include "exact/digits.h"
#include "util/float_env.h"

/* While the loader's stamp has this value, there is no device memory. Relaxed, as a thread that
 * reads an older value only looks again. */
static _Atomic uint64_t all_host_stamp = STAMP_NONE;

static bool devices_possible(void)
{
    if (LIKELY(!stamp_differs(atomic_load_explicit(&all_host_stamp, memory_order_relaxed))))
        return false;
    if (rdmai_device_active)
        return true;
    struct loader_watch watch = {0};
    rdmai_watch_update(&watch);
    atomic_store_explicit(&all_host_stamp, watch.stamp, memory_order_relaxed);
    return watch.possible;
}

/* As hold_float_exceptions, but this also rounds to nearest and keeps subnormals. */
static inline void use_default_arithmetic(float_state_t *saved)
{
#ifdef __SSE2_MATH__
    *saved = _mm_getcsr();
    if ((*saved & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr(_MM_MASK_MASK);
#else
    fegetenv(saved);
    fesetenv(FE_DFL_ENV);
#endif
}

static inline void add_on_host(rdma_exact_t *sum, const double *x, const double *y, size_t count)
{
    if (!y && count <= FEW_TERMS) {
        rdmai_exact_add_host(open_sum(sum), x, NULL, count);
        return;
    }
    float_state_t state;
    use_default_arithmetic(&state);
    rdmai_exact_add_host(open_sum(sum), x, y, count);
    restore_float_exceptions(&state);
}

static rdma_status_t locate(const char *name, struct exact_array *array, size_t count)
{
    const size_t size = count * sizeof(double);
    struct device_allocation allocation;
    if (!array->terms || !rdmai_device_classify(array->terms, &allocation))
        return RDMA_SUCCESS;
    array->device = allocation.device;
    if (rdmai_device_covers(&allocation, (const char *)array->terms, size))
        return RDMA_SUCCESS;
    return FAIL(rdmai_layer_job(), RDMA_ERR_RANGE,
                "%zu terms of %s at %p pass the end of their device allocation (%zu bytes at %p)",
                count, name, (const void *)array->terms, allocation.size, (void *)allocation.base);
}

static rdma_status_t add_anywhere(rdma_exact_t *sum, struct exact_array x, struct exact_array y,
                                  size_t count)
{
    TRY(locate("x", &x, count));
    TRY(locate("y", &y, count));
    if (x.device < 0 && y.device < 0) {
        add_on_host(sum, x.terms, y.terms, count);
        return RDMA_SUCCESS;
    }
    float_state_t state;
    use_default_arithmetic(&state);
    const rdma_status_t status = rdmai_exact_add_device(rdmai_layer_job(), sum, x, y, count);
    restore_float_exceptions(&state);
    return status;
}

#define REFUSE(...) FAIL(rdmai_layer_job(), RDMA_ERR_ARGUMENT, __VA_ARGS__)

static ALWAYS_INLINE rdma_status_t add_terms(rdma_exact_t *sum, const double *x, const double *y,
                                             size_t count, bool is_dot)
{
    if (!sum)
        return REFUSE("the sum is NULL");
    if (count == 0)
        return RDMA_SUCCESS;
    if (!x || (is_dot && !y))
        return REFUSE("%s is NULL, but count is %zu", x ? "y" : "x", count);
    if (count > PTRDIFF_MAX / sizeof(double))
        return REFUSE("no array has %zu terms; is the count negative?", count);

    const bool possible = devices_possible();
    struct device_allocation allocation;
    if (possible && rdmai_device_classify(sum, &allocation) && !allocation.managed)
        return REFUSE("the sum at %p is device memory, but must be the host's", (void *)sum);
    if (!may_be_sum(sum))
        return REFUSE(NO_SUM, (void *)sum);
    if (possible)
        return add_anywhere(sum, (struct exact_array){x, -1}, (struct exact_array){y, -1}, count);
    add_on_host(sum, x, y, count);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_exact_add(rdma_exact_t *sum, const double *x, size_t count)
{
    const rdma_status_t status = add_terms(sum, x, NULL, count, false);
    return status ? rdmai_layer_report(__func__, status) : status;
}

rdma_status_t rdma_exact_dot(rdma_exact_t *sum, const double *x, const double *y, size_t count)
{
    const rdma_status_t status = add_terms(sum, x, y, count, true);
    return status ? rdmai_layer_report(__func__, status) : status;
}
