/* An MPI whose processes are threads of this one, with just the calls that shared memory and sparse
 * rounds need. ThreadSanitizer cannot follow memory that processes share; this way it can.
 *
 * Only collectives, messages and mappings synchronise, so a superstep on a node has no ordering but
 * the library's own. */
#ifndef TESTS_THREAD_MPI_H
#define TESTS_THREAD_MPI_H

#include <pthread.h>
#include <sys/types.h>

#define TEAM_MAX 6

struct team {
    int size;
    pthread_barrier_t barrier;
    const void *offers[TEAM_MAX];
    struct team *nodes; /* NULL if the team is one node */
    int nnodes;
    struct mail {
        pthread_mutex_t lock;
        struct letter *first; /* the messages that the member has yet to receive, oldest first */
    } mail[TEAM_MAX];
};

void team_open(struct team *opened, int size);

/* Deals the members out to `count` nodes in turn. */
void team_spread(struct team *spread, struct team *nodes, int count);

/* From now on, every communicator of the calling thread is this team. */
void team_join(struct team *joined, int rank);

/* The library is compiled to call these in place of mmap and munmap. */
void *team_mmap(void *address, size_t size, int access, int flags, int file, off_t offset);
int team_munmap(void *address, size_t size);

#endif
