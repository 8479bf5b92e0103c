/* Seeded random box and list plans, compared byte for byte with a sequential model.
 *
 * Every process draws every process's boxes or lists, and turns them into links, one for each
 * target or received cell that has a source. Before each step all memory is filled with numbers
 * that anyone can compute. So each process can work out alone what its arrays must hold afterwards.
 * Each section below is one file. */
#ifndef TESTS_PATTERN_H
#define TESTS_PATTERN_H

#include "support/mirror.h"

#define PATTERN_PROCS_MAX 16
#define BLOCKS 3 /* of memory, on each process and for each field */
#define ARRAYS_MAX (2 * BLOCKS + 1)
#define FIELDS_MAX 3

struct cell {
    int pid, array;
    size_t offset;
};

struct link {
    struct cell owner, copy;
};

/* The special cases that a pattern may have. Each is a bit of `cases`. */
enum pattern_case {
    CASE_OWN_SOURCE,
    CASE_READ_AND_WRITTEN,
    CASE_LOCAL_COPY,
    CASE_COPIES_ON_ONE_PROCESS, /* of one cell */
    CASE_IDLE_PROCESS,
    CASE_EMPTY, /* a box, or a list's side */

    CASE_FLIPPED,
    CASE_PERMUTED,
    CASE_GAPS,
    CASE_INTERLEAVED,
    CASE_BEYOND_PERIOD,
    CASE_STRADDLES_PERIOD,
    CASE_NEGATIVE,
    CASE_HUGE,
    CASE_NO_SOURCE,
    CASE_DIAGONAL, /* some cells of a box are their own source, and others trade places */
    CASE_NULL_ARRAY,
    CASE_ALIASES,
    CASE_MANY_BOXES,
    CASE_ONE_DIMENSION, /* and so on, up to six */

    CASE_NULL_PID = CASE_ONE_DIMENSION + RDMA_MAX_DIMS,
    CASE_TAGS_CROSS, /* two lists match in another order than they are given in */
    CASE_RUN,
    CASE_SENT_TWICE,
    CASES
};

#define CASE(name) ((uint64_t)1 << CASE_##name)
#define CASES_OF_BOXES (CASE(NULL_PID) - 1)
#define CASES_OF_LISTS ((((uint64_t)1 << CASES) - CASE(NULL_PID)) | (CASE(FLIPPED) - 1))

struct pattern {
    uint64_t seed, cases;

    /* An array starts `shift` cells into a block. Two arrays may lie in one block. */
    struct process {
        size_t cells[BLOCKS];
        int narrays;
        struct array {
            int block; /* or -1 for NULL */
            size_t shift;
        } arrays[ARRAYS_MAX];
    } processes[PATTERN_PROCS_MAX];

    /* Those with an end on this process, by owner and then in the order of the fold. */
    struct link *links;
    size_t nlinks, links_room;

    bool forwards_only; /* as sources share memory with each other */

    /* What this process passes to the library. */
    bool has_lists;
    rdma_boxes_t boxes;
    rdma_list_t *lists;
    int nlists;
    void *storage; /* of the boxes, or of the lists' positions */
};

/* links.c: what both kinds have in common. */

struct pattern *new_pattern(uint64_t seed);
void free_pattern(struct pattern *pattern);

/* Leaves out a cell that is its own source, and then gives false. */
bool add_link(struct pattern *pattern, struct cell owner, struct cell copy);

/* Sorts the links, notes their cases, and drops those between other processes. */
void finish_links(struct pattern *pattern);

bool are_one_cell(struct cell a, struct cell b);
bool is_neighbour(const struct pattern *pattern, int pid);

/* boxes.c and lists.c: the generators. With TEST_PRINT=1, pid 0 prints what they draw. */

/* The sources have about `cells` cells in all. */
struct pattern *draw_boxes(uint64_t seed, size_t cells);

/* Pencils: every process has a part of every other's cells. */
struct pattern *draw_transpose(uint64_t seed, size_t cells);

/* Each process has up to `cells` cells. */
struct pattern *draw_lists(uint64_t seed, size_t cells);

/* trial.c: a plan with its arrays. */

struct plan_trial {
    const struct pattern *pattern;
    rdma_type_t type;
    size_t width;
    int nfields;
    bool spares_targets; /* between begin and end, as RDMA_CHECK demands */

    rdma_halo_t *halo;
    rdma_op_t op;
    uint64_t seed, step;
    rdma_status_t outcome; /* what the next exchange must return; a failure writes nothing */
    bool has_waited;       /* for a second in one exchange, as it may on a busy machine */
    struct home home;
    struct block {
        struct mirror mirror;
        size_t start; /* of its first cell in the mirror, in bytes */
        char *expected;
    } blocks[FIELDS_MAX * BLOCKS];
    char *scratch; /* two cells */
};

/* These draw a type, and a width unless the `bytes` of a cell are given. */
struct plan_trial *open_trial(const struct pattern *pattern, size_t bytes);
struct plan_trial *open_like(const struct plan_trial *model);
void close_trial(struct plan_trial *trial);

/* Gives the plan the lists of another pattern. */
void set_lists(struct plan_trial *trial, const struct pattern *pattern);

bool can_run(const struct plan_trial *trial, rdma_op_t op);
void set_op(struct plan_trial *trial, rdma_op_t op);

/* Each step checks every byte. trial_begin() then overwrites all cells, and trial_end() first
 * checks that nothing has been written yet. None of them allocates. */
void trial_exchange(struct plan_trial *trial);
void trial_begin(struct plan_trial *trial);
void trial_end(struct plan_trial *trial, bool poll);

#endif
