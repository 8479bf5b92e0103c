/* For ThreadSanitizer: three contexts at once, of threads that stand for processes, go through
 * every protocol in shared memory. The small team sends its headers directly, the large one has a
 * tree, and the spread one has leaders too. Exits with 0 if the data was right. */
#include "util/common.h"

#include "support/life_cycle.h"
#include "support/thread_mpi.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALL_TEAM = 3, LARGE_TEAM = 6, SPREAD_TEAM = 5, NODES = 2, LONGEST = 80000 };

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

/* The operands fit in a mailbox entry or need a payload slot. In some steps only one process puts,
 * so that the lists of senders come and go, and every other fence is split. */
static void run_collectives(struct life *life, int64_t *cells)
{
    const int64_t nprocs = life->nprocs;
    for (int step = 0; step < 24; step++) {
        const size_t count = step / 2 % 2 ? 1 : 100;
        const int sender = step / 4 % 2 ? step % life->nprocs : -1;
        const int shift = 1 + step / 8;
        const int to = (life->pid + shift) % life->nprocs;
        const int from = (life->pid + 3 * life->nprocs - shift) % life->nprocs;
        int64_t sums[100], all[TEAM_MAX], own = step + life->pid;
        for (size_t i = 0; i < count; i++)
            sums[i] = own;
        must(!rdma_allreduce(life->ctx, sums, sums, count, RDMA_TYPE_INT64, RDMA_OP_SUM) &&
                 !rdma_allgather(life->ctx, &own, all, sizeof own),
             "a collective");
        if (sender < 0 || sender == life->pid)
            must(!rdma_put(life->ctx, &own, to, cells, sizeof own), "a put");
        must(!(step % 2 ? rdma_fence(life->ctx)
                        : rdma_fence_begin(life->ctx) || rdma_fence_end(life->ctx)),
             "a fence");
        must(sums[count - 1] == nprocs * step + nprocs * (nprocs - 1) / 2 &&
                 all[from] == step + from &&
                 ((sender >= 0 && sender != from) || cells[0] == step + from),
             "a superstep with collectives");
    }
}

/* The pretend MPI has no windows, which large transfers between nodes would try. */
static void live_spread(struct member *member)
{
    struct life *life = &member->life;
    must(!rdma_init(MPI_COMM_WORLD, &life->ctx) &&
             !rdma_register_global(life->ctx, member->cells, sizeof member->cells, NULL),
         "starting");
    run_collectives(life, member->cells);
    must(!rdma_finalize(life->ctx), "ending");
}

static void *live(void *data)
{
    struct member *member = data;
    struct life *life = &member->life;
    team_join(member->team, member->rank);
    life_prepare(life, MPI_COMM_WORLD);
    if (member->team->nodes) {
        live_spread(member);
        return NULL;
    }
    for (const struct step *step = life_steps; step->run; step++) {
        const bool had_plans = life->index;
        must(!step->run(life) && !life->wrong, "a step");
        if (!had_plans && life->index) {
            run_supersteps(member);
            run_collectives(life, member->cells);
            run_visits(life);
            run_exchanges(life);
        }
    }
    return NULL;
}

int main(void)
{
    static const int sizes[] = {SMALL_TEAM, LARGE_TEAM, SPREAD_TEAM};
    static struct team teams[COUNT_OF(sizes)], nodes[NODES];
    static struct member members[SMALL_TEAM + LARGE_TEAM + SPREAD_TEAM];
    struct member *member = members;
    setenv("RDMA_DENSE_MAX", "4", 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        team_open(&teams[i], sizes[i]);
        if (sizes[i] == SPREAD_TEAM)
            team_spread(&teams[i], nodes, NODES);
        for (int rank = 0; rank < sizes[i]; rank++, member++) {
            member->team = &teams[i];
            member->rank = rank;
            must(pthread_create(&member->thread, NULL, live, member) == 0, "pthread_create");
        }
    }
    for (size_t i = 0; i < COUNT_OF(members); i++)
        pthread_join(members[i].thread, NULL);
    return EXIT_SUCCESS;
}
