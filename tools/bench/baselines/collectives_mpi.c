/* Reductions in the ways that they are written by hand on MPI. */
#include "../collectives.h"

static void reduce(const struct reduction *r)
{
    MPI_Allreduce(r->terms == r->sums ? MPI_IN_PLACE : r->terms, r->sums, r->count, MPI_DOUBLE,
                  MPI_SUM, MPI_COMM_WORLD);
}

void reduce_after_sending(const struct reduction *r)
{
    if (r->words)
        MPI_Sendrecv(r->from, r->words, MPI_UINT64_T, r->bench->peer, 0, r->to, r->words,
                     MPI_UINT64_T, r->previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    reduce(r);
}

void reduce_while_sending(const struct reduction *r)
{
    MPI_Request requests[2];
    MPI_Irecv(r->to, r->words, MPI_UINT64_T, r->previous, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(r->from, r->words, MPI_UINT64_T, r->bench->peer, 0, MPI_COMM_WORLD, &requests[1]);
    reduce(r);
    wait_for_all(2, requests);
}
