/* How much memory the library may take, within /dev/shm and the limits of this process. */
#ifndef RDMAI_JOB_QUOTA_H
#define RDMAI_JOB_QUOTA_H

#include "job/node.h"

/* The soft limit on an RLIMIT_ resource, or SIZE_MAX if there is none. */
size_t rdmai_limit_on(int resource);

/* The bytes of /dev/shm that are free, and those of them that rdma_alloc may take. */
size_t rdmai_dev_shm_free(void);
size_t rdmai_dev_shm_spare(const struct node *node);

/* Whether RLIMIT_AS leaves MPI enough to go on, and to tell all processes of a refusal. */
bool rdmai_mpi_can_allocate(void);

/* The size of the largest new segment that the limits allow, if segments take `mapped` bytes
 * already. */
size_t rdmai_segment_quota(size_t mapped);

#endif
