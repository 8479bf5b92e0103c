/* Random box and list plans, against the model of support/pattern. A failure names its seed, and
 * TEST_SEED=N TEST_STEPS=1 runs that one alone. */
#include "plan/plan.h"
#include "support/faults.h"
#include "support/model.h"
#include "support/pattern/pattern.h"

#include <inttypes.h>
#include <stdio.h>

#define OPS (RDMA_OP_XOR + 1)

typedef struct pattern *generator(uint64_t seed, size_t cells);

/* What all processes decide alike, and what each decides for itself. */
static uint64_t common, own;

/* Each transport has seeds of its own. */
static uint64_t first_seed(void)
{
    return number_from("TEST_SEED", transport_is("rma") ? 1000 : transport_is("msg") ? 2000 : 0);
}

static uint64_t rounds(uint64_t usual)
{
    const uint64_t on_host = amount(usual, (getenv("TEST_DEVICE") ? 2 : 20) * usual);
    return number_from("TEST_STEPS", max_size(model_rounds(on_host), usual / 6));
}

/* Starts on a seed, and gives a number of cells for it: mostly few, sometimes several tiles. */
static size_t start_seed(uint64_t seed)
{
    static const size_t sizes[] = {6, 40, 40, 150, 150, 150, 600, 2500};
    snprintf(test_position, sizeof test_position, "seed %" PRIu64 ": ", seed);
    common = scramble(seed + 1);
    own = scramble(common + (uint64_t)me);
    return sizes[draw(&common, COUNT_OF(sizes))];
}

static struct pattern *draw_any(uint64_t seed, size_t cells)
{
    generator *const generators[] = {draw_boxes, draw_boxes, draw_transpose, draw_lists,
                                     draw_lists};
    return generators[scramble(seed) % COUNT_OF(generators)](seed, cells);
}

/* Forwards or in reverse, equally often. */
static rdma_op_t draw_op(const struct plan_trial *trial)
{
    if (draw(&common, 2) || trial->pattern->forwards_only)
        return RDMA_OP_COPY;
    for (;;) {
        const rdma_op_t op =
            draw(&common, 3) ? (rdma_op_t)(1 + draw(&common, OPS - 1)) : RDMA_OP_SUM;
        if (can_run(trial, op))
            return op;
    }
}

/* One exchange, whole or split as each process likes. In some, those that split wait in MPI until
 * the others have finished. */
static void step(struct plan_trial *trial)
{
    const size_t manner = draw(&common, 5);
    const bool whole = manner == 0 || (manner > 1 && draw(&own, 2));
    if (whole)
        trial_exchange(trial);
    else
        trial_begin(trial);
    if (manner == 2)
        meet();
    if (!whole)
        trial_end(trial, draw(&own, 3) == 0);
}

static void take_steps(struct plan_trial *trial, int count)
{
    for (int i = 0; i < count; i++) {
        set_op(trial, draw_op(trial));
        step(trial);
    }
}

/* The operation that the plan starts with, every other, and one that all processes can pipeline. */
static void try_every_op(struct plan_trial *trial)
{
    size_t order[OPS];
    shuffle(&common, order, OPS);
    step(trial);
    for (size_t i = 0; i < OPS; i++) {
        const rdma_op_t op = (rdma_op_t)order[i];
        if (!suits(op, trial->type))
            REFUSED(rdma_halo_set_op(trial->halo, op), RDMA_ERR_ARGUMENT, "RDMA_OP_");
        if (!can_run(trial, op))
            continue;
        set_op(trial, op);
        step(trial);
    }
    set_op(trial, RDMA_OP_COPY);
    trial_exchange(trial);
}

/* Whether the plan would send chunks to some neighbour of some process. */
static bool has_large_endpoints(const struct plan_trial *trial)
{
    int found = trial->halo->channel.endpoints.memory.chunks != NULL;
    MPI_Allreduce(MPI_IN_PLACE, &found, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return found;
}

/* A full run on the host goes on until the generator has given each of its special cases. */
static void follow_the_model(generator *generate, uint64_t usual, uint64_t cases)
{
    const bool is_full = !getenv("TEST_STEPS") && !getenv("TEST_DEVICE");
    bool large = false;
    cases = is_full ? cases : 0;
    for (uint64_t i = 0; i < rounds(usual) || cases; i++) {
        const uint64_t seed = first_seed() + i;
        EXPECT(i < rounds(usual) + 1000, "no pattern has the cases %#" PRIx64, cases);
        struct pattern *pattern = generate(seed, start_seed(seed));
        if (i < rounds(usual) || pattern->cases & cases) {
            struct plan_trial *trial = open_trial(pattern, 0);
            try_every_op(trial);
            large = large || has_large_endpoints(trial);
            close_trial(trial);
        }
        cases &= ~pattern->cases;
        free_pattern(pattern);
    }
    EXPECT(large || !is_full || nprocs == 1 || generate == draw_lists, "no plan could pipeline");
}

START_TEST(boxes_follow_the_model)
{
    follow_the_model(draw_boxes, 52, CASES_OF_BOXES);
    follow_the_model(draw_transpose, 12, 0);
}
END_TEST

START_TEST(lists_follow_the_model)
{
    follow_the_model(draw_lists, 26, CASES_OF_LISTS);
}
END_TEST

/* One process adds a list that nobody matches. */
static void refuse_lists(struct plan_trial *trial, const struct pattern *pattern)
{
    const int64_t position = 5000;
    const int culprit = (int)draw(&common, (size_t)nprocs);
    const bool sends = draw(&common, 2);
    pattern->lists[pattern->nlists] = (rdma_list_t){.pid = (int)draw(&common, (size_t)nprocs),
                                                    .nsend = sends,
                                                    .nreceive = !sends,
                                                    .send = &position,
                                                    .receive = &position};
    REFUSED(rdma_halo_set_lists(trial->halo, pattern->nlists + (me == culprit), pattern->lists),
            RDMA_ERR_MISMATCH, "pid");
}

/* A plan keeps its operation, and one that was made like it keeps its own lists. */
START_TEST(lists_are_replaced_between_exchanges)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(6); seed++) {
        struct pattern *patterns[7] = {draw_lists(seed, start_seed(seed))};
        struct plan_trial *trials[2] = {open_trial(patterns[0], 0)};
        for (size_t i = 1; i < COUNT_OF(patterns); i++) {
            if (i == 3)
                trials[1] = open_like(trials[0]);
            const size_t which = i < 3 ? 0 : draw(&common, 2);
            patterns[i] = draw_lists(seed + 1000000 * i, (size_t)4 << draw(&common, 10));
            take_steps(trials[which], (int)draw(&common, 3));
            if (draw(&common, 3) == 0)
                refuse_lists(trials[which], patterns[i]);
            else
                set_lists(trials[which], patterns[i]);
            step(trials[which]);
            if (i >= 3)
                step(trials[!which]);
        }
        close_trial(trials[0]);
        close_trial(trials[1]);
        for (size_t i = 0; i < COUNT_OF(patterns); i++)
            free_pattern(patterns[i]);
    }
}
END_TEST

START_TEST(a_plan_made_like_another_outlives_it)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(12); seed++) {
        struct pattern *pattern = draw_any(seed, start_seed(seed));
        struct plan_trial *model = open_trial(pattern, 0);
        for (int generation = 0; generation < 2; generation++) {
            const bool flies = draw(&common, 3) == 0;
            take_steps(model, (int)draw(&common, 3));
            if (flies)
                trial_begin(model);
            struct plan_trial *like = open_like(model);
            if (flies)
                trial_end(model, false);
            close_trial(model);
            model = like;
            step(model);
        }
        take_steps(model, 3);
        close_trial(model);
        free_pattern(pattern);
    }
}
END_TEST

enum { FLYING = 4 };

/* Each process begins some plans in any order, runs the others whole, and ends the first in any
 * order. Only whole exchanges must come in the same order everywhere. */
static void fly_together(struct plan_trial **trials)
{
    size_t order[FLYING];
    size_t split = 0;
    for (size_t i = 0; i < FLYING; i++)
        split |= (size_t)(draw(&own, 4) > 0) << i;
    for (size_t i = 0; i < FLYING; i++)
        set_op(trials[i], draw_op(trials[i]));
    shuffle(&own, order, FLYING);
    for (size_t i = 0; i < FLYING; i++) {
        if (split >> order[i] & 1)
            trial_begin(trials[order[i]]);
    }
    for (size_t i = 0; i < FLYING; i++) {
        if (!(split >> i & 1))
            trial_exchange(trials[i]);
    }
    const size_t fence_before = draw(&common, 2) ? draw(&own, FLYING) : FLYING;
    shuffle(&own, order, FLYING);
    for (size_t i = 0; i < FLYING; i++) {
        if (i == fence_before)
            OK(rdma_fence(ctx));
        if (split >> order[i] & 1)
            trial_end(trials[order[i]], draw(&own, 4) == 0);
    }
}

START_TEST(plans_fly_together_in_any_order)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(3); seed++) {
        struct pattern *patterns[FLYING];
        struct plan_trial *trials[FLYING];
        const size_t cells = max_size(start_seed(seed), 150);
        for (size_t i = 0; i < FLYING; i++) {
            patterns[i] = draw_any(seed + 1000001 * i, cells);
            trials[i] = open_trial(patterns[i], 0);
        }
        for (int turn = 0; turn < 5; turn++)
            fly_together(trials);
        for (size_t i = 0; i < FLYING; i++) {
            close_trial(trials[i]);
            free_pattern(patterns[i]);
        }
    }
}
END_TEST

/* One process chooses another operation. Only it and its neighbours can tell, and the others get
 * their results. Gives whether this process is told. */
static bool disagree(struct plan_trial *trial)
{
    const int odd = (int)draw(&common, (size_t)nprocs);
    const rdma_op_t usual = draw_op(trial), other = draw_op(trial);
    bool told = false;
    for (int pid = 0; pid < nprocs && usual != other; pid++)
        told |= (pid == odd) != (me == odd) && is_neighbour(trial->pattern, pid);
    set_op(trial, me == odd ? other : usual);
    trial->outcome = told ? RDMA_ERR_MISMATCH : RDMA_SUCCESS;
    if (me == odd) /* so that the others' cells arrive first */
        pause_ms(1);
    step(trial);
    trial->outcome = RDMA_SUCCESS;
    return told;
}

START_TEST(neighbours_that_choose_differently_write_nothing)
{
    int told = 0;
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(12); seed++) {
        struct pattern *pattern = (seed % 2 ? draw_transpose : draw_any)(seed, start_seed(seed));
        struct plan_trial *trial = open_trial(pattern, 0);
        for (int turn = 0; turn < 5; turn++) {
            told += disagree(trial);
            take_steps(trial, turn % 2 == 0);
        }
        close_trial(trial);
        free_pattern(pattern);
    }
    MPI_Allreduce(MPI_IN_PLACE, &told, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(told > 0 || nprocs == 1 || rounds(12) < 12, "no neighbours disagreed");
}
END_TEST

/* A plan may get tables and buffers when it first runs whole or split, forwards or in reverse. */
static void expect_no_allocation(struct plan_trial *trial)
{
    const rdma_op_t ops[] = {RDMA_OP_COPY,
                             trial->type == RDMA_TYPE_BYTE ? RDMA_OP_OR : RDMA_OP_SUM};
    if (trial->home.kind == HOME_ANYWHERE) /* arrays that move are not steady */
        trial->home.kind = HOME_DEVICE;
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        if (!can_run(trial, ops[i]))
            continue;
        set_op(trial, ops[i]);
        trial_exchange(trial);
        trial_begin(trial);
        trial_end(trial, false);
    }
    const long before = spied.allocations;
    take_steps(trial, 6);
    EXPECT(spied.allocations == before, "%ld allocations", spied.allocations - before);
}

START_TEST(a_steady_exchange_allocates_nothing)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(8); seed++) {
        struct pattern *pattern = draw_any(seed, start_seed(seed));
        struct plan_trial *trial = open_trial(pattern, 0);
        expect_no_allocation(trial);
        close_trial(trial);
        free_pattern(pattern);
    }
}
END_TEST

/* Every cell changes between begin and end, but for the targets that the exchange overwrites. */
START_TEST(rdma_check_finds_no_fault_in_right_programs)
{
    close_context();
    open_context_with("RDMA_CHECK", "1");
    OK(rdma_stats_start(ctx));
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(16); seed++) {
        struct pattern *pattern = draw_any(seed, start_seed(seed));
        struct plan_trial *trial = open_trial(pattern, 0);
        trial->spares_targets = true;
        struct plan_trial *like = open_like(trial);
        trial_begin(trial);
        take_steps(like, 2);
        trial_end(trial, false);
        take_steps(trial, 2);
        EXPECT(counter(RDMA_STAT_CHECK_ERRORS) + counter(RDMA_STAT_CHECK_WARNINGS) == 0,
               "RDMA_CHECK has made a report");
        close_trial(like);
        close_trial(trial);
        free_pattern(pattern);
    }
}
END_TEST

/* The most cells that this process gets from one other. */
static size_t longest_message(const struct pattern *pattern)
{
    size_t counts[PATTERN_PROCS_MAX] = {0}, most = 0;
    for (size_t i = 0; i < pattern->nlinks; i++) {
        if (pattern->links[i].owner.pid != me)
            most = max_size(most, ++counts[pattern->links[i].owner.pid]);
    }
    return most;
}

/* The cells are as wide as it takes to give some pair of processes more than 2 MiB. Needs 2 or 3
 * processes. */
START_TEST(large_boxes_follow_the_model)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(3); seed++) {
        const size_t cells = start_seed(seed) + amount(20000, 100000);
        struct pattern *pattern = (seed % 3 ? draw_transpose : draw_boxes)(seed, cells);
        uint64_t most = longest_message(pattern);
        MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
        const size_t enough = cells / 32; /* with fewer, the arrays would be too large */
        EXPECT(most >= enough || seed % 3 == 0, "a transpose sends only %" PRIu64 " cells", most);
        struct plan_trial *trial = open_trial(pattern, 2 * MIB / max_size(most, enough) + 1);
        EXPECT(has_large_endpoints(trial) || most < enough, "the plan cannot pipeline");
        trial_exchange(trial);
        step(trial);
        disagree(trial);
        take_steps(trial, 2);
        close_trial(trial);
        free_pattern(pattern);
    }
}
END_TEST

/* Long lists take the place of short ones, and the other way round. */
START_TEST(long_lists_follow_the_model)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + rounds(1); seed++) {
        struct pattern *few = draw_lists(seed, start_seed(seed));
        struct pattern *many = draw_lists(seed + 1, 100000);
        struct plan_trial *trial = open_trial(few, 0);
        set_lists(trial, many);
        try_every_op(trial);
        set_lists(trial, few);
        take_steps(trial, 2);
        close_trial(trial);
        free_pattern(few);
        free_pattern(many);
    }
}
END_TEST

GROUP("large-patterns", SETUP_CONTEXT, &large_boxes_follow_the_model, &long_lists_follow_the_model);
GROUP("random-boxes", SETUP_CONTEXT, &boxes_follow_the_model);
GROUP("random-lists", SETUP_CONTEXT, &lists_follow_the_model,
      &lists_are_replaced_between_exchanges);
GROUP("patterns", SETUP_CONTEXT, &a_plan_made_like_another_outlives_it,
      &plans_fly_together_in_any_order, &neighbours_that_choose_differently_write_nothing,
      &a_steady_exchange_allocates_nothing, &rdma_check_finds_no_fault_in_right_programs);
