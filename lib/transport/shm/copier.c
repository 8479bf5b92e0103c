#include "transport/shm/copier.h"

/* The first steps fault pages in. */
#define FIRST_TIMED 4U

/* The caches take two steps to settle after a change of way, so only every third is timed. */
#define SETTLING 3U

/* A trial must beat both its neighbours by this much. */
#define MARGIN 1.08

/* Counts from the last usual step before a trial. */
static unsigned phase(const struct copier *copier)
{
    return (copier->steps - FIRST_TIMED) % COPIER_PERIOD;
}

/* NULL if the current step is not timed. */
static struct timed_step *timed_step(struct copier *copier)
{
    const unsigned index = phase(copier) / SETTLING;
    return phase(copier) % SETTLING == 0 && index < TIMED_STEPS ? &copier->timed[index] : NULL;
}

static bool trial_beats(const struct copier *copier, int usual)
{
    const struct timed_step *timed = copier->timed;
    return timed[TRIAL].bytes == timed[usual].bytes &&
           MARGIN * (double)timed[TRIAL].nanoseconds < (double)timed[usual].nanoseconds;
}

bool rdmai_copier_step(struct copier *copier, int64_t now)
{
    struct timed_step *ended = timed_step(copier);
    if (ended)
        *ended = (struct timed_step){copier->bytes, now - copier->started};
    if (ended == &copier->timed[AFTER] && trial_beats(copier, BEFORE) && trial_beats(copier, AFTER))
        copier->prefers_pull = !copier->prefers_pull;
    copier->started = now;
    copier->bytes = 0;
    copier->steps++;
    return copier->prefers_pull != (phase(copier) < SETTLING);
}
