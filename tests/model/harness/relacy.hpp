/* Relacy, without the macros by which it takes over the standard names, and what the C++ parts of
 * the harness share. */
#ifndef MODEL_RELACY_HPP
#define MODEL_RELACY_HPP

#include "harness.h"

#include <relacy/context.hpp>

#include <relacy/atomic.hpp>
#include <relacy/atomic_fence.hpp>
#include <relacy/context_base_impl.hpp>
#include <relacy/var.hpp>

#include <relacy/stdlib/condition_variable.hpp>
#include <relacy/stdlib/event.hpp>
#include <relacy/stdlib/mutex.hpp>
#include <relacy/sync_var.hpp>

#include <utility>

inline rl::thread_info_base &running() {
    return *rl::ctx().threadx_;
}

using waitset = rl::waitset<MODEL_THREADS>;

/* Sleeps until another thread wakes the set. */
void schedule_block(waitset &sleepers);

/* Makes an object that lasts until the schedule ends, and is never destructed. */
void *memory_scratch(size_t size);

template <class T, class... Arguments>
T *make(Arguments &&...arguments) {
    return new (memory_scratch(sizeof(T))) T(std::forward<Arguments>(arguments)...);
}

/* What stands behind an address that is used as an atomic, a mutex or a condition variable. */
struct shadow {
    /* Whether the running thread may read the address as plain memory. */
    virtual bool settled() const { return true; }
};

/* Checks that the address is ready for use, and returns its shadow: null at first, and again after
 * each plain write. */
shadow *&memory_shadow(const volatile void *at, const char *site);

#endif
