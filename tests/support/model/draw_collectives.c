/* Draws one collective, with its places on all processes. */
#include "world.h"

/* The source is often the result, or the caller's part of it. */
static struct place draw_source(uint64_t *random, const struct model_collective *collective,
                                int pid)
{
    struct place source = draw_place(random, collective->size);
    const size_t choice = draw(random, 4);
    if (choice == 0) {
        source = collective->result[pid];
        source.start += collective->kind == ALLGATHER ? (size_t)pid * collective->size : 0;
    } else if (choice == 1 && collective->size <= RDMA_INLINE_MAX) {
        source.pool = CAPTURED;
    } else if (choice == 2 && collective->kind == BROADCAST && pid != collective->root) {
        source.pool = NOWHERE;
    }
    return source;
}

void draw_collective(uint64_t *random, enum style style, struct model_collective *collective)
{
    collective->kind = draw(random, 4) ? draw(random, COLLECTIVE_KINDS) : ALLREDUCE;
    collective->step = world.step;
    collective->root = (int)draw(random, (size_t)nprocs);
    do
        draw_arithmetic(random, &collective->type, &collective->arithmetic);
    while (collective->arithmetic == RDMA_OP_COPY);

    const size_t parts = collective->kind == ALLGATHER ? (size_t)nprocs : 1;
    size_t size = min_size(draw_size(random, style), POOL_SIZE / parts);
    if (collective->kind == ALLREDUCE || collective->kind == EXSCAN)
        size += -size % size_of_type(collective->type);
    if (collective->kind == ALLREDUCE_EXACT)
        size = sizeof(double) * (1 + size / sizeof(double) % SUMS_MAX);
    collective->size = draw(random, 20) ? size : 0;
    collective->result_size = parts * collective->size;
    for (int pid = 0; pid < nprocs; pid++) {
        collective->result[pid] = draw_place(random, collective->result_size);
        collective->source[pid] = draw_source(random, collective, pid);
    }
}

int64_t term_of(const struct model_collective *collective, int pid, size_t index)
{
    const uint64_t key = collective->step * POOL_SIZE + collective->result[pid].start;
    const uint64_t bits = scramble(scramble(key * PROCESSES_MAX + (uint64_t)pid) + index);
    return (int32_t)bits * ((int64_t)1 << (bits >> 32) % 25);
}
