/** @file
 *  Part of <rdma.hpp>: exact sums.
 */
#ifndef LIBRDMA_CXX_EXACT_HPP
#define LIBRDMA_CXX_EXACT_HPP

#include "view.hpp"

namespace rdma
{

namespace detail
{
template <class X> constexpr void require_doubles() noexcept
{
    static_assert(std::is_same_v<value<X>, double>, "rdma: an exact sum is one of doubles");
}
} // namespace detail

/** A sum of doubles that is rounded only once. It starts at 0, and needs no context.
 *
 *  Its calls read their arguments at once, so those may be temporaries. */
class exact_sum : public rdma_exact_t
{
  public:
    exact_sum() noexcept : rdma_exact_t{}
    {
    }

    /** Adds one double, or a range of them. */
    template <class X> void add(const X &x)
    {
        const auto all = terms(x);
        check(rdma_exact_add(this, all.data(), all.size()));
    }

    /** Adds the terms `x[i] * y[i]`. Throws unless both have as many elements. */
    template <class X, class Y> void dot(const X &x, const Y &y)
    {
        const auto xs = terms(x);
        const auto ys = terms(y);
        if (xs.size() != ys.size())
            detail::refuse(nullptr, RDMA_ERR_RANGE, "rdma_exact_dot", "x has ", xs.size(),
                           " elements and y ", ys.size());
        check(rdma_exact_dot(this, xs.data(), ys.data(), xs.size()));
    }

    void merge(const rdma_exact_t &other) noexcept
    {
        rdma_exact_merge(this, &other);
    }

    double value() const noexcept
    {
        return rdma_exact_value(this);
    }

  private:
    template <class X> static auto terms(const X &x)
    {
        detail::require_doubles<const X>();
        return detail::consecutive(x);
    }

    static void check(rdma_status_t status)
    {
        if (status != RDMA_SUCCESS)
            throw error(status, rdma_last_error(nullptr));
    }
};

static_assert(sizeof(exact_sum) == sizeof(rdma_exact_t), "C takes an array of them as its own");

} // namespace rdma

#endif
