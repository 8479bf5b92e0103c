/* Computes short-range forces between particles, each pair once, as molecular dynamics does.
 *
 * Each process owns a unit cube of a periodic row along x, and has ghosts of the nearby particles
 * of its right neighbour. Positions go to the ghosts, and the forces on ghosts come back. Every few
 * steps the particles change owners, and the plan gets new lists.
 *
 * The particles follow fixed paths, so that each process can check its forces against a sum over
 * all pairs. A real code would move them by the forces, and pass them on with rdma_send. */
#include <math.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EACH = 50, ROOM = 8 * EACH }; /* particles for each process, and room for more and ghosts */
enum { REBUILDS = 4, STEPS = 5 };    /* the steps are those between two rebuilds */

static const double CUTOFF = 0.3, MAX_SPEED = 0.01;

struct particles {
    size_t nowned, nghosts; /* the ghosts follow the owned particles in the arrays */
    int ids[ROOM];
    double origin[ROOM]; /* what is taken from a particle's x to bring it into the unit cube */
    double x[ROOM][3], force[ROOM][3];
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

/* Numbers from 0 to 1 that are evenly spread over the ids. */
static double scattered(int id, double prime)
{
    return fmod(id * sqrt(prime), 1);
}

static void path(int id, int step, double x[3])
{
    x[0] = 1 + (double)id / EACH + step * MAX_SPEED * (2 * scattered(id, 2) - 1);
    x[1] = scattered(id, 3);
    x[2] = scattered(id, 5);
}

static void move(struct particles *p, int step)
{
    for (size_t i = 0; i < p->nowned; i++) {
        path(p->ids[i], step, p->x[i]);
        p->x[i][0] -= p->origin[i];
    }
}

static void take_own(const rdma_t *ctx, struct particles *p, int step)
{
    p->nowned = 0;
    for (int id = 0; id < EACH * rdma_nprocs(ctx); id++) {
        double x[3];
        path(id, step, x);
        if ((int)x[0] % rdma_nprocs(ctx) == rdma_pid(ctx)) {
            p->ids[p->nowned] = id;
            p->origin[p->nowned++] = floor(x[0]);
        }
    }
    move(p, step);
}

/* Lists the particles that can come within reach of the left neighbour's before the next call. */
static void rebuild(rdma_t *ctx, rdma_halo_t *plan, struct particles *p)
{
    const int pid = rdma_pid(ctx), nprocs = rdma_nprocs(ctx);
    const int left = (pid + nprocs - 1) % nprocs, right = (pid + 1) % nprocs;
    int64_t send[ROOM], receive[ROOM];
    size_t nsend = 0;
    for (size_t i = 0; i < p->nowned; i++)
        if (p->x[i][0] < CUTOFF + 2 * STEPS * MAX_SPEED)
            send[nsend++] = (int64_t)i;

    require(rdma_put(ctx, &nsend, left, &p->nghosts, sizeof nsend));
    require(rdma_fence(ctx));
    for (size_t i = 0; i < p->nghosts; i++)
        receive[i] = (int64_t)(p->nowned + i);

    const rdma_list_t lists[2] = {{.pid = left, .nsend = nsend, .send = send},
                                  {.pid = right, .nreceive = p->nghosts, .receive = receive}};
    require(rdma_halo_set_lists(plan, 2, lists));
}

/* Adds the force between particles at `a` and `b` to both. */
static void interact(const double a[3], const double b[3], double on_a[3], double on_b[3])
{
    double strength = CUTOFF * CUTOFF;
    for (int d = 0; d < 3; d++)
        strength -= (a[d] - b[d]) * (a[d] - b[d]);
    for (int d = 0; strength > 0 && d < 3; d++) {
        on_a[d] += strength * (a[d] - b[d]);
        on_b[d] -= strength * (a[d] - b[d]);
    }
}

static void compute_forces(rdma_halo_t *plan, struct particles *p)
{
    const size_t count = p->nowned + p->nghosts;
    require(rdma_halo_set_op(plan, RDMA_OP_COPY));
    require(rdma_halo_exchange(plan, (void *[]){p->x}));
    for (size_t i = p->nowned; i < count; i++)
        p->x[i][0] += 1; /* The neighbour's cube is one further along. */

    memset(p->force, 0, count * sizeof *p->force);
    for (size_t i = 0; i < p->nowned; i++)
        for (size_t j = i + 1; j < count; j++)
            interact(p->x[i], p->x[j], p->force[i], p->force[j]);

    require(rdma_halo_set_op(plan, RDMA_OP_SUM));
    require(rdma_halo_exchange(plan, (void *[]){p->force}));
}

static int64_t count_wrong(const struct particles *p, int nprocs, int step)
{
    int64_t wrong = 0;
    for (size_t i = 0; i < p->nowned; i++) {
        double x[3], other[3], force[3] = {0}, unused[3] = {0};
        path(p->ids[i], step, x);
        for (int id = 0; id < EACH * nprocs; id++) {
            path(id, step, other);
            other[0] = x[0] + remainder(other[0] - x[0], nprocs); /* its nearest image */
            interact(x, other, force, unused);
        }
        for (int d = 0; d < 3; d++)
            wrong += !(fabs(force[d] - p->force[i][d]) < 1e-10);
    }
    return wrong;
}

int main(void)
{
    static struct particles p;
    rdma_t *ctx;
    rdma_halo_t *plan;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    require(rdma_register_global(ctx, &p.nghosts, sizeof p.nghosts, NULL));
    require(rdma_halo_create_lists(ctx, 0, NULL, RDMA_TYPE_DOUBLE, 3, 0, &plan));

    int64_t wrong = 0;
    for (int step = 0; step < REBUILDS * STEPS; step++) {
        if (step % STEPS == 0) {
            take_own(ctx, &p, step);
            rebuild(ctx, plan, &p);
        }
        move(&p, step);
        compute_forces(plan, &p);
        wrong += count_wrong(&p, rdma_nprocs(ctx), step);
    }

    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    require(rdma_fence(ctx));
    if (rdma_pid(ctx) == 0)
        printf("forces of %d particles on %d processes: %s\n", EACH * rdma_nprocs(ctx),
               rdma_nprocs(ctx), wrong ? "WRONG" : "correct");
    require(rdma_finalize(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
