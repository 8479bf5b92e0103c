#include "../transposes.h"
#include "eager.h"

#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { TILE = LINE_BYTES / sizeof(double), PIECE = 256 * KIB, LARGEST_CACHED = 8 * MIB };

/* How to copy. STREAMED prefetches too, and writes whole cache lines without reading them first. */
enum manner { CACHED, PREFETCHED, STREAMED };

typedef double pair_t __attribute__((vector_size(2 * sizeof(double))));

struct transpose_mpi {
    struct transpose t;
    int pid, nprocs;
    size_t thickness;            /* of the thickest slab */
    struct range rows, columns;  /* this process's */
    double *outgoing, *incoming; /* each has room for a slab */
    MPI_Request *requests;
    enum manner to_buffer, to_out;

    /* The arguments of MPI_Alltoallw. The types hold the displacements. */
    int *counts, *zeros;
    MPI_Datatype *send_types, *receive_types;
};

/* A part of a matrix. The stride is in doubles. */
struct view {
    double *start;
    size_t stride;
};

INLINE void store_pair(double *to, pair_t pair, enum manner manner)
{
#ifdef __SSE2__
    if (manner == STREAMED) {
        _mm_stream_pd(to, pair);
        return;
    }
#endif
    (void)manner;
    memcpy(to, &pair, sizeof pair);
}

/* The address is worked out as an integer, since it may lie beyond the array. */
INLINE void prefetch(const double *start, size_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    __builtin_prefetch((const void *)((uintptr_t)start + offset * sizeof(double)));
}

INLINE pair_t load_pair(const double *from)
{
    return (pair_t){from[0], from[1]};
}

/* Each row is fetched while the one `TILE` rows before it is copied. */
INLINE void transpose_tile(double *to, size_t to_stride, const double *from, size_t from_stride,
                           enum manner manner)
{
#pragma GCC unroll 4
    for (size_t c = 0; c < TILE; c += 2) {
        pair_t pairs[TILE];
#pragma GCC unroll 8
        for (size_t r = 0; r < TILE; r++) {
            if (manner != CACHED && c == 0)
                prefetch(from, (TILE + r) * from_stride);
            pairs[r] = load_pair(from + r * from_stride + c);
        }
#pragma GCC unroll 2
        for (size_t k = 0; k < 2; k++) {
#pragma GCC unroll 4
            for (size_t r = 0; r < TILE; r += 2)
                store_pair(to + (c + k) * to_stride + r, (pair_t){pairs[r][k], pairs[r + 1][k]},
                           manner);
        }
    }
}

/* A tile reads and writes whole cache lines. The columns are a multiple of a tile's. */
INLINE void transpose_doubles(struct view to, struct view from, size_t rows, size_t columns,
                              enum manner manner)
{
    const size_t tiled = rows - rows % TILE;
    for (size_t r = 0; r < tiled; r += TILE)
        for (size_t c = 0; c < columns; c += TILE)
            transpose_tile(to.start + c * to.stride + r, to.stride,
                           from.start + r * from.stride + c, from.stride, manner);
    for (size_t c = 0; c < columns && tiled < rows; c++)
        for (size_t r = tiled; r < rows; r++)
            to.start[c * to.stride + r] = from.start[r * from.stride + c];
}

/* Unless `manner` is CACHED, each run is whole cache lines, and fetches the next run. */
INLINE void copy_runs(struct view to, struct view from, size_t count, size_t length,
                      enum manner manner)
{
    for (size_t i = 0; i < count; i++) {
        double *target = to.start + i * to.stride;
        const double *source = from.start + i * from.stride;
        if (manner == CACHED)
            memcpy(target, source, length * sizeof(double));
        for (size_t line = 0; manner != CACHED && line < length; line += TILE) {
            prefetch(source, from.stride + line);
#pragma GCC unroll 4
            for (size_t k = 0; k < TILE; k += 2)
                store_pair(target + line + k, load_pair(source + line + k), manner);
        }
    }
}

/* The longer side of a matrix of tuples is the inner loop. */
INLINE void transpose_in_manner(struct view to, struct view from, size_t rows, size_t columns,
                                size_t tuple, enum manner manner)
{
    if (tuple == 1)
        transpose_doubles(to, from, rows, columns, manner);
    else if (rows < columns)
        for (size_t r = 0; r < rows; r++)
            copy_runs((struct view){to.start + r * tuple, to.stride},
                      (struct view){from.start + r * from.stride, tuple}, columns, tuple, manner);
    else
        for (size_t c = 0; c < columns; c++)
            copy_runs((struct view){to.start + c * to.stride, tuple},
                      (struct view){from.start + c * tuple, from.stride}, rows, tuple, manner);
}

static void transpose_part(struct view to, struct view from, size_t rows, size_t columns,
                           size_t tuple, enum manner manner)
{
    if (manner == CACHED)
        transpose_in_manner(to, from, rows, columns, tuple, CACHED);
    else if (manner == PREFETCHED)
        transpose_in_manner(to, from, rows, columns, tuple, PREFETCHED);
    else
        transpose_in_manner(to, from, rows, columns, tuple, STREAMED);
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
                       columns.count, m->t.tuple, m->to_out);
}

/* A peer's part of a single column is contiguous in `out`, and so is received in place. */
static struct view arrival(const struct transpose_mpi *m, struct range rows, struct range columns)
{
    if (columns.count == 1)
        return out_at(&m->t, rows.first, columns.first);
    return (struct view){m->incoming + columns.count * rows.first * m->t.tuple,
                         rows.count * m->t.tuple};
}

/* Moves up to `most` of each process's columns, after the first `done`, in one message a peer. */
static void move_columns(struct transpose_mpi *m, size_t done, size_t most)
{
    const struct transpose *t = &m->t;
    const struct range own = {done, count_after(m->columns, done, most)};
    int posted = 0;
    for (int pid = 0; pid < m->nprocs; pid++) {
        const struct range rows = rows_of(t, pid);
        if (pid != m->pid && own.count && rows.count)
            MPI_Irecv(arrival(m, rows, own).start, (int)(own.count * rows.count * t->tuple),
                      MPI_DOUBLE, pid, 0, MPI_COMM_WORLD, &m->requests[posted++]);
    }
    struct view packed = {m->outgoing, m->rows.count * t->tuple};
    for (int turn = 1; turn < m->nprocs && m->rows.count; turn++) {
        const int pid = (m->pid + turn) % m->nprocs;
        const struct range columns = columns_of(t, pid);
        const size_t count = count_after(columns, done, most);
        if (!count)
            continue;
        transpose_part(packed, in_at(t, 0, columns.first + done), m->rows.count, count, t->tuple,
                       m->to_buffer);
        MPI_Isend(packed.start, (int)(count * packed.stride), MPI_DOUBLE, pid, 0, MPI_COMM_WORLD,
                  &m->requests[posted++]);
        packed.start += count * packed.stride;
    }
    copy_own(m, (struct range){0, m->rows.count}, own);
    wait_for_all(posted, m->requests);
    for (int pid = 0; pid < m->nprocs && own.count > 1; pid++) {
        const struct range rows = rows_of(t, pid);
        if (pid != m->pid && rows.count)
            copy_runs(out_at(t, rows.first, done), arrival(m, rows, own), own.count,
                      rows.count * t->tuple, m->to_out == STREAMED ? STREAMED : CACHED);
    }
}

void transpose_packed(void *state)
{
    move_columns(state, 0, SIZE_MAX);
}

void transpose_in_pieces(void *state)
{
    struct transpose_mpi *m = state;
    const size_t piece = m->to_buffer == CACHED ? EAGER : PIECE;
    const size_t unit = m->t.tuple == 1 ? TILE : 1;
    const size_t units = piece / (unit * m->thickness * m->t.tuple * sizeof(double));
    const size_t most = units ? units * unit : unit;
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
                           m->columns.count, t->tuple, m->to_out);
        next += count * length;
    }
}

/* Single doubles need many rows at a time, to be written in runs of several cache lines. */
void transpose_by_planes(void *state)
{
    struct transpose_mpi *m = state;
    const size_t part = m->thickness * m->t.edge * sizeof(double);
    const size_t most = m->t.tuple == 1 ? (size_t)4 * TILE : (MIB + part - 1) / part;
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
    const size_t thickness = rows_of(t, 0).count;
    const bool large = thickness * row_stride(t) * sizeof(double) > LARGEST_CACHED;
    const enum manner manner = large ? PREFETCHED : CACHED;
    struct transpose_mpi *m = allocate(sizeof *m);
    *m = (struct transpose_mpi){.t = *t,
                                .pid = pid,
                                .nprocs = (int)nprocs,
                                .thickness = thickness,
                                .rows = rows_of(t, pid),
                                .columns = columns_of(t, pid),
                                .outgoing = allocate(slab),
                                .incoming = allocate(slab),
                                .requests = allocate(2 * nprocs * thickness * sizeof(MPI_Request)),
                                .to_buffer = manner,
                                .to_out =
                                    large && thickness * t->tuple % TILE == 0 ? STREAMED : manner,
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
