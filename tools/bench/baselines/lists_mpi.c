#include "../lists.h"
#include "eager.h"

enum { PIECES = (sizeof(struct particle[MOST_LISTED]) + EAGER - 1) / EAGER };
enum { WIDTH = sizeof(struct particle) / sizeof(double) };

void particles_send_count(struct particles *p)
{
    MPI_Sendrecv(&p->nsend, 1, MPI_INT, p->bench->peer, 0, &p->nreceive, 1, MPI_INT, p->previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Appended particles are received in place. */
INLINE void exchange(struct particles p, int pieces)
{
    struct particle *incoming = p.appended ? p.array + p.receive[0] : p.incoming;
    MPI_Request receives[PIECES];
    MPI_Request sends[PIECES];
    for (int piece = 0; piece < pieces; piece++) {
        const int first = p.nreceive * piece / pieces;
        const int end = p.nreceive * (piece + 1) / pieces;
        MPI_Irecv(incoming + first, (end - first) * WIDTH, MPI_DOUBLE, p.previous, 1,
                  MPI_COMM_WORLD, &receives[piece]);
    }
    for (int piece = 0; piece < pieces; piece++) {
        const int first = p.nsend * piece / pieces;
        const int end = p.nsend * (piece + 1) / pieces;
#pragma GCC unroll 4
        for (int i = first; i < end; i++)
            p.outgoing[i] = p.array[p.send[i]];
        MPI_Isend(p.outgoing + first, (end - first) * WIDTH, MPI_DOUBLE, p.bench->peer, 1,
                  MPI_COMM_WORLD, &sends[piece]);
    }
    for (int piece = 0; piece < pieces; piece++) {
        const int end = p.appended ? 0 : p.nreceive * (piece + 1) / pieces;
        MPI_Wait(&receives[piece], MPI_STATUS_IGNORE);
#pragma GCC unroll 4
        for (int i = p.nreceive * piece / pieces; i < end; i++)
            p.array[p.receive[i]] = incoming[i];
    }
    wait_for_all(pieces, sends);
}

void particles_packed(const struct particles *p)
{
    exchange(*p, 1);
}

void particles_in_pieces(const struct particles *p)
{
    exchange(*p, PIECES);
}
