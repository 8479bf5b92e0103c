/* A superstep's transfers in the ways that they are written by hand on MPI. */
#include "../transfers.h"

#include <stdlib.h>
#include <string.h>

enum { TAG_PUTS = 1, TAG_REQUESTS, TAG_REPLIES };

/* The owner of the data knows what a get would ask for, and just sends it. */
bool step_by_messages(void *state, uint64_t serial)
{
    const struct transfers *x = state;
    const struct work work = x->work;
    const int peer = x->bench->peer;
    if (work.count == 0)
        return MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS;

    /* Receives go first, so that few messages arrive unexpected and are copied twice. */
    for (int i = 0; i < work.count; i++)
        MPI_Irecv(transfers_destination(x) + offset_of(work, i), work.size, MPI_BYTE, peer, 0,
                  MPI_COMM_WORLD, &x->requests[i]);
    transfers_write(x, serial);
    for (int i = 0; i < work.count; i++)
        MPI_Isend(transfers_source(x) + offset_of(work, i), work.size, MPI_BYTE, peer, 0,
                  MPI_COMM_WORLD, &x->requests[work.count + i]);
    wait_for_all(2 * work.count, x->requests);
    return transfers_arrived(x, transfers_destination(x), serial);
}

void transfers_open_window(struct transfers *x, allocator_t *allocator)
{
    x->window = allocator ? window_allocate(x->bench, allocator, 3 * x->span)
                          : window_create(x->exposed, 2 * x->span);
    if (allocator && window_exists(&x->window)) {
        x->exposed = x->window.base;
        x->local = x->window.base + 2 * x->span;
    }
}

static void start_transfers(const struct transfers *x, size_t shift)
{
    const struct work work = x->work;
    const int peer = x->bench->peer;
    for (int i = 0; i < work.count; i++) {
        size_t at = offset_of(work, i);
        MPI_Aint disp = x->window.peer_disp + (MPI_Aint)(shift + at);
        if (work.get)
            MPI_Get(x->local + at, work.size, MPI_BYTE, peer, disp, work.size, MPI_BYTE,
                    x->window.win);
        else
            MPI_Put(x->local + at, work.size, MPI_BYTE, peer, disp, work.size, MPI_BYTE,
                    x->window.win);
    }
}

/* MPI may move data as soon as it is asked to. So a first fence waits until the peer has read the
 * previous step's data and written this one's, and a second completes the transfers. */
bool step_by_two_fences(void *state, uint64_t serial)
{
    const struct transfers *x = state;
    if (x->work.count == 0)
        return MPI_Win_fence(0, x->window.win) == MPI_SUCCESS;
    transfers_write(x, serial);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, x->window.win);
    start_transfers(x, 0);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, x->window.win);
    return transfers_arrived(x, transfers_destination(x), serial);
}

/* A second destination saves the first fence: the peer fills one while this process reads the
 * other. */
bool step_by_one_fence(void *state, uint64_t serial)
{
    struct transfers *x = state;
    if (x->turn++ == 0)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, x->window.win);
    size_t shift = x->turn % 2 * x->span;
    transfers_write(x, serial);
    start_transfers(x, shift);
    MPI_Win_fence(0, x->window.win);
    return transfers_arrived(x, x->exposed + shift, serial);
}

/* A packed message holds the values, and then an offset of 4 bytes for each. */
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

void messages_open(struct transfers *x)
{
    x->requests = allocate(2 * (size_t)x->work.count * sizeof(MPI_Request));
    if (x->work.count > 1) {
        x->outgoing = allocate((size_t)message_size(x->work));
        x->incoming = allocate((size_t)message_size(x->work));
    }
}

void messages_close(const struct transfers *x)
{
    free(x->incoming);
    free(x->outgoing);
    free(x->requests);
}

INLINE void put_packed(const struct transfers *x, struct work work, uint64_t serial)
{
    const int peer = x->bench->peer;
    const size_t size = (size_t)work.size;
    const char *restrict source = x->local;
    char *restrict target = x->exposed;
    char *restrict out = x->outgoing;
    char *restrict in = x->incoming;
    MPI_Request requests[2];
    MPI_Irecv(in, message_size(work), MPI_BYTE, peer, TAG_PUTS, MPI_COMM_WORLD, &requests[0]);
    transfers_write(x, serial);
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

INLINE void get_packed(const struct transfers *x, struct work work, uint64_t serial)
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
    transfers_write(x, serial);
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

INLINE void transfer(const struct transfers *x, struct work work, uint64_t serial)
{
    if (work.get)
        get_packed(x, work, serial);
    else
        put_packed(x, work, serial);
}

bool step_by_packing(void *state, uint64_t serial)
{
    struct transfers *x = state;
    const struct work work = x->work;
    /* A program knows its element's size when it is compiled, and calls no memcpy for a word. */
    if (work.size == sizeof(uint64_t))
        transfer(x, (struct work){NULL, work.count, sizeof(uint64_t), work.get}, serial);
    else
        transfer(x, work, serial);
    /* The buffers change places. The peer's cache holds the message that it has just read, so
     * packing into the same buffer again would be slow. */
    char *sent = x->outgoing;
    x->outgoing = x->incoming;
    x->incoming = sent;
    return transfers_arrived(x, transfers_destination(x), serial);
}
