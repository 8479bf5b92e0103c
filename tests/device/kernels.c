/* How wide the kernels' accesses are: in the PTX that the library embeds, and as they run. */
#include "common.h"

#include "device/backend.h"
#include "layout/reduce.h"

#include <rdma_halo.h>

#include <stdio.h>

/* How often `text` stands in a kernel's part of the PTX. */
static size_t count_in_ptx(const char *kernel, const char *text)
{
    char entry[100];
    snprintf(entry, sizeof entry, ".entry %s(", kernel);
    const char *at = strstr((const char *)rdmai_module_ptx, entry);
    EXPECT(at, "the PTX has no kernel %s", kernel);
    const char *end = strstr(at, "\n}");
    size_t count = 0;
    while ((at = strstr(at + 1, text)) && at < end)
        count++;
    return count;
}

/* Compilers write 16 bytes as two numbers or as four, and their type as "u" or "b". */
static bool has_widest(const char *kernel, const char *access)
{
    static const char *const types[] = {"v2.u64", "v2.b64", "v4.u32", "v4.b32"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        char text[40];
        snprintf(text, sizeof text, "\t%s.global.%s", access, types[i]);
        if (count_in_ptx(kernel, text) > 0)
            return true;
    }
    return false;
}

START_TEST(the_ptx_moves_16_bytes_of_global_memory_and_fuses_nothing)
{
    SKIP_UNLESS(rdmai_module_ptx[0], "needs a build with PTX");
    for (const char *const *name = rdmai_kernel_names; *name; name++) {
        const bool copies = strcmp(*name, "exact_sum") != 0;
        EXPECT(!copies || (has_widest(*name, "ld") && has_widest(*name, "st")),
               "%s lacks loads or stores of 16 bytes", *name);
        EXPECT(count_in_ptx(*name, "\tld.") ==
                       count_in_ptx(*name, "\tld.global.") + count_in_ptx(*name, "\tld.param") &&
                   count_in_ptx(*name, "\tst.") == count_in_ptx(*name, "\tst.global."),
               "%s has accesses that are not to global memory", *name);
        EXPECT(count_in_ptx(*name, "\tfma.") + count_in_ptx(*name, "\tmad.rn") == 0,
               "%s fuses a product and a sum", *name);
    }
}
END_TEST

static struct standin_accesses accesses(void)
{
    return standin() ? standin()->count().accesses : (struct standin_accesses){0};
}

static void expect_accesses(const struct standin_accesses *before, struct standin_accesses expected)
{
    const struct standin_accesses after = accesses();
    for (size_t size = 1; standin() && app_expects_kernels() && size < COUNT_OF(after.loads);
         size++) {
        const long loads = after.loads[size] - before->loads[size];
        const long stores = after.stores[size] - before->stores[size];
        EXPECT(loads == expected.loads[size] && stores == expected.stores[size],
               "%ld loads and %ld stores of %zu bytes, not %ld and %ld", loads, stores, size,
               expected.loads[size], expected.stores[size]);
    }
}

#define ROOM (256 * KIB)

/* Two arrays that start as different patterns. */
struct arrays {
    char *from, *to;
    char *model; /* of `to`, on the host */
};

static struct arrays open_arrays(void)
{
    start_layer();
    const struct arrays arrays = {device_bytes(ROOM), device_bytes(ROOM), must_allocate(ROOM)};
    fill(arrays.model, ROOM, (uint64_t)me + 1, 0);
    app_copy(arrays.from, arrays.model, ROOM);
    fill(arrays.model, ROOM, 0, 0);
    app_copy(arrays.to, arrays.model, ROOM);
    return arrays;
}

/* `to` is to get bytes of the array `from` of `pid`. */
static void predict(struct arrays *arrays, size_t to, int pid, size_t from, size_t size)
{
    fill(arrays->model + to, size, (uint64_t)pid + 1, from);
}

static void close_arrays(struct arrays *arrays)
{
    char *seen = must_allocate(ROOM);
    app_copy(seen, arrays->to, ROOM);
    EXPECT(!memcmp(seen, arrays->model, ROOM), "the array differs");
    free(seen);
    free(arrays->model);
    OK(rdma_device_free(arrays->from));
    OK(rdma_device_free(arrays->to));
}

static void copy_pieces(const struct device_piece *pieces, size_t count)
{
    rdma_stream_t *stream = NULL;
    DONE(rdmai_stream_open(&layer_job, rdma_device_index(), &stream));
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, count));
    DONE(rdmai_stream_await(&layer_job, stream));
    rdmai_stream_close(stream);
}

START_TEST(pieces_arrive_at_every_pair_of_alignments)
{
    static const size_t sizes[] = {1, 2, 6, 8, 12, 15, 16, 17, 24, 44, 80};
    static struct device_piece pieces[COUNT_OF(sizes) * 16 * 16];
    struct arrays arrays = open_arrays();
    for (size_t i = 0, at = 0; i < COUNT_OF(pieces); i++) {
        const size_t to = at + i % 16, from = at + i / 16 % 16, size = sizes[i / 256];
        pieces[i] = (struct device_piece){arrays.to + to, arrays.from + from, size};
        predict(&arrays, to, me, from, size);
        at += round_up(size + 16, 16);
    }
    copy_pieces(pieces, COUNT_OF(pieces));
    close_arrays(&arrays);
}
END_TEST

START_TEST(a_piece_is_narrow_only_at_its_ends_or_in_a_source_that_is_aligned_otherwise)
{
    enum { UNITS = 200, SIZE = 16 * UNITS };
    static const struct {
        size_t to, from;
        struct standin_accesses expected;
    } cases[] = {
        {0, 0, {{[16] = 2L * UNITS}, {[16] = 2L * UNITS}}},
        {8, 8, {{[16] = 2L * UNITS - 2, [8] = 4}, {[16] = 2L * UNITS - 2, [8] = 4}}},
        {3, 3, {{[16] = 2L * UNITS - 2, [1] = 32}, {[16] = 2L * UNITS - 2, [1] = 32}}},
        {0, 8, {{[8] = 4L * UNITS}, {[16] = 2L * UNITS}}},
        {0, 4, {{[4] = 8L * UNITS}, {[16] = 2L * UNITS}}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arrays arrays = open_arrays();
        struct device_piece pieces[2];
        for (size_t k = 0; k < COUNT_OF(pieces); k++) {
            const size_t to = k * 4 * KIB + cases[i].to, from = k * 4 * KIB + cases[i].from;
            pieces[k] = (struct device_piece){arrays.to + to, arrays.from + from, SIZE};
            predict(&arrays, to, me, from, SIZE);
        }
        const struct standin_accesses before = accesses();
        copy_pieces(pieces, COUNT_OF(pieces));
        expect_accesses(&before, cases[i].expected);
        close_arrays(&arrays);
    }
}
END_TEST

START_TEST(a_line_swap_moves_whole_units)
{
    enum { UNITS = 300, SIZE = 16 * UNITS };
    struct arrays arrays = open_arrays();
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_create_line(ctx, left, right, SIZE, 0, &halo));
    const struct standin_accesses before = accesses();
    OK(rdma_halo_swap(halo, 1, SIZE, (const void *[]){arrays.from},
                      (const void *[]){arrays.from + SIZE}, (void *[]){arrays.to},
                      (void *[]){arrays.to + SIZE}));
    expect_accesses(&before, (struct standin_accesses){{[16] = 4L * UNITS}, {[16] = 4L * UNITS}});
    OK(rdma_halo_destroy(halo));
    predict(&arrays, 0, left, SIZE, SIZE);
    predict(&arrays, SIZE, right, 0, SIZE);
    close_arrays(&arrays);
}
END_TEST

/* Exchanges an array of `size` bytes that is both source and destination. */
static void exchange(struct arrays *arrays, rdma_halo_t *halo, size_t size,
                     struct standin_accesses expected)
{
    predict(arrays, 0, me, 0, size);
    app_copy(arrays->to, arrays->model, size);
    const struct standin_accesses before = accesses();
    OK(rdma_halo_exchange(halo, (void *[]){arrays->to}));
    expect_accesses(&before, expected);
    OK(rdma_halo_destroy(halo));
}

/* One face of ROWS rows of doubles goes to the right. Each row has `margin` cells on both sides. */
enum { ROWS = 6, ROW_UNITS = 20, FACE_UNITS = ROWS * ROW_UNITS };

static void exchange_face(size_t margin, struct standin_accesses expected)
{
    const size_t row = (size_t)16 * ROW_UNITS, pitch = row + 2 * margin * sizeof(double);
    const rdma_grid_t grid = {.ndims = 3, .procs = {nprocs, 1, 1}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = sizeof(double),
                                .interior = {1, ROWS, row / sizeof(double)},
                                .lo = {1, 0, margin},
                                .hi = {0, 0, margin}};
    struct arrays arrays = open_arrays();
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_STAR, &halo));
    exchange(&arrays, halo, pitch * 2 * ROWS, expected);
    for (size_t at = margin * sizeof(double); at < ROWS * pitch; at += pitch)
        predict(&arrays, at, left, ROWS * pitch + at, row);
    close_arrays(&arrays);
}

START_TEST(an_aligned_face_moves_whole_units)
{
    exchange_face(2, (struct standin_accesses){{[16] = 2L * FACE_UNITS}, {[16] = 2L * FACE_UNITS}});
}
END_TEST

/* Its rows start 8 bytes past a boundary in the array, and on one in the message. */
START_TEST(a_face_behind_one_ghost_is_stored_in_whole_units_but_for_the_ends_of_its_rows)
{
    exchange_face(1, (struct standin_accesses){{[8] = 4L * FACE_UNITS},
                                               {[16] = 2L * FACE_UNITS - ROWS, [8] = 2L * ROWS}});
}
END_TEST

/* An index plan's message starts with a header of 8 bytes. */
enum { CELLS = 50, CELL_UNITS = 2, CELL = 16 * CELL_UNITS, UNITS = CELLS * CELL_UNITS };

static rdma_halo_t *index_plan(void)
{
    int64_t ids[2 * CELLS];
    for (int i = 0; i < CELLS; i++) {
        ids[i] = me * CELLS + i;
        ids[CELLS + i] = left * CELLS + CELLS - 1 - i;
    }
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_create_index(ctx, CELLS, CELLS, ids, RDMA_TYPE_UINT32, CELL / 4, 0, &halo));
    return halo;
}

START_TEST(indexed_cells_move_in_whole_units)
{
    struct arrays arrays = open_arrays();
    exchange(&arrays, index_plan(), (size_t)2 * CELLS * CELL,
             (struct standin_accesses){{[16] = 2L * UNITS}, {[16] = 2L * UNITS}});
    for (size_t i = 0; i < CELLS; i++)
        predict(&arrays, (CELLS + i) * CELL, left, (CELLS - 1 - i) * CELL, CELL);
    close_arrays(&arrays);
}
END_TEST

START_TEST(indexed_cells_are_reduced_in_whole_units)
{
    struct arrays arrays = open_arrays();
    rdma_halo_t *halo = index_plan();
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    exchange(&arrays, halo, (size_t)2 * CELLS * CELL,
             (struct standin_accesses){{[16] = 3L * UNITS}, {[16] = 2L * UNITS}});
    for (size_t at = 0; at < (size_t)CELLS * CELL; at += sizeof(uint32_t)) {
        uint32_t ghost = 0, *own = (uint32_t *)(void *)(arrays.model + at);
        fill(&ghost, sizeof ghost, (uint64_t)right + 1,
             (2 * CELLS - 1 - at / CELL) * CELL + at % CELL);
        *own += ghost;
    }
    close_arrays(&arrays);
}
END_TEST

/* With every operation of its type, the plan gives the bits on the device that it gives on the
 * host.
 */
static void reduce_on_both(rdma_halo_t *halo, rdma_type_t type, size_t size)
{
    const rdma_op_t last = type >= RDMA_TYPE_COMPLEX_FLOAT ? RDMA_OP_PRODUCT
                           : type <= RDMA_TYPE_FLOAT       ? RDMA_OP_MAX
                                                           : RDMA_OP_XOR;
    struct arrays arrays = open_arrays();
    char *seen = must_allocate(size);
    for (rdma_op_t op = type == RDMA_TYPE_BYTE ? RDMA_OP_AND : RDMA_OP_SUM; op <= last; op++) {
        predict(&arrays, 0, me, op * size, size);
        app_copy(arrays.to, arrays.model, size);
        OK(rdma_halo_set_op(halo, op));
        OK(rdma_halo_exchange(halo, (void *[]){arrays.to}));
        OK(rdma_halo_exchange(halo, (void *[]){arrays.model}));
        app_copy(seen, arrays.to, size);
        EXPECT(!memcmp(seen, arrays.model, size), "type %d differs with operation %d", type, op);
    }
    OK(rdma_halo_destroy(halo));
    free(seen);
    close_arrays(&arrays);
}

/* The grid's ghosts go round the ring twice, so each process folds copies before it sends them. The
 * cells of doubles have more units than a fold has threads. */
START_TEST(units_of_several_numbers_are_reduced_as_on_the_host)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const size_t ghosts = 2 * (size_t)nprocs;
    for (rdma_type_t type = RDMA_TYPE_DOUBLE; type <= RDMA_TYPE_COMPLEX_DOUBLE; type++) {
        const size_t cell = (size_t)16 * (type == RDMA_TYPE_DOUBLE ? 300 : 3);
        const rdma_field_t field = {cell, .interior = {1}, .lo = {ghosts}, .type = type};
        rdma_halo_t *halo = NULL;
        OK(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_TYPED, &halo));
        reduce_on_both(halo, type, (ghosts + 1) * cell);
        OK(rdma_halo_create_index(ctx, 1, 2, (int64_t[]){me, left, left}, type,
                                  cell / type_size(type), 0, &halo));
        reduce_on_both(halo, type, 3 * cell);
    }
}
END_TEST

GROUP("access-widths", SETUP_CONTEXT, &the_ptx_moves_16_bytes_of_global_memory_and_fuses_nothing,
      &pieces_arrive_at_every_pair_of_alignments,
      &a_piece_is_narrow_only_at_its_ends_or_in_a_source_that_is_aligned_otherwise,
      &a_line_swap_moves_whole_units, &an_aligned_face_moves_whole_units,
      &a_face_behind_one_ghost_is_stored_in_whole_units_but_for_the_ends_of_its_rows,
      &indexed_cells_move_in_whole_units, &indexed_cells_are_reduced_in_whole_units,
      &units_of_several_numbers_are_reduced_as_on_the_host);
