/* Draws what a step is like, and the list of each process's calls in it. */
#include "world.h"

enum { KEY_FENCE, KEY_WINDOW, KEY_PAIRS };

static uint64_t step_key(uint64_t purpose)
{
    return scramble(scramble(scramble(world.seed) + world.step) + purpose);
}

/* Unlike the keys of the step, this one changes when calls are discarded. */
static uint64_t calls_key(void)
{
    return scramble(scramble(scramble(world.seed) + world.drafts) + world.step);
}

bool ends_among_peers(void)
{
    return step_key(KEY_FENCE) % 3 == 0;
}

bool are_peers(int a, int b)
{
    return a == b || step_key(KEY_PAIRS + ((uint64_t)1 << a | (uint64_t)1 << b)) % 3 != 0;
}

size_t step_window(void)
{
    static const size_t windows[] = {64, 64, 2 * KIB, POOL_SIZE, POOL_SIZE, POOL_SIZE};
    return windows[step_key(KEY_WINDOW) % COUNT_OF(windows)];
}

/* Often aligned, and often near a multiple of 4 KiB, so that transfers touch or share a single
 * byte. Now and then near the bound. */
size_t draw_offset(uint64_t *random, size_t bound)
{
    const size_t offset = draw(random, min_size(bound, step_window()));
    const size_t choice = draw(random, 16);
    const size_t snapped = choice == 0   ? bound - 1 - offset % 20
                           : choice < 6  ? offset / (4 * KIB) * 4 * KIB + choice % 3 - 1
                           : choice < 11 ? offset / 8 * 8
                                         : offset;
    return snapped < bound ? snapped : offset;
}

struct place draw_place(uint64_t *random, size_t size)
{
    const int pool = (int)draw(random, POOLS);
    return (struct place){pool, draw_offset(random, POOL_SIZE - size + 1)};
}

size_t draw_size(uint64_t *random, enum style style)
{
    static const size_t thresholds[] = {8,        16,        64,       72,       KIB,
                                        2 * KIB,  4 * KIB,   8 * KIB,  16 * KIB, 32 * KIB,
                                        64 * KIB, 128 * KIB, 68 * KIB, 512 * KIB};
    if (style == STYLE_SCALARS || style == STYLE_SWARM)
        return draw(random, 2) ? 8 : 1 + draw(random, 80);
    if (draw(random, 4) == 0)
        return 1 + draw(random, (size_t)1 << draw(random, 20));
    const size_t threshold = thresholds[draw(random, COUNT_OF(thresholds))];
    return threshold + draw(random, 3) - 1;
}

/* Programs mostly sum words, so those are drawn more often. */
void draw_arithmetic(uint64_t *random, rdma_type_t *type, rdma_op_t *op)
{
    do {
        *type = (rdma_type_t)draw(random, draw(random, 3) ? RDMA_TYPE_COMPLEX_DOUBLE + 1
                                                          : RDMA_TYPE_INT64 + 1);
        *op = draw(random, 4) ? (rdma_op_t)draw(random, RDMA_OP_XOR + 1) : RDMA_OP_SUM;
    } while (!suits(*op, *type));
}

static void draw_collectives(void)
{
    static const size_t most[STYLES] = {0, 2, 12, 1, 3};
    uint64_t random = ~calls_key();
    const enum style style = (enum style)draw(&random, STYLES);
    const size_t count = draw(&random, most[style] + 1);
    world.ncollectives = min_size(world.ncarried + count, COLLECTIVES_MAX);
    for (size_t i = world.ncarried; i < world.ncollectives; i++)
        draw_collective(&random, style, &world.collectives[i]);
}

/* A set of the numbers below `count`: all, some, or one. The library takes shorter ways through a
 * fence that lacks some kinds of transfer. */
static size_t draw_set(uint64_t *random, size_t count)
{
    const size_t all = ((size_t)1 << count) - 1;
    const size_t choice = draw(random, 4);
    return choice < 2    ? all
           : choice == 2 ? 1 + draw(random, all)
                         : (size_t)1 << draw(random, count);
}

static struct manner draw_manner(uint64_t *common)
{
    struct manner manner = {.style = (enum style)draw(common, STYLES)};
    manner.kinds = draw_set(common, COLLECTIVE);
    manner.forms = draw_set(common, FORMS);
    manner.target = draw(common, 3) ? -1 : (int)draw(common, (size_t)nprocs);
    return manner;
}

/* Sets where each lane's calls end. The context has no queues in the first third of a run. */
static void draw_lanes(uint64_t *random, size_t count, size_t ends[LANES])
{
    const bool queues = draw(random, 2) && world.step >= world.steps / 3;
    for (size_t lane = 0, end = 0; lane < LANES; lane++) {
        const size_t share = draw(random, count - end + 1);
        end = queues && lane < LANES - 1 ? end + share : count;
        ends[lane] = end;
    }
}

static void draw_calls(struct calls *calls, int origin)
{
    static const size_t most[STYLES] = {0, 6, SWARM_MAX, 3, 24};
    uint64_t common = calls_key();
    const struct manner manner = draw_manner(&common);
    const size_t run = draw(&common, 2) ? 1 : 1 + draw(&common, 50);
    uint64_t random = scramble(common + (uint64_t)origin), shape = 0;
    size_t transfers = draw(&random, most[manner.style] + 1), ends[LANES];
    if (manner.style == STYLE_SWARM && draw(&common, 8) > 0)
        transfers /= 64;
    draw_lanes(&random, transfers, ends);

    /* The collectives lie among the context's own transfers. */
    struct op *op = calls->first;
    size_t collective = world.ncarried, fetched = 0;
    for (size_t lane = 0, done = 0; lane < LANES; lane++) {
        for (size_t due; (due = ends[lane] - done + world.ncollectives - collective) > 0; op++) {
            if (draw(&random, due) < world.ncollectives - collective) {
                *op = (struct op){COLLECTIVE, .collective = &world.collectives[collective++]};
                continue;
            }
            if (done++ == 0 || draw(&random, manner.style == STYLE_SWARM ? run : 1) == 0)
                shape = scramble(random);
            *op = draw_transfer(shape, &random, origin, &manner);
            op->lane = (int)lane;
            op->result_at = fetched;
            fetched += op->old.pool == NOWHERE ? 0 : op->pieces * op->size;
        }
    }
    calls->end = op;
}

void draw_own_calls(void)
{
    draw_collectives();
    draw_calls(&world.own, me);
}

const struct calls *calls_of_pid(int pid)
{
    if (pid == me)
        return &world.own;
    draw_calls(&world.other, pid);
    return &world.other;
}
