/* Finds processes that wait for each other in a cycle, by Chandy, Misra and Haas's edge chasing.
 *
 * A process that has long been blocked sends a probe to each process that it waits for, with the
 * milestone (dependency.h) that it needs there. The receiver passes the probe on only if it is
 * blocked too, and cannot reach the milestone before its own wait ends.
 *
 *    A -> B -> C -> A   the probe is back at its origin: A tells all processes of the deadlock
 *    A -> B -> C        C is only slow, so the probe goes no further
 *
 * Two rules keep the probes few:
 *   - A round needs every process. So a process that is blocked in a round closes the cycle at
 *     once if the probe's origin has not posted that round.
 *   - A process passes on only the probes of origins that have come less far than itself. Every
 *     cycle has a member that has come least far, whereas in a line of processes behind a slow
 *     one, every probe ends after one hop. */
#ifndef RDMAI_RUNTIME_DEADLOCK_H
#define RDMAI_RUNTIME_DEADLOCK_H

#include "job/wait.h"

#define PROBES_REMEMBERED 32

/* All zeros is a context that has never waited long. */
struct deadlock {
    double since;      /* when the current long wait began */
    uint64_t id;       /* of that wait; unique in the job */
    uint64_t attempt;  /* how many times that wait has sent probes */
    double next_probe; /* when to send, listen and test next, by rdmai_seconds */
    double next_look;
    double next_test;
    double drained_in; /* the `since` of the last wait in rdma_init that found no probe left */
    uint64_t passed_on[PROBES_REMEMBERED]; /* the latest probes that the wait has sent on */
    size_t npassed_on;
    struct sent_probe *sent; /* the probes that have not been received yet */
    char proof[CAUSE_MAX];   /* the message, once any process has found a cycle */
};

/* Takes part in the search if the wait is a long one. ERR_DEADLOCK once a cycle is known. */
rdma_status_t rdmai_deadlock_check(struct job *job, const struct wait *wait);

/* Collective. Leaves no probe on the context's communicator. */
rdma_status_t rdmai_deadlock_close(rdma_t *ctx);

#endif
