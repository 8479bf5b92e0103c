/* The device outbox, which keeps small puts between the devices of a node off the host.
 *
 * A put from device memory takes room in it, and its record has that position in place of the
 * bytes. The fence copies the sources there before the batches leave. The target has the outbox
 * mapped, and copies from it when it applies the batch. Only the outbox is exported, so the sources
 * and the destinations may be of any kind.
 *
 * Each process of the node has three parts in it, which take turns with each batch for that
 * process. A fence may end with its copies only queued, ahead of later work on the caller's stream.
 * But it waits for that stream before it applies a batch. So the reader has finished with a part
 * once it has applied the next batch, and the writer knows that once the fence of the batch after
 * that is over. Other processes play no role in this, so it holds for peer fences too.
 *
 * The handshake (device/ipc_group.h) needs no collective call. The first fence with such a put for
 * a pid leaves an offer, and the pid accepts it in that fence. A global fence then takes a
 * schedule, after whose round the answer is there. After a peer fence, the next batch's fence finds
 * it. Until then, after a refusal, and once a part is full, the bytes travel in the batch. */
#ifndef RDMAI_QUEUE_OUTBOX_H
#define RDMAI_QUEUE_OUTBOX_H

#include "queue/queue.h"
#include "queue/reader.h"

/* What the caller has for one process of its node, or for itself. */
struct outbox_peer {
    /* The caller's puts to it. */
    enum { OUTBOX_UNUSED, OUTBOX_OFFERED, OUTBOX_AWAITED, OUTBOX_ACCEPTED, OUTBOX_REFUSED } state;
    unsigned part;
    _Atomic size_t taken; /* of that part, by all thread queues; may pass its end */

    /* Its puts to the caller. */
    const char *mapped; /* its parts for the caller; NULL until accepted */
};

/* Only a fence changes it, apart from `taken`. */
struct device_outbox {
    char *bytes; /* NULL until the first offer */
    size_t part_size;
    bool downloaded;            /* the current batches' bytes have been copied to the host */
    struct ipc_group ipc;       /* its mappings stay until the context closes */
    struct outbox_peer peers[]; /* by rank on the node */
};

/* Peers unmap `net->outbox->ipc` before `close`. */
rdma_status_t rdmai_outbox_open(struct network *net, int device);
void rdmai_outbox_close(struct network *net);

/* Gives room for the bytes of an eager transfer and sets its `*position`, or gives NULL. */
char *rdmai_outbox_take(struct queue *queue, const struct transfer *transfer, uint64_t *position);

/* For a fence that is about to post its batches. True if an offer leaves with them. */
bool rdmai_outbox_offer(struct network *net, const struct queue *queue);

/* For one that has all its batches. If it has a schedule, this comes before its answers. */
void rdmai_outbox_accept(struct network *net, const struct round *batches);

/* For one that has applied them. `all_answered` says that it had a round of answers. */
void rdmai_outbox_turn(struct network *net, const struct queue *queue, bool all_answered);

/* The bytes of a record with PROTOCOL_OUTBOX: where they are, and room for them on the host. */
struct outbox_bytes {
    const char *device;
    char *host;
};

/* False if the record is damaged. */
bool rdmai_outbox_find(const struct network *net, int pid, const struct record *record,
                       struct outbox_bytes *bytes);

/* Fills that room for all the batches' records, once in a fence, and waits for it. */
rdma_status_t rdmai_outbox_download(struct network *net, const struct slots *slots,
                                    const struct round *batches);

#endif
