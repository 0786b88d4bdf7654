/* co_await for an object, a buffer or a block. It needs C++20, and allocates nothing.
 *
 * If the answer is there at once, or comes before the coroutine has suspended, it goes straight on.
 * Otherwise `resume(coroutine)` is called once, on the thread that ends the wait and from inside
 * its call: a release, a shutdown or a request to stop. It should hand the coroutine to a
 * scheduler, and must neither throw nor wait for it.
 *
 * To end a wait early, use until(). A coroutine that waits may also be destroyed, but only while no
 * call that could end its wait is in progress, on any thread. Whatever it was given goes back. A
 * coroutine that resume_inline runs is itself inside such a call, so it must use until(). */
#ifndef WEIR_CPP_AWAIT_HPP
#define WEIR_CPP_AWAIT_HPP

#include <weir/cpp/account.hpp>
#include <weir/cpp/heap.hpp>
#include <weir/cpp/pool.hpp>
#include <weir/cpp/recycler.hpp>
#include <weir/cpp/waiting.hpp>

#ifdef WEIR_COROUTINES
#include <tuple>

namespace weir {

struct inline_resumer {
    void operator()(std::coroutine_handle<> coroutine) const { coroutine.resume(); }
};

/** As `resume`: runs the coroutine inside the call that ended its wait, as a `ready` callback. */
constexpr inline_resumer resume_inline{};

namespace detail {

/* `Self` has answered(). */
template <class Self>
class slot_request {
public:
    explicit slot_request(weir_pool *pool) noexcept : pool_(pool) {}

    int attempt() noexcept {
        void *slot = nullptr;
        int error = pool_ ? weir_acquire_timed(pool_, 0, &slot) : EINVAL;
        return static_cast<Self *>(this)->answered(slot, error == ENOBUFS ? EAGAIN : error);
    }

    int ask(weir_waiter *waiter) noexcept {
        void *slot;
        int error = weir_acquire_async(pool_, waiter, &slot);
        return static_cast<Self *>(this)->answered(slot, error);
    }

protected:
    static int outcome(int error) noexcept { return error == EAGAIN ? EINPROGRESS : error; }

    weir_pool *pool_;
};

/* Its slot holds no T until the coroutine goes on, so it is hidden from walks until then. */
template <class T, unsigned Flags, class Arguments>
class make_request : public slot_request<make_request<T, Flags, Arguments>> {
public:
    make_request(weir_pool *from, Arguments given)
        : slot_request<make_request>(from), arguments_(std::move(given)), slot_(nullptr, {from}) {}

    int ask(weir_waiter *waiter) noexcept {
        weir_hide_answers_(waiter);
        return slot_request<make_request>::ask(waiter);
    }

    int answered(void *slot, int error) noexcept {
        if (slot)
            weir_set_live_(this->pool_, slot, false);
        slot_.reset(slot);
        return this->outcome(error);
    }

    auto finish() {
        if (slot_)
            weir_set_live_(this->pool_, slot_.get(), true);
        auto make = [pool = this->pool_, slot = slot_.release()](auto &&...args) {
            return construct_in<T, Flags>(pool, slot, std::forward<decltype(args)>(args)...);
        };
        return typename weir::pool<T, Flags>::pointer(std::apply(make, std::move(arguments_)),
                                                      pool_deleter<T, Flags>(this->pool_));
    }

private:
    struct release {
        weir_pool *pool;

        void operator()(void *slot) const noexcept {
            weir_set_live_(pool, slot, true);
            weir_release(pool, slot);
        }
    };

    Arguments arguments_;
    std::unique_ptr<void, release> slot_;
};

template <class T>
class borrow_request : public slot_request<borrow_request<T>> {
public:
    explicit borrow_request(recycler<T> &from) noexcept
        : slot_request<borrow_request>(from.get()), left_(&from.thrown),
          object_(nullptr, typename recycler<T>::returner(from.get())) {}

    int answered(void *slot, int error) noexcept {
        object_.reset(slot ? std::launder(static_cast<T *>(slot)) : nullptr);
        thrown_ = left_->take(error);
        return this->outcome(error);
    }

    typename recycler<T>::pointer finish() {
        rethrow(thrown_);
        return std::move(object_);
    }

private:
    thrown_by_hooks *left_;
    typename recycler<T>::pointer object_;
    std::exception_ptr thrown_;
};

/* A budget only says when there is room, and another may take that first. */
template <class Source, class Owner, auto Acquire, auto Notify>
struct room_request {
    int attempt() noexcept {
        int error = source ? Acquire(source, size, taken) : EINVAL;
        return error == ENOBUFS ? EINPROGRESS : error;
    }

    int ask(weir_waiter *waiter) noexcept {
        int error;
        while ((error = attempt()) == EINPROGRESS && (error = Notify(source, size, waiter)) == 0)
            continue;
        return error;
    }

    int answered(void *, int error) noexcept { return error ? error : EINPROGRESS; }

    Owner finish() noexcept { return std::move(taken); }

    Source *source;
    std::size_t size;
    Owner taken{};
};

inline int take_buffer(weir_bufpool *pool, std::size_t size, buffer &taken) noexcept {
    return weir_buf_acquire(pool, size, taken.get());
}

inline int take_charged(weir_account *account, std::size_t size, buffer &taken) noexcept {
    return weir_account_acquire(account, size, taken.get());
}

inline int take_block(weir_heap *from, std::size_t size, heap::block &taken) noexcept {
    void *bytes = nullptr;
    int error = weir_alloc_timed(from, size, 0, &bytes);
    taken = heap::block(static_cast<std::byte *>(bytes), heap::deleter(from));
    return error;
}

} // namespace detail

/**
 * Waits for a slot, as weir_acquire_async() does, and makes a T in it once the coroutine goes on.
 *
 * It keeps copies of `args`; std::ref passes a reference.
 */
template <class T, unsigned Flags, class Resume, class... Args>
auto async_make(pool<T, Flags> &from, Resume resume, Args &&...args) {
    using arguments = decltype(std::make_tuple(std::forward<Args>(args)...));
    return awaitable(detail::make_request<T, Flags, arguments>(
                         from.get(), arguments(std::forward<Args>(args)...)),
                     std::move(resume));
}

/** Waits to borrow an object. If one must be built, that runs on the thread that made the room. */
template <class T, class Resume>
auto async_acquire(recycler<T> &from, Resume resume) {
    return awaitable(detail::borrow_request<T>(from), std::move(resume));
}

/** Waits for a buffer of `size` bytes, with weir_bufpool_notify(). */
template <class Resume>
auto async_acquire(buffer_pool &from, Resume resume, std::size_t size) {
    using request =
        detail::room_request<weir_bufpool, buffer, detail::take_buffer, weir_bufpool_notify>;
    return awaitable(request{from.get(), size}, std::move(resume));
}

/** The same through an account, which ends the wait with ECANCELED if it is closed. */
template <class Resume>
auto async_acquire(account &from, Resume resume, std::size_t size) {
    using request =
        detail::room_request<weir_account, buffer, detail::take_charged, weir_account_notify>;
    return awaitable(request{from.get(), size}, std::move(resume));
}

/** The same for `size` bytes of a heap. */
template <class Resume>
auto async_allocate(heap &from, Resume resume, std::size_t size) {
    using request =
        detail::room_request<weir_heap, heap::block, detail::take_block, weir_heap_notify>;
    return awaitable(request{from.get(), size}, std::move(resume));
}

} // namespace weir

#endif
#endif
