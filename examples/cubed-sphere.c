/* Fills the ghosts of a cubed sphere, whose six panels are rotated and flipped against each other.
 *
 * A cell's global position is its place on the surface of a cube, so no table says which panels
 * meet, or how. The cube spans 0 to N - 1 along x, y and z, and each panel lies just outside it, at
 * -1 or N. The panels are cut into tiles, which are dealt out to the processes. */
#include <rdma_halo.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 12, TILE = 6, GHOSTS = 2 }; /* cells along a panel, along a tile, and around a tile */
enum { ROW = TILE + 2 * GHOSTS, CUTS = N / TILE, TILES = 6 * CUTS * CUTS };
enum { X = 1, Y, Z }; /* directions in space; -X is the opposite of X */

/* The directions in which a panel's indices i and j grow, and the one in which it faces. */
static const struct panel {
    int i, j, out;
} panels[6] = {{Y, Z, X}, {-X, Z, Y}, {-X, -Y, Z}, {-Z, -Y, -X}, {-Z, X, -Y}, {Y, X, -Z}};

struct point {
    int64_t at[3];
};

struct tile {
    const struct panel *panel;
    int i, j;                      /* of its first cell that is no ghost, on the panel */
    struct point cells[ROW * ROW]; /* each holds its own position, so that it can be checked */
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

static int clamp(int value, int least, int most)
{
    return value < least ? least : value > most ? most : value;
}

static void set_along(struct point *point, int direction, int index)
{
    point->at[abs(direction) - 1] = direction > 0 ? index : N - 1 - index;
}

/* Where cell (i, j) of a panel lies. Beyond an edge, the panel is folded down the cube's side. */
static struct point position(const struct panel *panel, int i, int j)
{
    const int beyond = abs(i - clamp(i, 0, N - 1)) + abs(j - clamp(j, 0, N - 1));
    struct point point = {{0}};
    set_along(&point, panel->i, clamp(i, -1, N));
    set_along(&point, panel->j, clamp(j, -1, N));
    set_along(&point, panel->out, N - beyond);
    return point;
}

static size_t offset_of(const struct tile *tile, int i, int j)
{
    return (size_t)(i - tile->i + GHOSTS) * ROW + (size_t)(j - tile->j + GHOSTS);
}

/* The box of ni x nj cells from (i, j), with no fold among them. It may be empty. */
static rdma_box_t box_of(const struct tile *tile, int array, int i, int j, int ni, int nj)
{
    if (ni == 0 || nj == 0)
        return (rdma_box_t){0};
    const struct point start = position(tile->panel, i, j);
    const struct point end_i = position(tile->panel, i + ni - 1, j);
    const struct point end = position(tile->panel, i + ni - 1, j + nj - 1);
    rdma_box_t box = {.array = array, .offset = offset_of(tile, i, j)};
    for (int d = 0; d < 3; d++) {
        const int64_t span = end.at[d] - start.at[d];
        const ptrdiff_t stride = end_i.at[d] != start.at[d] ? ROW : 1;
        box.count[d] = (size_t)llabs(span) + 1;
        box.first[d] = span < 0 ? end.at[d] : start.at[d];
        box.stride[d] = span < 0 ? -stride : stride;
        if (span < 0) /* The box starts at its lowest position, which is then the far end. */
            box.offset += (size_t)(-span * stride);
    }
    return box;
}

/* A tile wants its array's part of its own panel, and a strip beyond each of the panel's edges. */
static void list_targets(const struct tile *tile, int array, rdma_box_t targets[5])
{
    const int i0 = tile->i - GHOSTS, i1 = clamp(i0, 0, N), i3 = i0 + ROW, i2 = clamp(i3, 0, N);
    const int j0 = tile->j - GHOSTS, j1 = clamp(j0, 0, N), j3 = j0 + ROW, j2 = clamp(j3, 0, N);
    targets[0] = box_of(tile, array, i1, j1, i2 - i1, j2 - j1);
    targets[1] = box_of(tile, array, i0, j1, i1 - i0, j2 - j1);
    targets[2] = box_of(tile, array, i2, j1, i3 - i2, j2 - j1);
    targets[3] = box_of(tile, array, i1, j0, i2 - i1, j1 - j0);
    targets[4] = box_of(tile, array, i1, j2, i2 - i1, j3 - j2);
}

static rdma_halo_t *plan_ghosts(rdma_t *ctx, const struct tile *tiles, int ntiles)
{
    rdma_box_t sources[TILES], targets[5 * TILES];
    for (int t = 0; t < ntiles; t++) {
        sources[t] = box_of(&tiles[t], t, tiles[t].i, tiles[t].j, TILE, TILE);
        list_targets(&tiles[t], t, &targets[5 * (size_t)t]);
    }
    const rdma_boxes_t boxes = {.ndims = 3,
                                .nsources = (size_t)ntiles,
                                .sources = sources,
                                .ntargets = 5 * (size_t)ntiles,
                                .targets = targets,
                                .narrays = ntiles};
    rdma_halo_t *plan;
    require(rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_INT64, 3, 0, &plan));
    return plan;
}

static void fill(struct tile *tile, int number)
{
    tile->panel = &panels[number / (CUTS * CUTS)];
    tile->i = number / CUTS % CUTS * TILE;
    tile->j = number % CUTS * TILE;
    for (int i = tile->i; i < tile->i + TILE; i++)
        for (int j = tile->j; j < tile->j + TILE; j++)
            tile->cells[offset_of(tile, i, j)] = position(tile->panel, i, j);
}

static int64_t distance(struct point a, struct point b)
{
    return llabs(a.at[0] - b.at[0]) + llabs(a.at[1] - b.at[1]) + llabs(a.at[2] - b.at[2]);
}

static bool is_on_panel(int index)
{
    return index >= 0 && index < N;
}

/* Only three panels meet at a corner of the cube, so no cell lies diagonally beyond it. */
static bool exists(int i, int j)
{
    return is_on_panel(i) || is_on_panel(j);
}

/* Cells that are neighbours in the array must be neighbours on the cube. Across an edge, two of
 * their coordinates differ. */
static bool adjoins(const struct tile *tile, int i, int j, int to_i, int to_j)
{
    if (to_i < tile->i - GHOSTS || to_j < tile->j - GHOSTS || !exists(to_i, to_j))
        return true;
    const bool crosses = is_on_panel(i) != is_on_panel(to_i) || is_on_panel(j) != is_on_panel(to_j);
    return distance(tile->cells[offset_of(tile, i, j)], tile->cells[offset_of(tile, to_i, to_j)]) ==
           (crosses ? 2 : 1);
}

static int64_t count_wrong(const struct tile *tile)
{
    int64_t wrong = 0;
    for (int i = tile->i - GHOSTS; i < tile->i + TILE + GHOSTS; i++) {
        for (int j = tile->j - GHOSTS; j < tile->j + TILE + GHOSTS; j++) {
            const struct point cell = tile->cells[offset_of(tile, i, j)];
            if (exists(i, j))
                wrong += distance(cell, position(tile->panel, i, j)) != 0 ||
                         !adjoins(tile, i, j, i - 1, j) || !adjoins(tile, i, j, i, j - 1);
        }
    }
    return wrong;
}

int main(void)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));

    static struct tile tiles[TILES];
    void *arrays[TILES];
    int ntiles = 0;
    for (int number = rdma_pid(ctx); number < TILES; number += rdma_nprocs(ctx), ntiles++) {
        fill(&tiles[ntiles], number);
        arrays[ntiles] = tiles[ntiles].cells;
    }

    rdma_halo_t *ghosts = plan_ghosts(ctx, tiles, ntiles);
    require(rdma_halo_exchange(ghosts, arrays));

    int64_t wrong = 0;
    for (int t = 0; t < ntiles; t++)
        wrong += count_wrong(&tiles[t]);
    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    require(rdma_fence(ctx));
    if (rdma_pid(ctx) == 0)
        printf("%d tiles of a cubed sphere on %d processes: %s\n", TILES, rdma_nprocs(ctx),
               wrong ? "WRONG" : "correct");
    require(rdma_finalize(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
