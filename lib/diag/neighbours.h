/* Which path the bytes of each neighbour took, for the summary of RDMA_STATS.
 *
 * A process keeps ranges of the pids that it has met, and pid 0 gets a fixed number of them. */
#ifndef RDMAI_DIAG_NEIGHBOURS_H
#define RDMAI_DIAG_NEIGHBOURS_H

#include "diag/events.h"

struct neighbours;

/* NULL if there is no memory. The other two accept NULL. */
struct neighbours *rdmai_neighbours_open(void);
void rdmai_neighbours_clear(struct neighbours *all);
void rdmai_neighbours_close(struct neighbours *all);

void rdmai_neighbours_add(struct neighbours *all, const struct path_event *event);
void rdmai_neighbours_name(struct neighbours *all, uint64_t plan, const char *name);

/* Collective. Pid 0 prints a line for each path that fences or a plan have used. */
rdma_status_t rdmai_neighbours_print(const struct neighbours *all, struct job *job);

#endif
