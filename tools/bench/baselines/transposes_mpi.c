#include "../transposes.h"

#include <stdlib.h>
#include <string.h>

enum { TILE = LINE_BYTES / sizeof(double), BAND = 64, PIECE = 256 * KIB / sizeof(double) };

struct transpose_mpi {
    struct transpose t;
    int pid, nprocs;
    struct range rows, columns;  /* this process's */
    double *outgoing, *incoming; /* each has room for a slab */
    MPI_Request *requests;

    /* The arguments of MPI_Alltoallw. The types hold the displacements. */
    int *counts, *zeros;
    MPI_Datatype *send_types, *receive_types;
};

/* A part of a matrix. The stride is in doubles. */
struct view {
    double *start;
    size_t stride;
};

/* Squares of two by two let the compiler load and store pairs of doubles. */
INLINE void transpose_tile(double *restrict to, size_t to_stride, const double *restrict from,
                           size_t from_stride)
{
    double tile[TILE][TILE];
    for (size_t r = 0; r < TILE; r++)
        memcpy(tile[r], from + r * from_stride, sizeof tile[r]);
    for (size_t c = 0; c < TILE; c += 2) {
#pragma GCC unroll 4
        for (size_t r = 0; r < TILE; r += 2) {
            to[c * to_stride + r] = tile[r][c];
            to[c * to_stride + r + 1] = tile[r + 1][c];
            to[(c + 1) * to_stride + r] = tile[r][c + 1];
            to[(c + 1) * to_stride + r + 1] = tile[r + 1][c + 1];
        }
    }
}

/* A tile reads and writes whole cache lines, and a band of tiles stays on few pages. The columns
 * are a multiple of a tile's. */
static void transpose_doubles(struct view to, struct view from, size_t rows, size_t columns)
{
    const size_t tiled = rows - rows % TILE;
    for (size_t band = 0; band < columns; band += BAND) {
        const size_t end = lesser(band + BAND, columns);
        for (size_t r = 0; r < tiled; r += TILE)
            for (size_t c = band; c < end; c += TILE)
                transpose_tile(to.start + c * to.stride + r, to.stride,
                               from.start + r * from.stride + c, from.stride);
        for (size_t r = tiled; r < rows; r++)
            for (size_t c = band; c < end; c++)
                to.start[c * to.stride + r] = from.start[r * from.stride + c];
    }
}

static void transpose_part(struct view to, struct view from, size_t rows, size_t columns,
                           size_t tuple)
{
    if (tuple == 1) {
        transpose_doubles(to, from, rows, columns);
        return;
    }
    for (size_t c = 0; c < columns; c++)
        for (size_t r = 0; r < rows; r++)
            memcpy(to.start + c * to.stride + r * tuple, from.start + r * from.stride + c * tuple,
                   tuple * sizeof(double));
}

/* Of a place in `in`, the row counts from this process's first. In `out`, the column does. */
static struct view in_at(const struct transpose *t, size_t row, size_t column)
{
    return (struct view){t->in + row * row_stride(t) + column * t->tuple, row_stride(t)};
}

static struct view out_at(const struct transpose *t, size_t row, size_t column)
{
    return (struct view){t->out + column * column_stride(t) + row * t->tuple, column_stride(t)};
}

/* Returns how many of `range` lie in the `most` that follow its first `skipped`. */
static size_t count_after(struct range range, size_t skipped, size_t most)
{
    return skipped < range.count ? lesser(most, range.count - skipped) : 0;
}

static void copy_own(const struct transpose_mpi *m, struct range rows, struct range columns)
{
    if (rows.count && columns.count)
        transpose_part(out_at(&m->t, m->rows.first + rows.first, columns.first),
                       in_at(&m->t, rows.first, m->columns.first + columns.first), rows.count,
                       columns.count, m->t.tuple);
}

/* Moves up to `most` of each process's columns, after the first `done`, in one message a peer. */
static void move_columns(struct transpose_mpi *m, size_t done, size_t most)
{
    const struct transpose *t = &m->t;
    const size_t own = count_after(m->columns, done, most);
    int posted = 0;
    for (int pid = 0; pid < m->nprocs; pid++) {
        const struct range rows = rows_of(t, pid);
        if (pid != m->pid && own && rows.count)
            MPI_Irecv(m->incoming + own * rows.first * t->tuple, (int)(own * rows.count * t->tuple),
                      MPI_DOUBLE, pid, 0, MPI_COMM_WORLD, &m->requests[posted++]);
    }
    struct view packed = {m->outgoing, m->rows.count * t->tuple};
    for (int turn = 1; turn < m->nprocs && m->rows.count; turn++) {
        const int pid = (m->pid + turn) % m->nprocs;
        const struct range columns = columns_of(t, pid);
        const size_t count = count_after(columns, done, most);
        if (!count)
            continue;
        transpose_part(packed, in_at(t, 0, columns.first + done), m->rows.count, count, t->tuple);
        MPI_Isend(packed.start, (int)(count * packed.stride), MPI_DOUBLE, pid, 0, MPI_COMM_WORLD,
                  &m->requests[posted++]);
        packed.start += count * packed.stride;
    }
    copy_own(m, (struct range){0, m->rows.count}, (struct range){done, own});
    wait_for_all(posted, m->requests);
    for (int pid = 0; pid < m->nprocs; pid++) {
        const struct range rows = rows_of(t, pid);
        for (size_t c = 0; pid != m->pid && c < own; c++)
            memcpy(out_at(t, rows.first, done + c).start,
                   m->incoming + (own * rows.first + c * rows.count) * t->tuple,
                   rows.count * t->tuple * sizeof(double));
    }
}

void transpose_packed(void *state)
{
    move_columns(state, 0, SIZE_MAX);
}

void transpose_in_pieces(void *state)
{
    struct transpose_mpi *m = state;
    const size_t fitting = PIECE / (rows_of(&m->t, 0).count * m->t.tuple);
    const size_t most = m->t.tuple == 1 ? fitting - fitting % TILE : fitting;
    for (size_t done = 0; done < columns_of(&m->t, 0).count; done += most)
        move_columns(m, done, most);
}

/* Moves up to `most` of each process's rows, after the first `done`. A peer's part of a row is
 * contiguous, and so is sent from where it lies. */
static void move_rows(struct transpose_mpi *m, size_t done, size_t most)
{
    const struct transpose *t = &m->t;
    const size_t own = count_after(m->rows, done, most);
    const size_t length = m->columns.count * t->tuple;
    double *next = m->incoming;
    int posted = 0;
    for (int turn = 1; turn < m->nprocs && length; turn++) {
        const int pid = (m->pid + turn) % m->nprocs;
        const struct range columns = columns_of(t, pid);
        for (size_t r = count_after(rows_of(t, pid), done, most); r > 0; r--, next += length)
            MPI_Irecv(next, (int)length, MPI_DOUBLE, pid, 0, MPI_COMM_WORLD,
                      &m->requests[posted++]);
        for (size_t r = 0; columns.count && r < own; r++)
            MPI_Isend(in_at(t, done + r, columns.first).start, (int)(columns.count * t->tuple),
                      MPI_DOUBLE, pid, 0, MPI_COMM_WORLD, &m->requests[posted++]);
    }
    copy_own(m, (struct range){done, own}, (struct range){0, m->columns.count});
    wait_for_all(posted, m->requests);
    next = m->incoming;
    for (int turn = 1; turn < m->nprocs && length; turn++) {
        const struct range rows = rows_of(t, (m->pid + turn) % m->nprocs);
        const size_t count = count_after(rows, done, most);
        if (count)
            transpose_part(out_at(t, rows.first + done, 0), (struct view){next, length}, count,
                           m->columns.count, t->tuple);
        next += count * length;
    }
}

/* Single doubles need many rows at a time, to be written in runs of several cache lines. */
void transpose_by_planes(void *state)
{
    struct transpose_mpi *m = state;
    const size_t most =
        m->t.tuple == 1 ? 4 * TILE : PIECE / (columns_of(&m->t, 0).count * m->t.tuple) + 1;
    for (size_t done = 0; done < rows_of(&m->t, 0).count; done += most)
        move_rows(m, done, most);
}

void transpose_by_types(void *state)
{
    const struct transpose_mpi *m = state;
    MPI_Alltoallw(m->t.in, m->counts, m->zeros, m->send_types, m->t.out, m->counts, m->zeros,
                  m->receive_types, MPI_COMM_WORLD);
    copy_own(m, (struct range){0, m->rows.count}, (struct range){0, m->columns.count});
}

/* Returns a committed type of `count` copies of `part`, which it frees. The first lies `first`
 * doubles into the buffer, and they are `stride` doubles apart. */
static MPI_Datatype repeat(MPI_Datatype part, size_t first, size_t count, size_t stride)
{
    MPI_Datatype all;
    MPI_Datatype shifted;
    MPI_Type_create_hvector((int)count, 1, (MPI_Aint)(stride * sizeof(double)), part, &all);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){(MPI_Aint)(first * sizeof(double))}, all,
                                   &shifted);
    MPI_Type_commit(&shifted);
    MPI_Type_free(&all);
    MPI_Type_free(&part);
    return shifted;
}

/* The data travels in the order of `out`, so that the receiver writes long runs. */
static void create_types(struct transpose_mpi *m, int pid)
{
    const struct transpose *t = &m->t;
    const struct range rows = rows_of(t, pid);
    const struct range columns = columns_of(t, pid);
    MPI_Datatype column;
    MPI_Type_vector((int)m->rows.count, (int)t->tuple, (int)row_stride(t), MPI_DOUBLE, &column);
    m->send_types[pid] = repeat(column, columns.first * t->tuple, columns.count, t->tuple);
    MPI_Type_contiguous((int)(rows.count * t->tuple), MPI_DOUBLE, &column);
    m->receive_types[pid] =
        repeat(column, rows.first * t->tuple, m->columns.count, column_stride(t));
    m->counts[pid] = pid != m->pid && rows.count && m->rows.count;
}

struct transpose_mpi *transpose_mpi_open(const struct transpose *t)
{
    const int pid = t->bench->pid;
    const size_t nprocs = (size_t)t->bench->nprocs;
    const size_t slab = rows_of(t, pid).count * row_stride(t) * sizeof(double);
    struct transpose_mpi *m = allocate(sizeof *m);
    *m = (struct transpose_mpi){
        .t = *t,
        .pid = pid,
        .nprocs = (int)nprocs,
        .rows = rows_of(t, pid),
        .columns = columns_of(t, pid),
        .outgoing = allocate(slab),
        .incoming = allocate(slab),
        .requests = allocate(2 * nprocs * rows_of(t, 0).count * sizeof(MPI_Request)),
        .counts = allocate(nprocs * sizeof(int)),
        .zeros = allocate(nprocs * sizeof(int)),
        .send_types = allocate(nprocs * sizeof(MPI_Datatype)),
        .receive_types = allocate(nprocs * sizeof(MPI_Datatype))};
    for (int peer = 0; peer < m->nprocs; peer++)
        create_types(m, peer);
    return m;
}

void transpose_mpi_close(struct transpose_mpi *m)
{
    for (int pid = 0; pid < m->nprocs; pid++) {
        MPI_Type_free(&m->send_types[pid]);
        MPI_Type_free(&m->receive_types[pid]);
    }
    free(m->receive_types);
    free(m->send_types);
    free(m->zeros);
    free(m->counts);
    free(m->requests);
    free(m->incoming);
    free(m->outgoing);
    free(m);
}
