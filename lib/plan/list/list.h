/* List plans. They run as index plans with owners do (index/index.h). What they add is a pattern
 * that comes from the caller's lists, and that can be replaced cheaply.
 *
 * All sides for one pid make one message, in the order in which they match. Its cells are its
 * entries. New lists are staged beside those in use, and take their place once all processes have
 * accepted theirs:
 *
 *     round 1: each process sends its sides and their repeats, which the receivers match
 *     round 2: all learn the outcome, and whether any needs other buffers
 *
 * In reverse, a process folds its copies of one cell before it sends them. Only the cell's owner
 * knows which entries those are, so it names the repeats. No position ever travels. */
#ifndef RDMAI_PLAN_LIST_LIST_H
#define RDMAI_PLAN_LIST_LIST_H

#include "plan/index/index.h"
#include "plan/list/repeats.h"

/* A process for which the channel has an endpoint. Both ends have the same numbers. */
struct link {
    int pid;
    unsigned small_calls; /* how many sets of lists in a row have used little of the room */
    size_t room;          /* of the outbox, and of the inbox */
    size_t needed;        /* 0 while the lists leave the process out, and its endpoint rests */
};

/* Memory is given back once this many sets of lists in a row have used less than a quarter. */
#define SMALL_CALLS_MAX 16
#define WORTH_GIVING_BACK (64 * KIB)

/* What a set of lists adds to an index plan. */
struct list_tables {
    /* By role, pid and entry. Those that the process sends to itself are listed as COPIES only. */
    struct buffer repeats[2];
    struct index_pattern folding; /* the plan's `reducing` pattern, if there are repeats */
    struct buffer links;          /* by ascending pid */
};

/* A set of lists that is not in use: the next, or the last, whose memory the next will take. */
struct staged_lists {
    size_t ncells;
    struct index_pattern pattern;
    struct buffer self_buffer;
    struct list_tables tables;
};

/* Memory that is in use only during a call. The arrays of two are by role. */
struct list_scratch {
    struct buffer sides[2];     /* of struct face_side, in the order in which they match */
    struct buffer positions[2]; /* of struct positions, one for each side */
    struct buffer entries[2];   /* of int64_t: the positions of one message */
    struct buffer search[2];
    struct buffer messages;
};

struct list_plan {
    struct index_plan index;
    struct list_tables tables;
    struct staged_lists staged;
    struct list_scratch scratch;

    size_t peak; /* the most bytes that recent lists have moved */
    unsigned small_calls;
};

static inline rdma_status_t no_memory_for_lists(struct list_plan *plan)
{
    return HALO_FAIL(&plan->index.halo, RDMA_ERR_NO_MEMORY, "no memory for the lists");
}

/* ---- stage.c ---- */

/* Local. Checks what needs no look at the positions. */
rdma_status_t rdmai_lists_check(struct job *job, int nlists, const rdma_list_t *lists);

/* Collective: round 1, with `*consensus` and `*own` as the caller's parts in it. Fills in the
 * staged `ncells`, `pattern` and `repeats`. Returns the agreed status, and sets `*own` to that of
 * the local work after the round. */
rdma_status_t rdmai_lists_stage(struct list_plan *plan, int nlists, const rdma_list_t *lists,
                                const struct consensus *consensus, rdma_status_t *own);

/* ---- folding.c ---- */

/* Local. Makes `tables->folding` for `pattern`, if the tables have repeats. */
rdma_status_t rdmai_lists_fold_repeats(struct list_plan *plan, const struct index_pattern *pattern,
                                       struct list_tables *tables);

static inline bool has_repeats(const struct list_tables *tables)
{
    return tables->repeats[COPIES].used + tables->repeats[TARGETS].used > 0;
}

/* ---- links.c ---- */

/* Local. Fills in the staged `links` and `self_buffer`. Sets `*renew` if the channel's endpoints do
 * not suit the staged pattern. */
rdma_status_t rdmai_lists_link(struct list_plan *plan, bool *renew);

/* Local. Chooses the room of each staged link, and adds its endpoint to a channel that is not
 * open. */
rdma_status_t rdmai_lists_reserve(struct list_plan *plan, struct channel *channel);

/* Lets only the endpoints that the plan's links need take part in its steps. */
void rdmai_lists_wake(struct list_plan *plan);

#endif
