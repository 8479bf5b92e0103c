/* The four rules. Every source is computed from the start of its step, which is rule 2.
 *
 * The result of an atomic depends on all that its target has written before. So the caller follows
 * the memory of those targets as well as its own. */
#include "world.h"

#include <stdio.h>

static struct {
    struct place traced;
    bool follows[PROCESSES_MAX];
    char *fetched; /* the results of the caller's atomics */
    const rdma_message_t *message;
    size_t unread;
} model;

static struct place beyond(struct place place, size_t bytes)
{
    return (struct place){place.pool, place.start + bytes};
}

static struct place remote_side(const struct op *op, struct piece piece)
{
    return beyond(world.regions[op->region].on[piece.pid], piece.remote);
}

/* Gives the bytes of `pid`'s image that a call of `origin` is about to write. */
static char *written(int pid, struct place place, size_t size, int origin, const struct op *op)
{
    static const char *const kinds[] = {"put", "copied put", "accumulate",       "send",
                                        "get", "fetch-op",   "compare-and-swap", "collective"};
    if (pid == me && place.pool == model.traced.pool && model.traced.start - place.start < size)
        fprintf(stderr,
                "pid %d: %zu bytes at %zu are written by pid %d's %s (kind or form %d, %zu pieces, "
                "lane %d)\n",
                me, size, place.start, origin, kinds[op->kind],
                op->collective ? (int)op->collective->kind : (int)op->form, op->pieces, op->lane);
    return world.image[pid][place.pool] + place.start;
}

static bool fetches(const struct op *op)
{
    return op->kind != COLLECTIVE && op->old.pool != NOWHERE && !op->refused;
}

static void follow_targets(void)
{
    size_t fetched = 1;
    for (int pid = 0; pid < nprocs; pid++)
        model.follows[pid] = pid == me;
    for (const struct op *op = world.own.first; op < world.own.end; op++) {
        for (size_t i = 0; fetches(op) && i < op->pieces; i++) {
            model.follows[piece_of(op, i).pid] = true;
            fetched = op->result_at + op->pieces * op->size;
        }
    }
    model.fetched = must_allocate(fetched);
}

/* The first part of rule 3. */
static void write_gets(int pid)
{
    const struct calls *calls = calls_of_pid(pid);
    for (const struct op *op = calls->first; op < calls->end; op++) {
        for (size_t i = 0; op->kind == GET && !op->refused && i < op->pieces; i++) {
            const struct piece piece = piece_of(op, i);
            contents(written(pid, beyond(op->local, piece.local), op->size, pid, op), op->size,
                     world.step, piece.pid, remote_side(op, piece));
        }
    }
}

static bool is_expected(const char *bytes, int origin, const struct op *op, struct place target)
{
    char expected[16];
    const bool guessed = op->expected.pool == CAPTURED;
    contents(expected, op->size, world.step, guessed ? op->pid : origin,
             guessed ? target : op->expected);
    return memcmp(bytes, expected, op->size) == 0;
}

static void write_piece(int origin, const struct op *op, size_t index)
{
    const struct piece piece = piece_of(op, index);
    if (!model.follows[piece.pid])
        return;
    const struct place target = remote_side(op, piece);
    char *to = written(piece.pid, target, op->size, origin, op);
    if (origin == me && fetches(op))
        memcpy(model.fetched + op->result_at + index * op->size, to, op->size);
    if (op->kind == COMPARE_SWAP && !is_expected(to, origin, op, target))
        return;
    const bool copies = op->arithmetic == RDMA_OP_COPY;
    contents(copies ? to : world.scratch, op->size, world.step, origin,
             beyond(op->local, piece.local));
    if (!copies)
        combine(to, world.scratch, op->size, op->type, op->arithmetic);
}

static void read_message(int origin, const struct op *op)
{
    const rdma_message_t *message = model.message++;
    contents(world.scratch, op->size, world.step, origin, op->local);
    EXPECT(model.unread-- > 0 && message->pid == origin && message->size == op->size &&
               message->tag == op->tag && (uintptr_t)message->data % 16 == 0 &&
               memcmp(message->data, world.scratch, op->size) == 0,
           "a message of %zu bytes from pid %d is wrong", op->size, origin);
}

/* The second part of rule 3. Once the caller's atomics have had their turn, the memory of their
 * targets is of no more interest. */
static void write_incoming(int origin)
{
    const struct calls *calls = calls_of_pid(origin);
    for (const struct op *op = calls->first; op < calls->end; op++) {
        if (op->kind == GET || op->kind == COLLECTIVE || op->refused || op->size == 0 ||
            (op->form != INDEXED && !model.follows[op->pid]))
            continue;
        if (op->kind == SEND && op->pid == me)
            read_message(origin, op);
        for (size_t i = 0; op->kind != SEND && i < op->pieces; i++)
            write_piece(origin, op, i);
    }
    for (int pid = 0; origin == me && pid < nprocs; pid++)
        model.follows[pid] = pid == me;
}

static void read_source(char *to, const struct model_collective *collective, int pid)
{
    contents(to, collective->size, collective->step, pid, collective->source[pid]);
}

/* Folds the sources of the first `count` pids in pairs, then those results in pairs, and so on. */
static void fold(char *to, const struct model_collective *collective, size_t count)
{
    const size_t size = collective->size;
    char *values = must_allocate(count * size);
    for (size_t pid = 0; pid < count; pid++)
        read_source(values + pid * size, collective, (int)pid);
    for (size_t gap = 1; gap < count; gap *= 2) {
        for (size_t pid = 0; pid + gap < count; pid += 2 * gap)
            combine(values + pid * size, values + (pid + gap) * size, size, collective->type,
                    collective->arithmetic);
    }
    memcpy(to, values, size);
    free(values);
}

/* The conversion from an integer rounds once, to nearest with ties to even. */
static void sum_exactly(char *to, const struct model_collective *collective)
{
    for (size_t i = 0; i < collective->size / sizeof(double); i++) {
        int64_t sum = 0;
        for (int term = 0; term < nprocs * TERMS; term++)
            sum += term_of(collective, term / TERMS, i * TERMS + (size_t)term % TERMS);
        memcpy(to + i * sizeof(double), &(double){(double)sum}, sizeof(double));
    }
}

static void write_collective(const struct model_collective *collective)
{
    if (collective->size == 0 || ends_among_peers())
        return;
    char *to = written(me, collective->result[me], collective->result_size, me,
                       &(struct op){COLLECTIVE, .collective = collective});
    if (collective->kind == ALLREDUCE_EXACT) {
        sum_exactly(to, collective);
    } else if (collective->kind == BROADCAST) {
        read_source(to, collective, collective->root);
    } else if (collective->kind == ALLGATHER) {
        for (int pid = 0; pid < nprocs; pid++)
            read_source(to + (size_t)pid * collective->size, collective, pid);
    } else if (collective->kind == EXSCAN && me == 0) {
        identity_of(to, collective->size, collective->type, collective->arithmetic);
    } else {
        fold(to, collective, (size_t)(collective->kind == EXSCAN ? me : nprocs));
    }
}

/* Rule 4. The collectives that peer fences have left are the earliest calls. */
static void write_results(void)
{
    for (size_t i = 0; i < world.ncarried; i++)
        write_collective(&world.collectives[i]);
    for (const struct op *op = world.own.first; op < world.own.end; op++) {
        const size_t size = op->pieces * op->size;
        if (op->kind == COLLECTIVE)
            write_collective(op->collective);
        else if (fetches(op) && size > 0)
            memcpy(written(me, op->old, size, me, op), model.fetched + op->result_at, size);
    }
}

void predict(struct place traced)
{
    model.traced = traced;
    OK(rdma_inbox(ctx, &model.message, &model.unread));
    follow_targets();
    for (int pid = 0; pid < nprocs; pid++) {
        if (model.follows[pid] && pid != me)
            reset_image(pid);
        if (model.follows[pid])
            write_gets(pid);
    }
    for (int origin = 0; origin < nprocs; origin++)
        write_incoming(origin);
    EXPECT(model.unread == 0, "%zu messages came from nowhere", model.unread);
    write_results();
    free(model.fetched);
}
