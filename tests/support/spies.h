/* What spies.c observes beside the counts in harness.h. */
#ifndef TESTS_SPIES_H
#define TESTS_SPIES_H

#include <stdbool.h>
#include <stddef.h>

/* The messages of a sparse round's reduction, which `spied` leaves out. */
extern struct reduction_spied {
    long sends, bytes;
    int pids[64]; /* the receiver of each message, at its number modulo 64 */
} reduction_spied;

/* Counts the cache lines that the process touches in a stretch of whole pages, from `watch_lines`
 * until `lines_touched`. That takes single steps, which only x86-64 gives to a process itself. */
bool can_watch_lines(void);
void watch_lines(void *base, size_t size);
long lines_touched(void);

#endif
