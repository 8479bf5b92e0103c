/** @file
 *  Part of <rdma.hpp>: contexts, regions, collectives, the inbox and fences.
 */
#ifndef LIBRDMA_CXX_CONTEXT_HPP
#define LIBRDMA_CXX_CONTEXT_HPP

#include "exact.hpp"
#include "queue.hpp"

#include <vector>

namespace rdma
{

/** Keeps memory registered. Declare it after that memory, so that it is destroyed first.
 *
 *  It names memory and not a container, so it does not follow a swap. A region of `const` elements
 *  can only be read. */
template <class T> class [[nodiscard]] region : public detail::owner
{
  public:
    region() noexcept = default;

    rdma_slot_t slot() const
    {
        return held("rdma::region::slot").slot;
    }

    /** Names the region in this process's error messages and trace. */
    void set_name(const std::string &name)
    {
        const rdma_slot_t own = slot();
        shared().check(
            rdma_set_region_name(shared().get("rdma_set_region_name"), own, name.c_str()));
    }

    /** Names element @p index of a peer's region, which may be larger than the caller's. */
    place<T> at(std::size_t index) const
    {
        return {slot(), detail::times(index, sizeof(T)), 0, {}};
    }

    /** Names elements of a peer's region as rdma::strided() does. */
    place<T> at(std::size_t first, std::initializer_list<dim> dims) const
    {
        place<T> where = at(first);
        where.count = detail::make_shape("rdma::region::at", dims, first,
                                         detail::most / 2 / sizeof(T), where.shape);
        return where;
    }

    /** Names elements of the regions of all processes, laid end to end by pid. @p indices is a
     *  range of any integers, or a list in braces. */
    template <class Indices = std::vector<std::int64_t>>
    indexed_place<T, Indices, std::nullptr_t> indexed(Indices &&indices) const
    {
        return {slot(), std::forward<Indices>(indices), nullptr};
    }

    /** Names element `indices[i]` of the region of `pids[i]`, for each i. */
    template <class Indices = std::vector<std::int64_t>, class Pids = std::vector<int>>
    indexed_place<T, Indices, Pids> indexed(Indices &&indices, Pids &&pids) const
    {
        return {slot(), std::forward<Indices>(indices), std::forward<Pids>(pids)};
    }

  protected:
    friend class context;

    template <class Create>
    region(const std::shared_ptr<detail::state> &state, const char *call, Create create)
        : owner(state, call, create)
    {
        shared().check(rdma_set_region_elem_size(shared().get(call), slot(), sizeof(T)));
        note_bytes(held(call).size * sizeof(T));
    }
};

/** A global region that owns its zeroed memory, and is a contiguous range. */
template <class T> class [[nodiscard]] block : public region<T>
{
  public:
    block() noexcept = default;

    T *data() const
    {
        return *this ? static_cast<T *>(this->held("rdma::block").addr) : nullptr;
    }
    std::size_t size() const
    {
        return *this ? this->held("rdma::block").size : 0;
    }
    T *begin() const
    {
        return data();
    }
    T *end() const
    {
        return data() + size();
    }
    T &operator[](std::size_t index) const noexcept
    {
        return first_[index];
    }

  private:
    friend class context;
    explicit block(region<T> &&allocated) : region<T>(std::move(allocated)), first_(data())
    {
    }

    T *first_ = nullptr; /* so that indexing costs no more than a pointer's */
};

/** One entry of the inbox. Its bytes stay until the next fence. */
struct message : rdma_message_t {
    /** Throws unless the bytes are a whole number of @p T. */
    template <class T> span<const T> as() const
    {
        static_assert(alignof(T) <= 16, "rdma: a message is aligned to 16 bytes only");
        if (size % sizeof(T) != 0)
            detail::refuse(nullptr, RDMA_ERR_MISMATCH, "rdma::message::as", "pid ", pid, " sent ",
                           size, " bytes, which is no multiple of ", sizeof(T));
        return detail::checked(static_cast<const T *>(data), size / sizeof(T));
    }
};

/** A context, which is also its own queue. Its regions, plans and thread queues keep it alive.
 *
 *  No destructor waits for another process. It abandons its object on this process, and a later
 *  collective call, or `MPI_Finalize`, releases what all processes have abandoned. */
class context : public queue
{
  public:
    /** Collective. */
    explicit context(MPI_Comm comm = MPI_COMM_WORLD)
        : queue(std::shared_ptr<detail::state>(new detail::state(comm)))
    {
    }
    context(context &&) noexcept = default;
    context &operator=(context &&) noexcept = default;
    ~context() = default;

    /** Ends the context now, with its regions, blocks and plans. Collective. */
    void finalize()
    {
        detail::alive(state_, "rdma_finalize").finalize();
    }

    /** A queue for one thread. Threads may call this together, and one @p index gives one queue. */
    queue thread_queue(int index)
    {
        return {state_, detail::alive(state_, "rdma_thread_queue").thread_queue(index)};
    }

    std::string_view transport_name(int pid) const
    {
        const char *name = rdma_transport_name(native("rdma_transport_name"), pid);
        return name ? name : "";
    }

    /** Collective. If a container then moves or shrinks, the caller's fences throw. */
    template <class X> [[nodiscard]] auto register_global(X &&memory)
    {
        return enrol<X>("rdma_register_global", memory, rdma_register_global);
    }
    template <class X> [[nodiscard]] auto register_global(X &&memory, rdma_memory_t kind)
    {
        return enrol<X>("rdma_register_global_as", memory, of_kind(rdma_register_global_as, kind));
    }

    /** Local and optional. A container is watched as by register_global(). */
    template <class X> [[nodiscard]] auto register_local(X &&memory)
    {
        return enrol<X>("rdma_register_local", memory, rdma_register_local);
    }
    template <class X> [[nodiscard]] auto register_local(X &&memory, rdma_memory_t kind)
    {
        return enrol<X>("rdma_register_local_as", memory, of_kind(rdma_register_local_as, kind));
    }

    /** Collective; counts may differ. */
    template <class T> block<T> alloc(std::size_t count, rdma_memory_t kind = RDMA_HOST)
    {
        static_assert(alignof(T) <= 64, "rdma: a block is aligned to 64 bytes only");
        detail::checked<T>(nullptr, 0);
        return block<T>(region<T>(state_, "rdma_alloc", [&](rdma_t *ctx, detail::resource &held) {
            held.size = count;
            return rdma_alloc(ctx, detail::times(count, sizeof(T)), kind, &held.addr, &held.slot);
        }));
    }

    /** Queues a reduction of all of @p src over all processes, into @p dst. A source is taken as by
     *  accumulate(). `bool` has the bitwise operations. */
    template <class Src, class Dst> void allreduce(Src &&src, Dst &&dst, rdma_op_t op = RDMA_OP_SUM)
    {
        using given = detail::number<Dst>;
        using number = std::conditional_t<std::is_same_v<given, bool>, std::byte, given>;
        reduce<number, Src, Dst>("rdma_allreduce", rdma_allreduce, src, dst, op);
    }

    /** allreduce() in place. Leave @p data unchanged until the fence. */
    template <class X> void allreduce(X &&data, rdma_op_t op = RDMA_OP_SUM)
    {
        const auto all = in_place<X>(data);
        allreduce(all, all, op);
    }

    /** allreduce() over the lower pids only. */
    template <class Src, class Dst> void exscan(Src &&src, Dst &&dst, rdma_op_t op = RDMA_OP_SUM)
    {
        reduce<detail::number<Dst>, Src, Dst>("rdma_exscan", rdma_exscan, src, dst, op);
    }
    template <class X> void exscan(X &&data, rdma_op_t op = RDMA_OP_SUM)
    {
        const auto all = in_place<X>(data);
        exscan(all, all, op);
    }

    /** Fills all of @p dst from @p root's @p src, which has as many elements. */
    template <class Src, class Dst> void broadcast(Src &&src, Dst &&dst, int root)
    {
        constexpr const char *call = "rdma_broadcast";
        rdma_t *ctx = native(call);
        const std::size_t size = detail::bytes_of(detail::consecutive(dst));
        void *to = detail::result_in<Dst>(ctx, call, dst, size);
        auto &&given = detail::operand<Src, Dst>(ctx, call, src);
        const auto from = detail::consecutive(given);
        const bool is_root = rdma_pid(ctx) == root;
        if (is_root && detail::bytes_of(from) != size)
            detail::refuse(ctx, RDMA_ERR_RANGE, call, "the source has ", from.size(),
                           " elements and the destination ", size / sizeof from[0]);
        collective(rdma_broadcast(ctx, is_root ? source<Src>(ctx, from) : nullptr, to, size, root),
                   to);
    }
    template <class X> void broadcast(X &&data, int root)
    {
        const auto all = in_place<X>(data);
        broadcast(all, all, root);
    }

    /** Queues every process's @p src for @p dst, in order of pid. */
    template <class Src, class Dst> void allgather(Src &&src, Dst &&dst)
    {
        constexpr const char *call = "rdma_allgather";
        rdma_t *ctx = native(call);
        auto &&given = detail::operand<Src, Dst>(ctx, call, src);
        const auto from = detail::consecutive(given);
        const std::size_t size = detail::bytes_of(from);
        const std::size_t total = detail::times(size, static_cast<std::size_t>(rdma_nprocs(ctx)));
        void *to = detail::result_in<Dst>(ctx, call, dst, total);
        collective(rdma_allgather(ctx, source<Src>(ctx, from), to, size), to);
    }

    /** Captures one rdma::exact_sum or a range of them, and queues their totals for @p results. */
    template <class Sums, class Dst> void allreduce_exact(const Sums &sums, Dst &&results)
    {
        using sum = detail::value<const Sums>;
        static_assert(std::is_same_v<sum, exact_sum> || std::is_same_v<sum, rdma_exact_t>,
                      "rdma: allreduce_exact takes rdma::exact_sum");
        detail::require_doubles<Dst>();
        constexpr const char *call = "rdma_allreduce_exact";
        rdma_t *ctx = native(call);
        const auto from = detail::consecutive(sums);
        void *to = detail::result_in<Dst>(ctx, call, results, from.size() * sizeof(double));
        collective(rdma_allreduce_exact(ctx, from.data(), static_cast<double *>(to), from.size()),
                   to);
    }

    std::vector<message> inbox() const
    {
        const rdma_message_t *list = nullptr;
        std::size_t count = 0;
        check(rdma_inbox(native("rdma_inbox"), &list, &count));
        std::vector<message> messages(count);
        for (std::size_t i = 0; i < count; i++)
            messages[i] = {list[i]};
        return messages;
    }

    /** Drops all that this process has queued, in its thread queues too. */
    void discard()
    {
        empty_queue(rdma_discard(native("rdma_discard")));
    }

    /** After an error, states that the objects that await queued results still exist. If one of
     * them lies in no region, fences throw until this or discard() is called. */
    void confirm()
    {
        detail::alive(state_, "rdma::context::confirm").confirm_results();
    }

    void fence()
    {
        empty_queue(rdma_fence(verified("rdma_fence")));
    }
    void fence_begin()
    {
        check(rdma_fence_begin(verified("rdma_fence_begin")));
        state_->fence_open = true;
    }
    bool fence_test()
    {
        int ready = 0;
        check(rdma_fence_test(verified("rdma_fence_test"), &ready));
        return ready != 0;
    }
    void fence_end()
    {
        const rdma_status_t status = rdma_fence_end(verified("rdma_fence_end"));
        state_->fence_open = false;
        if (!std::exchange(state_->peers_only, false))
            return empty_queue(status);
        check(status);
        state_->forget_transfers();
    }

    /** @p pids is a range of `int`, or a list in braces. */
    template <class Pids = std::initializer_list<int>> void fence_peers(const Pids &pids)
    {
        const auto list = detail::consecutive(pids);
        check(rdma_fence_peers(verified("rdma_fence_peers"), list.data(),
                               static_cast<int>(list.size())));
        state_->forget_transfers();
    }

    /** fence_test() and fence_end() follow. */
    template <class Pids = std::initializer_list<int>> void fence_peers_begin(const Pids &pids)
    {
        const auto list = detail::consecutive(pids);
        check(rdma_fence_peers_begin(verified("rdma_fence_peers_begin"), list.data(),
                                     static_cast<int>(list.size())));
        state_->fence_open = state_->peers_only = true;
    }

    void stats_start()
    {
        check(rdma_stats_start(native("rdma_stats_start")));
    }
    std::int64_t stats_get(rdma_stat_t stat) const
    {
        std::int64_t value = 0;
        check(rdma_stats_get(native("rdma_stats_get"), stat, &value));
        return value;
    }

  private:
    friend class detail::plan;
    using registration_as = rdma_status_t(rdma_t *, void *, std::size_t, rdma_memory_t,
                                          rdma_slot_t *);

    struct of_kind {
        of_kind(registration_as *call, rdma_memory_t kind) : call_(call), kind_(kind)
        {
        }
        rdma_status_t operator()(rdma_t *ctx, void *addr, std::size_t size, rdma_slot_t *slot) const
        {
            return call_(ctx, addr, size, kind_, slot);
        }
        registration_as *call_;
        rdma_memory_t kind_;
    };

    rdma_t *verified(const char *call)
    {
        return detail::alive(state_, call).verified(call);
    }

    /* check() for a call whose success leaves nothing queued. */
    void empty_queue(rdma_status_t status)
    {
        check(status);
        state_->forget_transfers();
        state_->collectives = {};
    }

    /* check() for a collective whose result goes to `to`. */
    void collective(rdma_status_t status, const void *to)
    {
        check(status);
        state_->await(state_->own, state_->collectives, to);
    }

    /* A view, so that it is not captured: it has to last for the result anyway. */
    template <class X> static auto in_place(std::remove_reference_t<X> &data)
    {
        detail::require_lasting<X>();
        return detail::consecutive(data);
    }

    /* The elements of a collective's source, at an address that lasts as long as the call needs. */
    template <class Src, class T> const void *source(rdma_t *ctx, span<T> from)
    {
        detail::require_lasting_source<Src>();
        const void *addr = from.data();
        check(detail::capture<detail::owns_elements<Src>>(ctx, addr, detail::bytes_of(from)));
        return addr;
    }

    template <class Number, class Src, class Dst>
    void reduce(const char *call, decltype(&rdma_allreduce) function,
                std::remove_reference_t<Src> &src, std::remove_reference_t<Dst> &dst, rdma_op_t op)
    {
        constexpr rdma_type_t type = detail::number_type<Number>();
        rdma_t *ctx = native(call);
        auto &&given = detail::operand<Src, Dst>(ctx, call, src);
        const auto from = detail::consecutive(given);
        const std::size_t size = detail::bytes_of(from);
        void *to = detail::result_in<Dst>(ctx, call, dst, size);
        collective(function(ctx, source<Src>(ctx, from), to, size / sizeof(Number), type, op), to);
    }

    template <class X> static detail::watch::contents contents_of(const void *container)
    {
        const auto now = detail::elements(*static_cast<const X *>(container));
        return {now.data(), now.size() * sizeof now[0]};
    }

    /* Only a range with a destructor can own memory that lies elsewhere. */
    template <class X, class Register>
    auto enrol(const char *call, std::remove_reference_t<X> &memory, Register enter)
    {
        using plain = detail::bare<X>;
        using T = detail::value<X>;
        detail::require_lasting<X>();
        const auto all = detail::consecutive(memory);
        const std::size_t size = detail::bytes_of(all);
        region<detail::element<X>> made(state_, call, [&](rdma_t *ctx, detail::resource &held) {
            held.addr = const_cast<T *>(all.data());
            held.size = all.size();
            return enter(ctx, held.addr, size, &held.slot);
        });
        if constexpr (!std::is_trivially_destructible_v<plain> && !is_view<plain> &&
                      !std::is_base_of_v<detail::owner, plain>) {
            if (!all.empty())
                made.keep_watch(
                    {{all.data(), size}, all.size(), std::addressof(memory), contents_of<plain>});
        }
        return made;
    }
};

} // namespace rdma

#endif
