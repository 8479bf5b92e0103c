#include "packed.h"

#include <stdlib.h>
#include <string.h>

#define INLINE __attribute__((always_inline)) static inline

enum { TAG_PUTS = 1, TAG_REQUESTS, TAG_REPLIES };

static int values_size(struct work work)
{
    return work.count * work.size;
}

static int message_size(struct work work)
{
    return values_size(work) + work.count * (int)sizeof(uint32_t);
}

static uint32_t *offsets_in(char *message, struct work work)
{
    return (void *)(message + values_size(work));
}

void packed_open(struct exchange *x)
{
    x->outgoing = allocate((size_t)message_size(x->work));
    x->incoming = allocate((size_t)message_size(x->work));
}

void packed_close(const struct exchange *x)
{
    free(x->incoming);
    free(x->outgoing);
}

INLINE void put_packed(const struct exchange *x, struct work work, uint64_t serial)
{
    const int peer = x->bench->peer;
    const size_t size = (size_t)work.size;
    const char *restrict source = x->local;
    char *restrict target = x->exposed;
    char *restrict out = x->outgoing;
    char *restrict in = x->incoming;
    MPI_Request requests[2];
    MPI_Irecv(in, message_size(work), MPI_BYTE, peer, TAG_PUTS, MPI_COMM_WORLD, &requests[0]);
    exchange_write(x, serial);
#pragma GCC unroll 8
    for (int i = 0; i < work.count; i++) {
        offsets_in(out, work)[i] = (uint32_t)offset_of(work, i);
        memcpy(out + (size_t)i * size, source + offset_of(work, i), size);
    }
    MPI_Isend(out, message_size(work), MPI_BYTE, peer, TAG_PUTS, MPI_COMM_WORLD, &requests[1]);
    wait_for_all(2, requests);
#pragma GCC unroll 8
    for (int i = 0; i < work.count; i++)
        memcpy(target + offsets_in(in, work)[i], in + (size_t)i * size, size);
}

INLINE void get_packed(const struct exchange *x, struct work work, uint64_t serial)
{
    const int peer = x->bench->peer;
    const size_t size = (size_t)work.size;
    const char *restrict source = x->exposed;
    char *restrict target = x->local;
    char *restrict out = x->outgoing;
    char *restrict in = x->incoming;
    uint32_t *wanted = offsets_in(out, work);
    uint32_t *asked = offsets_in(in, work);
    MPI_Request requests[4];
    MPI_Irecv(asked, work.count, MPI_UINT32_T, peer, TAG_REQUESTS, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(in, values_size(work), MPI_BYTE, peer, TAG_REPLIES, MPI_COMM_WORLD, &requests[1]);
    exchange_write(x, serial);
#pragma GCC unroll 8
    for (int i = 0; i < work.count; i++)
        wanted[i] = (uint32_t)offset_of(work, i);
    MPI_Isend(wanted, work.count, MPI_UINT32_T, peer, TAG_REQUESTS, MPI_COMM_WORLD, &requests[2]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
#pragma GCC unroll 8
    for (int i = 0; i < work.count; i++)
        memcpy(out + (size_t)i * size, source + asked[i], size);
    MPI_Isend(out, values_size(work), MPI_BYTE, peer, TAG_REPLIES, MPI_COMM_WORLD, &requests[3]);
    wait_for_all(3, requests + 1);
#pragma GCC unroll 8
    for (int i = 0; i < work.count; i++)
        memcpy(target + offset_of(work, i), in + (size_t)i * size, size);
}

INLINE void transfer(const struct exchange *x, struct work work, uint64_t serial)
{
    if (work.get)
        get_packed(x, work, serial);
    else
        put_packed(x, work, serial);
}

bool exchange_by_packing(void *state, uint64_t serial)
{
    struct exchange *x = state;
    const struct work work = x->work;
    /* A program knows its element's size when it is compiled, and calls no memcpy for a word. */
    if (work.size == sizeof(uint64_t))
        transfer(x, (struct work){work.get, work.count, sizeof(uint64_t), NULL}, serial);
    else
        transfer(x, work, serial);
    /* The peer's cache shares the message that it read, which makes packing there again slow. */
    char *sent = x->outgoing;
    x->outgoing = x->incoming;
    x->incoming = sent;
    return exchange_arrived(x, exchange_destination(x), serial);
}
