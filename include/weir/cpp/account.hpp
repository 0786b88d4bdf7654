/* An owner for an account. */
#ifndef WEIR_CPP_ACCOUNT_HPP
#define WEIR_CPP_ACCOUNT_HPP

#include <weir/account.h>
#include <weir/cpp/buffer.hpp>

namespace weir {

/** Owns a share of a buffer pool's budget. Its buffers may outlive it, but its chains may not. */
class account {
public:
    /** One that refuses every request, until another is moved to it. */
    account() noexcept = default;

    /** These open it within the budget, or within another account. A limit of 0 is none. */
    account(buffer_pool &pool, std::size_t limit, std::size_t guaranteed = 0)
        : account(pool.get(), config_of(nullptr, limit, guaranteed)) {}

    account(account &parent, std::size_t limit, std::size_t guaranteed = 0)
        : account(parent ? weir_account_pool(parent.get()) : nullptr,
                  config_of(parent.get(), limit, guaranteed)) {}

    account(buffer_pool &pool, const weir_account_config &config) : account(pool.get(), config) {}

    /** False once moved from, or if opening it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return account_ != nullptr; }

    weir_account *get() const noexcept { return account_.get(); }

    /** Takes a buffer of `size` bytes, as weir_account_acquire() does. */
    [[nodiscard]] buffer acquire(std::size_t size) {
        return detail::or_fail(try_acquire(size), get(), "weir_account_acquire");
    }

    /** As acquire(), but empty if none is to be had. */
    [[nodiscard]] buffer try_acquire(std::size_t size) {
        buffer taken;
        if (int error = get() ? weir_account_acquire(get(), size, taken.get()) : EINVAL)
            detail::refuse(error);
        return taken;
    }

    /** These return 0 or an error number, as the C functions of the same names do. */
    [[nodiscard]] int adopt(buffer &taken) { return call(weir_account_adopt, taken.get()); }

    [[nodiscard]] int charge(std::size_t bytes) { return call(weir_account_charge, bytes); }

    int uncharge(std::size_t bytes) { return call(weir_account_uncharge, bytes); }

    int set_limit(std::size_t limit) { return call(weir_account_set_limit, limit); }

    /** As weir_account_refused_by(). Compare it with get(). */
    weir_account *refused_by() const noexcept {
        return get() ? weir_account_refused_by(get()) : nullptr;
    }

    /** The `context` of its config. */
    void *context() const noexcept { return get() ? weir_account_context(get()) : nullptr; }

    /** Its counters, which are zero once it is moved from. */
    weir_account_stats stats() const noexcept {
        weir_account_stats counts{};
        if (get())
            weir_account_get_stats(get(), &counts);
        return counts;
    }

private:
    account(weir_bufpool *pool, const weir_account_config &config)
        : account_(detail::or_fail(pool ? weir_account_open(pool, &config) : detail::refuse(), pool,
                                   "weir_account_open", "the guarantee or the parent is unfit")) {}

    static weir_account_config config_of(weir_account *parent, std::size_t limit,
                                         std::size_t guaranteed) noexcept {
        weir_account_config config{};
        config.parent = parent;
        config.limit = limit;
        config.guaranteed = guaranteed;
        return config;
    }

    template <class Argument>
    int call(int (*function)(weir_account *, Argument), Argument argument) {
        return get() ? function(get(), argument) : EINVAL;
    }

    detail::owner<weir_account, weir_account_close> account_;
};

/** Calls `visit(weir_account *)` as weir_each_account() does. An exception ends the program. */
template <class Visit>
void each_account(buffer_pool &pool, Visit visit) noexcept {
    auto show = [](weir_account *shown, void *function) noexcept {
        (*static_cast<Visit *>(function))(shown);
        return 0;
    };
    if (pool.get())
        weir_each_account(pool.get(), show, &visit);
}

} // namespace weir

#endif
