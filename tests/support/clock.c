/* The monotonic clock as the library sees it. TEST_CLOCK_RATE makes it run that many times too
 * fast. */
#include "faults.h"

#include <time.h>

#define BILLION 1000000000
#define LONGEST_TICK (BILLION / 5)

static int64_t rate = 1;
static struct {
    bool on;
    int64_t last, hidden, until_alarm; /* in nanoseconds */
    void (*alarm)(void);
} steady;

__attribute__((constructor)) static void read_rate(void)
{
    rate = (int64_t)number_from("TEST_CLOCK_RATE", 1);
}

void hide_stalls(double seconds, void (*alarm)(void))
{
    steady.on = true;
    steady.last = 0;
    steady.until_alarm = (int64_t)(seconds * BILLION);
    steady.alarm = alarm;
}

void show_stalls(void)
{
    steady.on = false;
}

static void tick(int64_t now)
{
    const int64_t passed = steady.last ? now - steady.last : 0;
    const int64_t shown = passed < LONGEST_TICK ? passed : LONGEST_TICK;
    steady.last = now;
    steady.hidden += passed - shown;
    steady.until_alarm -= shown;
    if (steady.alarm && steady.until_alarm < 0) {
        void (*alarm)(void) = steady.alarm;
        steady.alarm = NULL;
        alarm();
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    const int status = __real_clock_gettime(clock, time);
    if (clock != CLOCK_MONOTONIC)
        return status;
    int64_t now = ((int64_t)time->tv_sec * BILLION + time->tv_nsec) * rate;
    if (steady.on)
        tick(now);
    now -= steady.hidden;
    *time = (struct timespec){now / BILLION, now % BILLION};
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier) */

double real_seconds(void)
{
    struct timespec now;
    __real_clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
