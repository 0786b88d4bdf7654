/* The cache hit of <weir/inline.h>, less the branches for flags that a pool's type rules out.
 * Everything here is private.
 *
 * The flags are only a guess at what a front says: a hook or a sanitizer changes its marks, and a
 * config may add flags. A wrong guess costs only a call. */
#ifndef WEIR_CPP_HIT_HPP
#define WEIR_CPP_HIT_HPP

#include <weir/cache.h>
#include <weir/cpp/base.hpp>

namespace weir::detail {

/* The two ways to a pool, through calls alone. */
struct thread_calls {
    weir_pool *pool;

    WEIR_HOT_ void *acquire() const { return weir_acquire(pool); }

    WEIR_HOT_ void release(void *slot) const noexcept { weir_release(pool, slot); }

    template <class Life>
    void destroy(void *slot, Life life) const noexcept {
        if (weir_check(pool, slot) == 0) {
            life.end();
            release(slot);
        }
    }
};

struct cache_calls {
    weir_pool *pool;
    weir_cache *cache;

    WEIR_HOT_ void *acquire() const { return weir_cache_acquire(cache); }

    WEIR_HOT_ void release(void *slot) const noexcept { weir_cache_release(cache, slot); }

    template <class Life>
    void destroy(void *slot, Life life) const noexcept {
        if (weir_check(pool, slot) == 0) {
            life.end();
            release(slot);
        }
    }
};

#if (defined(__GNUC__) || defined(__clang__)) && !defined(WEIR_NO_INLINE)

template <unsigned Flags>
struct marks {
    static constexpr bool compact = (Flags & WEIR_COMPACT) != 0;
    static constexpr bool none = (Flags & WEIR_UNCHECKED) != 0;
    static constexpr bool by_library = (Flags & WEIR_TRACK_LIVE) != 0;

    /* It tells the compiler which branch of inline.h follows. */
    WEIR_HOT_ static bool as_guessed(int64_t mark) noexcept {
        return WEIR_LIKELY_(compact ? mark < 0 : none ? mark == WEIR_NO_MARK_ : mark > 0);
    }

    WEIR_HOT_ static bool set_in_use(int32_t unmark, void *slot) noexcept {
        if (compact ? WEIR_LIKELY_(unmark == WEIR_FIRST_WORD_) : as_guessed(unmark))
            return weir_mark_in_use_(unmark, slot);
        return set_in_use_otherwise(unmark, slot);
    }

    WEIR_APART_ static bool set_in_use_otherwise(int32_t unmark, void *slot) noexcept {
        return weir_mark_in_use_(unmark, slot);
    }

    WEIR_HOT_ static bool set_free(const weir_front_ *front, void *slot) noexcept {
        return as_guessed(front->mark) && weir_mark_free_(front, slot);
    }

    /* These are weir_mark_free_() in two halves. The first changes nothing. */
    WEIR_HOT_ static bool could_set_free(const weir_front_ *front, const void *slot) noexcept {
        int64_t mark = front->mark;
        if (!as_guessed(mark))
            return false;
        if (none)
            return true;
        if (!WEIR_LIKELY_(weir_is_slot_(front, slot)))
            return false;
        if (!compact) {
            WEIR_PREFETCH_TO_WRITE_(trailer(mark, slot));
            return WEIR_LIKELY_(generation(mark, slot) % 2);
        }
        WEIR_PREFETCH_TO_WRITE_(static_cast<const weir_word_ *>(slot));
        int64_t first = *static_cast<const weir_word_ *>(slot);
        return WEIR_LIKELY_(first != mark) &&
               WEIR_LIKELY_(static_cast<uint32_t>(first) !=
                            __atomic_load_n(&front->blank, __ATOMIC_RELAXED));
    }

    WEIR_HOT_ static bool set_checked_free(int64_t mark, void *slot) noexcept {
        if (compact) {
            *static_cast<weir_word_ *>(slot) = mark;
        } else if (!none) {
            uint32_t now = generation(mark, slot); /* the destructor may have claimed its handle */
            if (!WEIR_LIKELY_(now % 2))
                return false;
            __atomic_store_n(trailer(mark, slot), now + 1, __ATOMIC_RELAXED);
        }
        return true;
    }

    WEIR_HOT_ static uint32_t *trailer(int64_t mark, const void *slot) noexcept {
        return weir_trailer_(slot, static_cast<uintptr_t>(mark));
    }

    WEIR_HOT_ static uint32_t generation(int64_t mark, const void *slot) noexcept {
        return __atomic_load_n(trailer(mark, slot), __ATOMIC_RELAXED);
    }
};

/* `Way` finds the front, afresh each time: a fiber may move to another thread in a destructor. */
template <class Way, unsigned Flags>
struct hit : Way {
    WEIR_HOT_ void *acquire() const {
        weir_front_ *front;
        void *slot;
        if (!this->find(&front) || !weir_pop_(front, &slot))
            return weir_acquire_miss_(this->pool, this->opened());
        if (!marks<Flags>::set_in_use(front->unmark, slot))
            return weir_hand_out_(this->pool, slot, true);
        return slot;
    }

    WEIR_HOT_ void release(void *slot) const noexcept {
        weir_front_ *front;
        if (!this->find(&front) || !marks<Flags>::set_free(front, slot))
            release_by_calls(*this, slot);
        else if (!weir_push_(front, slot))
            weir_release_miss_(this->pool, this->opened());
    }

    /* The pointer is checked once, before the destructor. */
    template <class Life>
    WEIR_HOT_ void destroy(void *slot, Life life) const noexcept {
        weir_front_ *front;
        if (!WEIR_LIKELY_(this->find(&front) && marks<Flags>::could_set_free(front, slot)))
            return destroy_by_calls(*this, slot, life);
        int64_t mark = front->mark;
        life.end();
        if (!WEIR_LIKELY_(this->find(&front) && front->mark == mark &&
                          marks<Flags>::set_checked_free(mark, slot)))
            weir_release_slow_(this->pool, this->opened(), slot);
        else if (!weir_push_(front, slot))
            weir_release_miss_(this->pool, this->opened());
    }

    WEIR_APART_ static void release_by_calls(Way way, void *slot) noexcept { way.release(slot); }

    template <class Life>
    WEIR_APART_ static void destroy_by_calls(Way way, void *slot, Life life) noexcept {
        way.destroy(slot, life);
    }
};

struct cache_front : cache_calls {
    WEIR_HOT_ bool find(weir_front_ **front) const noexcept {
        *front = &reinterpret_cast<weir_explicit_ *>(cache)->front;
        return true;
    }

    weir_cache *opened() const noexcept { return cache; }
};

template <unsigned Flags>
using by_cache = std::conditional_t<marks<Flags>::by_library, cache_calls, hit<cache_front, Flags>>;
#else
template <unsigned Flags>
using by_cache = cache_calls;
#endif

#ifdef WEIR_HAS_INLINE_THREAD_
struct thread_front : thread_calls {
    WEIR_HOT_ bool find(weir_front_ **front) const noexcept {
        return weir_find_front_(pool, weir_this_thread_(), front);
    }

    static weir_cache *opened() noexcept { return nullptr; }
};

template <unsigned Flags>
using by_thread =
    std::conditional_t<marks<Flags>::by_library, thread_calls, hit<thread_front, Flags>>;
#else
template <unsigned Flags>
using by_thread = thread_calls;
#endif

template <unsigned Flags>
WEIR_HOT_ by_thread<Flags> through(weir_pool *pool) noexcept {
    by_thread<Flags> way;
    way.pool = pool;
    return way;
}

template <unsigned Flags>
WEIR_HOT_ by_cache<Flags> through(weir_pool *pool, weir_cache *cache) noexcept {
    by_cache<Flags> way;
    way.pool = pool;
    way.cache = cache;
    return way;
}

/* Makes a T in a slot that was just acquired. If that throws, the slot goes back. */
template <class T, unsigned Flags, class... Args>
WEIR_HOT_ T *construct_in(weir_pool *from, void *slot, Args &&...args) {
    if (!slot)
        return nullptr;
    auto undo = [from](void *unused) { weir_release(from, unused); };
    std::unique_ptr<void, decltype(undo)> guard(slot, undo);
    T *object = lifetime<T, Flags>::begin(slot, std::forward<Args>(args)...);
    static_cast<void>(guard.release());
    return object;
}

/* Destructs an object and releases its slot, unless the pool refuses that. */
template <unsigned Flags, class Way, class T>
WEIR_HOT_ void destroy_in(Way way, void *slot, T *object) noexcept {
    if (!object || !way.pool)
        return;
    if constexpr (std::is_trivially_destructible_v<T>)
        way.release(slot);
    else
        way.destroy(slot, lifetime<T, Flags>{object});
}

} // namespace weir::detail

#endif
