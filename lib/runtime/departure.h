/* How a process leaves a context: together with the others, or alone and without waiting.
 *
 * To leave alone, a process posts an announcement: the round that rdma_finalize would post. If the
 * others are in another call, that call is refused, and the process announces again. All its waits,
 * in any context, move these rounds along.
 *
 *    PRESENT
 *       |  rdma_finalize_later or MPI_Finalize
 *    LEFT       until its open split fence, if any, has ended
 *       |
 *    ANNOUNCED  until a round finds every process announcing or in rdma_finalize
 *       |
 *    ALL_LEFT   also straight from PRESENT, if rdma_finalize meets an announcement
 *       |  all its processes meet in an rdma_init or in MPI_Finalize
 *    CLOSED */
#ifndef RDMAI_RUNTIME_DEPARTURE_H
#define RDMAI_RUNTIME_DEPARTURE_H

#include "job/job.h"

enum departure_state { PRESENT, LEFT, ANNOUNCED, ALL_LEFT, CLOSED };

struct departure {
    enum departure_state state;
    bool claimed;     /* one thread is working on its departure, so all others skip it */
    bool abandoned;   /* the user holds neither the context nor its plans any more */
    int64_t identity; /* the same on all its processes, and no other context's */
    int finalize_key; /* of our attribute on MPI_COMM_SELF, or MPI_KEYVAL_INVALID */
    rdma_t *next;
};

/* Collective, near the end of opening. Has MPI_Finalize close the context, unless the program has
 * only MPI sessions. */
rdma_status_t rdmai_departure_prepare(rdma_t *ctx);

/* Adds the context to the process's list. One that has failed stays there and is never freed, as
 * MPI or a peer may still touch its buffers. */
void rdmai_departure_list(rdma_t *ctx);

/* Ends the visit (job/threads.h) to `last`, if any, and starts one to the next working context that
 * this thread owns and is not in, or on the progress thread, can borrow. NULL after the last. */
rdma_t *rdmai_visit_next(rdma_t *last);

/* Takes all contexts from the progress thread, so that it makes no more calls of MPI. MPICH stops
 * locking as soon as MPI_Finalize starts. */
void rdmai_take_back_all(void);

/* Moves along the rounds of the contexts that this process has left. With `may_wait`, it also waits
 * for the end of a split fence that all processes have entered. */
void rdmai_departures_advance(bool may_wait);

/* Collective over `comm`. Turns `drives_departures` off once no process is waiting for the end of
 * such a fence, as the others must not block in MPI until then. */
rdma_status_t rdmai_departures_settle(struct job *job, MPI_Comm comm);

/* Collective over `job`. Closes and frees each context whose processes are all in `job` and have
 * all left it. */
rdma_status_t rdmai_departures_reclaim(struct job *job);

/* Does what MPI_Finalize would do to the contexts. */
void rdmai_departures_close_all(void);

/* What an exiting process finds in its list of contexts. */
struct exit_survey {
    bool live;                /* the program may still use one of them */
    const struct job *failed; /* of one that has had a final error or is in a call, or NULL */
};

struct exit_survey rdmai_survey_contexts(void);

/* In init.c. The first is collective. */
rdma_status_t rdmai_context_close(rdma_t *ctx);
void rdmai_context_free(rdma_t *ctx);

#endif
