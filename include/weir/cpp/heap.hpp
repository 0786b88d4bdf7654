/* The heap, and the standard's three ways to reach one: an allocator, a memory resource, and a
 * class's own operator new. */
#ifndef WEIR_CPP_HEAP_HPP
#define WEIR_CPP_HEAP_HPP

#include <weir/cpp/base.hpp>
#include <weir/heap.h>

#if __has_include(<memory_resource>)
#include <memory_resource>
#endif

namespace weir {
namespace detail {

WEIR_HOT_ void *allocate(weir_heap *heap, std::size_t size, std::size_t alignment) {
    if (!heap)
        return refuse();
    return alignment <= WEIR_HEAP_ALIGNMENT ? weir_alloc(heap, size)
                                            : weir_alloc_aligned(heap, alignment, size);
}

WEIR_HOT_ void *allocate_or_throw(weir_heap *heap, std::size_t size, std::size_t alignment) {
    void *block = allocate(heap, size, alignment);
    return block ? block : no_memory();
}

/* An aligned block may be of a larger class than its size suggests. */
WEIR_HOT_ void deallocate(weir_heap *heap, void *block, std::size_t size,
                          std::size_t alignment) noexcept {
    if (heap && alignment <= WEIR_HEAP_ALIGNMENT)
        weir_free_sized(heap, block, size);
    else if (heap)
        weir_free(heap, block);
}

} // namespace detail

/** Owns a heap. Destroying it frees all that is in it, and runs no destructors. */
class heap {
public:
    /** Frees a block, on any thread. */
    class deleter {
    public:
        deleter() noexcept = default;

        explicit deleter(weir_heap *from) noexcept : heap_(from) {}

        void operator()(void *block) const noexcept {
            if (heap_)
                weir_free(heap_, block);
        }

    private:
        weir_heap *heap_ = nullptr;
    };

    /** Owns bytes that nothing has been constructed in. */
    using block = std::unique_ptr<std::byte[], deleter>;

    /** A heap with no limit. */
    heap() : heap(0) {}

    /** A heap whose allocations may cost `budget` bytes; 0 is no limit. */
    explicit heap(std::size_t budget) : heap(bounded(budget)) {}

    explicit heap(const weir_heap_config &config) : heap_(weir_heap_create(&config)) {
        if (int error = heap_ ? 0 : detail::last_error()) {
            const char *wrong = weir_heap_config_error(&config);
            detail::fail(error, wrong ? wrong : "weir_heap_create");
        }
    }

    /** False once moved from, or if creating it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return heap_ != nullptr; }

    weir_heap *get() const noexcept { return heap_.get(); }

    /** Allocates `size` bytes, as weir_alloc() or weir_alloc_aligned() does. */
    [[nodiscard]] block allocate(std::size_t size, std::size_t alignment = WEIR_HEAP_ALIGNMENT) {
        block bytes = try_allocate(size, alignment);
        if (!bytes && errno == EMSGSIZE) /* above the whole budget, which is std::bad_alloc too */
            detail::fail(ENOBUFS, "weir_alloc");
        return detail::or_fail(std::move(bytes), get(), "weir_alloc",
                               "the alignment must be a power of two, at most 2^30");
    }

    /** As allocate(), but empty if there is no room. */
    [[nodiscard]] block try_allocate(std::size_t size,
                                     std::size_t alignment = WEIR_HEAP_ALIGNMENT) {
        return own(detail::allocate(get(), size, alignment));
    }

    /** As try_allocate(), but waits for room, as weir_alloc_timed() does. */
    [[nodiscard]] block try_allocate_for(timeout limit, std::size_t size) {
        void *bytes = nullptr;
        int64_t wait = detail::nanoseconds(limit);
        if (int error = get() ? weir_alloc_timed(get(), size, wait, &bytes) : EINVAL)
            detail::refuse(error);
        return own(bytes);
    }

    /**
     * Changes the size of a block of this heap, as weir_realloc() does. An empty one is allocated.
     *
     * If there is no room it returns false, and the block is as it was.
     */
    [[nodiscard]] bool try_resize(block &bytes, std::size_t size) noexcept {
        void *moved = get() ? weir_realloc(get(), bytes.get(), size) : detail::refuse();
        if (moved) {
            (void)bytes.release();
            bytes = own(moved);
        }
        return moved != nullptr;
    }

    /** How many bytes of an allocation may be used; 0 if it is not one of this heap's. */
    std::size_t usable_size(const void *bytes) const noexcept {
        return get() ? weir_usable_size(get(), bytes) : 0;
    }

    /** What an allocation of `size` bytes would cost, as weir_good_size() says. */
    std::size_t good_size(std::size_t size) const noexcept {
        return get() ? weir_good_size(get(), size) : size;
    }

private:
    static weir_heap_config bounded(std::size_t budget) noexcept {
        weir_heap_config config{};
        config.budget = budget;
        return config;
    }

    block own(void *bytes) const noexcept {
        return block(static_cast<std::byte *>(bytes), deleter(get()));
    }

    detail::owner<weir_heap, weir_heap_destroy> heap_;
};

/**
 * An allocator for containers and std::allocate_shared.
 *
 * It goes with a container that is moved or swapped, so neither copies. It may not return null: a
 * spent heap throws std::bad_alloc, even if exceptions are turned off.
 */
template <class T>
class allocator {
public:
    using value_type = T;
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;

    allocator(heap &from) noexcept : heap_(from.get()) {}

    explicit allocator(weir_heap *from) noexcept : heap_(from) {}

    template <class U>
    allocator(const allocator<U> &other) noexcept : heap_(other.get()) {}

    weir_heap *get() const noexcept { return heap_; }

    [[nodiscard]] WEIR_HOT_ T *allocate(std::size_t n) const {
        std::size_t size = n > SIZE_MAX / bytes_of(1) ? SIZE_MAX : bytes_of(n);
        return static_cast<T *>(detail::allocate_or_throw(heap_, size, alignof(T)));
    }

    WEIR_HOT_ void deallocate(T *block, std::size_t n) const noexcept {
        detail::deallocate(heap_, block, bytes_of(n), alignof(T));
    }

    template <class U>
    bool operator==(const allocator<U> &other) const noexcept {
        return heap_ == other.get();
    }

    template <class U>
    bool operator!=(const allocator<U> &other) const noexcept {
        return heap_ != other.get();
    }

private:
    static constexpr std::size_t bytes_of(std::size_t n) noexcept {
        return n * sizeof(T); /* NOLINT(bugprone-sizeof-expression): T may be a pointer */
    }

    weir_heap *heap_;
};

#if __has_include(<memory_resource>)
/** A heap as a std::pmr::memory_resource. It owns nothing, and fails as weir::allocator does. */
class heap_resource : public std::pmr::memory_resource {
public:
    explicit heap_resource(heap &from) noexcept : heap_(from.get()) {}

    heap_resource(const heap_resource &) = delete;
    heap_resource &operator=(const heap_resource &) = delete;

    weir_heap *get() const noexcept { return heap_; }

private:
    void *do_allocate(std::size_t size, std::size_t alignment) override {
        return detail::allocate_or_throw(heap_, size, alignment);
    }

    void do_deallocate(void *block, std::size_t size, std::size_t alignment) override {
        detail::deallocate(heap_, block, size, alignment);
    }

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override {
        return this == &other;
    }

    weir_heap *heap_;
};
#endif

/** What a class's operator new does when its heap has no room. */
enum class when_spent {
    fail,       /* as weir::allocator does */
    return_null /* a promise type then needs get_return_object_on_allocation_failure() */
};

/**
 * A base that makes `new` and `delete` of a class use a heap. As the base of a coroutine's promise
 * type, it does so for the coroutine's frame.
 *
 * `Heap` is a weir::heap of static duration, or a function that returns a reference to one. Like
 * any class's operator new, it hides the global forms: write `::new` for placement. One of its own
 * would take over every coroutine whose only parameter is a pointer.
 */
template <auto &Heap, when_spent Spent = when_spent::fail>
class allocated_from {
    static constexpr bool nullable = Spent == when_spent::return_null;
    static constexpr std::align_val_t usual{WEIR_HEAP_ALIGNMENT};

public:
    /* NOLINTNEXTLINE(misc-new-delete-overloads): the sized form is its partner */
    WEIR_HOT_ static void *operator new(std::size_t size) noexcept(nullable) {
        return allocate(size, usual);
    }

    WEIR_HOT_ static void *operator new[](std::size_t size) noexcept(nullable) {
        return allocate(size, usual);
    }

    WEIR_HOT_ static void *operator new(std::size_t size,
                                        std::align_val_t alignment) noexcept(nullable) {
        return allocate(size, alignment);
    }

    WEIR_HOT_ static void *operator new[](std::size_t size,
                                          std::align_val_t alignment) noexcept(nullable) {
        return allocate(size, alignment);
    }

    WEIR_HOT_ static void operator delete(void *block, std::size_t size) noexcept {
        detail::deallocate(source(), block, size, WEIR_HEAP_ALIGNMENT);
    }

    WEIR_HOT_ static void operator delete[](void *block, std::size_t size) noexcept {
        detail::deallocate(source(), block, size, WEIR_HEAP_ALIGNMENT);
    }

    WEIR_HOT_ static void operator delete(void *block, std::align_val_t) noexcept {
        heap::deleter{source()}(block);
    }

    WEIR_HOT_ static void operator delete[](void *block, std::align_val_t) noexcept {
        heap::deleter{source()}(block);
    }

private:
    /* Until something has asked, clang takes this to throw, and refuses a promise that needs null.
     */
    static_assert(noexcept(operator new(1)) == nullable);

    WEIR_HOT_ static weir_heap *source() noexcept {
        if constexpr (std::is_invocable_v<decltype(Heap)>)
            return Heap().get();
        else
            return Heap.get();
    }

    WEIR_HOT_ static void *allocate(std::size_t size, std::align_val_t alignment) {
        if constexpr (nullable)
            return detail::allocate(source(), size, static_cast<std::size_t>(alignment));
        else
            return detail::allocate_or_throw(source(), size, static_cast<std::size_t>(alignment));
    }
};

} // namespace weir

#endif
