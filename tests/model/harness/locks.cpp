/* Mutexes and condition variables. Relacy reports a deadlock, and so a lost wake-up. */
#include "relacy.hpp"

namespace {

struct mutex_shadow : shadow {
    waitset sleepers;
    rl::sync_var<MODEL_THREADS> order;
    bool held = false;

    bool take() {
        if (std::exchange(held, true))
            return false;
        order.acquire(&running());
        os_count_mutexes(1);
        return true;
    }
};

struct cond_shadow : shadow {
    waitset sleepers;
    unsigned signals = 0;
};

template <class T>
T &find(int *at, const char *site) {
    shadow *&known = memory_shadow(at, site);
    if (!known)
        known = make<T>();
    return *static_cast<T *>(known);
}

} // namespace

void model_lock(int *mutex, const char *site) {
    if (!rl::is_ctx())
        return; /* a constructor, while the program loads */
    model_step();
    conduct_pay(COST_LOCK, site);
    for (auto &wanted = find<mutex_shadow>(mutex, site); !wanted.take();)
        schedule_block(wanted.sleepers);
    schedule_trace(site, "lock       %p", static_cast<void *>(mutex));
}

bool model_trylock(int *mutex, const char *site) {
    model_step();
    conduct_pay(COST_TRIED_LOCK, site);
    bool locked = find<mutex_shadow>(mutex, site).take();
    schedule_trace(site, "%-10s %p", locked ? "lock" : "no lock", static_cast<void *>(mutex));
    return locked;
}

void model_unlock(int *mutex, const char *site) {
    if (!rl::is_ctx())
        return;
    model_step();
    auto &held = find<mutex_shadow>(mutex, site);
    if (!std::exchange(held.held, false))
        model_fail("unlocking a mutex that is not locked", site);
    held.order.release(&running());
    os_count_mutexes(-1);
    held.sleepers.unpark_all(rl::ctx(), $);
    schedule_trace(site, "unlock     %p", static_cast<void *>(mutex));
}

void model_signal(int *cond, const char *site) {
    model_step();
    auto &signalled = find<cond_shadow>(cond, site);
    signalled.signals++;
    signalled.sleepers.unpark_one(rl::ctx(), $);
    schedule_trace(site, "signal     %p", static_cast<void *>(cond));
}

void model_broadcast(int *cond, const char *site) {
    model_step();
    auto &signalled = find<cond_shadow>(cond, site);
    signalled.signals++;
    signalled.sleepers.unpark_all(rl::ctx(), $);
    schedule_trace(site, "broadcast  %p", static_cast<void *>(cond));
}

void model_wait(int *cond, int *mutex, int64_t deadline, void (*cancelled)(void *), void *argument,
                const char *site) {
    model_unlock(mutex, site);
    auto &awaited = find<cond_shadow>(cond, site);
    unsigned signals = awaited.signals;
    bool cancel = schedule_may_cancel() && model_random(2);
    bool spurious = !model_random(8);
    schedule_trace(site, "sleep      %p", static_cast<void *>(cond));
    if (deadline == INT64_MAX && !cancel && !spurious)
        schedule_block(awaited.sleepers);
    else
        schedule_pause(model_random(8U << model_random(6)), &awaited.signals);
    if (deadline != INT64_MAX && !spurious && awaited.signals == signals)
        os_advance_clock(deadline);
    model_lock(mutex, site);
    if (cancel) {
        schedule_trace(site, "cancelled");
        cancelled(argument);
        schedule_exit_thread();
    }
}
