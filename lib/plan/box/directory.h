/* Finds the overlaps of all processes' parts, without any process holding all of them.
 *
 * Each process is the home of a share of space. Parts get there in levels. In a level, a group of
 * processes sends a sample of its parts to its first pid, which answers with cuts (cuts.h), and
 * each part moves to the subgroups that those give it. The subgroups are the next level's groups,
 * until each is one process. A level takes four rounds, and one level serves 32 processes.
 *
 * Each home then searches its parts, and one more round tells the owners. Two parts may meet at
 * several homes, but only the one at which their overlap starts reports it. */
#ifndef RDMAI_PLAN_BOX_DIRECTORY_H
#define RDMAI_PLAN_BOX_DIRECTORY_H

#include "plan/box/cuts.h"

/* What a lookup has cost the calling process. */
struct directory_cost {
    size_t sampled; /* the most parts of a sample that it has gathered */
    size_t held;    /* the parts whose home it is */
    size_t steps;   /* of its searches */
};

/* Collective. Replaces the pattern's parts, and sets its overlaps. A group has at most `fanout`
 * subgroups, from 2 to SUBGROUPS_MAX; the pattern does not depend on that.
 *
 * Returns the agreed status, and sets `*own` to that of the local work after the last agreement. */
rdma_status_t rdmai_find_overlaps(rdma_t *ctx, int fanout, rdma_status_t *own,
                                  struct box_pattern *pattern, struct directory_cost *cost);

/* ---- For directory.c, from answers.c ---- */

/* Searches a home's parts, and adds a message for each owner of an overlap that starts at `corner`
 * or above it. If two sources overlap, it reports those alone. */
rdma_status_t rdmai_write_answers(struct job *job, const struct box_parts *parts,
                                  const int64_t *corner, struct sparse_list *answers,
                                  size_t *steps);

/* Adds what the homes have answered to a pattern that has no parts. */
rdma_status_t rdmai_read_answers(struct job *job, const struct eager_list *answers,
                                 struct box_pattern *pattern);

/* Appends the parts in `size` bytes of a message. */
rdma_status_t rdmai_append_parts(struct job *job, struct box_parts *parts, const char *bytes,
                                 size_t size);

#endif
