/* Each kind of call that queues, with data and a check of its own, for the tests that must hold
 * for all kinds. Transfers go around the ring of processes. It uses only the public interface, and
 * threads may work on different trials at once. */
#ifndef TESTS_OPERATIONS_H
#define TESTS_OPERATIONS_H

#include <rdma.h>
#include <stdbool.h>

/* The data of one operation on `count` cells. */
struct trial {
    const struct operation_kind *kind;
    int pid, nprocs, prev, next;
    int tag; /* of its messages */
    size_t count, result_count;
    size_t calls; /* that have been queued */
    int64_t round;
    rdma_slot_t slot;
    int64_t *source, *region, *result;
    int64_t *indices, *global_indices;
    int *pids;
    rdma_exact_t *sums;
};

struct operation_kind {
    const char *name;
    rdma_status_t (*call)(rdma_t *handle, struct trial *trial, size_t index);
    enum { ONE_CALL, CALL_PER_CELL } calls;
    /* What it does with the source, and what it then leaves in the result. */
    enum { ONLY_READS, STORES, ADDS, SENDS, SHARES } effect;
    enum { NO_RESULT, OLD_CELLS, TOTAL, EXACT_TOTAL, LOWER_TOTAL, LAST_PIDS, ALL_PIDS } outcome;
    bool captures; /* a source of any size */
};

/* Ends with one that has no name. The collectives, whose effect is SHARES, come last. */
extern const struct operation_kind operation_kinds[];

#define TRANSFER_KINDS 13
#define OPERATION_KINDS 18

/* Allocates and resets. The caller registers `region`, and sets `slot`. */
void trial_open(struct trial *trial, const struct operation_kind *kind, const rdma_t *context,
                size_t count);
void trial_close(struct trial *trial);

/* Gives the source and the region new values, and clears the result. */
void trial_reset(struct trial *trial);

/* Makes the calls. After a refusal, it goes on from the call that was refused. */
rdma_status_t trial_queue(struct trial *trial, rdma_t *handle);

/* Whether the region and the result are as they were reset. */
bool trial_is_untouched(const struct trial *trial);

/* Whether they and the inbox are right, after all processes have queued it and fenced. */
bool trial_is_done(const struct trial *trial, const rdma_t *context);

enum fence_kind { PLAIN_FENCE, SPLIT_FENCE, PEER_FENCE, FENCE_KINDS };

/* The peer fence lists both neighbours. Where there are several processes, the even ones split it.
 */
rdma_status_t fence_of_kind(rdma_t *context, enum fence_kind kind);

#endif
