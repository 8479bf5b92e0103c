/* The module's type(rdma_halo_t): a plan, with what is needed to check the arrays given to it. */
#ifndef RDMAI_FORTRAN_PLAN_H
#define RDMAI_FORTRAN_PLAN_H

#include "fortran/binding.h"

/* The most arrays that are arguments of one exchange. More come as a list of addresses. */
#define ARRAYS_MAX 8

enum array_kind {
    ARRAY_OF_FIELD,     /* has its field's size and shape */
    ARRAY_OF_IDS,       /* has a cell for each id, and may be longer */
    ARRAY_OF_POSITIONS, /* has the cells that boxes or lists name, and may be longer */
    ARRAY_IGNORED,      /* may be passed, though it comes after a box plan's last array */
};

/* The array that a plan expects. The library knows how long one of ids or positions must be. */
struct expected {
    union {
        struct { /* of a field */
            size_t size;
            size_t extents[RDMA_MAX_DIMS];
        };
        struct {
            size_t cell;                /* in bytes */
            int strides[RDMA_MAX_DIMS]; /* of its boxes, in cells */
        };
    };
    int rank;         /* of `extents`, `strides` or the ids; not positive if the shape is unknown */
    rdma_type_t type; /* RDMA_TYPE_BYTE takes any */
    enum array_kind kind;
};

/* It owns no memory, as rdma_finalize destroys plans without telling the binding. */
struct plan_handle {
    rdma_halo_t *halo;
    rdma_t *ctx;
    int narrays;
    int nfaces;
    struct expected arrays[ARRAYS_MAX];
};

_Static_assert(sizeof(struct plan_handle) <= 75 * sizeof(int64_t),
               "rdma_halo_t in types.fi has room");

/* Where a call on the plan leaves its message. */
static inline rdma_t *context_of(const struct plan_handle *plan)
{
    return plan->halo ? plan->ctx : NULL;
}

/* `width` elements like `mold`, as C takes them. */
struct cell {
    rdma_type_t type;
    size_t numbers;
    size_t size;
};

rdma_status_t rdmai_f_read_cell(const CFI_cdesc_t *mold, const int *width, struct cell *cell);

static inline struct expected expected_cells(enum array_kind kind, struct cell cell)
{
    return (struct expected){.cell = cell.size, .type = cell.type, .kind = kind};
}

/* The type of the parts of a complex type, and any other type itself. */
static inline rdma_type_t real_type(rdma_type_t type)
{
    return type == RDMA_TYPE_COMPLEX_DOUBLE  ? RDMA_TYPE_DOUBLE
           : type == RDMA_TYPE_COMPLEX_FLOAT ? RDMA_TYPE_FLOAT
                                             : type;
}

/* The field's rank if it cannot stand for one of `ndims` dimensions, and else 0. */
int rdmai_f_misfit_rank(const rdma_field_t *field, int ndims);

/* The field as C takes it, in a plan with these flags. */
rdma_field_t rdmai_f_plain_field(const rdma_field_t *field, unsigned flags);

#endif
