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
 *  It names memory and not a container, so it does not follow a swap. */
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

/** A context. Its regions and plans keep it alive.
 *
 *  No destructor waits for another process. It abandons its object on this process, and a later
 *  collective call, or `MPI_Finalize`, releases what all processes have abandoned. */
class context
{
  public:
    /** Collective. */
    explicit context(MPI_Comm comm = MPI_COMM_WORLD) : state_(new detail::state(comm))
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

    /** The context for C calls, whose statuses check() takes. Make fences through this class only.
     */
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

    /** Queues all of @p src for @p pid's counterpart of @p dst, which has room for it.
     *
     *  A source that owns its elements is captured, unless it lies in a region or on a device. */
    template <class Src, class Dst> void put(Src &&src, int pid, Dst &&dst)
    {
        detail::require_lasting_source<Src, Dst>();
        require_put<Src, Dst>();
        check(detail::put<detail::owns_elements<Src>>(native("rdma_put"), detail::beside<Dst>(src),
                                                      pid, detail::beside<Src>(dst)));
    }

    /** put() that captures @p src, which may be a temporary. */
    template <class Src, class Dst> void put_copy(Src &&src, int pid, Dst &&dst)
    {
        require_put<Src, Dst>();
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
        check(detail::get(ctx, pid, detail::beside<Dst>(src), detail::beside<Src>(dst)));
        const auto into = detail::elements(dst);
        if (!state_->gets.exist() && !into.empty() && !state_->regions.contains(ctx, into.data()))
            state_->gets.add();
    }

    template <class Src, class Dst>
    void accumulate(Src &&src, int pid, Dst &&dst, rdma_op_t op = RDMA_OP_SUM)
    {
        detail::require_lasting_source<Src, Dst>();
        require_put<Src, Dst>();
        check(detail::accumulate<detail::owns_elements<Src>>(native("rdma_accumulate"),
                                                             detail::beside<Dst>(src), pid,
                                                             detail::beside<Src>(dst), op));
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

    /** Drops all that this process has queued. */
    void discard()
    {
        empty_queue(rdma_discard(native("rdma_discard")));
    }

    /** After an error, states that the destinations of the queued gets still exist. If one of them
     * lies in no region, fences throw until this or discard() is called. */
    void confirm()
    {
        detail::alive(state_, "rdma::context::confirm").gets.confirm();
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
        empty_queue(status);
    }

    /** @p pids is a range of `int`, or a list in braces. */
    template <class Pids = std::initializer_list<int>> void fence_peers(const Pids &pids)
    {
        const auto list = detail::consecutive(pids);
        empty_queue(rdma_fence_peers(verified("rdma_fence_peers"), list.data(),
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

    /* check() for a call whose success leaves nothing queued. */
    void empty_queue(rdma_status_t status)
    {
        check(status);
        state_->gets = {};
    }

    template <class Src, class Dst> static constexpr void require_put() noexcept
    {
        detail::require_same<Src, Dst>();
        detail::require_remote<Dst>();
        static_assert(!std::is_const_v<detail::element<Dst>>, "rdma: the destination is const");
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
        detail::require_writable<X>();
        const auto all = detail::consecutive(memory);
        const std::size_t size = detail::times(all.size(), sizeof(T));
        region<T> made(state_, call, [&](rdma_t *ctx, detail::resource &held) {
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

    std::shared_ptr<detail::state> state_;
};

} // namespace rdma

#endif
