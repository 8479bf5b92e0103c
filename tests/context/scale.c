/* What a process sends and holds must not grow with the size of the job. Measures contexts of the
 * first 4, 8, 16 ... processes, and prints each figure's maximum over them as CSV. Use one host,
 * or hosts of 2, so that all sizes have the same near and far partners. */
#include "context/context.h" /* before the harness declares a global `ctx` */
#include "transport/shm/shm.h"

#include "support/harness.h"
#include "support/spies.h"

#include <rdma_halo.h>
#include <stdio.h>

enum { FEWEST = 4, MOST_SIZES = 20, WARM_STEPS = 3, STEPS = 4, SIDE = 16 };

/* The most bytes of a message in a fence's reduction, of each range of pids that an allreduce adds
 * to it, and of a message to one partner. */
enum { CONSENSUS_BYTES = 40, RANGE_BYTES = 16, MESSAGE_BYTES = 96 };

#define LARGE (256 * KIB)
#define FACE ((size_t)SIDE * SIDE * sizeof(double))

enum figure {
    MESSAGES,
    ACCESSES,
    BYTES,
    COLLECTIVES,
    WINDOW_FENCES,
    REDUCTION_MESSAGES,
    REDUCTION_BYTES,
    HEAP,
    SHARED,
    LINES,
    FIGURES
};
enum subject {
    CONTEXT,
    EQUAL_REGION,
    EQUAL_BLOCK,
    UNEQUAL_REGION,
    EMPTY_FENCE,
    ONE_PARTNER,
    TWO_PARTNERS,
    ALL_PARTNERS,
    ALLREDUCE,
    LARGE_PUTS,
    PEER_FENCE,
    HALO_PLAN,
    HALO_EXCHANGE,
    SUBJECTS
};

/* Bytes are those of messages, puts and gets, and the buffers of collective calls. The messages of
 * a round's reduction are counted apart. */
static const char *const figure_names[FIGURES] = {
    "messages",           "puts and gets",   "bytes", "collectives",   "window fences",
    "reduction messages", "reduction bytes", "heap",  "shared memory", "shared cache lines"};
static const char *const subject_names[SUBJECTS] = {"idle context",
                                                    "region of equal sizes",
                                                    "rdma_alloc of equal sizes",
                                                    "region of unequal sizes",
                                                    "empty fence",
                                                    "fence with 1 x 8",
                                                    "fence with 2 x 8",
                                                    "fence with (P - 1) x 8",
                                                    "fence with an allreduce of 8",
                                                    "fence with 2 x 256 KiB",
                                                    "peer fence with 2 x 8",
                                                    "halo plan",
                                                    "halo exchange"};

struct sample {
    long of[SUBJECTS][FIGURES];
};

static char source[LARGE], landing[2][LARGE];
static double cells[SIDE + 2][SIDE][SIDE];
static rdma_halo_t *halo;
static bool one_node; /* shared memory reaches every peer of the largest context */

static size_t own_part(const struct segment *segment)
{
    return segment->parts ? segment->parts[ctx->net.node.rank].size : 0;
}

static size_t shared_bytes(void)
{
    size_t bytes = ctx && ctx->net.shm ? own_part(&ctx->net.shm->segment) : 0;
    for (int i = 0; ctx && i < ARENAS_MAX; i++)
        bytes += own_part(&ctx->net.arenas.segments[i]);
    return bytes;
}

/* Adds the counters, or with a sign of -1 starts a measurement. */
static void tally(long figures[FIGURES], long sign)
{
    figures[MESSAGES] += sign * spied.sends;
    figures[ACCESSES] += sign * spied.accesses;
    figures[BYTES] += sign * (long)(spied.sent_bytes + spied.put_bytes + spied.got_bytes +
                                    spied.collective_bytes);
    figures[COLLECTIVES] += sign * spied.collectives;
    figures[WINDOW_FENCES] += sign * spied.window_fences;
    figures[REDUCTION_MESSAGES] += sign * reduction_spied.sends;
    figures[REDUCTION_BYTES] += sign * reduction_spied.bytes;
    figures[HEAP] += sign * spied.live_bytes;
    figures[SHARED] += sign * (long)shared_bytes();
}

static int shifted(int shift)
{
    return (me + shift + rdma_nprocs(ctx)) % rdma_nprocs(ctx);
}

/* The first partner is to the right and the others to the left, so that up to two of them make the
 * same pattern on a ring of any size. */
static void superstep(int partners, size_t size)
{
    fill(source, size, (uint64_t)me, 0);
    memset(landing[0], 0, size);
    for (int i = 0; i < partners; i++)
        OK(rdma_put(ctx, source, shifted(i ? -i : 1), landing[i > 0], size));
    OK(rdma_fence(ctx));
    EXPECT(!partners || is_filled(landing[0], size, (uint64_t)shifted(-1), 0), "a put was lost");
}

static void sum_pids(void)
{
    const int64_t size = rdma_nprocs(ctx);
    int64_t sum = me;
    OK(rdma_allreduce(ctx, &sum, &sum, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    OK(rdma_fence(ctx));
    EXPECT(sum == size * (size - 1) / 2, "the sum is wrong");
}

static void step_among_peers(void)
{
    const int peers[] = {shifted(-1), shifted(1)};
    for (int i = 0; i < 2; i++)
        OK(rdma_put(ctx, source, peers[i], landing[i], 8));
    OK(rdma_fence_peers(ctx, peers, 2));
}

static void perform(enum subject subject)
{
    void *block = NULL;
    if (subject == EQUAL_REGION || subject == UNEQUAL_REGION)
        OK(rdma_register_global(ctx, cells, subject == UNEQUAL_REGION && me == 0 ? 1 : 8, NULL));
    else if (subject == EQUAL_BLOCK)
        OK(rdma_alloc(ctx, 8, RDMA_HOST, &block, NULL));
    else if (subject == ALL_PARTNERS)
        superstep(rdma_nprocs(ctx) - 1, 8);
    else if (subject == ALLREDUCE)
        sum_pids();
    else if (subject == LARGE_PUTS)
        superstep(2, LARGE);
    else if (subject == PEER_FENCE)
        step_among_peers();
    else if (subject == HALO_EXCHANGE)
        OK(rdma_halo_exchange(halo, (void *[]){cells}));
    else
        superstep((int)subject - EMPTY_FENCE, 8);
}

/* The cache lines of the context's shared segment that one step reads or writes; 0 if unknown. */
static long count_lines(void (*step)(enum subject), enum subject subject)
{
    const struct segment *segment =
        ctx->net.shm && can_watch_lines() ? &ctx->net.shm->segment : NULL;
    if (segment)
        watch_lines(segment->memory.base, segment->memory.size);
    step(subject);
    return segment ? lines_touched() : 0;
}

/* The mean of some calls, rounded up, once buffers have grown and windows exist. */
static void measure(struct sample *sample, enum subject subject)
{
    long *figures = sample->of[subject];
    for (int step = -WARM_STEPS; step < STEPS; step++) {
        if (step == 0)
            tally(figures, -1);
        perform(subject);
    }
    tally(figures, 1);
    for (enum figure figure = 0; figure < FIGURES; figure++)
        figures[figure] = (figures[figure] + STEPS - 1) / STEPS;
    if (subject >= EMPTY_FENCE && subject <= ALLREDUCE)
        figures[LINES] = count_lines(perform, subject);
}

static void measure_context(MPI_Comm comm, struct sample *sample)
{
    tally(sample->of[CONTEXT], -1);
    OK(rdma_init(comm, &ctx));
    OK(rdma_fence(ctx));
    tally(sample->of[CONTEXT], 1);
    one_node = true;
    for (int shift = 1; shift < rdma_nprocs(ctx); shift++)
        one_node &= !strcmp(rdma_transport_name(ctx, shifted(shift)), "shm");

    OK(rdma_register_global(ctx, landing, sizeof landing, NULL));
    for (enum subject subject = EQUAL_REGION; subject < HALO_PLAN; subject++)
        measure(sample, subject);

    const rdma_grid_t ring = {.ndims = 3, .procs = {rdma_nprocs(ctx), 1, 1}, .periodic = {1}};
    const rdma_field_t field = {
        .elem_size = sizeof(double), .interior = {SIDE, SIDE, SIDE}, .lo = {1}, .hi = {1}};
    tally(sample->of[HALO_PLAN], -1);
    OK(rdma_halo_create(ctx, &ring, 1, &field, RDMA_HALO_BOX, &halo));
    tally(sample->of[HALO_PLAN], 1);
    measure(sample, HALO_EXCHANGE);
    OK(rdma_finalize(ctx));
    ctx = NULL;
}

static struct sample measure_first(int size)
{
    struct sample sample = {0};
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, me < size ? 0 : MPI_UNDEFINED, 0, &comm);
    if (me < size) {
        measure_context(comm, &sample);
        MPI_Comm_free(&comm);
    }
    /* Those that were left out sleep, as processes outnumber cores. */
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, sample.of, SUBJECTS * FIGURES, MPI_LONG, MPI_MAX, MPI_COMM_WORLD,
                   &request);
    for (int done = 0; !done; pause_ms(5))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return sample;
}

static void print(const int *sizes, const struct sample *samples, int count)
{
    printf("subject,figure");
    for (int i = 0; i < count; i++)
        printf(",P = %d", sizes[i]);
    for (int row = 0; row < SUBJECTS * FIGURES; row++) {
        bool any = false;
        for (int i = 0; i < count; i++)
            any |= samples[i].of[row / FIGURES][row % FIGURES] != 0;
        if (any)
            printf("\n%s,%s", subject_names[row / FIGURES], figure_names[row % FIGURES]);
        for (int i = 0; any && i < count; i++)
            printf(",%ld", samples[i].of[row / FIGURES][row % FIGURES]);
    }
    printf("\n");
    fflush(stdout);
}

static void expect_at_most(const struct sample *sample, enum subject subject, enum figure figure,
                           long most)
{
    EXPECT(sample->of[subject][figure] <= most, "%s: %s is %ld, but may be %ld at most",
           subject_names[subject], figure_names[figure], sample->of[subject][figure], most);
}

static bool is_sparse(int size)
{
    return (uint64_t)size > number_from("RDMA_DENSE_MAX", 16);
}

static long ceiling_log2(int count)
{
    long log = 0;
    while (1 << log < count)
        log++;
    return log;
}

/* A process touches its leaf, its list of senders and its leader's result. On each level of the
 * tree it touches at most a counter, the other children and their parent. It writes a header and a
 * list for each partner, and reads as many headers. */
static long most_lines(int node_size, long partners)
{
    long lines = 3 + 3 * partners + (partners > 0 ? 2 * (node_size / 16) : 0);
    for (int span = 1; span < node_size; span *= 4)
        lines += 1 + (long)min_size(4, (size_t)(node_size + span - 1) / (size_t)span);
    return lines;
}

static void check_bounds(int size, const struct sample *sample)
{
    expect_at_most(sample, CONTEXT, HEAP, (long)(4 * MIB) - sample->of[CONTEXT][SHARED]);
    expect_at_most(sample, PEER_FENCE, MESSAGES, 2);
    expect_at_most(sample, PEER_FENCE, COLLECTIVES, 0);
    expect_at_most(sample, HALO_EXCHANGE, MESSAGES, 2);
    expect_at_most(sample, HALO_EXCHANGE, COLLECTIVES, 0);
    expect_at_most(sample, HALO_EXCHANGE, BYTES, (long)(2 * (FACE + 64)));
    for (enum subject subject = EMPTY_FENCE; one_node && subject < SUBJECTS; subject++) {
        for (enum figure figure = 0; subject != HALO_PLAN && figure < HEAP; figure++)
            expect_at_most(sample, subject, figure, 0);
    }
    for (enum subject subject = EMPTY_FENCE; one_node && subject <= TWO_PARTNERS; subject++)
        expect_at_most(sample, subject, LINES, most_lines(size, (long)subject - EMPTY_FENCE));
    if (!is_sparse(size) || transport_is("rma"))
        return;
    const long log = ceiling_log2(size);
    expect_at_most(sample, ALLREDUCE, MESSAGES, 0);
    expect_at_most(sample, ALLREDUCE, COLLECTIVES, 0);
    expect_at_most(sample, ALLREDUCE, REDUCTION_MESSAGES, log);
    expect_at_most(sample, ALLREDUCE, REDUCTION_BYTES, log * (CONSENSUS_BYTES + log * RANGE_BYTES));
    expect_at_most(sample, LARGE_PUTS, MESSAGES, 6);
    expect_at_most(sample, LARGE_PUTS, COLLECTIVES, 0);
    expect_at_most(sample, LARGE_PUTS, REDUCTION_MESSAGES, 2 * log);
    expect_at_most(sample, LARGE_PUTS, BYTES, (long)(2 * LARGE) + 4L * MESSAGE_BYTES);
    for (enum subject subject = EMPTY_FENCE; subject <= ALL_PARTNERS; subject++) {
        const long partners = subject == ALL_PARTNERS ? size - 1 : (long)subject - EMPTY_FENCE;
        expect_at_most(sample, subject, MESSAGES, partners);
        expect_at_most(sample, subject, BYTES, partners * MESSAGE_BYTES);
        expect_at_most(sample, subject, COLLECTIVES, 0);
        expect_at_most(sample, subject, REDUCTION_MESSAGES, log);
        expect_at_most(sample, subject, REDUCTION_BYTES, log * CONSENSUS_BYTES);
        /* With no other way for the data to go, a count that is short is the spies' fault. */
        EXPECT(!transport_is("msg") || (sample->of[subject][MESSAGES] == partners &&
                                        sample->of[subject][REDUCTION_MESSAGES] > 0),
               "%s: some calls were not counted", subject_names[subject]);
    }
}

static void check_growth(int smaller_size, const struct sample *smaller,
                         const struct sample *larger)
{
    static const enum subject flat[] = {EQUAL_REGION, EQUAL_BLOCK,  EMPTY_FENCE,
                                        ONE_PARTNER,  TWO_PARTNERS, LARGE_PUTS,
                                        PEER_FENCE,   HALO_PLAN,    HALO_EXCHANGE};
    for (size_t i = 0; i < COUNT_OF(flat); i++) {
        const bool global = flat[i] != PEER_FENCE && flat[i] != HALO_EXCHANGE;
        for (enum figure figure = 0; figure < FIGURES; figure++) {
            /* The allocator rounds each size up by the gap that it finds, and a plan has many. */
            const long slack = figure != HEAP ? 0 : flat[i] == HALO_PLAN ? 128 : 16;
            const bool as_log =
                figure == REDUCTION_MESSAGES || figure == REDUCTION_BYTES || figure == LINES;
            if (!global || (!as_log && (figure >= HEAP || is_sparse(smaller_size))))
                expect_at_most(larger, flat[i], figure, smaller->of[flat[i]][figure] + slack);
        }
    }
}

START_TEST(costs_do_not_grow_with_the_job)
{
    static struct sample samples[MOST_SIZES];
    int sizes[MOST_SIZES];
    int count = 0;
    EXPECT(nprocs > FEWEST, "this takes more than %d processes", FEWEST);
    for (int size = FEWEST; count == 0 || sizes[count - 1] < nprocs; size *= 2, count++) {
        sizes[count] = size < nprocs ? size : nprocs;
        samples[count] = measure_first(sizes[count]);
    }
    if (me > 0)
        return;
    print(sizes, samples, count);
    for (int i = 0; i < count; i++) {
        check_bounds(sizes[i], &samples[i]);
        if (i > 0)
            check_growth(sizes[i - 1], &samples[i - 1], &samples[i]);
    }
}
END_TEST

GROUP("scale", SETUP_MPI, &costs_do_not_grow_with_the_job);

static void split_superstep(enum subject subject)
{
    for (int i = 0; i < (int)subject - EMPTY_FENCE; i++)
        OK(rdma_put(ctx, source, shifted(i ? -i : 1), landing[i > 0], 8));
    OK(rdma_fence_begin(ctx));
    OK(rdma_fence_end(ctx));
}

START_TEST(a_fence_touches_few_flags)
{
    const int node_size = ctx->net.node.size;
    if (me == 0 && !can_watch_lines())
        puts("SKIP: cache lines are counted only on x86-64");
    OK(rdma_register_global(ctx, landing, sizeof landing, NULL));
    for (int i = 0; i < 6; i++) {
        const long partners = i / 2;
        const long lines = count_lines(i % 2 ? split_superstep : perform, EMPTY_FENCE + partners);
        EXPECT(lines <= most_lines(node_size, partners) &&
                   (lines > 0) == (ctx->net.shm && can_watch_lines()),
               "%ld cache lines for %ld partners on a node of %d", lines, partners, node_size);
    }
}
END_TEST

START_TEST(one_process_of_each_node_joins_the_reduction)
{
    const struct node *node = &ctx->net.node;
    int nodes = node->rank == 0;
    MPI_Allreduce(MPI_IN_PLACE, &nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int split = 0; split < 2; split++) {
        const long first = reduction_spied.sends, collectives = spied.collectives;
        (split ? split_superstep : perform)(EMPTY_FENCE);
        long abroad = 0;
        for (long i = first; i < reduction_spied.sends; i++)
            abroad +=
                node_rank_of(node,
                             reduction_spied.pids[(size_t)i % COUNT_OF(reduction_spied.pids)]) < 0;
        ck_assert_int_eq(spied.collectives, collectives);
        ck_assert_int_le(abroad, ceiling_log2(nodes));
        ck_assert_int_eq(abroad > 0, node->rank == 0 && nodes > 1 && is_sparse(nprocs));
    }
}
END_TEST

/* These hold on hosts of any sizes and under any placement. */
GROUP("two-levels", SETUP_CONTEXT, &a_fence_touches_few_flags,
      &one_process_of_each_node_joins_the_reduction);
