/* Each process sends its pid to the next one around a ring. */
#include <cstdio>
#include <rdma.hpp>

int main()
try {
    rdma::context ctx; /* Starts MPI too. */
    const int pid = ctx.pid();
    const int nprocs = ctx.nprocs();

    int received = -1;
    const auto region = ctx.register_global(received);

    /* Our own `received` names the next process's. The value lands in the fence. */
    ctx.put(pid, (pid + 1) % nprocs, received);
    ctx.fence();

    std::printf("pid %d of %d received %d\n", pid, nprocs, received);
    return received == (pid + nprocs - 1) % nprocs ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
