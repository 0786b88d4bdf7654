/* A pool that keeps its objects constructed between uses. */
#ifndef WEIR_CPP_RECYCLER_HPP
#define WEIR_CPP_RECYCLER_HPP

#include <weir/cpp/base.hpp>

#include <forward_list>
#include <functional>
#include <mutex>

namespace weir {
namespace detail {

/* An exception cannot pass through the library. A hook leaves it here and fails with EIO, and the
 * acquire that ran the hook, which is on the same thread, throws it again. A thread-local variable
 * would keep a plugin loaded, and each module would have its own. */
class thrown_by_hooks {
public:
    /* In place of any that the thread left before, as weir_maintain() may. */
    void leave(std::exception_ptr thrown) {
        take(EIO);
        std::lock_guard<std::mutex> lock(mutex_);
        left_.emplace_front(this_thread(), std::move(thrown));
    }

    std::exception_ptr take(int error) noexcept {
        std::exception_ptr thrown;
        if (error != EIO)
            return thrown;
        std::lock_guard<std::mutex> lock(mutex_);
        left_.remove_if([&](auto &entry) {
            return entry.first == this_thread() && (thrown = std::move(entry.second), true);
        });
        return thrown;
    }

private:
    WEIR_APART_ static const void *this_thread() noexcept { return &errno; }

    std::mutex mutex_;
    std::forward_list<std::pair<const void *, std::exception_ptr>> left_;
};

inline void rethrow([[maybe_unused]] const std::exception_ptr &thrown) {
#ifdef __cpp_exceptions
    if (thrown)
        std::rethrow_exception(thrown);
#endif
}

/* The pool's `context`. It passes the user's own on to the hooks that the user's config has. */
template <class T>
class recycler_hooks {
protected:
    template <class Build, class Reset>
    recycler_hooks(const weir_config &config, Build build, Reset reset) : given_(config) {
        build_ = [build = std::move(build)](void *where) {
            if constexpr (std::is_invocable_v<const Build &>)
                return ::new (where) T(build()), 0;
            else
                return build(where);
        };
        if constexpr (!std::is_null_pointer_v<Reset>)
            reset_ = [reset = std::move(reset)](T &object) -> bool {
                if constexpr (std::is_void_v<std::invoke_result_t<const Reset &, T &>>)
                    return std::invoke(reset, object), true;
                else
                    return std::invoke(reset, object);
            };
    }

    weir_config hooked_config() noexcept {
        weir_config config = fitted(given_, sizeof(T), alignof(T));
        config.context = this;
        if (!config.max_idle_ns && !config.max_lifetime_ns && !config.validate)
            config.flags |= WEIR_UNMETERED; // so that its hits are inline
        config.construct = on_construct;
        config.destruct = [](void *object, void *) { typed(object)->~T(); };
        if (reset_)
            config.reset = [](void *object, void *self) noexcept -> int {
                return !of(self).reset_(*typed(object));
            };
        pass_on<&weir_config::grow, std::size_t>(config);
        pass_on<&weir_config::on_misuse, const weir_misuse *>(config);
        pass_on<&weir_config::validate, void *>(config);
        pass_on<&weir_config::on_leak, const weir_leak *>(config);
        pass_on<&weir_config::on_acquire, void *, std::size_t, const char *>(config);
        pass_on<&weir_config::on_release, void *, const char *>(config);
        return config;
    }

    static T *typed(void *object) noexcept { return std::launder(static_cast<T *>(object)); }

    thrown_by_hooks thrown;

private:
    static recycler_hooks &of(void *self) noexcept { return *static_cast<recycler_hooks *>(self); }

    template <auto Hook, class... Args>
    void pass_on(weir_config &config) noexcept {
        if (given_.*Hook)
            config.*Hook = [](Args... args, void *self) {
                return (of(self).given_.*Hook)(args..., of(self).given_.context);
            };
    }

    static int on_construct(void *where, void *self) noexcept {
#ifdef __cpp_exceptions
        try {
            int error = of(self).build_(where);
            of(self).thrown.take(error); /* or an older one would pass for the cause */
            return error;
        } catch (...) {
            try {
                of(self).thrown.leave(std::current_exception());
            } catch (const std::bad_alloc &) {
                return ENOMEM;
            }
            return EIO;
        }
#else
        return of(self).build_(where);
#endif
    }

    weir_config given_;
    std::function<int(void *)> build_;
    std::function<bool(T &)> reset_;
};

template <class T>
class borrow_request;

} // namespace detail

/**
 * A pool of costly objects: each is constructed once, lent many times, and destructed when it is
 * discarded, trimmed or aged out, or the recycler goes. A recycler cannot be moved.
 */
template <class T>
class recycler : detail::recycler_hooks<T>, public detail::storage {
    using hooks = detail::recycler_hooks<T>;
    friend detail::borrow_request<T>;

public:
    /** Gives an object back, on any thread. */
    class returner {
    public:
        returner() noexcept = default;

        explicit returner(weir_pool *to) noexcept : pool_(to) {}

        void operator()(T *object) const noexcept {
            if (pool_)
                weir_release(pool_, object);
        }

        weir_pool *pool() const noexcept { return pool_; }

    private:
        weir_pool *pool_ = nullptr;
    };

    using pointer = std::unique_ptr<T, returner>;

    /** Objects are T(), with no limit. */
    recycler() : recycler(0) {}

    /** Objects are T(). The first argument is a capacity or a config, as for weir::pool. */
    explicit recycler(std::size_t capacity) : recycler(detail::bounded(capacity)) {}

    explicit recycler(const weir_config &config) : recycler(config, [] { return T(); }) {}

    /**
     * `build()` returns a T, which need not be movable; what it throws, the acquire throws. To fail
     * without exceptions, `build(where)` constructs one there and returns 0, or an error number.
     *
     * `reset(object)` runs on every release, and must not throw. If it returns false, the object is
     * discarded. Both are called as const, on several threads at once.
     */
    template <class Build, class Reset = std::nullptr_t>
    recycler(const weir_config &config, Build build, Reset reset = nullptr)
        : hooks(config, std::move(build), std::move(reset)) {
        bool taken = config.construct || config.start_construct || config.reset ||
                     config.start_reset || config.destruct;
        const char *why = "construct, start_construct, reset, start_reset and destruct must be "
                          "null in a recycler's config";
        if (!create(hooks::hooked_config(), taken ? why : nullptr))
            detail::fail(rethrown(detail::last_error()), "weir_create");
    }

    template <class Build, class Reset = std::nullptr_t>
    recycler(std::size_t capacity, Build build, Reset reset = nullptr)
        : recycler(detail::bounded(capacity), std::move(build), std::move(reset)) {}

    recycler(const recycler &) = delete;
    recycler &operator=(const recycler &) = delete;

    /** Borrows an object, as weir_acquire() does. */
    [[nodiscard]] WEIR_HOT_ pointer acquire() {
        return detail::or_fail(try_acquire(), get(), "weir_acquire");
    }

    /** As acquire(), but empty if none is to be had. */
    [[nodiscard]] WEIR_HOT_ pointer try_acquire() {
        return lend(get() ? weir_acquire(get()) : detail::refuse());
    }

    /** As try_acquire(), but waits for a release, as weir_acquire_timed() does. */
    [[nodiscard]] WEIR_HOT_ pointer try_acquire_for(timeout limit) {
        return lend(acquire_for(limit));
    }

    /** Destructs a borrowed object instead of giving it back, as weir_discard() does. */
    static void discard(pointer object) noexcept {
        if (weir_pool *pool = object.get_deleter().pool())
            weir_discard(pool, object.release());
    }

private:
    int rethrown(int error) {
        detail::rethrow(hooks::thrown.take(error));
        return error;
    }

    pointer lend(void *object) {
        if (object)
            return pointer(hooks::typed(object), returner(get()));
        return detail::refuse(rethrown(detail::last_error()));
    }
};

} // namespace weir

#endif
