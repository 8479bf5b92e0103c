/* Replica exchange on a ring of Ising spins, with one temperature for each process.
 *
 * After each sweep, processes at neighbouring temperatures pair up, to the left and to the right in
 * turn, and may swap their replicas. A pair meets in peer fences, so nobody waits for the rest. The
 * swap is in place, because a fence reads every source before it writes anything.
 *
 * Chance is a function of round and place, so each process can check its result by playing the
 * whole run again on its own. */
#include <math.h>
#include <rdma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPINS = 256, ROUNDS = 200 };

struct replica {
    int spins[SPINS];
    int energy;
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

/* A random number from 0 to 1. */
static double chance(int round, int pid, int place)
{
    uint64_t x = ((uint64_t)round << 44) + ((uint64_t)pid << 16) + (uint64_t)place + 1;
    for (int i = 0; i < 3; i++)
        x = (x ^ x >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    return ldexp((double)(x >> 11), -53);
}

static double beta(int pid)
{
    return 1 / (1.5 + 0.15 * pid);
}

static void align_spins(struct replica *replica)
{
    for (int i = 0; i < SPINS; i++)
        replica->spins[i] = 1;
    replica->energy = -SPINS;
}

static void sweep(struct replica *replica, int round, int pid)
{
    int *spins = replica->spins;
    for (int i = 0; i < SPINS; i++) {
        const int cost = 2 * spins[i] * (spins[(i + 1) % SPINS] + spins[(i + SPINS - 1) % SPINS]);
        if (chance(round, pid, i) < 1 / (1 + exp(beta(pid) * cost))) {
            spins[i] = -spins[i];
            replica->energy += cost;
        }
    }
}

/* MPI_PROC_NULL at either end of the ladder of temperatures. */
static int partner_of(int round, int pid, int nprocs)
{
    const int partner = (round + pid) % 2 ? pid - 1 : pid + 1;
    return partner >= 0 && partner < nprocs ? partner : MPI_PROC_NULL;
}

/* Both partners come to the same answer. */
static bool accepts(int round, int pid, int energy, int partner, int partners_energy)
{
    return chance(round, pid < partner ? pid : partner, SPINS) <
           exp((beta(pid) - beta(partner)) * (energy - partners_energy));
}

/* Gives the number of swaps that this process took part in. */
static int simulate(rdma_t *ctx, struct replica *own, int *offer)
{
    const int pid = rdma_pid(ctx);
    int swaps = 0;
    align_spins(own);
    for (int round = 0; round < ROUNDS; round++) {
        sweep(own, round, pid);
        const int partner = partner_of(round, pid, rdma_nprocs(ctx));
        if (partner == MPI_PROC_NULL)
            continue;
        require(rdma_put(ctx, &own->energy, partner, offer, sizeof *offer));
        require(rdma_fence_peers(ctx, &partner, 1));
        if (accepts(round, pid, own->energy, partner, *offer)) {
            require(rdma_put(ctx, own->spins, partner, own->spins, sizeof own->spins));
            require(rdma_put(ctx, &own->energy, partner, &own->energy, sizeof own->energy));
            require(rdma_fence_peers(ctx, &partner, 1));
            swaps++;
        }
    }
    return swaps;
}

static void replay(struct replica *all, int nprocs)
{
    for (int pid = 0; pid < nprocs; pid++)
        align_spins(&all[pid]);
    for (int round = 0; round < ROUNDS; round++) {
        for (int pid = 0; pid < nprocs; pid++)
            sweep(&all[pid], round, pid);
        for (int pid = round % 2; pid + 1 < nprocs; pid += 2) {
            if (accepts(round, pid, all[pid].energy, pid + 1, all[pid + 1].energy)) {
                const struct replica colder = all[pid];
                all[pid] = all[pid + 1];
                all[pid + 1] = colder;
            }
        }
    }
}

int main(void)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    const int pid = rdma_pid(ctx);
    const int nprocs = rdma_nprocs(ctx);

    struct replica own;
    int offer = 0;
    require(rdma_register_global(ctx, &own, sizeof own, NULL));
    require(rdma_register_global(ctx, &offer, sizeof offer, NULL));
    const int swaps = simulate(ctx, &own, &offer);

    struct replica *all = calloc(nprocs, sizeof *all);
    if (!all) {
        perror("replica-exchange");
        return EXIT_FAILURE;
    }
    replay(all, nprocs);
    const bool right = memcmp(&own, &all[pid], sizeof own) == 0;
    printf("pid %d of %d swapped %d times and ends with energy %d at temperature %.2f: %s\n", pid,
           nprocs, swaps, own.energy, 1 / beta(pid), right ? "correct" : "WRONG");
    fflush(stdout);

    free(all);
    require(rdma_finalize(ctx));
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
