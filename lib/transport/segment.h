/* An MPI-3 shared window: one page-aligned part for each process of the node, mapped by all. */
#ifndef RDMAI_SEGMENT_H
#define RDMAI_SEGMENT_H

#include "base/heap.h"
#include "transport/node.h"

struct segment {
    MPI_Win window;
    struct stretch *parts; /* by rank on the node; NULL if the segment is not open */
};

/* The bytes of /dev/shm that are free, and those of them that rdma_alloc may take. */
size_t rdmai_shm_free(void);
size_t rdmai_shm_spare(const struct node *node);

/* Collective over the node; sizes may differ. Where there is no room or MPI refuses, it succeeds
 * and leaves the segment closed on every process. No page may be touched before it is populated. */
rdma_status_t rdmai_segment_open(struct segment *segment, struct node *node, size_t size);
rdma_status_t rdmai_segment_close(struct segment *segment, struct node *node);

/* Zeroes the bytes and backs them with pages, or fails where touching them would raise SIGBUS. */
bool rdmai_populate(char *bytes, size_t size);

/* Gives the whole pages among these bytes back to the system. */
void rdmai_depopulate(char *bytes, size_t size);

#endif
