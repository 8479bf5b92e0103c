/* Consensus: merging in any order, the ids of calls, and the payload. */
#include "context/context.h"
#include "transport/agree.h"
#include "transport/payload.h"
#include "transport/phase.h"

#include "support/faults.h"
#include "support/spies.h"

#include <stdio.h>
#include <sys/resource.h>

static struct consensus merged(struct consensus into, struct consensus other)
{
    consensus_merge(&into, &other);
    return into;
}

/* Once calls differ, nothing else of a consensus is read. */
static bool mean_the_same(struct consensus a, struct consensus b)
{
    if (a.flags & b.flags & CONSENSUS_CALLS_DIFFER)
        return a.subject >> 1 == b.subject >> 1; /* CALL_ANY has no name */
    return a.subject == b.subject && a.value == b.value && a.failure == b.failure &&
           a.windows == b.windows && a.call == b.call && a.flags == b.flags;
}

static struct consensus any_contribution(uint64_t *seed)
{
    static const uint8_t calls[] = {CALL_ANY, CALL_FENCE, CALL_FENCE, CALL_FREE, 63};
    struct consensus it = {.call = calls[draw(seed, COUNT_OF(calls))]};
    it.subject = draw(seed, 3);
    it.value = draw(seed, 3);
    it.failure = consensus_failure((int)draw(seed, 3), RDMA_ERR_BUSY) * (uint32_t)draw(seed, 2);
    it.windows = (uint16_t)draw(seed, 4);
    it.flags = draw(seed, 2) ? CONSENSUS_MORE : 0;
    it.flags |= draw(seed, 2) ? CONSENSUS_PAYLOAD : 0;
    return it;
}

START_TEST(merging_ignores_order_and_repetition)
{
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        const struct consensus a = any_contribution(&seed);
        const struct consensus b = any_contribution(&seed);
        const struct consensus c = any_contribution(&seed);
        const struct consensus all = merged(merged(a, b), c);
        EXPECT(mean_the_same(all, merged(a, merged(c, b))), "order, in case %d", i);
        EXPECT(mean_the_same(all, merged(merged(b, a), all)), "repetition, in case %d", i);
        const uint64_t calls = (1ULL << a.call | 1ULL << b.call | 1ULL << c.call) >> 1;
        EXPECT(consensus_calls(&all) >> 1 == calls, "the set of calls, in case %d", i);
        EXPECT(!(all.flags & CONSENSUS_CALLS_DIFFER) == !(calls & (calls - 1)), "case %d", i);
    }
}
END_TEST

START_TEST(a_mismatch_names_every_call)
{
    static const uint8_t calls[] = {CALL_PLAN_DESTROY, CALL_FENCE, CALL_ALLOC};
    struct consensus consensus = {.call = calls[me % 3]};
    ck_assert_int_eq(rdmai_agree(&ctx->net, &consensus, RDMA_SUCCESS), RDMA_ERR_MISMATCH);
    ck_assert_ptr_nonnull(strstr(ctx->job.cause, "rdma_fence, rdma_alloc, rdma_halo_destroy"));
}
END_TEST

#define PAYLOAD_MOST 40000 /* more than rides in any round */
#define EAGER_MOST 70000

/* Neither commutative nor associative, so the result shows the order of the fold. */
static uint64_t combine(uint64_t left_word, uint64_t right_word)
{
    return scramble(left_word) + right_word;
}

static void fold_words(const void *plan, char *into, const char *from)
{
    const struct payload *payload = plan;
    EXPECT((uintptr_t)into % 8 == 0 && (uintptr_t)from % 8 == 0, "an operand is not aligned");
    for (size_t i = 0; i < payload->fold_size / 8; i++)
        ((uint64_t *)(void *)into)[i] =
            combine(((uint64_t *)(void *)into)[i], ((const uint64_t *)(const void *)from)[i]);
}

static uint64_t operand_of(int pid, size_t index)
{
    return scramble(ctx->net.calls) + ((uint64_t)pid << 32) + index;
}

/* The fold as include/rdma.h states it, level by level. */
static uint64_t folded_in_pairs(size_t index)
{
    uint64_t level[64] = {0};
    EXPECT(nprocs <= (int)COUNT_OF(level), "too many processes");
    for (int pid = 0; pid < nprocs; pid++)
        level[pid] = operand_of(pid, index);
    for (int count = nprocs; count > 1; count = (count + 1) / 2) {
        for (int i = 0; i < count; i += 2)
            level[i / 2] = i + 1 < count ? combine(level[i], level[i + 1]) : level[i];
    }
    return level[0];
}

struct load {
    uint64_t signature;
    size_t fold_size, size;
    size_t length; /* of an eager message for the right neighbour */
    rdma_status_t own;
};

static char *table;
static uint64_t operand[PAYLOAD_MOST / 8], expected[PAYLOAD_MOST / 8];

static struct round *post(struct load load)
{
    static char message[EAGER_MOST];
    struct round *round = round_start(&ctx->net, PHASE_FIRST);
    table = table ? table : must_allocate((size_t)nprocs * PAYLOAD_MOST);
    round->consensus.call = CALL_FENCE;
    round->payload = (struct payload){.signature = load.signature,
                                      .size = load.size,
                                      .table = table,
                                      .fold_size = load.fold_size,
                                      .operand = (char *)operand,
                                      .fold = fold_words,
                                      .plan = &round->payload};
    memset(table, 0, (size_t)nprocs * load.size);
    fill(payload_of(round, me), load.size, load.length + (size_t)me, 0);
    for (size_t i = 0; i < load.fold_size / 8; i++) {
        operand[i] = operand_of(me, i);
        expected[i] = folded_in_pairs(i);
    }
    fill(message, load.length, load.size + (size_t)me, 0);
    if (load.length > 0)
        eager_add(&round->out, right, message, load.length);
    ck_assert_int_eq(phase_post(&ctx->net, round, load.own, NULL), RDMA_SUCCESS);
    return round;
}

static rdma_status_t finish(const struct round *round, struct load load)
{
    TRY(rdmai_phase_finish(&ctx->net));
    EXPECT(load.fold_size == 0 || memcmp(round->payload.result, expected, load.fold_size) == 0,
           "a fold of %zu bytes, beside %zu and %zu", load.fold_size, load.size, load.length);
    for (int pid = 0; pid < nprocs; pid++)
        EXPECT(is_filled(payload_of(round, pid), load.size, load.length + (size_t)pid, 0),
               "%zu bytes from pid %d, beside %zu", load.size, pid, load.length);
    EXPECT(round->in.count == (load.length > 0), "the number of messages");
    const struct eager_message *in = round->in.items;
    EXPECT(load.length == 0 || (in->length == load.length &&
                                is_filled(in->bytes, load.length, load.size + (size_t)left, 0)),
           "%zu bytes beside a payload of %zu", load.length, load.size);
    return RDMA_SUCCESS;
}

static rdma_status_t run(struct load load)
{
    return finish(post(load), load);
}

static size_t largest_fold(size_t size)
{
    size_t fold_size = 0;
    while (payload_fits(&ctx->net, fold_size + 8, size))
        fold_size += 8;
    return fold_size;
}

static size_t largest_gather(void)
{
    size_t size = 0;
    while (payload_fits(&ctx->net, 0, size + 1))
        size++;
    return size;
}

START_TEST(payloads_are_folded_in_order_and_gathered)
{
    /* These end inside a mailbox entry, leave room for only a key there, fill it, and so on. */
    static const size_t lengths[] = {0, 3, 75, EAGER_ROOM_MIN, 1000, 1000, EAGER_MOST};
    const struct load loads[] = {{.signature = 1},
                                 {.signature = 2, .fold_size = 8},
                                 {.signature = 3, .size = 1},
                                 {.signature = 4, .fold_size = 16, .size = 13},
                                 {.signature = 5, .fold_size = largest_fold(0)},
                                 {.signature = 6, .fold_size = largest_fold(101), .size = 101},
                                 {.signature = 7, .size = largest_gather()},
                                 {.signature = 8, .size = largest_gather() + 1},
                                 {.signature = 9, .size = PAYLOAD_MOST}};
    for (size_t i = 0; i < COUNT_OF(loads) * COUNT_OF(lengths); i++) {
        struct load load = loads[i / COUNT_OF(lengths)];
        load.length = lengths[i % COUNT_OF(lengths)];
        ck_assert_int_eq(run(load), RDMA_SUCCESS);
    }
}
END_TEST

/* It takes as many rounds and MPI calls as a round with no payload. */
START_TEST(a_payload_that_fits_adds_no_message)
{
    const struct load loads[] = {{.length = 8},
                                 {1, largest_fold(64), 64, 8, RDMA_SUCCESS},
                                 {1, 0, largest_gather(), 8, RDMA_SUCCESS}};
    long usual = 0;
    ck_assert_uint_ge(largest_fold(64), KIB);
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        const uint64_t rounds = ctx->net.rounds;
        const long collectives = spied.collectives, before = spied.sends + reduction_spied.sends;
        ck_assert_int_eq(run(loads[i]), RDMA_SUCCESS);
        const long sends = spied.sends + reduction_spied.sends - before;
        usual = i == 0 ? sends : usual;
        ck_assert_uint_eq(ctx->net.rounds, rounds + 1);
        ck_assert_int_eq(spied.collectives, collectives);
        ck_assert_int_eq(sends, usual);
    }
}
END_TEST

START_TEST(unlike_payloads_are_a_mismatch_on_all)
{
    const struct load usual = {.signature = 1, .fold_size = 8, .size = 8, .length = 8};
    const struct load others[] = {{.signature = 0},
                                  {.signature = 2, .fold_size = 8, .size = 8},
                                  {.signature = 1, .fold_size = 16},
                                  {.signature = 1, .fold_size = largest_fold(8), .size = 8},
                                  {.signature = 1, .size = PAYLOAD_MOST}};
    for (size_t i = 0; i < 2 * COUNT_OF(others); i++) {
        /* One process differs from the rest, which have the usual payload or the other one. */
        const bool alone = me == (int)(i % (size_t)nprocs);
        ck_assert_int_eq(run(alone == i % 2 ? usual : others[i / 2]), RDMA_ERR_MISMATCH);
        ck_assert(payloads_differ(&ctx->net.round_of[PHASE_FIRST].consensus));
        ck_assert_int_eq(run(usual), RDMA_SUCCESS);
    }
}
END_TEST

START_TEST(a_refused_round_needs_no_payload)
{
    const struct load loads[] = {{.signature = 1, .fold_size = 8, .size = 8, .length = 8},
                                 {.signature = 1, .size = PAYLOAD_MOST, .length = 8}};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        struct load load = loads[i];
        if (me == 1)
            load = (struct load){.own = FAIL(&ctx->job, RDMA_ERR_BUSY, "not now")};
        ck_assert_int_eq(run(load), RDMA_ERR_BUSY);
        ck_assert_ptr_nonnull(strstr(ctx->job.cause, "not now"));
        ck_assert_int_eq(run(loads[i]), RDMA_SUCCESS);
    }
}
END_TEST

static bool dawdle(const char *function)
{
    (void)function;
    pause_ms(2);
    return true;
}

/* Each process in turn pauses before every MPI call, so the others see each state that it is in. */
START_TEST(a_slow_process_loses_nothing)
{
    bool (*const usual)(const char *) = may_call_mpi;
    for (int slow = 0; slow < nprocs; slow++) {
        may_call_mpi = me == slow ? dawdle : usual;
        const rdma_status_t status = run((struct load){1, 8, 8, 8, RDMA_SUCCESS});
        may_call_mpi = usual;
        ck_assert_int_eq(status, RDMA_SUCCESS);
    }
}
END_TEST

/* One process's limit leaves its node no shared memory, or less of it than the others have. */
START_TEST(nodes_may_differ_in_their_shared_memory)
{
    for (size_t limit = 0; limit <= 2 * MIB; limit += 2 * MIB) {
        struct rlimit old;
        close_context();
        getrlimit(RLIMIT_FSIZE, &old);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){me == 0 ? limit : old.rlim_cur, old.rlim_max});
        const rdma_status_t status = rdma_init(MPI_COMM_WORLD, &ctx);
        setrlimit(RLIMIT_FSIZE, &old);
        ck_assert_int_eq(status, RDMA_SUCCESS);
        ck_assert(me > 0 || !ctx->net.shm ||
                  (limit > 0 && ctx->net.payloads.capacity < PARTIAL_CAPACITY));
        ck_assert_int_eq(run((struct load){1, largest_fold(8), 8, 1000, RDMA_SUCCESS}),
                         RDMA_SUCCESS);
        ck_assert_int_eq(run((struct load){.signature = me == 1}), RDMA_ERR_MISMATCH);
    }
}
END_TEST

/* In a tree, no poll tells who is missing. */
START_TEST(a_round_finds_the_process_that_its_node_lacks)
{
    const struct load load = {.signature = 0};
    for (int absent = 0; absent < nprocs; absent++) {
        const struct round *round = me == absent ? NULL : post(load);
        const bool near = me != absent && !is_far(&ctx->net, absent);
        bool done = false;
        meet();
        if (near) {
            ck_assert_int_eq(rdmai_round_poll(&ctx->net, ctx->net.phase.round, &done),
                             RDMA_SUCCESS);
            ck_assert_int_eq(rdmai_round_find_missing(&ctx->net, round), absent);
            char words[40];
            snprintf(words, sizeof words, "(RDMA_TIMEOUT) for pid %d", absent);
            rdmai_round_explain(&ctx->net, round, RDMA_ERR_TIMEOUT);
            EXPECT(!done && strstr(ctx->job.cause, words), "the cause is: %s", ctx->job.cause);
        }
        meet();
        ck_assert_int_eq(finish(round ? round : post(load), load), RDMA_SUCCESS);
    }
}
END_TEST

/* Each process in turn posts, and then waits in MPI until the others have ended the round. */
START_TEST(a_process_has_no_duty_in_a_round_after_posting)
{
    const struct load load = {.signature = 1, .fold_size = 8, .size = 8, .length = 8};
    if (ctx->net.reduction) /* between nodes, it has: see the next test */
        return;
    for (int absent = 0; absent < nprocs; absent++) {
        if (me == absent) {
            const struct round *round = post(load);
            meet();
            ck_assert_int_eq(finish(round, load), RDMA_SUCCESS);
        } else {
            ck_assert_int_eq(run(load), RDMA_SUCCESS);
            meet();
        }
    }
}
END_TEST

static void ignore_error(rdma_status_t status, const char *message, void *data)
{
    (void)status, (void)message, (void)data;
}

/* The processes that leave wait in MPI, so the library takes no step on them. They are a leader,
 * the last process, or all but that one. */
START_TEST(processes_that_have_left_hold_up_nobody)
{
    for (int pattern = 0; pattern < 6; pattern++) {
        const bool last = me == nprocs - 1, fences = pattern % 2;
        const bool leaves = pattern < 2 ? me == 0 : last == (pattern < 4);
        rdma_t *other = NULL;
        ck_assert_int_eq(rdma_init(MPI_COMM_WORLD, &other), RDMA_SUCCESS);
        rdma_set_error_handler(other, ignore_error, NULL);
        if (leaves)
            ck_assert_int_eq(rdma_finalize_later(other), RDMA_SUCCESS);
        else if (fences)
            ck_assert_int_eq(rdma_fence(other), RDMA_ERR_MISMATCH);
        else
            ck_assert_int_eq(rdma_finalize(other), RDMA_SUCCESS);
        meet();
        if (!leaves && fences)
            ck_assert_int_eq(rdma_finalize_later(other), RDMA_SUCCESS);
    }
}
END_TEST

GROUP("consensus", SETUP_CONTEXT, &merging_ignores_order_and_repetition,
      &a_mismatch_names_every_call, &payloads_are_folded_in_order_and_gathered,
      &a_payload_that_fits_adds_no_message, &unlike_payloads_are_a_mismatch_on_all,
      &a_refused_round_needs_no_payload, &a_slow_process_loses_nothing,
      &nodes_may_differ_in_their_shared_memory, &a_round_finds_the_process_that_its_node_lacks,
      &a_process_has_no_duty_in_a_round_after_posting, &processes_that_have_left_hold_up_nobody);

JOBS()
{
    const char *const both = "consensus two-levels";
    on_each_transport("consensus", "3", "", QUICK);
    plain(both, "19", "", ONE_MPI);
    plain(both, "2x5,2", "RUN_PLACEMENT=round-robin", 0);
    plain(both, "3x3,1,2", "RDMA_DENSE_MAX=0 RUN_PLACEMENT=round-robin", 0);
    plain("consensus two-levels progress", "2x4,2", "RDMA_DENSE_MAX=0", ONE_MPI);
    plain(both, "2x3,2", "RDMA_DENSE_MAX=0 RDMA_TRANSPORT=msg", SOAK);
    /* With RDMA_DENSE_MAX=0, even a small node uses its tree. */
    launch((struct launch){"timeouts abort-job", "4", "RDMA_DENSE_MAX=0", ONE_MPI, ANY_FAILURE,
                           BROKEN_ENDING, NULL});
    plain(both, "7x2,1,5,1,3,1,2", "RDMA_DENSE_MAX=0", SOAK);
}
