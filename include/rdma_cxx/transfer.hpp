/** @file
 *  Part of <rdma.hpp>: from two typed sides to the arguments of a C call. Nothing here is public.
 */
#ifndef LIBRDMA_CXX_TRANSFER_HPP
#define LIBRDMA_CXX_TRANSFER_HPP

#include "view.hpp"

#include <algorithm>
#include <cstring>

namespace rdma::detail
{

/* An array that is one element of the other side counts as that, and not as a range. */
template <class X, class Other>
inline constexpr bool is_element_of = is_range<bare<X>> &&std::is_same_v<bare<X>, value<Other>>;

template <class Other, class X> constexpr decltype(auto) beside(X &x)
{
    if constexpr (is_element_of<X, Other>)
        return span<X>(std::addressof(x), 1);
    else
        return x;
}

template <class Src, class Dst> constexpr void require_same() noexcept
{
    static_assert(std::is_same_v<value<Src>, value<Dst>> || is_element_of<Src, Dst> ||
                      is_element_of<Dst, Src>,
                  "rdma: the source and the destination have different element types");
}

template <class Src> constexpr void require_lasting_source() noexcept
{
    static_assert(lasts<Src> || (is_plain<bare<Src>> && sizeof(bare<Src>) <= RDMA_INLINE_MAX),
                  "rdma: a temporary would be gone before the fence; name it, or use put_copy");
}

template <class Remote> constexpr void require_remote() noexcept
{
    static_assert(lasts<Remote> || is_place<bare<Remote>>,
                  "rdma: the remote side must lie in a region, and a temporary does not");
}

template <class Dst> constexpr void require_target() noexcept
{
    require_remote<Dst>();
    static_assert(!std::is_const_v<element<Dst>>, "rdma: the destination is const");
}

template <class T> inline constexpr bool is_number = type_of<T>() != RDMA_TYPE_BYTE;

template <class T> constexpr rdma_type_t number_type() noexcept
{
    static_assert(is_number<T> || std::is_same_v<T, std::byte>,
                  "rdma: a reduction, an atomic or an accumulate takes integers, float, double, "
                  "their complex, or std::byte");
    return type_of<T>();
}

template <class X> using number = typename number_of<value<X>>::type;

/* A negative value fits an unsigned type if it fits the signed one, as the library's sums wrap. */
template <class T, class N> constexpr bool fits(N given) noexcept
{
    if constexpr (std::is_signed_v<N>) {
        if (given < 0)
            return given >= std::numeric_limits<std::make_signed_t<T>>::min();
    }
    return static_cast<std::uintmax_t>(given) <=
           static_cast<std::uintmax_t>(std::numeric_limits<T>::max());
}

template <class T, class N> T convert(const rdma_t *ctx, const char *call, N given)
{
    if constexpr (std::is_integral_v<T>) {
        if (!fits<T>(given))
            refuse(ctx, RDMA_ERR_RANGE, call, "the value ", given, " does not fit ",
                   std::is_signed_v<T> ? "a signed" : "an unsigned", " integer of ", 8 * sizeof(T),
                   " bits");
    }
    if constexpr (std::is_arithmetic_v<T>)
        return static_cast<T>(given);
    else
        return T(static_cast<typename T::value_type>(given));
}

/* The source of a call that computes. A number without a name, such as a literal, takes the type of
 * the destination, unless that would drop a fraction. A named one may lie on a device. */
template <class Src, class Dst>
decltype(auto) operand([[maybe_unused]] const rdma_t *ctx, [[maybe_unused]] const char *call,
                       std::remove_reference_t<Src> &src)
{
    using T = value<Dst>;
    if constexpr (std::is_arithmetic_v<Src> && is_number<bare<Src>> && is_number<T> &&
                  (std::is_integral_v<Src> || !std::is_integral_v<T>)) {
        return convert<T>(ctx, call, src);
    } else {
        require_same<Src, Dst>();
        return beside<Dst>(src);
    }
}

/* Where the fence puts a result of `size` bytes; NULL if there are none. */
template <class Result>
void *result_in(const rdma_t *ctx, const char *call, std::remove_reference_t<Result> &result,
                std::size_t size)
{
    require_writable<Result>();
    const auto into = consecutive(result);
    if (bytes_of(into) < size)
        refuse(ctx, RDMA_ERR_RANGE, call, "the result has ", size / sizeof into[0],
               " elements, but there is room for ", into.size());
    return size > 0 ? const_cast<value<Result> *>(into.data()) : nullptr;
}

template <class X> const shape *shape_of([[maybe_unused]] const X &x) noexcept
{
    if constexpr (is_strided<X> || is_place<X>)
        return x.shape.ndims > 0 ? &x.shape : nullptr;
    else
        return nullptr;
}

/* A place without a shape has as many elements as the other side. */
template <class X> std::size_t count_of(X &x)
{
    if constexpr (is_place<bare<X>>)
        return x.shape.ndims > 0 ? x.count : most;
    else
        return elements(x).size();
}

/* How many elements move: all of the source's. */
template <class Src, class Dst>
std::size_t count_moved(const rdma_t *ctx, const char *call, Src &src, Dst &dst)
{
    const std::size_t room = count_of(dst);
    const std::size_t count = is_place<bare<Src>> && !shape_of(src) ? room : count_of(src);
    if (count > room || (count < room && count > 0 && shape_of(dst)))
        refuse(ctx, RDMA_ERR_RANGE, call, "the source has ", count,
               " elements and the destination ", room, "; use rdma::slice or a region's at()");
    return count;
}

struct layout {
    std::size_t size;
    int ndims;
    std::array<rdma_dim_t, RDMA_MAX_DIMS> dims;
};

/* A side without a shape is laid out densely in the other's. At least one has a shape. */
inline layout lay_out(const rdma_t *ctx, const char *call, std::size_t elem_size, const shape *src,
                      const shape *dst)
{
    const shape &lead = src ? *src : *dst;
    const auto bytes = [&](const shape *side, std::size_t d, std::size_t dense) {
        return static_cast<std::ptrdiff_t>(
            (side ? static_cast<std::size_t>(side->dims[d].stride) : dense) * elem_size);
    };
    layout result{elem_size, 0, {}};
    std::size_t dense = 1;
    for (std::size_t d = 0; d < lead.ndims; d++) {
        const std::size_t count = lead.dims[d].count;
        if (dst && (dst->ndims != lead.ndims || dst->dims[d].count != count))
            refuse(ctx, RDMA_ERR_ARGUMENT, call, "two strided sides must have the same counts");
        const rdma_dim_t next = {count, bytes(src, d, dense), bytes(dst, d, dense)};
        if (result.ndims == 0 && next.src_stride == next.dst_stride &&
            static_cast<std::size_t>(next.src_stride) == result.size)
            result.size = times(result.size, count);
        else
            result.dims[static_cast<std::size_t>(result.ndims++)] = next;
        dense = times(dense, count);
    }
    return result;
}

/* Whether a transfer with this side may need the strided calls. */
template <class X> inline constexpr bool has_shape = is_strided<bare<X>> || is_place<bare<X>>;

/* Whether a source may need a copy, as it may go out of scope together with its elements. */
template <class Src>
inline constexpr bool owns_elements =
    !is_view<bare<Src>> && (is_range<bare<Src>> || sizeof(bare<Src>) > RDMA_INLINE_MAX);

template <bool Owns> rdma_status_t capture(rdma_t *ctx, const void *&from, std::size_t size)
{
    if (!Owns || size <= RDMA_INLINE_MAX || !rdma_needs_capture(ctx, from, size))
        return RDMA_SUCCESS;
    void *copy = nullptr;
    const rdma_status_t status = rdma_scratch(ctx, size, &copy);
    if (status == RDMA_SUCCESS)
        from = std::memcpy(copy, from, size);
    return status;
}

template <bool Owns, class Src, class Dst>
rdma_status_t put(rdma_t *ctx, Src &&src, int pid, Dst &&dst)
{
    constexpr std::size_t elem_size = sizeof(value<Src>);
    const std::size_t count = count_moved(ctx, "rdma_put", src, dst);
    const void *from = elements(src).data();
    if (const rdma_status_t status = capture<Owns>(ctx, from, times(count, elem_size)))
        return status;
    if constexpr (has_shape<Src> || has_shape<Dst>) {
        if (count > 0 && (shape_of(src) || shape_of(dst))) {
            const layout how = lay_out(ctx, "rdma_put", elem_size, shape_of(src), shape_of(dst));
            if constexpr (is_place<bare<Dst>>)
                return rdma_put_strided_at(ctx, from, pid, dst.slot, dst.offset, how.size,
                                           how.ndims, how.dims.data());
            else
                return rdma_put_strided(ctx, from, pid, elements(dst).data(), how.size, how.ndims,
                                        how.dims.data());
        }
    }
    if constexpr (is_place<bare<Dst>>)
        return rdma_put_at(ctx, from, pid, dst.slot, dst.offset, times(count, elem_size));
    else
        return rdma_put(ctx, from, pid, elements(dst).data(), times(count, elem_size));
}

template <class Src, class Dst> rdma_status_t get(rdma_t *ctx, int pid, Src &&src, Dst &&dst)
{
    constexpr std::size_t elem_size = sizeof(value<Dst>);
    const std::size_t count = count_moved(ctx, "rdma_get", src, dst);
    void *to = elements(dst).data();
    if constexpr (has_shape<Src> || has_shape<Dst>) {
        if (count > 0 && (shape_of(src) || shape_of(dst))) {
            const layout how = lay_out(ctx, "rdma_get", elem_size, shape_of(src), shape_of(dst));
            if constexpr (is_place<bare<Src>>)
                return rdma_get_strided_at(ctx, pid, src.slot, src.offset, to, how.size, how.ndims,
                                           how.dims.data());
            else
                return rdma_get_strided(ctx, pid, elements(src).data(), to, how.size, how.ndims,
                                        how.dims.data());
        }
    }
    if constexpr (is_place<bare<Src>>)
        return rdma_get_at(ctx, pid, src.slot, src.offset, to, times(count, elem_size));
    else
        return rdma_get(ctx, pid, elements(src).data(), to, times(count, elem_size));
}

/* The source of a call that has no strided form, checked against its destination. */
template <class Src, class Dst>
auto plain_source(const rdma_t *ctx, const char *call, Src &src, Dst &dst)
{
    if constexpr (is_place<bare<Dst>>) {
        if (shape_of(dst))
            refuse(ctx, RDMA_ERR_ARGUMENT, call, "this call takes consecutive elements only");
    } else {
        consecutive(dst);
    }
    count_moved(ctx, call, src, dst);
    return consecutive(src);
}

template <class Src, class Dst> rdma_status_t put_copy(rdma_t *ctx, Src &&src, int pid, Dst &&dst)
{
    const auto from = plain_source(ctx, "rdma_put_copy", src, dst);
    const std::size_t size = bytes_of(from);
    if constexpr (is_place<bare<Dst>>)
        return rdma_put_copy_at(ctx, from.data(), pid, dst.slot, dst.offset, size);
    else
        return rdma_put_copy(ctx, from.data(), pid, elements(dst).data(), size);
}

template <bool Owns, class Src, class Dst>
rdma_status_t accumulate(rdma_t *ctx, Src &&src, int pid, Dst &&dst, rdma_op_t op)
{
    constexpr rdma_type_t type = number_type<number<Src>>();
    constexpr std::size_t elem_size = sizeof(value<Src>);
    const std::size_t size = times(count_moved(ctx, "rdma_accumulate", src, dst), elem_size);
    const void *from = elements(src).data();
    if (const rdma_status_t status = capture<Owns>(ctx, from, size))
        return status;
    if constexpr (has_shape<Src> || has_shape<Dst>) {
        if (size > 0 && (shape_of(src) || shape_of(dst))) {
            const layout how =
                lay_out(ctx, "rdma_accumulate", elem_size, shape_of(src), shape_of(dst));
            const std::size_t block = how.size / sizeof(number<Src>);
            if constexpr (is_place<bare<Dst>>)
                return rdma_accumulate_strided_at(ctx, from, pid, dst.slot, dst.offset, block,
                                                  how.ndims, how.dims.data(), type, op);
            else
                return rdma_accumulate_strided(ctx, from, pid, elements(dst).data(), block,
                                               how.ndims, how.dims.data(), type, op);
        }
    }
    const std::size_t count = size / sizeof(number<Src>);
    if constexpr (is_place<bare<Dst>>)
        return rdma_accumulate_at(ctx, from, pid, dst.slot, dst.offset, count, type, op);
    else
        return rdma_accumulate(ctx, from, pid, elements(dst).data(), count, type, op);
}

template <class Src, class Dst>
rdma_status_t fetch_op(rdma_t *ctx, Src &&src, int pid, Dst &&dst, void *old, rdma_op_t op)
{
    constexpr rdma_type_t type = number_type<value<Src>>();
    const auto from = plain_source(ctx, "rdma_fetch_op", src, dst);
    if (from.size() != 1)
        refuse(ctx, RDMA_ERR_ARGUMENT, "rdma_fetch_op", "the source has ", from.size(),
               " numbers, and an atomic takes one");
    if constexpr (is_place<bare<Dst>>)
        return rdma_fetch_op_at(ctx, from.data(), pid, dst.slot, dst.offset, old, type, op);
    else
        return rdma_fetch_op(ctx, from.data(), pid, elements(dst).data(), old, type, op);
}

template <class Expected, class Desired, class Dst>
rdma_status_t compare_swap(rdma_t *ctx, Expected &&expected, Desired &&desired, int pid, Dst &&dst,
                           void *old)
{
    static_assert(sizeof(value<Desired>) <= 16, "rdma: compare_swap takes at most 16 bytes");
    const auto before = consecutive(expected);
    const auto after = plain_source(ctx, "rdma_compare_swap", desired, dst);
    const std::size_t size = bytes_of(after);
    if (bytes_of(before) != size)
        refuse(ctx, RDMA_ERR_ARGUMENT, "rdma_compare_swap", "the expected value has ",
               bytes_of(before), " bytes and the desired one ", size);
    if constexpr (is_place<bare<Dst>>)
        return rdma_compare_swap_at(ctx, before.data(), after.data(), pid, dst.slot, dst.offset,
                                    old, size);
    else
        return rdma_compare_swap(ctx, before.data(), after.data(), pid, elements(dst).data(), old,
                                 size);
}

/* Indices of fewer than 64 bits are widened in the library's scratch memory. */
template <class T, class Indices, class Pids>
rdma_status_t list_of(rdma_t *ctx, [[maybe_unused]] const char *call,
                      const indexed_place<T, Indices, Pids> &where, rdma_indices_t &list)
{
    using index = value<Indices>;
    static_assert(std::is_integral_v<index> && is_number<index>, "rdma: indices are integers");
    const auto indices = consecutive(where.indices);
    list = {where.slot, indices.size(), nullptr, nullptr, {}};
    if constexpr (!std::is_null_pointer_v<Pids>) {
        static_assert(std::is_same_v<value<Pids>, int>, "rdma: pids are of type int");
        const auto pids = consecutive(where.pids);
        if (pids.size() != list.count)
            refuse(ctx, RDMA_ERR_RANGE, call, "there are ", list.count, " indices and ",
                   pids.size(), " pids");
        list.pids = pids.data();
    }
    if constexpr (sizeof(index) == sizeof(std::int64_t)) {
        list.indices = reinterpret_cast<const std::int64_t *>(indices.data());
    } else if (list.count > 0) {
        void *wide = nullptr;
        if (const rdma_status_t status =
                rdma_scratch(ctx, times(list.count, sizeof(std::int64_t)), &wide))
            return status;
        if (rdma_is_device(ctx, indices.data()))
            refuse(ctx, RDMA_ERR_ARGUMENT, call,
                   "the indices are device memory, which cannot be captured at the call");
        list.indices = static_cast<std::int64_t *>(wide);
        std::copy(indices.begin(), indices.end(), static_cast<std::int64_t *>(wide));
    }
    return RDMA_SUCCESS;
}

/* The source of an indexed call. With `or_one`, one value may serve for all indices. */
template <class Src>
auto values_for(const rdma_t *ctx, const char *call, Src &&src, std::size_t count, bool or_one)
{
    const auto from = consecutive(src);
    if (from.size() != count && !(or_one && from.size() == 1))
        refuse(ctx, RDMA_ERR_RANGE, call, "the source has ", from.size(),
               " elements, but there are ", count, " indices");
    return from;
}

} // namespace rdma::detail

#endif
