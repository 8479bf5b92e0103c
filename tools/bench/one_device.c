/* The table of one process on its device. Processes that share a device take turns on it, so only
 * these times show what the library costs there.
 *
 * Every row moves doubles from a source array into a target array, or within the latter. The whole
 * target is checked in an untimed step of each variant, after the timed ones. */
#include "devices.h"
#include "timing.h"

#include <stdlib.h>

enum { LIBRDMA, PIECES, WHOLE, VARIANTS, TO_PIECES = VARIANTS, TO_WHOLE };

static const char *const columns[] = {"librdma", "pieces", "whole", "to pieces", "to whole"};

struct trial {
    const struct row *row;
    rdma_t *ctx;
    struct driver_stream on;
    size_t cells; /* of each array */
    size_t moved; /* bytes */
    char *source, *target;
    rdma_halo_t *halo;
    void *arrays[CUBE_FIELDS_MAX];
};

struct work {
    void (*size_up)(struct trial *t);
    void (*plan)(struct trial *t); /* optional */
    bool (*by_librdma)(void *trial, uint64_t serial);
    bool (*by_pieces)(void *trial, uint64_t serial); /* optional */
    double (*expected)(const struct trial *t, size_t cell);
};

struct row {
    const char *name;
    const struct work *work;
    size_t count, size; /* puts and their doubles, or arrays and their edge */
};

/* Small, so that their products and the sums of those are exact. */
static double in_source(size_t cell)
{
    return (double)(1 + cell % 8191);
}

static double in_target(size_t cell)
{
    return -(double)(1 + cell % 8179);
}

static bool completes(const struct trial *t)
{
    driver_wait(t->on);
    return true;
}

static bool by_one_copy(void *trial, uint64_t serial)
{
    const struct trial *t = trial;
    (void)serial;
    if (t->moved > 0)
        driver_copy(t->on, t->target, t->source, t->moved);
    return completes(t);
}

/* ---- Puts, with a gap after each ---- */

static void size_up_puts(struct trial *t)
{
    t->cells = t->row->count ? (2 * t->row->count - 1) * t->row->size : 1;
    t->moved = t->row->count * t->row->size * sizeof(double);
}

static bool put_by_librdma(void *trial, uint64_t serial)
{
    const struct trial *t = trial;
    const size_t size = t->row->size * sizeof(double);
    (void)serial;
    for (size_t at = 0; at < 2 * t->moved; at += 2 * size)
        check(rdma_put(t->ctx, t->source + at, 0, t->target + at, size));
    check(rdma_fence(t->ctx));
    return completes(t);
}

static bool put_by_pieces(void *trial, uint64_t serial)
{
    const struct trial *t = trial;
    const size_t size = t->row->size * sizeof(double);
    (void)serial;
    if (t->moved > 0)
        driver_copy_rows(t->on, (struct rows){t->target, 2 * size},
                         (struct rows){t->source, 2 * size}, size, t->row->count);
    return completes(t);
}

static double after_puts(const struct trial *t, size_t cell)
{
    return t->moved > 0 && cell / t->row->size % 2 == 0 ? in_source(cell) : in_target(cell);
}

static const struct work puts_to_itself = {size_up_puts, NULL, put_by_librdma, put_by_pieces,
                                           after_puts};

/* ---- Periodic halos, of cubes that lie end to end in the target ---- */

static void size_up_halo(struct trial *t)
{
    const size_t n = t->row->size;
    t->cells = t->row->count * cube_bytes(n) / sizeof(double);
    t->moved = (t->cells - t->row->count * n * n * n) * sizeof(double);
}

static void plan_halo(struct trial *t)
{
    for (size_t i = 0; i < t->row->count; i++)
        t->arrays[i] = t->target + i * cube_bytes(t->row->size);
    t->halo = create_cube_halo(t->ctx, t->row->size, t->row->count);
}

static bool by_plan(void *trial, uint64_t serial)
{
    const struct trial *t = trial;
    (void)serial;
    check(rdma_halo_exchange(t->halo, t->arrays));
    return completes(t);
}

/* One dimension after the other, so that six copies fill the edges and corners of all cubes. */
static bool halo_by_pieces(void *trial, uint64_t serial)
{
    const struct trial *t = trial;
    const size_t n = t->row->size;
    (void)serial;
    for (size_t step = sizeof(double); step < cube_bytes(n); step *= n + 2) {
        const size_t pitch = (n + 2) * step, count = t->cells * sizeof(double) / pitch;
        char *const low = t->target, *const high = t->target + n * step;
        driver_copy_rows(t->on, (struct rows){low, pitch}, (struct rows){high, pitch}, step, count);
        driver_copy_rows(t->on, (struct rows){high + step, pitch}, (struct rows){low + step, pitch},
                         step, count);
    }
    return completes(t);
}

static double after_halo(const struct trial *t, size_t cell)
{
    const size_t n = t->row->size;
    for (size_t step = 1, d = 0; d < 3; d++, step *= n + 2) {
        const size_t index = cell / step % (n + 2);
        cell = index == 0 ? cell + n * step : index > n ? cell - n * step : cell;
    }
    return in_target(cell);
}

static const struct work halo = {size_up_halo, plan_halo, by_plan, halo_by_pieces, after_halo};

/* ---- Transposes of a cube ---- */

static void size_up_cube(struct trial *t)
{
    t->cells = t->row->size * t->row->size * t->row->size;
    t->moved = t->cells * sizeof(double);
}

/* Swaps the dimensions `d` and `d + 1`. */
static void plan_transpose(struct trial *t, int d)
{
    const size_t n = t->row->size;
    const rdma_box_t source = {.count = {n, n, n}, .stride = {(ptrdiff_t)(n * n), (ptrdiff_t)n, 1}};
    rdma_box_t target = source;
    target.array = 1;
    target.stride[d] = source.stride[d + 1];
    target.stride[d + 1] = source.stride[d];
    const rdma_boxes_t boxes = {.ndims = 3,
                                .nsources = 1,
                                .ntargets = 1,
                                .sources = &source,
                                .targets = &target,
                                .narrays = 2};
    t->arrays[0] = t->source;
    t->arrays[1] = t->target;
    check(rdma_halo_create_boxes(t->ctx, &boxes, RDMA_TYPE_DOUBLE, 1, 0, &t->halo));
}

static void plan_rows_kept(struct trial *t)
{
    plan_transpose(t, 0);
}

static void plan_reordered(struct trial *t)
{
    plan_transpose(t, 1);
}

static bool rows_kept_by_pieces(void *trial, uint64_t serial)
{
    const struct trial *t = trial;
    const size_t n = t->row->size, row = n * sizeof(double), plane = n * row;
    (void)serial;
    for (size_t i = 0; i < n; i++)
        driver_copy_rows(t->on, (struct rows){t->target + i * row, plane},
                         (struct rows){t->source + i * plane, row}, row, n);
    return completes(t);
}

static double after_rows_kept(const struct trial *t, size_t cell)
{
    const size_t n = t->row->size;
    return in_source((cell / n % n * n + cell / n / n) * n + cell % n);
}

static double after_reordered(const struct trial *t, size_t cell)
{
    const size_t n = t->row->size;
    return in_source((cell / n / n * n + cell % n) * n + cell / n % n);
}

static const struct work rows_kept = {size_up_cube, plan_rows_kept, by_plan, rows_kept_by_pieces,
                                      after_rows_kept};
static const struct work reordered = {size_up_cube, plan_reordered, by_plan, NULL, after_reordered};

/* ---- The exact dot of the two halves of the source ---- */

static double plain_dot;

static void size_up_dot(struct trial *t)
{
    t->cells = 2 * t->row->size;
    t->moved = t->row->size * sizeof(double);
    plain_dot = 0;
    for (size_t i = 0; i < t->row->size; i++)
        plain_dot += in_source(i) * in_source(t->row->size + i);
}

static bool dot_by_librdma(void *trial, uint64_t serial)
{
    const struct trial *t = trial;
    const double *x = (const double *)(void *)t->source;
    rdma_exact_t sum = {0};
    (void)serial;
    check(rdma_exact_dot(&sum, x, x + t->row->size, t->row->size));
    return rdma_exact_value(&sum) == plain_dot;
}

static double untouched(const struct trial *t, size_t cell)
{
    (void)t;
    return in_target(cell);
}

static const struct work dot = {size_up_dot, NULL, dot_by_librdma, NULL, untouched};

static const struct row rows[] = {{"empty fence", &puts_to_itself, 0, 1},
                                  {"put 1 x 8", &puts_to_itself, 1, 1},
                                  {"put 4096 x 8", &puts_to_itself, 4096, 1},
                                  {"put 1 x 1 MiB", &puts_to_itself, 1, MIB / 8},
                                  {"put 8 x 1 MiB", &puts_to_itself, 8, MIB / 8},
                                  {"put 1 x 128 MiB", &puts_to_itself, 1, (size_t)16 * MIB},
                                  {"halo 1 x 32^3", &halo, 1, 32},
                                  {"halo 4 x 32^3", &halo, 4, 32},
                                  {"halo 4 x 128^3", &halo, 4, 128},
                                  {"rows kept 32^3", &rows_kept, 1, 32},
                                  {"rows kept 256^3", &rows_kept, 1, 256},
                                  {"reordered 32^3", &reordered, 1, 32},
                                  {"reordered 256^3", &reordered, 1, 256},
                                  {"exact dot 2^12", &dot, 1, 1 << 12},
                                  {"exact dot 2^23", &dot, 1, 1 << 23}};

static void write_array(const struct trial *t, char *array, double *host, double (*value)(size_t))
{
    for (size_t i = 0; i < t->cells; i++)
        host[i] = value(i);
    check(rdma_device_copy(array, host, t->cells * sizeof *host));
}

static void verify(const struct bench *bench, const struct trial *t, const struct variant *variant,
                   double *host)
{
    write_array(t, t->target, host, in_target);
    verify_variants(bench, variant, 1);
    check(rdma_device_copy(host, t->target, t->cells * sizeof *host));
    for (size_t i = 0; i < t->cells; i++) {
        if (host[i] != t->row->work->expected(t, i))
            die(variant->name, "wrong data arrived");
    }
}

static void measure(const struct bench *bench, const void *row, double *figures)
{
    struct trial t = {.row = row, .ctx = bench->ctx, .on = driver_stream_open()};
    const struct work *work = t.row->work;
    const struct variant variants[VARIANTS] = {{columns[LIBRDMA], work->by_librdma, &t},
                                               {columns[PIECES], work->by_pieces, &t},
                                               {columns[WHOLE], by_one_copy, &t}};
    rdma_slot_t slots[2];
    work->size_up(&t);
    const size_t size = t.cells * sizeof(double);
    double *host = allocate(size);
    t.source = on_device(size);
    t.target = on_device(size);
    write_array(&t, t.source, host, in_source);
    check(rdma_register_local(t.ctx, t.source, size, &slots[0]));
    check(rdma_register_global(t.ctx, t.target, size, &slots[1]));
    check(rdma_set_stream(t.ctx, t.on.stream));
    if (work->plan) {
        work->plan(&t);
        check(rdma_halo_set_stream(t.halo, t.on.stream));
    }

    time_variants(bench, variants, VARIANTS, figures);
    for (int i = LIBRDMA; i <= PIECES && variants[i].step; i++)
        verify(bench, &t, &variants[i], host);
    figures[TO_PIECES] = figures[LIBRDMA] / figures[PIECES];
    figures[TO_WHOLE] = figures[LIBRDMA] / figures[WHOLE];

    check(t.halo ? rdma_halo_destroy(t.halo) : RDMA_SUCCESS);
    check(rdma_set_stream(t.ctx, NULL));
    for (int i = 0; i < COUNT(slots); i++)
        check(rdma_deregister(t.ctx, slots[i]));
    check(rdma_device_free(t.source));
    check(rdma_device_free(t.target));
    check(rdma_stream_destroy(t.on.stream));
    free(host);
}

const struct table one_device_table = {
    .name = "one-device",
    .summary = "one process on its device, beside the driver's copies",
    .caption =
        "Microseconds a step, until the stream is idle. The process is its own neighbour.\n"
        "  pieces   the same result by the driver's 1D and 2D copies\n"
        "  whole    one copy of as many bytes; for a dot, of one of its two arrays\n"
        "A transpose swaps the two slowest dimensions (rows kept), or the two fastest "
        "(reordered).\n"
        "Judge it by whole: pieces needs a call for each plane, where you would write one kernel.",
    .nprocs = 1,
    .seconds = 10,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = 2,
    ROWS(rows),
    .measure = measure,
    .start = start_device,
    .finish = finish_device,
};
