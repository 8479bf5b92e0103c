/* Shared memory learns whether the sender or the receiver copies faster. */
#include "transport/shm/copier.h"

#include "support/harness.h"

/* Runs four periods on a pretend clock, and gives how many steps of the last one were pulled. The
 * step after a change of way is cheap, which must mislead nobody. */
static int pulled_steps(struct copier *copier, int64_t push, int64_t pull, size_t growth)
{
    int pulled = 0;
    int64_t now = copier->started + 100;
    bool last = copier->prefers_pull, pulls = last;
    for (unsigned step = 0; step < 4 * COPIER_PERIOD; step++) {
        const bool next = rdmai_copier_step(copier, now);
        copier->bytes += MIB + step * growth;
        now += pulls != last ? 1 : pulls ? pull : push;
        pulled += pulls && step >= 3 * COPIER_PERIOD;
        last = pulls;
        pulls = next;
    }
    return pulled;
}

START_TEST(the_copier_follows_the_faster_way)
{
    enum { TRIED = 3 };
    struct copier copier = {0};
    ck_assert_int_eq(pulled_steps(&copier, 100, 140, 0), TRIED);
    ck_assert_int_eq(pulled_steps(&copier, 100, 97, 0), TRIED);
    ck_assert_int_eq(pulled_steps(&copier, 140, 100, 8), TRIED); /* no two steps are alike */
    ck_assert_int_eq(pulled_steps(&copier, 140, 100, 0), COPIER_PERIOD - TRIED);
    ck_assert_int_eq(pulled_steps(&copier, 100, 140, 0), TRIED);
}
END_TEST

GROUP("copy-tuning", SETUP_NOTHING, &the_copier_follows_the_faster_way);

JOBS()
{
    plain("copy-tuning", "alone", "", QUICK);
}
