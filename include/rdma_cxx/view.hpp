/** @file
 *  Part of <rdma.hpp>: errors, and the ways to name memory.
 */
#ifndef LIBRDMA_CXX_VIEW_HPP
#define LIBRDMA_CXX_VIEW_HPP

#include "../rdma_binding.h"

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#if __cplusplus >= 202002L
#include <span>
#endif

namespace rdma
{

namespace detail
{
/* Weak, not inline: GCC makes an inline variable a unique symbol, and a plug-in that defines one is
 * never unloaded. std::to_string, std::make_shared and std::nullopt bring such symbols too. */
[[gnu::weak]] thread_local std::uint64_t errors_thrown = 0;
} // namespace detail

/** What every call throws. `what()` is the library's message. */
class error : public std::runtime_error
{
  public:
    error(rdma_status_t status, const std::string &message)
        : std::runtime_error(message), status_(status)
    {
        detail::errors_thrown++;
    }

    rdma_status_t status() const noexcept
    {
        return status_;
    }

  private:
    rdma_status_t status_;
};

/** Consecutive elements that somebody else owns, on the host or on a device. */
template <class T> class span
{
  public:
    constexpr span() noexcept = default;
    constexpr span(T *data, std::size_t size) noexcept : data_(data), size_(size)
    {
    }

    constexpr T *data() const noexcept
    {
        return data_;
    }
    constexpr std::size_t size() const noexcept
    {
        return size_;
    }
    constexpr bool empty() const noexcept
    {
        return size_ == 0;
    }
    constexpr T *begin() const noexcept
    {
        return data_;
    }
    constexpr T *end() const noexcept
    {
        return data_ + size_;
    }
    constexpr T &operator[](std::size_t index) const noexcept
    {
        return data_[index];
    }

  private:
    T *data_ = nullptr;
    std::size_t size_ = 0;
};

/** True for a range that does not own its elements, and so may be passed as a temporary.
 *  Specialise it for views of your own. */
template <class Range> inline constexpr bool is_view = false;
template <class T> inline constexpr bool is_view<span<T>> = true;
template <class C> inline constexpr bool is_view<std::basic_string_view<C>> = true;
#if __cplusplus >= 202002L
template <class T, std::size_t N> inline constexpr bool is_view<std::span<T, N>> = true;
#endif

/** One dimension of rdma::strided(). The stride may be negative or 0. */
struct dim {
    std::size_t count;
    std::ptrdiff_t stride;
};

namespace detail
{

/* With no dimensions, the elements are consecutive. */
struct shape {
    std::size_t ndims = 0;
    std::array<dim, RDMA_MAX_DIMS> dims{};
};

} // namespace detail

/** Elements at regular distances, from rdma::strided(). */
template <class T> struct strided_span {
    T *first;
    std::size_t count;
    detail::shape shape;
};

template <class T> inline constexpr bool is_view<strided_span<T>> = true;

/** A position in another process's region, from region::at(). */
template <class T> struct place {
    rdma_slot_t slot;
    std::size_t offset; /**< In bytes. */
    std::size_t count;  /**< The number of elements, if there is a shape. */
    detail::shape shape;
};

/** A list of elements of a global region, from region::indexed().
 *
 *  It refers to a range that has a name, and holds one that was a temporary. */
template <class T, class Indices, class Pids> struct indexed_place {
    rdma_slot_t slot;
    Indices indices;
    Pids pids; /**< `nullptr` if the indices count through the regions of all processes. */
};

namespace detail
{

inline constexpr std::size_t most = std::numeric_limits<std::size_t>::max();

/* Saturates, so that an overflow reaches the library as a size that it refuses. */
constexpr std::size_t times(std::size_t a, std::size_t b) noexcept
{
    return b != 0 && a > most / b ? most : a * b;
}

inline void append(std::string &text, const char *words)
{
    text += words;
}

template <class N, std::enable_if_t<std::is_integral_v<N>, int> = 0>
void append(std::string &text, N number)
{
    char digits[24];
    if constexpr (std::is_signed_v<N>)
        std::snprintf(digits, sizeof digits, "%jd", static_cast<std::intmax_t>(number));
    else
        std::snprintf(digits, sizeof digits, "%ju", static_cast<std::uintmax_t>(number));
    text += digits;
}

template <class... Parts> std::string join(Parts... parts)
{
    std::string text;
    (append(text, parts), ...);
    return text;
}

/* Throws an error that this header has found, with a message in the form of the library's own. */
template <class... Parts>
[[noreturn]] void refuse(const rdma_t *ctx, rdma_status_t status, const char *call, Parts... parts)
{
    const std::string who = ctx ? join("rdma[", rdma_pid(ctx), "]") : "rdma";
    throw error(status, join(who.c_str(), ": ", call, ": ", parts...));
}

template <class X> using bare = std::remove_cv_t<std::remove_reference_t<X>>;

template <class X, class = void> inline constexpr bool is_range = false;
template <class X>
inline constexpr bool is_range<X, std::void_t<decltype(*std::data(std::declval<X &>())),
                                              decltype(std::size(std::declval<X &>()))>> = true;

template <class X> inline constexpr bool is_strided = false;
template <class T> inline constexpr bool is_strided<strided_span<T>> = true;
template <class X> inline constexpr bool is_place = false;
template <class T> inline constexpr bool is_place<place<T>> = true;

/* Whether a copy of the bytes is a copy of the object. That holds for a std::pair of numbers too,
 * which only its assignment operator keeps from being trivially copyable. */
template <class T, class Item = std::remove_cv_t<std::remove_all_extents_t<T>>>
inline constexpr bool is_plain = std::is_trivially_copyable_v<Item> ||
                                 (std::is_trivially_copy_constructible_v<Item> &&
                                  std::is_trivially_destructible_v<Item>);

template <class T> constexpr span<T> checked(T *data, std::size_t size) noexcept
{
    static_assert(is_plain<T>,
                  "rdma: data must be trivially copyable, or a contiguous range of such elements");
    static_assert(!std::is_pointer_v<T> && !is_view<bare<T>>,
                  "rdma: an address means nothing on another process; pass rdma::span(p, n)");
    static_assert(!is_place<bare<T>>, "rdma: this side is local, and at() names a remote one");
    return {data, size};
}

template <class T> constexpr std::size_t bytes_of(span<T> all) noexcept
{
    return times(all.size(), sizeof(T));
}

/* Any argument as a span. For a strided argument, it gives the first element and the count. */
template <class X> constexpr auto elements(X &x)
{
    if constexpr (is_strided<bare<X>>) {
        return checked(x.first, x.count);
    } else if constexpr (std::rank_v<X> > 1) {
        using T = std::remove_all_extents_t<X>;
        return checked(reinterpret_cast<T *>(&x), sizeof(X) / sizeof(T));
    } else if constexpr (is_range<X>) {
        return checked(std::data(x), static_cast<std::size_t>(std::size(x)));
    } else {
        return checked(std::addressof(x), 1);
    }
}

template <class X> struct element_of {
    using type = std::remove_pointer_t<decltype(elements(std::declval<X &>()).data())>;
};
template <class T> struct element_of<place<T>> {
    using type = T;
};
template <class T> struct element_of<const place<T>> : element_of<place<T>> {
};

/* The element type of an argument. `element` keeps its const, and `value` drops it. */
template <class X> using element = typename element_of<std::remove_reference_t<X>>::type;
template <class X> using value = std::remove_const_t<element<X>>;

/* Whether the elements of an argument, as a forwarding reference deduced it, outlive the call. */
template <class X> inline constexpr bool lasts = std::is_lvalue_reference_v<X> || is_view<bare<X>>;

template <class X> constexpr auto consecutive(X &x)
{
    static_assert(!is_strided<bare<X>>, "rdma: this call takes consecutive elements only");
    return elements(x);
}

template <class X> constexpr auto require_lasting() noexcept
{
    static_assert(lasts<X>, "rdma: a temporary cannot be registered, viewed or written to");
}

template <class X> constexpr auto require_writable() noexcept
{
    require_lasting<X>();
    static_assert(!std::is_const_v<element<X>>, "rdma: these elements are written, but are const");
}

template <class X> auto viewed(std::remove_reference_t<X> &x)
{
    static_assert(lasts<X>, "rdma: a view of a temporary would dangle");
    return consecutive(x);
}

/* Enums, bool and everything else are bytes. */
template <class T> constexpr rdma_type_t type_of() noexcept
{
    if constexpr (std::is_same_v<T, double>)
        return RDMA_TYPE_DOUBLE;
    if constexpr (std::is_same_v<T, float>)
        return RDMA_TYPE_FLOAT;
    if constexpr (std::is_same_v<T, std::complex<double>>)
        return RDMA_TYPE_COMPLEX_DOUBLE;
    if constexpr (std::is_same_v<T, std::complex<float>>)
        return RDMA_TYPE_COMPLEX_FLOAT;
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        constexpr bool sign = std::is_signed_v<T>;
        if (sizeof(T) == 1)
            return sign ? RDMA_TYPE_INT8 : RDMA_TYPE_UINT8;
        if (sizeof(T) == 2)
            return sign ? RDMA_TYPE_INT16 : RDMA_TYPE_UINT16;
        if (sizeof(T) == 4)
            return sign ? RDMA_TYPE_INT32 : RDMA_TYPE_UINT32;
        if (sizeof(T) == 8)
            return sign ? RDMA_TYPE_INT64 : RDMA_TYPE_UINT64;
    }
    return RDMA_TYPE_BYTE;
}

/* An element that is computed with is one number, or a std::array of them. */
template <class T> struct number_of {
    using type = T;
};
template <class T, std::size_t N> struct number_of<std::array<T, N>> : number_of<T> {
};

inline std::size_t magnitude(std::ptrdiff_t stride) noexcept
{
    const auto bits = static_cast<std::size_t>(stride);
    return stride < 0 ? 0 - bits : bits;
}

/* Returns the number of elements, all of which lie in [0, size) if the first is at `first`. */
inline std::size_t make_shape(const char *call, std::initializer_list<dim> dims, std::size_t first,
                              std::size_t size, shape &result)
{
    if (dims.size() < 1 || dims.size() > RDMA_MAX_DIMS)
        refuse(nullptr, RDMA_ERR_ARGUMENT, call, "there are ", dims.size(),
               " dimensions, not 1 to ", RDMA_MAX_DIMS);
    std::size_t count = 1;
    for (const dim &d : dims) {
        count = times(count, d.count);
        result.dims[result.ndims++] = {d.count, d.count > 1 ? d.stride : 0};
    }
    if (count == 0)
        return 0;

    bool inside = first < size;
    std::size_t below = first;
    std::size_t above = size - first - 1;
    for (const dim &d : dims) {
        std::size_t &room = d.stride < 0 ? below : above;
        const std::size_t reach = times(d.count - 1, magnitude(d.stride));
        inside = inside && reach <= room;
        room -= reach;
    }
    if (!inside)
        refuse(nullptr, RDMA_ERR_RANGE, call, "the dimensions, starting at element ", first,
               ", reach outside the range");
    return count;
}

} // namespace detail

/** The @p count elements of @p range from index @p first on. Throws if it has fewer. */
template <class Range> auto slice(Range &&range, std::size_t first, std::size_t count)
{
    const auto all = detail::viewed<Range>(range);
    if (first > all.size() || count > all.size() - first)
        detail::refuse(nullptr, RDMA_ERR_RANGE, "rdma::slice", count, " elements from index ",
                       first, " pass the end of a range of ", all.size());
    return span(all.data() + first, count);
}

/** The elements `range[first + i * dims[0].stride + j * dims[1].stride + ...]`, with i the fastest.
 *  Throws if one lies outside @p range. */
template <class Range>
auto strided(Range &&range, std::size_t first, std::initializer_list<dim> dims)
{
    const auto all = detail::viewed<Range>(range);
    strided_span<detail::element<Range>> view{all.data(), 0, {}};
    view.count = detail::make_shape("rdma::strided", dims, first, all.size(), view.shape);
    if (view.count > 0)
        view.first += first;
    return view;
}

} // namespace rdma

#endif
