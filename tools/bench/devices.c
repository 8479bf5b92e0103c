/* The table of device memory: puts beside the driver's own copies, and halos.
 *
 * Writing and reading the data on a device would take as long as moving it. So the data is checked
 * in an untimed step before and after, and not in the timed ones. */
#include "devices.h"

#include "report.h"
#include "timing.h"

#include <stdlib.h>

enum { LIBRDMA, DEVICE, PINNED, VARIANTS, TO_DEVICE = VARIANTS, TO_PINNED };

static const struct row {
    const char *name;
    size_t count, size; /* transfers and their bytes, or fields and their edge */
    bool is_halo, is_large;
} rows[] = {{"put 1 x 8", 1, 8, false, false},
            {"put 4096 x 8", 4096, 8, false, false},
            {"put 1 x 1 MiB", 1, MIB, false, false},
            {"halo 1 x 32^3", 1, 32, true, false},
            {"halo 4 x 32^3", 4, 32, true, false},
            {"halo 4 x 128^3", 4, 128, true, false},
            {"put 1 x 16 MiB", 1, (size_t)16 * MIB, false, true},
            {"put 1 x 256 MiB", 1, (size_t)256 * MIB, false, true}};

static const char *const columns[] = {"librdma", "device", "pinned", "to device", "to pinned"};

struct trial {
    const struct bench *bench;
    const struct row *row;
    bool checks;
    size_t span; /* of each array */
    char *source, *target, *far, *pinned;
    void *fields[CUBE_FIELDS_MAX];
    struct driver_stream on;
    rdma_halo_t *halo;
};

static int fill_byte(uint64_t serial, int pid)
{
    return (int)(serial % 100) * 2 + pid + 1;
}

bool device_holds(const char *array, size_t count, size_t size, int byte)
{
    const size_t span = (2 * count - 1) * size;
    unsigned char *bytes = allocate(span);
    bool right = true;
    check(rdma_device_copy(bytes, array, span));
    for (size_t block = 0; block < count; block++) {
        for (size_t i = 0; i < size; i++)
            right &= bytes[2 * block * size + i] == byte;
    }
    free(bytes);
    return right;
}

static void write_source(const struct trial *t, uint64_t serial)
{
    if (t->checks) {
        check(rdma_device_fill(t->source, fill_byte(serial, 0), t->span));
        check(rdma_device_copy(t->pinned, t->source, t->span));
    }
}

static bool has_arrived(const struct trial *t, int pid, const char *array, uint64_t serial)
{
    return !t->checks || t->bench->pid != pid ||
           device_holds(array, t->row->count, t->row->size, fill_byte(serial, 0));
}

static void meet(const struct trial *t)
{
    driver_wait(t->on);
    MPI_Barrier(MPI_COMM_WORLD);
}

static bool by_librdma(void *state, uint64_t serial)
{
    const struct trial *t = state;
    write_source(t, serial);
    for (size_t at = 0; t->bench->pid == 0 && at < t->span; at += 2 * t->row->size)
        check(rdma_put(t->bench->ctx, t->source + at, 1, t->target + at, t->row->size));
    check(rdma_fence(t->bench->ctx));
    driver_wait(t->on);
    return has_arrived(t, 1, t->target, serial);
}

static bool by_device_copy(void *state, uint64_t serial)
{
    const struct trial *t = state;
    const size_t size = t->row->size;
    write_source(t, serial);
    if (t->bench->pid == 0)
        driver_copy_rows(t->on, (struct rows){t->far, 2 * size}, (struct rows){t->source, 2 * size},
                         size, t->row->count);
    meet(t);
    return has_arrived(t, 0, t->far, serial);
}

/* The bytes count as packed, because short rows would cross the bus one at a time. */
static bool by_pinned_copy(void *state, uint64_t serial)
{
    const struct trial *t = state;
    const size_t size = t->row->count * t->row->size;
    write_source(t, serial);
    if (t->bench->pid == 0)
        driver_copy(t->on, t->pinned, t->source, size);
    else
        driver_copy(t->on, t->target, t->pinned, size);
    meet(t);
    return !t->checks || t->bench->pid == 0 ||
           device_holds(t->target, 1, size, fill_byte(serial, 0));
}

/* The first and the last plane of each field are the peer's. */
static bool by_halo(void *state, uint64_t serial)
{
    const struct trial *t = state;
    const size_t plane = cube_plane_bytes(t->row->size);
    for (size_t i = 0; t->checks && i < t->row->count; i++)
        check(rdma_device_fill(t->fields[i], fill_byte(serial + i, t->bench->pid), t->span));
    check(rdma_halo_exchange(t->halo, t->fields));
    driver_wait(t->on);
    bool right = true;
    for (size_t i = 0; t->checks && i < t->row->count; i++) {
        const char *field = t->fields[i];
        const int byte = fill_byte(serial + i, t->bench->peer);
        right &= device_holds(field, 1, plane, byte) &&
                 device_holds(field + t->span - plane, 1, plane, byte);
    }
    return right;
}

static void time_checked(struct trial *t, const struct variant *variants, double *micros)
{
    t->checks = true;
    verify_variants(t->bench, variants, VARIANTS);
    t->checks = false;
    time_variants(t->bench, variants, VARIANTS, micros);
    t->checks = true;
    verify_variants(t->bench, variants, VARIANTS);
}

char *on_device(size_t size)
{
    void *array = NULL;
    check(rdma_device_alloc(size, &array));
    return array;
}

/* Where it can, pid 0 copies to the device that pid 1 uses. It does so only in the last rows,
 * because the library batches no small copies in a process that has used several devices. */
static char *on_far_device(const struct trial *t)
{
    const int own = rdma_device_index();
    int far = own;
    MPI_Bcast(&far, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (far == own || !t->row->is_large || !t->bench->one_node ||
        rdma_device_backend() == RDMA_BACKEND_OPENCL)
        return on_device(t->span);
    check(rdma_device_select(far));
    char *array = on_device(t->span);
    check(rdma_device_select(own));
    driver_enable_peer(far);
    return array;
}

static void time_puts(struct trial *t, double *micros)
{
    rdma_t *ctx = t->bench->ctx;
    rdma_slot_t slots[2];
    t->span = (2 * t->row->count - 1) * t->row->size;
    t->source = on_device(t->span);
    t->target = on_device(t->span);
    t->far = on_far_device(t);
    check(rdma_device_alloc_pinned(t->span, (void **)&t->pinned));
    check(rdma_register_local(ctx, t->source, t->span, &slots[0]));
    check(rdma_register_global(ctx, t->target, t->span, &slots[1]));
    check(rdma_set_stream(ctx, t->on.stream));

    const struct variant variants[VARIANTS] = {{columns[LIBRDMA], by_librdma, t},
                                               {columns[DEVICE], by_device_copy, t},
                                               {columns[PINNED], by_pinned_copy, t}};
    time_checked(t, variants, micros);

    check(rdma_set_stream(ctx, NULL));
    for (int i = 0; i < COUNT(slots); i++)
        check(rdma_deregister(ctx, slots[i]));
    void *const arrays[] = {t->source, t->target, t->far, t->pinned};
    for (int i = 0; i < COUNT(arrays); i++)
        check(rdma_device_free(arrays[i]));
}

rdma_halo_t *create_cube_halo(rdma_t *ctx, size_t edge, size_t nfields)
{
    const rdma_grid_t grid = {.ndims = 3, .procs = {rdma_nprocs(ctx), 1, 1}, .periodic = {1, 1, 1}};
    rdma_field_t fields[CUBE_FIELDS_MAX];
    rdma_halo_t *halo = NULL;
    for (size_t i = 0; i < nfields; i++)
        fields[i] = (rdma_field_t){.elem_size = sizeof(double),
                                   .interior = {edge, edge, edge},
                                   .lo = {1, 1, 1},
                                   .hi = {1, 1, 1}};
    check(rdma_halo_create(ctx, &grid, (int)nfields, fields, 0, &halo));
    return halo;
}

static void time_halo(struct trial *t, double *micros)
{
    t->span = cube_bytes(t->row->size);
    for (size_t i = 0; i < t->row->count; i++)
        t->fields[i] = on_device(t->span);
    t->halo = create_cube_halo(t->bench->ctx, t->row->size, t->row->count);
    check(rdma_halo_set_stream(t->halo, t->on.stream));
    time_checked(t, (struct variant[VARIANTS]){{columns[LIBRDMA], by_halo, t}}, micros);
    check(rdma_halo_destroy(t->halo));
    for (size_t i = 0; i < t->row->count; i++)
        check(rdma_device_free(t->fields[i]));
}

static void measure(const struct bench *bench, const void *row, double *figures)
{
    struct trial t = {.bench = bench, .row = row, .on = driver_stream_open()};
    (t.row->is_halo ? time_halo : time_puts)(&t, figures);
    check(rdma_stream_destroy(t.on.stream));
    figures[TO_DEVICE] = figures[LIBRDMA] / figures[DEVICE];
    figures[TO_PINNED] = figures[LIBRDMA] / figures[PINNED];
}

void start_device(const struct bench *bench)
{
    char name[256];
    check(rdma_device_init(MPI_COMM_WORLD));
    check(rdma_device_name(rdma_device_index(), name, sizeof name));
    report_fact(bench, "device", name);
}

void finish_device(void)
{
    check(rdma_device_finalize());
}

const struct table devices_table = {
    .name = "devices",
    .summary = "device memory beside the driver's copies",
    .caption =
        "Microseconds a step. Pid 0 puts to pid 1; halos are periodic boxes of doubles.\n"
        "  device   one copy of the driver's on pid 0's device, a wait and a barrier;\n"
        "           from 16 MiB the copy goes to pid 1's device, if pid 0 sees that\n"
        "  pinned   as many bytes in one piece, from pid 0's device to pinned memory, and at the\n"
        "           same time from pinned memory to pid 1's device\n"
        "Both are lower bounds, as no data passes between the processes.\n"
        "Puts that are staged, as with RDMA_DEVICE_IPC=off, compare with pinned.",
    .nprocs = 2,
    .seconds = 10,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = 2,
    ROWS(rows),
    .measure = measure,
    .start = start_device,
    .finish = finish_device,
};
