/** @file
 *  Part of <rdma.hpp>: transfers, atomics and sends, on a context or on a thread queue.
 */
#ifndef LIBRDMA_CXX_QUEUE_HPP
#define LIBRDMA_CXX_QUEUE_HPP

#include "owner.hpp"
#include "transfer.hpp"

namespace rdma
{

class context;

namespace detail
{
class plan;
}

/** Takes transfers, from one thread at a time. It is a context, or comes from
 *  context::thread_queue(). A copy names the same queue, and keeps the context alive. */
class queue
{
  public:
    /** The handle for C calls, whose statuses check() takes. Make fences through rdma::context
     * only.
     */
    rdma_t *native(const char *call = "rdma::context") const
    {
        detail::alive(state_, call).get(call);
        return handle_;
    }

    /** Throws this queue's latest error, unless @p status is #RDMA_SUCCESS. */
    void check(rdma_status_t status) const
    {
        if (status != RDMA_SUCCESS)
            detail::alive(state_, "rdma::context::check").check(status, handle_);
    }

    int pid() const
    {
        return rdma_pid(native("rdma_pid"));
    }
    int nprocs() const
    {
        return rdma_nprocs(native("rdma_nprocs"));
    }

    /** Queues all of @p src for @p pid's counterpart of @p dst, which has room for it.
     *
     *  A source that owns its elements is captured, unless it lies in a region or on a device. */
    template <class Src, class Dst> void put(Src &&src, int pid, Dst &&dst)
    {
        detail::require_lasting_source<Src>();
        detail::require_same<Src, Dst>();
        detail::require_target<Dst>();
        check(detail::put<detail::owns_elements<Src>>(native("rdma_put"), detail::beside<Dst>(src),
                                                      pid, detail::beside<Src>(dst)));
    }

    /** put() that captures @p src, which may be a temporary. */
    template <class Src, class Dst> void put_copy(Src &&src, int pid, Dst &&dst)
    {
        detail::require_same<Src, Dst>();
        detail::require_target<Dst>();
        check(detail::put_copy(native("rdma_put_copy"), detail::beside<Dst>(src), pid,
                               detail::beside<Src>(dst)));
    }

    /** Queues all of @p pid's counterpart of @p src for @p dst. From region::at(), it fills @p dst.
     */
    template <class Src, class Dst> void get(int pid, Src &&src, Dst &&dst)
    {
        detail::require_same<Src, Dst>();
        detail::require_remote<Src>();
        detail::require_writable<Dst>();
        rdma_t *ctx = native("rdma_get");
        const auto into = detail::elements(dst);
        queued(detail::get(ctx, pid, detail::beside<Dst>(src), detail::beside<Src>(dst)),
               into.empty() ? nullptr : into.data());
    }

    /** put() that combines. A literal takes the type of @p dst, as in all calls that compute. */
    template <class Src, class Dst>
    void accumulate(Src &&src, int pid, Dst &&dst, rdma_op_t op = RDMA_OP_SUM)
    {
        detail::require_lasting_source<Src>();
        detail::require_target<Dst>();
        constexpr const char *call = "rdma_accumulate";
        rdma_t *ctx = native(call);
        check(detail::accumulate<detail::owns_elements<Src>>(
            ctx, detail::operand<Src, Dst>(ctx, call, src), pid, detail::beside<Src>(dst), op));
    }

    /** accumulate() of one number. The fence sets @p old to what was there just before. */
    template <class Src, class Dst, class Old>
    void fetch_op(Src &&src, int pid, Dst &&dst, Old &&old, rdma_op_t op = RDMA_OP_SUM)
    {
        detail::require_lasting_source<Src>();
        detail::require_target<Dst>();
        detail::require_same<Dst, Old>();
        constexpr const char *call = "rdma_fetch_op";
        rdma_t *ctx = native(call);
        void *to = detail::result_in<Old>(ctx, call, old, sizeof(detail::value<Dst>));
        queued(detail::fetch_op(ctx, detail::operand<Src, Dst>(ctx, call, src), pid, dst, to, op),
               to);
    }

    /** Queues @p desired for @p pid's counterpart of @p dst, if that holds @p expected.
     *
     *  Bytes are compared, so the type should have no padding. The fence sets @p old, which may be
     *  left out, to what was there just before. */
    template <class Expected, class Desired, class Dst, class Old = std::nullptr_t>
    void compare_swap(Expected &&expected, Desired &&desired, int pid, Dst &&dst,
                      [[maybe_unused]] Old &&old = nullptr)
    {
        detail::require_lasting_source<Expected>();
        detail::require_lasting_source<Desired>();
        detail::require_target<Dst>();
        constexpr const char *call = "rdma_compare_swap";
        rdma_t *ctx = native(call);
        auto &&after = detail::operand<Desired, Dst>(ctx, call, desired);
        void *to = nullptr;
        if constexpr (!std::is_null_pointer_v<Old>) {
            detail::require_same<Dst, Old>();
            to = detail::result_in<Old>(ctx, call, old, detail::bytes_of(detail::elements(after)));
        }
        queued(detail::compare_swap(ctx, detail::operand<Expected, Dst>(ctx, call, expected), after,
                                    pid, detail::beside<Desired>(dst), to),
               to);
    }

    /** Captures @p src, which has one element for each index of region::indexed(). */
    template <class Src, class T, class... List>
    void put_indexed(const Src &src, const indexed_place<T, List...> &dst)
    {
        detail::require_same<const Src, place<T>>();
        detail::require_target<place<T>>();
        constexpr const char *call = "rdma_put_indexed";
        rdma_t *ctx = native(call);
        const rdma_indices_t list = list_of(ctx, call, dst);
        const auto from =
            detail::values_for(ctx, call, detail::beside<place<T>>(src), list.count, false);
        check(rdma_put_indexed(ctx, from.data(), &list, sizeof(T)));
    }

    /** Queues one element for each index of region::indexed(), for which @p dst has room. */
    template <class T, class... List, class Dst>
    void get_indexed(const indexed_place<T, List...> &src, Dst &&dst)
    {
        detail::require_same<place<T>, Dst>();
        constexpr const char *call = "rdma_get_indexed";
        rdma_t *ctx = native(call);
        const rdma_indices_t list = list_of(ctx, call, src);
        void *to = detail::result_in<Dst>(ctx, call, dst, detail::times(list.count, sizeof(T)));
        queued(rdma_get_indexed(ctx, &list, to, sizeof(T)), to);
    }

    /** Captures @p src, which has one number for each index, or one for all. */
    template <class Src, class T, class... List>
    void accumulate_indexed(Src &&src, const indexed_place<T, List...> &dst,
                            rdma_op_t op = RDMA_OP_SUM)
    {
        detail::require_target<place<T>>();
        constexpr rdma_type_t type = detail::number_type<std::remove_const_t<T>>();
        constexpr const char *call = "rdma_accumulate_indexed";
        rdma_t *ctx = native(call);
        const rdma_indices_t list = list_of(ctx, call, dst);
        auto &&given = detail::operand<Src, place<T>>(ctx, call, src);
        const auto from = detail::values_for(ctx, call, given, list.count, true);
        check(rdma_accumulate_indexed(ctx, from.data(), from.size(), &list, type, op));
    }

    /** accumulate_indexed() whose fence sets one number of @p old for each index. */
    template <class Src, class T, class... List, class Old>
    void fetch_op_indexed(Src &&src, const indexed_place<T, List...> &dst, Old &&old,
                          rdma_op_t op = RDMA_OP_SUM)
    {
        detail::require_target<place<T>>();
        detail::require_same<place<T>, Old>();
        constexpr rdma_type_t type = detail::number_type<std::remove_const_t<T>>();
        constexpr const char *call = "rdma_fetch_op_indexed";
        rdma_t *ctx = native(call);
        const rdma_indices_t list = list_of(ctx, call, dst);
        auto &&given = detail::operand<Src, place<T>>(ctx, call, src);
        const auto from = detail::values_for(ctx, call, given, list.count, true);
        void *to = detail::result_in<Old>(ctx, call, old, detail::times(list.count, sizeof(T)));
        queued(rdma_fetch_op_indexed(ctx, from.data(), from.size(), &list, to, type, op), to);
    }

    /** Captures @p src, which may be a temporary, for @p pid's inbox. */
    template <class Src> void send(const Src &src, int pid)
    {
        const auto from = detail::consecutive(src);
        check(rdma_send(native("rdma_send"), from.data(), pid, detail::bytes_of(from)));
    }
    template <class Src> void send_tagged(const Src &src, int pid, int tag)
    {
        const auto from = detail::consecutive(src);
        check(rdma_send_tagged(native("rdma_send_tagged"), from.data(), pid, detail::bytes_of(from),
                               tag));
    }

    /** Queues a message of @p count elements, all of which the caller writes before the fence. */
    template <class T> [[nodiscard]] span<T> send_in_place(int pid, std::size_t count, int tag = 0)
    {
        static_assert(alignof(T) <= 16, "rdma: a message is aligned to 16 bytes only");
        void *data = nullptr;
        check(rdma_send_in_place(native("rdma_send_in_place"), &data, pid,
                                 detail::times(count, sizeof(T)), tag));
        return detail::checked(static_cast<T *>(data), count);
    }

  private:
    friend class context;
    friend class detail::plan;

    explicit queue(std::shared_ptr<detail::state> state)
        : state_(std::move(state)), own_(&state_->own), handle_(own_->handle)
    {
    }
    queue(std::shared_ptr<detail::state> state, detail::queue_state &own)
        : state_(std::move(state)), own_(&own), handle_(own.handle)
    {
    }

    /* check() for a transfer whose result goes to `to`. */
    void queued(rdma_status_t status, const void *to)
    {
        check(status);
        state_->await(*own_, own_->results, to);
    }

    template <class Place> rdma_indices_t list_of(rdma_t *ctx, const char *call, const Place &where)
    {
        rdma_indices_t list{};
        check(detail::list_of(ctx, call, where, list));
        return list;
    }

    std::shared_ptr<detail::state> state_;
    detail::queue_state *own_; /* a part of *state_ */
    rdma_t *handle_;           /* own_->handle, one load nearer */
};

} // namespace rdma

#endif
