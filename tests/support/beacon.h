/* A signal from one process to the others that needs no call of MPI or of the library. A process
 * that waits for it stands for one that computes. */
#ifndef TESTS_BEACON_H
#define TESTS_BEACON_H

#include <stdbool.h>

/* Collective over the world, also on pretend hosts. */
void beacon_open(void);
void beacon_close(void);

/* Adds 1 to the number of times that this process has signalled. */
void beacon_signal(void);

/* Sleeps until `pid` has signalled once more than this process has seen. False if that takes longer
 * than any machine needs. */
bool beacon_await(int pid);
bool beacon_await_within(int pid, double seconds);

#endif
