/* Makes sure that all processes mean the same grid, and finds out whose blocks the ghosts reach. */
#include "halo/grid.h"

#define DISAGREE(layout, ...) FAIL(&(layout)->ctx->job, RDMA_ERR_MISMATCH, __VA_ARGS__)

struct heading {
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

static rdma_status_t compare_headings(struct layout *layout, const struct heading *other, int pid)
{
    const rdma_grid_t *grid = &layout->grid;
    const int own = layout->ctx->job.pid;
    if (other->grid.ndims != grid->ndims)
        return DISAGREE(layout, "the grid has %d dimensions on pid %d, but %d on pid %d",
                        other->grid.ndims, pid, grid->ndims, own);
    for (int d = 0; d < grid->ndims; d++) {
        if (other->grid.procs[d] != grid->procs[d])
            return DISAGREE(layout, "dimension %d has %d processes on pid %d, but %d on pid %d", d,
                            other->grid.procs[d], pid, grid->procs[d], own);
        if (other->grid.periodic[d] != grid->periodic[d])
            return DISAGREE(layout, "dimension %d is periodic on only one of pid %d and pid %d", d,
                            pid, own);
    }
    if (other->flags != layout->flags)
        return DISAGREE(layout, "pid %d and pid %d pass different flags", pid, own);
    if (other->nfields != layout->nfields)
        return DISAGREE(layout, "nfields is %d on pid %d, but %d on pid %d", other->nfields, pid,
                        layout->nfields, own);
    return RDMA_SUCCESS;
}

static rdma_status_t compare_layouts(struct layout *layout, const struct parcel *parcel)
{
    struct heading heading;
    memcpy(&heading, parcel->bytes, sizeof heading);
    TRY(compare_headings(layout, &heading, parcel->pid));
    for (int i = 0; i < layout->nfields; i++) {
        rdma_field_t field;
        memcpy(&field, parcel->bytes + sizeof heading + (size_t)i * sizeof field, sizeof field);
        const char *member = differing_member(&field, &layout->fields[i]);
        if (member)
            return DISAGREE(layout, "field %d's %s differs between pid %d and pid %d", i, member,
                            parcel->pid, layout->ctx->job.pid);
    }
    return RDMA_SUCCESS;
}

/* If each process agrees with the one before it, all agree. */
static rdma_status_t agree_on_layout(struct layout *layout)
{
    rdma_t *ctx = layout->ctx;
    const struct heading heading = {layout->grid, layout->flags, layout->nfields};
    const struct parcels *in = NULL;
    struct mail mail = {0};
    if (ctx->job.pid + 1 < ctx->job.nprocs) {
        rdmai_mail_write(&mail, ctx->job.pid + 1, &heading, sizeof heading);
        rdmai_mail_write(&mail, ctx->job.pid + 1, layout->fields,
                         (size_t)layout->nfields * sizeof *layout->fields);
    }
    TRY(rdmai_mail_exchange(ctx, PLAN_GRID, RDMA_SUCCESS, &mail, NULL, &in));
    const rdma_status_t own = in->count ? compare_layouts(layout, &in->items[0]) : RDMA_SUCCESS;
    return rdmai_mail_exchange(ctx, PLAN_GRID, own, NULL, NULL, NULL);
}

static void note_block(struct layout *layout, int field, int d, int coord, size_t cells)
{
    layout->blocks[d][(size_t)coord * (size_t)layout->nfields + (size_t)field] = cells;
}

static bool reaches_further(const struct layout *layout, int field, int d, int direction, int hops)
{
    size_t width = direction < 0 ? layout->fields[field].lo[d] : layout->fields[field].hi[d];
    int coord = next_coord(&layout->grid, d, layout->coords[d], direction);
    for (; hops > 0 && coord >= 0; hops--, coord = next_coord(&layout->grid, d, coord, direction))
        width -= min_size(width, block_at(layout, field, d, coord));
    return width > 0 && coord >= 0;
}

/* Whether we need to know more than the blocks up to `hops` away. */
static bool needs_more(const struct layout *layout, int hops)
{
    for (int d = 0; d < layout->grid.ndims; d++) {
        for (int field = 0; 2 * hops + 1 < layout->grid.procs[d] && field < layout->nfields;
             field++) {
            if (layout->fields[field].parity_dims >> d & 1 ||
                reaches_further(layout, field, d, -1, hops) ||
                reaches_further(layout, field, d, 1, hops))
                return true;
        }
    }
    return false;
}

/* Writes to the processes `hops` away on each of our grid lines, taken as rings. */
static void announce(const struct layout *layout, int hops, struct mail *mail)
{
    for (int d = 0; d < layout->grid.ndims; d++) {
        const int procs = layout->grid.procs[d];
        const int sides = 2 * hops < procs ? 2 : 2 * hops == procs;
        for (int side = 0; side < sides; side++) {
            int coords[RDMA_MAX_DIMS];
            memcpy(coords, layout->coords, sizeof coords);
            coords[d] = (coords[d] + (side ? procs - hops : hops)) % procs;
            for (int field = 0; field < layout->nfields; field++)
                rdmai_mail_write(mail, pid_at(&layout->grid, coords),
                                 layout->fields[field].interior,
                                 sizeof layout->fields[field].interior);
        }
    }
}

static rdma_status_t take_note(struct layout *layout, const struct parcel *parcel)
{
    int coords[RDMA_MAX_DIMS] = {0};
    coords_of(&layout->grid, parcel->pid, coords);
    int along = 0;
    while (along < layout->grid.ndims - 1 && coords[along] == layout->coords[along])
        along++;
    for (int field = 0; field < layout->nfields; field++) {
        const size_t *own = layout->fields[field].interior;
        size_t other[RDMA_MAX_DIMS];
        memcpy(other, parcel->bytes + (size_t)field * sizeof other, sizeof other);
        note_block(layout, field, along, coords[along], other[along]);
        for (int d = 0; d < layout->grid.ndims; d++) {
            if (d != along && other[d] != own[d])
                return DISAGREE(
                    layout,
                    "field %d has %zu cells in dimension %d on pid %d, but %zu on pid %d, "
                    "so their faces across dimension %d disagree",
                    field, own[d], d, layout->ctx->job.pid, other[d], parcel->pid, along);
        }
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_survey(struct layout *layout)
{
    TRY(agree_on_layout(layout));
    for (int field = 0; field < layout->nfields; field++) {
        for (int d = 0; d < layout->grid.ndims; d++)
            note_block(layout, field, d, layout->coords[d], layout->fields[field].interior[d]);
    }
    bool more = true;
    for (int hops = 1; more; hops++) {
        const struct parcels *in = NULL;
        struct mail mail = {0};
        announce(layout, hops, &mail);
        TRY(rdmai_mail_exchange(layout->ctx, PLAN_GRID, RDMA_SUCCESS, &mail, NULL, &in));
        rdma_status_t own = RDMA_SUCCESS;
        for (size_t i = 0; !own && i < in->count; i++)
            own = take_note(layout, &in->items[i]);
        more = needs_more(layout, hops);
        TRY(rdmai_mail_exchange(layout->ctx, PLAN_GRID, own, NULL, &more, NULL));
    }
    return RDMA_SUCCESS;
}
