/* Running a halo plan. */
#include "fortran/plan.h"

#include <stdio.h>

static bool contains(const size_t *numbers, int count, size_t number)
{
    while (count > 0 && numbers[count - 1] != number)
        count--;
    return count > 0;
}

/* An array of another rank than its field may split the field's dimensions and cells, or join them.
 * Either way, every stride of the one with fewer dimensions is a stride of the other. */
static bool is_reshaped(const CFI_cdesc_t *argument, const struct expected *expected)
{
    size_t own[CFI_MAX_RANK + 1];
    size_t field[RDMA_MAX_DIMS + 1];
    rdmai_f_strides(argument, own);
    own[argument->rank] = field[expected->rank] = expected->size;
    for (int d = expected->rank - 1; d >= 0; d--)
        field[d] = field[d + 1] / expected->extents[d];
    bool splits = true;
    bool joins = true;
    for (int d = 0; d < expected->rank; d++)
        splits = splits && contains(own, argument->rank + 1, field[d]);
    for (int d = 1; d < argument->rank; d++)
        joins = joins && contains(field, expected->rank + 1, own[d]);
    return splits || joins;
}

static rdma_status_t check_shape(const char *role, const CFI_cdesc_t *argument,
                                 const struct expected *expected)
{
    if (argument->rank != expected->rank) {
        if (expected->rank > 0 && expected->size > 0 && !is_reshaped(argument, expected))
            return REFUSE(RDMA_ERR_RANGE,
                          "%s has rank %d, and its shape does not fit the plan's field of rank %d",
                          role, argument->rank, expected->rank);
        return RDMA_SUCCESS;
    }
    for (int d = 0; d < expected->rank; d++) {
        const ptrdiff_t extent = argument->dim[d].extent;
        if (extent >= 0 && (size_t)extent != expected->extents[d])
            return REFUSE(RDMA_ERR_RANGE,
                          "%s has %td cells in dimension %d, but the plan's field has %zu", role,
                          extent, d + 1, expected->extents[d]);
    }
    return RDMA_SUCCESS;
}

/* A field's numbers may be the parts of a complex or a derived type. */
static rdma_status_t check_field(const char *role, const CFI_cdesc_t *argument, size_t size,
                                 const struct expected *expected)
{
    if (expected->type != RDMA_TYPE_BYTE) {
        const rdma_type_t type = real_type(rdmai_f_type_of(argument));
        if (type != RDMA_TYPE_BYTE && type != real_type(expected->type))
            return REFUSE(RDMA_ERR_ARGUMENT, "%s has another type than the plan's field", role);
    }
    TRY(check_shape(role, argument, expected));
    if (size != UNKNOWN_SIZE && size != expected->size)
        return REFUSE(RDMA_ERR_RANGE, "%s has %zu bytes, but the plan's field has %zu", role, size,
                      expected->size);
    return RDMA_SUCCESS;
}

/* An array of at least its boxes' rank has a dimension for each of their strides. */
static rdma_status_t check_strides(const char *role, const CFI_cdesc_t *argument,
                                   const size_t *strides, const struct expected *expected)
{
    for (int d = 0; argument->rank >= expected->rank && d < expected->rank; d++) {
        const size_t stride = (size_t)expected->strides[d];
        if (stride > 1 && !contains(strides, argument->rank, stride * expected->cell))
            return REFUSE(RDMA_ERR_RANGE,
                          "%s has another shape than its boxes, whose stride(%d) is %zu cells",
                          role, d + 1, stride);
    }
    return RDMA_SUCCESS;
}

/* If the array has more dimensions than the ids or positions, its first ones must make up a cell.
 * If it has more than that and the ids explain, the plan's cells must fill it, or it would have
 * components that no exchange reaches. */
static rdma_status_t check_cells(const char *role, const CFI_cdesc_t *argument, size_t size,
                                 size_t needed, const struct expected *expected)
{
    const bool has_ids = expected->kind == ARRAY_OF_IDS;
    const int id_rank = has_ids && expected->rank > 1 ? expected->rank : 1;
    if (expected->type != RDMA_TYPE_BYTE && expected->type != rdmai_f_type_of(argument))
        return REFUSE(RDMA_ERR_ARGUMENT, "%s has another type than the plan's mold", role);
    if (size < needed)
        return REFUSE(RDMA_ERR_RANGE, "%s has %zu bytes, but the plan%s %zu", role, size,
                      has_ids ? "'s field has" : " needs", needed);
    if (argument->rank <= id_rank || needed == 0 || expected->cell == 0)
        return RDMA_SUCCESS;
    size_t strides[CFI_MAX_RANK];
    rdmai_f_strides(argument, strides);
    int inner = argument->rank - 1; /* the dimensions inside a cell */
    while (inner >= 0 && strides[inner] != expected->cell)
        inner--;
    if (inner < 0 && size != expected->cell)
        return REFUSE(RDMA_ERR_RANGE,
                      "the first dimensions of %s do not make up the plan's cell of %zu bytes",
                      role, expected->cell);
    if (!has_ids)
        return check_strides(role, argument, strides, expected);
    if (argument->rank - inner > id_rank && size != needed && size != UNKNOWN_SIZE)
        return REFUSE(RDMA_ERR_RANGE,
                      "%s has more dimensions than the ids, and %zu bytes where the plan's cells "
                      "have %zu; give the plan a width, or pass just those cells",
                      role, size, needed);
    return RDMA_SUCCESS;
}

static rdma_status_t check_array(const struct plan_handle *plan, int index, const char *role,
                                 const CFI_cdesc_t *argument, const struct expected *expected,
                                 void **data)
{
    struct array array;
    TRY(rdmai_f_contiguous(role, argument, &array));
    *data = array.base;
    if (is_address(argument))
        return RDMA_SUCCESS;
    if (expected->kind == ARRAY_OF_FIELD)
        return check_field(role, argument, array.size, expected);
    return check_cells(role, argument, array.size, rdma_halo_array_size(plan->halo, index),
                       expected);
}

/* Beyond its first arrays the handle has no shapes, nor the types of fields. */
static struct expected expected_at(const struct plan_handle *plan, int index)
{
    const struct expected *first = &plan->arrays[0];
    if (index < ARRAYS_MAX)
        return plan->arrays[index];
    if (first->kind == ARRAY_OF_IDS)
        return *first;
    const struct cell any = {.type = RDMA_TYPE_BYTE};
    const struct cell same = {.type = first->type, .size = first->cell};
    return expected_cells(ARRAY_OF_POSITIONS, first->kind == ARRAY_OF_FIELD ? any : same);
}

static rdma_status_t checked_address(const struct plan_handle *plan, int number,
                                     const CFI_cdesc_t *argument, void **addr)
{
    if (number < 1 || number > plan->narrays)
        return REFUSE(RDMA_ERR_ARGUMENT, "number is %d, but the plan has arrays 1 to %d", number,
                      plan->narrays);
    char role[sizeof "array -2147483648"];
    snprintf(role, sizeof role, "array %d", number);
    const struct expected expected = expected_at(plan, number - 1);
    return check_array(plan, number - 1, role, argument, &expected, addr);
}

RDMA_API void rdma_f_halo_address(const struct plan_handle *plan, int number,
                                  const CFI_cdesc_t *array, void **addr, int *status)
{
    void *checked = NULL;
    const rdma_status_t result = checked_address(plan, number, array, &checked);
    *addr = result ? NULL : checked;
    FINISH(context_of(plan), result, status);
}

static rdma_status_t read_list(const CFI_cdesc_t *argument, int count, void *const **list)
{
    struct array array;
    TRY(rdmai_f_contiguous("a list of addresses", argument, &array));
    if (array.size != (size_t)count * sizeof(void *))
        return REFUSE(RDMA_ERR_ARGUMENT, "a list has %td addresses, but %d are needed",
                      argument->dim[0].extent, count);
    *list = (void *const *)array.base;
    return RDMA_SUCCESS;
}

/* A scalar in the place of an ignored array is more likely a status. */
static bool is_ignored(const CFI_cdesc_t *argument, const struct expected *expected)
{
    return expected->kind == ARRAY_IGNORED && (argument->rank > 0 || is_address(argument));
}

/* Arrays in which a box or list plan has no cell may be left out. */
static rdma_status_t read_arrays(const struct plan_handle *plan,
                                 const CFI_cdesc_t *const arrays[ARRAYS_MAX], int given,
                                 void *data[ARRAYS_MAX])
{
    char role[] = "array 1";
    if (plan->narrays > ARRAYS_MAX)
        return REFUSE(RDMA_ERR_ARGUMENT, "the plan takes %d arrays; pass a list of their addresses",
                      plan->narrays);
    for (int i = 0; i < given || i < plan->narrays; i++) {
        const struct expected *expected = &plan->arrays[i];
        const bool is_needed = i < plan->narrays && (expected->kind != ARRAY_OF_POSITIONS ||
                                                     rdma_halo_array_size(plan->halo, i) > 0);
        data[i] = NULL;
        role[sizeof role - 2] = (char)('1' + i);
        if (arrays[i] && i < plan->narrays)
            TRY(check_array(plan, i, role, arrays[i], expected, &data[i]));
        else if (is_needed && i < given)
            return REFUSE(RDMA_ERR_ARGUMENT, "array %d is given, but not array %d", given, i + 1);
        else if (is_needed || (arrays[i] && !is_ignored(arrays[i], expected)))
            return REFUSE(RDMA_ERR_ARGUMENT,
                          "the plan takes %d arrays, but %d are given (a status needs status=)",
                          plan->narrays, given);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t start(rdma_status_t (*run)(rdma_halo_t *, void *const *),
                           const struct plan_handle *plan,
                           const CFI_cdesc_t *const arrays[ARRAYS_MAX])
{
    void *data[ARRAYS_MAX];
    void *const *list = data;
    int given = ARRAYS_MAX; /* the number of the last array that is present */
    if (!plan->halo)
        return run(NULL, NULL);
    while (given > 0 && !arrays[given - 1])
        given--;
    if (given == 1 && is_address_list(arrays[0]))
        TRY(read_list(arrays[0], plan->narrays, &list));
    else
        TRY(read_arrays(plan, arrays, given, data));
    return run(plan->halo, plan->narrays > 0 ? list : NULL);
}

#define ARRAY_PARAMETERS                                                                           \
    const CFI_cdesc_t *a1, const CFI_cdesc_t *a2, const CFI_cdesc_t *a3, const CFI_cdesc_t *a4,    \
        const CFI_cdesc_t *a5, const CFI_cdesc_t *a6, const CFI_cdesc_t *a7, const CFI_cdesc_t *a8
#define ARRAYS ((const CFI_cdesc_t *[ARRAYS_MAX]){a1, a2, a3, a4, a5, a6, a7, a8})

RDMA_API void rdma_f_halo_exchange(const struct plan_handle *plan, ARRAY_PARAMETERS, int *status)
{
    FINISH(context_of(plan), start(rdma_halo_exchange, plan, ARRAYS), status);
}

RDMA_API void rdma_f_halo_begin(const struct plan_handle *plan, ARRAY_PARAMETERS, int *status)
{
    FINISH(context_of(plan), start(rdma_halo_begin, plan, ARRAYS), status);
}

RDMA_API void rdma_f_halo_test(const struct plan_handle *plan, int *ready, int *status)
{
    *ready = 0;
    FINISH(context_of(plan), rdma_halo_test(plan->halo, ready), status);
}

RDMA_API void rdma_f_halo_end(const struct plan_handle *plan, int *status)
{
    FINISH(context_of(plan), rdma_halo_end(plan->halo), status);
}

RDMA_API void rdma_f_halo_set_op(const struct plan_handle *plan, int op, int *status)
{
    FINISH(context_of(plan), rdma_halo_set_op(plan->halo, (rdma_op_t)op), status);
}

RDMA_API void rdma_f_halo_set_name(const struct plan_handle *plan, const char *name, int *status)
{
    FINISH(context_of(plan), rdma_halo_set_name(plan->halo, name), status);
}

static rdma_status_t check_face(const struct plan_handle *plan, int face)
{
    if (face < 1 || face > plan->nfaces)
        return REFUSE(RDMA_ERR_ARGUMENT, "face is %d, but the plan has faces 1 to %d", face,
                      plan->nfaces);
    return RDMA_SUCCESS;
}

RDMA_API void rdma_f_halo_send_buffer(const struct plan_handle *plan, int face, void **buffer,
                                      int *status)
{
    const rdma_status_t own = check_face(plan, face);
    FINISH(context_of(plan), own ? own : rdma_halo_send_buffer(plan->halo, face - 1, buffer),
           status);
}

RDMA_API void rdma_f_halo_receive_buffer(const struct plan_handle *plan, int face, void **buffer,
                                         int *status)
{
    const rdma_status_t own = check_face(plan, face);
    FINISH(context_of(plan), own ? own : rdma_halo_receive_buffer(plan->halo, face - 1, buffer),
           status);
}

RDMA_API void rdma_f_halo_test_face(const struct plan_handle *plan, int face, int *arrived,
                                    int *status)
{
    const rdma_status_t own = check_face(plan, face);
    *arrived = 0;
    FINISH(context_of(plan), own ? own : rdma_halo_test_face(plan->halo, face - 1, arrived),
           status);
}

enum { BUFFERS = 4, SWAP_FIELDS = 3 };

struct swap_buffers {
    int nfields;
    size_t size;
    void *const *lists[BUFFERS];
    void *addresses[BUFFERS][SWAP_FIELDS];
};

static rdma_status_t swap_of_lists(const CFI_cdesc_t *const lists[BUFFERS], const size_t *bytes,
                                   struct swap_buffers *swap)
{
    if (!bytes)
        return REFUSE(RDMA_ERR_ARGUMENT, "lists of addresses need bytes=");
    swap->nfields = (int)lists[0]->dim[0].extent;
    swap->size = *bytes;
    for (int b = 0; b < BUFFERS; b++) {
        if (!is_address_list(lists[b]))
            return REFUSE(RDMA_ERR_ARGUMENT, "pass four lists of addresses, or none");
        TRY(read_list(lists[b], swap->nfields, &swap->lists[b]));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t swap_of_arrays(const CFI_cdesc_t *buffers[SWAP_FIELDS][BUFFERS],
                                    const size_t *bytes, struct swap_buffers *swap)
{
    static const char *const roles[] = {"send_start", "send_end", "receive_start", "receive_end"};
    for (int field = 0; field < SWAP_FIELDS; field++) {
        const CFI_cdesc_t *const *four = buffers[field];
        if (!four[0] && !four[1] && !four[2] && !four[3])
            continue;
        for (int b = 0; b < BUFFERS; b++) {
            struct array array;
            if (!four[b])
                return REFUSE(RDMA_ERR_ARGUMENT, "field %d has no %s (a status needs status=)",
                              field + 1, roles[b]);
            TRY(rdmai_f_sized(roles[b], four[b], bytes, &array));
            if (field + b > 0 && array.size != swap->size)
                return REFUSE(RDMA_ERR_RANGE,
                              "field %d's %s has %zu bytes, but the first buffer has %zu",
                              field + 1, roles[b], array.size, swap->size);
            swap->size = array.size;
            swap->addresses[b][swap->nfields] = array.base;
            swap->lists[b] = swap->addresses[b];
        }
        swap->nfields++;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t run_swap(const struct plan_handle *plan, bool split,
                              const CFI_cdesc_t *buffers[SWAP_FIELDS][BUFFERS], const size_t *bytes)
{
    struct swap_buffers swap = {0};
    const rdma_status_t own = is_address_list(buffers[0][0]) && !buffers[1][0] && !buffers[2][0]
                                  ? swap_of_lists(buffers[0], bytes, &swap)
                                  : swap_of_arrays(buffers, bytes, &swap);
    if (own && split)
        return rdma_halo_refuse_swap_begin(plan->halo, own, rdmai_f_take_cause());
    if (own)
        return rdma_halo_refuse_swap(plan->halo, own, "rdma_halo_swap", rdmai_f_take_cause());
    return (split ? rdma_halo_swap_begin : rdma_halo_swap)(
        plan->halo, swap.nfields, swap.size, (const void *const *)swap.lists[0],
        (const void *const *)swap.lists[1], swap.lists[2], swap.lists[3]);
}

#define FIELD_PARAMETERS(n)                                                                        \
    const CFI_cdesc_t *send_start##n, const CFI_cdesc_t *send_end##n,                              \
        const CFI_cdesc_t *receive_start##n, const CFI_cdesc_t *receive_end##n
#define FIELD(n)                                                                                   \
    {                                                                                              \
        send_start##n, send_end##n, receive_start##n, receive_end##n                               \
    }

RDMA_API void rdma_f_halo_swap(const struct plan_handle *plan, FIELD_PARAMETERS(1),
                               FIELD_PARAMETERS(2), FIELD_PARAMETERS(3), const size_t *bytes,
                               int *status)
{
    const CFI_cdesc_t *buffers[SWAP_FIELDS][BUFFERS] = {FIELD(1), FIELD(2), FIELD(3)};
    FINISH(context_of(plan), run_swap(plan, false, buffers, bytes), status);
}

RDMA_API void rdma_f_halo_swap_begin(const struct plan_handle *plan, FIELD_PARAMETERS(1),
                                     FIELD_PARAMETERS(2), FIELD_PARAMETERS(3), const size_t *bytes,
                                     int *status)
{
    const CFI_cdesc_t *buffers[SWAP_FIELDS][BUFFERS] = {FIELD(1), FIELD(2), FIELD(3)};
    FINISH(context_of(plan), run_swap(plan, true, buffers, bytes), status);
}
