/* What the C side of the Fortran module shares.
 *
 * Each rdma_f_ function is called straight from the user's code, through an interface in the
 * module. A Fortran wrapper in between would make gfortran copy a section such as p(:)%x into a
 * temporary. An absent optional argument arrives as NULL, and a handle type as a pointer to its
 * first member. */
#ifndef RDMAI_FORTRAN_BINDING_H
#define RDMAI_FORTRAN_BINDING_H

#include "fortran/descriptor.h"
#include "layout/layout.h"

#include <rdma_binding.h>

/* Records why the binding refuses its arguments, and evaluates to `status`. FINISH reports it. */
#define REFUSE(status, ...) (rdmai_f_record_cause(__VA_ARGS__), (status))

void rdmai_f_record_cause(const char *format, ...) COLD PRINTF_LIKE(1, 2);

/* The cause that REFUSE has recorded in this call, or NULL. The caller must report it. */
const char *rdmai_f_take_cause(void) COLD;

/* Every rdma_f_ function ends with one of these. They report a refusal of the binding's own, as the
 * library has reported its errors already. Then they set `*status`, or stop the program if there is
 * an error and no status. The second also tells the other processes, which are waiting in the
 * collective call that the caller has not made. */
#define FINISH(ctx, result, status) finish(ctx, result, status, __func__, rdma_report_error)
#define FINISH_COLLECTIVE(ctx, result, status)                                                     \
    finish(ctx, result, status, __func__, rdma_refuse_collective)

typedef rdma_status_t (*reporter_t)(rdma_t *ctx, rdma_status_t status, const char *call,
                                    const char *cause);

void rdmai_f_fail(rdma_t *ctx, rdma_status_t result, int *status, const char *function,
                  reporter_t report) COLD;

static inline void finish(rdma_t *ctx, rdma_status_t result, int *status, const char *function,
                          reporter_t report)
{
    if (UNLIKELY(result))
        rdmai_f_fail(ctx, result, status, function, report);
    else if (status)
        *status = RDMA_SUCCESS;
}

#define UNKNOWN_SIZE SIZE_MAX
#define UNKNOWN_SIZE_CAUSE                                                                         \
    "%s is a type(c_ptr), an assumed-size array or a section like a(n:n-2), so its size is "       \
    "unknown; pass %s"

/* An argument's bytes in array element order. dims[0] has stride 1, and dimensions with no gap
 * between them are merged, so a contiguous argument has only dims[0]. */
struct array {
    char *base;
    size_t size; /* unknown for a type(c_ptr) and for an assumed-size array */
    int ndims;
    struct level dims[CFI_MAX_RANK + 1];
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
rdma_status_t rdmai_f_describe(const char *role, const CFI_cdesc_t *argument, struct array *array);

/* The same, and refuses a section with gaps. */
rdma_status_t rdmai_f_contiguous(const char *role, const CFI_cdesc_t *argument,
                                 struct array *array);

/* The same, and sets the size to `*bytes`. Without `bytes`, the argument's own size must be known.
 */
rdma_status_t rdmai_f_sized(const char *role, const CFI_cdesc_t *argument, const size_t *bytes,
                            struct array *array);

rdma_status_t rdmai_f_check_bytes(const size_t *bytes);

/* Refuses two arguments of different types, which `roles` names. A type(c_ptr) suits any. */
rdma_status_t rdmai_f_check_types(const char *roles, const CFI_cdesc_t *one,
                                  const CFI_cdesc_t *other);

/* Refuses a source that the library cannot compute with. */
rdma_status_t rdmai_f_check_numbers(const CFI_cdesc_t *src);

/* Refuses a result that has gaps, no room for `size` bytes, or another type than `like`. That is
 * NULL if the program has stated the size, which an assumed-size array needs. */
rdma_status_t rdmai_f_check_result(const char *role, const CFI_cdesc_t *result,
                                   const CFI_cdesc_t *like, size_t size);

/* The bytes of one step in each dimension of a contiguous argument. */
void rdmai_f_strides(const CFI_cdesc_t *argument, size_t strides[CFI_MAX_RANK]);

/* An argument without its gaps, for a call that is done with it on return. A contiguous dummy
 * would not do: gfortran 12 then leaves the gaps in p%y, and passes the address of p. `ctx`
 * may be NULL. */
struct packed {
    const CFI_cdesc_t *argument; /* the caller's own, or `descriptor` */
    size_t size;
    void *copy; /* for the caller to free, also after a refusal */
    CFI_CDESC_T(1) descriptor;
    void *addendum; /* NULL; flang's descriptors have this member after their dimensions */
};

rdma_status_t rdmai_f_pack(rdma_t *ctx, const char *role, const CFI_cdesc_t *argument,
                           struct packed *packed);

/* The same, for a call that counts elements. */
struct elements {
    const void *first;
    size_t count;
    void *copy; /* for the caller to free, also after a refusal */
};

rdma_status_t rdmai_f_elements(rdma_t *ctx, const char *role, const CFI_cdesc_t *argument,
                               struct elements *list);

/* The same, for integers of 4 or 8 bytes that the host can read. */
rdma_status_t rdmai_f_integers(rdma_t *ctx, const char *role, const CFI_cdesc_t *argument,
                               struct elements *list);

static inline int64_t integer_at(const CFI_cdesc_t *argument, const struct elements *list, size_t i)
{
    return argument->elem_len == sizeof(int64_t) ? ((const int64_t *)list->first)[i]
                                                 : ((const int32_t *)list->first)[i];
}

/* Both sides of a copy, as the strided calls take them. */
struct copy_sides {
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

/* Checks the two sides of a copy against each other. A remote side that a slot names is NULL. */
rdma_status_t rdmai_f_pair(const CFI_cdesc_t *src, const CFI_cdesc_t *dst, const size_t *bytes,
                           unsigned pairing, struct copy_sides *sides);

/* The bytes that one side of a copy covers. False if they are more than any memory has. */
static inline bool measure_side(const struct copy_sides *sides, bool of_src, struct reach *reach)
{
    struct layout layout = {.block = sides->size, .levels = (size_t)sides->ndims};
    for (int d = 0; d < sides->ndims; d++) {
        const rdma_dim_t dim = sides->dims[d];
        layout.level[d] = (struct level){dim.count, of_src ? dim.src_stride : dim.dst_stride};
    }
    return rdmai_layout_measure(&layout, (size_t)1 << 48, reach);
}

/* Makes the source last until the fence: one that may be a temporary is replaced by a packed copy.
 */
rdma_status_t rdmai_f_capture(rdma_t *ctx, struct copy_sides *sides);

/* Whether the source may be a compiler's temporary that is too large for the library to capture. */
static inline bool needs_capture(rdma_t *ctx, const void *src, size_t total)
{
    return total > RDMA_INLINE_MAX && rdma_needs_capture(ctx, src, 1);
}

/* Refuses a remote side whose elements lie elsewhere in `pid`'s array than in the caller's. Without
 * `sides`, only the first element counts. */
rdma_status_t rdmai_f_check_remote(rdma_t *ctx, int pid, const CFI_cdesc_t *argument, bool is_src,
                                   const struct copy_sides *sides);

/* RDMA_TYPE_BYTE for elements that the library cannot compute with. */
rdma_type_t rdmai_f_type_of(const CFI_cdesc_t *argument);

#endif
