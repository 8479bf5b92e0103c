/* Each line with "no:" must be refused by the compiler with those words, and no other line.
 * A template complains once, so each has element types of its own. */
#include <deque>
#include <rdma.hpp>

template <int> struct item {
    int value;
};
template <int N> using items = std::vector<item<N>>;

template <class T> T &named();

void mistakes(rdma::context &ctx, rdma::grid_plan<double, int> &plan, rdma::region<long> &region)
{
    std::vector<double> doubles;
    std::vector<float> floats;
    std::vector<int> ints;
    ctx.put(doubles, 0, doubles);
    ctx.put(1.0, 0, doubles);
    ctx.put_copy(items<0>(9), 0, named<items<0>>());
    plan.exchange(doubles, ints);

    ctx.put(floats, 0, doubles);                    /* no: different element types */
    ctx.get(0, ints, floats);                       /* no: different element types */
    ctx.put(1, 0, region.at(0));                    /* no: different element types */
    ctx.put(items<1>(9), 0, named<items<1>>());     /* no: gone before the fence */
    ctx.accumulate(std::vector<int>(9), 0, ints);   /* no: gone before the fence */
    ctx.get(0, named<items<2>>(), items<2>(9));     /* no: a temporary cannot be */
    (void)ctx.register_global(items<3>(9));         /* no: a temporary cannot be */
    rdma::slice(items<4>(9), 0, 1);                 /* no: would dangle */
    ctx.put(named<items<5>>(), 0, items<5>(9));     /* no: must lie in a region */
    ctx.get(0, ints, std::as_const(ints));          /* no: are const */
    ctx.send(std::vector<std::string>(), 0);        /* no: trivially copyable */
    ctx.send(std::deque<int>(), 0);                 /* no: trivially copyable */
    ctx.send(doubles.data(), 0);                    /* no: means nothing on another process */
    ctx.accumulate(item<6>{}, 0, named<item<6>>()); /* no: accumulate takes integers */
    plan.exchange(floats, ints);                    /* no: another element type */
    plan.exchange(doubles);                         /* no: one array for each field */
}

void more_mistakes(rdma::context &ctx, rdma::queue &queue, rdma::region<short> &shorts,
                   rdma::region<const char> &constant, rdma::region<item<7>> &region)
{
    short old = 0;
    unsigned wide = 0;
    rdma::exact_sum sum;
    auto remote = region.at(0);
    queue.fetch_op(1, 0, shorts.at(0), old);
    ctx.get(0, constant.at(0), named<char>());
    ctx.put_indexed(items<7>(1), region.indexed({0}));

    ctx.accumulate(0.5, 0, shorts.at(0));                    /* no: different element types */
    ctx.accumulate(wide, 0, shorts.at(0));                   /* no: different element types */
    ctx.fetch_op(1, 0, shorts.at(0), wide);                  /* no: different element types */
    ctx.allreduce(std::vector<short>(9), old);               /* no: gone before the fence */
    ctx.allgather(items<8>(9), named<items<8>>());           /* no: gone before the fence */
    ctx.allreduce(1.0F);                                     /* no: a temporary cannot be */
    ctx.exscan(wide, 0U);                                    /* no: a temporary cannot be */
    ctx.broadcast(items<9>(9), 0);                           /* no: a temporary cannot be */
    ctx.allreduce_exact(sum, 0.0);                           /* no: a temporary cannot be */
    ctx.fetch_op(1, 0, shorts.at(0), short{});               /* no: a temporary cannot be */
    ctx.compare_swap(0, 1, 0, named<long>(), 0L);            /* no: a temporary cannot be */
    ctx.get_indexed(region.indexed({0}), items<7>(1));       /* no: a temporary cannot be */
    ctx.allreduce(named<const double>());                    /* no: are const */
    ctx.put('x', 0, constant.at(0));                         /* no: the destination is const */
    ctx.get(0, region.at(0), remote);                        /* no: this side is local */
    ctx.allreduce(rdma::strided(wide, 0, {{1, 1}}));         /* no: consecutive elements only */
    ctx.exscan(named<bool>(), RDMA_OP_AND);                  /* no: accumulate takes integers */
    ctx.send(std::pair<int, std::string>(), 0);              /* no: trivially copyable */
    ctx.get_indexed(shorts.indexed(named<float[2]>()), old); /* no: indices are integers */
    sum.add(1.0F);                                           /* no: one of doubles */
}

void plan_mistakes(rdma::context &ctx, rdma::box_plan<item<10>> &boxes, rdma::list_plan<int> &lists)
{
    using blocks = std::vector<items<10>>;
    using real_list = rdma::cell_list<std::vector<float>>;
    boxes.exchange(named<blocks>(), nullptr);
    boxes.begin(std::vector<rdma::span<item<10>>>());

    boxes.exchange(named<items<11>>());           /* no: another element type */
    boxes.begin(blocks());                        /* no: a temporary cannot be */
    boxes.begin(named<const blocks>());           /* no: are const */
    lists.set_lists(named<real_list[1]>());       /* no: positions are integers */
    rdma::box_plan<int>(ctx, 1, rdma::box{}, {}); /* no: of type rdma_box_t */
}
