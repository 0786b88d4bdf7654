/* What the frame loop uses of weir, as an engine would write it on mimalloc: a slot map for handles
 * and walks, and a counter with a queue for the scarce pool. It has no budget and no misuse checks.
 */
#ifndef FRAME_ON_MIMALLOC_HPP
#define FRAME_ON_MIMALLOC_HPP

#include <algorithm>
#include <atomic>
#include <coroutine>
#include <cstdint>
#include <deque>
#include <memory>
#include <memory_resource>
#include <mimalloc.h>
#include <mutex>
#include <utility>
#include <vector>

namespace on_mimalloc {

struct heap {
    explicit heap(std::size_t) {}
};

struct arena_resource : std::pmr::monotonic_buffer_resource {
    explicit arena_resource(heap &) {}
};

enum class when_spent { return_null };

template <heap &(&)(), when_spent>
struct allocated_from {
    static void *operator new(std::size_t size) noexcept { return mi_malloc(size); }

    static void operator delete(void *block) { mi_free(block); }
};

template <class T>
struct handle {
    uint64_t get() const { return uint64_t{generation} << 32 | index; }

    uint32_t index, generation;
};

/* There may be only one for each T, since each thread keeps some of its spare indices. */
template <class T>
class pool {
    struct slot {
        std::atomic<uint32_t> generation;
        T *object;
    };

public:
    explicit pool(std::size_t capacity) : slots_(capacity) {}

    handle<T> spawn(const T &value) {
        if (spare_.empty())
            refill();
        uint32_t index = spare_.back();
        spare_.pop_back();
        slots_[index].object = new (mi_new(sizeof(T))) T(value);
        return {index, slots_[index].generation.load(std::memory_order_relaxed)};
    }

    T *resolve(handle<T> name) const {
        const slot &at = slots_[name.index];
        return at.generation.load(std::memory_order_relaxed) == name.generation ? at.object
                                                                                : nullptr;
    }

    /* As with weir, only one of several callers that race destroys the object. */
    bool destroy(handle<T> name) {
        slot &at = slots_[name.index];
        if (!at.generation.compare_exchange_strong(name.generation, name.generation + 1,
                                                   std::memory_order_relaxed))
            return false;
        at.object->~T();
        mi_free(std::exchange(at.object, nullptr));
        spare_.push_back(name.index);
        if (spare_.size() == 2 * batch) {
            std::lock_guard lock(mutex_);
            move_batch(spare_, shared_);
        }
        return true;
    }

    struct range {
        range begin() const { return {skip(at), last}; }

        const slot *end() const { return last; }

        T &operator*() const { return *at->object; }

        void operator++() { at = skip(at + 1); }

        bool operator!=(const slot *other) const { return at != other; }

        const slot *skip(const slot *from) const {
            while (from != last && !from->object)
                from++;
            return from;
        }

        const slot *at, *last;
    };

    range live(std::size_t part, std::size_t parts) const {
        return {slots_.data() + used_ * part / parts, slots_.data() + used_ * (part + 1) / parts};
    }

    std::size_t clear() {
        std::size_t found = 0;
        for (uint32_t index = 0; index < used_; index++)
            found += slots_[index].object && destroy({index, slots_[index].generation});
        return found;
    }

    /* The rest is for objects that are awaited. */

    struct deleter {
        void operator()(T *object) const {
            object->~T();
            mi_free(object);
            from->leave();
        }

        pool *from;
    };

    struct waiter {
        void (*wake)(waiter *);
    };

    /* False if it has queued the waiter instead. */
    bool enter(waiter *self) {
        std::lock_guard lock(mutex_);
        if (held_ == slots_.size())
            return waiters_.push_back(self), false;
        held_++;
        return true;
    }

    std::size_t in_use() const { return held_; }

private:
    static constexpr std::size_t batch = 512;

    static void move_batch(std::vector<uint32_t> &from, std::vector<uint32_t> &to) {
        to.insert(to.end(), from.end() - batch, from.end());
        from.resize(from.size() - batch);
    }

    void refill() {
        std::lock_guard lock(mutex_);
        if (!shared_.empty())
            return move_batch(shared_, spare_);
        if (used_ + batch > slots_.size())
            throw std::bad_alloc();
        used_ += batch;
        for (std::size_t i = 1; i <= batch; i++)
            spare_.push_back(static_cast<uint32_t>(used_ - i));
    }

    void leave() {
        std::unique_lock lock(mutex_);
        if (waiters_.empty()) {
            held_--;
            return;
        }
        waiter *next = waiters_.front();
        waiters_.pop_front();
        lock.unlock();
        next->wake(next);
    }

    static inline thread_local std::vector<uint32_t> spare_;
    std::vector<slot> slots_;
    alignas(64) std::mutex mutex_;
    std::vector<uint32_t> shared_;
    std::deque<waiter *> waiters_;
    std::size_t used_ = 0, held_ = 0;
};

template <class T, class Resume>
struct async_make : pool<T>::waiter, std::suspend_always {
    async_make(pool<T> &of, Resume how) : from(of), resume(how) {}

    bool await_suspend(std::coroutine_handle<> suspended) {
        coroutine = suspended;
        this->wake = [](typename pool<T>::waiter *woken) {
            auto *self = static_cast<async_make *>(woken);
            Resume(self->resume)(self->coroutine);
        };
        return !from.enter(this);
    }

    auto await_resume() {
        using pointer = std::unique_ptr<T, typename pool<T>::deleter>;
        return std::pair(pointer(new (mi_new(sizeof(T))) T(), {&from}), 0);
    }

    pool<T> &from;
    Resume resume;
    std::coroutine_handle<> coroutine;
};

} // namespace on_mimalloc

#endif
