/* The baseline of the overlap tables. It posts its receives first, sends each piece as soon as that
 * is packed, and unpacks each as soon as it has come. It waits for its sends only when it needs
 * their buffer again, because they may not complete until the neighbour calls MPI. */
#include "overlap.h"

#include <stdlib.h>
#include <string.h>

struct mpi_swap {
    const struct face *face;
    size_t piece_rows;
    int pieces;
    char *in, *out;
    MPI_Request *receives, *sends;
    MPI_Datatype type; /* null if the face is packed */
};

struct mpi_swap *mpi_swap_open(const struct face *face, size_t piece)
{
    struct mpi_swap *swap = allocate(sizeof *swap);
    swap->face = face;
    swap->type = MPI_DATATYPE_NULL;
    if (piece == 0) {
        MPI_Type_vector((int)face->rows, ROW_BYTES, sizeof *face->array, MPI_BYTE, &swap->type);
        MPI_Type_commit(&swap->type);
    }
    swap->piece_rows = piece ? lesser(piece / ROW_BYTES, face->rows) : face->rows;
    swap->pieces = (int)((face->rows + swap->piece_rows - 1) / swap->piece_rows);
    swap->in = allocate(face->rows * ROW_BYTES);
    swap->out = allocate(face->rows * ROW_BYTES);
    swap->receives = allocate(2 * (size_t)swap->pieces * sizeof(MPI_Request));
    swap->sends = swap->receives + swap->pieces;
    for (int i = 0; i < swap->pieces; i++)
        swap->sends[i] = MPI_REQUEST_NULL;
    return swap;
}

static size_t first_row(const struct mpi_swap *swap, int piece)
{
    return lesser((size_t)piece * swap->piece_rows, swap->face->rows);
}

static int bytes_of(const struct mpi_swap *swap, int piece)
{
    return (int)(first_row(swap, piece + 1) - first_row(swap, piece)) * ROW_BYTES;
}

void mpi_swap_begin(struct mpi_swap *swap)
{
    const struct bench *bench = swap->face->bench;
    struct face_row *array = swap->face->array;
    char *out = swap->out;
    if (swap->type != MPI_DATATYPE_NULL) {
        MPI_Irecv(array->ghosts, 1, swap->type, bench->peer, 0, bench->comm, swap->receives);
        MPI_Isend(array->cells, 1, swap->type, bench->peer, 0, bench->comm, swap->sends);
        return;
    }
    wait_for_all(swap->pieces, swap->sends);
    for (int i = 0; i < swap->pieces; i++)
        MPI_Irecv(swap->in + first_row(swap, i) * ROW_BYTES, bytes_of(swap, i), MPI_BYTE,
                  bench->peer, 0, bench->comm, &swap->receives[i]);
    for (int i = 0; i < swap->pieces; i++) {
        const size_t first = first_row(swap, i), end = first_row(swap, i + 1);
        for (size_t row = first; row < end; row++)
            memcpy(out + row * ROW_BYTES, array[row].cells, ROW_BYTES);
        MPI_Isend(out + first * ROW_BYTES, bytes_of(swap, i), MPI_BYTE, bench->peer, 0, bench->comm,
                  &swap->sends[i]);
    }
}

void mpi_swap_end(struct mpi_swap *swap)
{
    struct face_row *array = swap->face->array;
    const char *in = swap->in;
    if (swap->type != MPI_DATATYPE_NULL) {
        /* The send too, because the caller may write its cells next. */
        wait_for_all(2, swap->receives);
        return;
    }
    for (int i = 0; i < swap->pieces; i++) {
        const size_t end = first_row(swap, i + 1);
        MPI_Wait(&swap->receives[i], MPI_STATUS_IGNORE);
        for (size_t row = first_row(swap, i); row < end; row++)
            memcpy(array[row].ghosts, in + row * ROW_BYTES, ROW_BYTES);
    }
}

void mpi_swap_close(struct mpi_swap *swap)
{
    wait_for_all(swap->pieces, swap->sends);
    if (swap->type != MPI_DATATYPE_NULL)
        MPI_Type_free(&swap->type);
    free(swap->receives);
    free(swap->out);
    free(swap->in);
    free(swap);
}
