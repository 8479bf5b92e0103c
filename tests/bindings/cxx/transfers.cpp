#include "checks.hpp"

#include <thread>

namespace
{

using doubles = std::vector<double>;

void scalars_and_ranges(rdma::context &ctx)
{
    struct point {
        float x;
        int id;
    } point{};
    doubles vector = series(me, 1000);
    int matrix[2][3] = {};
    std::string text(5, '-');
    const auto a = ctx.register_global(point);
    const auto b = ctx.register_global(vector);
    const auto c = ctx.register_global(matrix, RDMA_HOST);
    const auto d = ctx.register_global(text);

    const std::array<int, 6> row = {me, 1, 2, 3, 4, -me};
    doubles fetched(1000);
    const auto e = ctx.register_local(fetched);
    ctx.put(decltype(point){0.5F, me}, right, point);
    ctx.put(vector, right, vector);
    ctx.get(right, vector, fetched);
    ctx.put(row, right, matrix);
    ctx.put_copy("pid" + std::to_string(me), right, text);
    EXPECT(vector == series(me, 1000));
    ctx.fence();
    EXPECT(point.x == 0.5F && point.id == left);
    EXPECT(vector == series(left, 1000) && fetched == series(right, 1000));
    EXPECT(matrix[0][0] == left && matrix[1][2] == -left);
    EXPECT(text == "pid" + std::to_string(left) + "-");
    EXPECT(ctx.transport_name(me) == "self");
}

/* Only pid 0 has any memory, so the others name it by place. */
void blocks_and_places(rdma::context &ctx)
{
    const auto index = static_cast<std::size_t>(me);
    auto block = ctx.alloc<double>(me == 0 ? 3 * static_cast<std::size_t>(nprocs) : 0);
    const doubles own = series(me, 3);
    ctx.put(rdma::slice(own, 0, 2), 0, block.at(3 * index));
    ctx.put_copy(doubles{own[2]}, 0, block.at(3 * index + 2));
    ctx.fence();
    doubles back(3);
    ctx.get(0, block.at(3 * static_cast<std::size_t>(left)), back);
    ctx.fence();
    EXPECT(back == series(left, 3));
    EXPECT(me > 0 ? block.size() == 0 : block[1] == own[1] && *block.begin() == own[0]);
}

void strided(rdma::context &ctx)
{
    const doubles own = series(me, 12); /* 3 rows of 4 */
    const doubles theirs = series(left, 12);
    doubles turned(12);
    doubles mixed(12);
    const auto a = ctx.register_global(turned);
    const auto b = ctx.register_global(mixed);
    ctx.put(own, right, rdma::strided(turned, 0, {{4, 3}, {3, 1}}));
    ctx.put(rdma::strided(own, 9, {{3, -4}}), right, mixed);
    ctx.put(rdma::strided(own, 1, {{2, 1}, {2, 4}}), right, b.at(4, {{2, 1}, {2, 3}}));
    ctx.fence();
    for (std::size_t i = 0; i < 12; i++)
        EXPECT(turned[i % 4 * 3 + i / 4] == theirs[i]);
    EXPECT(mixed == doubles{theirs[9], theirs[5], theirs[1], 0, theirs[1], theirs[2], 0, theirs[5],
                            theirs[6], 0, 0, 0});

    doubles back(12);
    doubles spread(4);
    ctx.get(right, rdma::strided(turned, 0, {{4, 3}, {3, 1}}), back);
    ctx.get(right, b.at(0), rdma::strided(spread, 0, {{2, 2}}));
    ctx.fence();
    EXPECT(back == own && spread == doubles{own[9], 0, own[5], 0});
}

void accumulate(rdma::context &ctx)
{
    doubles sums(20);
    std::array<std::int16_t, 2> least{};
    std::complex<float> product = 1;
    const auto a = ctx.register_global(sums);
    const auto b = ctx.register_global(least);
    const auto c = ctx.register_global(product);
    const doubles own(20, me + 1);
    ctx.accumulate(own, 0, sums);
    ctx.accumulate(static_cast<std::int16_t>(-me), 0, b.at(1), RDMA_OP_MIN);
    ctx.accumulate(std::complex<float>(2), 0, product, RDMA_OP_PRODUCT);
    ctx.fence();
    EXPECT(me > 0 || sums == doubles(20, nprocs * (nprocs + 1) / 2.0));
    EXPECT(me > 0 || (least[0] == 0 && least[1] == 1 - nprocs));
    EXPECT(me > 0 || product == static_cast<float>(1 << nprocs));
}

void messages(rdma::context &ctx)
{
    ctx.send(series(me, static_cast<std::size_t>(me) + 1), right);
    ctx.send('x', right);
    ctx.fence();
    const auto inbox = ctx.inbox();
    EXPECT(inbox.size() == 2 && inbox[0].pid == left && inbox[1].as<char>()[0] == 'x');
    const auto numbers = inbox[0].as<double>();
    EXPECT(doubles(numbers.begin(), numbers.end()) ==
           series(left, static_cast<std::size_t>(left) + 1));
    THROWS(RDMA_ERR_MISMATCH, "no multiple of 8", inbox[1].as<double>());
}

void fences(rdma::context &ctx)
{
    doubles x = series(me, 100);
    const auto region = ctx.register_global(x);
    ctx.put(x, right, x);
    ctx.fence_begin();
    THROWS(RDMA_ERR_BUSY, "split fence", ctx.put(x, right, x));
    while (!ctx.fence_test())
        continue;
    ctx.fence_end();
    EXPECT(x == series(left, 100));
    ctx.put(x, left, x);
    ctx.fence_peers({left, right});
    EXPECT(x == series(me, 100));
    ctx.fence_peers(std::vector<int>{});
    ctx.put(x, right, x);
    ctx.fence_peers_begin({left, right});
    while (!ctx.fence_test())
        continue;
    ctx.fence_end();
    EXPECT(x == series(left, 100));
}

void refusals(rdma::context &ctx)
{
    doubles x(6, 1);
    doubles other(7, 2);
    const auto region = ctx.register_global(x);
    const std::string pid = "rdma[" + std::to_string(me) + "]: rdma_put: ";
    THROWS(RDMA_ERR_PID, pid, ctx.put(x, nprocs, x));
    THROWS(RDMA_ERR_UNREGISTERED, "no global region", ctx.put(x, right, other));
    THROWS(RDMA_ERR_RANGE, pid + "the source has 7", ctx.put(other, right, x));
    THROWS(RDMA_ERR_RANGE, "6 elements at index 1 pass the end", ctx.put(x, right, region.at(1)));
    THROWS(RDMA_ERR_RANGE, "(6 elements", ctx.get(right, region.at(2, {{3, 2}}), other));
    THROWS(RDMA_ERR_RANGE, "pass the end", ctx.put(x, right, region.at(SIZE_MAX / 8 + 1)));
    THROWS(RDMA_ERR_RANGE, "rdma::slice", rdma::slice(x, 4, 3));
    THROWS(RDMA_ERR_RANGE, "outside", rdma::strided(x, 0, {{4, 2}}));
    THROWS(RDMA_ERR_RANGE, "outside", rdma::strided(x, 1, {{2, -2}}));
    THROWS(RDMA_ERR_ARGUMENT, "same counts",
           ctx.put(rdma::strided(other, 0, {{2, 1}, {3, 2}}), right,
                   rdma::strided(x, 0, {{3, 1}, {2, 3}})));
    THROWS(RDMA_ERR_ARGUMENT, "consecutive", ctx.put_copy(2.0, right, region.at(0, {{1, 2}})));
    THROWS(RDMA_ERR_ARGUMENT, "MPI_COMM_NULL", rdma::context(MPI_COMM_NULL));
    ctx.fence();
    EXPECT(x == doubles(6, 1));
}

void names_and_statistics(rdma::context &ctx)
{
    auto block = ctx.alloc<int>(1);
    block.set_name("pressure");
    THROWS(RDMA_ERR_RANGE, "pressure", ctx.put(1, me, block.at(1)));
    ctx.stats_start();
    ctx.fence();
    EXPECT(ctx.stats_get(RDMA_STAT_SUPERSTEPS) == 1);
}

/* Each source is overwritten and freed before the fence. */
void owning_sources(rdma::context &ctx)
{
    for (const std::size_t n : {9U, 2049U, 100000U}) {
        doubles x(4 * n);
        const auto region = ctx.register_global(x);
        for (int kind = 0; kind < 4; kind++) {
            doubles source = series(me, n);
            if (kind == 0)
                ctx.put(source, right, x);
            else if (kind == 1)
                ctx.accumulate(source, right, region.at(n));
            else if (kind == 2)
                ctx.put(source, right, rdma::strided(x, 2 * n, {{n, 1}}));
            else
                ctx.put(source, right, region.at(4 * n - 1, {{n, -1}}));
            std::fill(source.begin(), source.end(), -1);
        }
        ctx.fence();
        const doubles theirs = series(left, n);
        for (std::size_t i = 0; i < 4 * n; i++)
            EXPECT(x[i] == theirs[i < 3 * n ? i % n : 4 * n - 1 - i]);
    }
}

/* Changing a source breaks the rules, and shows that the fence reads it in place. */
void views_and_regions_are_not_copied(rdma::context &ctx)
{
    if (std::getenv("RDMA_CHECK"))
        return;
    const std::size_t n = 100000;
    doubles viewed(n);
    doubles registered(n);
    const auto local = ctx.register_local(registered);
    const auto into = ctx.alloc<double>(2 * n);
    ctx.put(rdma::slice(viewed, 0, n), right, into);
    ctx.accumulate(registered, right, into.at(n));
    viewed[5] = registered[5] = 7;
    ctx.fence();
    EXPECT(into[5] == 7 && into[n + 5] == 7);
}

void gets_after_an_error(rdma::context &ctx)
{
    doubles table = series(me, 8);
    const auto region = ctx.register_global(table);
    double found = 0;
    ctx.get(right, region.at(1), found);
    THROWS(RDMA_ERR_RANGE, "pass the end", ctx.get(right, region.at(8), found));
    THROWS(RDMA_ERR_BUSY, "discard()", ctx.fence());
    THROWS(RDMA_ERR_BUSY, "discard()", ctx.fence_begin());
    THROWS(RDMA_ERR_BUSY, "discard()", ctx.fence_peers({left, right}));
    THROWS(RDMA_ERR_BUSY, "discard()", ctx.fence_peers_begin({left, right}));
    ctx.discard();
    ctx.fence();
    EXPECT(found == 0);

    /* The others wait in their fence meanwhile. */
    ctx.get(right, region.at(1), found);
    if (me == 0) {
        THROWS(RDMA_ERR_RANGE, "rdma::slice", ctx.put(rdma::slice(table, 8, 1), right, table));
        THROWS(RDMA_ERR_BUSY, "confirm()", ctx.fence());
        ctx.confirm();
    }
    ctx.fence();
    EXPECT(found == series(right, 2)[1]);

    ctx.get(right, region.at(0), table[7]);
    THROWS(RDMA_ERR_PID, "no pid", ctx.put(1.0, nprocs, table));
    ctx.get(right, region.at(2), found);
    ctx.fence();
    EXPECT(table[7] == series(right, 1)[0] && found == series(right, 3)[2]);
}

/* A wait in the exchange would fill `found`. */
void gets_after_an_error_in_a_split_fence(rdma::context &ctx)
{
    doubles table = series(me, 100000);
    doubles found(table.size());
    const auto region = ctx.register_global(table);
    rdma::face_plan<int> faces(ctx, {{left, 0, 1}, {right, 1, 0}});
    faces.send_buffer(1)[0] = me;
    ctx.get(right, table, found);
    ctx.fence_begin();
    if (me == 0) {
        THROWS(RDMA_ERR_BUSY, "split fence", ctx.put(1.0, right, table));
        THROWS(RDMA_ERR_BUSY, "call confirm()", faces.exchange());
        EXPECT(found[0] == 0);
        ctx.confirm();
    }
    faces.exchange();
    ctx.fence_end();
    EXPECT(found == series(right, table.size()));
}

void arrays_as_elements(rdma::context &ctx)
{
    using triple = std::array<int, 3>;
    std::vector<triple> x(5, triple{me, 1, 2});
    const auto region = ctx.register_global(x);
    triple fetched{};
    ctx.put(x[0], right, region.at(1));
    ctx.put(triple{7, 8, me}, right, region.at(2));
    ctx.accumulate(x[0], right, region.at(3));
    ctx.put_copy(x[0], right, rdma::slice(x, 4, 1));
    ctx.get(right, region.at(0), fetched);
    THROWS(RDMA_ERR_RANGE, "1 elements at index 5", ctx.put(x[0], right, region.at(5)));
    ctx.confirm();
    ctx.fence();
    EXPECT(x[1] == triple{left, 1, 2} && x[2] == triple{7, 8, left} && x[4] == x[1]);
    EXPECT(x[3] == triple{me + left, 2, 4} && fetched == triple{right, 1, 2});
}

void pairs_and_constants(rdma::context &ctx)
{
    using entries = std::vector<std::pair<int, double>>;
    static const std::array<int, 3> primes = {2, 3, 5}; /* in read-only memory */
    const doubles table = series(me, 3);
    entries x(100, {me, 0.5});
    const auto a = ctx.register_global(x);
    const auto b = ctx.register_global(table);
    const auto c = ctx.register_global(primes);
    doubles fetched(3);
    int prime = 0;
    ctx.put(x, right, x);
    ctx.put(std::pair(-1, 2.0), right, a.at(1));
    ctx.send(entries{{me, 4.0}}, right);
    ctx.get(right, table, fetched);
    ctx.get(right, c.at(2), prime);
    ctx.fence();
    EXPECT(x[99] == std::pair(left, 0.5) && x[1] == std::pair(-1, 2.0));
    EXPECT(ctx.inbox()[0].as<entries::value_type>()[0] == std::pair(left, 4.0));
    EXPECT(fetched == series(right, 3) && prime == 5);
}

void literals(rdma::context &ctx)
{
    const auto wide = ctx.alloc<std::uint64_t>(1);
    const auto narrow = ctx.alloc<std::uint8_t>(1);
    const auto real = ctx.alloc<float>(1);
    const auto complex = ctx.alloc<std::complex<double>>(1);
    ctx.accumulate(5, right, wide.at(0));
    ctx.accumulate(-1, right, wide[0]);
    ctx.accumulate(255, right, narrow);
    ctx.accumulate(0.5, right, real);
    ctx.accumulate(2, right, complex);
    THROWS(RDMA_ERR_RANGE, "256 does not fit an unsigned", ctx.accumulate(256, right, narrow));
    THROWS(RDMA_ERR_RANGE, "-129 does not fit", ctx.accumulate(-129, right, narrow));
    ctx.fence();
    EXPECT(wide[0] == 4 && narrow[0] == 255 && real[0] == 0.5F && complex[0] == 2.0);
}

void strided_accumulate(rdma::context &ctx)
{
    doubles x(6, 1);
    const auto region = ctx.register_global(x);
    const doubles own = {1, 2, 3, 4, 5, 6};
    ctx.accumulate(own, right, region.at(0, {{2, 1}, {3, 0}}));
    ctx.accumulate(rdma::strided(own, 5, {{2, -1}}), right, rdma::strided(x, 3, {{2, 2}}),
                   RDMA_OP_MAX);
    ctx.fence();
    EXPECT(x == doubles{10, 13, 1, 6, 1, 5});
}

void atomics(rdma::context &ctx)
{
    using two = std::array<std::int64_t, 2>;
    const auto words = ctx.alloc<std::int64_t>(3);
    const auto entries = ctx.alloc<two>(1);
    two tickets{};
    two entry = {-1, -1};
    std::int64_t seen = -1;
    ctx.stats_start();
    ctx.fetch_op(1, 0, words[0], tickets[0]);
    ctx.fetch_op(2, 0, words.at(0), tickets[1], RDMA_OP_SUM);
    ctx.compare_swap(0, me + 7, 0, words[1], seen);
    ctx.compare_swap(two{}, two{5, me}, right, entries.at(0), entry);
    ctx.fence();
    EXPECT(tickets == two{3L * me, 3L * me + 1} && seen == (me == 0 ? 0 : 7));
    EXPECT(entry == two{} && entries[0] == two{5, left} && ctx.stats_get(RDMA_STAT_ATOMICS) == 4);

    THROWS(RDMA_ERR_ARGUMENT, "an atomic takes one", ctx.fetch_op(tickets, 0, words, seen));
    THROWS(RDMA_ERR_ARGUMENT, "has 16 bytes", ctx.compare_swap(tickets, seen, 0, words));
    THROWS(RDMA_ERR_RANGE, "room for 1", ctx.compare_swap(tickets, tickets, 0, words, seen));
    ctx.compare_swap(0, 9, right, words.at(2));
    ctx.compare_swap(entries[0], two{6, 6}, me, entries[0]);
    ctx.fetch_op(1, me, words[1], seen, RDMA_OP_COPY);
    THROWS(RDMA_ERR_PID, "rdma_fetch_op", ctx.fetch_op(1, nprocs, words, seen));
    THROWS(RDMA_ERR_BUSY, "confirm()", ctx.fence());
    ctx.confirm();
    ctx.fence();
    EXPECT(words[1] == 1 && words[2] == 9 && entries[0] == two{6, 6} && seen == (me == 0 ? 7 : 0));
}

void indexed(rdma::context &ctx)
{
    doubles x(4);
    const auto region = ctx.register_global(x);
    const auto bins = ctx.alloc<long>(2);
    const std::vector<std::size_t> ends = {3, 0};
    const auto second = region.indexed(std::vector<int>{4 * right + 1}); /* holds the temporary */
    std::vector<long> old(2);
    ctx.put_indexed(series(me, 2), region.indexed(ends, {right, right}));
    ctx.put_indexed(0.5, second);
    ctx.accumulate_indexed(1, bins.indexed({0, 0}));
    ctx.fetch_op_indexed(std::vector<long>{1, 10}, bins.indexed({1, 1}, {0, 0}), old);
    ctx.fence();
    EXPECT(x == doubles{series(left, 2)[1], 0.5, 0, series(left, 2)[0]});
    EXPECT(old == std::vector<long>{11L * me, 11L * me + 1});
    EXPECT(bins[0] == (me == 0 ? 2 * nprocs : 0));

    doubles back(2);
    THROWS(RDMA_ERR_RANGE, "there are 2 indices", ctx.put_indexed(1.0, region.indexed(ends)));
    THROWS(RDMA_ERR_RANGE, "the source has 4", ctx.accumulate_indexed(x, region.indexed(ends)));
    THROWS(RDMA_ERR_RANGE, "and 1 pids", ctx.get_indexed(region.indexed(ends, {0}), back));
    THROWS(RDMA_ERR_RANGE, "room for 1", ctx.get_indexed(region.indexed(ends), back[0]));
    THROWS(RDMA_ERR_RANGE, "-1", ctx.get_indexed(region.indexed(std::vector{0, -1}), back));
    ctx.get_indexed(region.indexed(ends, {right, right}), back);
    ctx.accumulate_indexed(1, region.indexed({}));
    ctx.fence();
    EXPECT(back == series(me, 2));
}

void tags(rdma::context &ctx)
{
    const auto message = ctx.send_in_place<double>(right, 2, -5);
    ctx.send_tagged(me, right, 7);
    ctx.send(me, right);
    EXPECT(ctx.send_in_place<int>(right, 0).empty() && message.size() == 2);
    message[0] = message[1] = me;
    ctx.fence();
    const auto inbox = ctx.inbox();
    EXPECT(inbox.size() == 3 && inbox[0].tag == -5 && inbox[1].tag == 7 && inbox[2].tag == 0);
    EXPECT(inbox[0].as<double>()[1] == left && inbox[1].as<int>()[0] == left);
}

/* Each thread's error has a pid of its own in its message. */
void threads(rdma::context &ctx)
{
    const std::size_t n = 100;
    const auto x = ctx.alloc<double>(3 * n);
    const auto counter = ctx.alloc<int>(1);
    std::array<int, 4> tickets{};
    const auto work = [&](int t) {
        const auto own = static_cast<std::size_t>(t);
        rdma::queue queue = ctx.thread_queue(t);
        doubles source = series(queue.pid(), n);
        queue.put(source, right, x.at(own * n));
        source.assign(n, -1);
        queue.accumulate_indexed(1, x.indexed(std::array{t * 100}, {right}));
        queue.fetch_op(1, me, counter, tickets[own + 1]);
        THROWS(RDMA_ERR_PID, std::to_string(7000 + t), queue.send(t, 7000 + t));
    };
    std::vector<std::thread> team;
    for (int t = 2; t >= 0; t--)
        team.emplace_back(work, t);
    rdma::queue &as_queue = ctx;
    as_queue.fetch_op(1, me, counter, tickets[0]);
    for (std::thread &thread : team)
        thread.join();
    THROWS(RDMA_ERR_BUSY, "confirm()", ctx.fence());
    ctx.confirm();
    ctx.fence();
    EXPECT(tickets == std::array{0, 1, 2, 3});
    for (std::size_t i = 0; i < 3 * n; i++)
        EXPECT(x[i] == series(left, n)[i % n] + (i % n == 0));

    /* The context's error may have destroyed what awaits a thread's result. */
    rdma::queue queue = ctx.thread_queue(1);
    queue.get(me, counter, tickets[0]);
    THROWS(RDMA_ERR_ARGUMENT, "1024", ctx.thread_queue(1024));
    THROWS(RDMA_ERR_BUSY, "discard()", ctx.fence());
    ctx.discard();
    ctx.fence();
    EXPECT(tickets[0] == 0);
    ctx.finalize();
    THROWS(RDMA_ERR_ARGUMENT, "has been finalised", queue.send(1, 0));
}

} // namespace

void test_transfers()
{
    run("scalars and ranges", scalars_and_ranges);
    run("blocks and places", blocks_and_places);
    run("strided transfers", strided);
    run("accumulate", accumulate);
    run("messages", messages);
    run("split and peer fences", fences);
    run("refused transfers", refusals);
    run("sources that own their elements are captured", owning_sources);
    run("views and regions are not", views_and_regions_are_not_copied);
    run("gets that an error may have orphaned", gets_after_an_error);
    run("and in a split fence", gets_after_an_error_in_a_split_fence);
    run("arrays as elements", arrays_as_elements);
    run("pairs, and constants that are registered", pairs_and_constants);
    run("a literal takes the destination's type", literals);
    run("strided accumulates", strided_accumulate);
    run("atomics", atomics);
    run("indexed transfers", indexed);
    run("tags, and messages in place", tags);
    run("thread queues", threads);
    run("names and statistics", names_and_statistics);
}
