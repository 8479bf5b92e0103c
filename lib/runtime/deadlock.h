/* Finds processes that wait for each other in a cycle, by Chandy, Misra and Haas's edge chasing.
 *
 * A process that has long been blocked sends a probe to each process that it waits for, with the
 * milestone that it needs there. The receiver passes the probe on only if it is blocked too, and
 * cannot reach the milestone before its own wait ends. So a probe that comes back has proved a
 * deadlock, and one that meets a process which is merely slow goes no further.
 *
 * Two rules keep the probes few. A round needs every process, so one that is blocked in a round
 * closes the cycle at once if the probe's origin has not posted that round. And a process passes on
 * only the probes of those that are less far on than itself: some member of a cycle is the least
 * far on, whereas the probes in a queue behind a slow process all end after one hop. */
#ifndef RDMAI_RUNTIME_DEADLOCK_H
#define RDMAI_RUNTIME_DEADLOCK_H

#include "job/wait.h"

#define PROBES_REMEMBERED 32

/* All zeros is a context that has never waited long. */
struct deadlock {
    double since;      /* when the wait began that the members up to `npassed_on` are about */
    uint64_t id;       /* of that wait, in the whole job */
    uint64_t turn;     /* how often it has sent probes */
    double next_probe; /* times, as `since` is */
    double next_look;
    double next_test;
    double emptied; /* when the last wait in rdma_init began that has found no probe left */
    uint64_t passed_on[PROBES_REMEMBERED];
    size_t npassed_on;
    struct sent_probe *sent; /* a list of those that no process has received yet */
    char proof[CAUSE_MAX];   /* the message, once any process has found a cycle */
};

/* Whether the wait is one for other processes, and it is time for the next two calls. */
bool rdmai_deadlock_is_due(rdma_t *ctx, const struct wait *wait);

/* Serves the probes that have come to `via`, while the thread waits in `ctx`. */
rdma_status_t rdmai_deadlock_listen(rdma_t *ctx, const struct wait *wait, rdma_t *via);

/* The same while it waits in rdma_init, whose `job` has no context to send probes in. */
rdma_status_t rdmai_deadlock_listen_in_init(struct job *job, const struct wait *wait, rdma_t *via);

/* Sends probes now and then. */
rdma_status_t rdmai_deadlock_probe(rdma_t *ctx, const struct wait *wait);

/* For a loop that tests an exchange. Its caller is not blocked, so it finds no cycle, but only a
 * neighbour that has left the context. */
rdma_status_t rdmai_deadlock_test(rdma_t *ctx, const struct wait *wait);

/* Collective. Leaves no probe on the context's communicator. */
rdma_status_t rdmai_deadlock_close(rdma_t *ctx);

#endif
