/* Bad input to plans. Where a call is collective, the last pid alone makes the mistake, and every
 * process must hear of it. */
#include "support/grid_model.h"

#include <math.h>
#include <stdio.h>

#define CULPRIT (nprocs - 1)

static void expect_names(int pid)
{
    char words[32];
    snprintf(words, sizeof words, "pid %d", pid);
    EXPECT(strstr(error_seen, words), "\"%s\" does not name %s", error_seen, words);
}

struct request {
    rdma_grid_t grid;
    int nfields;
    rdma_field_t fields[2];
    unsigned flags;
};

/* The processes lie along dimension 1, so all must agree on the interior in dimension 2. */
static struct request sound_request(void)
{
    const rdma_field_t field = {
        .elem_size = 8, .interior = {4, 4, 4}, .lo = {1, 1, 1}, .hi = {1, 1, 1}};
    return (struct request){{3, {1, nprocs, 1}, {1, 1, 1}, {0}}, 2, {field, field}, RDMA_HALO_BOX};
}

static void expect_refusal(int line, const struct request *request, rdma_status_t status,
                           const char *words)
{
    rdma_halo_t *halo = (rdma_halo_t *)&halo;
    errors_seen = 0;
    expect_status(__FILE__, line,
                  rdma_halo_create(ctx, &request->grid, request->nfields, request->fields,
                                   request->flags, &halo),
                  status, words);
    EXPECT(!halo && errors_seen == 1, "line %d: a plan, or %d errors", line, errors_seen);
    if (me != CULPRIT)
        expect_names(CULPRIT);
}

/* `change` is an expression in `r`, the request, and `f`, its second field. */
#define SPOILT(change, status, words)                                                              \
    do {                                                                                           \
        struct request r = sound_request();                                                        \
        rdma_field_t *const f = &r.fields[1];                                                      \
        if (me == CULPRIT)                                                                         \
            (void)(f), (change);                                                                   \
        expect_refusal(__LINE__, &r, status, words);                                               \
    } while (0)
#define INVALID(change, words) SPOILT(change, RDMA_ERR_ARGUMENT, words)
#define DIFFERS(change, words) SPOILT(change, RDMA_ERR_MISMATCH, words)

static rdma_halo_t *create_sound_plan(void)
{
    const struct request r = sound_request();
    rdma_halo_t *halo;
    OK(rdma_halo_create(ctx, &r.grid, r.nfields, r.fields, r.flags, &halo));
    return halo;
}

START_TEST(an_invalid_grid_or_field_is_refused_everywhere)
{
    INVALID(r.grid.procs[2] = 2, "process");
    INVALID(r.grid.procs[2] = 0, "dimension 2");
    INVALID((r.grid.procs[0] = r.grid.procs[2] = -1), "dimension 0");
    INVALID((r.grid.procs[0] = r.grid.procs[2] = INT32_MAX), "process");
    INVALID(r.grid.ndims = 0, "dimensions");
    INVALID(r.grid.ndims = RDMA_MAX_DIMS + 1, "dimensions");
    INVALID(r.grid.reserved[18] = 1, "reserved");
    INVALID(r.nfields = -1, "nfields");
    INVALID(r.flags = 2, "flags");
    INVALID(f->elem_size = 0, "elem_size");
    INVALID(f->reserved[COUNT_OF(f->reserved) - 1] = 1, "reserved");
    INVALID(f->order = (rdma_order_t)2, "order");
    INVALID(f->parity = (rdma_parity_t)3, "parity");
    INVALID((f->parity = RDMA_PARITY_ODD, f->parity_dims = 8), "parity_dims");
    INVALID(f->compact = 1, "parity");
    INVALID(f->wire = (rdma_wire_t)4, "wire");
    INVALID((f->wire = RDMA_WIRE_FIXED8, f->type = RDMA_TYPE_INT32), "field 1");
    INVALID((f->wire = RDMA_WIRE_FLOAT, f->elem_size = 12), "field 1");
    INVALID((f->wire = RDMA_WIRE_FIXED16, f->scale = -1), "scale");
    INVALID((f->wire = RDMA_WIRE_FIXED16, f->scale = NAN), "scale");
    INVALID((f->wire = RDMA_WIRE_FIXED16, f->scale = INFINITY), "scale");
    OK(rdma_halo_destroy(create_sound_plan()));
}
END_TEST

START_TEST(sizes_that_overflow_are_refused_everywhere)
{
    INVALID(f->interior[1] = SIZE_MAX, "dimension 1");
    INVALID(f->lo[2] = SIZE_MAX - 4, "dimension 2");
    INVALID(f->hi[0] = SIZE_MAX - 4, "dimension 0");
    INVALID(f->padding[1] = SIZE_MAX - 5, "dimension 1");
    INVALID(f->interior[1] = SIZE_MAX / 64, "overflow");
    INVALID(f->elem_size = SIZE_MAX / 8, "overflow");
    OK(rdma_halo_destroy(create_sound_plan()));
}
END_TEST

START_TEST(processes_must_describe_one_grid)
{
    if (nprocs > 1) {
        DIFFERS(f->interior[2] = 5, "dimension 2");
        DIFFERS(f->interior[0] = 0, "dimension 0");
        DIFFERS((r.grid.procs[1] = 1, r.grid.procs[2] = nprocs), "dimension 1");
        DIFFERS(r.grid.periodic[2] = 0, "dimension 2");
        DIFFERS(r.grid.ndims = 2, "dimensions");
        DIFFERS(r.nfields = 1, "nfields");
        DIFFERS(r.flags = RDMA_HALO_STAR, "flags");
        DIFFERS(f->elem_size = 4, "elem_size");
        DIFFERS(f->order = RDMA_ORDER_FORTRAN, "order");
        DIFFERS(f->parity = RDMA_PARITY_EVEN, "parity");
        DIFFERS(f->wire = RDMA_WIRE_FLOAT, "wire");
    }
    OK(rdma_halo_destroy(create_sound_plan()));
}
END_TEST

START_TEST(constructors_refuse_null_everywhere)
{
    const struct request r = sound_request();
    const bool bad = me == CULPRIT;
    const rdma_status_t status = RDMA_ERR_ARGUMENT;
    rdma_halo_t *halo;
    REFUSED(rdma_halo_create(ctx, bad ? NULL : &r.grid, 1, r.fields, 0, &halo), status, "NULL");
    REFUSED(rdma_halo_create(ctx, &r.grid, 1, bad ? NULL : r.fields, 0, &halo), status, "NULL");
    REFUSED(rdma_halo_create(ctx, &r.grid, 1, r.fields, 0, bad ? NULL : &halo), status, "NULL");
    REFUSED(rdma_halo_create_faces(ctx, bad, NULL, 0, &halo), status, "NULL");
    REFUSED(rdma_halo_create_faces(ctx, 0, NULL, 0, bad ? NULL : &halo), status, "NULL");
    REFUSED(rdma_halo_create_line(ctx, left, right, 8, 0, bad ? NULL : &halo), status, "NULL");
}
END_TEST

START_TEST(calls_without_a_context_or_a_plan_are_refused)
{
    struct request r = sound_request();
    rdma_halo_t *halo;
    void *buffer;
    int flag;
    setenv("RDMA_ON_ERROR", "silent", 1);
    const rdma_status_t statuses[] = {rdma_halo_create(NULL, &r.grid, 1, r.fields, 0, &halo),
                                      rdma_halo_create_faces(NULL, 0, NULL, 0, &halo),
                                      rdma_halo_create_line(NULL, 0, 0, 8, 0, &halo),
                                      rdma_grid_choose(NULL, NULL, &r.grid),
                                      rdma_grid_from_cart(NULL, MPI_COMM_WORLD, &r.grid),
                                      rdma_grid_block(NULL, &r.grid, 0, r.fields->lo, NULL, NULL),
                                      rdma_halo_exchange(NULL, NULL),
                                      rdma_halo_begin(NULL, NULL),
                                      rdma_halo_test(NULL, &flag),
                                      rdma_halo_end(NULL),
                                      rdma_halo_destroy(NULL),
                                      rdma_halo_send_buffer(NULL, 0, &buffer),
                                      rdma_halo_receive_buffer(NULL, 0, &buffer),
                                      rdma_halo_test_face(NULL, 0, &flag),
                                      rdma_halo_swap(NULL, 0, 0, NULL, NULL, NULL, NULL)};
    unsetenv("RDMA_ON_ERROR");
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        EXPECT(statuses[i] == RDMA_ERR_ARGUMENT, "call %zu gave status %d", i, statuses[i]);
    ck_assert_ptr_nonnull(strstr(rdma_last_error(NULL), "NULL"));
}
END_TEST

/* Each process sends 8 bytes to its right, unless it is the culprit, whose face is `odd`. */
static void expect_faces_refused(int line, rdma_face_t odd, rdma_status_t status, const char *words)
{
    const rdma_face_t faces[] = {{.pid = left, .receive_size = 8},
                                 me == CULPRIT ? odd : (rdma_face_t){.pid = right, .send_size = 8}};
    rdma_halo_t *halo = (rdma_halo_t *)&halo;
    expect_status(__FILE__, line, rdma_halo_create_faces(ctx, 2, faces, 0, &halo), status, words);
    ck_assert_ptr_null(halo);
    if (me != CULPRIT)
        expect_names(CULPRIT);
    if (status == RDMA_ERR_MISMATCH && me != 0)
        expect_names(0);
}

#define BAD_FACE(status, words, ...)                                                               \
    expect_faces_refused(__LINE__, (rdma_face_t){__VA_ARGS__}, status, words)

START_TEST(faces_must_be_valid_and_match)
{
    BAD_FACE(RDMA_ERR_MISMATCH, "sends 9 bytes", .pid = 0, .send_size = 9);
    BAD_FACE(RDMA_ERR_MISMATCH, "tag", .pid = 0, .send_size = 8, .send_tag = 5);
    BAD_FACE(RDMA_ERR_MISMATCH, "face 0 receives", .pid = 0, .send_size = 0);
    BAD_FACE(RDMA_ERR_MISMATCH, "face 0 receives", .pid = MPI_PROC_NULL, .send_size = 8);
    BAD_FACE(RDMA_ERR_MISMATCH, "tag 3", .pid = 0, .send_size = 8, .receive_size = 77,
             .receive_tag = 3);
    BAD_FACE(RDMA_ERR_PID, "face 1", .pid = nprocs, .send_size = 8);
    BAD_FACE(RDMA_ERR_PID, "face 1", .pid = -77, .send_size = 8);
    BAD_FACE(RDMA_ERR_ARGUMENT, "reserved", .pid = 0, .send_size = 8, .reserved[3] = 1);
    BAD_FACE(RDMA_ERR_ARGUMENT, "overflow", .pid = 0, .send_size = SIZE_MAX);
    BAD_FACE(RDMA_ERR_ARGUMENT, "overflow", .pid = 0, .receive_size = SIZE_MAX - 63);

    rdma_halo_t *halo;
    const rdma_face_t unasked = {.pid = 0, .send_size = 8};
    REFUSED(rdma_halo_create_faces(ctx, me == CULPRIT, &unasked, 0, &halo), RDMA_ERR_MISMATCH,
            "face 0 sends");
    REFUSED(rdma_halo_create_faces(ctx, -(me == CULPRIT), &unasked, 0, &halo), RDMA_ERR_ARGUMENT,
            "nfaces");
}
END_TEST

START_TEST(lines_must_be_valid_and_match)
{
    const bool bad = me == CULPRIT;
    rdma_halo_t *halo;
    REFUSED(rdma_halo_create_line(ctx, left, bad ? nprocs : right, 8, 0, &halo), RDMA_ERR_PID,
            "pid");
    REFUSED(rdma_halo_create_line(ctx, left, right, bad ? SIZE_MAX : 8, 0, &halo),
            RDMA_ERR_ARGUMENT, "overflow");
    REFUSED(rdma_halo_create_line(ctx, left, bad ? MPI_PROC_NULL : right, 8, 0, &halo),
            RDMA_ERR_MISMATCH, "pid");
    if (nprocs > 1)
        REFUSED(rdma_halo_create_line(ctx, left, right, 8 + bad, 0, &halo), RDMA_ERR_MISMATCH,
                "capacity");
    if (nprocs > 2)
        REFUSED(rdma_halo_create_line(ctx, bad ? right : left, bad ? left : right, 8, 0, &halo),
                RDMA_ERR_MISMATCH, "pid");
}
END_TEST

START_TEST(processes_must_meet_in_the_same_call)
{
    const struct request r = sound_request();
    const bool bad = me == CULPRIT;
    rdma_halo_t *first = create_sound_plan(), *second = create_sound_plan(), *halo;
    if (nprocs > 1) {
        REFUSED(bad ? rdma_halo_create_faces(ctx, 0, NULL, 0, &halo)
                    : rdma_halo_create(ctx, &r.grid, 1, r.fields, 0, &halo),
                RDMA_ERR_MISMATCH, "different");
        REFUSED(bad ? rdma_halo_create_faces(ctx, 0, NULL, 0, &halo)
                    : rdma_halo_create_line(ctx, me, me, 8, 0, &halo),
                RDMA_ERR_MISMATCH, "different");
        REFUSED(bad ? rdma_fence(ctx) : rdma_halo_create(ctx, &r.grid, 1, r.fields, 0, &halo),
                RDMA_ERR_MISMATCH, "different");
        REFUSED(bad ? rdma_fence(ctx) : rdma_halo_destroy(first), RDMA_ERR_MISMATCH, "different");
        REFUSED(rdma_halo_destroy(bad ? first : second), RDMA_ERR_MISMATCH, "different plans");
    }
    OK(rdma_halo_destroy(first));
    OK(rdma_halo_destroy(second));
}
END_TEST

START_TEST(calls_out_of_turn_leave_the_exchange_intact)
{
    struct model model = {.grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}}};
    model_add_field(&model, (rdma_field_t){.elem_size = 8, .lo = {1}, .hi = {1}}, (size_t[]){64});
    model_open(&model);
    double other[66];
    int ready;
    REFUSED(rdma_halo_end(model.halo), RDMA_ERR_ARGUMENT, "rdma_halo_begin");
    REFUSED(rdma_halo_test(model.halo, &ready), RDMA_ERR_ARGUMENT, "rdma_halo_begin");
    REFUSED(rdma_halo_begin(model.halo, NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_halo_exchange(model.halo, (void *[]){NULL}), RDMA_ERR_ARGUMENT, "NULL");

    model_begin(&model);
    REFUSED(rdma_halo_begin(model.halo, (void *[]){other}), RDMA_ERR_BUSY, "in flight");
    REFUSED(rdma_halo_exchange(model.halo, (void *[]){other}), RDMA_ERR_BUSY, "in flight");
    REFUSED(rdma_halo_test(model.halo, NULL), RDMA_ERR_ARGUMENT, "NULL");
    if (me != CULPRIT)
        model_end(&model);
    REFUSED(rdma_halo_destroy(model.halo), RDMA_ERR_BUSY, "in flight");
    REFUSED(rdma_finalize(ctx), RDMA_ERR_BUSY, "in flight");
    if (me == CULPRIT)
        model_end(&model);
    else
        expect_names(CULPRIT);
    REFUSED(rdma_halo_end(model.halo), RDMA_ERR_ARGUMENT, "rdma_halo_begin");

    rdma_halo_t *halo;
    OK(rdma_fence_begin(ctx));
    REFUSED(rdma_halo_destroy(model.halo), RDMA_ERR_BUSY, "fence");
    REFUSED(rdma_halo_create_line(ctx, left, right, 8, 0, &halo), RDMA_ERR_BUSY, "fence");
    OK(rdma_fence_end(ctx));
    model_exchange(&model);
    model_close(&model);
}
END_TEST

GROUP("plan-refusals", SETUP_CONTEXT, &an_invalid_grid_or_field_is_refused_everywhere,
      &sizes_that_overflow_are_refused_everywhere, &processes_must_describe_one_grid,
      &constructors_refuse_null_everywhere, &calls_without_a_context_or_a_plan_are_refused,
      &faces_must_be_valid_and_match, &lines_must_be_valid_and_match,
      &processes_must_meet_in_the_same_call, &calls_out_of_turn_leave_the_exchange_intact);
