/** @file
 *  Part of <rdma.hpp>: grid, face and line plans, and what all plans share. Their constructors are
 * collective.
 */
#ifndef LIBRDMA_CXX_HALO_HPP
#define LIBRDMA_CXX_HALO_HPP

#include "context.hpp"

#include <cstdint>

namespace rdma
{

namespace detail
{

class plan : public owner
{
  public:
    plan() noexcept = default;

    rdma_halo_t *native(const char *call = "rdma::plan") const
    {
        return held(call).plan;
    }

    /** Names the plan in messages about deadlocks and timeouts. */
    void set_name(const std::string &name)
    {
        run("rdma_halo_set_name", rdma_halo_set_name, name.c_str());
    }

  protected:
    template <class Create>
    plan(context &ctx, const char *call, Create create)
        : owner(ctx.state_, call, [&](rdma_t *c, resource &made) { return create(c, &made.plan); })
    {
    }
    template <class Create>
    plan(const plan &model, const char *call, Create create)
        : owner(model, call, [&](rdma_t *c, resource &made) { return create(c, &made.plan); })
    {
    }

    template <class Call, class... Args> void run(const char *call, Call function, Args... args)
    {
        rdma_halo_t *const halo = native(call);
        shared().verify_open_fence(call);
        const rdma_status_t status = function(halo, args...);
        shared().check(status);
    }

    /* The address of an array that the plan reads and writes, once it is known to suit. */
    template <class T, class X>
    void *array(const char *call, std::remove_reference_t<X> &x, std::size_t size) const
    {
        static_assert(std::is_same_v<T, value<X>>, "rdma: the plan has another element type");
        require_writable<X>();
        const auto all = consecutive(x);
        held(call);
        if (times(all.size(), sizeof(T)) < size)
            refuse(shared().get(call), RDMA_ERR_RANGE, call, "an array has ", all.size(),
                   " elements, but the plan needs ", size / sizeof(T));
        return all.data();
    }
};

/* A plan whose exchange comes in two halves. */
class split_plan : public plan
{
  public:
    bool test()
    {
        int ready = 0;
        run("rdma_halo_test", rdma_halo_test, &ready);
        return ready != 0;
    }
    void end()
    {
        run("rdma_halo_end", rdma_halo_end);
    }

  protected:
    using plan::plan;
};

/* The bytes of the array of a field that rdma_halo_create has accepted. */
inline std::size_t array_size(const rdma_field_t &field, int ndims) noexcept
{
    std::size_t size = field.elem_size;
    bool halve = field.compact != 0;
    for (int i = 0; i < ndims; i++) {
        const int d = field.order == RDMA_ORDER_C ? ndims - 1 - i : i;
        std::size_t extent = field.lo[d] + field.interior[d] + field.hi[d];
        if (halve && (field.parity_dims == 0 || (field.parity_dims >> d & 1) != 0)) {
            extent = (extent + 1) / 2;
            halve = false;
        }
        size *= field.padding_lo[d] + extent + field.padding[d];
    }
    return size;
}

template <class T> rdma_field_t typed(rdma_field_t field, unsigned flags) noexcept
{
    using number = typename number_of<T>::type;
    checked<T>(nullptr, 0);
    if (field.elem_size == 0)
        field.elem_size = sizeof(T);
    const bool computes = (flags & RDMA_HALO_TYPED) != 0;
    if (std::is_same_v<number, std::complex<float>> && !computes) /* a wire takes its parts */
        field.type = RDMA_TYPE_FLOAT;
    else if (std::is_arithmetic_v<number> || (computes && is_number<number>))
        field.type = type_of<number>();
    return field;
}

template <class T, class Same> using each = Same;

} // namespace detail

/** Fills the ghosts of one array of each type @p T on a Cartesian grid. */
template <class... T> class grid_plan : public detail::split_plan
{
  public:
    grid_plan() noexcept = default;

    /** A field's `elem_size` defaults to that of its @p T, and `type` follows from a numeric one.
     */
    grid_plan(context &ctx, const rdma_grid_t &grid, const detail::each<T, rdma_field_t> &...fields)
        : grid_plan(ctx, grid, RDMA_HALO_BOX, fields...)
    {
    }
    grid_plan(context &ctx, const rdma_grid_t &grid, unsigned flags,
              const detail::each<T, rdma_field_t> &...fields)
        : split_plan(ctx, "rdma_halo_create",
                     [&](rdma_t *c, rdma_halo_t **made) {
                         const rdma_field_t list[] = {detail::typed<T>(fields, flags)...};
                         return rdma_halo_create(c, &grid, sizeof...(T), list, flags, made);
                     }),
          sizes_{detail::array_size(detail::typed<T>(fields, flags), grid.ndims)...}
    {
    }

    /** For a plan that was created with #RDMA_HALO_TYPED. */
    void set_op(rdma_op_t op)
    {
        run("rdma_halo_set_op", rdma_halo_set_op, op);
    }

    template <class... X> void exchange(X &&...arrays)
    {
        start<X...>("rdma_halo_exchange", rdma_halo_exchange, arrays...);
    }

    /** The arrays must stay where they are until end(). */
    template <class... X> void begin(X &&...arrays)
    {
        start<X...>("rdma_halo_begin", rdma_halo_begin, arrays...);
    }

  private:
    template <class... X>
    void start(const char *call, decltype(&rdma_halo_begin) function,
               std::remove_reference_t<X> &...arrays)
    {
        static_assert(sizeof...(X) == sizeof...(T), "rdma: pass one array for each field");
        if constexpr (sizeof...(X) == sizeof...(T)) {
            std::size_t i = 0;
            void *const data[] = {array<T, X>(call, arrays, sizes_[i++])...};
            run(call, function, data);
        }
    }

    std::array<std::size_t, sizeof...(T)> sizes_{};
};

/** An rdma_face_t whose sizes are in elements. */
struct face {
    int pid;
    std::size_t send_count;
    std::size_t receive_count;
    int send_tag = 0;
    int receive_tag = 0;
};

/** For codes that pack for themselves. Ask for the buffers at every step. */
template <class T> class face_plan : public detail::split_plan
{
  public:
    face_plan() noexcept = default;
    face_plan(context &ctx, std::vector<face> faces, unsigned flags = 0)
        : split_plan(ctx, "rdma_halo_create_faces",
                     [&](rdma_t *c, rdma_halo_t **made) { return create(c, faces, flags, made); }),
          faces_(std::move(faces))
    {
    }

    span<T> send_buffer(int index)
    {
        return buffer("rdma_halo_send_buffer", rdma_halo_send_buffer, index, &face::send_count);
    }
    span<T> receive_buffer(int index)
    {
        return buffer("rdma_halo_receive_buffer", rdma_halo_receive_buffer, index,
                      &face::receive_count);
    }
    bool test_face(int index)
    {
        int arrived = 0;
        run("rdma_halo_test_face", rdma_halo_test_face, index, &arrived);
        return arrived != 0;
    }
    void exchange()
    {
        run("rdma_halo_exchange", rdma_halo_exchange, nullptr);
    }
    void begin()
    {
        run("rdma_halo_begin", rdma_halo_begin, nullptr);
    }

  private:
    static rdma_status_t create(rdma_t *ctx, const std::vector<face> &faces, unsigned flags,
                                rdma_halo_t **made)
    {
        std::vector<rdma_face_t> list(faces.size());
        std::transform(faces.begin(), faces.end(), list.begin(), [](const face &f) {
            const std::size_t sent = detail::times(f.send_count, sizeof(T));
            const std::size_t received = detail::times(f.receive_count, sizeof(T));
            return rdma_face_t{f.pid, sent, received, f.send_tag, f.receive_tag, {}};
        });
        return rdma_halo_create_faces(ctx, static_cast<int>(list.size()), list.data(), flags, made);
    }

    span<T> buffer(const char *call, decltype(&rdma_halo_send_buffer) function, int index,
                   std::size_t face::*count)
    {
        void *addr = nullptr;
        run(call, function, index, &addr);
        return detail::checked(static_cast<T *>(addr),
                               addr ? faces_[static_cast<std::size_t>(index)].*count : 0);
    }

    std::vector<face> faces_;
};

/** Swaps buffers with two neighbours, in amounts given at each call. */
template <class T> class line_plan : public detail::split_plan
{
  public:
    /** One field's buffers. Those towards `MPI_PROC_NULL` may be NULL. */
    struct ends {
        const T *send_start;
        const T *send_end;
        T *receive_start;
        T *receive_end;
    };

    line_plan() noexcept = default;

    /** @p capacity is the most elements that one call sends to one side, over all its fields. */
    line_plan(context &ctx, int prev, int next, std::size_t capacity)
        : split_plan(ctx, "rdma_halo_create_line",
                     [&](rdma_t *c, rdma_halo_t **made) {
                         detail::checked<T>(nullptr, 0);
                         return rdma_halo_create_line(c, prev, next,
                                                      detail::times(capacity, sizeof(T)), 0, made);
                     }),
          capacity_(capacity)
    {
    }

    /** Each buffer of each of the @p fields has @p count elements. */
    template <std::size_t N> void exchange(std::size_t count, const ends (&fields)[N])
    {
        if (count > capacity_ / N) {
            const auto cause = detail::join(N, " fields of ", count,
                                            " elements exceed the plan's capacity of ", capacity_);
            return run("rdma_halo_swap", rdma_halo_refuse_swap, RDMA_ERR_LIMIT, "rdma_halo_swap",
                       cause.c_str());
        }
        start("rdma_halo_swap", rdma_halo_swap, count, fields);
    }

    /** The receive buffers must stay where they are until end(), which also throws if the fields
     *  exceed the capacity. */
    template <std::size_t N> void begin(std::size_t count, const ends (&fields)[N])
    {
        start("rdma_halo_swap_begin", rdma_halo_swap_begin, count, fields);
    }

  private:
    template <std::size_t N>
    void start(const char *call, decltype(&rdma_halo_swap) function, std::size_t count,
               const ends (&fields)[N])
    {
        const void *send[2][N];
        void *receive[2][N];
        for (std::size_t i = 0; i < N; i++) {
            send[0][i] = fields[i].send_start;
            send[1][i] = fields[i].send_end;
            receive[0][i] = fields[i].receive_start;
            receive[1][i] = fields[i].receive_end;
        }
        run(call, function, static_cast<int>(N), detail::times(count, sizeof(T)), send[0], send[1],
            receive[0], receive[1]);
    }

    std::size_t capacity_ = 0;
};

/** rdma_grid_choose(). With no @p extents, the domain is a cube. */
inline void grid_choose(context &ctx, rdma_grid_t &grid,
                        const std::array<std::size_t, RDMA_MAX_DIMS> &extents = {})
{
    ctx.check(rdma_grid_choose(ctx.native(), extents[0] ? extents.data() : nullptr, &grid));
}

/** rdma_grid_from_cart(). */
inline rdma_grid_t grid_from_cart(context &ctx, MPI_Comm cart)
{
    rdma_grid_t grid{};
    ctx.check(rdma_grid_from_cart(ctx.native(), cart, &grid));
    return grid;
}

/** One process's share of a domain. */
struct box {
    std::array<std::size_t, RDMA_MAX_DIMS> first, count;

    /** A field with this interior, and @p width ghosts on both sides in every dimension. */
    rdma_field_t field(std::size_t width) const noexcept
    {
        rdma_field_t result{};
        for (std::size_t d = 0; d < ndims; d++) {
            result.interior[d] = count[d];
            result.lo[d] = result.hi[d] = width;
        }
        return result;
    }

    std::size_t ndims;
};

/** rdma_grid_block(). */
inline box grid_block(context &ctx, const rdma_grid_t &grid, int pid,
                      const std::array<std::size_t, RDMA_MAX_DIMS> &extents)
{
    box share{{}, {}, static_cast<std::size_t>(grid.ndims)};
    ctx.check(rdma_grid_block(ctx.native(), &grid, pid, extents.data(), share.first.data(),
                              share.count.data()));
    return share;
}

} // namespace rdma

#endif
