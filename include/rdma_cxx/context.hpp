/** @file
 *  Part of <rdma.hpp>: contexts, regions, transfers, messages and fences.
 */
#ifndef LIBRDMA_CXX_CONTEXT_HPP
#define LIBRDMA_CXX_CONTEXT_HPP

#include "owner.hpp"
#include "transfer.hpp"

#include <vector>

namespace rdma
{

class context;

namespace detail
{
class plan;
}

/** Keeps memory registered. Declare it after that memory, so that it is destroyed first.
 *
 *  For a global region, the destructor, release() and assignment over it are collective. */
template <class T> class [[nodiscard]] region : public detail::owner
{
  public:
    region() noexcept = default;

    rdma_slot_t slot() const
    {
        return held("rdma::region::slot").slot;
    }

    /** For this process's messages and trace. */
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

  protected:
    friend class context;
    using owner::owner;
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
        return *this ? this->held("rdma::block").size / sizeof(T) : 0;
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

/** A context. Its regions and plans keep it alive; destroying the last of them all is collective.
 *
 *  While an exception unwinds, no destructor communicates. A region or plan is then released at the
 *  start of the context's next collective call, fence or halo exchange, and a context is left to
 *  `MPI_Finalize`. */
class context
{
  public:
    /** Collective. */
    explicit context(MPI_Comm comm = MPI_COMM_WORLD) : state_(std::make_shared<detail::state>(comm))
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

    /** For the C calls, whose statuses check() takes. Fence through this class only. */
    rdma_t *native(const char *call = "rdma::context") const
    {
        return detail::alive(state_, call).get(call);
    }

    /** Throws the context's latest error, unless @p status is #RDMA_SUCCESS. */
    void check(rdma_status_t status) const
    {
        detail::alive(state_, "rdma::context::check").check(status);
    }

    int pid() const
    {
        return rdma_pid(native("rdma_pid"));
    }
    int nprocs() const
    {
        return rdma_nprocs(native("rdma_nprocs"));
    }
    std::string_view transport_name(int pid) const
    {
        const char *name = rdma_transport_name(native("rdma_transport_name"), pid);
        return name ? name : "";
    }

    /** Collective. If a container then moves or shrinks, the caller's fences throw. */
    template <class X> [[nodiscard]] auto register_global(X &&memory)
    {
        return enrol<X>("rdma_register_global", true, memory, rdma_register_global);
    }
    template <class X> [[nodiscard]] auto register_global(X &&memory, rdma_memory_t kind)
    {
        return enrol<X>("rdma_register_global_as", true, memory,
                        of_kind(rdma_register_global_as, kind));
    }

    /** Local and optional. It has a container watched in the same way. */
    template <class X> [[nodiscard]] auto register_local(X &&memory)
    {
        return enrol<X>("rdma_register_local", false, memory, rdma_register_local);
    }
    template <class X> [[nodiscard]] auto register_local(X &&memory, rdma_memory_t kind)
    {
        return enrol<X>("rdma_register_local_as", false, memory,
                        of_kind(rdma_register_local_as, kind));
    }

    /** Collective; counts may differ. */
    template <class T> block<T> alloc(std::size_t count, rdma_memory_t kind = RDMA_HOST)
    {
        static_assert(alignof(T) <= 64, "rdma: a block is aligned to 64 bytes only");
        detail::checked<T>(nullptr, 0);
        return block<T>(
            region<T>(state_, "rdma_alloc", true, [&](rdma_t *ctx, detail::resource &held) {
                held.kind = detail::resource::BLOCK;
                held.size = detail::times(count, sizeof(T));
                return rdma_alloc(ctx, held.size, kind, &held.addr, &held.slot);
            }));
    }

    /** Queues all of @p src for @p pid's counterpart of @p dst, which has room for it. */
    template <class Src, class Dst> void put(Src &&src, int pid, Dst &&dst)
    {
        detail::require_lasting_source<Src>();
        require_put<Src, Dst>();
        check(detail::put(native("rdma_put"), src, pid, dst));
    }

    /** put() that captures @p src, which may be a temporary. */
    template <class Src, class Dst> void put_copy(Src &&src, int pid, Dst &&dst)
    {
        require_put<Src, Dst>();
        check(detail::put_copy(native("rdma_put_copy"), src, pid, dst));
    }

    /** Queues all of @p pid's counterpart of @p src for @p dst. From region::at(), it fills @p dst.
     */
    template <class Src, class Dst> void get(int pid, Src &&src, Dst &&dst)
    {
        detail::require_same<Src, Dst>();
        detail::require_remote<Src>();
        detail::require_writable<Dst>();
        check(detail::get(native("rdma_get"), pid, src, dst));
    }

    template <class Src, class Dst>
    void accumulate(Src &&src, int pid, Dst &&dst, rdma_op_t op = RDMA_OP_SUM)
    {
        detail::require_lasting_source<Src>();
        require_put<Src, Dst>();
        check(detail::accumulate(native("rdma_accumulate"), src, pid, dst, op));
    }

    /** Captures @p src, which may be a temporary, for @p pid's inbox. */
    template <class Src> void send(const Src &src, int pid)
    {
        const auto from = detail::consecutive(src);
        check(rdma_send(native("rdma_send"), from.data(), pid,
                        detail::times(from.size(), sizeof from[0])));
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

    void fence()
    {
        check(rdma_fence(verified("rdma_fence")));
    }
    void fence_begin()
    {
        check(rdma_fence_begin(verified("rdma_fence_begin")));
    }
    bool fence_test()
    {
        int ready = 0;
        check(rdma_fence_test(verified("rdma_fence_test"), &ready));
        return ready != 0;
    }
    void fence_end()
    {
        check(rdma_fence_end(verified("rdma_fence_end")));
    }

    /** @p pids is a range of `int`, or a list in braces. */
    template <class Pids = std::initializer_list<int>> void fence_peers(const Pids &pids)
    {
        const auto list = detail::consecutive(pids);
        check(rdma_fence_peers(verified("rdma_fence_peers"), list.data(),
                               static_cast<int>(list.size())));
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

    template <class Src, class Dst> static constexpr void require_put() noexcept
    {
        detail::require_same<Src, Dst>();
        detail::require_remote<Dst>();
        static_assert(!std::is_const_v<detail::element<Dst>>, "rdma: the destination is const");
    }

    template <class X> static bool holds(const void *container, const detail::resource &memory)
    {
        const auto now = detail::elements(*static_cast<const X *>(container));
        return now.data() == memory.addr && now.size() * sizeof now[0] >= memory.size;
    }

    /* Only a range with a destructor can own memory that lies elsewhere. */
    template <class X, class Register>
    auto enrol(const char *call, bool global, std::remove_reference_t<X> &memory, Register enter)
    {
        using plain = detail::bare<X>;
        using T = detail::value<X>;
        detail::require_writable<X>();
        const auto all = detail::consecutive(memory);
        return region<T>(state_, call, global, [&](rdma_t *ctx, detail::resource &held) {
            held.addr = const_cast<T *>(all.data());
            held.size = detail::times(all.size(), sizeof(T));
            if constexpr (!std::is_trivially_destructible_v<plain> && !is_view<plain> &&
                          !std::is_base_of_v<detail::owner, plain>) {
                held.container = std::addressof(memory);
                held.holds = all.empty() ? nullptr : holds<plain>;
            }
            if (!held.holds)
                held.container = nullptr;
            return enter(ctx, held.addr, held.size, &held.slot);
        });
    }

    std::shared_ptr<detail::state> state_;
};

} // namespace rdma

#endif
