/* The tuner follows the faster method under each of the library's rules, on a pretend clock. */
#include "util/tuner.h"

#include "plan/strided/strided.h"
#include "support/harness.h"
#include "transport/shm/shm.h"

struct machine {
    int64_t cost[2];   /* of a step, by method */
    size_t growth;     /* of the work, from each step to the next */
    bool settles;      /* the step after a change of method is cheap, which must mislead nobody */
    unsigned stall_at; /* if not 0, this step of each period is very slow */
};

/* Runs four periods, and returns how many steps of the last one took the method true. */
static unsigned run(struct tuner *tuner, const struct tuner_rules *rules, struct machine machine)
{
    unsigned taken = 0;
    int64_t now = 1000;
    bool last = tuner->preferred;
    for (unsigned step = 0; step < 4 * rules->period; step++) {
        const bool method = rdmai_tuner_method(tuner, rules, 0);
        tuner_start(tuner, now);
        tuner->work += MIB + step * machine.growth;
        now += machine.settles && method != last ? 1 : machine.cost[method];
        now += machine.stall_at && step % rules->period == machine.stall_at ? 10000 : 0;
        const bool preferred = tuner->preferred;
        const bool next = rdmai_tuner_method(tuner, rules, 1);
        rdmai_tuner_stop(tuner, rules, now);
        EXPECT(tuner->preferred != preferred || rdmai_tuner_method(tuner, rules, 0) == next,
               "step %u did not take the method that was announced", step + 1);
        taken += method && step >= 3 * rules->period;
        last = method;
    }
    return taken;
}

static unsigned pulled_steps(struct tuner *tuner, int64_t push, int64_t pull, size_t growth)
{
    return run(tuner, &rdmai_pull_rules, (struct machine){{push, pull}, growth, true, 0});
}

START_TEST(the_faster_end_makes_the_copies)
{
    enum { TRIED = 3, PERIOD = 64 };
    struct tuner tuner = {0};
    ck_assert_uint_eq(pulled_steps(&tuner, 100, 140, 0), TRIED);
    ck_assert_uint_eq(pulled_steps(&tuner, 100, 97, 0), TRIED);
    ck_assert_uint_eq(pulled_steps(&tuner, 140, 100, 8), TRIED); /* no two steps are alike */
    ck_assert_uint_eq(pulled_steps(&tuner, 140, 100, 0), PERIOD - TRIED);
    ck_assert_uint_eq(pulled_steps(&tuner, 97, 100, 0), PERIOD - TRIED);
    ck_assert_uint_eq(pulled_steps(&tuner, 100, 140, 0), TRIED);
}
END_TEST

static unsigned steps_past_cache(struct tuner *tuner, int64_t through, int64_t past)
{
    return run(tuner, &rdmai_past_cache_rules, (struct machine){.cost = {through, past}});
}

START_TEST(a_plan_packs_past_the_cache_only_while_that_is_much_faster)
{
    enum { TRIED = 1, PERIOD = 64 };
    struct tuner tuner = {0};
    ck_assert_uint_eq(steps_past_cache(&tuner, 125, 100), TRIED);
    ck_assert_uint_eq(steps_past_cache(&tuner, 135, 100), PERIOD - TRIED);
    ck_assert_uint_eq(steps_past_cache(&tuner, 125, 100), TRIED);
}
END_TEST

START_TEST(one_slow_step_does_not_make_the_slower_method_win)
{
    const struct tuner_rules *rules = &rdmai_pull_rules;
    for (unsigned stall_at = 1; stall_at < rules->period; stall_at++) {
        struct tuner tuner = {0};
        ck_assert_uint_eq(
            run(&tuner, rules, (struct machine){.cost = {100, 140}, .stall_at = stall_at}),
            rules->settling);
    }
}
END_TEST

GROUP("tuner", SETUP_NOTHING, &the_faster_end_makes_the_copies,
      &a_plan_packs_past_the_cache_only_while_that_is_much_faster,
      &one_slow_step_does_not_make_the_slower_method_win);

JOBS()
{
    plain("tuner", "alone", "", QUICK);
}
