/** @file
 *  Part of <rdma.hpp>: who releases what, and when. Nothing here is public.
 */
#ifndef LIBRDMA_CXX_OWNER_HPP
#define LIBRDMA_CXX_OWNER_HPP

#include "view.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <unordered_map>

namespace rdma::detail
{

/* A region, a block or a plan. */
struct resource {
    rdma_slot_t slot = 0;
    rdma_halo_t *plan = nullptr;
    void *addr = nullptr;
    std::size_t size = 0; /* in elements */
};

/* A registered container, and the memory that it owned then. */
struct watch {
    struct contents {
        const void *addr;
        std::size_t bytes;
    };

    contents registered;
    std::size_t count;
    const void *container; /* NULL once it may be gone */
    contents (*read)(const void *container);
    std::uint64_t held_in = 0; /* the last check in which another container held the memory */

    contents now() const noexcept
    {
        return container ? read(container) : contents{};
    }
    bool lies_in(contents memory) const noexcept
    {
        return memory.addr == registered.addr && memory.bytes >= registered.bytes;
    }
};

/* Notices registered memory that no registered container owns any more. Containers may swap their
 * memory, as double buffers do, so a check looks each one up by the address that it has now. */
class watchlist
{
  public:
    using handle = std::list<watch>::iterator;

    handle add(const watch &fresh)
    {
        std::list<watch> one{fresh};
        const auto added = one.begin();
        by_address_.emplace(fresh.registered.addr, &*added);
        watches_.splice(watches_.end(), one);
        return added;
    }

    void remove(handle gone) noexcept
    {
        auto entry = by_address_.equal_range(gone->registered.addr).first;
        while (entry->second != &*gone)
            ++entry;
        by_address_.erase(entry);
        watches_.erase(gone);
    }

    /* Is called when a region moves. If its container has lost its memory too, both were probably
     * members of one moved object, and the old container must not be read again. */
    void forget_if_shell(handle moved) const noexcept
    {
        const watch::contents now = moved->now();
        const auto [first, end] = by_address_.equal_range(now.addr);
        if (std::none_of(first, end, [&](const auto &entry) { return entry.second->lies_in(now); }))
            moved->container = nullptr;
    }

    /* A watch whose memory has moved or shrunk, or NULL. Takes linear time, and allocates nothing.
     */
    const watch *find_lost() noexcept
    {
        const auto is_astray = [](const watch &w) { return !w.lies_in(w.now()); };
        const auto first = std::find_if(watches_.begin(), watches_.end(), is_astray);
        if (first == watches_.end())
            return nullptr;
        checks_++;
        for (const watch &holder : watches_)
            mark_held(holder.now());
        const auto lost = std::find_if(first, watches_.end(),
                                       [&](const watch &w) { return w.held_in != checks_; });
        return lost == watches_.end() ? nullptr : &*lost;
    }

  private:
    void mark_held(watch::contents memory) noexcept
    {
        for (auto [entry, end] = by_address_.equal_range(memory.addr); entry != end; ++entry) {
            if (entry->second->lies_in(memory))
                entry->second->held_in = checks_;
        }
    }

    std::list<watch> watches_;
    std::unordered_multimap<const void *, watch *> by_address_;
    std::uint64_t checks_ = 0;
};

/* The size of each region, by its start. */
using region_sizes = std::multimap<std::uintptr_t, std::size_t>;

/* The region of the latest result, in which the next one is likely to lie too. */
class region_cache
{
  public:
    bool holds(const void *addr) const noexcept
    {
        return reinterpret_cast<std::uintptr_t>(addr) - start_ < size_;
    }

    /* Loads the last region that starts at or before `addr`, and tells whether that holds it. */
    bool load(const region_sizes &regions, const void *addr) noexcept
    {
        auto next = regions.upper_bound(reinterpret_cast<std::uintptr_t>(addr));
        if (next != regions.begin())
            std::tie(start_, size_) = *--next;
        return holds(addr);
    }

  private:
    std::uintptr_t start_ = 0;
    std::size_t size_ = 0;
};

/* Tracks the queued results that go to unregistered objects, which an exception may have destroyed
 * while it unwound the stack. `errors` is how many the context and its queues have thrown. */
class loose_results
{
  public:
    bool exist() const noexcept
    {
        return thread_ != nullptr;
    }
    void add(std::uint64_t errors) noexcept
    {
        errors_ = errors;
        thread_ = &errors_thrown;
        thread_errors_ = errors_thrown;
    }

    /* The thread's count of errors also covers those that know no context, such as rdma::slice's.
     */
    bool are_suspect(std::uint64_t errors) const noexcept
    {
        return exist() && (errors_ != errors ||
                           (thread_ == &errors_thrown && thread_errors_ != errors_thrown));
    }
    void confirm(std::uint64_t errors) noexcept
    {
        if (exist())
            add(errors);
    }

  private:
    std::uint64_t errors_ = 0;
    const std::uint64_t *thread_ = nullptr;
    std::uint64_t thread_errors_ = 0;
};

/* All that a transfer changes in this interface. The context and each thread queue have their own,
 * in cache lines of its own. */
struct alignas(64) queue_state {
    rdma_t *handle = nullptr;
    region_cache recent;
    loose_results results;
};

/* A context, shared by everything that was made from it. */
class state
{
  public:
    explicit state(MPI_Comm comm)
    {
        const rdma_error_handler_t ignore = [](rdma_status_t, const char *, void *) {};
        if (const rdma_status_t status = rdma_init_with_handler(comm, ignore, nullptr, &ctx_))
            throw error(status, rdma_last_error(nullptr));
        own.handle = ctx_;
    }
    state(const state &) = delete;
    state &operator=(const state &) = delete;

    ~state()
    {
        if (ctx_)
            rdma_finalize_later(ctx_);
    }

    void finalize()
    {
        if (!ctx_)
            return;
        check(rdma_finalize(ctx_));
        ctx_ = nullptr;
    }

    rdma_t *get(const char *call) const
    {
        if (!ctx_)
            refuse(nullptr, RDMA_ERR_ARGUMENT, call, "the context has been finalised");
        return ctx_;
    }

    void check(rdma_status_t status, const rdma_t *queue)
    {
        if (status == RDMA_SUCCESS)
            return;
        errors_++;
        throw error(status, rdma_last_error(ctx_ ? queue : nullptr));
    }
    void check(rdma_status_t status)
    {
        check(status, ctx_);
    }

    queue_state &thread_queue(int index)
    {
        queue_state fresh;
        if (const rdma_status_t status =
                rdma_thread_queue(get("rdma_thread_queue"), index, &fresh.handle)) {
            errors_++;
            throw error(status, rdma_last_error(nullptr)); /* which is this thread's own */
        }
        const std::lock_guard<std::mutex> lock(threads_mutex_);
        return threads_.insert(std::make_pair(index, fresh)).first->second;
    }

    /* Notes that a fence will write to `addr`. */
    void await(queue_state &queue, loose_results &results, const void *addr) noexcept
    {
        if (!results.exist() && addr && !queue.recent.holds(addr))
            add_if_loose(queue, results, addr);
    }

    /* Follows each call that completes or drops all transfers. */
    void forget_transfers() noexcept
    {
        each_queue([](queue_state &queue) { queue.results = {}; });
    }

    void confirm_results() noexcept
    {
        collectives.confirm(errors_);
        each_queue([&](queue_state &queue) { queue.results.confirm(errors_); });
    }

    void verify_results(const char *call)
    {
        const std::uint64_t errors = errors_;
        bool suspect = collectives.are_suspect(errors);
        each_queue([&](queue_state &queue) { suspect |= queue.results.are_suspect(errors); });
        if (suspect)
            refuse(ctx_, RDMA_ERR_BUSY, call,
                   "results or gets into unregistered objects were queued before an error was "
                   "thrown; call ",
                   fence_open ? "" : "discard(), or ", "confirm() if those objects still exist");
    }

    /* A plan's waits advance an open fence. Unlike a fence, they may run beside thread_queue(). */
    void verify_open_fence(const char *call)
    {
        if (!fence_open)
            return;
        const std::lock_guard<std::mutex> lock(threads_mutex_);
        verify_results(call);
    }

    /* Comes before each call that may read or write registered memory. */
    rdma_t *verified(const char *call)
    {
        rdma_t *ctx = get(call);
        verify_results(call);
        if (const watch *lost = watched.find_lost())
            refuse(ctx, RDMA_ERR_UNREGISTERED, call, "a container of ", lost->count,
                   " elements has moved or shrunk since it was registered; release its region and "
                   "register it again");
        return ctx;
    }

    /* Waits for nobody. With `force`, it can fail only if the context has. */
    rdma_status_t give_up(const resource &held, bool force) noexcept
    {
        if (!ctx_)
            return RDMA_SUCCESS;
        return held.plan ? rdma_halo_destroy_later(held.plan, force)
                         : rdma_deregister_later(ctx_, held.slot, force);
    }

    region_sizes::iterator add_region(const void *addr, std::size_t bytes)
    {
        return regions_.emplace(reinterpret_cast<std::uintptr_t>(addr), bytes);
    }
    void remove_region(region_sizes::iterator gone) noexcept
    {
        regions_.erase(gone);
        each_queue([](queue_state &queue) { queue.recent = {}; });
    }

    queue_state own;
    loose_results collectives; /* which a peer fence leaves queued */
    watchlist watched;
    bool fence_open = false;
    bool peers_only = false; /* of the open fence */

  private:
    /* The library also knows of enclosing regions, and of those that C calls have registered. A
     * thread queue can ask it about the global ones only. */
    [[gnu::noinline]] void add_if_loose(queue_state &queue, loose_results &results,
                                        const void *addr) noexcept
    {
        if (queue.recent.load(regions_, addr))
            return;
        rdma_slot_t slot = 0;
        std::size_t offset = 0;
        const rdma_status_t found = &queue == &own
                                        ? rdma_find(ctx_, addr, nullptr, nullptr)
                                        : rdma_find_slot(queue.handle, addr, &slot, &offset);
        if (found != RDMA_SUCCESS)
            results.add(errors_);
    }

    template <class Visit> void each_queue(Visit visit)
    {
        visit(own);
        for (auto &entry : threads_)
            visit(entry.second);
    }

    rdma_t *ctx_ = nullptr;
    region_sizes regions_;
    std::atomic<std::uint64_t> errors_ = 0;
    std::map<int, queue_state> threads_; /* by index */
    std::mutex threads_mutex_;
};

inline state &alive(const std::shared_ptr<state> &shared, const char *call)
{
    if (!shared)
        refuse(nullptr, RDMA_ERR_ARGUMENT, call, "the object is empty: released, or moved from");
    return *shared;
}

/* The base of everything that owns a resource. */
class owner
{
  public:
    owner() noexcept = default;
    owner(owner &&other) noexcept
    {
        take(other);
    }
    owner &operator=(owner &&other) noexcept
    {
        if (this != &other) {
            const owner old(std::move(*this));
            take(other);
        }
        return *this;
    }
    ~owner()
    {
        if (state_)
            state_->give_up(held_, true);
        let_go();
    }

    /** What the destructor does, but it throws and keeps the object while that is in use. */
    void release()
    {
        if (state_)
            state_->check(state_->give_up(held_, false));
        let_go();
    }

    /** False if it was default-constructed, moved from or released. */
    explicit operator bool() const noexcept
    {
        return state_ != nullptr;
    }

  protected:
    template <class Create>
    owner(const std::shared_ptr<state> &shared, const char *call, Create create) : state_(shared)
    {
        const rdma_status_t status = create(alive(shared, call).get(call), held_);
        state_->check(status);
    }

    /* On the context of `model`. */
    template <class Create>
    owner(const owner &model, const char *call, Create create) : owner(model.state_, call, create)
    {
    }

    void note_bytes(std::size_t bytes)
    {
        cached_ = state_->add_region(held_.addr, bytes);
    }

    void keep_watch(const watch &container)
    {
        watch_ = state_->watched.add(container);
    }

    const resource &held(const char *call) const
    {
        alive(state_, call).get(call);
        return held_;
    }

    /* Call held() first, which checks that there is a state. */
    state &shared() const noexcept
    {
        return *state_;
    }

  private:
    void take(owner &other) noexcept
    {
        state_ = std::move(other.state_);
        held_ = other.held_;
        cached_ = std::exchange(other.cached_, {});
        watch_ = std::exchange(other.watch_, {});
        if (watch_)
            state_->watched.forget_if_shell(*watch_);
    }

    void let_go() noexcept
    {
        if (watch_)
            state_->watched.remove(*watch_);
        if (cached_)
            state_->remove_region(*cached_);
        watch_.reset();
        cached_.reset();
        state_.reset();
    }

    std::shared_ptr<state> state_;
    resource held_;
    std::optional<region_sizes::iterator> cached_;
    std::optional<watchlist::handle> watch_;
};

} // namespace rdma::detail

#endif
