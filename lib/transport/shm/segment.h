/* Shared memory with one page-aligned part for each process of the node, mapped by all.
 *
 * It is a POSIX object that has a name only until all have opened it. MPI_Win_allocate_shared
 * would not do: where it fails on one process, it hangs or crashes the others. */
#ifndef RDMAI_TRANSPORT_SHM_SEGMENT_H
#define RDMAI_TRANSPORT_SHM_SEGMENT_H

#include "job/node.h"
#include "util/pool.h"

/* All zeros is closed. */
struct segment {
    struct stretch memory;
    struct stretch *parts; /* by rank on the node; NULL if the segment is not open */
};

/* The largest segment, with all its parts, that this process's limits allow now. */
size_t rdmai_segment_max(void);

/* Collective over the node; sizes may differ. Unless every process can map it, this succeeds and
 * leaves the segment closed on all. No page may be touched before it is populated. */
rdma_status_t rdmai_segment_open(struct segment *segment, struct node *node, size_t size);

/* Collective over the node. RDMA_ERR_LIMIT unless parts of this size can be mapped and used. */
rdma_status_t rdmai_segment_try(struct node *node, size_t size);

/* Local. The others keep their mappings. */
void rdmai_segment_close(struct segment *segment);

/* Local, as a step of closing. Unmaps all that lies before `pages`, and makes those the caller's to
 * unmap. */
void rdmai_segment_close_before(struct segment *segment, struct stretch pages);

/* Zeroes the bytes and backs them with pages, or fails where touching them would raise SIGBUS. */
bool rdmai_populate(char *bytes, size_t size);

#endif
