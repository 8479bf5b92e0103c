/* A plan of any kind that passes a block of device memory to the right, around the ring. */
#ifndef TESTS_DEVICE_HALO_RING_H
#define TESTS_DEVICE_HALO_RING_H

#include "application.h"

#define RING_BLOCK ((size_t)1000)

/* By then, processes on a node have mapped each other's buffers. */
#define WARM_STEPS 3

enum ring_kind { RING_GRID, RING_INDEX, RING_FACES, RING_LINE, RING_KINDS };

struct ring {
    enum ring_kind kind;
    rdma_halo_t *halo;
    rdma_stream_t *stream;
    char *array; /* the block that is sent, the one received, and one for a line's other way */
    uint64_t step;
};

/* The ring has the application's memory of that kind. */
struct ring ring_open(enum ring_kind kind, enum app_memory memory, bool with_stream);
void ring_close(struct ring *ring, enum app_memory memory);

/* The block that is sent, or the one that is received. */
char *ring_block(const struct ring *ring, bool sent);

/* Starts a step, by queueing a slow writer of its block. */
void ring_write(struct ring *ring);

/* A line plan has no begin, and takes its whole step in the second. */
rdma_status_t ring_begin(struct ring *ring);
rdma_status_t ring_end(struct ring *ring);

struct app_reading *ring_read(const struct ring *ring);
void ring_check(struct app_reading *reading, uint64_t step);

/* All of the above. */
void ring_step(struct ring *ring);

/* Whether both neighbours are expected to get device memory without the host's help. */
bool ring_is_direct(void);

/* The ways between two processes of a node. All but the first two serve between nodes too. */
enum ring_route { ROUTE_IPC, ROUTE_BOUNCED, ROUTE_WINDOW, ROUTE_MESSAGES, ROUTE_GPU_AWARE, ROUTES };

/* Opens `ctx` with the route's settings, which the job must not have. False if it cannot: only
 * CUDA's stand-in makes a GPU-aware MPI of this one. */
bool open_context_by(enum ring_route route);
void close_routed_context(void);

#endif
