#include "checks.hpp"

namespace
{

void grids(rdma::context &ctx)
{
    rdma_grid_t grid{};
    grid.ndims = 1;
    grid.periodic[0] = 1;
    rdma::grid_choose(ctx, grid, {11});
    const rdma::box box = rdma::grid_block(ctx, grid, me, {11});
    const std::size_t n = box.count[0];
    std::vector<double> u(n + 2, -1);
    std::vector<int> k(n + 4, -1);
    std::iota(&u[1], &u[n + 1], box.first[0]);
    std::iota(&k[2], &k[n + 2], box.first[0]);

    rdma::grid_plan<double, int> plan(ctx, grid, box.field(1), box.field(2));
    plan.set_name("u and k");
    THROWS(RDMA_ERR_LIMIT, "a name has", plan.set_name(std::string(RDMA_NAME_MAX + 1, 'x')));
    plan.begin(u, k);
    while (!plan.test())
        continue;
    plan.end();
    EXPECT(u[0] == static_cast<double>((box.first[0] + 10) % 11));
    EXPECT(k[n + 3] == static_cast<int>((box.first[0] + n + 1) % 11));

    k.pop_back();
    THROWS(RDMA_ERR_RANGE, "but the plan needs " + std::to_string(n + 4), plan.exchange(u, k));
    plan.release();
    THROWS(RDMA_ERR_ARGUMENT, "the object is empty", plan.exchange(u, k));

    rdma_field_t even = rdma::box{{}, {2}, 1}.field(2);
    even.parity = RDMA_PARITY_EVEN;
    even.compact = 1;
    rdma::grid_plan<int> lattice(ctx, grid, even);
    std::array<int, 3> sites = {-1, me, -1};
    lattice.exchange(sites);
    EXPECT(sites == std::array<int, 3>{left, me, right});

    grid.procs[0]++;
    THROWS(RDMA_ERR_ARGUMENT, "rdma_halo_create",
           rdma::grid_plan<char>(ctx, grid, RDMA_HALO_STAR, box.field(1)));

    MPI_Comm cart = MPI_COMM_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &nprocs, grid.periodic, 0, &cart);
    EXPECT(rdma::grid_from_cart(ctx, cart).procs[0] == nprocs);
    MPI_Comm_free(&cart);
}

void indices(rdma::context &ctx)
{
    using cell = std::array<float, 2>;
    const std::vector<std::int64_t> ids = {me, right};
    auto owners = rdma::index_plan<cell>::with_owners(ctx, ids, 1);
    std::vector<cell> x = {{static_cast<float>(me), 1}, {}};
    owners.exchange(x);
    EXPECT(x[1] == cell{static_cast<float>(right), 1});
    owners.set_op(RDMA_OP_SUM);
    owners.begin(x);
    owners.end();
    EXPECT(x[0] == cell{static_cast<float>(2 * me), 2});

    auto shared = rdma::index_plan<int>::with_shared_points(ctx, ids);
    int counts[2] = {1, 10};
    shared.exchange(counts);
    EXPECT(counts[0] == 11 && counts[1] == 11);

    /* Only one process is wrong, and the others must not wait for it. */
    THROWS(RDMA_ERR_ARGUMENT,
           me == 0 ? "]: rdma_halo_create_index: nowned is 3"
                   : "rdma_halo_create_index: because of pid 0: nowned is 3",
           rdma::index_plan<int>::with_owners(ctx, ids, me == 0 ? 3 : 1));
}

void faces_and_lines(rdma::context &ctx)
{
    rdma::face_plan<int> faces(ctx, {{left, 1, 2, 0, 1}, {right, 2, 1, 1, 0}});
    faces.send_buffer(0)[0] = -me;
    for (int &number : faces.send_buffer(1))
        number = me;
    faces.begin();
    while (!faces.test_face(0))
        continue;
    EXPECT(faces.receive_buffer(0).size() == 2 && faces.receive_buffer(0)[1] == left);
    faces.end();
    EXPECT(faces.receive_buffer(1)[0] == -right);
    THROWS(RDMA_ERR_ARGUMENT, "rdma_halo_send_buffer", faces.send_buffer(2));
    THROWS(RDMA_ERR_ARGUMENT, "flags", rdma::face_plan<int>(ctx, {}, 64));

    rdma::line_plan<double> line(ctx, left, right, 4);
    const std::vector<double> own = series(me, 8);
    std::vector<double> got(8);
    line.exchange(2, {{&own[0], &own[2], &got[0], &got[2]}, {&own[4], &own[6], &got[4], &got[6]}});
    EXPECT(got[1] == series(left, 8)[3] && got[7] == series(right, 8)[5]);
    THROWS(RDMA_ERR_LIMIT, "5 elements exceed the plan's capacity of 4",
           line.exchange(5, {{&own[0], &own[0], &got[0], &got[0]}}));

    /* Only one process is wrong, and its neighbours must not wait for it. */
    const auto swap = [&] {
        line.exchange(me == 0 ? 5 : 1, {{&own[0], &own[0], &got[0], &got[1]}});
    };
    if (me == 0 || left == 0 || right == 0) {
        THROWS(me == 0 ? RDMA_ERR_LIMIT : RDMA_ERR_MISMATCH, me == 0 ? "5 elements" : "refused",
               swap());
    } else {
        swap();
    }
}

} // namespace

void test_halos()
{
    run("grid plans", grids);
    run("index plans", indices);
    run("face and line plans", faces_and_lines);
}
