/** @file
 *  Part of <rdma.hpp>: who releases what, and when. Nothing here is public.
 */
#ifndef LIBRDMA_CXX_OWNER_HPP
#define LIBRDMA_CXX_OWNER_HPP

#include "../rdma_halo.h"
#include "view.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <list>

namespace rdma::detail
{

/* A region, a block or a plan. */
struct resource {
    enum { REGION, BLOCK, PLAN } kind = REGION;
    bool collective = true;
    rdma_slot_t slot = 0;
    rdma_halo_t *plan = nullptr;
    void *addr = nullptr;
    std::size_t size = 0;

    /* For memory that a container owns. Once the container is NULL, the memory counts as moved. */
    const void *container = nullptr;
    bool (*holds)(const void *container, const resource &memory) = nullptr;
};

/* A context, shared by everything that was made from it. Resources change lists by splicing, so
 * that no destructor allocates. */
class state
{
  public:
    using handle = std::list<resource>::iterator;

    explicit state(MPI_Comm comm)
    {
        const rdma_error_handler_t ignore = [](rdma_status_t, const char *, void *) {};
        if (const rdma_status_t status = rdma_init_with_handler(comm, ignore, nullptr, &ctx_))
            throw error(status, rdma_last_error(nullptr));
    }
    state(const state &) = delete;
    state &operator=(const state &) = delete;

    /* A process that meets us in another call is refused there and throws, so asking again ends. */
    ~state()
    {
        if (!ctx_ || unwinding())
            return;
        rdma_status_t status = RDMA_ERR_MISMATCH;
        while (status == RDMA_ERR_MISMATCH)
            status = rdma_finalize(ctx_);
        if (status)
            complain();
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

    void check(rdma_status_t status)
    {
        if (status == RDMA_SUCCESS)
            return;
        failed_ = failed_ || status == RDMA_ERR_TIMEOUT || status == RDMA_ERR_MPI;
        throw error(status, rdma_last_error(ctx_));
    }

    /* Comes before each call that waits for others, who may be waiting in a destructor. */
    rdma_t *settled(const char *call)
    {
        rdma_t *ctx = get(call);
        if (const rdma_status_t status = free_overdue())
            refuse(ctx, status, call,
                   "a destroyed region or plan cannot be released: ", rdma_last_error(ctx));
        return ctx;
    }

    /* Comes before each call that may read or write registered memory. */
    rdma_t *verified(const char *call)
    {
        rdma_t *ctx = settled(call);
        for (const resource &memory : watched_) {
            if (has_moved(memory))
                refuse(ctx, RDMA_ERR_UNREGISTERED, call, "a container of ", memory.size,
                       " bytes has moved or shrunk since it was registered; release its region and "
                       "register it again");
        }
        return ctx;
    }

    /* `create` fills in the resource, which is allocated first so that nothing can fail after. */
    template <class Create> handle add(const char *call, bool collective, Create create)
    {
        std::list<resource> fresh(1);
        const auto added = fresh.begin();
        added->collective = collective;
        check(create(collective ? settled(call) : get(call), *added));
        list_of(*added).splice(list_of(*added).end(), fresh);
        return added;
    }

    void release(handle held)
    {
        if (ctx_ && held->collective)
            settled("rdma::release");
        if (ctx_)
            check(free(*held));
        list_of(*held).erase(held);
    }

    /* The others may not be unwinding, so nothing waits for them then. */
    void destroy(handle held) noexcept
    {
        const bool put_off =
            ctx_ && held->collective && (unwinding() || free_overdue() != RDMA_SUCCESS);
        if (!ctx_ || (!put_off && free(*held) == RDMA_SUCCESS))
            list_of(*held).erase(held);
        else
            overdue_.splice(overdue_.end(), list_of(*held), held);
    }

    /* A container that moves together with its region leaves a shell that will soon be gone. */
    void forget_if_moved(handle held) noexcept
    {
        if (held->container && has_moved(*held))
            held->container = nullptr;
    }

  private:
    bool unwinding() const noexcept
    {
        return std::uncaught_exceptions() > exceptions_;
    }

    std::list<resource> &list_of(const resource &held) noexcept
    {
        return held.holds ? watched_ : others_;
    }

    /* Registered containers may swap their memory, as double buffers do. */
    bool has_moved(const resource &memory) const noexcept
    {
        const auto holds = [&](const resource &other) {
            return other.container && other.holds(other.container, memory);
        };
        return !holds(memory) && std::none_of(watched_.begin(), watched_.end(), holds);
    }

    rdma_status_t free(const resource &held) noexcept
    {
        if (held.kind == resource::PLAN)
            return rdma_halo_destroy(held.plan);
        return held.kind == resource::BLOCK ? rdma_free(ctx_, held.addr)
                                            : rdma_deregister(ctx_, held.slot);
    }

    /* Makes the calls that destructors have left out. */
    rdma_status_t free_overdue() noexcept
    {
        for (; !overdue_.empty(); overdue_.pop_front()) {
            if (const rdma_status_t status = free(overdue_.front()))
                return status;
        }
        return RDMA_SUCCESS;
    }

    /* The last destructor has no later call to throw from. MPI_Finalize has closed the context. */
    void complain() const noexcept
    {
        int finished = 0;
        MPI_Finalized(&finished);
        if (!finished && !failed_)
            std::fprintf(stderr, "%s\n", rdma_last_error(ctx_));
    }

    rdma_t *ctx_ = nullptr;
    int exceptions_ = std::uncaught_exceptions();
    bool failed_ = false;
    std::list<resource> watched_, others_;
    std::list<resource> overdue_; /* destroyed but not released, in the order of destruction */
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
            state_->destroy(held_);
    }

    /** What the destructor does, but now and with an exception for an error. */
    void release()
    {
        if (state_)
            state_->release(held_);
        state_.reset();
    }

    /** False if it was default-constructed, moved from or released. */
    explicit operator bool() const noexcept
    {
        return state_ != nullptr;
    }

  protected:
    template <class Create>
    owner(const std::shared_ptr<state> &shared, const char *call, bool collective, Create create)
        : state_(shared), held_(alive(shared, call).add(call, collective, create))
    {
    }

    const resource &held(const char *call) const
    {
        alive(state_, call).get(call);
        return *held_;
    }

    /* Only after held(). */
    state &shared() const noexcept
    {
        return *state_;
    }

  private:
    void take(owner &other) noexcept
    {
        state_ = std::move(other.state_);
        if (state_) {
            held_ = other.held_;
            state_->forget_if_moved(held_);
        }
    }

    std::shared_ptr<state> state_;
    state::handle held_{};
};

} // namespace rdma::detail

#endif
