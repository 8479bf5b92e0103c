/* Consensus: merging in any order, the ids of calls, and the payload. */
#include "context/context.h"
#include "transport/agree.h"

#include "support/harness.h"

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

#define PAYLOAD_MOST 5000
#define EAGER_MOST 70000

/* One round with a payload, and an eager message for the right neighbour. */
static rdma_status_t gather(char *table, size_t size, size_t length, rdma_status_t own)
{
    static char message[EAGER_MOST];
    struct round *round = round_start(&ctx->net, PHASE_FIRST);
    round->consensus = (struct consensus){.call = CALL_REGISTER, .subject = size};
    round->payload = (struct payload){size, table};
    memset(table, 0, (size_t)nprocs * size);
    fill(payload_of(round, me), size, length + (size_t)me, 0);
    fill(message, length, size + (size_t)me, 0);
    if (length > 0)
        eager_add(&round->out, right, message, length);
    TRY(rdmai_run_round(&ctx->net, round, own));
    for (int pid = 0; pid < nprocs; pid++)
        EXPECT(is_filled(payload_of(round, pid), size, length + (size_t)pid, 0),
               "%zu bytes from pid %d, beside %zu", size, pid, length);
    EXPECT(round->in.count == (length > 0), "the number of messages");
    EXPECT(length == 0 || (round->in.items[0].length == length &&
                           is_filled(round->in.items[0].bytes, length, size + (size_t)left, 0)),
           "%zu bytes beside a payload of %zu", length, size);
    return RDMA_SUCCESS;
}

START_TEST(everybody_gets_every_payload)
{
    static const size_t sizes[] = {1, 8, PAYLOAD_INLINE_MAX, PAYLOAD_INLINE_MAX + 1, PAYLOAD_MOST};
    static const size_t lengths[] = {0, 3, EAGER_ROOM_MIN, 1000, 1000, EAGER_MOST};
    char *table = must_allocate((size_t)nprocs * PAYLOAD_MOST);
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        for (size_t l = 0; l < COUNT_OF(lengths); l++)
            ck_assert_int_eq(gather(table, sizes[s], lengths[l], RDMA_SUCCESS), RDMA_SUCCESS);
    }
    const uint64_t rounds = ctx->net.rounds;
    const long collectives = spied.collectives;
    ck_assert_int_eq(gather(table, PAYLOAD_INLINE_MAX, 8, RDMA_SUCCESS), RDMA_SUCCESS);
    ck_assert_uint_eq(ctx->net.rounds, rounds + 1);
    ck_assert(ctx->net.sparse || spied.collectives == collectives);
    free(table);
}
END_TEST

START_TEST(a_refused_round_needs_no_payload)
{
    char *table = must_allocate((size_t)nprocs * PAYLOAD_MOST);
    for (size_t size = 8; size <= PAYLOAD_MOST; size *= 25) {
        const rdma_status_t own =
            me == 1 ? FAIL(&ctx->job, RDMA_ERR_BUSY, "not now") : RDMA_SUCCESS;
        ck_assert_int_eq(gather(table, me == 1 ? 0 : size, 8, own), RDMA_ERR_BUSY);
        ck_assert_ptr_nonnull(strstr(ctx->job.cause, "not now"));
        ck_assert_int_eq(gather(table, size, 8, RDMA_SUCCESS), RDMA_SUCCESS);
    }
    free(table);
}
END_TEST

GROUP("consensus", SETUP_CONTEXT, &merging_ignores_order_and_repetition,
      &a_mismatch_names_every_call, &everybody_gets_every_payload,
      &a_refused_round_needs_no_payload);

JOBS()
{
    on_each_transport("consensus", "3", "", QUICK);
    plain("consensus", "2x2", "", 0);
    plain("consensus", "2x2", "RDMA_DENSE_MAX=0", 0);
}
