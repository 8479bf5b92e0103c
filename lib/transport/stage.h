/* The stage: the host memory in which strided rendezvous are packed and unpacked, a part at a time.
 * All peers share it, so its size depends neither on the transfers nor on the number of peers.
 *
 * It has slots of equal size. The first lists blocks of device memory for a launch. An MPI message
 * holds one of the others while it travels. Windows take the whole stage, once all messages have
 * ended. */
#ifndef RDMAI_TRANSPORT_STAGE_H
#define RDMAI_TRANSPORT_STAGE_H

#include "util/common.h"

/* A slot stays in the second-level cache, and is long enough for a message to reach full speed. */
#define STAGE_SLOT (256 * KIB)

/* For each direction. Sends and receives have their own, so that sends which wait for a peer cannot
 * hold up the receives that the peer waits for. */
#define MESSAGE_SLOTS 4

#define STAGE_SIZE ((1 + 2 * MESSAGE_SLOTS) * STAGE_SLOT)

struct stage {
    char *bytes;
    size_t nfree[2]; /* indexed by `sending` */
    char *free[2][MESSAGE_SLOTS];
};

static inline void stage_open(struct stage *stage, char *bytes)
{
    *stage = (struct stage){.bytes = bytes};
    for (size_t slot = 1; slot <= 2 * (size_t)MESSAGE_SLOTS; slot++)
        stage->free[slot % 2][stage->nfree[slot % 2]++] = bytes + slot * STAGE_SLOT;
}

/* Gives the slot that was used last, or NULL if all are taken. */
static inline char *stage_take(struct stage *stage, bool sending)
{
    return stage->nfree[sending] > 0 ? stage->free[sending][--stage->nfree[sending]] : NULL;
}

static inline void stage_give(struct stage *stage, bool sending, char *slot)
{
    stage->free[sending][stage->nfree[sending]++] = slot;
}

#endif
