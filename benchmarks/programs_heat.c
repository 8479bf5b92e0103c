#include "programs.h"

__attribute__((unused)) static int heat_main(int argc, char **argv);
#define main heat_main
#include "../examples/heat.c" /* NOLINT(bugprone-suspicious-include): see programs.h */
#undef main

/* Face 2d is the low one of dimension d, and face 2d + 1 the high one. */
enum { FACES = 6, CHECKED_STEPS = 3 };

struct face {
    int pid;            /* of the neighbour */
    size_t edge, ghost; /* the first cell that is sent, and the first that is received */
    size_t count[3];
    int cells;
    double *outgoing, *incoming;
    MPI_Datatype type;
};

struct solver {
    int pid;
    struct block block;
    rdma_halo_t *halo;
    struct face faces[FACES];
    MPI_Request requests[2 * FACES];
};

static struct face open_face(const struct block *b, MPI_Comm cart, int d, bool high)
{
    struct face face = {.count = {b->count[0], b->count[1], b->count[2]}};
    size_t cell[3] = {1, 1, 1};
    int source = 0;
    MPI_Cart_shift(cart, d, high ? 1 : -1, &source, &face.pid);
    cell[d] = high ? b->count[d] : 1;
    face.edge = at(b, cell[0], cell[1], cell[2]);
    cell[d] = high ? b->count[d] + 1 : 0;
    face.ghost = at(b, cell[0], cell[1], cell[2]);
    face.count[d] = 1;
    face.cells = (int)(face.count[0] * face.count[1] * face.count[2]);
    face.outgoing = allocate((size_t)face.cells * sizeof(double));
    face.incoming = allocate((size_t)face.cells * sizeof(double));

    int extents[3];
    int counts[3];
    for (int i = 0; i < 3; i++) {
        extents[i] = (int)b->count[i] + 2;
        counts[i] = (int)face.count[i];
    }
    MPI_Type_create_subarray(3, extents, counts, (int[]){0, 0, 0}, MPI_ORDER_C, MPI_DOUBLE,
                             &face.type);
    MPI_Type_commit(&face.type);
    return face;
}

struct view {
    double *cells;
    size_t plane, row;
};

static struct view in_array(const struct block *b, size_t first)
{
    return (struct view){b->now + first, at(b, 1, 0, 0), at(b, 0, 1, 0)};
}

static struct view in_buffer(const struct face *face, double *buffer)
{
    return (struct view){buffer, face->count[1] * face->count[2], face->count[2]};
}

static void copy_face(const struct face *face, struct view to, struct view from)
{
    for (size_t i = 0; i < face->count[0]; i++) {
        double *out = to.cells + i * to.plane;
        const double *in = from.cells + i * from.plane;
        if (face->count[2] == 1) {
            for (size_t j = 0; j < face->count[1]; j++)
                out[j * to.row] = in[j * from.row];
        } else {
            for (size_t j = 0; j < face->count[1]; j++)
                memcpy(out + j * to.row, in + j * from.row, face->count[2] * sizeof *in);
        }
    }
}

/* Where a process is its own neighbour, both versions copy within the array. */
static void step_by_hand(struct solver *s, bool packs)
{
    struct block *b = &s->block;
    int count = 0;
    for (int f = 0; f < FACES; f++) {
        const struct face *face = &s->faces[f];
        if (face->pid != s->pid)
            MPI_Irecv(packs ? face->incoming : b->now + face->ghost, packs ? face->cells : 1,
                      packs ? MPI_DOUBLE : face->type, face->pid, f ^ 1, MPI_COMM_WORLD,
                      &s->requests[count++]);
    }
    for (int f = 0; f < FACES; f++) {
        const struct face *face = &s->faces[f];
        if (face->pid == s->pid) {
            copy_face(face, in_array(b, s->faces[f ^ 1].ghost), in_array(b, face->edge));
            continue;
        }
        if (packs)
            copy_face(face, in_buffer(face, face->outgoing), in_array(b, face->edge));
        MPI_Isend(packs ? face->outgoing : b->now + face->edge, packs ? face->cells : 1,
                  packs ? MPI_DOUBLE : face->type, face->pid, f, MPI_COMM_WORLD,
                  &s->requests[count++]);
    }
    update_core(b);
    wait_for_all(count, s->requests);
    for (const struct face *face = s->faces; packs && face < s->faces + FACES; face++)
        if (face->pid != s->pid)
            copy_face(face, in_array(b, face->ghost), in_buffer(face, face->incoming));
    finish_step(b);
}

static bool by_example(void *state, uint64_t serial)
{
    (void)serial;
    struct solver *s = state;
    step(&s->block, s->halo);
    return true;
}

static bool by_packing(void *state, uint64_t serial)
{
    (void)serial;
    step_by_hand(state, true);
    return true;
}

static bool by_subarrays(void *state, uint64_t serial)
{
    (void)serial;
    step_by_hand(state, false);
    return true;
}

static void open_solver(struct solver *s, const struct bench *bench, size_t size)
{
    const size_t extents[3] = {size, size, size};
    rdma_grid_t grid = {.ndims = 3, .periodic = {1, 1, 1}};
    rdma_field_t field = {.elem_size = sizeof(double), .lo = {1, 1, 1}, .hi = {1, 1, 1}};
    *s = (struct solver){.pid = bench->pid, .block.size = size};
    struct block *b = &s->block;
    check(rdma_grid_choose(bench->ctx, extents, &grid));
    check(rdma_grid_block(bench->ctx, &grid, bench->pid, extents, b->first, b->count));
    memcpy(field.interior, b->count, sizeof b->count);
    check(rdma_halo_create(bench->ctx, &grid, 1, &field, RDMA_HALO_STAR, &s->halo));
    b->now = new_array(bench->ctx, b);
    b->next = new_array(bench->ctx, b);

    MPI_Comm cart;
    MPI_Cart_create(MPI_COMM_WORLD, 3, grid.procs, grid.periodic, 0, &cart);
    for (int f = 0; f < FACES; f++)
        s->faces[f] = open_face(b, cart, f / 2, f % 2);
    MPI_Comm_free(&cart);
}

static void close_solver(struct solver *s)
{
    for (struct face *face = s->faces; face < s->faces + FACES; face++) {
        MPI_Type_free(&face->type);
        free(face->incoming);
        free(face->outgoing);
    }
    free(s->block.next);
    free(s->block.now);
    check(rdma_halo_destroy(s->halo));
}

void time_heat(const struct bench *bench, size_t size, double micros[VERSIONS])
{
    struct solver s;
    open_solver(&s, bench, size);
    const struct variant variants[VERSIONS] = {{"heat", by_example, &s},
                                               {"heat by packing", by_packing, &s},
                                               {"heat by subarrays", by_subarrays, &s}};

    /* The results are checked first: the solution decays during the timing, which would hide a
     * mistake. */
    for (int i = 0; i < VERSIONS; i++) {
        uint64_t checksum = 0;
        set_exact(&s.block, 0, s.block.now);
        for (int done = 0; done < CHECKED_STEPS; done++)
            variants[i].step(&s, 0);
        if (count_wrong(&s.block, CHECKED_STEPS, &checksum))
            die(variants[i].name, "the result is wrong");
    }
    time_variants(bench, variants, VERSIONS, micros);
    close_solver(&s);
}
