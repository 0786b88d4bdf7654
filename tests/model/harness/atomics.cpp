/* Atomic operations and fences. Relacy decides which store each load sees, and what that orders.
 *
 * This uses the layer under rl::atomic, which cannot adopt a value that is already in memory. */
#include "relacy.hpp"

#include <cinttypes>

struct mutation mutation;

namespace {

/* Ordinary memory always holds the newest value. */
uint64_t peek(const volatile void *at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, const_cast<const void *>(at), size);
    return value;
}

struct atomic;

struct {
    atomic *atomics;
    rl::timestamp_t fenced[MODEL_THREADS]; /* how far each thread had got, as of the last fence */
} now;

struct atomic : shadow {
    atomic *older = std::exchange(now.atomics, this);
    rl::atomic_data_impl<MODEL_THREADS> stores;
    uint64_t values[rl::atomic_history_size] = {};

    /* Every thread may see the first value, and none has yet. */
    explicit atomic(uint64_t first) {
        unsigned index = running().atomic_init(&stores);
        std::fill_n(stores.history_[index].first_seen_order_, MODEL_THREADS, ~rl::timestamp_t{});
        values[index] = first;
    }

    unsigned newest() const { return stores.current_index_ % rl::atomic_history_size; }

    bool settled() const override {
        const auto &store = stores.history_[newest()];
        return running().acq_rel_order_[store.thread_id_] >= store.acq_rel_timestamp_;
    }

    /* The running thread can no longer load a value that was replaced before an earlier fence. */
    void catch_up() {
        rl::thread_info_base &own = running();
        for (auto &store : stores.history_) {
            rl::timestamp_t &seen = store.first_seen_order_[own.index_];
            for (int i = 0; i < MODEL_THREADS && store.busy_; i++)
                if (now.fenced[i] >= store.first_seen_order_[i])
                    seen = std::min(seen, own.own_acq_rel_order_);
        }
    }

    void write(unsigned index, volatile void *at, size_t size, uint64_t value) {
        memcpy(const_cast<void *>(at), &value, size);
        values[index] = peek(at, size);
    }
};

/* Lets other threads run first. */
atomic &atomic_at(const volatile void *at, size_t size, const char *site) {
    schedule_watch(site);
    model_step();
    shadow *&known = memory_shadow(at, site);
    if (!known)
        known = make<atomic>(peek(at, size));
    return *static_cast<atomic *>(known);
}

bool dropped(const char *what, const char *site) {
    if (!mutation.what || strcmp(mutation.what, what) != 0)
        return false;
    size_t length = strlen(site), wanted = strlen(mutation.site);
    if (length < wanted || strcmp(site + length - wanted, mutation.site) != 0)
        return false;
    mutation.hits++;
    return true;
}

bool acquires(int order, const char *site) {
    return (order == __ATOMIC_ACQUIRE || order == __ATOMIC_ACQ_REL) && !dropped("acquire", site);
}

bool releases(int order, const char *site) {
    return (order == __ATOMIC_RELEASE || order == __ATOMIC_ACQ_REL) && !dropped("release", site);
}

unsigned modify(atomic &atomic, int order, const char *site) {
    conduct_pay(COST_LOCKED_STEP, site);
    bool acquire = acquires(order, site), release = releases(order, site), unused;
    if (acquire)
        return release ? running().atomic_rmw_acq_rel(&atomic.stores, unused)
                       : running().atomic_rmw_acquire(&atomic.stores, unused);
    return release ? running().atomic_rmw_release(&atomic.stores, unused)
                   : running().atomic_rmw_relaxed(&atomic.stores, unused);
}

void trace(const char *site, const char *event, const volatile void *at, uint64_t value) {
    schedule_trace(site, "%-10s %p  %#" PRIx64, event, const_cast<const void *>(at), value);
}

} // namespace

bool model_patched(const char *name) {
    return dropped("patch", name);
}

uint64_t model_load(const volatile void *at, size_t size, int order, const char *site) {
    atomic &atomic = atomic_at(at, size, site);
    unsigned index = acquires(order, site) ? running().atomic_load_acquire(&atomic.stores)
                                           : running().atomic_load_relaxed(&atomic.stores);
    trace(site, index == atomic.newest() ? "load" : "stale load", at, atomic.values[index]);
    return atomic.values[index];
}

void model_store(volatile void *at, size_t size, uint64_t value, int order, const char *site) {
    atomic &atomic = atomic_at(at, size, site);
    memory_check_writable(at, site);
    unsigned index = releases(order, site) ? running().atomic_store_release(&atomic.stores)
                                           : running().atomic_store_relaxed(&atomic.stores);
    atomic.write(index, at, size, value);
    conduct_note_write(at, value, false);
    trace(site, "store", at, value);
}

uint64_t model_add(volatile void *at, size_t size, uint64_t value, int order, const char *site) {
    atomic &atomic = atomic_at(at, size, site);
    uint64_t old = peek(at, size);
    atomic.write(modify(atomic, order, site), at, size, old + value);
    trace(site, "add gives", at, peek(at, size));
    return old;
}

uint64_t model_swap(volatile void *at, size_t size, uint64_t value, int order, const char *site) {
    atomic &atomic = atomic_at(at, size, site);
    uint64_t old = peek(at, size);
    atomic.write(modify(atomic, order, site), at, size, value);
    conduct_note_write(at, value, true);
    trace(site, "swap", at, value);
    return old;
}

bool model_cas(volatile void *at, size_t size, void *expected, uint64_t value, int order,
               const char *site) {
    atomic &atomic = atomic_at(at, size, site);
    memory_check_writable(at, site); /* even one that fails writes, on x86 */
    uint64_t old = peek(at, size);
    if (old != peek(expected, size) || !model_random(16)) { /* it is weak */
        running().atomic_load_relaxed_rmw(&atomic.stores);
        memcpy(expected, &old, size);
        trace(site, "failed cas", at, old);
        return false;
    }
    atomic.write(modify(atomic, order, site), at, size, value);
    trace(site, "cas", at, value);
    return true;
}

/* Relacy's own full fence makes all that came before any earlier one happen before it, which C11
 * does not. Every miss has one, so that would hide most orderings that are too weak. */
void model_fence(const char *site) {
    model_step();
    conduct_pay(COST_LOCKED_STEP, site);
    schedule_trace(site, "fence");
    if (dropped("fence", site))
        return;
    rl::atomic_thread_fence(rl::mo_acq_rel, $);
    for (int i = 0; i < MODEL_THREADS; i++)
        now.fenced[i] = std::max(now.fenced[i], running().acq_rel_order_[i]);
    running().own_acq_rel_order_++;
    for (atomic *each = now.atomics; each; each = each->older)
        each->catch_up();
}

void atomics_reset() {
    now = {};
}

void atomics_heavy_fence() {
    model_step();
    rl::systemwide_fence($);
    schedule_trace("", "heavy fence");
}
