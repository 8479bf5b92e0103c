/* Lets two jobs take turns, so that `compare` times two libraries under the same conditions.
 *
 * Each process shares two FIFOs with the process of the same rank in the other job. It runs one
 * round of timing, writes a byte to the other, and sleeps until a byte comes back. Thus only one
 * job runs at a time, and both meet the same drift in the machine's speed.
 *
 * BENCH_LEADS or BENCH_FOLLOWS names the folder that holds the FIFOs, to-leader.RANK and
 * to-follower.RANK. With neither variable, the job runs alone. */
#ifndef BENCHMARKS_TURNS_H
#define BENCHMARKS_TURNS_H

#include <stdbool.h>

/* Opens the FIFOs. The follower then waits for its first turn. */
void turns_join(void);

/* Gives the other job a turn, and returns whether the row has another round. The leader decides
 * that for both, so that they are always in the same row. */
bool turns_next_round(bool wanted);

#endif
