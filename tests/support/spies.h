/* What spies.c observes beside the counts in harness.h. */
#ifndef TESTS_SPIES_H
#define TESTS_SPIES_H

/* The messages of a sparse round's reduction, which `spied` leaves out. */
extern struct reduction_spied {
    long sends, bytes;
    int pids[64]; /* the receiver of each message, at its number modulo 64 */
} reduction_spied;

#endif
