/* List plans. Fortran gives the positions of all lists end to end, and counts them from 1. */
#include "fortran/plan.h"

#include <inttypes.h>
#include <stdlib.h>

/* The lists as C takes them. The caller frees all three pointers, also after a refusal. */
struct lists {
    int count;
    rdma_list_t *lists;
    int64_t *send, *receive;
};

static rdma_status_t count_from_zero(const char *role, const CFI_cdesc_t *argument,
                                     const struct elements *given, size_t needed, int64_t **result)
{
    if (given->count != needed)
        return REFUSE(RDMA_ERR_RANGE, "%s has %zu positions, but the lists' n%s add up to %zu",
                      role, given->count, role, needed);
    int64_t *positions = *result = malloc((needed + 1) * sizeof *positions);
    if (!positions)
        return REFUSE(RDMA_ERR_NO_MEMORY, "no memory for %zu positions", needed);
    for (size_t i = 0; i < needed; i++) {
        const int64_t position = integer_at(argument, given, i);
        if (UNLIKELY(position < 1))
            return REFUSE(RDMA_ERR_ARGUMENT, "%s(%zu) is %" PRId64 ", but positions start at 1",
                          role, i + 1, position);
        positions[i] = position - 1;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t read_positions(rdma_t *ctx, const char *role, const CFI_cdesc_t *argument,
                                    size_t needed, int64_t **result)
{
    struct elements given;
    rdma_status_t status = rdmai_f_integers(ctx, role, argument, &given);
    status = status ? status : count_from_zero(role, argument, &given, needed, result);
    free(given.copy);
    return status;
}

static rdma_status_t copy_lists(const struct elements *given, struct lists *all)
{
    all->count = (int)given->count;
    all->lists = calloc(given->count + 1, sizeof *all->lists);
    if (!all->lists || (size_t)all->count != given->count)
        return REFUSE(RDMA_ERR_NO_MEMORY, "no memory for %zu lists", given->count);
    if (given->count > 0)
        memcpy(all->lists, given->first, given->count * sizeof *all->lists);
    return RDMA_SUCCESS;
}

static rdma_status_t read_lists(rdma_t *ctx, const CFI_cdesc_t *lists, const CFI_cdesc_t *send,
                                const CFI_cdesc_t *receive, struct lists *all)
{
    struct elements given;
    rdma_status_t status = rdmai_f_elements(ctx, "lists", lists, &given);
    status = status ? status : copy_lists(&given, all);
    free(given.copy);
    TRY(status);

    size_t sent = 0;
    size_t received = 0;
    for (int i = 0; i < all->count; i++) {
        const rdma_list_t *list = &all->lists[i];
        if (list->nsend > PTRDIFF_MAX - sent || list->nreceive > PTRDIFF_MAX - received)
            return REFUSE(RDMA_ERR_ARGUMENT, "lists(%d) sends %td cells and receives %td", i + 1,
                          (ptrdiff_t)list->nsend, (ptrdiff_t)list->nreceive);
        sent += list->nsend;
        received += list->nreceive;
    }
    TRY(read_positions(ctx, "send", send, sent, &all->send));
    TRY(read_positions(ctx, "receive", receive, received, &all->receive));
    for (int i = all->count - 1; i >= 0; i--) {
        sent -= all->lists[i].nsend;
        received -= all->lists[i].nreceive;
        all->lists[i].send = all->send + sent;
        all->lists[i].receive = all->receive + received;
    }
    return RDMA_SUCCESS;
}

static void release(struct lists *all)
{
    free(all->lists);
    free(all->send);
    free(all->receive);
}

RDMA_API void rdma_f_halo_create_lists(rdma_t *const *ctx, const CFI_cdesc_t *lists,
                                       const CFI_cdesc_t *send, const CFI_cdesc_t *receive,
                                       const CFI_cdesc_t *mold, struct plan_handle *plan,
                                       const int *width, int *status)
{
    struct lists all = {0};
    struct cell cell;
    *plan = (struct plan_handle){.ctx = *ctx, .narrays = 1};
    rdma_status_t result = rdmai_f_read_cell(mold, width, &cell);
    result = result ? result : read_lists(*ctx, lists, send, receive, &all);
    if (result == RDMA_SUCCESS) {
        plan->arrays[0] = expected_cells(ARRAY_OF_POSITIONS, cell);
        result = rdma_halo_create_lists(*ctx, all.count, all.lists, cell.type, cell.numbers, 0,
                                        &plan->halo);
    }
    release(&all);
    FINISH_COLLECTIVE(*ctx, result, status);
}

RDMA_API void rdma_f_halo_set_lists(const struct plan_handle *plan, const CFI_cdesc_t *lists,
                                    const CFI_cdesc_t *send, const CFI_cdesc_t *receive,
                                    int *status)
{
    struct lists all = {0};
    rdma_status_t result =
        plan->halo ? read_lists(plan->ctx, lists, send, receive, &all) : RDMA_SUCCESS;
    result = result ? result : rdma_halo_set_lists(plan->halo, all.count, all.lists);
    release(&all);
    FINISH_COLLECTIVE(context_of(plan), result, status);
}
