/* The stage: the host memory in which strided rendezvous are packed and unpacked, a part at a time.
 * All peers share it, so its size depends neither on the transfers nor on the number of peers.
 *
 * Its front is for a list of device blocks. The rest are slots, and an MPI message holds one while
 * it travels. Windows take the whole stage, once all messages have ended. */
#ifndef RDMAI_TRANSPORT_STAGE_H
#define RDMAI_TRANSPORT_STAGE_H

#include "util/common.h"

#define STAGE_FRONT (256 * KIB)

/* Over TCP, MPIs send up to 64 KiB without waiting for the receiver, and that is much faster. */
#define STAGE_SLOT (60 * KIB)

/* For each direction. Sends and receives have their own, so that sends which wait for a peer cannot
 * hold up the receives that the peer waits for. */
#define MESSAGE_SLOTS 16

#define STAGE_SIZE (STAGE_FRONT + STAGE_SLOT * 2 * MESSAGE_SLOTS)

/* Messages that MPI has sent early wait in its own memory until their receives are posted. So a
 * process with more strided senders than this admits only so many at a time. */
#define SENDERS_MAX 3

struct stage {
    char *bytes;
    size_t admitted;
    size_t nfree[2]; /* indexed by `sending` */
    char *free[2][MESSAGE_SLOTS];
};

static inline void stage_open(struct stage *stage, char *bytes)
{
    *stage = (struct stage){.bytes = bytes};
    for (size_t slot = 0; slot < 2 * (size_t)MESSAGE_SLOTS; slot++)
        stage->free[slot % 2][stage->nfree[slot % 2]++] = bytes + STAGE_FRONT + slot * STAGE_SLOT;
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
