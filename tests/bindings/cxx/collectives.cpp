#include "checks.hpp"

namespace
{

using doubles = std::vector<double>;

void reductions(rdma::context &ctx)
{
    const int total = nprocs * (nprocs + 1) / 2;
    const rdma_op_t most = RDMA_OP_MAX;
    doubles sums(1000, me + 1);
    int highest = me;
    bool all_done = me != 0;
    bool any_done = me == 0;
    std::int64_t count = 0;
    std::array<double, 2> both{};
    int before = me + 1;
    doubles lowest(3);
    const doubles own = series(me, 2);
    ctx.stats_start();
    ctx.allreduce(sums);
    ctx.allreduce(highest, most);
    ctx.allreduce(all_done, RDMA_OP_AND);
    ctx.allreduce(any_done, RDMA_OP_OR);
    ctx.allreduce(1, count);
    ctx.allreduce(std::array{1.0, me + 1.0}, both, RDMA_OP_SUM);
    ctx.exscan(before);
    ctx.exscan(own, rdma::slice(lowest, 1, 2), RDMA_OP_MIN);
    EXPECT(sums[0] == me + 1 && count == 0);
    ctx.fence();
    EXPECT(sums == doubles(1000, total) && highest == nprocs - 1 && !all_done && any_done);
    EXPECT(count == nprocs && both[0] == nprocs && both[1] == total);
    EXPECT(before == me * (me + 1) / 2 && lowest[0] == 0);
    EXPECT(lowest[2] == (me == 0 ? std::numeric_limits<double>::infinity() : series(0, 2)[1]));
    EXPECT(ctx.stats_get(RDMA_STAT_COLLECTIVES) == 8);
}

/* Each source is overwritten and freed before the fence. */
void copies(rdma::context &ctx)
{
    const int root = nprocs - 1;
    const auto n = static_cast<std::size_t>(nprocs);
    std::vector<std::pair<int, double>> pairs(n);
    std::string word(3, static_cast<char>('a' + me));
    doubles told(100);
    doubles gathered(100 * n);
    doubles highest(100);
    ctx.allgather(std::pair(me, 0.5 * me), pairs);
    ctx.broadcast(word, root);
    {
        doubles own = series(me, 100);
        const doubles at_root = me == root ? own : doubles();
        ctx.broadcast(at_root, told, root);
        ctx.allgather(own, gathered);
        ctx.allreduce(own, highest, RDMA_OP_MAX);
        std::fill(own.begin(), own.end(), -1);
    }
    ctx.fence();
    EXPECT(word == std::string(3, static_cast<char>('a' + root)));
    EXPECT(told == series(root, 100) && highest == told);
    for (std::size_t i = 0; i < n; i++) {
        const int pid = static_cast<int>(i);
        EXPECT(pairs[i] == std::pair(pid, 0.5 * pid));
        EXPECT(gathered[100 * i + 99] == series(pid, 100)[99]);
    }
}

void exact_sums(rdma::context &ctx)
{
    std::array<rdma::exact_sum, 2> sums;
    sums[0].add(doubles{1e100, 1, -1e100});
    sums[0].add(0.5);
    sums[1].dot(doubles{1e50, 3}, std::array{me == 0 ? 1e50 : 0, 2.0});
    sums[1].add(me == nprocs - 1 ? -(1e50 * 1e50) : 0);
    sums[1].merge(sums[0]);
    EXPECT(sums[0].value() == 1.5 && rdma::exact_sum().value() == 0);
    THROWS(RDMA_ERR_RANGE, "x has 2 elements and y 1", sums[0].dot(doubles(2, 1), 1.0));
    THROWS(RDMA_ERR_ARGUMENT, "rdma_exact_add", sums[0].add(rdma::span<double>(nullptr, 1)));

    doubles totals(2);
    double first = 0;
    ctx.allreduce_exact(sums, totals);
    ctx.allreduce_exact(sums[0], first);
    sums = {};
    ctx.fence();
    EXPECT(totals == doubles{1.5 * nprocs, 7.5 * nprocs} && first == totals[0]);
}

void refusals(rdma::context &ctx)
{
    doubles two(2, 1);
    double one = 1;
    std::int8_t small = 0;
    bool flag = true;
    THROWS(RDMA_ERR_RANGE, "rdma_allreduce: the result has 2 elements, but there is room for 1",
           ctx.allreduce(two, one));
    THROWS(RDMA_ERR_RANGE, "rdma_allgather", ctx.allgather(two, one));
    THROWS(RDMA_ERR_RANGE, "the source has 1", ctx.broadcast(one, two, me));
    THROWS(RDMA_ERR_RANGE, "room for 1",
           ctx.allreduce_exact(std::array<rdma::exact_sum, 2>(), one));
    THROWS(RDMA_ERR_RANGE, "128 does not fit a signed integer of 8", ctx.exscan(128, small));
    THROWS(RDMA_ERR_ARGUMENT, "rdma_allreduce", ctx.allreduce(flag));
    THROWS(RDMA_ERR_PID, "rdma_broadcast", ctx.broadcast(one, nprocs));
    if (nprocs > 1) {
        ctx.allreduce(two, me == 0 ? RDMA_OP_MIN : RDMA_OP_SUM);
        THROWS(RDMA_ERR_MISMATCH, "rdma_fence", ctx.fence());
        ctx.discard();
    }
    ctx.fence();
    EXPECT(two == doubles(2, 1) && one == 1);
}

/* A peer fence leaves the collective queued, and its result at risk. */
void results_after_an_error(rdma::context &ctx)
{
    doubles total(100);
    {
        doubles ones(100, 1);
        ctx.allreduce(ones, total);
        ones.assign(100, -1);
    }
    ctx.fence_peers({left, right});
    ctx.fence_peers_begin({left, right});
    ctx.fence_end();
    EXPECT(total[0] == 0);
    THROWS(RDMA_ERR_PID, "rdma_send", ctx.send(1, nprocs));
    THROWS(RDMA_ERR_BUSY, "confirm()", ctx.fence());
    ctx.confirm();
    ctx.fence();
    EXPECT(total == doubles(100, nprocs));

    const auto block = ctx.alloc<int>(1);
    ctx.allreduce(1, block);
    THROWS(RDMA_ERR_PID, "rdma_send", ctx.send(1, nprocs));
    ctx.fence();
    EXPECT(block[0] == nprocs);
}

} // namespace

void test_collectives()
{
    run("reductions", reductions);
    run("broadcast and allgather, with sources that are captured", copies);
    run("exact sums", exact_sums);
    run("refused collectives", refusals);
    run("results that an error may have orphaned", results_after_an_error);
}
