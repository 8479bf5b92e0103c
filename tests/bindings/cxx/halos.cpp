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

void reverse_grids(rdma::context &ctx)
{
    using number = std::complex<float>;
    const number i(0, 1);
    const rdma_grid_t grid{1, {nprocs}, {1}, {}};
    rdma_field_t field = rdma::box{{}, {2}, 1}.field(1);
    field.padding_lo[0] = 1;
    rdma::grid_plan<number> plan(ctx, grid, RDMA_HALO_TYPED, field);
    std::vector<number> z(5, i);
    plan.set_op(RDMA_OP_PRODUCT);
    plan.exchange(z);
    EXPECT(z == std::vector<number>{i, i, -1, -1, i});
    THROWS(RDMA_ERR_RANGE, "but the plan needs 5", plan.exchange(rdma::slice(z, 0, 4)));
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
    const std::int64_t points[] = {0, 1};
    rdma::index_plan<int>::with_shared_points(ctx, points, RDMA_HALO_SKIP_ZERO).exchange(counts);
    EXPECT(counts[0] == 11 && counts[1] == 11 * nprocs);

    auto two = rdma::index_plan<int>::like(owners, 2);
    int more[2] = {me, -1};
    two.exchange(counts, more);
    EXPECT(counts[1] == 11 && more[1] == right);
    THROWS(RDMA_ERR_RANGE, "but the plan needs 2", two.exchange(counts, more[0]));
    THROWS(RDMA_ERR_ARGUMENT, "takes 2 arrays, but 1 are given", two.exchange(counts));

    /* Only one process is wrong, and the others must not wait for it. */
    THROWS(RDMA_ERR_ARGUMENT,
           me == 0 ? "]: rdma_halo_create_index: nowned is 3"
                   : "rdma_halo_create_index: because of pid 0: nowned is 3",
           rdma::index_plan<int>::with_owners(ctx, ids, me == 0 ? 3 : 1));
}

void boxes(rdma::context &ctx)
{
    const rdma::box share{{2 * static_cast<std::size_t>(me)}, {2}, 1};
    const auto [interior, whole] = rdma::field_boxes(ctx, 1, share.field(1), share.first);
    rdma::box_plan<int> plan(ctx, 1, interior, {whole}, {2 * std::int64_t{nprocs}});
    std::vector<int> k(4, me);
    plan.exchange(k);
    EXPECT(k == std::vector<int>{left, me, me, right});
    plan.set_op(RDMA_OP_SUM);
    plan.exchange(k);
    EXPECT(k == std::vector<int>{left, 2 * me, 2 * me, right});
    THROWS(RDMA_ERR_RANGE, "0 elements, but the plan needs 4", plan.exchange(nullptr));

    auto many = rdma::box_plan<double>::like(plan, 10);
    std::vector<std::vector<double>> fields(10, series(me, 4));
    fields[9][1] = -me;
    many.begin(fields);
    many.end();
    EXPECT(fields[0][0] == series(left, 4)[2] && fields[9][3] == -right);
    fields[9].pop_back();
    THROWS(RDMA_ERR_RANGE, "3 elements, but the plan needs 4", many.exchange(fields));
    fields[9].push_back(0);
    THROWS(RDMA_ERR_ARGUMENT, "takes 10 arrays, but 11", many.exchange(fields, nullptr));

    /* Only pid 0 has a target, and so a second array. */
    std::vector<int> gathered(me == 0 ? 2 * static_cast<std::size_t>(nprocs) : 0);
    const std::vector<rdma_box_t> targets(me == 0, {{0}, {gathered.size()}, {1}, 0, 1, {}});
    rdma::box_plan<int>(ctx, 1, {interior}, targets).exchange(k, gathered);
    EXPECT(me != 0 || gathered.back() == 2 * (nprocs - 1));
    THROWS(RDMA_ERR_MISMATCH, "rdma_halo_create_boxes",
           rdma::box_plan<int>(ctx, 1, {interior, interior}, {}));
}

void pencils(rdma::context &ctx)
{
    rdma_pencils_t layout{{5, 1, 7}, {1, nprocs}, 0, 0, {}};
    const auto own = rdma::pencil_boxes(ctx, layout, me);
    std::vector<double> y(5 * own[1].count[2]);
    std::vector<double> z(35);
    std::iota(y.begin(), y.end(), 5 * own[1].first[2]);
    rdma::box_plan<double>::transpose(ctx, layout, 1, 2).exchange(y, z);
    for (std::size_t i = 0; own[2].count[1] > 0 && i < z.size(); i++)
        EXPECT(z[i] == static_cast<double>(i));
    EXPECT(own[2].count[1] == (me == 0 ? 1 : 0));

    THROWS(RDMA_ERR_ARGUMENT, "the axes are 1 and 3",
           rdma::box_plan<double>::transpose(ctx, layout, 1, me == 0 ? 3 : 2));
    layout.procs[0] = me == 0 ? -1 : 1;
    THROWS(RDMA_ERR_ARGUMENT, "-1 rows", rdma::box_plan<double>::transpose(ctx, layout, 1, 2));
}

void lists(rdma::context &ctx)
{
    rdma::list_plan<int> plan(ctx, {{left, {0}, {2, 3}, 0, 1}, {right, {1, 0}, {4}, 1, 0}});
    std::vector<int> k = {me, -me, 0, 0, 0};
    plan.exchange(k);
    EXPECT(k == std::vector<int>{me, -me, -left, left, right});

    const int at[] = {1, 5};
    const rdma::cell_list<rdma::span<const int>> views[] = {{left, rdma::slice(at, 0, 1)},
                                                            {right, {}, rdma::slice(at, 1, 1)}};
    plan.set_lists(views);
    THROWS(RDMA_ERR_RANGE, "5 elements, but the plan needs 6", plan.exchange(k));
    THROWS(RDMA_ERR_ARGUMENT, "rdma_halo_set_lists", plan.set_lists({{me, {0}, {me - 1}}}));
    k.push_back(0);
    plan.exchange(k);
    EXPECT(k[5] == -right);

    auto forces = rdma::list_plan<double>::like(plan);
    std::vector<double> f = series(me, 6);
    forces.set_op(RDMA_OP_SUM);
    forces.exchange(f);
    EXPECT(f[1] == series(me, 6)[1] + series(left, 6)[5]);
    plan.release();
    THROWS(RDMA_ERR_ARGUMENT, "the object is empty", rdma::list_plan<double>::like(plan));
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

    line.begin(1, {{&own[6], &own[7], &got[0], &got[1]}});
    THROWS(RDMA_ERR_BUSY, "in flight", line.release());
    while (!line.test())
        continue;
    line.end();
    EXPECT(got[0] == series(left, 8)[7] && got[1] == series(right, 8)[6]);
    line.begin(5, {{&own[0], &own[0], &got[0], &got[0]}});
    THROWS(RDMA_ERR_LIMIT, "capacity", line.end());

    /* A destroyed plan writes nothing. */
    got[0] = 0;
    line.begin(1, {{&own[0], &own[0], &got[0], &got[0]}});
    line = {};
    ctx.fence();
    EXPECT(got[0] == 0);
}

} // namespace

void test_halos()
{
    run("grid plans", grids);
    run("grid plans in reverse", reverse_grids);
    run("index plans", indices);
    run("box plans", boxes);
    run("pencils", pencils);
    run("list plans", lists);
    run("face and line plans", faces_and_lines);
}
