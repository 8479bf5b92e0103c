#include "life_cycle.h"

#include <string.h>

#define CELL sizeof(int64_t)
#define CELLS ((size_t)LIFE_CELLS)

/* Where the transfers lie in `from` and `to`, in cells. */
enum { AT_GET = LIFE_CELLS, AT_SUM = 2 * LIFE_CELLS, AT_SMALL = 3 * LIFE_CELLS, SMALL = 100 };

static int64_t cell_of(int pid, size_t index)
{
    return (int64_t)pid * LIFE_SPAN + (int64_t)index + 1;
}

static void expect_cells(struct life *life, const int64_t *cells, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        life->wrong |= cells[i] != cell_of(life->prev, first + i);
}

void life_prepare(struct life *life, MPI_Comm comm)
{
    memset(life, 0, sizeof *life);
    life->comm = comm;
    MPI_Comm_rank(comm, &life->pid);
    MPI_Comm_size(comm, &life->nprocs);
    life->prev = (life->pid + life->nprocs - 1) % life->nprocs;
    life->next = (life->pid + 1) % life->nprocs;
    for (size_t i = 0; i < LIFE_SPAN; i++)
        life->from[i] = cell_of(life->pid, i);
}

static rdma_status_t init(struct life *life)
{
    return rdma_init(life->comm, &life->ctx);
}

static rdma_status_t register_from(struct life *life)
{
    return rdma_register_global(life->ctx, life->from, sizeof life->from, NULL);
}

static rdma_status_t register_unequal(struct life *life)
{
    return rdma_register_global(life->ctx, life->to, sizeof life->to - (size_t)life->pid,
                                &life->slot);
}

static rdma_status_t name(struct life *life)
{
    return rdma_set_region_name(life->ctx, life->slot, "to");
}

static rdma_status_t allocate(struct life *life)
{
    return rdma_alloc(life->ctx, CELLS * CELL, RDMA_HOST, (void **)&life->block, NULL);
}

static rdma_status_t put(struct life *life)
{
    return rdma_put(life->ctx, life->from, life->next, life->to, CELLS * CELL);
}

static rdma_status_t put_to_block(struct life *life)
{
    return rdma_put_copy(life->ctx, life->from, life->next, life->block, CELLS * CELL);
}

static rdma_status_t get(struct life *life)
{
    return rdma_get(life->ctx, life->prev, life->from + AT_GET, life->to + AT_GET, CELLS * CELL);
}

static rdma_status_t accumulate(struct life *life)
{
    return rdma_accumulate(life->ctx, life->from + AT_SUM, life->next, life->to + AT_SUM, CELLS,
                           RDMA_TYPE_INT64, RDMA_OP_SUM);
}

static const rdma_dim_t every_other = {SMALL / 2, 2 * CELL, 2 * CELL};

static rdma_status_t put_even_cells(struct life *life)
{
    return rdma_put_strided(life->ctx, life->from + AT_SMALL, life->next, life->to + AT_SMALL, CELL,
                            1, &every_other);
}

static rdma_status_t get_odd_cells(struct life *life)
{
    return rdma_get_strided(life->ctx, life->prev, life->from + AT_SMALL + 1,
                            life->to + AT_SMALL + 1, CELL, 1, &every_other);
}

static rdma_status_t send_small(struct life *life)
{
    return rdma_send(life->ctx, life->from, life->next, CELL);
}

static rdma_status_t send_large(struct life *life)
{
    return rdma_send(life->ctx, life->from, life->next, CELLS * CELL);
}

/* It comes after the accumulate to the same cells, and leaves them as they are. */
static rdma_status_t fetch_sums(struct life *life)
{
    for (size_t i = 0; i < CELLS; i++) {
        life->old[i] = (int64_t)(AT_SUM + i); /* the call captures these indices */
        life->pids[i] = life->next;
    }
    const rdma_indices_t list = {life->slot, CELLS, life->old, .pids = life->pids};
    return rdma_fetch_op_indexed(life->ctx, &(int64_t){0}, 1, &list, life->old, RDMA_TYPE_INT64,
                                 RDMA_OP_OR);
}

static rdma_status_t reduce_small(struct life *life)
{
    return rdma_allreduce(life->ctx, &(int64_t){1}, &life->total, 1, RDMA_TYPE_INT64, RDMA_OP_SUM);
}

static rdma_status_t reduce_large(struct life *life)
{
    return rdma_allreduce(life->ctx, life->from, life->least, CELLS, RDMA_TYPE_INT64, RDMA_OP_MIN);
}

static rdma_status_t check_superstep(struct life *life, rdma_status_t status)
{
    const rdma_message_t *messages = NULL;
    size_t count = 0;
    if (status) {
        const bool refused = status == RDMA_ERR_NO_MEMORY;
        life->wrong |= refused && (life->to[0] || life->to[AT_GET] || life->to[AT_SMALL]);
        return status;
    }
    expect_cells(life, life->to, 0, AT_SMALL + SMALL);
    expect_cells(life, life->block, 0, CELLS);
    for (size_t i = 0; i < CELLS; i++)
        life->wrong |= life->old[i] != life->from[AT_SUM + i];
    life->wrong |= rdma_inbox(life->ctx, &messages, &count) || count != 2;
    for (size_t i = 0; i < count; i++)
        expect_cells(life, messages[i].data, 0, i == 0 ? 1 : CELLS);
    memset(life->to, 0, sizeof life->to);
    memset(life->block, 0, CELLS * CELL);
    return RDMA_SUCCESS;
}

static rdma_status_t check_global_superstep(struct life *life, rdma_status_t status)
{
    if (check_superstep(life, status))
        return status;
    life->wrong |= life->total != life->nprocs;
    for (size_t i = 0; i < CELLS; i++)
        life->wrong |= life->least[i] != cell_of(0, i);
    life->total = 0;
    memset(life->least, 0, sizeof life->least);
    return RDMA_SUCCESS;
}

static rdma_status_t fence(struct life *life)
{
    return check_global_superstep(life, rdma_fence(life->ctx));
}

static rdma_status_t split_fence(struct life *life)
{
    const rdma_status_t status = rdma_fence_begin(life->ctx);
    return check_global_superstep(life, status ? status : rdma_fence_end(life->ctx));
}

static rdma_status_t peer_fence(struct life *life)
{
    return check_superstep(life, rdma_fence_peers(life->ctx, (int[]){life->prev, life->next}, 2));
}

static rdma_status_t create_grid(struct life *life)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {life->nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = CELL, .interior = {CELLS}, .lo = {CELLS}};
    return rdma_halo_create(life->ctx, &grid, 1, &field, 0, &life->grid);
}

static rdma_status_t create_index(struct life *life)
{
    const int64_t ids[] = {life->pid, life->prev};
    return rdma_halo_create_index(life->ctx, 1, 1, ids, RDMA_TYPE_INT64, 1, 0, &life->index);
}

static rdma_status_t exchange_grid(struct life *life)
{
    memcpy(life->to + CELLS, life->from, CELLS * CELL);
    rdma_status_t status = rdma_halo_begin(life->grid, (void *[]){life->to});
    if (!status)
        status = rdma_halo_end(life->grid);
    if (!status)
        expect_cells(life, life->to, 0, CELLS);
    return status;
}

static rdma_status_t exchange_index(struct life *life)
{
    life->to[0] = life->from[0];
    const rdma_status_t status = rdma_halo_exchange(life->index, (void *[]){life->to});
    if (!status)
        expect_cells(life, life->to + 1, 0, 1);
    return status;
}

static rdma_status_t destroy_grid(struct life *life)
{
    return rdma_halo_destroy(life->grid);
}

static rdma_status_t free_block(struct life *life)
{
    return rdma_free(life->ctx, life->block);
}

static rdma_status_t deregister(struct life *life)
{
    return rdma_deregister(life->ctx, life->slot);
}

static rdma_status_t finalize(struct life *life)
{
    const rdma_status_t status = rdma_finalize(life->ctx);
    if (!status)
        life->ctx = NULL;
    return status;
}

/* clang-format off */
#define TRANSFERS {put, false}, {put_to_block, false}, {get, false}, {accumulate, false}, \
    {put_even_cells, false}, {get_odd_cells, false}, {send_small, false}, {send_large, false}, \
    {fetch_sums, false}
#define COLLECTIVES {reduce_small, false}, {reduce_large, false}

const struct step life_steps[] = {
    {init, true}, {register_from, true}, {register_unequal, true}, {name, false}, {allocate, true},
    TRANSFERS, COLLECTIVES, {fence, true},
    TRANSFERS, {peer_fence, false},
    TRANSFERS, COLLECTIVES, {split_fence, true},
    {create_grid, true}, {create_index, true}, {exchange_grid, false}, {exchange_index, false},
    {destroy_grid, true}, {free_block, true}, {deregister, true}, {finalize, true}, {NULL, false}};
/* clang-format on */

rdma_status_t life_run(struct life *life)
{
    rdma_status_t status = RDMA_SUCCESS;
    for (const struct step *step = life_steps; step->run && !status; step++)
        status = step->run(life);
    return status;
}
