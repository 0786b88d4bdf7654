/* The awaiter behind every co_await of <weir/cpp/await.hpp>. It needs C++20. */
#ifndef WEIR_CPP_WAITING_HPP
#define WEIR_CPP_WAITING_HPP

#include <weir/cpp/base.hpp>

#if defined(__cpp_impl_coroutine) && __has_include(<coroutine>)
#include <atomic>
#include <coroutine>
#include <optional>
#if __has_include(<stop_token>)
#include <stop_token>
#endif

/** Defined where there is co_await. */
#define WEIR_COROUTINES 1

namespace weir {

/** What a co_await gives: an owner and 0, or an empty owner and an error number. */
template <class T>
struct [[nodiscard]] result {
    T value;
    int error;
};

namespace detail {

/* A Request has four members:
 *
 *   attempt()                tries without waiting; EINPROGRESS if a wait could help
 *   ask(waiter)              as weir_acquire_async()
 *   answered(object, error)  takes what `ready` got; EINPROGRESS if it must ask again
 *   finish()                 makes the owner, on the thread that resumed the coroutine
 *
 * Its destructor gives back what it got, if finish() never ran.
 *
 * Three things happen to a wait, in any order and on any threads: the coroutine suspends, `ready`
 * runs, and a stop is requested. Each sets its bit and `busy`. Whoever found `busy` clear acts on
 * all the bits, including any that are set meanwhile, and the others leave at once. So only one
 * thread at a time uses the waiter, none blocks, and exactly one ends the wait. `busy` then stays
 * set. An answer that comes before the suspension is just a bit that await_suspend() finds. */
template <class Request, class Resume>
class awaiter {
public:
    template <class... Token>
    awaiter(Request &&request, Resume &&resume, Token &&...token)
        : request_(std::move(request)), resume_(std::move(resume)) {
#ifdef __cpp_lib_jthread
        (stop_.emplace(std::forward<Token>(token), on_stop{this}), ...);
#endif
    }

    awaiter(const awaiter &) = delete;
    awaiter &operator=(const awaiter &) = delete;

    ~awaiter() {
#ifdef __cpp_lib_jthread
        stop_.reset(); /* waits for the callback, if another thread is in it */
#endif
        if (queued_)
            weir_waiter_cancel(&waiter_);
    }

    bool await_ready() {
        /* Only a hint: a stop that this misses is found by act(). */
        error_ = events_.load(std::memory_order_relaxed) & stop ? ECANCELED : request_.attempt();
        return error_ != EINPROGRESS;
    }

    bool await_suspend(std::coroutine_handle<> coroutine) noexcept {
        coroutine_ = coroutine;
        waiter_.context = this;
        waiter_.ready = [](weir_waiter *waiter, void *object, int error) {
            auto *self = static_cast<awaiter *>(waiter->context);
            self->answer_ = {object, error};
            self->raise(answer);
        };
        return !act();
    }

    auto await_resume() { return result<decltype(request_.finish())>{request_.finish(), error_}; }

private:
    enum : unsigned { busy = 1, answer = 2, stop = 4 };

    void raise(unsigned event) noexcept {
        /* Pairs with both operations in act(): it publishes the answer, and takes over the wait. */
        if (events_.fetch_or(event | busy, std::memory_order_acq_rel) & busy || !act())
            return;
        Resume resume = std::move(resume_); /* the coroutine may end, and this with it */
        resume(std::coroutine_handle<>(coroutine_));
    }

    /* True if the wait is over. After false, another thread may already have destroyed this. */
    bool act() noexcept {
        for (;;) {
            /* Acquire: pairs with raise(), which wrote the answer. */
            unsigned events = events_.exchange(busy, std::memory_order_acquire);
            stopped_ = stopped_ || events & stop;
            if (events & answer) {
                queued_ = false;
                /* After a stop, ETIMEDOUT says that its cancel just missed an unfit object. */
                bool missed = stopped_ && answer_.error == ETIMEDOUT;
                error_ = request_.answered(answer_.object, missed ? ECANCELED : answer_.error);
            }
            if (error_ == EINPROGRESS && stopped_) {
                /* It also gives up room that was kept for a construction. */
                if (weir_waiter_cancel(&waiter_) || !queued_)
                    error_ = ECANCELED;
            } else if (error_ == EINPROGRESS && !queued_) {
                error_ = request_.ask(&waiter_);
            }
            queued_ = error_ == EINPROGRESS;
            if (!queued_)
                return true;
            /* Release: pairs with raise(), whose thread goes on from here. */
            events = busy;
            if (events_.compare_exchange_strong(events, 0, std::memory_order_release,
                                                std::memory_order_relaxed))
                return false;
        }
    }

    Request request_;
    Resume resume_;
    std::coroutine_handle<> coroutine_;
    weir_waiter waiter_{};

    struct {
        void *object;
        int error;
    } answer_{};

    std::atomic<unsigned> events_{busy}; /* the coroutine itself acts first */
    int error_ = 0;
    bool queued_ = false; /* `ready` is yet to be acted on */
    bool stopped_ = false;

#ifdef __cpp_lib_jthread
    struct on_stop {
        awaiter *self;

        void operator()() const noexcept { self->raise(stop); }
    };

    std::optional<std::stop_callback<on_stop>> stop_;
#endif
};

} // namespace detail

/** A request that has not been made yet. co_await makes it, once, and gives a weir::result. */
template <class Request, class Resume>
class [[nodiscard]] awaitable {
public:
    awaitable(Request request, Resume resume)
        : request_(std::move(request)), resume_(std::move(resume)) {}

#ifdef __cpp_lib_jthread
    /** Ends the wait with ECANCELED when a stop is requested, unless its answer is on the way. */
    awaitable until(std::stop_token token) && {
        token_ = std::move(token);
        return std::move(*this);
    }
#endif

    detail::awaiter<Request, Resume> operator co_await() && {
#ifdef __cpp_lib_jthread
        return {std::move(request_), std::move(resume_), std::move(token_)};
#else
        return {std::move(request_), std::move(resume_)};
#endif
    }

private:
    Request request_;
    Resume resume_;
#ifdef __cpp_lib_jthread
    std::stop_token token_;
#endif
};

} // namespace weir

#endif
#endif
