/* No destructor waits, and what they give up is safe from peers and released later. */
#include "checks.hpp"

#include <optional>

namespace
{

using doubles = std::vector<double>;

constexpr std::size_t large = 100000;

/* Pid 0 reaches this before the others destroy anything, and so hangs if it has waited for them. */
template <class Destroy> void in_turn(Destroy destroy)
{
    const bool first = me == 0;
    if (first)
        destroy();
    MPI_Barrier(MPI_COMM_WORLD);
    if (!first)
        destroy();
}

void shift(rdma::context &ctx)
{
    const auto block = ctx.alloc<int>(1);
    rdma::face_plan<int> faces(ctx, {{left, 0, 1}, {right, 1, 0}});
    faces.send_buffer(1)[0] = me + 1;
    faces.exchange();
    ctx.put(faces.receive_buffer(0), right, block);
    ctx.fence();
    EXPECT(block[0] == (left + nprocs - 1) % nprocs + 1);
}

void nobody_waits(rdma::context &ctx)
{
    int x = 0;
    std::optional<rdma::context> inner(std::in_place);
    auto region = ctx.register_global(x);
    auto block = ctx.alloc<int>(1);
    auto heir = ctx.alloc<int>(1);
    rdma::line_plan<int> line(ctx, left, right, 1);
    in_turn([&] { region.release(); });
    in_turn([&] { block = std::move(heir); });
    in_turn([&] { line = {}; });
    in_turn([&] { inner.reset(); });
    shift(ctx);
}

void any_order(rdma::context &ctx)
{
    std::vector<rdma::block<int>> blocks;
    std::vector<rdma::line_plan<int>> lines;
    for (int i = 0; i < 6; i++) {
        blocks.push_back(ctx.alloc<int>(1));
        lines.emplace_back(ctx, left, right, 1);
    }
    for (std::size_t i = 0; i < 6; i++) {
        blocks[(i + static_cast<std::size_t>(me)) % 6] = {};
        lines[(i + 2 * static_cast<std::size_t>(me)) % 6] = {};
        shift(ctx);
    }
}

/* A slot's low bits are its index, and a released block's address is used again. */
void loops_stay_small(rdma::context &ctx)
{
    for (int step = 0; step < 40; step++) {
        doubles x(large);
        const auto region = ctx.register_global(x);
        const auto block = ctx.alloc<double>(large);
        const auto part = ctx.register_global(rdma::slice(block, 1, 2));
        const rdma::line_plan<int> line(ctx, left, right, 1);
        ctx.put(block, right, x);
        ctx.fence();
        EXPECT((region.slot() & 0xffff) < 8 && (block.slot() & 0xffff) < 8);
    }
}

/* An attribute that is copied to each duplicate counts those that are live. */
void contexts_are_released(rdma::context & /*unused*/)
{
    static int live;
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &half);
    MPI_Comm_create_keyval(
        [](MPI_Comm, int, void *, void *, void *, int *copied) { return live++, *copied = 1, 0; },
        [](MPI_Comm, int, void *, void *) { return live--, 0; }, &key, nullptr);
    MPI_Comm_set_attr(half, key, nullptr);
    for (int step = 0; step < 6; step++) {
        rdma::context ctx(half);
        ctx.fence();
        EXPECT(live == 1);
    }
    rdma::context().finalize();
    EXPECT(live == 0);
    MPI_Comm_free(&half);
    MPI_Comm_free_keyval(&key);
}

/* The last process goes on to the next context while the others still use this one. */
void retries(rdma::context & /*unused*/)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        rdma::context ctx;
        for (int i = 0; i < 3 && me < nprocs - 1; i++)
            THROWS(RDMA_ERR_MISMATCH, "rdma_finalize", ctx.fence());
        if (attempt == 1 && me < nprocs - 1)
            ctx.finalize();
    }
    rdma::context ctx;
    shift(ctx);
}

/* The same, but it goes on to a fence of an older context. */
void refusals_while_it_waits(rdma::context &outer)
{
    for (const bool split : {false, outer.transport_name(right) != "rma"}) {
        {
            rdma::context ctx;
            if (split)
                ctx.fence_begin();
            if (split && me < nprocs - 1)
                ctx.fence_end();
            for (int i = 0; i < 3 && me < nprocs - 1; i++)
                THROWS(RDMA_ERR_MISMATCH, "met in different", ctx.fence());
            if (me < nprocs - 1)
                ctx.finalize();
        }
        outer.fence();
    }
}

void finalize_skipped_on_one(rdma::context & /*unused*/)
{
    {
        rdma::context ctx;
        const auto block = ctx.alloc<int>(1);
        if (me > 0)
            ctx.finalize();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    rdma::context ctx;
    shift(ctx);
}

/* Pid 0 queues `transfer` for the last process's region, which that has destroyed. */
template <class Transfer> void stray(rdma::context &ctx, bool peers, Transfer transfer)
{
    const int owner = nprocs - 1;
    doubles x(large, 1);
    doubles good(1);
    auto region = ctx.register_global(x);
    const auto other = ctx.register_global(good);
    if (me == 0)
        transfer(region, owner);
    if (me == owner)
        region = {};
    ctx.put(2.0, right, good);
    const std::string words = "which pid " + std::to_string(owner) + " has released";
    if (!peers) {
        THROWS(RDMA_ERR_UNREGISTERED, words, ctx.fence());
        EXPECT(good[0] == 0);
    } else if (me == 0 || me == owner) {
        THROWS(RDMA_ERR_UNREGISTERED, words, ctx.fence_peers({left, right}));
    } else {
        ctx.fence_peers({left, right});
    }
    EXPECT(x == doubles(large, 1) && good[0] == (peers ? 2 : 0));
    if (peers && me == 0 && me != owner)
        THROWS(RDMA_ERR_UNREGISTERED, "has released", ctx.put(1.0, owner, x));
    ctx.discard();
    ctx.fence();
}

void stray_transfers(rdma::context &ctx)
{
    using region = rdma::region<double>;
    doubles own(large, 5);
    for (const bool peers : {false, true}) {
        for (const std::size_t n : {std::size_t{2}, large / 2}) {
            const auto part = rdma::slice(own, 0, n);
            stray(ctx, peers, [&](region &r, int pid) { ctx.put(part, pid, r.at(1)); });
            stray(ctx, peers, [&](region &r, int pid) { ctx.accumulate(part, pid, r.at(1)); });
            stray(ctx, peers, [&](region &r, int pid) { ctx.get(pid, r.at(1), part); });
            stray(ctx, peers, [&](region &r, int pid) { ctx.put(part, pid, r.at(1, {{n, 2}})); });
            stray(ctx, peers, [&](region &r, int pid) { ctx.get(pid, r.at(1, {{n, 2}}), part); });
        }
    }
}

void destroyed_under_the_queue(rdma::context &ctx)
{
    const auto table = ctx.alloc<double>(large);
    doubles x(large, 1);
    {
        const auto local = ctx.register_local(x);
        ctx.get(right, table, x);
    }
    THROWS(RDMA_ERR_BUSY, "has been released", ctx.fence_peers({left, right}));
    THROWS(RDMA_ERR_BUSY, "has been released", ctx.fence());
    ctx.discard();
    ctx.fence();
    EXPECT(x == doubles(large, 1));

    {
        const auto block = ctx.alloc<double>(1);
        ctx.put(1.0, right, block);
    }
    const auto next = ctx.alloc<double>(1);
    THROWS(RDMA_ERR_UNREGISTERED, "has released", ctx.fence());
    ctx.discard();
    shift(ctx);
    EXPECT(next[0] == 0);
}

void destroyed_in_a_split_fence(rdma::context &ctx)
{
    for (const std::size_t n : {std::size_t{0}, std::size_t{1}, large}) {
        doubles x(large, 1);
        const doubles own(n, 2);
        auto region = ctx.register_global(x);
        ctx.fence();
        ctx.put(own, right, x);
        ctx.fence_begin();
        region = {};
        if (n > 0)
            THROWS(RDMA_ERR_UNREGISTERED, "has released", ctx.fence_end())
        else
            ctx.fence_end();
        EXPECT(x == doubles(large, 1));
        ctx.discard();
        shift(ctx);
    }
}

/* The next plan gets the same tag, and must not see this one's messages. */
void destroyed_in_an_exchange(rdma::context &ctx)
{
    for (const bool all : {true, false}) {
        rdma::face_plan<int> faces(ctx, {{left, 0, 1}, {right, 1, 0}});
        faces.send_buffer(1)[0] = -1;
        if (all || me == 0)
            faces.begin();
        faces = {};
        shift(ctx);
    }
}

} // namespace

void test_destructors()
{
    run("no destructor waits", nobody_waits);
    run("owners are destroyed in any order", any_order);
    run("loops reuse their slots", loops_stay_small);
    run("loops release their contexts", contexts_are_released);
    run("a context that one has left refuses the others", retries);
    run("it refuses them while it waits in another", refusals_while_it_waits);
    run("finalize does not wait for one that has left", finalize_skipped_on_one);
    run("transfers into a destroyed region", stray_transfers);
    run("a region destroyed under the queue", destroyed_under_the_queue);
    run("a region destroyed in a split fence", destroyed_in_a_split_fence);
    run("a plan destroyed in an exchange", destroyed_in_an_exchange);
}
