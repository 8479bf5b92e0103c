/* Bad input to box plans, and input at the edge of what is allowed. The last pid alone makes each
 * mistake, and every process must hear of it. */
#include "support/harness.h"

#include <rdma_halo.h>
#include <stdio.h>

#define CULPRIT (nprocs - 1)
#define HUGE_COUNT ((size_t)1 << 40)

struct box_request {
    rdma_boxes_t boxes;
    rdma_box_t sources[2], targets[2];
    rdma_type_t type;
    size_t width;
    unsigned flags;
};

/* Process p has rows 4p to 4p + 3 of 5 columns in two boxes, and wants those of its right
 * neighbour. */
static void make_sound(struct box_request *r)
{
    *r = (struct box_request){.type = RDMA_TYPE_INT32, .width = 1};
    r->boxes = (rdma_boxes_t){2, {0}, 2, 2, r->sources, r->targets, 2, {0}};
    for (int i = 0; i < 2; i++) {
        r->sources[i] = (rdma_box_t){{4 * me + 2 * i, 0}, {2, 5}, {5, 1}, 10 * (size_t)i, 0, {0}};
        r->targets[i] = r->sources[i];
        r->targets[i].first[0] = 4 * right + 2 * i;
        r->targets[i].array = 1;
    }
}

static rdma_status_t create(const struct box_request *r, rdma_halo_t **halo)
{
    return rdma_halo_create_boxes(ctx, &r->boxes, r->type, r->width, r->flags, halo);
}

/* The plan must move the cells as a sound one does. */
static void expect_sound_exchange(rdma_halo_t *halo)
{
    int32_t from[20], to[20] = {0};
    for (int i = 0; i < 20; i++)
        from[i] = 100 * me + i + 1;
    OK(rdma_halo_exchange(halo, (void *[]){from, to}));
    for (int i = 0; i < 20; i++)
        EXPECT(to[i] == 100 * right + i + 1, "cell %d is %d", i, to[i]);
}

static void expect_sound_plan(const struct box_request *r)
{
    rdma_halo_t *halo;
    OK(create(r, &halo));
    expect_sound_exchange(halo);
    OK(rdma_halo_destroy(halo));
}

static void expect_usable_context(void)
{
    struct box_request r;
    make_sound(&r);
    expect_sound_plan(&r);
}

/* `text` with the culprit's pid for each @, and the pid before it for each <. */
static const char *with_pids(const char *text)
{
    static char words[256];
    size_t length = 0;
    for (; *text; text++) {
        if (*text == '@' || *text == '<')
            length += (size_t)sprintf(words + length, "%d", CULPRIT - (*text == '<'));
        else
            words[length++] = *text;
    }
    words[length] = 0;
    return words;
}

static void expect_refusal(int line, const struct box_request *r, rdma_status_t status,
                           const char *text)
{
    rdma_halo_t *halo = (rdma_halo_t *)&halo;
    errors_seen = 0;
    expect_status(__FILE__, line, create(r, &halo), status, with_pids(text));
    EXPECT(!halo && errors_seen == 1, "line %d: a plan, or %d errors", line, errors_seen);
}

/* `all` and `change` are expressions in `r`, the request, and in `s` and `t`, its second source and
 * target. Every process evaluates `all`. */
#define SPOILT(all, change, status, text)                                                          \
    do {                                                                                           \
        struct box_request r;                                                                      \
        rdma_box_t *const s = &r.sources[1], *const t = &r.targets[1];                             \
        make_sound(&r);                                                                            \
        (void)s, (void)t, (void)(all);                                                             \
        if (me == CULPRIT)                                                                         \
            (void)(change);                                                                        \
        expect_refusal(__LINE__, &r, status, text);                                                \
    } while (0)
#define INVALID(change, text) SPOILT(0, change, RDMA_ERR_ARGUMENT, text)
#define DIFFERS(change, text) SPOILT(0, change, RDMA_ERR_MISMATCH, text)

START_TEST(invalid_members_are_refused_everywhere)
{
    INVALID(r.flags = 1, "flags");
    INVALID(r.type = (rdma_type_t)99, "type is 99");
    INVALID(r.width = 0, "width is 0");
    INVALID(r.boxes.ndims = 0, "ndims is 0");
    INVALID(r.boxes.ndims = RDMA_MAX_DIMS + 1, "ndims is 7");
    INVALID(r.boxes.period[1] = -5, "pid @ has a negative period in dimension 1");
    INVALID(r.boxes.period[0] = INT64_MIN, "pid @ has a negative period in dimension 0");
    INVALID(r.boxes.narrays = -1, "pid @ has a negative narrays");
    INVALID(r.boxes.reserved[8] = 1, "reserved members of pid @");
    INVALID(r.boxes.sources = NULL, "sources is NULL, but pid @ has 2");
    INVALID(r.boxes.targets = NULL, "targets is NULL, but pid @ has 2");
    INVALID(s->reserved[8] = 1, "source box 1 of pid @ has reserved");
    INVALID(s->array = -1, "source box 1 of pid @ is in array -1");
    INVALID(t->array = 2, "target box 1 of pid @ is in array 2, but narrays is 2");
    INVALID(s->stride[1] = 0, "source box 1 of pid @ has stride 0 and count 5 in dimension 1");
    INVALID(t->stride[0] = 0, "target box 1 of pid @ has stride 0 and count 2 in dimension 0");
    INVALID(s->stride[0] = -11, "source box 1 of pid @ has a cell at offset -1, before");
    INVALID((t->stride[0] = -5, t->stride[1] = -2),
            "target box 1 of pid @ has a cell at offset -3");

    struct box_request r;
    rdma_halo_t *halo;
    make_sound(&r);
    REFUSED(rdma_halo_create_boxes(ctx, me == CULPRIT ? NULL : &r.boxes, r.type, 1, 0, &halo),
            RDMA_ERR_ARGUMENT, "boxes is NULL");
    REFUSED(create(&r, me == CULPRIT ? NULL : &halo), RDMA_ERR_ARGUMENT, "halo is NULL");
    expect_usable_context();
}
END_TEST

START_TEST(sizes_that_overflow_are_refused_everywhere)
{
    const char *const source = "source box 1 of pid @ has a size that overflows";
    const char *const target = "target box 1 of pid @ has a size that overflows";
    INVALID(s->first[1] = INT64_MAX - 3, "source box 1 of pid @ has positions that overflow");
    INVALID(t->count[0] = SIZE_MAX, "target box 1 of pid @ has positions that overflow");
    INVALID((t->first[0] = INT64_MIN, t->count[0] = SIZE_MAX), target);
    INVALID(s->offset = SIZE_MAX - 3, source);
    INVALID(s->offset = (size_t)1 << 59, source);
    INVALID(t->stride[0] = PTRDIFF_MAX, target);
    INVALID(t->stride[1] = PTRDIFF_MIN, target);
    INVALID(s->stride[1] = (ptrdiff_t)1 << 62, source);
    INVALID((s->count[0] = s->count[1] = HUGE_COUNT, s->stride[0] = 1), source);
    SPOILT(r.width = HUGE_COUNT, t->offset = MIB, RDMA_ERR_ARGUMENT, target);
    INVALID(r.width = SIZE_MAX / 2, "overflows");
    INVALID(r.boxes.nsources = SIZE_MAX, "sources overflows");
    expect_usable_context();
}
END_TEST

START_TEST(limits_are_refused_at_once)
{
    SPOILT(0, r.boxes.ntargets = GIB, RDMA_ERR_LIMIT, "pid @ has 1073741824 targets");
    SPOILT(0, r.boxes.narrays = GIB, RDMA_ERR_LIMIT, "pid @ has 1073741824 arrays");
    SPOILT(r.boxes.period[1] = 5, t->count[1] = 5 * HUGE_COUNT, RDMA_ERR_LIMIT,
           "target box 1 of pid @ touches 1099511627776 periods");
    expect_usable_context();
}
END_TEST

START_TEST(processes_must_agree_even_without_boxes)
{
    if (nprocs > 1) {
        DIFFERS(r.boxes.ndims = 1, "pid < has ndims 2, but pid @ has 1");
        DIFFERS(r.boxes.period[1] = 9, "pid < has a period of 0 in dimension 1, but pid @ has 9");
        DIFFERS(r.type = RDMA_TYPE_FLOAT, "pid @ has type RDMA_TYPE_FLOAT");
        DIFFERS(r.width = 2, "pid @ has type RDMA_TYPE_INT32 and width 2");
#define IDLE (r.boxes.nsources = r.boxes.ntargets = 0)
        DIFFERS((IDLE, r.boxes.ndims = 6), "but pid @ has 6");
        DIFFERS((IDLE, r.boxes.period[0] = INT64_MAX), "but pid @ has 9223372036854775807");
        DIFFERS((IDLE, r.width = 3), "width 3");
    }
    expect_usable_context();
}
END_TEST

START_TEST(two_sources_of_one_position_are_refused_everywhere)
{
    DIFFERS((s->first[0] = 1, s->first[1] = -4, s->count[0] = 1),
            "source box 0 of pid 0 and source box 1 of pid @ overlap at position (1, 0)");
    SPOILT(r.boxes.ntargets = 0, (r.sources[0].first[0] = -8, s->first[0] = -7, s->first[1] = 4),
           RDMA_ERR_MISMATCH,
           "source box 0 of pid @ and source box 1 of pid @ overlap at position (-7, 4)");
    SPOILT(r.boxes.period[0] = 1000, s->first[0] = -2001, RDMA_ERR_MISMATCH,
           "source box 0 of pid 0 and source box 1 of pid @ overlap at position (0, 0)");
    SPOILT(r.boxes.period[0] = INT64_MAX, s->first[0] = INT64_MAX - 1, RDMA_ERR_MISMATCH,
           "source box 0 of pid 0 and source box 1 of pid @ overlap at position (0, 0)");
    SPOILT(r.boxes.period[1] = 5, (s->first[0] = -9, s->count[1] = 6), RDMA_ERR_MISMATCH,
           "source box 1 of pid @ has two cells of position (-9, 0), as its count of 6 in "
           "dimension 1 exceeds the period of 5");
    expect_usable_context();
}
END_TEST

START_TEST(what_is_unused_is_not_checked)
{
    struct box_request r;
    make_sound(&r);
    r.boxes.period[2] = -1 - me;
    for (int i = 0; i < 2; i++) {
        r.sources[i].count[2] = r.targets[i].count[5] = SIZE_MAX;
        r.sources[i].first[2] = r.targets[i].stride[2] = PTRDIFF_MIN;
    }
    expect_sound_plan(&r);

    /* An empty box, and the stride of a dimension with one cell. */
    rdma_box_t sources[3] = {r.sources[0], r.sources[1], {{0}, {SIZE_MAX, 0, 1}, {0}, 0, 9, {0}}};
    r.boxes = (rdma_boxes_t){3, {0}, 3, 2, sources, r.targets, 2, {0}};
    for (int i = 0; i < 2; i++) {
        sources[i].count[2] = r.targets[i].count[2] = 1;
        r.targets[i].first[2] = PTRDIFF_MIN;
    }
    expect_sound_plan(&r);
}
END_TEST

START_TEST(positions_may_reach_both_ends_of_their_range)
{
    const struct {
        int64_t period, source, target;
    } columns[] = {{0, INT64_MAX - 4, INT64_MAX - 4}, {0, INT64_MIN, INT64_MIN},
                   {INT64_MAX, INT64_MIN, -1},        {INT64_MAX, -3, -3},
                   {INT64_MAX, -5, INT64_MAX - 5},    {INT64_MAX - 2, INT64_MAX - 4, -2},
                   {5, INT64_MIN, INT64_MAX - 5}};
    for (size_t c = 0; c < COUNT_OF(columns); c++) {
        struct box_request r;
        make_sound(&r);
        snprintf(test_position, sizeof test_position, "case %zu", c);
        r.boxes.period[1] = columns[c].period;
        for (int i = 0; i < 2; i++) {
            r.sources[i].first[1] = columns[c].source;
            r.targets[i].first[1] = columns[c].target;
        }
        expect_sound_plan(&r);
    }
}
END_TEST

START_TEST(a_like_plan_checks_its_own_sizes)
{
    struct box_request r;
    rdma_halo_t *model, *halo, *second;
    make_sound(&r);
    OK(create(&r, &model));
    REFUSED(rdma_halo_create_like(model, INT32_MAX, r.type, 1, &halo), RDMA_ERR_ARGUMENT,
            "arrays overflows");
    OK(rdma_halo_create_like(model, 3, RDMA_TYPE_BYTE, 7, &halo));
    OK(rdma_halo_destroy(model));
    OK(rdma_halo_create_like(halo, 1, r.type, 1, &second));
    OK(rdma_halo_destroy(halo));
    expect_sound_exchange(second);
    OK(rdma_halo_destroy(second));

    r.targets[1].offset += me == CULPRIT ? HUGE_COUNT : 0;
    OK(create(&r, &model));
    REFUSED(rdma_halo_create_like(model, 1, r.type, MIB, &halo), RDMA_ERR_ARGUMENT,
            with_pids("target box 1 of pid @ has a size that overflows"));
    OK(rdma_halo_destroy(model));
}
END_TEST

/* Each allocation of the culprit fails in turn. The library can do without some. */
START_TEST(a_failed_allocation_is_refused_everywhere)
{
    struct box_request r;
    int refusals = 0;
    make_sound(&r);
    expect_sound_plan(&r);
    for (int number = 1, failed = 1; failed; number++) {
        rdma_halo_t *halo;
        spied.fail_at = me == CULPRIT ? spied.allocations + number : 0;
        const rdma_status_t status = create(&r, &halo);
        failed = spied.allocations >= spied.fail_at;
        spied.fail_at = 0;
        MPI_Bcast(&failed, 1, MPI_INT, CULPRIT, MPI_COMM_WORLD);
        EXPECT(status == (halo ? RDMA_SUCCESS : RDMA_ERR_NO_MEMORY), "status %d", status);
        refusals += !halo;
        if (halo) {
            expect_sound_exchange(halo);
            OK(rdma_halo_destroy(halo));
        }
    }
    EXPECT(refusals > 10, "only %d refusals", refusals);
}
END_TEST

GROUP("box-refusals", SETUP_CONTEXT, &invalid_members_are_refused_everywhere,
      &sizes_that_overflow_are_refused_everywhere, &limits_are_refused_at_once,
      &processes_must_agree_even_without_boxes, &two_sources_of_one_position_are_refused_everywhere,
      &what_is_unused_is_not_checked, &positions_may_reach_both_ends_of_their_range,
      &a_like_plan_checks_its_own_sizes, &a_failed_allocation_is_refused_everywhere);

/* These limits show only once much work has been done, so they have a job of their own. */
START_TEST(too_many_overlaps_or_cuts_are_refused_everywhere)
{
    enum { NCELLS = 1000 };
    static rdma_box_t cells[NCELLS];
    for (int i = 0; i < NCELLS; i++)
        cells[i] = (rdma_box_t){{0, i}, {1, 1}, {0}, (size_t)i, 0, {0}};
    SPOILT((r.boxes.period[1] = NCELLS, r.boxes.nsources = r.boxes.ntargets = 0),
           (r.boxes.sources = cells, r.boxes.nsources = NCELLS, r.boxes.ntargets = 2,
            t->first[0] = 0, t->count[1] = (size_t)NCELLS * 40000),
           RDMA_ERR_LIMIT, "target box 1 of pid @, the boxes pass the limit of 16777216 overlaps");

    const ptrdiff_t side = 1 << 28;
    SPOILT(0,
           (*s = *t = (rdma_box_t){{-side, 0}, {(size_t)side, (size_t)side}, {side, 1}, 0, 0, {0}},
            t->stride[0] = 1, t->stride[1] = side),
           RDMA_ERR_LIMIT, "target box 1 and source box 1 of pid @ pass the limit");
    expect_usable_context();
}
END_TEST

GROUP("box-limits", SETUP_CONTEXT, &too_many_overlaps_or_cuts_are_refused_everywhere);

JOBS()
{
    plain("box-limits", "2", "", ONE_MPI);
}
