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
