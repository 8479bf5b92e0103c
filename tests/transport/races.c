/* For ThreadSanitizer: two contexts at once, of threads that stand for processes, go
 * through every protocol in shared memory. Exits with 0 if the data was right. */
#include "util/common.h"

#include "support/life_cycle.h"
#include "support/thread_mpi.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALL_TEAM = 2, LARGE_TEAM = 6, MEMBERS = SMALL_TEAM + LARGE_TEAM, LONGEST = 80000 };

/* In cells. The sizes reach a mailbox entry, the eager area or an inject buffer, a rendezvous, and
 * a deferred message. */
static const struct {
    size_t cells;
    size_t count;
} loads[] = {{1, 1}, {40, 1}, {5000, 1}, {100, LONGEST / 100}};

struct member {
    struct team *team;
    int rank;
    pthread_t thread;
    struct life life;
    int64_t cells[LONGEST];
};

static void must(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "races: %s failed\n", what);
    exit(EXIT_FAILURE);
}

/* The caller's memory is written again at once, which races with any late read of a peer's. */
static void shift(struct life *life, int64_t *from, int64_t *to, int step)
{
    const size_t load = (size_t)(step / 3) % COUNT_OF(loads);
    const size_t cells = loads[load].cells;
    const size_t total = cells * loads[load].count;
    const bool gets = step / 24 % 2;
    for (size_t i = 0; i < total; i += cells)
        from[i] = step + life->pid;
    for (size_t i = 0; i < total; i += cells)
        must(!(gets ? rdma_get(life->ctx, life->prev, from + i, to + i, cells * sizeof *to)
                    : rdma_put(life->ctx, from + i, life->next, to + i, cells * sizeof *to)),
             "a transfer");
    must(!(step / 12 % 2 ? rdma_fence_peers(life->ctx, (int[]){life->prev, life->next}, 2)
                         : rdma_fence(life->ctx)),
         "a fence");
    for (size_t i = 0; i < total; i += cells)
        must(to[i] == step + life->prev, "a shift");
}

static void run_supersteps(struct member *member)
{
    struct life *life = &member->life;
    int64_t *block = NULL;
    must(!rdma_register_global(life->ctx, member->cells, sizeof member->cells, NULL) &&
             !rdma_alloc(life->ctx, sizeof member->cells, RDMA_HOST, (void **)&block, NULL),
         "registering");
    for (int step = 0; step < 48; step++)
        shift(life, member->cells, member->cells, step);
    for (int step = 0; step < 48; step++)
        shift(life, step % 2 ? block : member->cells, step % 2 ? member->cells : block, step);
}

/* Pid 0 fills two inject buffers for one peer after another, until it must ask which are free. */
static void run_visits(struct life *life)
{
    const size_t size = 40 * sizeof *life->to;
    for (int peer = 1; peer < life->nprocs; peer++) {
        if (life->pid == 0)
            must(!rdma_put(life->ctx, life->from, peer, life->to, size) &&
                     !rdma_fence_peers(life->ctx, &peer, 1),
                 "a visit");
        else if (life->pid == peer)
            must(!rdma_get(life->ctx, 0, life->from, life->to + LIFE_CELLS, size) &&
                     !rdma_fence_peers(life->ctx, (int[]){0}, 1),
                 "being visited");
    }
}

/* The ghosts lie on one side only, so each endpoint sends bytes one way and a bare signal back. */
static void run_exchanges(struct life *life)
{
    for (int step = 0; step < 20; step++) {
        life->to[LIFE_CELLS] = step + life->pid;
        must(!rdma_halo_exchange(life->grid, (void *[]){life->to}), "an exchange");
        must(life->to[0] == step + life->prev, "a halo");
    }
}

static void *live(void *data)
{
    struct member *member = data;
    struct life *life = &member->life;
    team_join(member->team, member->rank);
    life_prepare(life, MPI_COMM_WORLD);
    for (const struct step *step = life_steps; step->run; step++) {
        const bool had_plans = life->index;
        must(!step->run(life) && !life->wrong, "a step");
        if (!had_plans && life->index) {
            run_supersteps(member);
            run_visits(life);
            run_exchanges(life);
        }
    }
    return NULL;
}

int main(void)
{
    static struct team teams[2];
    static struct member members[MEMBERS];
    team_open(&teams[0], SMALL_TEAM);
    team_open(&teams[1], LARGE_TEAM);
    for (int i = 0; i < MEMBERS; i++) {
        members[i].team = &teams[i >= SMALL_TEAM];
        members[i].rank = i < SMALL_TEAM ? i : i - SMALL_TEAM;
        must(pthread_create(&members[i].thread, NULL, live, &members[i]) == 0, "pthread_create");
    }
    for (int i = 0; i < MEMBERS; i++)
        pthread_join(members[i].thread, NULL);
    return EXIT_SUCCESS;
}
