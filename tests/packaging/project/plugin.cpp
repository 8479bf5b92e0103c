/* With -DPLUGIN=N, a plug-in that gives N after a superstep, an exchange and a refusal. Without, a
 * program that loads each plug-in that it is given under one name, and prints what they give. */
#ifdef PLUGIN
#include <rdma.hpp>

#include <vector>

extern "C" int run()
{
    rdma::context ctx(MPI_COMM_SELF);
    std::vector<int> cells(1);
    auto region = ctx.register_global(cells);
    ctx.put(PLUGIN, 0, cells[0]);
    ctx.fence();
    auto plan = rdma::index_plan<int>::with_shared_points(ctx, std::vector<std::int64_t>{7});
    plan.exchange(cells);
    try {
        rdma::slice(cells, 1, 2);
    } catch (const rdma::error &) {
        return cells[0];
    }
    return 0;
}
#else
#include <dlfcn.h>
#include <iostream>
#include <stdio.h>

int main(int argc, char **argv)
{
    const char *const name = "./current.so";
    for (int i = 1; i < argc; i++) {
        void *plugin = rename(argv[i], name) == 0 ? dlopen(name, RTLD_NOW) : nullptr;
        if (!plugin)
            return 1;
        std::cout << reinterpret_cast<int (*)()>(dlsym(plugin, "run"))() << ' ';
        dlclose(plugin);
    }
    std::cout << "were given\n";
}
#endif
