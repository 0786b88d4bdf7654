/* An owner for an arena, and an arena as a std::pmr::memory_resource. */
#ifndef WEIR_CPP_ARENA_HPP
#define WEIR_CPP_ARENA_HPP

#include <weir/arena.h>
#include <weir/cpp/account.hpp>
#include <weir/cpp/heap.hpp>

namespace weir {

/** Owns an arena. Clearing, rewinding or destroying it runs no destructors. */
class arena {
public:
    using position = weir_arena_position;

    /** One that refuses every request, until another is moved to it. */
    arena() noexcept = default;

    explicit arena(heap &from) noexcept : arena(from.get()) {}

    explicit arena(account &through) noexcept : arena(through.get()) {}

    explicit arena(weir_heap *from) noexcept { weir_arena_init(&arena_, from); }

    explicit arena(weir_account *through) noexcept { weir_arena_init_account(&arena_, through); }

    /** Its memory and its positions go along. `other` then refuses every request. */
    arena(arena &&other) noexcept : arena_(std::exchange(other.arena_, weir_arena{})) {}

    arena &operator=(arena &&other) noexcept {
        weir_arena taken = std::exchange(other.arena_, weir_arena{});
        clear();
        arena_ = taken;
        return *this;
    }

    ~arena() { clear(); }

    weir_arena *get() noexcept { return &arena_; }

    /** Allocates `size` bytes, as weir_arena_alloc() or weir_arena_alloc_aligned() does. */
    [[nodiscard]] WEIR_HOT_ void *allocate(std::size_t size,
                                           std::size_t alignment = WEIR_HEAP_ALIGNMENT) {
        return detail::or_fail(try_allocate(size, alignment), this, "weir_arena_alloc",
                               "the arena needs a heap or an open account, and the alignment must "
                               "be a power of two, at most 2^30");
    }

    /** As allocate(), but null if there is no room. */
    [[nodiscard]] WEIR_HOT_ void *try_allocate(std::size_t size,
                                               std::size_t alignment = WEIR_HEAP_ALIGNMENT) {
        bool usual =
            alignment && alignment <= WEIR_HEAP_ALIGNMENT && !(alignment & (alignment - 1));
        return usual ? weir_arena_alloc(&arena_, size)
                     : weir_arena_alloc_aligned(&arena_, alignment, size);
    }

    position mark() noexcept { return weir_arena_mark(&arena_); }

    /** Returns 0 or an error number, as weir_arena_rewind() does. */
    int rewind(position at) noexcept { return weir_arena_rewind(&arena_, at); }

    void clear() noexcept { weir_arena_clear(&arena_); }

private:
    weir_arena arena_{};
};

#if __has_include(<memory_resource>)
/**
 * An arena as a std::pmr::memory_resource, in place of std::pmr::monotonic_buffer_resource.
 *
 * Deallocating does nothing. It has one user at a time, and fails as weir::allocator does. Destroy
 * the containers that use some memory before that is freed.
 */
class arena_resource final : public std::pmr::memory_resource {
public:
    /** Takes what weir::arena does: a heap or an account. */
    template <class Source, class = std::enable_if_t<std::is_constructible_v<arena, Source>>>
    explicit arena_resource(Source &&from) noexcept : arena_(std::forward<Source>(from)) {}

    arena_resource(const arena_resource &) = delete;
    arena_resource &operator=(const arena_resource &) = delete;

    weir_arena *get() noexcept { return arena_.get(); }

    /** These are as weir::arena's. */
    arena::position mark() noexcept { return arena_.mark(); }

    int rewind(arena::position at) noexcept { return arena_.rewind(at); }

    void clear() noexcept { arena_.clear(); }

private:
    void *do_allocate(std::size_t size, std::size_t alignment) override {
        void *bytes = arena_.try_allocate(size, alignment);
        return bytes ? bytes : detail::no_memory();
    }

    void do_deallocate(void *, std::size_t, std::size_t) override {}

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override {
        return this == &other;
    }

    arena arena_;
};
#endif

} // namespace weir

#endif
