#include "../block_mpi.h"
#include "eager.h"

#include <stdlib.h>
#include <string.h>

struct box {
    int first[DIMS];
    int count[DIMS];
};

/* Two faces of one shape: the one that travels down, and the one that travels up. */
struct faces {
    double *start[2];
    size_t plane, row; /* strides */
};

enum action { COPY, ADD };

INLINE void move_row(double *restrict to, const double *restrict from, size_t length,
                     enum action action)
{
    if (action == COPY) {
        memcpy(to, from, length * sizeof(double));
        return;
    }
    /* Pairs let the compiler use vector instructions. */
    for (size_t k = 0; k + 1 < length; k += 2) {
        to[k] += from[k];
        to[k + 1] += from[k + 1];
    }
    if (length % 2)
        to[length - 1] += from[length - 1];
}

/* This moves both faces in one pass, because along the fastest dimension they share cache lines. */
INLINE void move_rows(struct faces to, struct faces from, const int *count, size_t length,
                      enum action action)
{
    const size_t planes = (size_t)count[0];
    const size_t rows = (size_t)count[1];
    for (size_t i = 0; i < planes; i++) {
        for (size_t j = 0; j < rows; j++) {
            size_t out = i * to.plane + j * to.row;
            size_t in = i * from.plane + j * from.row;
            move_row(to.start[0] + out, from.start[0] + in, length, action);
            move_row(to.start[1] + out, from.start[1] + in, length, action);
        }
    }
}

/* A stencil code knows its width when it is compiled, and calls no memcpy for one or two cells. */
INLINE void move(struct faces to, struct faces from, struct box face, enum action action)
{
    if (face.count[FASTEST] == 1)
        move_rows(to, from, face.count, 1, action);
    else if (face.count[FASTEST] == 2)
        move_rows(to, from, face.count, 2, action);
    else
        move_rows(to, from, face.count, (size_t)face.count[FASTEST], action);
}

static void copy(struct faces to, struct faces from, struct box face)
{
    move(to, from, face, COPY);
}

static void add(struct faces to, struct faces from, struct box face)
{
    move(to, from, face, ADD);
}

static struct box interior(const struct block *block)
{
    const int width = block->shape.width;
    const int cells = block->shape.cells;
    return (struct box){{width, width, width}, {cells, cells, cells}};
}

static struct box with_range(struct box box, int d, int first, int count)
{
    box.first[d] = first;
    box.count[d] = count;
    return box;
}

static struct box face_of(const struct block *block, struct box box, int d)
{
    return with_range(box, d, 0, block->shape.width);
}

static struct box with_ghosts(const struct block *block, struct box box, int d)
{
    return with_range(box, d, 0, block->side);
}

static int volume(struct box box)
{
    return box.count[0] * box.count[1] * box.count[2];
}

static struct faces in_array(const struct block *block, struct box face, int d, int down, int up)
{
    const size_t side = (size_t)block->side;
    const size_t stride[DIMS] = {side * side, side, 1};
    double *corner = block->array;
    for (int i = 0; i < DIMS; i++)
        corner += (size_t)face.first[i] * stride[i];
    return (struct faces){
        {corner + (size_t)down * stride[d], corner + (size_t)up * stride[d]}, stride[0], stride[1]};
}

static struct faces sources(const struct block *block, struct box face, int d)
{
    return in_array(block, face, d, block->shape.width, block->shape.cells);
}

static struct faces ghosts(const struct block *block, struct box face, int d)
{
    return in_array(block, face, d, block->shape.width + block->shape.cells, 0);
}

static struct faces in_buffers(double *const *buffers, struct box face)
{
    const size_t row = (size_t)face.count[FASTEST];
    return (struct faces){{buffers[0], buffers[1]}, (size_t)face.count[1] * row, row};
}

static void wrap(const struct block *block, struct box face, int d)
{
    copy(ghosts(block, face, d), sources(block, face, d), face);
}

static void post_receives(struct block_mpi *m, double *const *start, int count, MPI_Datatype type)
{
    for (int way = 0; way < 2; way++)
        MPI_Irecv(start[way], count, type, m->block->bench->peer, way, MPI_COMM_WORLD,
                  &m->requests[way]);
}

static void post_sends(struct block_mpi *m, double *const *start, int count, MPI_Datatype type)
{
    for (int way = 0; way < 2; way++)
        MPI_Isend(start[way], count, type, m->block->bench->peer, way, MPI_COMM_WORLD,
                  &m->requests[2 + way]);
}

static void begin_packed(struct block_mpi *m, struct box face)
{
    post_receives(m, m->incoming, volume(face), MPI_DOUBLE);
    copy(in_buffers(m->outgoing, face), sources(m->block, face, m->block->shape.split), face);
    post_sends(m, m->outgoing, volume(face), MPI_DOUBLE);
}

static void end_packed(struct block_mpi *m, struct box face)
{
    wait_for_all(COUNT(m->requests), m->requests);
    copy(ghosts(m->block, face, m->block->shape.split), in_buffers(m->incoming, face), face);
}

static void swap_in_place(struct block_mpi *m, struct box face, int count, MPI_Datatype type)
{
    const struct faces to = ghosts(m->block, face, m->block->shape.split);
    const struct faces from = sources(m->block, face, m->block->shape.split);
    post_receives(m, to.start, count, type);
    post_sends(m, from.start, count, type);
    wait_for_all(COUNT(m->requests), m->requests);
}

static void swap_packed(struct block_mpi *m, struct box face)
{
    /* Whole planes are contiguous, so packing them would only add two copies. */
    if (m->block->shape.split == SLOWEST) {
        swap_in_place(m, face, volume(face), MPI_DOUBLE);
    } else {
        begin_packed(m, face);
        end_packed(m, face);
    }
}

static void swap_subarray(struct block_mpi *m, struct box face)
{
    swap_in_place(m, face, 1, m->face);
}

static void sweep(struct block_mpi *m, void (*swap)(struct block_mpi *m, struct box face))
{
    const struct block *block = m->block;
    struct box filled = interior(block);
    for (int d = FASTEST; d >= SLOWEST; d--) {
        if (d == block->shape.split)
            swap(m, face_of(block, filled, d));
        else
            wrap(block, face_of(block, filled, d), d);
        filled = with_ghosts(block, filled, d);
    }
}

void block_mpi_packed(void *state)
{
    sweep(state, swap_packed);
}

void block_mpi_subarray(void *state)
{
    sweep(state, swap_subarray);
}

/* Makes the local copies for some layers of the split dimension. */
static void wrap_layers(const struct block *block, int first, int count)
{
    struct box filled = with_range(interior(block), block->shape.split, first, count);
    for (int d = FASTEST; d >= SLOWEST; d--) {
        if (d != block->shape.split) {
            wrap(block, face_of(block, filled, d), d);
            filled = with_ghosts(block, filled, d);
        }
    }
}

void block_mpi_overlapped(void *state)
{
    struct block_mpi *m = state;
    const struct block *block = m->block;
    const struct shape shape = block->shape;
    const struct box face = face_of(block, interior(block), shape.split);
    begin_packed(m, face);
    wrap_layers(block, shape.width, shape.cells);
    end_packed(m, face);
    wrap_layers(block, 0, shape.width);
    wrap_layers(block, shape.width + shape.cells, shape.width);
}

/* Sends the ghosts of the split dimension to the peer, and returns where the peer's have arrived.
 */
static struct faces swap_ghosts(struct block_mpi *m, struct box face)
{
    struct faces from = ghosts(m->block, face, m->block->shape.split);
    post_receives(m, m->incoming, volume(face), MPI_DOUBLE);
    if (m->block->shape.split != SLOWEST) {
        copy(in_buffers(m->outgoing, face), from, face);
        from = in_buffers(m->outgoing, face);
    }
    post_sends(m, from.start, volume(face), MPI_DOUBLE);
    wait_for_all(COUNT(m->requests), m->requests);
    return in_buffers(m->incoming, face);
}

void block_mpi_reverse(void *state)
{
    struct block_mpi *m = state;
    const struct block *block = m->block;
    struct box left = {{0}, {block->side, block->side, block->side}};
    for (int d = SLOWEST; d <= FASTEST; d++) {
        const struct box face = face_of(block, left, d);
        add(sources(block, face, d),
            d == block->shape.split ? swap_ghosts(m, face) : ghosts(block, face, d), face);
        left = with_range(left, d, block->shape.width, block->shape.cells);
    }
}

/* Makes the local sums for some layers of the split dimension. */
static void fold_layers(const struct block *block, int first, int count)
{
    const struct box all = {{0}, {block->side, block->side, block->side}};
    struct box left = with_range(all, block->shape.split, first, count);
    for (int d = SLOWEST; d <= FASTEST; d++) {
        if (d != block->shape.split) {
            const struct box face = face_of(block, left, d);
            add(sources(block, face, d), ghosts(block, face, d), face);
            left = with_range(left, d, block->shape.width, block->shape.cells);
        }
    }
}

/* A slice of the interior's two faces, which lie one after the other in a message. */
struct slice {
    struct box face;
    double *outgoing[2], *incoming[2];
};

static struct slice slice_of(const struct block_mpi *m, int piece, int pieces)
{
    const struct shape shape = m->block->shape;
    const int first = shape.cells * piece / pieces;
    const struct box face =
        with_range(face_of(m->block, interior(m->block), shape.split), shape.split == SLOWEST,
                   shape.width + first, shape.cells * (piece + 1) / pieces - first);
    const int start = 2 * first * shape.cells * shape.width;
    const int middle = start + volume(face);
    return (struct slice){face,
                          {m->outgoing[0] + start, m->outgoing[0] + middle},
                          {m->incoming[0] + start, m->incoming[0] + middle}};
}

void block_mpi_reverse_in_pieces(void *state)
{
    const struct block_mpi *m = state;
    const struct block *block = m->block;
    const struct shape shape = block->shape;
    const int peer = block->bench->peer;
    const int pieces =
        eager_pieces(block->bench, 2 * (size_t)volume(slice_of(m, 0, 1).face) * sizeof(double));
    MPI_Request receives[MOST_PIECES];
    MPI_Request sends[MOST_PIECES];
    for (int i = 0; i < pieces; i++) {
        const struct slice s = slice_of(m, i, pieces);
        MPI_Irecv(s.incoming[0], 2 * volume(s.face), MPI_DOUBLE, peer, 0, MPI_COMM_WORLD,
                  &receives[i]);
    }
    fold_layers(block, 0, shape.width);
    fold_layers(block, shape.width + shape.cells, shape.width);
    for (int i = 0; i < pieces; i++) {
        const struct slice s = slice_of(m, i, pieces);
        copy(in_buffers(s.outgoing, s.face), ghosts(block, s.face, shape.split), s.face);
        MPI_Isend(s.outgoing[0], 2 * volume(s.face), MPI_DOUBLE, peer, 0, MPI_COMM_WORLD,
                  &sends[i]);
    }
    fold_layers(block, shape.width, shape.cells);
    for (int i = 0; i < pieces; i++) {
        const struct slice s = slice_of(m, i, pieces);
        MPI_Wait(&receives[i], MPI_STATUS_IGNORE);
        add(sources(block, s.face, shape.split), in_buffers(s.incoming, s.face), s.face);
    }
    wait_for_all(pieces, sends);
}

void block_mpi_open(struct block_mpi *m, const struct block *block)
{
    struct box face = face_of(block, interior(block), block->shape.split);
    for (int d = FASTEST; d > block->shape.split; d--)
        face = with_ghosts(block, face, d);

    *m = (struct block_mpi){.block = block};
    for (int way = 0; way < 2; way++) {
        m->outgoing[way] = allocate(2 * (size_t)volume(face) * sizeof(double));
        m->incoming[way] = allocate(2 * (size_t)volume(face) * sizeof(double));
    }
    const int sides[DIMS] = {block->side, block->side, block->side};
    const int origin[DIMS] = {0};
    MPI_Type_create_subarray(DIMS, sides, face.count, origin, MPI_ORDER_C, MPI_DOUBLE, &m->face);
    MPI_Type_commit(&m->face);
}

void block_mpi_close(struct block_mpi *m)
{
    MPI_Type_free(&m->face);
    for (int way = 0; way < 2; way++) {
        free(m->incoming[way]);
        free(m->outgoing[way]);
    }
}
