/* Sums of device arrays: by the kernel in layout/exact_kernel.h, or else through the host. */
#include "exact/digits.h"
#include "exact/terms.h"

#define TABLE_SIZE (sizeof(int64_t) * EXACT_ROWS * EXACT_COLUMNS)
#define LANES_MAX ((size_t)1 << 17) /* about as many threads as a large GPU runs at once */
#define LANE_TERMS_MIN 16           /* fewer would not be worth a lane's atomic additions */
#define LAUNCH_TERMS_MAX (LANES_MAX * LANE_TERMS_MAX)
#define COPY_TERMS_MAX (WORKSPACE_SIZE / 2 / sizeof(double))

_Static_assert(TABLE_SIZE <= WORKSPACE_SIZE, "the kernel's table fits a workspace");

/* A term adds less than 2^33 to a row, so the total of a launch fits an int64_t. */
static void add_table(struct exact_sum *sum, const int64_t *table)
{
    for (uint32_t row = 0; row < EXACT_ROWS; row++) {
        int64_t total = 0;
        for (size_t column = 0; column < EXACT_COLUMNS; column++)
            total += *table++;
        if (total == 0)
            continue;
        if (row >= EXACT_DIGITS) {
            sum->infinities |= row == EXACT_DIGITS ? MET_PLUS_INFINITY : MET_MINUS_INFINITY;
        } else { /* the last digit has no next one, but no launch reaches it */
            allow_additions(sum, 1);
            add_pair(sum, pair_at(total, row * DIGIT_BITS));
        }
    }
}

static rdma_status_t add_by_kernel(struct job *job, struct workspace *space,
                                   const struct device_kernel *kernel, struct exact_sum *sum,
                                   const double *x, const double *y, size_t count)
{
    const size_t lanes = min_size((count - 1) / LANE_TERMS_MIN + 1, LANES_MAX);
    const struct kernel_call call = {
        .threads = lanes,
        .value = {[EXACT_COUNT] = count, [EXACT_LANES] = lanes, [EXACT_IS_DOT] = y != NULL},
        .buffers = EXACT_BUFFERS,
        .buffer = {[EXACT_X] = x, [EXACT_Y] = y ? y : x, [EXACT_TABLE] = space->on_device},
    };
    TRY(rdmai_device_fill(job, space->stream, space->on_device, 0, TABLE_SIZE));
    TRY(rdmai_kernel_launch(job, space->stream, kernel, &call));
    TRY(rdmai_device_copy(job, space->stream, space->on_host, space->on_device, TABLE_SIZE));
    TRY(rdmai_workspace_finish(job, space));
    add_table(sum, space->on_host);
    return RDMA_SUCCESS;
}

/* Queues a copy of a device array to `room`, and makes that the array. */
static rdma_status_t fetch(struct job *job, struct workspace *space, struct exact_array *array,
                           double *room, size_t count)
{
    if (array->device < 0)
        return RDMA_SUCCESS;
    TRY(rdmai_device_copy(job, space->stream, room, array->terms, count * sizeof *room));
    array->terms = room;
    return RDMA_SUCCESS;
}

static rdma_status_t add_by_copy(struct job *job, struct workspace *space, struct exact_sum *sum,
                                 struct exact_array x, struct exact_array y, size_t count)
{
    double *room = space->on_host;
    TRY(fetch(job, space, &x, room, count));
    TRY(fetch(job, space, &y, room + COPY_TERMS_MAX, count));
    TRY(rdmai_workspace_finish(job, space));
    rdmai_exact_add_host(sum, x.terms, y.terms, count);
    return RDMA_SUCCESS;
}

/* NULL unless the arrays are aligned and on one device, and the kernel has loaded there. */
static const struct device_kernel *kernel_for(struct job *job, struct exact_array x,
                                              struct exact_array y)
{
    if ((y.terms && y.device != x.device) ||
        ((uintptr_t)x.terms | (uintptr_t)y.terms) % sizeof(double) != 0)
        return NULL;
    return rdmai_kernel_find(job, x.device, "exact_sum");
}

static rdma_status_t add_in_parts(struct job *job, struct workspace *space, struct exact_sum *sum,
                                  struct exact_array x, struct exact_array y, size_t count)
{
    const struct device_kernel *kernel = kernel_for(job, x, y);
    while (count > 0) {
        const size_t part = min_size(count, kernel ? LAUNCH_TERMS_MAX : COPY_TERMS_MAX);
        TRY(kernel ? add_by_kernel(job, space, kernel, sum, x.terms, y.terms, part)
                   : add_by_copy(job, space, sum, x, y, part));
        x.terms += part;
        y.terms = y.terms ? y.terms + part : NULL;
        count -= part;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_exact_add_device(struct job *job, rdma_exact_t *sum, struct exact_array x,
                                     struct exact_array y, size_t count)
{
    struct workspace *space = NULL;
    TRY(rdmai_workspace_take(job, x.device >= 0 ? x.device : y.device, &space));
    rdma_exact_t total = *sum;
    const rdma_status_t status = add_in_parts(job, space, open_sum(&total), x, y, count);
    rdmai_workspace_give(space);
    if (!status)
        *sum = total;
    return status;
}
