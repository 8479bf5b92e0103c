/** @file
 *  Part of <rdma.hpp>: index, box and list plans. Their constructors are collective.
 *
 *  A cell is a `T`: a number, a `std::array` of them, or opaque.
 */
#ifndef LIBRDMA_CXX_CELLS_HPP
#define LIBRDMA_CXX_CELLS_HPP

#include "halo.hpp"

namespace rdma
{

namespace detail
{

/* Whether an argument is a range of arrays, such as a vector of vectors or of spans. */
template <class X, class = void> inline constexpr bool holds_arrays = false;
template <class X>
inline constexpr bool holds_arrays<X, std::enable_if_t<is_range<X>>> = [] {
    using item = bare<decltype(*std::data(std::declval<X &>()))>;
    return is_range<item> && (is_view<item> || !is_plain<item>);
}();

/* The base of `Plan<T>`, whose arrays all have cells of type T. */
template <template <class> class Plan, class T> class cell_plan : public split_plan
{
  public:
    cell_plan() noexcept = default;

    /** rdma_halo_create_like(): a plan on the pattern of @p model. It takes field 0's arrays, then
     *  field 1's, and so on. */
    template <class U> static Plan<T> like(const Plan<U> &model, int nfields = 1)
    {
        Plan<T> made;
        static_cast<cell_plan &>(made) = cell_plan(model, nfields);
        return made;
    }

    void set_op(rdma_op_t op)
    {
        run("rdma_halo_set_op", rdma_halo_set_op, op);
    }

    /** Takes the arrays one by one, or one range of them. `nullptr` stands for an array in which
     *  the plan has no cell. */
    template <class... X> void exchange(X &&...arrays)
    {
        start<X...>("rdma_halo_exchange", rdma_halo_exchange, arrays...);
    }

    /** The arrays must stay where they are until end(). */
    template <class... X> void begin(X &&...arrays)
    {
        start<X...>("rdma_halo_begin", rdma_halo_begin, arrays...);
    }

  protected:
    using number = typename number_of<T>::type;
    static constexpr rdma_type_t type = type_of<number>();
    static constexpr std::size_t width = sizeof(T) / (type == RDMA_TYPE_BYTE ? 1 : sizeof(number));

    /* With `takes_more`, an exchange ignores any arrays after the first `narrays`. */
    template <class Create>
    cell_plan(context &ctx, const char *call, Create create, int narrays = 1,
              bool takes_more = false)
        : split_plan(ctx, call, create), data_(static_cast<std::size_t>(narrays)),
          takes_more_(takes_more)
    {
    }

  private:
    template <template <class> class, class> friend class cell_plan;

    template <class U>
    cell_plan(const cell_plan<Plan, U> &model, int nfields)
        : split_plan(model, "rdma_halo_create_like",
                     [&](rdma_t *, rdma_halo_t **made) {
                         return rdma_halo_create_like(model.native(), nfields, type, width, made);
                     }),
          data_(model.data_.size() * static_cast<std::size_t>(nfields))
    {
    }

    template <class... X>
    void start(const char *call, decltype(&rdma_halo_begin) function,
               std::remove_reference_t<X> &...arrays)
    {
        std::size_t given = 0;
        held(call);
        (add<X>(call, arrays, given), ...);
        if (given < data_.size() || (given > data_.size() && !takes_more_))
            refuse(shared().get(call), RDMA_ERR_ARGUMENT, call, "the plan takes ", data_.size(),
                   " arrays, but ", given, " are given");
        run(call, function, data_.data());
    }

    template <class X>
    void add(const char *call, [[maybe_unused]] std::remove_reference_t<X> &x, std::size_t &given)
    {
        if constexpr (std::is_null_pointer_v<bare<X>>) {
            span<T> none;
            add<span<T>>(call, none, given);
        } else if constexpr (holds_arrays<std::remove_reference_t<X>>) {
            using item = std::remove_reference_t<decltype(*std::data(x))>;
            for (std::size_t i = 0; i < std::size(x); i++)
                add<std::conditional_t<lasts<X>, item &, item>>(call, std::data(x)[i], given);
        } else {
            const std::size_t size = rdma_halo_array_size(native(call), static_cast<int>(given));
            void *const addr = array<T, X>(call, x, size);
            if (given < data_.size())
                data_[given] = addr;
            given++;
        }
    }

    std::vector<void *> data_; /* one for each array, so that an exchange allocates nothing */
    bool takes_more_ = false;
};

/* Fails a collective call on all processes, for a cause that this one has found. */
template <class... Parts>
rdma_status_t refuse_all(rdma_t *ctx, rdma_status_t status, const char *call, Parts... parts)
{
    return rdma_refuse_collective(ctx, status, call, join(parts...).c_str());
}

} // namespace detail

/** Exchanges by global ids. */
template <class T> class index_plan : public detail::cell_plan<index_plan, T>
{
    using base = detail::cell_plan<rdma::index_plan, T>;

  public:
    index_plan() noexcept = default;

    /** rdma_halo_create_index(): the first @p nowned of @p ids are owned, and the rest ghosts. */
    template <class Ids>
    static index_plan with_owners(context &ctx, const Ids &ids, std::size_t nowned)
    {
        const std::size_t count = std::size(ids);
        const auto create = [&](rdma_t *c, rdma_halo_t **made) {
            if (nowned > count)
                return detail::refuse_all(c, RDMA_ERR_ARGUMENT, "rdma_halo_create_index",
                                          "nowned is ", nowned, ", but there are ", count, " ids");
            return rdma_halo_create_index(c, nowned, count - nowned, std::data(ids), base::type,
                                          base::width, 0, made);
        };
        return {ctx, "rdma_halo_create_index", create};
    }

    /** rdma_halo_create_shared_points(): a gather-scatter. */
    template <class Ids>
    static index_plan with_shared_points(context &ctx, const Ids &ids, unsigned flags = 0)
    {
        return {ctx, "rdma_halo_create_shared_points", [&](rdma_t *c, rdma_halo_t **made) {
                    return rdma_halo_create_shared_points(c, std::size(ids), std::data(ids),
                                                          base::type, base::width, flags, made);
                }};
    }

  private:
    template <class Create>
    index_plan(context &ctx, const char *call, Create create) : base(ctx, call, create)
    {
    }
};

/** Gives each target cell the source cell of the same global position. */
template <class T> class box_plan : public detail::cell_plan<box_plan, T>
{
    using base = detail::cell_plan<rdma::box_plan, T>;
    using boxes = std::initializer_list<rdma_box_t>;

  public:
    box_plan() noexcept = default;

    /** @p sources and @p targets are each one rdma_box_t, a range of them, or a list in braces.
     *
     *  With no @p narrays, the plan has the arrays up to the last that this process's boxes name,
     *  and an exchange ignores further ones. */
    template <class Sources = boxes, class Targets = boxes>
    box_plan(context &ctx, int ndims, const Sources &sources, const Targets &targets,
             const std::array<std::int64_t, RDMA_MAX_DIMS> &period = {}, int narrays = 0)
        : box_plan(ctx, describe(ndims, viewed(sources), viewed(targets), period, narrays),
                   narrays == 0)
    {
    }

    /** A plan from the pencil along axis @p from, in array 0, to that along @p to, in array 1. The
     *  axes x, y and z are 0, 1 and 2. */
    static box_plan transpose(context &ctx, const rdma_pencils_t &pencils, int from, int to)
    {
        constexpr const char *call = "rdma::box_plan::transpose";
        rdma_t *const c = ctx.native(call);
        rdma_box_t own[3] = {};
        if (from < 0 || from > 2 || to < 0 || to > 2)
            ctx.check(detail::refuse_all(c, RDMA_ERR_ARGUMENT, call, "the axes are ", from, " and ",
                                         to, ", but x, y and z are 0, 1 and 2"));
        else if (const rdma_status_t status = rdma_pencil_boxes(c, &pencils, rdma_pid(c), own))
            ctx.check(detail::refuse_all(c, status, call, rdma_last_cause(c)));
        rdma_box_t source = own[from];
        rdma_box_t target = own[to];
        source.array = 0;
        target.array = 1;
        return {ctx, 3, source, target, {}, 2};
    }

  private:
    box_plan(context &ctx, const rdma_boxes_t &all, bool takes_more)
        : base(
              ctx, "rdma_halo_create_boxes",
              [&](rdma_t *c, rdma_halo_t **made) {
                  return rdma_halo_create_boxes(c, &all, base::type, base::width, 0, made);
              },
              all.narrays, takes_more)
    {
    }

    template <class Boxes> static span<const rdma_box_t> viewed(const Boxes &side)
    {
        static_assert(std::is_same_v<detail::value<const Boxes>, rdma_box_t>,
                      "rdma: sources and targets are of type rdma_box_t");
        const auto all = detail::consecutive(side);
        return {all.data(), all.size()};
    }

    static rdma_boxes_t describe(int ndims, span<const rdma_box_t> sources,
                                 span<const rdma_box_t> targets,
                                 const std::array<std::int64_t, RDMA_MAX_DIMS> &period, int narrays)
    {
        rdma_boxes_t all{
            ndims, {}, sources.size(), targets.size(), sources.data(), targets.data(), narrays, {}};
        std::copy(period.begin(), period.end(), all.period);
        for (const span<const rdma_box_t> &side : {sources, targets}) {
            for (const rdma_box_t &one : side) {
                if (narrays == 0 && one.array < std::numeric_limits<int>::max())
                    all.narrays = std::max(all.narrays, one.array + 1);
            }
        }
        return all;
    }
};

/** rdma_field_boxes(): the box of the interior, and that of the interior with its ghosts. */
inline std::pair<rdma_box_t, rdma_box_t>
field_boxes(context &ctx, int ndims, const rdma_field_t &field,
            const std::array<std::size_t, RDMA_MAX_DIMS> &first = {})
{
    std::pair<rdma_box_t, rdma_box_t> both{};
    ctx.check(
        rdma_field_boxes(ctx.native(), ndims, &field, first.data(), &both.first, &both.second));
    return both;
}

/** rdma_pencil_boxes(). */
inline std::array<rdma_box_t, 3> pencil_boxes(context &ctx, const rdma_pencils_t &pencils, int pid)
{
    std::array<rdma_box_t, 3> boxes{};
    ctx.check(rdma_pencil_boxes(ctx.native(), &pencils, pid, boxes.data()));
    return boxes;
}

/** An rdma_list_t whose sides are ranges of any integers: containers, or views such as spans. */
template <class Positions = std::vector<std::int64_t>> struct cell_list {
    int pid = MPI_PROC_NULL;
    Positions send{};
    Positions receive{};
    int send_tag = 0;
    int receive_tag = 0;
};

/** Exchanges the cells at listed positions of an array. */
template <class T> class list_plan : public detail::cell_plan<list_plan, T>
{
    using base = detail::cell_plan<rdma::list_plan, T>;
    using braced = std::initializer_list<cell_list<>>;

  public:
    list_plan() noexcept = default;

    /** @p lists is a range of rdma::cell_list, or a list in braces. */
    template <class Lists = braced>
    list_plan(context &ctx, const Lists &lists)
        : base(ctx, "rdma_halo_create_lists", [&](rdma_t *c, rdma_halo_t **made) {
              return pass(c, "rdma_halo_create_lists", lists, [&](int n, const rdma_list_t *plain) {
                  return rdma_halo_create_lists(c, n, plain, base::type, base::width, 0, made);
              });
          })
    {
    }

    /** Collective. */
    template <class Lists = braced> void set_lists(const Lists &lists)
    {
        constexpr const char *call = "rdma_halo_set_lists";
        this->run(call, [&](rdma_halo_t *halo) {
            return pass(this->shared().get(call), call, lists,
                        [&](int n, const rdma_list_t *plain) {
                            return rdma_halo_set_lists(halo, n, plain);
                        });
        });
    }

  private:
    using widened = std::vector<std::vector<std::int64_t>>;

    /* Calls `use` with the lists as C takes them. */
    template <class Lists, class Use>
    static rdma_status_t pass(rdma_t *ctx, const char *call, const Lists &lists, Use use)
    {
        std::vector<rdma_list_t> plain;
        widened copies;
        for (const auto &one : lists) {
            const auto send = detail::consecutive(one.send);
            const auto receive = detail::consecutive(one.receive);
            if (is_on_device(ctx, send) || is_on_device(ctx, receive))
                return detail::refuse_all(ctx, RDMA_ERR_ARGUMENT, call, "list ", plain.size(),
                                          " is device memory, but must be on the host");
            plain.push_back({one.pid,
                             send.size(),
                             receive.size(),
                             wide(send, copies),
                             wide(receive, copies),
                             one.send_tag,
                             one.receive_tag,
                             {}});
        }
        return use(static_cast<int>(plain.size()), plain.data());
    }

    template <class Position> static bool is_on_device(rdma_t *ctx, span<Position> side)
    {
        return !side.empty() && rdma_is_device(ctx, side.data()) != 0;
    }

    template <class Position>
    static const std::int64_t *wide(span<Position> side, [[maybe_unused]] widened &copies)
    {
        static_assert(std::is_integral_v<Position> && detail::is_number<detail::bare<Position>>,
                      "rdma: positions are integers");
        if constexpr (sizeof(Position) == sizeof(std::int64_t))
            return reinterpret_cast<const std::int64_t *>(side.data());
        else
            return copies.emplace_back(side.begin(), side.end()).data();
    }
};

} // namespace rdma

#endif
