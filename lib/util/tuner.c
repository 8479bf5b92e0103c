#include "util/tuner.h"

/* Earlier steps fault pages in. */
#define FIRST_TIMED 4U

enum { BEFORE, TRIAL, AFTER };

/* A step's position in its period, where 0 is the last step before the trial. */
static unsigned position_of(const struct tuner_rules *rules, unsigned step)
{
    return (step - FIRST_TIMED) & (rules->period - 1);
}

bool rdmai_tuner_method(const struct tuner *tuner, const struct tuner_rules *rules, unsigned ahead)
{
    const unsigned position = position_of(rules, tuner->steps + ahead);
    return tuner->preferred != (position >= 1 && position <= rules->settling);
}

static bool trial_beats(const struct tuner *tuner, const struct tuner_rules *rules, int usual)
{
    const struct tuner_sample *samples = tuner->samples;
    return samples[TRIAL].work == samples[usual].work &&
           rules->margin[!tuner->preferred] * (double)samples[TRIAL].nanoseconds <
               (double)samples[usual].nanoseconds;
}

void rdmai_tuner_stop(struct tuner *tuner, const struct tuner_rules *rules, int64_t now)
{
    const unsigned position = position_of(rules, tuner->steps++);
    if (position > AFTER * rules->settling || position % rules->settling != 0)
        return;
    const unsigned sample = position / rules->settling;
    tuner->samples[sample] = (struct tuner_sample){tuner->work, now - tuner->started};
    if (sample == AFTER && trial_beats(tuner, rules, BEFORE) && trial_beats(tuner, rules, AFTER))
        tuner->preferred = !tuner->preferred;
}
