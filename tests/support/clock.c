/* TEST_CLOCK_RATE makes the library's clock run that many times too fast. */
#include "harness.h"

#include <time.h>

static long rate = 1;

__attribute__((constructor)) static void read_rate(void)
{
    rate = (long)number_from("TEST_CLOCK_RATE", 1);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    const int status = __real_clock_gettime(clock, time);
    const long nanoseconds = time->tv_nsec * rate;
    *time =
        (struct timespec){time->tv_sec * rate + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

double real_seconds(void)
{
    struct timespec now;
    __real_clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
