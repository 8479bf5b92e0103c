/* Decides which memory MPI can register with a network card. MPI must never find out by trying, as
 * a failure hangs MPI_Win_create, fails MPI_Put, and aborts a receive.
 *
 * A card pins pages for writing. So they must be mapped and writable, must not be written back to
 * a file (since Linux 6.5), and must fit under `ulimit -l`. */
#ifndef RDMAI_TRANSPORT_PINNING_H
#define RDMAI_TRANSPORT_PINNING_H

#include "job/job.h"
#include "transport/rendezvous.h"
#include "util/process.h"

/* Up to this size, a buffer is the library's own and fits in the room that is left to MPI. */
#define ALWAYS_PINNED (32 * KIB)

#define SHARED_FILES_MAX 16

struct pinning {
    bool active;   /* MPI has registered memory, so it uses such a card */
    bool limited;  /* and `ulimit -l` applies */
    bool surveyed; /* the rest is up to date for the current list of rendezvous */
    bool listed;   /* `files` has been read again for that list */
    size_t room;
    struct mappings_watch watch;
    size_t mark; /* the mappings' mark and the page faults when `files` was read */
    long faults;
    size_t nfiles;
    struct {
        uintptr_t start, end;
    } files[SHARED_FILES_MAX]; /* mappings that are written back; the last covers any more */
};

/* Can be called again, as some MPIs first use their card when a window is created. */
void rdmai_pinning_open(struct pinning *pinning);
void rdmai_pinning_close(struct pinning *pinning);

/* RDMA_ERR_LIMIT unless `size` more bytes can be registered. */
rdma_status_t rdmai_check_pin_room(struct job *job, size_t size);

/* The bytes that all contexts have set aside for buffers that MPI will register later. */
extern atomic_size_t rdmai_pins_reserved;

/* RDMA_ERR_LIMIT unless the caller's bytes are mapped in a way that can be registered. */
rdma_status_t rdmai_check_mappings(struct job *job, const char *base, size_t size);

/* Whether MPI may register the caller's end of `rndv`, on top of those before it in its list.
 * `by_put` says that it could be the source of an MPI_Put. */
bool rdmai_may_pin(struct pinning *pinning, const struct rendezvous *rndv, bool by_put);

/* The first two equal a flag that says whether the caller is sending. */
enum posting { POST_RECEIVE, POST_SEND, POST_SYNCHRONOUS };

rdma_status_t rdmai_post_unpinned(struct job *job, enum posting how, char *bytes, int size, int pid,
                                  int tag, MPI_Request *request) COLD;

static ALWAYS_INLINE rdma_status_t post_typed(struct job *job, enum posting how, char *bytes,
                                              int count, MPI_Datatype type, int pid, int tag,
                                              MPI_Request *request)
{
    if (how == POST_RECEIVE)
        return CALL_MPI(job, MPI_Irecv, bytes, count, type, pid, tag, job->comm, request);
    if (how == POST_SEND)
        return CALL_MPI(job, MPI_Isend, bytes, count, type, pid, tag, job->comm, request);
    return CALL_MPI(job, MPI_Issend, bytes, count, type, pid, tag, job->comm, request);
}

/* MPI_Irecv, MPI_Isend or MPI_Issend. If `unpinned`, MPI copies the bytes in place of registering
 * them. The other end need not know. */
static ALWAYS_INLINE rdma_status_t post_bytes(struct job *job, enum posting how, bool unpinned,
                                              char *bytes, int size, int pid, int tag,
                                              MPI_Request *request)
{
    if (UNLIKELY(unpinned) && size > 0)
        return rdmai_post_unpinned(job, how, bytes, size, pid, tag, request);
    return post_typed(job, how, bytes, size, MPI_BYTE, pid, tag, request);
}

/* After a failure, keeps a late message out of memory that the caller may reuse. */
static inline void cancel_receive(MPI_Request *request)
{
    if (*request != MPI_REQUEST_NULL && MPI_Cancel(request) == MPI_SUCCESS)
        MPI_Request_free(request);
}

#endif
