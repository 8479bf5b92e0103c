/* The host runs a reverse exchange as lists of sweeps. A sweep copies or accumulates a box of
 * cells, or two boxes with the same layouts, in one loop. Cells that are added one at a time are
 * joined into such boxes again. */
#ifndef RDMAI_PLAN_STRIDED_SWEEPS_H
#define RDMAI_PLAN_STRIDED_SWEEPS_H

#include "plan/strided/strided.h"

enum sweep_place { IN_ARRAY, IN_OUTBOX, IN_INBOX };

/* What a sweep does, and between which places. */
struct sweep_route {
    enum sweep_place to, from;
    bool copies;              /* it does not accumulate */
    int to_array, from_array; /* both give the type, even for a buffer */
    size_t endpoint;
};

struct sweep_end {
    size_t offset[2]; /* a single box is there twice */
    struct layout layout;
};

struct sweep {
    struct sweep_route route;
    struct sweep_end to, from;
    copy_loop_t copy_loop; /* NULL unless it copies */
};

/* Appends to one list. Since the last `settled`, no cell is written twice, or both read and
 * written, so those sweeps may run in any order. */
struct sweep_builder {
    struct buffer *list;
    size_t settled;
    struct buffer boxes; /* of sweeps, from the cells since the last flush */
    bool failed;         /* there was no memory */
};

/* The sweeps that follow go to `list`, and run after all that it has. */
void rdmai_sweeps_settle(struct sweep_builder *builder, struct buffer *list);

/* The two layouts have equal blocks and counts. */
void rdmai_sweeps_add_box(struct sweep_builder *builder, struct sweep_route route, size_t to,
                          const struct layout *to_layout, size_t from,
                          const struct layout *from_layout);

/* Cells form few boxes if they come in the order of nested loops. */
void rdmai_sweeps_add_cell(struct sweep_builder *builder, size_t to, size_t from, size_t size);

/* Adds the boxes of those cells to the list. */
void rdmai_sweeps_flush(struct sweep_builder *builder, struct sweep_route route);

/* Leaves out the arrays that have no `host`. */
void rdmai_sweeps_run(const struct strided_plan *plan, enum sweep_list list);

#endif
