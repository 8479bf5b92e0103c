/* A context's whole life as a list of steps, with every kind of call, so that tests can inject a
 * fault at each. It uses only the public interface. */
#ifndef TESTS_LIFE_CYCLE_H
#define TESTS_LIFE_CYCLE_H

#include <rdma_halo.h>
#include <stdbool.h>

enum { LIFE_CELLS = 12000, LIFE_SPAN = 4 * LIFE_CELLS };

struct life {
    MPI_Comm comm;
    int pid, nprocs, prev, next;
    bool wrong; /* some data has arrived wrong */
    rdma_t *ctx;
    rdma_slot_t slot;
    int64_t *block;
    rdma_halo_t *grid, *index;
    int64_t old[LIFE_CELLS], least[LIFE_CELLS], total; /* results of atomics and collectives */
    int pids[LIFE_CELLS];
    int64_t from[LIFE_SPAN], to[LIFE_SPAN];
};

/* A step is one call of the library, and can be made again if it is refused. */
struct step {
    rdma_status_t (*run)(struct life *life);
    bool agreed; /* all processes get the same status */
};

/* Ends with a step that has no `run`. The first is rdma_init and the last rdma_finalize. */
extern const struct step life_steps[];

void life_prepare(struct life *life, MPI_Comm comm);

/* Runs the steps until one fails. */
rdma_status_t life_run(struct life *life);

#endif
