/* The table of creation: what each kind of plan costs to create, beside one of its exchanges. */
#include "timing.h"

#include <rdma_halo.h>
#include <stdlib.h>

enum { CREATE, EXCHANGE, VARIANTS, IN_EXCHANGES = VARIANTS };
enum kind { GRID, BOXES, LISTS, INDEX, SHARED_POINTS, LIKE };

/* Blocks form a periodic plane that is ACROSS blocks wide. Each has ghosts one cell wide. */
enum { ACROSS = 50, BLOCK_EDGE = 4 };

static const char *const columns[] = {"create", "exchange", "create/exchange"};

static const struct row {
    const char *name;
    enum kind kind;
    size_t size;   /* the edge of a grid, all processes' blocks, or the cells that a process owns */
    size_t copies; /* of the next process's cells, which follow the owned ones */
} rows[] = {
    {"grid 1000^2", GRID, 1000, 0},
    {"boxes 1000", BOXES, 1000, 0},
    {"boxes 10^4", BOXES, 10000, 0},
    {"boxes 10^5", BOXES, 100000, 0},
    {"lists 32000", LISTS, 32000, 8000},
    {"index 32000", INDEX, 32000, 8000},
    {"index 10^6", INDEX, 1000000, 8000},
    {"shared 32000", SHARED_POINTS, 32000, 8000},
    {"shared 10^6", SHARED_POINTS, 1000000, 8000},
    {"like 32000", LIKE, 32000, 8000},
};

/* A cell with the position, or id, that determines its value. */
struct placed {
    size_t cell;
    int64_t position;
};

struct pattern {
    const struct bench *bench;
    struct row row;
    double *array;
    struct placed *sources, *targets; /* of the cells that travel */
    size_t nsources, ntargets;

    /* What the constructors take. */
    rdma_field_t field;
    rdma_box_t *interiors, *wholes;
    size_t nblocks;
    int64_t *ids, *send, *receive;

    rdma_halo_t *steady; /* the plan whose exchanges are timed, and the model for LIKE */
};

static void allocate_cells(struct pattern *p, size_t cells, size_t travelling)
{
    p->array = allocate(cells * sizeof *p->array);
    p->sources = allocate(travelling * sizeof *p->sources);
    p->targets = allocate(travelling * sizeof *p->targets);
}

/* Lists the ghosts and the outermost interior cells of a square block whose ghosts start at the
 * array's cell `offset`. */
static void add_block(struct pattern *p, size_t offset, const size_t *first, const size_t *period)
{
    const size_t side = p->field.interior[0] + 2;
    for (size_t i = 0; i < side; i++) {
        for (size_t j = 0; j < side; j++) {
            const size_t depth = lesser(lesser(i, side - 1 - i), lesser(j, side - 1 - j));
            const size_t y = (first[0] + i + period[0] - 1) % period[0];
            const size_t x = (first[1] + j + period[1] - 1) % period[1];
            const struct placed placed = {offset + i * side + j, (int64_t)(y * period[1] + x)};
            if (depth == 0)
                p->targets[p->ntargets++] = placed;
            else if (depth == 1)
                p->sources[p->nsources++] = placed;
        }
    }
}

static void describe_blocks(struct pattern *p, size_t edge, size_t total, size_t across)
{
    const size_t pid = (size_t)p->bench->pid;
    const size_t nprocs = (size_t)p->bench->nprocs;
    const size_t start = total * pid / nprocs;
    const size_t cells = (edge + 2) * (edge + 2);
    p->nblocks = total * (pid + 1) / nprocs - start;
    p->field = (rdma_field_t){
        .elem_size = sizeof(double), .interior = {edge, edge}, .lo = {1, 1}, .hi = {1, 1}};
    p->interiors = allocate(p->nblocks * sizeof *p->interiors);
    p->wholes = allocate(p->nblocks * sizeof *p->wholes);
    allocate_cells(p, p->nblocks * cells, p->nblocks * 4 * (edge + 1));
    for (size_t b = 0; b < p->nblocks; b++) {
        const size_t first[] = {(start + b) / across * edge, (start + b) % across * edge};
        add_block(p, b * cells, first, (size_t[]){total / across * edge, across * edge});
        check(
            rdma_field_boxes(p->bench->ctx, 2, &p->field, first, p->interiors + b, p->wholes + b));
        p->interiors[b].offset += b * cells;
        p->wholes[b].offset += b * cells;
    }
}

/* The ids are scrambled, so that no plan gains from their order. */
static int64_t id_of(int pid, size_t cell)
{
    return (int64_t)scramble((uint64_t)pid << 32 | cell);
}

static void describe_copies(struct pattern *p)
{
    const size_t owned = p->row.size;
    const size_t copies = p->row.copies;
    allocate_cells(p, owned + copies, copies);
    p->ids = allocate((owned + copies) * sizeof *p->ids);
    p->send = allocate(copies * sizeof *p->send);
    p->receive = allocate(copies * sizeof *p->receive);
    for (size_t cell = 0; cell < owned; cell++)
        p->ids[cell] = id_of(p->bench->pid, cell);
    for (size_t i = 0; i < copies; i++) {
        const size_t sent = i * (owned / copies);
        p->ids[owned + i] = id_of(p->bench->peer, sent);
        p->send[i] = (int64_t)sent;
        p->receive[i] = (int64_t)(owned + i);
        p->sources[p->nsources++] = (struct placed){sent, p->ids[sent]};
        p->targets[p->ntargets++] = (struct placed){owned + i, p->ids[owned + i]};
    }
}

static rdma_status_t create_boxes(const struct pattern *p, rdma_halo_t **halo)
{
    const rdma_boxes_t boxes = {
        .ndims = 2,
        .period = {(int64_t)p->row.size / ACROSS * BLOCK_EDGE, (int64_t)ACROSS * BLOCK_EDGE},
        .nsources = p->nblocks,
        .ntargets = p->nblocks,
        .sources = p->interiors,
        .targets = p->wholes,
        .narrays = 1};
    return rdma_halo_create_boxes(p->bench->ctx, &boxes, RDMA_TYPE_DOUBLE, 1, 0, halo);
}

static rdma_status_t create(const struct pattern *p, enum kind kind, rdma_halo_t **halo)
{
    const struct bench *b = p->bench;
    const size_t owned = p->row.size;
    const size_t copies = p->row.copies;
    const rdma_type_t type = RDMA_TYPE_DOUBLE;
    const rdma_grid_t grid = {.ndims = 2, .procs = {b->nprocs, 1}, .periodic = {1, 1}};
    const rdma_list_t lists[] = {
        {.pid = (b->pid + b->nprocs - 1) % b->nprocs, .nsend = copies, .send = p->send},
        {.pid = b->peer, .nreceive = copies, .receive = p->receive}};
    if (kind == GRID)
        return rdma_halo_create(b->ctx, &grid, 1, &p->field, RDMA_HALO_BOX, halo);
    if (kind == BOXES)
        return create_boxes(p, halo);
    if (kind == LISTS)
        return rdma_halo_create_lists(b->ctx, COUNT(lists), lists, type, 1, 0, halo);
    if (kind == INDEX)
        return rdma_halo_create_index(b->ctx, owned, copies, p->ids, type, 1, 0, halo);
    if (kind == SHARED_POINTS)
        return rdma_halo_create_shared_points(b->ctx, owned + copies, p->ids, type, 1, 0, halo);
    return rdma_halo_create_like(p->steady, 1, type, 1, halo);
}

static double value_at(double first, int64_t position)
{
    return first + (uint32_t)position;
}

/* The targets start as zero, so that the sum of a shared point is its source too. */
static bool exchange(const struct pattern *p, rdma_halo_t *halo, uint64_t serial)
{
    const double first = whole_stamp(serial);
    for (size_t i = 0; i < p->nsources; i++)
        p->array[p->sources[i].cell] = value_at(first, p->sources[i].position);
    for (size_t i = 0; p->row.kind == SHARED_POINTS && i < p->ntargets; i++)
        p->array[p->targets[i].cell] = 0;
    check(rdma_halo_exchange(halo, (void *[]){p->array}));
    bool right = true;
    for (size_t i = 0; i < p->ntargets; i++)
        right &= p->array[p->targets[i].cell] == value_at(first, p->targets[i].position);
    return right;
}

static bool exchange_step(void *state, uint64_t serial)
{
    const struct pattern *p = state;
    return exchange(p, p->steady, serial);
}

static bool create_step(void *state, uint64_t serial)
{
    const struct pattern *p = state;
    rdma_halo_t *halo = NULL;
    check(create(p, p->row.kind, &halo));
    stop_clock();
    const bool right = exchange(p, halo, serial);
    check(rdma_halo_destroy(halo));
    restart_clock();
    return right;
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    struct pattern p = {.bench = bench, .row = *(const struct row *)row};
    if (p.row.kind == GRID)
        describe_blocks(&p, p.row.size, (size_t)bench->nprocs, 1);
    else if (p.row.kind == BOXES)
        describe_blocks(&p, BLOCK_EDGE, p.row.size, ACROSS);
    else
        describe_copies(&p);
    check(create(&p, p.row.kind == LIKE ? INDEX : p.row.kind, &p.steady));
    const struct variant variants[VARIANTS] = {{columns[CREATE], create_step, &p},
                                               {columns[EXCHANGE], exchange_step, &p}};
    time_variants(bench, variants, VARIANTS, t);
    t[IN_EXCHANGES] = t[CREATE] / t[EXCHANGE];
    check(rdma_halo_destroy(p.steady));
    void *const owned[] = {p.array,  p.sources, p.targets, p.interiors,
                           p.wholes, p.ids,     p.send,    p.receive};
    for (int i = 0; i < COUNT(owned); i++)
        free(owned[i]);
}

const struct table creation_table = {
    .name = "creation",
    .summary = "what a plan costs to create",
    .caption =
        "Microseconds to create a plan for one array of doubles, and for one exchange on it,\n"
        "writing and reading the data.\n"
        "  grid     a periodic plane with this many cells a process, and ghosts 1 wide\n"
        "  boxes    a periodic plane of this many blocks of 4^2 cells in all, with such ghosts\n"
        "  lists    each process owns this many cells, and has copies of 8,000 of the next one's\n"
        "  index    the same by scattered global ids\n"
        "  shared   the same as shared points\n"
        "  like     rdma_halo_create_like on that index plan",
    .nprocs = 1,
    .or_more = true,
    .seconds = 4,
    COLUMNS(columns),
    .ratios = 1,
    ROWS(rows),
    .measure = measure,
};
