/* How a process leaves a context: together with the others, or alone and without waiting.
 *
 * One that leaves alone announces it in a round, as if it had called rdma_finalize, and repeats
 * that for as long as the others are in other calls; those are refused. It looks after such rounds
 * in all its waits, and closes the context in rdma_init or MPI_Finalize once all have left.
 * An rdma_finalize that meets an announcement leaves the closing to those calls too. */
#ifndef RDMAI_RUNTIME_DEPARTURE_H
#define RDMAI_RUNTIME_DEPARTURE_H

#include "job/job.h"

#include <sys/types.h>

enum presence {
    PRESENT,
    LEFT,      /* no round is posted, as a split fence is still open */
    ANNOUNCED, /* a round is posted */
    ALL_LEFT,
    CLOSED,
};

struct departure {
    enum presence presence;
    bool claimed;     /* by a thread that is looking after it */
    bool disowned;    /* by rdma_finalize_later, so nobody holds it or its plans */
    int64_t identity; /* the same on all its processes, and no other context's */
    int finalize_key; /* of our attribute on MPI_COMM_SELF, or MPI_KEYVAL_INVALID */

    rdma_t *next;
};

/* Collective, as the last step of opening. Has MPI_Finalize close the context. */
rdma_status_t rdmai_departure_prepare(rdma_t *ctx);

/* Adds the context to the process's list. One that has failed stays there and is never freed, as
 * MPI or a peer may still touch its buffers. */
void rdmai_departure_list(rdma_t *ctx);

/* Ends the visit to `last`, if any, and starts one to the next context that this thread was the
 * last to use and is not in; see threads.h. NULL after all. */
rdma_t *rdmai_visit_next(rdma_t *last);

/* Moves the rounds of the contexts that this process has left along, without waiting. */
void rdmai_departures_answer(void);

/* The same, but it also waits for the end of a split fence that all processes have entered. */
void rdmai_departures_advance(void);

/* Collective over `job`. Closes and frees each context whose processes are all here and have left.
 */
rdma_status_t rdmai_departures_reclaim(struct job *job);

/* Does what MPI_Finalize would do to the contexts. */
void rdmai_departures_close_all(void);

/* For a process that exits. */
struct remains {
    bool live;                /* a context that the program may still use */
    const struct job *failed; /* of one that has had a final error or is in a call, or NULL */
};

struct remains rdmai_departures_remaining(void);

/* In context.c. The first is collective. */
rdma_status_t rdmai_context_close(rdma_t *ctx);
void rdmai_context_free(rdma_t *ctx);

#endif
