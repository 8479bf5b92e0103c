/** @file
 *  Part of <rdma.hpp>: from two typed sides to the arguments of a C call. Nothing here is public.
 */
#ifndef LIBRDMA_CXX_TRANSFER_HPP
#define LIBRDMA_CXX_TRANSFER_HPP

#include "view.hpp"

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

template <class Src, class Dst> constexpr void require_lasting_source() noexcept
{
    static_assert(lasts<Src> || ((!is_range<bare<Src>> ||
                                  is_element_of<Src, Dst>)&&sizeof(bare<Src>) <= RDMA_INLINE_MAX),
                  "rdma: a temporary would be gone before the fence; name it, or use put_copy");
}

template <class Remote> constexpr void require_remote() noexcept
{
    static_assert(lasts<Remote> || is_place<bare<Remote>>,
                  "rdma: the remote side must lie in a region, and a temporary does not");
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
    const std::size_t size = times(from.size(), sizeof(value<Src>));
    if constexpr (is_place<bare<Dst>>)
        return rdma_put_copy_at(ctx, from.data(), pid, dst.slot, dst.offset, size);
    else
        return rdma_put_copy(ctx, from.data(), pid, elements(dst).data(), size);
}

template <bool Owns, class Src, class Dst>
rdma_status_t accumulate(rdma_t *ctx, Src &&src, int pid, Dst &&dst, rdma_op_t op)
{
    using number = typename number_of<value<Src>>::type;
    constexpr rdma_type_t type = type_of<number>();
    static_assert(type != RDMA_TYPE_BYTE || std::is_same_v<number, std::byte>,
                  "rdma: accumulate takes integers, float, double, their complex, or std::byte");
    const auto source = plain_source(ctx, "rdma_accumulate", src, dst);
    const std::size_t size = times(source.size(), sizeof(value<Src>));
    const std::size_t count = size / sizeof(number);
    const void *from = source.data();
    if (const rdma_status_t status = capture<Owns>(ctx, from, size))
        return status;
    if constexpr (is_place<bare<Dst>>)
        return rdma_accumulate_at(ctx, from, pid, dst.slot, dst.offset, count, type, op);
    else
        return rdma_accumulate(ctx, from, pid, elements(dst).data(), count, type, op);
}

} // namespace rdma::detail

#endif
