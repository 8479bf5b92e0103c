/* Face plans: standing buffers for each neighbour, whose two ends are matched by tag. */
#ifndef RDMAI_PLAN_FACES_H
#define RDMAI_PLAN_FACES_H

#include "plan/plan.h"

struct face {
    int pid;
    size_t endpoint;
    bool has[2];        /* whether it receives, and whether it sends */
    size_t offset[2];   /* in the endpoint's inbox, and in its outbox */
    uint64_t asked_for; /* the last exchange whose send buffer the caller has been given */
};

struct face_plan {
    rdma_halo_t halo;
    int nfaces;
    struct face *faces;
};

/* One direction of a face, or of a list. */
struct face_side {
    int pid; /* of the other process */
    int tag;
    size_t face;
    size_t size;
};

/* Records why a side that another process sends, and one that the caller awaits, do not match. If
 * both are given, their sizes differ. If one is NULL, the other has no partner. */
typedef void (*explain_sides_t)(struct job *job, const struct face_side *sent,
                                const struct face_side *awaited);

/* Does that for sides that belong to a `noun`, and whose sizes count `units`. */
void rdmai_sides_explain(struct job *job, const char *noun, const char *units,
                         const struct face_side *sent, const struct face_side *awaited);

/* Sorts by pid, tag and face. A process's sends to a pid then line up with that pid's receives. */
void rdmai_sides_sort(struct face_side *sides, size_t count);

struct side_matcher {
    struct job *job;
    explain_sides_t explain;
    const struct face_side *awaited; /* the sorted receives that are left */
    size_t nawaited;
};

/* The first takes the bytes of each sender's sorted sides, by ascending pid. The second follows. */
rdma_status_t rdmai_sides_match(struct side_matcher *matcher, int pid, const char *sides,
                                size_t size);
rdma_status_t rdmai_sides_check_matched(const struct side_matcher *matcher);

struct face_request {
    const struct halo_kind *kind; /* of a plan that starts with a struct face_plan */
    int nfaces;
    const rdma_face_t *faces;
    bool on_device;
    explain_sides_t explain;
};

/* Collective. `own` is the outcome of the caller's checks, which cover the faces' pids. */
rdma_status_t rdmai_faces_create(rdma_t *ctx, const struct face_request *request, rdma_status_t own,
                                 rdma_halo_t **result);

/* The `release` of such a kind. */
void rdmai_faces_release(rdma_halo_t *halo);

#endif
