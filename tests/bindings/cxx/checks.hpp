/* What the C++ tests share. A failed check ends the job. */
#ifndef TESTS_CXX_CHECKS_HPP
#define TESTS_CXX_CHECKS_HPP

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <rdma.hpp>

inline int me, nprocs, left, right;

[[noreturn]] inline void fail(const char *file, int line, const char *what)
{
    std::fprintf(stderr, "%s:%d: pid %d failed: %s\n", file, line, me, what);
    std::_Exit(2);
}

#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : fail(__FILE__, __LINE__, #__VA_ARGS__))

#define THROWS(code, words, ...)                                                                   \
    try {                                                                                          \
        (void)(__VA_ARGS__);                                                                       \
        fail(__FILE__, __LINE__, "nothing was thrown");                                            \
    } catch (const rdma::error &thrown) {                                                          \
        if (thrown.status() != (code) ||                                                           \
            std::string(thrown.what()).find(words) == std::string::npos)                           \
            fail(__FILE__, __LINE__, thrown.what());                                               \
    }

/* Numbers that tell the process and the position. */
inline std::vector<double> series(int pid, std::size_t count)
{
    std::vector<double> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 100000.0 * (pid + 1));
    return numbers;
}

/* Runs a test on a context of its own. */
inline void run(const char *name, void (*test)(rdma::context &))
{
    {
        rdma::context ctx;
        test(ctx);
    }
    if (me == 0)
        std::printf("passed: %s\n", name);
    std::fflush(stdout);
}

void test_transfers();
void test_collectives();
void test_halos();
void test_destructors();

#endif
