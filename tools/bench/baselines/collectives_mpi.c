/* Reductions in the ways that they are written by hand on MPI. */
#include "../collectives.h"

#include <string.h>

/* This many doubles and a header fit into the 4 KiB that Open MPI sends at once on a node. */
enum { PIECE = 500 };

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

static double *message_from(const struct reduction *r, int pid)
{
    return r->messages + (size_t)pid * (size_t)(r->count + r->words);
}

void allocate_messages(struct reduction *r)
{
    const size_t nprocs = (size_t)r->bench->nprocs;
    const size_t length = (size_t)r->count + (size_t)r->words;
    r->messages = allocate(nprocs * length * sizeof *r->messages);
    r->requests = allocate(2 * nprocs * (length / PIECE + 1) * sizeof(MPI_Request));
}

static void exchange(const struct reduction *r, int piece)
{
    const int pid = r->bench->pid;
    const int nprocs = r->bench->nprocs;
    int started = 0;
    for (int s = 1; s < nprocs; s++) {
        const int to = (pid + s) % nprocs;
        const int from = (pid + nprocs - s) % nprocs;
        const int length = r->count + (s == 1 ? r->words : 0);
        for (int at = 0; at < length; at += piece) {
            const int bytes = (length - at < piece ? length - at : piece) * (int)sizeof(double);
            MPI_Irecv(message_from(r, from) + at, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                      &r->requests[started++]);
            MPI_Isend(message_from(r, pid) + at, bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD,
                      &r->requests[started++]);
        }
    }
    wait_for_all(started, r->requests);
}

/* All processes add in the order of the pids, and so get the same bits. */
static void reduce_by_messages(const struct reduction *r, int piece)
{
    const size_t terms = (size_t)r->count * sizeof *r->terms;
    const size_t block = (size_t)r->words * sizeof *r->from;
    double *own = message_from(r, r->bench->pid);
    memcpy(own, r->terms, terms);
    memcpy(own + r->count, r->from, block);
    exchange(r, piece);
    memcpy(r->to, message_from(r, r->previous) + r->count, block);
    memcpy(r->sums, message_from(r, 0), terms);
    for (int p = 1; p < r->bench->nprocs; p++)
        MPI_Reduce_local(message_from(r, p), r->sums, r->count, MPI_DOUBLE, MPI_SUM);
}

void reduce_by_packing(const struct reduction *r)
{
    reduce_by_messages(r, r->count + r->words);
}

void reduce_in_pieces(const struct reduction *r)
{
    reduce_by_messages(r, PIECE);
}
