/* Irregular work in the way that it is written by hand on MPI. One pass sorts the operations into
 * buckets that are known to be large enough, and a process's own bucket never goes through MPI. */
#include "../irregular.h"

#include <stdlib.h>

enum { TAG_OUT = 1, TAG_BACK };

/* Loops prefetch this many items ahead, and the arrays have as much room to spare. */
enum { AHEAD = 128 };

struct buckets {
    struct irregular *work;
    int pid, nprocs;
    int capacity;
    size_t first, count;       /* the operations of the step that are in the buckets */
    int own;                   /* the items in this process's own bucket */
    int *starts;               /* of each pid's bucket, in items; the same in every array below */
    int *sent, *received;      /* the items to and from each pid; 0 for this one */
    void *outgoing, *incoming; /* offsets of 4 bytes, or messages of 8 */
    uint64_t *answers, *answered;
    uint32_t *origins; /* the operation that each outgoing offset came from */
    MPI_Request *requests;
    MPI_Status *statuses;
};

struct buckets *buckets_open(struct irregular *work, int capacity, size_t item_size)
{
    const size_t nprocs = (size_t)work->bench->nprocs;
    const size_t items = nprocs * (size_t)capacity + AHEAD;
    struct buckets *b = allocate(sizeof *b);
    *b = (struct buckets){.work = work,
                          .pid = work->bench->pid,
                          .nprocs = work->bench->nprocs,
                          .capacity = capacity,
                          .starts = allocate(nprocs * sizeof(int)),
                          .sent = allocate(nprocs * sizeof(int)),
                          .received = allocate(nprocs * sizeof(int)),
                          .outgoing = allocate(items * item_size),
                          .incoming = allocate(items * item_size),
                          .requests = allocate(2 * nprocs * sizeof(MPI_Request)),
                          .statuses = allocate(2 * nprocs * sizeof(MPI_Status))};
    if (work->results) {
        b->answers = allocate(items * sizeof *b->answers);
        b->answered = allocate(items * sizeof *b->answered);
        b->origins = allocate(items * sizeof *b->origins);
    }
    for (int p = 0; p < b->nprocs; p++)
        b->starts[p] = p * capacity;
    return b;
}

void buckets_close(struct buckets *b)
{
    void *const blocks[] = {b->starts,  b->sent,     b->received, b->outgoing, b->incoming,
                            b->answers, b->answered, b->origins,  b->requests, b->statuses,
                            b};
    for (int i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
}

/* The buffers change places in each step. A peer's cache holds what it has just read, so writing to
 * the same buffer again would be slow. */
static void swap_buffers(struct buckets *b)
{
    void *sent = b->outgoing;
    b->outgoing = b->incoming;
    b->incoming = sent;
    uint64_t *answers = b->answers;
    b->answers = b->answered;
    b->answered = answers;
}

enum item { OFFSET, OFFSET_AND_ORIGIN, MESSAGE };

/* The ends of two buckets fit into variables, which is faster than counting in memory. */
INLINE void sort_items(const struct buckets *b, enum item item, bool two_buckets)
{
    const int64_t *restrict indices = b->work->indices + b->first;
    const size_t count = b->count;
    uint32_t *restrict offsets = b->outgoing;
    int64_t *restrict messages = b->outgoing;
    uint32_t *restrict origins = b->origins;
    int *restrict ends = b->sent;
    size_t end_0 = 0, end_1 = (size_t)b->capacity;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const size_t owner = (size_t)owner_of(indices[i]);
        const size_t at = two_buckets ? (owner ? end_1 : end_0) : (size_t)ends[owner]++;
        end_0 += 1 - owner;
        end_1 += owner;
        if (item == MESSAGE)
            messages[at] = indices[i];
        else
            offsets[at] = place_of(indices[i]);
        if (item == OFFSET_AND_ORIGIN)
            origins[at] = (uint32_t)i;
    }
    if (two_buckets) {
        ends[0] = (int)end_0;
        ends[1] = (int)end_1;
    }
}

/* While the buckets fill, `sent` holds their ends. */
INLINE void fill(struct buckets *b, enum item item)
{
    swap_buffers(b);
    int *ends = b->sent;
    for (int p = 0; p < b->nprocs; p++)
        ends[p] = b->starts[p];
    if (b->nprocs == 2)
        sort_items(b, item, true);
    else
        sort_items(b, item, false);
    for (int p = 0; p < b->nprocs; p++)
        ends[p] -= b->starts[p];
    b->own = ends[b->pid];
    ends[b->pid] = 0;
}

/* Sends `counts[p]` items to each other pid p. The status of the receive from the process s places
 * back is left in `statuses[s - 1]`. */
static void send_and_receive(const struct buckets *b, const void *out, const int *counts, void *in,
                             MPI_Datatype type, size_t size, int tag)
{
    const int peers = b->nprocs - 1;
    for (int s = 1; s <= peers; s++) {
        const int p = (b->pid + b->nprocs - s) % b->nprocs;
        MPI_Irecv((char *)in + (size_t)b->starts[p] * size, b->capacity, type, p, tag,
                  MPI_COMM_WORLD, &b->requests[s - 1]);
    }
    for (int s = 1; s <= peers; s++) {
        const int p = (b->pid + s) % b->nprocs;
        MPI_Isend((const char *)out + (size_t)b->starts[p] * size, counts[p], type, p, tag,
                  MPI_COMM_WORLD, &b->requests[peers + s - 1]);
    }
    MPI_Waitall(2 * peers, b->requests, b->statuses);
}

/* Messages need no exchange of counts beforehand, as each says how long it is. */
static void send_buckets(const struct buckets *b, struct style style, MPI_Datatype type,
                         size_t size)
{
    if (style.collective) {
        MPI_Alltoall(b->sent, 1, MPI_INT, b->received, 1, MPI_INT, MPI_COMM_WORLD);
        MPI_Alltoallv(b->outgoing, b->sent, b->starts, type, b->incoming, b->received, b->starts,
                      type, MPI_COMM_WORLD);
        return;
    }
    send_and_receive(b, b->outgoing, b->sent, b->incoming, type, size, TAG_OUT);
    for (int s = 1; s < b->nprocs; s++)
        MPI_Get_count(&b->statuses[s - 1], type, &b->received[b->statuses[s - 1].MPI_SOURCE]);
}

static void send_answers(const struct buckets *b, struct style style)
{
    if (style.collective)
        MPI_Alltoallv(b->answers, b->received, b->starts, MPI_UINT64_T, b->answered, b->sent,
                      b->starts, MPI_UINT64_T, MPI_COMM_WORLD);
    else
        send_and_receive(b, b->answers, b->received, b->answered, MPI_UINT64_T, sizeof(uint64_t),
                         TAG_BACK);
}

/* The array that holds pid p's bucket for this process, and the items in that bucket. */
static const void *array_from(const struct buckets *b, int p)
{
    return p == b->pid ? b->outgoing : b->incoming;
}

static int count_from(const struct buckets *b, int p)
{
    return p == b->pid ? b->own : b->received[p];
}

enum access { ADD, READ, READ_AND_ADD };

/* Visits the words of one bucket. Answer i goes to `answers[i]`, or to `answers[origins[i]]`. */
INLINE void visit(uint64_t *restrict share, const uint32_t *restrict offsets, int count,
                  enum access access, bool prefetches, uint64_t *restrict answers,
                  const uint32_t *restrict origins, bool scatters)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < (size_t)count; i++) {
        if (prefetches)
            __builtin_prefetch(&share[offsets[i + AHEAD]]);
        const uint64_t word = share[offsets[i]];
        if (access != READ)
            share[offsets[i]] = word + 1;
        if (access != ADD)
            answers[scatters ? origins[i] : i] = word;
    }
}

/* The answers to this process's own bucket go straight to the results. */
INLINE void visit_all(const struct buckets *b, enum access access, bool prefetches)
{
    uint64_t *share = b->work->share;
    for (int p = 0; p < b->nprocs; p++) {
        const int start = b->starts[p];
        const uint32_t *offsets = (const uint32_t *)array_from(b, p) + start;
        const int count = count_from(b, p);
        if (access == ADD)
            visit(share, offsets, count, ADD, prefetches, NULL, NULL, false);
        else if (p == b->pid)
            visit(share, offsets, count, access, prefetches, b->work->results + b->first,
                  b->origins + start, true);
        else
            visit(share, offsets, count, access, prefetches, b->answers + start, NULL, false);
    }
}

static void scatter_answers(const struct buckets *b)
{
    uint64_t *restrict results = b->work->results + b->first;
    for (int p = 0; p < b->nprocs; p++) {
        const uint32_t *restrict origins = b->origins + b->starts[p];
        const uint64_t *restrict answered = b->answered + b->starts[p];
        const int count = b->sent[p];
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            results[origins[i]] = answered[i];
    }
}

INLINE void access_batch(struct buckets *b, struct style style, enum access access)
{
    fill(b, access == ADD ? OFFSET : OFFSET_AND_ORIGIN);
    send_buckets(b, style, MPI_UINT32_T, sizeof(uint32_t));
    if (style.prefetches)
        visit_all(b, access, true);
    else
        visit_all(b, access, false);
    if (access != ADD) {
        send_answers(b, style);
        scatter_answers(b);
    }
}

INLINE void access_table(struct buckets *b, struct style style, enum access access)
{
    const size_t all = b->work->count;
    for (b->first = 0; b->first < all; b->first += b->count) {
        b->count = style.batches && all - b->first > BATCH ? BATCH : all - b->first;
        access_batch(b, style, access);
    }
}

void buckets_histogram(struct buckets *b, struct style style)
{
    access_table(b, style, ADD);
}

void buckets_gather(struct buckets *b, struct style style)
{
    access_table(b, style, READ);
}

void buckets_counters(struct buckets *b, struct style style)
{
    access_table(b, style, READ_AND_ADD);
}

void buckets_messages(struct buckets *b, struct style style)
{
    uint64_t sum = 0;
    b->first = 0;
    b->count = b->work->count;
    fill(b, MESSAGE);
    send_buckets(b, style, MPI_UINT64_T, sizeof(uint64_t));
    for (int p = 0; p < b->nprocs; p++) {
        const uint64_t *messages = (const uint64_t *)array_from(b, p) + b->starts[p];
        const int count = count_from(b, p);
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            sum += messages[i];
    }
    b->work->received += sum;
}
