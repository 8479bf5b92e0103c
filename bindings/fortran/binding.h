/* What the C side of the Fortran module shares.
 *
 * Each rdma_f_ function is called straight from the user's code, through an interface in the
 * module. A Fortran wrapper in between would make gfortran copy a section such as p(:)%x into a
 * temporary. An absent optional argument arrives as NULL, and a handle type as a pointer to its
 * first member. */
#ifndef RDMAI_FORTRAN_BINDING_H
#define RDMAI_FORTRAN_BINDING_H

#include "fortran/descriptor.h"
#include "util/common.h"

#include <rdma_halo.h>

struct call {
    const char *name;
    rdma_t *ctx; /* may be NULL */
};

/* Reports a refusal of the binding's own. */
void rdmai_f_report(struct call call, rdma_status_t status, const char *format, ...) COLD
    PRINTF_LIKE(3, 4);

#define REFUSE(call, status, ...) (rdmai_f_report(call, status, __VA_ARGS__), (status))

/* After a refusal in a call that others wait for, the binding makes that call with an invalid
 * argument, so that they are refused too. This keeps the true cause, to be reported after. */
struct cause {
    char text[400];
};
struct cause rdmai_f_cause(struct call call) COLD;

_Noreturn void rdmai_f_stop(const rdma_t *ctx) COLD;

/* Ends every call. */
static inline void finish(const rdma_t *ctx, rdma_status_t result, int *status)
{
    if (status)
        *status = (int)result;
    else if (UNLIKELY(result))
        rdmai_f_stop(ctx);
}

/* NULL stands for MPI_COMM_WORLD, which is known before MPI has started. */
rdma_status_t rdmai_f_communicator(struct call call, const int *handle, MPI_Comm *comm);

#define UNKNOWN_SIZE SIZE_MAX

/* An argument's bytes in array element order. dims[0] has stride 1, and no other dimension goes on
 * where the one before it ends, so a contiguous argument has only that one. */
struct array {
    char *base;
    size_t size; /* unknown for a type(c_ptr) and for an assumed-size array */
    int ndims;
    struct {
        size_t count;
        ptrdiff_t stride;
    } dims[CFI_MAX_RANK + 1];
};

/* A scalar type(c_ptr) stands for the memory that it points to. */
static inline bool is_address(const CFI_cdesc_t *argument)
{
    return argument->rank == 0 && is_c_ptr(argument);
}

static inline bool is_address_list(const CFI_cdesc_t *argument)
{
    return argument->rank == 1 && is_c_ptr(argument);
}

static inline void *address_of(const CFI_cdesc_t *argument)
{
    return is_address(argument) ? *(void *const *)argument->base_addr : argument->base_addr;
}

/* `role` names the argument in messages. */
rdma_status_t rdmai_f_describe(struct call call, const char *role, const CFI_cdesc_t *argument,
                               struct array *array);

/* The same, and refuses a section with gaps. */
rdma_status_t rdmai_f_contiguous(struct call call, const char *role, const CFI_cdesc_t *argument,
                                 struct array *array);

/* The same, and sets the size to `*bytes` if that is given, or else requires one. */
rdma_status_t rdmai_f_sized(struct call call, const char *role, const CFI_cdesc_t *argument,
                            const size_t *bytes, struct array *array);

rdma_status_t rdmai_f_check_bytes(struct call call, const size_t *bytes);

/* The bytes of one step in each dimension of a contiguous argument. */
void rdmai_f_strides(const CFI_cdesc_t *argument, size_t strides[CFI_MAX_RANK]);

/* An argument without its gaps, for a call that is done with it on return. A contiguous dummy
 * would not do: gfortran 12 then leaves the gaps in p%y, and passes the address of p. */
struct packed {
    const CFI_cdesc_t *argument; /* the caller's own, or `descriptor` */
    size_t size;
    void *copy; /* for the caller to free, also after a refusal */
    CFI_CDESC_T(1) descriptor;
    void *addendum; /* NULL, where flang's descriptor goes on */
};

rdma_status_t rdmai_f_pack(struct call call, const char *role, const CFI_cdesc_t *argument,
                           struct packed *packed);

/* Both sides of a copy, as the strided calls take them. */
struct layout {
    char *src, *dst;
    size_t size;
    int ndims;
    rdma_dim_t dims[RDMA_MAX_DIMS];
};

enum pairing {
    PAIR_REMOTE_SRC = 1, /* a scalar on the remote side says where to start, and not how much */
    PAIR_REMOTE_DST = 2,
    PAIR_STRIDED = 4, /* sections with gaps are allowed */
};

/* A remote side that a slot names is NULL. */
rdma_status_t rdmai_f_pair(struct call call, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                           const size_t *bytes, unsigned pairing, struct layout *layout);

/* The bytes that one side's blocks cover, around the start of the first. */
struct reach {
    size_t below, above;
};

/* For a layout with blocks. False if they add up to, or span, more than any memory. */
bool rdmai_f_measure(const struct layout *layout, bool of_src, struct reach *reach);

/* Makes the source last until the fence, by a copy without gaps unless it is sure to. */
rdma_status_t rdmai_f_capture(rdma_t *ctx, struct layout *layout);

/* Whether the source could be a compiler's temporary, of which the library would keep no copy. */
static inline bool needs_capture(rdma_t *ctx, const void *src, size_t total)
{
    return total > RDMA_INLINE_MAX && rdma_needs_capture(ctx, src, 1);
}

/* Refuses a remote side whose elements lie elsewhere in `pid`'s array than in the caller's. Without
 * a layout, only the first element counts. */
rdma_status_t rdmai_f_check_remote(struct call call, int pid, const CFI_cdesc_t *argument,
                                   bool is_src, const struct layout *layout);

/* RDMA_TYPE_BYTE for elements that the library cannot compute with. */
rdma_type_t rdmai_f_type_of(const CFI_cdesc_t *argument);

#endif
