/* Owners and their lifetimes. The argument is "all", or one of the ways to unwind alone. */
#include "checks.hpp"

#include <memory>
#include <unistd.h>

namespace
{

using doubles = std::vector<double>;

bool is_registered(rdma::context &ctx, const void *addr)
{
    std::size_t offset = 0;
    return rdma_find(ctx.native(), addr, nullptr, &offset) == RDMA_SUCCESS;
}

void owners_release(rdma::context &ctx)
{
    int x = 0;
    int y = 0;
    const void *allocated = nullptr;
    {
        auto region = ctx.register_global(x);
        const auto local = ctx.register_local(y, RDMA_HOST);
        const auto block = ctx.alloc<int>(4);
        const auto heir = std::move(region);
        allocated = block.data();
        EXPECT(heir && is_registered(ctx, &x) && is_registered(ctx, &y));
    }
    EXPECT(!is_registered(ctx, &x) && !is_registered(ctx, &y) && !is_registered(ctx, allocated));

    auto region = ctx.register_global(x);
    region = ctx.register_global(y);
    EXPECT(!is_registered(ctx, &x) && is_registered(ctx, &y));
    ctx.put(1, right, y);
    THROWS(RDMA_ERR_BUSY, "rdma_deregister", region.release());
    ctx.fence();
    region.release();
    EXPECT(y == 1 && !region && !is_registered(ctx, &y));

    const auto late = ctx.alloc<int>(1);
    ctx.finalize();
    THROWS(RDMA_ERR_ARGUMENT, "has been finalised", ctx.fence());
    THROWS(RDMA_ERR_ARGUMENT, "has been finalised", late.data());
}

void blocks_outlive_their_context(rdma::context & /*unused*/)
{
    auto ctx = std::make_unique<rdma::context>(MPI_COMM_WORLD);
    const auto block = ctx->alloc<int>(1);
    ctx->put(me, right, block);
    ctx->fence();
    ctx.reset();
    EXPECT(block[0] == left);
}

void moved_vectors(rdma::context &ctx)
{
    doubles x(100);
    doubles y(100);
    const doubles own = series(me, 100);
    auto region = ctx.register_global(x);
    const auto other = ctx.register_global(y);
    x.swap(y);
    ctx.put(own, right, x);
    ctx.fence();
    EXPECT(x == series(left, 100));
    x.swap(y);

    x.resize(100000);
    THROWS(RDMA_ERR_UNREGISTERED, "no global region", ctx.put(own, right, x));
    THROWS(RDMA_ERR_UNREGISTERED, "has moved or shrunk", ctx.fence());
    THROWS(RDMA_ERR_UNREGISTERED, "of 100 elements has moved or shrunk", ctx.fence_begin());
    THROWS(RDMA_ERR_UNREGISTERED, "has moved or shrunk", ctx.fence_peers({left, right}));
    region = ctx.register_global(x);
    ctx.put(own, right, x);
    ctx.fence();
    EXPECT(x[99] == y[99]);

    x.pop_back();
    THROWS(RDMA_ERR_UNREGISTERED, "has moved or shrunk", ctx.fence());
    region.release();
    const auto local = ctx.register_local(x);
    const doubles thief = std::move(x);
    THROWS(RDMA_ERR_UNREGISTERED, "has moved or shrunk", ctx.fence());
}

/* A check reads each container a few times, however many have swapped. */
void swapped_containers(rdma::context &ctx)
{
    static std::size_t reads;
    struct counted : doubles {
        using doubles::doubles;
        const double *data() const
        {
            reads++;
            return doubles::data();
        }
        double *data()
        {
            return doubles::data();
        }
    };
    std::vector<counted> arrays(400, counted(2));
    std::vector<rdma::region<double>> regions;
    for (std::size_t i = 0; i < arrays.size(); i++) {
        regions.push_back(ctx.register_local(arrays[i]));
        if (i % 2 == 1)
            arrays[i].swap(arrays[i - 1]);
    }
    reads = 0;
    ctx.fence();
    EXPECT(reads > 0 && reads <= 4 * arrays.size());
    arrays[7].resize(1000);
    THROWS(RDMA_ERR_UNREGISTERED, "has moved or shrunk", ctx.fence());
}

/* The context unwinds too, on the last process, while the others wait in a fence. */
void throw_alone()
{
    rdma::context ctx;
    doubles x(100);
    const auto region = ctx.register_global(x);
    ctx.put(x, right, x);
    if (me == nprocs - 1)
        throw std::runtime_error("thrown alone");
    ctx.fence();
    fail(__FILE__, __LINE__, "the fence passed without the last process");
}

} // namespace

int main(int argc, char **argv)
try {
    const std::string_view mode = argc > 1 ? argv[1] : "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &nprocs);
    left = (me + nprocs - 1) % nprocs;
    right = (me + 1) % nprocs;

    if (mode == "all") {
        test_halos();
        run("owners release what they hold", owners_release);
        run("a block outlives its context", blocks_outlive_their_context);
        run("a vector that has moved is an error", moved_vectors);
        run("swapped containers are checked in linear time", swapped_containers);
        test_destructors();
        test_collectives();
        test_transfers();
    } else if (mode == "exit") {
        throw_alone();
    } else if (me == nprocs - 1) {
        try {
            throw_alone();
        } catch (const std::runtime_error &error) {
            EXPECT(error.what() == std::string("thrown alone"));
        }
    } else {
        THROWS(RDMA_ERR_MISMATCH, "rdma_fence", throw_alone());
    }
    MPI_Finalize();
    if (me == 0)
        std::printf("finished on %d\n", nprocs);
    return 0;
} catch (const std::exception &error) {
    /* The process that threw is the last to report, as if it had more to unwind. */
    if (me == nprocs - 1)
        usleep(200000);
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
