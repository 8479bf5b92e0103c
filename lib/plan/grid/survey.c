/* Makes sure that all processes mean the same grid, and finds out whose blocks the ghosts reach. */
#include "plan/grid/grid.h"

#define DISAGREE(spec, ...) FAIL(&(spec)->ctx->job, RDMA_ERR_MISMATCH, __VA_ARGS__)

struct grid_header {
    rdma_grid_t grid;
    unsigned flags;
    int nfields;
};

static const char *differing_member(const rdma_field_t *a, const rdma_field_t *b)
{
    const struct {
        bool differs;
        const char *name;
    } members[] = {
        {a->elem_size != b->elem_size, "elem_size"},
        {a->order != b->order, "order"},
        {a->parity != b->parity, "parity"},
        {a->parity_dims != b->parity_dims, "parity_dims"},
        {a->compact != b->compact, "compact"},
        {a->wire != b->wire, "wire"},
        {a->type != b->type, "type"},
        {a->scale != b->scale, "scale"},
    };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (members[i].differs)
            return members[i].name;
    }
    return NULL;
}

static rdma_status_t compare_headers(struct grid_spec *spec, const struct grid_header *other,
                                     int pid)
{
    const rdma_grid_t *grid = &spec->grid;
    const int own = spec->ctx->job.pid;
    if (other->grid.ndims != grid->ndims)
        return DISAGREE(spec, "the grid has %d dimensions on pid %d, but %d on pid %d",
                        other->grid.ndims, pid, grid->ndims, own);
    for (int d = 0; d < grid->ndims; d++) {
        if (other->grid.procs[d] != grid->procs[d])
            return DISAGREE(spec, "dimension %d has %d processes on pid %d, but %d on pid %d", d,
                            other->grid.procs[d], pid, grid->procs[d], own);
        if (other->grid.periodic[d] != grid->periodic[d])
            return DISAGREE(spec, "dimension %d is periodic on only one of pid %d and pid %d", d,
                            pid, own);
    }
    if (other->flags != spec->flags)
        return DISAGREE(spec, "pid %d and pid %d pass different flags", pid, own);
    if (other->nfields != spec->nfields)
        return DISAGREE(spec, "nfields is %d on pid %d, but %d on pid %d", other->nfields, pid,
                        spec->nfields, own);
    return RDMA_SUCCESS;
}

static rdma_status_t compare_specs(struct grid_spec *spec, const struct eager_message *eager)
{
    struct grid_header header;
    memcpy(&header, eager->bytes, sizeof header);
    TRY(compare_headers(spec, &header, eager->pid));
    for (int i = 0; i < spec->nfields; i++) {
        rdma_field_t field;
        memcpy(&field, eager->bytes + sizeof header + (size_t)i * sizeof field, sizeof field);
        const char *member = differing_member(&field, &spec->fields[i]);
        if (member)
            return DISAGREE(spec, "field %d's %s differs between pid %d and pid %d", i, member,
                            eager->pid, spec->ctx->job.pid);
    }
    return RDMA_SUCCESS;
}

/* If each process agrees with the one before it, all agree. */
static rdma_status_t agree_on_spec(struct grid_spec *spec)
{
    rdma_t *ctx = spec->ctx;
    const struct grid_header header = {spec->grid, spec->flags, spec->nfields};
    const struct eager_list *in = NULL;
    struct sparse_list sparse = {0};
    if (ctx->job.pid + 1 < ctx->job.nprocs) {
        rdmai_sparse_add(&sparse, ctx->job.pid + 1, &header, sizeof header);
        rdmai_sparse_add(&sparse, ctx->job.pid + 1, spec->fields,
                         (size_t)spec->nfields * sizeof *spec->fields);
    }
    TRY(rdmai_sparse_exchange(ctx, PLAN_GRID, RDMA_SUCCESS, &sparse, NULL, &in));
    const rdma_status_t own = in->count ? compare_specs(spec, &in->items[0]) : RDMA_SUCCESS;
    return rdmai_sparse_exchange(ctx, PLAN_GRID, own, NULL, NULL, NULL);
}

static void set_block(struct grid_spec *spec, int field, int d, int coord, size_t cells)
{
    spec->blocks[d][(size_t)coord * (size_t)spec->nfields + (size_t)field] = cells;
}

static bool reaches_further(const struct grid_spec *spec, int field, int d, int direction, int hops)
{
    size_t width = direction < 0 ? spec->fields[field].lo[d] : spec->fields[field].hi[d];
    int coord = next_coord(&spec->grid, d, spec->coords[d], direction);
    for (; hops > 0 && coord >= 0; hops--, coord = next_coord(&spec->grid, d, coord, direction))
        width -= min_size(width, block_at(spec, field, d, coord));
    return width > 0 && coord >= 0;
}

/* Whether this process needs the extents of blocks that are more than `hops` away. */
static bool needs_more(const struct grid_spec *spec, int hops)
{
    for (int d = 0; d < spec->grid.ndims; d++) {
        for (int field = 0; 2 * hops + 1 < spec->grid.procs[d] && field < spec->nfields; field++) {
            if (spec->fields[field].parity_dims >> d & 1 ||
                reaches_further(spec, field, d, -1, hops) ||
                reaches_further(spec, field, d, 1, hops))
                return true;
        }
    }
    return false;
}

/* Sends our interior extents to the processes `hops` away along each dimension, taken as a ring. */
static void send_blocks(const struct grid_spec *spec, int hops, struct sparse_list *sparse)
{
    for (int d = 0; d < spec->grid.ndims; d++) {
        const int procs = spec->grid.procs[d];
        const int sides = 2 * hops < procs ? 2 : 2 * hops == procs;
        for (int side = 0; side < sides; side++) {
            int coords[RDMA_MAX_DIMS];
            memcpy(coords, spec->coords, sizeof coords);
            coords[d] = (coords[d] + (side ? procs - hops : hops)) % procs;
            for (int field = 0; field < spec->nfields; field++)
                rdmai_sparse_add(sparse, pid_at(&spec->grid, coords), spec->fields[field].interior,
                                 sizeof spec->fields[field].interior);
        }
    }
}

static rdma_status_t receive_blocks(struct grid_spec *spec, const struct eager_message *eager)
{
    int coords[RDMA_MAX_DIMS] = {0};
    coords_of(&spec->grid, eager->pid, coords);
    int along = 0;
    while (along < spec->grid.ndims - 1 && coords[along] == spec->coords[along])
        along++;
    for (int field = 0; field < spec->nfields; field++) {
        const size_t *own = spec->fields[field].interior;
        size_t other[RDMA_MAX_DIMS];
        memcpy(other, eager->bytes + (size_t)field * sizeof other, sizeof other);
        set_block(spec, field, along, coords[along], other[along]);
        for (int d = 0; d < spec->grid.ndims; d++) {
            if (d != along && other[d] != own[d])
                return DISAGREE(
                    spec,
                    "field %d has %zu cells in dimension %d on pid %d, but %zu on pid %d, "
                    "so their faces across dimension %d disagree",
                    field, own[d], d, spec->ctx->job.pid, other[d], eager->pid, along);
        }
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_survey(struct grid_spec *spec)
{
    TRY(agree_on_spec(spec));
    for (int field = 0; field < spec->nfields; field++) {
        for (int d = 0; d < spec->grid.ndims; d++)
            set_block(spec, field, d, spec->coords[d], spec->fields[field].interior[d]);
    }
    bool more = true;
    for (int hops = 1; more; hops++) {
        const struct eager_list *in = NULL;
        struct sparse_list sparse = {0};
        send_blocks(spec, hops, &sparse);
        TRY(rdmai_sparse_exchange(spec->ctx, PLAN_GRID, RDMA_SUCCESS, &sparse, NULL, &in));
        rdma_status_t own = RDMA_SUCCESS;
        for (size_t i = 0; !own && i < in->count; i++)
            own = receive_blocks(spec, &in->items[i]);
        more = needs_more(spec, hops);
        TRY(rdmai_sparse_exchange(spec->ctx, PLAN_GRID, own, NULL, &more, NULL));
    }
    return RDMA_SUCCESS;
}
